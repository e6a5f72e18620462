"""A first β on a line. From 0, β would only double at each step until the mass had gathered."""

import numpy as np
from scipy.linalg import lapack

from maxent.core.cumulants import normalise
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.line.grid import ProbeGrid
from maxent.distributions.continuous.nodes import Nodes
from maxent.linalg import Array

# In standard deviations, or in means of an exponential: where to compare, and where to cut panels.
_NORMAL = np.linspace(-3, 3, 25), np.outer([-1, 1], [1.5, 4, 6.5, 9, 13, 26, 60]).ravel()
_EXPONENTIAL = np.linspace(0.05, 5, 25), np.empty(0)
_LENGTHS = np.geomspace(0.5, 128, 13)


def regress(values: Array, goals: Array) -> tuple[Array, Array]:
    """Slopes of each row of `goals` on the rows of `values` and a constant, and the misfit left."""
    rows = np.concatenate([values, goals])
    rows -= rows.mean(axis=1, keepdims=True)
    sizes = np.abs(rows).max(axis=1, keepdims=True) + 1e-300
    rows /= sizes
    count = len(values)
    slopes = np.linalg.lstsq(rows[:count].T, rows[count:].T, rcond=1e-14)[0].T
    misfit = np.abs(slopes @ rows[:count] - rows[count:]).max(axis=1)
    return slopes * sizes[count:] / sizes[:count].T, misfit


def along_first_step(nodes: Nodes, held: Array) -> Array:
    """The best β on the line of Newton's first step from 0, found by trying all lengths at once."""
    features, beta = nodes.features, np.zeros(len(held))
    rows = _exact_rows(features, held)
    misses = nodes.table[rows] - features.layout.bounds[0][rows, None]
    shares = normalise(nodes.log_weights)[0]
    centred = misses - (mean := misses @ shares)[:, None]
    step, failed = lapack.dposv((centred * shares) @ centred.T, -mean)[1:] if len(rows) else (0, 1)
    if not failed:
        values = np.log(np.exp(np.outer(_LENGTHS, step @ misses)) @ shares)
        if 0 < (best := np.where(values < np.inf, values, np.inf).argmin()) < len(values) - 1:
            (a, b), (fall, rise) = (
                np.diff(_LENGTHS[best - 1 : best + 2]),
                np.diff(values[best - 1 : best + 2]),
            )
            shift = (fall * b**2 + rise * a**2) / (fall * b - rise * a) / 2
            beta[rows] = step * (_LENGTHS[best] + (shift if np.isfinite(shift) else 0))
    return beta


def _exact_rows(features: Features, held: Array) -> Array:
    lower, upper = features.layout.bounds
    return np.flatnonzero((lower == upper) & (features.sigma == 0) & ~held)


def first_guess(grid: ProbeGrid, held: Array) -> tuple[Array, Array]:
    """A β, and points worth cutting panels at.

    Where the targets fix the mean, or the mean and the variance, this imitates the exponential or
    the normal distribution that has them.
    """
    line, beta = grid.line, np.zeros(len(held))
    lower, rows = line.features.layout.bounds[0], _exact_rows(line.features, held)
    x, values = grid.near_seeds()
    if line.features.prior is not None or not 0 < len(rows) < len(x) - 2:
        return beta, np.empty(0)
    powers = np.array([x, x * x])
    if not np.isfinite(powers).all():
        return beta, np.empty(0)
    slopes, misfit = regress(values[rows], powers)
    mean, square = powers.mean(axis=1) + slopes @ (lower[rows] - values[rows].mean(axis=1))
    low, high = line.arms.ends
    if misfit[0] > 1e-9 or not low < mean < high:
        return beta, np.empty(0)
    if misfit[1] <= 1e-9 and square > mean * mean * (1 + 1e-13):
        (steps, cuts), origin, scale = _NORMAL, mean, np.sqrt(square - mean * mean)
        power = 2
    else:
        (steps, cuts), origin = _EXPONENTIAL, low if mean - low < high - mean else high
        scale, power = mean - origin, 1
    points = origin + scale * steps
    points = points.round() if line.arms.is_discrete else points
    points = points[(points > low) & (points < high)]
    if len(points) > len(rows) and np.isfinite(table := line.at(points)[rows]).all():
        logs = -(((points - origin) / scale) ** power) / power
        beta[rows] = regress(table, logs[None])[0][0]
    return beta, origin + scale * cuts
