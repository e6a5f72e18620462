"""Intervals and tests from the profile of the likelihood in one coefficient."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from maxent.classifiers.inference.likelihood import Likelihood
from maxent.classifiers.inference.training import Training
from maxent.core.section import Plane
from maxent.errors import ConvergenceError
from maxent.inference.wald import quantile
from maxent.linalg import Array

# Newton's method doubles the digits, so the end is good to about the square of this miss in z.
_CLOSE = 1e-3
_MOST_REFITS = 60
# Where the profile is flat, a step goes at most this many times as far from the estimate.
_MOST_GROWTH = 4


@dataclass
class _Profile:
    likelihood: Likelihood
    normal: Array
    trace: Array
    """How the other coordinates follow this coefficient, to first order."""
    error: float

    def __post_init__(self) -> None:
        self._estimate = float(self.normal @ self.likelihood.beta)
        sizes = np.abs(self.normal) / self.likelihood.dual.scales.spread
        self._pivot = int(np.argmax(sizes * ~self.likelihood.held))
        self._held = self.likelihood.held.copy()
        self._held[self._pivot] = True

    def _at(self, gap: float, trace: Array) -> tuple[float, float, Array]:
        """The statistic at this distance from the estimate, its slope, and the trace to there."""
        likelihood = self.likelihood
        section = likelihood.section(Plane(self.normal, self._pivot, self._estimate + gap))
        start = likelihood.beta + gap * trace
        solution = likelihood.refit(section, self._held, start, (gap / self.error) ** 2)
        beta = solution.point.beta
        slope = 2 * likelihood.weight * section.multiplier(beta)
        return likelihood.statistic(solution), slope, (section.lifted(beta) - likelihood.beta) / gap

    def p(self) -> float:
        if not self._estimate:
            return 1.0
        return float(chdtrc(1, max(self._at(-self._estimate, self.trace)[0], 0)))

    def end(self, z: float) -> float:
        """Where the signed root of the statistic is z, by Newton's method within a bracket."""
        side = np.sign(z)
        inside = 0.0
        outside = np.inf
        distance = abs(z) * self.error
        trace = self.trace
        for _ in range(_MOST_REFITS):
            statistic, slope, trace = self._at(side * distance, trace)
            root = np.sqrt(max(statistic, 0))
            miss = abs(z) - root
            aim = distance + miss * 2 * root / (side * slope)
            if abs(miss) < _CLOSE and side * slope > 0:
                return float(self._estimate + side * aim)
            inside, outside = (distance, outside) if miss > 0 else (inside, distance)
            furthest = min(outside, _MOST_GROWTH * distance)
            distance = aim if inside < aim < furthest else (inside + furthest) / 2
        raise ConvergenceError("The profile does not reach the level of the interval.")


def profile_columns(
    training: Training, likelihood: Likelihood, axes: Array, positions: Array, level: float
) -> Array:
    """`p`, `low` and `high`, as rows. They are NaN where a refit fails.

    `axes` is a root of the inverse information, and `positions` are in the reference form.
    """
    z = quantile(level)
    found = np.full((3, len(positions)), np.nan)
    for place, position in enumerate(positions.tolist()):
        normal = training.normal(position)
        along = normal @ axes
        variance = along @ along
        error = np.sqrt(variance / likelihood.weight)
        profile = _Profile(likelihood, normal, axes @ along / variance, error)
        try:
            found[:, place] = profile.p(), profile.end(-z), profile.end(z)
        except ConvergenceError:
            continue
    return found
