"""What is varied for each marginal effect: a level, or a number by a little."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data.columns import Categories, Column, is_number
from maxent.data.layout import Table

if TYPE_CHECKING:
    from maxent.data.formulas.evaluator import Evaluator
    from maxent.data.formulas.expression import Expression

# A number that takes more values than this, such as round(x, 2), has no levels worth listing.
_MOST_STEPS = 50


@dataclass(frozen=True)
class Differences:
    """Each later level against the first, with every row set to it."""

    names: Sequence[str]
    setting: Callable[[Table, int], Table]
    """The columns of one part's table that change, at the level of this position."""
    variable: Hashable | None = None
    """The one column that changes, if these are its own levels."""


@dataclass(frozen=True)
class Slope:
    name: str
    derivatives: Callable[[Table], Table]
    """Of each column of one part's table that moves."""


@dataclass(frozen=True)
class NoSlope:
    name: str
    note: str


Change = Differences | Slope | NoSlope


def _filled(column: Column, value: Any) -> Column:
    """Every row at one code, or at one number."""
    if isinstance(column, Categories):
        return Categories(np.full_like(column.codes, value, np.int32), column.levels)
    return np.full_like(column, value, float)


def _level_names(name: str, levels: Sequence[Any]) -> list[str]:
    return [f"{name}[T.{level}]" for level in levels[1:]]


def _between_values(name: str, key: Hashable, column: Column, values: Any = (0, 1)) -> Differences:
    """Between the levels of categories, or between these values of a number."""
    if isinstance(column, Categories):
        names = _level_names(name, column.levels)
        return Differences(names, lambda table, code: {key: _filled(table[key], code)}, key)
    names = [name] if tuple(values) == (0, 1) else _level_names(name, values)
    return Differences(names, lambda table, position: {key: _filled(table[key], values[position])})


def of_column(name: str, key: Hashable, column: Column) -> Change:
    """For a variable that is in a `Layout` as it stands."""
    if is_number(column):
        return Slope(name, lambda table: {key: _filled(table[key], 1)})
    return _between_values(name, key, column)


def of_formula(evaluator: "Evaluator", table: Table) -> Iterator[Change]:
    """For the variables of a formula that holds code. A shared step is given once."""
    factors_of = defaultdict(list)
    for factor in evaluator.factors:
        for name in factor.columns:
            factors_of[name].append(factor)
    for transform in evaluator.transforms.values():
        transform.require_unchanged()
    steps: dict[Expression, Differences | None] = {}
    for name, factors in factors_of.items():
        first, *others = factors
        if not others and first in evaluator.transforms:
            is_new = first not in steps
            if is_new:
                steps[first] = _step(evaluator, table, first)
            if (step := steps[first]) is not None:
                yield from [step] * is_new
                continue
        yield _Variable(evaluator, table, name, factors).change()


def _step(evaluator: "Evaluator", table: Table, factor: "Expression") -> Differences | None:
    """The differences between a factor's own levels, if it is categorical or a step function."""
    from maxent.data.formulas.slopes import Curve

    column = table[factor]
    if isinstance(column, Categories) or (column.ndim == 1 and column.dtype == bool):
        return _between_values(factor.label, factor, column)
    transform = evaluator.transforms[factor]
    if column.ndim > 1 or transform.reads_other_rows:
        return None
    inputs: list[Any] = [table[name] for name in factor.columns]
    numeric = [position for position, series in enumerate(inputs) if series.dtype.kind in "if"]
    values = np.unique(column)
    # Scores given to labels are not steps: the labels' own differences say more.
    if not 1 < len(values) <= (_MOST_STEPS if numeric else 2):
        return None
    if not all(Curve(transform, inputs, position).is_flat() for position in numeric):
        return None
    return _between_values(factor.label, factor, column, values.tolist())


class _Variable:
    """A column of the frame, and the factors that read it."""

    def __init__(
        self, evaluator: "Evaluator", table: Table, name: Hashable, factors: list["Expression"]
    ) -> None:
        self.evaluator = evaluator
        self.table: dict[Hashable, Any] = table
        self.name = name
        self.coded = [factor for factor in factors if factor in evaluator.transforms]
        self.direct = [factor for factor in factors if factor not in evaluator.transforms]

    def change(self) -> Change:
        for factor in self.coded:
            if self.evaluator.transforms[factor].reads_other_rows:
                return NoSlope(str(self.name), f"{factor} depends on the other rows")
        if not self.coded and len(self.direct) == 1:
            return of_column(str(self.name), self.direct[0], self.table[self.direct[0]])
        if (known := self.evaluator.levels[self.name]) is not None:
            return self._differences(_level_names(str(self.name), known), known)
        values = self.table[self.name if self.coded else self.direct[0]]
        if values.dtype.kind == "b":
            return self._differences([str(self.name)], (False, True))
        if values.dtype.kind in "iuf":
            return self._slope()
        if values.dtype.kind in "mM":
            return NoSlope(str(self.name), "a date has no unit for a slope")
        levels = values.dropna().factorize(sort=True)[1].tolist()
        return self._differences(_level_names(str(self.name), levels), levels)

    def _differences(self, names: list[str], levels: Sequence[Any]) -> Differences:
        return Differences(names, partial(self._setting, levels))

    def _setting(self, levels: Sequence[Any], _: Table, position: int) -> Table:
        import pandas as pd

        level = levels[position]
        changed: Table = {}
        for factor in self.direct:
            column = self.table[factor]
            is_coded = isinstance(column, Categories)
            changed[factor] = _filled(column, column.levels.index(level) if is_coded else level)
        if self.coded:
            before = self.table[self.name]
            series = self.table | {self.name: pd.Series(level, before.index, before.dtype)}
            changed |= {f: self.evaluator.apply(f, series, "raise") for f in self.coded}
        return changed

    def _slope(self) -> Slope | NoSlope:
        from maxent.data.formulas.slopes import Curve, NoSlopeError

        derivatives: Table = {factor: _filled(self.table[factor], 1) for factor in self.direct}
        for factor in self.coded:
            if factor.only_finds_gaps:
                continue
            if not is_number(values := self.table[factor]):
                return NoSlope(str(self.name), f"{factor} jumps")
            inputs = [self.table[name] for name in factor.columns]
            transform = self.evaluator.transforms[factor]
            try:
                curve = Curve(transform, inputs, factor.columns.index(self.name))
                derivatives[factor] = curve.slopes(values)
            except NoSlopeError as error:
                return NoSlope(str(self.name), f"{factor} {error}")
        return Slope(str(self.name), lambda _: derivatives)
