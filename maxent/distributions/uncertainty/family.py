"""A fitted distribution within its exponential family: the curvature there, and its neighbours."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from maxent.core.objective import Objective
from maxent.distributions.constraints import Constraints, Evaluated, Targets
from maxent.distributions.distribution import Distribution
from maxent.linalg import Array


class NoValidErrors(Exception):
    """The normal approximation does not hold at this fit. The message says why."""


class Family(ABC):
    """The objective's coordinates are those of the constraints, and then each condition's event.

    A conditional moment's feature, 1[event]·(r − c), moves with its target c, so a neighbour has
    both another β and other such targets.
    """

    fitted: Distribution
    constraints: Constraints
    objective: Objective
    origin: Array
    """The fit, in the objective's units."""
    mass: float = 1.0
    """The total mass, since the objective is per unit of it."""

    @abstractmethod
    def _rebuilt(self, step: Array, rise: float, **common: Any) -> Distribution:
        """The neighbour at origin + step, where the log normaliser is higher by `rise`.

        `common` has the fields of `Distribution`.
        """

    @cached_property
    def conditional(self) -> Array:
        """The moments that have an event."""
        return np.array(list(self.constraints.events), np.intp)

    @cached_property
    def _at_origin(self) -> tuple[float, Array]:
        return self._evaluate(self.origin)

    @property
    def anchor(self) -> Array:
        """Where the features are measured from."""
        return self.objective.targets()[0]

    def _evaluate(self, point: Array) -> tuple[float, Array]:
        """The log normaliser, and the means."""
        value, gradient = self.objective.evaluate(point)
        return value, self.anchor + self.objective.misses(gradient)[0]

    @property
    def event_masses(self) -> Array:
        return self._at_origin[1][len(self.constraints.owner) :]

    def neighbour(self, change: Array, shifts: Array) -> Distribution:
        """With a change in each moment's β, and a shift in each conditional moment's target."""
        if not (change.any() or shifts.any()):
            return self.fitted
        constraints = self.constraints
        count = len(constraints.owner)
        beta = self.fitted.beta + change
        move = np.zeros(self.objective.size)
        move[constraints.coordinate(np.arange(len(change)))] = change
        move[count:] = -beta[self.conditional] * shifts
        step = move / self.objective.units.factor
        value, means = self._evaluate(self.origin + step)
        rise = value - self._at_origin[0]

        exponent = self.fitted._exponent
        gaps = np.append(exponent.shift, 0 * shifts) - self.anchor
        constant = exponent.constant + move @ gaps - rise
        achieved = constraints.by_moment(means)
        own = constraints.coordinate(self.conditional)
        achieved[self.conditional] = constraints.centre[own] + means[own] / means[count:]
        chi2 = constraints.targets.noise.chi2(beta)
        return self._rebuilt(
            step,
            rise,
            _declared=self._shifted(shifts),
            _exponent=replace(exponent, beta=exponent.beta + move[:count], constant=constant),
            report=replace(self.fitted.report, beta=beta, achieved=achieved, chi2=chi2),
        )

    def _shifted(self, shifts: Array) -> Sequence[tuple[Any, Targets]]:
        if not shifts.any():
            return self.fitted._declared
        by_moment = np.zeros(len(self.fitted.beta))
        by_moment[self.conditional] = shifts
        declared = []
        for constraint, targets in self.fitted._declared:
            own, by_moment = np.split(by_moment, [len(targets.names)])
            ends = {name: getattr(targets, name) + own for name in ("target", "lower", "upper")}
            declared.append((constraint, replace(targets, **ends)))
        return declared


def with_targets(
    parts: Sequence[Evaluated], declared: Sequence[tuple[Any, Targets]]
) -> list[Evaluated]:
    pairs = zip(parts, declared, strict=True)
    return [replace(part, targets=targets) for part, (_, targets) in pairs]
