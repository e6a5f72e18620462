"""The way between the user's units and the well-conditioned ones in which a fit works."""

from dataclasses import dataclass, replace

import numpy as np

from maxent.core.penalty import Penalty
from maxent.linalg import Array

# A stiffer ridge holds its coordinate at 0 no better, and its products could overflow.
_STIFFEST_RIDGE = 1e250


@dataclass(frozen=True)
class Units:
    """The objective holds each of d columns as (x − shift)·factor.

    β is a flattened (c, d) array. In the user's units it is an array with a row for each row of
    `contrast`, or with one row if there is none.
    """

    shift: Array
    factor: Array
    anchor: Array | None = None
    """The declared α in the user's units or, between bounds, the value that stands for it."""
    reach: Array | float = np.inf
    """No feature lies this far from the anchor, so a bound past it is no bound."""
    has_intercept: bool = False
    """Whether the first column is the constant, whose coefficient takes up the shifts."""
    contrast: Array | None = None
    """How the c rows of β mix into those of the classes."""
    constant: Array | bool = False
    """The columns that only repeat the intercept, and so are held at 0."""

    @classmethod
    def plain(cls, size: int) -> "Units":
        return cls(np.zeros(size), np.ones(size))

    @property
    def width(self) -> int:
        return 1 if self.contrast is None else self.contrast.shape[1]

    def tiled(self, by_column: Array) -> Array:
        """A value for each coordinate of β, from one for each column."""
        return by_column if self.contrast is None else np.tile(by_column, self.width)

    def take(self, columns: Array) -> "Units":
        """For a model of some columns, which is never reported."""
        shift = self.shift[columns]
        factor = self.factor[columns]
        return replace(self, shift=shift, factor=factor, anchor=None, reach=np.inf, constant=False)

    def _by_class(self, flat: Array) -> Array:
        if self.contrast is None:
            return flat[None]
        return self.contrast @ flat.reshape(self.width, -1)

    def coefficients(self, beta: Array) -> Array:
        """β, or a direction in β, in the user's units."""
        coefficients = self._by_class(beta) * self.factor
        if self.has_intercept:
            coefficients[:, 0] -= coefficients @ self.shift
        return coefficients

    def sums(self, gradient: Array) -> Array:
        """A gradient in the user's units, laid out like `coefficients`."""
        return self.unscaled(self._by_class(gradient))

    def unscaled(self, sums: Array) -> Array:
        """Rows of weighted sums of the columns, in the user's units.

        Without an intercept, a column is shifted only if the weights of each sum cancel.
        """
        sums = sums / self.factor
        return sums + sums[:, :1] * self.shift if self.has_intercept else sums

    def means(self, means: Array) -> Array:
        """Rows of the features' means, in the user's units."""
        return self.unscaled(means) if self.has_intercept else means / self.factor + self.shift

    def scaled(self, means: Array) -> Array:
        """The inverse of `means`."""
        mass = means[..., :1] if self.has_intercept else 1
        return (means - mass * self.shift) * self.factor

    def penalty(self, sigma: Array, rise: Array, fall: Array) -> Penalty:
        """The penalty ½σ²b² + rise·max(b, 0) + fall·max(−b, 0) on each column's coefficients."""
        ridge = np.minimum((sigma * self.factor) ** 2, _STIFFEST_RIDGE)
        slopes = np.array([rise, fall]) * self.factor
        slopes[slopes > self.reach] = np.inf
        held = np.isinf(slopes).all(axis=0) | self.constant
        return Penalty(*map(self.tiled, (ridge, slopes[0], slopes[1], held)))

    def regularisation(self, l2: Array | float, l1: float, total_weight: float) -> Penalty:
        """Σ l2·b² + l1·Σ|b| beside a log-likelihood of this weight, with the intercepts free."""
        sigma = np.zeros(len(self.factor))
        sigma[self.has_intercept :] = np.sqrt(l2) * (2 / total_weight) ** 0.5
        slope = np.zeros(len(self.factor))
        slope[self.has_intercept :] = l1 / total_weight
        return self.penalty(sigma, slope, slope)

    def loosening(self, lower: Array | float, upper: Array | float, sigma: Array) -> Penalty:
        """The penalty that lets each mean lie between bounds, or miss a target by its noise."""
        assert self.anchor is not None
        return self.penalty(sigma, self.anchor - lower, upper - self.anchor)
