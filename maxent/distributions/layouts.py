"""Check that a function means the same on a frame of samples as on the support's frame.

The two may have their columns, or a column's categories, in different orders, and a column in
different types.
"""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np

from maxent.data import frames
from maxent.data.conforming import typed_like, with_types_of
from maxent.distributions.points import Points
from maxent.errors import listing
from maxent.linalg import Array, as_dense

_PROBED_POINTS = 256
# A sum in another order may round otherwise, as in single precision.
_ROUNDING = 1e-5

Read = Callable[[Points], tuple[Any, list[Any] | None, Array | None]]


def require_one_meaning(read: Read, points: Points, samples: Any, label: str) -> None:
    """`read` gives a feature's values, its columns and its event. `samples` needs no rows."""
    known = points.variables if points.is_frame else []
    given = frames.column_names(samples)
    if not (columns := [name for name in given if name in known]):
        return
    samples = frames.select(samples, columns)
    own = [name for name in points.variables if name in columns]
    recoded = [
        name
        for name in columns
        if frames.categories(points.data[name]) != frames.categories(samples[name])
    ]
    rows = np.linspace(0, len(points) - 1, min(len(points), _PROBED_POINTS))
    some = points.take(rows.astype(np.intp))
    ordered = frames.select(some, columns)
    spare = [name for name in given if name not in columns]
    if spare and _differ(read, lambda: (ordered, _with_ones(ordered, given)), np.asarray):
        raise ValueError(
            f"{label!r} reads columns of the samples that the support lacks, among "
            f"{listing(map(repr, spare))}. Take its columns by name, or leave those out."
        )
    retyped = with_types_of(ordered, samples)
    if retyped is not ordered and _differ(read, lambda: (ordered, retyped), np.asarray):
        raise ValueError(
            f"{label!r} reads a column whose type or time zone is not the same in the samples and "
            "in the support. Give both one type."
        )
    # The columns of the result may come in any order, since the targets are in the same one.
    if own != columns and _differ(read, lambda: (ordered, frames.select(some, own)), np.sort):
        raise ValueError(
            f"{label!r} takes columns by position, and the samples have them in another order "
            "than the support. Take them by name, or give both one order."
        )
    if recoded and _differ(read, lambda: (ordered, typed_like(ordered, samples)), np.asarray):
        raise ValueError(
            f"{label!r} follows the order of the categories of {listing(map(repr, recoded))}, "
            "which the samples and the support do not share. Give both one categorical type."
        )


def _with_ones(frame: Any, names: list[Any]) -> Any:
    """A frame of these columns, with 1 in those that this one lacks."""
    added = (nw.lit(1.0).alias(name) for name in names if not frames.has_column(frame, name))
    return frames.select(nw.from_native(frame).with_columns(*added).to_native(), names)


def _differ(read: Read, tables: Callable[[], Any], arranged: Callable[[Array], Array]) -> bool:
    try:
        first, second = (arranged(_by_name(*read(Points(table)))) for table in tables())
    except Exception:  # the function is the user's, and suits just one of the two
        return False
    return first.shape == second.shape and not np.allclose(first, second, _ROUNDING, 0, True)


def _by_name(values: Any, columns: list[Any] | None, event: Array | None) -> Array:
    dense = as_dense(values).astype(float)
    dense = dense if columns is None else dense[:, np.argsort(list(map(str, columns)))]
    return dense if event is None else np.column_stack([dense, event])
