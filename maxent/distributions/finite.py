"""A support that can be listed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from maxent.core.cumulants import normalise
from maxent.core.options import Options
from maxent.data.numbers import reject_non_finite
from maxent.distributions.constraints import Constraint, Constraints
from maxent.distributions.discrete import DiscreteDistribution
from maxent.distributions.fitting import fit_points
from maxent.distributions.infeasible import blaming_prior
from maxent.distributions.listed import FiniteDistribution, log_masses_by_row
from maxent.distributions.nesting import nesting_among
from maxent.distributions.points import Points
from maxent.distributions.priors import log_prior_at
from maxent.distributions.rounding import reconcile
from maxent.distributions.unchanged import sealed
from maxent.linalg import Array, NonFiniteError, View


class Finite:
    """A finite support.

    Parameters
    ----------
    points : labels, an (n,) or (n, d) array, or a frame
        Points may repeat, as scenarios and samples do. An array of over a million entries is not
        copied; if it changes, a result that needs it raises. A range may have up to 100 million
        points, and an iterator 5 million.
    """

    def __init__(self, points: Any) -> None:
        self.points = Points(points).kept()
        if not len(self.points):
            raise ValueError("A support needs at least one point.")

    def __repr__(self) -> str:
        return f"Finite({len(self.points):,} points)"

    def fit(
        self, constraints: Sequence[Constraint], prior: Any, options: Options, start: Any
    ) -> FiniteDistribution:
        points = self.points = sealed(self.points)
        constraints, notes = reconcile(constraints, nesting_among(constraints, points))
        log_prior = np.zeros(len(points)) if prior is None else self._log_prior(prior)
        evaluated = Constraints.evaluate(constraints, points)

        def without_prior() -> object:
            return fit_points(evaluated, np.zeros_like(log_prior), Options())

        try:
            with blaming_prior(log_prior, without_prior):
                fit = fit_points(evaluated, log_prior, options, evaluated.start_from(start))
        except NonFiniteError:
            rows, names = np.flatnonzero(log_prior > -np.inf), evaluated.targets.names
            reject_non_finite(
                View(evaluated.matrix(len(points)), rows),
                lambda row, j: (
                    f"The feature {names[evaluated.owner[j]]!r} at {points.describe(rows[row])}"
                ),
            )
            raise
        report = replace(fit.report, notes=notes + fit.report.notes)
        declared = evaluated.paired_with(constraints)
        return FiniteDistribution(
            declared, fit.exponent, report, points, fit.log_probabilities, log_prior
        )

    def _log_prior(self, prior: Any) -> Array:
        if isinstance(prior, DiscreteDistribution):
            logs = log_masses_by_row(prior, self.points)
        else:
            logs = log_prior_at(self.points, prior, "The prior")
        if logs.max() == -np.inf:
            raise ValueError("The prior is zero at every point.")
        return logs - normalise(logs)[1]
