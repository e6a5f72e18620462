"""Read Dask arrays and frames, and pair other values with their rows.

Two arrays pair by position. A frame pairs with its own columns, or with an index that names each
row once and agrees with its own. Nothing else shows that two collections have the same rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Real
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.columns import Categories, Column, missing_error, missing_in, read_categories
from maxent.data.layout import Table
from maxent.data.levels import as_labels, require_few
from maxent.data.numbers import as_stored
from maxent.linalg import wrap
from maxent.linalg.chunks import (
    Node,
    as_dask_array,
    as_dask_series,
    is_dask,
    is_dask_array,
    reduced,
    repeatable,
    shuffling_tasks,
)
from maxent.linalg.lazy import Lazy, LazyArray, LazyMatrix, in_chunks, over_chunks

Reader = Callable[[Any, Hashable], Column]

_REORDERED = (
    "since a merge, sort or shuffle in Dask can give them a new order each time it runs. Call "
    ".persist() on the whole frame, or store it, and take everything from the result."
)
# A step that orders each partition on its own shows in the first or last few rows.
_ROWS_COMPARED = 1000


class Part(NamedTuple):
    """One chunk's rows in memory, with all that goes with them."""

    rows: Any
    beside: dict[str, Any]


def _with_known_chunks(array: Any) -> Any:
    # Dask finds the sizes in place, and the caller's object must not change.
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _as_matrix(chunk: Any) -> Any:
    stored = as_stored(chunk, "X")
    # An array that came over the network may be unaligned, which would cost a copy in each pass.
    return wrap(stored if sparse.issparse(stored) else np.require(stored, requirements="A"))


def _by_name(what: str) -> str:
    return f"Keep {what} in a column of the frame from the start, and pass that column's name."


def _matched(values: Any, rows: Any, what: str) -> Any:
    if len(values) != len(rows):
        raise ValueError(
            f"{what} has {len(values):,} rows there, but the frame has {len(rows):,}. "
            + _by_name(what)
        )
    if not values.index.equals(rows.index):
        raise ValueError(
            f"The index of {what} does not match the index of the rows, in order. {_by_name(what)}"
        )
    return values


def _repeated(value: float, rows: Any) -> Any:
    return np.full(rows.shape[0], value)


def _as_series(values: Any, rows: Any, name: str) -> Any:
    import pandas as pd

    return pd.Series(values, rows.index, name=name)


def _is_own(values: Any, frame: Any) -> bool:
    """Whether Dask knows that these values were made from the frame's own partitions.

    It then plans to assign them as it would a constant, and not as it would a stranger's column.
    """
    import dask.dataframe as dd

    def plan(column: Any) -> type:
        return type(frame.assign(probe=column).expr)

    stranger = dd.from_dict({"stranger": [0]}, npartitions=1)["stranger"]
    return plan(values.index.to_series()) is plan(0) is not plan(stranger)


def _cheapest_column(frame: Any) -> Any:
    """A Series with the frame's rows. For the index alone, Dask may read every column."""
    # One partition is cheap anyway, and Dask fails to take a column of some, as after `nlargest`.
    if frame.npartitions == 1 or not len(frame.columns):
        return frame.index.to_series()
    numeric = (name for name, kind in frame.dtypes.items() if kind.kind in "biuf")
    return frame[next(numeric, frame.columns[0])]


def _is_reordered_by_tuning(frame: Any) -> bool:
    """Whether rows move when Dask joins small files, as they do if a step sorts each partition."""
    tuned = frame.to_delayed()
    if len(tuned) == frame.npartitions:
        return False
    with repeatable():
        plain = frame.to_delayed()
    # A joined partition may be of one file, so both ends are looked at.
    heads = [parts[0].head(_ROWS_COMPARED).compute() for parts in (tuned, plain)]
    tails = [parts[-1].tail(_ROWS_COMPARED).compute().iloc[::-1] for parts in (tuned, plain)]
    return not (_start_alike(*heads) and _start_alike(*tails))


def _start_alike(*tables: Any) -> bool:
    count = min(map(len, tables))
    first, second = (table.iloc[:count].astype(object).reset_index(drop=True) for table in tables)
    return bool(first.equals(second))


