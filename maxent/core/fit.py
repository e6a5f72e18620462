"""The one fit: step, certify or reduce to a face, refine, check, report."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Finding, Oracle
from maxent.core.existence.separation import separated_by
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.solution import Solution, Steps
from maxent.core.solvers.averaging import Estimated, average
from maxent.core.solvers.conic import require_conic
from maxent.core.solvers.handover import hand_over
from maxent.core.solvers.newton import State, minimise
from maxent.errors import ConvergenceError, InfeasibleError, SeparationError, listing
from maxent.history import record, recording
from maxent.linalg import Array

# An ordinary fit is over after this many exact Hessians or steps. One that diverges takes three
# times as many to look converged.
_ORDINARY_HESSIANS = 12
_ORDINARY_STEPS = 100
# A likelihood's loss that keeps falling to this share is about to separate every row.
_COLLAPSE = 0.7
# The final check may fail this often, each time with the steps' tolerance so many times tighter.
_MOST_CHECKS = 3
_TIGHTENING = 100


def onto_face(finding: Finding) -> Finding:
    """Leave out the outcomes that vanish on a boundary, or say why there is no answer."""
    problem = finding.problem
    face = finding.face
    assert face is not None
    if face.status == "infeasible":
        raise InfeasibleError("The targets cannot all be met.")
    if (objective := problem.objective.on_face(face)) is not None:
        return finding._replace(problem=replace(problem, objective=objective))
    separation = separated_by(problem, face).separation
    raise SeparationError(
        f"The likelihood rises for ever along the terms {listing(separation.terms)}, so it has no "
        "finite maximum. Penalise those terms, or drop them.",
        separation,
    )


def fit(
    problem: Problem,
    options: Options,
    start: Array | None = None,
    *,
    oracle: Callable[[Problem], Oracle] | None = None,
    reduce: Callable[[Finding], Finding] = onto_face,
    refine: Callable[[Solution], Problem | None] | None = None,
) -> Solution:
    """Solve a problem, with a proof that its answer exists. Call this inside `parallel`.

    Parameters
    ----------
    start
        An earlier solution, in the objective's units.
    oracle
        What decides existence, if not the objective's own oracle.
    reduce
        Given a face that is not the interior, it returns a problem that has a minimiser, or
        raises an error in the user's terms.
    refine
        Given a solution, it returns a stricter problem to go on with, or None.
    """
    if options.solver == "cvxpy":
        require_conic(problem.objective)
    with recording() as history:
        objective = problem.objective.merged()
        if objective is not problem.objective or options.tol != problem.tol:
            problem = replace(problem, objective=objective, tol=options.tol)
        finding = find_face(problem, start, options.max_iter, oracle)
        assert finding.face is not None
        if finding.face.status != "interior":
            finding = reduce(finding)
        problem = finding.problem
        face = finding.face
        assert face is not None
        state, steps = _solve(finding, face, options)
        solution = Solution(problem, face, state.point, steps, history)
        while refine is not None and (stricter := refine(solution)) is not None:
            record("stricter tolerance")
            state = _checked(stricter, face, state.point.beta, options.max_iter)
            solution = Solution(stricter, face, state.point, steps, history)
        return solution


def find_face(
    problem: Problem,
    start: Array | None,
    max_iter: int,
    oracle: Callable[[Problem], Oracle] | None = None,
) -> Finding:
    """Take the steps that the oracle needs, until it can say which face holds the answer."""
    judge = (oracle or problem.objective.oracle)(problem)
    finding = judge.presolve(start)
    while finding.face is None:
        state = minimise(finding.problem, finding.start, max_iter, _suspicion(finding))
        finding = judge.certify(state)
    return finding


def _suspicion(finding: Finding) -> Callable[[State], bool]:
    """Tells when the steps look as if they will never converge."""
    floor = finding.problem.objective.floor
    last_value = np.inf

    def is_suspect(state: State) -> bool:
        nonlocal last_value
        value = state.point.value
        # A complete separation is worth waiting for, since it is quick to check.
        is_collapsing = floor > 0 and 0 < value < _COLLAPSE * last_value
        last_value = value
        spent = max(state.exact_hessians / _ORDINARY_HESSIANS, state.iterations / _ORDINARY_STEPS)
        return value < floor or (spent > finding.patience and not is_collapsing)

    return is_suspect


def _reduced(problem: Problem, face: Face) -> Problem:
    """The problem without the freedom that the face leaves it no use for."""
    if face.pinned is not None:
        problem = replace(problem, penalty=problem.penalty.pinning(face.pinned))
    if face.idle is not None:
        problem = problem.holding(face.idle)
    return replace(problem, safeguard="exact") if face.is_delicate else problem


def _solve(finding: Finding, face: Face, options: Options) -> tuple[State, Steps]:
    problem = finding.problem
    earlier = finding.state
    reduced = _reduced(problem, face)
    if options.solver != "newton" and reduced.penalty.movable.any():
        handover = hand_over(reduced, options)
        state = _checked(problem, face, handover.beta, options.max_iter)
        handover.require_little_left(state.iterations)
        return state, Steps(
            options.solver, handover.iterations, state.iterations, handover.residual
        )
    if earlier is not None and earlier.converged:
        return earlier, Steps(options.solver, earlier.iterations)
    start = reduced.penalty.clip(face.without_idle(finding.start))
    spent = 0 if earlier is None else earlier.iterations
    state = _checked(problem, face, start, options.max_iter, spent)
    return state, Steps(options.solver, state.iterations)


def _checked(problem: Problem, face: Face, start: Array, max_iter: int, steps: int = 0) -> State:
    """Take Newton steps until every residual, redundant ones too, passes the final check."""
    reduced = _reduced(problem, face)
    if isinstance(problem.objective, Estimated):
        # Its check is statistical, and is left to `refine`.
        return average(reduced, start, max_iter - steps)
    for _ in range(_MOST_CHECKS):
        state = minimise(reduced, start, max_iter - steps)
        steps += state.iterations
        start = state.point.beta
        if reduced is problem:
            point = state.point
        elif face.pinned is None:
            residual = problem.penalty.residual(start, state.point.gradient)
            point = state.point._replace(residual=residual)
        else:
            point = problem.at(face.with_signs(start, problem.penalty))
        if state.converged and problem.is_met(point):
            return State(point, steps, converged=True)
        if state.converged:
            record("stricter tolerance")
            reduced = replace(reduced, tol=reduced.tol / _TIGHTENING)
        elif (objective := problem.objective.remeasured()) is not None:
            record("scales measured on every row")
            problem = replace(problem, objective=objective)
            reduced = replace(reduced, objective=objective)
        else:
            break
    remedy = "Rounding stopped further progress: loosen tol, or drop nearly collinear features."
    raise ConvergenceError(
        f"Not converged after {steps} steps: the largest residual is {problem.miss(point):.1e} "
        f"standard deviations, and tol is {problem.tol:g}. "
        + ("Raise max_iter." if steps >= max_iter else remedy)
    )
