"""The penalised dual, and the optimality conditions that end a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from maxent.core.objective import Objective, Safeguard
from maxent.core.options import TOL
from maxent.core.penalty import Penalty
from maxent.linalg import EPS, Array, largest
from maxent.progress import tick

# The error of a score: this much for each of its terms, and as if this many more were added.
_TERM_ROUNDING = 4 * EPS
_CONSTANT_TERMS = 8
# Rounding excuses no residual above this many standard deviations.
_MOST_EXCUSED = 1e-6


class Point(NamedTuple):
    """The dual at one β."""

    beta: Array
    loss: float
    """The objective's value."""
    value: float
    """With the penalty."""
    gradient: Array
    """Of the objective and the ridge."""
    residual: Array
    excess: float
    """The largest residual, as a multiple of its tolerance."""


@dataclass(frozen=True)
class Problem:
    """An objective and a penalty, in the objective's units."""

    objective: Objective
    penalty: Penalty
    tol: float = TOL
    safeguard: Safeguard = "auto"
    names: Sequence[str] = ()
    """One for each column, for the report and for errors."""
    strictness: Array | float = 1.0
    """What the tolerance of each coordinate is multiplied by."""
    residuals_suffice: bool = False
    """Whether small residuals end the steps, even though β is still on the move."""
    follows: Array | None = None
    """Marks each coordinate whose feature is nearly the one before it, as with hinges at
    neighbouring knots. It affects only speed."""

    @cached_property
    def tolerance(self) -> Array:
        tolerance = self.objective.scales.tolerance(self.tol) * self.strictness
        if self.penalty.centre is None:
            return tolerance
        # Near its centre β moves in whole roundings, which a stiff ridge magnifies.
        return tolerance + _TERM_ROUNDING * self.penalty.ridge * np.abs(self.penalty.centre)

    @cached_property
    def far_penalty(self) -> Penalty:
        """What the penalty comes to far out, where existence is decided."""
        return self.penalty.at_infinity(self.objective.has_declared_targets)

    def holding(self, coordinates: Array) -> "Problem":
        """The problem with these coordinates kept at 0."""
        return replace(self, penalty=self.penalty.holding(coordinates))

    def restricted(self, wanted: Array) -> tuple["Problem", Array] | None:
        """A cheaper problem with most other coordinates at 0, and the coordinates that it has."""
        if self.penalty.coupling is not None and self.penalty.centre is not None:
            return None
        restricted = self.objective.restricted(wanted)
        if restricted is None:
            return None
        objective, index = restricted
        strictness = np.broadcast_to(self.strictness, len(wanted))[index]
        penalty = self.penalty.take(index)
        part = replace(self, objective=objective, penalty=penalty, names=(), strictness=strictness)
        return replace(part, follows=None), index

    def at(self, beta: Array) -> Point:
        penalty = self.penalty
        loss, gradient = self.objective.evaluate(beta)
        value = loss if penalty.is_smooth else loss + penalty.kink_value(beta)
        if penalty.has_ridge:
            price, shrinkage = penalty.quadratic(beta)
            value += price
            gradient = gradient + shrinkage
        if penalty.tilt is not None:
            value += penalty.tilt @ beta
            gradient = gradient + penalty.tilt
        residual = penalty.residual(beta, gradient)
        excess = largest(residual / self.tolerance)
        tick(excess * self.tol)
        return Point(beta, loss, value, gradient, residual, excess)

    def better_than_zero(self, start: Array) -> Array | None:
        """An earlier solution as a start, or None if the dual is lower at 0."""
        start = self.penalty.clip(start)
        is_better = start.any() and self.at(np.zeros_like(start)).value > self.at(start).value
        return start if is_better else None

    def rounding(self, beta: Array, sizes: Array | None = None) -> float:
        """How far rounding can move a score β·r, for features of these sizes or of their spread."""
        terms = float(
            np.dot(np.abs(beta), self.objective.scales.spread if sizes is None else sizes)
        )
        return _TERM_ROUNDING * (_CONSTANT_TERMS + terms)

    def miss(self, point: Point) -> float:
        """The largest residual, in the units of `tol`."""
        return largest(point.residual / (self.objective.scales.unit * self.strictness))

    def is_met(self, point: Point) -> bool:
        """Whether the residuals are within `tol`, or as near as rounding lets them be."""
        if largest(point.residual / self.tolerance) <= 1:
            return True
        slack = min(self.rounding(point.beta), _MOST_EXCUSED) * self.objective.scales.spread
        return bool((np.abs(point.residual) <= self.tolerance + slack).all())
