"""Read Dask arrays and frames, and pair other values with their rows.

Two arrays pair by position. A frame pairs with its own columns, or with an index that names each
row once and agrees with its own. Nothing else shows that two collections have the same rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from numbers import Real
from operator import getitem
from typing import Any

import numpy as np

from maxent.chunks.categories import with_sorted_codes
from maxent.chunks.origins import is_gathered, is_sampled
from maxent.chunks.plans import (
    is_own,
    is_reordered_by_tuning,
    naming_advice,
    require_labels_kept,
    require_moved_alike,
    require_one_draw,
)
from maxent.chunks.rows import Chunks, node_of
from maxent.chunks.tasks import (
    Node,
    as_dask_array,
    as_dask_series,
    is_dask_array,
    reduced,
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


def _with_known_chunks(array: Any) -> Any:
    # Dask finds the sizes in place, and the caller's object must not change.
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _matched(values: Any, rows: Any, what: str) -> Any:
    if len(values) != len(rows):
        raise ValueError(
            f"{what} has {len(values):,} rows there, but the frame has {len(rows):,}. "
            + naming_advice(what)
        )
    if not frames.is_same_index(values.index, rows.index):
        raise ValueError(
            f"The index of {what} does not match the index of the rows, in order. "
            + naming_advice(what)
        )
    return values


def _repeated(rows: Any, value: float) -> Any:
    return np.full(rows.shape[0], value)


def _as_series(values: Any, rows: Any, name: str) -> Any:
    import pandas as pd

    return pd.Series(values, rows.index, name=name)


def _cheapest_column(frame: Any) -> Any:
    """A Series with the frame's rows. For the index alone, Dask may read every column."""
    # One partition is cheap anyway, and Dask fails to take a column of some, as after `nlargest`.
    if frame.npartitions == 1 or not len(frame.columns):
        return frame.index.to_series()
    numeric = (name for name, kind in frame.dtypes.items() if kind.kind in "biuf")
    return frame[next(numeric, frame.columns[0])]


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
        for comes_from, step in (is_sampled, ".sample()"), (is_gathered, "groupby or nlargest"):
            if comes_from(values) != comes_from(self.data):
                raise ValueError(
                    f"{what} cannot be paired with the rows, since just one of the two comes from "
                    f"{step}. Take both from its result."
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
        if is_shuffled is None:
            require_one_draw(data)
        self.data = data.copy()
        self._is_shuffled = bool(shuffling_tasks(data)) if is_shuffled is None else is_shuffled
        self._read = self.data if columns is None else self.data[list(dict.fromkeys(columns))]
        self._blank = _cheapest_column(self._read)
        self.blank = Chunks(self._source(self._blank))
        self.rows = with_sorted_codes(Chunks(self._source(self._read), self.blank), self._read)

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
            column = frames.column(self.data, values)
            return with_sorted_codes(Chunks(self._source(column), self.blank), column)
        if is_dask(values) and not is_dask_array(values):
            table = self._from_dask(values, what)
        elif frames.index_of(values) is not None:
            table = self._from_pandas(values, what)
        else:
            raise ValueError(
                f"{what} cannot be paired with the rows, since it has no index, and Dask may have "
                f"put a frame's rows in another order. {naming_advice(what)}"
            )
        matched = Chunks(self._source(table), self.blank).map(_matched, self.blank, what)
        return with_sorted_codes(matched, table)

    def _from_dask(self, values: Any, what: str) -> Any:
        import dask.dataframe as dd

        if isinstance(values, dd.Index):
            values = values.to_series()
        require_moved_alike(self.data, values, what)
        has_same_source = is_own(values, self.data)
        if len({table.index.dtype.kind in "iuf" for table in (values, self.data)}) > 1:
            raise ValueError(f"The index of {what} is of another type. {naming_advice(what)}")
        if values.known_divisions and self.data.known_divisions:
            if values.divisions != self.data.divisions:
                values = values.repartition(divisions=self.data.divisions, force=True)
        elif values.npartitions != self.data.npartitions:
            raise ValueError(
                f"{what} has {values.npartitions} partitions, but the frame has "
                f"{self.data.npartitions}. {naming_advice(what)}"
            )
        if not has_same_source:
            require_labels_kept(self.data, what)
            require_labels_kept(values, what)
            require_numbered_alike(self.data, values, what)
            _require_distinct(self._has_distinct_labels, what)
        return values

    def _from_pandas(self, values: Any, what: str) -> Any:
        import dask.dataframe as dd

        require_labels_kept(self.data, what)
        require_numbered_alike(self.data, values, what)
        require_moved_alike(self.data, values, what)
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
        return not (self._is_shuffled or is_reordered_by_tuning(self.data))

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
        if self.data.known_divisions or is_own(series, self.data):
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


def _require_distinct(is_distinct: bool, what: str) -> None:
    if not is_distinct:
        raise ValueError(
            f"{what} cannot be paired with the rows, since it is not a column of their frame, and "
            f"the index repeats labels, so it does not show which row is which. "
            f"{naming_advice(what)} If you call .persist(), call it on the whole frame."
        )
