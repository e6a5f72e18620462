"""A first β on a line. From 0, β would only double at each step until the mass had gathered."""

from typing import NamedTuple

import numpy as np

from maxent.core.cumulants import normalise
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.line.grid import ProbeGrid
from maxent.distributions.continuous.nodes import Nodes
from maxent.linalg import TINY, Array
from maxent.linalg.factor import cholesky

# The lengths that are tried along Newton's first step.
_LENGTHS = np.geomspace(0.5, 128, 13)
# The least singular value of a regression.
_RCOND = 1e-14
# A power of x that the features fit this closely is among their combinations.
_SPANNED = 1e-9
# A smaller share of the second moment than this is rounding, and no variance.
_LEAST_VARIANCE = 1e-13


class _Shape(NamedTuple):
    """A density exp(−z^power / power), in standard units z."""

    power: int
    compared: Array
    """Where a β is made to imitate it."""
    cuts: Array
    """Where panels are worth cutting."""


_NORMAL = _Shape(2, np.linspace(-3, 3, 25), np.outer([-1, 1], [1.5, 4, 6.5, 9, 13, 26, 60]).ravel())
_EXPONENTIAL = _Shape(1, np.linspace(0.05, 5, 25), np.empty(0))


def _regress(values: Array, goals: Array) -> tuple[Array, Array]:
    """Slopes of each row of `goals` on the rows of `values` and a constant, and the misfit left."""
    rows = np.concatenate([values, goals])
    rows -= rows.mean(axis=1, keepdims=True)
    sizes = np.abs(rows).max(axis=1, keepdims=True) + TINY
    rows /= sizes
    count = len(values)
    slopes = np.linalg.lstsq(rows[:count].T, rows[count:].T, _RCOND)[0].T
    misfit = np.abs(slopes @ rows[:count] - rows[count:]).max(axis=1)
    return slopes * sizes[count:] / sizes[:count].T, misfit


def along_first_step(nodes: Nodes, held: Array) -> Array:
    """The best β on the line of Newton's first step from 0, found by trying all lengths at once."""
    beta = np.zeros(len(held))
    rows = _exact_rows(nodes.features, held)
    misses = nodes.table[rows] - nodes.features.layout.bounds[0][rows, None]
    shares = normalise(nodes.log_weights)[0]
    mean = misses @ shares
    centred = misses - mean[:, None]
    factor = cholesky((centred * shares) @ centred.T, 0) if len(rows) else None
    if factor is not None:
        step = factor.solve(-mean)
        beta[rows] = step * _best_length(np.log(np.exp(np.outer(_LENGTHS, step @ misses)) @ shares))
    return beta


def _best_length(values: Array) -> float:
    """The foot of the parabola through the lowest value and its neighbours, or 0 at an end."""
    best = np.where(values < np.inf, values, np.inf).argmin()
    if not 0 < best < len(values) - 1:
        return 0.0
    before, after = _LENGTHS[best : best + 2] - _LENGTHS[best - 1 : best + 1]
    fall, rise = values[best : best + 2] - values[best - 1 : best + 1]
    shift = (fall * after**2 + rise * before**2) / (fall * after - rise * before) / 2
    return float(_LENGTHS[best] + (shift if np.isfinite(shift) else 0))


def _exact_rows(features: Features, held: Array) -> Array:
    return np.flatnonzero(features.is_exact & ~held)


def first_guess(grid: ProbeGrid, held: Array) -> tuple[Array, Array]:
    """A β, and points worth cutting panels at.

    Where the targets fix the mean, or the mean and the variance, this imitates the exponential or
    the normal distribution that has them.
    """
    line = grid.line
    beta = np.zeros(len(held))
    rows = _exact_rows(line.features, held)
    law = _implied_law(grid, rows) if line.features.prior is None else None
    if law is None:
        return beta, np.empty(0)
    shape, origin, scale = law
    low, high = line.arms.ends
    points = origin + scale * shape.compared
    points = points.round() if line.arms.is_discrete else points
    points = points[(points > low) & (points < high)]
    if len(points) > len(rows) and np.isfinite(table := line.at(points)[rows]).all():
        logs = -(((points - origin) / scale) ** shape.power) / shape.power
        beta[rows] = _regress(table, logs[None])[0][0]
    return beta, origin + scale * shape.cuts


def _implied_law(grid: ProbeGrid, rows: Array) -> tuple[_Shape, float, float] | None:
    """A shape, an origin and a scale, if some exact targets fix the mean."""
    x, values = grid.near_seeds()
    powers = np.array([x, x * x])
    if not (0 < len(rows) < len(x) - 2 and np.isfinite(powers).all()):
        return None
    slopes, misfit = _regress(values[rows], powers)
    if misfit[0] > _SPANNED:
        return None
    targets = grid.line.features.layout.bounds[0][rows]
    mean, square = powers.mean(axis=1) + slopes @ (targets - values[rows].mean(axis=1))
    low, high = grid.line.arms.ends
    if not low < mean < high:
        return None
    if misfit[1] <= _SPANNED and square > mean * mean * (1 + _LEAST_VARIANCE):
        return _NORMAL, mean, np.sqrt(square - mean * mean)
    origin = low if mean - low < high - mean else high
    return _EXPONENTIAL, origin, mean - origin
