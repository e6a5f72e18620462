"""A fitted distribution on a finite support."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.core.cumulants import normalise
from maxent.data import frames, number_types, singles
from maxent.data.conforming import typed_like
from maxent.data.grids import grid_of, on_grid
from maxent.data.labels import (
    as_dict,
    as_index,
    columns_by_label,
    keys,
)
from maxent.data.levels import as_labels, as_printed, encode_jointly, require_same_type
from maxent.data.numbers import as_numbers, blank_at_gaps
from maxent.data.series import is_a
from maxent.distributions.assignments import named_in
from maxent.distributions.discrete import DiscreteDistribution, mean_of_logs, never
from maxent.distributions.distribution import check_count, read_only
from maxent.distributions.expectation import expectation
from maxent.distributions.information import effective_size, in_base
from maxent.distributions.marginal import variable_name
from maxent.distributions.numeric import WeightedColumns, as_probabilities
from maxent.distributions.pairing import require_one_order
from maxent.distributions.points import Names, Points
from maxent.distributions.queries import by_part, coordinates_asked, exactly, rows_asked
from maxent.distributions.unchanged import Probe, are_same, checked
from maxent.linalg import Array, as_dense
from maxent.typing import Amounts, ByLabel, Feature, Function, NameOrNames, Outcomes, Seed, Shaped

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class FiniteDistribution(DiscreteDistribution):
    """The result of `solve` on a `Finite` support.

    Attributes
    ----------
    report : Report
        The constraints, and how the solver met them.
    """

    _points: Points
    _log_probabilities: Array
    _log_prior: Array

    @cached_property
    def _probabilities(self) -> Array:
        if self._log_probabilities.max() == -np.inf:
            raise ValueError("The targets leave no mass at all, so there are no probabilities.")
        return normalise(self._log_probabilities)[0]

    @property
    def probabilities(self) -> Array:
        """One probability per point, in order."""
        return read_only(self._probabilities)

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size, 1 / Σ p²."""
        return effective_size(self._probabilities)

    def _queries(self, x: Any) -> tuple[Points, tuple[int, ...]]:
        own = self._points
        if own.is_frame:
            return rows_asked(x, own.data)
        if len(own.level_names) > 1:
            x = by_part(x, own.level_names)
        elif own.data.ndim == 2 and is_a(x, "pandas", "MultiIndex"):
            x = by_part(x, own.variables)
        if own.data.ndim == 2:
            return coordinates_asked(x, own.data.shape[1])
        if (
            isinstance(x, str | bytes)
            or not np.iterable(x)
            or (own.data.dtype == object and isinstance(x, tuple | frozenset))
        ):
            if isinstance(x, np.float32):
                return Points(np.array([x])), ()
            return Points(np.fromiter([x[()] if isinstance(x, np.ndarray) else x], object)), ()
        if own.is_numeric or frames.is_frame(x):
            numbers = exactly(x)
            return Points(numbers.ravel()), numbers.shape
        points = Points(x)
        return points, (len(points),)

    @property
    def _log_ratios(self) -> Array:
        with np.errstate(invalid="ignore"):
            return self._log_probabilities - self._log_prior

    @cached_property
    def _probe(self) -> Probe:
        return Probe(self._points, self._log_ratios)

    def _log_ratio(self, points: Points) -> Array:
        if checked(self._points).is_frame:
            points = Points(typed_like(points.data, number_types.for_code(self._points.data)))
        found = super()._log_ratio(points)
        self._probe.require_same_features(super()._log_ratio, points)
        if not points.is_numeric or (self._points.is_numeric and np.isnan(self._points.data).any()):
            return found
        return blank_at_gaps(found, points.data)

    @cached_property
    def _log_masses(self) -> tuple[pd.Index, Array]:
        """The distinct points, and their log masses followed by that of any other point."""
        codes, distinct = _keys(checked(self._points), self._points).factorize(
            use_na_sentinel=False
        )
        log_masses = np.full(len(distinct) + 1, -np.inf)
        np.logaddexp.at(log_masses, codes, self._log_probabilities)
        return distinct, log_masses

    @cached_property
    def _grids(self) -> dict[Any, Array]:
        return {name: grid_of(self._points.labels(name)) for name in self._points.variables}

    def logpmf(self, x: Outcomes) -> Shaped:
        """The log probability of a point, or of each of several. Repeats of a point are summed.

        Parameters
        ----------
        x : a point, or several

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        points, shape = self._queries(x)
        distinct, log_masses = self._log_masses
        found = distinct.get_indexer(_keys(points, self._points))
        logs = log_masses[found]
        if (found < 0).any():
            logs[found < 0] = self._log_masses_of_strays(points, found < 0)
        return logs.reshape(shape)[()]

    def _log_masses_of_strays(self, points: Points, rows: Array) -> Array:
        """Rows that equal no point may be rounded, missing or mistyped, as well as off them."""
        import pandas as pd

        own = self._points
        asked = {name: labels[rows] for name, labels in _spelt_like(points, own).items()}
        for name in own.variables:
            require_same_type(points.labels(name)[rows], own.labels(name))
        distinct, log_masses = self._log_masses
        found = distinct.get_indexer(_joined(map(on_grid, asked.values(), self._grids.values())))
        is_missing = np.any([pd.isna(labels) for labels in asked.values()], axis=0)
        return np.where(is_missing & (found < 0), np.nan, log_masses[found])

    def entropy(self, base: float | None = None) -> float:
        """The entropy over the rows, so a repeated point counts each time. In nats by default.

        Parameters
        ----------
        base : float, optional
            Of the logarithm: 2 gives bits. By default the answer is in nats.

        Returns
        -------
        float
        """
        return in_base(-mean_of_logs(self._probabilities, self._log_probabilities), base)

    def kl_divergence(self, base: float | None = None) -> float:
        """The divergence from the prior, or from the uniform distribution without one.

        Parameters
        ----------
        base : float, optional
            Of the logarithm: 2 gives bits. By default the answer is in nats.

        Returns
        -------
        float
        """
        log_prior = np.maximum(self._log_prior, -1e300) - normalise(self._log_prior)[1]
        return in_base(mean_of_logs(self._probabilities, self._log_probabilities - log_prior), base)

    def expect(
        self, f: Feature, given: Feature | None = None, *, vectorized: bool = True
    ) -> Shaped:
        """E[f], or E[f | given]. Both are spelled like the `r` of a `Moment`.

        Parameters
        ----------
        f : callable, array or column name(s)
            Spelled like the `r` of a `Moment`.
        given : callable, array or column name, optional
            An event to condition on.
        vectorized : bool
            False if the functions take one point at a time.

        Returns
        -------
        float, ndarray or Series
            One value for each column of `f`.
        """
        points = checked(self._points)
        weights = self._probabilities
        if given is not None:
            require_one_order([("f", f), ("The event", given)], points)
            # The event may be so unlikely that only the logs hold its points' shares.
            is_inside = points.event(given, "The event", vectorized)
            logs = np.where(is_inside, self._log_probabilities, -np.inf)
            weights = normalise(logs)[0] if logs.max() > -np.inf else np.zeros(len(points))
        return expectation(points, weights, f, None, vectorized)

    def _columns(self, f: Any) -> WeightedColumns:
        points = checked(self._points)
        if f is None:
            values, names = points.evaluate(_numeric_coordinates(points), "The support")
        else:
            values, names = points.evaluate(f, "f")
        self.expect(values)  # names any value that is not finite
        has_mass = self._probabilities > 0
        return WeightedColumns(as_dense(values)[has_mass], self._probabilities[has_mass], names)

    def _number(self) -> WeightedColumns:
        if len(columns := self._columns(None)) > 1:
            raise ValueError("This needs one number per point; use quantile(f, q) to choose it.")
        return columns

    def cdf(self, x: Amounts) -> Shaped:
        """P(X ≤ x).

        Parameters
        ----------
        x : a point, or several

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        values, cumulative = self._number().steps(0)
        points = self._points
        own = points.labels(_numeric_coordinates(points)[0]) if points.is_frame else points.data
        if points.is_frame and frames.is_frame(x):
            x = columns_by_label(
                x, _numeric_coordinates(points), "x", "the coordinates", spare=True
            )
        is_single = getattr(x, "dtype", None) == np.float32
        x = singles.spelt_like(as_numbers(x, "x").astype(np.float32 if is_single else float), own)
        x = on_grid(np.asarray(x), values[np.diff(values, prepend=-np.inf) > 0], typed_only=True)
        below = np.concatenate([[0], cumulative])[np.searchsorted(values, x, "right")]
        return np.where(np.isnan(x), np.nan, below)[()]

    def ppf(self, q: Amounts) -> Shaped:
        """The inverse of `cdf`.

        Parameters
        ----------
        q : float or array
            Probabilities.

        Returns
        -------
        float or ndarray
            One point for each probability.
        """
        return self._number().quantile(0, as_probabilities(q))

    def sample(self, n: int, rng: Seed | None = None) -> Shaped:
        """Draw n points, as an array or as rows of the frame. `rng` is a seed or a Generator.

        Parameters
        ----------
        n : int
        rng : int or numpy.random.Generator, optional
            A seed, or the generator to draw from.

        Returns
        -------
        ndarray or frame
        """
        n = check_count(n)
        rng = np.random.default_rng(rng)
        count = len(checked(self._points))
        if 4 * n < count:
            return self._points.take(rng.choice(count, n, p=self._probabilities))
        # Counts and a shuffle spare a search for each draw, most of which would miss the cache.
        possible = np.flatnonzero(self._probabilities)
        shares = self._probabilities[possible]
        rows = np.repeat(possible, rng.multinomial(n, shares / shares.sum()))
        rng.shuffle(rows)
        return self._points.take(rows)

    def marginal(self, variables: NameOrNames | Function) -> pd.Series:
        """The distribution of some variables, named as in `Marginal`, as a Series by label.

        Parameters
        ----------
        variables : name or list of names

        Returns
        -------
        Series
        """
        import pandas as pd

        chosen = named_in(variables, checked(self._points).variables)
        names = [variable_name(variable) for variable in chosen]
        codes, levels = encode_jointly([self._points.labels(v) for v in chosen], names)
        index = pd.Index(levels, tupleize_cols=len(names) > 1).set_names(names)
        return pd.Series(np.bincount(codes, self._probabilities), index, name="probability")

    def condition(self, values: ByLabel[object]) -> FiniteDistribution:
        """The distribution given that each variable has its value. `report` stays the joint's.

        Parameters
        ----------
        values : dict
            The value of each variable to condition on.

        Returns
        -------
        FiniteDistribution
        """
        log_masses = self._log_probabilities
        points = checked(self._points)
        values = as_dict(values, "values")
        for variable, value in values.items():
            codes, levels = encode_jointly([points.labels(variable)], [variable])
            (value,) = keys([value])
            levels = keys(levels)
            if value not in levels:
                value = as_printed(value)
                levels = [as_printed(level) for level in levels]
            if value not in levels and isinstance(value, float):
                (value,) = on_grid(np.array([value]), grid_of(as_labels(levels))).tolist()
            if value not in levels:
                raise never(variable, value, levels)
            log_masses = np.where(codes == levels.index(value), log_masses, -np.inf)
        log_mass = normalise(log_masses)[1] if log_masses.max() > -np.inf else -np.inf
        exponent = self._conditioned(values, log_mass)
        return replace(self, _log_probabilities=log_masses - log_mass, _exponent=exponent)


