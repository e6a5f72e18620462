"""A scale for each column that ignores outliers, and is 1 for a dummy."""

import numpy as np
from scipy import sparse

from maxent.linalg.codes import Codes
from maxent.linalg.matrix import Array, Matrix, as_dense
from maxent.linalg.rows import Rows, Weighted
from maxent.linalg.selection import HALF, medians
from maxent.linalg.stack import Stack
from maxent.linalg.threads import collect
from maxent.linalg.views import View, gather

_BATCH_ENTRIES = 1 << 21
# A sparse column that is less full than this has the median 0.
_NEARLY_HALF = 0.499
# Counted from the top, with room for the rounding of a sum over all the columns.
_UPPER_HALF = 0.5 + 1e-9


def _select(part: Weighted, columns: Array) -> Weighted:
    return Weighted(View(part.matrix, columns=columns), part.weights)


def median_scales(rows: Rows[Weighted], columns: Array) -> Array:
    """The median of |x − median(x)| over the rows where that is not 0, or 1 if there are none.

    Medians are the lower weighted ones, so a weight acts like repeated rows.
    """
    if rows.local is not None:
        return _by_sorting(rows.local.matrix, rows.local.weights, columns)
    chosen = rows.map(_select, columns)
    scales = medians(chosen, len(columns), medians(chosen, len(columns)))
    return np.where(scales < np.inf, scales, 1.0)


def weighted_medians(rows: Rows[Weighted], width: int) -> Array:
    """The lower median of each column. Rows may have no weight."""
    if rows.local is None:
        return medians(rows, width)
    values = as_dense(rows.local.matrix.load().stored())
    return np.array([_median(column, rows.local.weights) for column in values.T])


def _by_sorting(matrix: Matrix, weights: Array, columns: Array) -> Array:
    uneven = weights if weights.min() < weights.max() else None
    scales = np.ones(len(columns))
    rest = np.arange(len(columns))
    if isinstance(matrix, Codes) and matrix.is_plain:
        return scales
    if isinstance(matrix, Stack):
        for part, cut in zip(matrix.parts, matrix.cuts, strict=True):
            if (own := (cut.start <= columns) & (columns < cut.stop)).any():
                scales[own] = _by_sorting(part, weights, columns[own] - cut.start)
        return scales
    if matrix.is_sparse:
        every = len(columns) == matrix.shape[1]
        stored = (matrix.load() if every else gather(View(matrix, columns=columns))).stored()
        # The chosen columns may all be numbers that are stored densely beside the codes.
        scales, filled = _sparse_scales(sparse.csr_array(stored), uneven)
        whole = len(weights) if uneven is None else weights.sum()
        rest = np.flatnonzero(filled >= _NEARLY_HALF * whole)

    def batch_scales(batch: Array) -> list[float]:
        values = as_dense(gather(View(matrix, columns=columns[batch])).stored())
        return [_scale(column, uneven) for column in values.T]

    if len(rest):
        batches = np.array_split(
            rest, min(len(rest), 1 + len(rest) * len(weights) // _BATCH_ENTRIES)
        )
        scales[rest] = np.concatenate(collect(batch_scales, batches))
    return scales


def _median(values: Array, weights: Array | None) -> float:
    if weights is None:
        return np.partition(values, (len(values) - 1) // 2)[(len(values) - 1) // 2]
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    return values[order[np.searchsorted(cumulative, cumulative[-1] * HALF)]]


def _scale(values: Array, weights: Array | None) -> float:
    distances = np.abs(values - _median(values, weights))
    if not (apart := distances > 0).any():
        return 1.0
    return _median(distances[apart], None if weights is None else weights[apart])


def _sparse_scales(stored: sparse.csr_array, weights: Array | None) -> tuple[Array, Array]:
    """The median nonzero |x| of each column, and the weight of its nonzero entries."""
    width = stored.shape[1]
    sizes = np.abs(stored.data)
    columns = stored.indices
    if weights is not None:
        weights = np.repeat(weights, np.diff(stored.indptr))
    if not (nonzero := sizes > 0).all():
        sizes = sizes[nonzero]
        columns = columns[nonzero]
        weights = None if weights is None else weights[nonzero]
    filled = np.bincount(columns, weights, width)
    if not len(sizes):
        return np.ones(width), filled
    # Counts and dummies mostly equal their least value, and then need no sort.
    least = sizes.min()
    at_least = (sizes == least) * (1 if weights is None else weights)
    is_open = np.bincount(columns, at_least, width) < filled * HALF
    scales = np.where(filled > 0, least, 1.0)
    entries = np.flatnonzero(is_open[columns])
    if len(entries):
        # Positive floats sort like their bits, so one sort orders by column and then by size.
        bits = np.uint64(int(width).bit_length())
        keys = columns[entries].astype(np.uint64) << (np.uint64(64) - bits)
        keys |= sizes[entries].view(np.uint64) >> (bits - np.uint64(1))
        amounts = filled[is_open]
        halfway = np.cumsum(amounts) - amounts * _UPPER_HALF
        if weights is None:
            keys.sort()
            middle = keys[halfway.astype(np.intp)]
            scales[is_open] = ((middle << bits) >> np.uint64(1)).view(float)
        else:
            order = entries[np.argsort(keys)]
            scales[is_open] = sizes[order[np.searchsorted(np.cumsum(weights[order]), halfway)]]
    return scales, filled
