"""The one call to a linear-programming solver."""

from typing import Any

from maxent.errors import ConvergenceError
from maxent.history import record
from maxent.linalg.matrix import Array

# The least feasibility tolerance that HiGHS accepts.
TOLERANCE = 1e-10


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
    for method, options in ("highs-ds", tight), ("highs-ipm", {}):
        result = linprog(costs, method=method, options=options, **constraints)
        if result.status == 0:
            return result
    raise ConvergenceError(f"Could not decide {question}: {result.message} {remedy}".rstrip())
