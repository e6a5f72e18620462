"""Look harder at features that are flat between the probes, as the indicator of a band is."""

from collections.abc import Iterator

import numpy as np

from maxent.distributions.continuous.features import usable
from maxent.distributions.continuous.line import Line
from maxent.linalg import Array

# Each search covers distances from 2^-octaves to 2^octaves, with this many points an octave.
_SEARCHES = [(40, 128), (40, 2048), (20, 65536)]
_FEW_CHANGES, _MOST_MARKS, _BLOCK = 32, 2000, 1 << 16


def find_narrow(line: Line, arm: Array, distance: Array, table: Array) -> tuple[Array, Array]:
    """Points on both sides of each step that a search finds, and the rows that never varied.

    The arguments are the probes. Only rows that still look constant get the denser searches.
    """
    changes = np.count_nonzero(table[:, 1:] != table[:, :-1], axis=1)
    is_flat, constant = changes <= _FEW_CHANGES, changes == 0
    # A feature that is zero on much of the line may have more than one band.
    is_flat[:-1] |= np.count_nonzero(table[:-1, (distance > 1e-9) & (distance < 1e9)] == 0, 1) > 8
    has_hidden_prior = line.features.prior is not None and line.features.in_logs is None
    is_flat[-1] &= line.features.prior is not None
    constant[-1] &= table[-1, 0] == -np.inf
    if not (is_flat.any() or has_hidden_prior):
        return np.empty(0), constant[:-1]
    marks = [np.empty(0)]
    for search, (octaves, density) in enumerate(_SEARCHES):
        rows = constant.copy() if search else is_flat
        if search and not rows.any():
            break
        for number in np.unique(arm):
            for x in _grids(line, number, distance[arm == number], octaves, density):
                values = line.at(x)
                values[:, ~usable(values)] = np.nan
                if has_hidden_prior and not search:
                    marks.append(_summits(x, values[-1]))
                constant &= ~(np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1))
                steps = np.flatnonzero(_steps(values[rows]).any(axis=0))[:_MOST_MARKS]
                marks += [x[steps], x[steps + 1]]
    return np.concatenate(marks)[:_MOST_MARKS], constant[:-1]


def _steps(values: Array) -> Array:
    """Where a row enters or leaves a level run."""
    is_level = values[:, 1:] == values[:, :-1]
    before, after = values[:, :-1], values[:, 1:]
    # The steps that rounding and underflow make are of no interest.
    is_change = np.abs(after - before) > 1e-6 * np.minimum(np.abs(before), np.abs(after)) + 1e-200
    padded = np.pad(is_level, [(0, 0), (1, 1)])
    return is_change & (padded[:, :-2] | padded[:, 2:])


def _summits(x: Array, logs: Array) -> Array:
    rise = np.diff(logs)
    return x[1:-1][(rise[:-1] > 1e-6) & (rise[1:] < -1e-6)][:20]


def _grids(line: Line, arm: int, probed: Array, octaves: int, density: int) -> Iterator[Array]:
    arms = line.arms
    top = min(probed[-1], arms.length[arm] - arms.is_discrete)
    high = min(np.log2(top), octaves if arms.length[arm] == np.inf else np.inf)
    low = max(np.log2(probed[0]), min(high, octaves) - 2 * octaves, high - 4 * octaves)
    low = max(low, min(np.log2(arms.spacing[arm]) + 12, high - 1)) if not arms.is_discrete else low
    count = int((high - low) * density) + 2
    for start in range(0, count - 1, _BLOCK):
        shares = np.arange(start, min(start + _BLOCK + 1, count)) / (count - 1)
        distances = np.minimum(np.exp2(low + (high - low) * shares), top)
        yield arms.points(arm, np.unique(distances.round()) if arms.is_discrete else distances)
