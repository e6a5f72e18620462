"""Scatter probes between a rule's nodes, to find what leaves no trace on the nodes themselves.

A rule here is cells with a product of Lobatto nodes in each, in any dimension. A gap is the box
between neighbouring nodes. Gaps get probes in proportion to their mass, and a probe is a stray if a
row's value there is well outside its range over the gap's corners. A low step on a slope stays in
that range, so some probes are also compared with the polynomial through their cell's nodes.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous.lobatto import ORDER, interpolate, lobatto, roughness
from maxent.linalg import Array

# Probes for each unit of probability. Those on a line are evenly spaced, so any interval that
# holds 1e-5 gets one. In more dimensions, such an event expects at least 15.
_ON_A_LINE = 2e5
_IN_A_BOX = 1.5e6
_BATCH_VALUES = 1 << 18
_ROUNDING = 1e-9
# One probe in this many is compared with the polynomial, which costs more than most features.
_INTERPOLATED = 8
# A smooth row stays within this many times its highest coefficients of its polynomial.
_ROUGHNESS_MARGIN = 16
# A log prior below this is as good as −inf, and can be subtracted.
_LEAST_LOG = -800.0
# Enough to bring any interval down to neighbouring floats.
_HALVINGS = 64
# The roots of x^(d+1) = x + 1, whose powers step through a cube about as evenly as can be.
_STRIDES = {2: 1.324717957244746, 3: 1.2207440846057596}
# A step this small is one that rounding or underflow made.
_LEAST_RELATIVE_STEP = 1e-6
_LEAST_STEP = 1e-200

Evaluate = Callable[[Array, Array], Array]
"""The table at some points, given the cell of each and its (d, n) place there, from 0 to 1."""


class Strays(NamedTuple):
    """Probes at which a row is not what the nodes around them suggest."""

    cell: Array
    place: Array
    row: Array
    low: Array
    high: Array
    """The range that the row was expected in."""


def kronecker(index: Array, d: int) -> Array:
    """Points (d, n) of a sequence that covers the unit cube evenly, as does any run of it."""
    return np.outer(_STRIDES[d] ** -np.arange(1, d + 1), index) % 1


def find_strays(table: Array, masses: Array, evaluate: Evaluate, turn: int = 0) -> Strays | None:
    """The strays of a table, (rows, cells, ORDER, ...), whose nodes have these masses.

    Each `turn` takes other probes.
    """
    d = masses.ndim - 1
    places, weights = lobatto(ORDER)
    widths = np.diff(places)
    densities = masses / reduce(np.multiply.outer, [weights] * d)
    ceilings = _over_corners(np.maximum, densities, d) * reduce(np.multiply.outer, [widths] * d)
    table = floored(table.copy())
    low, high = _expected(table, d)
    sizes = np.abs(table).max(axis=tuple(range(-d, 0)))
    slack = _ROUGHNESS_MARGIN * roughness(table, d) + _ROUNDING * (1 + sizes)
    found = []
    lesser = []
    for gap, within in _scatter(ceilings.ravel(), d, len(table), turn):
        cell, *corner = np.unravel_index(gap, ceilings.shape)
        place = places[corner] + widths[corner] * within
        values = floored(evaluate(cell, place))
        is_stray = (values < low[:, gap]) | (values > high[:, gap])
        stray = np.flatnonzero(is_stray.any(axis=0))
        row = is_stray[:, stray].argmax(axis=0)
        if len(stray):
            bounds = low[row, gap[stray]], high[row, gap[stray]]
            found.append((cell[stray], place[:, stray], row, *bounds))
        elif not found:
            some = slice(None, None, _INTERPOLATED)
            smooth = interpolate(table, cell[some], place[:, some])
            row, stray = np.nonzero(np.abs(values[:, some] - smooth) > slack[:, cell[some]])
            stray *= _INTERPOLATED
            # No one range describes a slope, so these get an empty one, and are cut where they lie.
            empty = np.full(len(row), np.inf)
            lesser.append((cell[stray], place[:, stray], row, empty, -empty))
    found = found or [own for own in lesser if len(own[0])]
    if not found:
        return None
    return Strays(*(np.concatenate(field, axis=-1) for field in zip(*found, strict=True)))


def floored(table: Array) -> Array:
    """Give a table a finite log prior, and no features where there is no mass, in place."""
    is_dead = table[-1] == -np.inf
    if is_dead.any():
        table[:-1, is_dead] = np.nan
    np.maximum(table[-1], _LEAST_LOG, out=table[-1])
    return table


def _over_corners(combine: np.ufunc, values: Array, d: int) -> Array:
    for axis in range(-d, 0):
        values = values.swapaxes(axis, -1)
        values = combine(values[..., 1:], values[..., :-1]).swapaxes(axis, -1)
    return values


def _expected(table: Array, d: int) -> tuple[Array, Array]:
    """The range, (rows, gaps), in which each row lies if nothing hides in a gap."""
    low = _over_corners(np.fmin, table, d)
    high = _over_corners(np.fmax, table, d)
    steepest = np.fmax.reduce(high - low, axis=tuple(range(-d, 0)), keepdims=True)
    # A peak or a kink overshoots its gap's corners by less than the cell's greatest step, and a
    # cell that shows a step of its own is refined for that.
    slack = (1 + _ROUNDING) * steepest + _ROUNDING * np.abs(high)
    slack[-1] += _ROUNDING
    return (low - slack).reshape(len(table), -1), (high + slack).reshape(len(table), -1)


def _scatter(ceilings: Array, d: int, rows: int, turn: int) -> Iterator[tuple[Array, Array]]:
    """Batches of probes: the gap of each, and its (d, n) place in the gap."""
    if d == 1:
        counts = np.floor(ceilings * _ON_A_LINE)
    else:
        counts = np.diff(np.floor(np.cumsum(ceilings * _IN_A_BOX)), prepend=0)
    gaps = np.repeat(np.arange(len(counts)), counts.astype(int))
    firsts = np.cumsum(counts) - counts
    size = max(_BATCH_VALUES // (rows + d), ORDER)
    for start in range(0, len(gaps), size):
        gap = gaps[start : start + size]
        index = start + np.arange(len(gap))
        if d == 1:
            yield gap, ((index - firsts[gap] + 1) / (counts[gap] + 1))[None]
        else:
            yield gap, kronecker(index + turn * len(gaps), d)


def level_steps(values: Array) -> tuple[Array, Array]:
    """Which steps along the last axis leave a run of equal values, and which enter one."""
    before = values[..., :-1]
    after = values[..., 1:]
    least = _LEAST_RELATIVE_STEP * np.minimum(np.abs(before), np.abs(after)) + _LEAST_STEP
    is_change = np.abs(after - before) > least
    is_level = np.pad(before == after, [*[(0, 0)] * (values.ndim - 1), (1, 1)])
    return is_change & is_level[..., :-2], is_change & is_level[..., 2:]


def bisect(holds: Callable[[Array], Array], inside: Array, outside: Array) -> tuple[Array, Array]:
    """Bring together points where a condition holds and points where it does not."""
    for _ in range(_HALVINGS):
        middle = inside + (outside - inside) / 2
        if ((middle == inside) | (middle == outside)).all():
            break
        is_inside = holds(middle)
        inside = np.where(is_inside, middle, inside)
        outside = np.where(is_inside, outside, middle)
    return inside, outside
