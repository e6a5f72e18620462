"""Comparisons in a formula's code of values that are never equal, or of text by the alphabet."""

import calendar
import re
from collections.abc import Iterable
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

_WHOLE_NUMBER = re.compile(r"(?<![.\d])\d+")
_WIDEST_NUMBER = 20
_YEAR_LAST = re.compile(r"\d\d?[/.-](\d\d?[/.-]\d\d(\d\d)?|\d{4})\b")
_MONTH = "9999-99"
_GRADES = set("ABCDEFGabcdefg")
_HALF_DAY = re.compile(r"\d\s*[ap]\.?m\b", re.IGNORECASE)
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
    elif len(shapes := set(map(_shape, texts))) == 1 and _MONTH in shapes:
        if others := [text for text in ordered if _shape(text) != _MONTH]:
            raise ValueError(
                f"It orders months and {others[0]!r} as text. Write it as {min(texts)!r}"
            )
    elif (words := sorted(filter(_is_word, texts.intersection(constants)))) and texts - _GRADES:
        raise ValueError(
            f"It orders labels such as {words[0]!r} by the alphabet. Make the column an ordered "
            "category or, in polars, an Enum; or list the labels, as in g.isin([...])"
        )


def _shape(text: str) -> str:
    return re.sub(r"\d", "9", text)


def _is_word(text: str) -> bool:
    """Whether its place in the alphabet says nothing of its rank. So it is with an interval."""
    return text.startswith(("(", "[")) or not any(map(str.isdigit, text))


def _is_unsortable_time(text: str) -> bool:
    names_a_time = not _CALENDAR.isdisjoint(_WORD.findall(text.casefold()))
    return bool(names_a_time or _YEAR_LAST.match(text.strip()) or _HALF_DAY.search(text))


def _as_read(text: str) -> str:
    """Text in which each run of digits sorts as a number, and a decimal fraction as it stands."""
    return _WHOLE_NUMBER.sub(lambda digits: digits[0].zfill(_WIDEST_NUMBER), text)
