"""The likelihood of a pairwise model, by Monte Carlo, and the test that ends its fit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from maxent.core.objective import Pilot, Safeguard
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.solution import Solution
from maxent.core.solvers.averaging import Estimated, Stage
from maxent.core.solvers.preconditioners import Candidate
from maxent.errors import ConvergenceError
from maxent.graphs.pairwise.chains import Move, advanced
from maxent.graphs.pairwise.curvature import Kronecker
from maxent.graphs.pairwise.equilibrium import Equilibrium
from maxent.graphs.pairwise.mixing import NotMixing
from maxent.graphs.pairwise.moments import Estimator
from maxent.graphs.pairwise.observed import Observed
from maxent.graphs.pairwise.pseudolikelihood import Pairwise, PseudoLikelihood
from maxent.graphs.pairwise.space import Binary
from maxent.history import record
from maxent.linalg import Array

# There is a chain for so many samples, in whole teams and up to the next number.
_SAMPLES_PER_CHAIN = 32
_MOST_CHAINS = 16_384
_LEAST_CHAINS = 1024
# These further chains judge a step's length. The ones that chose it would exaggerate its effect.
_PROBES = 128
_FIRST_STEPS = 12
_FIRST_RATE = 0.6
# Each stage is twice as long as the last, and its steps are shorter by this.
_SLOWING = 0.7
# If jumps mix the chains in so few sweeps, what is left is a slow drift, which short steps stall.
_JOINED_SWEEPS = 16
# With more linked pairs than this for each chain, the couplings' jitter shifts the means.
_JITTERY = 8
# A rare state that some chain happens on asks for a huge step. This caps it, in log-odds.
_LONGEST_STEP = 2.0
# A step has a sweep for every so many that the chains need in order to mix, up to the next.
_MIXING_PER_SWEEP = 4
_MOST_SWEEPS = 64
# The pseudo-likelihood is only a start, and is solved to this many standard errors.
_PILOT_ERRORS = 4
# The steps may dissolve a false mode once chains sit in it. They get so many tries.
_MOST_UNMIXED = 2

# The promise, in the samples' standard errors. Most cells of a Potts model are so rare that even
# the independent model misses them by only about 1.
_LIMIT = 1.0
_POTTS_LIMIT = 0.3
# While steps remain, the fit goes on until its own error adds little to that of the samples.
_AIM = 0.5
# The miss must be this many of its own standard errors inside the limit.
_MARGIN = 3
# A miss that is too uncertain to judge is measured again, for so many times the sweeps of
# the stage, or the next number if no stage can follow.
_PATIENCE = 1.5
_LAST_PATIENCE = 4


class Miss(NamedTuple):
    """The root mean square of some residuals, in the samples' standard errors."""

    name: str
    limit: float
    measured: float
    """As the chains show it, with their own noise."""
    estimate: float
    """Without that noise."""
    error: float
    """The standard error of that, or more."""

    @classmethod
    def of(cls, name: str, limit: float, residuals: Array) -> "Miss":
        """From a row of residuals for each independent group of chains."""
        groups, size = residuals.shape
        products = (residuals @ residuals.T).astype(float) / size
        apart = ~np.eye(groups, dtype=bool)
        # The noise of different groups is independent, so their products leave it out.
        square = products[apart].mean()
        by_group = (products * apart).sum(axis=1) / (groups - 1)
        interactions = products - by_group - by_group[:, None] + square
        # No one direction holds more of the mean's noise than the root sum of squares of them all.
        variance = math.sqrt(np.mean(interactions[apart] ** 2)) / groups
        estimate = math.sqrt(max(square, 0))
        return cls(name, limit, math.sqrt(max(products.mean(), 0)), estimate, math.sqrt(variance))

    @property
    def is_met(self) -> bool:
        return self.measured <= self.limit and self.bound <= self.limit

    @property
    def aim(self) -> float:
        return min(_AIM, self.limit)

    @property
    def bound(self) -> float:
        """What the miss is very unlikely to exceed."""
        return self.estimate + _MARGIN * self.error


