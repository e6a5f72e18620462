"""A preconditioner for wide dense rows: the correlations within each run of columns.

Related columns tend to lie side by side: lags, pixels, the levels of a category.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import Cumulant
from maxent.core.features import Features
from maxent.core.penalty import Penalty
from maxent.core.sampling import sample
from maxent.core.solvers.preconditioners import Candidate, Diagonal, Preconditioner, Solver
from maxent.linalg import TINY, Array, WithIntercept

if TYPE_CHECKING:
    from maxent.core.dual import Dual

_RUN = 48
# It needs this many runs to pay, and this many rows to tell a correlation from chance.
_LEAST_RUNS = 8
_LEAST_ROWS = 20 * _RUN
_SAMPLE_ROWS = 2000
# Building it takes as long as this many passes over its sample.
_PASSES = 6
# Single precision leaves this much of a column's square in doubt.
_SINGLE_ROUNDING = 1e-5
# A correlation or a mean within this many standard errors of 0 may be chance.
_CHANCE = 5


class Blocked(Diagonal):
    """A diagonal, with the correlations within each run of columns after any intercept."""

    def __init__(self, diagonal: Array, means: Array | None, correlations: Array) -> None:
        super().__init__(diagonal, means)
        self._correlations = correlations

    def _inverse(self, free: Array) -> Solver:
        first = int(self._means is not None)
        count = free.size - first
        scale = free / np.sqrt(self._diagonal)
        used = _by_run(free[0, first:])[:, :, None]
        inverse = np.linalg.inv(np.where(used & used.mT, self._correlations, np.eye(_RUN)))

        def solve(stack: Array) -> Array:
            stack = stack * scale
            padded = np.zeros(used.shape)
            padded.flat[:count] = stack[0, first:]
            stack[0, first:] = (inverse @ padded).ravel()[:count]
            return stack * scale

        return solve


def _by_run(values: Array) -> Array:
    return np.pad(values, (0, -len(values) % _RUN)).reshape(-1, _RUN)


def candidate(dual: "Dual", penalty: Penalty) -> Candidate | None:
    cost = dual.cost
    count = min(cost.rows, _SAMPLE_ROWS)
    is_large = dual.size > _LEAST_RUNS * _RUN and count > _LEAST_ROWS
    if cost.is_sparse or not (is_large and penalty.is_smooth):
        return None
    build = partial(_build, dual, penalty, count)
    return Candidate(_PASSES * count / cost.rows, build, is_lasting=True)


def _column_sums(block: Block, features: Features, cumulant: Cumulant, beta: Array) -> Array:
    return features.rmatvec(cumulant.curvature(block.scores(features, beta), block))


def _sums(
    block: Block, features: Features, cumulant: Cumulant, beta: Array, first: int
) -> tuple[Array, Array]:
    """The weighted sum of each column, and the Gram matrix of each run."""
    variances = cumulant.curvature(block.scores(features, beta), block)
    matrix = features.matrix
    is_bare = isinstance(matrix, WithIntercept)
    data = matrix.source.stored() if is_bare else matrix.stored()[:, first:]
    rows, columns = data.shape
    scaled = np.zeros((rows, columns + -columns % _RUN), np.float32)
    np.multiply(data, np.sqrt(variances)[:, None], out=scaled[:, :columns], casting="same_kind")
    runs = scaled.reshape(rows, -1, _RUN).transpose(1, 0, 2)
    return features.rmatvec(variances), (runs.mT @ runs).astype(float)


def _build(dual: "Dual", penalty: Penalty, count: int, beta: Array) -> Preconditioner:
    small, missed = sample(dual, count)
    first = int(dual.units.has_intercept)
    sums, grams = small.total(_sums, dual.cumulant, beta, first)
    ridge = penalty.ridge + missed
    each = np.arange(_RUN)
    grams[:, each, each] *= 1 + _SINGLE_ROUNDING
    grams[:, each, each] += _by_run(ridge[first:]) + TINY
    if first:
        sampled_means = sums[1:] / max(sums[0], TINY)
        grams -= _by_run(sampled_means)[:, :, None] * _by_run(sums[1:])[:, None]
    squares = grams[:, each, each]
    grams /= np.sqrt(squares[:, :, None]) * np.sqrt(squares[:, None])
    # Correlations that chance could give would only add their noise.
    is_chance = np.abs(grams - np.eye(_RUN)).max(axis=(1, 2)) < _CHANCE / count**0.5
    grams[is_chance] = np.eye(_RUN)
    diagonal = squares.ravel()[: dual.size - first]
    if not first:
        return Blocked(diagonal[None], None, grams)
    means = _means(dual, sampled_means, diagonal / sums[0] / count, beta)
    return Blocked(np.append(sums[0] + ridge[0], diagonal)[None], means[None], grams)


def _means(dual: "Dual", sampled: Array, noise: Array, beta: Array) -> Array:
    """The columns' weighted means. The sampling errors of so many would add up, and cost steps."""
    if (sampled**2 < _CHANCE**2 * noise).all():
        return np.zeros(dual.size)
    sums = dual.total(_column_sums, dual.cumulant, beta)
    return np.append(0, sums[1:] / max(sums[0], TINY))
