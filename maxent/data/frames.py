"""Read pandas, polars and pyarrow frames alike, without importing any of them."""

import re
import sys
from collections.abc import Hashable, Iterable
from functools import cache
from typing import Any

import narwhals as nw
import numpy as np

from maxent.data import series
from maxent.data.levels import EXACT_FLOATS, as_labels, lookalike
from maxent.data.series import categories as categories
from maxent.data.series import is_a
from maxent.data.series import is_series as is_series
from maxent.errors import listing
from maxent.linalg import Array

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
    if _is_dask_table(data):
        raise TypeError(
            f"A Dask {type(data).__name__} cannot be read here, since its labels would be lost. "
            "Pass the result of .compute()."
        )
    return False


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _is_dask_table(data: Any) -> bool:
    return is_dask(data) and hasattr(type(data), "index")


def require_unmoved(array: Any, index: Any, what: str) -> None:
    """`dd.from_pandas` sorts rows, so an array taken from its result has left an unsorted index."""
    if index is None or not is_dask(array) or index.is_monotonic_increasing:
        return
    if _pandas_parts(array):
        raise ValueError(
            f"{what} cannot be paired with the rows, since one of the two is an array from "
            "dd.from_pandas, which sorts by the index, and the other has an index that is not "
            "sorted. Take both from one frame, or call .sort_index() on the one in memory."
        )


def require_sorted_alike(rows: Any, values: Any, what: str) -> None:
    """With no index on either side, nothing shows whether `dd.from_pandas` moved one of them."""
    if index_of(rows) is not None or index_of(values) is not None:
        return
    first, second = _pandas_parts(rows), _pandas_parts(values)
    if first and second:
        return
    # Rows that were shuffled or chosen from others have lost their RangeIndex.
    indexes = (index_of(getattr(part, "value", part)) for part in first or second)
    if not all(index is None or is_a(index, "pandas", "RangeIndex") for index in indexes):
        raise ValueError(
            f"{what} cannot be paired with the rows, since one of the two is an array from "
            "dd.from_pandas, which sorts by the index, and the other has no index to show that it "
            "is in that order. Take both from one frame, or call .reset_index(drop=True) before "
            "dd.from_pandas."
        )


def _pandas_parts(array: Any) -> list[Any]:
    """The tasks that hold the partitions which `dd.from_pandas` gave to an array."""
    if not is_dask(array) or _is_dask_table(array) or "dask.dataframe" not in sys.modules:
        return []
    graph = array.__dask_graph__()
    kind = _pandas_kind()
    return [graph[key] for key in graph if kind in str(key)]


@cache
def _pandas_kind() -> str:
    """What Dask calls those tasks, learnt by having it plan one."""
    probe = sys.modules["dask.dataframe"].from_pandas(sys.modules["pandas"].Series([0]), 1)
    return sys.modules["dask.utils"].key_split(probe.__dask_keys__()[0])


def _is_arrow(frame: Any) -> bool:
    return is_a(frame, "pyarrow", "Table")


def index_of(data: Any) -> Any:
    """The index of a pandas object, or None."""
    pandas = sys.modules.get("pandas")
    return data.index if pandas and isinstance(data, (pandas.Series, pandas.DataFrame)) else None


def is_default_index(labels: Any) -> bool:
    """Whether these are the labels that pandas gives when there are none: 0, 1, 2, … unnamed."""
    if not is_a(labels, "pandas", "Index") or labels.name is not None:
        return False
    return labels.dtype.kind == "i" and labels.equals(_positions(labels))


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
    return found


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
    if (plain := as_one_array(frame)) is not None:
        return plain
    parts = [series.values(part) for part in _each_column(frame)]
    kind = None if all(part.dtype.kind in "biuf" for part in parts) else object
    return np.array(parts, kind).reshape(len(parts), len(frame)).T


def plain_columns(frame: Any) -> list[Array]:
    """The columns that may be views of a NumPy array from which the frame was made."""
    arrays = (series.values(part) for part in _each_column(frame) if series.kind(part) == "number")
    return [array for array in arrays if array.dtype != object]


def _each_column(frame: Any) -> Iterable[Any]:
    if index_of(frame) is not None:
        return (part for _, part in frame.items())
    parts = frame.columns if _is_arrow(frame) else frame.get_columns()
    named = zip(all_names(frame), parts, strict=True)
    return (part for name, part in named if not is_stored_index(name))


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


def like(frame: Any, model: Any) -> Any:
    """The frame's columns that the model has, in its order, its library and its categories."""
    names = [name for name in column_names(model) if has_column(frame, name)]
    if not names:
        require_column(frame, column_names(model)[0])
    if type(frame) is not type(model) and (index_of(frame) is None or index_of(model) is None):
        values = {name: _portable(column(frame, name)) for name in names}
        frame = nw.from_dict(values, backend=nw.get_native_namespace(model)).to_native()
    elif names != list(all_names(frame)):
        frame = select(frame, names)
    if index_of(model) is None:
        return frame
    declared = {
        name: _covering(kind, frame[name])
        for name, kind in model.dtypes.items()
        if kind.name == "category" and name in names
    }
    return frame.astype(dict.fromkeys(declared, object)).astype(declared) if declared else frame