class Sampled(Pairwise, Estimated):
    """log Z − β·α. Its gradient comes from chains that persist from one step to the next."""

    def __init__(
        self, observed: Observed, pilot_ridge: Array, max_iter: int, rng: np.random.Generator
    ) -> None:
        super().__init__(observed)
        self._pilot_ridge = pilot_ridge
        self._max_iter = max_iter
        self._rng = rng
        self.chains = chain_count(observed)
        self._states = observed.draw(self.chains + _PROBES, rng)
        self._sweeps = 2 if isinstance(self.space, Binary) else 1
        self._unmixed = 0
        self._jump: Move | None = None
        self._estimator: Estimator | None = None
        self.equilibrium: Equilibrium | None = None
        self.outcome: list[Miss] = []
        self.steps = 0
        steps = max(_FIRST_STEPS, math.ceil(observed.count / self.chains))
        # The samples' own noise is a divergence of size/2n, and a step may be a part of that.
        radius = max(1, self.space.size / (4 * observed.count))
        biased = None
        if self.space.links.sum() / 2 > _JITTERY * self.chains:
            biased = np.arange(self.space.size) < self.space.width
        self.stage = Stage(min(steps, max_iter), _FIRST_RATE, radius, biased)

    def pilot(self) -> Pilot:
        tol = _PILOT_ERRORS / math.sqrt(self.observed.count)
        return Pilot(PseudoLikelihood(self.observed, np.float32), self._pilot_ridge, tol)

    def preconditioners(self, penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
        return [Candidate(0.0, lambda _: Kronecker(self.observed, penalty, False, _LONGEST_STEP))]

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        """The value is not estimated, since no step needs it."""
        if self.equilibrium is not None:
            return math.nan, self.equilibrium.misses.mean(axis=0, dtype=float)
        energy = self.space.unpack(beta)
        self._states = advanced(
            self.space, energy, self._states, self._sweeps, self._rng, self._jump
        )
        if self._estimator is None:
            self._estimator = Estimator(self.observed, energy, self._rng)
        return math.nan, self._estimator.misses(energy, self._states[:, _PROBES:])

    def curvature(self, step: Array) -> float:
        probes = self._states[:, :_PROBES]
        return float(self.space.scores(self.space.unpack(step), probes).var())

    def settle(self, beta: Array) -> None:
        self.steps += self.stage.steps
        try:
            self.equilibrium = Equilibrium(self.observed, beta, self.chains, self._rng, self._jump)
            self._jump = self.equilibrium.jump
        except NotMixing as error:
            self._unmixed += 1
            if self._unmixed >= _MOST_UNMIXED or self.steps >= self._max_iter:
                raise ConvergenceError(str(error)) from None
            record("chains restarted in the modes that they found")
            picked = self._rng.integers(error.states.shape[1], size=self._states.shape[1])
            self._states = error.states[:, picked]

    def refine(self, solution: Solution) -> Problem | None:
        """None if fresh chains meet the moments. Otherwise the problem, set for a longer stage."""
        remaining = self._max_iter - self.steps
        slowing = _SLOWING
        if self.equilibrium is not None:
            shrinkage = solution.problem.penalty.shrinkage(solution.point.beta)
            if self._passes(self.equilibrium, shrinkage, is_last=not remaining):
                return None
            if not remaining:
                raise self._missed()
            needed = self.equilibrium.chains.spacing // _MIXING_PER_SWEEP
            self._sweeps = max(self._sweeps, min(needed, _MOST_SWEEPS))
            if self._jump is not None and self.equilibrium.chains.spacing <= _JOINED_SWEEPS:
                slowing = 1.0
        self.equilibrium = None
        self._estimator = None
        steps = min(2 * self.stage.steps, remaining)
        self.stage = self.stage._replace(steps=steps, rate=slowing * self.stage.rate)
        return solution.problem

    def _passes(self, equilibrium: Equilibrium, shrinkage: Array, is_last: bool) -> bool:
        """Read the chains for as long as their noise leaves the answer open."""
        most = (_LAST_PATIENCE if is_last else _PATIENCE) * self.stage.steps * self._sweeps
        while True:
            self.outcome = list(self._judge(equilibrium.misses + shrinkage.astype(np.float32)))
            aims = [(miss, miss.limit if is_last else miss.aim) for miss in self.outcome]
            if all(miss.is_met and miss.estimate <= aim for miss, aim in aims):
                return True
            is_off = any(miss.estimate - miss.error > aim for miss, aim in aims)
            if is_off or equilibrium.readings * equilibrium.stride >= most:
                return False
            equilibrium.read(equilibrium.readings)

    def _judge(self, residuals: Array) -> Iterator[Miss]:
        space = self.space
        observed = self.observed
        width = space.width
        errors = (observed.deviations / math.sqrt(observed.count)).astype(np.float32)
        yield Miss.of("means", _LIMIT, residuals[:, :width] / errors[:width])
        if space.size == width:
            return
        if not isinstance(space, Binary):
            cells = np.array([space.by_cell(own)[width:] for own in residuals], np.float32)
            yield Miss.of("pair frequencies", _POTTS_LIMIT, cells / errors[width:])
            return
        yield Miss.of("pair products", _LIMIT, residuals[:, width:] / errors[width:])
        # Where spins are mostly 1 or −1, their products say little more than their means do.
        first, second = np.nonzero(space.upper)
        means = observed.means.astype(np.float32)
        centred = residuals[:, width:] - residuals[:, first] * means[second]
        centred -= residuals[:, second] * means[first]
        variances = observed.product_variances[space.upper] + space.gap**4 / observed.count
        yield Miss.of("covariances", _LIMIT, centred / np.sqrt(variances / observed.count))

    def _missed(self) -> ConvergenceError:
        worst = max(self.outcome, key=lambda miss: max(miss.bound, miss.measured) / miss.limit)
        return ConvergenceError(
            f"After {self.steps:,} steps, fresh chains miss the {worst.name} by "
            f"{worst.measured:.2f} of the samples' standard errors, and perhaps by "
            f"{max(worst.bound, worst.measured):.2f}; the limit is {worst.limit:g}. Raise "
            "max_iter, weaken the couplings with sigma=, or use method='pseudolikelihood'."
        )


def chain_count(observed: Observed) -> int:
    teams = math.ceil(observed.count / (_SAMPLES_PER_CHAIN * _LEAST_CHAINS))
    return min(teams * _LEAST_CHAINS, _MOST_CHAINS)
