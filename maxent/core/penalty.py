"""Penalties on β. A ridge is a noisy target, and a lasso is a target that may lie in a band."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from maxent.linalg import EPS, Array, add_diagonal
from maxent.linalg.factor import cholesky, damped_cholesky

# A step that was aimed at a bound lands within this share of its own size from it.
_LANDING = 4 * EPS


class Box(NamedTuple):
    """Bounds on β. None of them is 0, where an infinite slope says the same."""

    low: Array
    high: Array


@dataclass(frozen=True)
class Penalty:
    """½(β − c)ᵀΣ(β − c) + Σ rise·max(β, 0) + fall·max(−β, 0), within any bounds on β.

    In the primal, the targets have noise of covariance Σ, and a moment may lie from `rise` below
    its target to `fall` above it. An infinite slope is a one-sided bound on the moment, and fixes
    the sign of β. A kink is a value of β at which the slope jumps: 0, or a bound.
    """

    ridge: Array
    """The diagonal of Σ."""
    rise: Array
    fall: Array
    held: Array
    """The coordinates that are kept at 0."""
    coupling: Any = None
    """The rest of Σ, as a sparse array. Σ is positive definite wherever its diagonal is not 0."""
    centre: Array | None = None
    box: Box | None = None
    tilt: Array | None = None
    """A linear term, from `pinning`."""

    @classmethod
    def none(cls, size: int) -> "Penalty":
        zeros = np.zeros(size)
        return cls(zeros, zeros, zeros, np.zeros(size, bool))

    def within(self, low: Array, high: Array) -> "Penalty":
        """With bounds on β, which may be infinite. They do not apply to held coordinates."""
        low = np.where(self.held, -np.inf, low)
        high = np.where(self.held, np.inf, high)
        rise = np.where(high == 0, np.inf, self.rise)
        fall = np.where(low == 0, np.inf, self.fall)
        box = Box(np.where(low == 0, -np.inf, low), np.where(high == 0, np.inf, high))
        return replace(self, rise=rise, fall=fall, box=box if np.isfinite(box).any() else None)

    def holding(self, coordinates: Array) -> "Penalty":
        return replace(self, held=self.held | coordinates)

    def pinning(self, sides: Array) -> "Penalty":
        """Turn bounds into exact targets: the lower where the side is 1, the upper where -1."""
        is_kept = sides == 0
        box = self.box and Box(*np.where(is_kept, self.box, [[-np.inf], [np.inf]]))
        rise = np.where(is_kept, self.rise, 0.0)
        fall = np.where(is_kept, self.fall, 0.0)
        return replace(self, rise=rise, fall=fall, box=box, tilt=self.kink_slope(sides))

    def take(self, index: Array) -> "Penalty":
        """On some coordinates. It has their gradient if the others are at 0, or are uncoupled."""
        return Penalty(
            self.ridge[index],
            self.rise[index],
            self.fall[index],
            self.held[index],
            None if self.coupling is None else self.coupling[index][:, index],
            None if self.centre is None else self.centre[index],
            self.box and Box(self.box.low[index], self.box.high[index]),
            None if self.tilt is None else self.tilt[index],
        )

    @cached_property
    def movable(self) -> Array:
        return ~self.held

    @cached_property
    def _has_held(self) -> bool:
        return bool(np.count_nonzero(self.held))

    # The quadratic part

    @cached_property
    def has_ridge(self) -> bool:
        return bool(np.count_nonzero(self.ridge))

    def shrinkage(self, beta: Array) -> Array:
        """Σ(β − c), which is the gradient of the quadratic part."""
        gap = beta if self.centre is None else beta - self.centre
        return self.ridge * gap if self.coupling is None else self.ridge * gap + self.coupling @ gap

    def quadratic(self, beta: Array) -> tuple[float, Array]:
        """The value and the gradient of that part."""
        shrinkage = self.shrinkage(beta)
        gap = beta if self.centre is None else beta - self.centre
        return 0.5 * float(np.dot(shrinkage, gap)), shrinkage

    def added_to(self, hessian: Array, diagonal: Array | float = 0.0) -> Array:
        """Add Σ, and a further diagonal, to a matrix in place."""
        if self.coupling is not None:
            hessian += self.coupling.toarray()
        return add_diagonal(hessian, self.ridge + diagonal)

    def root(self) -> Any:
        """A sparse R with RᵀR = Σ, and a row for each coordinate that has a ridge."""
        noisy = np.flatnonzero(self.ridge)
        placing = sparse.eye_array(len(self.ridge), format="csr")[noisy]
        if self.coupling is None or not len(noisy):
            return sparse.csr_array(placing * np.sqrt(self.ridge))
        covariance = self.take(noisy).added_to(np.zeros((len(noisy), len(noisy))))
        factor = cholesky(covariance, 0.0) or damped_cholesky(covariance, 0.0)
        return sparse.csr_array(factor.root) @ placing

    # The kinks

    @cached_property
    def _bends_at_zero(self) -> Array:
        return (self.rise + self.fall > 0) & ~self.held

    @cached_property
    def kinked(self) -> Array:
        """The coordinates that have a kink somewhere."""
        if self.box is None:
            return self._bends_at_zero
        return self._bends_at_zero | (np.isfinite(self.box).any(axis=0) & self.movable)

    @cached_property
    def is_smooth(self) -> bool:
        return not np.count_nonzero(self.kinked)

    def at_kink(self, beta: Array) -> Array:
        at_zero = self._bends_at_zero & (beta == 0)
        return at_zero if self.box is None else at_zero | (beta == self.box).any(axis=0)

    def next_kink(self, beta: Array, step: Array) -> Array:
        """The first kink past β in the direction of a step, or infinity."""
        is_up = step > 0
        ends = Box(-np.inf, np.inf) if self.box is None else self.box  # type: ignore[arg-type]
        end = np.where(is_up, ends.high, ends.low)
        meets_zero = self._bends_at_zero & np.where(is_up, beta < 0, beta > 0)
        return np.where(meets_zero & (np.where(is_up, end, -end) > 0), 0.0, end)

    def last_kink(self, sides: Array | float) -> Array:
        """The value past which β meets no kink on its way up (side 1) or down (side −1)."""
        if self.box is None:
            return np.zeros(len(self.ridge))
        bound = np.where(np.greater(sides, 0), self.box.low, self.box.high)
        is_zero = ~np.isfinite(bound) | (self._bends_at_zero & (bound * sides < 0))
        return np.where(is_zero, 0.0, bound)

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
            return gradient * self.movable if self._has_held else gradient
        right = np.where(beta < 0, -self.fall, self.rise)
        left = np.where(beta > 0, self.rise, -self.fall)
        if self.box is not None:
            right[beta >= self.box.high] = np.inf
            left[beta <= self.box.low] = -np.inf
        return (np.minimum(gradient + right, 0) + np.maximum(gradient + left, 0)) * self.movable

    def clip(self, beta: Array) -> Array:
        """The nearest β at which the penalty is finite."""
        if self.is_smooth:
            return beta * self.movable
        is_barred = ((beta > 0) & np.isinf(self.rise)) | ((beta < 0) & np.isinf(self.fall))
        beta = np.where(is_barred | self.held, 0.0, beta)
        return beta if self.box is None else np.clip(beta, *self.box)

    def moved(self, beta: Array, step: Array) -> Array:
        """β + step, exactly on any bound that the step was aimed at or passes."""
        moved = beta + step
        if self.box is None:
            return moved
        reach = _LANDING * (np.abs(beta) + np.abs(step)) * (step != 0)
        moved = np.where((moved <= self.box.low + reach) & (step < 0), self.box.low, moved)
        return np.where((moved >= self.box.high - reach) & (step > 0), self.box.high, moved)

    def stopped(self, beta: Array, step: Array) -> Array:
        """β + step, with each coordinate stopped at the first kink in its way."""
        moved = self.moved(beta, step)
        return np.where(self._bends_at_zero & (beta * moved < 0), 0.0, moved)

    def at_infinity(self, has_declared_targets: bool) -> "Penalty":
        """The slopes far out, which are all that existence depends on.

        A coordinate is held if it cannot run off either way. With outcomes the dual is bounded
        below, so any slope is enough for that.
        """
        if self.is_smooth:
            held = self.held | (self.ridge > 0)
            return Penalty(self.ridge, self.rise, self.fall, held) if self.has_ridge else self
        slopes = np.array([self.rise, self.fall])
        if self.box is not None:
            slopes[np.isfinite(self.box)[::-1]] = np.inf
        if not has_declared_targets:
            slopes[slopes > 0] = np.inf
        held = self.held | (self.ridge > 0) | np.isinf(slopes).all(axis=0)
        return Penalty(self.ridge, slopes[0], slopes[1], held)
