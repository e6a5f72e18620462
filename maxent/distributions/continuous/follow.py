"""Take Newton steps on a mesh that is refined, before each one, wherever the mass has gone."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from maxent.core.cumulants import normalise
from maxent.core.options import Options
from maxent.core.solvers.newton import State, minimise
from maxent.distributions.continuous.edge import Hull
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.errors import ConvergenceError
from maxent.linalg import Array

Outcome = Literal["met", "beyond", "stuck", "crawling", "crowded"]
"""The targets are met, they lie beyond what the mesh can attain, no step helps, steps hardly do, or
the mesh should be laid anew."""

_ROUGH = 1e-3
# A step that gains this many nats may have left the mesh behind.
_LEAP = 0.1
# On an edge, β doubles or grows by one at every step, so a fit that is this slow gets examined.
_PATIENCE = 24
# A fit crawls if it gains less than this many nats a step. It is then looked at more often.
_CRAWL_GAIN, _STRIDE, _CRAWLING_STRIDE = 0.01, 12, 4


class Mesh(ABC):
    """A rule that can add nodes where a β needs them."""

    features: Features
    nodes: Nodes
    is_discrete = False

    @abstractmethod
    def improve(self, at: Weighed, goal: float, seek_peaks: bool = False) -> bool:
        """Add nodes where the error is above the goal. False if none were added."""

    @abstractmethod
    def peak(self, beta: Array) -> float:
        """The greatest β·(r − α) where the prior has mass, or some value above −1."""

    @abstractmethod
    def blur(self, at: Weighed) -> float:
        """The relative error that the rounding of the points and the features leaves in a mass."""

    @property
    def is_crowded(self) -> bool:
        return False

    def refine(self, beta: Array, goal: float) -> Weighed:
        """Add nodes until this β is resolved."""
        while self.improve(at := self.nodes.weigh(beta), goal, seek_peaks=True):
            pass
        return at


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

    `probes` is a table of far points. Only with `may_stop` can it be "crawling" or "crowded".
    """
    tol, features = budget.options.tol, mesh.features
    at, began = mesh.nodes.weigh(beta), budget.steps
    if beta.any() and not _value(mesh, at) <= normalise(mesh.nodes.log_weights)[1]:
        at = mesh.nodes.weigh(0 * beta)
    # A start that is already right needs only its mesh checked; the final solve has the last word.
    is_ready = at.beta.any() and mesh.nodes.are_met(at, tol / 1000, held)
    goal = tol / 100 if is_ready else _ROUGH
    trusted, patience = at.beta, _PATIENCE
    outcome: Outcome | None = None
    checked_at, checked_value, trail = began, np.inf, list[Array]()
    stride = _STRIDE if may_stop else _CRAWLING_STRIDE
    while outcome is None:
        is_stale = len(at.shares) != len(mesh.nodes.log_volumes)
        if is_stale or mesh.improve(at, goal, seek_peaks=goal < _ROUGH):
            at = mesh.nodes.weigh(at.beta)
            if (
                at.beta is not trusted
                and _value(mesh, at) > _value(mesh, before := mesh.nodes.weigh(trusted)) + 0.5
            ):
                at = before  # the step gained only on the coarser mesh
            if may_stop and mesh.is_crowded and budget.steps > began:
                return "crowded", at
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
        if budget.steps >= checked_at + stride:
            is_slow = checked_value - _value(mesh, at) < _CRAWL_GAIN * stride
            if is_slow and may_stop:
                return "crawling", at
            checked_at, checked_value, trail = (
                budget.steps,
                _value(mesh, at),
                [*trail[-2:], at.beta],
            )
            if is_slow and len(trail) == 3:
                at = _extrapolate(mesh, at, np.array(trail))
                trusted = at.beta
        posed_at = at
        trusted, at, is_over = _advance(mesh, at, held, budget, checked_at + stride)
        if at.rounding > 0.25 and _value(mesh, at) > _value(mesh, mesh.nodes.weigh(trusted)) - 2:
            outcome, at = "stuck", mesh.nodes.weigh(at.beta)
        elif is_over:
            goal = min(goal, tol / 100)
            if mesh.improve(at, goal, seek_peaks=True):
                at = mesh.nodes.weigh(at.beta)
            elif mesh.nodes.are_met(at, tol / 2, held):
                outcome = "met"
            elif not _has_rescaled(posed_at, at, 1.5):
                outcome = "stuck"
    steps = budget.steps - began
    is_quick = not steps or (steps < 8 and np.abs(at.beta) @ at.unit < 10)
    is_plain = outcome == "met" and is_quick and at.rounding < 1e-9
    if features.size and (mesh.is_discrete or not (is_plain and at.unit.all())):
        _require_interior(mesh, at, held, probes, outcome != "met")
    return outcome, at


def _require_interior(mesh: Mesh, at: Weighed, held: Array, probes: Array, is_late: bool) -> None:
    hull = Hull(mesh.nodes, held)
    hull.require_interior(mesh.nodes, at, mesh.blur(at), probes, is_late, mesh.is_discrete)


def _extrapolate(mesh: Mesh, at: Weighed, trail: Array) -> Weighed:
    """Jump along the parabola through three iterates, if that gains.

    A faint mode is a curved wall in the dual, and Newton's method moves the mode by about its own
    width at each step. The bend is overstated, so as to land on the safe side of the wall.
    """
    a, b = np.linalg.norm(np.diff(trail, axis=0) * at.unit, axis=1)
    slopes = np.diff(trail, axis=0) / [[a], [b]]
    bend, known = (slopes[1] - slopes[0]) / (a + b), _value(mesh, at)
    for length in b * 2.0 ** np.arange(4, -2, -1):
        for excess in 1.1, 1.5:
            beta = trail[2] + length * (slopes[1] + excess * (length + b) * bend)
            while _value(mesh, trial := mesh.nodes.weigh(beta)) < known:
                if not mesh.improve(trial, _ROUGH, seek_peaks=True):
                    return trial
    return mesh.nodes.weigh(at.beta)


def _advance(
    mesh: Mesh, at: Weighed, held: Array, budget: Budget, limit: int
) -> tuple[Array, Weighed, bool]:
    """Step while the mesh holds. Returns the β before last, the last, and whether it is over."""
    problem, factor = mesh.nodes.problem(at, budget.options.tol / 4, held)
    nodes = mesh.nodes
    betas = [at.beta, at.beta]
    value = np.inf
    moved = None
    is_cut = False

    def must_stop(state: State) -> bool:
        nonlocal value, moved, is_cut
        gain = value - state.point.value
        value = state.point.value
        if not (state.iterations or state.converged):
            return False
        betas.append(state.point.beta * factor)
        if state.converged:
            return True
        budget.spend()
        is_cut = budget.steps >= limit or value < problem.objective.floor
        if gain > _LEAP and not is_cut:
            after = nodes.weigh(betas[-1])
            if _has_rescaled(at, after, 1e3) or mesh.improve(after, _ROUGH):
                moved = after
        return is_cut or moved is not None

    state = minimise(problem, at.beta / factor, budget.options.max_iter + 1, must_stop)
    if moved is not None:
        return betas[-2], moved, False
    return betas[-2], nodes.weigh(betas[-1])._replace(is_solved=state.converged), not is_cut


def _value(mesh: Mesh, at: Weighed) -> float:
    return at.log_total + float(np.square(mesh.features.sigma * at.beta).sum()) / 2


def _has_rescaled(before: Weighed, after: Weighed, ratio: float) -> bool:
    return bool(((after.unit > ratio * before.unit) | (before.unit > ratio * after.unit)).any())
