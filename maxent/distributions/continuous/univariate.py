"""Fit on a line, and the distribution that results."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np

from maxent.core.options import Options
from maxent.data.numbers import as_numbers
from maxent.distributions.continuous.columns import IntegerColumns, IntegratedColumns, LineColumns
from maxent.distributions.continuous.density import (
    Fields,
    HasDensity,
    Integrated,
    coordinates,
    first_beta,
)
from maxent.distributions.continuous.driver import fit_adaptively
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.line.arms import Line
from maxent.distributions.continuous.line.cumulative import Cumulative
from maxent.distributions.continuous.line.grid import ProbeGrid
from maxent.distributions.continuous.line.integers import IntegerRule
from maxent.distributions.continuous.line.panels import Panels
from maxent.distributions.continuous.line.rule import LineRule
from maxent.distributions.distribution import check_count
from maxent.distributions.numeric import as_probabilities
from maxent.distributions.priors import quantile_function
from maxent.errors import ConvergenceError
from maxent.linalg import Array
from maxent.typing import Amounts, Outcomes, Seed, Shaped

# Quantiles keep six digits down to about this probability, and two at 1e-30.
_LEAST_LEVEL = 1e-20
# The probabilities at which a SciPy prior shows where its mass is, however narrow that is.
_PRIOR_LEVELS = np.array([1e-3, 0.1, 0.5, 0.9, 0.999])


@dataclass(frozen=True, repr=False, eq=False)
class Univariate(Integrated):
    _line: Line
    _panels: Panels
    _listed: Panels

    def _queries(self, x: Any) -> tuple[Array, Array, tuple[int, ...]]:
        points = as_numbers(x, "x").astype(float)
        flat = points.ravel()
        shape = points.shape
        low, high = self._line.arms.ends
        is_inside = (flat >= low) & (flat <= high) & np.isfinite(flat)
        if self._line.arms.is_discrete:
            is_inside &= flat == np.round(flat)
        if self._line.as_column:
            return flat[:, None], is_inside, shape[:-1] if shape[-1:] == (1,) else shape
        return flat, is_inside, shape

    @property
    def _bounds(self) -> Array:
        return np.array([self._line.arms.ends])

    def _log_volume(self) -> float:
        low, high = self._line.arms.ends
        return float(np.log(high - low + self._line.arms.is_discrete))

    def _means(
        self, features: Features, beta: Array, rows: slice, tol: float, is_smooth: bool
    ) -> Array:
        return self._integrate(partial(self._rule, is_smooth=is_smooth), features, beta, rows, tol)

    def _rule(self, features: Features, is_smooth: bool = True) -> LineRule:
        rule = _rule(replace(self._line, features=features), np.empty(0))
        rule.probes_between = not is_smooth
        rule.resume(self._panels, self._listed)
        return rule

    def _with_features(self, features: Features) -> Self:
        return replace(self, _features=features, _line=replace(self._line, features=features))

    @property
    def _cumulative(self) -> Cumulative:
        self._require_unchanged()
        return self._cached_cumulative

    @cached_property
    def _cached_cumulative(self) -> Cumulative:
        return Cumulative(self._line, self._panels, self._listed, self._log_density_of)

    def _probability(self, x: Any, upper: bool) -> Any:
        points, _, shape = self._queries(x)
        flat = points.ravel()
        low, high = self._line.arms.ends
        values = np.where(np.isnan(flat), np.nan, (flat >= high) != upper)
        is_inside = (flat >= low) & (flat < high) & np.isfinite(flat)
        with np.errstate(all="ignore"):
            values[is_inside] = self._cumulative.up_to(flat[is_inside], upper)
        return values.reshape(shape)[()]

    def cdf(self, x: Amounts) -> Shaped:
        """P(X ≤ x).

        Parameters
        ----------
        x : float or array

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        return self._probability(x, upper=False)

    def sf(self, x: Amounts) -> Shaped:
        """P(X > x).

        Parameters
        ----------
        x : float or array

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        return self._probability(x, upper=True)

    def ppf(self, q: Amounts) -> Shaped:
        """The inverse of `cdf`. At 0 and 1 it gives the ends of the support.

        Parameters
        ----------
        q : float or array
            Probabilities.

        Returns
        -------
        float or ndarray
            One point for each probability.
        """
        levels = as_probabilities(q)
        points = np.where(levels == 0, *self._line.arms.ends)
        is_inside = (levels > 0) & (levels < 1)
        has_first = self._line.arms.is_discrete and np.isfinite(self._line.arms.ends[0])
        if not has_first and (levels[is_inside] < _LEAST_LEVEL).any():
            raise ConvergenceError(
                f"ppf takes probabilities down to {_LEAST_LEVEL:g}, since the rule does not "
                "resolve a tail beyond that. Use expect for the probability of a far event."
            )
        with np.errstate(all="ignore"):
            points[is_inside] = self._cumulative.quantiles(levels[is_inside])
        return points[()]

    def _columns(self, f: Any) -> IntegratedColumns:
        return LineColumns(self, coordinates, self.ppf) if f is None else super()._columns(f)

    def median(self) -> float:
        """`ppf(0.5)`.

        Returns
        -------
        float
        """
        return self.ppf(0.5)

    def sample(self, n: int, rng: Seed | None = None) -> Array:
        """Draw n points. `rng` is a seed or a Generator.

        Parameters
        ----------
        n : int
        rng : int or numpy.random.Generator, optional
            A seed, or the generator to draw from.

        Returns
        -------
        ndarray
        """
        with np.errstate(all="ignore"):
            points = self._cumulative.draw(check_count(n), np.random.default_rng(rng))
        if self._line.arms.is_discrete and np.abs(points).max(initial=0) < np.iinfo(np.int64).max:
            return points.astype(np.int64)
        return points[:, None] if self._line.as_column else points


class IntervalDistribution(Univariate, HasDensity):
    """The result of `solve` on an `Interval`, or on a `Box` of one dimension.

    Attributes
    ----------
    report : Report
        The constraints, and how the solver met them. It adds `integration_error` and `nodes`.
    """


class IntegerDistribution(Univariate):
    """The result of `solve` on `Integers`.

    Attributes
    ----------
    report : Report
        The constraints, and how the solver met them. It adds `integration_error` and `nodes`.
    """

    def _columns(self, f: Any) -> IntegratedColumns:
        return super()._columns(f) if f is None else IntegerColumns(self, f)

    def logpmf(self, x: Outcomes) -> Shaped:
        """The log probability of a point, or of each of several: −inf off the support.

        Parameters
        ----------
        x : int or array

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        return self._log_density(x)

    def pmf(self, x: Outcomes) -> Shaped:
        """The probability of a point, or of each of several: 0 off the support.

        Parameters
        ----------
        x : int or array

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        with np.errstate(all="ignore"):
            return np.exp(self._log_density(x))


Result = TypeVar("Result", bound=Univariate)


def fit_line(kind: type[Result], line: Line, options: Options, start: Any) -> Result:
    marks = _prior_quantiles(line.features.prior)
    low, high = line.arms.ends
    marks = marks[(marks > low) & (marks < high) & (marks != 0)]

    def lay(features: Features) -> tuple[LineRule, Array]:
        rule = _rule(replace(line, features=features), marks)
        return rule, rule.start(first_beta(features, start), np.zeros(features.size, bool))

    solved = fit_adaptively(lay, line.features, options)
    rule = solved.rule
    return kind(*Fields.of(solved, options.tol), rule.line, rule.panels, rule.listed)


def _rule(line: Line, marks: Array) -> LineRule:
    kind = IntegerRule if line.arms.is_discrete else LineRule
    return kind(ProbeGrid(line, marks))


def _prior_quantiles(prior: Any) -> Array:
    """Points that show where a SciPy prior has its mass: for a mixture, in each component."""
    if hasattr(prior, "components"):
        return np.concatenate([_prior_quantiles(part) for part in prior.components])
    inverse = quantile_function(prior)
    return np.empty(0) if inverse is None else np.ravel(inverse(_PRIOR_LEVELS))
