"""Run a factor's code, with what it learned from the training rows.

It learns the state of formulaic's transforms, the edges of `pd.cut` and `pd.qcut`, and every
summary of a column, such as `x.mean()`. New rows are given those, and not their own.
"""

import inspect
import operator
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from maxent.data.formulas import guards, ordering, times
from maxent.data.formulas.compiling import COMPARISONS, compiled
from maxent.data.formulas.vocabulary import ifelse, pmax, pmin
from maxent.data.levels import plain

Learned = dict[tuple[str, int], Any]

_PRODUCT_UFUNCS = (np.multiply, np.power, np.square)
_PRODUCT_METHODS = ("mul", "multiply", "pow")
_ARITHMETIC_METHODS = ("add", "radd", "sub", "subtract", "rsub", "diff")
_SUMMARIES = (
    *(sum, min, max, np.sum, np.prod, np.min, np.max, np.amin, np.amax, np.any, np.all),
    *(np.mean, np.median, np.std, np.var, np.nansum, np.nanmin, np.nanmax, np.nanmean),
)
_MAKING_TIMES = (pd.to_timedelta, pd.Timedelta)
_PARSING_APART = (pd.Timestamp, pd.Period, pd.DatetimeIndex, pd.PeriodIndex)
_INTEGER_LIMIT = 2.0**63
_COMPARING_UFUNCS = {
    np.equal: "eq",
    np.not_equal: "ne",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
}
_ENDS = {"both": ("ge", "le"), "left": ("ge", "lt"), "right": ("gt", "le"), "neither": ("gt", "lt")}
_ORDERING_METHODS = ("min", "max", "clip", "rank", "cummin", "cummax")


def run(
    source: str, names: dict[str, Any], learned: Learned, training_rows: int | None, is_wide: bool
) -> Any:
    """`training_rows` is None once there is nothing more to learn.

    If `is_wide`, a product of integers that would overflow is made of floats.
    """
    code, expects_gaps = compiled(source)
    with np.errstate(all="ignore"):
        return eval(code, names | {"_run": _Run(learned, training_rows, expects_gaps, is_wide)})


