"""The states of a pairwise model, and the layout of its parameters.

A state is a column y of features: one for each spin, or an indicator for each state of each site.
Its score is h·y + ½·yᵀJy, where J is symmetric and 0 within a site. β is h, and then the entries of
J above the diagonal whose sites are linked.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from maxent.linalg import Array

MOST_FEATURES = 6400
"""A fit holds some 200 bytes for each pair of features, so this many take about 8 GB."""
# With so many states, a sparse product with the indicators beats a dense one.
_SPARSE_SPAN = 14


class Energy(NamedTuple):
    """h and J, or anything else with an entry for each feature and each pair."""

    fields: Array
    couplings: Array


def require_room(sites: int, span: int) -> None:
    """Refuse a model whose couplings would not fit in memory."""
    if sites * span <= MOST_FEATURES:
        return
    size = f"{sites:,} variables" + (f" of {span:,} states" if span > 1 else "")
    raise ValueError(
        f"A model of {size} is too large for memory: the limit is {MOST_FEATURES:,} "
        + ("for variables × states. " if span > 1 else "variables. ")
        + "Keep fewer variables or merge states, and check that each row is one sample."
    )


class Space(ABC):
    """Some sites, each with `span` features, and which pairs of them are linked."""

    span: int
    gap = 1
    """The distance between the two values of a feature."""
    team: int
    """So many chains make a site's update long enough to be worth a thread."""
    block: int
    """So many sites share one matrix product in a sweep."""

    def __init__(self, links: Array) -> None:
        self.links = links
        self.sites = len(links)
        self.width = self.sites * self.span
        self.linked = links.repeat(self.span, axis=0).repeat(self.span, axis=1)
        self.upper = np.triu(self.linked)
        self.size = self.width + int(np.count_nonzero(self.upper))

    def unpack(self, beta: Array, dtype: Any = np.float32) -> Energy:
        half = np.zeros((self.width, self.width), dtype)
        half[self.upper] = beta[self.width :]
        return Energy(beta[: self.width].astype(dtype), half + half.T)

    def pack(self, singles: Array, pairs: Array) -> Array:
        return np.concatenate([singles, pairs[self.upper]], dtype=float)

    def filled(self, singles: Array | float, pairs: float) -> Array:
        """A vector like β, with one value for all the pairs."""
        vector = np.full(self.size, pairs)
        vector[: self.width] = singles
        return vector

    def coupled(self, couplings: Array, states: Array) -> Array:
        """J·y for each state."""
        return couplings @ states

    def crossed(self, states: Array, centres: Array, values: Array) -> Array:
        """Σ (y − centres)·vᵀ over the states y and the columns v of `values`."""
        return (states - centres[:, None]) @ values.T

    def local_fields(self, energy: Energy, states: Array) -> Array:
        """What each feature is multiplied by, given the other sites."""
        local = self.coupled(energy.couplings, states)
        local += energy.fields[:, None]
        return local

    def scores(self, energy: Energy, states: Array) -> Array:
        halved = self.coupled(energy.couplings, states)
        halved *= 0.5
        halved += energy.fields[:, None]
        halved *= states
        return halved.sum(axis=0, dtype=float)

    def products(self, states: Array) -> Array:
        """What β multiplies, with a column for each state."""
        first, second = np.nonzero(self.upper)
        return np.vstack([states, states[first] * states[second]])

    def gauged(self, values: Array) -> Array:
        """Fields or couplings, less whatever part of them no probability depends on."""
        return values

    def by_cell(self, gradient: Array) -> Array:
        """The misses of the moments themselves, from a gradient that is gauged."""
        return gradient

    @abstractmethod
    def states(self, codes: Array, dtype: Any = np.float32) -> Array:
        """Features, from the position of each site's value in a (sites, n) array."""

    @abstractmethod
    def codes(self, states: Array) -> Array:
        """The inverse of `states`."""

    @abstractmethod
    def expected(self, local: Array) -> Array:
        """The mean of each feature under these local fields, which it overwrites."""

    @abstractmethod
    def log_normalisers(self, local: Array) -> Array:
        """Each site's log Z under these local fields."""

    @abstractmethod
    def independent(self, means: Array) -> Array:
        """The fields that give these means with no couplings."""

    @abstractmethod
    def noise(self, sites: int, chains: int, rng: np.random.Generator) -> Array:
        """A row for each site, for `choose`."""

    def metropolis_noise(self, states: Array, rng: np.random.Generator) -> Array:
        """Noise for a Metropolis update of these sites or, if there is none, for a Gibbs update."""
        return self.noise(len(states) // self.span, states.shape[1], rng)

    @abstractmethod
    def choose(self, local: Array, noise: Array, out: Array) -> None:
        """Draw one site of each chain from its conditional distribution."""

    @abstractmethod
    def extremes(self, directions: Array) -> Array:
        """For each column, the state that goes furthest that way."""


class Binary(Space):
    """Spins that are `low` or 1."""

    span = 1
    team = 1024
    block = 32

    def __init__(self, links: Array, low: int) -> None:
        super().__init__(links)
        self.low = low
        self.gap = 1 - low

    def states(self, codes: Array, dtype: Any = np.float32) -> Array:
        states = codes.astype(dtype, order="C")
        if self.low:
            states *= self.gap
            states += self.low
        return states

    def codes(self, states: Array) -> Array:
        return (states > 0).astype(np.uint8)

    def expected(self, local: Array) -> Array:
        local *= self.gap / 2
        np.tanh(local, out=local)
        if not self.low:
            local += 1
            local /= 2
        return local

    def log_normalisers(self, local: Array) -> Array:
        size = np.abs(local)
        larger = size if self.low else np.maximum(local, 0)
        ratio = np.exp(size * -self.gap)
        ratio += 1
        return np.log(ratio, out=ratio) + larger

    def independent(self, means: Array) -> Array:
        return np.log((means - self.low) / (1 - means)) / self.gap

    def noise(self, sites: int, chains: int, rng: np.random.Generator) -> Array:
        uniform = rng.random((sites, chains), np.float32)
        uniform /= 1 - uniform
        return np.log(uniform, out=uniform) / self.gap

    def choose(self, local: Array, noise: Array, out: Array) -> None:
        if self.low:
            np.copysign(1, local - noise, out=out)
        else:
            np.greater(local, noise, out=out)

    def metropolis_noise(self, states: Array, rng: np.random.Generator) -> Array:
        # Metropolis' rule: flip unless the score would fall by more than an exponential draw.
        logs = np.log(rng.random(states.shape, np.float32))
        logs *= states if self.low else 2 * states - 1
        logs *= -1 / self.gap
        return logs

    def extremes(self, directions: Array) -> Array:
        return self.states(directions > 0)


class Categorical(Space):
    """Sites of `span` states each, with parameters in the zero-sum gauge."""

    team = 256
    block = 4

    def __init__(self, links: Array, span: int) -> None:
        self.span = span
        super().__init__(links)
        self._running = np.tri(span, dtype=np.float32)
        self._positions = np.arange(span)[:, None]

    def _by_site(self, values: Array) -> Array:
        return values.reshape(self.sites, self.span, -1)

    def _sparse_rows(self, states: Array) -> Any:
        features = (self.codes(states).T + self.span * np.arange(self.sites)).ravel()
        starts = self.sites * np.arange(states.shape[1] + 1)
        ones = np.ones(len(features), states.dtype)
        return sparse.csr_array((ones, features, starts), (states.shape[1], self.width))

    def coupled(self, couplings: Array, states: Array) -> Array:
        if self.span < _SPARSE_SPAN:
            return super().coupled(couplings, states)
        return np.ascontiguousarray((self._sparse_rows(states) @ couplings).T)

    def crossed(self, states: Array, centres: Array, values: Array) -> Array:
        if self.span < _SPARSE_SPAN:
            return super().crossed(states, centres, values)
        sums = self._sparse_rows(states).T.tocsr() @ values.T
        sums -= np.outer(centres, values.sum(axis=1))
        return sums

    def gauged(self, values: Array) -> Array:
        rows = self._by_site(values)
        values = (rows - rows.mean(axis=1, keepdims=True)).reshape(values.shape)
        if values.ndim == 2:
            cells = values.reshape(-1, self.span)
            cells -= (cells @ np.full(self.span, 1 / self.span, values.dtype))[:, None]
        return values

    def by_cell(self, gradient: Array) -> Array:
        shares = gradient[: self.width] / self.span
        return gradient + self.pack(np.zeros(self.width), shares[:, None] + shares)

    def states(self, codes: Array, dtype: Any = np.float32) -> Array:
        return (codes[:, None] == self._positions).reshape(self.width, -1).astype(dtype)

    def codes(self, states: Array) -> Array:
        positions = np.arange(self.span, dtype=states.dtype)
        return (positions @ self._by_site(states)).astype(np.uint16)

    def expected(self, local: Array) -> Array:
        masses = self._by_site(local)
        masses -= masses.max(axis=1, keepdims=True)
        np.exp(masses, out=masses)
        masses /= masses.sum(axis=1, keepdims=True)
        return masses.reshape(local.shape)

    def log_normalisers(self, local: Array) -> Array:
        logs = self._by_site(local)
        largest = logs.max(axis=1)
        return largest + np.log(np.exp(logs - largest[:, None]).sum(axis=1))

    def independent(self, means: Array) -> Array:
        return self.gauged(np.log(means))

    def noise(self, sites: int, chains: int, rng: np.random.Generator) -> Array:
        return rng.random((sites, chains), np.float32)

    def choose(self, local: Array, noise: Array, out: Array) -> None:
        local -= local.max(axis=0)
        cumulative = self._running @ np.exp(local, out=local)
        chosen = (cumulative[:-1] <= noise * cumulative[-1]).sum(axis=0)
        np.equal(chosen, self._positions, out=out)

    def extremes(self, directions: Array) -> Array:
        return self.states(self._by_site(directions).argmax(axis=1))
