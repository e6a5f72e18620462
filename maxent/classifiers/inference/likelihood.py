"""A likelihood at its maximum, and refits of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from maxent.core.cumulants import Probit
from maxent.core.dual import Dual
from maxent.core.fit import fit
from maxent.core.objective import Objective
from maxent.core.options import Options
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.section import Plane, Section
from maxent.core.solution import Solution
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.linalg import Array

# A refit finds a χ² statistic to this share of itself, or of the least that anyone reads.
_STATISTIC_ERROR = 1e-7
_LEAST_STATISTIC = 0.01
# The bounds of the tolerance that follows from that.
_TOLERANCES = 1e-9, 1e-3


@dataclass(frozen=True)
class Likelihood:
    """All is in the dual's units and per unit weight. Use it inside `parallel`."""

    objective: Objective
    """What was minimised: the dual, perhaps with equal rows merged, or Firth's objective."""
    dual: Dual
    beta: Array
    weight: float
    held: Array
    """The coordinates that are no parameters."""
    kept: Array | None = None
    """Where the dual's groups lie among those of the fit, unless they are all of them."""

    def of_groups(self, values: Any) -> Array:
        """Of a value for each group of the fit, those of these groups."""
        return values if self.kept is None else values[self.kept]

    @cached_property
    def information(self) -> Dual:
        """The dual whose Hessian is the expected information."""
        dual = self.dual
        if not isinstance(dual.cumulant, Probit):
            return dual
        return Dual(dual.rows, Probit(is_expected=True), dual.scales, dual.units)

    @cached_property
    def _least_loss(self) -> float:
        return self.objective.evaluate(self.beta)[0]

    @cached_property
    def _hessian(self) -> Array | None:
        return self.objective.hessian(self.beta) if len(self.beta) <= DENSE_LIMIT else None

    def section(self, plane: Plane | None = None) -> Section:
        return Section(self.objective, self._hessian, plane)

    def refit(self, objective: Objective, held: Array, start: Array, expected: float) -> Solution:
        """With these coordinates at 0, well enough for a statistic of about this size."""
        size = len(start)
        error = _STATISTIC_ERROR * max(expected, _LEAST_STATISTIC)
        # The error is the weight times the square of Newton's decrement.
        tol = float(np.clip(np.sqrt(error / self.weight / size), *_TOLERANCES))
        problem = Problem(objective, Penalty.none(size).holding(held))
        return fit(problem, Options(tol=tol), np.where(held, 0.0, start))

    @property
    def loglik(self) -> float:
        return -self.weight * self._least_loss

    def statistic(self, solution: Solution) -> float:
        """Twice the log-likelihood that a refit has lost."""
        return 2 * self.weight * (solution.point.loss - self._least_loss)
