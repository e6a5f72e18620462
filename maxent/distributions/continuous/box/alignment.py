"""Choose the frame in which a mass needs the fewest cells."""

import numpy as np

from maxent.distributions.continuous.box.cubature import Cubature
from maxent.distributions.continuous.box.frame import Frame, spread
from maxent.linalg import Array

# A mass on one node still gets a width: these shares of its own, and of the frame's.
_LEAST_OWN_VARIANCE = 1e-12
_LEAST_VARIANCE = 1e-20
# The log density's slope is taken at this many nodes, by differences over this many deviations.
_SLOPES = 200
_DIFFERENCE = 1e-6
# Those nodes are moved this far off the sides of cells, where steps may lie.
_OFF_THE_SIDE = 1e-3
# Turning must save this much, over the square of the dimension, in the log of the cells needed.
_WORTH_TURNING = 1.2


def aligned(rule: Cubature, shares: Array, beta: Array) -> tuple[Frame, float]:
    """The best frame for a mass, and how far the rule's own is from it.

    Kinks tend to lie along the box's axes, so those are kept unless much is gained by turning to
    the directions in which the density is steepest, as across a tilted ridge.
    """
    frame = rule.frame
    d = len(frame.centre)
    mean, covariance = spread(rule.laid.g, shares)
    covariance += (_LEAST_OWN_VARIANCE * np.trace(covariance) + _LEAST_VARIANCE) * np.eye(d)
    white = np.linalg.cholesky(covariance)
    information = _information(rule, shares, beta, white)

    def log_cost(root: Array) -> float:
        """Of the cells that the mass needs in a frame: its extent over its finest detail."""
        axes = np.linalg.solve(white, root)
        extents = np.square(np.linalg.inv(axes)).sum(axis=1)
        return float(np.log(extents * np.diag(axes.T @ information @ axes)).sum()) / 2

    turned = white @ np.linalg.eigh(information)[1]
    scales = np.linalg.norm(frame.root @ white, axis=1)
    upright = np.linalg.solve(frame.root, np.diag(scales))
    best = turned if log_cost(turned) + _WORTH_TURNING / d**2 < log_cost(upright) else upright
    moved = frame.moved(mean, best)
    if best is upright:
        # Zero is the likeliest place for a kink, and the first cells meet at the centre.
        moved = Frame(frame.bounds, moved.centre * (np.abs(moved.centre) > scales), np.diag(scales))
    drift = max(np.abs(mean).max(), np.abs(np.log(covariance.diagonal())).max()) / 2
    return moved, max(drift, log_cost(np.eye(d)) - log_cost(best))


def _information(rule: Cubature, shares: Array, beta: Array, white: Array) -> Array:
    """Fisher's information for a shift of the density, where its covariance is the identity."""
    d = len(white)
    levels = (np.arange(_SLOPES) + 0.5) / _SLOPES
    g = rule.laid.g[:, np.searchsorted(shares.cumsum(), levels)]
    g += _OFF_THE_SIDE * white.sum(axis=1, keepdims=True)
    steps = _DIFFERENCE * np.stack([white, -white], axis=1)
    x, log_volumes = rule.frame.place((g[:, None, None] + steps[..., None]).reshape(d, -1))
    table = rule.features(x)
    logs = log_volumes + rule.features.scores(beta, table) + table[-1]
    ahead, behind = logs.reshape(2, d, -1)
    slopes = np.nan_to_num((ahead - behind) / (2 * _DIFFERENCE), posinf=0, neginf=0)
    # The identity is the least that it can be, and stands in where the density is flat.
    return np.eye(d) + slopes @ slopes.T / _SLOPES
