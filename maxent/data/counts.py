"""Find the amounts in a table of counts, whether it is long, wide or a tally."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from maxent.data import frames, series
from maxent.data.cells import (
    are_cells,
    fill_cells,
    is_grid,
    labels_of,
    tell_rows_apart,
)
from maxent.data.headings import VARIABLES, has_row_labels, with_row_labels
from maxent.data.indexes import levels_of, with_flat_index
from maxent.data.labels import with_labels
from maxent.data.levels import as_labels, folded
from maxent.data.numbers import as_numbers
from maxent.data.observations import refuse_observations
from maxent.data.totals import are_totals, total_along, without_shared_total, without_total_column
from maxent.linalg import Array

# What pandas, polars, Arrow and R call the last column when they count rows.
_AMOUNTS = {"count", "counts", "count_all", "proportion", "len", "size", "freq"}
# What `melt` and people call it. These may also be a column of a two-way table.
_VAGUE_AMOUNTS = {"value", "total", "sum", "frequency"}
_AGGREGATE = re.compile(r".+_(count|sum)")
# Observations repeat within so many rows, which spares a pass over the rest.
_GLANCE = 1000
_ROUNDED_SHARE = 0.005


def amounts_only(table: Any, what: str) -> Any:
    """A labelled table without its totals. A frame of labels and amounts becomes a Series."""
    table = _by_fields(with_labels(_unnested(table), keeps_names=True))
    refuse_observations(table, what)
    if isinstance(table, Mapping):
        is_total = are_totals(_variables(list(table)), list(table.values()))
        return {key: table[key] for key, drop in zip(table, is_total, strict=True) if not drop}
    if frames.is_frame(table):
        if _is_long(table, what):
            table = _by_labels(table)
        elif _is_column_of_cells(table):
            table = table.iloc[:, 0]
        else:
            _refuse_counts_among_columns(table, what)
            _refuse_other_totals(table, what)
            table = without_total_column(without_shared_total(with_row_labels(table, what)))
    if (index := frames.index_of(table)) is None:
        return table
    if table.ndim == 1:
        table = with_flat_index(table)
        levels = list(map(as_labels, levels_of(index)))
        is_total = are_totals(levels, table)
        return table[~is_total] if is_total.any() else table
    position = total_along(index, table, axis=0)
    return table if position is None else table[np.arange(len(table)) != position]


def _unnested(table: Any) -> Any:
    """In polars, the expression `value_counts` gives a column of structs."""
    if not series.is_a(table, "polars", "DataFrame"):
        return table
    structs = [name for name, kind in table.schema.items() if hasattr(kind, "fields")]
    return _unnested(table.unnest(structs)) if structs else table


def _refuse_counts_among_columns(table: Any, what: str) -> None:
    """Labels or percentages beside a column of counts are not more cells."""
    names = frames.column_names(table)
    counts = [name for name in names if folded(name) in _AMOUNTS - VARIABLES]
    if not counts and len(table) > 1 and (repeated := _repeated_amounts(table)) is not None:
        counts = [repeated]
    if counts and len(names) > 1 and len(table) > 1:
        raise ValueError(
            f"{what} seems to have its amounts in the column {counts[0]!r}. Keep just the labels "
            "and that column, with it last or, if every entry is a cell, use .to_numpy()."
        )


def _refuse_other_totals(table: Any, what: str) -> None:
    """A last column n of sums, or the mean that `crosstab(normalize=, margins=True)` adds."""
    if min(table.shape) < 2 or not has_row_labels(table):
        return
    cells = as_numbers(table, what).astype(float)
    for labels, lines in (table.index, cells), (table.columns, cells.T):
        is_mean = labels[-1] == "All" and np.allclose(lines.sum(axis=1), 1)
        is_sum = labels[-1] in ("n", "N") and np.array_equal(lines[-1], lines[:-1].sum(axis=0))
        if len(labels) > 2 and (is_mean or is_sum):
            raise ValueError(
                f"{what} seems to hold the whole under {labels[-1]!r}, beside its parts. Leave it "
                "out or, if it is a level, rename it."
            )


def _repeated_amounts(table: Any) -> Any:
    """The column that the others repeat: as its shares, or as `groupby(...).count()` does."""
    names = frames.column_names(table)
    if len(names) < 2 or any(
        series.kind(part) != "number" for _, part in frames.each_column(table)
    ):
        return None
    first, *others = as_numbers(table, "The table").astype(float).T
    if not (first.sum() > 0 and (first % 1 == 0).all() and np.ptp(first)):
        return None
    is_grouped = has_row_labels(table) and None not in table.index.names and not table.columns.name
    if is_grouped and all(np.array_equal(first, other) for other in others):
        return names[0]
    shares = first / first.sum()
    are_shares = all(np.allclose(other, shares, 0, _ROUNDED_SHARE) for other in others)
    return names[0] if are_shares and all((other % 1).any() for other in others) else None


def _by_fields(table: Any) -> Any:
    """A named tuple as a dict, and a dict by named tuples as a Series whose levels have names."""
    if isinstance(table, tuple) and hasattr(table, "_asdict"):
        if {"values", "counts"} <= set(fields := table._asdict()):  # as np.unique_counts gives
            return dict(zip(fields["values"], fields["counts"], strict=True))
        return table._asdict() if all(map(np.isscalar, table)) else table
    fields = {getattr(key, "_fields", ()) for key in table} if isinstance(table, Mapping) else ()
    if len(fields) != 1 or () in fields:
        return table
    import pandas as pd

    return pd.Series(list(table.values()), pd.MultiIndex.from_tuples(table, names=min(fields)))


def _is_column_of_cells(table: Any) -> bool:
    """As `value_counts().to_frame()` is. A crosstab of one column names that axis."""
    index = frames.index_of(table)
    is_column = index is not None and table.shape[1] == 1 and index.nlevels > 1
    return is_column and set(table.columns.names) <= {None, "col_0"}


def _variables(labels: list[Any]) -> list[Array]:
    """The labels of each variable, where those of the cells are tuples of one length."""
    are_tuples = all(isinstance(label, tuple) for label in labels)
    if are_tuples and len(set(map(len, labels))) == 1:
        return [as_labels(part) for part in zip(*labels, strict=True)]
    return [as_labels(labels)]


def counts_column(frame: Any) -> Any:
    """The name of a column that seems to count each combination of the others, or None."""
    names = frames.column_names(frame)
    for position, name in reversed(list(enumerate(names))):
        is_unnamed = name == 0 and 1 not in names
        is_named_so = folded(name) in _AMOUNTS | _VAGUE_AMOUNTS or name == "n" or is_unnamed
        is_named_so = is_named_so or _is_aggregate(name, names)
        if not is_named_so or series.kind(frames.column(frame, name)) != "number":
            continue
        before = [as_labels(frames.column(frame, other)) for other in names[:position]]
        after = [as_labels(frames.column(frame, other)) for other in names[position + 1 :]]
        # Shares and percentages may follow the counts.
        after = [labels for labels in after if labels.dtype.kind != "f"]
        if are_cells(before) or (after and are_cells(before + after)):
            return name
    return None


def _is_aggregate(name: Any, names: list[Any]) -> bool:
    """Whether it alone is named as Arrow names what `group_by` adds up, as in k_count."""
    return [own for own in names if _AGGREGATE.fullmatch(str(own))] == [name]


def counts_beside(frame: Any, variables: list[Any]) -> Any:
    """A column that could hold counts, under any name, if the rows are cells of these variables."""
    names = frames.column_names(frame)
    kinds = {name: series.kind(frames.column(frame, name)) for name in names}
    numeric = [name for name in names if kinds[name] == "number" and name not in variables]
    if not numeric:
        return None
    start = frames.take_rows(frame, np.arange(min(len(frame), _GLANCE)))
    is_table = tell_rows_apart(labels_of(start, variables)) and fill_cells(frame, variables)
    if not is_table:
        # The table may have more variables than the model, which sums over them.
        others = [name for name in names if name != numeric[-1]]
        with suppress(TypeError):  # a column of lists is no variable
            few = 2 ** len(others) <= len(frame)
            is_table = few and tell_rows_apart(labels_of(start, others)) and is_grid(frame, others)
    if not is_table:
        return None
    columns = ((name, as_numbers(frames.column(frame, name), "counts")) for name in numeric[::-1])
    return next((name for name, amounts in columns if (amounts >= 0).all()), None)


def is_tally(values: Any) -> bool:
    """Whether it has an amount for each label, as a dict or the result of `value_counts` has."""
    if isinstance(values, Mapping):
        return True
    index = frames.index_of(values)
    if index is None or values.ndim != 1 or values.dtype.kind not in "iuf" or not index.is_unique:
        return False
    if values.name in ("count", "proportion", "probability"):
        # A column of that name keeps its row numbers in order, where `value_counts` sorts amounts.
        is_by_amount = values.is_monotonic_decreasing and not frames.is_default_index(index)
        return has_row_labels(values) or is_by_amount
    is_whole = len(values) > 1 and values.min() >= 0 and math.isclose(values.sum(), 1)
    return is_whole and values.dtype.kind == "f" and not frames.is_default_index(index)


def refuse_tally(values: Any, what: str, remedy: str) -> None:
    if is_tally(values):
        raise ValueError(
            f"The {what} are a Series that seems to hold an amount for each label. If it does, "
            f"{remedy}. If its values are the {what}, use .to_numpy()."
        )


def _is_long(table: Any, what: str) -> bool:
    names = frames.column_names(table)
    if len(names) < 2 or len(table) < 2 or has_row_labels(table):
        return False
    *variables, last = names
    if not all(isinstance(name, str) for name in variables):
        return False
    if last == 0:
        return True
    if folded(last) in _AMOUNTS or (folded(last) in _VAGUE_AMOUNTS and is_grid(table, variables)):
        return True
    is_named_n = last == "n" and variables != ["y"]
    is_summed = _is_aggregate(last, names) and tell_rows_apart(labels_of(table, variables))
    is_crossed = len(variables) > 1 and (
        fill_cells(table, variables) or _is_grouped(table, variables)
    )
    if is_named_n or is_summed or is_crossed:
        raise ValueError(
            f"{what} could be a two-way table, or labels beside their counts in {last!r}. For the "
            "first, use .to_numpy(); for the second, name that column 'count'."
        )
    return False


def _is_grouped(table: Any, variables: list[Any]) -> bool:
    """Whether these columns are cells in the order that `groupby(as_index=False)` gives them."""
    if not _AMOUNTS.isdisjoint(map(folded, variables)):
        return False
    columns = labels_of(table, variables)
    if any(labels.dtype.kind not in "biu" for labels in columns) or not are_cells(columns):
        return False
    return bool((np.diff(np.lexsort(columns[::-1])) > 0).all())


def _by_labels(table: Any) -> Any:
    import pandas as pd

    *variables, last = frames.column_names(table)
    labels = pd.DataFrame({name: as_labels(frames.column(table, name)) for name in variables})
    return pd.Series(as_labels(frames.column(table, last)), labels.set_index(variables).index)
