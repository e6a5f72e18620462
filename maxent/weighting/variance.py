"""Standard errors by linearisation: what each row adds to an estimate, with the weights refitted.

Calibration removes from an outcome whatever the constraints explain, so a row's influence is its
weight times its residual from the regression of the outcome on the constraints that bind.
"""

from dataclasses import dataclass
from numbers import Real
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from maxent.core.covariance import covariance
from maxent.data.levels import encode, require_no_blank
from maxent.data.parts import encode_rows, pair_codes
from maxent.distributions.points import Points
from maxent.distributions.problem import on_points
from maxent.inference.design import SamplingDesign
from maxent.linalg import (
    TINY,
    Array,
    InMemory,
    Matrix,
    Rows,
    collect,
    column_sums,
    in_memory,
    placed,
    products,
    row_blocks,
    taken,
    wrap,
)
from maxent.weighting.calibration import Calibration, known_redundant
from maxent.weighting.cells import Cells
from maxent.weighting.clipped import require_narrow
from maxent.weighting.households import Households
from maxent.weighting.inputs import read_groups

# Clipped rows do not respond to the targets, and count only where no free row can decide.
_CLIPPED_SAY = 1e-7
# A row whose leverage is this near 1 is fitted exactly.
_NO_ROOM = 1e-8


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
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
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


def _leverages(matrix: Matrix, say: Array, whitener: Array, centre: Array) -> Array:
    """From each unit's squared Mahalanobis distance from the centre."""
    origin = (whitener @ centre)[:, None]

    def distances(cut: slice) -> Array:
        whitened = matrix.take(cut).load().matvec(whitener) - origin
        return np.einsum("ij,ij->j", whitened, whitened)

    if not (len(whitener) and len(say)):
        return say
    return say * (1 + np.concatenate(collect(distances, row_blocks(matrix, len(whitener)))))


def _say(shares: Array, is_clipped: Array) -> Array:
    return shares * np.where(is_clipped, _CLIPPED_SAY, 1)


def _covariances(matrix: Matrix, say: Array, outcome: Array, mean: float) -> Array:
    return column_sums(matrix, say * (outcome - mean))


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
    return (terms - base * total) / np.sqrt(np.maximum(room, _NO_ROOM))


def _census(terms: Array, shares: Array, room: Array, is_counted: Array) -> tuple[Any, ...]:
    """How many rows have weight, and how many are alone; and the others' sums of squares."""
    others = (room >= _NO_ROOM) & is_counted
    alone = np.count_nonzero(is_counted) - np.count_nonzero(others)
    return np.count_nonzero(shares), alone, terms @ (terms * others), shares @ (shares * others)


def _lent(terms: Array, shares: Array, room: Array, is_counted: Array, typical: float) -> Array:
    return np.where((room < _NO_ROOM) & is_counted, shares * typical, terms)


class Regression:
    """Least squares on a calibration's binding constraints, weighted as its Hessian is."""

    def __init__(self, calibration: Calibration) -> None:
        require_narrow(calibration.constraints, "Standard errors")
        constraints = calibration.constraints
        say = calibration.shares.map(_say, calibration.is_clipped)
        mass = say.reduce(np.sum)
        say = say.map(np.divide, mass)
        # With the say as its prior, the dual's Hessian at 0 is the features' covariance.
        problem, dual, self._live = on_points(constraints, say.map(np.log))
        self._calibration = calibration
        self._factor = dual.units.factor
        self._matrices = dual.rows.map(attrgetter("features.matrix"))
        self._say = taken(self._live, say)
        self._centre = self._matrices.reduce(column_sums, self._say)
        penalty = problem.penalty
        binds = penalty.movable & (~penalty.kinked | (calibration.beta != 0))
        # Otherwise a QR factorisation of all the rows would have to find these.
        binds &= ~known_redundant(calibration)
        self._whitener = np.zeros((0, dual.size))
        if binds.any():
            noise = penalty.added_to(np.zeros((dual.size, dual.size))) / mass
            ridge = noise if penalty.has_ridge else None
            self._whitener = covariance(dual, np.zeros(dual.size), binds, ridge).axes.T
        leverages = self._matrices.map(_leverages, self._say, self._whitener, self._centre)
        self._leverages = self._by_unit(leverages)

    def _by_unit(self, values: Rows[Array]) -> Rows[Array]:
        return self._calibration.base.map(placed, self._live, values)

    def _explain(self, outcome: Rows[Array]) -> tuple[Rows[Array], Array]:
        """The fitted value of each unit, and the slopes."""
        outcome = taken(self._live, outcome)
        mean = self._say.reduce(np.dot, outcome)
        slopes = np.zeros(len(self._centre))
        if len(self._whitener):
            covariances = self._matrices.reduce(_covariances, self._say, outcome, mean)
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
        weighted, alone, squares, weights = terms.reduce(_census, shares, room, counted)
        if alone:
            # The only row of a level has a residual of 0 however wrong it is, so lend it the
            # typical residual of the others.
            terms = terms.map(_lent, shares, room, counted, np.sqrt(squares / (weights + TINY)))
        df = int(weighted) - len(self._whitener) - 1
        return Influence(terms, slopes, df, is_exact=bool(alone and not weights))


