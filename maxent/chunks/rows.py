"""Rows whose parts lie in the chunks of a Dask collection."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from maxent.chunks.tasks import Node, holding, reduced
from maxent.linalg.rows import Other, Part, Rows, count_rows
from maxent.linalg.threads import add

_ENTRY_BYTES = 8


def _unless_empty(kernel: Callable[..., Any], part: Any, *arguments: Any) -> Any:
    return kernel(part, *arguments) if count_rows(part) else None


def node_of(value: Any) -> Any:
    return value.node if isinstance(value, Chunks) else value


class Chunks(Rows[Part]):
    """A part for each chunk. `like` is the number of rows, or other rows that are as many."""

    def __init__(self, node: Node, like: Rows[Any] | int | None = None) -> None:
        self.node = node
        self._like = like

    def __len__(self) -> int:
        if self._like is None:
            self._like = self.reduce(count_rows) or 0
        return self._like if isinstance(self._like, int) else len(self._like)

    def reduce(
        self,
        kernel: Callable[..., Any],
        *arguments: Any,
        combine: Callable[[Any, Any], Any] = add,
        is_bulky: bool = False,
    ) -> Any:
        node = Node(_unless_empty, (kernel, self.node, *map(node_of, arguments)))
        return reduced(node, combine, is_bulky)

    def map(
        self, kernel: Callable[..., Other], *arguments: Any, is_filter: bool = False
    ) -> "Chunks[Other]":
        node = Node(kernel, (self.node, *map(node_of, arguments)))
        return Chunks(node, None if is_filter else self)

    def held(self, row_entries: float, *others: Rows[Any]) -> AbstractContextManager[None]:
        nodes = [node_of(rows) for rows in (self, *others)]
        return holding(nodes, len(self), _ENTRY_BYTES * row_entries)
