"""A preconditioner for large factors: Newton's equations, solved roughly on the exact Hessian."""

from functools import partial
from typing import TYPE_CHECKING

from maxent.core.penalty import Penalty
from maxent.core.solvers.preconditioners import Candidate, Preconditioner, Solver
from maxent.history import record
from maxent.linalg import Array
from maxent.linalg.crossed import CrossedGram
from maxent.linalg.elimination import Elimination

if TYPE_CHECKING:
    from maxent.core.dual import Dual

# A residual of the decrement's square keeps the convergence quadratic. Its share of the decrement
# is held between these.
_FINEST = 1e-3
_ROUGHEST = 0.03
_MOST_STEPS = 200
# The curvature that is added to that of the rows, in spreads, so that none is 0.
_LEAST_CURVATURE = 1e-12
# The Hessian costs this many passes, and more for each number.
_PASSES = 1.0
_PASSES_PER_NUMBER = 0.1


def _enough(decrement: float) -> float:
    return decrement * min(max(decrement, _FINEST), _ROUGHEST)


class Eliminated(Preconditioner):
    is_to_scale = True

    def __init__(self, hessian: CrossedGram, ridge: Array) -> None:
        super().__init__()
        self._hessian = hessian
        self._ridge = ridge

    def _factor(self, free: Array) -> Solver:
        elimination = Elimination(self._hessian, free, self._ridge)
        return lambda vector: elimination.solve(vector, _enough, _MOST_STEPS)[0]


def candidate(dual: "Dual", penalty: Penalty) -> Candidate | None:
    if not penalty.is_smooth or penalty.coupling is not None or dual.crossed is None:
        return None
    cost = _PASSES + _PASSES_PER_NUMBER * dual.crossed.numbers
    return Candidate(cost, partial(_build, dual, penalty), is_exact=True)


def _build(dual: "Dual", penalty: Penalty, beta: Array) -> Preconditioner:
    record("largest factor eliminated")
    ridge = penalty.ridge + _LEAST_CURVATURE * dual.scales.spread**2
    return Eliminated(dual.crossed_hessian(beta), ridge)
