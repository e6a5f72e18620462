"""The mean of a feature over weighted points."""

from typing import Any

import numpy as np

from maxent.data.numbers import reject_non_finite
from maxent.distributions.numeric import with_names
from maxent.distributions.pairing import require_one_order
from maxent.distributions.points import Points
from maxent.linalg import Array, View, column_sums, wrap


def expectation(points: Points, weights: Array, f: Any, given: Any, vectorized: bool) -> Any:
    """E[f], or E[f | given], under these weights."""
    values, names = points.evaluate(f, "f", vectorized)
    if given is not None:
        require_one_order([("f", f), ("The event", given)], points)
        weights = weights * points.event(given, "The event", vectorized)
    columns = values.reshape(len(weights), -1)
    means = weighted_mean(columns, weights, points, "f")
    return with_names(means.reshape(values.shape[1:])[()], names)


def weighted_mean(values: Any, weights: Array, points: Points, name: str) -> Array:
    """The mean of each column. Values may be undefined where the weight is zero."""
    if not weights.any():
        raise ValueError(f"The event has no mass, so the mean of {name} given it is undefined.")
    matrix = wrap(values)
    rows = np.flatnonzero(weights)
    used = matrix if len(rows) == len(weights) else View(matrix, rows)
    shares = weights[rows] / weights[rows].sum()
    # A second pass about the first estimate makes the mean of a constant exact.
    with np.errstate(all="ignore"):
        mean = column_sums(used, shares)
        if not np.isfinite(mean).all():
            reject_non_finite(used, lambda row, _: f"{name} at {points.describe(rows[row])}")
        return mean if used.is_sparse else mean + column_sums(View(used, shift=mean), shares)
