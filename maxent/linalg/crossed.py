"""The Gram matrix of some numbers beside large factors, held block by block.

A factor's own block is diagonal, and two factors meet in at most one entry for each row. So the
matrix takes no more room than the rows, and a product with it costs a fraction of a pass.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, combinations, pairwise

import numpy as np
from scipy import sparse

from maxent.linalg.codes import Codes
from maxent.linalg.dense import Dense
from maxent.linalg.matrix import Array, Loaded, Matrix, as_dense, row_blocks
from maxent.linalg.sparse import Sparse, unchecked
from maxent.linalg.stack import Stack
from maxent.linalg.threads import total
from maxent.linalg.views import WithIntercept

# The work grows as the square of each of these.
_MOST_FACTORS = 8
_MOST_NUMBERS = 500
# Other sparse columns count as numbers, and are made dense, so they may not be too empty.
_NUMBERS_PER_ENTRY = 8
# The rows that share a cell of two factors are merged, if there are so many to a cell.
_ROWS_PER_CELL = 3
# That is judged on one level in so many, a power of two.
_SAMPLED_LEVELS = 32
# BLAS multiplies this few rows by their transpose more slowly than by one of them at a time.
_FEW_NUMBERS = 8


def _levels(factor: Codes) -> int:
    return factor.first + factor.width


def _as_codes(part: Loaded) -> Loaded:
    """Dummies with a chosen reference come as a sparse matrix, with at most one entry a row."""
    if not isinstance(part, Sparse):
        return part
    counts = np.diff(part.data.indptr)
    if counts.max() > 1:
        return part
    codes = np.zeros(len(counts), np.intp)
    codes[counts > 0] = part.data.indices + 1
    if (part.data.data == 1).all():
        return Codes(codes, part.shape[1], 1)
    values = np.zeros(len(counts))
    values[counts > 0] = part.data.data
    return Codes(codes, part.shape[1], 1, values)


def _parts(matrix: Matrix) -> list[Loaded]:
    """Those beside any intercept, with their shifts written out."""
    source = matrix.source if isinstance(matrix, WithIntercept) else matrix
    loaded = source.load().entrywise(np.asarray)
    return list(loaded.parts) if isinstance(loaded, Stack) else [loaded]


def _gram(numbers: Array, weights: Array) -> Array:
    if not 0 < numbers.shape[1] <= _FEW_NUMBERS:
        return Dense(numbers).gram(weights[None])[0]
    return np.array([(column * weights) @ numbers for column in numbers.T])


class _Cells:
    """Where the rows lie in the table of two factors."""

    def __init__(self, left: Codes, right: Codes) -> None:
        self._factors = left, right
        shape = _levels(left), _levels(right)
        places = left.codes, right.codes
        self._cell: Array | None = None
        if _ROWS_PER_CELL * shape[0] * shape[1] <= len(left.codes):
            self._cell = left.codes * shape[1] + right.codes
            places = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
        elif self._are_few():
            import pandas as pd

            self._cell, keys = pd.factorize(left.codes * shape[1] + right.codes)
            places = np.divmod(keys, shape[1])
        # A product is bound by memory, so narrow indices make it a third faster.
        kind = sparse.get_index_dtype(maxval=max(shape))
        places = places[0].astype(kind), places[1].astype(kind)
        self._pattern = sparse.coo_array((np.empty(len(places[0])), places), shape)
        self._transposed = self._pattern.T

    def _are_few(self) -> bool:
        left, right = self._factors
        rows = np.flatnonzero(left.codes & (_SAMPLED_LEVELS - 1) == 1)
        keys = np.sort(left.codes[rows] * _levels(right) + right.codes[rows])
        return bool(_ROWS_PER_CELL * np.count_nonzero(np.diff(keys)) < len(keys))

    def table(self, weights: Array) -> "Table":
        left, right = self._factors
        entries = left.weighted(right.weighted(weights))
        if self._cell is not None:
            entries = np.bincount(self._cell, entries, self._pattern.nnz)
        # SciPy's constructor would check every index again.
        table = Table(copy(self._pattern), copy(self._transposed), self._cell is not None)
        table.forward.data = table.backward.data = entries
        return table


@dataclass(frozen=True)
class Table:
    """The block of two factors, and its transpose."""

    forward: sparse.coo_array
    backward: sparse.coo_array
    is_merged: bool
    """Whether each cell has one entry, and not one for each of its rows."""


class Crossed:
    """A matrix's columns, sorted into numbers and factors.

    Its own coordinates are the numbers, any intercept first, and then every level of each factor,
    from the largest factor down. So a reference level has a coordinate, but no column.
    """

    def __init__(self, parts: Sequence[Loaded], has_intercept: bool) -> None:
        whole = Stack(parts)
        self.has_intercept = has_intercept
        self.is_loosely_linked = False
        """Whether a solve has been slow, so that later ones should factor more at once."""
        self._cuts = row_blocks(whole)
        self._numbers = [part for part in whole.parts if not isinstance(part, Codes)]
        is_factor = [isinstance(part, Codes) for part in parts]
        order = sorted(np.flatnonzero(is_factor).tolist(), key=lambda i: -whole.parts[i].width)
        self.factors: list[Codes] = [whole.parts[i] for i in order]
        self.numbers = has_intercept + sum(part.shape[1] for part in self._numbers)
        edges = list(accumulate(map(_levels, self.factors), initial=self.numbers))
        self.spans = [slice(*edge) for edge in pairwise(edges)]
        self.size = edges[-1]
        places = np.full(whole.shape[1], -1)
        for position, span in zip(order, self.spans, strict=True):
            first = span.start + whole.parts[position].first
            places[whole.cuts[position]] = np.arange(first, span.stop)
        places[places < 0] = np.arange(has_intercept, self.numbers)
        self.places = np.append(0, places) if has_intercept else places
        """The coordinate of each column."""
        self._starts = np.arange(max(cut.stop - cut.start for cut in self._cuts) + 1)
        self._members = [self._members_of(cut) for cut in self._cuts]
        pairs = combinations(enumerate(self.factors), 2)
        self._cells = {(i, j): _Cells(left, right) for (i, left), (j, right) in pairs}

    @classmethod
    def of(cls, matrix: Matrix) -> "Crossed | None":
        """None unless most of the columns are those of a few factors."""
        if not matrix.is_sparse or matrix.row_entries > _MOST_NUMBERS + _MOST_FACTORS:
            return None
        # One row shows the storage, at no cost.
        first = _parts(matrix.take(slice(0, 1)))
        if len(first) == 1 and isinstance(first[0], Sparse) and matrix.row_entries > 2:
            return None
        whole = Stack([_as_codes(part) for part in _parts(matrix)])
        widths = [part.width for part in whole.parts if isinstance(part, Codes)]
        most_numbers = min(_MOST_NUMBERS, _NUMBERS_PER_ENTRY * matrix.row_entries)
        if not 0 < len(widths) <= _MOST_FACTORS or whole.shape[1] - sum(widths) > most_numbers:
            return None
        return cls(whole.parts, isinstance(matrix, WithIntercept))

    def placed(self, values: Array) -> Array:
        """A value for each column, in these coordinates."""
        own = np.zeros(self.size, values.dtype)
        own[self.places] = values
        return own

    def _members_of(self, cut: slice) -> list[sparse.csc_array]:
        """For each factor, the pattern of its levels by these rows."""
        shapes = [(_levels(factor), cut.stop - cut.start) for factor in self.factors]
        starts = self._starts[: cut.stop - cut.start + 1]
        return [
            unchecked(sparse.csc_array, shape, np.empty(0), factor.codes[cut], starts)
            for shape, factor in zip(shapes, self.factors, strict=True)
        ]

    def _sums(self, weights: Array, piece: int) -> tuple[Array, Array]:
        cut = self._cuts[piece]
        weights = weights[cut]
        first = int(self.has_intercept)
        blocks = [as_dense(part.take(cut).stored()) for part in self._numbers]
        numbers = (
            blocks[0] if len(blocks) == 1 else np.hstack([np.empty((len(weights), 0)), *blocks])
        )
        border = np.empty((self.numbers, self.size))
        border[first:, first : self.numbers] = _gram(numbers, weights)
        if first:
            border[0, 0] = weights.sum()
            border[0, 1 : self.numbers] = border[1:, 0] = weights @ numbers
        # With a row's numbers side by side, one visit to its level adds them all.
        by_row = np.empty((len(weights), self.numbers))
        by_row[:, :first] = 1
        by_row[:, first:] = numbers
        diagonal = np.zeros(self.size)
        for factor, span, pattern in zip(
            self.factors, self.spans, self._members[piece], strict=True
        ):
            own = Codes(factor.codes, _levels(factor), 0, factor.values).take(cut)
            weighted = own.weighted(weights)
            members = copy(pattern)
            members.data = weighted
            border[:, span] = (members @ by_row).T
            is_known = self.has_intercept and own.is_plain
            diagonal[span] = border[0, span] if is_known else own.rmatvec(weighted[None])[0]
        return border, diagonal

    def gram(self, weights: Array) -> "CrossedGram":
        """Σ weight·x·xᵀ."""
        border, diagonal = total(partial(self._sums, weights), range(len(self._cuts)))
        diagonal[: self.numbers] = border.diagonal()
        tables = {pair: cells.table(weights) for pair, cells in self._cells.items()}
        return CrossedGram(self, weights, border, diagonal, tables)


@dataclass(frozen=True)
class CrossedGram:
    """Its blocks are in the coordinates of `columns`."""

    columns: Crossed
    weights: Array
    border: Array
    """The rows of the numbers."""
    diagonal: Array
    tables: dict[tuple[int, int], Table]

    def matvec(self, vector: Array) -> Array:
        """The product with a value for each column of the matrix."""
        columns = self.columns
        own = columns.placed(vector)
        numbers = columns.numbers
        product = self.diagonal * own + own[:numbers] @ self.border
        product[:numbers] = self.border @ own
        for (i, j), table in self.tables.items():
            left, right = columns.spans[i], columns.spans[j]
            if own[numbers:].any():
                product[left] += table.forward @ own[right]
                product[right] += table.backward @ own[left]
        return product[columns.places]
