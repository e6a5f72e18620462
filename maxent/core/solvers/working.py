"""A classifier's dual on some of its coordinates, at several β at once.

Each pass is then a product of matrices, which costs far less than a product for each β.
"""

from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import softmax
from maxent.core.dual import Dual, curvature_at
from maxent.core.solvers.stores import DenseStore, SparseStore, Store
from maxent.linalg import Array, WithIntercept, column_sums, largest, total

# Softmax needs no shift while the sum of its exponentials is between this and its reciprocal.
_LARGEST_SUM = 1e150
# A Hessian of more multiplications than this is summed in single precision.
_DEAR_HESSIAN = 2e6
# It stays so if it has more rows than this, and a diagonal between the next and its reciprocal.
_SINGLE_SIZE = 100
_SINGLE_RANGE = 1e15
# What is added to its diagonal, as a share, to outweigh its rounding and any repeated columns.
_SINGLE_DAMPING = 1e-5
_DOUBLE_DAMPING = 1e-9
# It is summed over so many entries at a time.
_HESSIAN_ENTRIES = 1 << 17


class Candidates(NamedTuple):
    """The columns of a dual that may be nonzero somewhere on a path."""

    dual: Dual
    columns: Array
    coordinates: Array
    """Those of the dual, for each class of each column. A working set's index counts in these."""
    store: Store

    @classmethod
    def of(cls, dual: Dual, least_slopes: Array, stacked: int) -> "Candidates":
        """Given the weakest lasso of each coordinate, and how many β a pass is likely to have."""
        matrix = dual.block.features.matrix
        width = dual.units.width
        count = matrix.shape[1]
        if not matrix.is_sparse:
            store = DenseStore(matrix, stacked * width)
            return cls(dual, np.arange(count), np.arange(dual.size), store)
        ceilings = _ceilings(dual.block, width)
        may_enter = ceilings >= least_slopes.reshape(width, count)
        # A working set is never empty.
        may_enter[0, ceilings[0].argmax()] = True
        columns = np.flatnonzero(may_enter.any(axis=0))
        coordinates = (columns + count * np.arange(width)[:, None]).ravel()
        return cls(dual, columns, coordinates, SparseStore(matrix, stacked * width, columns))


def _outcomes(block: Block, width: int) -> Array:
    """A row for each class that has coefficients."""
    return block.outcome[None] if width == 1 else block.outcome == np.arange(width)[:, None]


def _ceilings(block: Block, width: int) -> Array:
    """No gradient exceeds these, since p − y is ½ − y give or take ½."""
    matrix = block.features.matrix
    middles = column_sums(matrix, block.weights * (0.5 - _outcomes(block, width)))
    return np.abs(middles) + column_sums(matrix, block.weights / 2, np.abs)


class _Piece(NamedTuple):
    block: Block
    observed: Array
    """The weight of each class in each row."""

    def slopes(self, tables: Array) -> Array:
        """The derivative in each score: a row for each class of each (classes, columns) table."""
        count, width, _ = tables.shape
        slopes = self._logit_masses(tables) if width == 1 else self._softmax_masses(tables)
        slopes -= self.observed
        return slopes.reshape(count * width, -1)

    def _logit_masses(self, tables: Array) -> Array:
        block = self.block
        odds = block.features.matrix.load().matvec(-tables[:, 0])
        if block.offset is not None:
            odds -= block.offset
        np.exp(odds, out=odds)
        odds += 1
        return np.divide(block.weights, odds, out=odds)

    def _scores(self, tables: Array) -> Array:
        count, width, columns = tables.shape
        flat = self.block.features.matrix.load().matvec(tables.reshape(-1, columns))
        scores = flat.reshape(count, width, -1)
        return scores if self.block.offset is None else scores + self.block.offset

    def _softmax_masses(self, tables: Array) -> Array:
        masses = self._scores(tables)
        sums = np.exp(masses, out=masses).sum(axis=1, keepdims=True)
        if not 1 / _LARGEST_SUM < sums.min() <= sums.max() < _LARGEST_SUM:
            masses = self._scores(tables)
            softmax(masses.swapaxes(0, 1))
            sums[:] = 1
        masses *= np.divide(self.block.weights, sums, out=sums)
        return masses


def _by_column(loaded: Any, dtype: type) -> Array:
    """A dense copy of some rows, transposed."""
    if loaded.is_sparse:
        return loaded.entrywise(lambda entries: entries.astype(dtype)).stored().toarray().T
    first = int(isinstance(loaded, WithIntercept))
    stored = (loaded.source if first else loaded).stored().T
    copy: Array = np.empty_like(stored, dtype, shape=loaded.shape[::-1])
    copy[:first] = 1
    copy[first:] = stored
    return copy


