"""Read pandas, polars and pyarrow frames alike, without importing any of them."""

import re
import sys
from collections.abc import Hashable, Iterable
from typing import Any

import narwhals as nw
import numpy as np

from maxent.data import arrow, series
from maxent.data.levels import as_labels, lookalike, plain
from maxent.data.series import categories as categories
from maxent.data.series import is_a
from maxent.data.series import is_series as is_series
from maxent.errors import listing
from maxent.linalg import Array

COPIED_ENTRIES = 1_000_000
_PLAIN_POLARS = re.compile(r"(Float|U?Int)(8|16|32|64)")
# What Arrow and Parquet call a pandas index that has no name. pandas makes it an index again.
_STORED_INDEX = re.compile(r"__index_level_\d+__")
# Tables that are not read, and the call that turns each into a frame that is.
_UNREAD = {
    ("polars", "LazyFrame"): ".collect()",
    ("narwhals", "LazyFrame"): ".collect().to_native()",
    ("narwhals", "DataFrame"): ".to_native()",
    ("pyarrow", "RecordBatch"): "pyarrow.table(batch)",
    ("pyarrow.dataset", "Dataset"): ".to_table()",
    ("duckdb", "DuckDBPyRelation"): ".df()",
}


def is_frame(data: Any) -> bool:
    """Whether this is a frame in memory. Every reader asks, so a lazy one is refused here."""
    if isinstance(data, np.ndarray):
        return False
    if is_a(data, "pandas", "DataFrame") or is_a(data, "polars", "DataFrame") or _is_arrow(data):
        return True
    for (library, kind), remedy in _UNREAD.items():
        if is_a(data, library, kind):
            raise TypeError(
                f"A {library} {kind} cannot be read. Make it a pandas, polars or pyarrow frame in "
                f"memory first, with {remedy}."
            )
    if is_a(data, "polars", "Series") and data.dtype == sys.modules["polars"].Struct:
        raise TypeError("A polars Series of structs cannot be read. Pass its .struct.unnest().")
    if is_dask_table(data):
        raise TypeError(
            f"A Dask {type(data).__name__} cannot be read here, since its labels would be lost. "
            "Pass the result of .compute()."
        )
    return False


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_dask_table(data: Any) -> bool:
    return is_dask(data) and hasattr(type(data), "index")


def _is_arrow(frame: Any) -> bool:
    return is_a(frame, "pyarrow", "Table")


def index_of(data: Any) -> Any:
    """The index of a pandas object, or None."""
    pandas = sys.modules.get("pandas")
    return data.index if pandas and isinstance(data, (pandas.Series, pandas.DataFrame)) else None


def row_index(data: Any) -> Any:
    """The labels of the rows: a pandas index, also where Arrow or Parquet stored it. Or None."""
    if (index := index_of(data)) is not None or not _is_indexless(data):
        return index
    return _index_from(data, list(filter(is_stored_index, all_names(data))))


def _recorded_levels(table: Any) -> list[Any]:
    """What Arrow knows of a pandas index: for each level, a column's name or a range."""
    recorded = (_is_arrow(table) and table.schema.pandas_metadata) or {}
    return list(recorded.get("index_columns", ()))


def _recorded_range(table: Any) -> Any:
    """Arrow stores evenly spaced labels as their ends, which hold only while it has those rows."""
    for level in _recorded_levels(table):
        if isinstance(level, dict):
            import pandas as pd

            index = pd.RangeIndex(level["start"], level["stop"], level["step"], name=level["name"])
            if len(index) == len(table) and not is_default_index(index):
                return index
    return None


def with_index(table: Any) -> Any:
    """A table of values that was stored with its pandas index, as that pandas frame again.

    Only Arrow records which named columns were the index. Anything else is returned as it is.
    """
    if not _is_indexless(table):
        return table
    named = _recorded_levels(table)
    levels = [name for name in all_names(table) if name in named or is_stored_index(name)]
    if len(levels) == table.shape[1] or (index := _index_from(table, levels)) is None:
        return table
    import pandas as pd

    cells = {name: column(table, name) for name in column_names(table) if name not in levels}
    values = {name: as_labels(part) for name, part in cells.items()}
    return pd.DataFrame(values, index)


