"""The penalised dual, and the optimality conditions that end a fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from maxent.core.loss import Care, Loss
from maxent.core.penalty import Penalty
from maxent.linalg import EPS, Array
from maxent.progress import tick


def largest(values: Array) -> float:
    """The greatest magnitude, or NaN if there is one."""
    return float(np.maximum.reduce(np.abs(values), initial=0))


class Point(NamedTuple):
    """The dual at one β."""

    beta: Array
    loss: float
    value: float
    """With the penalty."""
    gradient: Array
    """Of the loss and the ridge."""
    residual: Array
    excess: float
    """The largest residual, as a multiple of its tolerance."""


@dataclass(frozen=True)
class Problem:
    loss: Loss
    penalty: Penalty
    tol: float
    care: Care = "auto"

    @cached_property
    def tolerance(self) -> Array:
        return self.loss.scales.tolerance(self.tol)

    def at(self, beta: Array) -> Point:
        loss, gradient = self.loss.evaluate(beta)
        value = loss + self.penalty.kink_value(beta)
        if self.penalty.has_ridge:
            shrinkage = self.penalty.ridge * beta
            value, gradient = value + 0.5 * float(np.dot(shrinkage, beta)), gradient + shrinkage
        if (tilt := self.penalty.tilt) is not None:
            value, gradient = value + tilt @ beta, gradient + tilt
        residual = self.penalty.residual(beta, gradient)
        excess = largest(residual / self.tolerance)
        tick(excess * self.tol)
        return Point(beta, loss, value, gradient, residual, excess)

    def rounding(self, beta: Array) -> float:
        """How far rounding can move a score β·r."""
        return 4 * EPS * (8 + float(np.dot(np.abs(beta), self.loss.scales.spread)))

    def is_met(self, point: Point) -> bool:
        """Whether the residuals are within `tol`, or as near as rounding lets them be."""
        slack = min(self.rounding(point.beta), 1e-6) * self.loss.scales.spread
        return bool((np.abs(point.residual) <= self.tolerance + slack).all())
