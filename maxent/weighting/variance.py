"""Standard errors by linearisation: what each row adds to an estimate, with the weights refitted.

Calibration removes from an outcome whatever the constraints explain, so a row's influence is its
weight times its residual from the regression of the outcome on the constraints that bind.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from maxent.core.covariance import covariance
from maxent.core.inference import NO_ROOM
from maxent.distributions.problem import on_points
from maxent.inference.wald import require_level
from maxent.linalg import (
    TINY,
    Array,
    Matrix,
    Rows,
    collect,
    column_sums,
    placed,
    products,
    row_blocks,
    taken,
)
from maxent.weighting.calibration import Calibration, known_redundant
from maxent.weighting.cells import Cells
from maxent.weighting.clipped import require_narrow

# Clipped rows do not respond to the targets, and count only where no free row can decide.
_CLIPPED_WEIGHT = 1e-7


def half_width(se: Array | float, df: Array | int, level: float = 0.95) -> Array:
    return special.stdtrit(df, (1 + level) / 2) * se


@dataclass(frozen=True)
class Estimate:
    """A weighted mean or an effect.

    Attributes
    ----------
    estimate : float
    se : float
        Its standard error, which accounts for the fitting of the weights. It is NaN if the
        constraints or the design leave no degrees of freedom.
    df : int
        The degrees of freedom of `interval`.
    """

    estimate: float
    se: float
    df: int

    @classmethod
    def _of(cls, value: float, variance: float, df: int) -> "Estimate":
        return cls(float(value), float(np.sqrt(variance)) if df > 0 else np.nan, max(int(df), 0))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval, from Student's t.

        Parameters
        ----------
        level : float
            The coverage.

        Returns
        -------
        low, high : float
        """
        require_level(level)
        reach = float(half_width(self.se, self.df, level))
        return self.estimate - reach, self.estimate + reach

    def __repr__(self) -> str:
        low, high = self.interval()
        return f"{self.estimate:.6g} (se {self.se:.4g}; 95% interval {low:.6g} to {high:.6g})"


class Influence(NamedTuple):
    rows: Rows[Array]
    """What each row adds to the error of the weighted mean."""
    slopes: Array
    """How the mean moves with the target of each coordinate."""
    df: int
    is_exact: bool = False
    """Whether every row that counts is fitted exactly, which leaves no residual to go by."""


def _leverages(matrix: Matrix, working: Array, whitener: Array, centre: Array) -> Array:
    """From each unit's squared Mahalanobis distance from the centre."""
    origin = (whitener @ centre)[:, None]

    def distances(cut: slice) -> Array:
        whitened = matrix.take(cut).load().matvec(whitener) - origin
        return np.einsum("ij,ij->j", whitened, whitened)

    if not (len(whitener) and len(working)):
        return working
    return working * (1 + np.concatenate(collect(distances, row_blocks(matrix, len(whitener)))))


def _working_weights(shares: Array, is_clipped: Array) -> Array:
    return shares * np.where(is_clipped, _CLIPPED_WEIGHT, 1)


def _covariances(matrix: Matrix, working: Array, outcome: Array, mean: float) -> Array:
    return column_sums(matrix, working * (outcome - mean))


def _fitted(matrix: Matrix, slopes: Array, centre: Array, mean: float) -> Array:
    if not (slopes.any() and matrix.shape[0]):
        return np.full(matrix.shape[0], mean)
    return products(matrix, slopes[None])[0] - slopes @ centre + mean


def _per_base(values: Array, base: Array) -> Array:
    return values / np.where(base > 0, base, 1)


def _residuals(shares: Array, outcome: Array, fitted: Array) -> Array:
    return shares * (outcome - fitted)


def _room(base: Array, leverages: Array) -> Array:
    return 1 - base * leverages


def _enlarged(terms: Array, base: Array, total: float, room: Array) -> Array:
    # Bounds move with the base weights' total, which matters only if some rows are clipped. And a
    # row draws the regression towards itself, which shrinks its residual (as in HC2).
    return (terms - base * total) / np.sqrt(np.maximum(room, NO_ROOM))


def _counts_and_squares(
    terms: Array, shares: Array, room: Array, is_counted: Array
) -> tuple[Any, ...]:
    """How many rows have weight, and how many are alone; and the others' sums of squares."""
    others = (room >= NO_ROOM) & is_counted
    alone = np.count_nonzero(is_counted) - np.count_nonzero(others)
    return np.count_nonzero(shares), alone, terms @ (terms * others), shares @ (shares * others)


