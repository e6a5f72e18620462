"""Refuse labels and observations where a table of amounts is wanted."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from maxent.data import frames, series
from maxent.data.cells import group_codes
from maxent.data.headings import has_row_labels
from maxent.data.levels import as_labels

# So many rows with no labels are observations, if they take only so few different whole values.
_MANY_ROWS = 50
_FEW_VALUES = 30
_ROWS_TO_A_VALUE = 5


def refuse_observations(table: Any, what: str) -> None:
    if isinstance(table, Mapping) and any(isinstance(v, list) for v in table.values()):
        raise TypeError(f"{what} is a dict of sequences. Make it a frame.")
    if _pairs_labels_with_counts(table):
        raise ValueError(
            f"{what} seems to hold labels beside their counts, as np.unique and most_common give. "
            "Pass a dict by label or, if every entry is a cell, an array."
        )
    if _holds_labels(table) or _repeats_few_values(table):
        raise ValueError(
            f"{what} seems to hold observations. Count them first, as with value_counts or "
            "crosstab or, if they are amounts, use .to_numpy()."
        )
    is_two_way = frames.is_frame(table) and table.shape[1] > 1 and has_row_labels(table)
    if is_two_way and not table.index.is_unique:
        raise ValueError(
            f"{what} repeats the labels of its rows, so it is no two-way table. If it is a long "
            "one, use .reset_index(), and name its last column 'count'."
        )


def _pairs_labels_with_counts(table: Any) -> bool:
    if hasattr(table, "_fields") or not isinstance(table, list | tuple) or len(table) < 2:
        return False
    if isinstance(table, tuple) and [type(part) for part in table] == [np.ndarray] * 2:
        labels, counts = table
        is_flat = labels.ndim == 1 and labels.dtype.kind in "biuf"
        return is_flat and counts.dtype.kind == "i" and bool((labels[1:] > labels[:-1]).all())
    if not all(type(row) is tuple and len(row) == 2 and isinstance(row[0], Real) for row in table):
        return False
    labels, counts = zip(*table, strict=True)
    if len(labels) == 2:
        return set(labels) == {0, 1} and min(counts) > 1
    is_sorted = list(labels) == sorted(labels) or list(counts) == sorted(counts, reverse=True)
    return is_sorted and len(set(labels)) == len(labels)


def _holds_labels(table: Any) -> bool:
    if not frames.is_series(table):
        return False
    return series.kind(table) == "category" or series.values(table).dtype.kind == "b"


def _repeats_few_values(table: Any) -> bool:
    is_frame = frames.is_frame(table)
    if not (is_frame or frames.is_series(table)) or len(table) < _MANY_ROWS:
        return False
    parts = [part for _, part in frames.each_column(table)] if is_frame else [table]
    if has_row_labels(table) or len(parts) > 2:
        return False
    columns = list(map(as_labels, parts))
    if any(column.dtype.kind not in "biuf" or (column % 1).any() for column in columns):
        return False
    distinct = group_codes(columns, len(table)).max() + 1
    return bool(distinct <= min(_FEW_VALUES, len(table) / _ROWS_TO_A_VALUE))
