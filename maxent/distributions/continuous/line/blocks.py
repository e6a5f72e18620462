"""Integers in blocks, which are listed or summed whole.

A block is named by a key: its arm, and its number along that arm.
"""

from collections.abc import Iterator

import numpy as np

from maxent.distributions.continuous.line.arms import Line
from maxent.distributions.continuous.line.panels import Panels
from maxent.linalg import Array

BLOCK = 256
# Past this distance, floats skip integers.
LAST_INTEGER = 2.0**53
_MOST_INTEGERS = 1 << 24
_MOST_VALUES = 1 << 27
_KEYS_PER_ARM = 1 << 50
# A batch of this many values stays in the processor's cache.
_BATCH_VALUES = 1 << 17


def most_blocks(line: Line) -> int:
    """How many blocks may be listed, or summed in one pass."""
    return min(_MOST_INTEGERS, _MOST_VALUES // (line.features.size + 1)) // BLOCK


def key_of(arm: Array | int, distance: Array) -> Array:
    number = np.minimum(distance, LAST_INTEGER) // BLOCK
    return np.asarray(arm, np.int64) * _KEYS_PER_ARM + number.astype(np.int64)


def arm_of(keys: Array) -> Array:
    return keys // _KEYS_PER_ARM


def start_of(keys: Array) -> Array:
    return (keys % _KEYS_PER_ARM) * float(BLOCK)


def keys_in(panels: Panels) -> tuple[Array, Array]:
    """The blocks that some panels touch, and the panel of each."""
    first = key_of(panels.arm, panels.near)
    counts = key_of(panels.arm, panels.far - 1) + 1 - first
    owner = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(owner)) + (first - (np.cumsum(counts) - counts))[owner], owner


def runs_of(keys: Array, stops: Array) -> Panels:
    """Sorted blocks, joined where they are adjacent. `stops` is the end of each arm."""
    first = keys[np.diff(keys, prepend=-2) > 1]
    last = keys[np.diff(keys, append=2 * _KEYS_PER_ARM) > 1]
    far = np.minimum(start_of(last) + BLOCK, stops[arm_of(last)])
    return Panels(arm_of(first), np.maximum(start_of(first), 1), far)


def distances_in(keys: Array, stops: Array) -> tuple[Array, Array]:
    """The (blocks, BLOCK) distances, clipped to the arm, and which of them needed no clipping."""
    distances = start_of(keys)[:, None] + np.arange(BLOCK)
    clipped = np.clip(distances, 1, stops[arm_of(keys), None] - 1)
    return clipped, clipped == distances


def tables(line: Line, keys: Array, stops: Array) -> Iterator[tuple[slice, Array]]:
    """Batches of some blocks, each with its (rows, blocks, BLOCK) table."""
    size = max(_BATCH_VALUES // BLOCK // (line.features.size + 1), 1)
    for start in range(0, len(keys), size):
        batch = slice(start, start + size)
        yield batch, line.table(arm_of(keys[batch]), distances_in(keys[batch], stops)[0])
