"""Proximal L-BFGS at several strengths of a lasso in step, so that they share each pass."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maxent.core.problem import Problem
from maxent.core.solvers.proximal import Model, dots
from maxent.core.solvers.working import WorkingSet
from maxent.linalg import TINY, Array
from maxent.progress import tick

_MEMORY = 5
# A step that raised the objective is tried again with a model so many times stiffer.
_STIFFENING = 4.0
# `minimise` takes a last step from a point that has converged. These aim so much below `tol`.
SAFETY = 10


class Pair(NamedTuple):
    """A step, and the change of the gradient along it."""

    step: Array
    change: Array
    weight: Array
    """One over their product, or 0 for a pair that is not to be used."""


@dataclass
class Iterates:
    """A row for each strength, and a column for each coordinate of a working set."""

    betas: Array
    gradients: Array
    """Of the objective and the ridge."""
    slopes: Array
    ridges: Array
    sums: Array
    """The objective's gradient in every class of the set's columns, or NaN until it is evaluated.

    Till then `gradients` may be rough.
    """

    def take(self, rows: Array) -> "Iterates":
        stacks = self.betas, self.gradients, self.slopes, self.ridges, self.sums
        return Iterates(*[stack[rows] for stack in stacks])

    def put(self, rows: Array, others: "Iterates") -> None:
        self.betas[rows] = others.betas
        self.gradients[rows] = others.gradients
        self.sums[rows] = others.sums

    def residuals(self) -> Array:
        """The least subgradients."""
        pulls = np.where(self.betas, np.copysign(np.inf, self.betas), -self.gradients)
        return self.gradients + np.minimum(np.maximum(pulls, -self.slopes), self.slopes)

    def at(self, part: WorkingSet, betas: Array) -> "Iterates":
        sums = part.gradients(betas)
        gradients = sums.take(part.cells, axis=1) + self.ridges * betas
        return Iterates(betas, gradients, self.slopes, self.ridges, sums)


def converge(
    problem: Problem, part: WorkingSet, model: Model, iterates: Iterates, rounds: int
) -> Array:
    """Step in place, and say which rows came within the tolerance.

    As in `minimise`, both the residuals and the step that is still to take must be small.
    """
    tolerance = problem.tolerance[part.coordinates]
    aim = (problem.tol / SAFETY) ** 2 * len(tolerance)
    reach = 2 * problem.tol**0.5 / problem.objective.scales.spread[part.coordinates]
    rows = np.arange(len(iterates.betas))
    is_converged = np.zeros(len(rows), bool)
    live = iterates
    stiffness = np.ones((len(rows), 1))
    pairs: list[Pair] = []
    for _ in range(rounds):
        residuals = live.residuals()
        trials = _proposals(live, residuals, model, stiffness, pairs)
        steps = trials - live.betas
        excess = (np.abs(residuals) / tolerance).max(axis=1)
        tick(float(excess.max()) * problem.tol)
        is_over = (excess <= 1) & ~np.isnan(live.sums[:, 0])
        if is_over.any():
            is_over &= np.abs(np.vecdot(residuals, steps)) <= aim
            is_over &= (np.abs(steps) <= reach).all(axis=1)
        if is_over.any():
            iterates.put(rows, live)
            is_converged[rows[is_over]] = True
            if is_over.all():
                return is_converged
            kept = np.flatnonzero(~is_over)
            rows = rows[kept]
            live = live.take(kept)
            trials = trials[kept]
            stiffness = stiffness[kept]
            pairs = [Pair(step[kept], change[kept], weight[kept]) for step, change, weight in pairs]
        live, stiffness = _advance(live, live.at(part, trials), model, stiffness, pairs)
    iterates.put(rows, live)
    return is_converged


def _proposals(
    live: Iterates, residuals: Array, model: Model, stiffness: Array, pairs: list[Pair]
) -> Array:
    """The two loops of L-BFGS, around a proximal step that settles the signs."""
    if not pairs:
        return model.minimisers(live.betas, live.gradients / stiffness, live.slopes / stiffness)
    is_free = (live.betas != 0) | (residuals != 0)
    rest = residuals.copy()
    shares = []
    for pair in reversed(pairs):
        shares.append(pair.weight * dots(pair.step, rest))
        rest -= shares[-1] * pair.change
    gradients = live.gradients + (rest - residuals) * is_free
    moved = model.minimisers(live.betas, gradients / stiffness, live.slopes / stiffness)
    steps = moved - live.betas
    for pair, share in zip(pairs, reversed(shares), strict=True):
        steps -= (share + pair.weight * dots(pair.change, steps)) * pair.step
    trials = live.betas + steps
    return np.where((trials * moved > 0) | (live.slopes == 0), trials, 0.0)


def _advance(
    live: Iterates, trial: Iterates, model: Model, stiffness: Array, pairs: list[Pair]
) -> tuple[Iterates, Array]:
    """Keep the trials that gained, and learn from them all. Returns the new stiffness too."""
    steps = trial.betas - live.betas
    changes = trial.gradients - live.gradients
    curvature = dots(steps, changes)
    # The trapezium rule needs no logarithms, and keeps its digits where the values would cancel.
    rise = dots(live.gradients, steps) + curvature / 2
    rise += dots(live.slopes, np.abs(trial.betas) - np.abs(live.betas))
    is_curved = curvature > TINY
    learnt = np.where(is_curved, model.stiffness(steps, changes), stiffness)
    is_worse = ~(rise[:, 0] <= 0)
    if is_worse.any():
        trial.put(is_worse, live.take(is_worse))
        # One failure is put down to the pairs, and a second to the model.
        if pairs:
            has_failed = is_worse & (sum(pair.weight[:, 0] for pair in pairs[:-1]) == 0)
            learnt[has_failed] = np.maximum(learnt, _STIFFENING * stiffness)[has_failed]
        for pair in pairs:
            pair.weight[is_worse] = 0
    pairs.append(Pair(steps, changes, is_curved / np.maximum(curvature, TINY)))
    del pairs[:-_MEMORY]
    return trial, learnt
