"""Find features that are combinations of earlier ones, at points of very different sizes."""

import numpy as np

from maxent.linalg import EPS, TINY, Array, triangle
from maxent.linalg.factor import cholesky

# A pivot below this is rounding. High powers of x far from zero come close to it.
_DEPENDENT = 64 * EPS
# Long sums of equal terms can lift a zero pivot as far as this, so such a one is computed again.
_SUSPECT = 1e-9
# Rows whose Gram matrix has pivots this large are independent, however the points are weighted.
_CLEAR_PIVOT = 1e-3


def dependent_rows(values: Array) -> Array:
    """Which rows are a constant plus a combination of the rows before them."""
    rows = np.concatenate([np.ones((1, values.shape[1])), values])
    if cholesky(rows @ rows.T, _CLEAR_PIVOT) is not None:
        return np.zeros(len(values), bool)
    # Every point gets an equal say, however large the features are there.
    rows /= np.maximum(np.abs(rows).mean(axis=1), TINY)[:, None]
    rows /= np.abs(rows).max(axis=0)
    rows /= np.maximum(np.linalg.norm(rows, axis=1), TINY)[:, None]
    is_dependent = np.zeros(len(rows), bool)
    while (first := _first_dependent(rows[~is_dependent])) is not None:
        is_dependent[np.flatnonzero(~is_dependent)[first]] = True
    return is_dependent[1:]


def _first_dependent(rows: Array) -> int | None:
    root = triangle(rows.T)
    # There is no pivot for a row past the number of points.
    pivots = np.append(np.abs(root.diagonal()), 0)[: len(rows)]
    for row in np.flatnonzero(pivots < _SUSPECT).tolist():
        if pivots[row] < _DEPENDENT:
            return row
        slopes = np.linalg.solve(root[:row, :row], root[:row, row])
        left = rows[row] - slopes @ rows[:row]
        if abs(triangle(np.vstack([rows[:row], left]).T)[-1, -1]) < _DEPENDENT:
            return row
    return None
