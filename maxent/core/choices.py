"""The conditional dual over groups of unequal size."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from maxent.core.contrasts import Contrasts, RowContrasts
from maxent.core.curvature import Curvature, Diagonal, Recipe
from maxent.core.loss import Family, Table, stack_roots
from maxent.core.penalty import Penalty
from maxent.core.scales import Scales
from maxent.core.work import Work
from maxent.linalg import (
    Array,
    Matrix,
    View,
    as_dense,
    collect,
    column_sums,
    gather,
    row_blocks,
    total,
    triangle,
    wrap,
)


def ragged_softmax(scores: Array, starts: Array, floor: float = -np.inf) -> tuple[Array, Array]:
    """Probabilities within each run of scores, and its log normaliser.

    Each run also has an unlisted outcome whose score is `floor`.
    """
    sizes = starts[1:] - starts[:-1]
    top = np.maximum(np.maximum.reduceat(scores, starts[:-1]), floor)
    masses = np.exp(scores - top.repeat(sizes))
    sums = np.add.reduceat(masses, starts[:-1]) + np.exp(floor - top)
    return masses / sums.repeat(sizes), np.log(sums) + top


@dataclass(frozen=True, eq=False)
class Choices(Family):
    """Σ_g w_g · log(1 + Σ exp(β·z)), where the rows z of a group are r(other) − r(chosen)."""

    matrix: Matrix
    starts: Array
    """Where each group's rows start, and then their end. No group is empty."""
    weights: Array
    scales: Scales
    chosen_mean: Array
    """α, which the differences no longer show."""

    @cached_property
    def work(self) -> Work:
        matrix, groups = self.matrix, len(self.weights)
        return Work(groups, matrix.row_entries, 1, matrix.is_sparse, -(-matrix.shape[0] // groups))

    @property
    def outcome_count(self) -> int:
        return len(self.weights) * (1 + int(np.diff(self.starts).max()))

    @cached_property
    def floor(self) -> float:  # type: ignore[override]
        return 0.5 * float(self.weights.min())

    @cached_property
    def _blocks(self) -> list[Self]:
        rows = [cut.start for cut in row_blocks(self.matrix, sums=min(self.size, 1000))]
        edges = np.unique([*np.searchsorted(self.starts, rows), len(self.weights)])
        return [
            replace(
                self,
                matrix=self.matrix.take(slice(self.starts[a], self.starts[b])),
                starts=self.starts[a : b + 1] - self.starts[a],
                weights=self.weights[a:b],
            )
            for a, b in pairwise(edges)
        ]

    def _subset(self, index: Array, copy: bool) -> Self:
        sizes = np.diff(self.starts)[index]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        matrix: Matrix = View(
            self.matrix, np.arange(starts[-1]) + np.repeat(self.starts[index] - starts[:-1], sizes)
        )
        weights = self.weights[index] / self.weights[index].sum()
        return replace(
            self, matrix=gather(matrix) if copy else matrix, starts=starts, weights=weights
        )

    @cached_property
    def _row_weights(self) -> Array:
        return np.repeat(self.weights, np.diff(self.starts))

    def _fit(self, beta: Array) -> tuple[Any, Array, Array, Array]:
        """A block's loaded rows, their probabilities, the same weighted, and the groups' losses."""
        rows = self.matrix.load()
        p, losses = ragged_softmax(rows.matvec(beta[None])[0], self.starts, floor=0)
        return rows, p, p * self._row_weights, losses

    def _means(self, rows: Any, p: Array) -> Any:
        if not rows.is_sparse and len(p) < 5000:  # too few to repay making a sparse matrix
            return np.add.reduceat(rows.stored().T * p, self.starts[:-1], axis=1).T
        return sparse.csr_array((p, np.arange(len(p)), self.starts)) @ rows.stored()

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        def terms(block: Choices) -> tuple[float, Array]:
            rows, _, masses, losses = block._fit(beta)
            return float(losses @ block.weights), rows.rmatvec(masses[None])[0]

        return total(terms, self._blocks)

    def hessian(self, beta: Array, rough: bool = False) -> Array:
        def terms(block: Choices) -> Array:
            rows, p, masses, _ = block._fit(beta)
            return (
                rows.gram(masses[None])[0]
                - wrap(block._means(rows, p)).gram(block.weights[None])[0]
            )

        return total(terms, self._blocks)

    def root(self, beta: Array) -> Array:
        def factor(block: Choices) -> Array:
            rows, p, masses, losses = block._fit(beta)
            means = as_dense(block._means(rows, p))
            centred = np.vstack(
                [as_dense(rows.stored()) - np.repeat(means, np.diff(block.starts), axis=0), -means]
            )
            masses = np.concatenate([masses, block.weights * np.exp(-losses)])
            return triangle(centred * np.sqrt(masses)[:, None])

        return total(factor, self._blocks, stack_roots)

    def group_gradients(self, beta: Array) -> Matrix:
        """Each group's own gradient, a row for each."""
        means = collect(lambda block: block._means(*block._fit(beta)[:2]), self._blocks)
        return wrap(sparse.vstack(means) if sparse.issparse(means[0]) else np.vstack(means))

    def _masses(self, beta: Array) -> Array:
        return np.concatenate(collect(lambda block: block._fit(beta)[2], self._blocks))

    def _diagonal(self, penalty: Penalty, beta: Array) -> Curvature:
        squares = column_sums(self.matrix, self._masses(beta), np.square)
        return Diagonal((squares + penalty.ridge + 1e-9 * self.scales.spread**2)[None])

    def _structured_recipes(self, penalty: Penalty) -> list[Recipe]:
        return [Recipe(2, partial(self._diagonal, penalty))]

    def tally(self) -> Array:
        return self.chosen_mean[None]

    def contrasts(self, beta: Array) -> Contrasts:
        return RowContrasts(self.matrix, self._masses(beta), self.scales, -np.ones(1), None)

    def table(self) -> Table:
        """Groups are padded to one size with outcomes that the prior rules out."""
        sizes, rows = np.diff(self.starts), self.matrix.shape[0]
        width = 1 + sizes.max()
        cells = np.arange(rows) + np.repeat(
            np.arange(len(sizes)) * width + 1 - self.starts[:-1], sizes
        )
        placing = sparse.csr_array(
            (np.ones(rows), (cells, np.arange(rows))), (len(sizes) * width, rows)
        )
        log_prior = np.where(np.arange(width) <= sizes[:, None], 0.0, -np.inf)
        features = sparse.csr_array(placing @ self.matrix.load().stored())
        return Table(features, log_prior, self.weights, np.zeros(self.size))
