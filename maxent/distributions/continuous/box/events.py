"""Find where to cut cells so that no event is missed, and steps along the axes are exact."""

from collections.abc import Callable

import numpy as np

from maxent.distributions.continuous.probes import Strays, bisect, floored, level_steps
from maxent.linalg import Array

# Each stray cuts every cell that its edges pass through, so few are followed at a time.
_MOST_FOLLOWED = 8
_MOST_STEPS = 1000
# The distances, in u, at which the way out of an event is sought.
_OFFSETS = 2.0 ** np.arange(-40, 3)
# A step is along an axis if it has moved by less than the first of these, that far to the side.
_ACROSS = 1e-11
_ASIDE = 1e-4

TableAt = Callable[[Array], Array]
"""The table of the features at (d, n) values of u."""
Cuts = list[tuple[int, float]]
"""Axes, and a value of u on each."""


def around_strays(table_at: TableAt, strays: Strays, u: Array) -> Cuts:
    """The edges, along each axis, of the events in which some strays at `u` lie."""
    cuts: Cuts = []
    is_left = np.ones(u.shape[1], bool)
    for _ in range(_MOST_FOLLOWED):
        stray = is_left.argmax()
        expected = strays.low[stray], strays.high[stray]
        ends = _chords(table_at, u[:, stray], strays.row[stray], expected)
        found = [(axis, float(end)) for (axis, _), end in np.ndenumerate(ends) if np.isfinite(end)]
        cuts += found or list(enumerate(u[:, stray].tolist()))
        is_left &= ((u < ends[:, :1]) | (u > ends[:, 1:])).any(axis=0)
        if not is_left.any():
            break
    return cuts


def _chords(table_at: TableAt, point: Array, row: int, expected: tuple[float, float]) -> Array:
    """(d, 2): how far from a point along each axis a row stays out of its expected range."""
    d = len(point)
    directions = np.stack([-np.eye(d), np.eye(d)], axis=-1).reshape(d, 2 * d, 1)

    def is_stray(offsets: Array) -> Array:
        u = point[:, None, None] + directions * offsets.reshape(2 * d, -1)
        values = floored(table_at(u.reshape(d, -1)))[row].reshape(offsets.shape)
        return (values < expected[0]) | (values > expected[1])

    is_out = ~is_stray(np.tile(_OFFSETS, (2 * d, 1)))
    exits = _OFFSETS[is_out.argmax(axis=1)]
    lengths = bisect(is_stray, exits / 2, exits)[1]
    lengths[~is_out.any(axis=1)] = np.inf
    return point[:, None] + lengths.reshape(d, 2) * [-1, 1]


def along_axes(table_at: TableAt, table: Array, u: Array, rows: slice) -> Cuts:
    """The steps and kinks between neighbouring nodes that lie square to an axis.

    The table is (rows, cells, ORDER, ...), and `u` is (d, cells, ORDER, ...).
    """
    cuts: Cuts = []
    for axis in range(len(u)):
        values = table[rows].swapaxes(2 + axis, -1)
        leaves, enters = level_steps(values)
        row, *place, step = np.nonzero(leaves | enters)
        is_leaving = leaves[row, *place, step]
        nodes = np.moveaxis(u.swapaxes(2 + axis, -1), 0, -1)
        on_level = nodes[*place, step + ~is_leaving].T
        off_level = nodes[*place, step + is_leaving].T
        levels = values[row, *place, step + ~is_leaving]
        # The same step is seen from a whole face of nodes, but one at its rim may not stay on it.
        sightings = np.column_stack([row, on_level[axis], off_level[axis]])
        ends = [
            np.unique(order, axis=0, return_index=True)[1] for order in (sightings, sightings[::-1])
        ]
        kept = np.union1d(ends[0], len(row) - 1 - ends[1])[:_MOST_STEPS]
        if len(kept):
            segments = on_level[:, kept], off_level[:, kept]
            steps = _square_steps(table_at, axis, segments, rows.start + row[kept], levels[kept])
            cuts += [(axis, value) for value in np.unique(steps).tolist()]
    return cuts


def _square_steps(
    table_at: TableAt, axis: int, segments: tuple[Array, Array], row: Array, levels: Array
) -> Array:
    """Where on each segment its row leaves a level, if it does so beside the segment too."""

    def is_level(u: Array) -> Array:
        return np.asarray(table_at(u)[row, np.arange(len(row))] == levels)

    inside, outside = bisect(is_level, *segments)
    is_along = np.arange(len(inside))[:, None] == axis
    across = _ACROSS * np.sign(segments[1] - segments[0])
    is_square = np.zeros(len(row), bool)
    for sign in -1, 1:
        aside = sign * _ASIDE * ~is_along * (1 + np.arange(len(inside))[:, None] / np.e)
        is_square |= is_level(inside - across + aside) & ~is_level(outside + across + aside)
    return outside[axis, is_square]
