"""A constraint on the mean of a feature."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from maxent.data.frames import index_of
from maxent.data.numbers import as_numbers, reject_non_finite
from maxent.distributions.assignments import Assignments, named_in
from maxent.distributions.constraints import Evaluated, Targets
from maxent.distributions.points import Points, names_columns
from maxent.errors import listing
from maxent.linalg import Array, View, column_sums, wrap


@dataclass(frozen=True, eq=False)
class Moment:
    """A constraint on E[r(X)].

    Parameters
    ----------
    r : callable, array, or column name(s)
        Maps all n points at once to (n,) or (n, m). On a finite support it may be that array,
        dense or sparse, or the name of a column. Numbers reach a function as float64.
    target : float or one per column
        The value of the moment. A dict or Series is matched to named columns by label.
    lower, upper : float or one per column
        Bounds on the moment, in place of a target.
    within : float or one per column
        Allows the target ± this much.
    sigma : float or one per column
        Makes the target a measurement with this standard error: the dual gains σ²β²/2.
    given : callable, array or column name
        An event. The constraint is then on E[r | event], and its β multiplies
        1[event]·(r − c), where c is the target or the active bound.
    name : str or one per column
        Used in reports and errors.
    over : name or list of names
        On a `Product`, the variables that `r` and `given` receive, one argument each.
    vectorized : bool
        False if `r` and `given` take one point at a time.
    """

    r: Any
    target: Any = None
    _: KW_ONLY
    lower: Any = None
    upper: Any = None
    within: Any = None
    sigma: Any = None
    given: Any = None
    name: str | Sequence[str] | None = None
    over: Any = None
    vectorized: bool = True

    def __post_init__(self) -> None:
        is_bounded = self.lower is not None or self.upper is not None
        if (self.target is not None) == is_bounded:
            raise ValueError("A Moment needs either a target or bounds (lower=, upper=), not both.")
        if self.within is not None and is_bounded:
            raise ValueError("within= is a distance from a target, so it cannot go with bounds.")
        if self.sigma is not None and self.given is not None:
            raise ValueError("sigma= cannot go with given=. Use within= to loosen the target.")

    @classmethod
    def from_samples(cls, r: Any, samples: Any, weights: Any = None, **options: Any) -> "Moment":
        """A moment whose target is the mean of `r` over the samples, or over those in `given`."""
        if not _is_portable(r) or not _is_portable(options.get("given")):
            raise TypeError(
                "from_samples needs functions or column names, to apply to the samples."
            )
        points = Points(samples)
        shares = points.weights(weights, "weights")
        moment = cls(r, 0, **options)
        if moment.over is not None:
            names = moment.variables(points.variables)
            points = Assignments({name: points.labels(name) for name in names})
        values, columns, event = moment._read(points, "r")
        target = _weighted_mean(values, shares if event is None else shares * event, points, "r")
        return cls(
            r, target if columns is None else dict(zip(columns, target, strict=True)), **options
        )

    def variables(self, known: Any) -> list[Any]:
        """The variables that the moment touches, on a support with the `known` names."""
        return variables_of([self.r, self.given], self.over, known)

    def _label(self, default: str) -> str:
        if isinstance(self.name, str):
            return self.name
        own = self.r if isinstance(self.r, str) else getattr(self.r, "__name__", default)
        return default if own == "<lambda>" else own

    def _read(self, points: Points, label: str) -> tuple[Any, list[Any] | None, Array | None]:
        if self.over is not None:
            if not isinstance(points, Assignments):
                raise ValueError(
                    f"{label!r} has over=, which needs a Product support. Here a feature receives "
                    "the points whole, so leave it out."
                )
            points = points.passing(self.over)
        values, columns = points.evaluate(self.r, f"The feature {label!r}", self.vectorized)
        event = None
        if self.given is not None:
            event = points.event(self.given, f"The event of {label!r}", self.vectorized)
        return (values[:, None] if values.ndim == 1 else values), columns, event

    def evaluate(self, points: Points, default_name: str) -> Evaluated:
        label = self._label(default_name)
        values, columns, event = self._read(points, label)
        return Evaluated(values, self.targets(label, values.shape[1], columns), event)

    def values_at(self, points: Points, fitted: Targets) -> Evaluated:
        if not (_is_portable(self.r) and _is_portable(self.given)):
            raise ValueError(
                f"{fitted.names[0]!r} was given as an array, so it has no value at other points. "
                "Declare it as a function or a column name."
            )
        values, _, event = self._read(points, fitted.names[0])
        return Evaluated(values, fitted, event)

    def targets(self, label: str, width: int, columns: list[Any] | None = None) -> Targets:
        """The targets of a feature that has turned out to have `width` columns."""
        if self.name is not None and not isinstance(self.name, str):
            names = [str(name) for name in self.name]
            if len(names) != width:
                raise ValueError(f"There are {len(names)} names for a feature of {width} columns.")
        elif columns is not None and (self.name is None or width > 1):
            names = [str(c) if self.name is None else f"{label}[{c}]" for c in columns]
        else:
            names = [label] if width == 1 else [f"{label}[{j}]" for j in range(width)]

        def read(option: str, default: float) -> Array:
            value = getattr(self, option)
            if value is None:
                return np.full(width, default)
            return _per_column(
                value, f"{option} of {label!r}", columns or names, columns is not None
            )

        target, within, sigma = read("target", np.nan), read("within", 0), read("sigma", 0)
        if self.target is None:
            lower, upper = read("lower", -np.inf), read("upper", np.inf)
        else:
            lower, upper = target - within, target + within
        faults = {
            "an infinite target": np.isinf(target) | (lower == np.inf) | (upper == -np.inf),
            "a negative within=": within < 0,
            "a negative or infinite sigma=": (sigma < 0) | np.isinf(sigma),
            "a lower bound above its upper bound": lower > upper,
        }
        for fault, where in faults.items():
            if where.any():
                raise ValueError(f"{names[where.argmax()]!r} has {fault}.")
        return Targets(names, target, lower, upper, sigma)


def variables_of(features: Sequence[Any], over: Any, known: Any) -> list[Any]:
    """The variables in `over`, and those that the features name."""
    names = [] if over is None else named_in(over, known)
    for feature in features:
        if not _is_portable(feature):
            raise TypeError("On a Product, a feature is a function or the name of a variable.")
        if callable(feature) and not names:
            raise ValueError(
                "On a Product, a function needs over= to name the variables that it receives, "
                'as in Moment(lambda a, b: a * b, 0.3, over=["a", "b"]).'
            )
    for feature in features:
        if feature is not None and not callable(feature):
            names += [feature] if isinstance(feature, str) else feature
    return names


def _is_portable(feature: Any) -> bool:
    return (
        feature is None or callable(feature) or isinstance(feature, str) or names_columns(feature)
    )


def _per_column(value: Any, what: str, columns: list[Any], are_labelled: bool) -> Array:
    index = index_of(value)
    by_label = index is not None and (
        set(index) == set(columns) or (are_labelled and index.dtype.kind != "i")
    )
    if isinstance(value, Mapping) or by_label:
        if set(value.keys()) != set(columns):
            raise ValueError(
                f"The {what} is given for {listing(map(repr, value.keys()))}, but the feature's "
                f"columns are {listing(map(repr, columns))}."
            )
        value = [value[column] for column in columns]
    numbers = as_numbers(value, f"The {what}").astype(float)
    if numbers.shape not in ((), (len(columns),), (1, len(columns))):
        raise ValueError(
            f"The {what} has shape {numbers.shape}, but the feature has {len(columns)} "
            "column(s). Give one value, or one per column."
        )
    if np.isnan(numbers).any():
        raise ValueError(f"The {what} is NaN.")
    return np.broadcast_to(numbers.ravel(), len(columns))


def expectation(points: Points, weights: Array, f: Any, given: Any, vectorized: bool) -> Any:
    """E[f], or E[f | given], under these weights."""
    values = points.evaluate(f, "f", vectorized)[0]
    if given is not None:
        weights = weights * points.event(given, "The event", vectorized)
    columns = values.reshape(len(weights), -1)
    return _weighted_mean(columns, weights, points, "f").reshape(values.shape[1:])[()]


def _weighted_mean(values: Any, weights: Array, points: Points, name: str) -> Array:
    """The mean of each column. Values may be undefined where the weight is zero."""
    if not weights.any():
        raise ValueError(f"The event has no mass, so the mean of {name} given it is undefined.")
    matrix, rows = wrap(values), np.flatnonzero(weights)
    used = matrix if len(rows) == len(weights) else View(matrix, rows)
    shares = weights[rows] / weights[rows].sum()
    # A second pass about the first estimate makes the mean of a constant exact.
    with np.errstate(all="ignore"):
        mean = column_sums(used, shares)
        if not np.isfinite(mean).all():
            reject_non_finite(used, lambda row, _: f"{name} at {points.describe(rows[row])}")
        return mean if used.is_sparse else mean + column_sums(View(used, shift=mean), shares)
