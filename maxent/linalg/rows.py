"""Rows that lie in one part in memory, or in many elsewhere, and the passes over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from scipy import sparse

from maxent.linalg.matrix import Array, Matrix, as_dense, spread_sample
from maxent.linalg.threads import add
from maxent.linalg.views import View, gather, wrap

# A sample of rows from elsewhere holds at most this many entries, which is 32 MB.
_MOST_FETCHED_ENTRIES = 1 << 22

Part = TypeVar("Part")
Other = TypeVar("Other")


class Portable(Protocol):
    """A part from which `Rows.top` and `Rows.sample` can bring rows together."""

    def __len__(self) -> int: ...

    @property
    def row_entries(self) -> float: ...

    def copy(self, index: Array) -> Self:
        """Some rows, in storage of their own."""

    def join(self, other: Self) -> Self:
        """These rows, and then the other's."""


def count_rows(part: Any) -> int:
    return part.shape[0] if hasattr(part, "shape") else len(part)


class Rows(ABC, Generic[Part]):
    """Rows in parts. A part is an array, a matrix, a frame or any object with a length.

    A kernel is a function of one whole part, which it must not change. An argument that is itself
    `Rows`, cut in the same way, arrives as the matching part.
    """

    local: Part | None = None
    """The only part, if the rows are in memory."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def reduce(
        self,
        kernel: Callable[..., Any],
        *arguments: Any,
        combine: Callable[[Any, Any], Any] = add,
        is_bulky: bool = False,
    ) -> Any:
        """One pass: combine, in order, the kernel's results on the parts that have rows.

        Results of None are passed over. Bulky ones are combined where they are made.
        """

    @abstractmethod
    def map(
        self, kernel: Callable[..., Other], *arguments: Any, is_filter: bool = False
    ) -> "Rows[Other]":
        """The kernel's result on each part, which has as many rows unless it is a filter."""

    def held(self, row_entries: float, *others: "Rows[Any]") -> AbstractContextManager[None]:
        """Keep these parts and the others at hand between passes, if there is room for them.

        Together they have `row_entries` numbers for each row.
        """
        return nullcontext()

    def top(self, priority: Callable[[Part], Array], count: int) -> Part | None:
        """A copy of the rows of highest priority, in order, or None if every priority is −∞."""
        return self._top(priority, count, is_bulky=True)

    def _top(self, priority: Callable[[Part], Array], count: int, is_bulky: bool) -> Part | None:
        combine = partial(_best_of_both, count)
        found = self.reduce(_best_of_part, priority, count, combine=combine, is_bulky=is_bulky)
        return None if found is None else found[0]

    def sample(self, count: int) -> Part:
        """A copy of about `count` evenly spread rows, or fewer if they would be large."""
        priority = partial(_spread_priority, count, len(self))
        # Rounding up in each part overshoots a little, and trimming that would copy the sample.
        found = self._top(priority, count + count // 4, is_bulky=False)
        assert found is not None
        return found


class InMemory(Rows[Part]):
    """Rows in one part: an array, a memory map or a frame."""

    local: Part

    def __init__(self, part: Part) -> None:
        self.local = part

    def __len__(self) -> int:
        return count_rows(self.local)

    def reduce(
        self,
        kernel: Callable[..., Any],
        *arguments: Any,
        combine: Callable[[Any, Any], Any] = add,
        is_bulky: bool = False,
    ) -> Any:
        return kernel(self.local, *_parts_of(arguments))

    def map(
        self, kernel: Callable[..., Other], *arguments: Any, is_filter: bool = False
    ) -> "InMemory[Other]":
        return InMemory(kernel(self.local, *_parts_of(arguments)))

    def sample(self, count: int) -> Part:
        part: Any = self.local
        return part.copy(spread_sample(len(part), min(count, len(part))))


def _parts_of(arguments: tuple[Any, ...]) -> list[Any]:
    return [value.local if type(value) is InMemory else value for value in arguments]


def as_rows(values: Part | Rows[Part]) -> Rows[Part]:
    return values if isinstance(values, Rows) else InMemory(values)


def in_memory(rows: Rows[Part]) -> Part:
    """The only part, for the work that is offered on rows in memory alone."""
    if not isinstance(rows, InMemory):
        raise TypeError("This step needs all the rows in memory.")
    return rows.local


def unwrapped(rows: Rows[Any]) -> Any:
    """Undo `as_rows`. Either form can be an argument of a kernel."""
    return rows if rows.local is None else rows.local


def taken(index: Rows[Array] | None, values: Rows[Array]) -> Rows[Array]:
    """The values at these positions in each part. None stands for all of them."""
    return values if index is None else index.map(_at, values)


def _at(index: Array, values: Array) -> Array:
    return values[index]


def placed(like: Array, index: Array | None, values: Array, fill: float = 0.0) -> Array:
    """Undo `taken` in one part."""
    if index is None:
        return values
    whole = np.full(len(like), fill)
    whole[index] = values
    return whole


def _as_dict(_: Any, keys: list[Any], *parts: Any) -> dict[Any, Any]:
    return dict(zip(keys, parts, strict=True))


def by_key(like: Rows[Any], values: Mapping[Any, Any]) -> Rows[dict[Any, Any]]:
    """A dict of `Rows` as `Rows` of dicts, to be an argument of a kernel."""
    return like.map(_as_dict, list(values), *values.values())


_Ranked = tuple[Any, Array]
"""A portable part, and the priority of each of its rows."""


def _highest(priorities: Array, count: int) -> Array:
    index = np.flatnonzero(priorities > -np.inf)
    if len(index) <= count:
        return index
    return np.sort(index[np.argpartition(-priorities[index], count)[:count]])


def _best_of_part(part: Portable, priority: Callable[[Any], Array], count: int) -> _Ranked | None:
    priorities = priority(part)
    index = _highest(priorities, count)
    return (part.copy(index), priorities[index]) if len(index) else None


def _best_of_both(count: int, first: _Ranked, second: _Ranked) -> _Ranked:
    part = first[0].join(second[0])
    priorities = np.concatenate([first[1], second[1]])
    if len(priorities) <= count:
        return part, priorities
    index = _highest(priorities, count)
    return part.copy(index), priorities[index]


def _spread_priority(count: int, population: int, part: Portable) -> Array:
    rows = len(part)
    affordable = _MOST_FETCHED_ENTRIES / part.row_entries
    share = min(min(count, affordable) / population, 1)
    index = spread_sample(rows, int(np.ceil(share * rows)))
    priorities = np.full(rows, -np.inf)
    priorities[index] = np.random.default_rng(rows).random(len(index))
    return priorities


def copy_rows(matrix: Matrix, index: Array) -> Matrix:
    """Some rows as one plain array, dense or sparse."""
    stored = gather(View(matrix, index)).stored()
    return wrap(sparse.csr_array(stored) if matrix.is_sparse else as_dense(stored))


def join_rows(first: Matrix, second: Matrix) -> Matrix:
    stored = [first.load().stored(), second.load().stored()]
    if first.is_sparse or second.is_sparse:
        return wrap(sparse.vstack([sparse.csr_array(rows) for rows in stored]))
    return wrap(np.vstack(stored))


@dataclass(frozen=True, slots=True)
class Weighted:
    """A matrix, and a positive weight for each of its rows."""

    matrix: Matrix
    weights: Array

    def __len__(self) -> int:
        return self.matrix.shape[0]

    @property
    def row_entries(self) -> float:
        return self.matrix.row_entries + 1

    def copy(self, index: Array) -> "Weighted":
        return Weighted(copy_rows(self.matrix, index), self.weights[index])

    def join(self, other: "Weighted") -> "Weighted":
        weights = np.concatenate([self.weights, other.weights])
        return Weighted(join_rows(self.matrix, other.matrix), weights)
