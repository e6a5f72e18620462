"""Notice an index that holds the values of a column, where rows pair by position."""

import re
from collections.abc import Sequence
from datetime import date
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data import frames, series
from maxent.data.indexes import levels_of
from maxent.data.levels import as_labels, plain
from maxent.data.order import as_row_numbers
from maxent.data.singles import as_decimals
from maxent.errors import listing
from maxent.linalg import Array

if TYPE_CHECKING:
    import pandas as pd

# So many of a column's values nearly always show that an index has none of them.
_GLANCE = 16
_SHOWN = 3
# A column with this share of an index's labels is taken for their source.
_SHARED = 0.5
_DAY = re.compile(r"\s*\d{4}-\d\d(-\d\d.*)?")
# As 2024/01/31, 01/31/2024, 31-Jan-24 and Jan 31, 2024 are.
_OTHER_DAY = re.compile(
    r"\s*(\d{4}[/.]\d\d?[/.]\d"
    r"|\d\d?[-/. ](\d\d?[-/.]|[A-Za-z]{3,9}[- ])\d\d"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})"
)
_DAY_FIRST = re.compile(r"\s*(1[3-9][-/]|[23]\d[-/]|\d\d?\.)")
# Dates written as one number, such as 20240131, lie between these.
_PACKED_DAYS = 1e7, 3e7
_NUMBER = re.compile(r"\s*-?\d+(\.\d*)?\s*")


def refuse_other_keys(own: Any, rows: Any, what: str, index: Any = None) -> None:
    """Raise if an index names the rows by a column, in any spelling, but not in their order.

    `index` is that of rows which no longer carry it.
    """
    if own is None:
        return
    index = frames.row_index(rows) if index is None else index
    if frames.is_default_index(own):
        if index is not None and None not in index.names:
            _refuse_keys_beside_numbers(index, own, rows, what)
        return
    is_same = index is not None and frames.is_same_index(own, index)
    if is_same and own.names == index.names:
        return
    what = what.replace("The ", "the ", 1)
    if frames.is_frame(rows):
        _refuse_column_as_keys(own, rows, what, index, is_same)
        numbers = frames.row_numbers(rows) if index is None else index
        if None not in own.names or (index is not None and _are_words_or_times(own)):
            _refuse_keys_beside_numbers(own, numbers, rows, what)
    elif own.nlevels == 1 and _holds_in_other_order(rows, own):
        raise ValueError(
            f"The index of {what} seems to hold the values of the rows, but in another order. To "
            "pair them by label, use .loc[those values]; to pair them by position, use .to_numpy()."
        )


def _are_words_or_times(own: Any) -> bool:
    """Even with no name, these are no row numbers."""
    return own.nlevels == 1 and as_row_numbers(own).inferred_type in ("string", "datetime64")


def _refuse_keys_beside_numbers(keys: Any, numbers: Any, rows: Any, what: str) -> None:
    """Rows that are labelled by a key may have been grouped or sorted since they had numbers.

    Dates in their order are let through, and so is a key that the frame has as a column.
    """
    if not frames.is_frame(rows):
        return
    if not (frames.is_default_index(numbers) and len(keys) == len(numbers) > 1):
        return
    are_times = keys.dtype.kind in "mM" or series.is_a(keys, "pandas", "PeriodIndex")
    if keys.equals(numbers) or (are_times and keys.is_monotonic_increasing):
        return
    if all(frames.has_column(rows, name) for name in keys.names):
        return
    labels = _spelt(keys.get_level_values(-1))
    columns = (column for _, column in frames.each_column(rows) if series.kind(column) != "nested")
    if not any(_spelt(column).equals(labels) for column in columns):
        shown = keys[:_SHOWN] if None in keys.names else keys.names
        raise ValueError(
            f"{what} cannot be paired with the rows, since one of the two is labelled by "
            f"{listing(map(repr, shown))}, and the other has only row numbers. Give both that "
            "index or, to pair them by position, use .to_numpy()."
        )


def _holds_in_other_order(rows: Any, own: Any) -> bool:
    """Whether a sequence, or a column of an array, has just these labels, but not in order."""
    is_sequence = isinstance(rows, list | tuple | np.ndarray) or frames.is_series(rows)
    if not (is_sequence or series.is_a(rows, "pandas", "Index")) or len(rows) != len(own):
        return False
    if isinstance(rows, list | tuple):
        # Longer rows would take a pass in Python, and an identifier is seldom among them.
        if not all(np.isscalar(row) or _is_lone(row) for row in rows[:_GLANCE]):
            return False
        rows = [row[0] if _is_lone(row) else row for row in rows]
    table = as_labels(rows)
    if table.ndim not in (1, 2) or not table.size or table.dtype.names:
        return False
    if table.dtype == object and not isinstance(table.flat[0], str | Number | date):
        return False
    table = table.reshape(len(table), -1)
    columns = [_spelt(table[:, j]) for j in _possible_keys(table[:_GLANCE], own)]
    if not columns or not own.is_unique:
        return False
    labels = _spelt(own)
    if any(values.equals(labels) for values in columns):
        return False
    return any(values.is_unique and _among(values, labels).all() for values in columns)


def _is_lone(row: Any) -> bool:
    return isinstance(row, list | tuple) and len(row) == 1


