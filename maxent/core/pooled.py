"""The dual of one distribution: all the rows are normalised together."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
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
    column_sums,
    gather,
    is_lazy,
    moments,
    products,
    row_blocks,
    select,
    summed,
    total,
    triangle,
)
from maxent.linalg.fetch import Rows, fetch


def normalise(log_masses: Array) -> tuple[Array, float]:
    """Probabilities, and the log of the total that they were divided by."""
    top = log_masses.max()
    masses = log_masses - top
    np.exp(masses, out=masses)
    mass = masses.sum()
    masses /= mass
    return masses, top + np.log(mass)


def _merge(left: tuple[float, Any], right: tuple[float, Any]) -> tuple[float, Any]:
    """Join two log totals and the means under each."""
    log_total = np.logaddexp(left[0], right[0])
    shares = np.exp(left[0] - log_total), np.exp(right[0] - log_total)
    return log_total, shares[0] * left[1] + shares[1] * right[1]


@summed(stack_roots)
def _root_about(matrix: Matrix, p: Array, mean: Array) -> Array:
    def factor(cut: slice) -> Array:
        rows = as_dense(matrix.take(cut).load().stored()) - mean
        return triangle(rows * np.sqrt(p[cut, None]))

    step = max(4 * len(mean), 2048)
    return total(factor, [slice(i, i + step) for i in range(0, len(p), step)], stack_roots)


@dataclass(frozen=True, eq=False)
class Pooled(Family):
    """log Σ exp(log_prior + β·r) − β·target, over the rows r of a matrix."""

    matrix: Matrix
    log_prior: Array
    """Finite, and not necessarily normalised."""
    target: Array
    scales: Scales
    _latest: list[Array] = field(default_factory=list, init=False)
    """A one-block loss's last β and probabilities, which its Hessian there needs again."""

    @cached_property
    def work(self) -> Work:
        return Work.of(self.matrix)

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.log_prior)

    def row_data(self) -> Rows:
        return self.matrix, self.log_prior

    def on_rows(self, rows: Rows) -> Self:
        return replace(self, matrix=rows[0], log_prior=rows[1])

    @property
    def outcome_count(self) -> int:
        return len(self.log_prior)

    @cached_property
    def floor(self) -> float:  # type: ignore[override]
        # No distribution is further from the prior than the one on its least likely point.
        return float(self.log_prior.min()) - 1e-6

    @cached_property
    def _blocks(self) -> list[tuple[Matrix, Array]]:
        return [(self.matrix.take(cut), self.log_prior[cut]) for cut in row_blocks(self.matrix)]

    def on(self, rows: Array) -> Self:
        """The loss with only these rows left."""
        return replace(self, matrix=View(self.matrix, rows), log_prior=self.log_prior[rows])

    def _subset(self, index: Array, copy: bool) -> Self:
        subset = self.on(index)
        return replace(subset, matrix=gather(subset.matrix)) if copy else subset

    def restricted(self, wanted: Array) -> tuple[Self, Array]:
        index = np.flatnonzero(wanted)
        matrix, scales = select(self.matrix, index), self.scales.take(index)
        return replace(self, matrix=matrix, target=self.target[index], scales=scales), index

    @summed(_merge)
    def evaluate(self, beta: Array) -> tuple[float, Array]:
        def terms(block: tuple[Matrix, Array]) -> tuple[float, Array]:
            rows = block[0].load()
            p, log_total = normalise(rows.matvec(beta[None])[0] + block[1])
            if len(self._blocks) == 1:
                self._latest[:] = beta, p
            return log_total, rows.rmatvec(p[None])[0]

        log_total, mean = total(terms, self._blocks, _merge)
        return log_total - beta @ self.target, mean - self.target

    def scores(self, beta: Array) -> Array:
        return products(self.matrix, beta[None])[0]

    def probabilities(self, beta: Array) -> Array:
        if self._latest and self._latest[0] is beta:
            return self._latest[1]
        log_masses = self.scores(beta) + self.log_prior
        if self.is_lazy:  # one pass finds the total, where `normalise` would take two
            return np.exp(log_masses - (self.evaluate(beta)[0] + beta @ self.target))
        return normalise(log_masses)[0]

    def hessian(self, beta: Array, rough: bool = False) -> Array:
        mean, second = moments(self.matrix, self.probabilities(beta), rough)
        # A distribution that sits on one point leaves only the rounding of this difference.
        noise = 1e-15 * second.diagonal()
        second -= mean[:, None] * mean
        second.flat[:: len(mean) + 1] += noise
        return second

    def root(self, beta: Array) -> Array:
        p = self.probabilities(beta)
        return _root_about(self.matrix, p, column_sums(self.matrix, p))

    def _diagonal(self, penalty: Penalty, count: int, beta: Array) -> Curvature:
        loss, missed = self._sample(count)
        p = loss.probabilities(beta)
        second = column_sums(loss.matrix, p, np.square)
        variance = np.maximum(second - column_sums(loss.matrix, p) ** 2, 1e-12 * second)
        return Diagonal((variance + penalty.ridge + missed)[None])

    def _structured_recipes(self, penalty: Penalty) -> list[Recipe]:
        work = self.work
        count = work.rows if work.is_sparse else min(work.rows, 8000)
        return [Recipe(2 * count / work.rows, partial(self._diagonal, penalty, count))]

    def table(self) -> Table:
        rows = sparse.csr_array(self.matrix.load().stored())
        return Table(rows, self.log_prior[None], np.ones(1), self.target)

    def deviations(self) -> Array:
        shares = np.full_like(self.log_prior, 1 / self.work.rows)
        return self._measured_deviations(self.matrix, shares)

    def extremes(self, direction: Array, count: int) -> Array:
        scores = self.scores(direction)
        if self.is_lazy and (found := fetch([self.matrix], scores, count)):
            return as_dense(found[0].stored()) - self.target
        furthest = np.argpartition(-scores, min(count, len(scores) - 1))[:count]
        return as_dense(self.matrix.take(furthest).load().stored()) - self.target

    def contrasts(self, beta: Array) -> Contrasts:
        return RowContrasts(
            self.matrix, self.probabilities(beta), self.scales, -np.ones(1), self.target
        )
