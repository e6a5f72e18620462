"""What every fitted distribution has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from maxent.core.report import Report
from maxent.distributions.answer import Exponent
from maxent.distributions.constraints import Constraint, Constraints, Targets
from maxent.distributions.numeric import Numeric
from maxent.distributions.points import Points
from maxent.distributions.uncertainty.sources import Request, Source, counted, drawn
from maxent.linalg import Array

if TYPE_CHECKING:
    from maxent.inference.summary import Summary


@dataclass(frozen=True, repr=False, eq=False)
class Distribution(Numeric):
    """f(x) = q(x)·exp(β0 + β·r(x)), where q is the prior, or 1 without one."""

    _declared: Sequence[tuple[Constraint, Targets]]
    _exponent: Exponent
    report: Report

    @property
    def beta(self) -> Array:
        """One coefficient per constraint, in the order declared and in the features' own units."""
        return read_only(self.report.beta)

    @property
    def beta0(self) -> float:
        """−log Z."""
        return self._exponent.beta0

    @property
    def _gauge(self) -> Callable[[Array], Array] | None:
        """The linear map to the β that a summary shows, if that is not the solver's."""
        return None

    def summary(
        self,
        cov: str | None = None,
        *,
        weights: str | None = None,
        independent: bool = False,
        counts: bool = False,
        level: float = 0.95,
    ) -> "Summary":
        """β with the error that it has from the targets, which `estimate` carries to any quantity.

        Cov(β) = (H + Σ)⁻¹ S (H + Σ)⁻¹, where H is the covariance of the features under the fit, Σ
        is that of `sigma` and `cov`, and S is that of the targets: their sampling error if they
        come from samples, and otherwise Σ. Where no error would be valid, as on a boundary or at an
        active bound, the errors are NaN and the notes say why.

        Parameters
        ----------
        cov : {"sandwich", "fisher"}, optional
            The sandwich takes S from the samples, and is the default. "fisher" takes it from the
            fit, which claims that the family is true, and is the default for `loglinear`.
        weights : {"frequency", "sampling"}, optional
            Required for weighted samples, except that whole numbers in `ising` and `loglinear` are
            frequencies. Sampling weights give errors that do not depend on their scale.
        independent : bool
            Whether samples with different values are independent. Without it they are refused.
            Those with the same values are always paired.
        counts : bool
            Whether the table of each `Marginal` counts a sample. By default it is exact.
        level : float
            The coverage of the intervals.

        Returns
        -------
        Summary

        Examples
        --------
        >>> waits = me.Moment.from_samples(lambda x: x, [1, 2, 4, 9])
        >>> summary = me.solve(me.Interval(0, np.inf), waits).summary()
        >>> summary.estimate(lambda d: d.median()).round(2)
           estimate    se   low  high
        0      2.77  1.07  0.68  4.87

        References
        ----------
        White (1982). Maximum likelihood estimation of misspecified models. Econometrica 50.
        """
        # It reaches every kind of distribution, each of which imports this module.
        from maxent.distributions.uncertainty.summary import summarise

        return summarise(self, Request(cov, weights, independent, counts), level)

    def _sources(self, request: Request) -> list[Source]:
        """The samples that the targets were taken from."""
        return drawn(self._declared) + (counted(self._declared, request) if request.counts else [])

    def _log_ratio(self, points: Points) -> Array:
        features = Constraints([c.values_at(points, targets) for c, targets in self._declared])
        with np.errstate(all="ignore"):
            return self._exponent(features.matrix(len(points)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}\n{self.report!r}"


def check_count(n: int) -> int:
    if not (isinstance(n, int | np.integer) and n >= 0):
        raise ValueError(f"n must be a whole number of points, not {n!r}.")
    return int(n)


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
