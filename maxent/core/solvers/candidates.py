"""The preconditioners that a dual over rows offers, from a diagonal to the exact Hessian."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import Cumulant, LogSumExp
from maxent.core.features import Features, PerClass, PerOutcome, PerRow, Ragged
from maxent.core.objective import Safeguard
from maxent.core.penalty import Penalty
from maxent.core.sampling import sample
from maxent.core.solvers import blocked
from maxent.core.solvers.preconditioners import (
    DENSE_LIMIT,
    ByContext,
    Candidate,
    Diagonal,
    Full,
    Preconditioner,
    Rotated,
)
from maxent.core.solvers.relay import handed
from maxent.history import record
from maxent.linalg import TINY, Array, add_diagonal

if TYPE_CHECKING:
    from maxent.core.dual import Dual

# Every step may have an exact Hessian that costs under two passes of under this many nanoseconds.
NEWTON_PASS_TIME = 2e6
# The rows of a sampled Hessian, for each column. So few as four make a poor model, worth having
# only past this many columns, when more are dear.
_ROWS_PER_COLUMN = [20, 80, 320, 1280, 5120]
_FEWEST_ROWS_PER_COLUMN = 4
_MANY_COLUMNS = 500
# A diagonal of dense columns is taken from one row in so many, within these limits.
_DIAGONAL_SHARE = 8
_DIAGONAL_ROWS = 1000, 8000
# Likewise a Kronecker product, but with at least so many rows for each column.
_KRONECKER_SHARE = 10
_KRONECKER_ROWS_PER_COLUMN = 25
# A diagonal needs so many more steps that a Kronecker product of fewer passes pays from the first.
_CHEAP_KRONECKER = 4
# A variance below this share of its mean square is only rounding.
_LEAST_VARIANCE_SHARE = 1e-12


def candidates(dual: "Dual", penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
    if dual.size > DENSE_LIMIT:
        return _structured(dual, penalty)
    exact = Candidate(dual.hessian_cost, partial(dual.exact, penalty, safeguard), is_exact=True)
    if (exact.cost < 2 and dual.cost.pass_time < NEWTON_PASS_TIME) or safeguard == "exact":
        return [exact]
    if (earlier := handed(dual)) is not None:
        return [Candidate(0.0, partial(_handed_on, earlier, penalty), is_lasting=True), exact]
    rough = [option for option in _structured(dual, penalty) if option.cost < exact.cost]
    return [*rough, *_sampled(dual, penalty), exact]


def _handed_on(hessian: Array, penalty: Penalty, beta: Array) -> Preconditioner:
    record("Hessian of an earlier fit")
    return Full(penalty.added_to(hessian.copy(), 0.0))


def _sampled(dual: "Dual", penalty: Penalty) -> list[Candidate]:
    cost = dual.cost
    if cost.is_thin(dual.size):
        return []
    if dual.is_in_memory:
        columns = dual.size // cost.scores
        multiples = [_FEWEST_ROWS_PER_COLUMN] * (columns > _MANY_COLUMNS) + _ROWS_PER_COLUMN
        counts = [
            columns * multiple for multiple in multiples if 2 * columns * multiple <= cost.rows
        ]
    else:
        counts = [len(dual.resident)] * (len(dual.resident) < cost.rows)
    return [
        Candidate(
            cost.gram(dual.size, count / cost.rows, cost.scores**2),
            partial(_sampled_hessian, dual, penalty, count),
        )
        for count in counts
    ]


def _sampled_hessian(dual: "Dual", penalty: Penalty, count: int, beta: Array) -> Preconditioner:
    record("sampled Hessian")
    small, missed = sample(dual, count)
    return Full(penalty.added_to(small.hessian(beta, rough=True), missed))


def _structured(dual: "Dual", penalty: Penalty) -> list[Candidate]:
    """Those that need no dense Hessian, from the roughest."""
    cost = dual.cost
    is_pooled = isinstance(dual.cumulant, LogSumExp)
    is_scalar = isinstance(dual.resident.features, PerRow) and not is_pooled
    if is_scalar and (by_runs := blocked.candidate(dual, penalty)) is not None:
        return [by_runs]
    fewest, most = _DIAGONAL_ROWS
    count = most if is_pooled else min(max(cost.rows // _DIAGONAL_SHARE, fewest), most)
    count = cost.rows if cost.is_sparse else min(count, cost.rows)
    diagonal = Candidate(2 * count / cost.rows, partial(_diagonal, dual, penalty, count))
    columns = dual.size // cost.scores
    if cost.scores == 1 or not penalty.is_smooth:
        return [diagonal]
    if (by_runs := blocked.candidate(dual, penalty)) is not None:
        build = partial(_factors_or_diagonal, by_runs, diagonal, cost.scores)
        diagonal = Candidate(diagonal.cost + by_runs.cost / cost.scores, build)
    if columns * cost.scores**0.5 > DENSE_LIMIT:
        return [diagonal]
    count = max(_KRONECKER_ROWS_PER_COLUMN * columns, cost.rows // _KRONECKER_SHARE)
    count = cost.rows if cost.is_sparse else min(count, cost.rows)
    share = count / cost.rows
    # One Gram matrix, and a factorisation for each class, which together cost the cube of this.
    size = int(columns * cost.scores ** (1 / 3))
    kronecker = Candidate(cost.gram(size, share) + share, partial(_kronecker, dual, penalty, count))
    return [kronecker] if kronecker.cost < _CHEAP_KRONECKER else [diagonal, kronecker]


def _factors_or_diagonal(
    by_runs: Candidate, diagonal: Candidate, width: int, beta: Array
) -> Preconditioner:
    """One model for all the classes beats a diagonal for each only if it has common factors."""
    if isinstance(shared := by_runs.build(beta), blocked.WithFactors):
        return Rotated(np.eye(width), [shared] * width)
    return diagonal.build(beta)


def _diagonal(dual: "Dual", penalty: Penalty, count: int, beta: Array) -> Preconditioner:
    small, missed = sample(dual, count)
    first, second = small.diagonal_sums(beta)
    ridge = penalty.ridge + missed
    features = dual.resident.features
    if isinstance(features, PerOutcome):
        block = small.block
        assert isinstance(block.features, PerOutcome)
        return ByContext(first, second, *block.features.contexts(block.weights, np.square), ridge)
    if isinstance(features, Ragged) and features.contexts is not None:
        codes, weights, chosen = features.contexts
        return ByContext(np.maximum(second[0], 0), first[0] + chosen, codes, weights, ridge)
    means = None
    if isinstance(dual.cumulant, LogSumExp):
        second = np.maximum(second - first**2, _LEAST_VARIANCE_SHARE * second)
    elif dual.units.has_intercept:
        means = first / np.maximum(first[:, :1], TINY)
        means[:, 0] = 0
        second = np.maximum(second - means * first, _LEAST_VARIANCE_SHARE * second)
    ridge = ridge.reshape(features.width, -1)
    if len(second) == features.width:
        return Diagonal(second + ridge, means)
    # A word belongs to a class, not to a contrast, so the diagonal is taken by class.
    assert isinstance(features, PerClass)
    by_class = [
        Diagonal(second[j, None] + ridge[0], None if means is None else means[j, None])
        for j in range(features.outcomes)
    ]
    return Rotated(features.contrast, by_class)


def _kronecker_sums(block: Block, features: Features, cumulant: Cumulant, beta: Array) -> Any:
    masses = cumulant.curvature(block.scores(features, beta), block)
    probabilities = masses / block.weights
    doubt = (masses * (1 - probabilities)).sum(axis=0, keepdims=True)
    classes = np.diag(masses.sum(axis=1)) - masses @ probabilities.T
    return classes, features.matrix.gram(doubt, True)[0]


def _kronecker(dual: "Dual", penalty: Penalty, count: int, beta: Array) -> Preconditioner:
    """The product of a covariance of the classes and a Gram matrix of the columns."""
    small, missed = sample(dual, count)
    contrast = dual.units.contrast
    assert contrast is not None
    classes, columns = small.total(_kronecker_sums, dual.cumulant, beta, for_gram=True)
    shares, rotation = np.linalg.eigh(contrast.T @ classes @ contrast / classes.trace())
    ridge = (penalty.ridge + missed / len(contrast))[: len(columns)]
    return Rotated(rotation.T, [Full(add_diagonal(share * columns, ridge)) for share in shares])
