"""The coordinates in which SciPy and cvxpy see a problem, and the way back."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from maxent.core.penalty import Box
from maxent.core.problem import Point, Problem
from maxent.linalg import Array

# Whitening takes a singular value decomposition of this many columns at most.
_MOST_WHITENED = 1000
# A prior that sits on one point has less curvature than this, and says nothing of the optimum.
_LEAST_CURVATURE = 1e-3
# A smaller singular value is only rounding.
_LEAST_SINGULAR_VALUE = 1e-13
# An interior-point method leaves a coordinate that belongs on its kink within this of it.
_NEAR_KINK = 1e-4


class Coordinates(NamedTuple):
    """β = transform·u. Kinked coordinates come last, and are only scaled, to keep their kinks."""

    transform: Any
    smooth: int
    """How many are not kinked."""
    scale: Array
    """Of the kinked ones, as are the slopes and the bounds."""
    rise: Array
    fall: Array
    box: Box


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
        root = np.vstack([objective.root(beta), penalty.root().toarray()]) @ transform
        transform = transform @ sparse.csr_array(_whitening(root, smooth))
    scale = scale[smooth:]
    ends = (
        np.full((2, objective.size), [[-np.inf], [np.inf]]) if penalty.box is None else penalty.box
    )
    box = Box(*np.array(ends)[:, kinked] / scale)
    rise = penalty.rise[kinked] * scale
    fall = penalty.fall[kinked] * scale
    return Coordinates(transform, smooth, scale, rise, fall, box)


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


def snapped(problem: Problem, beta: Array) -> Point:
    """These solvers stop short of a kink, so put on it what is near it and pulled towards it."""
    penalty = problem.penalty
    point = problem.at(beta)
    if penalty.is_smooth:
        return point
    spread = problem.objective.scales.spread
    kinks = penalty.next_kink(beta, -point.residual)
    # Under a stiff ridge, a far smaller distance can be the right one.
    is_near = np.abs(kinks - beta) * (spread + penalty.ridge / spread) < _NEAR_KINK
    trial = np.where(is_near, kinks, beta)
    is_near &= penalty.residual(trial, point.gradient) == 0
    return problem.at(np.where(is_near, kinks, beta)) if is_near.any() else point
