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

from maxent.data.parts import encode_rows, pair_codes
from maxent.distributions.points import Points
from maxent.distributions.problem import on_points
from maxent.linalg import (
    TINY,
    Array,
    InMemory,
    Matrix,
    Rows,
    collect,
    column_sums,
    moments,
    placed,
    products,
    row_blocks,
    taken,
)
from maxent.weighting.calibration import Calibration
from maxent.weighting.cells import Cells
from maxent.weighting.clipped import require_narrow
from maxent.weighting.inputs import read_labels

# A direction with less than this share of the features' variance is a redundancy.
_REDUNDANT = 1e-12
# Clipped rows do not respond to the targets, and count only where no free row can decide.
_CLIPPED_SAY = 1e-7
# A row whose leverage is this near 1 is fitted exactly.
_NO_ROOM = 1e-8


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
    def of(cls, value: float, variance: float, df: int) -> "Estimate":
        return cls(float(value), float(np.sqrt(variance)) if df > 0 else np.nan, max(int(df), 0))

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval, from Student's t."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
        reach = float(special.stdtrit(self.df, (1 + level) / 2)) * self.se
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


def _census(terms: Array, shares: Array, room: Array, outcome: Array) -> tuple[Any, ...]:
    """How many rows have weight, and how many are alone; and the others' sums of squares."""
    is_counted = outcome != 0
    others = (room >= _NO_ROOM) & is_counted
    alone = np.count_nonzero(is_counted) - np.count_nonzero(others)
    return np.count_nonzero(shares), alone, terms @ (terms * others), shares @ (shares * others)


def _lent(terms: Array, shares: Array, room: Array, outcome: Array, typical: float) -> Array:
    return np.where((room < _NO_ROOM) & (outcome != 0), shares * typical, terms)


class Regression:
    """Least squares on a calibration's binding constraints, weighted as its Hessian is."""

    def __init__(self, calibration: Calibration) -> None:
        require_narrow(calibration.constraints, "Standard errors")
        shares = calibration.shares
        points = on_points(calibration.constraints, shares.map(np.log))
        self._calibration = calibration
        self._factor = points.dual.units.factor
        self._matrices = points.dual.rows.map(attrgetter("features.matrix"))
        self._live = points.rows
        penalty = points.problem.penalty
        say = taken(self._live, shares.map(_say, calibration.is_clipped))
        mass = say.reduce(np.sum)
        self._say = say.map(np.divide, mass)
        self._centre, second = self._matrices.reduce(moments, self._say)
        noise = penalty.added_to(np.zeros_like(second))
        covariance = second - np.outer(self._centre, self._centre) + noise / mass
        binds = penalty.movable & (~penalty.kinked | (calibration.beta != 0))
        scale = binds / np.hypot(points.dual.scales.spread, np.sqrt(penalty.ridge))
        sizes, axes = np.linalg.eigh(covariance * np.outer(scale, scale))
        kept = sizes > _REDUNDANT * sizes.max(initial=1)
        self._whitener = (axes[:, kept] / np.sqrt(sizes[kept])).T * scale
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

    def influence(self, outcome: Rows[Array], base: Rows[Array], cells: Cells) -> Influence:
        """`base` is each row's base share, and `outcome` should be centred near 0."""
        calibration = self._calibration
        sums = cells.sum(base.map(np.multiply, outcome))
        fitted, slopes = self._explain(sums.map(_per_base, calibration.base))
        shares = base.map(np.multiply, cells.spread(calibration.ratios))
        terms = shares.map(_residuals, outcome, cells.spread(fitted))
        room = base.map(_room, cells.spread(self._leverages.map(_per_base, calibration.base)))
        terms = terms.map(_enlarged, base, terms.reduce(np.sum), room)
        weighted, alone, squares, weights = terms.reduce(_census, shares, room, outcome)
        if alone:
            # The only row of a level has a residual of 0 however wrong it is, so lend it the
            # typical residual of the others.
            terms = terms.map(_lent, shares, room, outcome, np.sqrt(squares / (weights + TINY)))
        return Influence(terms, slopes, int(weighted) - len(self._whitener) - 1)


def _squared_deviations(stratum: Array, draws: Array, means: Array) -> Array:
    return np.bincount(stratum, (draws - means[stratum]) ** 2, len(means))


class Design:
    """How the rows were drawn: independently, or as clusters within strata."""

    def __init__(self, points: Points, clusters: Any, strata: Any) -> None:
        self._cluster: Rows[Array] | None = None
        self._stratum: Rows[Array] | None = None
        """Of each draw, which is a cluster or else a row."""
        if clusters is None and strata is None:
            return
        layers = None if strata is None else read_labels(points, strata, "strata")
        if clusters is None:
            assert layers is not None
            stratum = layers.codes
        elif layers is None:
            self._cluster, labels = read_labels(points, clusters, "clusters")
            stratum = InMemory(np.zeros(len(labels), np.intp))
        else:
            # Surveys often number their clusters afresh in each stratum.
            codes, labels = read_labels(points, clusters, "clusters")
            joint = layers.codes.map(pair_codes, codes, len(labels))
            self._cluster, pairs = encode_rows(joint, "clusters")
            stratum = InMemory(pairs // len(labels))
        self._stratum = stratum
        self._counts = stratum.reduce(np.bincount, None, len(layers.levels) if layers else 1)
        if self._counts.min() < 2:
            lone = self._counts.argmin()
            where = "The sample" if layers is None else f"Stratum {layers.levels[lone]!r}"
            raise ValueError(
                f"{where} has only one {'row' if clusters is None else 'cluster'}, so its "
                "variance cannot be estimated. Each stratum needs two or more; merge small ones."
            )

    def df(self, rows: Rows[Array]) -> int:
        """The most degrees of freedom that a mean over the rows at these positions can have."""
        if self._cluster is None:
            draws = len(rows)
        else:
            draws = len(encode_rows(taken(rows, self._cluster), "")[1])
        if self._stratum is None:
            return draws - 1
        return min(draws - 1, len(self._stratum) - len(self._counts))

    def variance(self, terms: Rows[Array]) -> float:
        """The variance of the sum of the rows' influences."""
        if self._stratum is None:
            return float(terms.reduce(np.dot, terms))
        stratum = self._stratum
        counts = self._counts
        draws = terms
        if self._cluster is not None:
            draws = InMemory(self._cluster.reduce(np.bincount, terms, len(stratum)))
        means = stratum.reduce(np.bincount, draws, len(counts)) / counts
        variance = stratum.reduce(_squared_deviations, draws, means) @ (counts / (counts - 1))
        # The residuals have been enlarged for the overall mean already.
        return float(variance * (len(terms) - 1) / len(terms))
