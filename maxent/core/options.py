"""The user's choices that every fit takes."""

from dataclasses import dataclass
from numbers import Integral, Real

TOL = 1e-8
MAX_ITER = 1000


@dataclass(frozen=True)
class Options:
    solver: str = "newton"
    tol: float = TOL
    max_iter: int = MAX_ITER

    def __post_init__(self) -> None:
        if self.solver not in ("newton", "scipy", "cvxpy"):
            raise ValueError(f"solver must be 'newton', 'scipy' or 'cvxpy', not {self.solver!r}.")
        if not (isinstance(self.tol, Real) and 0 < self.tol < 1):
            raise ValueError(f"tol must be a number between 0 and 1, not {self.tol!r}.")
        if not (isinstance(self.max_iter, Integral) and self.max_iter >= 1):
            raise ValueError(f"max_iter must be a positive integer, not {self.max_iter!r}.")
