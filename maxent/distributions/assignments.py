"""Points that are held as named variables, which a feature receives one argument each."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from maxent.data import frames, singles
from maxent.data.levels import plain
from maxent.distributions.arguments import are_long_integers
from maxent.distributions.pairing import computed
from maxent.distributions.points import Points
from maxent.errors import listing
from maxent.linalg import Array


def named_in(over: Any, names: Any = ()) -> list[Any]:
    """One name or several, as a list. A tuple that is itself a name, as on a grid, is one name."""
    if isinstance(over, tuple) and isinstance(over, Hashable) and over in names:
        return [over]
    return list(over) if isinstance(over, list | tuple | range) else [over]


class Assignments(Points):
    """A column of labels for each variable."""

    def __init__(self, columns: Mapping[Any, Array], arguments: Sequence[Any] = ()) -> None:
        self.is_frame = False
        self.index = None
        self.columns = columns
        self._arguments = arguments
        self.data = next(iter(columns.values()))

    @property
    def variables(self) -> list[Any]:
        return list(self.columns)

    def passing(self, over: Any) -> "Assignments":
        """The same points, of which a function receives these variables."""
        return Assignments(self.columns, named_in(over, self.columns))

    def labels(self, variable: Any, what: str = "") -> Array:
        return self.columns[variable]

    def _are_values(self, names: list[Any]) -> bool:
        return False

    def _by_point(self, values: Any, what: str) -> Any:
        # Points of several variables have no one label each, so an index can say nothing.
        if len(self.columns) > 1 or frames.index_of(values) is None:
            return values
        return computed(values, Points(self.data), what)

    @cached_property
    def has_float32(self) -> bool:
        return any(self.labels(name).dtype == np.float32 for name in self._arguments)

    def _as_stored(self, function: Any, what: str) -> Any:
        columns = zip(map(self.labels, self._arguments), self._argument, strict=True)
        arguments = [own.copy() if own.dtype == np.float32 else wide for own, wide in columns]
        with np.errstate(all="ignore"):
            return function(*arguments)

    def _near_decimals(self, share: float) -> "Assignments":
        decimals = {
            name: singles.as_decimals(column, share) if column.dtype == np.float32 else column
            for name, column in self.columns.items()
        }
        return Assignments(decimals, self._arguments)

    def describe(self, row: int) -> str:
        return listing(f"{name}={plain(column[row])!r}" for name, column in self.columns.items())

    @cached_property
    def _argument(self) -> Any:
        return [
            column.astype(float) if column.dtype.kind in "iuf" else column.copy()
            for column in map(self.labels, self._arguments)
        ]

    @cached_property
    def _has_long_integers(self) -> bool:
        return any(are_long_integers(self.labels(name)) for name in self._arguments)

    def _exact_argument(self) -> Any:
        columns = zip(map(self.labels, self._arguments), self._argument, strict=True)
        return [own.astype(object) if are_long_integers(own) else wide for own, wide in columns]

    def _call(self, function: Any, what: str, vectorized: bool) -> Any:
        _refuse_other_order(function, list(self._arguments), what)
        return super()._call(lambda arguments: function(*arguments), what, vectorized)

    def _one_by_one(self) -> Any:
        return zip(*(column.tolist() for column in self._exact_argument()), strict=True)


def _refuse_other_order(function: Any, over: list[Any], what: str) -> None:
    """Parameters that are named for the variables could be meant by name or by position."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_argcount < len(over):
        return
    own = list(code.co_varnames[: len(over)])
    if own != over and set(own) == set(over):
        raise ValueError(
            f"{what} takes ({listing(own)}), but would be given the variables in the order "
            f"({listing(over)}). Use one order, or other names for its parameters."
        )
