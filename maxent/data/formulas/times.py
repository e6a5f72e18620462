"""Times in a formula's code: how text is parsed into them, and what they are compared with."""

import re
from contextlib import suppress
from datetime import date, datetime
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)[/. -](\d\d?)[/. -]\d")
_MONTHS = 12
_CLOCK = re.compile(r"\s*\d\d?(:[\d:.]+\s*([ap]\.?m\.?)?|\s*[ap]\.?m\.?)\s*", re.IGNORECASE)
# How pandas' names for a month, a quarter and a year start.
_LONGER_THAN_A_DAY = ("M", "Q", "Y")


def as_times(values: Any) -> Any:
    """The objects that `day.dt.date` gives, which pandas finds equal to no text, as times."""
    is_objects = isinstance(values, pd.Series) and values.dtype == object
    are_dates = is_objects and pd.api.types.infer_dtype(values) == "date"
    return pd.to_datetime(values) if are_dates else values


def as_time(constant: Any, values: Any) -> Any:
    """Beside times, a date or its text as a time. pandas may find it equal to none of them."""
    are_periods = isinstance(getattr(values, "dtype", None), pd.PeriodDtype)
    if not isinstance(values, pd.Series) or not (are_periods or values.dtype.kind in "mM"):
        return constant
    if isinstance(constant, list | tuple | set | frozenset | np.ndarray | pd.Index):
        return [as_time(item, values) for item in constant]
    if are_periods:
        return _as_period(constant, values.array.freqstr)
    if values.dtype.kind == "m":
        return pd.Timedelta(str(constant)) if isinstance(constant, str) else constant
    if not isinstance(constant, str | date):
        return constant
    stamp = _read_time(str(constant)) if isinstance(constant, str) else pd.Timestamp(constant)
    return stamp.tz_localize(values.dt.tz) if stamp.tz is None else stamp


def _as_period(constant: Any, frequency: str) -> Any:
    """pandas takes a year for its first month, and no period for equal to a number."""
    if isinstance(constant, Number) or (
        isinstance(constant, str) and _span(pd.Period(constant).freqstr) > _span(frequency)
    ):
        raise ValueError(
            f"{constant!r} is not one of the column's periods. Write one, as in '2021-03', or "
            "compare month.dt.year"
        )
    if not isinstance(constant, str):
        return constant
    return pd.Period(constant if _is_period(constant) else _read_time(constant), frequency)


def _span(frequency: str) -> int:
    """The rank of a month, a quarter or a year. Shorter periods have 0."""
    ranks = enumerate(_LONGER_THAN_A_DAY, 1)
    return next((rank for rank, start in ranks if frequency.startswith(start)), 0)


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


def _is_period(text: str) -> bool:
    with suppress(ValueError, AttributeError):  # no time at all, or NaT
        return pd.Period(text).freqstr.startswith(_LONGER_THAN_A_DAY)
    return False


def as_times_beside(values: Any, other: Any) -> Any:
    """Dates that a file left as text, as times, if they are compared with a constant."""
    is_text = isinstance(values, pd.Series) and values.dtype.kind == "O" and len(values) > 0
    if not (is_text and isinstance(other, str | date)) or values.dtype.name == "category":
        return values
    if not (isinstance(first := values.iloc[0], str) and _ISO_DAY.match(first)):
        return values
    with suppress(ValueError, TypeError):  # some are no dates, or they have several zones
        times = pd.to_datetime(values, format="ISO8601")
        return times if times.dtype.kind == "M" else values
    return values


def refuse_whole_day(values: Any, constant: Any) -> None:
    """pandas takes a date for its first instant, so the rest of that day would come after it."""
    is_text = isinstance(constant, str) and ":" not in constant
    is_day = is_text or (isinstance(constant, date) and not isinstance(constant, datetime))
    if not (is_day and isinstance(values, pd.Series) and values.dtype.kind == "M"):
        return
    if (values.dt.normalize() != values).any():
        raise ValueError(
            f"It would take {str(constant)!r} for the midnight that starts it, and the rows have "
            "times of day. Compare day.dt.normalize(), or write the time too"
        )


def with_unit(function: Any, *values: Any, **options: Any) -> Any:
    """pandas takes a bare number, such as a year or 20210131, for nanoseconds."""
    is_bare = len(values) == 1 and not {"unit", "format"} & set(options)
    if (
        is_bare
        and not isinstance(values[0], pd.DataFrame)
        and np.asarray(values[0]).dtype.kind in "iuf"
    ):
        raise ValueError(
            f"{function.__name__} would take numbers for nanoseconds. Give their unit= or format=, "
            "as in pd.to_datetime(year, format='%Y') or pd.Timedelta(30, unit='D')"
        )
    return function(*values, **options)


def starts_with_day(dates: Any, told: bool | None = None) -> bool:
    """pandas goes by the first date alone, and takes one that fits both orders for month first.

    If `told` that the day is first, it would even swap the day and the month of 2020-03-01.
    """
    texts = np.ravel(dates)
    if texts.dtype.kind not in "OU":
        return False
    found = (_DAY_AND_MONTH.match(own) for own in pd.unique(texts) if isinstance(own, str))
    pairs = [(int(match[1]), int(match[2])) for match in found if match]
    if pairs and told is not None:
        return told
    if all(first == second for first, second in pairs):
        return False
    if max(map(max, pairs)) <= _MONTHS:
        raise ValueError(
            "These dates could start with the day or with the month. Give their format, as in "
            "format='%d/%m/%Y'"
        )
    return max(first for first, _ in pairs) > _MONTHS


def refuse_parsed_apart(dates: Any) -> None:
    """One at a time, pandas reads 25/03/2020 day first and 02/03/2020 month first."""
    is_day_first = starts_with_day(dates)  # which also refuses one date that fits both orders
    if is_day_first and not isinstance(dates, str):
        raise ValueError(
            "It would read some of these dates day first, and others month first. Write "
            "pd.to_datetime(day, format='%d/%m/%Y')"
        )


def refuse_ticks(times: pd.Series, values: pd.Series) -> None:
    """The unit of a time as an integer is that of its storage, which differs between frames."""
    if times.dtype.kind == "m" and values.dtype.kind in "iuf":
        raise ValueError(
            "A duration as a number has no fixed unit. Write (end - start).dt.days, or divide it "
            "by pd.Timedelta(days=1)"
        )
