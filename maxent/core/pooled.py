"""The dual of one distribution, whose one group spans all the blocks."""

from functools import partial
from typing import Any

import numpy as np

from maxent.core import sampling
from maxent.core.block import Block
from maxent.core.cumulants import normalise
from maxent.core.dual import Dual, triangle_of
from maxent.core.existence.face import Face
from maxent.core.features import Features
from maxent.core.objective import Pilot
from maxent.linalg import Array, add_diagonal, as_dense, constant, products, stack_triangles

# A distribution that sits on one point leaves only the rounding of its second moments.
_VARIANCE_ROUNDING = 1e-15


def _join(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    """Join two log totals, and the means under each."""
    log_total = np.logaddexp(left[0], right[0])
    left_share = np.exp(left[0] - log_total)
    right_share = np.exp(right[0] - log_total)
    pairs = zip(left[1:], right[1:], strict=True)
    return log_total, *(left_share * first + right_share * second for first, second in pairs)


def _means(block: Block, features: Features, beta: Array) -> tuple[float, Array]:
    probabilities, log_total = normalise(block.scores(features, beta))
    return log_total, features.rmatvec(probabilities)


def _moments(block: Block, features: Features, beta: Array, rough: bool) -> tuple[Any, ...]:
    probabilities, log_total = normalise(block.scores(features, beta))
    second = features.gram(probabilities, block.weights, rough)
    return log_total, features.rmatvec(probabilities), second


def _power_means(block: Block, features: Features, beta: Array) -> tuple[float, Array]:
    probabilities, log_total = normalise(block.scores(features, beta))
    return log_total, features.diagonal_sums(probabilities, block.weights)


def _centred_rows(
    block: Block, features: Features, beta: Array, log_total: float, mean: Array
) -> Array:
    roots = np.exp((block.scores(features, beta) - log_total) / 2)
    return (as_dense(features.written_out()) - mean) * roots[:, None]


def _along(direction: Array, block: Block) -> Array:
    return products(block.features.matrix, direction[None])[0]


def log_masses(block: Block, beta: Array) -> Array:
    """The scores of all a block's points."""
    return block.end_to_end(Block.scores, beta)


class Pooled(Dual):
    """log Σ exp(offset + β·r) − β·α, with the cumulant `LogSumExp` and a row for each point."""

    target: Array
    has_free_hessian = False

    def _cumulant_terms(self, beta: Array) -> tuple[float, Array]:
        if (block := self._only_block) is None:
            return self.total(_means, beta, combine=_join)
        features = block.features.load()
        log_total, probabilities = self.cumulant.value_and_slopes(
            block.scores(features, beta), block
        )
        mean = features.rmatvec(probabilities)
        self._latest_beta = beta
        self._latest = probabilities, mean
        return log_total, mean

    def log_total(self, beta: Array) -> float:
        """log Z."""
        return self._cumulant_terms(beta)[0]

    def hessian(self, beta: Array, rough: bool = False) -> Array:
        if beta is self._latest_beta:
            probabilities, mean = self._latest
            second = self.block.features.load().gram(probabilities, self.block.weights, rough)
        else:
            _, mean, second = self.total(_moments, beta, rough, combine=_join, for_gram=True)
        rounding = _VARIANCE_ROUNDING * second.diagonal()
        second -= mean[:, None] * mean
        return add_diagonal(second, rounding)

    def root(self, beta: Array) -> Array:
        arguments = beta, *self._cumulant_terms(beta)
        return self.rows.reduce(
            triangle_of, _centred_rows, self.size, arguments, combine=stack_triangles
        )

    def diagonal_sums(self, beta: Array) -> Array:
        return self.total(_power_means, beta, combine=_join)[1]

    def slopes(self, beta: Array) -> Array:
        if beta is self._latest_beta:
            return self._latest[0]
        return normalise(log_masses(self.block, beta))[0]

    def extremes(self, direction: Array, count: int) -> Array:
        furthest = self.rows.top(partial(_along, direction), count)
        assert furthest is not None
        return as_dense(furthest.features.load().written_out()) - self.target

    def on_face(self, face: Face) -> "Pooled":
        survivors = super().on_face(face)
        assert survivors is not None
        return self.on(survivors.rows.map(evenly_weighted, len(survivors.rows)))

    def pilot(self) -> Pilot | None:
        return sampling.pilot(self)


def evenly_weighted(block: Block, points: int) -> Block:
    """Weights that take no memory, by which the columns of this many points are measured."""
    weights = constant(1 / points, len(block))
    return Block(block.features, weights, None, block.offset)
