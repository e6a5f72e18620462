"""The sums over rows behind a covariance, in the dual's units and per unit weight."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import Cumulant
from maxent.core.dual import Dual, curvature_at, slopes_at
from maxent.core.features import Features, PerOutcome, PerRow
from maxent.linalg import (
    Array,
    Codes,
    Dense,
    Matrix,
    Rows,
    Stack,
    products,
    row_blocks,
    total,
    wrap,
)

# A row whose leverage is this near 1 has a parameter to itself, and adds to no other's error.
NO_ROOM = 1e-8


def _gradients(features: Features, slopes: Array, along: Array | None) -> tuple[Any, Array]:
    """`Features.gradients`, or their slopes along some columns."""
    matrix, factors = features.gradients(slopes)
    if along is None:
        return matrix, factors
    stack = along.T.reshape(-1, matrix.shape[1])
    scores = matrix.load().matvec(stack).reshape(along.shape[1], *factors.shape)
    return Dense(np.einsum("kcg,cg->gk", scores, factors)), np.ones((1, factors.shape[1]))


def _score_products(
    block: Block,
    features: Features,
    cumulant: Cumulant,
    beta: Array,
    power: int,
    along: Array | None,
) -> Array:
    matrix, factors = _gradients(features, slopes_at(block, features, cumulant, beta), along)
    count = len(factors)
    # Each gradient holds its group's weight once already.
    pairs = factors[:, None] * (factors if power == 2 else factors / block.weights)
    grams = matrix.gram(pairs.reshape(count * count, -1))
    columns = grams.shape[1]
    grams = grams.reshape(count, count, columns, columns)
    return grams.transpose(0, 2, 1, 3).reshape(count * columns, -1)


def score_products(dual: Dual, beta: Array, power: int, along: Array | None = None) -> Array:
    """Σ w·s·sᵀ or, with a power of 2, Σ w²·s·sᵀ, where s is a group's gradient per unit weight.

    With `along`, s is the gradient's product with those columns.
    """
    return dual.total(_score_products, dual.cumulant, beta, power, along, for_gram=True)


def _observed_scatter(block: Block, features: Features, cumulant: Cumulant) -> Array:
    return features.gram(cumulant.observed(block), block.weights)


def outcome_scatter(dual: Dual, along: Array | None = None) -> Array:
    """Σ w·(the covariance of the features over a group's observed outcomes), for shares of them.

    With `score_products`, it makes the spread of single outcomes.
    """
    if along is not None:
        dual = dual.on(dual.rows.map(_projected, along))
    return dual.total(_observed_scatter, dual.cumulant, for_gram=True)


def _projected(block: Block, along: Array) -> Block:
    return block.on(block.features.on(Dense(products(block.features.matrix, along.T).T)))


@dataclass(frozen=True)
class _Clustered:
    block: Block
    clusters: Array

    def __len__(self) -> int:
        return len(self.block)

    def totals(
        self, cumulant: Cumulant, beta: Array, count: int, along: Array | None
    ) -> tuple[Any, ...]:
        """Each cluster's gradient, as a (clusters, d) matrix for each row of β."""
        block = self.block
        slopes = block.end_to_end(slopes_at, cumulant, beta)
        matrix, factors = _gradients(block.features, slopes, along)

        def sums(cut: slice) -> tuple[Any, ...]:
            rows = matrix.take(cut).load().stored()
            members = (Codes(self.clusters[cut], count, 0, own[cut]).stored() for own in factors)
            return tuple(own.T @ rows for own in members)

        return total(sums, row_blocks(matrix, sums=count))


def cluster_totals(
    dual: Dual, beta: Array, clusters: Rows[Array], count: int, along: Array | None = None
) -> Matrix:
    """Each cluster's share of the gradient, as a row."""
    clustered = dual.rows.map(_Clustered, clusters)
    totals = clustered.reduce(_Clustered.totals, dual.cumulant, beta, count, along, is_bulky=True)
    return Stack([wrap(part) for part in totals])


def as_two_classes(block: Block) -> Block:
    """Groups of two outcomes, with one score each: the second's less the first's."""
    if isinstance(block.features, PerRow):
        return block
    assert isinstance(block.features, PerOutcome)
    rows = block.features.load().written_out()
    offset = None if block.offset is None else block.offset[1] - block.offset[0]
    return Block(PerRow(wrap(rows[1::2] - rows[::2])), block.weights, block.outcome, offset)


def leverages(
    block: Block, features: Features, cumulant: Cumulant, beta: Array, axes: Array
) -> Array:
    """The diagonal of the hat matrix, for rows of one score. `axes` is a root of H⁻¹."""
    matrix = features.matrix
    whitened = (matrix.take(cut).matvec(axes.T) for cut in row_blocks(matrix, axes.shape[1]))
    lengths = np.concatenate([np.einsum("ij,ij->j", part, part) for part in whitened])
    return curvature_at(block, features, cumulant, beta) * lengths


def _corrected_products(
    block: Block,
    features: Features,
    cumulant: Cumulant,
    beta: Array,
    axes: Array,
    exponent: int,
    repeats: float | None,
) -> Array:
    squares = slopes_at(block, features, cumulant, beta) ** 2
    leverage = leverages(block, features, cumulant, beta, axes)
    if repeats is not None:
        squares /= block.weights * repeats
        leverage /= block.weights * repeats
    room = np.where(leverage < 1 - NO_ROOM, 1 - leverage, 1)
    return features.matrix.gram(squares[None] / room**exponent)[0]


def corrected_products(
    dual: Dual, beta: Array, axes: Array, exponent: int, repeats: float | None
) -> Array:
    """Σ w²·s·sᵀ/(1 − leverage)^exponent, which is the spread of HC2 and of HC3.

    `repeats` is the total weight, if a row stands for as many rows as it weighs.
    """
    arguments = dual.cumulant, beta, axes, exponent, repeats
    return dual.total(_corrected_products, *arguments, for_gram=True)
