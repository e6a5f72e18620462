"""What every fitted distribution has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from maxent.core.report import Report
from maxent.data.numbers import as_numbers
from maxent.distributions.answer import Exponent
from maxent.distributions.constraints import Constraint, Constraints, Targets
from maxent.distributions.points import Points
from maxent.linalg import Array


@dataclass(frozen=True, repr=False, eq=False)
class Distribution:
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

    def _log_ratio(self, points: Points) -> Array:
        features = Constraints([c.values_at(points, targets) for c, targets in self._declared])
        with np.errstate(all="ignore"):
            return self._exponent(features.matrix(len(points)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}\n{self.report!r}"


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def as_probabilities(q: Any) -> Array:
    levels = as_numbers(q, "q").astype(float)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"q must lie between 0 and 1, not {q!r}.")
    return levels
