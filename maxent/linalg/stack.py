"""Matrices side by side."""

from collections.abc import Callable, Sequence
from itertools import accumulate, combinations, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from maxent.linalg.codes import Codes
from maxent.linalg.dense import Dense
from maxent.linalg.matrix import Array, Index, as_dense
from maxent.linalg.piecewise import Piecewise


class Stack:
    """Each part keeps its own storage, so numbers stay dense beside codes."""

    def __init__(self, parts: Sequence[Any]) -> None:
        self.parts = parts
        edges = list(accumulate((part.shape[1] for part in parts), initial=0))
        self.cuts = [slice(*edge) for edge in pairwise(edges)]
        self.shape = parts[0].shape[0], edges[-1]
        self.is_sparse = 2 * sum(part.shape[1] for part in parts if part.is_sparse) > edges[-1]

    @property
    def row_entries(self) -> float:
        return sum(part.row_entries for part in self.parts)

    def take(self, rows: Index) -> "Stack":
        return Stack([part.take(rows) for part in self.parts])

    def load(self) -> "Stack":
        return Stack([part.load() for part in self.parts])

    def matvec(self, coefficients: Array) -> Array:
        scores = self.parts[0].matvec(coefficients[:, self.cuts[0]])
        for part, cut in zip(self.parts[1:], self.cuts[1:], strict=True):
            scores += part.matvec(coefficients[:, cut])
        return scores

    def rmatvec(self, weights: Array) -> Array:
        return np.concatenate([part.rmatvec(weights) for part in self.parts], axis=1)

    def gram(self, weights: Array, rough: bool = False) -> Array:
        grams = np.empty((len(weights), self.shape[1], self.shape[1]))
        placed = list(zip(self.parts, self.cuts, strict=True))
        for part, cut in placed:
            grams[:, cut, cut] = part.gram(weights, rough)
        for (left, rows), (right, columns) in combinations(placed, 2):
            grams[:, rows, columns] = block = cross(left, right, weights)
            grams[:, columns, rows] = block.transpose(0, 2, 1)
        return grams

    def entrywise(self, function: Callable[[Array], Array]) -> "Stack":
        return Stack([part.entrywise(function) for part in self.parts])

    def stored(self) -> Any:
        if not self.is_sparse:
            return np.hstack([as_dense(part.stored()) for part in self.parts])
        return sparse.hstack([sparse.csr_array(part.stored()) for part in self.parts], "csr")


def cross(left: Any, right: Any, weights: Array) -> Array:
    if isinstance(right, Piecewise):
        right = Dense(right.stored())
    if not left.is_sparse:
        return np.array([right.rmatvec(left.stored().T * row) for row in weights])
    if not right.is_sparse:
        return cross(right, left, weights).transpose(0, 2, 1)
    if isinstance(left, Codes) and isinstance(right, Codes):
        return left.cross(right, weights)
    first = left.stored().T.tocsr()
    second = right.stored()
    return np.array([(first @ (second * row[:, None])).toarray() for row in weights])
