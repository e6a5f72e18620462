"""Read targets that have a row for each area."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from maxent.data import frames
from maxent.data.labels import as_dict, is_labelled, keys, positions, refuse_bare_column
from maxent.data.levels import as_labels, lookalike
from maxent.data.numbers import as_numbers
from maxent.distributions.assignments import named_in
from maxent.distributions.conditional_shares import refuse_conditional_shares
from maxent.distributions.marginal import Marginal
from maxent.distributions.points import Points
from maxent.distributions.tables import other_axes, refuse_other_column
from maxent.errors import InfeasibleError, listing
from maxent.linalg import Array, in_memory
from maxent.weighting.inputs import lists_columns, naming_gaps, read_labels, read_total
from maxent.weighting.raked import Aims, Asked


class Partition(NamedTuple):
    """The rows that have each value of a column."""

    name: Any
    labels: tuple[Any, ...]
    codes: Array
    rows: list[Array]

    def title(self, area: int) -> str:
        return f"{self.name}={self.labels[area]!r}"


def split(codes: Array) -> list[Array]:
    """The positions that hold each code."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def runs(starts: Array, lengths: Array) -> Array:
    """Ranges of positions, one after another."""
    ends = np.cumsum(lengths)
    return np.arange(lengths.sum()) + np.repeat(starts - ends + lengths, lengths)


def grouping_name(by: Any) -> Any:
    return by if frames.is_name(by) else getattr(by, "name", None) or "by"


def read_partition(points: Points, by: Any) -> Partition:
    if lists_columns(points, by):
        raise ValueError(
            f"by= takes one column, not the list {by!r}. To group by several, make a column of "
            "their combinations."
        )
    name = grouping_name(by)
    with naming_gaps(points, [by]):
        codes, labels = read_labels(points, by, name)
    return Partition(name, labels, in_memory(codes), split(in_memory(codes)))


class Table(NamedTuple):
    """One margin in every area."""

    layout: Marginal
    """The variables and the levels, with amounts that mean nothing."""
    amounts: Array
    """(areas, levels), with NaN where the table has no entry."""

    def of(self, area: int) -> Marginal:
        entries = zip(self.layout.levels, self.amounts[area].tolist(), strict=True)
        given = {level: amount for level, amount in entries if not np.isnan(amount)}
        return Marginal(self.layout.variables, given)


@dataclass(frozen=True)
class AreaAims:
    areas: Partition
    tables: list[Table]
    means: dict[Any, Array]
    totals: dict[Any, Array]
    total: Array | None

    @property
    def marginals(self) -> list[Marginal]:
        """The margins' variables and levels."""
        return [table.layout for table in self.tables]

    def of(self, area: int) -> Aims:
        return Aims(
            [table.of(area) for table in self.tables],
            {column: targets[area] for column, targets in self.means.items()},
            {column: targets[area] for column, targets in self.totals.items()},
            None if self.total is None else read_total(self.total[area]),
        )


def _flattened(table: Any, width: int) -> Any:
    """A dict of each area's table, as one table. Any other is returned as it is."""
    if not (isinstance(table, Mapping) and all(map(is_labelled, table.values()))):
        return table
    return {
        (area, *(level if width > 1 else [level])): amount
        for area, own in table.items()
        for level, amount in as_dict(own, f"The table of {area!r}").items()
    }


def _has_keys_exchanged(table: Any, areas: Partition) -> bool:
    """False and True equal 0 and 1, so only their types tell such areas from such levels."""
    if not (
        isinstance(table, Mapping) and isinstance(inner := next(iter(table.values()), 0), dict)
    ):
        return False
    outer, within, own = (
        {type(key) for key in keys(side)} for side in (table, inner, areas.labels)
    )
    return outer | within == {bool, int} and outer != own == within


def _refuse_row_numbers(table: Any, areas: Partition, what: str) -> None:
    """A frame that has lost its column of areas has row numbers, which would pass for codes."""
    index = frames.index_of(table)
    if index is None or table.ndim < 2 or frames.has_column(table, areas.name):
        return
    if frames.has_row_numbers(table) and set(areas.labels) == set(index):
        raise ValueError(
            f"{what} has row numbers, and no column {areas.name!r}. Keep that column or, if the "
            f"row numbers are its values, use .rename_axis({areas.name!r})."
        )


def _joint(variables: list[Any], table: Any, areas: Partition) -> Marginal:
    if any(frames.is_name(variable) and variable == areas.name for variable in variables):
        raise ValueError(
            f"{areas.name!r} is in by=, so it cannot have a margin too. Give each value's size in "
            "the other margins, or in total=."
        )
    inner = table.values() if isinstance(table, Mapping) else ()
    if any(areas.name in other_axes(own, variables) for own in inner):
        raise ValueError(
            f"With by=, a dict of tables has a key for each value of {areas.name!r}, but these "
            "tables are themselves indexed by it. Pass them as one frame."
        )
    _refuse_row_numbers(table, areas, "A margin")
    if _has_keys_exchanged(table, areas):
        raise ValueError(
            f"With by=, a dict of tables has a key for each value of {areas.name!r}, but here the "
            "inner keys are of their type. Pass a frame, or its .to_dict('index')."
        )
    try:
        joint = Marginal([areas.name, *variables], _flattened(table, len(variables)))
    except ValueError as error:
        raise ValueError(
            f"{error} With by=, a margin is a frame with a row for each value of {areas.name!r} "
            "and a column for each level."
        ) from None
    refuse_conditional_shares(joint.levels, joint.amounts, joint.names, is_by_first=True)
    return joint