def _possible_keys(start: Any, own: Any) -> Any:
    """The columns that their first rows do not rule out. Every fit to a split array asks."""
    if start.dtype.kind not in "biuf":
        return range(start.shape[1])
    ordered = np.sort(start, axis=0)
    is_possible = (ordered[1:] != ordered[:-1]).all(axis=0)
    if own.dtype.kind in "iu":
        is_possible &= (start == np.floor(start.astype(float))).all(axis=0)
    return [] if own.dtype.kind in "mM" else np.flatnonzero(is_possible)


def _refuse_column_as_keys(own: Any, frame: Any, what: str, index: Any, is_same: bool) -> None:
    if len(own) != len(frame):
        return
    if index is None and any(map(_are_shuffled_row_numbers, levels_of(own))):
        # The rows of polars and Arrow count from 0, as they would in pandas.
        raise ValueError(
            f"The index of {what} has the row numbers in another order than the rows. To pair "
            "them by number, use .sort_index(); to pair them by position, use .to_numpy()."
        )
    if all(frames.has_column(frame, name) for name in own.names):
        levels = ((own.get_level_values(name), frames.column(frame, name)) for name in own.names)
        names = [] if all(_spelt(a).equals(_spelt(b)) for a, b in levels) else own.names
    else:
        names = [] if is_same or own.nlevels > 1 else _columns_in_other_order(_spelt(own), frame)
    if names:
        raise ValueError(
            f"The index of {what} seems to hold the values of the column "
            f"{listing(map(repr, names))}, but not as the rows have them. To pair them by label, "
            "merge the values into the frame; to pair them by position, use .to_numpy()."
        )


def _are_shuffled_row_numbers(level: Any) -> bool:
    numbers = as_row_numbers(level)
    return not numbers.is_monotonic_increasing and frames.is_permutation(numbers)


def _columns_in_other_order(labels: "pd.Index", frame: Any) -> list[Any]:
    """The identifiers that have many of these labels, unless one has just these, in order."""
    found = []
    glance = np.arange(min(len(frame), _GLANCE))
    for name, column in frames.each_column(frame):
        if series.kind(column) == "nested":
            continue
        if not _among(_spelt_as(frames.take(column, glance), labels), labels).any():
            continue
        values = _spelt_as(column, labels)
        if values.equals(labels):
            return []
        if values.is_unique and _among(values, labels).mean() >= _SHARED:
            found.append(name)
    return found


def _among(values: "pd.Index", labels: "pd.Index") -> Any:
    """pandas would compare labels of two sorts one by one, as objects."""
    sorts = {side.dtype.kind.replace("u", "f").replace("i", "f") for side in (values, labels)}
    return values.isin(labels) if len(sorts) == 1 else np.zeros(len(values), bool)


def _spelt_as(values: Any, labels: "pd.Index") -> "pd.Index":
    """As `_spelt`. Beside times, a number such as 20240131 is one too."""
    import pandas as pd

    own = _spelt(values)
    low, high = _PACKED_DAYS
    if labels.dtype.kind == "M" and own.dtype.kind in "iu" and low < own.min() <= own.max() < high:
        return _spelt(pd.to_datetime(own.astype(str), format="%Y%m%d", errors="coerce"))
    return own


def _spelt(values: Any) -> "pd.Index":
    """Labels as numbers, as times with no zone, or as text with no case or outer spaces."""
    import pandas as pd

    is_pandas = isinstance(values, pd.Index | pd.Series)
    labels = pd.Index(values if is_pandas else as_labels(values), tupleize_cols=False)
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(np.asarray(labels), tupleize_cols=False)
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    if labels.dtype == np.float32:
        labels = pd.Index(as_decimals(labels.to_numpy()))
    if len(labels) and isinstance(labels[0], str) and _OTHER_DAY.match(labels[0]):
        is_day_first = any(_DAY_FIRST.match(str(label)) for label in labels)
        days = pd.to_datetime(labels, "coerce", is_day_first, utc=True, format="mixed")
        labels = labels if days.hasnans else days
    first = labels[0] if len(labels) else None
    if isinstance(first, date) or (isinstance(first, str) and _DAY.fullmatch(first)):
        times = pd.to_datetime(labels, errors="coerce", utc=labels.dtype.kind != "M")
        return pd.DatetimeIndex(times).tz_localize(None).as_unit("us")
    if labels.dtype.kind in "iuf":
        return pd.Index(np.asarray(labels), tupleize_cols=False)
    if _NUMBER.fullmatch(str(first)):
        return pd.Index(pd.to_numeric(np.asarray(labels, object), errors="coerce"))
    return labels.astype(str).str.strip().str.casefold()


def is_looked_up(index: Any, X: Any) -> bool:
    """Whether an index repeats a column of X, as that of `table.loc[X.word]` does."""
    if not (frames.is_frame(X) or frames.is_series(X) or isinstance(X, np.ndarray | Sequence)):
        return False
    cells = frames.as_array(X) if frames.is_frame(X) else as_labels(X)
    labels = index.tolist()
    return any(_is_same(column, labels) for column in cells.reshape(len(labels), -1).T)


def _is_same(column: Array, labels: list[Any]) -> bool:
    import pandas as pd

    return not pd.isna(column).any() and list(map(plain, column)) == labels


def refuse_regrouped(own: Any, frame: Any, what: str) -> None:
    """Raise if a function's result is indexed by columns of its frame, as `groupby` leaves it."""
    if None in own.names or not frames.is_frame(frame) or len(own) != len(frame):
        return
    is_keyed = all(frames.has_column(frame, name) for name in own.names)
    if is_keyed and not is_looked_up(own, frame):
        refuse_other_keys(own, frame, f"what {what[0].lower()}{what[1:]} returned")