def _is_indexless(data: Any) -> bool:
    return is_a(data, "polars", "DataFrame") or _is_arrow(data)


def _index_from(frame: Any, levels: list[str]) -> Any:
    if not levels:
        return _recorded_range(frame)
    import pandas as pd

    names = [None if is_stored_index(name) else name for name in levels]
    parts = [as_labels(column(frame, name)) for name in levels]
    if len(parts) == 1:
        is_nested = series.kind(column(frame, levels[0])) == "nested"  # as tuples are stored
        labels = list(map(plain, parts[0])) if is_nested else parts[0]
        return pd.Index(labels, name=names[0], tupleize_cols=False)
    return pd.MultiIndex.from_arrays(parts, names=names)


def are_swapped(first: Any, second: Any) -> bool:
    """Whether two indexes have a level of one name in different places.

    Their tuples may still be equal, as those of origin × destination and the reverse are.
    """
    if first.nlevels == 1 or first.nlevels != getattr(second, "nlevels", 1):
        return False
    pairs = zip(first.names, second.names, strict=True)
    return any(own is not None and own != other and own in second.names for own, other in pairs)


def is_same_index(first: Any, second: Any) -> bool:
    """To pandas, False and True equal the row numbers 0 and 1."""
    if not first.equals(second) or are_swapped(first, second):
        return False
    return (first.dtype.kind == "b") == (second.dtype.kind == "b")


def is_default_index(labels: Any) -> bool:
    """Whether these are the labels that pandas gives when there are none: 0, 1, 2, … unnamed."""
    if not is_a(labels, "pandas", "Index") or labels.name is not None:
        return False
    return labels.dtype.kind == "i" and labels.equals(row_numbers(labels))


def is_permutation(labels: Any) -> bool:
    """Whether an index has the default labels, in any order."""
    return labels.dtype.kind == "i" and is_default_index(labels.sort_values())


def has_row_numbers(table: Any) -> bool:
    """Whether its default index was never made from labels, as that of `value_counts` was."""
    return is_a(table.index, "pandas", "RangeIndex") and is_default_index(table.index)


def all_names(frame: Any) -> Any:
    """With any repeats, and any stored index."""
    return frame.column_names if _is_arrow(frame) else frame.columns


def column_names(frame: Any) -> list[Any]:
    """The columns that hold data. The row numbers that pandas stored beside them do not."""
    names = list(all_names(frame))
    if index_of(frame) is None:
        names = [name for name in names if not is_stored_index(name)]
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise ValueError(
            f"The frame has more than one column named {listing(map(repr, repeated))}."
        )
    return names


def column_labels(frame: Any) -> Any:
    """As `column_names`, but a pandas frame keeps its own index of them, with any repeats."""
    return column_names(frame) if index_of(frame) is None else frame.columns


def is_stored_index(name: Any) -> bool:
    return isinstance(name, str) and _STORED_INDEX.fullmatch(name) is not None


def is_name(column: Any) -> bool:
    """Whether a column is given by name, and not as values or a function."""
    if isinstance(column, str):
        return True
    if callable(column) or hasattr(column, "__len__"):
        return isinstance(column, tuple | frozenset | bytes)
    return isinstance(column, Hashable)


def variable_key(variable: Any) -> Any:
    """What tells variables apart: a name, or the identity of a function or an array."""
    return ("name", variable) if is_name(variable) else id(variable)


def has_column(frame: Any, name: Any) -> bool:
    try:
        return is_name(name) and name in all_names(frame)
    except TypeError:  # a tuple of arrays
        return False


def require_column(frame: Any, name: Hashable) -> None:
    if not has_column(frame, name):
        names = all_names(frame)
        raise ValueError(
            f"There is no column {name!r}. The columns are {listing(map(repr, names), 20)}."
            f"{lookalike(name, names)}"
        )


