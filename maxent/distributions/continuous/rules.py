"""Ten-point rules on panels of distances from an anchor. Each includes both ends of its panel,
since a rule that leaves them out cannot see a step or a kink next to one."""

import numpy as np
from numpy.polynomial import Legendre

from maxent.matrices import Array

ORDER = 10
# In a panel of more integers than this, the sum is the integral to within rounding.
COUNTLESS = 2.0**40

_LEGENDRE = Legendre.basis(ORDER - 1)
_ROOTS = np.concatenate([[-1], np.sort(_LEGENDRE.deriv().roots().real), [1]])
_PLACES = (_ROOTS + 1) / 2
_WEIGHTS = 1 / (ORDER * (ORDER - 1) * _LEGENDRE(_ROOTS) ** 2)


def log_width(near: Array, far: Array) -> Array:
    return np.log1p((far - near) / near)


def between(near: Array, far: Array, share: Array, is_discrete: bool) -> Array:
    """The distance that lies a share of the way across a panel."""
    distance = near * np.exp(share * log_width(near, far))
    if is_discrete:
        width = far - near
        distance = np.floor(np.where(width > COUNTLESS, distance, near + share * width + 1e-6))
    return np.where(share == 1, far, distance)


def integrating(near: Array, far: Array) -> tuple[Array, Array]:
    """Gauss–Lobatto in the log of the distance: nodes and log weights, along a new last axis."""
    width = log_width(near, far)[..., None]
    distances = near[..., None] * np.exp(width * _PLACES)
    distances[..., -1] = far
    return distances, np.log(distances * (width * _WEIGHTS))


def summing(near: Array, far: Array) -> tuple[Array, Array]:
    """Likewise for the integers from `near` up to but not including `far`."""
    counts, order = far - near, np.arange(ORDER)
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
