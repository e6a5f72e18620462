"""Standard errors by linearisation: what each row adds to an estimate, with the weights refitted.

Calibration removes from an outcome whatever the constraints explain, so a row's influence is its
weight times its residual from the regression of the outcome on the constraints that bind.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from maxent.data.levels import encode
from maxent.distributions.points import Points
from maxent.distributions.problem import on_points
from maxent.linalg import (
    Array,
    Matrix,
    collect,
    column_sums,
    lookup,
    moments,
    products,
    row_blocks,
    rowwise,
)
from maxent.weighting.calibration import Calibration
from maxent.weighting.cells import Cells
from maxent.weighting.clipped import require_narrow
from maxent.weighting.inputs import ones, read_labels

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
    rows: Array
    """What each row adds to the error of the weighted mean."""
    slopes: Array
    """How the mean moves with the target of each coordinate."""
    df: int


@rowwise
def _distances(matrix: Matrix, whitener: Array, centre: Array) -> Array:
    """Each unit's squared Mahalanobis distance from the centre."""
    origin = (whitener @ centre)[:, None]

    def distances(cut: slice) -> Array:
        whitened = matrix.take(cut).load().matvec(whitener) - origin
        return np.einsum("ij,ij->j", whitened, whitened)

    if not len(whitener):
        return np.zeros(matrix.shape[0])
    return np.concatenate(collect(distances, row_blocks(matrix, len(whitener))))


class Regression:
    """Least squares on a calibration's binding constraints, weighted as its Hessian is."""

    def __init__(self, calibration: Calibration) -> None:
        require_narrow(calibration.constraints, "Standard errors")
        shares = calibration.shares
        points = on_points(calibration.constraints, np.log(shares))
        self._calibration, self._factor = calibration, points.dual.units.factor
        self._matrix, penalty = points.matrix, points.problem.penalty
        self._live = slice(None) if points.rows is None else points.rows
        say = (shares * np.where(calibration.is_clipped, _CLIPPED_SAY, 1))[self._live]
        mass = say.sum()
        self._say = say / mass
        self._centre, second = moments(self._matrix, self._say)
        covariance = second - np.outer(self._centre, self._centre) + np.diag(penalty.ridge / mass)
        binds = penalty.movable & (~penalty.kinked | (calibration.beta != 0))
        scale = binds / np.hypot(points.dual.scales.spread, np.sqrt(penalty.ridge))
        sizes, axes = np.linalg.eigh(covariance * np.outer(scale, scale))
        kept = sizes > _REDUNDANT * sizes.max(initial=1)
        self._whitener = (axes[:, kept] / np.sqrt(sizes[kept])).T * scale
        distances = _distances(self._matrix, self._whitener, self._centre)
        self._leverages = self._by_unit(self._say * (1 + distances))

    def _by_unit(self, values: Array) -> Array:
        placed = np.zeros_like(self._calibration.base)
        placed[self._live] = values
        return placed

    def _explain(self, outcome: Array) -> tuple[Array, Array]:
        """The fitted value of each unit, and the slopes."""
        mean = self._say @ outcome[self._live]
        if not len(self._whitener):
            return self._by_unit(np.array(mean)), np.zeros(len(self._centre))
        covariances = column_sums(self._matrix, self._say * (outcome[self._live] - mean))
        slopes = (self._whitener @ covariances) @ self._whitener
        fitted = products(self._matrix, slopes[None])[0] - slopes @ self._centre + mean
        return self._by_unit(fitted), slopes * self._factor

    def influence(self, outcome: Array, base: Array, cells: Cells) -> Influence:
        """`base` is each row's base share, and `outcome` should be centred near 0."""
        calibration = self._calibration
        divisor = np.where(calibration.base > 0, calibration.base, 1)
        fitted, slopes = self._explain(cells.sum(base * outcome) / divisor)
        shares = base * cells.spread(calibration.ratios)
        terms = shares * (outcome - cells.spread(fitted))
        # Bounds move with the base weights' total, which matters only if some rows are clipped.
        terms -= base * terms.sum()
        # A row draws the regression towards itself, which shrinks its residual (as in HC2).
        room = 1 - base * cells.spread(self._leverages / divisor)
        terms /= np.sqrt(np.maximum(room, _NO_ROOM))
        if (alone := (room < _NO_ROOM) & (outcome != 0)).any():
            # The only row of a level has a residual of 0 however wrong it is, so lend it the
            # typical residual of the others.
            others = (room >= _NO_ROOM) & (outcome != 0)
            typical = np.sqrt(terms @ (terms * others) / (shares @ (shares * others) + 1e-300))
            terms[alone] = shares[alone] * typical
        return Influence(terms, slopes, int(np.count_nonzero(shares)) - len(self._whitener) - 1)


class Design:
    """How the rows were drawn: independently, or as clusters within strata."""

    def __init__(self, points: Points, clusters: Any, strata: Any) -> None:
        self._cluster: Array | None = None
        self._stratum: Array | None = None
        if clusters is None and strata is None:
            return
        layers = None if strata is None else read_labels(points, strata, "strata")
        stratum = (0 * ones(points) if layers is None else layers.codes).astype(np.intp)
        if clusters is not None:
            # Surveys often number their clusters afresh in each stratum.
            labels = read_labels(points, clusters, "clusters")
            self._cluster, pairs = encode(stratum * len(labels.levels) + labels.codes, "clusters")
            stratum = pairs // len(labels.levels)
        self._stratum, self._counts = stratum, np.bincount(stratum)
        if self._counts.min() < 2:
            lone = self._counts.argmin()
            where = "The sample" if layers is None else f"Stratum {layers.levels[lone]!r}"
            raise ValueError(
                f"{where} has only one {'row' if clusters is None else 'cluster'}, so its "
                "variance cannot be estimated. Each stratum needs two or more; merge small ones."
            )

    def df(self, rows: Array) -> int:
        """The most degrees of freedom that a mean over these rows can have."""
        draws = len(rows if self._cluster is None else encode(self._cluster[rows], "")[1])
        if self._stratum is None:
            return draws - 1
        return min(draws - 1, len(self._stratum) - len(self._counts))

    def variance(self, terms: Array) -> float:
        """The variance of the sum of the rows' influences."""
        if self._stratum is None:
            return float(terms @ terms)
        stratum, counts = self._stratum, self._counts
        draws = terms if self._cluster is None else np.bincount(self._cluster, terms)
        deviations = draws - lookup(np.bincount(stratum, draws) / counts, stratum)
        variance = np.bincount(stratum, deviations**2) @ (counts / (counts - 1))
        # The residuals have been enlarged for the overall mean already.
        return float(variance * (len(terms) - 1) / len(terms))
