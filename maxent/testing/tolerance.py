"""The tolerance of the assertions, and what to say when it is missed by little."""

import math
from numbers import Real

TOL = 1e-6
# Solvers commonly stop at 1e-4 by their own measure, which leaves misses of up to about this.
_SMALL_MISS = 1e-2


def require_tolerance(tol: float) -> None:
    if not (isinstance(tol, Real) and 0 < tol < math.inf):
        raise ValueError(f"tol must be a positive number, not {tol!r}.")


def advice(miss: float) -> str:
    if not miss < _SMALL_MISS:
        return ""
    return (
        " The miss is small, as when a solver stops early: tighten the model's own tolerance "
        "(such as tol=1e-10) and allow it more iterations."
    )
