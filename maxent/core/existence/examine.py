"""Decide whether a problem has a minimiser, as cheaply as the problem allows."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from maxent.core.curvature import DENSE_LIMIT
from maxent.core.existence import gathered
from maxent.core.existence.cone import Cone
from maxent.core.existence.face import Face, complete_face, search_face
from maxent.core.existence.proof import balance
from maxent.core.loss import Family, Loss
from maxent.core.minimise import State, descend, pilot
from maxent.core.problem import Problem
from maxent.errors import ConvergenceError
from maxent.linalg import Array
from maxent.linalg.fetch import fetch, joined

# An ordinary fit is over by then, and one that diverges would take three times as many.
_NEWTON_PATIENCE, _STEP_PATIENCE = 12, 100
_MOST_GATHERINGS = 60


@dataclass(frozen=True)
class Verdict:
    """The face, and the progress made while finding it."""

    face: Face
    start: Array
    state: State | None = None
    """The last iterate, if the search ran on the whole problem."""


def head_start(problem: Problem, start: Array) -> Verdict:
    """The verdict on a problem that is known to have a minimiser."""
    sampled = pilot(problem, start)
    return Verdict(Face(), start if sampled is None else sampled[1])


def examine(problem: Problem, start: Array, max_iter: int, is_warm: bool = False) -> Verdict:
    """Prove that a minimiser exists, or find the face along which β diverges."""
    loss, penalty = problem.loss, problem.penalty
    assert isinstance(loss, Family)
    loose = penalty.movable & (penalty.ridge == 0)
    if not loose.any():
        return Verdict(Face(), start) if is_warm else head_start(problem, start)
    if loss.is_lazy:
        # A band gives the cone a variable for each of its sides.
        bands = loose & penalty.kinked & np.isfinite(penalty.rise + penalty.fall)
        return _examine_chunks(problem, int(loose.sum() + bands.sum()), start, max_iter)
    if (
        loose.mean() < 0.5
        and loss.size > 100
        and (verdict := _examine_part(problem, loose, start, max_iter))
    ):
        return verdict

    # A sample's rows are rows of the whole, so a balance among them holds for the whole.
    state: State | None = None
    witness: Loss = loss
    if (sampled := pilot(problem, start)) is None:
        state = _explore(replace(problem, care="damped"), start, max_iter)
        start = beta = state.point.beta
    else:
        witness, beta = sampled[0].loss, sampled[1]
        start = start if is_warm else beta
    assert isinstance(witness, Family)
    cone = Cone(witness.contrasts(beta), penalty, beta)
    if not cone.dimension:
        return Verdict(Face(), start, state)
    at_optimum = state is not None and state.converged
    if state is not None and not at_optimum and (face := complete_face(cone, beta)):
        return Verdict(face, start)
    known = balance(cone, _shortcut(loss, cone) if at_optimum else None)
    if known is not None and known.drift is None:
        return Verdict(Face(), start, state)
    if witness is not loss:
        cone = Cone(loss.contrasts(beta), penalty, beta)
    if known is None and (face := complete_face(cone, beta)):
        return Verdict(face, start)
    return Verdict(search_face(cone, beta, known), start, state)


def _examine_chunks(problem: Problem, loose: int, start: Array, max_iter: int) -> Verdict:
    """Examine a sample, adding rows that refute the answer until there are none."""
    loss = problem.loss
    assert isinstance(loss, Family)
    rows, near = loss.resident, head_start(problem, start).start
    for _ in range(_MOST_GATHERINGS * (loose <= DENSE_LIMIT)):
        known = loss.on_rows(rows)
        face = examine(replace(problem, loss=known), near, max_iter, is_warm=True).face
        if (claim := gathered.Claim.of(face, known, problem.penalty)) is None:
            return Verdict(face, near)
        wrong = fetch(loss.row_data(), gathered.doubts(loss, claim), 1000 + 10 * loose)
        if wrong is None and claim.ray is None:
            return Verdict(face, near)
        if wrong is None:
            return Verdict(replace(face, vanishing=gathered.vanishing(loss, claim)), start)
        rows = joined(rows, wrong)
        if claim.is_total:  # the sample had no solution at all, so the pilot's is far out
            near = start
    raise ConvergenceError(
        f"Could not decide from a sample of the chunks whether {loose:,} unpenalised parameters "
        f"(the limit is {DENSE_LIMIT:,}) have a finite solution. A ridge (l2= on a classifier, "
        "sigma= on a target) always has one."
    )


def _shortcut(loss: Family, cone: Cone) -> Literal["few", "iterate"] | None:
    if cone.dimension > DENSE_LIMIT:
        return None
    # A few sparse rows would miss most of the columns.
    if loss.work.is_thin(loss.size):
        return "iterate" if loss.exact_cost > 100 else None
    return "few" if loss.exact_cost > 3 else None


def _explore(problem: Problem, start: Array, max_iter: int) -> State:
    """Descend until the fit converges, or looks as if it never will."""
    loss = problem.loss
    assert isinstance(loss, Family)
    # The floor of a labelled loss holds for the loss alone, but a penalty only adds to it.
    is_patient, last_value = loss.contrasts_need_optimum or loss.size > DENSE_LIMIT, np.inf
    for state in descend(problem, start):
        value = state.point.value
        is_slow = state.exact_hessians > _NEWTON_PATIENCE or state.iterations > _STEP_PATIENCE
        # A loss that keeps halving is about to separate every row, which is quick to check.
        is_collapsing = 0 < value < 0.7 * last_value and loss.floor > 0
        if value < loss.floor or state.iterations >= max_iter:
            break
        if is_slow and not (is_patient or is_collapsing):
            break
        last_value = value
    return state


def _examine_part(problem: Problem, loose: Array, start: Array, max_iter: int) -> Verdict | None:
    """A ridge keeps its coordinates finite, so the others decide alone."""
    restricted = problem.loss.restricted(loose)
    if restricted is None or len(restricted[1]) == len(loose):
        return None
    loss, index = restricted
    part = replace(problem, loss=loss, penalty=problem.penalty.take(index))
    face = examine(part, start[index], max_iter).face

    def widen(values: Array | None) -> Array | None:
        if values is None:
            return None
        wide = np.zeros((len(loose), *values.shape[1:]), values.dtype)
        wide[index] = values
        return wide

    names = "direction", "span", "aliased", "idle", "slack", "null", "pinned"
    return Verdict(replace(face, **{name: widen(getattr(face, name)) for name in names}), start)  # type: ignore[arg-type]
