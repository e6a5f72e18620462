"""Recognise the parts of a table of counts that are not counts: its totals and its labels."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from maxent.data import frames, series
from maxent.data.indexes import levels_of
from maxent.data.labels import with_labels
from maxent.data.levels import as_labels, folded
from maxent.data.numbers import as_numbers
from maxent.linalg import Array

# How far, as a share, each name's amounts may be from the others' sum. Published totals are rounded
# apart from their cells. "All" may be an answer, beside "some" and "none", so it must be exact.
_TOTALS = {"all": 1e-5} | dict.fromkeys(("total", "totals", "grand total", "sum", "overall"), 0.02)
# What pandas, polars, Arrow and R call the last column when they count rows.
_AMOUNTS = {"count", "counts", "count_all", "proportion", "len", "size", "freq"}
# What `melt` and people call it. These may also be a column of a two-way table.
_VAGUE_AMOUNTS = {"value", "total", "sum", "frequency"}
_AGGREGATE = re.compile(r".+_(count|sum)")
# What readers call the row labels that pandas or R wrote to a CSV file with no heading.
_UNHEADED = ("Unnamed: 0", "")
# Fewer consecutive numbers than this are too often counts to be taken for labels.
_SHORTEST_RUN = 3
# Counts in no order rise through this many rows less than once in a hundred tables.
_SHORTEST_RISE = 5
# Where this many pairs of observations should share a cell, none do less than once in a thousand.
_MEETINGS = 7
# Observations repeat within so many rows, which spares a pass over the rest.
_GLANCE = 1000
# Headings that name a variable or an amount, as the levels at the head of a two-way table do not.
_VARIABLES = {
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


def _total_name(label: Any) -> str | None:
    if isinstance(label, tuple):
        # pandas pads the total of nested labels with blanks, and may put the values' name first.
        label = next((part for part in reversed(label) if not isinstance(part, str) or part), None)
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
    if isinstance(table := _by_fields(with_labels(table, keeps_names=True)), Mapping):
        is_total = are_totals(_variables(list(table)), list(table.values()))
        return {key: table[key] for key, drop in zip(table, is_total, strict=True) if not drop}
    if frames.is_frame(table):
        if _is_long(table, what):
            table = _by_labels(table)
        elif _is_column_of_cells(table):
            table = table.iloc[:, 0]
        else:
            _refuse_counts_among_columns(table, what)
            table = without_total_column(with_row_labels(table, what))
    if (index := frames.index_of(table)) is None:
        return table
    if table.ndim == 1:
        levels = list(map(as_labels, levels_of(index)))
        return table[~are_totals(levels, table)]
    position = total_along(index, table, axis=0)
    return table if position is None else table[np.arange(len(table)) != position]


def _refuse_counts_among_columns(table: Any, what: str) -> None:
    """Labels or percentages beside a column of counts are not more cells."""
    names = frames.column_names(table)
    counts = [name for name in names if folded(name) in _AMOUNTS - _VARIABLES]
    if counts and len(names) > 1 and len(table) > 1:
        raise ValueError(
            f"{what} seems to have its amounts in the column {counts[0]!r}. Keep just the labels "
            "and that column, with it last or, if every entry is a cell, use .to_numpy()."
        )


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
    is_column = index is not None and table.shape[1] == 1 and table.columns.names == [None]
    return is_column and index.nlevels > 1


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
        is_named_so = is_named_so or _is_aggregate(name, names)
        if not is_named_so or series.kind(frames.column(frame, name)) != "number":
            continue
        before = [as_labels(frames.column(frame, other)) for other in names[:position]]
        after = [as_labels(frames.column(frame, other)) for other in names[position + 1 :]]
        # Shares and percentages may follow the counts.
        after = [labels for labels in after if labels.dtype.kind != "f"]
        if _are_cells(before) or (after and _are_cells(before + after)):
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
    is_table = _tell_rows_apart(_labels(start, variables)) and _fill_cells(frame, variables)
    if not is_table:
        # The table may have more variables than the model, which sums over them.
        others = [name for name in names if name != numeric[-1]]
        with suppress(TypeError):  # a column of lists is no variable
            few = 2 ** len(others) <= len(frame)
            is_table = few and _tell_rows_apart(_labels(start, others)) and _is_grid(frame, others)
    if not is_table:
        return None
    columns = ((name, as_numbers(frames.column(frame, name), "counts")) for name in numeric[::-1])
    return next((name for name, amounts in columns if (amounts >= 0).all()), None)


def _labels(frame: Any, names: list[Any]) -> list[Array]:
    return [as_labels(frames.column(frame, name)) for name in names]


def _fill_cells(frame: Any, names: list[Any]) -> bool:
    """Whether each row has a cell to itself, and too few cells are empty for that to be chance."""
    rows = len(frame)
    most = math.comb(rows, 2) / _MEETINGS
    cells = 1
    for name in names:
        cells *= int(_group_codes(_labels(frame, [name]), rows).max(initial=0)) + 1
        if cells > max(rows, most):
            return False  # which spares the other columns of a wide table
    return (1 < cells == rows or cells <= most) and _are_cells(_labels(frame, names))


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
    if frames.index_of(table) is not None or series.kind(column) != "number" or _total_name(last):
        return False
    is_variable = _names_variable(last) and not any(map(_names_variable, rest))
    stands_apart = is_variable or (all(map(_is_numeral, rest)) and not _is_numeral(last))
    return stands_apart and _tell_rows_apart([as_labels(column)])


def _could_label_rows(table: Any, column: Any) -> bool:
    """Any numbers could be counts, so something must set this column apart from the others."""
    if series.kind(column) == "category":
        return True
    if series.kind(column) != "number" or len(table) < 2:
        return False
    first, *rest = frames.column_names(table)
    numbers = as_numbers(column, "The table").astype(float)
    if _tell_rows_apart([numbers]) and _heads_labels(first, rest):
        return True
    cells = as_numbers(frames.select(table, rest), "The table").astype(float)
    if _tell_rows_apart([numbers]) and math.isclose(cells.sum(), 1) and not _are_whole(cells).all():
        return True  # the other columns are all the probability
    if sorted(numbers) == [0, 1] and (cells > 1).all():
        return True  # no and yes
    if len(table) >= _SHORTEST_RUN and (np.diff(np.sort(numbers)) == 1).all():
        return True  # in any order, since polars' pivot does not sort
    if not (np.diff(numbers) > 0).all():
        return False
    # A crosstab sorts its rows, and its columns keep their variable's name through reset_index.
    was_crosstab = frames.index_of(table) is not None and table.columns.name is not None
    if len(rest) > 1 and (was_crosstab or (all(map(_is_numeral, rest)) and not _is_numeral(first))):
        return True
    if len(table) < _SHORTEST_RUN:
        return False
    rises_alone = not (np.diff(cells, axis=0) > 0).all(axis=0).any()
    is_other_kind = (_are_whole(cells) != _are_whole(numbers)).all()
    return bool(is_other_kind or (rises_alone and len(table) >= _SHORTEST_RISE))


def _heads_labels(first: str, rest: list[Any]) -> bool:
    """Whether the first heading is not one more of the kind that the others are."""
    others = set(map(folded, rest))
    if others in _PAIRS:
        return folded(first) not in _UNDECIDED
    is_variable = _names_variable(first) and not any(map(_names_variable, others))
    return is_variable or (len(others) == 1 and others <= _SHARES and folded(first) not in _SHARES)


def _names_variable(heading: str) -> bool:
    """Words may qualify it, as in dose_mg. Beside a number, as in "group 1", it is a level."""
    words = re.split(r"[\W_]+", folded(heading))
    return not _VARIABLES.isdisjoint(words) and not any(map(str.isdigit, heading))


def _is_numeral(heading: Any) -> bool:
    return re.match(r"[<>≤≥=(\[-]*\d", folded(heading)) is not None


def _are_whole(numbers: Array) -> Array:
    return (numbers == np.round(numbers)).all(axis=0)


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
        return _has_row_labels(values) or is_by_amount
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
    if len(names) < 2 or len(table) < 2 or _has_row_labels(table):
        return False
    *variables, last = names
    if not all(isinstance(name, str) for name in variables):
        return False
    if last == 0:
        return True
    if folded(last) in _AMOUNTS or (folded(last) in _VAGUE_AMOUNTS and _is_grid(table, variables)):
        return True
    is_named_n = last == "n" and variables != ["y"]
    is_summed = _is_aggregate(last, names) and _tell_rows_apart(_labels(table, variables))
    if is_named_n or is_summed or (len(variables) > 1 and _fill_cells(table, variables)):
        raise ValueError(
            f"{what} could be a two-way table, or labels beside their counts in {last!r}. For the "
            "first, use .to_numpy(); for the second, name that column 'count'."
        )
    return False


def _by_labels(table: Any) -> Any:
    import pandas as pd

    *variables, last = frames.column_names(table)
    labels = pd.DataFrame({name: as_labels(frames.column(table, name)) for name in variables})
    return pd.Series(as_labels(frames.column(table, last)), labels.set_index(variables).index)
