"""Name the columns of a moment's feature, and match its targets, bounds and errors to them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data import frames
from maxent.data.labels import (
    as_dict,
    by_label,
    is_indexed_by,
    is_labelled,
    refuse_bare_column,
    refuse_sorted_column,
    with_labels,
)
from maxent.data.numbers import as_numbers
from maxent.data.renaming import is_renaming
from maxent.distributions.constraints import Targets
from maxent.distributions.noise import Noise, read_covariance
from maxent.errors import listing
from maxent.linalg import Array

if TYPE_CHECKING:
    from maxent.distributions.moment import Moment

TARGETS = ("target", "lower", "upper")
_BY_COLUMN = (*TARGETS, "within", "sigma", "cov")


class Columns:
    """The `width` columns of a feature. `own` are the labels that it gave them, if any."""

    def __init__(self, moment: Moment, label: str, width: int, own: list[Any] | None) -> None:
        self._moment = moment
        self._label = label
        self._width = width
        self._own = own
        self._is_listed = not (moment.name is None or isinstance(moment.name, str))
        self.names = self._report_names()

    def _report_names(self) -> list[str]:
        label, width, name = self._label, self._width, self._moment.name
        if self._is_listed:
            names = list(map(str, self._listed_names(self._own)))
            if len(names) != width:
                raise ValueError(f"There are {len(names)} names for a feature of {width} columns.")
            return names
        if self._own is not None and (name is None or width > 1):
            return [str(own) if name is None else f"{label}[{own}]" for own in self._own]
        return [label] if width == 1 else [f"{label}[{j}]" for j in range(width)]

    def _listed_names(self, columns: list[Any] | None) -> Any:
        name: Any = self._moment.name
        if columns is None:
            return name
        if isinstance(name, Mapping) or is_indexed_by(name, columns):
            return by_label(name, columns, "name", "the feature's columns")
        if is_renaming(columns, list(name)):
            return name
        has_lists = any(_is_list(getattr(self._moment, option)) for option in _BY_COLUMN)
        if has_lists or Counter(name) != Counter(columns):
            raise _swapped(name, columns)
        return columns

    def targets(self) -> Targets:
        moment, names = self._moment, self.names
        is_exact = moment.within is None and moment.sigma is None and moment.cov is None
        if is_exact and isinstance(moment.target, float | int) and math.isfinite(moment.target):
            return Targets.exact(names, np.full(self._width, float(moment.target)))
        self._refuse_two_orders()
        target = self._read("target", np.nan)
        within = self._read("within", 0)
        sigma = self._read("sigma", 0)
        if moment.target is None:
            lower = self._read("lower", -np.inf)
            upper = self._read("upper", np.inf)
        else:
            lower = target - within
            upper = target + within
        faults = {
            "an infinite target": np.isinf(target) | (lower == np.inf) | (upper == -np.inf),
            "a negative within=": within < 0,
            "a negative or infinite sigma=": (sigma < 0) | np.isinf(sigma),
            "a lower bound above its upper bound": lower > upper,
        }
        for fault, where in faults.items():
            if where.any():
                raise ValueError(f"{names[where.argmax()]!r} has {fault}.")
        noise = Noise(sigma)
        if moment.cov is not None:
            what = self._what("cov")
            noise = read_covariance(moment.cov, what, names, partial(self._in_order, what=what))
        return Targets(names, target, lower, upper, noise.sigma, noise.correlation)

    def _what(self, option: str) -> str:
        return f"The {option} of {self._label!r}"

    def _read(self, option: str, default: float) -> Array:
        value = with_labels(getattr(self._moment, option))
        if value is None:
            return np.full(self._width, default)
        what = self._what(option)
        return _per_column(self._in_order(value, what), what, self._width)

    def _in_order(self, value: Any, what: str) -> Any:
        """Labels may be those of the feature's own columns, or the names in the report."""
        r, name = self._moment.r, self._moment.name
        names, columns = self.names, self._own
        if not is_labelled(value):
            is_tuple = isinstance(value, tuple)
            return (
                by_label(value, columns or names, what, "the feature's columns")
                if is_tuple
                else value
            )
        if columns is not None:
            refuse_bare_column(value, what, columns)
        elif isinstance(value, dict) and self._moment._sample_columns and len(value) == len(names):
            if self._is_listed and not is_renaming(list(value), names):
                raise _swapped(names, list(value))
            return list(value.values())  # named for the samples' columns, which the points lack
        if columns is None and not callable(r) and frames.is_name(r):
            columns = [r]
        if columns is None and len(names) == 1 and np.shape(value) in ((1,), (1, 1)):
            return as_numbers(value, what)  # one value for one unnamed column
        if columns is None and set(as_dict(value, what)) == set(range(len(names))):
            refuse_sorted_column(value, what)
            columns = list(range(len(names)))
        if columns is None and (name is None or (isinstance(name, str) and len(names) > 1)):
            remedy = "give name=" if name is None else "give name= a list"
            of = f"the feature's columns have no names ({remedy}, or use .to_numpy()), and"
            return by_label(value, names, what, of)
        if columns is None or (name is not None and _has_only(value, names, columns, what)):
            columns = list(self._listed_names(columns)) if self._is_listed else names
        return by_label(value, columns, what, "the feature's columns")

    def _refuse_two_orders(self) -> None:
        """Beside labelled targets in another order than the columns, a list could follow either."""
        given = {option: with_labels(getattr(self._moment, option)) for option in _BY_COLUMN}
        listed = [option for option, value in given.items() if _is_list(value)]
        labelled = [option for option in TARGETS if is_labelled(given[option])]
        if self._width < 2 or not (listed and labelled):
            return
        what = self._what(labelled[0])
        self._in_order(given[labelled[0]], what)  # refuses other labels
        keys = list(as_dict(given[labelled[0]], what))
        if keys == list(range(self._width)) and set(keys) != set(self._own or ()):
            return
        places = dict(zip(keys, range(len(keys)), strict=True))
        order = np.array(self._in_order(places, what), int)
        for option in listed:
            values = as_numbers(given[option], self._what(option)).squeeze()
            fits = values.shape == (len(order),) * values.ndim
            if fits and not np.array_equal(values[np.ix_(*[order] * values.ndim)], values, True):
                raise ValueError(
                    f"{what} is labelled in another order than the feature's columns, and its "
                    f"{option} has no labels, so it could follow either. Label it too."
                )


