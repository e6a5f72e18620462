"""Read the points that a listed distribution is asked about, in the layout of its support."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from maxent.data import frames
from maxent.data.conforming import like
from maxent.data.indexes import reordered
from maxent.data.labels import (
    as_dict,
    by_field,
    by_label,
    by_position,
    columns_by_label,
    in_order,
    is_indexed_by,
    is_labelled,
    level_order,
    stacked,
)
from maxent.data.levels import as_labels
from maxent.data.series import is_a
from maxent.distributions.points import Points
from maxent.linalg import Array


def rows_asked(x: Any, support: Any) -> tuple[Points, tuple[int, ...]]:
    """New rows, laid out as the support is, since a feature may take columns by position."""
    import pandas as pd

    if is_a(x, "pandas", "MultiIndex"):
        x = x.to_frame(index=False)
    if frames.is_series(x) and [getattr(x, "name", None)] == frames.column_names(support):
        x = x.to_frame()
    if frames.is_frame(x := stacked(x, names=frames.column_names(support))):
        return Points(like(x, support)), (len(x),)
    if not is_labelled(x := by_field(x, frames.column_names(support))):
        raise TypeError("The support is a frame, so give a frame, or a dict for one row.")
    row = as_dict(x, "x")
    if row and all(isinstance(v, np.ndarray | list) or frames.is_series(v) for v in row.values()):
        raise TypeError("A dict gives one row, but this one holds columns. Make it a frame.")
    return Points(like(pd.DataFrame([row]), support)), ()


def by_part(x: Any, names: Sequence[Any]) -> Any:
    """Labelled points as tuples, for a support of tuples whose parts have these names."""
    if is_a(x, "pandas", "MultiIndex"):
        return reordered(x, level_order(x.names, names)) if x.nlevels == len(names) else x
    if None in names:
        return x
    if frames.is_frame(x := stacked(x)):
        parts = columns_by_label(x, names, "x", "the parts of a point", spare=True)
        return [tuple(row.values()) for row in frames.rows(parts)]
    if isinstance(x, Mapping) or is_indexed_by(x, list(names)):
        return tuple(by_label(x, names, "x", "the parts of a point"))
    return in_order(x, names)


def coordinates_asked(x: Any, width: int) -> tuple[Points, tuple[int, ...]]:
    if is_a(x, "pandas", "MultiIndex"):
        x = list(x)
    rows = exactly(by_position(x, width, "x"))
    if rows.shape[-1:] != (width,):
        raise ValueError(f"A point has {width} coordinates, not shape {rows.shape}.")
    return Points(rows.reshape(-1, width)), rows.shape[:-1]


def exactly(x: Any) -> Array:
    """An array of any shape, in which large integers are not rounded and masks are missing."""
    if hasattr(x, "__array__"):
        return frames.as_array(x) if frames.is_frame(x) else as_labels(x)
    nested = np.array(x, object)
    return as_labels(nested.ravel().tolist()).reshape(nested.shape)