@dataclass(frozen=True)
class _Run:
    learned: Learned
    training_rows: int | None
    expects_gaps: bool
    is_wide: bool

    def summary(self, site: int, compute: Callable[[], Any]) -> Any:
        if ("summary", site) in self.learned:
            return self.learned["summary", site]
        value = guards.widened(compute())
        if self.training_rows is not None and _is_summary(value, self.training_rows):
            self.learned["summary", site] = deepcopy(value)
        return value

    def learner(self, site: int, function: Any) -> Any:
        """What to call in place of a function, so that it learns and cannot misread."""
        if getattr(function, "__is_stateful_transform__", False):
            return partial(function, _state=self.learned.setdefault(("state", site), {}))
        if isinstance(function, np.ufunc):
            return self._for_ufunc(function)
        owner = getattr(function, "__self__", None)
        if isinstance(owner, pd.Series):
            return self._for_method(function, owner)
        if isinstance(owner, str) and function.__name__ == "format":
            return partial(guards.of_single_values, function)
        return self._for_function(site, function)

    def _for_ufunc(self, function: np.ufunc) -> Any:
        if function in _COMPARING_UFUNCS:
            return partial(self.compare, _COMPARING_UFUNCS[function])
        call = partial(guards.call_ufunc, function)
        return partial(self._multiplied, call) if function in _PRODUCT_UFUNCS else call

    def _for_method(self, method: Any, column: pd.Series) -> Any:
        name = method.__name__
        if name in _PRODUCT_METHODS:
            return partial(self._multiplied, getattr(pd.Series, name), column)
        if name in _ARITHMETIC_METHODS:
            return getattr(guards.counted(column), name)
        if name in COMPARISONS.values():
            return partial(self._call_comparison, column, name)
        if name in _ORDERING_METHODS:
            return partial(self._call_in_order, method)
        guarded: dict[str, Any] = {
            "astype": partial(self._converted, column),
            "between": partial(self._between, column),
            "isin": partial(self._isin, column),
            "apply": partial(self._score, column, method),
            "map": partial(self._score, column, partial(self._look_up, method)),
            "replace": partial(self._look_up, method),
        }
        return guarded.get(name, method)

    def _for_function(self, site: int, function: Any) -> Any:
        guarded: list[tuple[tuple[Any, ...], Any]] = [
            ((pd.cut, pd.qcut), partial(self._bin, site, function)),
            ((pmin, pmax), partial(self._call_in_order, function)),
            ((str, repr, format), partial(guards.of_single_values, function)),
            (_SUMMARIES, partial(guards.summarise, function)),
            ((pd.to_datetime,), partial(self._to_datetime, site)),
            (_PARSING_APART, partial(self._parsed_apart, function)),
            ((np.diff, np.ediff1d), partial(guards.of_counts, function)),
            (_MAKING_TIMES, partial(times.with_unit, function)),
            ((len,), guards.length),
            ((np.isin,), self._call_isin),
            ((np.where,), guards.where),
            ((ifelse,), guards.ifelse),
        ]
        if not self.expects_gaps:
            guarded += [((np.digitize,), guards.digitize)]
            guarded += [((np.searchsorted,), guards.searchsorted)]
        # By identity, since a caller's function need not be hashable.
        found = (guard for known, guard in guarded if any(function is own for own in known))
        return next(found, function)

    def _to_datetime(self, site: int, *values: Any, **options: Any) -> Any:
        if len(values) == 1 and options.get("format", "mixed") == "mixed":
            if ("dayfirst", site) not in self.learned:
                told = options.get("dayfirst")
                self.learned["dayfirst", site] = times.starts_with_day(values[0], told)
            options["dayfirst"] = self.learned["dayfirst", site]
        return times.with_unit(pd.to_datetime, *values, **options)

    def _converted(self, column: pd.Series, dtype: Any, *more: Any, **options: Any) -> pd.Series:
        values = guards.converted(column, dtype, *more, **options)
        if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
            self._check_dates(column)
        times.refuse_ticks(column, values)
        return values

    def _parsed_apart(self, function: Any, *values: Any, **options: Any) -> Any:
        if values and "dayfirst" not in options:
            self._check_dates(values[0])
        is_period = function in (pd.Period, pd.PeriodIndex)  # which read 2021 as a year
        return (function if is_period else partial(times.with_unit, function))(*values, **options)

    def _check_dates(self, dates: Any) -> None:
        if self.training_rows is not None:
            times.refuse_parsed_apart(dates)

    def _bin(self, site: int, function: Any, *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(function).bind(*arguments, **options).arguments
        if function is pd.cut and np.ndim(given["bins"]):
            edges = np.asarray(given["bins"]).tolist()
            binned = function(**given | {"x": guards.as_typed(given["x"], edges)})
        else:
            binned = self._learned_bins(site, function, given)
        if not self.expects_gaps and (gaps := np.asarray(pd.isna(binned))).any():
            outside = plain(np.asarray(given["x"])[gaps][0])
            raise ValueError(f"The bins must cover every row, but {outside!r} is outside them")
        return binned

    def _learned_bins(self, site: int, function: Any, given: dict[str, Any]) -> pd.Series:
        if ("bins", site) not in self.learned:
            binned, edges = function(**given, retbins=True)
            self.learned["bins", site] = edges, binned.dtype
        edges, dtype = self.learned["bins", site]
        sides = {"right": given.get("right", True), "include_lowest": function is pd.qcut}
        codes = pd.Series(pd.cut(given["x"], edges, labels=False, **sides))
        if not isinstance(dtype, pd.CategoricalDtype):
            return codes
        labels = pd.Categorical.from_codes(codes.fillna(-1).astype(int), dtype=dtype)
        return pd.Series(labels, codes.index)

    def indexed(self, values: Any) -> Any:
        if guards.holds_text(values) and len(values) == self.training_rows:
            raise ValueError("[...] picks rows of a column. For letters of each text, use g.str[0]")
        return values

    def remainder(self, name: str, *sides: Any) -> Any:
        if isinstance(sides[0], str):
            return guards.of_single_values(operator.mod, *sides)
        return getattr(operator, name)(*sides)

    def whole(self, side: Any) -> Any:
        if isinstance(side, pd.Series):
            raise ValueError(
                "Python's 'in' and 'is' give one answer for a whole column. Write g.isin([...]), "
                "g.str.contains('a'), b == True or x.isna()"
            )
        return side

    def compare(self, name: str, left: Any, right: Any) -> Any:
        """pandas would answer False for a missing value, and for text against a number."""
        left, right = (times.as_times(guards.compared(side)) for side in (left, right))
        if name not in ("eq", "ne"):
            left, right = times.as_times_beside(left, right), times.as_times_beside(right, left)
            ordering.refuse_order_of_text(left, right)
        for side, other in (left, right), (right, left):
            if isinstance(side, pd.Series | np.ndarray):
                if not self.expects_gaps:
                    guards.refuse_gaps(side)
                if other is None or (isinstance(other, float) and np.isnan(other)):
                    raise ValueError("No value equals a missing one. Write x.isna()")
                times.refuse_part_of_time(side, other)
                if name not in (("ge", "lt") if side is left else ("le", "gt")):
                    times.refuse_period(side, other)
                    times.refuse_whole_day(side, other)
                if self.training_rows is not None and np.isscalar(other):
                    guards.refuse_misspelling(side, [other])
        left, right = times.as_time(left, right), times.as_time(right, left)
        if name in ("eq", "ne"):
            ordering.refuse_unlike(left, [right])
        return getattr(operator, name)(
            guards.as_typed(left, [right]), guards.as_typed(right, [left])
        )

    def _call_comparison(self, column: pd.Series, name: str, other: Any, **options: Any) -> Any:
        if options:  # such as fill_value=, which says what a gap means
            return getattr(column, name)(other, **options)
        return self.compare(name, column, other)

    def _between(self, column: pd.Series, left: Any, right: Any, inclusive: str = "both") -> Any:
        if inclusive not in _ENDS:
            raise ValueError(f"inclusive must be one of {', '.join(_ENDS)}")
        above, below = _ENDS[inclusive]
        is_above = self._call_comparison(column, above, left)
        return is_above & self._call_comparison(column, below, right)

    def _isin(self, column: pd.Series, values: Any) -> Any:
        column = times.as_times(column)
        if not pd.api.types.is_list_like(values):
            raise ValueError("isin takes a list, as in k.isin([1, 2])")
        values = list(values)
        constants = [plain(value) for value in values if np.isscalar(value)]
        for constant in constants:
            times.refuse_period(column, constant)
            times.refuse_part_of_time(column, constant)
        for value in values:
            times.refuse_whole_day(column, value)
        if self.training_rows is not None:
            guards.refuse_misspelling(column, constants)
        values = times.as_time(values, column)
        ordering.refuse_unlike(column, values)
        return guards.as_typed(column, constants).isin(values)

    def _look_up(self, method: Any, *arguments: Any, **options: Any) -> Any:
        if arguments and isinstance(arguments[0], dict):
            ordering.refuse_unlike(column := method.__self__, arguments[0])
            # With the values listed too, {'M': 'm'} may mend a spelling that no row has.
            texts = [own for pair in arguments[0].items() for own in pair if isinstance(own, str)]
            if self.training_rows is not None and guards.holds_text(column) and not options:
                guards.refuse_misspelling(column, texts)
        return method(*arguments, **options)

    def _score(self, column: pd.Series, method: Any, *arguments: Any, **options: Any) -> Any:
        """Numbers that are given to categories are scores, but pandas leaves them as categories."""
        values = method(*arguments, **options)
        parsers = (*_PARSING_APART, pd.to_datetime)
        if not options and any(own is parser for own in arguments[:1] for parser in parsers):
            self._check_dates(column)
        kind = getattr(values, "dtype", None)
        is_scored = isinstance(kind, pd.CategoricalDtype) and kind.categories.dtype.kind in "iuf"
        return pd.Series(np.asarray(values), values.index) if is_scored else values

    def _call_isin(self, element: Any, test_elements: Any, *more: Any, **options: Any) -> Any:
        if not isinstance(element, pd.Series) or more or options:
            return np.isin(element, test_elements, *more, **options)
        is_one = isinstance(test_elements, str) or not np.iterable(test_elements)
        return self._isin(element, [test_elements] if is_one else list(test_elements)).to_numpy()

    def _call_in_order(self, function: Any, *arguments: Any, **options: Any) -> Any:
        ordering.refuse_order_of_text(getattr(function, "__self__", None), *arguments)
        return function(*arguments, **options)

    def arithmetic(self, name: str, *sides: Any) -> Any:
        """Count booleans as 0 and 1. To pandas, their sum is `or`."""
        if name == "add" and all(map(guards.holds_numerals, sides)):
            raise ValueError(
                "It adds numbers stored as text, which would join the texts. Convert them first, "
                "as in x.astype(float), or join them with a separator, as in a + '_' + b"
            )
        return getattr(operator, name)(*map(guards.counted, sides))

    def product(self, name: str, *sides: Any) -> Any:
        return self._multiplied(getattr(operator, name), *sides)

    def _multiplied(self, function: Any, *sides: Any, **options: Any) -> Any:
        """Code makes integers of its own, as in x.dt.days, which no cast of a column reaches."""
        if any(map(guards.holds_numerals, sides)):
            raise ValueError(
                "It multiplies numbers stored as text, which would repeat the text. "
                "Convert them first, as in x.astype(float)"
            )
        if any(map(guards.holds_text, sides)):
            raise ValueError(
                "It multiplies text, which would repeat it. Compare it, as in g == 'a'"
            )
        value = function(*sides, **options)
        if not (self.is_wide and guards.holds_integers(value)):
            return value
        floats = function(*(s * 1.0 if guards.holds_integers(s) else s for s in sides), **options)
        return floats if np.any(abs(floats) >= _INTEGER_LIMIT) else value

    def connect(self, name: str, *sides: Any) -> Any:
        """Between columns, & and | work bit by bit, so that 2 & True is false."""
        for side in sides:
            (guards.refuse_text_as_test if self.expects_gaps else guards.require_test)(side)
        if all(isinstance(side, pd.Series | np.ndarray) for side in sides):
            for side in sides:
                if side.dtype.kind in "iuf" and np.any((side < 0) | (side > 1)):
                    raise ValueError(
                        "& and | join booleans, or 0 and 1. For other numbers, write a "
                        "comparison, as in I((x != 0) & b), or np.bitwise_and(x, b) for bits"
                    )
        numbers = [side for side in sides if isinstance(side, int) and side not in (0, 1)]
        if numbers and any(map(guards.is_boolean, sides)):
            raise ValueError(
                f"It joins a test with the number {numbers[0]}. For a choice of values, write "
                "I(k.isin([1, 3]))"
            )
        return getattr(operator, name)(*sides)

    def logic(self, name: str, *sides: Any) -> Any:
        if all(map(guards.is_boolean, sides)):
            return getattr(np, "logical_xor" if name == "xor" else "logical_not")(*sides)
        if name == "xor":
            raise ValueError("In Python ^ is not a power. Write **, as in I(x**2)")
        raise ValueError("~ means 'not' for booleans only. For 0 and 1, write I(x == 0)")


def _is_summary(value: Any, rows: int) -> bool:
    if isinstance(value, np.ndarray | pd.Series | pd.Index):
        return value.size < rows
    return isinstance(value, Number | str | np.generic | date | timedelta)
