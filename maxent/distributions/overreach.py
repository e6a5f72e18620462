"""Noisy targets that lie very many sigmas beyond their feature's range.

β is then near miss/σ², which swamps every other term of a score. Moving that much of it into the
prior, and the target to the end of the range, gives the same problem with a β of ordinary size.
"""

from dataclasses import dataclass, replace

import numpy as np

from maxent.distributions.answer import Fit
from maxent.distributions.constraints import Constraints
from maxent.distributions.noise import Noise
from maxent.distributions.support import DiscreteSupport
from maxent.errors import ConvergenceError
from maxent.history import record
from maxent.linalg import Array


def fit_with_far_targets(
    support: DiscreteSupport,
    constraints: Constraints,
    log_prior: Array,
    start: Array | None,
    explains: bool,
) -> Fit:
    """The ordinary fit or, if far targets defeat it, that of the same problem with them moved."""
    try:
        return support.fit(constraints, log_prior, start, explains)
    except ConvergenceError:
        ranges = support.ranges() if constraints.sigma.any() else None
        if ranges is None or (far := _Overreach.of(constraints, *ranges)) is None:
            raise
    record("far noisy targets moved into the prior")
    tilted = log_prior + support.scores(far.pull, far.end)
    return far.restored(support.fit(far.moved(), tilted, None, explains))


@dataclass(frozen=True)
class _Overreach:
    """The prior gains the factor exp(pull·(r − end)), with an entry of each per coordinate."""

    constraints: Constraints
    pull: Array
    end: Array

    @classmethod
    def of(cls, constraints: Constraints, lowest: Array, highest: Array) -> "_Overreach | None":
        lower, upper = constraints.bounds
        sigma = constraints.sigma
        end = np.clip(lower, lowest, highest)
        is_measured = (sigma > 0) & (lower == upper)
        is_beyond = is_measured & (lower != end)
        pull = np.where(is_beyond, (lower - end) / sigma**2, 0)
        if constraints.noise.correlation is not None and is_beyond.any():
            own = np.flatnonzero(is_measured)
            noise = constraints.noise.take(own)
            end[own], pull[own] = _nearest(lower[own], noise, lowest[own], highest[own])
        is_usable = pull.any() and np.isfinite(pull * (highest - lowest)).all()
        return cls(constraints, pull, end) if is_usable else None

    def moved(self) -> Constraints:
        """Every target less Σ·pull, which is `end` where there is a pull."""
        constraints = self.constraints
        drift = constraints.noise.times(self.pull)
        parts = []
        for part, moments in zip(constraints.parts, constraints.moments, strict=True):
            targets = part.targets
            own = constraints.coordinate(moments)
            lower, upper = (
                np.where(self.pull[own], self.end[own], side - drift[own])
                for side in (targets.lower, targets.upper)
            )
            parts.append(replace(part, targets=replace(targets, lower=lower, upper=upper)))
        return Constraints(parts)

    def restored(self, fit: Fit) -> Fit:
        """From a fit to the moved targets under the tilted prior."""
        beta = fit.exponent.beta
        shift = np.where(self.pull, self.end, fit.exponent.shift)
        constant = fit.exponent.constant + beta @ (shift - fit.exponent.shift)
        targets = self.constraints.targets
        whole = self.constraints.by_moment(beta + self.pull)
        columns = targets.columns(whole, fit.report.direction)
        report = replace(fit.report, beta=whole, columns=columns, chi2=targets.noise.chi2(whole))
        exponent = replace(fit.exponent, beta=beta + self.pull, shift=shift, constant=constant)
        return replace(fit, exponent=exponent, report=report)


def _nearest(target: Array, noise: Noise, lowest: Array, highest: Array) -> tuple[Array, Array]:
    """The point within the ranges nearest the targets, by χ², and the pull that leads to it."""
    from scipy.optimize import lsq_linear

    whitening = np.linalg.inv((noise.root() / noise.sigma).T)
    low = (lowest - target) / noise.sigma
    high = (highest - target) / noise.sigma
    # The range of a constant feature must still have some width.
    limits = low, np.maximum(high, np.nextafter(low, np.inf))
    sides = lsq_linear(whitening, np.zeros(len(target)), limits, method="bvls").active_mask
    end = np.where(sides < 0, lowest, highest)
    pull = np.zeros(len(target))
    if (held := np.flatnonzero(sides)).size:
        pull[held] = np.linalg.solve(noise.take(held).matrix(), (target - end)[held])
    return end, pull
