"""The nodes of a rule, and the distribution that a β puts on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from maxent.core.cumulants import normalise
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.redundancy import dependent_rows
from maxent.errors import ConvergenceError
from maxent.linalg import EPS, TINY, Array, triangle

# Between these logs a prior is close to underflow. One that goes lower has an exact logpdf.
_NEAR_UNDERFLOW = -690
_UNDERFLOW = -746
# If rounding can move the log density by more than this, the mass sits on single points.
MOST_ROUNDING = 0.25
# If by more than this, the density is of no use.
SPOILT = 1e-3
# A mean within this many deviations of zero loses few digits to its own size.
_NEAR_ZERO = 1e3
# Rounding excuses at most this error in a mean, in deviations.
_MOST_EXCUSED = 1e-2
_SUM_ROUNDING = 16 * EPS
# Successive multiples of the golden angle are as far from repeating as any.
_GOLDEN_ANGLE = 2.4
# Among this many nodes, rows that differ nearly always do so at one in every so many.
_MANY_NODES = 20_000
_THINNING = 37
# Nodes with a smaller share have no say in a least-squares fit.
_NO_SAY = 1e-12
# The least singular value of such a fit: for a mere start, and for a verdict.
_START_RCOND = 1e-12
_VERDICT_RCOND = 1e-14
# A held row may miss by this many times `tol` in the part that no free row explains.
_OWN_SLACK = 10


class Weighed(NamedTuple):
    """The distribution that one β puts on the nodes."""

    beta: Array
    shares: Array
    log_total: float
    """Of the prior times exp(β·(r − α))."""
    mean: Array
    unit: Array
    """Each feature's mean absolute deviation. It is never above the standard deviation, and stays
    finite in heavier tails."""
    rounding: float
    """How far the rounding of the features and targets can move the log density."""
    is_solved: bool = False
    """Whether Newton's method has converged to this β on these nodes."""

    @property
    def mean_rounding(self) -> Array:
        """How far the rounding of a sum can move each mean."""
        return _SUM_ROUNDING * np.abs(self.mean)

    @property
    def is_degenerate(self) -> bool:
        """Whether β is so large that some mix of the features is constant to within rounding."""
        is_near_zero = bool((np.abs(self.mean) < _NEAR_ZERO * self.unit).all())
        return self.rounding > (SPOILT if is_near_zero else MOST_ROUNDING)

    @property
    def mix(self) -> Array:
        """Arbitrary weights for the features, in no simple ratio, so that they hardly cancel."""
        return np.cos(_GOLDEN_ANGLE * np.arange(len(self.beta)) + 0.5)

    def allowance(self, tol: float) -> Array:
        """The error that each mean may have."""
        return (tol + min(self.rounding, _MOST_EXCUSED)) * self.unit + self.mean_rounding + TINY


