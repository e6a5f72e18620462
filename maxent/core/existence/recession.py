"""The rows of a dual's recession cone, as the existence test sees them."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from maxent.core.features import Grouped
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


class Recession(ABC):
    """Rows a, one for each outcome that could vanish: α − r(y), or r(chosen) − r(y).

    The dual keeps falling along d when no a·d is negative and some are positive. Its gradient is
    −Σ mass·a. The rows form a table with a column for each group. Where α belongs to no row of
    that table, a last row holds it.
    """

    def __init__(self, table: Array, scales: Scales, last: Array | None) -> None:
        """`table` holds the masses."""
        self.scales = scales
        self._shape = table.shape
        self._count = table.size
        self._last = np.zeros((0, len(scales.spread))) if last is None else last[None]
        self.masses = table.ravel() if last is None else np.concatenate([table.ravel(), [1.0]])
        self.holds_target = np.zeros(len(self.masses), bool)
        """The rows that hold α. If they can all be positive, the targets cannot be met."""
        self.holds_target[self._count :] = True

    def by_group(self, values: Array) -> Array:
        """One value for each row, as the table."""
        return values[: self._count].reshape(self._shape)

    def sample(self, rows: int) -> Array:
        """A mask of about this many rows, whose `gram` is cheap."""
        per_group, groups = self._shape
        mask = np.ones(len(self.masses), bool)
        table = self.by_group(mask)
        table[:] = False
        table[:, spread_sample(groups, min(rows // per_group, groups))] = True
        return mask

    def margins(self, direction: Array) -> Array:
        """a·d for every row."""
        margins = self._margins(direction).ravel()
        return np.concatenate([margins, self._last @ direction]) if len(self._last) else margins

    def rmatvec(self, masses: Array) -> Array:
        """Σ mass·a."""
        sums = self._rmatvec(self.by_group(masses))
        return sums + masses[-1] * self._last[0] if len(self._last) else sums

    def gram(self, masses: Array) -> Array:
        """Σ mass·a·aᵀ, at a cost that follows the number of nonzero masses."""
        table = self.by_group(masses)
        is_used: Any = table[0] if len(table) == 1 else table.any(axis=0)
        is_few = 0 < np.count_nonzero(is_used) < len(is_used) / 2
        gram = self._gram(table, np.flatnonzero(is_used) if is_few else None)
        if len(self._last):
            gram += masses[-1] * self._last.T @ self._last
        return gram

    def rows(self, index: Array) -> Array:
        """Some rows, as a dense array."""
        rows = np.empty((len(index), self._last.shape[1]))
        in_table = index < self._count
        if in_table.any():
            rows[in_table] = self._rows(*np.divmod(index[in_table], self._shape[1]))
        rows[~in_table] = self._last[index[~in_table] - self._count]
        return rows

    # The same four, for the table alone.

    @abstractmethod
    def _margins(self, direction: Array) -> Array: ...

    @abstractmethod
    def _rmatvec(self, table: Array) -> Array: ...

    @abstractmethod
    def _gram(self, table: Array, groups: Array | None) -> Array:
        """Only these groups, if any are given, have mass."""

    @abstractmethod
    def _rows(self, places: Array, groups: Array) -> Array: ...


class SignedRecession(Recession):
    """Rows sign·(x − origin), for the rows x of a matrix. Only a distribution has an origin."""

    def __init__(
        self,
        matrix: Matrix,
        signs: Array,
        masses: Array,
        scales: Scales,
        origin: Array | None = None,
        last: Array | None = None,
    ) -> None:
        super().__init__(masses, scales, last)
        self._matrix = matrix
        self._signs = signs
        self._origin = np.zeros(matrix.shape[1]) if origin is None else origin
        if origin is not None:
            self.holds_target[:] = True

    def _margins(self, direction: Array) -> Array:
        return (products(self._matrix, direction[None]) - self._origin @ direction) * self._signs

    def _rmatvec(self, table: Array) -> Array:
        signed = _by_column(table * self._signs)
        return column_sums(self._matrix, signed) - signed.sum() * self._origin

    def _gram(self, table: Array, groups: Array | None) -> Array:
        masses = _by_column(table)
        if groups is None:
            first, second = moments(self._matrix, masses)
        else:
            first, second = moments(View(self._matrix, groups), masses[groups])
        if not self._origin.any():
            return second
        cross = self._origin[:, None] * (first - masses.sum() * self._origin / 2)
        return second - cross - cross.T

    def _rows(self, places: Array, groups: Array) -> Array:
        rows = as_dense(self._matrix.take(groups).load().stored())
        signs = np.broadcast_to(self._signs, self._shape)[places, groups]
        return (rows - self._origin) * signs[:, None]


def _by_column(table: Array) -> Array:
    return table[0] if len(table) == 1 else table.sum(axis=0)


class GroupedRecession(Recession):
    """Rows r(chosen) − r(other), for each of the k − 1 other outcomes of a group.

    Declared targets have no chosen outcome, so the most probable stands in, and the last row holds
    what is left of α. Every direction found that way is real.
    """

    def __init__(
        self, features: Grouped, masses: Array, scales: Scales, chosen: Array, last: Array | None
    ) -> None:
        outcomes, groups = masses.shape
        self._features = features
        self._chosen = chosen
        self._others = (chosen + np.arange(1, outcomes)[:, None]) % outcomes
        self._cells = self._others * groups + np.arange(groups)
        self._chosen_cells = chosen * groups + np.arange(groups)
        super().__init__(masses.ravel()[self._cells], scales, last)

    def _margins(self, direction: Array) -> Array:
        features = self._features
        parts = collect(lambda cut: features.take(cut).load().matvec(direction), features.blocks())
        scores = np.hstack(parts).ravel()
        return scores[self._chosen_cells] - scores[self._cells]

    def _by_outcome(self, table: Array) -> Array:
        masses = np.zeros((self._features.outcomes, len(self._chosen)))
        masses.ravel()[self._cells] = table
        return masses

    def _rmatvec(self, table: Array) -> Array:
        features = self._features
        masses = self._by_outcome(-table)
        masses.ravel()[self._chosen_cells] = table.sum(axis=0)
        return total(
            lambda cut: features.take(cut).load().rmatvec(masses[:, cut]), features.blocks()
        )

    def _gram(self, table: Array, groups: Array | None) -> Array:
        features = self._features
        masses = self._by_outcome(table)
        chosen = self._chosen
        if groups is not None:
            features = features.take(groups)
            masses = masses[:, groups]
            chosen = chosen[groups]

        def scatter(cut: slice) -> Array:
            return features.take(cut).load().scatter(masses[:, cut], chosen[cut], None, False)

        return total(scatter, features.blocks(for_gram=True))

    def _rows(self, places: Array, groups: Array) -> Array:
        features = self._features.take(groups).load()
        return features.differences(self._chosen[groups], self._others[places, groups])
