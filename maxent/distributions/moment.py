"""A constraint on the mean of a feature."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np

from maxent.data import frames
from maxent.data.conforming import without_rows
from maxent.data.counts import refuse_tally
from maxent.data.labels import as_dict, is_labelled, positions, with_labels
from maxent.distributions.assignments import Assignments, named_in
from maxent.distributions.columns import TARGETS, Columns
from maxent.distributions.constraints import Evaluated, Targets
from maxent.distributions.expectation import weighted_mean
from maxent.distributions.layouts import require_one_meaning
from maxent.distributions.points import Names, Points, names_columns, refuse_expression
from maxent.distributions.uncertainty.samples import Draws, Identity, Tallied, condensed
from maxent.distributions.unchanged import uneven_rows
from maxent.linalg import Array, Rows, as_dense
from maxent.typing import Amounts, ByRow, Data, Feature, NameOrNames

# A function is called again on so many of its samples, to see if it reads the others.
_PROBED_SAMPLES = 256
# It may then round otherwise by this share of a column's largest value, as in single precision.
_ROUNDING = 1e-5


class MomentOptions(TypedDict, total=False):
    """The keywords of `Moment` that go with a target."""

    within: Amounts | None
    sigma: Amounts | None
    cov: Amounts | None
    given: Feature | None
    name: str | Sequence[str] | None
    over: NameOrNames
    vectorized: bool


@dataclass(frozen=True, eq=False)
class Moment:
    """A constraint on E[r(X)].

    Parameters
    ----------
    r : callable, array, or column name(s)
        Maps all n points at once to (n,) or (n, m). On a finite support it may be that array,
        dense or sparse, the name of a column, or a dict, Series or frame by point. Numbers reach
        a function as float64.
    target : float or one per column
        The value of the moment. A dict, Series or one-row frame is matched to the columns by label.
    lower, upper : float or one per column
        Bounds on the moment, in place of a target.
    within : float or one per column
        Allows the target ± this much.
    sigma : float or one per column
        Makes the target a measurement with this standard error: the dual gains σ²β²/2.
    cov : (m, m) array or frame
        In place of `sigma`, the covariance C of the targets' errors: the dual gains βᵀCβ/2. A
        frame is matched to the columns by label. It is positive definite, but for exact targets,
        which have a row and a column of 0.
    given : callable, array or column name
        An event. The constraint is then on E[r | event], and its β multiplies
        1[event]·(r − c), where c is the target or the active bound.
    name : str or one per column
        Used in reports and errors.
    over : name or list of names
        On a `Product`, the variables that `r` and `given` receive, one argument each.
    vectorized : bool
        False if `r` and `given` take one point at a time.

    Examples
    --------
    >>> large = me.Moment(lambda x: x >= 5, lower=0.5)
    >>> me.solve(me.Finite(range(1, 7)), large).probabilities.round(3)
    array([0.125, 0.125, 0.125, 0.125, 0.25 , 0.25 ])
    """

    r: Feature
    target: Amounts | None = None
    _: KW_ONLY
    lower: Amounts | None = None
    upper: Amounts | None = None
    within: Amounts | None = None
    sigma: Amounts | None = None
    cov: Amounts | None = None
    given: Feature | None = None
    name: str | Sequence[str] | None = None
    over: NameOrNames | None = None
    vectorized: bool = True
    _sample_columns: Sequence[Any] = field(default=(), init=False, repr=False)
    _no_samples: Any = field(default=None, init=False, repr=False)
    """Their frame without its rows, which keeps the types of the columns."""
    _draws: Draws | Tallied | None = field(default=None, init=False, repr=False)
    _only_on: Identity | None = field(default=None, init=False, repr=False)
    """The samples, if the feature or the event would be another function on other points."""
    _adjust: Callable[[Targets], Targets] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        refuse_expression(self.r)
        refuse_expression(self.given)
        is_bounded = self.lower is not None or self.upper is not None
        if (self.target is not None) == is_bounded:
            raise ValueError("A Moment needs either a target or bounds (lower=, upper=), not both.")
        if self.within is not None and is_bounded:
            raise ValueError("within= is a distance from a target, so it cannot go with bounds.")
        if self.sigma is not None and self.cov is not None:
            raise ValueError("Give the targets' errors as sigma= or as cov=, not both.")
        noise = "sigma" if self.cov is None else "cov"
        if getattr(self, noise) is not None and self.given is not None:
            raise ValueError(f"{noise}= cannot go with given=. Use within= to loosen the target.")

    @classmethod
    def from_samples(
        cls,
        r: Feature,
        samples: Data,
        weights: ByRow | None = None,
        **options: Unpack[MomentOptions],
    ) -> Moment:
        """A moment whose target is the mean of `r` over the samples, or over those in `given`.

        The `summary` of a fit carries the sampling error of that mean.

        Parameters
        ----------
        r : callable or column name(s)
        samples : array or frame
            They are not kept, and may change afterwards.
        weights : array or column name, optional
        **options
            Those of `Moment`.

        Returns
        -------
        Moment

        Examples
        --------
        >>> me.Moment.from_samples(np.square, [1, 2, 4]).target
        array([7.])
        """
        if isinstance(samples, Mapping):
            raise TypeError(
                "The samples are a dict. For counts by value, pass list(counts) with "
                "weights=list(counts.values()); for columns, pass a frame."
            )
        refuse_tally(samples, "samples", "pass its index, with weights=its values")
        whole = Points(samples)
        shares = whole.weights(weights, "weights")
        moment = cls(r, 0, **options)
        points = moment._as_passed(whole)
        r = points.resolved(r)
        if not _is_portable(r, points) or not _is_portable(moment.given, points):
            raise TypeError(
                "from_samples needs functions or column names, to apply to the samples."
            )
        values, columns, event = moment._read(points, "r")
        target = weighted_mean(values, shares if event is None else shares * event, points, "r")
        if event is None:
            _refuse_missing(whole, shares)
        moment = cls(
            r, target if columns is None else dict(zip(columns, target, strict=True)), **options
        )
        reads_others = moment._reads_others(whole, values, columns, event)
        draws = Draws.of(whole, values, target, None if weights is None else shares, event)
        is_frame = whole.is_frame and moment.over is None
        return moment._with(
            _sample_columns=points.variables if points.is_frame else points.level_names,
            _no_samples=without_rows(whole.data) if is_frame else None,
            _draws=draws,
            _only_on=draws.identity if reads_others else None,
        )

    def _as_passed(self, samples: Points) -> Points:
        if self.over is None:
            return samples
        names = self.variables(samples.variables)
        return Assignments({name: samples.labels(name) for name in names})

    def _reads_others(
        self, samples: Points, values: Any, columns: list[Any] | None, event: Array | None
    ) -> bool:
        """Whether some of the samples are seen to get other values without the rest."""
        if not (self.vectorized and (callable(self.r) or callable(self.given))):
            return False

        def differ(rows: Array) -> bool:
            try:
                again, names, within = self._read(self._as_passed(Points(samples.take(rows))), "r")
            except (ValueError, TypeError, LookupError):  # such as dummies that need every level
                return False
            if event is not None and np.any(within != event[rows]):
                return True
            before = values[rows].astype(float)
            if again.shape != before.shape or names != columns:
                return False
            gaps, sizes = (as_dense(abs(part).max(axis=0)) for part in (again - before, before))
            return bool((gaps > _ROUNDING * sizes).any())

        rows = uneven_rows(len(samples), _PROBED_SAMPLES)
        # A fair sample may have the whole's median, but its lowest and highest values have not.
        ranked = rows[np.argsort(as_dense(values[rows][:, :1]).ravel(), kind="stable")]
        quarter = math.ceil(len(rows) / 4)
        return differ(ranked[:quarter]) or differ(ranked[-quarter:])

    def _with(self, **changes: Any) -> Moment:
        """A copy that, unlike one by `replace`, remembers its samples."""
        moment = copy.copy(self)
        vars(moment).update(changes)
        return moment

    def adjusted(self, adjust: Callable[[Targets], Targets]) -> Moment:
        """The same moment, with a change to its targets once they have been read."""
        return self._with(_adjust=adjust)

    def variables(self, known: Collection[Hashable]) -> list[Hashable]:
        """The variables that the moment touches, on a support with the `known` names."""
        return variables_of([self.r, self.given], self.over, known)

    def _label(self, default: str) -> str:
        if isinstance(self.name, str):
            return self.name
        if not callable(self.r) and frames.is_name(self.r) and not names_columns(self.r):
            return str(self.r)
        own = getattr(self.r, "__name__", default)
        return default if own == "<lambda>" else own

    def _read(
        self, points: Points, label: str, r: Any = None
    ) -> tuple[Any, list[Any] | None, Array | None]:
        if self._sample_columns and type(points) is Points and points.is_frame:
            points = _in_order(points, self._sample_columns)
        elif self._sample_columns and type(points) is Points:
            parts = points.level_names or points.variables
            _require_parts_in_order(parts, self._sample_columns, label)
        if self.over is not None:
            if not isinstance(points, Assignments):
                raise ValueError(
                    f"{label!r} has over=, which needs a Product support. Here a feature receives "
                    "the points whole, so leave it out."
                )
            points = points.passing(self.over)
        r = points.resolved(self.r) if r is None else r
        values, columns = points.evaluate(r, f"The feature {label!r}", self.vectorized)
        event = None
        if self.given is not None:
            event = points.event(self.given, f"The event of {label!r}", self.vectorized)
        is_flat = not isinstance(values, Rows) and values.ndim == 1
        return (values[:, None] if is_flat else values), columns, event

    def evaluate(self, points: Points, default_name: str) -> Evaluated:
        label = self._label(default_name)
        if (own := self._only_on) and not (
            type(points) is Points and own.matches(Identity.of(points))
        ):
            raise ValueError(
                f"The value of {label!r} at a point depends on the other points, as that of "
                "x - x.mean() does, so it is one function on the samples and another here. Work "
                "out such constants first."
            )
        values, columns, event = self._read(points, label)
        has_function = callable(self.r) or callable(self.given)
        if self._no_samples is not None and has_function and type(points) is Points:
            read = partial(self._with(_sample_columns=())._read, label=label)
            require_one_meaning(read, points, self._no_samples, label)
        if columns is None and points.is_frame and points.source.is_in_memory:
            self._refuse_other_column(points, label)
        width = len(columns or [label]) if isinstance(values, Rows) else values.shape[1]
        targets = self.targets(label, width, columns)
        return Evaluated(values, targets if self._adjust is None else self._adjust(targets), event)

    def _refuse_other_column(self, points: Points, label: str) -> None:
        """A feature of one column takes a target under any label, but for another column's name."""
        for option in TARGETS:
            value = with_labels(getattr(self, option))
            if not is_labelled(value) or np.shape(value) not in ((1,), (1, 1)):
                continue
            what = f"The {option} of {label!r}"
            (name,) = as_dict(value, what)
            if isinstance(name, str) and frames.has_column(points.data, name):
                own = points.name_of(self.r, what, self.vectorized)
                if own != name and frames.has_column(points.data, own):
                    raise ValueError(
                        f"{what} is labelled {name!r}, but the feature is the column {own!r}. If "
                        "that is meant, give the number alone."
                    )

    def values_at(self, points: Points, fitted: Targets) -> Evaluated:
        # A list of values makes one column, and a list of names makes one for each.
        r = self.r
        label = fitted.names[0] if fitted.names else self._label("r")
        if isinstance(r, list | range) and len(r) == len(fitted.names):
            r = Names(r) if all(map(frames.is_name, r)) else r
        if not (_is_portable(r, points) and _is_portable(self.given, points)):
            raise ValueError(
                f"{label!r} was given as an array, so it has no value at other points. "
                "Declare it as a function or a column name."
            )
        values, columns, event = self._read(points, label, r)
        if columns is not None and (self.name is None or isinstance(self.name, str)):
            names = Columns(self, self._label(""), len(columns), columns).names
            if len(fitted.names) > 1 and names != fitted.names:
                order = positions(
                    names, fitted.names, "At these points, the feature", "its columns"
                )
                values = values[:, order]
        return Evaluated(values, fitted, event)

    def targets(self, label: str, width: int, columns: list[Hashable] | None = None) -> Targets:
        """The targets of a feature that has turned out to have `width` columns."""
        return Columns(self, label, width, columns).targets()


