"""Single operations in a formula's code that NumPy or pandas would quietly read in another way."""

import inspect
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from maxent.data.formulas.ordering import refuse_order_of_text
from maxent.data.formulas.vocabulary import Marked
from maxent.data.levels import folded, lookalike

_EXTREMES = (np.min, np.max, np.amin, np.amax)
_ORDERING_UFUNCS = (np.minimum, np.maximum, np.fmin, np.fmax)
# As a share of an angle: what rounding may leave of a sine that is 0.
_ANGLE_ROUNDING = 1e-15
_LOGICAL_UFUNCS = ("logical", "bitwise", "invert")


def call_ufunc(function: np.ufunc, *values: Any, **options: Any) -> Any:
    if len(values) > function.nin:  # NumPy would write its answer into the next one
        raise ValueError(
            f"{function.__name__} takes {function.nin} value(s), not {len(values)}. To join "
            "several, write pmin(a, b, c), pmax(a, b, c), I(a | b | c) or I(a + b + c)"
        )
    if "where" in options:
        raise ValueError(
            "where= leaves the other rows without a value. Write ifelse(test, value, otherwise)"
        )
    if function.__name__.startswith(_LOGICAL_UFUNCS):
        for value in values:
            require_test(value)
        return function(*values, **options)
    if function in _ORDERING_UFUNCS:
        refuse_order_of_text(*values)
    # NumPy would take a boolean's exponential in half precision.
    found = function(*map(counted, values), **options)
    if function in (np.sin, np.cos):
        # sin(π·month) is 0 at every month, and a fit would make a term of its rounding.
        found = found * (np.abs(found) >= _ANGLE_ROUNDING * np.abs(counted(values[0])))
    return found


def summarise(function: Any, *values: Any, **options: Any) -> Any:
    """Python's sum(a, b) would be b plus the total of a."""
    first, *rest = values or [None]
    is_list = isinstance(first, list | tuple) and any(isinstance(v, pd.Series) for v in first)
    is_pooled = is_list and function is not sum and not rest and "axis" not in options
    # np.max(x, 0) takes the 0 for an axis.
    is_floored = function in (min, max, *_EXTREMES) and isinstance(first, pd.Series) and bool(rest)
    if is_pooled or is_floored or any(isinstance(value, pd.Series) for value in rest):
        raise ValueError(
            f"{function.__name__} summarises one column. To join several values in each row, write "
            "I(a + b), I((a + b) / 2), I(a | b), pmin(a, b) or pmax(a, 0)"
        )
    if function in (min, max, *_EXTREMES):
        refuse_order_of_text(*values)
    if function in (min, max) and isinstance(first, pd.Series) and not options:
        return getattr(first, function.__name__)()  # Python's own would ignore a category's order
    return function(*values, **options)


def of_single_values(function: Any, *values: Any, **options: Any) -> Any:
    """Python's str, format and % would print a whole column as one text."""
    if any(isinstance(value, pd.Series) for value in (*values, *options.values())):
        raise ValueError("It makes one text of a whole column. Write k.astype(str)")
    return function(*values, **options)


def length(values: Any) -> int:
    if holds_text(values):
        raise ValueError("len counts the rows. Write g.str.len() for each text, or g.size")
    return len(values)


def choose(*arguments: Any) -> Any:
    """np.where, which would turn the numbers into text, or fail, if one side is text."""
    if any(isinstance(side, Marked) for side in arguments):
        raise ValueError("C() and factor() go outermost, as in C(ifelse(test, a, b))")
    require_test(arguments[0])
    kinds = {getattr(side, "dtype", np.asarray(side).dtype).kind for side in arguments[1:]}
    if "U" in kinds and kinds & set("biuf"):
        raise ValueError(
            "It gives numbers in some rows and text in others. Make both numbers, or both text"
        )
    return np.where(*arguments)


def where(*arguments: Any) -> Any:
    return ifelse(*arguments) if len(arguments) == 3 else choose(*arguments)


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    """Levels keep any order that they had, so that they do not come to be compared as text."""
    chosen = choose(test, yes, no)
    for side, other in (yes, no), (no, yes):
        kind = getattr(side, "dtype", None)
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
            is_level = isinstance(other, str) and other in kind.categories
            if is_level or (isinstance(other, pd.Series) and other.dtype == kind):
                return pd.Series(chosen, side.index, kind)
        if isinstance(kind, pd.CategoricalDtype) and chosen.dtype.kind in "iuf":
            raise ValueError(
                "It would turn categories of numbers into one number. Write k.where(test, other) "
                "to keep them, or k.astype(float) for a slope"
            )
    return chosen


def digitize(x: Any, *arguments: Any, **options: Any) -> Any:
    """NumPy would put an undefined value in the last bin."""
    refuse_gaps(x)
    return np.digitize(x, *arguments, **options)


