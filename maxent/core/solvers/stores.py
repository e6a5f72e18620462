"""Hold a matrix for a lasso path, which often takes a few columns and often checks them all."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from maxent.linalg import (
    Array,
    Centred,
    Dense,
    Matrix,
    Sparse,
    View,
    WithIntercept,
    as_dense,
    collect,
    is_small,
    row_blocks,
    total,
)
from maxent.linalg.matrix import Index

# A copy of more than this share of the dense columns saves too little of a pass.
_COPIED_SHARE = 0.6
# One of up to this share is kept until the next is made from it.
_KEPT_SHARE = 0.3
# A pass takes so many scores at a time, which stay in the cache.
_PIECE_SCORES = 1 << 17
# Sparse rows are cut for the threads if they have so many entries.
_SHARED_ENTRIES = 1 << 17
# A band of them has at least so many entries for each column, since it returns a sum for each.
_ENTRIES_PER_SUM = 8
# A column with entries in more than this share of the rows is made dense for a Hessian.
_COMMON_SHARE = 0.05
# A matrix with more entries than this may lie on a disk, and gets no single-precision copy.
_MOST_SINGLE_ENTRIES = 1 << 27
# Nor does one with fewer columns than this, since most of them are soon working ones.
_LEAST_SINGLE_COLUMNS = 256
# A product in single precision has at most so many rows, since its error may grow with them.
_SINGLE_ROWS = 2048
# The threads share it out in parts of so many entries.
_SINGLE_ENTRIES = 1 << 20
_SINGLE_EPS = float(np.finfo(np.float32).eps)


class Selection(NamedTuple):
    """Some of a store's columns, in pieces."""

    columns: Array
    cuts: list[slice]
    pieces: list[Matrix]


class Store(Protocol):
    def select(self, columns: Array) -> Selection:
        """At least these columns, which ascend and include any intercept."""

    def sums(self, cuts: list[slice], slopes: Callable[[int], Array]) -> tuple[Array, Array]:
        """Σ slope·x in every column, and a bound for each column on the error of its sums.

        `slopes` gives a stack for each piece of a selection, by its number.
        """


