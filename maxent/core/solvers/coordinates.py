"""The coordinates in which SciPy and cvxpy see a problem."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from maxent.core.problem import Problem
from maxent.linalg import Array

# Whitening takes a singular value decomposition of this many columns at most.
_MOST_WHITENED = 1000
# A prior that sits on one point has less curvature than this, and says nothing of the optimum.
_LEAST_CURVATURE = 1e-3
# A smaller singular value is only rounding.
_LEAST_SINGULAR_VALUE = 1e-13


class Coordinates(NamedTuple):
    """β = transform·u. Kinked coordinates come last, and are only scaled, to keep their kinks."""

    transform: Any
    smooth: int
    """How many are not kinked."""
    scale: Array
    """Of the kinked ones, as are the slopes."""
    rise: Array
    fall: Array


def coordinates(problem: Problem, beta: Array, is_whitened: bool) -> Coordinates:
    """Those in which the curvature at this β is near the identity."""
    objective = problem.objective
    penalty = problem.penalty
    kinked = np.flatnonzero(penalty.kinked)
    order = np.concatenate([np.flatnonzero(penalty.movable & ~penalty.kinked), kinked])
    smooth = len(order) - len(kinked)
    scale = 1 / np.hypot(objective.scales.spread, np.sqrt(penalty.ridge))[order]
    places = order, np.arange(len(order))
    transform = sparse.csr_array((scale, places), (objective.size, len(order)))
    if is_whitened and smooth and objective.size <= _MOST_WHITENED:
        root = np.vstack([objective.root(beta), np.diag(np.sqrt(penalty.ridge))]) @ transform
        transform = transform @ sparse.csr_array(_whitening(root, smooth))
    scale = scale[smooth:]
    return Coordinates(
        transform, smooth, scale, penalty.rise[kinked] * scale, penalty.fall[kinked] * scale
    )


def _whitening(root: Array, smooth: int) -> Array:
    mixing = np.eye(root.shape[1])
    _, sizes, axes = np.linalg.svd(root[:, :smooth], full_matrices=False)
    if sizes[0] < _LEAST_CURVATURE:
        return mixing
    mixing[:smooth, :smooth] = axes.T / np.maximum(sizes, _LEAST_SINGULAR_VALUE)
    # Take out of each kinked feature what the smooth ones explain, such as its mean.
    explained = (root @ mixing[:, :smooth]).T @ root[:, smooth:]
    mixing[:, smooth:] -= mixing[:, :smooth] @ explained
    return mixing