def lightened(constraints: list[Any]) -> list[Any]:
    """The constraints for a result to hold, with large samples reduced to a covariance."""
    replacements = condensed([getattr(c, "_draws", None) for c in constraints])
    return [
        constraint._with(_draws=replacements[j]) if j in replacements else constraint
        for j, constraint in enumerate(constraints)
    ]


def variables_of(features: Sequence[Any], over: Any, known: Any) -> list[Any]:
    """The variables in `over`, and those that the features name."""
    names = [] if over is None else named_in(over, known)
    for feature in features:
        if feature is not None and not callable(feature) and not _are_names(feature, known):
            raise TypeError("On a Product, a feature is a function or the name of a variable.")
        if callable(feature) and not names:
            raise ValueError(
                "On a Product, a function needs over= to name the variables that it receives, "
                'as in Moment(lambda a, b: a * b, 0.3, over=["a", "b"]).'
            )
    for feature in features:
        if feature is not None and not callable(feature):
            names += named_in(feature, known) if frames.is_name(feature) else list(feature)
    return names


def _are_names(feature: Any, known: Any) -> bool:
    if frames.is_name(feature) or names_columns(feature):
        return True
    is_listed = isinstance(feature, list | range) and all(map(frames.is_name, feature))
    return (
        is_listed and all(name in known for name in feature) and len(set(feature)) == len(feature)
    )


def _is_portable(feature: Any, points: Points) -> bool:
    """Whether a feature has a value at any point, as an array has not."""
    if feature is None or callable(feature):
        return True
    return points.is_variable(feature) or names_columns(feature)


def _in_order(points: Points, columns: Sequence[Any]) -> Points:
    """A function may take columns by position, so it gets them as the samples had them."""
    own = points.variables
    if own == list(columns) or not set(columns) <= set(own):
        return points
    return Points(frames.select(points.data, columns))


def _require_parts_in_order(parts: Sequence[Any], columns: Sequence[Any], label: str) -> None:
    if set(parts) == set(columns) and list(parts) != list(columns):
        raise ValueError(
            f"The samples of {label!r} have the columns {list(columns)}, but the parts of a point "
            f"are {list(parts)}. Give both one order."
        )


def _refuse_missing(samples: Points, shares: Array) -> None:
    """A test such as x > 0 would count a missing sample as False."""
    if not (samples.is_numeric and samples.data.ndim == 1):
        return
    if count := np.count_nonzero(np.isnan(samples.data) & (shares > 0)):
        raise ValueError(
            f"{count:,} of the samples are missing. Leave them out or, for a feature that deals "
            "with them, pass a frame."
        )
