"""Read Dask arrays and frames, and pair other values with their rows.

Two arrays pair by position. A frame pairs with its own columns, or with an index that names each
row once and agrees with its own. Nothing else shows that two collections have the same rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cache, cached_property
from itertools import accumulate, pairwise
from numbers import Real
from operator import getitem
from typing import Any

import numpy as np

from maxent.chunks.rows import Chunks, node_of
from maxent.chunks.tasks import (
    Node,
    as_dask_array,
    as_dask_series,
    is_dask_array,
    is_sampled,
    reduced,
    repeatable,
    shuffling_tasks,
)
from maxent.data import frames
from maxent.data.frames import is_dask
from maxent.data.levels import EXACT_FLOATS, as_labels
from maxent.data.order import require_numbered_alike, require_sorted_alike, require_unmoved
from maxent.data.sources import Source
from maxent.linalg import Rows

_REORDERED = (
    "since a merge, sort or shuffle in Dask can give them a new order each time it runs. Call "
    ".persist() on the whole frame, or store it, and take everything from the result."
)
# A step that orders each partition on its own shows in the first or last few rows.
_ROWS_COMPARED = 1000


def _with_known_chunks(array: Any) -> Any:
    # Dask finds the sizes in place, and the caller's object must not change.
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _by_name(what: str) -> str:
    what = what.replace("The ", "the ", 1)
    return f"Keep {what} in a column of the frame from the start, and pass that column's name."


def _matched(values: Any, rows: Any, what: str) -> Any:
    if len(values) != len(rows):
        raise ValueError(
            f"{what} has {len(values):,} rows there, but the frame has {len(rows):,}. "
            + _by_name(what)
        )
    if not frames.is_same_index(values.index, rows.index):
        raise ValueError(
            f"The index of {what} does not match the index of the rows, in order. {_by_name(what)}"
        )
    return values


def _repeated(rows: Any, value: float) -> Any:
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


@cache
def _moving_kinds() -> set[type]:
    """The steps that move rows even within one partition, learnt by having Dask plan each."""
    import dask.dataframe as dd

    probe = dd.from_dict({"key": [0]}, npartitions=1)
    moved = (
        probe.sample(frac=1),
        probe.sort_values("key"),
        probe.merge(probe),
        probe.set_index("key"),
    )
    return {type(table.expr) for table in moved}


def _moves(table: Any) -> set[Any]:
    """The steps behind a table that may have moved its rows, and then numbered them anew."""
    from dask.base import tokenize

    steps = table.expr.walk() if is_dask(table) else ()
    return {tokenize(s) for s in steps if type(s) in _moving_kinds() or _numbers_groups(s)}


@cache
def _grouping_kinds() -> tuple[Any, tuple[type, ...]]:
    """The step of `reset_index`, and those that gather rows, as groupby and nlargest do."""
    import dask.dataframe as dd

    probe = dd.from_dict({"key": [0], "value": [0]}, npartitions=1)
    groups = probe.groupby("key")
    largest = probe.nlargest(1, "key").expr
    shared = next(kind for kind in type(groups.sum().expr).__mro__ if isinstance(largest, kind))
    return type(probe.reset_index().expr), (shared, type(groups.median().expr))


def _numbers_groups(step: Any) -> bool:
    """Dask lists groups as it meets them, where pandas sorts them."""
    renumbering, gathering = _grouping_kinds()
    behind = step.walk() if type(step) is renumbering else ()
    return any(issubclass(type(earlier), gathering) and earlier.ndim for earlier in behind)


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


class Chunked(Source, ABC):
    """A Dask array or frame, which sets the chunks of all that goes with its rows."""

    is_in_memory = False

    @abstractmethod
    def _paired(self, values: Any, what: str) -> Rows[Any]: ...

    def beside(self, values: Any, what: str) -> Rows[Any] | None:
        if values is None:
            return None
        if isinstance(values, Real):
            return self.blank.map(_repeated, values)
        if not (hasattr(type(values), "__array__") or isinstance(values, Sequence)):
            raise TypeError(f"{what} must hold a value for each row, not {type(values).__name__}.")
        return self._paired(values, what)

    def _has_fixed_order(self) -> bool:
        return not shuffling_tasks(self.data)

    def _require_fixed_order(self, what: str) -> None:
        if not self._has_fixed_order():
            raise ValueError(f"{what} cannot be put in the order of the rows, {_REORDERED}")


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
        self.rows = Chunks(Node(None, (self.data,)), self.data.shape[0])
        self.blank = self.rows

    @cached_property
    def schema(self) -> Any:
        from dask.array.utils import meta_from_array

        return meta_from_array(self.data)

    def _paired(self, values: Any, what: str) -> Rows[Any]:
        if isinstance(values, str):
            raise ValueError(f"{what} can name a column only if X is a frame. Pass an array.")
        if is_dask(values) and not is_dask_array(values):
            raise ValueError(
                f"{what} cannot be paired with the rows, since an array has no index to show that "
                f"they are those of a Dask Series or frame. Pass the frame as X, with the name of "
                f"a column as {what}; or, to pair by position, pass its .to_dask_array()."
            )
        require_unmoved(self.data, frames.index_of(values), what)
        require_sorted_alike(self.data, values, what)
        return self._by_position(values, what)

    def _by_position(self, values: Any, what: str) -> Rows[Any]:
        import dask.array as da

        if frames.is_frame(values):
            import pandas as pd

            # Each chunk keeps the labels of the columns, by which it is read.
            names = frames.column_labels(values)
            return self._by_position(frames.as_array(values), what).map(pd.DataFrame, None, names)
        if frames.index_of(values) is not None and values.dtype.name == "category":
            import pandas as pd

            # And the order of the categories, which sets the reference class.
            return self._by_position(as_labels(values), what).map(pd.Series, None, values.dtype)
        shuffles = shuffling_tasks(values) if is_dask(values) else set()
        if shuffles != shuffling_tasks(self.data):
            raise ValueError(f"{what} cannot be paired with the rows, {_REORDERED}")
        if is_sampled(values) != is_sampled(self.data):
            raise ValueError(
                f"{what} cannot be paired with the rows, since just one of the two comes from "
                ".sample(). Take both from the sample."
            )
        values = _with_known_chunks(values) if is_dask(values) else as_labels(values)
        _require_length(values.shape[0] if values.ndim else 1, len(self.rows), what)
        chunks = self.data.chunks[0], *values.shape[1:]
        cut = values.rechunk(chunks) if is_dask(values) else da.from_array(values, chunks)
        return Chunks(Node(None, (cut,)), len(self.rows))

    def as_array(self, values: Rows[Any], empty: Any) -> Any:
        self._require_fixed_order("Predictions")
        return as_dask_array(node_of(values), self.data.chunks[0], empty)


class ChunkedFrame(Chunked):
    """A frame, whose `rows` hold only the named `columns`, if those are given."""

    def __init__(
        self, data: Any, columns: Sequence[Hashable] | None = None, is_shuffled: bool | None = None
    ) -> None:
        _require_two_dimensions(data)
        frames.column_names(data)
        for name in columns or ():
            frames.require_column(data, name)
        self.data = data.copy()
        self._is_shuffled = bool(shuffling_tasks(data)) if is_shuffled is None else is_shuffled
        self._read = self.data if columns is None else self.data[list(dict.fromkeys(columns))]
        self._blank = _cheapest_column(self._read)
        self.blank = Chunks(self._source(self._blank))
        self.rows = Chunks(self._source(self._read), self.blank)

    @cached_property
    def schema(self) -> Any:
        from dask.dataframe.utils import make_meta

        return make_meta(self.data)

    def reading(self, columns: Sequence[Hashable]) -> "ChunkedFrame":
        return ChunkedFrame(self.data, columns, self._is_shuffled)

    def _source(self, table: Any) -> Node:
        return Node(None, (table,), is_shuffled=self._is_shuffled)

    def _paired(self, values: Any, what: str) -> Rows[Any]:
        if isinstance(values, str):
            # With one source, Dask shuffles only the columns that are read. Otherwise a source of
            # its own spares a pass over this column from reading the rest.
            if self._is_shuffled and values in self._read.columns:
                return self.rows.map(getitem, values)
            return Chunks(self._source(frames.column(self.data, values)), self.blank)
        if is_dask(values) and not is_dask_array(values):
            table = self._from_dask(values, what)
        elif frames.index_of(values) is not None:
            table = self._from_pandas(values, what)
        else:
            raise ValueError(
                f"{what} cannot be paired with the rows, since it has no index, and Dask may have "
                f"put a frame's rows in another order. {_by_name(what)}"
            )
        return Chunks(self._source(table), self.blank).map(_matched, self.blank, what)

    def _from_dask(self, values: Any, what: str) -> Any:
        import dask.dataframe as dd

        if isinstance(values, dd.Index):
            values = values.to_series()
        _require_moved_alike(self.data, values, what)
        is_own = _is_own(values, self.data)
        if len({table.index.dtype.kind in "iuf" for table in (values, self.data)}) > 1:
            raise ValueError(f"The index of {what} is of another type. {_by_name(what)}")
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
            require_numbered_alike(self.data, values, what)
            _require_distinct(self._has_distinct_labels, what)
        return values

    def _from_pandas(self, values: Any, what: str) -> Any:
        import dask.dataframe as dd

        _require_labels_kept(self.data, what)
        require_numbered_alike(self.data, values, what)
        _require_moved_alike(self.data, values, what)
        _require_length(len(values), sum(self._lengths), what)
        _require_distinct(values.index.is_unique, what)
        pieces = [values.iloc[a:b] for a, b in pairwise(accumulate(self._lengths, initial=0))]
        return dd.from_map(lambda piece: piece, pieces, meta=values.iloc[:0])

    @cached_property
    def _lengths(self) -> list[int]:
        return reduced(node_of(self.blank.map(lambda rows: [len(rows)])), list.__add__)

    @cached_property
    def _has_distinct_labels(self) -> bool:
        if self.blank.reduce(lambda rows: int(rows.index.has_duplicates)):
            return False
        if self.data.known_divisions:
            return True  # no label lies in two partitions
        labels = self._blank.index.to_series()
        return bool(labels.nunique(dropna=False).compute() == len(self.blank))

    def _has_fixed_order(self) -> bool:
        return not (self._is_shuffled or _is_reordered_by_tuning(self.data))

    def as_array(self, values: Rows[Any], empty: Any) -> Any:
        self._require_fixed_order("Predictions")
        return as_dask_array(node_of(values), None, empty)

    def as_column(self, values: Rows[Any], name: str) -> Any:
        """A number for each row, in a Dask Series or array that the frame's `assign` takes."""
        import pandas as pd

        self._require_fixed_order(f"The {name}s")
        empty = pd.Series([], self.schema.index, float, name)
        series = as_dask_series(node_of(values.map(_as_series, self.blank, name)), empty)
        # `assign` would pair any other Series with the frame by shuffling both.
        if self.data.known_divisions or _is_own(series, self.data):
            return series
        return as_dask_array(node_of(values), None, np.zeros(0))

    def with_float_columns(self, widens_floats: bool = True) -> Any:
        """The frame with its integers as floats, where that is exact, so powers cannot overflow."""
        import dask

        widened = "iuf" if widens_floats else "iu"
        kinds = {name: kind for name, kind in self.data.dtypes.items() if kind.kind in widened}
        wide = [name for name, kind in kinds.items() if kind.kind != "f" and kind.itemsize == 8]
        sizes = dask.compute(*(self.data[name].abs().max() for name in wide))
        inexact = {name for name, size in zip(wide, sizes, strict=True) if size > EXACT_FLOATS}
        return self.data.astype({name: float for name in kinds if name not in inexact})


