"""Recognise the parts of a table of counts that are not counts: its totals and its labels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from maxent.data import frames, series
from maxent.data.levels import as_labels, folded
from maxent.data.numbers import as_numbers
from maxent.linalg import Array

# How far, as a share, each name's amounts may be from the others' sum. Published totals are rounded
# apart from their cells. "All" may be an answer, beside "some" and "none", so it must be exact.
_TOTALS = {"all": 1e-5, "total": 0.02, "totals": 0.02, "grand total": 0.02, "sum": 0.02}
# What pandas, polars, Arrow and R call the last column when they count rows.
_AMOUNTS = {"count", "counts", "count_all", "proportion", "len", "size", "freq"}
# What `melt` and people call it. These may also be a column of a two-way table.
_VAGUE_AMOUNTS = {"value", "total", "sum", "frequency"}
# What readers call the row labels that pandas or R wrote to a CSV file with no heading.
_UNHEADED = ("Unnamed: 0", "")
# Fewer consecutive numbers than this are too often counts to be taken for labels.
_SHORTEST_RUN = 3


def _total_name(label: Any) -> str | None:
    if isinstance(label, tuple) and all(isinstance(part, str) and not part for part in label[1:]):
        label = label[0] if label else None  # pandas pads the total of nested labels with blanks
    return folded(label) if isinstance(label, str) and folded(label) in _TOTALS else None


def _named_as_totals(labels: Any) -> list[int]:
    """Beside one other label, a total could not be told from a tie."""
    kind = getattr(getattr(labels, "dtype", None), "kind", "O")
    if len(labels) < 3 or isinstance(labels, range) or kind not in "OU":
        return []
    return [position for position, label in enumerate(labels) if _total_name(label)]


def _adds_up(label: Any, stated: Array, summed: Array) -> bool:
    name = _total_name(label)
    assert name is not None
    agrees = bool(stated.any()) and np.allclose(summed, stated, _TOTALS[name], atol=0)
    if agrees and name == "all" and stated.size == 1:
        raise ValueError(
            f"{label!r} has as much as the other labels together, so it could be their total. If "
            "it is, leave it out; if not, rename it."
        )
    return agrees


def total_along(labels: Any, amounts: Any, axis: int) -> int | None:
    """Which of an axis's labels holds the total of the others, if one does."""
    for position in _named_as_totals(labels):
        numbers = as_numbers(amounts, "The table").astype(float)
        stated = numbers.take(position, axis)
        if _adds_up(labels[position], stated, numbers.sum(axis) - stated):
            return position
    return None


def are_totals(variables: Sequence[Array], amounts: Any) -> Array:
    """Which cells hold totals, in a table that has a label of each variable for each cell."""
    import pandas as pd

    found = np.zeros(len(amounts), bool)
    for own, labels in enumerate(variables):
        if labels.dtype.kind not in "OU":
            continue
        codes, levels = pd.factorize(labels)
        for level in _named_as_totals(levels):
            others = (other for j, other in enumerate(variables) if j != own)
            groups = _group_codes(others, len(codes))
            numbers = as_numbers(amounts, "The table")
            stated = np.bincount(groups, numbers * (codes == level))
            summed = np.bincount(groups, numbers * (codes != level))
            if _adds_up(levels[level], stated, summed):
                found |= codes == level
    return found


def _group_codes(variables: Iterable[Array], count: int) -> Array:
    import pandas as pd

    groups = np.zeros(count, np.intp)
    for labels in variables:
        codes, levels = pd.factorize(labels, use_na_sentinel=False)
        groups = pd.factorize(groups * len(levels) + codes)[0]
    return groups


def without_total_column(table: Any) -> Any:
    """A frame without the column of totals that `pd.crosstab(..., margins=True)` adds."""
    names = frames.column_names(table)
    if (position := total_along(names, table, axis=1)) is None:
        return table
    return frames.select(table, names[:position] + names[position + 1 :])


def amounts_only(table: Any, what: str) -> Any:
    """A labelled table without its totals. A frame of labels and amounts becomes a Series."""
    if isinstance(table, Mapping):
        is_total = are_totals(_variables(list(table)), list(table.values()))
        return {key: table[key] for key, drop in zip(table, is_total, strict=True) if not drop}
    if frames.is_frame(table):
        if _is_long(table, what):
            table = _by_labels(table)
        else:
            table = without_total_column(with_row_labels(table, what))
    if (index := frames.index_of(table)) is None:
        return table
    if table.ndim == 1:
        levels = [as_labels(index.get_level_values(level)) for level in range(index.nlevels)]
        return table[~are_totals(levels, table)]
    position = total_along(index, table, axis=0)
    return table if position is None else table[np.arange(len(table)) != position]


def _variables(labels: list[Any]) -> list[Array]:
    """The labels of each variable, where those of the cells are tuples of one length."""
    are_tuples = all(isinstance(label, tuple) for label in labels)
    if are_tuples and len(set(map(len, labels))) == 1:
        return [as_labels(part) for part in zip(*labels, strict=True)]
    return [as_labels(labels)]


