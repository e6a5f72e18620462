"""A preconditioner for wide dense rows: the correlations within each run of columns.

Related columns tend to lie side by side: lags, pixels, the levels of a category. What all the
columns share is added as a few common factors, by a randomised Nyström approximation.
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
from maxent.history import record
from maxent.linalg import TINY, Array, WithIntercept, collect, total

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
# Columns this far apart are correlated only through common factors. Those are sought once such
# squared correlations, summed over all the partners of a column, would exceed the next figure.
_FAR_APART = 36
_SHARED = 2
_MOST_FACTORS = 64
# The rounds of power iteration, and the least squared length that single precision resolves in one.
_POWERS = 2
_LEAST_LENGTH = 1e-10
# A factor must have this many times the variance that chance gives to the strongest.
_STRONG_FACTOR = 1.5
# The factors leave each column at least this share of its variance, which covers their rounding.
_UNEXPLAINED = 1e-3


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
            solved = inverse @ _by_run(stack[:, first:]).transpose(1, 2, 0)
            stack[:, first:] = solved.reshape(used.size, len(stack))[:count].T
            return stack * scale

        return solve


class WithFactors(Blocked):
    """The same plus FᵀF, for factors F with a row each, solved by Woodbury's identity."""

    def __init__(
        self, diagonal: Array, means: Array | None, correlations: Array, factors: Array
    ) -> None:
        super().__init__(diagonal, means, correlations)
        self._factors = factors

    def _inverse(self, free: Array) -> Solver:
        without = super()._inverse(free)
        solved = without(self._factors)
        capacitance = np.eye(len(solved)) + solved @ self._factors.T
        gains = np.linalg.solve(capacitance, solved)
        return lambda stack: without(stack) - (stack @ solved.T) @ gains


