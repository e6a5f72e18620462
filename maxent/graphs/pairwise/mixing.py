"""Whether Gibbs chains reach one distribution, wherever they start."""

import numpy as np

from maxent.errors import ConvergenceError, listing
from maxent.graphs.pairwise.chains import Move, advanced, independent_states
from maxent.graphs.pairwise.curvature import leading
from maxent.graphs.pairwise.jumps import Jumps
from maxent.graphs.pairwise.observed import Observed
from maxent.graphs.pairwise.space import Energy
from maxent.linalg import Array

MOST_SWEEPS = 1024
_FIRST_SWEEPS = 4
# Chains that disagree after so many sweeps start again with jumps, if this share would be taken.
_PLAIN_SWEEPS = 32
_LEAST_TAKEN = 0.02
# So many chains start from the samples. The other starts share the next, but get the last each.
_REFERENCE_CHAINS = 768
_OTHER_CHAINS = 512
_LEAST_CHAINS = 12
# Of so many of the couplings' largest modes, the most positive give starts of their own.
_MODES_FOUND = 8
_MODES_TRIED = 2
# Means agree within this many standard errors. Hundreds are compared, and a false alarm is slow.
_MOST_ERRORS = 5
# A chain this many deviations out is in another mode, unless chains from the samples get there.
_FAR = 8
# A chain has forgotten its start once their correlation is below this.
_MOST_MEMORY = 0.2
# A rare state recurs by chance in a few chains, which is no evidence of memory.
_COINCIDENCES = 4


class NotMixing(ConvergenceError):
    """The chains did not agree. `states` holds where they had got to."""

    def __init__(self, message: str, states: Array) -> None:
        super().__init__(message)
        self.states = states


def _patterns(observed: Observed, energy: Energy) -> tuple[list[str], Array]:
    """The states at which a mode that the samples never visit is likeliest to lie."""
    space = observed.space
    values = observed.variables.levels[0].tolist()
    uniform = space.states(np.tile(np.arange(len(values)), (space.sites, 1)))
    modes = leading(energy.couplings, _MODES_FOUND)[1][:, -_MODES_TRIED:]
    aligned = space.extremes(np.hstack([modes, -modes]))
    names = [f"every variable at {value!r}" for value in values]
    names += ["a state that the couplings favour"] * aligned.shape[1]
    return names, np.hstack([uniform, aligned])


