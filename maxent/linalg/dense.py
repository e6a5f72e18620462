"""Rows held in a NumPy array or a memory map."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from maxent.linalg.matrix import Array, Index

_STREAMS = 8
# Short rows come from memory a third faster when several stretches are read at once. That pays at
# these widths, and past so many rows.
_STREAMED_WIDTHS = range(40, 301)
_STREAMED_ROWS = 1000
# A product of matrices first copies the data into panels. Past so many entries, that takes longer
# than reading them again for each of a few vectors.
_UNPACKED_ENTRIES = 20_000
_FEW_VECTORS = 3
# A Gram matrix scales so many entries at a time. They stay in the cache, and need no new pages of
# memory. But each stretch has so many rows for each column, since each returns a whole matrix.
_GRAM_ENTRIES = 1 << 16
_GRAM_ROWS_PER_COLUMN = 8


@dataclass(frozen=True, slots=True)
class Dense:
    """A two-dimensional array of any real type, in any memory order."""

    data: Array
    is_sparse = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape

    @property
    def row_entries(self) -> float:
        return self.data.shape[1]

    def take(self, rows: Index) -> "Dense":
        if isinstance(rows, slice) or not (
            self.data.flags.c_contiguous and self.data.flags.aligned
        ):
            return Dense(self.data[rows])
        return Dense(self.data.take(rows, axis=0))

    def load(self) -> "Dense":
        # BLAS cannot read unaligned numbers, as a memory map with an odd offset has.
        is_ready = self.data.dtype == np.float64 and self.data.flags.aligned
        return self if is_ready else Dense(self.data.astype(float))

    # `dot` releases the GIL however small its result is, but copies a strided block; `@` does
    # neither.
    def matvec(self, coefficients: Array) -> Array:
        data = self.data
        if not data.flags.forc:
            return coefficients @ data.T
        n, d = data.shape
        is_streamed = d in _STREAMED_WIDTHS and n > _STREAMED_ROWS and data.flags.c_contiguous
        if len(coefficients) > 1 or not is_streamed:
            return _times(coefficients, data.T)
        scores = np.empty((1, n))
        whole = n - n % _STREAMS
        stretches = data[:whole].reshape(_STREAMS, -1, d).transpose(1, 0, 2)
        np.matmul(stretches, coefficients[0], out=scores[0, :whole].reshape(_STREAMS, -1).T)
        scores[0, whole:] = data[whole:] @ coefficients[0]
        return scores

    def rmatvec(self, weights: Array) -> Array:
        return _times(weights, self.data) if self.data.flags.forc else weights @ self.data

    def gram(self, weights: Array, rough: bool = False) -> Array:
        n, d = self.data.shape
        step = max(_GRAM_ENTRIES // max(d, 1), _GRAM_ROWS_PER_COLUMN * d)
        if n <= step:
            return _gram(self.data, weights, rough)
        grams = _gram(self.data[:step], weights[:, :step], rough)
        for start in range(step, n, step):
            cut = slice(start, start + step)
            grams += _gram(self.data[cut], weights[:, cut], rough)
        return grams

    def entrywise(self, function: Callable[[Array], Array]) -> "Dense":
        return Dense(function(self.data))

    def stored(self) -> Array:
        return self.data


def _times(vectors: Array, data: Array) -> Array:
    if 1 < len(vectors) <= _FEW_VECTORS and data.size > _UNPACKED_ENTRIES:
        return np.array([vector.dot(data) for vector in vectors])
    return vectors.dot(data)


def _gram(data: Array, weights: Array, rough: bool) -> Array:
    if rough:
        data = data.astype(np.float32)
        weights = weights.astype(np.float32)
    if len(weights) == 1 and not np.count_nonzero(weights < 0):
        # NumPy spots the symmetric product, which halves the work.
        scaled = data.T * np.sqrt(weights)
        return scaled.dot(scaled.T)[None].astype(float, copy=False)
    columns = np.ascontiguousarray(data.T)
    return np.array([(columns * row).dot(columns.T) for row in weights], float)
