"""The one call to a linear-programming solver, and to non-negative least squares."""

from contextlib import suppress
from typing import Any

import numpy as np

from maxent.errors import ConvergenceError
from maxent.history import record
from maxent.linalg.matrix import Array

# The least feasibility tolerance that HiGHS accepts.
TOLERANCE = 1e-10
# An interior-point method ends within tens of steps or never, and HiGHS cannot be interrupted.
_INTERIOR_STEPS = 10_000
_NNLS_STEPS_PER_LINE = 30
_NNLS_TOL = 1e-7
_BVLS_TOL = 1e-14


def linear_programme(
    costs: Array, question: str, remedy: str = "", presolve: bool = False, **constraints: Any
) -> Any:
    """Minimise costs·x under the constraints of `scipy.optimize.linprog`, and return its result.

    The programme must have a solution, so that a failure is one of rounding. The error then says
    which question could not be decided.
    """
    from scipy.optimize import linprog

    record("linear programme")
    tight = {
        "primal_feasibility_tolerance": TOLERANCE,
        "dual_feasibility_tolerance": TOLERANCE,
        "presolve": presolve,
    }
    for method, options in ("highs-ds", tight), ("highs-ipm", {"maxiter": _INTERIOR_STEPS}):
        result = linprog(costs, method=method, options=options, **constraints)
        if result.status == 0:
            return result
    raise ConvergenceError(f"Could not decide {question}: {result.message} {remedy}".rstrip())


def non_negative_fit(system: Array, goal: Array) -> Array:
    from scipy.optimize import lsq_linear, nnls

    # On tied columns, nnls can stop short and report success, so its answer is checked.
    with suppress(RuntimeError):
        mix = nnls(system, goal, maxiter=_NNLS_STEPS_PER_LINE * sum(system.shape))[0]
        slopes = (system @ mix - goal) @ system
        if max(-slopes.min(), abs(slopes @ mix)) <= _NNLS_TOL * max(1, np.abs(system).max()):
            return mix
    return lsq_linear(system, goal, (0, np.inf), method="bvls", tol=_BVLS_TOL).x
