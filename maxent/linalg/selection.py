"""Exact weighted medians of columns in many parts, by narrowing a histogram."""

import numpy as np
from scipy import sparse

from maxent.linalg.matrix import Array, row_blocks
from maxent.linalg.rows import Rows, Weighted
from maxent.linalg.threads import total

_CELLS = 1 << 17
_MOST_BINS = 4096
# The lower median is reached at half the weight, whatever the rounding of the sums.
HALF = 0.5 - 1e-12
_TOP = np.uint64(1 << 63)


def _ranks(values: Array) -> Array:
    """Unsigned integers in the order of the floats, so that a range always halves."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(bits & _TOP, ~bits, bits | _TOP)


def _merge(left: Array, right: Array) -> Array:
    return np.array([left[0] + right[0], *np.minimum(left[1:], right[1:])])


def _histogram(part: Weighted, centre: Array | None, ends: Array) -> Array:
    """By column and bin between `ends`: the weight, the least value, and minus the greatest."""
    matrix = part.matrix
    weights = part.weights
    width = matrix.shape[1]
    low = _ranks(ends[0])
    bins = max(min(_CELLS // width, _MOST_BINS), 4)
    step = (_ranks(ends[1]) - low) // np.uint64(bins) + np.uint64(1)

    def count(cut: slice) -> Array:
        held = sparse.coo_array(matrix.take(cut).load().stored())
        shares = weights[cut]
        # The zeros of a column count as one entry.
        zeros = np.flatnonzero(np.bincount(held.col, minlength=width) < len(shares))
        rest = shares.sum() - np.bincount(held.col, shares[held.row], width)[zeros]
        columns = np.append(held.col, zeros)
        amounts = np.append(shares[held.row], rest)
        values = np.append(held.data, np.zeros(len(zeros)))
        values = values if centre is None else np.abs(values - centre[columns])
        inside = (ends[0, columns] <= values) & (values <= ends[1, columns])
        columns = columns[inside]
        values = values[inside]
        cells = columns * bins + ((_ranks(values) - low[columns]) // step[columns]).astype(np.intp)
        figures = np.full((3, width * bins), np.inf)
        figures[0] = np.bincount(cells, amounts[inside], width * bins)
        np.minimum.at(figures[1], cells, values)
        np.minimum.at(figures[2], cells, -values)
        return figures.reshape(3, width, bins)

    return total(count, row_blocks(matrix), _merge)


def medians(rows: Rows[Weighted], width: int, centre: Array | None = None) -> Array:
    """The lower median of each column or, given a centre, of its nonzero distances from that.

    It is infinite where there are no such values.
    """
    most = np.finfo(float).max
    least = -most if centre is None else np.finfo(float).smallest_subnormal
    ends = np.array([[least] * width, [most] * width])
    each = np.arange(width)
    wanted = None
    while (ends[0] < ends[1]).any():
        amounts, lows, highs = rows.reduce(_histogram, centre, ends, combine=_merge)
        below = np.cumsum(amounts, axis=1)
        wanted = below[:, -1] * HALF if wanted is None else wanted
        reached = (below >= np.minimum(wanted, below[:, -1])[:, None]) & (lows < np.inf)
        chosen = reached.argmax(axis=1)
        wanted = wanted - (below - amounts)[each, chosen]
        ends = np.array([lows[each, chosen], np.maximum(-highs, lows)[each, chosen]])
    return ends[0]
