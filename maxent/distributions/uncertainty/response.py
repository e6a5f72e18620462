"""How β answers a change in the targets: δβ = (H + Σ)⁻¹·δα."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from maxent.core.covariance import Covariance, covariance, unit_directions
from maxent.distributions.constraints import Targets
from maxent.distributions.uncertainty.family import Family, NoValidErrors
from maxent.linalg import TINY, Array

# A variance below this share of the one that it is compared with is rounding.
NO_VARIANCE = 1e-10


class Response:
    """How the solution moves with the targets, to first order."""

    def __init__(self, family: Family, targets: Targets) -> None:
        objective = family.objective
        constraints = family.constraints
        size = len(targets.names)
        self._family = family
        self._names = targets.names
        self._own = constraints.coordinate(np.arange(size))
        self._factor = objective.units.factor
        self._hessian = objective.hessian(family.origin)

        free = np.zeros(objective.size, bool)
        free[self._own] = targets.lower == targets.upper
        aliased = np.zeros(objective.size, bool)
        aliased[self._own] = np.isin(targets.names, family.fitted.report.redundant)
        ridge = None
        if targets.sigma.any():
            noise = constraints.with_events().noise.matrix()
            ridge = noise * np.outer(self._factor, self._factor) / family.mass
        self._inverse = covariance(objective, family.origin, free, ridge, aliased & free)

        # A conditional target counts in proportion to its event, and also moves its feature.
        self._weight = self._factor[self._own] / family.mass
        self._weight[family.conditional] *= family.event_masses
        self._forces = np.zeros((objective.size, size))
        self._forces[self._own, np.arange(size)] = self._weight
        events = slice(len(constraints.owner), None)
        tilts = family.fitted.beta[family.conditional] / self._factor[events]
        self._forces[:, family.conditional] += self._hessian[:, events] * tilts

    def implied(self) -> Array:
        """The covariance of the targets that one draw from the fit would give."""
        return self._hessian[np.ix_(self._own, self._own)] / np.outer(self._weight, self._weight)

    def require_consistent(self, spread: Array) -> None:
        """Features that repeat each other must have errors that do, or no β would meet them."""
        repeats = self._inverse.null.T @ self._forces
        variances = ((repeats @ spread) * repeats).sum(axis=1)
        most = (np.abs(repeats) @ np.sqrt(np.abs(spread.diagonal()))) ** 2
        # A repeat among exact targets involves the others only through rounding.
        floor = (spread.diagonal() / np.maximum(self.implied().diagonal(), TINY)).max()
        for column in np.flatnonzero(variances > NO_VARIANCE * np.maximum(most, floor))[:1]:
            name = self._names[self._inverse.aliased[self._own, column].argmax()]
            raise NoValidErrors(
                f"{name!r} repeats other constraints, but its error does not repeat theirs, so "
                "other samples would conflict. Leave one of them out."
            )

    def carried(self, spread: Array, is_unknown: Array) -> Covariance:
        """Of β in the user's units, and of the conditional targets."""
        inverse = self._inverse
        conditional = self._family.conditional
        slopes = inverse.axes.T @ self._forces
        lengths = np.zeros(len(inverse.axes))
        lengths[self._own] = np.linalg.norm(inverse.axes[self._own], axis=1) * is_unknown
        inverse = inverse.without(unit_directions(lengths > 0) * lengths[:, None])
        in_user_units = inverse.along(inverse.directions * self._factor[:, None]).take(self._own)

        # A conditional target that has an error is a further axis, one deviation long.
        moves = spread[conditional, conditional] > 0
        deviations = np.sqrt(self.implied()[conditional, conditional])
        shifts = np.eye(len(spread))[conditional[moves]] / deviations[moves, None]
        slopes = np.vstack([slopes, shifts])
        padded = in_user_units.along(np.pad(in_user_units.directions, ((0, len(moves)), (0, 0))))
        axes = block_diag(in_user_units.axes, np.diag(deviations)[:, moves])
        return replace(padded, axes=axes, spread=slopes @ spread @ slopes.T)
