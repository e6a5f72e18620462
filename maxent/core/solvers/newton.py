"""The one minimiser: Newton's method where Hessians are cheap, preconditioned L-BFGS elsewhere."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maxent.core.problem import Point, Problem
from maxent.core.solvers.preconditioners import Full, Preconditioner
from maxent.core.solvers.schedule import Schedule
from maxent.core.solvers.steps import direction, line_search
from maxent.history import record
from maxent.linalg import EPS, TINY, Array, NonFiniteError, largest

_PILOT_STEPS = 20
# A condensed problem is solved so much more exactly that the whole seldom needs a step.
_CONDENSED_TOL_SHARE = 0.01
_CONDENSED_STEPS = 300
# A decrement that falls by less than this has stalled.
_STALL = 0.7
# A point this near, in standard deviations, has nothing to gain from one more step.
_CLOSE_ENOUGH = 1e-10
# Where the mass has gone, a feature's size is at most this many of its own deviations there.
_LOCAL_DEVIATIONS = 30

# Below this many kinked coordinates, leaving some out saves less than choosing them costs.
WORKING_SET = 128
# A coordinate at zero is a candidate once its gradient reaches this share of the kink's slope.
_NEARLY_FREE = 0.8
# A working set has room for one coordinate in so many, or twice those that are nonzero.
_WORKING_SHARE = 6
# While the other coordinates miss by over this, a set is solved only to a share of that miss.
_ROUGH_MISS = 2e-3
_ROUGH_SHARE = 0.02
_WORKING_STEPS = 200
# A lasso that takes more steps than this starts again from stronger ones, each so many times the
# next, and each solved to this share of its slope.
_DIRECT_STEPS = 150
_STRENGTH_RATIO = 2
_STAGE_SHARE = 0.05


class State(NamedTuple):
    point: Point
    iterations: int
    exact_hessians: int = 0
    converged: bool = False


def minimise(
    problem: Problem, start: Array, max_iter: int, until: Callable[[State], bool] | None = None
) -> State:
    """Step until an iterate converges, no step helps, the steps run out, or `until` says so."""
    point = _first_point(problem, start)
    if _meets_residuals(problem, point):
        return State(point, 0, converged=True)
    is_wide = np.count_nonzero(problem.penalty.kinked) > WORKING_SET
    for state in (_wide_lasso if is_wide else _quasi_newton)(problem, point):
        if (until is not None and until(state)) or state.iterations >= max_iter:
            break
    return state


def solve_pilot(problem: Problem, start: Array) -> tuple[Problem, Array] | None:
    """A much cheaper problem and its rough solution, if this one is large enough to gain."""
    pilot = problem.objective.pilot()
    if pilot is None:
        return None
    record("start from a pilot fit")
    penalty = replace(problem.penalty, ridge=problem.penalty.ridge + pilot.ridge)
    small = Problem(pilot.objective, penalty, max(problem.tol, pilot.tol), "damped")
    if (smaller := solve_pilot(small, start)) is not None:
        start = smaller[1]
    return small, minimise(small, start, _PILOT_STEPS).point.beta


def head_start(problem: Problem) -> Array:
    """The best start that can be had cheaply, with no earlier solution."""
    if (condensed := problem.objective.condensed(problem.penalty)) is not None:
        record("start in the span of the rows")
        small = Problem(condensed.objective, condensed.penalty, _CONDENSED_TOL_SHARE * problem.tol)
        state = minimise(small, condensed.objective.start(), _CONDENSED_STEPS)
        return condensed.widened(state.point.beta)
    start = problem.objective.guess(problem.penalty)
    pilot = solve_pilot(problem, start)
    return start if pilot is None else pilot[1]


def _first_point(problem: Problem, start: Array) -> Point:
    point = problem.at(start if problem.penalty.is_smooth else problem.penalty.clip(start))
    if math.isfinite(point.value + point.excess):
        return point
    if not start.any():
        raise NonFiniteError
    return _first_point(problem, np.zeros_like(start))


def _quasi_newton(problem: Problem, point: Point) -> Iterator[State]:
    schedule = Schedule(problem, point.beta)
    iterations = 0
    last_decrement = np.inf
    while True:
        preconditioner = schedule.preconditioner
        step = direction(problem, point, preconditioner, schedule.pairs)
        decrement = math.sqrt(abs(np.dot(point.residual, step)))
        distance = _distance(problem, point, step, decrement)
        schedule.trail.append(math.log(max(distance, TINY)))
        is_slow = decrement > _STALL * last_decrement
        is_over = distance <= 1 or (is_slow and _at_rounding(problem, point, step, preconditioner))
        if _meets_residuals(problem, point) or (is_over and not schedule.damping):
            point = _polished(problem, point, step, distance, schedule.is_newton)
            yield State(point, iterations, schedule.exact_hessians, converged=True)
            return
        yield State(point, iterations, schedule.exact_hessians)

        is_full = isinstance(preconditioner, Full)
        if not iterations and preconditioner.is_to_scale and problem.penalty.is_smooth:
            step = step * problem.objective.first_stretch(decrement)
        moved = line_search(problem, point, step, may_cross=is_full)
        iterations += 1
        last_decrement = decrement
        if moved is not None:
            schedule.learn(point, moved, step, decrement, iterations)
            point = moved
        elif not schedule.improve(point.beta):
            yield State(point, iterations, schedule.exact_hessians, problem.is_met(point))
            return


def _meets_residuals(problem: Problem, point: Point) -> bool:
    return problem.residuals_suffice and point.excess <= 1


def _distance(problem: Problem, point: Point, step: Array, decrement: float) -> float:
    """How far the point is from converged: at most 1 once it is.

    Residuals alone miss errors along near-collinear features, which the Newton decrement shows.
    Both are tiny while one far outlier holds all the curvature, which the step's size shows.
    """
    reach = largest(step * problem.objective.scales.spread)
    aim = problem.tol * max(len(step), 1) ** 0.5
    return max(point.excess, decrement / aim, reach / (2 * problem.tol**0.5))


def _at_rounding(
    problem: Problem, point: Point, step: Array, preconditioner: Preconditioner
) -> bool:
    """Whether the gain that the step promises is within the rounding of the value."""
    size = problem.objective.scales.spread
    if isinstance(preconditioner, Full):
        deviations = np.sqrt(np.abs(preconditioner.matrix.diagonal()))
        size = np.minimum(size, _LOCAL_DEVIATIONS * deviations)
    noise = problem.rounding(point.beta, size) ** 2 + 4 * EPS * (np.abs(step) @ size)
    return bool(abs(point.residual @ step) <= noise) and problem.is_met(point)


def _polished(
    problem: Problem, point: Point, step: Array, distance: float, is_newton: bool
) -> Point:
    """Take the step that is at hand, unless the last already left next to nothing.

    For rows in many parts, it makes the answer independent of how they were cut.
    """
    is_worth_it = is_newton or not problem.objective.is_in_memory
    if problem.residuals_suffice or not is_worth_it or distance * problem.tol <= _CLOSE_ENOUGH:
        return point
    final = problem.at(problem.penalty.moved(point.beta, step))
    return final if final.excess < point.excess else point


def _working_set(problem: Problem, point: Point) -> Array:
    """The nonzero coordinates, and those at zero that are nearest to leaving it."""
    penalty = problem.penalty
    wanted = penalty.movable & (~penalty.kinked | (point.beta != 0))
    upward = -point.gradient - _NEARLY_FREE * penalty.rise
    downward = point.gradient - _NEARLY_FREE * penalty.fall
    urge = np.where(wanted | penalty.held, 0, np.maximum(upward, downward) / problem.tolerance)
    room = max(2 * wanted.sum(), WORKING_SET)
    if problem.follows is None:
        room = max(room, len(wanted) // _WORKING_SHARE)
    else:
        # So few of such features are ever nonzero that their number says nothing of the room.
        urge = _peaks(problem, point, urge)
    candidates = np.flatnonzero(urge > 0)
    if len(candidates) > room:
        candidates = candidates[np.argpartition(-urge[candidates], room)[:room]]
    wanted[candidates] = True
    return wanted


def _peaks(problem: Problem, point: Point, urge: Array) -> Array:
    """Of a run of like features, one that enters relieves its neighbours, so the worst will do."""
    assert problem.follows is not None
    misses = np.abs(point.residual) / problem.tolerance * (urge > 0)
    is_peak = ~problem.follows | (misses > np.roll(misses, 1))
    is_peak &= ~np.roll(problem.follows, -1) | (misses >= np.roll(misses, -1))
    return misses * is_peak


def _wide_lasso(problem: Problem, first: Point) -> Iterator[State]:
    """With a weak lasso and more columns than rows, a direct fit lets in far too many at first."""
    for state in _on_working_sets(problem, first):
        yield state
        is_slow = state.iterations > _DIRECT_STEPS and not state.converged
        if is_slow and np.count_nonzero(state.point.beta) > problem.objective.most_rank:
            break
    else:
        return
    spent = state.iterations
    point = _by_continuation(problem)
    if point is None or not point.value < state.point.value:
        point = state.point
    for state in _on_working_sets(problem, point):
        yield state._replace(iterations=spent + state.iterations)


def _by_continuation(problem: Problem) -> Point | None:
    """The end of a path of ever weaker lassos, or None if the kinks are not those of a lasso."""
    penalty = problem.penalty
    slopes = np.minimum(penalty.rise, penalty.fall)
    is_lasso = penalty.kinked & (slopes > 0)
    if problem.objective.has_declared_targets or not is_lasso.any():
        return None
    record("start from stronger lassos")
    point = problem.at(penalty.clip(problem.objective.start()))
    strength = largest(point.gradient[is_lasso] / slopes[is_lasso])
    least = (slopes / problem.objective.scales.unit)[is_lasso].min()
    while strength > 1:
        strength = max(strength / _STRENGTH_RATIO, 1)
        stronger = replace(penalty, rise=strength * penalty.rise, fall=strength * penalty.fall)
        tol = max(_STAGE_SHARE * strength * least, problem.tol)
        stage = replace(problem, penalty=stronger, tol=tol, residuals_suffice=True)
        for state in _on_working_sets(stage, stage.at(point.beta)):
            if state.iterations > _DIRECT_STEPS:
                break
        point = state.point
    return problem.at(point.beta)


def _on_working_sets(problem: Problem, point: Point) -> Iterator[State]:
    """Solve on a set of the coordinates, then check all the others."""
    iterations = 0
    inside = np.zeros(len(point.beta), bool)
    while True:
        yield State(point, iterations)
        missed = largest((point.residual / problem.tolerance)[~inside])
        if missed > 1 or not inside.any():
            wanted = _working_set(problem, point)
            restricted = problem.restricted(wanted) if 0 < wanted.mean() < 0.5 else None
            if restricted is None:
                for state in _quasi_newton(problem, point):
                    yield state._replace(iterations=iterations + state.iterations)
                return
            record("working sets")
            part, index = restricted
            inside[:] = False
            inside[index] = True
        tol = _working_tol(problem.tol, missed * problem.tol)
        state = _on_part(replace(part, tol=tol), point.beta[index])
        beta = np.zeros_like(point.beta)
        beta[index] = state.point.beta
        point = problem.at(beta)
        iterations += max(state.iterations, 1)
        if state.converged and tol == problem.tol and problem.is_met(point):
            yield State(point, iterations, converged=True)
            return


def _working_tol(tol: float, miss: float) -> float:
    """Far from the answer the set will change again, so an exact answer on it would be wasted."""
    return max(tol, _ROUGH_SHARE * miss) if miss > _ROUGH_MISS else tol


def _on_part(part: Problem, start: Array) -> State:
    for state in _quasi_newton(part, part.at(start)):
        if state.iterations >= _WORKING_STEPS:
            break
    return state