def _swapped(names: Any, columns: list[Any]) -> ValueError:
    return ValueError(
        f"name lists {listing(map(repr, names))} for the columns {listing(map(repr, columns))}, so "
        "one would bear another's name. Use their order."
    )


def _has_only(value: Any, names: list[str], columns: list[Any], what: str) -> bool:
    """Whether the labels are the names, and not the columns."""
    labels = set(as_dict(value, what))
    return labels == set(names) and labels != set(columns)


def _is_list(value: Any) -> bool:
    """Whether these are several values, known by their positions alone."""
    if hasattr(value, "_fields") or is_labelled(value):
        return False
    return (
        isinstance(value, list | tuple)
        or frames.is_series(value)
        or (isinstance(value, np.ndarray) and value.size > 1)
    )


def _per_column(value: Any, what: str, width: int) -> Array:
    numbers = as_numbers(value, what).astype(float)
    if numbers.shape not in ((), (width,), (1, width)):
        raise ValueError(
            f"{what} has shape {numbers.shape}, but the feature has {width} column(s). Give one "
            "value, or one per column."
        )
    if len(gaps := np.flatnonzero(np.isnan(numbers))):
        where = f" in column {gaps[0]}, counting from 0" if numbers.size > 1 else ""
        raise ValueError(f"{what} is NaN{where}.")
    return numbers.ravel() if numbers.ndim else np.full(width, numbers)
