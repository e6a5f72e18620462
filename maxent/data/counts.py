"""Recognise the parts of a table of counts that are not counts: its totals and its labels."""

from typing import Any

import numpy as np

from maxent.data import frames
from maxent.data.levels import as_labels, folded
from maxent.data.numbers import as_numbers

_TOTALS = {"all", "total", "sum"}
# What pandas, polars, Arrow and R call the last column when they count rows.
_AMOUNTS = {"count", "counts", "count_all", "proportion", "len", "size", "freq"}


def without_total_column(table: Any) -> Any:
    """A frame without the column of totals that `pd.crosstab(..., margins=True)` adds."""
    names = frames.column_names(table)
    if len(names) < 3 or len(table) < 2 or folded(names[-1]) not in _TOTALS:
        return table
    amounts = as_numbers(table, "The table")
    is_total = np.allclose(amounts[:, :-1].sum(axis=1), amounts[:, -1], atol=0)
    return frames.select(table, names[:-1]) if is_total else table


def amounts_only(table: Any, what: str) -> Any:
    """A two-way frame without its totals, or a frame of labels and amounts as a Series."""
    if not frames.is_frame(table):
        return table
    if _is_long(table, what):
        return _by_labels(table)
    table = without_total_column(table)
    index = frames.index_of(table)
    if index is None or not len(index) or folded(index[-1]) not in _TOTALS:
        return table
    return without_total_column(table.T).T


def _is_long(table: Any, what: str) -> bool:
    names = frames.column_names(table)
    index = frames.index_of(table)
    has_row_labels = index is not None and (index.dtype.kind != "i" or index.name is not None)
    if len(names) < 2 or len(table) < 2 or has_row_labels:
        return False
    *variables, last = names
    if not all(isinstance(name, str) for name in variables):
        return False
    if last == "n" and variables != ["y"]:
        raise ValueError(
            f"{what} could be a two-way table, or labels beside their counts in 'n'. For the "
            "first, use .to_numpy(); for the second, name that column 'count'."
        )
    return last == 0 or folded(last) in _AMOUNTS


def _by_labels(table: Any) -> Any:
    import pandas as pd

    *variables, last = frames.column_names(table)
    labels = pd.DataFrame({name: as_labels(frames.column(table, name)) for name in variables})
    return pd.Series(as_labels(frames.column(table, last)), labels.set_index(variables).index)
