"""Find the features that repeat earlier ones."""

import heapq
from typing import Any

import numpy as np
from scipy import sparse

from maxent.distributions.factored.features import Features
from maxent.linalg import EPS, Array

# What elimination leaves of a column that repeats others, as a share of its size.
_LEFT_OVER = 256 * EPS

Column = dict[int, float]


def aliased(features: Features, explain: bool) -> tuple[Array, Any]:
    """Which exact targets repeat earlier ones on the whole product, by sparse elimination.

    With `explain`, also a matrix whose rows give each feature in terms of those that do not.
    """
    index = np.flatnonzero(features.equalities)
    matrix = sparse.csc_array(features.coefficients[:, index])
    sizes = (features.scales.offset + features.scales.typical)[index]
    if 4 * len(index) < matrix.shape[0] <= 4 * matrix.nnz / max(len(index), 1):
        sizes = sizes * matrix.shape[0] ** 0.5
        matrix = sparse.csc_array(np.linalg.qr(matrix.toarray(), mode="r"))
    # A pivot that few columns hold, and none soon, spreads to few others.
    rows = matrix.indices
    last_use = np.zeros(matrix.shape[0])
    last_use[rows] = np.repeat(np.arange(len(index)), np.diff(matrix.indptr))
    crowding = (np.bincount(rows, minlength=len(last_use)) - last_use / (len(index) + 1)).tolist()

    basis = _Echelon(crowding)
    repeats = np.zeros(features.size, bool)
    expansions = [(j, j, 1.0) for j in range(features.size)] if explain else []
    rows = rows.tolist()
    entries = matrix.data.tolist()
    starts = matrix.indptr.tolist()
    for j, size, start, stop in zip(index.tolist(), sizes, starts, starts[1:], strict=False):
        column = dict(zip(rows[start:stop], entries[start:stop], strict=True))
        if explain:
            column[~j] = 1.0  # negative rows keep account of the columns that were mixed in
        if not basis.extend(column, _LEFT_OVER * float(size)):
            repeats[j] = True
            expansions += [(j, ~row, -share) for row, share in column.items() if row < 0]
    if not explain:
        return repeats, None
    row, source, share = zip(*expansions, strict=True)
    return repeats, sparse.csr_array((share, (row, source)), (features.size,) * 2)


class _Echelon:
    """Independent sparse columns, each of which is 0 at the pivots of those before it."""

    def __init__(self, crowding: list[float]) -> None:
        self._crowding = crowding
        self._columns: list[tuple[int, Column, float]] = []
        self._numbers: dict[int, int] = {}

    def extend(self, column: Column, noise: float) -> bool:
        """Reduce the column in place, and keep it if more than its rounding is left."""
        numbers = self._numbers
        pending = sorted(numbers[row] for row in column if row in numbers)
        while pending:
            pivot, other, other_noise = self._columns[heapq.heappop(pending)]
            if not (share := column.pop(pivot, 0.0)):
                continue
            noise = max(noise, abs(share) * other_noise)
            for row, entry in other.items():
                if row not in column and row in numbers:
                    heapq.heappush(pending, numbers[row])
                if left := column.get(row, 0.0) - share * entry:
                    column[row] = left
                else:
                    column.pop(row, None)
        top = max((abs(entry) for row, entry in column.items() if row >= 0), default=0.0)
        if top <= noise:
            return False
        large = (row for row, entry in column.items() if row >= 0 and abs(entry) >= top / 2)
        pivot = min(large, key=self._crowding.__getitem__)
        size = column.pop(pivot)
        numbers[pivot] = len(self._columns)
        scaled = {row: entry / size for row, entry in column.items()}
        self._columns.append((pivot, scaled, noise / abs(size)))
        return True
