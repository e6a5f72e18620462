"""Find the rows and columns of a table that hold the totals of the others."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from maxent.data import frames, series
from maxent.data.cells import group_codes
from maxent.data.levels import as_labels, folded
from maxent.data.numbers import as_numbers
from maxent.linalg import Array

# How far, as a share, each name's amounts may be from the others' sum. Published totals are rounded
# apart from their cells. "All" may be an answer, beside "some" and "none", so it must be exact.
_TOTALS = {"all": 1e-5} | dict.fromkeys(("total", "totals", "grand total", "sum", "overall"), 0.02)
# With a total's name on both axes, each sum may miss by this share of the whole.
_ROUNDED_MARGINS = 0.1
_QUALIFIED_TOTAL = re.compile(r"(row|col|column|n|grand)[ _.]?(total|sum)s?")


def total_name(label: Any) -> str | None:
    if isinstance(label, tuple):
        # pandas pads the total of nested labels with blanks, and may put the values' name first.
        label = next((part for part in reversed(label) if not isinstance(part, str) or part), None)
    if not isinstance(label, str):
        return None
    name = "total" if _QUALIFIED_TOTAL.fullmatch(folded(label)) else folded(label)
    return name if name in _TOTALS else None


def _named_as_totals(labels: Any) -> list[int]:
    """Beside one other label, a total could not be told from a tie."""
    kind = getattr(getattr(labels, "dtype", None), "kind", "O")
    if len(labels) < 3 or isinstance(labels, range) or kind not in "OU":
        return []
    return [position for position, label in enumerate(labels) if total_name(label)]


def _adds_up(label: Any, stated: Array, summed: Array) -> bool:
    name = total_name(label)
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
            groups = group_codes(others, len(codes))
            numbers = as_numbers(amounts, "The table")
            stated = np.bincount(groups, numbers * (codes == level))
            summed = np.bincount(groups, numbers * (codes != level))
            if _adds_up(levels[level], stated, summed):
                found |= codes == level
    return found


def without_total_column(table: Any) -> Any:
    """A frame without the column of totals that `pd.crosstab(..., margins=True)` adds."""
    names = frames.column_names(table)
    if (position := total_along(names, table, axis=1)) is None:
        return table
    return frames.select(table, names[:position] + names[position + 1 :])


def without_shared_total(table: Any) -> Any:
    """A pandas frame without its last row and column, if they are its sums under any one name."""
    index = frames.index_of(table)
    if index is None or min(table.shape) < 3 or not isinstance(index[-1], str):
        return table
    if index[-1] != table.columns[-1]:
        return table
    cells = as_numbers(table, "The table").astype(float)
    room = _ROUNDED_MARGINS * cells[-1, -1] if total_name(index[-1]) else 0
    sides = cells, cells.T
    are_sums = all(np.allclose(side[-1], side[:-1].sum(axis=0), atol=room) for side in sides)
    return table.iloc[:-1, :-1] if are_sums else table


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
