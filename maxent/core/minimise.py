"""The one minimiser: Newton's method where Hessians are cheap, preconditioned L-BFGS elsewhere."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maxent.core.curvature import Curvature, Full
from maxent.core.ladder import Ladder
from maxent.core.problem import Point, Problem, largest
from maxent.core.steps import direction, line_search
from maxent.linalg import EPS, Array, NonFiniteError

_PILOT_TOL, _PILOT_STEPS = 2e-3, 20
# Below this many kinked coordinates, leaving some out saves less than choosing them costs.
_WORKING_SET = 128


class State(NamedTuple):
    point: Point
    iterations: int
    exact_hessians: int = 0
    converged: bool = False


def descend(problem: Problem, start: Array) -> Iterator[State]:
    """Yield each iterate, until one converges or no step helps. The caller sets the budget."""
    if np.count_nonzero(problem.penalty.kinked) > _WORKING_SET:
        return _on_working_sets(problem, start)
    return _quasi_newton(problem, _first_point(problem, start))


def minimise(problem: Problem, start: Array, max_iter: int) -> State:
    for state in descend(problem, start):
        if state.iterations >= max_iter:
            break
    return state


def pilot(problem: Problem, start: Array) -> tuple[Problem, Array] | None:
    """A sample of the problem and its rough solution, if the problem is large enough to gain."""
    sampled = problem.loss.pilot()
    if sampled is None:
        return None
    loss, ridge = sampled
    penalty = replace(problem.penalty, ridge=problem.penalty.ridge + ridge)
    # The sample's own error is about 1/√rows, and it is no use to go far below that.
    small = Problem(loss, penalty, max(problem.tol, _PILOT_TOL), "damped")
    if (smaller := pilot(small, start)) is not None:
        start = smaller[1]
    return small, minimise(small, start, _PILOT_STEPS).point.beta


def _first_point(problem: Problem, start: Array) -> Point:
    point = problem.at(start)
    if not math.isfinite(point.value + point.excess):
        if not start.any():
            raise NonFiniteError
        return _first_point(problem, np.zeros_like(start))
    return point


def _quasi_newton(problem: Problem, point: Point) -> Iterator[State]:
    model, iterations, last_decrement = Ladder(problem, point.beta), 0, np.inf
    while True:
        step = direction(problem, point, model.curvature, model.pairs)
        decrement = math.sqrt(abs(np.dot(point.residual, step)))
        distance = _distance(problem, point, step, decrement)
        model.trail.append(math.log(max(distance, 1e-300)))
        stalled = decrement > 0.7 * last_decrement and _at_rounding(
            problem, point, step, model.curvature
        )
        if (distance <= 1 or stalled) and not model.damping:
            # One more step is at hand, unless the last already left next to nothing.
            # On chunks it makes the answer independent of how the rows were cut.
            if (model.is_newton or problem.loss.is_lazy) and distance * problem.tol > 1e-10:
                point = _last_step(problem, point, step)
            yield State(point, iterations, model.exact_hessians, converged=True)
            return
        yield State(point, iterations, model.exact_hessians)

        is_full = isinstance(model.curvature, Full)
        if not iterations and is_full and problem.penalty.is_smooth:
            step = step * problem.loss.first_stretch(decrement)
        moved = line_search(problem, point, step, may_cross=is_full)
        iterations, last_decrement = iterations + 1, decrement
        if moved is not None:
            model.learn(point, moved, step, decrement, iterations)
            point = moved
        elif not model.improve(point.beta):
            yield State(point, iterations, model.exact_hessians, problem.is_met(point))
            return


def _distance(problem: Problem, point: Point, step: Array, decrement: float) -> float:
    """How far the point is from converged: at most 1 once it is.

    Residuals alone miss errors along near-collinear features, which the Newton decrement shows.
    Both are tiny while one far outlier holds all the curvature, which the step's size shows.
    """
    reach = largest(step * problem.loss.scales.spread)
    aim = problem.tol * max(len(step), 1) ** 0.5
    return max(point.excess, decrement / aim, reach / (2 * problem.tol**0.5))


def _at_rounding(problem: Problem, point: Point, step: Array, curvature: Curvature) -> bool:
    size = problem.loss.scales.spread
    if isinstance(curvature, Full):
        size = np.minimum(size, 30 * np.sqrt(np.abs(curvature.matrix.diagonal())))
    noise = (4 * EPS * (8 + np.abs(point.beta) @ size)) ** 2 + 4 * EPS * (np.abs(step) @ size)
    return bool(abs(point.residual @ step) <= noise) and problem.is_met(point)


def _last_step(problem: Problem, point: Point, step: Array) -> Point:
    final = problem.at(point.beta + step)
    return final if final.excess < point.excess else point


def _working_set(problem: Problem, point: Point) -> Array:
    """The nonzero coordinates, and those at zero that are nearest to leaving it."""
    penalty = problem.penalty
    wanted = penalty.movable & (~penalty.kinked | (point.beta != 0))
    pull = np.maximum(-point.gradient - 0.8 * penalty.rise, point.gradient - 0.8 * penalty.fall)
    pull = np.where(wanted | penalty.held, 0, pull / problem.tolerance)
    candidates = np.flatnonzero(pull > 0)
    if len(candidates) > (room := max(len(wanted) // 6, 2 * wanted.sum(), _WORKING_SET)):
        candidates = candidates[np.argpartition(-pull[candidates], room)[:room]]
    wanted[candidates] = True
    return wanted


def _on_working_sets(problem: Problem, start: Array) -> Iterator[State]:
    """Solve on a set of the coordinates, then check all the others."""
    point, iterations, inside = _first_point(problem, start), 0, np.zeros(len(start), bool)
    while True:
        yield State(point, iterations)
        missed = (np.abs(point.residual) / problem.tolerance)[~inside].max(initial=0)
        if missed > 1 or not inside.any():
            wanted = _working_set(problem, point)
            smaller = problem.loss.restricted(wanted) if 0 < wanted.mean() < 0.5 else None
            if smaller is None:
                for state in _quasi_newton(problem, point):
                    yield state._replace(iterations=iterations + state.iterations)
                return
            loss, index = smaller
            inside = np.isin(np.arange(len(start)), index, kind="table")
        # Far from the answer the set will change again, so an exact answer on it would be wasted.
        tol = max(problem.tol, 0.02 * missed * problem.tol * (missed * problem.tol > 2e-3))
        part = Problem(loss, problem.penalty.take(index), tol, problem.care)
        for state in _quasi_newton(part, part.at(point.beta[index])):
            if state.iterations >= 200:
                break
        beta = np.zeros_like(start)
        beta[index] = state.point.beta
        point, iterations = problem.at(beta), iterations + max(state.iterations, 1)
        if state.converged and tol == problem.tol and problem.is_met(point):
            yield State(point, iterations, converged=True)
            return
