"""A categorical column's dummies, held as one code a row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from maxent.linalg.matrix import Array, Index


@dataclass(frozen=True, slots=True)
class Codes:
    """Row i holds `values[i]` in column `codes[i] − first`, or nothing if that is negative."""

    codes: Array
    width: int
    first: int = 0
    """How many leading levels have no column."""
    values: Array | float = 1.0
    is_sparse = True
    row_entries = 1.0

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), self.width

    def _with(self, codes: Array, values: Array | float) -> "Codes":
        return Codes(codes, self.width, self.first, values)

    def take(self, rows: Index) -> "Codes":
        values = self.values[rows] if isinstance(self.values, np.ndarray) else self.values
        return self._with(self.codes[rows], values)

    def load(self) -> "Codes":
        return (
            self
            if self.codes.dtype == np.intp
            else self._with(self.codes.astype(np.intp), self.values)
        )

    @property
    def is_plain(self) -> bool:
        """Whether the columns are dummies, with no values of their own."""
        return isinstance(self.values, float) and self.values == 1

    def weighted(self, weights: Array) -> Array:
        return weights if self.is_plain else weights * self.values

    def matvec(self, coefficients: Array) -> Array:
        padded = np.concatenate([np.zeros((len(coefficients), self.first)), coefficients], axis=1)
        return self.weighted(padded.take(self.codes, axis=1))

    def rmatvec(self, weights: Array) -> Array:
        if isinstance(self.values, float) and self.values == 0:
            return np.zeros((len(weights), self.width))
        levels = self.first + self.width
        sums = [np.bincount(self.codes, row, levels) for row in self.weighted(weights)]
        return np.array(sums)[:, self.first :]

    def gram(self, weights: Array, rough: bool = False) -> Array:
        grams = np.zeros((len(weights), self.width, self.width))
        diagonal = np.arange(self.width)
        grams[:, diagonal, diagonal] = self.rmatvec(self.weighted(weights))
        return grams

    def cross(self, other: "Codes", weights: Array) -> Array:
        """The (c, width, other's width) sums of products with another categorical column."""
        shape = self.first + self.width, other.first + other.width
        cells = Codes(self.codes * shape[1] + other.codes, shape[0] * shape[1], 0, self.values)
        return cells.rmatvec(other.weighted(weights)).reshape(-1, *shape)[
            :, self.first :, other.first :
        ]

    def entrywise(self, function: Callable[[Array], Array]) -> "Codes":
        values = function(np.asarray(self.values))
        return self._with(self.codes, values if np.ndim(values) else float(values))

    def stored(self) -> sparse.csr_array:
        held = self.codes >= self.first
        values = np.broadcast_to(self.values, held.shape)[held]
        starts = np.concatenate([[0], np.cumsum(held)])
        return sparse.csr_array((values, self.codes[held] - self.first, starts), self.shape)

    def dense(self) -> Array:
        return self.weighted(
            (self.codes == np.arange(self.first, self.first + self.width)[:, None]) * 1.0
        ).T
