"""Notice an index that holds the values of a frame's column, where rows pair by position."""

import re
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data import frames, series
from maxent.data.levels import as_labels
from maxent.errors import listing

if TYPE_CHECKING:
    import pandas as pd

# So many of a column's values nearly always show that an index has none of them.
_GLANCE = 16
# A column with this share of an index's labels is taken for their source.
_SHARED = 0.5
_DAY = re.compile(r"\s*\d{4}-\d\d(-\d\d.*)?")
_NUMBER = re.compile(r"\s*-?\d+(\.0*)?\s*")


def refuse_other_keys(own: Any, frame: Any, what: str) -> None:
    """Raise if an index names the rows by a column, in any spelling, but not in their order."""
    if own is None or not frames.is_frame(frame) or len(own) != len(frame):
        return
    index = frames.row_index(frame)
    is_same = index is not None and own.equals(index)
    if frames.is_default_index(own) or (is_same and own.names == index.names):
        return
    if index is None and own.dtype.kind in "iu" and frames.is_default_index(own.sort_values()):
        # The rows of polars and Arrow count from 0, as they would in pandas.
        raise ValueError(
            f"{what} has the row numbers as its index, in another order than the rows. To pair "
            "them by number, use .sort_index(); to pair them by position, use .to_numpy()."
        )
    if all(frames.has_column(frame, name) for name in own.names):
        levels = ((own.get_level_values(name), frames.column(frame, name)) for name in own.names)
        names = [] if all(_spelt(a).equals(_spelt(b)) for a, b in levels) else own.names
    else:
        names = [] if is_same or own.nlevels > 1 else _columns_in_other_order(_spelt(own), frame)
    if names:
        what = what.replace("The ", "the ", 1)
        raise ValueError(
            f"The index of {what} seems to hold the values of the column "
            f"{listing(map(repr, names))}, but not as the rows have them. To pair them by label, "
            "merge the values into the frame; to pair them by position, use .to_numpy()."
        )


def _columns_in_other_order(labels: "pd.Index", frame: Any) -> list[Any]:
    """The identifiers that have many of these labels, unless one has just these, in order."""
    found = []
    glance = np.arange(min(len(frame), _GLANCE))
    for name, column in frames.each_column(frame):
        if (
            series.kind(column) == "nested"
            or not _among(_spelt(frames.take(column, glance)), labels).any()
        ):
            continue
        values = _spelt(column)
        if values.equals(labels):
            return []
        if values.is_unique and _among(values, labels).mean() >= _SHARED:
            found.append(name)
    return found


def _among(values: "pd.Index", labels: "pd.Index") -> Any:
    """pandas would compare labels of two sorts one by one, as objects."""
    sorts = {side.dtype.kind.replace("u", "f").replace("i", "f") for side in (values, labels)}
    return values.isin(labels) if len(sorts) == 1 else np.zeros(len(values), bool)


def _spelt(values: Any) -> "pd.Index":
    """Labels as numbers, as times with no zone, or as text with no case or outer spaces."""
    import pandas as pd

    is_pandas = isinstance(values, pd.Index | pd.Series)
    labels = pd.Index(values if is_pandas else as_labels(values), tupleize_cols=False)
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(np.asarray(labels), tupleize_cols=False)
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    first = labels[0] if len(labels) else None
    if isinstance(first, date) or (isinstance(first, str) and _DAY.fullmatch(first)):
        times = pd.to_datetime(labels, errors="coerce", utc=labels.dtype.kind != "M")
        return pd.DatetimeIndex(times).tz_localize(None).as_unit("us")
    if labels.dtype.kind in "biuf":
        return pd.Index(np.asarray(labels), tupleize_cols=False)
    if _NUMBER.fullmatch(str(first)):
        return pd.Index(pd.to_numeric(np.asarray(labels, object), errors="coerce"))
    return labels.astype(str).str.strip().str.casefold()
