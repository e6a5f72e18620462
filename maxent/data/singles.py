"""Keep a function's steps where they were meant, when float32 points are widened for it.

Widened, float32's 0.2 is 0.20000000298, which fails x <= 0.2.
"""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np

from maxent.data import frames
from maxent.data.levels import as_labels
from maxent.linalg import Array

# As a share of a column's size. Single precision alone seldom moves a value this far.
_SMALLEST_JUMP = 1e-5
# Two readings are on one side of a jump if they differ by under this share of it.
_SAME_SIDE = 0.01


def as_decimals(points: Any) -> Any:
    """An array or a frame, with each float32 as the float64 that prints the same."""
    if not frames.is_frame(points):
        return points.astype(str).astype(float)
    table = nw.from_native(points, eager_only=True)
    names = [name for name, kind in table.schema.items() if kind == nw.Float32]
    singles = {name: table.get_column(name).to_numpy().astype(np.float32) for name in names}
    columns = [
        nw.new_series(name, as_decimals(values), backend=table.implementation)
        for name, values in singles.items()
    ]
    return table.with_columns(*columns).to_native()


def mended(widened: Any, stored: Callable[[], Any], printed: Callable[[], Any]) -> Any:
    """A function's values on widened points, but for those that widening moved across a step.

    `stored` gives its values on the float32 themselves, and `printed` on their decimals. Events and
    labels have no digits to lose, so they are the first. A number changes only where both agree
    against it, since single precision may also overflow or cancel.
    """
    wide = _as_array(widened)
    try:
        narrow = stored()
    except (TypeError, ValueError):  # compiled code may take float64 alone
        return widened
    if wide.dtype.kind != "f":
        return narrow
    single = _as_array(narrow).astype(float)
    with np.errstate(all="ignore"):
        if single.shape != wide.shape or not wide.ndim:
            return widened
        if not (is_moved := _moved(wide, single)).any():
            return widened
        jumps = np.abs(single - wide)
        decimal = _as_array(printed()).astype(float)
        is_moved &= np.isfinite(single) & (np.abs(decimal - single) <= _SAME_SIDE * jumps)
    values = np.where(is_moved, decimal, wide)
    if not frames.is_frame(widened):
        return values
    import pandas as pd

    return pd.DataFrame(values, columns=frames.column_names(widened))


def count_moved(wide: Array, single: Array) -> int:
    """How many values differ by more than single precision explains."""
    with np.errstate(all="ignore"):
        return int(_moved(wide.astype(float), single.astype(float)).sum())


def _moved(wide: Array, single: Array) -> Array:
    size = np.abs(wide).max(axis=0, where=np.isfinite(wide), initial=0)
    return np.abs(single - wide) > _SMALLEST_JUMP * size


def _as_array(values: Any) -> Array:
    if frames.is_frame(values):
        return frames.as_array(values)
    if isinstance(values, list | tuple) and len({np.shape(row) for row in values}) == 1:
        return np.asarray(values)
    return as_labels(values) if np.iterable(values) else np.asarray(values)
