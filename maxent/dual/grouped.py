"""The conditional dual: each group of outcomes is normalised on its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from maxent.dual.curvature import DENSE_LIMIT, Curvature, Full, Recipe, Rotated
from maxent.dual.features import Features, PerClass
from maxent.dual.loss import (
    Contrasts,
    Family,
    Scales,
    Table,
    Work,
    add_diagonal,
    spread_mask,
    stack_roots,
)
from maxent.dual.penalty import Penalty
from maxent.matrices import Array, Index, as_dense, collect, total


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
        cuts = self.features.blocks()
        return [self.part(cut) for cut in cuts] if len(cuts) > 1 else []

    def total(self, term: Callable[..., Any], *arguments: Any) -> Any:
        """Add `term(block, loaded features, *arguments)` over the blocks."""
        return total(lambda b: term(b, b.features.load(), *arguments), self._blocks or [self])

    def _gram_total(self, term: Callable[[Self, Features], Any]) -> Any:
        cuts = self.features.blocks(for_gram=True)
        parts = [self.part(cut) for cut in cuts] if len(cuts) > 1 else [self]
        return total(lambda part: term(part, part.features.load()), parts)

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
            self, features=features, scales=self.scales.take(index), target=target
        ), index

    def _scores(self, features: Features, beta: Array) -> Array:
        scores = features.scores(beta)
        return scores if self.log_prior is None else scores + self.log_prior

    def _probabilities(self, features: Features, beta: Array) -> Array:
        return softmax(self._scores(features, beta))[0]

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
        return losses @ self.weights, features.pull(residuals)

    def _chosen_sum(self, features: Features) -> Array:
        masses = np.zeros((features.outcomes, len(self.weights)))
        masses.ravel()[self._chosen_cells] = self.weights
        return features.pull(masses)

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        if self.target is None:
            return self.total(type(self)._terms, beta)
        value, gradient = self.total(type(self)._terms, beta)
        return value - beta @ self.target, gradient - self.target

    def observed(self) -> Array:
        """α, the right side of Equation (4), per unit weight."""
        return self.total(type(self)._chosen_sum) if self.target is None else self.target

    def _hessian(self, features: Features, beta: Array, rough: bool) -> Array:
        masses = self._probabilities(features, beta) * self.weights
        base = masses.argmax(axis=0)
        masses[base, np.arange(len(base))] = 0
        return features.scatter(masses, base, self.weights, rough)

    def hessian(self, beta: Array, rough: bool = False) -> Array:
        return self._gram_total(lambda part, features: part._hessian(features, beta, rough))

    def root(self, beta: Array) -> Array:
        def factor(cut: slice) -> Array:
            part = self.part(cut)
            features = part.features.load()
            p = part._probabilities(features, beta).T[:, :, None]
            rows = as_dense(features.rows()).reshape(len(p), features.outcomes, -1)
            rows = rows - rows[np.arange(len(p)), p.argmax(axis=1)[:, 0], None]
            rows -= (p * rows).sum(axis=1, keepdims=True)
            rows *= np.sqrt(p * part.weights[:, None, None])
            return np.linalg.qr(rows.reshape(-1, self.size), mode="r")

        n, step = len(self.weights), max(4 * self.size, 2048) // self.features.outcomes + 1
        return total(factor, [slice(i, min(i + step, n)) for i in range(0, n, step)], stack_roots)

    def _variances(self, features: Features, beta: Array) -> Array:
        p = self._probabilities(features, beta)
        return p * (1 - p) * self.weights

    def _diagonal(self, penalty: Penalty, count: int, beta: Array) -> Curvature:
        def sums(part: Self, features: Features) -> Array:
            return features.diagonal_sums(part._variances(features, beta))

        loss, missed = self._sample(count)
        return self.features.diagonal(loss.total(sums), penalty.ridge + missed)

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

        classes, columns = sample._gram_total(sums)
        shares, rotation = np.linalg.eigh(contrast.T @ classes @ contrast / classes.trace())
        ridge = (penalty.ridge + missed / len(contrast))[: len(columns)]
        return Rotated(rotation.T, [Full(add_diagonal(s * columns, ridge)) for s in shares])

    def _structured_recipes(self, penalty: Penalty) -> list[Recipe]:
        work = self.work
        count = work.rows if work.is_sparse else min(max(work.rows // 8, 1000), work.rows, 8000)
        recipes = [Recipe(2 * count / work.rows, partial(self._diagonal, penalty, count))]
        columns = self.size // work.scores
        if work.scores > 1 and penalty.is_smooth and columns * work.scores**0.5 <= DENSE_LIMIT:
            count = work.rows if work.is_sparse else min(200 * columns, work.rows)
            share = count / work.rows
            cost = work.gram_cost(int(columns * work.scores ** (1 / 3)), share) + share
            recipes.append(Recipe(cost, partial(self._kronecker, penalty, count)))
        return recipes

    def table(self) -> Table:
        rows = sparse.csr_array(self.features.load().rows())
        shape = len(self.weights), self.features.outcomes
        log_prior = np.zeros(shape) if self.log_prior is None else self.log_prior.T
        return Table(rows, log_prior, self.weights, self.observed())

    def scores(self, direction: Array) -> Array:
        return self.by_group(lambda _, features: features.scores(direction))

    def extremes(self, direction: Array, count: int) -> Array:
        best = replace(self, chosen=self.scores(direction).argmax(axis=0), target=None)
        return (best.observed() - self.observed())[None]

    def contrasts(self, beta: Array) -> Contrasts:
        return _GroupedContrasts(self, self.probabilities(beta))


class _GroupedContrasts(Contrasts):
    """Rows r(chosen) − r(other), laid out (k − 1, n).

    Declared targets have no chosen outcome, so the most probable stands in, and a last row holds
    what is left of α. Every direction found that way is real.
    """

    def __init__(self, loss: Grouped, probabilities: Array) -> None:
        k, n = probabilities.shape
        self._rest = np.zeros((0, loss.size))
        if loss.chosen is None:
            target = loss.observed()
            loss = replace(loss, chosen=probabilities.argmax(axis=0), target=None)
            self._rest = (target - loss.observed())[None]
        assert loss.chosen is not None
        self._loss, self._chosen, self._count = loss, loss.chosen, (k - 1) * n
        self._others = (loss.chosen + np.arange(1, k)[:, None]) % k
        self._cells = (self._others * n + np.arange(n)).ravel()
        masses = (probabilities * loss.weights).ravel()[self._cells]
        self.masses = np.concatenate([masses, np.ones(len(self._rest))])
        self.holds_target = np.arange(len(self.masses)) >= self._count
        self.scales = loss.scales
        self.gram_cost = loss.work.gram_cost(loss.size, grams=loss.work.scores**2)

    def sample(self, rows: int) -> Array:
        groups = spread_mask(len(self._chosen), rows // len(self._others))
        return np.concatenate([np.tile(groups, len(self._others)), np.ones(len(self._rest), bool)])

    def margins(self, direction: Array) -> Array:
        scores = self._loss.scores(direction)
        scores = scores.ravel()[self._loss._chosen_cells] - scores
        return np.concatenate([scores.ravel()[self._cells], self._rest @ direction])

    def _by_outcome(self, masses: Array) -> Array:
        table = np.zeros((len(self._others) + 1, len(self._chosen)))
        table.ravel()[self._cells] = masses[: self._count]
        return table

    def pull(self, masses: Array) -> Array:
        table, features = self._by_outcome(masses), self._loss.features
        table.ravel()[self._loss._chosen_cells] = -table.sum(axis=0)
        pulled = total(lambda c: features.take(c).load().pull(table[:, c]), features.blocks())
        return masses[self._count :] @ self._rest - pulled

    def gram(self, masses: Array) -> Array:
        table, features, chosen = self._by_outcome(masses), self._loss.features, self._chosen
        used = np.flatnonzero(table.any(axis=0))
        if 0 < len(used) < len(chosen) / 2:
            table, features, chosen = table[:, used], features.take(used), chosen[used]

        def scatter(cut: slice) -> Array:
            return features.take(cut).load().scatter(table[:, cut], chosen[cut], None, False)

        gram = total(scatter, features.blocks(for_gram=True))
        if len(self._rest):
            gram += masses[-1] * self._rest.T @ self._rest
        return gram

    def rows(self, index: Array) -> Array:
        rows, plain = np.empty((len(index), self._loss.size)), index < self._count
        if plain.any():
            groups = index[plain] % len(self._chosen)
            features = self._loss.features.take(groups).load()
            others = self._others.ravel()[index[plain]]
            rows[plain] = features.differences(self._chosen[groups], others)
        rows[~plain] = self._rest[index[~plain] - self._count]
        return rows