def _require_labels_kept(table: Any, what: str) -> None:
    """A shuffle may number the rows anew. Only after `set_index` are the labels surely theirs."""
    if not table.known_divisions and shuffling_tasks(table):
        raise ValueError(
            f"{what} cannot be paired with the rows, since it is not a column of their frame, and "
            f"a merge, sort or shuffle in Dask has moved one of the two. {_by_name(what)}"
        )


def _require_moved_alike(frame: Any, values: Any, what: str) -> None:
    """A move may end in new numbers, which match any others. `set_index` gives labels a name."""
    is_named = frame.index.name is not None and frame.index.name == values.index.name
    is_renamed = frame.index.dtype.kind == "i" and frame.index.name != values.index.name
    if is_renamed and None in (frame.index.name, values.index.name):
        raise ValueError(
            f"{what} cannot be paired with the rows, since one of the two has row numbers and the "
            f"other a named index, as if set_index has moved one of the two. {_by_name(what)}"
        )
    if _moves(frame) != _moves(values) and not (is_named and frame.known_divisions):
        raise ValueError(
            f"{what} cannot be paired with the rows, since a merge, sort, sample or groupby has "
            f"moved one of the two. {_by_name(what)}"
        )


def _require_distinct(is_distinct: bool, what: str) -> None:
    if not is_distinct:
        raise ValueError(
            f"{what} cannot be paired with the rows, since it is not a column of their frame, and "
            f"the index repeats labels, so it does not show which row is which. {_by_name(what)} "
            "If you call .persist(), call it on the whole frame."
        )