class Chunked(ABC):
    """A Dask array or frame, which sets the chunks of all that goes with its rows."""

    data: Any
    rows: LazyArray
    blank: Lazy
    """The cheapest stand-in that has these rows."""

    @abstractmethod
    def _paired(self, values: Any, what: str) -> Any: ...

    @abstractmethod
    def as_array(self, values: Lazy, empty: Any) -> Any:
        """A result for each row, as a Dask array. `empty` is such a result with no rows."""

    def beside(self, values: Any, what: str) -> Any:
        """Values for each row, from Dask or from memory, as a stand-in with these chunks."""
        if values is None:
            return None
        if isinstance(values, Real):
            return in_chunks(_repeated, values, self.blank)
        if not (hasattr(type(values), "__array__") or isinstance(values, Sequence)):
            raise TypeError(f"{what} must hold a value for each row, not {type(values).__name__}.")
        return self._paired(values, what)

    def parts(self, **beside: Any) -> Lazy:
        """One collection, each chunk of which is a `Part`."""
        paired = {what: self.beside(values, what) for what, values in beside.items()}
        return in_chunks(Part, self.rows, paired)

    def _has_fixed_order(self) -> bool:
        return not shuffling_tasks(self.data)

    def _require_fixed_order(self, what: str) -> None:
        if not self._has_fixed_order():
            raise ValueError(f"{what} cannot be put in the order of the rows, {_REORDERED}")


def read_chunks(data: Any) -> Chunked:
    return ChunkedArray(data) if is_dask_array(data) else ChunkedFrame(data)


def _require_two_dimensions(data: Any) -> None:
    if getattr(data, "ndim", None) != 2:
        raise ValueError("A Dask collection must be a frame, or an array of two dimensions.")


def _require_length(count: int, wanted: int, what: str) -> None:
    if count != wanted:
        raise ValueError(f"{what} has {count:,} rows, but must have {wanted:,}.")


class ChunkedArray(Chunked):
    """Other arrays pair with it by position, however they are cut."""

    def __init__(self, data: Any) -> None:
        _require_two_dimensions(data)
        self.data = _with_known_chunks(data)
        if self.data.numblocks[1] > 1:
            self.data = self.data.rechunk({0: "auto", 1: -1})
        self.rows = LazyArray(Node(None, (self.data,)), self.data.shape[0])
        self.blank = self.rows

    def _paired(self, values: Any, what: str) -> Any:
        import dask.array as da

        if isinstance(values, str):
            raise ValueError(f"{what} can name a column only if X is a frame. Pass an array.")
        if is_dask(values) and not is_dask_array(values):
            raise ValueError(
                f"{what} cannot be paired with the rows, since an array has no index to show that "
                f"they are those of a Dask Series or frame. Pass the frame as X, with the name of "
                f"a column as {what}; or, to pair by position, pass its .to_dask_array()."
            )
        if frames.is_frame(values):
            import pandas as pd

            # Each chunk keeps the labels of the columns, by which it is read.
            names = (
                frames.column_names(values) if frames.index_of(values) is None else values.columns
            )
            return in_chunks(pd.DataFrame, self._paired(frames.as_array(values), what), None, names)
        shuffles = shuffling_tasks(values) if is_dask(values) else set()
        if shuffles != shuffling_tasks(self.data):
            raise ValueError(f"{what} cannot be paired with the rows, {_REORDERED}")
        values = _with_known_chunks(values) if is_dask(values) else as_labels(values)
        _require_length(values.shape[0] if values.ndim else 1, len(self.rows), what)
        chunks = self.data.chunks[0], *values.shape[1:]
        cut = values.rechunk(chunks) if is_dask(values) else da.from_array(values, chunks)
        return LazyArray(Node(None, (cut,)), len(self.rows))

    def as_array(self, values: Lazy, empty: Any) -> Any:
        self._require_fixed_order("Predictions")
        return as_dask_array(values.node, self.data.chunks[0], empty)

    def matrix(self) -> LazyMatrix:
        """The chunks, dense or sparse."""
        from dask.array.utils import meta_from_array

        parts = in_chunks(_as_matrix, self.rows)
        n, d = self.data.shape
        if not (n and d):
            raise ValueError(f"X has shape {(n, d)}, but needs at least one row and one column.")
        if not sparse.issparse(meta_from_array(self.data)):
            return LazyMatrix(parts, d, d, is_sparse=False)
        return LazyMatrix(parts, d, over_chunks(lambda x: x.nnz, self.rows) / n, is_sparse=True)


