"""The rows of a loss as the existence test sees them."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from maxent.core.scales import Scales
from maxent.linalg import (
    Array,
    Matrix,
    View,
    as_dense,
    collect,
    column_sums,
    moments,
    products,
    spread_sample,
    total,
)


class Contrasts(ABC):
    """Rows a, one for each outcome that could vanish: α − r(y), or r(chosen) − r(y).

    The loss keeps falling along d when no a·d is negative and some are positive. Its gradient is
    −Σ mass·a.
    """

    masses: Array
    holds_target: Array
    """The rows that hold α. If they can all be positive, the targets cannot be met."""
    scales: Scales

    @abstractmethod
    def sample(self, rows: int) -> Array:
        """A mask of about this many rows, whose `gram` is cheap."""

    @abstractmethod
    def margins(self, direction: Array) -> Array:
        """a·d for every row."""

    @abstractmethod
    def rmatvec(self, masses: Array) -> Array:
        """Σ mass·a."""

    @abstractmethod
    def gram(self, masses: Array) -> Array:
        """Σ mass·a·aᵀ, at a cost that follows the number of nonzero masses."""

    @abstractmethod
    def rows(self, index: Array) -> Array:
        """Some rows, as a dense array."""


def _spread_mask(population: int, count: int) -> Array:
    mask = np.zeros(population, bool)
    mask[spread_sample(population, min(count, population))] = True
    return mask


class RowContrasts(Contrasts):
    """Rows sign·(r − target): with no target for two classes, and no sign for a distribution."""

    def __init__(
        self, matrix: Matrix, masses: Array, scales: Scales, signs: Array, target: Array | None
    ) -> None:
        self._matrix, self._signs = matrix, np.broadcast_to(signs, len(masses))
        self._target = np.zeros(matrix.shape[1]) if target is None else target
        self.masses, self.scales = masses, scales
        self.holds_target = np.full(len(masses), target is not None)

    def sample(self, rows: int) -> Array:
        return _spread_mask(len(self.masses), rows)

    def margins(self, direction: Array) -> Array:
        return (products(self._matrix, direction[None])[0] - self._target @ direction) * self._signs

    def rmatvec(self, masses: Array) -> Array:
        signed = masses * self._signs
        return column_sums(self._matrix, signed) - signed.sum() * self._target

    def gram(self, masses: Array) -> Array:
        matrix = self._matrix
        if 0 < np.count_nonzero(masses) < len(masses) / 2:
            used = np.flatnonzero(masses)
            matrix, masses = View(matrix, used), masses[used]
        first, second = moments(matrix, masses)
        if not self._target.any():
            return second
        cross = self._target[:, None] * (first - masses.sum() * self._target / 2)
        return second - cross - cross.T

    def rows(self, index: Array) -> Array:
        rows = as_dense(self._matrix.take(index).load().stored())
        return (rows - self._target) * self._signs[index, None]


class GroupedContrasts(Contrasts):
    """Rows r(chosen) − r(other), laid out (k − 1, n).

    Declared targets have no chosen outcome, so the most probable stands in, and a last row holds
    what is left of α. Every direction found that way is real.
    """

    def __init__(
        self, features: Any, masses: Array, scales: Scales, chosen: Array, rest: Array | None
    ) -> None:
        k, n = masses.shape
        self._features, self._chosen, self._count = features, chosen, (k - 1) * n
        self._rest = np.zeros((0, len(scales.spread))) if rest is None else rest[None]
        self._others = (chosen + np.arange(1, k)[:, None]) % k
        self._cells, self._chosen_cells = (
            (self._others * n + np.arange(n)).ravel(),
            chosen * n + np.arange(n),
        )
        self.masses = np.concatenate([masses.ravel()[self._cells], np.ones(len(self._rest))])
        self.holds_target, self.scales = np.arange(len(self.masses)) >= self._count, scales

    def sample(self, rows: int) -> Array:
        groups = _spread_mask(len(self._chosen), rows // len(self._others))
        return np.concatenate([np.tile(groups, len(self._others)), np.ones(len(self._rest), bool)])

    def margins(self, direction: Array) -> Array:
        features = self._features
        scores = np.hstack(
            collect(lambda c: features.take(c).load().scores(direction), features.blocks())
        )
        scores = scores.ravel()[self._chosen_cells] - scores
        return np.concatenate([scores.ravel()[self._cells], self._rest @ direction])

    def _by_outcome(self, masses: Array) -> Array:
        table = np.zeros((len(self._others) + 1, len(self._chosen)))
        table.ravel()[self._cells] = masses[: self._count]
        return table

    def rmatvec(self, masses: Array) -> Array:
        table, features = self._by_outcome(masses), self._features
        table.ravel()[self._chosen_cells] = -table.sum(axis=0)
        pulled = total(lambda c: features.take(c).load().rmatvec(table[:, c]), features.blocks())
        return masses[self._count :] @ self._rest - pulled

    def gram(self, masses: Array) -> Array:
        table, features, chosen = self._by_outcome(masses), self._features, self._chosen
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
        rows, plain = np.empty((len(index), self._rest.shape[1])), index < self._count
        if plain.any():
            groups, others = index[plain] % len(self._chosen), self._others.ravel()[index[plain]]
            rows[plain] = (
                self._features.take(groups).load().differences(self._chosen[groups], others)
            )
        rows[~plain] = self._rest[index[~plain] - self._count]
        return rows