def _numeric_coordinates(points: Points) -> Any:
    """The points as a feature, without any columns of labels."""
    numeric = Names(name for name in points.variables if not _has_text(points.labels(name)))
    if not numeric:
        raise TypeError("The points are labels, not numbers. Give f, a number for each point.")
    return numeric if points.is_frame else points.data


def _has_text(labels: Array) -> bool:
    return labels.dtype.kind in "OUST" and any(isinstance(label, str | bytes) for label in labels)


def _keys(points: Points, support: Points) -> pd.Index:
    return _joined(_spelt_like(points, support).values())


def _spelt_like(points: Points, support: Points) -> dict[Any, Array]:
    asked = {name: points.labels(name) for name in support.variables}
    if support.has_float32 or points.has_float32:
        asked = {name: singles.spelt_like(own, support.labels(name)) for name, own in asked.items()}
    return asked


def _joined(variables: Iterable[Array]) -> pd.Index:
    import pandas as pd

    # pandas finds True equal to 1 in some batches and not in others.
    columns = [
        own.astype(float) if pd.api.types.infer_dtype(own) == "boolean" else own
        for own in map(as_index, variables)
    ]
    return pd.MultiIndex.from_arrays(columns) if len(columns) > 1 else columns[0]


def log_masses_at(fit: Any, points: Points) -> Any:
    """A fit's `logpmf` at the points of another support."""
    if not isinstance(fit, FiniteDistribution):
        return fit.logpmf(points.asked_of(getattr(fit, "variables", ())))
    own = fit._points
    return fit.logpmf(points.asked_of(own.variables if own.is_frame else own.level_names))


def log_masses_by_row(prior: DiscreteDistribution, points: Points) -> Array:
    """A fitted distribution as a prior. The repeats of a point share its mass."""
    if isinstance(prior, FiniteDistribution) and are_same(checked(prior._points), points):
        return prior._log_probabilities
    logs = np.asarray(log_masses_at(prior, points))
    if logs.shape != (len(points),):
        raise ValueError(f"The prior needs one value per point, not shape {logs.shape}.")
    return logs - np.log(repeats(points))


def repeats(points: Points) -> Array:
    """How many rows hold each row's point."""
    codes = _keys(points, points).factorize(use_na_sentinel=False)[0]
    return np.bincount(codes)[codes]
