"""Take Newton steps on a mesh that is refined, before each one, wherever the mass has gone."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from maxent.distributions.continuous.mesh import Mesh
from maxent.distributions.continuous.nodes import Weighed
from maxent.dual.minimise import descend
from maxent.dual.solve import Options
from maxent.errors import ConvergenceError, InfeasibleError
from maxent.matrices import Array

Outcome = Literal["met", "beyond", "edge"]
"""The targets are met, lie beyond what the mesh can attain, or seem to lie on the edge of that."""

_ROUGH = 1e-3
# On the edge, β doubles or grows by one at every step; a fit that is this slow gets examined.
_PATIENCE = 40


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


def follow(mesh: Mesh, beta: Array, held: Array, budget: Budget) -> tuple[Outcome, Weighed]:
    """Minimise the dual over the coordinates that are not held."""
    tol, features = budget.options.tol, mesh.line.features
    at, goal, began = mesh.nodes.weigh(beta), _ROUGH, budget.steps
    if beta.any() and not _value(mesh, at) < _value(mesh, cold := mesh.nodes.weigh(0 * beta)):
        at = cold
    trusted, patience = None, _PATIENCE
    while True:
        if mesh.split(mesh.unresolved(at, goal, seek_peaks=goal < _ROUGH)):
            at = mesh.nodes.weigh(at.beta)
            if trusted is not None and _value(mesh, at) > _value(mesh, trusted) + 0.5:
                at = mesh.nodes.weigh(trusted.beta)  # the step gained only on the coarser mesh
            continue
        hard = at.beta * (features.sigma == 0)
        if features.scores(hard, mesh.nodes.alive.table).max() < -2 and mesh.peak(hard) < -1:
            return "beyond", mesh.nodes.weigh(at.beta)
        if len(at.shares) != len(mesh.points):
            at = mesh.nodes.weigh(at.beta)
            continue
        if at.rounding > 0.25:
            return "edge", at
        if budget.steps - began >= patience:
            if _is_on_edge(mesh, at, held, budget.options, patience > _PATIENCE):
                return "edge", at
            patience *= 2

        problem, factor = mesh.nodes.problem(at, tol / 4, held)
        posed_at, trusted = at, at
        for state in descend(problem, at.beta / factor):
            if not (state.iterations or state.converged):
                continue
            trusted, at = at, mesh.nodes.weigh(state.point.beta * factor)
            if state.converged:
                break
            budget.spend()
            is_stale = budget.steps - began >= patience or _has_rescaled(posed_at, at, 1e3)
            if is_stale or state.point.value < problem.loss.floor:
                break
            if _value(mesh, at) < _value(mesh, trusted) - 0.01 and mesh.unresolved(at, _ROUGH).any():
                break
        else:
            if goal < _ROUGH and not _has_rescaled(posed_at, at, 2):
                return "edge", at
            budget.spend()
            goal = min(goal, tol / 100)
        if state.converged:
            goal = min(goal, tol / 100)
            if mesh.split(mesh.unresolved(at, goal, seek_peaks=True)):
                at = mesh.nodes.weigh(at.beta)
            elif mesh.nodes.are_met(at, tol / 2, held):
                return "met", at
            elif not _has_rescaled(posed_at, at, 1.5):
                return "edge", at
            budget.steps += not state.iterations and _has_rescaled(posed_at, at, 1.5)


def _value(mesh: Mesh, at: Weighed) -> float:
    return at.log_total + float(np.square(mesh.line.features.sigma * at.beta).sum()) / 2


def _has_rescaled(before: Weighed, after: Weighed, ratio: float) -> bool:
    return bool(((after.unit > ratio * before.unit) | (before.unit > ratio * after.unit)).any())


def _is_on_edge(mesh: Mesh, at: Weighed, held: Array, options: Options, is_late: bool) -> bool:
    """A mesh may miss the targets just because the mass is still on its way, unless it is late."""
    try:
        fit = mesh.nodes.fit(at.beta, replace(options, solver="newton", max_iter=50), held)
    except InfeasibleError:
        return is_late
    except ConvergenceError:
        return False
    return fit.ray is not None and (is_late or mesh.nodes.face_of(fit, at) is not None)
