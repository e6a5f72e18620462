"""Check that values which are paired with rows by position are in the order of those rows."""

import sys
from functools import cache
from typing import Any

import numpy as np

from maxent.data.frames import (
    index_of,
    is_dask,
    is_dask_table,
    is_same_index,
    row_index,
    row_numbers,
)
from maxent.data.indexes import levels_of
from maxent.data.levels import as_labels
from maxent.data.series import is_a
from maxent.linalg import Array


def aligned(values: Any, index: Any, what: str, *, is_computed: bool = False) -> Any:
    """Check that pairing a pandas object with rows by position also pairs them by index.

    Where the two disagree, either could be meant: a shuffled frame beside a freshly made series
    looks just like a frame beside a series that was sorted on its own. Values that a
    function computed from these very rows cannot be those of other rows, only in another order.
    """
    if is_dask_table(values):
        raise ValueError(
            f"{what} is in Dask, which may have moved its rows, and the other rows are in memory. "
            "Pass the result of .compute(), once you know that the two are in one order."
        )
    if index is None:
        return values
    require_unmoved(values, index, what)
    own = row_index(values)
    if own is None or len(own) != len(index) or is_same_index(own, index):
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
    if not (own.equals(row_numbers(own)) or index.equals(row_numbers(index))):
        return False
    if index.nlevels > 1:
        own, index = index, own
    if own.nlevels > 1:
        # `groupby(...).apply` keeps the rows' numbers as one level, in the order of the groups.
        levels = levels_of(own)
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
    """With no labels on either side, nothing shows whether `dd.from_pandas` moved one of them."""
    if not all(index is None or _is_new(index) for index in map(index_of, (rows, values))):
        return
    first, second = _pandas_parts(rows), _pandas_parts(values)
    if _may_be_sorted(first + second) and not _have_same_labels(first, second):
        raise ValueError(
            f"{what} cannot be paired with the rows, since one of the two is an array from "
            "dd.from_pandas, which sorts by the index, and the other has no labels to show that it "
            "is in that order. Take both from one frame, or call .reset_index(drop=True) before "
            "dd.from_pandas."
        )


def require_numbered_alike(frame: Any, values: Any, what: str) -> None:
    """Shuffled row numbers, once `dd.from_pandas` has sorted them, equal any default index."""
    for moved, other in (frame, values), (values, frame):
        parts = _pandas_parts(moved, is_table=True)
        others = _pandas_parts(other, is_table=True)
        own = _indexes(others if is_dask(other) else [other])
        # Dask numbers the rows of an array or of a file anew.
        is_new = all(map(_is_new, own)) and other.index.dtype.kind == "i" and not other.index.name
        # On the way through an array, Dask fuses those tasks, and their labels cannot be seen.
        is_hidden = bool(parts) and not _indexes(parts) and not others
        if is_new and (is_hidden or _may_be_sorted(parts) or _was_reversed(moved)):
            raise ValueError(
                f"{what} cannot be paired with the rows, since one of the two has the default "
                "index, and dd.from_pandas may have sorted the other into that order. Make it a "
                "column of the pandas frame, and pass that column's name."
            )


def _was_reversed(table: Any) -> bool:
    """pandas 3 sorts a descending RangeIndex into the default one, but the plan keeps it."""
    steps = table.expr.walk() if is_dask_table(table) else ()
    indexes: list[Any] = [getattr(s.operands[0], "index", None) for s in steps if s.operands]
    return any(is_a(index, "pandas", "RangeIndex") and index.step < 0 for index in indexes)


def _have_same_labels(first: list[Any], second: list[Any]) -> bool:
    """Whether `dd.from_pandas` left the rows of both in one order, from indexes of one sort."""
    sides = _indexes(first), _indexes(second)
    if not all(sides) or _may_be_sorted(first) != _may_be_sorted(second):
        return False
    # An array may read one frame twice, for different columns.
    mine, theirs = (indexes[0].append(indexes[1:]).unique() for indexes in sides)
    return is_same_index(mine, theirs)


def _is_new(index: Any) -> bool:
    """Whether pandas may have given these labels to rows in any order."""
    return is_a(index, "pandas", "RangeIndex") and index.name is None


def _indexes(parts: list[Any]) -> list[Any]:
    tables = (
        part if index_of(part) is not None else getattr(part, "value", None) for part in parts
    )
    return [index for table in tables if (index := index_of(table)) is not None]


def _may_be_sorted(parts: list[Any]) -> bool:
    """Rows that were shuffled or chosen from others have lost their RangeIndex."""
    return not all(is_a(index, "pandas", "RangeIndex") for index in _indexes(parts))


def _pandas_parts(array: Any, is_table: bool = False) -> list[Any]:
    """The tasks that hold the partitions which `dd.from_pandas` gave to an array, or to a table."""
    if (
        not is_dask(array)
        or is_dask_table(array) != is_table
        or "dask.dataframe" not in sys.modules
    ):
        return []
    graph = array.__dask_graph__()
    kind = _pandas_kind()
    keys = sorted((key for key in graph if kind in str(key)), key=lambda key: key[1:2])
    return [graph[key] for key in keys]


@cache
def _pandas_kind() -> str:
    """What Dask calls those tasks, learnt by having it plan one."""
    probe = sys.modules["dask.dataframe"].from_pandas(sys.modules["pandas"].Series([0]), 1)
    return sys.modules["dask.utils"].key_split(probe.__dask_keys__()[0])
