"""Ten-point rules on panels of distances from an anchor.

Each includes both ends of its panel, or it could not see a step or a kink next to one.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.polynomial import Legendre
from numpy.polynomial.legendre import legvander

from maxent.linalg import TINY, Array

ORDER = 10
# In a panel of more integers than this, the sum is the integral to within rounding.
COUNTLESS = 2.0**40
# A chord is given this many times its bulge, which is enough for a kink.
_BULGE_MARGIN = 4
# The error is foretold from three pairs of coefficients. A rule is exact to about twice its order,
# which is this many more pairs.
_LAST_COEFFICIENTS = 6
_DECAYS = 5
# Keeps a whole number that rounding has put just below itself from being floored.
_ROUNDED_DOWN = 1e-6


@cache
def lobatto(order: int) -> tuple[Array, Array]:
    """Nodes and weights on [0, 1]."""
    legendre = Legendre.basis(order - 1)
    roots = np.concatenate([[-1], np.sort(legendre.deriv().roots().real), [1]])
    return (roots + 1) / 2, 1 / (order * (order - 1) * legendre(roots) ** 2)


_PLACES, _WEIGHTS = lobatto(ORDER)
_ORDERS = np.linalg.inv(legvander(2 * _PLACES - 1, ORDER - 1))
# From values at the nodes: how far their polynomial is above each chord's middle, and each step.
_BULGES = legvander(_PLACES[1:] + _PLACES[:-1] - 1, ORDER - 1) @ _ORDERS
_BULGES -= (np.eye(ORDER)[1:] + np.eye(ORDER)[:-1]) / 2
_STEPS = np.diff(np.eye(ORDER), axis=0)


def rises(heights: Array, least: float) -> Array:
    """How much higher than each node a function might be beside it. Nodes run along axis 0.

    A rule counts only if the function varies on it by more than `least`, apart from one jump.
    """
    rows = heights.reshape(ORDER, -1)
    steps = _STEPS @ rows
    bulges = 4 * _BULGE_MARGIN * _BULGES @ rows
    sizes = np.abs(steps)
    excess = np.fmax(bulges - sizes, 0) * (sizes.sum(axis=0) - sizes.max(axis=0) > least)
    excess = np.fmax(excess * (excess / bulges) / 4, 0)
    lifts = np.zeros(rows.shape)
    lifts[1:] = excess * (steps > 0)
    lifts[:-1] += excess * (steps <= 0)
    return lifts.reshape(heights.shape)


def errors(masses: Array) -> Array:
    """The error of each rule along the last axis, from how fast Legendre coefficients fall."""
    coefficients = masses @ (_ORDERS / _WEIGHTS)[-_LAST_COEFFICIENTS:].T
    low, middle, high = np.hypot(coefficients[..., ::2], coefficients[..., 1::2]).T + TINY
    return (high * np.minimum(np.maximum(high / middle, middle / low), 1) ** _DECAYS).T


def roughness(values: Array, d: int) -> Array:
    """The largest of the two highest Legendre coefficients, along any of the last d axes."""
    own = tuple(range(-d, 0))
    highest = [np.abs(values.swapaxes(axis, -1) @ _ORDERS[-2:].T).max(axis=own) for axis in own]
    return np.max(highest, axis=0)


def interpolate(values: Array, cell: Array, place: Array) -> Array:
    """The polynomials through (rows, cells, ORDER, ...), at (d, n) places in sorted cells."""
    bases = legvander(2 * place - 1, ORDER - 1) @ _ORDERS
    found = np.empty((len(values), len(cell)))
    starts = np.flatnonzero(np.diff(cell, prepend=-1))
    for start, stop in pairwise([*starts, len(cell)]):
        *others, last = bases[:, start:stop]
        partial = values[:, cell[start]] @ last.T
        for basis in reversed(others):
            partial = np.einsum("...in,ni->...n", partial, basis)
        found[:, start:stop] = partial
    return found


def log_width(near: Array, far: Array) -> Array:
    return np.log1p((far - near) / near)


def between(near: Array, far: Array, share: Array, is_discrete: bool) -> Array:
    """The distance that lies a share of the way across a panel."""
    distance = near * np.exp(share * log_width(near, far))
    if is_discrete:
        width = far - near
        distance = np.floor(
            np.where(width > COUNTLESS, distance, near + share * width + _ROUNDED_DOWN)
        )
    return np.where(share == 1, far, distance)


def integrating(near: Array, far: Array) -> tuple[Array, Array]:
    """Gauss–Lobatto in the log of the distance: nodes and log weights, along a new last axis."""
    width = log_width(near, far)[..., None]
    distances = near[..., None] * np.exp(width * _PLACES)
    distances[..., -1] = far
    return distances, np.log(distances * (width * _WEIGHTS))


def summing(near: Array, far: Array) -> tuple[Array, Array]:
    """Likewise for the integers from `near` up to but not including `far`."""
    counts = far - near
    order = np.arange(ORDER)
    offsets = np.round(_PLACES * np.maximum(counts - ORDER, 0)[..., None]) + order
    log_weights = np.where(order < counts[..., None], 0.0, -np.inf)
    if (sampled := (counts > ORDER) & (counts <= COUNTLESS)).any():
        _, first, inverse = np.unique(counts[sampled], return_index=True, return_inverse=True)
        weights = _exact_for_polynomials(offsets[sampled][first], counts[sampled][first, None])
        log_weights[sampled] = np.log(weights)[inverse]
    distances = np.minimum(near[..., None] + offsets, np.maximum(far - 1, 1)[..., None])
    if (countless := counts > COUNTLESS).any():
        smooth, log_weights[countless] = integrating(near[countless] - 0.5, far[countless] - 0.5)
        distances[countless] = np.clip(
            np.round(smooth), near[countless, None], far[countless, None] - 1
        )
    return distances, log_weights


def _exact_for_polynomials(offsets: Array, counts: Array) -> Array:
    """Gram's polynomials sum to zero over a run of integers, all but the constant one."""
    centred = (2 * offsets + 1) / counts - 1
    polynomials = [np.ones_like(centred), centred]
    for k in range(1, ORDER - 1):
        step = k**2 * (1 - (k / counts) ** 2) / (4 * k**2 - 1)
        polynomials.append(centred * polynomials[-1] - step * polynomials[-2])
    return counts * np.linalg.solve(np.stack(polynomials, axis=1), np.eye(ORDER)[0])