def _covering(categorical: Any, values: Any) -> Any:
    """A categorical type with any new levels after its own, which so keep their codes."""
    new = [level for level in values.dropna().unique() if level not in categorical.categories]
    return type(categorical)([*categorical.categories, *new], categorical.ordered)


def _portable(values: Any) -> Any:
    labels = as_labels(values)
    return labels.tolist() if labels.dtype == object else labels


def take_rows(frame: Any, rows: Array) -> Any:
    return nw.from_native(frame, eager_only=True)[rows].to_native()


def take(values: Any, rows: Array) -> Any:
    """Some rows of a frame, a series or a sequence, which keep their labels and categories."""
    if index_of(values) is not None:
        return values.iloc[rows]
    if type(values).__module__.startswith("pyarrow"):
        return values.take(rows)
    return values[rows] if hasattr(values, "shape") else [values[row] for row in rows]


def has_float32(frame: Any) -> bool:
    return nw.Float32 in nw.from_native(frame, eager_only=True).schema.values()


def with_float_columns(frame: Any, widens_floats: bool = True) -> Any:
    """A new frame with integers as floats, where that is exact, so that powers cannot overflow."""
    table = nw.from_native(frame, eager_only=True)
    narrow = [
        table.get_column(name).cast(nw.Float64)
        for name, kind in table.schema.items()
        if kind == nw.Decimal
        or (kind == nw.Float32 and widens_floats)
        or (kind.is_integer() and _fits_a_float(table.get_column(name)))
    ]
    return table.with_columns(*narrow).to_native() if narrow else snapshot(frame)


def _fits_a_float(integers: Any) -> bool:
    known = integers.drop_nulls()
    return not len(known) or max(int(known.max()), -int(known.min())) <= EXACT_FLOATS


def aligned(values: Any, index: Any, what: str, *, is_computed: bool = False) -> Any:
    """Check that pairing a pandas object with rows by position also pairs them by index.

    Where the two disagree, either could be meant: a shuffled frame beside a freshly made series
    looks just like a frame beside a series that was sorted on its own. Values that a
    function computed from these very rows cannot be those of other rows, only in another order.
    """
    if _is_dask_table(values):
        raise ValueError(
            f"{what} is in Dask, which may have moved its rows, and the other rows are in memory. "
            "Pass the result of .compute(), once you know that the two are in one order."
        )
    if index is None:
        return values
    require_unmoved(values, index, what)
    own = index_of(values)
    if own is None or len(own) != len(index) or own.equals(index):
        return values
    if _is_renumbered(own, index, is_computed):
        return values
    what = what.replace("The ", "the ", 1)
    raise ValueError(
        f"The index of {what} does not match the index of the rows, in order. To pair them by "
        "label, use .loc[frame.index]; to pair them by position, use .to_numpy()."
    )


def _is_renumbered(own: Any, index: Any, is_computed: bool) -> bool:
    """Whether one side is just 0, 1, 2, …, and pairing by label could give nothing else."""
    if not (own.equals(_positions(own)) or index.equals(_positions(index))):
        return False
    if own.nlevels > 1:
        # `groupby(...).apply` keeps the rows' numbers as one level, in the order of the groups.
        levels = map(own.get_level_values, range(own.nlevels))
        return all(_is_renumbered(level, index, is_computed) for level in levels if level.is_unique)
    own = as_row_numbers(own)
    index = as_row_numbers(index)
    if own.dtype.kind in "mM" or index.dtype.kind in "mM":
        return True  # pandas would compare dates with numbers one by one, as objects
    shared = own.isin(index)
    return own.equals(index) or not (shared.all() if is_computed else shared.any())


def as_row_numbers(index: Any) -> Any:
    """An index of numbers that were stored as text, as numbers. Any other is returned as it is."""
    import pandas as pd

    if not (len(index) and isinstance(index[0], str) and index[0].strip().isdigit()):
        return index
    return pd.Index(pd.to_numeric(np.asarray(index, object), errors="coerce"))


def one_label_each(values: Any, count: int, what: str, index: Any) -> Array:
    labels = as_labels(aligned(values, index, what))
    if labels.shape != (count,):
        is_names = isinstance(values, list) and all(isinstance(own, str) for own in values)
        remedy = " If those name columns, combine them into one." if is_names else ""
        raise ValueError(
            f"{what} must have {count} labels, one per row, not shape {labels.shape}.{remedy}"
        )
    return labels


def _positions(index: Any) -> Any:
    import pandas as pd

    return pd.RangeIndex(len(index))


def rows(frame: Any) -> Any:
    """Each row as a dict."""
    if len(names := column_names(frame)) < frame.shape[1]:
        frame = select(frame, names)
    return nw.from_native(frame, eager_only=True).iter_rows(named=True)
