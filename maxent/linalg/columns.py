"""The location and size of each column, which make tolerances free of units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maxent.linalg.fetch import sample_rows
from maxent.linalg.lazy import is_lazy, summed
from maxent.linalg.matrix import Array, Matrix, as_dense, row_blocks
from maxent.linalg.threads import total
from maxent.linalg.views import View, column_sums

# A column this many standard deviations from zero loses digits in products unless it is shifted.
_FAR = 30
# Outside 1/_EXTREME to _EXTREME, squares leave the range of single precision.
_EXTREME = 1e12
_SAMPLE_SHARE, _SAMPLE_ROWS = 64, 1024
_MOST_LAZY_ROWS = 8192


class NonFiniteError(ValueError):
    """A pass met NaN or infinity. Callers catch this to name the entry in the user's terms."""

    def __init__(
        self, message: str = "The features hold NaN or infinity, or are too large to add up."
    ) -> None:
        super().__init__(message)


def require_finite(values: Array) -> Array:
    if not np.isfinite(values).all():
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
        if (
            1 / _EXTREME
            <= self.deviation.min(initial=1)
            <= self.deviation.max(initial=1)
            <= _EXTREME
        ):
            return np.ones(len(self.mean))
        size = np.where(self.deviation > 0, self.deviation, np.abs(self.mean))
        extreme = (size > _EXTREME) | (size < 1 / _EXTREME)
        return _reciprocal_power(size * extreme)


def _reciprocal_power(size: Array) -> Array:
    return np.ldexp(1.0, -np.maximum(np.frexp(size)[1], -1000))


@summed()
def _moments(matrix: Matrix, shares: Array) -> Array:
    """The weighted means of x, |x| and x²."""

    def sums(cut: slice) -> Array:
        rows, weights = matrix.take(cut).load(), shares[None, cut]
        powers = rows, rows.entrywise(np.abs), rows.entrywise(np.square)
        return np.concatenate([power.rmatvec(weights) for power in powers])

    moments = total(sums, row_blocks(matrix))
    require_finite(moments[1])
    return moments


@summed(lambda first, _: first)
def _first_row(matrix: Matrix) -> Array:
    return as_dense(matrix.take(slice(0, 1)).load().stored())[0]


def describe(matrix: Matrix, shares: Array, exact: bool = False) -> Columns:
    """Describe the columns under positive row weights that sum to 1."""
    n = matrix.shape[0]
    stride = 1 if exact or matrix.is_sparse else min(_SAMPLE_SHARE, n // _SAMPLE_ROWS)
    sample, sample_shares, seen = matrix, shares, 1.0
    if stride > 1:
        count = min(n // stride, _MOST_LAZY_ROWS) if is_lazy(matrix) else n // stride
        sample, sample_shares = sample_rows([matrix, shares], count)
        sample_shares = sample_shares / (seen := sample_shares.sum())
    mean, size, square = _moments(sample, sample_shares)
    variance = square - mean * mean
    deviation = np.sqrt(np.maximum(variance, 0))
    least, typical = deviation * seen**0.5, square / np.maximum(size, 1e-300)
    if stride > 1 and shares.max() * n < 2:
        # No standard deviation is below its mean absolute deviation, which a sample estimates
        # to within a thirtieth of it, however heavy the tails.
        absolute = column_sums(View(sample, shift=mean), sample_shares, np.abs)
        least = np.maximum(least, 0.85 * absolute)

    # Constant in the sample, far from zero, or beyond the range of squares: measure those again.
    sound = (variance > 1e-6 * square) & (size > 1e-100) & (size < 1e100)
    doubtful = np.flatnonzero(~sound if stride > 1 else ~sound & (size > 0))
    if len(doubtful):
        first = _first_row(matrix)[doubtful]
        factor = _reciprocal_power(size[doubtful])
        near, size, square = _moments(View(matrix, None, doubtful, first, factor), shares)
        mean[doubtful] = first + near / factor
        spread = np.sqrt(np.maximum(square - near * near, 1e-16 * square)) / factor
        deviation[doubtful] = least[doubtful] = spread
        typical[doubtful] = square / np.maximum(size, 1e-300) / factor
    return Columns(mean, deviation, least, typical)
