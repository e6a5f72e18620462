"""Merge the rows that share every level, since they get the same multiple of their base weight."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from maxent.matrices import Array, collect, total
from maxent.tables.columns import Categories

_BLOCK_ROWS = 1 << 16


def keeping_constant(function: Callable[[Array], Array], values: Array) -> Array:
    """Apply an entrywise function. A broadcast constant stays one, and so takes no memory."""
    if values.strides == (0,):
        return np.broadcast_to(function(values[:1]), values.shape)
    return function(values)


class Cells:
    """The units that a fit sees. Here each row is one; `Merged` holds many rows in each."""

    def __init__(self, columns: Sequence[Categories], rows: int) -> None:
        self.codes = [column.codes for column in columns]
        self.counts = np.broadcast_to(1.0, rows)

    def sum(self, values: Array) -> Array:
        """Add up one value per row into one per cell."""
        return values

    def spread(self, values: Array) -> Array:
        """Hand each row its cell's value. The result may be `values` itself."""
        return values


class Merged(Cells):
    """A cell for each combination of levels that occurs.

    A row's cell is worked out block by block and never stored: on a frame of one-byte codes, the
    weights alone take most of the memory that the frame does twice over.
    """

    def __init__(self, columns: Sequence[Categories], rows: int) -> None:
        self._columns, self._rows = columns, rows
        shape = [len(column.levels) for column in columns]
        self._size = math.prod(shape)
        step = max(_BLOCK_ROWS, self._size)
        self._cuts = [slice(start, start + step) for start in range(0, rows, step)]
        counts = self._tally(None)
        self._occurring = np.flatnonzero(counts)
        self.counts = counts[self._occurring].astype(float)
        self.codes = list(np.unravel_index(self._occurring, shape))

    def _combinations(self, cut: slice) -> Array:
        index = self._columns[0].codes[cut].astype(np.min_scalar_type(-self._size - 1))
        for column in self._columns[1:]:
            index *= len(column.levels)
            index += column.codes[cut]
        return index

    def _tally(self, values: Array | None) -> Array:
        def tally(cut: slice) -> Array:
            amounts = None if values is None else values[cut]
            return np.bincount(self._combinations(cut), amounts, self._size)

        return total(tally, self._cuts)

    def sum(self, values: Array) -> Array:
        return self._tally(values)[self._occurring]

    def spread(self, values: Array) -> Array:
        table, spread = np.zeros(self._size), np.empty(self._rows)
        table[self._occurring] = values
        # Unless told what to do with a bad index, `take` buffers its output.
        collect(lambda c: table.take(self._combinations(c), out=spread[c], mode="clip"), self._cuts)
        return spread


def merge(columns: Sequence[Categories], rows: int) -> Cells:
    """Merge rows, unless the table of all combinations would outgrow the data."""
    is_varied = [len(column.levels) > 1 for column in columns]
    size = math.prod(len(column.levels) for column in columns)
    fits = any(is_varied) and len(columns) <= 32 and size <= max(rows, _BLOCK_ROWS)
    return (Merged if fits else Cells)(columns, rows)
