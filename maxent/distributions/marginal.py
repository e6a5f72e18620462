"""A constraint on the whole distribution of categorical variables."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import Any, cast

import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.labels import keys, level_order
from maxent.data.levels import as_labels, as_printed, encode_jointly, lookalike
from maxent.data.numbers import as_numbers
from maxent.data.totals import are_totals, total_name
from maxent.distributions.assignments import named_in
from maxent.distributions.conditional_shares import refuse_conditional_shares
from maxent.distributions.constraints import Evaluated, Targets
from maxent.distributions.points import Points
from maxent.distributions.tables import other_axes, part_names, read_table, refuse_other_column
from maxent.errors import InfeasibleError, listing
from maxent.linalg import Array
from maxent.typing import Amounts, Function, NameOrNames


class Marginal:
    """Fix the distribution of one or more categorical variables.

    Parameters
    ----------
    variables : name or list of names
        Columns of a frame, positions in the rows of an array, functions of the points, or None
        for the points themselves.
    table : dict, Series or frame
        Counts, shares or percentages, matched by label. With several variables the labels are
        tuples. A frame has a column for each variable and one of amounts, or is a two-way table.

    Examples
    --------
    >>> people = pd.DataFrame({"sex": ["f", "f", "m"]})
    >>> me.solve(me.Finite(people), me.Marginal("sex", {"f": 50, "m": 50})).probabilities.round(3)
    array([0.25, 0.25, 0.5 ])
    """

    is_rounded = True
    """Whether the amounts may have been rounded, so that they need not agree with other tables."""

    def __init__(self, variables: NameOrNames | Function, table: Amounts) -> None:
        self.variables = named_in(variables)
        self.names = [variable_name(variable) for variable in self.variables]
        what = f"The table for {listing(self.names)}"
        self.levels, amounts = read_table(table, self.variables, what)
        amounts = as_numbers(amounts, what).astype(float)
        for level, amount in zip(self.levels, amounts, strict=True):
            if not 0 <= amount < np.inf:
                raise ValueError(f"{what} gives {amount:g} to {level!r}; it must be 0 or more.")
        if len(self.variables) > 1:
            is_cell = ~are_totals(list(map(as_labels, zip(*self.levels, strict=True))), amounts)
            self.levels = list(compress(self.levels, is_cell))
            amounts = amounts[is_cell]
        if not amounts.any():
            raise ValueError(f"{what} has no positive amount.")
        self.other_axes = other_axes(table, self.variables)
        self._part_names = part_names(table)
        self.amounts = amounts
        self.total = float(amounts.sum())
        self.shares = amounts / self.total

    def __repr__(self) -> str:
        return f"Marginal({listing(self.names)}; {len(self.levels)} levels)"

    def with_shares(self, shares: Array) -> Marginal:
        adjusted = copy.copy(self)
        adjusted.shares = shares
        return adjusted

    def level_name(self, level: Hashable) -> str:
        parts = cast("tuple[Hashable, ...]", level) if len(self.names) > 1 else (level,)
        return ", ".join(f"{name}={part}" for name, part in zip(self.names, parts, strict=True))

    def positions(self, levels: Sequence[Hashable]) -> Array:
        """The row of the table for each level that the data hold."""
        position = {level: row for row, level in enumerate(self.levels)}
        if not all(level in position for level in levels):  # dates and floats have several types
            position = {as_printed(level): row for row, level in enumerate(keys(self.levels))}
            levels = [as_printed(level) for level in keys(levels)]
        if missing := [level for level in levels if level not in position]:
            raise ValueError(
                f"The table for {listing(self.names)} has no target for "
                f"{listing(map(repr, missing))}.{lookalike(missing[0], self.levels)} "
                "Give every level a target; 0 removes it."
            )
        return np.array([position[level] for level in levels], np.intp)

    def require_support(self, rows: Array, levels: Sequence[Hashable]) -> None:
        """Raise unless every level with a positive target is among these rows of the table."""
        refuse_conditional_shares(self.levels, self.amounts, self.names)
        empty = self.shares > 0
        empty[rows] = False
        if absent := [self.levels[row] for row in np.flatnonzero(empty)]:
            raise InfeasibleError(
                f"The table for {listing(self.names)} has a positive target for "
                f"{listing(map(repr, absent))}, which never occurs.{lookalike(absent[0], levels)} "
                + (
                    "If it is the total, leave it out."
                    if total_name(absent[0])
                    else "Merge it with another level, or set its target to 0."
                ),
                [self.level_name(absent[0])],
            )

    def _variables_on(self, points: Points) -> list[Any]:
        """None stands for all the parts of a point, in the order in which the table has them."""
        is_whole = len(self.variables) == 1 and self.variables[0] is None
        if not is_whole or points.is_frame:
            return self.variables
        parts = points.level_names or points.variables
        if len(parts) < 2:
            return self.variables
        own = self._part_names
        return level_order(parts, own) if len(own) == len(parts) else list(range(len(parts)))

    def _indicators(self, points: Points, must_cover: bool) -> Any:
        variables = self._variables_on(points)
        names = list(map(variable_name, variables))
        codes, levels = encode_jointly([points.labels(v) for v in variables], names)
        rows = self.positions(levels)
        if must_cover:
            self.require_support(rows, levels)
        parts = np.ones(len(codes)), rows[codes], np.arange(len(codes) + 1)
        return sparse.csr_array(parts, (len(codes), len(self.levels)))

    def targets(self) -> Targets:
        return Targets.exact([self.level_name(level) for level in self.levels], self.shares)

    def evaluate(self, points: Points, default_name: str) -> Evaluated:
        refuse_other_column(points, self.variables, self.other_axes)
        return Evaluated(self._indicators(points, must_cover=True), self.targets())

    def values_at(self, points: Points, fitted: Targets) -> Evaluated:
        return Evaluated(self._indicators(points, must_cover=False), fitted)


def variable_name(variable: Any) -> str:
    if isinstance(variable, int | np.integer):
        return f"x{variable}"
    if variable is not None and frames.is_name(variable):
        return str(variable)
    name = getattr(variable, "__name__", None)
    name = name or getattr(variable, "name", None)
    return "x" if name in (None, "<lambda>") else str(name)
