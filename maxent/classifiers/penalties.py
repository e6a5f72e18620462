"""Read `l2`, `l1`, `prior_mean`, `bounds` and `standardize`, for every classifier."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxent.classifiers.design import Design, Terms
from maxent.classifiers.keys import by_key
from maxent.data import frames
from maxent.data.labels import as_dict, is_labelled
from maxent.data.numbers import as_finite, as_numbers
from maxent.linalg import Array
from maxent.typing import Amounts, Limits

_OPEN = (None, None)


@dataclass(frozen=True)
class Penalties:
    """Σ l2·(b − centre)² + l1·|b|, within bounds. Each array is one number, or one per column."""

    l2: Array
    l1: Array
    is_auto: bool = False
    """Whether separated terms get a ridge, and not an error."""
    centre: Array | None = None
    bounds: tuple[Array, Array] | None = None
    is_standardized: bool = False
    """Whether `l2` and `l1` are for columns of unit standard deviation."""

    @classmethod
    def none(cls) -> "Penalties":
        return cls(np.zeros(()), np.zeros(()))

    @property
    def restrained(self) -> Array:
        """Which columns have a penalty or a bound."""
        is_penalised = (self.l2 > 0) | (self.l1 > 0)
        return (
            is_penalised if self.bounds is None else is_penalised | np.isfinite(self.bounds).any(0)
        )

    def times(self, strength: float) -> "Penalties":
        return replace(self, l2=self.l2 * strength, l1=self.l1 * strength)

    def on(self, design: Design) -> "Penalties":
        """The same penalty, stated for the design's columns in the user's units."""
        if design.dual.units.width > 1:
            self.require_symmetric()
        if not (self.is_standardized and (self.l2.any() or self.l1.any())):
            return self
        deviations = design.deviations()
        with np.errstate(over="ignore", under="ignore"):
            l2 = self.l2 * deviations * deviations
        is_lost = np.isinf(l2) | ((l2 == 0) & (self.l2 > 0) & (deviations > 0))
        if is_lost.any():
            name = design.terms[int(is_lost.argmax()) + design.has_intercept]
            raise ValueError(f"The variance of {name!r} is beyond a float's range. Rescale it.")
        return replace(self, l2=l2, l1=self.l1 * deviations, is_standardized=False)

    def require_unsigned(self, first: Any, second: Any) -> None:
        """Refuse what has a direction, where `coef_` and the summary have opposite signs."""
        is_lopsided = self.bounds is not None and (self.bounds[0] != -self.bounds[1]).any()
        if is_lopsided or self.centre is not None:
            raise ValueError(
                f"{'bounds' if is_lopsided else 'prior_mean'} could be meant for coef_, which has "
                f"the log-odds of {second!r}, or for the summary, which has those of {first!r} "
                f"since the reference is {second!r}. Make the outcome y == {first!r}, to restrain "
                f"the log-odds of {first!r}; or pass reference={first!r}, for those of {second!r}."
            )

    def require_symmetric(self) -> None:
        """Refuse what has no meaning for three or more classes."""
        for name, value in ("prior_mean", self.centre), ("bounds", self.bounds):
            if value is not None:
                raise ValueError(
                    f"{name} needs two classes. With more, a term has a coefficient for each "
                    "class, and only their differences matter. To restrain those, write them as "
                    "features for ConditionalMaxEnt."
                )


def read_penalties(
    terms: Terms,
    l2: Amounts,
    l1: Amounts,
    prior_mean: Amounts | None,
    bounds: Limits | None,
    standardize: bool,
) -> Penalties:
    if not isinstance(standardize, bool | np.bool_):
        raise ValueError(f"standardize must be True or False, not {standardize!r}.")
    is_auto = isinstance(l2, str) and l2 == "auto"
    centre = None if prior_mean is None else _by_column(prior_mean, terms, "prior_mean")
    if centre is not None and not centre.any():
        centre = None
    if centre is not None and is_auto:
        raise ValueError("prior_mean is the centre of a ridge, so it needs l2 to be set too.")
    return Penalties(
        _strength(0.0 if is_auto else l2, terms, "l2"),
        _strength(l1, terms, "l1"),
        is_auto,
        centre,
        None if bounds is None else _bounds(bounds, terms),
        bool(standardize),
    )


def has_lasso(l1: Amounts) -> bool:
    """Whether any term has one, which can be told before the terms are known."""
    if isinstance(l1, float):
        return l1 > 0
    _refuse_words(l1, "l1")
    amounts = list(as_dict(l1, "l1").values()) if is_labelled(l1) else l1
    return bool(as_finite(amounts, "l1").any())


def _refuse_words(value: Any, name: str) -> None:
    if isinstance(value, str | set | frozenset) or value is None:
        auto = "'auto', " * (name == "l2")
        raise ValueError(
            f"{name} must be {auto}a number, one per column or a dict by term, not {value!r}."
        )


def _by_column(value: Amounts, terms: Terms, name: str) -> Array:
    _refuse_words(value, name)
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if is_labelled(value):
        value = by_key(value, terms, name, 0.0)
        if any(map(np.ndim, value)):
            raise ValueError(f"{name} must have one number under each key.")
    amounts = as_finite(value, name)
    if amounts.shape not in ((), (terms.columns,)):
        raise ValueError(
            f"{name} must be one number, or {terms.columns} (one per column), not shape "
            f"{amounts.shape}."
        )
    return amounts


def _strength(value: Amounts, terms: Terms, name: str) -> Array:
    if isinstance(value, float) and 0 <= value < np.inf:
        return np.array(value)
    amounts = _by_column(value, terms, name)
    if (amounts < 0).any():
        where = _place(amounts == amounts.min(), terms)
        raise ValueError(f"{name} must not be negative, but is {amounts.min():g}{where}.")
    return amounts


def _place(is_wrong: Array, terms: Terms) -> str:
    return f" for {terms[int(is_wrong.argmax()) + terms.has_intercept]!r}" if is_wrong.ndim else ""


def _bounds(bounds: Any, terms: Terms) -> tuple[Array, Array] | None:
    lows, highs = _sides(bounds, terms)
    low = _ends(lows, -np.inf)
    high = _ends(highs, np.inf)
    is_empty = ~(low <= high) | (low == np.inf) | (high == -np.inf)
    if is_empty.any():
        first = is_empty.argmax()
        raise ValueError(
            f"bounds leave no value{_place(is_empty, terms)}: low is {low.flat[first]:g} and high "
            f"is {high.flat[first]:g}. Give (low, high), with None for an open end."
        )
    return (low, high) if np.isfinite([low, high]).any() else None


def _is_pair(value: Any) -> bool:
    """Whether it has two ends, each a single value."""
    if (index := frames.index_of(value)) is not None and index.dtype.kind not in "iu":
        return False  # its labels need not list the low end first
    is_listed = isinstance(value, tuple | list) or np.ndim(value) == 1
    return is_listed and len(value) == 2 and not any(map(np.iterable, value))


def _sides(bounds: Any, terms: Terms) -> tuple[Any, Any]:
    """The low ends and the high ends: single values, or lists by column."""
    form = "(low, high), a list of such pairs with one per column, or a dict of them by term"
    if is_labelled(bounds):
        pairs = by_key(bounds, terms, "bounds", _OPEN)
    elif _is_pair(bounds):
        return bounds[0], bounds[1]
    elif isinstance(bounds, list | tuple | np.ndarray) and np.iterable(bounds):
        pairs = list(bounds)
        if any(frames.is_series(pair) and getattr(pair, "name", None) in terms for pair in pairs):
            raise ValueError("bounds is a list of Series named for terms. Give a dict by term.")
        _refuse_ambiguous(bounds, terms)
    else:
        raise ValueError(f"bounds must be {form}, not {bounds!r}.")
    if len(pairs) != terms.columns:
        raise ValueError(f"bounds must be {form}. It has {len(pairs)} for {terms.columns} columns.")
    pairs = [_OPEN if pair is None else pair for pair in pairs]
    for column, pair in enumerate(pairs):
        if not _is_pair(pair):
            name = terms[column + terms.has_intercept]
            raise ValueError(f"bounds must be {form}, but has {pair!r} for {name!r}.")
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _refuse_ambiguous(bounds: Any, terms: Terms) -> None:
    """Some libraries take (lows, highs), which for two columns has the shape of two pairs."""
    if terms.columns == 2 and isinstance(bounds, tuple) and all(map(_is_pair, bounds)):
        raise ValueError(
            f"bounds={bounds!r} could be (lows, highs), or a pair for each column. Give a list, "
            "[(low, high), (low, high)], or a dict by term."
        )


def _ends(ends: Any, unbounded: float) -> Array:
    if isinstance(ends, list):
        return as_numbers([unbounded if end is None else end for end in ends], "bounds") * 1.0
    return np.asarray(as_numbers(unbounded if ends is None else ends, "bounds"), float)
