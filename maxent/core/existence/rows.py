"""The oracles for a dual over rows, which decide by the cheapest argument that the rows allow."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal, cast

import numpy as np

from maxent.core.existence.blocks import is_proved_by_blocks
from maxent.core.existence.cone import Cone
from maxent.core.existence.face import Face
from maxent.core.existence.generation import Claim
from maxent.core.existence.oracle import Finding, Oracle, Settled
from maxent.core.existence.proof import balance
from maxent.core.existence.search import complete_face, search_face
from maxent.core.features import Grouped
from maxent.core.problem import Problem
from maxent.core.solvers.newton import State, head_start, solve_pilot
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.errors import ConvergenceError
from maxent.history import record
from maxent.linalg import Array, InMemory

if TYPE_CHECKING:
    from maxent.core.dual import Dual

# In a problem with fewer parameters, leaving some out of the test saves less than it costs.
_MANY_PARAMETERS = 100
# With an exact Hessian that costs more passes than these, the proof tries a shortcut first.
_DEAR_HESSIAN = 2
_DEAR_SPARSE_HESSIAN = 100
# The rounds of constraint generation, and the rows that each fetches: so many, and more for each
# variable of the cone.
_MOST_ROUNDS = 60
_FETCHED_ROWS = 1000
_FETCHED_PER_VARIABLE = 10


def _dual_of(problem: Problem) -> "Dual":
    return cast("Dual", problem.objective)


def oracle_for(problem: Problem) -> Oracle:
    dual = _dual_of(problem)
    loose = problem.far_penalty.movable
    has_loose_slope = loose.reshape(dual.units.width, -1)[:, 1:].any()
    if not (has_loose_slope or (loose.any() and dual.intercepts is None)):
        return Settled(problem, Face())
    if not dual.is_in_memory:
        return _Generation(problem)
    if dual.size > _MANY_PARAMETERS and loose.mean() < 0.5:
        restricted = problem.restricted(loose)
        if restricted is not None and len(restricted[1]) < len(loose):
            return _Restricted(problem, *restricted)
    return _InMemory(problem)


class _InMemory(Oracle):
    """Balance the rows under a fit, and search exactly whatever directions that leaves open."""

    def presolve(self, start: Array | None) -> Finding:
        problem = self.problem
        dual = _dual_of(problem)
        first = dual.guess(problem.penalty) if start is None else start
        if (pilot := solve_pilot(problem, first)) is not None:
            # A sample's rows are rows of the whole, so a balance among them holds for the whole.
            small, beta = pilot
            face = self._face(_dual_of(small), beta, None)
            return Finding(problem, beta if start is None else start, face)
        # With no outcome to measure from, the cone is whole only near the optimum.
        needs_optimum = dual.target is not None and isinstance(dual.block.features, Grouped)
        patience = np.inf if needs_optimum or dual.size > DENSE_LIMIT else 1.0
        return Finding(replace(problem, safeguard="damped"), first, patience=patience)

    def certify(self, state: State) -> Finding:
        beta = state.point.beta
        if state.converged and is_proved_by_blocks(
            _dual_of(self.problem), self.problem, state.point
        ):
            return Finding(self.problem, beta, Face(), state)
        face = self._face(_dual_of(self.problem), beta, state)
        if face.idle is not None:
            state = state._replace(converged=False)
        return Finding(self.problem, beta, face, state if face.status == "interior" else None)

    def _face(self, witness: "Dual", beta: Array, state: State | None) -> Face:
        dual = _dual_of(self.problem)
        cone = Cone(witness.recession(beta), self.problem, beta)
        if not cone.dimension:
            return Face()
        if cone.dimension > DENSE_LIMIT and len(cone.masses) == len(witness.block):
            cone.crossed = witness.crossed
        at_optimum = state is not None and state.converged
        if state is not None and not at_optimum and (face := complete_face(cone, beta)):
            return face
        known = balance(cone, _shortcut(dual, cone) if at_optimum else None)
        if known is not None and known.drift is None:
            return Face()
        if witness is not dual:
            cone = Cone(dual.recession(beta), self.problem, beta)
        if known is None and (face := complete_face(cone, beta)):
            return face
        record("exact search for a face")
        return search_face(cone, beta, known)


def _shortcut(dual: "Dual", cone: Cone) -> Literal["few", "iterate"] | None:
    if cone.dimension > DENSE_LIMIT:
        return None
    # A few sparse rows would miss most of the columns.
    if dual.cost.is_thin(dual.size):
        return "iterate" if dual.hessian_cost > _DEAR_SPARSE_HESSIAN else None
    return "few" if dual.hessian_cost > _DEAR_HESSIAN else None


class _Restricted(Oracle):
    """A ridge keeps its coordinates finite, so the others decide alone."""

    def __init__(self, problem: Problem, part: Problem, index: Array) -> None:
        super().__init__(problem)
        self._index = index
        self._inner = oracle_for(part)

    def presolve(self, start: Array | None) -> Finding:
        self._start = self.problem.objective.start() if start is None else start
        return self._widened(self._inner.presolve(self._start[self._index]))

    def certify(self, state: State) -> Finding:
        return self._widened(self._inner.certify(state))

    def _widened(self, finding: Finding) -> Finding:
        if finding.face is None:
            return finding
        face = finding.face.placed(self._index, self.problem.objective.size)
        return Finding(self.problem, self._start, face)


class _Generation(Oracle):
    """Constraint generation: decide on a sample, and add the rows that refute the answer."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        far = problem.far_penalty
        # A band gives the cone a variable for each of its sides.
        bands = far.kinked & np.isfinite(far.rise + far.fall)
        self._variables = int(far.movable.sum() + bands.sum())
        self._rounds = 0

    def presolve(self, start: Array | None) -> Finding:
        if self._variables > DENSE_LIMIT:
            raise self._undecided()
        self._known = _dual_of(self.problem).resident
        self._near = head_start(self.problem) if start is None else start
        return self._checked(self._on_known_rows())

    def certify(self, state: State) -> Finding:
        return self._checked(self._inner.certify(state))

    def _on_known_rows(self) -> Finding:
        self._rounds += 1
        if self._rounds > _MOST_ROUNDS:
            raise self._undecided()
        self._sample = _dual_of(self.problem).on(InMemory(self._known.normalised()))
        self._inner = oracle_for(replace(self.problem, objective=self._sample))
        return self._inner.presolve(self._near)

    def _checked(self, finding: Finding) -> Finding:
        dual = _dual_of(self.problem)
        while (face := finding.face) is not None:
            if (claim := Claim.of(face, self._sample, self.problem.far_penalty)) is None:
                return Finding(self.problem, self._near, face)
            count = _FETCHED_ROWS + _FETCHED_PER_VARIABLE * self._variables
            refuting = dual.rows.top(claim.doubts, count)
            if refuting is None and claim.ray is None:
                return Finding(self.problem, self._near, face)
            if refuting is None:
                assert claim.ray is not None
                face = replace(face, rises=claim.rises, least_rise=claim.ray.limit)
                return Finding(self.problem, dual.start(), face)
            record("rows fetched to refute a sample")
            self._known = self._known.join(refuting)
            if claim.is_total:  # the sample had no solution at all, so the pilot's is far out
                self._near = dual.start()
            finding = self._on_known_rows()
        return finding

    def _undecided(self) -> ConvergenceError:
        return ConvergenceError(
            f"Could not decide from a sample of the chunks whether {self._variables:,} unpenalised "
            f"parameters (the limit is {DENSE_LIMIT:,}) have a finite solution. A ridge (l2= on a "
            "classifier, sigma= on a target) always has one."
        )
