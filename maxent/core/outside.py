"""The same dual, solved by SciPy or through its primal by cvxpy."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from maxent.core.loss import Family, Loss
from maxent.core.problem import Problem
from maxent.linalg import Array

CVXPY_OUTCOMES, CVXPY_ENTRIES = 200_000, 20_000_000
_WHITEN_PARAMETERS, _WHITEN_ENTRIES = 1000, 2_000_000
# Clarabel counts its steps in 32 bits.
_MOST_STEPS = 2**31 - 1
_CLARABEL = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}


def _coordinates(problem: Problem, whiten: bool) -> Any:
    """A sparse map T, with β = T·u, in which the curvature at 0 is near the identity.

    Kinked coordinates come last, and are only scaled, so that their kinks stay on the axes.
    """
    loss, penalty = problem.loss, problem.penalty
    smooth = np.flatnonzero(penalty.movable & ~penalty.kinked)
    order = np.concatenate([smooth, np.flatnonzero(penalty.kinked)])
    scale = 1 / np.hypot(loss.scales.spread, np.sqrt(penalty.ridge))[order]
    placed = sparse.csr_array((scale, (order, np.arange(len(order)))), (loss.size, len(order)))
    if not (whiten and len(smooth) and loss.size <= _WHITEN_PARAMETERS):
        return placed
    root = np.vstack([loss.root(np.zeros(loss.size)), np.diag(np.sqrt(penalty.ridge))]) @ placed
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
    """L-BFGS-B from 0, with each kinked coordinate split into a positive and a negative part."""
    from scipy.optimize import Bounds, minimize

    transform = _coordinates(problem, whiten=True)
    smooth, rise, fall = _kinks(problem, transform)
    split = sparse.hstack([transform, -transform[:, smooth:]], "csr")
    slopes = np.concatenate([np.zeros(smooth), rise, fall])
    bounds = Bounds(
        np.where(np.arange(len(slopes)) < smooth, -np.inf, 0), np.where(np.isinf(slopes), 0, np.inf)
    )
    slopes[np.isinf(slopes)] = 0

    def objective(parts: Array) -> tuple[float, Array]:
        beta = split @ parts
        point = problem.at(beta)
        value = point.value - problem.penalty.kink_value(beta) + slopes @ parts
        return value, split.T @ point.gradient + slopes

    options = {"maxiter": max_iter, "ftol": 0, "gtol": problem.tol / 100, "maxcor": 30}
    options["maxfun"] = np.inf  # by default it would stop at 15,000 evaluations, before max_iter
    start = np.zeros(len(slopes))
    result = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return split @ result.x, result.nit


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
    transform = _coordinates(problem, whiten=loss.outcome_count * loss.size <= _WHITEN_ENTRIES)
    smooth, rise, fall = _kinks(problem, transform)
    groups, outcomes = table.log_prior.shape
    # Clarabel's tolerances are absolute, so each variable and each term is kept near 1.
    possible, size = np.flatnonzero(table.log_prior > -np.inf), groups * outcomes
    weights, p = table.weights[possible // outcomes] * groups, cp.Variable(len(possible))
    entropy = weights @ cp.entr(p) + (weights * table.log_prior.ravel()[possible]) @ p
    features = table.features[possible] @ transform
    miss = (features.T * weights) @ p - size * (table.target @ transform)
    totals = sparse.csr_array((np.ones(p.size), (possible // outcomes, np.arange(p.size))))
    constraints = [totals @ p == outcomes]
    if len(noisy := np.flatnonzero(ridge * problem.penalty.movable)):
        noise = cp.Variable(len(noisy))
        miss = miss + (transform[noisy].T * np.sqrt(size * ridge[noisy])) @ noise
        entropy = entropy - cp.sum_squares(noise) / 2
    if len(rise):
        slack = cp.Variable(len(rise), bounds=[-size * rise, size * fall])
        miss = miss - sparse.eye(transform.shape[1], len(rise), -smooth) @ slack
    moments = miss == 0
    programme = cp.Problem(cp.Maximize(entropy), [moments, *constraints])
    try:
        with warnings.catch_warnings():
            # An inaccurate answer is a good start, and the final check has the last word.
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            programme.solve(cp.CLARABEL, max_iter=min(max_iter, _MOST_STEPS), **_CLARABEL)
    except cp.SolverError:
        return np.zeros(loss.size), 0
    if moments.dual_value is None or programme.status not in cp.settings.SOLUTION_PRESENT:
        return np.zeros(loss.size), 0
    return transform @ -np.ravel(moments.dual_value), programme.solver_stats.num_iters