def _by_run(values: Array) -> Array:
    """The last axis cut into runs, of which the last is filled up with zeros."""
    *others, count = values.shape
    padded = np.zeros((*others, count + -count % _RUN), values.dtype)
    padded[..., :count] = values
    return padded.reshape(*others, padded.shape[-1] // _RUN, _RUN)


def candidate(dual: "Dual", penalty: Penalty) -> Candidate | None:
    cost = dual.cost
    count = min(cost.rows, _SAMPLE_ROWS)
    is_large = dual.size // cost.scores > _LEAST_RUNS * _RUN and count > _LEAST_ROWS
    if cost.is_sparse or not (is_large and penalty.is_smooth):
        return None
    build = partial(_build, dual, penalty, count)
    return Candidate(_PASSES * count / cost.rows, build, is_lasting=True)


def _variances(block: Block, features: Features, cumulant: Cumulant, beta: Array) -> Array:
    """Each row's curvature. Of several classes, it is the mean over their contrasts."""
    curvature = cumulant.curvature(block.scores(features, beta), block)
    if curvature.ndim == 1:
        return curvature
    return (curvature * (1 - curvature / block.weights)).sum(axis=0).clip(0) / features.width


def _column_sums(block: Block, features: Features, cumulant: Cumulant, beta: Array) -> Array:
    return features.matrix.rmatvec(_variances(block, features, cumulant, beta)[None])[0]


def _columns(features: Features, first: int) -> Array:
    """The entries of loaded features, without any intercept."""
    matrix = features.matrix
    is_bare = isinstance(matrix, WithIntercept)
    return matrix.source.stored() if is_bare else matrix.stored()[:, first:]


def _sums(
    block: Block, features: Features, cumulant: Cumulant, beta: Array, first: int
) -> tuple[Array, Array]:
    """The weighted sum of each column, and the Gram matrix of each run."""
    variances = _variances(block, features, cumulant, beta)
    data = _columns(features, first)
    rows, columns = data.shape
    scaled = np.zeros((rows, columns + -columns % _RUN), np.float32)
    np.multiply(data, np.sqrt(variances)[:, None], out=scaled[:, :columns], casting="same_kind")
    runs = scaled.reshape(rows, -1, _RUN).transpose(1, 0, 2)
    return features.matrix.rmatvec(variances[None])[0], (runs.mT @ runs).astype(float)


def _standardised(block: Block, dual: "Dual", beta: Array, means: Array, sizes: Array) -> Array:
    """Rows whose own products add up to the correlations of the Hessian, in single precision."""
    features = block.features.load()
    variances = _variances(block, features, dual.cumulant, beta)
    columns = _columns(features, int(dual.units.has_intercept))
    rows = np.subtract(columns, means, out=np.empty(columns.shape, np.float32), casting="same_kind")
    rows /= sizes.astype(np.float32)
    rows *= np.sqrt(variances, dtype=np.float32)[:, None]
    return rows


def strong_variance(variables: int, draws: int) -> float:
    """A component of a correlation matrix is no chance well past the Marchenko–Pastur edge."""
    return _STRONG_FACTOR * (1 + (variables / draws) ** 0.5) ** 2


def _common_factors(small: "Dual", beta: Array, means: Array, squares: Array) -> Array:
    """F for which FᵀF is the strong part of the centred Hessian, and nowhere more than it."""
    deviations = np.sqrt(squares)
    columns = len(squares)
    pieces = collect(
        lambda piece: _standardised(piece, small, beta, means, deviations),
        small.block.pieces or [small.block],
    )

    def correlations_times(vectors: Array) -> Array:
        single = vectors.astype(np.float32)
        return total(lambda rows: (single @ rows.T) @ rows, pieces).astype(float)

    sketch = np.random.default_rng(0).standard_normal((_MOST_FACTORS, columns))
    for _ in range(_POWERS):
        sketch = correlations_times(sketch)
        # Orthonormal rows, but for those directions that only rounding gave.
        lengths, axes = np.linalg.eigh(sketch @ sketch.T)
        is_real = lengths > _LEAST_LENGTH * lengths[-1]
        sketch = (axes[:, is_real] / np.sqrt(lengths[is_real])).T @ sketch
    products = correlations_times(sketch)
    variances, axes = np.linalg.eigh(products @ sketch.T)
    is_strong = variances > strong_variance(columns, small.cost.rows)
    shares = (1 - _UNEXPLAINED) / variances[is_strong]
    return (axes[:, is_strong] * np.sqrt(shares)).T @ products * deviations


def _has_factors(correlations: Array, columns: int, count: int) -> bool:
    far = correlations[:, *np.triu_indices(_RUN, _FAR_APART)]
    return bool((np.mean(far**2) - 1 / count) * columns > _SHARED)


def _build(dual: "Dual", penalty: Penalty, count: int, beta: Array) -> Preconditioner:
    small, missed = sample(dual, count)
    first = int(dual.units.has_intercept)
    columns = len(dual.units.factor) - first
    sums, grams = small.total(_sums, dual.cumulant, beta, first)
    ridge = (penalty.ridge + missed)[: first + columns]
    each = np.arange(_RUN)
    grams[:, each, each] *= 1 + _SINGLE_ROUNDING
    grams[:, each, each] += _by_run(ridge[first:]) + TINY
    sampled_means = np.zeros(columns)
    if first:
        sampled_means = sums[1:] / max(sums[0], TINY)
        grams -= _by_run(sampled_means)[:, :, None] * _by_run(sums[1:])[:, None]
    squares = grams[:, each, each].ravel()[:columns]
    factors = np.zeros((0, columns))
    correlations = _correlations(grams, count)
    if _has_factors(correlations, columns, count):
        record("common factors")
        factors = _common_factors(small, beta, sampled_means, squares)
        by_run = _by_run(factors).transpose(1, 0, 2)
        grams -= by_run.mT @ by_run
        correlations = _correlations(grams, count)
    diagonal = grams[:, each, each].ravel()[:columns]
    means = None
    if first:
        means = _means(dual, sampled_means, squares / sums[0] / count, beta)[None]
        diagonal = np.append(sums[0] + ridge[0], diagonal)
    if not len(factors):
        return Blocked(diagonal[None], means, correlations)
    return WithFactors(diagonal[None], means, correlations, np.pad(factors, ((0, 0), (first, 0))))


def _correlations(grams: Array, count: int) -> Array:
    deviations = np.sqrt(grams.diagonal(axis1=1, axis2=2))
    correlations = grams / (deviations[:, :, None] * deviations[:, None])
    # Correlations that chance could give would only add their noise.
    is_chance = np.abs(correlations - np.eye(_RUN)).max(axis=(1, 2)) < _CHANCE / count**0.5
    correlations[is_chance] = np.eye(_RUN)
    return correlations


def _means(dual: "Dual", sampled: Array, noise: Array, beta: Array) -> Array:
    """The columns' weighted means. The sampling errors of so many would add up, and cost steps."""
    if (sampled**2 < _CHANCE**2 * noise).all():
        return np.zeros(len(sampled) + 1)
    sums = dual.total(_column_sums, dual.cumulant, beta)
    return np.append(0, sums[1:] / max(sums[0], TINY))