def _imputed(terms: Array, shares: Array, room: Array, is_counted: Array, typical: float) -> Array:
    return np.where((room < NO_ROOM) & is_counted, shares * typical, terms)


class Regression:
    """Least squares on a calibration's binding constraints, weighted as its Hessian is."""

    def __init__(self, calibration: Calibration) -> None:
        require_narrow(calibration.constraints, "Standard errors")
        constraints = calibration.constraints
        working = calibration.shares.map(_working_weights, calibration.is_clipped)
        mass = working.reduce(np.sum)
        working = working.map(np.divide, mass)
        # With these working weights as its prior, the Hessian at 0 is the features' covariance.
        problem, dual, self._live = on_points(constraints, working.map(np.log))
        self._calibration = calibration
        self._factor = dual.units.factor
        self._matrices = dual.rows.map(attrgetter("features.matrix"))
        self._working = taken(self._live, working)
        self._centre = self._matrices.reduce(column_sums, self._working)
        penalty = problem.penalty
        binds = penalty.movable & (~penalty.kinked | (calibration.beta != 0))
        # Otherwise a QR factorisation of all the rows would have to find these.
        binds &= ~known_redundant(calibration)
        self._whitener = np.zeros((0, dual.size))
        if binds.any():
            noise = penalty.added_to(np.zeros((dual.size, dual.size))) / mass
            ridge = noise if penalty.has_ridge else None
            self._whitener = covariance(dual, np.zeros(dual.size), binds, ridge).axes.T
        leverages = self._matrices.map(_leverages, self._working, self._whitener, self._centre)
        self._leverages = self._by_unit(leverages)

    def _by_unit(self, values: Rows[Array]) -> Rows[Array]:
        return self._calibration.base.map(placed, self._live, values)

    def _explain(self, outcome: Rows[Array]) -> tuple[Rows[Array], Array]:
        """The fitted value of each unit, and the slopes."""
        outcome = taken(self._live, outcome)
        mean = self._working.reduce(np.dot, outcome)
        slopes = np.zeros(len(self._centre))
        if len(self._whitener):
            covariances = self._matrices.reduce(_covariances, self._working, outcome, mean)
            slopes = (self._whitener @ covariances) @ self._whitener
        fitted = self._matrices.map(_fitted, slopes, self._centre, mean)
        return self._by_unit(fitted), slopes * self._factor

    def influence(
        self, outcome: Rows[Array], counted: Rows[Array], base: Rows[Array], cells: Cells
    ) -> Influence:
        """`base` is each row's base share. `counted` masks the rows whose outcome was seen."""
        calibration = self._calibration
        sums = cells.sum(base.map(np.multiply, outcome))
        fitted, slopes = self._explain(sums.map(_per_base, calibration.base))
        shares = base.map(np.multiply, cells.spread(calibration.ratios))
        terms = shares.map(_residuals, outcome, cells.spread(fitted))
        room = base.map(_room, cells.spread(self._leverages.map(_per_base, calibration.base)))
        terms = terms.map(_enlarged, base, terms.reduce(np.sum), room)
        weighted, alone, squares, weights = terms.reduce(_counts_and_squares, shares, room, counted)
        if alone:
            # The only row of a level has a residual of 0 however wrong it is, so impute the
            # typical residual of the others.
            terms = terms.map(_imputed, shares, room, counted, np.sqrt(squares / (weights + TINY)))
        df = int(weighted) - len(self._whitener) - 1
        return Influence(terms, slopes, df, is_exact=bool(alone and not weights))


def influences(
    terms: Array, shares: Array, room: Array, is_counted: Array, sums: Array
) -> tuple[Array, Array]:
    """As `Regression.influence` finishes, for many sums with no clipped rows.

    Each term has the number of its sum. This also returns which sums are fitted exactly.
    """
    terms = terms / np.sqrt(np.maximum(room, NO_ROOM))
    is_alone = (room < NO_ROOM) & is_counted
    has_any_alone = np.bincount(sums, is_alone) > 0
    if not has_any_alone.any():
        return terms, has_any_alone
    others = is_counted & ~is_alone
    weights = np.bincount(sums, shares**2 * others)
    typical = np.sqrt(np.bincount(sums, terms**2 * others) / (weights + TINY))
    return np.where(is_alone, shares * typical[sums], terms), has_any_alone & (weights == 0)
