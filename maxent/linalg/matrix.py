"""What the solver asks of a matrix."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

from maxent.typing import Array as Array

Index: TypeAlias = slice | Array

EPS = float(np.finfo(float).eps)
# Keeps a divisor from being 0, with room to divide by it.
TINY = 1e-300

# 4 MB of float64: a block is still in cache when the second product of a pass reads it, and
# the threads seldom wait for the GIL.
BLOCK_ENTRIES = 1 << 19
# A block has at least so many rows for each score, since each returns a row of sums.
_ROWS_PER_SCORE = 8
# For a small sample, seeding a generator would take most of the time.
_DRAWS = np.random.default_rng(0).random(1 << 12)


class Matrix(Protocol):
    """n rows by d columns. Stacks of vectors are laid out (c, n) or (c, d)."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def row_entries(self) -> float:
        """The mean number of entries stored in a row."""

    @property
    def is_sparse(self) -> bool: ...

    def take(self, rows: Index) -> "Matrix":
        """Some rows. A slice costs no copy."""

    def load(self) -> "Loaded":
        """The matrix in float64, ready for products. It may copy, so call it on blocks."""


class Loaded(Protocol):
    """A block of rows that is ready for products."""

    def matvec(self, coefficients: Array) -> Array:
        """(c, d) coefficients to (c, n) scores."""

    def rmatvec(self, weights: Array) -> Array:
        """(c, n) row weights to (c, d) column sums."""

    def gram(self, weights: Array, rough: bool = False) -> Array:
        """(c, n) row weights to (c, d, d) sums of products; `rough` allows single precision."""

    def entrywise(self, function: Callable[[Array], Array]) -> "Loaded":
        """Apply a function that maps 0 to 0."""

    def stored(self) -> Any:
        """The entries, as a NumPy array or a SciPy CSR array."""


def row_blocks(matrix: Matrix, per_row: int = 1, together: int = 1, sums: int = 1) -> list[slice]:
    """Cut a matrix into equal blocks, as slices that count groups of `together` rows.

    Each row brings `per_row` scores, and each block returns `sums` figures per column, which
    must stay small beside the work of making them.
    """
    n, d = matrix.shape
    groups = n // together
    entries = max(BLOCK_ENTRIES, d * max(sums, _ROWS_PER_SCORE * per_row))
    count = int(n * (matrix.row_entries + 3 * per_row) / entries + 0.5)
    if count <= 1:
        return [slice(0, groups)]
    count = min(count + count % 2, groups)
    return [slice(groups * i // count, groups * (i + 1) // count) for i in range(count)]


def as_dense(stored: Any) -> Array:
    """A few rows of either storage as a NumPy array."""
    return stored if isinstance(stored, np.ndarray) else stored.toarray()


def constant(value: float, count: int) -> Array:
    """A read-only vector that takes no memory, made in a fifth of `np.broadcast_to`'s time."""
    return np.ndarray(count, float, np.float64(value), strides=0)


def spread_sample(population: int, count: int) -> Array:
    """One random index from each of `count` equal stretches: safe on sorted and periodic rows."""
    edges = np.arange(count + 1) * population // count
    draws = _DRAWS[:count] if count <= len(_DRAWS) else np.random.default_rng(0).random(count)
    return edges[:-1] + (draws * (edges[1:] - edges[:-1])).astype(int)


def triangle(rows: Array) -> Array:
    """The R of a QR factorisation: RᵀR = rowsᵀ·rows, with no loss of digits by squaring."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def stack_triangles(upper: Array, lower: Array) -> Array:
    """The `triangle` of two sets of rows together, from that of each."""
    return triangle(np.vstack([upper, lower]))


def add_diagonal(matrix: Array, diagonal: Array) -> Array:
    """Add to the diagonal in place."""
    entries = matrix.ravel("K") if matrix.flags.forc else matrix.flat
    entries[:: len(matrix) + 1] += diagonal
    return matrix


def largest(values: Array) -> float:
    """The greatest magnitude, or NaN if there is one."""
    # On a few entries, finding the place takes a third of the time of a reduction.
    sizes = np.abs(values)
    return float(sizes.item(sizes.argmax())) if sizes.size else 0.0
