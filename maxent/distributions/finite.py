"""A support that can be listed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.core.cumulants import normalise
from maxent.core.options import Options
from maxent.data.counts import refuse_tally
from maxent.distributions.answer import Fit
from maxent.distributions.constraints import Constraint, Constraints
from maxent.distributions.discrete import DiscreteDistribution
from maxent.distributions.fitting import fit_points
from maxent.distributions.free_total import fit_masses
from maxent.distributions.infeasible import blaming_prior
from maxent.distributions.listed import FiniteDistribution, log_masses_by_row
from maxent.distributions.marginal import Marginal
from maxent.distributions.masses import Masses
from maxent.distributions.nesting import nesting_among
from maxent.distributions.pairing import by_point_in, require_one_order
from maxent.distributions.points import Points
from maxent.distributions.priors import as_given, log_prior_at, on_every_point
from maxent.distributions.rounding import reconcile
from maxent.distributions.unchanged import sealed
from maxent.linalg import Array, NonFiniteError
from maxent.typing import Data, Prior

if TYPE_CHECKING:
    from maxent.distributions.distribution import Distribution


class Finite:
    """A finite support.

    Parameters
    ----------
    points : labels, an (n,) or (n, d) array, or a frame
        Points may repeat, as scenarios and samples do. An array of over a million entries is not
        copied; if it changes, a result that needs it raises. A range may have up to 100 million
        points, and an iterator 5 million.

    Examples
    --------
    >>> me.solve(me.Finite(["a", "b", "c"]), prior=[2, 1, 1]).probabilities
    array([0.5 , 0.25, 0.25])
    """

    def __init__(self, points: Data | Iterable[object]) -> None:
        self.points = Points(points).kept()
        refuse_tally(points, "points", "pass its index, and give it to solve as prior=")
        if not len(self.points):
            raise ValueError("A support needs at least one point.")

    def __repr__(self) -> str:
        return f"Finite({len(self.points):,} points)"

    def fit(
        self,
        constraints: Sequence[Constraint],
        prior: Prior | None,
        options: Options,
        start: Distribution | None,
    ) -> FiniteDistribution:
        constraints, evaluated, notes = self._evaluate(constraints, prior)
        log_prior = self._log_prior(prior)
        if prior is not None:
            log_prior = log_prior - normalise(log_prior)[1]
        fit = self._solve(fit_points, evaluated, log_prior, options, start)
        report = replace(fit.report, notes=notes + fit.report.notes)
        declared = evaluated.paired_with(constraints)
        return FiniteDistribution(
            declared, fit.exponent, report, self.points, fit.log_probabilities, log_prior
        )

    def fit_masses(
        self,
        constraints: Sequence[Constraint],
        prior: Prior | None,
        options: Options,
        start: Distribution | None,
    ) -> Masses:
        constraints, evaluated, notes = self._evaluate(constraints, prior)
        evaluated = _with_amounts(constraints, evaluated)
        log_prior = self._log_prior(on_every_point(prior, self.points))
        if isinstance(prior, Masses):
            log_prior = log_prior + np.log(prior.total)
        fit = self._solve(fit_masses, evaluated, log_prior, options, start)
        report = replace(fit.report, notes=notes + fit.report.notes)
        declared = evaluated.paired_with(constraints)
        return Masses._of(
            declared, fit.exponent, report, self.points, fit.log_probabilities, log_prior
        )

    def _evaluate(
        self, constraints: Sequence[Constraint], prior: Prior | None
    ) -> tuple[list[Constraint], Constraints, tuple[str, ...]]:
        by_point = [*by_point_in(constraints), ("The prior", as_given(prior))]
        points = self.points = require_one_order(by_point, sealed(self.points))
        reconciled, notes = reconcile(constraints, nesting_among(constraints, points))
        return reconciled, Constraints.evaluate(reconciled, points), notes

    def _solve(
        self,
        method: Callable[[Constraints, Array, Options, Array | None], Fit],
        evaluated: Constraints,
        log_prior: Array,
        options: Options,
        start: Any,
    ) -> Fit:
        def without_prior() -> object:
            return method(evaluated, np.zeros_like(log_prior), Options(), None)

        try:
            with blaming_prior(log_prior, without_prior):
                return method(evaluated, log_prior, options, evaluated.start_from(start))
        except NonFiniteError:
            evaluated.require_finite(self.points, np.flatnonzero(log_prior > -np.inf))
            raise

    def _log_prior(self, prior: Any) -> Array:
        """Not normalised."""
        if prior is None:
            return np.zeros(len(self.points))
        if isinstance(prior, DiscreteDistribution):
            logs = log_masses_by_row(prior, self.points)
        else:
            logs = log_prior_at(self.points, prior, "The prior")
        if logs.max() == -np.inf:
            raise ValueError("The prior is zero at every point.")
        return logs


def _with_amounts(constraints: Sequence[Constraint], evaluated: Constraints) -> Constraints:
    """With a free total a table gives sums, not shares. They all take the first one's total."""
    totals = [constraint.total for constraint in constraints if isinstance(constraint, Marginal)]
    parts = [
        replace(part, targets=part.targets.times(totals[0])) if isinstance(c, Marginal) else part
        for c, part in zip(constraints, evaluated.parts, strict=True)
    ]
    return Constraints(parts)
