"""Fitted masses on a finite support, whose total was free."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maxent.core.cumulants import normalise
from maxent.core.report import Report
from maxent.distributions.answer import Exponent
from maxent.distributions.constraints import Constraint, Targets
from maxent.distributions.discrete import mean_of_logs
from maxent.distributions.distribution import read_only
from maxent.distributions.information import in_base
from maxent.distributions.listed import FiniteDistribution
from maxent.distributions.points import Points
from maxent.linalg import Array


@dataclass(frozen=True, repr=False, eq=False)
class Masses(FiniteDistribution):
    """The result of `solve` with `normalize=False`: f = m·exp(β·r).

    `log_ratio` is log(f/m), and `report` shows the sums Σ f·r. Whatever is about probabilities,
    such as `expect` and `sample`, uses the masses divided by their total.
    """

    _log_total: float

    @classmethod
    def _of(
        cls,
        declared: Sequence[tuple[Constraint, Targets]],
        exponent: Exponent,
        report: Report,
        points: Points,
        log_masses: Array,
        log_prior: Array,
    ) -> "Masses":
        if log_masses.max() == -np.inf:
            return cls(declared, exponent, report, points, log_masses, log_prior, -np.inf)
        log_total = normalise(log_masses)[1]
        return cls(declared, exponent, report, points, log_masses - log_total, log_prior, log_total)

    @property
    def masses(self) -> Array:
        """One mass per point, in order."""
        return read_only(np.exp(self._log_probabilities + self._log_total))

    @property
    def total(self) -> float:
        """The sum of the masses."""
        return float(np.exp(self._log_total))

    @property
    def _log_ratios(self) -> Array:
        return super()._log_ratios + self._log_total

    def kl_divergence(self, base: float | None = None) -> float:
        """Σ f·log(f/m) − f + m, the divergence from the prior that the fit minimised.

        Parameters
        ----------
        base : float, optional
            Of the logarithm: 2 gives bits. By default the answer is in nats.

        Returns
        -------
        float
        """
        gain = mean_of_logs(self.masses, self._log_ratios)
        return in_base(max(gain - self.total + np.exp(self._log_prior).sum(), 0), base)
