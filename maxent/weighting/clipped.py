"""The dual for bounded weights, whose answer is base·clip(exp(β0 + β·r), low, high)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from maxent.core.curvature import DENSE_LIMIT, Curvature, Full, Recipe
from maxent.core.existence.examine import Verdict, examine
from maxent.core.existence.face import Face
from maxent.core.loss import Care, Loss, add_diagonal
from maxent.core.minimise import descend
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem, largest
from maxent.core.scales import Scales
from maxent.core.solve import Options, Solution, solve
from maxent.distributions.constraints import Constraints
from maxent.distributions.posing import pose
from maxent.linalg import (
    Array,
    Matrix,
    WithIntercept,
    is_lazy,
    moments,
    products,
    row_blocks,
    summed,
    total,
)
from maxent.weighting.inputs import Bounds

# A fit that needs more steps than this is near the edge of what the bounds allow, or past it.
_PATIENCE = 40


@dataclass(frozen=True, eq=False)
class Clipped(Loss):
    """Σ base·φ(β·r) − β·target, where φ is exp, continued by its tangents beyond the bounds.

    The first column of the matrix is the constant, whose coefficient is β0.
    """

    matrix: Matrix
    base: Array
    target: Array
    scales: Scales
    bounds: Bounds

    def _log_ratios(self, scores: Array) -> Array:
        low, high = self.bounds
        return np.clip(scores, np.log(low) if low else -np.inf, np.log(high))

    def ratios(self, beta: Array) -> Array:
        return np.clip(np.exp(products(self.matrix, beta[None])[0]), *self.bounds)

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.base)

    @summed()
    def _sums(self, beta: Array) -> tuple[float, Array]:
        def terms(cut: slice) -> tuple[float, Array]:
            rows = self.matrix.take(cut).load()
            scores = rows.matvec(beta[None])[0]
            log_ratios = self._log_ratios(scores)
            shares = self.base[cut] * np.exp(log_ratios)
            return shares @ (1 + (scores - log_ratios)), rows.rmatvec(shares[None])[0]

        return total(terms, row_blocks(self.matrix))

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        value, sums = self._sums(beta)
        return value - beta @ self.target, sums - self.target

    def hessian(self, beta: Array, leak: float = 0.0) -> Array:
        """Clipped rows have no curvature. `leak` lends them that share of a free row's."""
        ratios, (low, high) = self.ratios(beta), self.bounds
        is_free = (low < ratios) & (ratios < high)
        return moments(self.matrix, self.base * ratios * np.where(is_free, 1, leak))[1]

    def _leaky(self, penalty: Penalty, beta: Array) -> Curvature:
        # A level whose rows are all clipped would make the step infinite. Damping that fades with
        # the residual keeps it finite, and still ends as fast as Newton's method.
        residual = penalty.residual(beta, self.evaluate(beta)[1] + penalty.ridge * beta)
        leak = min(1e-2 * largest(residual / self.scales.spread), 1e-2) + 1e-12
        ridge = penalty.ridge + 1e-30 * self.scales.spread**2
        return Full(add_diagonal(self.hessian(beta, leak), ridge))

    def recipes(self, penalty: Penalty, care: Care) -> list[Recipe]:
        return [Recipe(0.0, partial(self._leaky, penalty), is_exact=True)]


@dataclass(frozen=True)
class ClippedFit:
    ratios: Array
    beta: Array
    """One per coordinate, in the user's units, as are the residuals."""
    residuals: Array
    solution: Solution


def require_narrow(constraints: Constraints, purpose: str) -> None:
    if (size := len(constraints.owner)) > DENSE_LIMIT:
        raise ValueError(
            f"{purpose} need a dense matrix with a row for each target, so the limit is "
            f"{DENSE_LIMIT:,} targets, and there are {size:,}. Merge some levels."
        )


def fit_clipped(
    constraints: Constraints,
    base: Array,
    bounds: Bounds,
    options: Options,
    require_attainable: Callable[[], None],
) -> ClippedFit:
    """Fit bounded weights to targets that unbounded, positive ones are known to meet.

    A fit that converges proves that the bounds can be met too. Any other is left to
    `require_attainable` to decide.
    """
    posed = pose(constraints, np.log(base), options.tol)
    rows = slice(None) if posed.rows is None else posed.rows
    aliased = examine(posed.problem, np.zeros(posed.loss.size), options.max_iter).face.aliased
    face = Face(idle=None if aliased is None else np.append(False, aliased))
    scales = Scales(np.column_stack([np.ones(4), posed.loss.scales.stacked]))
    target = np.append(1.0, posed.loss.target)
    loss = Clipped(WithIntercept(posed.loss.matrix), base[rows], target, scales, bounds)
    own = posed.problem.penalty
    ridge, rise, fall = (np.append(0.0, part) for part in (own.ridge, own.rise, own.fall))
    penalty = Penalty(ridge, rise, fall, np.append(False, own.held))
    # The least value is 1 less the divergence, which no weights within the bounds take this far.
    floor = 1 - np.log(min(bounds.high, 1 / loss.base.min()))
    solution = _decide_and_solve(
        Problem(loss, penalty, options.tol), floor, face, options, require_attainable
    )
    point, ratios = solution.point, np.zeros_like(base)
    ratios[rows] = loss.ratios(point.beta)
    beta, residuals = point.beta[1:] * posed.factor, point.residual[1:] / posed.factor
    return ClippedFit(ratios, beta, residuals, solution)


def _decide_and_solve(
    problem: Problem,
    floor: float,
    face: Face,
    options: Options,
    require_attainable: Callable[[], None],
) -> Solution:
    penalty = problem.penalty if face.idle is None else problem.penalty.holding(face.idle)
    is_decided = False
    for state in descend(replace(problem, penalty=penalty), np.zeros(problem.loss.size)):
        if state.converged:
            break
        is_slow = state.iterations >= min(_PATIENCE, options.max_iter)
        if not is_decided and (is_slow or state.point.value < floor):
            require_attainable()
            is_decided = True
        # At the very edge of what the bounds allow, β can drift for ever with the weights at rest.
        is_near = is_slow and state.point.excess <= 1
        if is_near and problem.is_met(point := problem.at(state.point.beta)):
            return Solution(point, options.solver, state.iterations)
        if state.iterations >= options.max_iter:
            break
    if not (state.converged or is_decided):
        require_attainable()
    return solve(problem, options, Verdict(face, state.point.beta, state))
