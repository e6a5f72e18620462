"""Notice when the points or the features are no longer those of the fit."""

import copy
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.labels import as_index
from maxent.distributions.points import Points
from maxent.linalg import Array, Index, collect, parallel

# Odd, so that flipping one bit in every entry of a row still changes its sum.
_WIDTH = 509
_BLOCK_ENTRIES = 256 * _WIDTH
# One core cannot read memory as fast as it comes, so more entries than this are shared out.
_THREADED_ENTRIES = 1 << 21
_PROBED_POINTS = 2048
# Up to this many points, evaluating the features on all of them again takes under a millisecond.
_ALL_CHECKED = 65_536
# Ten times the rounding that a fit allows in a log probability.
_DRIFT = 1e-5


def sealed(points: Points) -> Points:
    """The points with a record of what they hold now. An earlier fit keeps its own record."""
    found = _fingerprint(points)
    if found != points.fingerprint:
        points = copy.copy(points)
        points.fingerprint = found
    return points


def checked(points: Points) -> Points:
    """Sealed points, if they are still what they were."""
    if _fingerprint(points) != points.fingerprint:
        raise ValueError(
            "The array behind the points or rows has changed since the fit. Fit again, and pass a "
            "copy if the array is to be reused."
        )
    return points


def _fingerprint(points: Points) -> int:
    """A checksum of any numbers that the points may share with an array of the caller's."""
    if not points.is_shared:
        return 0
    arrays = frames.plain_columns(points.data) if points.is_frame else [points.data]
    if sum(array.size for array in arrays) < _THREADED_ENTRIES:
        return hash(tuple(map(checksum, arrays)))
    with parallel():
        return hash(tuple(collect(checksum, arrays)))


class Borrowed:
    """The caller's arrays, dense or sparse, that a result goes on reading."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self._arrays = arrays
        self._checksums = self._read()

    def _read(self) -> list[int]:
        return [checksum(a.data if sparse.issparse(a) else a) for a in self._arrays]

    def require_unchanged(self) -> None:
        if self._read() != self._checksums:
            raise ValueError(
                "An array that was given as a feature has changed since the fit. Fit again, and "
                "pass a copy if the array is to be reused."
            )


def checksum(array: Array) -> int:
    """From the bits, summed along both sides of a grid: several times as fast as a hash."""
    crc = 0
    array = array.T if array.flags.f_contiguous else array
    step = max(_BLOCK_ENTRIES * len(array) // max(array.size, 1), 1)
    for start in range(0, len(array), step):
        bits = array[start : start + step].ravel().view(f"u{min(array.itemsize, 8)}")
        whole = len(bits) - len(bits) % _WIDTH
        grid = bits[:whole].reshape(-1, _WIDTH)
        sums = (grid.sum(axis=0), grid.sum(axis=1)) if whole else ()
        for part in *sums, bits[whole:]:
            crc = zlib.crc32(part.data, crc)
    return crc


def uneven_rows(count: int, most: int) -> Array:
    """Uneven and without the ends, so that their mean and their range are seldom the whole's."""
    places = np.linspace(0, 1, min(count + 1, most), endpoint=False) ** 2
    return np.minimum(1 + (count - 2) * places, count - 1).astype(np.intp)


class Probe:
    """Points of a support at which to see that the features are still those of the fit."""

    def __init__(self, support: Points, log_ratios: Array) -> None:
        self._support = support
        self._fitted = log_ratios
        self._rows = uneven_rows(len(support), _PROBED_POINTS)
        self._sample = Points(support.take(self._rows))

    def require_same_features(self, log_ratio: Callable[[Points], Array], x: Points) -> None:
        """Raise unless the features give the fit's values, and would in the company of `x`."""
        support = self._support

        def agrees(points: Points, rows: Index) -> bool:
            if points.is_frame and points.variables != x.variables:
                points = Points(frames.select(points.data, x.variables))
            return are_close(log_ratio(points), self._fitted[rows])

        try:
            is_pointwise = agrees(self._sample, self._rows)
        except (ValueError, TypeError):  # such as dummies that need every level to occur
            rolled = np.roll(np.arange(len(support)), 1)
            is_pointwise = agrees(Points(support.take(rolled)), rolled)
        if is_pointwise and len(support) > _ALL_CHECKED:
            return
        if not agrees(support, slice(None)):
            raise ValueError(
                "The features no longer give the values that they gave in the fit. Either a "
                "variable that one of them uses has changed, as in a loop, or x lacks a column. "
                "Bind such a variable, as in lambda x, c=c: x - c, and fit again."
            )
        if not is_pointwise and not are_same(x, support):
            raise ValueError(
                "A feature's value at a point depends on the other points, as that of "
                "x - x.mean() does, so it has no value at new ones. Work out such constants first."
            )


def are_close(found: Array, fitted: Array) -> bool:
    alive = np.isfinite(fitted)
    return bool((abs(found[alive] - fitted[alive]) <= _DRIFT * (1 + abs(fitted[alive]))).all())


def are_same(first: Points, second: Points) -> bool:
    """Whether these are the same points, in the same order."""
    if first.data is second.data:
        return True
    if len(first) != len(second) or set(first.variables) != set(second.variables):
        return False
    if first.level_names != second.level_names and set(first.level_names) == set(
        second.level_names
    ):
        return False
    pairs = ((first.labels(name), second.labels(name)) for name in first.variables)
    return all(as_index(mine).equals(as_index(theirs)) for mine, theirs in pairs)
