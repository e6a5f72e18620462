"""Fresh chains of a fixed model, and what they say of its moments."""

import math
from typing import NamedTuple

import numpy as np

from maxent.graphs.pairwise.chains import Move, advanced
from maxent.graphs.pairwise.mixing import mix
from maxent.graphs.pairwise.moments import Estimator
from maxent.graphs.pairwise.observed import Observed
from maxent.linalg import Array

# Errors come from the scatter between independent groups of chains. Each group holds a vector
# like β, so a model with more parameters than this has half as many.
_GROUPS = 16
_MANY_PARAMETERS = 200_000
# Chains are read this many times in the sweeps that they take to forget every start.
_READINGS_PER_MIXING = 4
# Readings are held until they come to so many draws, and then summed together.
_HELD_DRAWS = 32_768
_LEAST_READINGS = 4


class Chains(NamedTuple):
    """Chains that have the model's distribution."""

    codes: Array
    spacing: int
    """The sweeps after which a chain has forgotten where it was."""
    jump: Move | None


class Equilibrium:
    """Chains that start afresh at one β. It raises `NotMixing` unless all starts agree."""

    def __init__(
        self,
        observed: Observed,
        beta: Array,
        chains: int,
        rng: np.random.Generator,
        jump: Move | None = None,
    ) -> None:
        space = observed.space
        self._observed = observed
        self._rng = rng
        self.beta = beta
        self._energy = space.unpack(beta)
        self._estimator = Estimator(observed, self._energy, rng)
        self._spacing, mixed, self.jump = mix(observed, self._energy, rng, jump)
        self.stride = max(self._spacing // _READINGS_PER_MIXING, 1)
        """The sweeps from one reading to the next."""
        # A second run takes away what the test of mixing was too coarse to see.
        copies = mixed[:, np.arange(chains) % mixed.shape[1]]
        self.states = advanced(space, self._energy, copies, self._spacing, rng, self.jump)
        groups = _GROUPS if space.size < _MANY_PARAMETERS else _GROUPS // 2
        self._sums = np.zeros((groups, space.size), np.float32)
        self.readings = 0
        # With about as many draws as there are samples, a mode that no chain meets is too rare
        # to move a moment by a standard error.
        self.read(max(math.ceil(observed.count / chains), _LEAST_READINGS))

    def read(self, readings: int) -> None:
        """Run on, and add to the estimates of the moments."""
        space = self._observed.space
        groups = len(self._sums)
        batch = max(_HELD_DRAWS // self.states.shape[1], 1)
        for done in range(0, readings, batch):
            held = []
            for _ in range(min(batch, readings - done)):
                self.states = advanced(
                    space, self._energy, self.states, self.stride, self._rng, self.jump
                )
                held.append(self.states)
            for group in range(groups):
                # The copies of one chain fall in the same group.
                own = np.hstack([states[:, group::groups] for states in held])
                self._sums[group] += len(held) * self._estimator.misses(self._energy, own)
        self.readings += readings

    @property
    def misses(self) -> Array:
        """The model's moments less the samples', with a row for each group of chains."""
        return self._sums / self.readings

    @property
    def chains(self) -> Chains:
        return Chains(self._observed.space.codes(self.states), self._spacing, self.jump)
