"""Decide when to buy a better preconditioner."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from maxent.core.problem import Point, Problem
from maxent.history import record
from maxent.linalg import TINY, Array, largest

# Costs are in passes. The first preconditioner is the best that costs no more than this, and an
# exact one below the next is built at every step.
_FIRST_COST = 0.7
_NEWTON_COST = 2
# L-BFGS keeps this many pairs, or half as many past so many parameters, where they cost a pass.
_MEMORY = 12
_MANY_PARAMETERS = 20_000
# A step is wild if it asks for more than so many deviations, and goes less than a share of that.
_WILD_LENGTH = 10
_WILD_SHARE = 1 / 30
# Damping then grows by this, or to what allows a step of so many times the one that worked.
_DAMPING_GROWTH = 4
_TRUSTED_MULTIPLE = 3
# It fades by this with each full step, or one that asks for fewer deviations than the next, since a
# rough preconditioner may never give a full one. It ends with a step of fewer than the last.
_DAMPING_FADE = 0.2
_TAME_LENGTH = 1
_SETTLED_LENGTH = 1e-3
# A preconditioner may cost this many passes for each step so far.
_COST_PER_STEP = 4
# The rate of progress, in nats a step, is taken over so many steps and is never below this.
_WINDOW = 4
_LEAST_RATE = 1e-3
# Even the best preconditioner leaves this many steps.
_UNAVOIDABLE_STEPS = 4
# A preconditioner is out of date once the decrements since it add up to this, and more for each
# pass that it costs; or after so many steps.
_MOVED = 0.1
_MOVED_PER_COST = 0.15
_STALE_STEPS = 30
# It is kept for at least the first of these steps, and for half of all so far, up to the second.
_KEPT_STEPS = 3, 50


class Schedule:
    """The preconditioner, which moves up the objective's candidates as the steps demand."""

    def __init__(self, problem: Problem, beta: Array) -> None:
        self._problem = problem
        self._candidates = problem.objective.preconditioners(problem.penalty, problem.safeguard)
        cheap = (i for i, option in enumerate(self._candidates) if option.cost <= _FIRST_COST)
        self._level = max(cheap, default=0)
        memory = _MEMORY if len(beta) < _MANY_PARAMETERS else _MEMORY // 2
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=memory)
        self.exact_hessians = 0
        self.damping = 0.0
        self._build(self._level, beta)

    @property
    def is_newton(self) -> bool:
        """Whether exact Hessians are so cheap that every step may have one."""
        candidate = self._candidates[self._level]
        return candidate.is_exact and candidate.cost < _NEWTON_COST

    def _build(self, level: int, beta: Array) -> None:
        problem = self._problem
        candidate = self._candidates[level]
        if level != self._level or candidate.is_exact:
            self.pairs.clear()
        if self.damping:
            record("damped steps")
            ridge = problem.penalty.ridge + self.damping * problem.objective.scales.spread**2
            damped = replace(problem.penalty, ridge=ridge)
            candidate = problem.objective.preconditioners(damped, problem.safeguard)[level]
        self._level = level
        self.preconditioner = candidate.build(beta)
        self.exact_hessians += candidate.is_exact
        self.trail: list[float] = []
        """The log of the distance to convergence, at each step with this preconditioner."""
        self._travelled = 0.0

    def improve(self, beta: Array) -> bool:
        """After a step that did not help: build a better preconditioner, if there is one."""
        is_best = self._level == len(self._candidates) - 1
        if is_best and len(self.trail) == 1 and not self.pairs and not self.damping:
            return False
        self.pairs.clear()
        self.damping = 0.0
        self._build(self._level + (not is_best), beta)
        return True

    def learn(
        self, before: Point, after: Point, planned: Array, decrement: float, spent: int
    ) -> None:
        step = after.beta - before.beta
        change = after.gradient - before.gradient
        if (curve := np.dot(step, change)) > 0:
            self.pairs.append((step, change, float(curve)))
        self._travelled += decrement
        was_damped = self.damping
        if was_damped or abs(np.dot(step, before.residual)) < decrement**2 / 2:
            self._adjust_damping(step, planned, after)
        if self.damping or was_damped:
            # A rough preconditioner may be the cause, and cannot be judged while it is damped.
            most = _COST_PER_STEP * spent
            affordable = (i for i, option in enumerate(self._candidates) if option.cost <= most)
            self.pairs.clear()
            self._build(max([self._level, *affordable]), after.beta)
            return
        latest = math.log(max(after.excess, TINY))
        # With small residuals and a large decrement, only the decrement can show the progress.
        trail = [*self.trail, latest] if latest > 0 else self.trail
        if (level := self._next_level(trail, spent)) is not None:
            self._build(level, after.beta)

    def _adjust_damping(self, step: Array, planned: Array, after: Point) -> None:
        """Where probabilities are all near 0 or 1, the dual is nearly piecewise linear.

        Steps then overshoot wildly. Damping holds them to about the length that has been working.
        """
        spread = self._problem.objective.scales.spread
        gone = largest(step * spread)
        asked = largest(planned * spread)
        if gone < _WILD_SHARE * asked and asked > _WILD_LENGTH and after.excess > 1:
            enough = largest(after.residual / spread) / max(_TRUSTED_MULTIPLE * gone, 1)
            self.damping = max(_DAMPING_GROWTH * self.damping, enough)
        elif self.damping and (gone > asked / 2 or asked < _TAME_LENGTH):
            self.damping *= _DAMPING_FADE * (after.excess > 1 and gone > _SETTLED_LENGTH)

    def _next_level(self, trail: list[float], spent: int) -> int | None:
        """A preconditioner is bought when the steps that it should save would pay for it."""
        steps = len(trail) - 1
        if not steps:
            return None
        window = min(steps, _WINDOW)
        rate = (trail[-1 - window] - min(trail[-window:])) / window
        remaining = trail[-1] / max(rate, _LEAST_RATE)
        if self.is_newton:
            return self._level if remaining > 2 or self._travelled > _MOVED else None
        budget = min((remaining - _UNAVOIDABLE_STEPS) / 2, _COST_PER_STEP * spent)
        for better in range(len(self._candidates) - 1, self._level, -1):
            if self._candidates[better].cost <= budget and steps >= 2:
                return better
        is_affordable = self._candidates[self._level].cost <= budget / 2
        return self._level if is_affordable and self._is_due(steps, spent) else None

    def _is_due(self, steps: int, spent: int) -> bool:
        """Until β has moved some way, the same candidate would give the same preconditioner."""
        candidate = self._candidates[self._level]
        fewest, most = _KEPT_STEPS
        if steps < max(2 * candidate.cost, fewest, min(spent / 2, most)):
            return False
        has_moved = self._travelled > _MOVED + _MOVED_PER_COST * candidate.cost
        return steps > _STALE_STEPS or (has_moved and not candidate.is_lasting)
