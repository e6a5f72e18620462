"""Follow a classifier's lasso or elastic net through runs of strengths that are solved together.

A run starts from the solution before it, and shares one working set and one Hessian. Each of its
strengths must pass the final check, in double precision and on every coordinate. `fit` takes any
that does not. It also takes the first, and so decides existence for all: that depends on which
coordinates have a penalty, and not on how much.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from maxent.core.cumulants import Bernoulli, Softmax
from maxent.core.dual import Dual
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.solution import Solution
from maxent.core.solvers.extrapolation import PREDICTOR_POINTS, next_start
from maxent.core.solvers.runs import LONGEST_STEP, Knot, Runs, Stretch
from maxent.linalg import Array

# Coefficients are near enough polynomials in the log of the strength over steps up to this long.
_LONGEST_EXTRAPOLATED = 0.5
# A step that is too long for a run is cut into parts of this length, unless it takes more of them.
_WAYPOINT_STEP = 0.5
_MOST_WAYPOINTS = 30


def follow_path(
    problem_at: Callable[[float], Problem], strengths: Array, options: Options
) -> Iterator[Stretch]:
    """β at each of some falling strengths. Call this inside `parallel`.

    The problems must differ only in that the ridge and the lasso of each penalised coordinate are
    proportional to the strength. Any other ridge must be a gauge, on the first of several classes.
    """
    problem = problem_at(strengths[0])
    first = fit(problem, options, problem.penalty.clip(problem.objective.start()))
    knot = _knot(strengths[0], first)
    yield _alone(first)
    if not _can_stack(first, options) or _is_coarse(strengths, first.problem):
        yield from _follow(problem_at, strengths, options, knot, None)
        return
    route, is_wanted = _with_waypoints(strengths)
    done = 1
    runs = Runs(first.problem, route, options)
    for columns, tables in _follow(problem_at, route, options, knot, runs):
        if len(wanted := tables[is_wanted[done : done + len(tables)]]):
            yield Stretch(columns, wanted)
        done += len(tables)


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


def _follow(
    problem_at: Callable[[float], Problem],
    strengths: Array,
    options: Options,
    first: Knot,
    runs: Runs | None,
) -> Iterator[Stretch]:
    """β at every strength after the first."""
    knots = [first]
    done = 1
    pause = 0
    resumption = 0
    while done < len(strengths):
        count = runs.length(knots[-1], strengths[done:]) if runs and done >= resumption else 0
        if runs and count:
            stretch, latest = runs.solve(knots, strengths[done : done + count])
            if len(stretch.tables) < count:
                # Far outliers can defeat every run, so ever fewer are tried.
                pause = 2 * pause + count
                resumption = done + pause
        else:
            problem = problem_at(strengths[done])
            solution = fit(problem, options, _start(problem, knots, strengths[done]))
            stretch, latest = _alone(solution), [_knot(strengths[done], solution)]
        knots = [*knots, *latest][-PREDICTOR_POINTS:]
        done += len(stretch.tables)
        if latest:
            yield stretch


def _alone(solution: Solution) -> Stretch:
    table = solution.point.beta.reshape(solution.problem.objective.units.width, -1)
    is_used = np.asarray(table.any(axis=0))
    is_used[0] = True
    return Stretch(np.flatnonzero(is_used), table[None, :, is_used])


def _knot(strength: float, solution: Solution) -> Knot:
    point = solution.point
    return Knot(
        strength, point.beta, point.gradient - solution.problem.penalty.shrinkage(point.beta)
    )


def _start(problem: Problem, knots: list[Knot], strength: float) -> Array:
    """The last solution, carried on up to any kink if the steps are short."""
    start = problem.penalty.clip(knots[-1].beta)
    if np.log(knots[-1].strength / strength) > _LONGEST_EXTRAPOLATED:
        return start
    guess = next_start([knot.strength for knot in knots], [knot.beta for knot in knots], strength)
    return problem.penalty.stopped(start, (guess - start) * ~problem.penalty.at_kink(start))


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
