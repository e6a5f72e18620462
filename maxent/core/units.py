"""The way between the user's units and the well-conditioned ones in which a fit works."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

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
            return flat[..., None, :]
        return self.contrast @ flat.reshape(*flat.shape[:-1], self.width, -1)

    def coefficients(self, beta: Array) -> Array:
        """β, a direction in β or a stack of them, in the user's units."""
        coefficients = self._by_class(beta) * self.factor
        if self.has_intercept:
            coefficients[..., 0] -= coefficients @ self.shift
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
        rise = rise * self.factor
        fall = fall * self.factor
        if self.reach is not np.inf:
            rise[rise > self.reach] = np.inf
            fall[fall > self.reach] = np.inf
        held = np.isinf(np.minimum(rise, fall)) | self.constant
        return Penalty(self.tiled(ridge), self.tiled(rise), self.tiled(fall), self.tiled(held))

    def regularisation(
        self,
        l2: Array | float,
        l1: Array | float,
        total_weight: float,
        centre: Array | None = None,
        bounds: tuple[Array, Array] | None = None,
    ) -> Penalty:
        """Σ l2·(b − centre)² + l1·|b| beside a log-likelihood of this weight, within bounds on b.

        Each argument is by column, and leaves out the intercept, which is free. A centre or a
        bound needs coefficients that are no contrasts.
        """
        sigma = self._with_intercept(np.sqrt(l2) * (2 / total_weight) ** 0.5)
        slope = self._with_intercept(l1 / total_weight)
        penalty = self.penalty(sigma, slope, slope)
        if centre is None and bounds is None:
            return penalty
        assert self.width == 1
        # A column that only repeats the intercept still has to go where these send it.
        is_sent = np.zeros(len(self.factor), bool)
        if centre is not None:
            is_sent = (self._with_intercept(centre) != 0) & (penalty.ridge > 0)
            penalty = replace(penalty, centre=self._with_intercept(centre) / self.factor)
        low, high = (-np.inf, np.inf) if bounds is None else bounds
        low = self._with_intercept(low, -np.inf) / self.factor
        high = self._with_intercept(high, np.inf) / self.factor
        is_sent |= (low > 0) | (high < 0)
        return replace(penalty, held=penalty.held & ~is_sent).within(low, high)

    def _with_intercept(self, by_column: Array | float, intercept: float = 0.0) -> Array:
        values = np.empty(len(self.factor))
        values[self.has_intercept :] = by_column
        values[: int(self.has_intercept)] = intercept
        return values

    def loosening(
        self, lower: Array | float, upper: Array | float, sigma: Array, correlation: Any = None
    ) -> Penalty:
        """The penalty that lets each mean lie between bounds, or miss a target by its noise.

        `correlation` is that of the noise, as a sparse or dense array. Its diagonal is ignored.
        """
        assert self.anchor is not None
        penalty = self.penalty(sigma, self.anchor - lower, upper - self.anchor)
        if correlation is None:
            return penalty
        deviations = sparse.diags_array(np.sqrt(penalty.ridge))
        upper_half = deviations @ sparse.triu(sparse.coo_array(correlation), 1) @ deviations
        return replace(penalty, coupling=sparse.csr_array(upper_half + upper_half.T))