def influences(
    terms: Array, shares: Array, room: Array, is_counted: Array, sums: Array
) -> tuple[Array, Array]:
    """As `Regression.influence` finishes, for many sums with no clipped rows.

    Each term has the number of its sum. This also returns which sums are fitted exactly.
    """
    terms = terms / np.sqrt(np.maximum(room, _NO_ROOM))
    is_alone = (room < _NO_ROOM) & is_counted
    has_any_alone = np.bincount(sums, is_alone) > 0
    if not has_any_alone.any():
        return terms, has_any_alone
    others = is_counted & ~is_alone
    weights = np.bincount(sums, shares**2 * others)
    typical = np.sqrt(np.bincount(sums, terms**2 * others) / (weights + TINY))
    return np.where(is_alone, shares * typical[sums], terms), has_any_alone & (weights == 0)


def _as_column(values: Array) -> Matrix:
    return wrap(values[:, None])


def _read_design(points: Points, column: Any, name: str, households: Households | None) -> Any:
    """The label of each household, or else of each row."""
    if column is None:
        return None
    codes, levels = read_groups(points, column, name)
    require_no_blank(levels, name)
    if households is not None:
        remedy = "A household is drawn whole, so give its rows the same one."
        codes = InMemory(households.shared(in_memory(codes), f"label in {name}", remedy))
    return codes, levels


class Draws:
    """The rows or households of a sample, under the design that `clusters` and `strata` state."""

    def __init__(
        self, points: Points, clusters: Any, strata: Any, households: Households | None = None
    ) -> None:
        self._count = len(points if households is None else households.counts)
        self._design: SamplingDesign | None = None
        self._cluster: Rows[Array] | None = None
        if clusters is not None or strata is not None:
            self._design, self._cluster = SamplingDesign.coded(
                _read_design(points, clusters, "clusters", households),
                _read_design(points, strata, "strata", households),
            )

    def df(self, positions: Rows[Array]) -> int:
        """The most degrees of freedom that a mean over the draws at these positions can have."""
        if self._cluster is None:
            seen = len(positions)
        else:
            seen = len(encode_rows(taken(positions, self._cluster), "")[1])
        return seen - 1 if self._design is None else min(seen - 1, self._design.df)

    def as_influence(self, parts: Rows[Array]) -> Rows[Array]:
        """What the parts of a sum add to its error, centred and enlarged as residuals are."""
        count = len(parts) if self._design is None else self._count
        if self._design is None:
            parts = parts.map(np.subtract, parts.reduce(np.sum) / count)
        return parts.map(np.multiply, np.sqrt(count / max(count - 1, 1)))

    def variance(self, terms: Rows[Array]) -> float:
        """That of the sum of the draws' influences."""
        if self._design is None:
            return float(terms.reduce(np.dot, terms))
        if self._cluster is not None:
            terms = InMemory(self._cluster.reduce(np.bincount, terms, self._design.clusters))
        variance = self._design.spread(terms.map(_as_column)).item()
        # The residuals have been enlarged for the overall mean already.
        return float(variance * (self._count - 1) / self._count)

    def of_sums(
        self, sums: Array, positions: Array, terms: Array, is_counted: Array, count: int
    ) -> tuple[Array, Array]:
        """`variance` and `df` for many sums. Each term has a sum, and the position of its draw."""
        if self._design is None:
            return np.bincount(sums, terms**2, count), np.bincount(sums, is_counted, count) - 1
        if self._cluster is not None:
            width = self._design.clusters
            cell, cells = encode(pair_codes(sums, in_memory(self._cluster)[positions], width), "")
            terms, is_counted = np.bincount(cell, terms), np.bincount(cell, is_counted) > 0
            sums, positions = np.divmod(cells, width)
        variances = self._design.spreads(sums, positions, terms, count)
        df = np.minimum(np.bincount(sums, is_counted, count) - 1, self._design.df)
        return variances * (self._count - 1) / self._count, df
