"""The samples that a pairwise model is fitted to, with their moments and standard errors."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from maxent.core.scales import Scales
from maxent.data.levels import plain
from maxent.distributions.factored.variables import Variables
from maxent.graphs.pairwise.chains import in_batches
from maxent.graphs.pairwise.space import Binary, Space
from maxent.linalg import Array

# A share below this cannot be told from the rounding of a difference of shares.
_LEAST_SHARE = 1e-13
# A batch of rows has about this many entries, which keeps it in the cache, but at least so many
# rows, which keeps its products efficient.
_BATCH_ENTRIES = 65_536
_LEAST_BATCH = 1024


def batch_size(space: Space) -> int:
    return max(_BATCH_ENTRIES // space.width, _LEAST_BATCH)


class Observed:
    """`codes` is a (sites, rows) array of positions among each variable's values."""

    def __init__(self, space: Space, variables: Variables, codes: Array, weights: Array) -> None:
        self.space = space
        self.variables = variables
        self.codes = np.ascontiguousarray(codes[:, weights > 0])
        self.weights = weights[weights > 0]
        self.shares = self.weights / self.weights.sum()
        # Weights are frequencies, but shrinking them all does not make the rows say less.
        self.count = float(max(self.weights.sum(), 1 / (self.shares @ self.shares)))

        def sums(rows: slice) -> tuple[Array, Array]:
            roots = np.sqrt(self.shares[rows])
            states = space.states(self.codes[:, rows], float) * roots
            return states @ roots, states @ states.T

        self.means, self.second = in_batches(space, sums, len(self.shares), batch_size(space))
        self.gauged_means = space.gauged(self.means)

    @cached_property
    def covariance(self) -> Array:
        return self.second - np.outer(self.means, self.means)

    @cached_property
    def pair_covariances(self) -> Array:
        return self.covariance[self.space.upper]

    @cached_property
    def variances(self) -> Array:
        return np.maximum(self.covariance.diagonal(), self.space.gap**2 / self.count)

    @cached_property
    def targets(self) -> Array:
        return self.space.pack(self.means, self.second)

    @cached_property
    def deviations(self) -> Array:
        """Of the features and their products. One that never varies counts as if it did once."""
        low = 1 - self.space.gap
        variances = (self.targets - low) * (1 - self.targets)
        return np.sqrt(np.maximum(variances, self.space.gap**2 / self.count))

    @cached_property
    def scales(self) -> Scales:
        sizes = self.deviations
        return Scales(sizes, sizes, sizes, np.zeros(len(sizes)))

    @cached_property
    def product_variances(self) -> Array:
        """Of each product of centred features, or what independence would give if that is more."""
        skew = 2 - self.space.gap - 2 * self.means
        linked = np.maximum(np.outer(skew, skew) * self.covariance, 0)
        return (np.outer(self.variances, self.variances) + linked).astype(np.float32)

    @cached_property
    def independent_fields(self) -> Array:
        """Those of the model with no couplings."""
        return self.smoothed_fields(self.count * self.means, self.count)

    def smoothed_fields(self, sums: Array, count: float) -> Array:
        """The fields for some rows' sums of features, as if each value had half a sample more."""
        space = self.space
        uniform = 1 - space.gap / 2 if isinstance(space, Binary) else 1 / space.span
        added = self.variables.sizes[0] / 2
        return space.independent((sums + added * uniform) / (count + added))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.space.states(self.codes[:, rng.choice(len(self.shares), count, p=self.shares)])

    def constants(self) -> list[Any]:
        """The variables that have one value in every row."""
        is_constant = (self.codes == self.codes[:, :1]).all(axis=1)
        return [self.variables.names[site] for site in np.flatnonzero(is_constant)]

    def unseen(self) -> str | None:
        """A state of a site, or of a linked pair, that no row has."""
        least = max(self.shares.min() / 2, _LEAST_SHARE)
        if isinstance(self.space, Binary):
            return self._unseen_spins(least)
        absent = np.flatnonzero(self.targets < least)
        return Names(self.space, self.variables)[absent[0]] if len(absent) else None

    def _unseen_spins(self, least: float) -> str | None:
        values = 1 - self.space.gap, 1
        for first, second in np.ndindex(2, 2):
            # The indicator of a value is the distance from the other one, in gaps.
            left = values[1 - first]
            right = values[1 - second]
            product = self.second - right * self.means[:, None] - left * self.means + left * right
            absent = np.argwhere((np.abs(product) < least * self.space.gap**2) & self.space.upper)
            if len(absent):
                u, v = (self.variables.names[site] for site in absent[0])
                return f"{u}={values[first]}, {v}={values[second]}"
        return None


class Names(Sequence[str]):
    """The name of each entry of β, made on demand, since there may be millions."""

    def __init__(self, space: Space, variables: Variables) -> None:
        self._space = space
        self._variables = variables

    def __len__(self) -> int:
        return self._space.size

    @cached_property
    def _cells(self) -> Array:
        return np.flatnonzero(self._space.upper)

    @cached_property
    def _singles(self) -> list[str]:
        names = self._variables.names
        if isinstance(self._space, Binary):
            return [str(name) for name in names]
        return [f"{name}={plain(state)}" for name in names for state in self._variables.levels[0]]

    def __getitem__(self, position: Any) -> Any:
        position = range(len(self))[position]
        if isinstance(position, range):
            return [self[own] for own in position]
        width = self._space.width
        if position < width:
            return self._singles[position]
        first, second = divmod(int(self._cells[position - width]), width)
        joint = " × " if isinstance(self._space, Binary) else ", "
        return self._singles[first] + joint + self._singles[second]

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))
