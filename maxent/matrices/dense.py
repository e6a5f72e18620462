"""Rows held in a NumPy array or a memory map."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from maxent.matrices.matrix import Array, Index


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
        return Dense(self.data[rows])

    def load(self) -> "Dense":
        return self if self.data.dtype == np.float64 else Dense(self.data.astype(float))

    def times(self, coefficients: Array) -> Array:
        return coefficients @ self.data.T

    def pull(self, weights: Array) -> Array:
        # `dot` releases the GIL for a small result, but copies a strided block; `@` does neither.
        return np.dot(weights, self.data) if self.data.flags.forc else weights @ self.data

    def gram(self, weights: Array, rough: bool = False) -> Array:
        data = self.data
        if rough:
            data, weights = data.astype(np.float32), weights.astype(np.float32)
        grams = np.empty((len(weights), data.shape[1], data.shape[1]))
        for gram, row_weights in zip(grams, weights, strict=True):
            if row_weights.min(initial=0) < 0:
                gram[...] = np.dot(data.T * row_weights, data)
            else:
                # NumPy spots the symmetric product, which halves the work.
                scaled = data.T * np.sqrt(row_weights)
                gram[...] = np.dot(scaled, scaled.T)
        return grams

    def entrywise(self, function: Callable[[Array], Array]) -> "Dense":
        return Dense(function(self.data))

    def stored(self) -> Array:
        return self.data
