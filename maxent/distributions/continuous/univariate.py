"""Fit on a line, and the distribution that results."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from maxent.core.options import Options
from maxent.core.report import Report
from maxent.data.numbers import as_numbers
from maxent.distributions.continuous.cumulative import Cumulative
from maxent.distributions.continuous.density import (
    HasDensity,
    Integrated,
    check_count,
    common_fields,
    first_beta,
)
from maxent.distributions.continuous.edge import OnBoundary
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.follow import Budget, follow
from maxent.distributions.continuous.line import Line
from maxent.distributions.continuous.mesh import LineMesh, Panels
from maxent.distributions.continuous.nodes import Weighed
from maxent.distributions.continuous.search import Found, search
from maxent.distributions.continuous.survey import Survey
from maxent.distributions.continuous.tails import Tails, beyond_floats
from maxent.distributions.continuous.verdicts import out_of_reach
from maxent.distributions.distribution import as_probabilities
from maxent.linalg import Array

_ATTEMPTS = 8
_ADVICE = "List any point where a feature is singular in breakpoints=."


@dataclass(frozen=True, repr=False, eq=False)
class Univariate(Integrated):
    _line: Line
    _panels: Panels

    def _queries(self, x: Any) -> tuple[Array, Array, tuple[int, ...]]:
        points = as_numbers(x, "x").astype(float)
        flat, shape = points.ravel(), points.shape
        is_inside = (
            (flat >= self._line.arms.ends[0])
            & (flat <= self._line.arms.ends[1])
            & np.isfinite(flat)
        )
        if self._line.arms.is_discrete:
            is_inside &= flat == np.round(flat)
        if self._line.as_column:
            return flat[:, None], is_inside, shape[:-1] if shape[-1:] == (1,) else shape
        return flat, is_inside, shape

    def _log_volume(self) -> float:
        return float(
            np.log(self._line.arms.ends[1] - self._line.arms.ends[0] + self._line.arms.is_discrete)
        )

    def _means(self, features: Features, beta: Array, rows: slice, tol: float) -> Array:
        survey = Survey(replace(self._line, features=features), np.empty(0))
        window = survey.covering(self._panels)
        mesh = LineMesh(survey.line, survey.panels(window, *self._panels[:2]))
        for _ in range(2 * _ATTEMPTS):
            at = mesh.refine(beta, tol / 100)
            tails = Tails(survey, window, at, tol)
            if (tails.needed != window).any():
                window = tails.needed
                mesh = LineMesh(survey.line, survey.panels(window, *mesh.panels[:2]))
                continue
            if tails.escapes:
                return _diverging(tails, at, tol)
            error, faulty = mesh.confirm(at, tol)
            if faulty is None:
                return at.mean
            mesh.split(faulty)
        raise out_of_reach(error, tol, _ADVICE)

    @cached_property
    def _cumulative(self) -> Cumulative:
        return Cumulative(self._line, self._panels, self._log_density_of)

    def _probability(self, x: Any, upper: bool) -> Any:
        points, _, shape = self._queries(x)
        flat, (low, high) = points.ravel(), self._line.arms.ends
        values = np.where(np.isnan(flat), np.nan, (flat >= high) != upper)
        is_inside = (flat >= low) & (flat < high) & np.isfinite(flat)
        with np.errstate(all="ignore"):
            values[is_inside] = self._cumulative.up_to(flat[is_inside], upper)
        return values.reshape(shape)[()]

    def cdf(self, x: Any) -> Any:
        """P(X ≤ x)."""
        return self._probability(x, upper=False)

    def sf(self, x: Any) -> Any:
        """P(X > x)."""
        return self._probability(x, upper=True)

    def ppf(self, q: Any) -> Any:
        """The inverse of `cdf`. At 0 and 1 it gives the ends of the support."""
        levels = as_probabilities(q)
        points, is_inside = (
            np.where(levels == 0, *self._line.arms.ends),
            (levels > 0) & (levels < 1),
        )
        with np.errstate(all="ignore"):
            points[is_inside] = self._cumulative.quantiles(levels[is_inside])
        return points[()]

    def median(self) -> Any:
        """`ppf(0.5)`."""
        return self.ppf(0.5)

    def sample(self, n: int, rng: Any = None) -> Array:
        """Draw n points. `rng` is a seed or a Generator."""
        with np.errstate(all="ignore"):
            points = self._cumulative.draw(check_count(n), np.random.default_rng(rng))
        if self._line.arms.is_discrete and np.abs(points).max(initial=0) < 2.0**63:
            return points.astype(np.int64)
        return points[:, None] if self._line.as_column else points


class IntervalDistribution(Univariate, HasDensity):
    """The result of `solve` on an `Interval`, or on a `Box` of one dimension."""


class IntegerDistribution(Univariate):
    """The result of `solve` on `Integers`."""

    def logpmf(self, x: Any) -> Any:
        """The log probability of a point, or of each of several: −inf off the support."""
        return self._log_density(x)

    def pmf(self, x: Any) -> Any:
        """The probability of a point, or of each of several: 0 off the support."""
        with np.errstate(all="ignore"):
            return np.exp(self._log_density(x))


def _diverging(tails: Tails, at: Weighed, tol: float) -> Array:
    """The means, with ±inf for those that diverge, and NaN for those that do so both ways."""
    means, survey = at.mean.copy(), tails.survey
    for row, values in enumerate(survey.table[:-1]):
        logs = tails.log_masses + np.log(np.abs(values))
        for end in tails.escapes:
            if tails.growth(end, logs) > -1e-7:
                means[row] += np.sign(values[end.probe]) * np.inf
            elif logs[end.probe] > np.log(at.allowance(tol / 1000)[row]):
                raise beyond_floats(survey, end)
    return means


Result = TypeVar("Result", bound=Univariate)


def fit_line(kind: type[Result], line: Line, options: Options, start: Any) -> Result:
    budget, boundary, marks = (
        Budget(options),
        None,
        _prior_quantiles(line.features.prior, line.arms.ends),
    )
    beta = first_beta(line.features, start)
    while True:
        try:
            found = search(Survey(line, marks), beta, np.zeros(len(beta), bool), budget)
            report, at, error = _confirm(found, budget)
            break
        except OnBoundary as face:
            budget.spend()
            line, boundary = replace(line, features=face.features), boundary or face
    fields = common_fields(
        found.mesh.nodes, at, report, error, budget, boundary, found.survey.constant
    )
    return kind(*fields, line, found.mesh.panels)


def _confirm(found: Found, budget: Budget) -> tuple[Report, Weighed, float]:
    """Run the chosen solver on the final mesh, and accept only what a finer rule agrees with."""
    mesh, at, held, tol, error = found.mesh, found.at, found.held, budget.options.tol, 1.0
    for _ in range(_ATTEMPTS + len(held)):
        searched = at
        report, at = mesh.nodes.finish(at, budget.options, held, found.repeated)
        has_moved = (np.abs(at.beta - searched.beta) > 1e-9 * np.abs(searched.beta)).any()
        if has_moved and (tails := Tails(found.survey, found.window, at, 100 * tol)).escapes:
            # A coefficient that is zero but for rounding has come out with the wrong sign.
            held = held | (np.arange(len(held)) == tails.fastest(at.beta != 0))
            at = follow(mesh, at.beta * ~held, held | found.repeated, budget, found.survey.table)[1]
            continue
        error, faulty = mesh.confirm(at, tol)
        if faulty is None:
            return report, at, error
        if not mesh.split(faulty):
            break
        at = follow(mesh, at.beta, held | found.repeated, budget, found.survey.table)[1]
    raise out_of_reach(4 * error, tol, _ADVICE)


def _prior_quantiles(prior: Any, ends: tuple[float, float]) -> Array:
    """Points that show where a SciPy prior has its mass, however narrow it is."""
    inverse = getattr(prior, "ppf", None) or getattr(prior, "icdf", None)
    if inverse is None:
        return np.empty(0)
    points = np.ravel(inverse(np.array([1e-3, 0.1, 0.5, 0.9, 0.999])))
    return points[(points > ends[0]) & (points < ends[1]) & (points != 0)]
