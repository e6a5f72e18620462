"""Refuse the numbers that rasters hold in their empty cells, which would stretch every feature."""

from collections.abc import Hashable, Sequence

import numpy as np

from maxent.linalg import Array

_CODES = -999, -9999, -99999, -32767, -32768, -(2**31), 9999, 32767, 65535
# The ends of float32 and float64 serve too, rounded in many ways.
_HUGE = 1e38
# A code is no measurement if it is further than this share of their range from all the others.
_APART = 0.5


def _is_code(values: Array) -> Array:
    return np.isin(values, _CODES) | (np.abs(values) >= _HUGE)


def refuse_nodata(values: Array, names: Sequence[Hashable], ranges: Array | None = None) -> None:
    """`values` has a row for each variable. Without training `ranges`, its own are used."""
    if not values.size:
        return
    ends = np.column_stack([values.min(axis=1), values.max(axis=1)])
    for variable, side in np.argwhere(_is_code(ends)):
        own = values[variable]
        known = own[~_is_code(own)] if ranges is None else ranges[variable]
        if not len(known):
            continue
        code = ends[variable, side]
        if max(known.min() - code, code - known.max()) > _APART * np.ptp(known):
            raise ValueError(
                f"Column {names[variable]!r} holds {code:g}, far from its other values, which is "
                "how rasters mark an empty cell. Leave those cells out or, if it is a measurement, "
                "change the variable's units."
            )
