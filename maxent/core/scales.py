"""The sizes that make tolerances free of units."""

from typing import NamedTuple

import numpy as np

from maxent.linalg import EPS, Array, Columns

# A mean is a long sum, so it is good only to a few units in its last place.
_MEAN_ROUNDING = 8 * EPS


class Scales(NamedTuple):
    """The size of each feature, in the units in which the objective holds it."""

    spread: Array
    """Its standard deviation, or failing that its size."""
    unit: Array
    """What `tol` is a fraction of."""
    typical: Array
    """A typical nonzero entry."""
    offset: Array
    """Its distance from zero as the user gave it, which sets its rounding."""

    @classmethod
    def of(cls, columns: Columns, factor: Array) -> "Scales":
        deviation = columns.deviation
        distance = np.abs(columns.mean)
        typical = np.where(columns.far, deviation, columns.typical)
        # An outlier drags the mean, but never as far as it drags the deviation.
        offset = distance * (distance > deviation) * factor
        sizes = np.array([deviation, columns.least_deviation, typical]) * factor
        if not deviation.all():
            sizes = np.where(deviation > 0, sizes, offset + (offset == 0))
        return cls(sizes[0], sizes[1], sizes[2], offset)

    @classmethod
    def ones(cls, size: int) -> "Scales":
        return cls(*np.ones((4, size)))

    def take(self, index: Array) -> "Scales":
        return Scales(*(sizes[index] for sizes in self))

    def with_intercept(self) -> "Scales":
        stacked = np.ones((4, len(self.spread) + 1))
        stacked[:, 1:] = self
        return Scales(*stacked)

    def tolerance(self, tol: float) -> Array:
        return tol * self.unit + _MEAN_ROUNDING * self.offset
