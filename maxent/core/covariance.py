"""The one covariance: Cov(β) = (H + Σ)⁻¹ S (H + Σ)⁻¹.

H is an objective's Hessian, Σ the ridge, and S the covariance of the error in α.

    covariance(objective, beta, free).per(n)              # Fisher's: S = H/n
    covariance(objective, beta, free, Σ).around(S)        # any sandwich
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from maxent.core.existence.search import redundant
from maxent.core.objective import Objective
from maxent.linalg import EPS, Array, triangle
from maxent.linalg.factor import RESULT_PIVOT, cholesky

# A slope below this share of a quantity's other slopes is rounding.
_NO_SLOPE = 1e-6
# A sandwich that cannot see over this share of a quantity's variance gives it no error.
MOST_UNSEEN = 0.5


@dataclass(frozen=True)
class Covariance:
    """axes·spread·axesᵀ, beside the directions in which β has no error to give.

    Each direction is a column, and is about as long as moves a score by one standard deviation.
    Keeping the factors keeps the digits of a sum whose terms cancel, as a prediction's do.
    """

    axes: Array
    """Their products add up to (H + Σ)⁻¹."""
    spread: Array | float
    """S along the axes. A number stands for that multiple of the identity."""
    null: Array
    """For each aliased coordinate, the change in β that moves it and no probability."""
    aliased: Array
    """For each aliased coordinate, the change in it alone."""
    unknown: Array
    """Whatever moves along one of these has no valid error, as along a separated term."""
    unseen: Array | None = None
    """A root of the projection, among the axes, on what the spread is blind to."""

    def per(self, weight: float) -> "Covariance":
        """Divided by the total weight, since an objective is per unit weight."""
        return replace(self, spread=self.spread / weight)

    def around(self, spread: Array) -> "Covariance":
        """The sandwich around S, which is in the units of the objective's gradient."""
        return replace(self, spread=self.axes.T @ spread @ self.axes)

    def without(self, directions: Array) -> "Covariance":
        """With no error for whatever moves along these columns."""
        return replace(self, unknown=np.column_stack([self.unknown, directions]))

    @property
    def directions(self) -> Array:
        """The axes, and then the columns of `null`, `aliased` and `unknown`."""
        return np.column_stack([self.axes, self.null, self.aliased, self.unknown])

    def along(self, slopes: Array) -> "Covariance":
        """That of some quantities, given a row of slopes along `directions` for each."""
        widths = [part.shape[1] for part in (self.axes, self.null, self.aliased)]
        axes, null, aliased, unknown = np.split(slopes, np.cumsum(widths), axis=1)
        return Covariance(axes, self.spread, null, aliased, unknown, self.unseen)

    def mapped(self, linear: Callable[[Array], Array]) -> "Covariance":
        """That of a linear function of β, such as `Units.coefficients`."""
        columns = [np.ravel(linear(direction)) for direction in self.directions.T]
        size = np.size(linear(np.zeros(len(self.axes))))
        return self.along(np.reshape(columns, (len(columns), size)).T)

    def take(self, rows: Array | slice) -> "Covariance":
        parts = self.null[rows], self.aliased[rows], self.unknown[rows]
        return Covariance(self.axes[rows], self.spread, *parts, self.unseen)

    def _moves(self, slopes: Array) -> Array:
        return np.abs(slopes) > _NO_SLOPE * np.linalg.norm(self.axes, axis=1)[:, None]

    def is_unseen(self) -> Array:
        """Which quantities have most of their variance where the spread is blind."""
        if self.unseen is None:
            return np.zeros(len(self.axes), bool)
        missed = np.square(self.axes @ self.unseen).sum(axis=1)
        return missed > MOST_UNSEEN * np.square(self.axes).sum(axis=1)

    def is_blank(self) -> Array:
        """Which quantities are unseen, or depend on an unknown direction or an aliased term's 0."""
        is_unseen = self.is_unseen()
        if not (self.null.size or self.unknown.size):
            return is_unseen
        is_arbitrary = self._moves(self.null) & self._moves(self.aliased)
        return np.any(np.column_stack([is_unseen, is_arbitrary, self._moves(self.unknown)]), axis=1)

    def is_estimable(self) -> Array:
        """Which quantities would be the same whichever of the redundant terms were dropped."""
        if not self.null.size:
            return np.ones(len(self.axes), bool)
        return ~np.any(self._moves(self.null), axis=1)

    def _spread_axes(self) -> Array:
        return self.axes @ self.spread if np.ndim(self.spread) else self.axes * self.spread

    def root(self) -> Array:
        """R with R·Rᵀ equal to the covariance."""
        if not np.ndim(self.spread):
            return self.axes * np.sqrt(self.spread)
        values, vectors = np.linalg.eigh(self.spread)
        return self.axes @ (vectors * np.sqrt(np.maximum(values, 0)))

    def errors(self) -> Array:
        """The standard errors, with NaN where there is none."""
        variances = np.einsum("ij,ij->i", self._spread_axes(), self.axes)
        return np.where(self.is_blank(), np.nan, np.sqrt(np.maximum(variances, 0)))

    def estimable_errors(self) -> Array:
        """With NaN also for what depends on which of the redundant terms were dropped."""
        return np.where(self.is_estimable(), self.errors(), np.nan)

    def matrix(self) -> Array:
        """With NaN in the row and the column of what has no error."""
        matrix = self._spread_axes() @ self.axes.T
        is_blank = self.is_blank()
        matrix[is_blank] = np.nan
        matrix[:, is_blank] = np.nan
        return (matrix + matrix.T) / 2