class _Trial:
    """Chains from the samples, and from other starts."""

    def __init__(self, observed: Observed, energy: Energy, rng: np.random.Generator) -> None:
        space = observed.space
        self._observed = observed
        self._energy = energy
        names, patterns = _patterns(observed, energy)
        each = max(_OTHER_CHAINS // (len(names) + 2), _LEAST_CHAINS)
        self._names = [*names, "random states", "the independent model"]
        self._origin = observed.draw(_REFERENCE_CHAINS, rng)
        self.states = np.hstack(
            [
                self._origin,
                patterns.repeat(each, axis=1),
                independent_states(space, np.zeros(space.width), each, rng),
                independent_states(space, observed.independent_fields, each, rng),
            ]
        )
        modes = leading(observed.covariance.astype(np.float32), _MODES_FOUND)[1]
        self._directions = np.hstack([modes, patterns - patterns.mean()]).T

    def _summaries(self, states: Array) -> Array:
        return np.vstack(
            [self._directions @ states, self._observed.space.scores(self._energy, states)]
        )

    def _by_start(self, values: Array) -> tuple[Array, Array]:
        """The columns of the chains from the samples, and those of each other start."""
        others = values[:, _REFERENCE_CHAINS:].reshape(len(values), len(self._names), -1)
        return values[:, :_REFERENCE_CHAINS], others

    def fault(self) -> str | None:
        """What shows that the chains have not mixed yet, if anything does."""
        summaries = self._summaries(self.states)
        is_apart = self._stray_starts(summaries) | self._biased_starts()
        if is_apart.any():
            names = dict.fromkeys(self._names[start] for start in np.flatnonzero(is_apart))
            return f"chains that start from {listing(names, 4)} disagree with the others"
        if sticky := self._sticky_variables():
            return f"the variables {listing(map(repr, sticky))} still remember how they started"
        before = self._summaries(self._origin)
        after = summaries[:, :_REFERENCE_CHAINS]
        # A summary that is constant but for rounding would otherwise seem to remember.
        allowed = _MOST_MEMORY * before.std(1) * after.std(1) + _COINCIDENCES / _REFERENCE_CHAINS
        if (_covariances(before, after) > allowed).any():
            return "chains from the samples stay in the mode in which they started"
        return None

    def _stray_starts(self, summaries: Array) -> Array:
        reference, others = self._by_start(summaries)
        each = others.shape[2]
        centre = reference.mean(axis=1, keepdims=True)
        # No summary can be resolved more finely than the flip of one variable in one chain.
        spread = np.hypot(reference.std(axis=1, keepdims=True), _REFERENCE_CHAINS**-0.5)
        error = spread * (1 / each + 1 / _REFERENCE_CHAINS) ** 0.5
        is_shifted = np.abs(others.mean(axis=2) - centre) > _MOST_ERRORS * error
        usual = (np.abs(reference - centre) > _FAR * spread).any(axis=0).mean()
        far = (np.abs(others - centre[..., None]) > _FAR * spread[..., None]).any(axis=0)
        return is_shifted.any(axis=0) | (far.sum(axis=1) > 1 + _MOST_ERRORS * usual * each)

    def _biased_starts(self) -> Array:
        """Those under which some one feature is on too often, or too seldom."""
        reference, others = self._by_start(self.states > 0)
        each = others.shape[2]
        expected = each * reference.mean(axis=1, keepdims=True)
        allowed = _MOST_ERRORS * (1 + np.sqrt(expected * (1 - expected / each)))
        return (np.abs(others.sum(axis=2) - expected) > allowed).any(axis=0)

    def _sticky_variables(self) -> list[object]:
        space = self._observed.space
        before = self._origin > 0
        after = self.states[:, :_REFERENCE_CHAINS] > 0
        allowed = _MOST_MEMORY * before.var(axis=1) + _COINCIDENCES / _REFERENCE_CHAINS
        sites = np.unique(np.flatnonzero(_covariances(before, after) > allowed) // space.span)
        return [self._observed.variables.names[site] for site in sites]


def _covariances(before: Array, after: Array) -> Array:
    return ((before - before.mean(axis=1, keepdims=True)) * after).mean(axis=1)


def mix(
    observed: Observed, energy: Energy, rng: np.random.Generator, jump: Move | None = None
) -> tuple[int, Array, Move | None]:
    """The sweeps until all starts agree, the chains that began at the samples, and their jump."""
    trial = _Trial(observed, energy, rng)
    sweeps = 0
    while sweeps < MOST_SWEEPS:
        more = max(sweeps, _FIRST_SWEEPS)
        trial.states = advanced(observed.space, energy, trial.states, more, rng, jump)
        sweeps += more
        reference = trial.states[:, :_REFERENCE_CHAINS]
        if (fault := trial.fault()) is None:
            return sweeps, reference, jump
        if sweeps == _PLAIN_SWEEPS and jump is None:
            move = Jumps(observed, rng).move
            if move(energy, reference.copy(), rng) >= _LEAST_TAKEN:
                return mix(observed, energy, rng, move)
    raise NotMixing(
        f"The chains did not mix: after {sweeps:,} sweeps, {fault}. The model has modes that "
        "Gibbs sampling cannot move between, so its moments cannot be checked. Try sigma= (or a "
        "larger one) to weaken the couplings, drop variables that nearly copy others, fit few "
        "enough variables or links for method='exact', or take the couplings alone from "
        "method='pseudolikelihood'.",
        trial.states,
    )
