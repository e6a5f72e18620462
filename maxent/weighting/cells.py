"""Merge the rows that share every level, since they get the same multiple of their base weight."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from maxent.linalg import Array, InMemory, Rows, collect, constant, in_memory, total
from maxent.weighting.inputs import Labels

# The positions of this many rows stay in the cache.
_BLOCK_ROWS = 1 << 16
# The tally of rows that are not in memory comes from every part to the client.
_MOST_FETCHED_CELLS = 1 << 18
# The most that `np.unravel_index` takes.
_MOST_AXES = 32


def keeping_constant(values: Array, function: Callable[[Array], Array]) -> Array:
    """Apply an entrywise function. A broadcast constant stays one, and so takes no memory."""
    if getattr(values, "strides", None) == (0,) and len(values):
        return constant(function(values[:1])[0], len(values))
    return function(values)


class Cells:
    """The units that a fit sees. Here each row is one; `Merged` holds many rows in each."""

    def __init__(self, columns: Sequence[Labels], ones: Rows[Array]) -> None:
        self.codes = [column.codes for column in columns]
        self.counts = ones

    def sum(self, values: Rows[Array]) -> Rows[Array]:
        """Add up one value per row into one per cell."""
        return values

    def spread(self, values: Rows[Array]) -> Rows[Array]:
        """Hand each row its cell's value. The result may be `values` itself."""
        return values


class Merged(Cells):
    """A cell for each combination of levels that occurs. The cells are in memory.

    A row's cell is worked out block by block and never stored: on a frame of one-byte codes, the
    weights alone take most of the memory that the frame does twice over.
    """

    def __init__(self, columns: Sequence[Labels], ones: Rows[Array]) -> None:
        self._shape = [len(column.levels) for column in columns]
        self._combinations = ones.map(_combined, self._shape, *(c.codes for c in columns))
        counts = self._combinations.reduce(_Combinations.tally, None)
        self._occurring = np.flatnonzero(counts)
        self.counts = InMemory(counts[self._occurring].astype(float))
        self.codes = [InMemory(own) for own in np.unravel_index(self._occurring, self._shape)]

    def sum(self, values: Rows[Array]) -> Rows[Array]:
        return InMemory(self._combinations.reduce(_Combinations.tally, values)[self._occurring])

    def spread(self, values: Rows[Array]) -> Rows[Array]:
        table = np.zeros(math.prod(self._shape))
        table[self._occurring] = in_memory(values)
        return self._combinations.map(_Combinations.look_up, table)


def _combined(_: Array, shape: list[int], *codes: Array) -> "_Combinations":
    return _Combinations(shape, codes)


@dataclass(frozen=True)
class _Combinations:
    """The position of each row of one part in the table of all combinations of levels."""

    widths: Sequence[int]
    codes: Sequence[Array]

    def __len__(self) -> int:
        return len(self.codes[0])

    @property
    def size(self) -> int:
        return math.prod(self.widths)

    def _cuts(self) -> list[slice]:
        step = max(_BLOCK_ROWS, self.size)
        return [slice(start, start + step) for start in range(0, len(self), step)]

    def _positions(self, cut: slice) -> Array:
        kind = np.min_scalar_type(-self.size - 1)
        index = self.codes[0][cut].astype(kind)
        for width, codes in zip(self.widths[1:], self.codes[1:], strict=True):
            index *= width
            index += codes[cut]
        return index

    def tally(self, values: Array | None) -> Array:
        def sums(cut: slice) -> Array:
            amounts = None if values is None else values[cut]
            return np.bincount(self._positions(cut), amounts, self.size)

        return total(sums, self._cuts())

    def look_up(self, table: Array) -> Array:
        found = np.empty(len(self))
        # Unless told what to do with a bad index, `take` buffers its output.
        collect(lambda c: table.take(self._positions(c), out=found[c], mode="clip"), self._cuts())
        return found


def merge(columns: Sequence[Labels], ones: Rows[Array]) -> Cells:
    """Merge rows, unless the table of all combinations would outgrow the data, or the client."""
    is_varied = [len(column.levels) > 1 for column in columns]
    most = _MOST_FETCHED_CELLS if ones.local is None else max(len(ones), _BLOCK_ROWS)
    size = math.prod(len(column.levels) for column in columns)
    fits = any(is_varied) and len(columns) <= _MOST_AXES and size <= most
    return (Merged if fits else Cells)(columns, ones)