def covariance(
    objective: Objective,
    beta: Array,
    free: Array,
    ridge: Array | None = None,
    aliased: Array | None = None,
) -> Covariance:
    """(H + Σ)⁻¹, in the objective's units and per unit weight. Call this inside `parallel`.

    Parameters
    ----------
    free
        A mask of the coordinates that respond to α. The others have an error of 0.
    ridge
        Σ, or its diagonal.
    aliased
        A mask of the coordinates that the fit held at 0 as redundant. More are looked for if the
        free ones turn out to be dependent.
    """
    size = objective.size
    aliased = np.zeros(size, bool) if aliased is None else aliased
    kept = free & ~aliased
    curvature = objective.hessian(beta)
    if ridge is not None:
        ridge = np.diag(ridge) if ridge.ndim == 1 else ridge
        curvature = curvature + ridge
    factor = cholesky(curvature[np.ix_(kept, kept)], RESULT_PIVOT) if kept.any() else None
    if factor is not None and _is_above_rounding(factor.root, objective, kept):
        upper = factor.root
        cross = _inverse(upper).T @ curvature[np.ix_(kept, aliased)] if aliased.any() else None
    else:
        root = _root(objective, beta, ridge)
        if kept.any():
            aliased = aliased.copy()
            aliased[kept] = redundant(root[:, kept], objective.scales.take(np.flatnonzero(kept)))
            kept = kept & ~aliased
        count = int(kept.sum())
        both = triangle(np.column_stack([root[:, kept], root[:, aliased]]))
        upper = both[:count, :count]
        cross = both[:count, count:]
    axes = np.zeros((size, len(upper)))
    axes[kept] = _inverse(upper)
    alone = unit_directions(aliased) / objective.scales.spread[:, None]
    null = alone if cross is None else alone - axes @ cross / objective.scales.spread[aliased]
    return Covariance(axes, 1.0, null, alone, np.zeros((size, 0)))


def generic_directions(lengths: Array) -> Array:
    """Two columns, along which all moves that depends on a coordinate whose length is not 0."""
    return np.random.default_rng(0).uniform(1, 2, (len(lengths), 2)) * lengths[:, None]


def unit_directions(coordinates: Array) -> Array:
    """The columns of the identity that a mask picks."""
    index = np.flatnonzero(coordinates)
    columns = np.zeros((len(coordinates), len(index)))
    columns[index, np.arange(len(index))] = 1
    return columns


def _is_above_rounding(upper: Array, objective: Objective, kept: Array) -> bool:
    """A feature that is constant but for rounding has a good pivot once it is scaled."""
    return bool((upper.diagonal() ** 2 > EPS * objective.scales.spread[kept] ** 2).all())


def _inverse(upper: Array) -> Array:
    return lapack.dtrtri(upper)[0] if upper.size else upper


def _root(objective: Objective, beta: Array, ridge: Array | None) -> Array:
    """Rows whose own products add up to H + Σ."""
    root = objective.root(beta)
    if ridge is None:
        return root
    sigma = np.sqrt(ridge.diagonal())
    divisor = np.where(sigma > 0, sigma, 1)
    values, vectors = np.linalg.eigh(ridge / np.outer(divisor, divisor))
    return np.vstack([root, (vectors * np.sqrt(np.maximum(values, 0))).T * sigma])
