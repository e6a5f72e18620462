"""The primal, solved by cvxpy as an exponential-cone programme. β is its dual value."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from maxent.core.dual import Dual
from maxent.core.objective import Objective
from maxent.core.problem import Problem
from maxent.core.solvers.coordinates import Coordinates, coordinates
from maxent.errors import ConvergenceError
from maxent.linalg import Array, InMemory

MOST_OUTCOMES = 200_000
MOST_ENTRIES = 20_000_000
# Whitening makes the matrix dense, so it stops at this many entries.
_MOST_WHITENED_ENTRIES = 2_000_000
# Clarabel counts its steps in 32 bits.
_MOST_STEPS = 2**31 - 1
_CLARABEL = {
    "tol_gap_abs": 1e-11,
    "tol_gap_rel": 1e-11,
    "tol_feas": 1e-11,
    # The default of 0.99 lands so near the edge of an exponential cone that the next steps stall.
    "max_step_fraction": 0.8,
}


def failed(solver: str, reason: str) -> ConvergenceError:
    return ConvergenceError(
        f"solver={solver!r} did not solve the problem: {reason}. Use solver='newton', which "
        "solves the same problem."
    )


def require_conic(objective: Objective) -> Dual:
    """Refuse at once what cvxpy cannot state or cannot hold."""
    if not objective.is_in_memory:
        raise ValueError("solver='cvxpy' needs every row in memory. Use 'newton'.")
    if not (isinstance(objective, Dual) and objective.cumulant.is_exponential):
        raise ValueError("solver='cvxpy' needs a maximum-entropy model. Use 'newton' or 'scipy'.")
    outcomes = objective.cumulant.outcome_count(objective.block)
    entries = int(outcomes * objective.cost.entries * objective.cost.scores)
    if outcomes > MOST_OUTCOMES or entries > MOST_ENTRIES:
        raise ValueError(
            f"solver='cvxpy' would need {outcomes:,} exponential cones and {entries:,} "
            f"coefficients; its limits are {MOST_OUTCOMES:,} and {MOST_ENTRIES:,}. "
            "Use solver='newton', which solves the same problem."
        )
    return objective


def by_cvxpy(problem: Problem, max_iter: int, enough: float) -> tuple[Array, int]:
    import cvxpy as cp

    dual = require_conic(problem.objective)
    # Clarabel's tolerances are absolute, so the weights are scaled for masses that average 1.
    size = dual.cumulant.outcome_count(dual.block)
    block = replace(dual.block, weights=dual.block.weights * size)
    is_whitened = size * dual.size <= _MOST_WHITENED_ENTRIES
    frame = coordinates(_without_offset(problem, dual), np.zeros(dual.size), is_whitened)

    means, entropy, constraints = dual.cumulant.conic(block)
    if block.offset is not None:
        entropy += block.offset.T.ravel() @ means
    features = block.features.load()
    target = dual.target
    target = features.rmatvec(dual.cumulant.observed(block)) if target is None else size * target
    rows = sparse.csr_array(features.written_out()) @ frame.transform
    slack, price = _slack(problem, frame, size)
    moments = rows.T @ means + slack == target @ frame.transform
    programme = cp.Problem(cp.Maximize(entropy - price), [moments, *constraints])
    try:
        with warnings.catch_warnings():
            # The caller judges the answer by its residuals.
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            programme.solve(cp.CLARABEL, max_iter=min(max_iter, _MOST_STEPS), **_CLARABEL)
    except cp.SolverError as error:
        raise failed("cvxpy", "Clarabel could make no more progress") from error
    if moments.dual_value is None or programme.status not in cp.settings.SOLUTION_PRESENT:
        raise failed("cvxpy", f"Clarabel ended with the status {programme.status!r}")
    return frame.transform @ -np.ravel(moments.dual_value), programme.solver_stats.num_iters


def _without_offset(problem: Problem, dual: Dual) -> Problem:
    """A steep prior has its curvature on a few points, and whitening by that spoils the matrix."""
    if (offset := dual.block.offset) is None:
        return problem
    level = replace(dual.block, offset=np.zeros_like(offset))
    return replace(problem, objective=dual.on(InMemory(level)))


def _slack(problem: Problem, frame: Coordinates, size: int) -> tuple[Any, Any]:
    """How far the penalty lets the moments miss their targets, and the price of that."""
    import cvxpy as cp

    penalty = problem.penalty
    slack: Any = 0
    price: Any = 0
    if penalty.has_ridge:
        root = penalty.root() * size**0.5
        noise = cp.Variable(root.shape[0])
        slack += (root @ frame.transform).T @ noise
        price = cp.sum_squares(noise) / 2
        if penalty.centre is not None:
            price += (root @ penalty.centre) @ noise
    if not (kinks := len(frame.rise)):
        return slack, price
    placing = sparse.eye_array(frame.smooth + kinks, kinks, k=-frame.smooth, format="csc")
    slack += placing @ cp.Variable(kinks, bounds=[-size * frame.fall, size * frame.rise])
    for sign, bounds in zip((-1, 1), frame.box, strict=True):
        if len(bounded := np.flatnonzero(np.isfinite(bounds))):
            force = sign * cp.Variable(len(bounded), nonneg=True)
            slack += placing[:, bounded] @ force
            price += bounds[bounded] @ force
    return slack, price
