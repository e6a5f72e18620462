"""The same dual, solved by SciPy or through its primal by cvxpy."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from maxent.core.loss import Family, Loss
from maxent.core.problem import Point, Problem
from maxent.errors import ConvergenceError
from maxent.linalg import Array

CVXPY_OUTCOMES, CVXPY_ENTRIES = 200_000, 20_000_000
_WHITEN_PARAMETERS, _WHITEN_ENTRIES = 1000, 2_000_000
# Clarabel counts its steps in 32 bits.
_MOST_STEPS = 2**31 - 1
_CLARABEL = {
    "tol_gap_abs": 1e-11,
    "tol_gap_rel": 1e-11,
    "tol_feas": 1e-11,
    # The default of 0.99 lands so near the edge of an exponential cone that the next steps stall.
    "max_step_fraction": 0.8,
}
# L-BFGS-B stalls where the curvature is far from that which set its coordinates.
_SCIPY_RUNS = 4
# A residual, in standard deviations, that leaves Newton's method only the last digits to find.
NEAR = 1e-3


def _coordinates(problem: Problem, beta: Array, whiten: bool) -> Any:
    """A sparse map T, with β = T·u, in which the curvature at this β is near the identity.

    Kinked coordinates come last, and are only scaled, so that their kinks stay on the axes.
    """
    loss, penalty = problem.loss, problem.penalty
    smooth = np.flatnonzero(penalty.movable & ~penalty.kinked)
    order = np.concatenate([smooth, np.flatnonzero(penalty.kinked)])
    scale = 1 / np.hypot(loss.scales.spread, np.sqrt(penalty.ridge))[order]
    placed = sparse.csr_array((scale, (order, np.arange(len(order)))), (loss.size, len(order)))
    if not (whiten and len(smooth) and loss.size <= _WHITEN_PARAMETERS):
        return placed
    root = np.vstack([loss.root(beta), np.diag(np.sqrt(penalty.ridge))]) @ placed
    _, sizes, axes = np.linalg.svd(root[:, : len(smooth)], full_matrices=False)
    if sizes[0] < 1e-3:  # a prior that sits on one point says nothing of the optimum
        return placed
    mixing = np.eye(len(order))
    mixing[: len(smooth), : len(smooth)] = axes.T / np.maximum(sizes, 1e-13)
    # Take out of each kinked feature what the smooth ones explain, such as its mean.
    explained = (root @ mixing[:, : len(smooth)]).T @ root[:, len(smooth) :]
    mixing[:, len(smooth) :] -= mixing[:, : len(smooth)] @ explained
    return placed @ sparse.csr_array(mixing)


def _kinks(problem: Problem, transform: Any) -> tuple[int, Array, Array]:
    """How many coordinates are smooth, and the slopes of the others."""
    kinked = np.flatnonzero(problem.penalty.kinked)
    smooth = transform.shape[1] - len(kinked)
    scale = transform[kinked][:, smooth:].diagonal()
    return smooth, problem.penalty.rise[kinked] * scale, problem.penalty.fall[kinked] * scale


def by_scipy(problem: Problem, max_iter: int) -> tuple[Array, int]:
    """L-BFGS-B from 0, and again in fresh coordinates from wherever it stalls far out."""
    beta = np.zeros(problem.loss.size)
    iterations = 0
    for run in range(_SCIPY_RUNS):
        # A stall may be the whitening's own doing, so every other run goes without it.
        transform = _coordinates(problem, beta, whiten=run % 2 == 0)
        beta, steps = _lbfgsb(problem, transform, beta, max_iter - iterations)
        iterations += steps
        if iterations >= max_iter or miss(problem, problem.at(beta)) <= max(NEAR, problem.tol):
            break
    return beta, iterations


def miss(problem: Problem, point: Point) -> float:
    """The largest residual, in the units of `tol`."""
    return float((np.abs(point.residual) / problem.loss.scales.unit).max(initial=0))


def _lbfgsb(problem: Problem, transform: Any, origin: Array, max_iter: int) -> tuple[Array, int]:
    """One run, with each kinked coordinate split into a positive and a negative part."""
    from scipy.optimize import Bounds, minimize

    smooth, rise, fall = _kinks(problem, transform)
    split = sparse.hstack([transform, -transform[:, smooth:]], "csr")
    slopes = np.concatenate([np.zeros(smooth), rise, fall])
    bounds = Bounds(
        np.where(np.arange(len(slopes)) < smooth, -np.inf, 0), np.where(np.isinf(slopes), 0, np.inf)
    )
    slopes[np.isinf(slopes)] = 0

    # Smooth coordinates are measured from the origin, and kinked ones from their kinks.
    kinked = problem.penalty.kinked
    sides = origin[kinked] / transform[np.flatnonzero(kinked)][:, smooth:].diagonal()
    start = np.concatenate([np.zeros(smooth), np.maximum(sides, 0), np.maximum(-sides, 0)])
    base = np.where(kinked, 0.0, origin - split @ start)

    def objective(parts: Array) -> tuple[float, Array]:
        beta = base + split @ parts
        point = problem.at(beta)
        value = point.value - problem.penalty.kink_value(beta) + slopes @ parts
        return value, split.T @ point.gradient + slopes

    options = {"maxiter": max_iter, "ftol": 0, "gtol": problem.tol / 100, "maxcor": 30}
    options["maxfun"] = np.inf  # by default it would stop at 15,000 evaluations, before max_iter
    result = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return base + split @ result.x, result.nit


def require_cvxpy_fit(loss: Loss) -> Family:
    """Refuse at once what cvxpy cannot state or cannot hold."""
    if not (isinstance(loss, Family) and loss.is_exponential):
        raise ValueError("solver='cvxpy' needs a maximum-entropy model. Use 'newton' or 'scipy'.")
    entries = int(loss.outcome_count * loss.work.entries * loss.work.scores)
    if loss.outcome_count > CVXPY_OUTCOMES or entries > CVXPY_ENTRIES:
        raise ValueError(
            f"solver='cvxpy' would need {loss.outcome_count:,} exponential cones and {entries:,} "
            f"coefficients; its limits are {CVXPY_OUTCOMES:,} and {CVXPY_ENTRIES:,}. "
            "Use solver='newton', which solves the same problem."
        )
    return loss


def by_cvxpy(problem: Problem, max_iter: int) -> tuple[Array, int]:
    """Maximise the entropy under the constraints. β is their dual value."""
    import cvxpy as cp

    loss = require_cvxpy_fit(problem.loss)
    table, ridge = loss.table(), problem.penalty.ridge
    is_small = loss.outcome_count * loss.size <= _WHITEN_ENTRIES
    transform = _coordinates(problem, np.zeros(loss.size), whiten=is_small)
    smooth, rise, fall = _kinks(problem, transform)
    groups, outcomes = table.log_prior.shape
    # Clarabel's tolerances are absolute, so the masses average 1. Each is a probability times
    # its group's weight, which keeps the weights, however uneven, out of the cones and the matrix.
    size = groups * outcomes
    possible = np.flatnonzero(table.log_prior > -np.inf)
    group = possible // outcomes
    weights = table.weights * groups
    log_prior = table.log_prior - table.log_prior.max(axis=1, keepdims=True)
    log_prior += np.log(weights)[:, None]
    masses = cp.Variable(len(possible))
    entropy = cp.sum(cp.entr(masses)) + log_prior.ravel()[possible] @ masses
    features = table.features[possible] @ transform
    gap = features.T @ masses - size * (table.target @ transform)
    totals = sparse.csr_array((np.ones(masses.size), (group, np.arange(masses.size))))
    constraints = [totals @ masses == outcomes * weights]
    if len(noisy := np.flatnonzero(ridge * problem.penalty.movable)):
        noise = cp.Variable(len(noisy))
        gap = gap + (transform[noisy].T * np.sqrt(size * ridge[noisy])) @ noise
        entropy = entropy - cp.sum_squares(noise) / 2
    if len(rise):
        slack = cp.Variable(len(rise), bounds=[-size * rise, size * fall])
        gap = gap - sparse.eye(transform.shape[1], len(rise), -smooth) @ slack
    moments = gap == 0
    programme = cp.Problem(cp.Maximize(entropy), [moments, *constraints])
    try:
        with warnings.catch_warnings():
            # The caller judges the answer by its residuals.
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            programme.solve(cp.CLARABEL, max_iter=min(max_iter, _MOST_STEPS), **_CLARABEL)
    except cp.SolverError as error:
        raise failed("cvxpy", "Clarabel could make no more progress") from error
    if moments.dual_value is None or programme.status not in cp.settings.SOLUTION_PRESENT:
        raise failed("cvxpy", f"Clarabel ended with the status {programme.status!r}")
    return transform @ -np.ravel(moments.dual_value), programme.solver_stats.num_iters


def failed(solver: str, reason: str) -> ConvergenceError:
    return ConvergenceError(
        f"solver={solver!r} did not solve the problem: {reason}. Use solver='newton', which "
        "solves the same problem."
    )
