"""Look harder at features that are flat between the probes, as the indicator of a band is."""

from collections.abc import Iterator

import numpy as np

from maxent.distributions.continuous.features import usable
from maxent.distributions.continuous.line.arms import Line
from maxent.distributions.continuous.probes import bisect, level_steps
from maxent.linalg import Array

# Each search covers distances from 2^-octaves to 2^octaves, with this many points an octave.
_SEARCHES = [(40, 128), (40, 2048), (20, 65536)]
# A row that changes between fewer probes than this is mostly level.
_FEW_CHANGES = 32
# So is one that is zero at more probes than this, among those at ordinary distances.
_FEW_ZEROS = 8
_ORDINARY = 1e9
_MOST_STEPS = 2000
# A summit of the log prior stands this far above its neighbours, which rounding cannot cause.
_LEAST_RISE = 1e-6
_MOST_SUMMITS = 20
# A search starts this many octaves above the rounding of its anchor.
_CLEAR_OCTAVES = 12
_BLOCK_VALUES = 1 << 17
_LEAST_BLOCK = 4096


def flat_rows(table: Array, distance: Array) -> Array:
    """Which rows of the probes' table have level stretches, in which a band might hide."""
    is_flat = (table[:, 1:] != table[:, :-1]).sum(axis=1) <= _FEW_CHANGES
    is_ordinary = (distance > 1 / _ORDINARY) & (distance < _ORDINARY)
    is_flat[:-1] |= ((table[:-1] == 0) & is_ordinary).sum(axis=1) > _FEW_ZEROS
    return is_flat


def find_steps(
    line: Line, arm: Array, distance: Array, is_flat: Array, constant: Array
) -> tuple[Array, Array]:
    """Points on both sides of each step of the flat rows, and the rows that never varied.

    `arm` and `distance` are the probes. Only rows that still look constant get the denser searches.
    """
    marks = [np.empty(0)]
    for search, (octaves, density) in enumerate(_SEARCHES):
        rows = np.flatnonzero(constant if search else is_flat)
        seeks_summits = line.features.has_opaque_prior and not search
        if not (len(rows) or seeks_summits):
            break
        for number in np.unique(arm):
            for x in _grids(line, number, distance[arm == number], octaves, density):
                values = line.at(x)
                values[:, ~usable(values)] = np.nan
                if seeks_summits:
                    marks.append(_summits(x, values[-1]))
                varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
                constant = constant & ~varies
                marks.append(_sides_of_steps(line, x, values, rows))
    return np.concatenate(marks)[: 2 * _MOST_STEPS], constant


def _sides_of_steps(line: Line, x: Array, values: Array, rows: Array) -> Array:
    """The neighbouring points between which some rows enter or leave a level run."""
    leaves, enters = level_steps(values[rows])
    step, which = (index[:_MOST_STEPS] for index in np.nonzero((leaves | enters).T))
    on_level = step + ~leaves[which, step]
    off_level = step + leaves[which, step]
    row = rows[which]
    snap = np.round if line.arms.is_discrete else np.asarray

    def is_level(points: Array) -> Array:
        table = line.at(snap(points))
        usable(table)
        return table[row, np.arange(len(row))] == values[row, on_level]

    return np.unique(snap(bisect(is_level, x[on_level], x[off_level])))


def _summits(x: Array, logs: Array) -> Array:
    rise = np.diff(logs)
    return x[1:-1][(rise[:-1] > _LEAST_RISE) & (rise[1:] < -_LEAST_RISE)][:_MOST_SUMMITS]


def _grids(line: Line, arm: int, probed: Array, octaves: int, density: int) -> Iterator[Array]:
    arms = line.arms
    top = min(probed[-1], arms.length[arm] - arms.is_discrete)
    high = min(np.log2(top), octaves if arms.length[arm] == np.inf else np.inf)
    low = max(np.log2(probed[0]), min(high, octaves) - 2 * octaves, high - 4 * octaves)
    low = (
        max(low, min(np.log2(arms.spacing[arm]) + _CLEAR_OCTAVES, high - 1))
        if not arms.is_discrete
        else low
    )
    count = int((high - low) * density) + 2
    block = max(_BLOCK_VALUES // (line.features.size + 1), _LEAST_BLOCK)
    for start in range(0, count - 1, block):
        # Blocks overlap, so that a step at the end of one has a level run beside it.
        shares = np.arange(max(start - 2, 0), min(start + block + 1, count)) / (count - 1)
        distances = np.minimum(np.exp2(low + (high - low) * shares), top)
        yield arms.points(arm, np.unique(distances.round()) if arms.is_discrete else distances)