def _require_same_areas(joint: Marginal, named: list[Any], found: Array, areas: Partition) -> None:
    """`found` is the position of the area that each entry names, or −1."""
    what = f"The table for {listing(joint.names)}"
    left_out = np.setdiff1d(np.arange(len(areas.labels)), found)
    if len(left_out):
        raise ValueError(
            f"{what} has no row for {listing(map(areas.title, left_out))}. Its rows are "
            f"{listing(map(repr, dict.fromkeys(named)))}."
            f"{lookalike(areas.labels[left_out[0]], named)}"
        )
    strays = np.flatnonzero((found < 0) & (joint.amounts > 0))
    if names := list(dict.fromkeys(f"{areas.name}={named[entry]}" for entry in strays)):
        raise InfeasibleError(
            f"{what} has a positive target for {listing(names)}, which never occurs. Merge it "
            "with another value, or leave it out.",
            names[:1],
        )


def _table(joint: Marginal, areas: Partition) -> Table:
    """Split a margin that has the areas among its variables."""
    is_area = [frames.is_name(variable) and variable == areas.name for variable in joint.variables]
    if sum(is_area) != 1 or len(is_area) == 1:
        raise ValueError(
            f"With by=, the Marginal of {listing(joint.names)} must cross {areas.name!r} with "
            "other variables, to give each value its own targets."
        )
    axis = is_area.index(True)
    named = [level[axis] for level in joint.levels]
    place = {label: position for position, label in enumerate(keys(areas.labels))}
    found = np.array([place.get(label, -1) for label in keys(named)])
    _require_same_areas(joint, named, found, areas)

    levels: dict[Any, int] = {}
    rest = (level[:axis] + level[axis + 1 :] for level in joint.levels)
    columns = np.array([levels.setdefault(level, len(levels)) for level in rest])
    amounts = np.full((len(place), len(levels)), np.nan)
    occurs = found >= 0
    amounts[found[occurs], columns[occurs]] = joint.amounts[occurs]
    variables = joint.variables[:axis] + joint.variables[axis + 1 :]
    return Table(Marginal(variables, dict.fromkeys(levels, 1)), amounts)


def _columns(table: Any, areas: Partition, what: str) -> dict[Any, Any]:
    """Each column of a frame with a row for each area, or each entry of a dict."""
    if not frames.is_frame(table):
        entries = {} if table is None else as_dict(table, what)
        for name, values in entries.items():
            refuse_bare_column(values, f"{what}[{name!r}]")
        return entries
    names = frames.column_names(table := frames.with_index(table))
    _refuse_row_numbers(table, areas, what)
    if areas.name not in names and frames.index_of(table) is not None:
        return {name: table[name] for name in names}
    import pandas as pd

    labels = as_labels(frames.column(table, areas.name))
    others = [name for name in names if name != areas.name]
    return {name: pd.Series(as_labels(frames.column(table, name)), labels) for name in others}


def _by_area(values: Any, areas: Partition, what: str) -> Array:
    is_long = frames.is_frame(values) and frames.has_column(values, areas.name)
    if is_long and len(columns := _columns(values, areas, what)) == 1:
        (values,) = columns.values()
    if not is_labelled(values):
        raise TypeError(
            f"With by=, {what} needs a number for each value of {areas.name!r}, in a dict or a "
            f"Series, not {type(values).__name__}."
        )
    given = as_dict(values, what)
    order = positions(list(given), areas.labels, what, f"the values of {areas.name!r}")
    return as_numbers(list(given.values()), what)[order]


def refuse_other_areas(asked: Asked, by: Any, points: Points) -> None:
    """Raise if any targets are labelled for another column than `by`, as work is beside home."""
    tables = [(named_in(variables), table) for variables, table in asked.margins]
    tables += [([], table) for table in (asked.means, asked.totals, asked.total)]
    for variables, table in tables:
        for part in table.values() if isinstance(table, Mapping) else [table]:
            axes = other_axes(part, [grouping_name(by), *variables])
            refuse_other_column(points, [by, *variables], axes)
    for marginal in asked.marginals:
        refuse_other_column(points, marginal.variables, marginal.other_axes)


def read_area_aims(asked: Asked, areas: Partition) -> AreaAims:
    joint = [_joint(named_in(variables), table, areas) for variables, table in asked.margins]
    refuse_bare_column(asked.total, "total")
    return AreaAims(
        areas,
        [_table(marginal, areas) for marginal in joint + asked.marginals],
        _each_by_area(asked.means, areas, "means"),
        _each_by_area(asked.totals, areas, "totals"),
        None if asked.total is None else _by_area(asked.total, areas, "total"),
    )


def _each_by_area(table: Any, areas: Partition, argument: str) -> dict[Any, Array]:
    found = {}
    for column, values in _columns(table, areas, argument).items():
        # One mean holds in every area. One total might be each area's or their sum, so is refused.
        if argument == "means" and isinstance(values, Real):
            values = dict.fromkeys(areas.labels, values)
        found[column] = _by_area(values, areas, f"{argument}[{column!r}]")
    return found
