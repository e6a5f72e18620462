"""Columns as a formula's code is given them: pandas series, whatever the frame was."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from maxent.data import series as native
from maxent.data.columns import Categories
from maxent.data.levels import folded, lookalike, plain, printed_twins, respellings
from maxent.errors import listing
from maxent.linalg import Array

_LARGEST_INTEGER = np.iinfo(np.int64).max
# Text with more values than this is names or dates, whose spellings a model need not keep.
_MOST_LABELS = 1000


def as_series(column: Any) -> pd.Series:
    """A copy, indexed by position, with numbers in 64 bits."""
    if isinstance(column, pd.Series) and not isinstance(column.dtype, pd.ArrowDtype):
        return _from_stored(pd.Series(column.array, copy=True))
    if native.is_a(column, "polars", "Series") and native.kind(column) == "time":
        values = np.array(column.to_list(), object)  # as pandas would hold Python's own
    else:
        values = native.values(column)
    if (declared := native.categories(column)) is not None:
        return pd.Series(pd.Categorical(values, declared, _is_ordered(column)))
    return _from_stored(pd.Series(values, copy=True))


def _from_stored(series: pd.Series) -> pd.Series:
    """Widened, float16's 0.3 is 0.30005, which is on the wrong side of a step at 0.3."""
    if series.dtype == np.float16 and np.any(np.abs(np.modf(series.to_numpy())[0]) > 0):
        raise ValueError(
            "A formula's code cannot read fractions in float16. Convert the column first: with "
            ".astype(str).astype(float) for the decimals that it prints as, or else .astype(float)."
        )
    return with_plain_type(series)


def _is_ordered(column: Any) -> bool:
    """Of a polars Enum, or an Arrow dictionary."""
    if native.is_a(column, "polars", "Series"):
        return True
    kind = column.dtype.pyarrow_dtype if isinstance(column, pd.Series) else column.type
    return bool(kind.ordered)


def with_plain_type(series: pd.Series) -> pd.Series:
    """Of a series indexed by position: numbers in 64 bits, and dates as pandas holds them."""
    if series.dtype == object:
        series = _from_objects(series)
    if isinstance(series.dtype, pd.StringDtype) and series.dtype.na_value is pd.NA:
        # Its comparisons would give nullable booleans.
        return pd.Series(series.to_numpy(object, na_value=np.nan))
    kind = series.dtype.kind
    if kind not in "biuf":
        return series
    if kind == "f" or series.hasnans:
        return pd.Series(series.to_numpy(float, na_value=np.nan))
    if kind == "u" and series.max() > _LARGEST_INTEGER:
        return series.astype(np.uint64)
    return series.astype(bool if kind == "b" else np.int64)


def _from_objects(series: pd.Series) -> pd.Series:
    series = series.infer_objects()
    known = series.dropna()
    if series.dtype != object or not len(known):
        return series
    if all(isinstance(value, Number | np.bool_) for value in known):
        return known.astype(float).reindex(series.index)
    if all(isinstance(value, date) for value in known):
        return pd.to_datetime(series)
    if all(isinstance(value, timedelta) for value in known):
        return pd.to_timedelta(series)
    return series


