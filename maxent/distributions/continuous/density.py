"""What distributions on supports that are integrated have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from maxent.core.options import Options
from maxent.distributions.answer import Exponent
from maxent.distributions.continuous.driver import Solved, integrate
from maxent.distributions.continuous.features import Features, is_plain
from maxent.distributions.continuous.fingerprint import Fingerprint
from maxent.distributions.continuous.newton import Budget
from maxent.distributions.continuous.nodes import IntegratedReport
from maxent.distributions.continuous.rule import Rule
from maxent.distributions.distribution import Distribution
from maxent.distributions.information import in_base
from maxent.distributions.moment import Moment
from maxent.distributions.points import Points
from maxent.errors import ConvergenceError, listing
from maxent.linalg import Array, parallel

# Two rules that are each within `tol` can differ in the total mass by a few times that, and by
# what the rounding of their points leaves.
_MASS_SLACK = 10
_LEAST_MASS_GAP = 1e-6


@dataclass(frozen=True, repr=False, eq=False)
class Integrated(Distribution, ABC):
    report: IntegratedReport
    _features: Features
    _beta: Array
    """One per row of the features' table."""
    _divergence: float
    _entropy: float
    _tol: float
    _fingerprint: Fingerprint

    @abstractmethod
    def _queries(self, x: Any) -> tuple[Array, Array, tuple[int, ...]]:
        """Points as the features take them, which are on the support, and the answer's shape."""

    @abstractmethod
    def _means(
        self, features: Features, beta: Array, rows: slice, tol: float, is_smooth: bool
    ) -> Array:
        """The mean of each row of a wider table. Those in `rows`, and events, are within `tol`.

        Nothing is looked for between the nodes if the new rows are smooth.
        """

    @abstractmethod
    def _rule(self, features: Features) -> Rule:
        """The rule of the fit, laid for these features, in which nothing hides between nodes."""

    def _with_features(self, features: Features) -> Self:
        return replace(self, _features=features)

    def _integrate(
        self,
        lay: Callable[[Features], Rule],
        features: Features,
        beta: Array,
        rows: slice,
        tol: float,
    ) -> Array:
        """`_means` on one kind of rule, which must find the mass that the fit found."""
        means, at = integrate(lay, features, beta, rows, tol)
        if at is None:
            return means
        allowed = _MASS_SLACK * (max(tol, self._tol, self.report.integration_error) + at.rounding)
        if abs(at.log_total + self._exponent.constant) > allowed + _LEAST_MASS_GAP:
            raise ConvergenceError(
                f"The density integrates to {np.exp(at.log_total + self._exponent.constant):.9g} "
                "on a finer rule. Either a feature or the prior has changed since the fit, or it "
                "has a narrow spike: list that in breakpoints=, or make it a feature of its own."
            )
        return means

    def _require_unchanged(self) -> None:
        self._fingerprint.require_unchanged(self._features)

    def _log_density(self, x: Any) -> Any:
        self._require_unchanged()
        points, is_inside, shape = self._queries(x)
        logs = np.where(np.isnan(points).any(axis=tuple(range(1, points.ndim))), np.nan, -np.inf)
        if is_inside.any():
            with np.errstate(all="ignore"):
                logs[is_inside] = self._log_density_of(self._features(points[is_inside]))
        return logs.reshape(shape)[()]

    def _log_density_of(self, table: Array) -> Array:
        table[:-1][self._beta == 0] = 0
        logs = self._features.scores(self._beta, table) + table[-1] + self._exponent.constant
        # Features overflow only far out, where the fit has shown that there is no mass.
        return np.where(np.isnan(logs), -np.inf, logs)

    def log_ratio(self, x: Any) -> Any:
        """β0 + β·r(x), the log of the ratio to the prior, also off the support.

        It is −inf where targets on a boundary leave no mass.
        """
        self._require_unchanged()
        points, _, shape = self._queries(x)
        with np.errstate(all="ignore"):
            table = replace(self._features, prior=None, in_logs=None)(points)
            logs = self._features.scores(self._beta, table) + self._exponent.constant
        return np.where(table[-1] == -np.inf, -np.inf, logs).reshape(shape)[()]

    def entropy(self, base: float | None = None) -> float:
        """The entropy, which for a density is the differential one. In nats by default."""
        return in_base(self._entropy, base)

    def kl_divergence(self, base: float | None = None) -> float:
        """The divergence from the prior as it was given, or from the uniform distribution."""
        if self._features.prior is not None:
            return in_base(self._divergence, base)
        if (log_volume := self._log_volume()) == np.inf:
            raise ValueError(
                "There is no prior, and no uniform distribution on an infinite support, to measure "
                "the divergence from. Use entropy()."
            )
        return in_base(log_volume - self._entropy, base)

    @abstractmethod
    def _log_volume(self) -> float: ...

    def expect(
        self, f: Any, given: Any = None, *, vectorized: bool = True, tol: float | None = None
    ) -> Any:
        """E[f], or E[f | given]. Both are spelled like the `r` of a `Moment`.

        The rule is refined for `f` until the error is within `tol` standard deviations of it: by
        default, the `tol` of the fit.
        """
        self._require_unchanged()
        if not (callable(f) and (given is None or callable(given))):
            raise TypeError("This support cannot be listed, so f and given must be functions.")
        tol = self._tol if tol is None else Options(tol=tol).tol
        moment = Moment(f, lower=-np.inf, given=given, name="f", vectorized=vectorized)
        with parallel():
            shape = Points(self._features.example).evaluate(f, "f", vectorized)[0].shape[1:]
            features, beta, rows = self._features.including(moment, self._beta)
            means = self._means(features, beta, rows, tol, is_plain(moment))
        if given is not None and not means[-1] > 0:
            raise ValueError("The event has no mass, so the mean of f given it is undefined.")
        return (means[rows] / (1 if given is None else means[-1])).reshape(shape)[()]

    def mean(self) -> Any:
        """The mean, by coordinate on a `Box`."""
        return self.expect(lambda x: x)

    def var(self) -> Any:
        """The variance, by coordinate on a `Box`."""
        mean = self.mean()
        has_mean = np.isfinite(mean)
        if not has_mean.any():
            return np.abs(mean)
        centre = np.where(has_mean, mean, 0)
        variance = self.expect(lambda x: ((x - centre) * has_mean) ** 2)
        return np.where(has_mean, variance, np.abs(mean))[()]

    def std(self) -> Any:
        """The standard deviation, by coordinate on a `Box`."""
        return np.sqrt(self.var())