def total_rows(frame: Any, names: Iterable[Any], counts: Array) -> Array:
    """Which rows hold totals over the named variables, or over any other column of labels."""
    named = set(names)
    columns = frames.columns(frame, frames.column_names(frame))
    variables = [
        as_labels(column)
        for name, column in columns.items()
        if name in named or series.kind(column) in ("other", "category")
    ]
    return are_totals(variables, counts)


def counts_column(frame: Any) -> Any:
    """The name of a column that seems to count each combination of the others, or None."""
    names = frames.column_names(frame)
    for position, name in reversed(list(enumerate(names))):
        is_unnamed = name == 0 and 1 not in names
        is_named_so = folded(name) in _AMOUNTS | _VAGUE_AMOUNTS or name == "n" or is_unnamed
        if not is_named_so or series.kind(frames.column(frame, name)) != "number":
            continue
        before = [as_labels(frames.column(frame, other)) for other in names[:position]]
        after = [as_labels(frames.column(frame, other)) for other in names[position + 1 :]]
        # Shares and percentages may follow the counts.
        after = [labels for labels in after if labels.dtype.kind != "f"]
        if _are_cells(before) or (after and _are_cells(before + after)):
            return name
    return None


def _tell_rows_apart(variables: list[Array]) -> bool:
    count = len(variables[0])
    return bool(_group_codes(variables, count).max(initial=-1) + 1 == count)


def _are_cells(variables: list[Array]) -> bool:
    """Whether each row has its own combination of labels, and not through an identifier."""
    if not variables or not _tell_rows_apart(variables):
        return False
    return len(variables) == 1 or not any(_tell_rows_apart([labels]) for labels in variables)


def _is_grid(table: Any, names: list[Any]) -> bool:
    """Whether these columns list every combination of their values once."""
    if len(names) < 2 or 2 ** len(names) > len(table):
        return False
    variables = [as_labels(frames.column(table, name)) for name in names]
    sizes = [int(_group_codes([labels], len(table)).max()) + 1 for labels in variables]
    return math.prod(sizes) == len(table) and _are_cells(variables)


def _has_row_labels(table: Any) -> bool:
    index = frames.index_of(table)
    return index is not None and (index.dtype.kind != "i" or index.name is not None)


def with_row_labels(table: Any, what: str) -> Any:
    """A two-way frame whose row labels, if they are in its first column, are its index again."""
    import pandas as pd

    names = frames.column_names(table)
    if len(names) < 2 or _has_row_labels(table) or not isinstance(names[0], str):
        return table
    first, *rest = names
    column = frames.column(table, first)
    labels = as_labels(column)
    is_heading = len(rest) > 1 and not any(isinstance(name, str) for name in rest)
    if first in _UNHEADED or (is_heading and _tell_rows_apart([labels])):
        cells = {name: as_labels(frames.column(table, name)) for name in rest}
        return pd.DataFrame(cells, pd.Index(labels, name=None if first in _UNHEADED else first))
    if _could_label_rows(table, column):
        raise ValueError(
            f"{what} could hold amounts in its column {first!r}, or the labels of its rows. For "
            f"amounts, use .to_numpy(); for labels, use pandas' .set_index({first!r})."
        )
    return table


def _could_label_rows(table: Any, column: Any) -> bool:
    if series.kind(column) == "category":
        return True
    if series.kind(column) != "number" or len(table) < 2:
        return False
    steps = np.diff(as_numbers(column, "The table").astype(float))
    # A crosstab sorts its rows, and its columns keep their variable's name through reset_index.
    was_crosstab = frames.index_of(table) is not None and table.columns.name is not None
    if was_crosstab and len(table.columns) > 2 and (steps > 0).all():
        return True
    return len(table) >= _SHORTEST_RUN and bool((steps == 1).all())


def _is_long(table: Any, what: str) -> bool:
    names = frames.column_names(table)
    if len(names) < 2 or len(table) < 2 or _has_row_labels(table):
        return False
    *variables, last = names
    if not all(isinstance(name, str) for name in variables):
        return False
    if last == "n" and variables != ["y"]:
        raise ValueError(
            f"{what} could be a two-way table, or labels beside their counts in 'n'. For the "
            "first, use .to_numpy(); for the second, name that column 'count'."
        )
    if last == 0:
        return True
    if folded(last) in _VAGUE_AMOUNTS:
        return _is_grid(table, variables)
    return folded(last) in _AMOUNTS


def _by_labels(table: Any) -> Any:
    import pandas as pd

    *variables, last = frames.column_names(table)
    labels = pd.DataFrame({name: as_labels(frames.column(table, name)) for name in variables})
    return pd.Series(as_labels(frames.column(table, last)), labels.set_index(variables).index)
