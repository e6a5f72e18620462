"""A classifier's dual on some of its coordinates, at several β at once.

Each pass is then a product of matrices, which costs far less than a product for each β.
"""

from functools import cached_property
from typing import Any

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import softmax
from maxent.core.dual import Dual, curvature_at
from maxent.linalg import (
    Array,
    Centred,
    Matrix,
    View,
    WithIntercept,
    as_dense,
    gather,
    is_small,
    row_blocks,
    settle,
    total,
)

# A copy of more than this share of the columns saves too little of a pass.
_COPIED_SHARE = 0.6
# A pass takes so many scores at a time, which stay in the cache.
_PIECE_SCORES = 1 << 17
# A Hessian of more multiplications than this is summed in single precision.
_DEAR_HESSIAN = 2e6
# What is added to its diagonal, as a share, to outweigh its rounding and any repeated columns.
_SINGLE_DAMPING = 1e-5
_DOUBLE_DAMPING = 1e-9
# It is summed over so many entries at a time.
_HESSIAN_ENTRIES = 1 << 18


def _copy_columns(matrix: Matrix, columns: Array) -> Matrix:
    """An intercept must be among them. It and a shift stay unstored."""
    if isinstance(matrix, WithIntercept):
        return WithIntercept(_copy_columns(matrix.source, columns[1:] - 1))
    if isinstance(matrix, Centred):
        return Centred(_copy_columns(matrix.source, columns), matrix.shift[columns])
    return gather(View(matrix, columns=columns))


def _scaled(loaded: Any, scale: Array, dtype: type) -> Array:
    """A dense copy of some rows, with each column scaled."""
    copy: Array = np.empty(loaded.shape, dtype)
    first = int(isinstance(loaded, WithIntercept))
    copy[:, :first] = scale[:first]
    stored = as_dense((loaded.source if first else loaded).stored())
    np.multiply(stored, scale[first:], out=copy[:, first:], casting="same_kind")
    return copy


def _slopes(block: Block, tables: Array) -> Array:
    """The derivative in each score, with a row for each class of each (classes, columns) table."""
    count, width, columns = tables.shape
    matrix = block.features.matrix.load()
    if width == 1:
        odds = matrix.matvec(-tables[:, 0])
        if block.offset is not None:
            odds -= block.offset
        np.exp(odds, out=odds)
        odds += 1
        slopes = np.divide(block.weights, odds, out=odds)
        slopes -= block.weights * block.outcome
        return slopes
    scores = matrix.matvec(tables.reshape(-1, columns)).reshape(count, width, -1)
    if block.offset is not None:
        scores += block.offset
    softmax(scores.swapaxes(0, 1))
    scores -= block.outcome == np.arange(width)[:, None]
    scores *= block.weights
    return scores.reshape(count * width, -1)


class WorkingSet:
    """The logit, or a softmax with coefficients for every class, with other coordinates at 0.

    A stack of β or of gradients has a column for each of `index`, in its order.
    """

    def __init__(self, dual: Dual, index: Array, stacked: int) -> None:
        self.dual = dual
        self.index = index
        self.width = dual.units.width
        self._stacked = stacked
        block = dual.block
        matrix = block.features.matrix
        count = matrix.shape[1]
        self.classes, self.places = np.divmod(index, count)
        columns = np.unique(self.places)
        if len(columns) <= _COPIED_SHARE * count:
            matrix = _copy_columns(matrix, columns)
            self.places = np.searchsorted(columns, self.places)
            block = block.on(block.features.on(settle(matrix) if is_small(matrix) else matrix))
        self.block = block
        self.columns = matrix.shape[1]
        self._cells = self.classes * self.columns + self.places

    @cached_property
    def _pieces(self) -> list[Block]:
        rows = len(self.block)
        step = max(_PIECE_SCORES // (self._stacked * self.width), 1)
        cuts = row_blocks(self.block.features.matrix)
        if len(cuts) * step < rows:
            cuts = [slice(start, min(start + step, rows)) for start in range(0, rows, step)]
        return [self.block] if len(cuts) == 1 else [self.block.take(cut) for cut in cuts]

    def _tables(self, betas: Array) -> Array:
        tables = np.zeros((len(betas), self.width * self.columns))
        tables[:, self._cells] = betas
        return tables.reshape(len(betas), self.width, -1)

    def gradients(self, betas: Array) -> Array:
        tables = self._tables(betas)

        def sums(piece: Block) -> Array:
            return piece.features.matrix.load().rmatvec(_slopes(piece, tables))

        return total(sums, self._pieces).reshape(len(betas), -1)[:, self._cells]

    def whole_gradients(self, betas: Array) -> Array:
        """In every coordinate of the dual."""
        tables = self._tables(betas)
        whole = self.dual.block.features.matrix

        def sums(cut: slice) -> Array:
            return whole.take(cut).load().rmatvec(_slopes(self.block.take(cut), tables))

        cuts = row_blocks(whole, len(betas) * self.width, sums=32 * len(betas) * self.width)
        return total(sums, cuts).reshape(len(betas), -1)

    def power_sums(self, beta: Array) -> Array:
        """Σ curvature·x and Σ curvature·x² for each coordinate, as two rows."""
        flat = self._tables(beta[None]).ravel()

        def sums(piece: Block, features: Any) -> Array:
            curvature = curvature_at(piece, features, self.dual.cumulant, flat)
            return features.diagonal_sums(curvature, piece.weights)

        return self.block.total(sums).reshape(2, -1)[:, self._cells]

    def hessian_rows(self, beta: Array, first: int = 0) -> Array:
        """The rows of a slightly damped Hessian, from one of them on."""
        size = len(self.index)
        rows = len(self.block)
        is_single = rows * size**2 > _DEAR_HESSIAN
        flat = self._tables(beta[None]).ravel()
        spread = self.dual.scales.spread[self.index]
        scale = np.zeros(self.columns)
        scale[self.places] = 1 / spread
        is_in_order = np.array_equal(self.places, np.arange(self.columns))

        def products(start: int) -> Array:
            piece = self.block.take(slice(start, min(start + step, rows)))
            features = piece.features.load()
            curvature = curvature_at(piece, features, self.dual.cumulant, flat)
            columns = _scaled(features.matrix, scale, np.float32 if is_single else np.float64)
            columns = (columns if is_in_order else columns.take(self.places, axis=1)).T
            return self._covariances(columns, curvature, piece.weights, first)

        step = max(_HESSIAN_ENTRIES // max(size, self.columns), size // 2, 1)
        hessian = total(products, range(0, rows, step)) * spread[first:, None]
        hessian *= spread
        own = np.arange(size - first)
        hessian[own, own + first] *= 1 + (_SINGLE_DAMPING if is_single else _DOUBLE_DAMPING)
        return hessian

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