@dataclass(frozen=True, eq=False)
class Nodes:
    features: Features
    table: Array
    log_volumes: Array

    @cached_property
    def log_weights(self) -> Array:
        return self.log_volumes + self.table[-1]

    def take(self, index: Array | slice) -> "Nodes":
        return Nodes(self.features, self.table[:, index], self.log_volumes[index])

    @property
    def alive(self) -> "Nodes":
        """The nodes that can have mass."""
        return self._alive or self

    @cached_property
    def _alive(self) -> "Nodes | None":
        """None for all, since a reference to itself would keep a large table from being freed."""
        is_alive = self.log_weights > -np.inf
        if not is_alive.any():
            raise ValueError(
                "The prior is zero at every point that was tried. If its mass lies on a narrow "
                "band, narrow the support to that."
            )
        return None if is_alive.all() else self.take(is_alive)

    def log_masses(self, beta: Array) -> Array:
        return self.features.scores(beta, self.table) + self.log_weights

    def weigh(self, beta: Array) -> Weighed:
        shares, log_total = normalise(self.log_masses(beta))
        values = self.table[:-1]
        # Measured from the likeliest node, a mean keeps the digits of a narrow spread.
        likeliest = values[:, shares.argmax()]
        centred = values - likeliest[:, None]
        shift = centred @ shares
        centred -= shift[:, None]
        mean = likeliest + shift
        unit = np.abs(centred, out=centred) @ shares
        sizes = np.maximum(np.abs(mean) + unit, np.abs(self.features.pulled_to(beta)))
        return Weighed(beta, shares, log_total, mean, unit, 2 * EPS * float(np.abs(beta) @ sizes))

    @cached_property
    def repeated(self) -> Array:
        """The exact constraints whose features are combinations of earlier ones."""
        exact = np.flatnonzero(self.features.is_exact)
        if len(self.log_volumes) > _MANY_NODES:
            few = self.take(np.s_[::_THINNING])
            if few.log_weights.max() > -np.inf and not few.repeated.any():
                return few.repeated
        repeated = np.zeros(self.features.size, bool)
        repeated[exact] = dependent_rows(self.alive.table[exact])
        return repeated

    def imitate(self, log_masses: Array, held: Array) -> Array:
        """The β whose log masses are nearest the given ones where those count, by least squares."""
        shares = normalise(log_masses)[0]
        counts = shares > _NO_SAY
        free = ~held & np.isfinite(self.features.layout.bounds).any(axis=0)
        rows = np.vstack([self.table[:-1][free], log_masses - self.log_weights])[:, counts]
        rows = (rows - (rows @ shares[counts])[:, None]) * np.sqrt(shares[counts])
        sizes = np.abs(rows[:-1]).max(axis=1) + TINY
        beta = np.zeros(len(held))
        beta[free] = np.linalg.lstsq(rows[:-1].T / sizes, rows[-1], _START_RCOND)[0] / sizes
        return np.where(np.isfinite(self.features.pulled_to(beta)), beta, 0.0)

    def misses(self, at: Weighed) -> Array:
        """How far each optimality condition is missed, in its feature's own units."""
        goal = self.features.pulled_to(at.beta)
        if not at.beta.all():
            goal = np.where(at.beta == 0, at.mean.clip(*self.features.layout.bounds), goal)
        return at.mean - goal + self.features.layout.noise.times(at.beta)

    def are_met(self, at: Weighed, tol: float, excused: Array | bool = False) -> bool:
        return bool((excused | (np.abs(self.misses(at)) <= at.allowance(tol))).all())

    def looseness(self, at: Weighed, rows: Array) -> float:
        """The standard deviation of the error in the log density that some rows leave open.

        It comes from their misses and their targets' rounding, which collinearity magnifies.
        """
        units = at.allowance(1.0)[rows, None]
        values = (self.table[:-1][rows] - at.mean[rows, None]) / units * np.sqrt(at.shares)
        noise = self.features.layout.noise.take(rows).root() / units[:, 0]
        root = triangle(np.vstack([values.T, noise + EPS * np.eye(len(rows))]))
        errors = np.column_stack([self.misses(at)[rows], np.diag(EPS / 2 * at.mean[rows])])
        return float(np.linalg.norm(np.linalg.solve(root.T, errors / units)))

    def is_implied(self, at: Weighed, row: int, tol: float) -> bool:
        """Whether a held row meets its target even in the part that the free rows do not explain.

        High powers of x are so nearly collinear that a tiny miss in one can hide a real difference.
        """
        misses = self.misses(at)
        if abs(misses[row]) > at.allowance(tol / 2)[row]:
            return False
        free = np.flatnonzero(at.beta)
        rows = (self.table[[*free, row]] - at.mean[[*free, row], None]) * np.sqrt(at.shares)
        sizes = np.linalg.norm(rows[:-1], axis=1) + TINY
        slopes = np.linalg.lstsq(rows[:-1].T / sizes, rows[-1], _VERDICT_RCOND)[0] / sizes
        own_spread = np.linalg.norm(rows[-1] - slopes @ rows[:-1])
        own_miss = abs(misses[row] - slopes @ misses[free])
        rounding = at.allowance(0.0)
        allowed = _OWN_SLACK * tol * own_spread + rounding[row] + np.abs(slopes) @ rounding[free]
        return bool(not misses[row] or own_miss <= allowed)

    def require_readable_prior(self, at: Weighed, tol: float) -> None:
        """A prior that underflows to zero would act as a cut-off that nobody stated."""
        log_prior = self.table[-1]
        if self.features.prior is None or not (log_prior == -np.inf).any():
            return
        faint = (log_prior < _NEAR_UNDERFLOW) & (log_prior > -np.inf)
        if faint.any() and log_prior[faint].min() > _UNDERFLOW and self.share_of(at, faint) > tol:
            raise ConvergenceError(
                "The targets need mass where the prior underflows to zero. Give log_prior=, or a "
                "prior that has an exact logpdf, or end the support where the prior ends."
            )

    def counts(self, at: Weighed) -> Array:
        """The most that each node would add to the mass of a fit, or to one of its moments."""
        distances = np.abs(self.table[:-1] - at.mean[:, None]) / at.allowance(1.0)[:, None]
        return np.exp(self.log_masses(at.beta) - at.log_total) * distances.max(axis=0, initial=1)

    def share_of(self, at: Weighed, part: Array) -> float:
        """The most that some nodes add to the mass, or to a moment in the units of `tol`."""
        moments = np.abs(self.table[:-1, part] - at.mean[:, None]) @ at.shares[part]
        return float((moments / at.allowance(1.0)).max(initial=at.shares[part].sum()))
