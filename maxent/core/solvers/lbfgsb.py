"""The dual, solved by SciPy's L-BFGS-B."""

import numpy as np
from scipy import sparse

from maxent.core.problem import Problem
from maxent.core.solvers.coordinates import Coordinates, coordinates, snapped
from maxent.history import record
from maxent.linalg import Array

# L-BFGS-B stalls where the curvature is far from that which set its coordinates.
_MOST_RUNS = 4
_MEMORY = 30
# Its gradient is in other coordinates, so it aims this far below `tol`.
_MARGIN = 100


def by_scipy(problem: Problem, max_iter: int, enough: float) -> tuple[Array, int]:
    """Run from 0, and again in fresh coordinates from any stall that misses by over `enough`."""
    beta = problem.penalty.clip(np.zeros(problem.objective.size))
    iterations = 0
    for run in range(_MOST_RUNS):
        # A stall may be the whitening's own doing, so every other run goes without it.
        frame = coordinates(problem, beta, is_whitened=run % 2 == 0)
        beta, steps = _run(problem, frame, beta, max_iter - iterations)
        beta = problem.penalty.clip(beta)
        iterations += steps
        if iterations >= max_iter or problem.miss(snapped(problem, beta)) <= enough:
            break
        record("SciPy restarted")
    return beta, iterations


def _run(problem: Problem, frame: Coordinates, origin: Array, max_iter: int) -> tuple[Array, int]:
    """One run, with each kinked coordinate split into a positive and a negative part."""
    from scipy.optimize import Bounds, minimize

    split = sparse.hstack([frame.transform, -frame.transform[:, frame.smooth :]], "csr")
    slopes = np.concatenate([np.zeros(frame.smooth), frame.rise, frame.fall])
    unbounded = np.full(frame.smooth, np.inf)
    low, high = frame.box
    lower = np.concatenate([-unbounded, np.maximum(low, 0), np.maximum(-high, 0)])
    upper = np.concatenate([unbounded, np.maximum(high, 0), np.maximum(-low, 0)])
    upper[np.isinf(slopes)] = 0
    slopes[np.isinf(slopes)] = 0

    # Smooth coordinates are measured from the origin, and kinked ones from their kinks.
    kinked = problem.penalty.kinked
    sides = origin[kinked] / frame.scale
    start = np.concatenate([np.zeros(frame.smooth), np.maximum(sides, 0), np.maximum(-sides, 0)])
    base = np.where(kinked, 0.0, origin - split @ start)

    def objective(parts: Array) -> tuple[float, Array]:
        beta = base + split @ parts
        point = problem.at(beta)
        value = point.value - problem.penalty.kink_value(beta) + slopes @ parts
        return value, split.T @ point.gradient + slopes

    options = {"maxiter": max_iter, "ftol": 0, "gtol": problem.tol / _MARGIN, "maxcor": _MEMORY}
    options["maxfun"] = np.inf  # by default it would stop at 15,000 evaluations, before max_iter
    bounds = Bounds(lower, upper)
    result = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return base + split @ result.x, result.nit
