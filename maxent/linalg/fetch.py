"""Copy a few of the rows: to the client, if they lie in chunks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from maxent.linalg.lazy import in_chunks, is_lazy, over_chunks
from maxent.linalg.matrix import Array, Matrix, as_dense, spread_sample
from maxent.linalg.views import View, gather, wrap

_MOST_ENTRIES = 1 << 22

Rows = Sequence[Any]
"""A matrix, and then arrays with its rows along their last axis, or None."""


def _best(priority: Array, most: int) -> Array:
    rows = np.flatnonzero(priority > -np.inf)
    return (
        rows if len(rows) <= most else np.sort(rows[np.argpartition(-priority[rows], most)[:most]])
    )


def _taken(rows: Rows, index: Array, is_sparse: bool) -> Rows:
    stored = gather(View(rows[0], index)).stored()
    matrix = wrap(sparse.csr_array(stored) if is_sparse else as_dense(stored))
    return [matrix, *(None if values is None else values[..., index] for values in rows[1:])]


def joined(first: Rows, second: Rows) -> Rows:
    stack = sparse.vstack if first[0].is_sparse else np.vstack
    pairs = zip(first[1:], second[1:], strict=True)
    return [
        wrap(stack([first[0].stored(), second[0].stored()])),
        *(None if a is None else np.concatenate([a, b], axis=-1) for a, b in pairs),
    ]


def fetch(rows: Rows, priority: Any, most: int, is_bulky: bool = True) -> Rows | None:
    """The rows of highest priority, in order, or None if every priority is −∞."""
    is_sparse = rows[0].is_sparse

    def best(rows: Rows) -> Rows | None:
        return _taken(rows, index, is_sparse) if len(index := _best(rows[-1], most)) else None

    def combine(first: Rows, second: Rows) -> Rows | None:
        both = joined(first, second)
        return both if len(both[-1]) <= most else best(both)

    found = over_chunks(best, [*rows, priority], combine=combine, is_bulky=is_bulky)
    return None if found is None else found[:-1]


def _spread_priority(share: float, matrix: Matrix) -> Array:
    priority = np.full(count := matrix.shape[0], -np.inf)
    if count:
        index = spread_sample(count, int(np.ceil(share * count)))
        priority[index] = np.random.default_rng(count).random(len(index))
    return priority


def sample_rows(rows: Rows, count: int) -> Rows:
    """A copy of about `count` evenly spread rows. From chunks, it has a bounded size."""
    matrix = rows[0]
    if not is_lazy(matrix):
        return _taken(rows, spread_sample(matrix.shape[0], count), matrix.is_sparse)
    count = max(min(count, int(_MOST_ENTRIES / (matrix.row_entries + len(rows)))), 1)
    priority = in_chunks(partial(_spread_priority, min(count / matrix.shape[0], 1)), matrix)
    # Rounding up in each chunk overshoots a little, and trimming that would copy the sample.
    found = fetch(rows, priority, count + count // 4, is_bulky=False)
    assert found is not None
    return found