class HasDensity(Integrated, ABC):
    def logpdf(self, x: Any) -> Any:
        """The log density at a point, or at each of several: −inf off the support."""
        return self._log_density(x)

    def pdf(self, x: Any) -> Any:
        """The density at a point, or at each of several: 0 off the support."""
        with np.errstate(all="ignore"):
            return np.exp(self._log_density(x))


def common_fields(
    fit: Solved[Any], budget: Budget, constant: Array | None = None
) -> tuple[Any, Exponent, IntegratedReport, Features, Array, float, float, float, Fingerprint]:
    """The fields of `Integrated`."""
    nodes, at, solved, error, boundary = fit.rule.nodes, fit.at, fit.report, fit.error, fit.boundary
    features, tol, size = nodes.features, budget.options.tol, len(nodes.features.stated.owner)
    nodes.require_readable_prior(at, tol)
    fields: dict[str, Any] = vars(solved) | {"integration_error": error, "nodes": len(at.shares)}
    if solved.solver == "newton":
        fields["iterations"] += budget.steps
    else:
        fields["notes"] += (f"{budget.steps} Newton steps placed the nodes first.",)
    if boundary is not None:
        ray = features.stated.by_moment(features.faces[0][0][:size])
        redundant = [features.name(row) for row in np.flatnonzero(boundary.redundant)]
        fields.update(status="boundary", direction=ray / np.abs(ray).max(), redundant=redundant)
    elif constant is not None and constant.any():
        names = listing(map(features.name, np.flatnonzero(constant)))
        fields["notes"] += (f"Never seen to vary: {names}",)
    lower, upper = features.layout.bounds
    is_binding = ((at.beta != 0) | (lower == upper)) & (at.unit > 0)
    if size > 2 or at.rounding > 1e-12:
        looseness = nodes.looseness(at, np.flatnonzero(is_binding & ~nodes.repeated))
        if looseness > max(tol, 1e-7):
            fields["notes"] += (
                f"The features are so nearly collinear that these targets fix the density only to "
                f"about {looseness:.0e}. Measure x from an origin near the mass.",
            )
    exponent = Exponent(at.beta[:size], features.pulled_to(at.beta)[:size], -at.log_total)
    divergence = float(at.shares @ features.scores(at.beta, nodes.table)) - at.log_total
    entropy = -divergence - float(at.shares @ np.where(at.shares > 0, nodes.table[-1], 0))
    report = IntegratedReport(**fields)
    return (
        features.declared,
        exponent,
        report,
        features,
        at.beta,
        divergence,
        entropy,
        tol,
        Fingerprint.of(fit.rule),
    )


def first_beta(features: Features, start: Any) -> Array:
    """The β of an earlier solution, with the signs that the bounds allow, or else zeros."""
    beta = np.zeros(features.size)
    if (earlier := features.stated.start_from(start)) is not None:
        beta[: len(features.stated.owner)] = earlier[features.stated.owner]
    return np.where(np.isfinite(features.pulled_to(beta)), beta, 0.0)


def check_count(n: Any) -> int:
    if not (isinstance(n, int | np.integer) and n >= 0):
        raise ValueError(f"n must be a whole number of points, not {n!r}.")
    return int(n)
