"""The units of many areas, in stacks of areas that have about as many as each other."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from maxent.data.levels import encode
from maxent.data.parts import pair_codes
from maxent.linalg import Array
from maxent.weighting.area_targets import runs

# A stack has about this many values of features, which keeps it near the cache.
_STACK_ENTRIES = 1 << 19
# No area is padded to more than so many times its size, unless that wastes only so many entries.
_MOST_PADDING = 1.5
_FREE_ENTRIES = 1 << 10
# Past this many products in an area's dense Hessian, the ordinary fit on its own rows is quicker.
_MOST_PRODUCTS = 30_000_000


class Stack(NamedTuple):
    """Each area's units fill its row of slots, and start again if there is room."""

    units: Array
    """(areas, slots)."""
    copies: Array
    """How many slots the unit in each has."""
    features: Array
    """(areas, slots, features), of which the first is 1."""


def _cells(area: Array, levels: list[Array]) -> Array:
    """A code for each row's combination of area and levels."""
    codes = area
    for own in levels:
        width = int(own.max()) + 1
        if (int(codes.max()) + 1) * width > np.iinfo(np.intp).max:
            codes = encode(codes, "")[0]
        codes = pair_codes(codes, own, width)
    return np.unique(codes, return_inverse=True)[1]


class Units:
    """Rows that get the same multiple of their base weight: a household, a cell or one row.

    The features are 1, a dummy for each level but its margin's last, and the numbers. Those of a
    household are its members' means.
    """

    def __init__(
        self,
        area: Array,
        margins: list[tuple[Array, int]],
        numbers: list[Array],
        households: Array | None,
    ) -> None:
        if households is not None:
            self.of_row = households
        elif numbers:
            self.of_row = np.arange(len(area))
        else:
            self.of_row = _cells(area, [levels for levels, _ in margins])
        self.count = int(self.of_row.max()) + 1
        member = np.empty(self.count, np.intp)
        member[self.of_row] = np.arange(len(area))
        self.area = area[member]
        rows, sizes = member, np.ones(self.count, np.intp)
        if households is not None:
            rows, sizes = np.argsort(households, kind="stable"), np.bincount(households)
        self._sizes = None if households is None else sizes
        self._sums = _sums(rows, sizes, margins, numbers)
        self.width = self._sums.shape[1]

    def keep(self, is_live: Array, areas: int) -> None:
        """Give slots to these units alone."""
        live = np.flatnonzero(is_live)
        self._live = live[np.argsort(self.area[live], kind="stable")]
        self._counts = np.bincount(self.area[live], minlength=areas)
        self._starts = np.cumsum(self._counts) - self._counts
        self.slot = np.zeros(self.count, np.intp)
        """The first of each unit that has any."""
        self.slot[self._live] = runs(0 * self._counts, self._counts)

    def stacks(self, areas: Array) -> list[Array]:
        """Those of these areas that are worth stacking, in groups."""
        counts = self._counts[areas]
        areas = areas[(counts > 0) & (counts * self.width**2 <= _MOST_PRODUCTS)]
        areas = areas[np.argsort(self._counts[areas], kind="stable")]
        entries = np.maximum(self._counts[areas], self.width) * self.width
        groups, start = [], 0
        while start < len(areas):
            most = _MOST_PADDING * entries[start] + _FREE_ENTRIES
            stop = int(np.searchsorted(entries, most, "right"))
            stop = min(stop, start + max(_STACK_ENTRIES // entries[stop - 1], 1))
            groups.append(areas[start:stop])
            start = stop
        # Each thread takes a run of these, and should get both small areas and large ones.
        return groups[::2] + groups[1::2]

    def stack(self, areas: Array) -> Stack:
        counts = self._counts[areas, None]
        slots = counts.max()
        place = np.arange(slots) % counts
        units = self._live[self._starts[areas, None] + place]
        features = self._sums[units.ravel()].toarray().reshape(*units.shape, self.width)
        if self._sizes is not None:
            features /= self._sizes[units][:, :, None]
        return Stack(units, slots // counts + (place < slots % counts), features)


def _sums(
    rows: Array, sizes: Array, margins: list[tuple[Array, int]], numbers: list[Array]
) -> sparse.csr_array:
    """The sum of the features over each run of these rows."""
    shape = 1 + len(margins) + len(numbers), len(rows)
    columns, values = np.zeros(shape, np.int32), np.ones(shape)
    end = 1
    for j, (levels, width) in enumerate(margins, 1):
        own = levels[rows]
        values[j] = is_kept = own < width - 1
        columns[j] = (own.astype(np.int32) + end) * is_kept
        end += width - 1
    for j, own in enumerate(numbers, 1 + len(margins)):
        columns[j], values[j] = end, own[rows]
        end += 1
    pointers = np.append(0, np.cumsum(sizes)) * len(columns)
    if pointers[-1] <= np.iinfo(np.int32).max:
        pointers = pointers.astype(np.int32)
    return sparse.csr_array((values.T.ravel(), columns.T.ravel(), pointers), (len(sizes), end))
