"""Stochastic approximation with averaged iterates, for objectives that can only be estimated."""

import math
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from maxent.core.objective import Objective
from maxent.core.problem import Problem
from maxent.core.solvers.newton import State
from maxent.core.solvers.preconditioners import Preconditioner
from maxent.linalg import TINY, Array

# This share of a stage is still leaving its start, and stays out of the average.
_TRANSIENT = 0.25
# Fitting the biased coordinates again takes this share of a stage's steps.
_REPAIR = 0.5


class Stage(NamedTuple):
    """A run of steps whose iterates are averaged."""

    steps: int
    rate: float
    """The greatest share of a preconditioned step that is taken."""
    radius: float
    """The greatest divergence that one step may cause, in nats."""
    biased: Array | None = None
    """A mask of coordinates that adapt to the jitter of the others, which the average lacks. They
    are fitted again with the others held at their average."""


class Estimated(Objective):
    """An objective whose gradient is a new random estimate at each evaluation.

    No tolerance can end such a fit, so it needs a `refine` that judges each stage's average.
    """

    stage: Stage

    @abstractmethod
    def curvature(self, step: Array) -> float:
        """An estimate of stepᵀ·H·step, near the β that was last evaluated."""

    @abstractmethod
    def settle(self, beta: Array) -> None:
        """Make the next evaluation at this β a careful one, which owes nothing to the steps."""


def average(problem: Problem, start: Array, max_iter: int) -> State:
    """Run one stage of a problem with a smooth penalty, and measure it afresh at the average."""
    objective = problem.objective
    assert isinstance(objective, Estimated)
    stage = objective.stage
    movable = problem.penalty.movable
    candidate = objective.preconditioners(problem.penalty, problem.safeguard)[-1]
    preconditioner = candidate.build(start)
    steps = min(stage.steps, max_iter)
    mean = _mean_iterate(problem, objective, preconditioner, start, movable, steps)
    if stage.biased is not None:
        free = movable & stage.biased
        repairs = math.ceil(_REPAIR * steps)
        mean = _mean_iterate(problem, objective, preconditioner, mean, free, repairs)
    objective.settle(mean)
    return State(problem.at(mean), steps)


def _mean_iterate(
    problem: Problem,
    objective: Estimated,
    preconditioner: Preconditioner,
    beta: Array,
    free: Array,
    steps: int,
) -> Array:
    stage = objective.stage
    skipped = int(_TRANSIENT * steps)
    total = np.zeros_like(beta)
    for number in range(steps):
        residual = problem.at(beta).residual
        step = -preconditioner.solve(residual, free)
        stiffness = float(problem.penalty.ridge * step @ step)
        curvature = max(objective.curvature(step) + stiffness, TINY)
        lowest = max(-float(residual @ step), 0) / curvature
        trusted = math.sqrt(2 * stage.radius / curvature)
        beta = beta + min(stage.rate, lowest, trusted) * step
        if number >= skipped:
            total += beta
    return total / (steps - skipped)
