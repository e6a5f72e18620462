"""The directions along which the penalised dual never rises."""

import numpy as np

from maxent.core.existence.recession import Recession
from maxent.core.problem import Problem
from maxent.linalg import Array, require_finite
from maxent.linalg.crossed import Crossed


class Cone:
    """The set of v with A·v ≥ 0. A minimiser exists unless some row of A·v can be positive.

    An unpenalised coordinate of β is one variable. A bounded one is a variable for each finite
    side, which pays that side's slope in the rows that hold α, and which a row of its own keeps
    from being negative. Those rows come last, and their masses are the slack in the bounds.
    """

    crossed: Crossed | None = None
    """The columns, if the rows are those of large factors up to their signs, with no bounds."""

    def __init__(self, recession: Recession, problem: Problem, beta: Array) -> None:
        far = problem.far_penalty
        self.recession = recession
        self.size = len(beta)
        self.points = len(recession.masses)
        self.has_targets = bool(recession.holds_target[-1])
        self.masses = recession.masses
        self.coordinates = np.flatnonzero(far.movable & ~far.kinked)
        self.equalities = len(self.coordinates)
        self._is_plain = self.equalities == self.size
        self._signs = np.ones(self.equalities)
        self._costs = np.zeros(self.equalities)
        if not far.is_smooth:
            self._add_bounds(problem, beta)
        self.scales = (
            recession.scales if self._is_plain else recession.scales.take(self.coordinates)
        )
        self.dimension = len(self.coordinates)
        self._bound_size = self.scales.spread[self.equalities :]

    def _add_bounds(self, problem: Problem, beta: Array) -> None:
        far = problem.far_penalty
        gradient = -self.recession.rmatvec(self.masses)
        for sign, slope in (1, far.rise), (-1, far.fall):
            side = np.flatnonzero(far.kinked & np.isfinite(slope))
            is_short = sign * (beta - problem.penalty.last_kink(sign)) <= 0
            slack = np.maximum(slope + sign * gradient, 0) * is_short / self.recession.scales.spread
            self.coordinates = np.concatenate([self.coordinates, side])
            self._signs = np.concatenate([self._signs, np.full(len(side), sign)])
            self._costs = np.concatenate([self._costs, slope[side]])
            self.masses = np.concatenate([self.masses, slack[side]])

    @property
    def has_bounds(self) -> bool:
        return self.dimension > self.equalities

    def to_beta(self, variables: Array) -> Array:
        if self._is_plain:
            return variables
        return np.bincount(self.coordinates, variables * self._signs, self.size)

    def from_beta(self, beta: Array) -> Array:
        variables = beta[self.coordinates] * self._signs
        variables[self.equalities :] = np.maximum(variables[self.equalities :], 0)
        return variables

    def margins(self, variables: Array) -> Array:
        margins = self.recession.margins(self.to_beta(variables))
        if not self.has_bounds:
            return margins
        margins -= self.recession.holds_target * (self._costs @ variables)
        return np.concatenate([margins, variables[self.equalities :] * self._bound_size])

    def _pull_points(self, masses: Array) -> Array:
        pulled = self.recession.rmatvec(masses[: self.points])
        return pulled if self._is_plain else pulled[self.coordinates] * self._signs

    def rmatvec(self, masses: Array) -> Array:
        pulled = self._pull_points(masses)
        if self.has_bounds:
            pulled -= self._costs * (masses[: self.points] @ self.recession.holds_target)
            pulled[self.equalities :] += masses[self.points :] * self._bound_size
        return pulled

    def gram(self, masses: Array) -> Array:
        gram = self.recession.gram(masses[: self.points])
        if not self._is_plain:
            gram = gram[self.coordinates][:, self.coordinates] * np.outer(self._signs, self._signs)
        if self.has_bounds:
            paying = masses[: self.points] * self.recession.holds_target
            cross = np.outer(
                self._pull_points(paying) - paying.sum() * self._costs / 2, self._costs
            )
            gram -= cross + cross.T
            bounds = np.arange(self.equalities, self.dimension)
            gram[bounds, bounds] += masses[self.points :] * self._bound_size**2
        return require_finite(gram)

    def rows(self, index: Array) -> Array:
        rows = np.zeros((len(index), self.dimension))
        is_point = index < self.points
        points = index[is_point]
        bounds = index[~is_point] - self.points
        rows[is_point] = self.recession.rows(points)[:, self.coordinates] * self._signs
        rows[is_point] -= np.outer(self.recession.holds_target[points], self._costs)
        rows[~is_point, self.equalities + bounds] = self._bound_size[bounds]
        return require_finite(rows)
