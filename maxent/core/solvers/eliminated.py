"""A preconditioner for large factors: Newton's equations, solved roughly on the exact Hessian."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from maxent.core.cumulants import Bernoulli
from maxent.core.penalty import Penalty
from maxent.core.solvers.preconditioners import Candidate, Preconditioner, Solver
from maxent.history import record
from maxent.linalg import Array
from maxent.linalg.crossed import CrossedGram
from maxent.linalg.elimination import Elimination

if TYPE_CHECKING:
    from maxent.core.dual import Dual

# The residual's share of the decrement. A Hessian that is a step old is no more accurate.
_RESIDUAL = 0.01
_MOST_STEPS = 200
# The curvature that is added to that of the rows, in spreads, so that none is 0.
_LEAST_CURVATURE = 1e-12
# The Hessian costs this many passes, and more for each number.
_PASSES = 1.0
_PASSES_PER_NUMBER = 0.1
# For the start, each level has this many more rows, with the outcomes' shares in all the rows.
_PRIOR_ROWS = 2


def _enough(decrement: float) -> float:
    return decrement * _RESIDUAL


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


def start(dual: "Dual", penalty: Penalty) -> Array | None:
    """For a logit, the fit by the largest factor alone, with its small levels shrunk."""
    is_logit = type(dual.cumulant) is Bernoulli and penalty.is_smooth
    if not is_logit or (crossed := dual.crossed) is None or dual.intercepts is None:
        return None
    block, factor, span = dual.block, crossed.factors[0], crossed.spans[0]
    if block.offset is not None or not factor.is_plain or penalty.held[0]:
        return None
    cells = 2 * factor.codes + block.outcome
    masses = np.bincount(cells, block.weights, 2 * (span.stop - span.start)).reshape(-1, 2)
    masses += _PRIOR_ROWS / len(block) * masses.sum(axis=0)
    log_odds = np.log(masses[:, 1] / masses[:, 0])
    ridge = crossed.placed(penalty.ridge)[span]
    intercept = dual.intercepts[0] if ridge.any() or not factor.first else log_odds[0]
    curvature = masses.prod(axis=1) / masses.sum(axis=1)
    own = np.zeros(crossed.size)
    own[0] = intercept
    own[span] = (log_odds - intercept) * curvature / (curvature + ridge)
    return own[crossed.places] * penalty.movable


def _build(dual: "Dual", penalty: Penalty, beta: Array) -> Preconditioner:
    record("largest factor eliminated")
    ridge = penalty.ridge + _LEAST_CURVATURE * dual.scales.spread**2
    return Eliminated(dual.crossed_hessian(beta), ridge)