def column(frame: Any, name: Hashable) -> Any:
    """One column, as the frame's own kind of series."""
    require_column(frame, name)
    is_repeated = _is_arrow(frame) and frame.column_names.count(name) > 1
    if is_repeated or getattr(found := frame[name], "ndim", 1) > 1:
        raise ValueError(f"The frame has more than one column named {name!r}.")
    return arrow.as_declared(frame, name, found) if _is_arrow(frame) else found


def columns(frame: Any, names: Iterable[Hashable]) -> dict[Hashable, Any]:
    return {name: column(frame, name) for name in names}


def select(frame: Any, names: Iterable[Hashable]) -> Any:
    """These columns, in this order, as the same kind of frame."""
    column_names(frame)  # refuses a repeat
    known = list(all_names(frame))
    return nw.from_native(frame, eager_only=True)[:, [known.index(n) for n in names]].to_native()


def as_one_array(frame: Any) -> Array | None:
    """A frame of plain numbers as an array, with NaN for nulls. Floats usually take no copy."""
    if _is_arrow(frame):
        return None
    kinds = set(frame.dtypes)
    if index_of(frame) is None:
        if any(map(is_stored_index, frame.columns)):
            return None
        names = (type(kind).__name__ for kind in kinds)
        return frame.to_numpy() if all(map(_PLAIN_POLARS.fullmatch, names)) else None
    if not all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in kinds):
        return None
    return frame.to_numpy()


def as_array(frame: Any) -> Array:
    """Any frame as an array. If its columns are not all numbers, it holds objects."""
    if (whole := as_one_array(frame)) is not None:
        return whole
    parts = [series.values(part) for _, part in each_column(frame)]
    kind = None if all(part.dtype.kind in "biuf" for part in parts) else object
    return np.array(parts, kind).reshape(len(parts), len(frame)).T


def plain_columns(frame: Any) -> list[Array]:
    """The columns that may be views of a NumPy array from which the frame was made."""
    arrays = (
        series.values(part) for _, part in each_column(frame) if series.kind(part) == "number"
    )
    return [array for array in arrays if array.dtype != object]


def each_column(frame: Any) -> Iterable[tuple[Any, Any]]:
    """The name and the values of each column that holds data, with any repeats."""
    if index_of(frame) is not None:
        return frame.items()
    parts = frame.columns if _is_arrow(frame) else frame.get_columns()
    named: Iterable[tuple[Any, Any]] = zip(all_names(frame), parts, strict=True)
    if _is_arrow(frame):
        named = ((name, arrow.as_declared(frame, name, part)) for name, part in named)
    return ((name, part) for name, part in named if not is_stored_index(name))


def snapshot(frame: Any) -> Any:
    """The frame as it is now, safe from a sort in place, with no copy of its columns."""
    if index_of(frame) is not None:
        return frame.copy(deep=False)
    return frame if _is_arrow(frame) else frame.clone()


def detached(frame: Any) -> Any:
    """A frame that shares no later change with this one. Only pandas 2 needs a copy for that."""
    if index_of(frame) is not None and sys.modules["pandas"].__version__.startswith("2."):
        return frame.copy()
    return snapshot(frame)


def take_rows(frame: Any, rows: Array) -> Any:
    if _is_arrow(frame):
        frame = arrow.without_views(frame)
    return nw.from_native(frame, eager_only=True)[rows].to_native()


def take(values: Any, rows: Array) -> Any:
    """Some rows of a frame, a series or a sequence, which keep their labels and categories."""
    if index_of(values) is not None:
        return values.iloc[rows]
    if _is_arrow(values):
        return arrow.without_views(values).take(rows)
    if type(values).__module__.startswith("pyarrow"):
        return values.take(rows)
    return values[rows] if hasattr(values, "shape") else [values[row] for row in rows]


def row_numbers(index: Any) -> Any:
    import pandas as pd

    return pd.RangeIndex(len(index))


def rows(frame: Any) -> Any:
    """Each row as a dict."""
    if len(names := column_names(frame)) < frame.shape[1]:
        frame = select(frame, names)
    return nw.from_native(frame, eager_only=True).iter_rows(named=True)