def searchsorted(a: Any, v: Any, *arguments: Any, **options: Any) -> Any:
    refuse_gaps(v)
    return np.searchsorted(a, v, *arguments, **options)


def require_test(test: Any) -> None:
    """To NumPy a missing value is true."""
    refuse_uncalled(test)
    refuse_gaps(test)
    refuse_text_as_test(test)


def refuse_uncalled(value: Any) -> None:
    """A method is true, and equal to nothing."""
    if inspect.isroutine(value):
        raise ValueError(f"It uses {value.__name__} without calling it. Write {value.__name__}()")


def compared(value: Any) -> Any:
    """One side of a comparison. factor(k) has the values of k."""
    refuse_uncalled(value)
    return value.values if isinstance(value, Marked) else value


def refuse_gaps(values: Any) -> None:
    if np.any(pd.isna(values)):
        raise ValueError("It compares or tests a value that is missing or undefined in some rows")


def refuse_text_as_test(test: Any) -> None:
    """To NumPy any text is true, even "no"."""
    values = np.asarray(test)
    if values.dtype.kind in "OU" and (text := _first_text(pd.unique(values.ravel()))) is not None:
        raise ValueError(
            f"It takes text, such as {text!r}, for true or false. Compare it, as in g == {text!r}"
        )


def holds_text(values: Any) -> bool:
    is_objects = isinstance(values, pd.Series) and values.dtype.kind == "O"
    return is_objects and _first_text(values.unique()) is not None


def converted(values: pd.Series, dtype: Any, *arguments: Any, **options: Any) -> pd.Series:
    if dtype is bool or (isinstance(dtype, str) and dtype == "bool"):
        require_test(values)
    return values.astype(dtype, *arguments, **options)


def _first_text(labels: Any) -> str | None:
    return next((str(label) for label in labels if isinstance(label, str)), None)


def as_typed(values: Any, constants: list[Any]) -> Any:
    """Values in which float32's 0.1, which widening made 0.10000000149, equals a constant 0.1."""
    if not isinstance(values, pd.Series) or values.dtype.kind != "f":
        return values
    for constant in constants:
        if type(constant) is float:
            single = np.float32(constant)
            is_its_spelling = float(str(single)) == constant
            if is_its_spelling and float(single) != constant and single % 1:
                values = values.mask(values.to_numpy() == float(single), constant)
    return values


def is_boolean(value: Any) -> bool:
    return isinstance(value, bool) or getattr(getattr(value, "dtype", None), "kind", "") == "b"


def holds_integers(value: Any) -> bool:
    return isinstance(value, pd.Series | np.ndarray) and value.dtype.kind in "iu"


def holds_numerals(value: Any) -> bool:
    if not isinstance(value, pd.Series) or value.dtype.kind != "O":
        return False
    labels = value.dropna().unique()
    is_text = len(labels) > 0 and all(isinstance(label, str) for label in labels)
    return is_text and bool(pd.to_numeric(pd.Series(labels, dtype=object), "coerce").notna().all())


def counted(value: Any) -> Any:
    return value * 1 if is_boolean(value) else value


def of_counts(function: Any, values: Any, *more: Any, **options: Any) -> Any:
    """To NumPy, the difference of two booleans is whether they differ."""
    return function(counted(values), *more, **options)


def widened(value: Any) -> Any:
    """Small integers, such as those of day.dt.year, would overflow in a power."""
    if not (holds_integers(value) and value.dtype.itemsize < 8):
        return value
    return value.astype(np.int64 if isinstance(value.dtype, np.dtype) else "Int64")


def refuse_misspelling(values: Any, constants: list[Any]) -> None:
    """A list may hold several spellings of a label, if one of them is the rows' own."""
    if values.dtype.kind in "biuf":
        numbers = {folded(constant) for constant in constants if not isinstance(constant, str)}
        for constant in constants:
            if isinstance(constant, str) and folded(constant) not in numbers:
                raise ValueError(f"It compares numbers with the text {constant!r}. Drop the quotes")
    elif values.dtype.kind in "OU" and not isinstance(values.dtype, pd.PeriodDtype):
        labels = set(pd.unique(values.ravel() if isinstance(values, np.ndarray) else values))
        unlisted = labels - set(constants)
        for constant in constants:
            if constant not in labels and (twin := lookalike(constant, unlisted)):
                raise ValueError(f"No row has {constant!r}.{twin} Use that")
        are_numbers = constants and all(isinstance(constant, Number) for constant in constants)
        if are_numbers and labels and all(isinstance(label, str) for label in labels):
            raise ValueError(
                f"It compares text, such as {min(labels)!r}, with {constants[0]!r}, which no text "
                "equals. Compare it with a label"
            )
