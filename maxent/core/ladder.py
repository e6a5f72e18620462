"""Decide when to buy a better model of the curvature."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from maxent.core.problem import Point, Problem, largest
from maxent.linalg import Array


class Ladder:
    """The curvature model, which moves up the loss's ladder of recipes as the steps demand."""

    def __init__(self, problem: Problem, beta: Array) -> None:
        self._problem = problem
        self._recipes = problem.loss.recipes(problem.penalty, problem.care)
        self._level = max((i for i, r in enumerate(self._recipes) if r.cost <= 0.7), default=0)
        self.pairs: deque[tuple[Array, Array, float]] = deque(
            maxlen=12 if len(beta) < 20_000 else 6
        )
        self.exact_hessians, self.damping = 0, 0.0
        self._build(self._level, beta)

    @property
    def is_newton(self) -> bool:
        """Whether exact Hessians are so cheap that every step may have one."""
        return self._recipes[self._level].is_exact and self._recipes[self._level].cost < 2

    def _build(self, level: int, beta: Array) -> None:
        problem, recipe = self._problem, self._recipes[level]
        if level != self._level or recipe.is_exact:
            self.pairs.clear()
        if self.damping:
            ridge = problem.penalty.ridge + self.damping * problem.loss.scales.spread**2
            recipe = problem.loss.recipes(replace(problem.penalty, ridge=ridge), problem.care)[
                level
            ]
        self._level, self.curvature = level, recipe.build(beta)
        self.exact_hessians += recipe.is_exact
        self.trail: list[float] = []
        self._travelled = 0.0

    def improve(self, beta: Array) -> bool:
        """After a step that did not help: build a better model, if there is one."""
        is_best = self._level == len(self._recipes) - 1
        if is_best and len(self.trail) == 1 and not self.pairs and not self.damping:
            return False
        self.pairs.clear()
        self.damping = 0.0
        self._build(self._level + (not is_best), beta)
        return True

    def learn(
        self, before: Point, after: Point, planned: Array, decrement: float, spent: int
    ) -> None:
        step, change = after.beta - before.beta, after.gradient - before.gradient
        if (curve := np.dot(step, change)) > 0:
            self.pairs.append((step, change, float(curve)))
        self._travelled += decrement
        was_damped, spread = self.damping, self._problem.loss.scales.spread
        gone = asked = 0.0
        if was_damped or abs(np.dot(step, before.residual)) < decrement**2 / 2:
            gone, asked = largest(step * spread), largest(planned * spread)
        # Where probabilities are all near 0 or 1 the dual is nearly piecewise linear, and steps
        # overshoot wildly. Damping holds them to about the length that has been working.
        if gone < asked / 30 and asked > 10 and after.excess > 1:
            self.damping = max(
                4 * self.damping, largest(after.residual / spread) / max(3 * gone, 1)
            )
        elif was_damped and gone > asked / 2:
            self.damping *= 0.2 * (after.excess > 1 and gone > 1e-3)
        if self.damping or was_damped:
            # A rough model may be the cause, and cannot be judged while it is damped.
            affordable = (i for i, r in enumerate(self._recipes) if r.cost <= 4 * spent)
            self.pairs.clear()
            self._build(max([self._level, *affordable]), after.beta)
            return
        latest = math.log(max(after.excess, 1e-300))
        # With small residuals and a large decrement, only the decrement can show the progress.
        trail = [*self.trail, latest] if latest > 0 else self.trail
        if (level := self._next_level(trail, spent)) is not None:
            self._build(level, after.beta)

    def _next_level(self, trail: list[float], spent: int) -> int | None:
        """A model is bought when the steps that it should save would pay for it."""
        recipes, level, steps = self._recipes, self._level, len(trail) - 1
        if not steps:
            return None
        window = min(steps, 4)
        rate = (trail[-1 - window] - min(trail[-window:])) / window
        remaining = trail[-1] / max(rate, 1e-3)
        if self.is_newton:
            return level if remaining > 2 or self._travelled > 0.1 else None
        budget, cost = min((remaining - 4) / 2, 4 * spent), recipes[level].cost
        for better in range(len(recipes) - 1, level, -1):
            if recipes[better].cost <= budget and steps >= 2:
                return better
        # Until β has moved some way, the same recipe would give the same model.
        has_moved = self._travelled > 0.1 + 0.15 * cost or steps > 30
        is_due = has_moved and steps >= max(2 * cost, 3, min(spent / 2, 50))
        is_due &= steps > 30 or not recipes[level].is_lasting
        return level if is_due and cost <= budget / 2 else None
