"""Matrices derived from another, one block at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from maxent.linalg.codes import Codes
from maxent.linalg.dense import Dense
from maxent.linalg.matrix import Array, Index, Loaded, Matrix, as_dense, row_blocks
from maxent.linalg.piecewise import Piecewise
from maxent.linalg.sparse import Sparse
from maxent.linalg.stack import Stack
from maxent.linalg.threads import collect, total

# Below this many entries a copy costs less than the bookkeeping that avoids it.
SMALL_ENTRIES = 1 << 17
# A dense matrix of one block gains from a copy whose columns are contiguous.
SMALL_DENSE_ENTRIES = 3 * SMALL_ENTRIES
# Chosen columns are copied if they are at most one in so many, or have at most so many entries.
_COPIED_SHARE = 5
_COPIED_ENTRIES = 32 * SMALL_ENTRIES


def wrap(stored: Any) -> Any:
    """A NumPy array or a SciPy sparse array as a matrix. A matrix is returned as it is."""
    if isinstance(stored, np.ndarray):
        return Dense(stored)
    return Sparse(sparse.csr_array(stored)) if sparse.issparse(stored) else stored


def _changed(loaded: Any, columns: Array | None, shift: Array | None, factor: Array | None) -> Any:
    if isinstance(loaded, Stack) and (columns is None or len(columns)):
        return _changed_parts(loaded, columns, shift, factor)
    shift = None if shift is None or not shift.any() else shift
    factor = None if factor is None or (factor == 1).all() else factor
    if columns is None and shift is None and factor is None:
        return loaded
    if isinstance(loaded, Piecewise):
        return loaded.changed(columns, shift, factor)
    return _changed_entries(loaded, columns, shift, factor)


def _changed_parts(
    stack: Stack, columns: Array | None, shift: Array | None, factor: Array | None
) -> Stack:
    parts = []
    for part, cut in zip(stack.parts, stack.cuts, strict=True):
        own: Index = cut if columns is None else (columns >= cut.start) & (columns < cut.stop)
        kept = None if columns is None else columns[own] - cut.start
        if kept is None or len(kept):
            own_shift = None if shift is None else shift[own]
            own_factor = None if factor is None else factor[own]
            parts.append(_changed(part, kept, own_shift, own_factor))
    return Stack(parts)


def _changed_entries(
    loaded: Any, columns: Array | None, shift: Array | None, factor: Array | None
) -> Any:
    data = loaded.stored()
    if columns is not None:
        is_plain = not loaded.is_sparse and data.flags.c_contiguous
        data = data.take(columns, axis=1) if is_plain else data[:, columns]
    if shift is not None:
        ones = np.ones((data.shape[0], 1))
        data = data - (sparse.kron(ones, shift[None], "csr") if loaded.is_sparse else shift)
    return wrap(data if factor is None else data * factor)


@dataclass(frozen=True, slots=True)
class _Derived:
    source: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape

    @property
    def row_entries(self) -> float:
        return self.source.row_entries

    @property
    def is_sparse(self) -> bool:
        return self.source.is_sparse


@dataclass(frozen=True, slots=True)
class View(_Derived):
    """(source[rows, columns] − shift)·factor, where None leaves a step out. Columns ascend."""

    rows: Array | None = None
    columns: Array | None = None
    shift: Array | None = None
    factor: Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        n, d = self.source.shape
        return (
            n if self.rows is None else len(self.rows),
            d if self.columns is None else len(self.columns),
        )

    def take(self, rows: Index) -> "View":
        if self.rows is None:
            return replace(self, source=self.source.take(rows))
        return replace(self, rows=self.rows[rows])

    def load(self) -> Loaded:
        source = self.source if self.rows is None else self.source.take(self.rows)
        return _changed(source.load(), self.columns, self.shift, self.factor)


@dataclass(frozen=True, slots=True)
class Centred(_Derived):
    """source − shift, where products apply the shift afterwards and so copy nothing.

    They lose the digits of shift over deviation, so a column that is very far needs a `View`.
    """

    shift: Array

    def take(self, rows: Index) -> "Centred":
        return Centred(self.source.take(rows), self.shift)

    def load(self) -> "Centred":
        return Centred(self.source.load(), self.shift)

    def _written_out(self) -> Any:
        return _changed(self.source, None, self.shift, None)

    def matvec(self, coefficients: Array) -> Array:
        scores = self.source.matvec(coefficients)
        scores -= (coefficients @ self.shift)[:, None]
        return scores

    def rmatvec(self, weights: Array) -> Array:
        return self.source.rmatvec(weights) - weights.sum(1, keepdims=True) * self.shift

    def gram(self, weights: Array, rough: bool = False) -> Array:
        return self._written_out().gram(weights, rough)

    def entrywise(self, function: Callable[[Array], Array]) -> Any:
        return self._written_out().entrywise(function)

    def stored(self) -> Any:
        return self._written_out().stored()


@dataclass(frozen=True, slots=True)
class WithIntercept(_Derived):
    """A column of ones, then the source's columns."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0], self.source.shape[1] + 1

    @property
    def row_entries(self) -> float:
        return self.source.row_entries + 1

    def take(self, rows: Index) -> "WithIntercept":
        return WithIntercept(self.source.take(rows))

    def load(self) -> "WithIntercept":
        loaded = self.source.load()
        return self if loaded is self.source else WithIntercept(loaded)

    def matvec(self, coefficients: Array) -> Array:
        scores = self.source.matvec(coefficients[:, 1:])
        scores += coefficients[:, :1]
        return scores

    def rmatvec(self, weights: Array) -> Array:
        return np.concatenate([weights.sum(1, keepdims=True), self.source.rmatvec(weights)], axis=1)

    def gram(self, weights: Array, rough: bool = False) -> Array:
        grams = np.empty((len(weights), self.shape[1], self.shape[1]))
        grams[:, 0] = grams[:, :, 0] = self.rmatvec(weights)
        grams[:, 1:, 1:] = self.source.gram(weights, rough)
        return grams

    def entrywise(self, function: Callable[[Array], Array]) -> "WithIntercept":
        """Apply a function that also maps 1 to 1."""
        return WithIntercept(self.source.entrywise(function))

    def stored(self) -> Any:
        if self.is_sparse:
            return sparse.hstack([np.ones((self.shape[0], 1)), self.source.stored()], "csr")
        stored = np.empty(self.shape, order="F")
        stored[:, 0] = 1
        stored[:, 1:] = self.source.stored()
        return stored


