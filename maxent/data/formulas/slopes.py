"""The derivative of a factor that is code, by differences, and the search for its jumps."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from maxent.data.formulas.transform import Transform, take
from maxent.linalg import Array

# Relative to the value or to the spread: central differences are then good to about nine digits.
_STEP = 1e-6
# A finite slope is the same over a step this much shorter. One across a jump or at a cusp grows.
_SHORTER = 100
_MOST_GROWTH = 1.2
# The search for a jump cuts each stretch into parts, and follows the one that is least like the
# others, down to a billionth of the stretch.
_STRETCHES = 256
_PARTS = 8
_ZOOMS = 10
# Relative to the factor's range. A smaller jump moves no probability visibly.
_SMALLEST_JUMP = 1e-6
# Relative to the factor's size: what a few operations may lose.
_ROUNDING = 1e-14


class NoSlopeError(ValueError):
    """The message is a short note on why."""


class Curve:
    """A numeric factor as a function of one of its columns, with the others as they are."""

    def __init__(self, transform: Transform, columns: Sequence[pd.Series], position: int) -> None:
        self._transform = transform
        self._columns = columns
        self._position = position
        self._x = columns[position].to_numpy(float)
        known = self._x[~np.isnan(self._x)]
        self._low = known.min()
        self._high = known.max()
        # Transforms such as the logarithm are steep near 0.
        spread = known.std() or 1.0
        is_near = (self._x > 0) & (self._x < spread) & (self._low >= 0)
        self._step = _STEP * np.where(is_near, self._x, spread)

    def _at(self, x: Array, rows: Array | None = None) -> Array:
        """Of shape (len(x), m). x stays in the range of the fit, where the code is defined."""
        columns = list(self._columns) if rows is None else take(self._columns, rows)
        columns[self._position] = pd.Series(self._inside(x))
        try:
            values = self._transform.evaluate(columns).data
            return np.asarray(values, float).reshape(len(x), -1)
        except ValueError as error:
            raise NoSlopeError("is not defined between the values") from error

    def _inside(self, x: Array) -> Array:
        return np.clip(x, self._low, self._high)

    def is_flat(self) -> bool:
        """Whether the factor changes by steps alone."""
        step = np.where(self._x + 3 * self._step > self._high, -self._step, self._step)
        try:
            near, middle, far = (self._at(self._x + count * step) for count in (1, 2, 3))
        except NoSlopeError:
            return True
        return bool(((near == middle) | (middle == far) | np.isnan(middle)).all())

    def slopes(self, values: Array) -> Array:
        """The derivative in each row, shaped like the values. At a kink, the mean of both sides."""
        centre = values.reshape(len(values), -1).astype(float)
        rounding = _ROUNDING * np.abs(centre).max(axis=0)
        up, down = self._sides(centre, self._step)
        steepest = _steepest(up, down, rounding=rounding)
        closer = _steepest(*self._sides(centre, self._step / _SHORTER), rounding=rounding)
        if not np.isfinite([steepest, closer]).all():
            raise NoSlopeError("is not defined between the values")
        if (closer > _MOST_GROWTH * steepest).any():
            raise NoSlopeError("jumps, or is infinitely steep, at some rows")
        if self._has_jump(np.ptp(centre, axis=0)):
            raise NoSlopeError("jumps")
        return _ratio(up[0] - down[0], up[1] - down[1]).reshape(values.shape)

    def _sides(self, centre: Array, step: Array) -> tuple[tuple[Array, Array], ...]:
        """The change in the factor and in x, for a step up and a step down."""
        moved = (self._inside(self._x + step), self._inside(self._x - step))
        return tuple((self._at(x) - centre, (x - self._x)[:, None]) for x in moved)

    def _stretches(self) -> tuple[Array, Array, Array]:
        """Rows, and for each an interval of x. Together the intervals cover the range."""
        distinct, rows = np.unique(self._x, return_index=True)
        count = np.count_nonzero(~np.isnan(distinct))
        cuts = np.unique(np.linspace(0, count - 1, _STRETCHES + 1).astype(int))
        starts, ends, rows = distinct[cuts[:-1]], distinct[cuts[1:]], rows[cuts[:-1]]
        if len(self._columns) == 1:
            return rows, starts, ends
        # Where the jump lies may depend on the other columns, so some rows get the whole range.
        others = np.linspace(0, len(self._x) - 1, _STRETCHES).astype(int)
        whole = np.ones(_STRETCHES)
        return (
            np.r_[rows, others],
            np.r_[starts, self._low * whole],
            np.r_[ends, self._high * whole],
        )

    def _has_jump(self, ranges: Array) -> bool:
        rows, starts, ends = self._stretches()
        if not len(rows):
            return False
        spaced: Callable[..., Array] = np.geomspace if self._low > 0 else np.linspace
        each = np.arange(len(rows))
        is_defined = np.ones(len(rows), bool)
        for _ in range(_ZOOMS):
            grid = spaced(starts, ends, _PARTS + 1, axis=1)
            values = self._at(grid.ravel(), rows.repeat(_PARTS + 1)).reshape(*grid.shape, -1)
            is_defined &= np.isfinite(values).all(axis=(1, 2))
            values = np.where(is_defined[:, None, None], values, 0)
            changes = np.diff(values, axis=1) / np.where(ranges > 0, ranges, 1)
            oddness = np.abs(changes - np.median(changes, axis=1, keepdims=True)).max(axis=2)
            oddest = oddness.argmax(axis=1)
            starts = grid[each, oddest]
            ends = grid[each, oddest + 1]
        return bool(oddness.max() > _SMALLEST_JUMP)


def _ratio(rise: Array, run: Array) -> Array:
    """0 where x could not move: at the end of its range, or where it is missing."""
    return np.divide(rise, run, out=np.zeros_like(rise), where=np.abs(run) > 0)


def _steepest(*sides: tuple[Array, Array], rounding: Array) -> Array:
    """The greatest slope of each of the factor's columns that rounding cannot explain."""
    slopes = [_ratio(np.maximum(np.abs(rise) - rounding, 0), np.abs(run)) for rise, run in sides]
    return np.max(slopes, axis=(0, 1))
