"""What distributions on supports that are integrated have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from maxent.core.options import Options
from maxent.data.numbers import blank_at_gaps
from maxent.distributions.answer import Exponent
from maxent.distributions.constraints import Constraint, Targets
from maxent.distributions.continuous.columns import IntegratedColumns
from maxent.distributions.continuous.driver import Solved, integrate
from maxent.distributions.continuous.features import Features, is_elementary_moment
from maxent.distributions.continuous.fingerprint import Fingerprint
from maxent.distributions.continuous.report import IntegratedReport
from maxent.distributions.continuous.rule import Rule
from maxent.distributions.distribution import Distribution
from maxent.distributions.information import in_base
from maxent.distributions.moment import Moment
from maxent.distributions.numeric import with_names
from maxent.distributions.points import Points
from maxent.errors import ConvergenceError
from maxent.linalg import Array, parallel
from maxent.typing import Feature, Outcomes, Shaped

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

    def log_ratio(self, x: Outcomes) -> Shaped:
        """β0 + β·r(x), the log of the ratio to the prior, also off the support.

        It is −inf where targets on a boundary leave no mass.

        Parameters
        ----------
        x : a point, or several

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        self._require_unchanged()
        points, _, shape = self._queries(x)
        with np.errstate(all="ignore"):
            table = replace(self._features, prior=None)(points)
            logs = self._features.scores(self._beta, table) + self._exponent.constant
        logs = np.where(table[-1] == -np.inf, -np.inf, logs)
        return blank_at_gaps(logs, points).reshape(shape)[()]

    def entropy(self, base: float | None = None) -> float:
        """The entropy, which for a density is the differential one. In nats by default.

        Parameters
        ----------
        base : float, optional
            Of the logarithm: 2 gives bits. By default the answer is in nats.

        Returns
        -------
        float
        """
        return in_base(self._entropy, base)

    def kl_divergence(self, base: float | None = None) -> float:
        """The divergence from the prior as it was given, or from the uniform distribution.

        Parameters
        ----------
        base : float, optional
            Of the logarithm: 2 gives bits. By default the answer is in nats.

        Returns
        -------
        float
        """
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

    @property
    @abstractmethod
    def _bounds(self) -> Array:
        """The support's low and high end, in a row for each coordinate."""

    def expect(
        self,
        f: Feature,
        given: Feature | None = None,
        *,
        vectorized: bool = True,
        tol: float | None = None,
    ) -> Shaped:
        """E[f], or E[f | given]. Both are spelled like the `r` of a `Moment`.

        The rule is refined for `f` until the error is within `tol` standard deviations of it: by
        default, the `tol` of the fit.

        Parameters
        ----------
        f : callable
            Maps n points to (n,) or (n, m).
        given : callable, optional
            An event to condition on.
        vectorized : bool
            False if the functions take one point at a time.
        tol : float, optional

        Returns
        -------
        float, ndarray or Series
            One value for each column of `f`.
        """
        self._require_unchanged()
        if not (callable(f) and (given is None or callable(given))):
            raise TypeError("This support cannot be listed, so f and given must be functions.")
        tol = self._tol if tol is None else Options(tol=tol).tol
        moment = Moment(f, lower=-np.inf, given=given, name="f", vectorized=vectorized)
        with parallel():
            example, names = Points(self._features.example).evaluate(f, "f", vectorized)
            features, beta, rows = self._features.including(moment, self._beta)
            means = self._means(features, beta, rows, tol, is_elementary_moment(moment))
        if given is not None and not means[-1] > 0:
            raise ValueError("The event has no mass, so the mean of f given it is undefined.")
        means = means[rows] / (1 if given is None else means[-1])
        return with_names(means.reshape(example.shape[1:])[()], names)

    @abstractmethod
    def sample(self, n: int, rng: Any = None) -> Array: ...

    def _columns(self, f: Any) -> IntegratedColumns:
        return IntegratedColumns(self, coordinates if f is None else f)


def coordinates(x: Array) -> Array:
    return x


class HasDensity(Integrated, ABC):
    def logpdf(self, x: Outcomes) -> Shaped:
        """The log density at a point, or at each of several: −inf off the support.

        Parameters
        ----------
        x : a point, or several

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        return self._log_density(x)

    def pdf(self, x: Outcomes) -> Shaped:
        """The density at a point, or at each of several: 0 off the support.

        Parameters
        ----------
        x : a point, or several

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        with np.errstate(all="ignore"):
            return np.exp(self._log_density(x))


class Fields(NamedTuple):
    """Those of `Integrated`, in order."""

    declared: Sequence[tuple[Constraint, Targets]]
    exponent: Exponent
    report: IntegratedReport
    features: Features
    beta: Array
    divergence: float
    entropy: float
    tol: float
    fingerprint: Fingerprint

    @classmethod
    def of(cls, solved: Solved[Any], tol: float) -> Fields:
        at = solved.at
        table = solved.rule.nodes.table
        features = solved.rule.features
        size = len(features.stated.owner)
        divergence = float(at.shares @ features.scores(at.beta, table)) - at.log_total
        mean_log_prior = float(at.shares @ np.where(at.shares > 0, table[-1], 0))
        return cls(
            features.declared,
            Exponent(at.beta[:size], features.pulled_to(at.beta)[:size], -at.log_total),
            solved.report,
            features,
            at.beta,
            divergence,
            -divergence - mean_log_prior,
            tol,
            Fingerprint.of(solved.rule),
        )


def first_beta(features: Features, start: Any) -> Array:
    """The β of an earlier solution, with the signs that the bounds allow, or else zeros."""
    beta = np.zeros(features.size)
    if (earlier := features.stated.start_from(start)) is not None:
        beta[: len(features.stated.owner)] = earlier[features.stated.owner]
    return np.where(np.isfinite(features.pulled_to(beta)), beta, 0.0)
