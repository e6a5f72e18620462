"""The weights of a table's rows."""

from typing import Any

import numpy as np

from maxent.matrices import Array
from maxent.tables import frames
from maxent.tables.numbers import as_weights


def read_weights(weights: Any, rows: Any, what: str) -> Array:
    """From a column name, an array, or None for equal weights."""
    if not len(rows):
        raise ValueError("There are no rows to fit.")
    if weights is None:
        return np.ones(len(rows))
    if frames.is_frame(rows) and np.isscalar(weights):
        weights = frames.column(rows, weights)
    return as_weights(weights, len(rows), what, frames.index_of(rows))
