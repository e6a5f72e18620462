"""Read a table of amounts by level, in any of the layouts that people keep one in."""

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data import frames, series
from maxent.data.indexes import cells_of, levels_of, reordered
from maxent.data.labels import as_index, in_order, level_order, refuse_bare_column, require_distinct
from maxent.data.levels import as_labels, plain
from maxent.data.numbers import as_numbers
from maxent.errors import listing

if TYPE_CHECKING:
    from maxent.distributions.points import Points


def read_table(table: Any, variables: list[Any], what: str) -> tuple[list[Any], Any]:
    """The levels, which are tuples for several variables, and the amount of each."""
    if frames.is_frame(table := frames.with_index(table)):
        levels, amounts = _read_frame(table, variables, what)
        if table.shape[1] == 1:
            refuse_bare_column(amounts, what)
    elif frames.index_of(table) is not None:
        refuse_bare_column(table, what)
        levels = _oriented(table.index, variables)
        amounts = table
    elif isinstance(table, Mapping):
        levels = [in_order(level, variables) for level in table]
        amounts = list(table.values())
        if any(isinstance(amount, Mapping) or frames.is_series(amount) for amount in amounts):
            raise ValueError(
                f"{what} is a dict of dicts or of Series, which does not show which variable is "
                "the outer one. Pass a frame, or a dict by tuples of labels."
            )
        if any(isinstance(amount, list | np.ndarray) and np.ndim(amount) for amount in amounts):
            raise ValueError(f"{what} is a dict of lists. Make it a frame, with pandas.DataFrame.")
    else:
        raise TypeError(f"{what} is matched by label, so it must be a dict, a Series or a frame.")
    return _checked(levels, variables, what), amounts


def other_axes(table: Any, variables: list[Any]) -> dict[Any, Any]:
    """The labels under each name that a table has for them, and that is no variable."""
    if not all(map(frames.is_name, variables)):
        return {}
    table = frames.with_index(table)
    axes = table.axes if frames.index_of(table) is not None else ()
    found = {level.name: level for axis in axes for level in levels_of(axis)}
    if frames.is_frame(table) and table.shape[1] == 2:
        found |= {name: c for name, c in frames.each_column(table) if not _holds_numbers(c)}
    return {name: own for name, own in found.items() if name is not None and name not in variables}


def refuse_other_column(points: "Points", variables: list[Any], axes: Mapping[Any, Any]) -> None:
    """Where two columns have the same levels, only its name shows whose table this is."""
    if not (axes and points.is_frame and points.source.is_in_memory):
        return
    for name, levels in axes.items():
        if not frames.has_column(points.data, name):
            continue
        other = as_index(points.labels(name))
        if not any(other.equals(as_index(points.labels(v))) for v in variables):
            refuse_other_variable(name, levels, other)


def part_names(table: Any) -> list[Any]:
    """What a table's index, or the named tuples that are its keys, call the parts of a label."""
    if isinstance(table, Mapping):
        return list(getattr(next(iter(table)), "_fields", ()))
    index = frames.row_index(table)
    return [] if index is None else list(index.names)


def refuse_other_variable(name: Any, levels: Any, other: Any) -> None:
    """Raise if these labels of a table cover the values of the variable that they are named for."""
    if as_index(other).isin(as_index(levels)).all():
        raise ValueError(
            f"A table has labels named {name!r}, as another variable is. Give it for that "
            "variable, or rename its labels, as with .rename_axis."
        )


def _oriented(index: Any, variables: list[Any]) -> list[Any]:
    if index.nlevels == 1 or index.nlevels != len(variables):
        return list(index)
    return list(reordered(index, level_order(index.names, variables)))