class ChunkedFrame(Chunked):
    """A frame, whose `rows` hold only the named `columns`, if those are given."""

    def __init__(self, data: Any, columns: Sequence[Hashable] | None = None) -> None:
        _require_two_dimensions(data)
        frames.column_names(data)
        for name in columns or ():
            frames.require_column(data, name)
        self.data = data.copy()
        self._is_shuffled = bool(shuffling_tasks(data))
        self._read = self.data if columns is None else self.data[list(dict.fromkeys(columns))]
        self._blank = _cheapest_column(self._read)
        self.blank = Lazy(self._source(self._blank))
        self.rows = LazyArray(self._source(self._read), self.blank)

    def _source(self, table: Any) -> Node:
        return Node(None, (table,), is_shuffled=self._is_shuffled)

    def _paired(self, values: Any, what: str) -> Any:
        if isinstance(values, str):
            # With one source, Dask shuffles only the columns that are read. Otherwise a source of
            # its own spares a pass over this column from reading the rest.
            if self._is_shuffled and values in self._read.columns:
                return in_chunks(getitem, self.rows, values)
            return LazyArray(self._source(frames.column(self.data, values)), self.blank)
        if is_dask(values) and not is_dask_array(values):
            table = self._from_dask(values, what)
        elif frames.index_of(values) is not None:
            table = self._from_pandas(values, what)
        else:
            raise ValueError(
                f"{what} cannot be paired with the rows, since it has no index, and Dask may have "
                f"put a frame's rows in another order. {_by_name(what)}"
            )
        return in_chunks(_matched, LazyArray(self._source(table), self.blank), self.blank, what)

    def _from_dask(self, values: Any, what: str) -> Any:
        import dask.dataframe as dd

        if isinstance(values, dd.Index):
            values = values.to_series()
        is_own = _is_own(values, self.data)
        if values.known_divisions and self.data.known_divisions:
            if values.divisions != self.data.divisions:
                values = values.repartition(divisions=self.data.divisions, force=True)
        elif values.npartitions != self.data.npartitions:
            raise ValueError(
                f"{what} has {values.npartitions} partitions, but the frame has "
                f"{self.data.npartitions}. {_by_name(what)}"
            )
        if not is_own:
            _require_labels_kept(self.data, what)
            _require_labels_kept(values, what)
            _require_distinct(self._has_distinct_labels, what)
        return values

    def _from_pandas(self, values: Any, what: str) -> Any:
        import dask.dataframe as dd

        _require_labels_kept(self.data, what)
        _require_length(len(values), sum(self._lengths), what)
        _require_distinct(values.index.is_unique, what)
        pieces = [values.iloc[a:b] for a, b in pairwise(accumulate(self._lengths, initial=0))]
        return dd.from_map(lambda piece: piece, pieces, meta=values.iloc[:0])

    @cached_property
    def _lengths(self) -> list[int]:
        return reduced(in_chunks(lambda rows: [len(rows)], self.blank).node, list.__add__)

    @cached_property
    def _has_distinct_labels(self) -> bool:
        if over_chunks(lambda rows: int(rows.index.has_duplicates), self.blank):
            return False
        if self.data.known_divisions:
            return True  # no label lies in two partitions
        labels = self._blank.index.to_series()
        return bool(labels.nunique(dropna=False).compute() == len(self.blank))

    def _has_fixed_order(self) -> bool:
        return not (self._is_shuffled or _is_reordered_by_tuning(self.data))

    def as_array(self, values: Lazy, empty: Any) -> Any:
        self._require_fixed_order("Predictions")
        return as_dask_array(values.node, None, empty)

    def as_column(self, values: Lazy, name: str) -> Any:
        """A number for each row, in a Dask Series or array that the frame's `assign` takes."""
        import pandas as pd
        from dask.dataframe.utils import make_meta

        self._require_fixed_order(f"The {name}s")
        empty = pd.Series([], make_meta(self.data).index, float, name)
        series = as_dask_series(in_chunks(_as_series, values, self.blank, name).node, empty)
        # `assign` would pair any other Series with the frame by shuffling both.
        if self.data.known_divisions or _is_own(series, self.data):
            return series
        return as_dask_array(values.node, None, np.zeros(0))

    def with_float_columns(self) -> Any:
        """The frame with its integers as floats, where that is exact, so powers cannot overflow."""
        import dask

        kinds = {name: kind for name, kind in self.data.dtypes.items() if kind.kind in "iuf"}
        wide = [name for name, kind in kinds.items() if kind.kind != "f" and kind.itemsize == 8]
        sizes = dask.compute(*(self.data[name].abs().max() for name in wide))
        inexact = {name for name, size in zip(wide, sizes, strict=True) if size > 2**53}
        return self.data.astype({name: float for name in kinds if name not in inexact})


