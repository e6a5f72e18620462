"""Merge the rows that share every level, since they get the same multiple of their base weight."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from maxent.data.columns import Categories
from maxent.linalg import Array, collect, is_lazy, rowwise, summed, total

_BLOCK_ROWS = 1 << 16
_MOST_LAZY_CELLS = 1 << 18


def keeping_constant(function: Callable[[Array], Array], values: Array) -> Array:
    """Apply an entrywise function. A broadcast constant stays one, and so takes no memory."""
    if getattr(values, "strides", None) == (0,):
        return np.broadcast_to(function(values[:1]), values.shape)
    return function(values)


class Cells:
    """The units that a fit sees. Here each row is one; `Merged` holds many rows in each."""

    def __init__(self, columns: Sequence[Categories], ones: Array) -> None:
        self.codes = [column.codes for column in columns]
        self.counts = ones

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

    def __init__(self, columns: Sequence[Categories], ones: Array) -> None:
        self._combinations = _Combinations(columns)
        counts = self._combinations.tally(None)
        self._occurring = np.flatnonzero(counts)
        self.counts = counts[self._occurring].astype(float)
        self.codes = list(np.unravel_index(self._occurring, [len(c.levels) for c in columns]))

    def sum(self, values: Array) -> Array:
        return self._combinations.tally(values)[self._occurring]

    def spread(self, values: Array) -> Array:
        table = np.zeros(self._combinations.size)
        table[self._occurring] = values
        return self._combinations.look_up(table)


@dataclass(frozen=True)
class _Combinations:
    """The position of each row in the table of all combinations of levels."""

    columns: Sequence[Categories]

    @property
    def is_lazy(self) -> bool:
        return is_lazy(self.columns[0])

    @property
    def size(self) -> int:
        return math.prod(len(column.levels) for column in self.columns)

    def _cuts(self) -> list[slice]:
        step = max(_BLOCK_ROWS, self.size)
        return [slice(start, start + step) for start in range(0, len(self.columns[0]), step)]

    def _positions(self, cut: slice) -> Array:
        kind = np.min_scalar_type(-self.size - 1)
        index = self.columns[0].codes[cut].astype(kind)
        for column in self.columns[1:]:
            index *= len(column.levels)
            index += column.codes[cut]
        return index

    @summed()
    def tally(self, values: Array | None) -> Array:
        def sums(cut: slice) -> Array:
            amounts = None if values is None else values[cut]
            return np.bincount(self._positions(cut), amounts, self.size)

        return total(sums, self._cuts())

    @rowwise
    def look_up(self, table: Array) -> Array:
        found = np.empty(len(self.columns[0]))
        # Unless told what to do with a bad index, `take` buffers its output.
        collect(lambda c: table.take(self._positions(c), out=found[c], mode="clip"), self._cuts())
        return found


def merge(columns: Sequence[Categories], ones: Array) -> Cells:
    """Merge rows, unless the table of all combinations would outgrow the data, or the client."""
    is_varied = [len(column.levels) > 1 for column in columns]
    most = _MOST_LAZY_CELLS if is_lazy(ones) else max(len(ones), _BLOCK_ROWS)
    fits = any(is_varied) and len(columns) <= 32 and _Combinations(columns).size <= most
    return (Merged if fits else Cells)(columns, ones)
