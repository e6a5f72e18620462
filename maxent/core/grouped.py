"""The conditional dual: each group of outcomes is normalised on its own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from maxent.core.contrasts import Contrasts, GroupedContrasts
from maxent.core.curvature import DENSE_LIMIT, ByContext, Curvature, Full, Recipe, Rotated
from maxent.core.features import Features, PerClass, PerOutcome
from maxent.core.loss import Family, Table, add_diagonal, stack_roots
from maxent.core.penalty import Penalty
from maxent.core.scales import Scales
from maxent.core.work import Work
from maxent.linalg import (
    Array,
    Index,
    as_dense,
    collect,
    column_sums,
    is_lazy,
    rowwise,
    summed,
    total,
    triangle,
)
from maxent.linalg.fetch import Rows


def softmax(scores: Array) -> tuple[Array, Array]:
    """Turn (k, n) scores into probabilities in place, and also return the log normalisers."""
    top = scores.max(axis=0)
    scores -= top
    np.exp(scores, out=scores)
    sums = scores.sum(axis=0)
    scores /= sums
    return scores, np.log(sums) + top


@dataclass(frozen=True, eq=False)
class Grouped(Family):
    """Groups of k outcomes. α comes from each group's `chosen` outcome, or else is `target`."""

    features: Features
    weights: Array
    """Positive, and summing to 1."""
    scales: Scales
    chosen: Array | None = None
    target: Array | None = None
    log_prior: Array | None = None
    """(k, n) offsets."""
    tallies: bool = False
    """Whether the first pass also takes the `tally`, while each block is in cache."""
    _tally: list[Array] = field(default_factory=list, init=False)
    _curved: list[Array] = field(default_factory=list, init=False)
    """The last β, and the Hessian that rode along with its pass."""

    @cached_property
    def work(self) -> Work:
        return self.features.work

    @property
    def outcome_count(self) -> int:
        return len(self.weights) * self.features.outcomes

    @cached_property
    def floor(self) -> float:  # type: ignore[override]
        # An entropy is never negative. With labels, a loss this low has every row right.
        return -1e-9 if self.chosen is None else 0.5 * float(self.weights.min())

    @property
    def contrasts_need_optimum(self) -> bool:
        return self.chosen is None

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.weights)

    def row_data(self) -> Rows:
        return self.features.matrix, self.weights, self.chosen, self.log_prior

    def on_rows(self, rows: Rows) -> Self:
        matrix, weights, chosen, log_prior = rows
        assert isinstance(self.features, PerClass)
        features = replace(self.features, matrix=matrix)
        return type(self)(features, weights / weights.sum(), self.scales, chosen, None, log_prior)

    def part(self, groups: Index) -> Self:
        """The terms of some groups."""
        return type(self)(
            self.features.take(groups),
            self.weights[groups],
            self.scales,
            None if self.chosen is None else self.chosen[groups],
            self.target,
            None if self.log_prior is None else self.log_prior[:, groups],
        )

    @cached_property
    def _blocks(self) -> list[Self]:
        return self._parts(self.features.blocks())

    @summed()
    def total(self, term: Callable[..., Any], *arguments: Any, for_gram: bool = False) -> Any:
        """Add `term(block, loaded features, *arguments)` over the blocks."""
        if not (blocks := self._gram_blocks if for_gram else self._blocks):
            return term(self, self.features.load(), *arguments)
        return total(lambda block: term(block, block.features.load(), *arguments), blocks)

    @cached_property
    def _gram_blocks(self) -> list[Self]:
        return self._parts(self.features.blocks(for_gram=True))

    def _parts(self, cuts: list[slice]) -> list[Self]:
        """Empty for a single block, since holding itself would keep X alive in a cycle."""
        return [self.part(cut) for cut in cuts] if len(cuts) > 1 else []

    def _subset(self, index: Array, copy: bool) -> Self:
        part = self.part(index)
        features = part.features.copy() if copy else part.features
        return replace(part, features=features, weights=part.weights / part.weights.sum())

    def pilot(self) -> tuple[Self, Array] | None:
        # Targets that all the groups can meet may be out of a sample's reach.
        return None if self.chosen is None else super().pilot()

    def restricted(self, wanted: Array) -> tuple[Self, Array]:
        features, index = self.features.restricted(wanted)
        target = None if self.target is None else self.target[index]
        return replace(
            self, features=features, scales=self.scales.take(index), target=target, tallies=False
        ), index

    def _scores(self, features: Features, beta: Array) -> Array:
        scores = features.scores(beta)
        return scores if self.log_prior is None else scores + self.log_prior

    def _probabilities(self, features: Features, beta: Array) -> Array:
        return softmax(self._scores(features, beta))[0]

    @rowwise
    def by_group(self, term: Callable[..., Array], *arguments: Any) -> Array:
        """Join `term(block, loaded features, *arguments)` along its last axis."""
        parts = collect(lambda b: term(b, b.features.load(), *arguments), self._blocks or [self])
        return np.concatenate(parts, axis=-1)

    def probabilities(self, beta: Array) -> Array:
        return self.by_group(type(self)._probabilities, beta)

    @cached_property
    def _chosen_cells(self) -> Array:
        assert self.chosen is not None
        return self.chosen * len(self.chosen) + np.arange(len(self.chosen))

    def _terms(self, features: Features, beta: Array) -> tuple[float, Array]:
        scores = self._scores(features, beta)
        if self.chosen is not None:
            scores -= scores.ravel()[self._chosen_cells]
        residuals, losses = softmax(scores)
        if self.chosen is not None:
            residuals.ravel()[self._chosen_cells] -= 1
        residuals *= self.weights
        return float(losses @ self.weights), features.rmatvec(residuals)

    def _chosen_masses(self, outcomes: int) -> Array:
        masses = np.zeros((outcomes, len(self.weights)))
        masses.ravel()[self._chosen_cells] = self.weights
        return masses

    def _tally_terms(self, features: Features) -> Array:
        return features.tally(self._chosen_masses(features.outcomes))

    @cached_property
    def _rides_along(self) -> bool:
        """Whether the Hessian adds so little to a pass over chunks that each pass takes it."""
        return self.is_lazy and self.size <= 500 and self._gram_cost < 0.7

    @property
    def exact_cost(self) -> float:
        return self._gram_cost if self._rides_along else super().exact_cost

    def _pass(self, features: Features, beta: Array, tally: bool, hessian: bool) -> tuple[Any, ...]:
        return (
            *self._terms(features, beta),
            self._tally_terms(features) if tally else 0,
            self._hessian(features, beta, False) if hessian else 0,
        )

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        is_tallied = self.tallies and not self._tally and self.target is None
        value, gradient, tally, hessian = self.total(
            Grouped._pass, beta, is_tallied, self._rides_along
        )
        if is_tallied:
            self._tally.append(tally)
        if self._rides_along:
            self._curved[:] = beta, hessian
        if self.target is None:
            return value, gradient
        return value - beta @ self.target, gradient - self.target

    def tally(self) -> Array:
        """The right side of Equation (4) per unit weight, with a row for each class in a report."""
        if self.target is not None:
            return self.target[None]
        return self._tally[0] if self._tally else self.total(type(self)._tally_terms)

    def observed(self) -> Array:
        """α."""
        if self.target is not None:
            return self.target
        return self.total(lambda b, features: features.rmatvec(b._chosen_masses(features.outcomes)))

    def _hessian(self, features: Features, beta: Array, rough: bool) -> Array:
        masses = self._probabilities(features, beta) * self.weights
        base = masses.argmax(axis=0)
        masses[base, np.arange(len(base))] = 0
        return features.scatter(masses, base, self.weights, rough)

    def hessian(self, beta: Array, rough: bool = False) -> Array:
        if self._curved and self._curved[0] is beta:
            return self._curved[1].copy()
        return self.total(type(self)._hessian, beta, rough, for_gram=True)

    def _root_rows(self, features: Features, beta: Array) -> Array:
        p = self._probabilities(features, beta).T[:, :, None]
        rows = as_dense(features.rows()).reshape(len(p), features.outcomes, -1)
        rows = rows - rows[np.arange(len(p)), p.argmax(axis=1)[:, 0], None]
        rows -= (p * rows).sum(axis=1, keepdims=True)
        rows *= np.sqrt(p * self.weights[:, None, None])
        return rows.reshape(-1, self.size)

    def _row_gradients(self, features: Any, beta: Array) -> Array:
        residuals = self._probabilities(features, beta)
        residuals.ravel()[self._chosen_cells] -= 1
        return features.contrast.T @ residuals

    def row_gradients(self, beta: Array) -> Array:
        """(c, n) factors of `PerClass` features: times x, they give each row's own gradient."""
        return self.by_group(type(self)._row_gradients, beta)

    @summed(stack_roots)
    def root(self, beta: Array) -> Array:
        def factor(cut: slice) -> Array:
            part = self.part(cut)
            return triangle(part._root_rows(part.features.load(), beta))

        n, step = len(self.weights), max(4 * self.size, 2048) // self.features.outcomes + 1
        return total(factor, [slice(i, min(i + step, n)) for i in range(0, n, step)], stack_roots)

    def _diagonal_terms(self, features: Features, beta: Array) -> Array:
        return features.diagonal_sums(self._probabilities(features, beta), self.weights)

    @cached_property
    def _contexts(self) -> tuple[Array, Array]:
        """A code shared by the features that are active in the same groups, and their weight."""
        k, marks = self.features.outcomes, np.random.default_rng(0).random(len(self.weights))
        assert isinstance(self.features, PerOutcome)
        masses = np.repeat([marks, self.weights], k, axis=1)
        hashes, weights = column_sums(self.features.matrix, masses, np.square)
        return np.unique(hashes, return_inverse=True)[1], weights

    def _diagonal(self, penalty: Penalty, count: int, beta: Array) -> Curvature:
        loss, missed = self._sample(count)
        sums = loss.total(type(self)._diagonal_terms, beta)
        if isinstance(self.features, PerClass):
            return self.features.diagonal(sums, penalty.ridge + missed)
        return ByContext(sums[0], sums[1], *loss._contexts, penalty.ridge + missed)

    def _kronecker(self, penalty: Penalty, count: int, beta: Array) -> Curvature:
        """The product of a covariance of the classes and a Gram matrix of the columns."""
        sample, missed = self._sample(count)
        assert isinstance(sample.features, PerClass)
        contrast = sample.features.contrast

        def sums(part: Grouped, features: Any) -> Any:
            p = part._probabilities(features, beta)
            masses = p * part.weights
            doubt = (masses * (1 - p)).sum(axis=0, keepdims=True)
            return np.diag(masses.sum(axis=1)) - masses @ p.T, features.matrix.gram(doubt, True)[0]

        classes, columns = sample.total(sums, for_gram=True)
        shares, rotation = np.linalg.eigh(contrast.T @ classes @ contrast / classes.trace())
        ridge = (penalty.ridge + missed / len(contrast))[: len(columns)]
        return Rotated(rotation.T, [Full(add_diagonal(s * columns, ridge)) for s in shares])

    def _structured_recipes(self, penalty: Penalty) -> list[Recipe]:
        work = self.work
        count = work.rows if work.is_sparse else min(max(work.rows // 8, 1000), work.rows, 8000)
        recipes = [Recipe(2 * count / work.rows, partial(self._diagonal, penalty, count))]
        columns = self.size // work.scores
        if work.scores > 1 and penalty.is_smooth and columns * work.scores**0.5 <= DENSE_LIMIT:
            count = (
                work.rows if work.is_sparse else min(max(25 * columns, work.rows // 10), work.rows)
            )
            share = count / work.rows
            cost = work.gram_cost(int(columns * work.scores ** (1 / 3)), share) + share
            kronecker = Recipe(cost, partial(self._kronecker, penalty, count))
            # A diagonal needs so many more steps that this pays from the first.
            return [kronecker] if cost < 4 else [*recipes, kronecker]
        return recipes

    def table(self) -> Table:
        rows = sparse.csr_array(self.features.load().rows())
        shape = len(self.weights), self.features.outcomes
        log_prior = np.zeros(shape) if self.log_prior is None else self.log_prior.T
        return Table(rows, log_prior, self.weights, self.observed())

    def _sum_over(self, chosen: Array) -> Array:
        return replace(self, chosen=chosen, target=None).observed()

    def deviations(self) -> Array:
        shares, k = self.weights, self.work.together
        shares = shares if k == 1 else np.repeat(shares / k, k)
        return self._measured_deviations(self.features.matrix, shares)

    def extremes(self, direction: Array, count: int) -> Array:
        scores = self.by_group(lambda _, features: features.scores(direction))
        return (self._sum_over(scores.argmax(axis=0)) - self.observed())[None]

    def contrasts(self, beta: Array) -> Contrasts:
        masses = self.probabilities(beta) * self.weights
        chosen = masses.argmax(axis=0) if self.chosen is None else self.chosen
        rest = None if self.target is None else self.target - self._sum_over(chosen)
        return GroupedContrasts(self.features, masses, self.scales, chosen, rest)