class WorkingSet:
    """The logit, or a softmax with coefficients for every class, with other coordinates at 0.

    A stack of β or of gradients has a column for each of `index`, in its order.
    """

    def __init__(self, candidates: Candidates, index: Array) -> None:
        self._candidates = candidates
        self.index = index
        self.coordinates = candidates.coordinates[index]
        self.width = candidates.dual.units.width
        self.classes, places = np.divmod(index, len(candidates.columns))
        columns, self._cuts, matrices = candidates.store.select(np.unique(places))
        self.columns = candidates.columns[columns]
        self.places = np.searchsorted(columns, places)
        self.is_sparse = matrices[0].is_sparse
        self.row_entries = float(np.mean([matrix.row_entries for matrix in matrices]))
        self.cells = self.classes * len(columns) + self.places
        whole = candidates.dual.block
        self._pieces = []
        for cut, matrix in zip(self._cuts, matrices, strict=True):
            offset = None if whole.offset is None else whole.offset[..., cut]
            block = Block(whole.features.on(matrix), whole.weights[cut], whole.outcome[cut], offset)
            self._pieces.append(_Piece(block, block.weights * _outcomes(block, self.width)))

    def tables(self, betas: Array) -> Array:
        """Each β with a row for each class, and a column for each of `columns`."""
        tables = np.zeros((len(betas), self.width * len(self.columns)))
        tables[:, self.cells] = betas
        return tables.reshape(len(betas), self.width, len(self.columns))

    def gradients(self, betas: Array) -> Array:
        """Laid out like flattened `tables`, in which `cells` are the set's coordinates."""
        tables = self.tables(betas)

        def sums(piece: _Piece) -> Array:
            return piece.block.features.matrix.load().rmatvec(piece.slopes(tables))

        return total(sums, self._pieces).reshape(len(betas), -1)

    def whole_gradients(self, betas: Array) -> tuple[Array, Array]:
        """In every candidate coordinate, with a bound on the error of each."""
        tables = self.tables(betas)
        store = self._candidates.store
        sums, errors = store.sums(self._cuts, lambda number: self._pieces[number].slopes(tables))
        return sums.reshape(len(betas), -1), np.tile(errors, self.width)

    def power_sums(self, beta: Array) -> Array:
        """Σ curvature·x and Σ curvature·x² for each coordinate, as two rows."""
        flat = self.tables(beta[None]).ravel()

        def sums(piece: _Piece) -> Array:
            features = piece.block.features.load()
            curvature = curvature_at(piece.block, features, self._candidates.dual.cumulant, flat)
            return features.diagonal_sums(curvature, piece.block.weights)

        return total(sums, self._pieces).reshape(2, -1)[:, self.cells]

    def hessian_rows(self, beta: Array, ridge: Array, first: int = 0) -> Array:
        """The rows of a slightly damped Hessian plus a ridge, from one of them on."""
        dual = self._candidates.dual
        size = len(self.index)
        is_single = len(dual.block) * size**2 > _DEAR_HESSIAN
        flat = self.tables(beta[None]).ravel()
        products = self._sparse_products if self.is_sparse and self.width == 1 else self._products

        def sums(piece: _Piece) -> Array:
            block = piece.block
            curvature = curvature_at(block, block.features.load(), dual.cumulant, flat)
            return products(block, curvature, first, np.float32 if is_single else np.float64)

        hessian = total(sums, self._pieces, iadd)
        own = np.arange(size - first), np.arange(first, size)
        damping = _SINGLE_DAMPING if is_single else _DOUBLE_DAMPING
        diagonal = hessian[own].astype(float) * (1 + damping) + ridge[first:]
        if size <= _SINGLE_SIZE or not largest(np.log(diagonal)) < np.log(_SINGLE_RANGE):
            hessian = hessian.astype(float, copy=False)
        hessian[own] = diagonal
        return hessian

    def _sparse_products(self, block: Block, curvature: Array, first: int, dtype: type) -> Array:
        (gram,) = block.features.matrix.gram(curvature[None], dtype is np.float32)
        return gram[self.places[first:]].take(self.places, axis=1)

    def _products(self, block: Block, curvature: Array, first: int, dtype: type) -> Array:
        matrix = block.features.matrix
        size = len(self.index)
        is_in_order = np.array_equal(self.places, np.arange(len(self.columns)))
        step = max(_HESSIAN_ENTRIES // max(size, len(self.columns)), size // 2, 1)

        def sums(start: int) -> Array:
            cut = slice(start, min(start + step, len(block)))
            columns = _by_column((matrix if step >= len(block) else matrix.take(cut)).load(), dtype)
            columns = columns if is_in_order else columns[self.places]
            return self._covariances(columns, curvature[..., cut], block.weights[cut], first)

        return total(sums, range(0, len(block), step), iadd)

    def _covariances(self, columns: Array, curvature: Array, weights: Array, first: int) -> Array:
        """It overwrites the columns, of which there is a row for each coordinate."""
        if self.width == 1:
            columns *= np.sqrt(curvature).astype(columns.dtype)
            return columns[first:] @ columns.T
        roots = np.sqrt(weights)
        shares = curvature / weights
        columns = np.ascontiguousarray(columns)
        between = (shares * roots).astype(columns.dtype)[self.classes]
        between *= columns
        covariances = between[first:] @ between.T
        covariances *= -1
        deviations = (np.sqrt(shares * (1 - shares)) * roots).astype(columns.dtype)
        for label, deviation in enumerate(deviations):
            members = np.flatnonzero(self.classes == label)
            within = columns[members] * deviation
            skipped = np.searchsorted(members, first)
            covariances[np.ix_(members[skipped:] - first, members)] = within[skipped:] @ within.T
        return covariances
