"""Run the chosen solver, and hold its answer to the final check."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from maxent.core.existence.examine import Verdict
from maxent.core.existence.face import Face
from maxent.core.loss import Family, Loss
from maxent.core.minimise import State, minimise
from maxent.core.outside import NEAR, by_cvxpy, by_scipy, failed, miss, require_cvxpy_fit
from maxent.core.problem import Point, Problem
from maxent.errors import ConvergenceError
from maxent.linalg import Array

TOL, MAX_ITER = 1e-8, 1000
_OUTSIDE = {"scipy": by_scipy, "cvxpy": by_cvxpy}
# A residual, in standard deviations, at which not even the first digit has been found.
_FAR = 0.05
# Newton's method doubles the digits with each step, so from near the answer it needs no more.
_FINISHING_STEPS = 3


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

    def admit(self, loss: Loss) -> None:
        """Refuse, before any work, a loss that the solver cannot take."""
        if self.solver == "cvxpy":
            if loss.is_lazy:
                raise ValueError("solver='cvxpy' needs every row in memory. Use 'newton'.")
            require_cvxpy_fit(loss)


@dataclass(frozen=True)
class Solution:
    point: Point
    solver: str
    iterations: int
    finishing_steps: int = 0
    """Newton steps taken after SciPy or cvxpy stopped."""
    handover_residual: float | None = None
    """The largest residual that SciPy or cvxpy left, in the units of `tol`."""

    def account(self) -> dict[str, Any]:
        """The solver's part of a report."""
        gap = abs(float(self.point.beta @ self.point.residual))
        return {"duality_gap": gap} | {k: v for k, v in vars(self).items() if k != "point"}


def solve(problem: Problem, options: Options, verdict: Verdict) -> Solution:
    """Minimise a problem that has a minimiser. On a boundary, pass the problem on the face."""
    face, reduced = verdict.face, problem
    if face.pinned is not None:
        reduced = replace(reduced, penalty=reduced.penalty.pinning(face.pinned))
    if face.idle is not None:
        reduced = replace(reduced, penalty=reduced.penalty.holding(face.idle))
    if face.is_delicate:
        reduced = replace(reduced, care="exact")

    if options.solver != "newton" and reduced.penalty.movable.any():
        return _solve_outside(problem, reduced, face, options)

    done = verdict.state if face.status == "interior" else None
    if done is not None and done.converged and reduced is problem:
        return Solution(done.point, options.solver, done.iterations)
    spent = 0 if done is None else done.iterations
    start = reduced.penalty.clip(face.without_idle(verdict.start))
    state = _finish(problem, reduced, face, start, options.max_iter - spent, spent)
    return Solution(state.point, options.solver, spent + state.iterations)


def _solve_outside(problem: Problem, reduced: Problem, face: Face, options: Options) -> Solution:
    """SciPy or cvxpy must do the solving. Newton's method may only add the last digits."""
    beta, iterations = _OUTSIDE[options.solver](reduced, options.max_iter)
    beta = reduced.penalty.clip(beta)
    handover = miss(reduced, _snap(reduced, reduced.at(beta)))
    reason = f"after {iterations} steps the largest residual is {handover:.1e} standard deviations"
    if iterations >= options.max_iter:
        reason += ", and it needs a greater max_iter"
    if not handover <= max(_FAR, options.tol):
        raise failed(options.solver, reason)
    state = _finish(problem, reduced, face, beta, options.max_iter)
    if handover > max(NEAR, options.tol) and state.iterations > _FINISHING_STEPS:
        raise failed(options.solver, reason)
    return Solution(state.point, options.solver, iterations, state.iterations, handover)


def _snap(problem: Problem, point: Point) -> Point:
    """An interior-point method never reaches a kink, so put on it what is pulled towards it."""
    penalty, spread = problem.penalty, problem.loss.scales.spread
    # Under a stiff ridge, a far smaller coefficient can be the right one.
    near = penalty.kinked & (np.abs(point.beta) * (spread + penalty.ridge / spread) < 1e-4)
    near &= penalty.residual(np.zeros_like(point.beta), point.gradient) == 0
    return problem.at(np.where(near, 0.0, point.beta)) if near.any() else point


def _remeasure(loss: Loss) -> bool:
    """Correct the scales in place, if the sample behind them missed far outliers."""
    if not isinstance(loss, Family):
        return False
    scales = loss.scales
    growth = loss.deviations() / scales.spread
    for sizes in scales.spread, scales.unit:
        sizes *= np.where(growth > 10, growth, 1)
    return bool((growth > 10).any())


def _finish(
    problem: Problem, reduced: Problem, face: Face, start: Array, budget: int, spent: int = 0
) -> State:
    """Take Newton steps until every residual, redundant ones too, passes the final check."""
    steps = 0
    for _ in range(3):
        state = minimise(reduced, start, budget - steps)
        steps, start = steps + state.iterations, state.point.beta
        point = state.point._replace(residual=problem.penalty.residual(start, state.point.gradient))
        if face.pinned is not None:
            point = problem.at(face.with_signs(start))
        if not state.converged and _remeasure(problem.loss):
            problem, reduced = replace(problem), replace(reduced)  # they cache their tolerances
            continue
        if not state.converged:
            break
        if problem.is_met(point):
            return State(point, steps, converged=True)
        reduced = replace(reduced, tol=reduced.tol / 100)
    remedy = (
        "Raise max_iter."
        if steps >= budget
        else "Rounding stopped further progress: loosen tol, or drop nearly collinear features."
    )
    raise ConvergenceError(
        f"Not converged after {spent + steps} steps: the largest residual is "
        f"{miss(problem, point):.1e} standard deviations, and tol is {problem.tol:g}. {remedy}"
    )
