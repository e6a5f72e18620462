"""Cells as geometry alone: an array (cells, d, 2) of the low and the high u of each."""

from itertools import pairwise, product

import numpy as np

from maxent.linalg import Array


def grid(radii: list[float], d: int) -> Array:
    """The cells between planes at these distances on either side of the centre."""
    cuts = np.unique([radii, np.negative(radii)])
    return np.array(list(product(pairwise(cuts), repeat=d)))


def shell(inner: float, outer: float, d: int) -> Array:
    """The cells that lie between two cubes."""
    ends = grid([0, inner, outer], d)
    return ends[np.abs(ends).max(axis=(1, 2)) > inner]


def widths(ends: Array) -> Array:
    return ends[..., 1] - ends[..., 0]


def _split(ends: Array, axes: Array | int, values: Array | float) -> Array:
    """The two parts of each cell, on either side of a value of u along an axis."""
    parts = np.array([ends, ends])
    each = np.arange(len(ends))
    parts[0, each, axes, 1] = values
    parts[1, each, axes, 0] = values
    return np.concatenate(parts)


def halves(ends: Array, needs: Array) -> Array:
    """Each cell halved along the axis where the need is greatest."""
    axes = needs.argmax(axis=1)
    return _split(ends, axes, ends[np.arange(len(ends)), axes].mean(axis=1))


def cut(ends: Array, axis: int, value: float, margin: float) -> Array:
    """Cut every cell that a plane passes through, unless it is within a margin of a side."""
    is_hit = (ends[:, axis, 0] < value - margin) & (ends[:, axis, 1] > value + margin)
    return np.concatenate([ends[~is_hit], _split(ends[is_hit], axis, value)])


def graded(ends: Array, span: Array) -> Array:
    """Halve the cells that meet a span of u, until they are no wider than it."""
    while True:
        meets = ((ends[..., 0] < span[:, 1]) & (ends[..., 1] > span[:, 0])).all(axis=1)
        excess = widths(ends) / widths(span)
        is_wanted = meets & (excess.max(axis=1) > 1)
        if not is_wanted.any():
            return ends
        ends = np.concatenate([ends[~is_wanted], halves(ends[is_wanted], excess[is_wanted])])


def heaviest_on_sides(cubes: Array) -> Array:
    """(cells, 2d): the node with the most mass on each side of each cell, the low side first."""
    numbers = np.arange(cubes[0].size).reshape(cubes.shape[1:])
    masses = cubes.reshape(len(cubes), -1)
    sides = [numbers.take(end, axis).ravel() for axis in range(numbers.ndim) for end in (0, -1)]
    return np.column_stack([side[masses[:, side].argmax(axis=1)] for side in sides])


def holds_higher(ends: Array, heights: Array, u: Array, levels: Array) -> Array:
    """Which cells hold one of the (d, n) points `u` whose level is above the cell's own height."""
    found = np.zeros(len(ends), bool)
    for cell in np.flatnonzero(heights < np.fmax.reduce(levels, initial=-np.inf)):
        higher = u[:, levels > heights[cell]]
        found[cell] = ((higher >= ends[cell, :, :1]) & (higher <= ends[cell, :, 1:])).all(0).any()
    return found


def draw(ends: Array, shares: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Values of u, (d, n), that are uniform in each cell, and their log density."""
    cells = rng.choice(len(ends), count, p=shares)
    u = ends[cells, :, 0] + widths(ends)[cells] * rng.random((count, ends.shape[1]))
    log_densities = np.log(shares) - np.log(widths(ends)).sum(axis=1)
    return u.T, log_densities[cells]
