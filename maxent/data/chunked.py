"""Read Dask arrays and frames, and pair other values with their rows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from operator import getitem
from typing import Any

import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.columns import Categories, Column, missing_error, missing_in, read_categories
from maxent.data.layout import Table
from maxent.data.levels import as_labels, require_few
from maxent.data.numbers import as_stored
from maxent.linalg import wrap
from maxent.linalg.chunks import Node, as_dask_array, is_dask, is_dask_array, reduced, repeatable
from maxent.linalg.lazy import Lazy, LazyArray, LazyMatrix, in_chunks, over_chunks

Reader = Callable[[Any, Hashable], Column]


def _with_known_chunks(array: Any) -> Any:
    # Dask finds the sizes in place, and the caller's object must not change.
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _as_matrix(chunk: Any) -> Any:
    stored = as_stored(chunk, "X")
    # An array that came over the network may be unaligned, which would cost a copy in each pass.
    return wrap(stored if sparse.issparse(stored) else np.require(stored, requirements="A"))


def _matched(values: Any, blank: Any, what: str, has_index: bool) -> Any:
    if len(values) != len(blank):
        raise ValueError(
            f"{what} has {len(values):,} rows there, but the frame has {len(blank):,}. Take both "
            "from one frame, so that they are partitioned alike."
        )
    return frames.aligned(values, blank.index, what) if has_index else values.set_axis(blank.index)


def _steps(frame: Any, *kinds: str) -> set[Any]:
    """The steps in the making of a Dask frame whose class names hold one of these words."""
    return {
        step._name for step in frame.expr.walk() if any(k in type(step).__name__ for k in kinds)
    }


def _shuffles(values: Any) -> set[Any]:
    """The shuffles behind some values. Each run of one may put a chunk's rows in another order."""
    if is_dask_array(values):
        names = (str(key[0] if isinstance(key, tuple) else key) for key in values.__dask_graph__())
        return {name for name in names if name.startswith(("zpartd-", "shuffle-barrier-"))}
    return _steps(values.optimize(fuse=False), "DiskShuffle", "P2P") if is_dask(values) else set()


class Chunked:
    """A Dask array or frame, which sets the chunks of all that goes with its rows."""

    def __init__(self, data: Any) -> None:
        self.is_frame = not is_dask_array(data)
        if getattr(data, "ndim", None) != 2:
            raise ValueError("A Dask collection must be a frame, or an array of two dimensions.")
        if self.is_frame:
            self.data = data.copy()
            # Dask fails to take no columns of these.
            is_brittle = _steps(data, "Concat", "NLargest", "NSmallest")
            self.blank = Lazy(Node(None, (data.index.to_series() if is_brittle else data[[]],)))
            """The frame with no columns, which is cheap to read."""
        else:
            self.data = _with_known_chunks(data)
            if self.data.numblocks[1] > 1:
                self.data = self.data.rechunk({0: "auto", 1: -1})
        self.rows = self._stand_in(self.data)

    def _stand_in(self, collection: Any) -> LazyArray:
        like = self.blank if self.is_frame else self.data.shape[0]
        return LazyArray(Node(None, (collection,)), like)

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        if not self.is_frame:
            return self.data.chunks[0]
        return tuple(reduced(in_chunks(lambda rows: [len(rows)], self.blank).node, list.__add__))

    def beside(self, values: Any, what: str) -> Any:
        """Values for each row, from Dask or from memory, as a stand-in with these chunks."""
        if values is None:
            return None
        is_table = is_dask(values) and not is_dask_array(values)
        if not (hasattr(type(values), "__array__") or isinstance(values, Sequence)):
            raise TypeError(f"{what} must hold a value for each row, not {type(values).__name__}.")
        self._require_one_order(values, what, is_table and self.is_frame)
        if not self.is_frame:
            if is_table:
                labels = Node(as_labels, (Node(None, (values,)),))
                values = as_dask_array(labels, None, as_labels(values._meta))
            return self._stand_in(self._cut(values, what))
        has_index = is_table or frames.index_of(values) is not None
        values = self._repartitioned(values, what) if is_table else self._as_table(values, what)
        return in_chunks(_matched, self._stand_in(values), self.blank, what, has_index)

    @cached_property
    def _shuffles(self) -> set[Any]:
        return _shuffles(self.data)

    def _require_one_order(self, values: Any, what: str, are_tables: bool) -> None:
        ours, theirs = self._shuffles, _shuffles(values)
        if ours and theirs and are_tables:
            with repeatable():
                ours, theirs = _shuffles(self.data), _shuffles(values)
            is_shared = not (ours or theirs)
        else:
            is_shared = ours == theirs
        if not is_shared:
            raise ValueError(
                f"{what} cannot be paired with the rows, since a merge, sort or shuffle in Dask "
                "gives them a new order each time it runs. Call .persist() on the whole frame, or "
                "store it, and take everything from the result."
            )

    def _require_length(self, count: int, what: str) -> None:
        if count != sum(self.lengths):
            raise ValueError(f"{what} has {count:,} rows, but must have {sum(self.lengths):,}.")

    def _cut(self, values: Any, what: str) -> Any:
        import dask.array as da

        values = _with_known_chunks(values) if is_dask(values) else as_labels(values)
        self._require_length(values.shape[0] if values.ndim else 1, what)
        chunks = self.lengths, *values.shape[1:]
        return values.rechunk(chunks) if is_dask(values) else da.from_array(values, chunks)

    def _as_table(self, values: Any, what: str) -> Any:
        import dask.dataframe as dd

        if frames.index_of(values) is None:
            return dd.from_dask_array(self._cut(values, what))
        self._require_length(len(values), what)
        pieces = [values.iloc[a:b] for a, b in pairwise(accumulate(self.lengths, initial=0))]
        return dd.from_map(lambda piece: piece, pieces, meta=values.iloc[:0])

    def _repartitioned(self, values: Any, what: str) -> Any:
        if values.known_divisions and self.data.known_divisions:
            if values.divisions != self.data.divisions:
                return values.repartition(divisions=self.data.divisions, force=True)
        elif values.npartitions != self.data.npartitions:
            raise ValueError(
                f"{what} has {values.npartitions} partitions, but the frame has "
                f"{self.data.npartitions}. Take both from one frame."
            )
        return values

    def matrix(self) -> LazyMatrix:
        """An array's chunks, dense or sparse."""
        parts, (n, d) = in_chunks(_as_matrix, self.rows), self.data.shape
        if not (n and d):
            raise ValueError(f"X has shape {(n, d)}, but needs at least one row and one column.")
        if not sparse.issparse(self.data._meta):
            return LazyMatrix(parts, d, d, is_sparse=False)
        return LazyMatrix(parts, d, over_chunks(lambda x: x.nnz, self.rows) / n, is_sparse=True)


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
