"""The sizes that make tolerances free of units."""

import numpy as np

from maxent.linalg import EPS, Array, Columns


class Scales:
    """The size of each feature, in the units in which the loss holds it.

    Attributes
    ----------
    spread
        Its standard deviation, or failing that its size.
    unit
        What `tol` is a fraction of.
    typical
        A typical nonzero entry.
    offset
        Its distance from zero as the user gave it, which sets its rounding.
    """

    def __init__(self, stacked: Array) -> None:
        self.stacked = stacked
        self.spread, self.unit, self.typical, self.offset = stacked

    @classmethod
    def of(cls, columns: Columns, factor: Array) -> "Scales":
        deviation, distance = columns.deviation, np.abs(columns.mean)
        typical = np.where(columns.far, deviation, columns.typical)
        # An outlier drags the mean, but never as far as it drags the deviation.
        sizes = np.array(
            [deviation, columns.least_deviation, typical, distance * (distance > deviation)]
        )
        sizes *= factor
        if not deviation.all():
            sizes[:3] = np.where(deviation > 0, sizes[:3], sizes[3] + (sizes[3] == 0))
        return cls(sizes)

    def take(self, index: Array) -> "Scales":
        return Scales(self.stacked.take(index, axis=1))

    def tolerance(self, tol: float) -> Array:
        return tol * self.unit + 8 * EPS * self.offset
