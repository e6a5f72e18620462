"""Follow a classifier's lasso or elastic net through runs of strengths that are solved together.

A run starts from the solution before it, and shares one working set and one Hessian. Each of its
strengths must pass the final check, in double precision and on every coordinate. `fit` takes any
that does not. It also takes the first, and so decides existence for all: that depends on which
coordinates have a penalty, and not on how much.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from maxent.core.cumulants import Bernoulli, Softmax
from maxent.core.dual import Dual
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.solution import Solution
from maxent.core.solvers.runs import LONGEST_STEP, Knot, Runs
from maxent.linalg import Array, column_sums

# Coefficients are near enough linear in the log of the strength over steps up to this long.
_LONGEST_EXTRAPOLATED = 0.5
# Sparse columns that could ever be nonzero are copied, if they are under this share of them all.
_SCREENED_SHARE = 0.5
# A step that is too long for a run is cut into parts of this length, unless it takes more of them.
_WAYPOINT_STEP = 0.5
_MOST_WAYPOINTS = 30


def follow_path(
    problem_at: Callable[[float], Problem], strengths: Array, options: Options
) -> Iterator[Array]:
    """β at each of some falling strengths. Call this inside `parallel`.

    The problems must differ only in that the ridge and the lasso of each penalised coordinate are
    proportional to the strength. Any other ridge must be a gauge, on the first of several classes.
    """
    problem = problem_at(strengths[0])
    first = fit(problem, options, problem.penalty.clip(problem.objective.start()))
    yield first.point.beta
    knot = _knot(strengths[0], first)
    if not _can_stack(first, options) or _is_coarse(strengths, first.problem):
        yield from _follow(problem_at, strengths, options, knot, None)
        return
    route, is_wanted = _with_waypoints(strengths)
    betas = _in_runs(problem_at, route, options, first.problem, knot)
    yield from compress(betas, is_wanted[1:])


def _is_coarse(strengths: Array, problem: Problem) -> bool:
    """Whether every gap would need waypoints, which pay only with more columns than rows."""
    is_far = np.log(strengths[:-1] / strengths[1:]) > LONGEST_STEP
    return bool(is_far.all()) and problem.objective.size <= problem.objective.most_rank


def _with_waypoints(strengths: Array) -> tuple[Array, Array]:
    """The strengths with others across their long gaps, and a mask of those that were given."""
    lengths = np.log(strengths[:-1] / strengths[1:])
    is_cut = (lengths > LONGEST_STEP) & (lengths < _WAYPOINT_STEP * _MOST_WAYPOINTS)
    route = strengths
    is_wanted = np.ones(len(strengths), bool)
    for gap in np.flatnonzero(is_cut)[::-1].tolist():
        parts = math.ceil(lengths[gap] / _WAYPOINT_STEP)
        waypoints = np.geomspace(strengths[gap], strengths[gap + 1], parts + 1)[1:-1]
        route = np.insert(route, gap + 1, waypoints)
        is_wanted = np.insert(is_wanted, gap + 1, np.zeros(len(waypoints), bool))
    return route, is_wanted


def _in_runs(
    problem_at: Callable[[float], Problem],
    strengths: Array,
    options: Options,
    problem: Problem,
    first: Knot,
) -> Iterator[Array]:
    """β at every strength after the first, whose problem and solution are given."""
    screened = _screened(problem, strengths[-1] / strengths[0])
    if screened is None:
        runs = Runs(problem, strengths[0], options)
        yield from _follow(problem_at, strengths, options, first, runs)
        return
    part, index = screened

    def part_at(strength: float) -> Problem:
        return replace(part, penalty=problem_at(strength).penalty.take(index))

    first = Knot(first.strength, first.beta[index], first.gradient[index])
    for values in _follow(part_at, strengths, options, first, Runs(part, strengths[0], options)):
        beta = np.zeros(problem.objective.size)
        beta[index] = values
        yield beta


def _screened(problem: Problem, weakest: float) -> tuple[Problem, Array] | None:
    """Without the rare columns that stay at 0 even with this share of the lasso, if most do.

    No row misses its outcome by more than 1, so no gradient exceeds its column's Σ weight·|x|.
    """
    dual = problem.objective
    assert isinstance(dual, Dual)
    matrix = dual.block.features.matrix
    if not matrix.is_sparse:
        return None
    ceilings = dual.units.tiled(column_sums(matrix, dual.block.weights, np.abs))
    wanted = ceilings > weakest * problem.penalty.rise
    return problem.restricted(wanted) if 0 < wanted.mean() < _SCREENED_SHARE else None


def _follow(
    problem_at: Callable[[float], Problem],
    strengths: Array,
    options: Options,
    first: Knot,
    runs: Runs | None,
) -> Iterator[Array]:
    """β at every strength after the first."""
    knots = [first]
    done = 1
    pause = 0
    resumption = 0
    while done < len(strengths):
        count = runs.length(knots[-1], strengths[done:]) if runs and done >= resumption else 0
        ahead = strengths[done : done + max(count, 1)]
        found = runs.solve(knots, ahead) if runs and count else [None]
        for strength, knot in zip(ahead.tolist(), found, strict=True):
            if knot is None:
                problem = problem_at(strength)
                knot = _knot(strength, fit(problem, options, _start(problem, knots, strength)))
            knots = [*knots[-2:], knot]
            yield knot.beta
        done += len(ahead)
        if count and any(knot is None for knot in found):
            # Far outliers can defeat every run, so ever fewer are tried.
            pause = 2 * pause + count
            resumption = done + pause - count


def _knot(strength: float, solution: Solution) -> Knot:
    point = solution.point
    return Knot(
        strength, point.beta, point.gradient - solution.problem.penalty.shrinkage(point.beta)
    )


def _start(problem: Problem, knots: list[Knot], strength: float) -> Array:
    """The last solution, carried on in a straight line if the steps are short."""
    start = problem.penalty.clip(knots[-1].beta)
    if len(knots) < 2:
        return start
    before, last = knots[-2:]
    lengths = np.log([before.strength / last.strength, last.strength / strength])
    if not 0 < lengths.min() <= lengths.max() <= _LONGEST_EXTRAPOLATED:
        return start
    step = (last.beta - before.beta) * (lengths[1] / lengths[0])
    return problem.penalty.stopped(start, step * ~problem.penalty.at_kink(start))


def _can_stack(first: Solution, options: Options) -> bool:
    """Whether it is a plain lasso of a classifier in memory, with nothing for a face to say."""
    dual = first.problem.objective
    penalty = first.problem.penalty
    face = first.face
    if not (isinstance(dual, Dual) and dual.is_in_memory and options.solver == "newton"):
        return False
    contrast = dual.units.contrast
    is_logit = type(dual.cumulant) is Bernoulli
    is_by_class = contrast is not None and np.array_equal(contrast, np.eye(len(contrast)))
    extras = penalty.box, penalty.centre, penalty.coupling, dual.target, face.idle, face.pinned
    return (
        (is_logit or (isinstance(dual.cumulant, Softmax) and is_by_class))
        and all(extra is None for extra in extras)
        and not (face.is_delicate or penalty.is_smooth)
        and np.array_equal(penalty.rise, penalty.fall)
        and bool(np.isfinite(penalty.rise).all())
    )
