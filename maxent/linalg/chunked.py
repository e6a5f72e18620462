"""Rows whose parts lie in the chunks of a Dask collection."""

from collections.abc import Callable
from typing import Any

from maxent.linalg.chunks import Node, reduced
from maxent.linalg.lazy import Lazy, LazyMatrix, in_chunks, is_lazy
from maxent.linalg.matrix import Matrix
from maxent.linalg.rows import InMemory, Other, Part, Rows
from maxent.linalg.threads import add


def _unless_empty(kernel: Callable[..., Any], part: Any, *arguments: Any) -> Any:
    return kernel(part, *arguments) if len(part) else None


def _itself(part: Part) -> Part:
    return part


class Chunks(Rows[Part]):
    """A part for each chunk."""

    def __init__(self, parts: Lazy) -> None:
        self._parts = parts
        self._count: int | None = None

    def __len__(self) -> int:
        if self._count is None:
            is_known = self._parts._like is not None
            self._count = len(self._parts) if is_known else self.reduce(len) or 0
        return self._count

    def reduce(
        self,
        kernel: Callable[..., Any],
        *arguments: Any,
        combine: Callable[[Any, Any], Any] = add,
        is_bulky: bool = False,
    ) -> Any:
        node = Node(_unless_empty, (kernel, self._parts.node, *arguments))
        return reduced(node, combine, is_bulky)

    def map(
        self, kernel: Callable[..., Other], *arguments: Any, is_filter: bool = False
    ) -> "Chunks[Other]":
        given = (value.values() if isinstance(value, Chunks) else value for value in arguments)
        return Chunks(in_chunks(kernel, self._parts, *given, like=None if is_filter else self))

    def values(self) -> Any:
        return self._parts


def rows_of(part: Part, like: Any) -> Rows[Part]:
    """The rows of a dataclass of arrays or of stand-ins. `like` is one of those."""
    if is_lazy(like):
        return Chunks(in_chunks(_itself, part, like=like))
    return InMemory(part)


def matrix_of(rows: Rows[Matrix], sample: Callable[[], Matrix]) -> Matrix:
    """Matrices in parts as one matrix, or as a stand-in with the columns of a sample."""
    if rows.local is not None:
        return rows.local
    like = sample()
    return LazyMatrix(rows.values(), like.shape[1], like.row_entries, like.is_sparse)
