"""Read a frame's columns as numbers or as categories, and refuse those that are neither."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from maxent.data import frames
from maxent.data import series as native
from maxent.data.levels import (
    as_labels,
    encode,
    lookalike,
    plain,
    printed_twins,
    require_one_spelling,
    respellings,
)
from maxent.data.numbers import as_numbers
from maxent.errors import listing
from maxent.linalg import Array

_NUMBER = re.compile(r"[-+−$€£]*\s?[.,]?\d[\d.,' ]*([eE][-+]?\d+)?\s?[%€]?")
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}([ T].*)?")
_BLANKS = {"", "-", ".", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "missing"}
# A few whole numbers as text are plausibly labels, such as months. More are a measurement.
_MOST_NUMERALS = 31


@dataclass(frozen=True)
class Categories:
    """`levels[codes[i]]` is the label of row i. Every level occurs, unless `recode` made it."""

    codes: Array
    levels: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.codes)

    def recode(
        self, levels: tuple[Any, ...], name: Hashable, unseen: str = "raise"
    ) -> "Categories":
        """The same labels under other levels. With unseen="reference", a new one is the first.

        Another spelling of a level is then that level, since a fit cannot hold both.
        """
        if levels == self.levels:
            return self
        position = {level: code for code, level in enumerate(levels)}
        twins = printed_twins(self.levels, position)
        position |= {label: position[twin] for label, twin in twins.items()}
        if (new := [level for level in self.levels if level not in position]) and unseen == "raise":
            raise ValueError(
                f"Column {name!r} has the level {listing(map(repr, new))}, which the fit never saw."
                f"{lookalike(new[0], levels)} Correct it, or fit with unseen='reference'."
            )
        position |= {label: position[twin] for label, twin in respellings(new, levels).items()}
        codes = np.array([position.get(level, 0) for level in self.levels], np.int32)
        return Categories(codes[self.codes], levels)


Column: TypeAlias = Array | Categories


def is_number(column: Column) -> bool:
    """Whether it is neither categories nor booleans."""
    return not isinstance(column, Categories) and column.dtype.kind != "b"


def missing_rows(frame: Any, names: Sequence[Hashable]) -> dict[Hashable, Array]:
    """A mask of the missing values, for each of these columns that has any."""
    return missing_in(frames.columns(frame, names))


def missing_in(columns: Mapping[Hashable, Any]) -> dict[Hashable, Array]:
    masks = {name: native.is_missing(series) for name, series in columns.items()}
    return {name: mask for name, mask in masks.items() if np.count_nonzero(mask)}


def missing_error(
    masks: dict[Hashable, Array], remedy: str = "Fill them in, or drop those rows."
) -> ValueError:
    counts = listing((f"{int(mask.sum()):,} in {name!r}" for name, mask in masks.items()), 20)
    return ValueError(f"There are missing values (NaN or null): {counts}. {remedy}")


def read_column(series: Any, name: Hashable) -> Column:
    """Numbers and booleans as an array, and text or declared categories as codes.

    Check for missing values first, with `missing_rows`.
    """
    kind = native.kind(series)
    if kind == "nested":
        held = series.dtype if hasattr(series, "dtype") else series.type
        raise TypeError(f"Column {name!r} holds {held}. Give each value a column of its own.")
    if kind == "time":
        raise _date_error(name, next(iter(series), None))
    if kind == "number":
        return as_numbers(series, f"Column {name!r}")
    column = read_categories(series, name)
    if kind == "category":
        return column
    if isinstance(column.levels[0], date | time | timedelta):
        raise _date_error(name, column.levels[0])
    if all(isinstance(level, Number) for level in column.levels):
        numbers = np.array(column.levels)
        return (numbers if numbers.dtype.kind in "biuf" else numbers.astype(float))[column.codes]
    _require_labels(column.levels, name)
    return column


def read_numbers(series: Any, name: Hashable) -> Array:
    """A column that held numbers in the fit."""
    if isinstance(column := read_column(series, name), Categories):
        raise ValueError(
            f"Column {name!r} held numbers in the fit, but now holds {column.levels[0]!r}. "
            "Convert it from text or categories to numbers."
        )
    return column


def read_categories(series: Any, name: Hashable) -> Categories:
    """Any column as categories: in their declared order if they have one, and else sorted."""
    codes, found = _factorize(series, name)
    # There may be a level for every few rows, so the usual kinds of label take no call each.
    kinds = set(map(type, found))
    labels = list(found) if kinds <= {int, str} else [plain(label) for label in found]
    declared = frames.categories(series)
    if kinds <= {int, str} and labels == declared:
        order = list(range(len(labels)))
    elif declared is not None:
        rank = {plain(label): position for position, label in enumerate(declared)}
        order = sorted(range(len(labels)), key=lambda code: rank[labels[code]])
    else:
        order = sorted(
            range(len(labels)), key=lambda code: (isinstance(labels[code], str), labels[code])
        )
    levels = tuple(map(labels.__getitem__, order))
    if kinds != {int}:
        require_one_spelling(levels, f"Column {name!r}")
    if order != list(range(len(order))):
        codes = np.argsort(order).astype(np.min_scalar_type(-len(order)))[codes]
    return Categories(codes, levels)


def _factorize(series: Any, name: Hashable) -> tuple[Array, Any]:
    """Codes and distinct labels in any order, by the frame library's fast route."""
    if not frames.is_series(series) or native.kind(series) in ("number", "nested"):
        return encode(as_labels(series), f"Column {name!r}")
    codes, found = native.factorize(series)
    if codes.min(initial=0) < 0:
        raise missing_error({name: codes < 0})
    return codes, found


def _date_error(name: Hashable, value: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} holds dates or times, such as {str(value)!r}. Turn it into numbers, such "
        "as days since a start, or into categories, such as the month."
    )


def _require_labels(levels: tuple[Any, ...], name: Hashable) -> None:
    """Refuse text that is really numbers or dates, which would give a dummy for each value."""
    texts = [str(level).strip() for level in levels]
    if 2 * len(dates := [text for text in texts if _DATE.fullmatch(text)]) > len(texts):
        raise _date_error(name, dates[0])
    numerals = [text for text in texts if _NUMBER.fullmatch(text)]
    blanks = [text for text in texts if text.casefold() in _BLANKS]
    words = [text for text in texts if not _NUMBER.fullmatch(text)]
    suspects = blanks + [text for text in numerals if not text.isdigit()]
    if len(numerals) > len(words) - len(blanks) and (suspects or len(numerals) > _MOST_NUMERALS):
        raise ValueError(
            f"Column {name!r} looks like numbers stored as text, and holds "
            f"{(words + suspects + numerals)[0]!r}. Convert it to numbers or, if the values are "
            "labels, to a categorical type."
        )
