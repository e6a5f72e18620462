"""The derivative of a factor that is code, by differences, and the search for its jumps."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from maxent.data.formulas.transform import Transform, take
from maxent.linalg import Array

# Relative to the value or to the spread: central differences are then good to about nine digits.
_STEP = 1e-6
# A row's step is shortened until its slopes agree, relative to the steepest row's. Across a jump
# or at a cusp they never do.
_SHORTER = 100
_MOST_SHORTENINGS = 5
_MOST_STEEPENINGS = 3
_AGREEMENT = 1e-5
# The search for a jump cuts each stretch into parts, and follows the one that is least like the
# others, until little but rounding is left of it.
_STRETCHES = 256
_PARTS = 8
_ZOOMS = 14
# Relative to the factor's range. A smaller jump moves no probability visibly.
_SMALLEST_JUMP = 1e-6
# The range leaves out this share of the rows at each end, since an outlier would hide a jump.
_OUTLYING = 0.02
# Far outside that range, this share of a value is put down to rounding.
_FAR_ROUNDING = 1e-11
# Relative to the factor's size: what a few operations may lose.
_ROUNDING = 1e-14

_UNDEFINED = "is not defined between the values"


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
            raise NoSlopeError(_UNDEFINED) from error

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
        if self._low == self._high:
            raise NoSlopeError("was seen at one value only")
        centre = values.reshape(len(values), -1).astype(float)
        rounding = _ROUNDING * np.abs(centre).max(axis=0)
        rows = np.arange(len(centre))
        step = self._step
        rises, runs = self._sides(centre, rows, step)
        slopes = _ratio(rises[0] - rises[1], runs[0] - runs[1])
        is_changing = slopes.any(axis=0)
        tolerance = _AGREEMENT * np.abs(slopes).max(axis=0)
        steepenings = np.zeros(len(rows), int)
        for _ in range(_MOST_SHORTENINGS):
            before = _ratio(rises, runs)
            step = step / _SHORTER
            if (step < np.abs(np.spacing(self._x[rows]))).any():
                break
            rises, runs = self._sides(centre, rows, step)
            gaps = np.abs(rises - before * runs)
            # Where a slope grows with each shortening, rounding would in the end hide that.
            slack = rounding * (steepenings < _MOST_STEEPENINGS)[:, None]
            is_open = (gaps > tolerance * np.abs(runs) + slack).any(axis=(0, 2))
            is_steeper = np.abs(rises) - np.abs(before * runs) > tolerance * np.abs(runs)
            steepenings = (steepenings + is_steeper.any(axis=(0, 2)))[is_open]
            if not is_open.any():
                if not self._transform.is_continuous:
                    self._refuse_jumps(_ranges(centre))
                if (is_changing & ~slopes.any(axis=0)).any() or self._climbs_unseen(slopes):
                    raise NoSlopeError("changes by many small jumps, as rounded numbers do")
                return slopes.reshape(values.shape)
            rows = rows[is_open]
            step = step[is_open]
            rises = rises[:, is_open]
            runs = runs[:, is_open]
            slopes[rows] = _ratio(rises[0] - rises[1], runs[0] - runs[1])
        raise NoSlopeError("jumps, or is infinitely steep, at some rows")

    def _climbs_unseen(self, slopes: Array) -> bool:
        """Whether the factor is level at every row, and yet changes all along the range."""
        if slopes.any():
            return False
        knots = np.linspace(self._low, self._high, _PARTS + 1)
        return bool(np.diff(self._at(knots, np.zeros(len(knots), int)), axis=0).all(axis=0).any())

    def _sides(self, centre: Array, rows: Array, step: Array) -> tuple[Array, Array]:
        """The changes in the factor and in x, stacked for a step up and a step down."""
        x = self._x[rows]
        moved = self._inside(np.array([x + step, x - step]))
        rises = np.array([self._at(side, rows) - centre[rows] for side in moved])
        if not np.isfinite(rises).all():
            raise NoSlopeError(_UNDEFINED)
        return rises, (moved - x)[:, :, None]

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
        extremes = self._extreme_rows(distinct[np.linspace(0, count - 1, _PARTS + 1).astype(int)])
        return (
            np.r_[rows, others, extremes.repeat(len(starts))],
            np.r_[starts, self._low * whole, np.tile(starts, len(extremes))],
            np.r_[ends, self._high * whole, np.tile(ends, len(extremes))],
        )

    def _extreme_rows(self, knots: Array) -> Array:
        """The rows in which the factor rises most and least between two knots.

        Another column may switch a jump on in a few rows only, and they then stand out.
        """
        found = []
        for before, after in pairwise(self._at(np.full(len(self._x), knot)) for knot in knots):
            rises = np.nan_to_num(after - before, nan=0, posinf=0, neginf=0).sum(axis=1)
            found += [rises.argmin(), rises.argmax()]
        return np.unique(found)

    def _refuse_jumps(self, ranges: Array) -> None:
        rows, starts, ends = self._stretches()
        spaced: Callable[..., Array] = np.geomspace if self._low > 0 else np.linspace
        scales = np.where(ranges > 0, ranges, 1)
        each = np.arange(len(rows))
        is_defined = np.ones(len(rows), bool)
        for _ in range(_ZOOMS):
            grid = spaced(starts, ends, _PARTS + 1, axis=1)
            values = self._at(grid.ravel(), rows.repeat(_PARTS + 1)).reshape(*grid.shape, -1)
            is_defined &= np.isfinite(values).all(axis=(1, 2))
            values = np.where(is_defined[:, None, None], values, 0)
            changes = np.diff(values, axis=1) / scales
            oddness = np.abs(changes - np.median(changes, axis=1, keepdims=True)).max(axis=2)
            oddest = oddness.argmax(axis=1)
            starts = grid[each, oddest]
            ends = grid[each, oddest + 1]
        sizes = (np.abs(values) / scales).max(axis=(1, 2))
        if (oddness.max(axis=1) > _SMALLEST_JUMP + _FAR_ROUNDING * sizes).any():
            raise NoSlopeError("jumps")


def _ranges(values: Array) -> Array:
    low, high = np.quantile(values, [_OUTLYING, 1 - _OUTLYING], axis=0)
    return np.where(high > low, high - low, np.ptp(values, axis=0))


def _ratio(rise: Array, run: Array) -> Array:
    """0 where x could not move: at the end of its range, or where it is missing."""
    return np.divide(rise, run, out=np.zeros_like(rise), where=np.abs(run) > 0)
