"""Read pandas and polars objects, without importing either."""

import re
import sys
from collections.abc import Hashable, Iterable
from typing import Any

import narwhals as nw
import numpy as np

from maxent.data.levels import as_labels, lookalike
from maxent.errors import listing
from maxent.linalg import Array
from maxent.linalg.chunks import is_dask

_PLAIN_POLARS = re.compile(r"(Float|U?Int)(8|16|32|64)")


def _is_a(data: Any, library: str, kind: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(library), kind, ()))


def is_frame(data: Any) -> bool:
    return _is_a(data, "pandas", "DataFrame") or _is_a(data, "polars", "DataFrame")


def is_dask_frame(data: Any) -> bool:
    return _is_a(data, "dask.dataframe", "DataFrame")


def is_series(data: Any) -> bool:
    return _is_a(data, "pandas", "Series") or _is_a(data, "polars", "Series")


def index_of(data: Any) -> Any:
    """The index of a pandas object, or None."""
    pandas = sys.modules.get("pandas")
    return data.index if pandas and isinstance(data, (pandas.Series, pandas.DataFrame)) else None


def is_default_index(labels: Any) -> bool:
    """Whether these are the labels that pandas gives when there are none: 0, 1, 2, … unnamed."""
    if not _is_a(labels, "pandas", "Index") or labels.name is not None:
        return False
    return labels.dtype.kind == "i" and labels.equals(_positions(labels))


def column_names(frame: Any) -> list[Any]:
    names = list(frame.columns)
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise ValueError(
            f"The frame has more than one column named {listing(map(repr, repeated))}."
        )
    return names


def is_name(column: Any) -> bool:
    """Whether a column is given by name, and not as values or a function."""
    return isinstance(column, Hashable) and not (callable(column) or is_dask(column))


def require_column(frame: Any, name: Hashable) -> None:
    if name not in frame.columns:
        names = listing(map(repr, frame.columns), 20)
        raise ValueError(
            f"There is no column {name!r}. The columns are {names}.{lookalike(name, frame.columns)}"
        )


def column(frame: Any, name: Hashable) -> Any:
    """One column, as the frame's own kind of series."""
    require_column(frame, name)
    if getattr(series := frame[name], "ndim", 1) > 1:
        raise ValueError(f"The frame has more than one column named {name!r}.")
    return series


def columns(frame: Any, names: Iterable[Hashable]) -> dict[Hashable, Any]:
    return {name: column(frame, name) for name in names}


def select(frame: Any, names: Iterable[Hashable]) -> Any:
    """These columns, in this order, as the same kind of frame."""
    known = column_names(frame)
    return nw.from_native(frame, eager_only=True)[:, [known.index(n) for n in names]].to_native()


def as_one_array(frame: Any) -> Array | None:
    """A frame of plain numbers as an array, with NaN for nulls. Floats usually take no copy."""
    kinds = set(frame.dtypes)
    if index_of(frame) is None:
        names = (type(kind).__name__ for kind in kinds)
        return frame.to_numpy() if all(map(_PLAIN_POLARS.fullmatch, names)) else None
    if not all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in kinds):
        return None
    return frame.to_numpy()


def snapshot(frame: Any) -> Any:
    """The frame as it is now, safe from a sort in place, with no copy of its columns."""
    return frame.clone() if index_of(frame) is None else frame.copy(deep=False)


def take_rows(frame: Any, rows: Array) -> Any:
    return nw.from_native(frame, eager_only=True)[rows].to_native()


def take(values: Any, rows: Array) -> Any:
    """Some rows of a frame, a series or a sequence, which keep their labels and categories."""
    if index_of(values) is not None:
        return values.iloc[rows]
    return values[rows] if hasattr(values, "shape") else [values[row] for row in rows]


def with_float_columns(frame: Any) -> Any:
    """A new frame with integers as floats, where that is exact, so that powers cannot overflow."""
    table = nw.from_native(frame, eager_only=True)
    narrow = [
        table.get_column(name).cast(nw.Float64)
        for name, kind in table.schema.items()
        if kind in (nw.Float32, nw.Decimal)
        or (kind.is_integer() and _fits_a_float(table.get_column(name)))
    ]
    return (table.with_columns(*narrow) if narrow else table.clone()).to_native()


def _fits_a_float(series: Any) -> bool:
    known = series.drop_nulls()
    return not len(known) or max(int(known.max()), -int(known.min())) <= 2**53


def categories(series: Any) -> list[Any] | None:
    """The declared order of a categorical series, or None if it declares none."""
    if _is_a(series, "pandas", "Series"):
        return list(series.cat.categories) if series.dtype.name == "category" else None
    if is_series(series) and isinstance(
        kind := nw.from_native(series, series_only=True).dtype, nw.Enum
    ):
        return list(kind.categories)
    return None


def aligned(values: Any, index: Any, what: str) -> Any:
    """Check that pairing a pandas object with rows by position also pairs them by index.

    Where the two disagree, either could be meant: a shuffled frame beside a freshly made series
    looks just like a frame beside a series that was sorted on its own.
    """
    own = index_of(values)
    if own is None or index is None or len(own) != len(index) or own.equals(index):
        return values
    if not own.isin(index).all() and (
        own.equals(_positions(own)) or index.equals(_positions(index))
    ):
        return values  # one side was renumbered, so only positions can be meant
    raise ValueError(
        f"The index of {what} does not match the index of the rows, in order. To pair them by "
        "label, use .loc[frame.index]; to pair them by position, use .to_numpy()."
    )


def one_label_each(values: Any, count: int, what: str, index: Any) -> Array:
    labels = as_labels(aligned(values, index, what))
    if labels.shape != (count,):
        raise ValueError(f"{what} must have {count} labels, one per row, not shape {labels.shape}.")
    return labels


def _positions(index: Any) -> Any:
    import pandas as pd

    return pd.RangeIndex(len(index))


def rows(frame: Any) -> Any:
    """Each row as a dict."""
    return nw.from_native(frame, eager_only=True).iter_rows(named=True)