def gather(matrix: Matrix) -> Dense | Sparse:
    """Copy a matrix that is known to be small enough, with no larger copy on the way."""
    cuts = row_blocks(matrix)
    if len(cuts) == 1:
        return wrap(matrix.load().stored())
    if matrix.is_sparse:
        return wrap(
            sparse.vstack(
                collect(lambda c: sparse.csr_array(matrix.take(c).load().stored()), cuts), "csr"
            )
        )
    copy = np.empty(matrix.shape)
    collect(lambda cut: copy.__setitem__(cut, as_dense(matrix.take(cut).load().stored())), cuts)
    return Dense(copy)


def is_small(matrix: Matrix) -> bool:
    n, d = matrix.shape
    return n * d <= (SMALL_ENTRIES if matrix.is_sparse else SMALL_DENSE_ENTRIES)


def _densified(loaded: Any) -> Array:
    if isinstance(loaded, Stack):
        return np.concatenate([_densified(part).T for part in loaded.parts]).T
    return loaded.dense() if isinstance(loaded, Codes) else as_dense(loaded.stored())


def settle(matrix: Matrix) -> Matrix:
    """A small matrix as one plain array of contiguous columns; a large one as it is."""
    if not is_small(matrix):
        return matrix
    return Dense(np.asfortranarray(_densified(matrix.load())))


def select(matrix: Matrix, columns: Array) -> Matrix:
    """Some columns: a copy if that takes little memory, or else a view."""
    view = View(matrix, columns=columns)
    n, d = matrix.shape
    are_few = _COPIED_SHARE * len(columns) <= d or n * len(columns) <= _COPIED_ENTRIES
    cheap = matrix.is_sparse or are_few
    return gather(view) if cheap else view


def products(matrix: Matrix, coefficients: Array) -> Array:
    """(c, d) coefficients to (c, n) scores, block by block."""

    def score(cut: slice) -> Array:
        loaded: Loaded = matrix.take(cut).load()
        return loaded.matvec(coefficients)

    return np.concatenate(collect(score, row_blocks(matrix, len(coefficients))), axis=1)


def column_sums(matrix: Matrix, weights: Array, power: Any = None) -> Array:
    """Σ weight·x, or Σ weight·power(x), for (n,) or (c, n) weights, block by block."""
    stack = np.atleast_2d(weights)

    def sums(cut: slice) -> Array:
        rows = matrix.take(cut).load()
        return (rows if power is None else rows.entrywise(power)).rmatvec(stack[:, cut])

    return total(sums, row_blocks(matrix, len(stack))).reshape(*weights.shape[:-1], -1)


def moments(matrix: Matrix, weights: Array, rough: bool = False) -> tuple[Array, Array]:
    """Σ weight·x and Σ weight·x·xᵀ, block by block."""

    def sums(cut: slice) -> tuple[Array, Array]:
        rows = matrix.take(cut).load()
        shares = weights[None, cut]
        return rows.rmatvec(shares)[0], rows.gram(shares, rough)[0]

    return total(sums, row_blocks(matrix, sums=matrix.shape[1]))
