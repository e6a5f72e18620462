"""Keep steps and look-ups where they were meant, when float32 points are widened.

Widened, float32's 0.2 is 0.20000000298, which fails x <= 0.2.
"""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.levels import as_labels
from maxent.linalg import Array

# As a share of a column's size. Single precision alone seldom moves a value this far.
_SMALLEST_JUMP = 1e-5
# A step was written as a decimal if it lies within this share of the way to the widened value.
BESIDE = 1 / 64
# Every decimal of six digits survives in float32, and most of seven do. Longer ones are not typed.
_DIGITS = 7, 6
_POWERS = np.array([float(f"1e{power}") for power in range(23)])  # those that are exact


def _decimals(singles: Array) -> Array:
    decimals = wide = singles.astype(float)
    with np.errstate(all="ignore"):
        exponents = np.floor(np.log10(np.abs(wide)))
        exponents = np.where(np.isfinite(exponents), exponents, 0).astype(np.intp)
        for digits in _DIGITS:
            scale = _POWERS.take(digits - 1 - exponents, mode="clip")
            rounded = np.rint(wide * scale) / scale
            decimals = np.where(rounded.astype(np.float32) == singles, rounded, decimals)
    return decimals


def as_decimals(points: Any, share: float = 0.0) -> Any:
    """An array or a frame, with each float32 as the short decimal that it stands for, if any.

    Each is then moved this share of the way back to its widened value.
    """
    if not frames.is_frame(points):
        decimals = _decimals(points)
        if share:
            is_moved = np.isfinite(points)
            decimals[is_moved] += share * (points[is_moved] - decimals[is_moved])
        return decimals
    table = nw.from_native(points, eager_only=True)
    names = [name for name, kind in table.schema.items() if kind == nw.Float32]
    singles = {name: table.get_column(name).to_numpy().astype(np.float32) for name in names}
    columns = [
        nw.new_series(name, as_decimals(values, share), backend=table.implementation)
        for name, values in singles.items()
    ]
    return table.with_columns(*columns).to_native()


def were_singles(values: Array) -> bool:
    """Whether these doubles are float32 that were widened, and are not all whole."""
    if values.dtype.kind != "f":
        return False
    known = values[np.isfinite(values)]
    with np.errstate(over="ignore"):
        return bool((known.astype(np.float32) == known).all() and (known != np.rint(known)).any())


def spelt_like(asked: Array, own: Array) -> Array:
    """Numbers to look up among others, where 0.1 means the one that prints as 0.1."""
    if (own.dtype == np.float32) == (asked.dtype == np.float32):
        return asked
    if asked.dtype == np.float32:
        if own.dtype.kind != "f":
            return asked
        return np.where(np.isin(asked, own), asked, as_decimals(asked))
    asked = as_labels(asked.tolist()) if asked.dtype == object else asked
    with np.errstate(over="ignore"):
        return asked.astype(np.float32) if asked.dtype.kind == "f" else asked


def unwidened(widened: Any, stored: Callable[[], Any]) -> Any:
    """Events and labels have no digits to lose, so they are those of the float32 themselves."""
    if sparse.issparse(widened) or _as_array(widened).dtype.kind == "f":
        return widened
    try:
        return stored()
    except (TypeError, ValueError):  # compiled code may take float64 alone
        return widened


def mended(found: Any, near: Callable[[float], Any]) -> Any:
    """A function's values, but for those that fell on the wrong side of a step at a decimal.

    `near(share)` gives its values on `as_decimals(points, share)`. A value changes only if it jumps
    right beside the decimal. So a smooth one keeps its digits, and a threshold that was itself
    taken from the float32 stays where it is.
    """
    try:
        printed = near(0.0)
        if not count_moved(found, printed):
            return found
        beside = near(BESIDE)
    except (TypeError, ValueError, LookupError):  # a table may hold the widened values alone
        return found
    if sparse.issparse(found):
        return _mended_entries(*(sparse.csr_array(own) for own in (found, printed, beside)))
    own, decimal, past = map(_as_array, (found, printed, beside))
    if past.shape != own.shape:
        return found
    is_moved = _moved(own, decimal) & _sides_with(past, own, decimal)
    if not is_moved.any():
        return found
    values = np.where(is_moved, decimal, own)
    if not _differ(values, decimal).any():
        return printed  # with its labels and categories
    if not frames.is_frame(found):
        return values
    import pandas as pd

    return pd.DataFrame(values, columns=frames.column_names(found))


def _mended_entries(found: Any, printed: Any, beside: Any) -> Any:
    places = (found != printed).nonzero()
    own, decimal, past = (np.ravel(part[places]) * 1.0 for part in (found, printed, beside))
    is_moved = _sides_with(past, own, decimal)
    return found + sparse.csr_array((np.where(is_moved, decimal - own, 0), places), found.shape)


def count_moved(found: Any, printed: Any) -> int:
    """How many values differ by more than single precision explains."""
    if sparse.issparse(found):
        return (found != printed).nnz if found.shape == printed.shape else 0
    own, decimal = _as_array(found), _as_array(printed)
    return int(_moved(own, decimal).sum()) if own.ndim and own.shape == decimal.shape else 0


def _are_floats(*arrays: Array) -> bool:
    return all(values.dtype.kind == "f" for values in arrays)


def _differ(first: Array, second: Array) -> Array:
    """Missing values are all alike."""
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        return (first != second) & ((first == first) | (second == second))
    import pandas as pd

    codes = pd.factorize(np.concatenate([first, second], axis=None, dtype=object))[0]
    return np.not_equal(*codes.reshape(2, *first.shape))


def _moved(own: Array, decimal: Array) -> Array:
    if not _are_floats(own, decimal):
        return _differ(own, decimal)
    size = np.abs(own).max(axis=0, where=np.isfinite(own), initial=0)
    with np.errstate(all="ignore"):
        return _differ(own, decimal) & ~(np.abs(decimal - own) <= _SMALLEST_JUMP * size)


def _sides_with(values: Array, own: Array, decimal: Array) -> Array:
    is_same = ~_differ(values, own)
    if not _are_floats(values, own, decimal):
        return is_same
    with np.errstate(all="ignore"):
        return is_same | (np.abs(values - own) < np.abs(values - decimal))


def _as_array(values: Any) -> Array:
    if frames.is_frame(values):
        return frames.as_array(values)
    if isinstance(values, list | tuple) and len({np.shape(row) for row in values}) == 1:
        return np.asarray(values)
    return as_labels(values) if np.iterable(values) else np.asarray(values)