def _even_cuts(length: int, most: float) -> list[slice]:
    count = int(-(-length // most))
    count = min(count + count % 2, length) if count > 1 else 1
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def _beside_intercept(matrix: Matrix) -> tuple[int, Matrix]:
    """How many unstored columns of ones come first, and the rest."""
    return (1, matrix.source) if isinstance(matrix, WithIntercept) else (0, matrix)


def _columns_of(matrix: Matrix, columns: Array) -> Matrix:
    """A view that takes the columns before it shifts them."""
    if isinstance(matrix, Centred):
        return Centred(_columns_of(matrix.source, columns), matrix.shift[columns])
    if isinstance(matrix, View) and matrix.columns is None:
        shift, factor = (
            None if by is None else by[columns] for by in (matrix.shift, matrix.factor)
        )
        return replace(
            matrix, source=_columns_of(matrix.source, columns), shift=shift, factor=factor
        )
    return View(matrix, columns=columns)


class DenseStore:
    """Working columns are copied, and the check reads a copy in single precision."""

    def __init__(self, matrix: Matrix, scores: int) -> None:
        self._matrix = matrix
        self._first, self._source = _beside_intercept(matrix)
        self._most_rows = _PIECE_SCORES // scores + 1
        self._kept: tuple[Array, Array] | None = None

    def select(self, columns: Array) -> Selection:
        matrix = self._matrix
        rows, count = matrix.shape
        most = self._most_rows
        if len(columns) > _COPIED_SHARE * count:
            columns = np.arange(count)
            self._kept = None
        else:
            matrix = Dense(self._copy(columns).T)
            most = min(most, _SINGLE_ROWS)
        cuts = _even_cuts(rows, min(most, rows // len(row_blocks(matrix)) + 1))
        return Selection(columns, cuts, [matrix.take(cut) for cut in cuts])

    def _copy(self, columns: Array) -> Array:
        """With a row for each column. Few are read from the matrix, where they lie scattered."""
        rows, count = self._matrix.shape
        if self._kept is None:
            copy = np.empty((len(columns), rows))
            copy[: self._first] = 1
            new = np.arange(self._first, len(columns))
        else:
            known, earlier = self._kept
            places = np.minimum(np.searchsorted(known, columns), len(known) - 1)
            copy = earlier.take(places, axis=0)
            new = np.flatnonzero(known[places] != columns)
        self._kept = (columns, copy) if len(columns) <= _KEPT_SHARE * count else None
        view = _columns_of(self._source, columns[new] - self._first)

        def fill(cut: slice) -> None:
            copy[new, cut] = as_dense(view.take(cut).load().stored()).T

        if len(new):
            collect(fill, row_blocks(view))
        return copy

    @cached_property
    def _single(self) -> tuple[Array, Array] | None:
        """The copy, if it would be half the size of the input, and the length of each column."""
        origin = matrix = self._matrix
        while isinstance(origin, WithIntercept | Centred | View):
            origin = origin.source
        if not (isinstance(origin, Dense) and origin.data.dtype == np.float64):
            return None
        rows, count = matrix.shape
        if is_small(matrix) or count < _LEAST_SINGLE_COLUMNS or rows * count > _MOST_SINGLE_ENTRIES:
            return None
        copy = np.empty(matrix.shape, np.float32, "F" if np.isfortran(origin.data) else "C")
        copy[:, : self._first] = 1

        def fill(cut: slice) -> Array:
            part = copy[cut]
            part[:, self._first :] = self._source.take(cut).load().stored()
            return np.asarray(np.einsum("ij,ij->j", part, part), float)

        lengths = np.sqrt(total(fill, row_blocks(matrix)))
        return (copy, lengths) if np.isfinite(lengths).all() else None

    def sums(self, cuts: list[slice], slopes: Callable[[int], Array]) -> tuple[Array, Array]:
        count = self._matrix.shape[1]
        if self._single is None:
            sums = total(lambda i: self._double_sums(cuts[i], slopes(i)), range(len(cuts)))
            return sums, np.zeros(count)
        copy, lengths = self._single

        def single_sums(number: int) -> tuple[Array, Array]:
            piece = copy[cuts[number]]
            exact = slopes(number)
            stack = exact.astype(np.float32)
            sums = np.empty((len(stack), count), np.float32)
            parts = _even_cuts(count, _SINGLE_ENTRIES // len(piece) + 1)
            collect(lambda part: np.matmul(stack, piece[:, part], out=sums[:, part]), parts)
            return sums, np.vecdot(exact, exact)

        sums, squares = total(single_sums, range(len(cuts)))
        # Each rounding errs by at most half of eps times Σ|slope·x|, in whatever order the terms
        # are added. That is at most the product of their lengths, whose own error has the rest.
        roundings = 2 + max(cut.stop - cut.start for cut in cuts) + len(cuts)
        return sums, roundings * _SINGLE_EPS * np.sqrt(squares.max()) * lengths

    def _double_sums(self, cut: slice, slopes: Array) -> Array:
        piece = self._matrix.take(cut)
        blocks = row_blocks(piece, len(slopes))
        return total(lambda rows: piece.take(rows).load().rmatvec(slopes[:, rows]), blocks)


@dataclass(frozen=True)
class _Band:
    """Rows in a CSC array."""

    data: sparse.csc_array
    is_sparse = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape

    @property
    def row_entries(self) -> float:
        return len(self.data.data) / self.shape[0]

    def take(self, rows: Index) -> Sparse:
        return self._by_row.take(rows)

    def load(self) -> "_Band":
        return self

    def matvec(self, coefficients: Array) -> Array:
        return np.ascontiguousarray((self.data @ coefficients.T).T)

    def rmatvec(self, weights: Array) -> Array:
        return np.ascontiguousarray((self._transposed @ weights.T).T)

    def gram(self, weights: Array, rough: bool = False) -> Array:
        return np.array([self._gram(np.sqrt(row), rough) for row in weights])

    def _gram(self, roots: Array, rough: bool) -> Array:
        """A few columns may hold most of the entries, as common words do."""
        data = self.data
        rows, count = data.shape
        entries = (data.data * roots[data.indices]).astype(np.float32 if rough else float)
        scaled = sparse.csc_array((entries, data.indices, data.indptr), data.shape)
        is_common = np.diff(data.indptr) > _COMMON_SHARE * rows
        common, rare = np.flatnonzero(is_common), np.flatnonzero(~is_common)
        dense = scaled[:, common].toarray("C")
        thin = scaled[:, rare].T
        gram = np.empty((count, count), entries.dtype)
        gram[common[:, None], common] = dense.T @ dense
        gram[rare[:, None], common] = gram[common, rare[:, None]] = thin @ dense
        gram[rare[:, None], rare] = (thin @ thin.T).toarray()
        return gram

    def entrywise(self, function: Callable[[Array], Array]) -> "_Band":
        parts = function(self.data.data), self.data.indices, self.data.indptr
        return _Band(sparse.csc_array(parts, self.shape))

    def stored(self) -> sparse.csc_array:
        return self.data

    @cached_property
    def _by_row(self) -> Sparse:
        return Sparse(self.data.tocsr())

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        return self.data.T


class SparseStore:
    """Some columns, stored by column in bands of rows, so that a few are quick to copy."""

    def __init__(self, matrix: Matrix, scores: int, columns: Array) -> None:
        rows = matrix.shape[0]
        first, source = _beside_intercept(matrix)
        most = _PIECE_SCORES // scores + 1
        if rows * matrix.row_entries > _SHARED_ENTRIES:
            most = min(most, rows // 2 + 1)
        self._cuts = _even_cuts(
            rows, max(most, _ENTRIES_PER_SUM * len(columns) / matrix.row_entries)
        )

        def band(cut: slice) -> _Band:
            stored = sparse.csc_array(source.take(cut).load().stored())[:, columns[first:] - first]
            if first:
                stored = sparse.hstack([sparse.csc_array(np.ones((stored.shape[0], 1))), stored])
            if stored.nnz <= np.iinfo(np.int32).max:
                stored.indices, stored.indptr = sparse.safely_cast_index_arrays(stored)
            return _Band(stored)

        self._bands = collect(band, self._cuts)

    def select(self, columns: Array) -> Selection:
        if len(columns) == self._bands[0].shape[1]:
            return Selection(columns, self._cuts, list(self._bands))
        return Selection(
            columns, self._cuts, [_Band(band.data[:, columns]) for band in self._bands]
        )

    def sums(self, cuts: list[slice], slopes: Callable[[int], Array]) -> tuple[Array, Array]:
        sums = total(lambda i: self._bands[i].rmatvec(slopes(i)), range(len(cuts)))
        return sums, np.zeros(sums.shape[1])
