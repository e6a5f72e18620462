"""Find the row labels of a two-way table, where they have come to stand among its columns."""

import math
import re
from typing import Any

import numpy as np

from maxent.data import frames, series
from maxent.data.cells import (
    tell_rows_apart,
)
from maxent.data.levels import as_labels, folded
from maxent.data.numbers import as_numbers
from maxent.data.totals import total_name
from maxent.linalg import Array

# What readers call the row labels that pandas or R wrote to a CSV file with no heading.
_UNHEADED = ("Unnamed: 0", "")
# Fewer consecutive numbers than this are too often counts to be taken for labels.
_SHORTEST_RUN = 3
# Counts in no order rise through this many rows less than once in a hundred tables.
_SHORTEST_RISE = 5
# Headings that name a variable or an amount, as the levels at the head of a two-way table do not.
VARIABLES = {
    *("age", "bin", "category", "class", "code", "day", "dose", "face", "grade", "group", "hour"),
    *("id", "index", "key", "label", "level", "month", "outcome", "rank", "rating", "score"),
    *("size", "stage", "state", "time", "value", "week", "year", "zone"),
}
_SHARES = {"prob", "probability", "pmf", "share", "percent", "pct", "weight"}
# Headings that leave no room for a third level, unless it is one of the undecided.
_PAIRS = [
    *({"yes", "no"}, {"y", "n"}, {"true", "false"}, {"male", "female"}, {"m", "f"}),
    *({"dead", "alive"}, {"cases", "controls"}, {"success", "failure"}),
]
_UNDECIDED = {"maybe", "unsure", "undecided", "unknown", "other", "missing", "na", "nan"}


def has_row_labels(table: Any) -> bool:
    index = frames.index_of(table)
    return index is not None and (index.dtype.kind != "i" or index.name is not None)


def with_row_labels(table: Any, what: str) -> Any:
    """A two-way frame whose row labels, if they are in its first column, are its index again."""
    import pandas as pd

    names = frames.column_names(table)
    if len(names) < 2 or has_row_labels(table) or not isinstance(names[0], str):
        return table
    first, *rest = names
    labels = as_labels(frames.column(table, first))
    is_heading = len(rest) > 1 and not any(isinstance(name, str) for name in rest)
    if first in _UNHEADED or (is_heading and tell_rows_apart([labels])):
        cells = {name: as_labels(frames.column(table, name)) for name in rest}
        return pd.DataFrame(cells, pd.Index(labels, name=None if first in _UNHEADED else first))
    if _could_label_rows(table, first):
        raise _could_be_labels(first, what)
    if _ends_in_labels(table):
        raise _could_be_labels(names[-1], what)
    return table


def _could_be_labels(name: Any, what: str) -> ValueError:
    return ValueError(
        f"{what} could hold amounts in its column {name!r}, or the labels of its rows. For "
        f"amounts, use .to_numpy(); for labels, use pandas' .set_index({name!r})."
    )


def _ends_in_labels(table: Any) -> bool:
    """Parquet stores a named index after the cells, and polars does not say that it was one."""
    *rest, last = frames.column_names(table)
    column = frames.column(table, last)
    if frames.index_of(table) is not None or series.kind(column) != "number" or total_name(last):
        return False
    is_variable = _names_variable(last) and not any(map(_names_variable, rest))
    stands_apart = is_variable or (all(map(_is_numeral, rest)) and not _is_numeral(last))
    if stands_apart and tell_rows_apart([as_labels(column)]):
        return True
    return len(rest) > 1 and _could_label_rows(table, last)


def _could_label_rows(table: Any, heading: Any) -> bool:
    """Any numbers could be counts, so something must set this column apart from the others."""
    column = frames.column(table, heading)
    if series.kind(column) == "category":
        return True
    if series.kind(column) != "number" or len(table) < 2:
        return False
    rest = [name for name in frames.column_names(table) if name != heading]
    numbers = as_numbers(column, "The table").astype(float)
    if tell_rows_apart([numbers]) and _heads_labels(heading, rest):
        return True
    cells = as_numbers(frames.select(table, rest), "The table").astype(float)
    if tell_rows_apart([numbers]) and math.isclose(cells.sum(), 1) and not _are_whole(cells).all():
        return True  # the other columns are all the probability
    if sorted(numbers) == [0, 1] and (cells > 1).all():
        return True  # no and yes
    if len(table) >= _SHORTEST_RUN and (np.diff(np.sort(numbers)) == 1).all():
        return True  # in any order, since polars' pivot does not sort
    if not (np.diff(numbers) > 0).all():
        return False
    # A crosstab sorts its rows, and its columns keep their variable's name through reset_index.
    was_crosstab = frames.index_of(table) is not None and table.columns.name is not None
    if len(rest) > 1 and (
        was_crosstab or (all(map(_is_numeral, rest)) and not _is_numeral(heading))
    ):
        return True
    if len(table) < _SHORTEST_RUN:
        return False
    rises_alone = not (np.diff(cells, axis=0) > 0).all(axis=0).any()
    is_other_kind = (_are_whole(cells) != _are_whole(numbers)).all()
    return bool(is_other_kind or (rises_alone and len(table) >= _SHORTEST_RISE))


def stray_heading(names: list[Any]) -> Any:
    """The one heading that names the rows or a variable, where the others name levels. Or None."""
    text = [name for name in names if isinstance(name, str)]
    strays = [name for name in text if name in _UNHEADED or _names_variable(name)]
    return strays[0] if len(strays) == 1 and len(names) > 2 else None


def _heads_labels(first: str, rest: list[Any]) -> bool:
    """Whether one heading is not one more of the kind that the others are."""
    others = set(map(folded, rest))
    if others in _PAIRS:
        return folded(first) not in _UNDECIDED
    is_variable = _names_variable(first) and not any(map(_names_variable, others))
    return is_variable or (len(others) == 1 and others <= _SHARES and folded(first) not in _SHARES)


def _names_variable(heading: str) -> bool:
    """Words may qualify it, as in dose_mg. Beside a number, as in "group 1", it is a level."""
    words = re.split(r"[\W_]+", folded(heading))
    return not VARIABLES.isdisjoint(words) and not any(map(str.isdigit, heading))


def _is_numeral(heading: Any) -> bool:
    return re.match(r"[<>≤≥=(\[-]*\d", folded(heading)) is not None


def _are_whole(numbers: Array) -> Array:
    return (numbers == np.round(numbers)).all(axis=0)
