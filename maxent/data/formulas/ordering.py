"""Comparisons in a formula's code in which text stands for a number or a time."""

import calendar
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

_WHOLE_NUMBER = re.compile(r"(?<![.\d])\d+")
_WIDEST_NUMBER = 20
_YEAR_LAST = re.compile(r"\d\d?[/.-](\d\d?[/.-]\d\d(\d\d)?|\d{4})\b")
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[/. -](\d\d?)[/. -]\d")
_MONTHS = 12
_GRADES = set("ABCDEFGabcdefg")
_HALF_DAY = re.compile(r"\d\s*[ap]\.?m\b", re.IGNORECASE)
_CLOCK = re.compile(r"\s*\d\d?(:[\d:.]+\s*([ap]\.?m\.?)?|\s*[ap]\.?m\.?)\s*", re.IGNORECASE)
_SORTS: dict[str, Any] = {
    "text": str,
    "durations": timedelta | np.timedelta64,
    "numbers": Number | np.bool_,
    "times of day": time,
}
_WORD = re.compile(r"[a-z]+")
_CALENDAR = {
    name.casefold()
    for names in (calendar.month_name, calendar.month_abbr, calendar.day_name, calendar.day_abbr)
    for name in names
}
# How pandas' names for a month, a quarter and a year start.
_LONGER_THAN_A_DAY = ("M", "Q", "Y")


def as_times(values: Any) -> Any:
    """The objects that `day.dt.date` gives, which pandas finds equal to no text, as times."""
    is_objects = isinstance(values, pd.Series) and values.dtype == object
    are_dates = is_objects and pd.api.types.infer_dtype(values) == "date"
    return pd.to_datetime(values) if are_dates else values


def as_time(constant: Any, values: Any) -> Any:
    """Beside times, a date or its text as a time. pandas may find it equal to none of them."""
    if not isinstance(values, pd.Series) or values.dtype.kind not in "mM":
        return constant
    if isinstance(constant, list | tuple | set | frozenset | np.ndarray | pd.Index):
        return [as_time(item, values) for item in constant]
    if values.dtype.kind == "m":
        return pd.Timedelta(str(constant)) if isinstance(constant, str) else constant
    if not isinstance(constant, str | date):
        return constant
    stamp = _read_time(str(constant)) if isinstance(constant, str) else pd.Timestamp(constant)
    return stamp.tz_localize(values.dt.tz) if stamp.tz is None else stamp


def _read_time(text: str) -> pd.Timestamp:
    """pandas takes 01/07/2021 for January, and yet 31/12/2021 for December."""
    if found := _DAY_AND_MONTH.match(text):
        day, month = map(int, found.groups())
        if day != month and max(day, month) <= _MONTHS:
            raise ValueError(
                f"{text!r} could start with the day or with the month. Write the year first, as in "
                "'2021-07-31'"
            )
    return pd.Timestamp(text)


def refuse_period(values: Any, constant: Any) -> None:
    """pandas takes a year or a month for its first instant, and no time for equal to a number."""
    if values.dtype.kind != "M":
        return
    if isinstance(constant, Number):
        raise ValueError(
            f"It compares times with the number {constant}. For a year, use day.dt.year"
        )
    if isinstance(constant, str) and _is_period(constant):
        raise ValueError(
            f"It would take {constant!r} for its first day. Write a whole date, or compare "
            "day.dt.year or day.dt.month"
        )


def refuse_part_of_time(values: Any, constant: Any) -> None:
    """pandas puts a time of day on today's date, and counts a bare number in nanoseconds."""
    if not isinstance(constant, str):
        return
    if values.dtype.kind == "M" and _CLOCK.fullmatch(constant):
        raise ValueError(f"It would take {constant!r} for a time today. Compare day.dt.hour")
    if values.dtype.kind == "m" and constant.strip().isdigit():
        raise ValueError(f"{constant!r} has no unit. Write one, as in '{constant} days'")


def refuse_unlike(values: Any, others: Iterable[Any]) -> None:
    """Raise if none of the others is of the values' sort, since pandas then finds none equal."""
    sorts = set(map(_sort, others))
    if (own := _sort(values)) and sorts and not sorts & {own, None}:
        raise ValueError(
            f"It compares {own} with {min(map(str, sorts))}, which are never equal. Convert one "
            "side, as with x.astype(int) or pd.to_datetime(x)"
        )


def _sort(value: Any) -> str | None:
    """What a column holds, by its first value, or what a constant is."""
    if isinstance(value, pd.Series):
        is_mixed = value.dtype == object and "mixed" in pd.api.types.infer_dtype(value)
        value = None if is_mixed or not len(value) else value.iloc[0]
    if not pd.api.types.is_scalar(value) or pd.isna(value):
        return None
    if isinstance(value, date | np.datetime64):
        return "times in a zone" if getattr(value, "tzinfo", None) else "times with no zone"
    return next((name for name, kinds in _SORTS.items() if isinstance(value, kinds)), None)


def _is_period(text: str) -> bool:
    with suppress(ValueError, AttributeError):  # no time at all, or NaT
        return pd.Period(text).freqstr.startswith(_LONGER_THAN_A_DAY)
    return False


def refuse_order_of_text(*sides: Any) -> None:
    """Raise if the alphabet would order these columns and constants otherwise than a reader."""
    columns = [side for side in sides if isinstance(side, pd.Series) and side.dtype.kind == "O"]
    if not columns or any(isinstance(own.dtype, pd.CategoricalDtype) for own in columns):
        return
    texts = {label for own in columns for label in own.dropna().unique()}
    if not texts or not all(isinstance(text, str) for text in texts):
        return
    constants = [side for side in sides if np.isscalar(side)]
    ordered = sorted(texts | {side for side in constants if isinstance(side, str)})
    numbers = pd.to_numeric(pd.Series(ordered, dtype=object), "coerce")
    if numbers.notna().all():
        are_codes = all(map(str.isdigit, ordered)) and len(set(map(len, ordered))) == 1
        if not (are_codes and all(isinstance(side, str) for side in constants)):
            raise ValueError(
                "It orders numbers stored as text, where '9' comes after '12'. Convert them first, "
                "as in x.astype(float)"
            )
    elif all(map(_is_unsortable_time, texts)) or ordered != sorted(ordered, key=_as_read):
        raise ValueError(
            f"It orders text such as {min(texts)!r} by the alphabet, and not by its numbers or "
            "times. Convert it first, as with pd.to_datetime, or make it an ordered category"
        )
    elif (words := sorted(filter(_is_word, texts.intersection(constants)))) and texts - _GRADES:
        raise ValueError(
            f"It orders labels such as {words[0]!r} by the alphabet. Make the column an ordered "
            "category or, in polars, an Enum; or list the labels, as in g.isin([...])"
        )


def _is_word(text: str) -> bool:
    """Whether its place in the alphabet says nothing of its rank. So it is with an interval."""
    return text.startswith(("(", "[")) or not any(map(str.isdigit, text))


def _is_unsortable_time(text: str) -> bool:
    names_a_time = not _CALENDAR.isdisjoint(_WORD.findall(text.casefold()))
    return bool(names_a_time or _YEAR_LAST.match(text.strip()) or _HALF_DAY.search(text))


def _as_read(text: str) -> str:
    """Text in which each run of digits sorts as a number, and a decimal fraction as it stands."""
    return _WHOLE_NUMBER.sub(lambda digits: digits[0].zfill(_WIDEST_NUMBER), text)
