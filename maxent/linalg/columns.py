"""The location and size of each column, which make tolerances free of units."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maxent.linalg.matrix import EPS, TINY, Array, Matrix, as_dense, largest, row_blocks
from maxent.linalg.rows import Rows, Weighted
from maxent.linalg.threads import total
from maxent.linalg.views import View, column_sums

# A column this many standard deviations from zero loses digits in products unless it is shifted.
_FAR = 30
# Outside 1/_EXTREME to _EXTREME, squares leave the range of single precision.
_EXTREME = 1e12
# A sample holds at least this many rows, and at least one in so many.
_SAMPLE_ROWS = 1024
_SAMPLE_SHARE = 64
# Rows that are not in memory must travel, so their sample stops growing here.
_MOST_FETCHED_ROWS = 8192
# A sample's mean absolute deviation, times this, is safely below the whole column's.
_SAFE_SHARE = 0.85
# A variance below this share of the mean square has lost too many digits to cancellation.
_LEAST_VARIANCE_SHARE = 1e-6
# Squares of sizes between this and its reciprocal neither overflow nor underflow.
_SQUARABLE = 1e100
# The reciprocal of a smaller power of two would overflow.
_LEAST_EXPONENT = -1000


class NonFiniteError(ValueError):
    """A pass met NaN or infinity. Callers catch this to name the entry in the user's terms."""

    def __init__(
        self, message: str = "The features hold NaN or infinity, or are too large to add up."
    ) -> None:
        super().__init__(message)


def require_finite(values: Array) -> Array:
    is_finite = np.isfinite(values)
    if np.count_nonzero(is_finite) < is_finite.size:
        raise NonFiniteError
    return values


@dataclass(frozen=True)
class Columns:
    """One figure per column. On a tall dense matrix they come from a sample of the rows."""

    mean: Array
    deviation: Array
    """The standard deviation, which is 0 only if the whole column is constant."""
    least_deviation: Array
    """A safe lower bound on the standard deviation over all the rows."""
    typical: Array
    """The size of a typical nonzero entry."""

    @cached_property
    def far(self) -> Array:
        """Which columns lie so far from zero that they should be shifted."""
        return np.abs(self.mean) > _FAR * self.deviation

    def factor(self) -> Array:
        """Powers of two, so exact, that bring columns of extreme size near 1."""
        if largest(np.log(self.deviation + TINY)) <= math.log(_EXTREME):
            return np.ones(len(self.mean))
        size = np.where(self.deviation > 0, self.deviation, np.abs(self.mean))
        extreme = (size > _EXTREME) | (size < 1 / _EXTREME)
        return reciprocal_power(size * extreme)


def reciprocal_power(size: Array) -> Array:
    return np.ldexp(1.0, -np.maximum(np.frexp(size)[1], _LEAST_EXPONENT))


def _moments(part: Weighted) -> Array:
    """The weighted sums of x, |x| and x²."""

    def sums(cut: slice) -> Array:
        rows = part.matrix.take(cut).load()
        powers = rows, rows.entrywise(np.abs), rows.entrywise(np.square)
        return np.concatenate([power.rmatvec(part.weights[None, cut]) for power in powers])

    moments = total(sums, row_blocks(part.matrix))
    require_finite(moments[1])
    return moments


def _moments_about(part: Weighted, columns: Array, origin: Array, factor: Array) -> Array:
    return _moments(Weighted(View(part.matrix, None, columns, origin, factor), part.weights))


def _first_row(part: Weighted) -> Array:
    return as_dense(part.matrix.take(slice(0, 1)).load().stored())[0]


def _earlier(first: Array, second: Array) -> Array:
    return first


def _is_compact(matrix: Matrix) -> bool:
    """Whether most entries take no storage, so that a pass costs less than writing a sample."""
    return matrix.is_sparse or 2 * matrix.row_entries < matrix.shape[1]


def _dense_sample(rows: Rows[Weighted]) -> Weighted | None:
    """A sample, unless the rows are few, or so sparse that it would miss whole columns."""
    stride = min(_SAMPLE_SHARE, len(rows) // _SAMPLE_ROWS)
    if stride <= 1 or (rows.local is not None and _is_compact(rows.local.matrix)):
        return None
    count = len(rows) // stride
    sample = rows.sample(min(count, _MOST_FETCHED_ROWS) if rows.local is None else count)
    return None if sample.matrix.is_sparse else sample


def _least_deviation(sample: Weighted, population: int, mean: Array, deviation: Array) -> Array:
    seen = sample.weights.sum()
    least = deviation * seen**0.5
    has_its_due = seen * population > _SAFE_SHARE * len(sample)
    if not (has_its_due and sample.weights.max() * population < 2):
        return least
    # No standard deviation is below its mean absolute deviation, which a sample of evenly
    # weighted rows estimates to within a thirtieth of it, however heavy the tails.
    absolute = column_sums(View(sample.matrix, shift=mean), sample.weights / seen, np.abs)
    return np.maximum(least, _SAFE_SHARE * absolute)


def describe(rows: Rows[Weighted], exact: bool = False) -> Columns:
    """Describe the columns under row weights that sum to 1."""
    sample = None if exact else _dense_sample(rows)
    if sample is None:
        mean, size, square = rows.reduce(_moments)
    else:
        mean, size, square = _moments(sample) / sample.weights.sum()
    variance = square - mean * mean
    deviation = np.sqrt(np.maximum(variance, 0))
    least = deviation if sample is None else _least_deviation(sample, len(rows), mean, deviation)
    typical = square / np.maximum(size, TINY)

    # Constant in the sample, far from zero, or beyond the range of squares: measure those again.
    is_sound = variance > _LEAST_VARIANCE_SHARE * square
    is_sound &= (size > 1 / _SQUARABLE) & (size < _SQUARABLE)
    doubtful = (~is_sound & (size > 0) if sample is None else ~is_sound).nonzero()[0]
    if len(doubtful):
        first = rows.reduce(_first_row, combine=_earlier)[doubtful]
        factor = reciprocal_power(size[doubtful])
        near, size, square = rows.reduce(_moments_about, doubtful, first, factor)
        mean[doubtful] = first + near / factor
        spread = np.sqrt(np.maximum(square - near * near, EPS / 2 * square)) / factor
        deviation[doubtful] = least[doubtful] = spread
        typical[doubtful] = square / np.maximum(size, TINY) / factor
    return Columns(mean, deviation, least, typical)