@dataclass(frozen=True)
class Input:
    """What a model keeps of a column that its code reads."""

    dtype: Any
    labels: frozenset[Any]
    """Of text with few enough values to be categories."""
    is_coded: bool = False
    """Whether code reads the numbers of its categories."""

    @classmethod
    def of(cls, series: pd.Series, keeps_labels: bool, is_coded: bool) -> "Input":
        is_text = _sort(series.dtype) == "text" and series.dtype.name != "category"
        labels = series.dropna().unique() if is_text and keeps_labels else ()
        return cls(series.dtype, frozenset(labels if len(labels) <= _MOST_LABELS else ()), is_coded)

    def read(
        self, column: Any, name: Hashable, categories: Categories | None, unseen: str
    ) -> pd.Series:
        """`categories` is the column as another term reads it, with new labels at the reference."""
        if categories is not None and _sort(self.dtype) == "text":
            column = pd.Series(categories.levels).iloc[categories.codes]
        series = as_series(column)
        if self.dtype.name == "category" and self.dtype.categories.dtype.kind == "f":
            twins = printed_twins(series.dropna().unique(), set(self.dtype.categories))
            series = _replaced(series, twins)
        series = _as_type(series, self._type_for(series, unseen), name, unseen)
        if self.labels and unseen == "raise":
            self._refuse_misspellings(series, name)
        elif self.labels:
            series = _respelt(series, self.labels)
        return series

    def unplaced(self, column: Any) -> Array:
        """Which rows have a new label that `read` can only give to code as the first category."""
        if self.dtype.name != "category":
            return np.zeros(len(column), bool)
        levels = self.dtype.categories
        series = _respelt(as_series(column).astype(object), levels)
        series = _replaced(series, printed_twins(series.dropna().unique(), set(levels)))
        return (series.notna() & ~series.isin(levels)).to_numpy()

    def _type_for(self, series: pd.Series, unseen: str) -> Any:
        """A new label reaches the code as it would in text, unless it needs a place in an order."""
        dtype = self.dtype
        if unseen == "raise" or dtype.name != "category" or dtype.ordered or self.is_coded:
            return dtype
        labels = _respelt(series.astype(object), dtype.categories).dropna().unique()
        new = [label for label in labels if label not in dtype.categories]
        return pd.CategoricalDtype([*dtype.categories, *new]) if new else dtype

    def _refuse_misspellings(self, series: pd.Series, name: Hashable) -> None:
        spellings = set(map(folded, self.labels))
        for label in set(series.dropna().unique()) - self.labels:
            if folded(label) in spellings:
                raise ValueError(
                    f"Column {name!r} has the level {label!r}, which the fit never saw."
                    f"{lookalike(label, self.labels)}"
                )


def _respelt(series: pd.Series, levels: Collection[Any]) -> pd.Series:
    twins = respellings([own for own in series.dropna().unique() if own not in levels], levels)
    return _replaced(series, twins)


def _replaced(series: pd.Series, twins: dict[Any, Any]) -> pd.Series:
    return series.astype(object).map(lambda own: twins.get(own, own)) if twins else series


def _as_type(series: pd.Series, dtype: Any, name: Hashable, unseen: str) -> pd.Series:
    """New values in the type that the training rows had, since code can tell types apart."""
    if isinstance(dtype, pd.CategoricalDtype):
        return _among_categories(series, dtype, name, unseen)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = with_plain_type(series.astype(object))
    if series.isna().all():
        return series.astype(float if dtype.kind in "biu" else dtype)
    if _sort(series.dtype) != _sort(dtype):
        raise ValueError(
            f"Column {name!r} held {_sort(dtype)} in the fit, but now holds "
            f"{plain(series.dropna().iloc[0])!r}."
        )
    if getattr(dtype, "tz", None) is not None:
        series = series.dt.tz_convert(dtype.tz)
    if dtype.kind in "mM" and series.dtype != dtype:
        converted = series.astype(dtype)  # to the fit's unit of time, unless that would round
        return converted if (converted == series)[series.notna()].all() else series
    if dtype.kind not in "biuf" or series.hasnans:
        return series
    with np.errstate(invalid="ignore"):
        converted = series.to_numpy().astype(dtype)
    return pd.Series(converted) if (converted == series).all() else series


def _sort(dtype: Any) -> str:
    if dtype.kind in "biuf":
        return "numbers"
    if getattr(dtype, "tz", None) is not None:
        return "times in a time zone"
    return {"M": "dates", "m": "durations"}.get(dtype.kind, "text")


def _among_categories(series: pd.Series, dtype: Any, name: Hashable, unseen: str) -> pd.Series:
    codes = dtype.categories.get_indexer(series.astype(object))
    is_new = (codes < 0) & series.notna().to_numpy()
    if is_new.any() and unseen == "raise":
        new = listing(repr(plain(level)) for level in series[is_new].unique())
        raise ValueError(
            f"Column {name!r} has the level {new}, which the fit never saw. Correct it, or fit "
            "with unseen='reference'."
        )
    if is_new.any():
        codes = dtype.categories.get_indexer(_respelt(series.astype(object), dtype.categories))
        is_new &= codes < 0
    return pd.Series(pd.Categorical.from_codes(np.where(is_new, 0, codes), dtype=dtype))