def _require_labels_kept(table: Any, what: str) -> None:
    """A shuffle may number the rows anew. Only after `set_index` are the labels surely theirs."""
    if not table.known_divisions and shuffling_tasks(table):
        raise ValueError(
            f"{what} cannot be paired with the rows, since it is not a column of their frame, and "
            f"a merge, sort or shuffle in Dask has moved one of the two. {_by_name(what)}"
        )


def _require_distinct(is_distinct: bool, what: str) -> None:
    if not is_distinct:
        raise ValueError(
            f"{what} cannot be paired with the rows, since it is not a column of their frame, and "
            f"the index repeats labels, so it does not show which row is which. {_by_name(what)} "
            "If you call .persist(), call it on the whole frame."
        )


def _distinct(columns: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
    found = {name: series.dropna().drop_duplicates() for name, series in columns.items()}
    for name, series in found.items():
        require_few(len(series), f"Column {name!r}")
    return found


def _all_distinct(left: dict[Hashable, Any], right: dict[Hashable, Any]) -> dict[Hashable, Any]:
    import pandas as pd

    def joined(first: Any, second: Any) -> Any:
        if first.dtype != second.dtype and first.dtype.name == second.dtype.name == "category":
            # Each partition declared its own categories, so they have no order but the sorted one.
            kind = pd.CategoricalDtype(first.cat.categories.union(second.cat.categories))
            first, second = first.astype(kind), second.astype(kind)
        return pd.concat([first, second])

    return _distinct({name: joined(left[name], right[name]) for name in left})


def _column(series: Any, name: Hashable, read: Reader, levels: tuple[Any, ...] | None) -> Any:
    if not len(series):
        return np.zeros(0, float if levels is None else np.int8)
    if masks := missing_in({name: series}):
        raise missing_error(masks)
    column = read(series, name)
    if levels is None:
        if isinstance(column, Categories):
            raise ValueError(
                f"Column {name!r} holds labels such as {column.levels[0]!r}, but Dask was told "
                "that it holds numbers. Correct the frame's meta=, or its dtype=."
            )
        return column
    assert isinstance(column, Categories)
    return column.recode(levels, name).codes


def read_table(
    columns: Mapping[Hashable, Any], readers: Mapping[Hashable, Reader], numeric: set[Hashable]
) -> Table:
    """Read stand-ins for pandas Series as `readers` would read the whole columns.

    One pass finds the distinct values of all but the `numeric` ones, and those are read in memory.
    """
    surveyed = {name: series for name, series in columns.items() if name not in numeric}
    distinct = over_chunks(_distinct, surveyed, combine=_all_distinct) if surveyed else {}
    table: Table = {}
    for name, series in columns.items():
        whole = readers[name](distinct[name], name) if len(distinct.get(name, ())) else None
        if isinstance(whole, Categories):
            codes = in_chunks(_column, series, name, read_categories, whole.levels)
            table[name] = Categories(codes, whole.levels)
        else:
            table[name] = in_chunks(_column, series, name, readers[name], None)
    return table


def columns_of(frame: Lazy, names: Any) -> dict[Hashable, Any]:
    return {name: in_chunks(getitem, frame, name) for name in names}
