"""Which parameters of an Ising model are infinite, when the samples rule some states out.

The fit is the limit of β + t·d as t grows, and many rays d give the same limit. The one used here
moves as little as the cause allows: the field of a constant variable, and the terms of the
indicator of each state that a pair never shows. The fit's own ray adds whatever those leave out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maxent.distributions.factored.tree import JunctionTree
from maxent.distributions.factored.variables import Scope
from maxent.linalg import Array

# An entry of a ray, whose largest is 1, that is smaller than this is rounding.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class SpinFace:
    """The states that have mass. Parameters are the fields, and then the couplings of `pairs`."""

    tree: JunctionTree
    possible: Array
    """A mask of the cliques' cells."""
    values: Array
    """The two values of a spin."""
    pairs: list[tuple[int, int]]

    def _absent(self, scope: Scope) -> Array:
        """The states of these variables that never occur, with an axis for each."""
        seen = self.tree.project(self.possible, scope, np.logical_or)
        return ~seen.reshape((2,) * len(scope))

    @cached_property
    def _constants(self) -> dict[int, int]:
        """The position of the one value that each constant variable has."""
        absent = (self._absent((variable,)) for variable in range(len(self.tree.sizes)))
        return {variable: int(mask.argmin()) for variable, mask in enumerate(absent) if mask.any()}

    def limit(self, beta: Array, ray: Array) -> Array:
        """The parameters, given the finite β on the face and any ray that leads to it."""
        direction, ruled_out = self._local_ray()
        barrier = self.tree.gather((scope, np.where(mask, -np.inf, 0)) for scope, mask in ruled_out)
        if ((self.tree.best_totals(barrier) == 0) & ~self.possible).any():
            # Some states are ruled out only by three or more variables together.
            rest = self._without_constants(ray)
            direction = np.where(direction == 0, rest * (np.abs(rest) > _NEGLIGIBLE), direction)
        infinite = np.copysign(np.inf, direction)
        return np.where(direction == 0, self._without_constants(beta), infinite)

    def _local_ray(self) -> tuple[Array, list[tuple[Scope, Array]]]:
        """A ray that rules out what single variables and pairs never show, and those states."""
        count = len(self.tree.sizes)
        direction = np.zeros(count + len(self.pairs))
        ruled_out: list[tuple[Scope, Array]] = []
        # The indicator of each value, as a multiple of intercept + slope·s.
        slopes = np.array([-1, 1])
        intercepts = -slopes * self.values[::-1]
        for variable, position in self._constants.items():
            direction[variable] = slopes[position]
            ruled_out.append(((variable,), self._absent((variable,))))
        for number, pair in enumerate(self.pairs, count):
            if pair[0] in self._constants or pair[1] in self._constants:
                continue
            scope = self.tree.elimination.sort(pair)
            absent = self._absent(scope)
            direction[scope[0]] -= slopes @ absent @ intercepts
            direction[scope[1]] -= intercepts @ absent @ slopes
            direction[number] -= slopes @ absent @ slopes
            ruled_out.append((scope, absent.ravel()))
        return direction, ruled_out

    def _without_constants(self, parameters: Array) -> Array:
        """On the face, a coupling to a constant variable is only more field on the other."""
        parameters = parameters.copy()
        for number, pair in enumerate(self.pairs, len(self.tree.sizes)):
            for constant, other in pair, pair[::-1]:
                if constant in self._constants:
                    value = self.values[self._constants[constant]]
                    parameters[other] += parameters[number] * value
                    parameters[number] = 0
        return parameters
