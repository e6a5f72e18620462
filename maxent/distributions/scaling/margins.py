"""The sums that a table must have, and how they are laid out as one vector."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, combinations
from typing import Any

import numpy as np

from maxent.distributions.marginal import Marginal
from maxent.distributions.rounding import AGREEMENT, reconcile
from maxent.errors import InfeasibleError
from maxent.linalg import TINY, Array

Shape = tuple[int, ...]

# A block of this many cells stays in the cache, beside a copy of it.
BLOCK_CELLS = 2**16
# Each thread copies its block, so a table is cut in so many, down to blocks of the next size.
_FEWEST_COPIED = 12
_LEAST_CELLS = 2**14
# A smaller share of the total could be lost among the cells that the kernel raises to its floor.
_NEGLIGIBLE = 1e-200


def onto(cells: Array, shape: Shape, operation: np.ufunc = np.add) -> Array:
    """Reduce over the axes on which `shape` is 1."""
    axes = tuple(axis for axis, length in enumerate(shape) if length == 1)
    return operation.reduce(cells, axes, keepdims=True)


def blocks(table: Array, cells: int = BLOCK_CELLS) -> list[slice]:
    """Cut the first axis into runs of about so many cells."""
    rows = len(table)
    count = min(-(-table.size // cells), rows)
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def copied_blocks(table: Array) -> list[slice]:
    return blocks(table, min(max(table.size // _FEWEST_COPIED, _LEAST_CELLS), BLOCK_CELLS))


def in_block(array: Array, cut: slice) -> Array:
    """The part of a margin's array that broadcasts against one block."""
    return array[cut] if len(array) > 1 else array


@dataclass(frozen=True)
class Axis:
    name: str
    labels: Any
    """A range, or a pandas index."""
    has_one_order: bool = True
    """Whether sums without labels can only be meant in this order."""


@dataclass(frozen=True)
class Margin:
    axes: tuple[int, ...]
    """In rising order."""
    sums: Array
    """With length 1 on the other axes, so that it broadcasts against the table."""


@dataclass(frozen=True, repr=False)
class Margins(Sequence[str]):
    """All the margins. β has a coordinate for each sum, and this is the sequence of their names."""

    axes: Sequence[Axis]
    parts: Sequence[Margin]

    @cached_property
    def total(self) -> float:
        return float(self.parts[0].sums.sum())

    @cached_property
    def targets(self) -> Array:
        return self.join([part.sums for part in self.parts])

    @cached_property
    def shares(self) -> Array:
        return self.targets / self.total

    @cached_property
    def sizes(self) -> Array:
        """What the error of each share is measured against."""
        return self.shares if self.shares.all() else np.where(self.shares > 0, self.shares, 1)

    @cached_property
    def shapes(self) -> list[Shape]:
        return [part.sums.shape for part in self.parts]

    @cached_property
    def starts(self) -> list[int]:
        """The first coordinate of each margin, and then the number of coordinates."""
        return list(accumulate((part.sums.size for part in self.parts), initial=0))

    @cached_property
    def overlaps(self) -> list[tuple[Margin, Margin]]:
        """The pairs that have an axis in common."""
        pairs = combinations(self.parts, 2)
        return [(first, second) for first, second in pairs if set(first.axes) & set(second.axes)]

    def split(self, vector: Array) -> list[Array]:
        """A view for each margin, in its shape."""
        ends = zip(self.starts, self.starts[1:], self.shapes, strict=False)
        return [vector[start:stop].reshape(shape) for start, stop, shape in ends]

    @staticmethod
    def join(arrays: Sequence[Array]) -> Array:
        return np.concatenate([array.ravel() for array in arrays])

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, index: Any) -> Any:
        coordinate = range(len(self))[index]
        if isinstance(coordinate, range):
            return [self[each] for each in coordinate]
        number = bisect_right(self.starts, coordinate) - 1
        part = self.parts[number]
        return self.place(part.axes, part.sums.shape, coordinate - self.starts[number])

    def __repr__(self) -> str:
        return f"<the names of {len(self):,} sums>"

    def place(self, axes: Sequence[int], shape: Shape, position: int) -> str:
        """The name of one entry of an array of sums."""
        index = np.unravel_index(position, shape)
        return ", ".join(f"{self.axes[a].name}={self.axes[a].labels[index[a]]}" for a in axes)

    def disagreement(self) -> float:
        """The greatest relative gap between two margins, on the sums that they have in common."""
        pairs = combinations(self.parts, 2)
        return max((float(_gaps(*_common(*pair)).max()) for pair in pairs), default=0.0)


def _common(first: Margin, second: Margin) -> tuple[Array, Array]:
    """The sums over the axes that two margins share, according to each."""
    shape = tuple(map(min, first.sums.shape, second.sums.shape))
    return onto(first.sums, shape), onto(second.sums, shape)


def _gaps(first: Array, second: Array) -> Array:
    return np.abs(first - second) / np.maximum(np.maximum(first, second), TINY)


def reconciled(margins: Margins) -> tuple[Margins, tuple[str, ...]]:
    """Margins that agree, with the first one's total, and a note on each adjustment."""
    tables: list[Marginal] = []
    notes: tuple[str, ...] = ()
    if margins.disagreement() > AGREEMENT:
        tables, notes = reconcile([_as_marginal(part, margins.axes) for part in margins.parts])
    shares = [table.shares for table in tables] or [p.sums / p.sums.sum() for p in margins.parts]
    if any(((own > 0) & (own < _NEGLIGIBLE)).any() for own in shares):
        notes += (f"Sums below {_NEGLIGIBLE:g} of the total were taken as 0.",)
        shares = [own * (own >= _NEGLIGIBLE) for own in shares]
    parts = [
        replace(part, sums=own.reshape(part.sums.shape) * margins.total)
        for part, own in zip(margins.parts, shares, strict=True)
    ]
    agreed = replace(margins, parts=parts)
    if tables:
        for pair in agreed.overlaps:
            _require_agreement(agreed, *pair)
    return agreed, notes


def _as_marginal(margin: Margin, axes: Sequence[Axis]) -> Marginal:
    levels = np.ndindex(*(margin.sums.shape[axis] for axis in margin.axes))
    table = dict(zip(levels, margin.sums.ravel().tolist(), strict=True))
    return Marginal([axes[axis].name for axis in margin.axes], table)


def _require_agreement(margins: Margins, first: Margin, second: Margin) -> None:
    ours, theirs = _common(first, second)
    gaps = _gaps(ours, theirs)
    worst = int(gaps.argmax())
    # Each may be as far as `AGREEMENT` from a third, to which both were fitted.
    if gaps.flat[worst] <= 2 * AGREEMENT:
        return
    place = margins.place(sorted(set(first.axes) & set(second.axes)), gaps.shape, worst)
    titles = [" × ".join(margins.axes[axis].name for axis in m.axes) for m in (first, second)]
    raise InfeasibleError(
        f"The margins disagree by more than rounding on the total for {place}: it is "
        f"{ours.flat[worst]:.10g} in {titles[0]}, and {theirs.flat[worst]:.10g} in {titles[1]}.",
        titles,
    )
