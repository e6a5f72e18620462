"""Run SciPy or cvxpy. They must do the solving: Newton's method may only add the last digits."""

from typing import NamedTuple

from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.solvers.conic import by_cvxpy, failed
from maxent.core.solvers.coordinates import snapped
from maxent.core.solvers.lbfgsb import by_scipy
from maxent.errors import ConvergenceError
from maxent.linalg import Array

_SOLVERS = {"scipy": by_scipy, "cvxpy": by_cvxpy}
# Residuals in standard deviations: one at which not even the first digit has been found, and one
# that leaves only the last digits.
_FAR = 0.05
_NEAR = 1e-3
# Newton's method doubles the digits with each step, so from near the answer it needs no more.
_FINISHING_STEPS = 3


class Handover(NamedTuple):
    """Where SciPy or cvxpy stopped."""

    options: Options
    beta: Array
    iterations: int
    residual: float
    """The largest, in the units of `tol`."""

    def _failure(self) -> ConvergenceError:
        reason = (
            f"after {self.iterations} steps the largest residual is {self.residual:.1e} standard "
            "deviations"
        )
        if self.iterations >= self.options.max_iter:
            reason += ", and it needs a greater max_iter"
        return failed(self.options.solver, reason)

    def require_little_left(self, finishing_steps: int) -> None:
        if self.residual > max(_NEAR, self.options.tol) and finishing_steps > _FINISHING_STEPS:
            raise self._failure()


def hand_over(problem: Problem, options: Options) -> Handover:
    beta, iterations = _SOLVERS[options.solver](problem, options.max_iter, max(_NEAR, options.tol))
    beta = problem.penalty.clip(beta)
    residual = problem.miss(snapped(problem, beta))
    handover = Handover(options, beta, iterations, residual)
    if not residual <= max(_FAR, options.tol):
        raise handover._failure()
    return handover
