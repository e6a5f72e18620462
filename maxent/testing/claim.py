"""A distribution, beside the constraints and the prior that it claims to answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from maxent.data.numbers import as_finite
from maxent.distributions.constraints import Constraint, Constraints, Evaluated
from maxent.distributions.discrete import DiscreteDistribution
from maxent.distributions.finite import Finite
from maxent.distributions.listed import log_masses_by_row
from maxent.distributions.nesting import nesting_among
from maxent.distributions.points import Points
from maxent.distributions.priors import log_density, log_prior_at
from maxent.distributions.rounding import reconcile
from maxent.linalg import Array, as_dense
from maxent.testing.case import MOST_ENTRIES, MOST_PARAMETERS


@dataclass(frozen=True)
class Claim:
    """The arrays have a row for each point that the prior allows, and a column for each moment."""

    points: Points
    rows: Array
    """Those points, among all."""
    p: Array
    log_prior: Array
    names: list[str]
    values: Array
    events: Array
    """Where each moment is taken: everywhere, unless it is conditional."""
    lower: Array
    upper: Array
    covariance: Array
    """Of the targets' errors."""

    @cached_property
    def masses(self) -> Array:
        """The probability of each event."""
        return self.p @ self.events

    @cached_property
    def achieved(self) -> Array:
        return self.p @ (self.values * self.events) / self.masses

    @cached_property
    def features(self) -> Array:
        """What each multiplier multiplies, about its mean under p."""
        return (self.values - self.achieved) * self.events

    @cached_property
    def is_noisy(self) -> Array:
        return self.covariance.diagonal() > 0

    @cached_property
    def deviations(self) -> Array:
        """The unit in which each moment's miss is measured.

        It is the deviation under p, which no far point without mass inflates. On a boundary that
        vanishes, so it is at least the distance from the mean to a typical point.
        """
        own = np.sqrt(self.p @ self.features**2 / self.masses)
        typical = [np.median(d[d > 0]) if d.any() else 0 for d in np.abs(self.features).T]
        return np.maximum(own, typical)

    def allowance(self, tol: float) -> Array:
        """How far each moment may be from where it should be."""
        sizes = self.p @ np.abs(self.values * self.events) / self.masses
        # A sum of many terms keeps all but its last two or three digits.
        return tol * self.deviations + 256 * np.finfo(float).eps * sizes

    def describe(self, row: int) -> str:
        return self.points.describe(int(self.rows[row]))


def read_claim(p: Any, support: Any, constraints: Any, prior: Any, tol: float) -> Claim:
    """Read the arguments as `solve` does. It is an `AssertionError` if p is no distribution."""
    if not isinstance(support, Finite):
        raise TypeError(
            f"support must be Finite(points), not {type(support).__name__}. To check a "
            "distribution on Integers or a Product, list its points."
        )
    points = support.points
    log_prior = np.zeros(len(points)) if prior is None else _logs(prior, points, "The prior")
    rows = np.flatnonzero(log_prior > -np.inf)
    if not rows.size:
        raise ValueError("The prior is zero at every point.")
    evaluated = Constraints.evaluate(_declared(constraints, points), points)
    targets = evaluated.targets
    _require_small(len(rows), len(targets.names))
    values = [_values(part, rows) for part in evaluated.parts]
    events = [_events(part, rows) for part in evaluated.parts]
    return Claim(
        points,
        rows,
        _probabilities(p, points, rows, tol),
        log_prior[rows] - special.logsumexp(log_prior[rows]),
        targets.names,
        np.hstack([np.empty((len(rows), 0)), *values]),
        np.hstack([np.empty((len(rows), 0), bool), *events]),
        targets.lower,
        targets.upper,
        targets.noise.matrix(),
    )


def _declared(constraints: Any, points: Points) -> list[Constraint]:
    declared = list(constraints) if isinstance(constraints, Iterable) else [constraints]
    for constraint in declared:
        if not hasattr(constraint, "values_at"):
            raise TypeError(f"A constraint must be a Moment or a Marginal, not {constraint!r}.")
    return reconcile(declared, nesting_among(declared, points))[0]


def _require_small(count: int, width: int) -> None:
    if count * width > MOST_ENTRIES or width > MOST_PARAMETERS:
        raise ValueError(
            f"There are {width:,} moments on {count:,} points. These checks work on dense copies "
            f"of at most {MOST_ENTRIES:,} entries and {MOST_PARAMETERS:,} moments."
        )


def _events(part: Evaluated, rows: Array) -> Array:
    shape = len(rows), len(part.targets.names)
    return np.broadcast_to(True if part.event is None else part.event[rows, None], shape)


def _values(part: Evaluated, rows: Array) -> Array:
    """A feature may be undefined outside its event."""
    values = np.where(_events(part, rows), as_dense(part.values)[rows], 0.0)
    return as_finite(values, f"The feature {part.targets.names[0]!r}")


def _logs(given: Any, points: Points, what: str) -> Array:
    if isinstance(given, DiscreteDistribution):
        return log_masses_by_row(given, points)
    with np.errstate(divide="ignore", invalid="ignore"):
        return log_prior_at(points, given, what)


def _probabilities(given: Any, points: Points, rows: Array, tol: float) -> Array:
    """On these rows, cleared of the faults within `tol` that a conic solver leaves."""
    if isinstance(given, DiscreteDistribution) or log_density(given):
        p = np.exp(_logs(given, points, "p"))
    else:
        p = as_dense(points.evaluate(given, "p")[0]).astype(float).ravel()
    if len(p) != len(points):
        raise ValueError(f"p needs one value for each of {len(points):,} points, not {len(p):,}.")
    if not np.isfinite(p).all() or np.minimum(p, 0).sum() < -tol:
        row = int(np.where(np.isfinite(p), p, -np.inf).argmin())
        raise AssertionError(f"p is no distribution: it is {p[row]:g} at {points.describe(row)}.")
    if abs(p.sum() - 1) > tol:
        raise AssertionError(f"p is no distribution: it sums to {p.sum():.10g} (tol is {tol:g}).")
    barred = np.maximum(p, 0)
    barred[rows] = 0
    if barred.sum() > tol:
        row = int(barred.argmax())
        raise AssertionError(f"p is {p[row]:g} at {points.describe(row)}, where the prior is 0.")
    kept = np.maximum(p[rows], 0)
    return kept / kept.sum()
