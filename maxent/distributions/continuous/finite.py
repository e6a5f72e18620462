"""The finite problem on a rule's nodes. Every call from here into the core's solvers is below."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import LogSumExp
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Settled
from maxent.core.features import PerRow
from maxent.core.fit import find_face, fit
from maxent.core.options import Options
from maxent.core.pooled import Pooled
from maxent.core.problem import Problem
from maxent.core.report import Report
from maxent.core.scales import Scales
from maxent.core.solvers.newton import State, minimise
from maxent.core.units import Units
from maxent.distributions.constraints import Constraints
from maxent.distributions.continuous.nodes import SPOILT, Nodes, Weighed
from maxent.distributions.continuous.verdicts import stalled
from maxent.distributions.problem import on_points
from maxent.distributions.reading import read_fit
from maxent.errors import ConvergenceError
from maxent.linalg import EPS, Array, Dense, InMemory

# A unit is at least this share of the way to the target, so that the steps there stay finite.
_OF_THE_MISS = 1e-9
# It is also at least this share of the furthest node, whose square must not overflow.
_OF_THE_FURTHEST = 1e-140
# The other solvers start from 0, where nodes that end up counting this little would have it all.
_IDLE = 1e-18
# The existence test on nodes is only advice, so it gets few steps.
_FACE_STEPS = 50


class Step(NamedTuple):
    beta: Array
    gain: float
    is_unbounded: bool
    """Whether the dual is lower than any distribution on the nodes could make it."""


class Run(NamedTuple):
    """How some steps ended."""

    beta: Array
    previous: Array
    """The β before the last step."""
    steps: int
    has_converged: bool
    was_stopped: bool


def problem_on(nodes: Nodes, at: Weighed, layout: Constraints, tol: float) -> Problem:
    """The dual of the rows in a layout, in units of their spread under one β."""
    nodes = nodes.alive
    size = len(layout.owner)
    mean = at.mean[:size]
    anchor = mean.clip(*layout.bounds)
    rows = nodes.table[:size] - anchor[:, None]
    unit = np.maximum(at.unit[:size], _OF_THE_MISS * np.abs(anchor - mean))
    least = _OF_THE_FURTHEST * np.abs(rows).max(axis=1)
    if ((least > unit) & (unit > 0)).any():
        # A node that counts for nothing only bars a sign of β, which it does as well nearer in.
        counted = _OF_THE_FURTHEST * np.abs(rows[:, nodes.counts(at) > _IDLE]).max(axis=1)
        least = np.where(unit > 0, counted, least)
        furthest = np.maximum(unit, least)[:, None] / _OF_THE_FURTHEST
        rows = np.clip(rows, -furthest, furthest)
    unit = np.maximum(unit, least)
    unit = np.where(unit > 0, np.maximum(unit, EPS * np.abs(anchor)), np.abs(anchor) + 1)
    factor = 1 / unit
    rows *= factor[:, None]
    ones = np.ones(size)
    scales = Scales(ones, ones, ones, 2 * np.abs(anchor) * factor)
    weights = np.full(rows.shape[1], 1 / rows.shape[1])
    block = Block(PerRow(Dense(rows.T)), weights, offset=nodes.log_weights)
    units = Units(anchor, factor, anchor)
    dual = Pooled(InMemory(block), LogSumExp(), scales, units, np.zeros(size))
    # A sample of the nodes would miss a faint mode, and with it most of the curvature.
    return Problem(dual, layout.penalty(units), tol, "exact", layout.coordinate_names)


def take_steps(
    nodes: Nodes,
    at: Weighed,
    held: Array,
    tol: float,
    must_stop: Callable[[Step], bool] | None = None,
    most: int = sys.maxsize,
) -> Run:
    """Step towards the answer on nodes that may yet prove too few, or to have none."""
    problem = problem_on(nodes, at, nodes.features.layout, tol).holding(held)
    factor = problem.objective.units.factor
    path = [at.beta, at.beta]
    values = [np.inf]
    was_stopped = False

    def watch(state: State) -> bool:
        nonlocal was_stopped
        values.append(state.point.value)
        if state.iterations or state.converged:
            path.append(state.point.beta * factor)
        if must_stop and state.iterations and not state.converged:
            is_unbounded = values[-1] < problem.objective.floor
            was_stopped = must_stop(Step(path[-1], values[-2] - values[-1], is_unbounded))
        return was_stopped

    state = minimise(problem, at.beta / factor, most, watch)
    return Run(path[-1], path[-2], state.iterations, state.converged, was_stopped)


def face_of(constraints: Constraints, count: int, held: Array) -> tuple[Face, Array]:
    """The face of some points' hull that holds the targets, and the factors that its ray is in."""
    # Existence does not depend on the weights, and equal ones keep the most digits.
    problem = on_points(constraints, np.zeros(count)).problem
    try:
        face = find_face(problem.holding(held), None, _FACE_STEPS).face
    except ConvergenceError:
        face = None
    return face or Face(), problem.objective.units.factor


def fit_nodes(nodes: Nodes, at: Weighed, held: Array, options: Options) -> tuple[Report, Weighed]:
    """The core's fit on the final nodes, given a β that shows an answer to exist."""
    features = nodes.features
    size = len(features.stated.owner)
    is_newton = options.solver == "newton"
    used = nodes.alive if is_newton else nodes.take(nodes.counts(at) > _IDLE)
    problem = problem_on(used, at, features.stated, options.tol)
    # Steps that have converged on these nodes leave only the final check.
    problem = replace(problem, residuals_suffice=at.is_solved and is_newton)
    dual = problem.objective
    assert isinstance(dual, Pooled)
    idle = (held | nodes.repeated)[:size]
    face = Face(aliased=nodes.repeated[:size], idle=idle if idle.any() else None)
    start = at.beta[:size] / dual.units.factor
    solution = fit(problem, options, start, oracle=partial(Settled, face=face))
    result = read_fit(features.as_constraints(used.table), dual, None, used.log_volumes, solution)
    if not np.array_equal(solution.point.beta, start):
        at = nodes.weigh(np.concatenate([result.exponent.beta, at.beta[size:]]))
    if at.rounding > SPOILT or not nodes.are_met(at, options.tol):
        raise stalled(nodes, at)
    return result.report, at
