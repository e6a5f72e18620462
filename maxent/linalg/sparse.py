"""Rows held in a SciPy CSR array."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from maxent.linalg.dense import Dense
from maxent.linalg.matrix import BLOCK_ENTRIES, Array, Index


def unchecked(kind: Any, shape: tuple[int, int], data: Array, indices: Array, indptr: Array) -> Any:
    """SciPy's constructor copies a view of less than half its base, as every block is."""
    wrapped = kind(shape)
    wrapped.data = data
    wrapped.indices = indices
    wrapped.indptr = indptr
    return wrapped


@dataclass(frozen=True)
class Sparse:
    """A CSR array with no duplicate entries."""

    data: Any
    is_sparse = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape

    @property
    def row_entries(self) -> float:
        return len(self.data.data) / max(self.shape[0], 1)

    def take(self, rows: Index) -> "Sparse":
        if not isinstance(rows, slice):
            return Sparse(self.data[rows])
        start, stop, _ = rows.indices(self.shape[0])
        indptr = self.data.indptr[start : stop + 1]
        held = slice(indptr[0], indptr[-1])
        parts = self.data.data[held], self.data.indices[held], indptr - indptr[0]
        return Sparse(unchecked(sparse.csr_array, (stop - start, self.shape[1]), *parts))

    def load(self) -> "Sparse":
        return self if self.data.dtype == np.float64 else self.entrywise(lambda x: x.astype(float))

    def matvec(self, coefficients: Array) -> Array:
        return np.ascontiguousarray((self.data @ coefficients.T).T)

    def rmatvec(self, weights: Array) -> Array:
        return (self._transposed @ weights.T).T

    def gram(self, weights: Array, rough: bool = False) -> Array:
        n, d = self.shape
        # Past a tenth full, BLAS on a few rows at a time beats the sparse product.
        if self.row_entries > d / 10:
            step = max(BLOCK_ENTRIES // d, d)
            cuts = [slice(start, start + step) for start in range(0, n, step)]
            grams = (Dense(self.data[cut].toarray()).gram(weights[:, cut], rough) for cut in cuts)
            return sum(grams, np.zeros((len(weights), d, d)))
        counts = np.diff(self.data.indptr)
        by_column = self._transposed.tocsr()
        scaled = (self.entrywise(np.repeat(row, counts).__mul__).data for row in weights)
        return np.array([(by_column @ rows).toarray() for rows in scaled])

    def entrywise(self, function: Callable[[Array], Array]) -> "Sparse":
        parts = function(self.data.data), self.data.indices, self.data.indptr
        return Sparse(unchecked(sparse.csr_array, self.shape, *parts))

    def stored(self) -> Any:
        return self.data

    @cached_property
    def _transposed(self) -> Any:
        parts = self.data.data, self.data.indices, self.data.indptr
        return unchecked(sparse.csc_array, self.shape[::-1], *parts)
