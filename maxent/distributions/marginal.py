"""A constraint on the whole distribution of categorical variables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.levels import encode_jointly, lookalike, plain
from maxent.data.numbers import as_numbers
from maxent.distributions.assignments import named_in
from maxent.distributions.constraints import Evaluated, Targets
from maxent.distributions.points import Points
from maxent.errors import InfeasibleError, listing
from maxent.linalg import Array

# Published tables are rounded, so their totals differ a little.
_ROUNDING = 0.02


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
    """

    def __init__(self, variables: Any, table: Any) -> None:
        self.variables = named_in(variables)
        self.names = [variable_name(variable) for variable in self.variables]
        what = f"The table for {listing(self.names)}"
        self.levels, amounts = _read_table(table, self.variables, what)
        amounts = as_numbers(amounts, what).astype(float)
        for level, amount in zip(self.levels, amounts, strict=True):
            if not 0 <= amount < np.inf:
                raise ValueError(f"{what} gives {amount:g} to {level!r}; it must be 0 or more.")
        if not amounts.any():
            raise ValueError(f"{what} has no positive amount.")
        self.total = float(amounts.sum())
        self.shares = amounts / self.total

    def __repr__(self) -> str:
        return f"Marginal({listing(self.names)}; {len(self.levels)} levels)"

    def level_name(self, level: Any) -> str:
        parts = level if len(self.names) > 1 else (level,)
        return ", ".join(f"{name}={part}" for name, part in zip(self.names, parts, strict=True))

    def positions(self, levels: Sequence[Any]) -> Array:
        """The row of the table for each level that the data hold."""
        position = {level: row for row, level in enumerate(self.levels)}
        if missing := [level for level in levels if level not in position]:
            raise ValueError(
                f"The table for {listing(self.names)} has no target for "
                f"{listing(map(repr, missing))}.{lookalike(missing[0], self.levels)} "
                "Give every level a target; 0 removes it."
            )
        return np.array([position[level] for level in levels], np.intp)

    def require_support(self, rows: Array, levels: Sequence[Any]) -> None:
        """Raise unless every level with a positive target is among these rows of the table."""
        empty = self.shares > 0
        empty[rows] = False
        if absent := [self.levels[row] for row in np.flatnonzero(empty)]:
            raise InfeasibleError(
                f"The table for {listing(self.names)} has a positive target for "
                f"{listing(map(repr, absent))}, which never occurs.{lookalike(absent[0], levels)} "
                "Merge it with another level, or set its target to 0.",
                [self.level_name(absent[0])],
            )

    def _indicators(self, points: Points, must_cover: bool) -> Any:
        codes, levels = encode_jointly([points.labels(v) for v in self.variables], self.names)
        rows = self.positions(levels)
        if must_cover:
            self.require_support(rows, levels)
        parts = np.ones(len(codes)), rows[codes], np.arange(len(codes) + 1)
        return sparse.csr_array(parts, (len(codes), len(self.levels)))

    def targets(self) -> Targets:
        return Targets.exact([self.level_name(level) for level in self.levels], self.shares)

    def evaluate(self, points: Points, default_name: str) -> Evaluated:
        return Evaluated(self._indicators(points, must_cover=True), self.targets())

    def values_at(self, points: Points, fitted: Targets) -> Evaluated:
        return Evaluated(self._indicators(points, must_cover=False), fitted)


def variable_name(variable: Any) -> str:
    if isinstance(variable, int | np.integer):
        return f"x{variable}"
    name = variable if isinstance(variable, str) else getattr(variable, "__name__", None)
    name = name or getattr(variable, "name", None)
    return "x" if name in (None, "<lambda>") else str(name)


def _read_table(table: Any, variables: list[Any], what: str) -> tuple[list[Any], Any]:
    if frames.is_frame(table):
        columns = frames.column_names(table)
        if (
            all(variable in columns for variable in variables)
            and len(columns) == len(variables) + 1
        ):
            (amounts,) = (table[name] for name in columns if name not in variables)
            keys = [table[variable].to_list() for variable in variables]
            levels = list(zip(*keys, strict=True)) if len(keys) > 1 else keys[0]
            return _checked(levels, variables, what), amounts
        if frames.index_of(table) is None:
            raise ValueError(f"{what} needs a column for each variable and one of amounts.")
        is_single = len(columns) == 1 and table.index.nlevels == len(variables)
        table = table[columns[0]] if is_single else table.stack(future_stack=True)
    if (index := frames.index_of(table)) is not None:
        if index.nlevels > 1 and set(index.names) == set(variables):
            index = index.reorder_levels(variables)
        return _checked(list(index), variables, what), table
    if not isinstance(table, Mapping):
        raise TypeError(f"{what} is matched by label, so it must be a dict, a Series or a frame.")
    return _checked(list(table), variables, what), list(table.values())


def _checked(levels: list[Any], variables: list[Any], what: str) -> list[Any]:
    levels = [plain(level) for level in levels]
    if len(variables) == 1 and all(isinstance(v, tuple) and len(v) == 1 for v in levels):
        levels = [level[0] for level in levels]
    for level in levels:
        if len(variables) > 1 and not (isinstance(level, tuple) and len(level) == len(variables)):
            raise ValueError(f"{what} needs labels of {len(variables)} parts, not {level!r}.")
    require_distinct(levels, what)
    return levels


def require_distinct(levels: list[Any], what: str) -> None:
    if len(set(levels)) < len(levels):
        repeated = next(level for level, count in Counter(levels).items() if count > 1)
        raise ValueError(f"{what} lists {repeated!r} twice.")


def reconcile(constraints: Sequence[Any]) -> tuple[str, ...]:
    """Check that the tables describe one population, and note any that were rescaled to do so."""
    marginals = [c for c in constraints if isinstance(c, Marginal)]
    totals = np.array([marginal.total for marginal in marginals])
    if not len(totals) or np.allclose(totals, totals[0], rtol=1e-9, atol=0):
        return ()
    shown = listing(f"{m.total:.10g} for {' × '.join(m.names)}" for m in marginals)
    if totals.max() > (1 + _ROUNDING) * totals.min() * (1 + 1e-12):
        raise ValueError(
            f"The margins' totals disagree by more than {_ROUNDING:.0%}: {shown}. Give them all "
            "as counts of one population, or all as shares."
        )
    return (f"The margins were rescaled to one total. Their totals were {shown}.",)