def _read_frame(table: Any, variables: list[Any], what: str) -> tuple[list[Any], Any]:
    index = frames.index_of(table)
    if index is not None and _has_values_level(table, variables):
        table = table.droplevel(0, axis=1)
    names = set(filter(frames.is_name, variables))
    is_crosstab = index is not None and {*index.names, *table.columns.names} == names
    # A level may be spelt like a variable, so a crosstab's columns are not searched for one.
    if is_crosstab and (found := _read_by_axes(table, variables, may_be_amounts=False)):
        return found
    if index is not None and _is_split(table, variables):
        table = table.reset_index()
    columns = frames.column_names(table)
    named = [v for v in variables if frames.is_name(v) and v in columns]
    others = [name for name in columns if name not in named]
    if len(named) == len(variables) and len(others) == 1:
        return _read_long(table, variables, others[0])
    has_row_labels = index is not None and not frames.is_default_index(index)
    is_unindexed = not has_row_labels or len(table) == 1
    if len(variables) == 1 and is_unindexed and (found := _read_unnamed(table)):
        return found
    if len(variables) == 2 and len(named) == 1 and isinstance(named[0], str):
        return _read_wide(table, named[0], others, is_first=named[0] is variables[0])
    may_be_amounts = has_row_labels or not named
    if index is not None and (found := _read_by_axes(table, variables, may_be_amounts)):
        return found
    raise ValueError(
        f"{what} needs a column named for each variable and one of amounts, but its columns are "
        f"{listing(map(repr, columns))}."
    )


def _has_values_level(table: Any, variables: list[Any]) -> bool:
    """`pivot_table(values=["n"])` heads all its columns with the name of the values."""
    columns = table.columns
    has_spare = columns.nlevels > 1 and table.index.nlevels + columns.nlevels == len(variables) + 1
    return has_spare and columns.names[0] is None and len(columns.unique(0)) == 1


def _read_by_axes(
    table: Any, variables: list[Any], may_be_amounts: bool
) -> tuple[list[Any], Any] | None:
    """A pandas frame whose index, or whose index and columns together, hold the levels."""
    if may_be_amounts and table.shape[1] == 1 and table.index.nlevels == len(variables):
        return _oriented(table.index, variables), table.iloc[:, 0]
    if table.index.nlevels + table.columns.nlevels == len(variables):
        cells = cells_of(table)
        return _oriented(cells.index, variables), cells
    return None


def _is_split(table: Any, variables: list[Any]) -> bool:
    """Whether some of the variables are in the index, and the others are columns."""
    names = {variable for variable in variables if frames.is_name(variable)}
    in_columns = names - set(table.index.names)
    is_long = table.shape[1] == len(in_columns) + 1 and in_columns <= set(table.columns)
    return is_long and len(in_columns) == len(variables) - table.index.nlevels > 0


def _read_long(table: Any, variables: list[Any], amounts: Any) -> tuple[list[Any], Any]:
    columns = [as_labels(frames.column(table, variable)) for variable in variables]
    levels = list(zip(*columns, strict=True)) if len(columns) > 1 else list(columns[0])
    return levels, frames.column(table, amounts)


def _read_unnamed(table: Any) -> tuple[list[Any], Any] | None:
    """One variable's table, as a column of text beside one of amounts, or as a single row."""
    columns = frames.column_names(table)
    numeric = [name for name in columns if _holds_numbers(frames.column(table, name))]
    if len(columns) == 2 and len(numeric) == 1:
        return _read_long(table, [name for name in columns if name not in numeric], numeric[0])
    if len(table) == 1 and len(columns) == len(numeric) > 1:
        return columns, as_numbers(table, "The table")[0]
    return None


def _holds_numbers(column: Any) -> bool:
    is_categorical = series.kind(column) == "category"
    return not is_categorical and all(isinstance(plain(v), Real) for v in as_labels(column))


def _read_wide(table: Any, rows: Any, others: list[Any], is_first: bool) -> tuple[list[Any], Any]:
    """A two-way table whose row labels are a column, as in a library that has no index."""
    cells = [(row, name) for row in as_labels(frames.column(table, rows)) for name in others]
    amounts = frames.as_array(frames.select(table, others)).ravel()
    return [cell if is_first else cell[::-1] for cell in cells], amounts


def _checked(levels: list[Any], variables: list[Any], what: str) -> list[Any]:
    levels = [plain(level) for level in levels]
    if len(variables) == 1 and all(isinstance(v, tuple) and len(v) == 1 for v in levels):
        levels = [level[0] for level in levels]
    for level in levels:
        if len(variables) > 1 and not (isinstance(level, tuple) and len(level) == len(variables)):
            raise ValueError(f"{what} needs labels of {len(variables)} parts, not {level!r}.")
    require_distinct(levels, what)
    return levels
