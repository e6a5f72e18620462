"""Take Newton steps on a mesh that is refined, before each one, wherever the mass has gone."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from maxent.distributions.continuous.edge import Hull
from maxent.distributions.continuous.mesh import Mesh
from maxent.distributions.continuous.nodes import Weighed
from maxent.dual.minimise import descend
from maxent.dual.pooled import normalise
from maxent.dual.solve import Options
from maxent.errors import ConvergenceError
from maxent.matrices import Array

Outcome = Literal["met", "beyond", "stuck", "crawling"]
"""The targets are met, lie beyond what the mesh can attain, no step helps, or steps hardly do."""

_ROUGH = 1e-3
# On an edge, β doubles or grows by one at every step, so a fit that is this slow gets examined.
_PATIENCE = 24
_CRAWL_STEPS, _CRAWL_GAIN = 12, 0.01


@dataclass
class Budget:
    """The steps taken so far in one solve."""

    options: Options
    steps: int = 0

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > self.options.max_iter:
            raise ConvergenceError(
                f"Not converged after {self.options.max_iter} steps. Raise max_iter, or narrow "
                "the support to where the mass is."
            )


def follow(
    mesh: Mesh, beta: Array, held: Array, budget: Budget, probes: Array, may_stop: bool = False
) -> tuple[Outcome, Weighed]:
    """Minimise the dual over the coordinates that are not held.

    `probes` is a survey's table. Only with `may_stop` can the outcome be "crawling".
    """
    tol, features = budget.options.tol, mesh.line.features
    at, began = mesh.nodes.weigh(beta), budget.steps
    if not _value(mesh, at) <= normalise(mesh.nodes.log_weights)[1]:
        at = mesh.nodes.weigh(0 * beta)
    # A start that is already right needs only its mesh checked; the final solve has the last word.
    is_ready = at.beta.any() and mesh.nodes.are_met(at, tol / 1000, held)
    goal = tol / 100 if is_ready else _ROUGH
    trusted, patience = at, _PATIENCE
    outcome: Outcome | None = None
    checked_at, checked_value = began, np.inf
    while outcome is None:
        if mesh.split(mesh.unresolved(at, goal, seek_peaks=goal < _ROUGH)):
            at = mesh.nodes.weigh(at.beta)
            if at.beta is not trusted.beta and _value(mesh, at) > _value(mesh, trusted) + 0.5:
                at = mesh.nodes.weigh(trusted.beta)  # the step gained only on the coarser mesh
            continue
        if is_ready and budget.steps == began and mesh.nodes.are_met(at, tol / 1000, held):
            outcome = "met"
            continue
        hard = at.beta * (features.sigma == 0)
        if hard.any() and features.scores(hard, mesh.nodes.alive.table).max() < -2:
            is_beyond, at = mesh.peak(hard) < -1, mesh.nodes.weigh(at.beta)
            if is_beyond:
                return "beyond", at
        if budget.steps - began >= patience:
            _require_interior(mesh, at, held, probes, patience > 2 * _PATIENCE)
            patience *= 2
        if budget.steps >= checked_at + _CRAWL_STEPS:
            if may_stop and checked_value - _value(mesh, at) < _CRAWL_GAIN * _CRAWL_STEPS:
                return "crawling", at
            checked_at, checked_value = budget.steps, _value(mesh, at)
        posed_at = at
        trusted, at, is_over = _advance(mesh, at, held, budget, checked_at + _CRAWL_STEPS)
        if at.rounding > 0.25 and _value(mesh, at) > _value(mesh, trusted) - 2:
            outcome = "stuck"
        elif is_over:
            goal = min(goal, tol / 100)
            if mesh.split(mesh.unresolved(at, goal, seek_peaks=True)):
                at = mesh.nodes.weigh(at.beta)
            elif mesh.nodes.are_met(at, tol / 2, held):
                outcome = "met"
            elif not _has_rescaled(posed_at, at, 1.5):
                outcome = "stuck"
    is_plain = outcome == "met" and budget.steps - began < _PATIENCE and at.rounding < 1e-9
    if features.size and (mesh.line.arms.is_discrete or not (is_plain and at.unit.all())):
        _require_interior(mesh, at, held, probes, outcome != "met")
    return outcome, at


def _require_interior(mesh: Mesh, at: Weighed, held: Array, probes: Array, is_late: bool) -> None:
    is_thorough = is_late or mesh.line.arms.is_discrete
    Hull(mesh.nodes, held).require_interior(mesh.nodes, at, mesh.blur(at), probes, is_thorough)


def grow(mesh: Mesh, at: Weighed, held: Array, budget: Budget, probes: Array) -> Array:
    """A start for a fit that crawls, from a window that grows slowly about the bulk of the mass.

    Polynomial features can put a faint second mode far out. Newton's method moves such a mode in
    tiny steps, but is quick while the mode leans on the window's edge.
    """
    order = np.argsort(mesh.points)
    low, centre, high = mesh.points[order][
        np.searchsorted(at.shares[order].cumsum(), [0.1, 0.5, 0.9])
    ]
    beta, radius = 0 * at.beta, 1.5 * max(high - low, 2 * mesh.line.arms.is_discrete)
    span = np.abs(mesh.points - centre).max()
    while 0 < radius < span:
        part = mesh.within(centre - radius, centre + radius)
        outcome, at = follow(part, beta, held | part.nodes.repeated, budget, probes)
        if outcome == "met":
            beta = at.beta
            if mesh.nodes.weigh(beta).log_total < at.log_total + 0.1:
                break
        radius *= 1.25 if outcome == "met" else max(1.25, (span / radius) ** 0.1)
    return beta


def _advance(
    mesh: Mesh, at: Weighed, held: Array, budget: Budget, limit: int
) -> tuple[Weighed, Weighed, bool]:
    """Step while the mesh holds. Returns the last two iterates, and whether the descent is over."""
    problem, factor = mesh.nodes.problem(at, budget.options.tol / 4, held)
    first = last = at
    for state in descend(problem, at.beta / factor):
        if not (state.iterations or state.converged):
            continue
        last, at = at, mesh.nodes.weigh(state.point.beta * factor)
        if state.converged:
            break
        budget.spend()
        if budget.steps >= limit or state.point.value < problem.loss.floor:
            return last, at, False
        has_leapt = _value(mesh, at) < _value(mesh, last) - 0.01
        if has_leapt and (_has_rescaled(first, at, 1e3) or mesh.unresolved(at, _ROUGH).any()):
            return last, at, False
    return last, at, True


def _value(mesh: Mesh, at: Weighed) -> float:
    return at.log_total + float(np.square(mesh.line.features.sigma * at.beta).sum()) / 2


def _has_rescaled(before: Weighed, after: Weighed, ratio: float) -> bool:
    return bool(((after.unit > ratio * before.unit) | (before.unit > ratio * after.unit)).any())
