"""Penalties on β. A ridge is a noisy target, and a lasso is a target that may lie in a band."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from maxent.linalg import Array


@dataclass(frozen=True)
class Penalty:
    """Σ ½·ridge·β² + rise·max(β, 0) + fall·max(−β, 0), with the `held` coordinates kept at 0.

    In the primal, a moment may lie from `rise` below its target to `fall` above it. An infinite
    slope is a one-sided bound.
    """

    ridge: Array
    rise: Array
    fall: Array
    held: Array
    tilt: Array | None = None
    """A linear term, from `pinning`."""

    @classmethod
    def none(cls, size: int) -> "Penalty":
        zeros = np.zeros(size)
        return cls(zeros, zeros, zeros, np.zeros(size, bool))

    @cached_property
    def kinked(self) -> Array:
        return (self.rise + self.fall > 0) & ~self.held

    @cached_property
    def is_smooth(self) -> bool:
        return not self.kinked.any()

    @cached_property
    def has_ridge(self) -> bool:
        return bool(self.ridge.any())

    @cached_property
    def movable(self) -> Array:
        return ~self.held

    def holding(self, coordinates: Array) -> "Penalty":
        return replace(self, held=self.held | coordinates)

    def pinning(self, sides: Array) -> "Penalty":
        """Turn bounds into exact targets: the lower where the side is 1, the upper where -1."""
        rise, fall = (np.where(sides == 0, slope, 0.0) for slope in (self.rise, self.fall))
        return replace(self, rise=rise, fall=fall, tilt=self.kink_slope(sides))

    def take(self, index: Array) -> "Penalty":
        tilt = None if self.tilt is None else self.tilt[index]
        return Penalty(
            self.ridge[index], self.rise[index], self.fall[index], self.held[index], tilt
        )

    def kink_value(self, beta: Array) -> float:
        if self.is_smooth:
            return 0.0
        return float(self.kink_slope(np.sign(beta)) @ beta)

    def kink_slope(self, signs: Array) -> Array:
        """The slope of the kinked part on the given side of each zero."""
        return np.where(signs > 0, self.rise, np.where(signs < 0, -self.fall, 0.0))

    def residual(self, beta: Array, gradient: Array) -> Array:
        """The least subgradient, given the gradient of the smooth part: zero at the optimum."""
        if self.is_smooth:
            return gradient * self.movable
        up, down = gradient + self.rise, gradient - self.fall
        at_zero = np.minimum(up, 0) + np.maximum(down, 0)
        return np.where(beta > 0, up, np.where(beta < 0, down, at_zero)) * self.movable

    def clip(self, beta: Array) -> Array:
        """The nearest β at which the penalty is finite."""
        if self.is_smooth:
            return beta * self.movable
        barred = ((beta > 0) & np.isinf(self.rise)) | ((beta < 0) & np.isinf(self.fall))
        return np.where(barred | self.held, 0.0, beta)
