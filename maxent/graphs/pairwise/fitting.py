"""Fit a pairwise model by sampling, or by its pseudo-likelihood."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from maxent.core.fit import fit
from maxent.core.options import TOL, Options
from maxent.core.problem import Problem
from maxent.core.report import Report
from maxent.core.solution import Solution
from maxent.errors import ConvergenceError
from maxent.graphs.pairwise.annealing import Estimate, log_partition
from maxent.graphs.pairwise.chains import advanced
from maxent.graphs.pairwise.equilibrium import Chains, Equilibrium
from maxent.graphs.pairwise.observed import Names, Observed
from maxent.graphs.pairwise.pseudolikelihood import PseudoLikelihood
from maxent.graphs.pairwise.ridge import Ridge, add_weak_ridge, choose_ridge
from maxent.graphs.pairwise.sampled import Sampled, chain_count
from maxent.linalg import Array
from maxent.linalg.threads import parallel

Method: TypeAlias = Literal["auto", "exact", "sampled", "pseudolikelihood"]

# The chains must be about as many draws as this, several times over.
MOST_SAMPLES = 10_000_000
# Past this many rows × features², the pseudo-likelihood's default is the tolerance that single
# precision allows, which is still far inside the samples' standard errors.
_MUCH_WORK = 1e8
_SINGLE_TOL = 1e-5
# Taking the weak ridge away moves a finite log odds ratio by less than this, in so many steps.
_RUNAWAY = 3
_RELEASE_STEPS = 200


class Normalised(NamedTuple):
    """What chains tell of a model."""

    chains: Chains
    log_z: Estimate
    entropy: Estimate
    moments: Array


@dataclass(frozen=True, eq=False)
class Fitted:
    observed: Observed
    ridge: Ridge
    report: Report
    seed: int
    """For the chains of whatever is worked out later."""
    known: Normalised | None = None
    miss: float = 0.0
    """The Monte Carlo error of the moments, in the samples' standard errors."""

    @cached_property
    def normalised(self) -> Normalised:
        if self.known is not None:
            return self.known
        rng = np.random.default_rng(self.seed)
        with parallel():
            _require_few(self.observed)
            chains = chain_count(self.observed)
            equilibrium = Equilibrium(self.observed, self.report.beta, chains, rng)
            return _normalise(self.observed, equilibrium, rng)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """A (sites, count) array. Draws from one chain are as far apart as it takes to mix."""
        space = self.observed.space
        codes, spacing, jump = self.normalised.chains
        energy = space.unpack(self.report.beta)
        picked = rng.permutation(codes.shape[1])[: max(count, 1)]
        # Every call starts from the same chains, so it first leaves them well behind.
        states = advanced(space, energy, space.states(codes[:, picked]), spacing, rng, jump)
        draws = []
        for _ in range(max(math.ceil(count / len(picked)), 1)):
            states = advanced(space, energy, states, spacing, rng, jump)
            draws.append(space.codes(states))
        return np.hstack(draws)[:, :count]


def fit_pairwise(
    observed: Observed,
    method: Method,
    sigma: float | None,
    rng: Any,
    solver: str,
    tol: float | None,
    max_iter: int,
) -> Fitted:
    """By pseudo-likelihood if the method says so, and else by sampling. Call it in `parallel`."""
    options = Options(solver, TOL if tol is None else tol, max_iter)
    rng = np.random.default_rng(rng)
    if solver != "newton":
        raise ValueError(f"solver={solver!r} is only for a model that method='exact' can fit.")
    if method == "pseudolikelihood":
        if tol is None and len(observed.shares) * observed.space.width**2 > _MUCH_WORK:
            options = replace(options, tol=_SINGLE_TOL)
        return _by_pseudolikelihood(observed, sigma, options, rng)
    if tol is not None:
        raise ValueError(
            "A sampled fit takes no tol: it meets the moments to within the samples' own standard "
            "errors. Leave tol out, or fit a model small enough for method='exact'."
        )
    _require_few(observed)
    ridge, notes = choose_ridge(observed, sigma)
    return by_sampling(observed, ridge, notes, options, rng)


def _problem(objective: Sampled | PseudoLikelihood, ridge: Ridge) -> Problem:
    names = Names(objective.space, objective.observed.variables)
    return Problem(objective, ridge.penalty(objective.space), names=names)


def _require_few(observed: Observed) -> None:
    if observed.count > MOST_SAMPLES:
        raise ValueError(
            f"The rows and weights amount to {observed.count:.3g} samples, and chains can match "
            f"the precision of at most {MOST_SAMPLES:,}. If the weights are not counts, divide "
            "them by their mean. Otherwise scale them down, or use method='pseudolikelihood'."
        )


def by_sampling(
    observed: Observed,
    ridge: Ridge,
    notes: tuple[str, ...],
    options: Options,
    rng: np.random.Generator,
) -> Fitted:
    """For at most `MOST_SAMPLES` samples. Call it in `parallel`."""
    # The pseudo-likelihood counts each coupling twice, so it needs twice the ridge for one effect.
    added = max(ridge.couplings, Ridge.weak(observed).couplings)
    objective = Sampled(observed, observed.space.filled(0.0, added), options.max_iter, rng)
    solution = fit(_problem(objective, ridge), options, refine=objective.refine)
    assert objective.equilibrium is not None
    # The check may have run the chains on, so their last word is read again.
    solution = replace(solution, point=solution.problem.at(solution.point.beta))
    known = _normalise(observed, objective.equilibrium, rng)
    misses = ", ".join(f"{miss.name} by {miss.measured:.2f}" for miss in objective.outcome)
    report = replace(
        solution.report,
        status="estimated",
        solver="stochastic approximation",
        iterations=objective.steps,
        log_z_error=known.log_z.error,
        notes=(*notes, f"Fresh chains miss the {misses} of the samples' standard errors."),
    )
    miss = max(miss.estimate for miss in objective.outcome)
    return Fitted(observed, ridge, report, int(rng.integers(2**63)), known, miss)


def _normalise(
    observed: Observed, equilibrium: Equilibrium, rng: np.random.Generator
) -> Normalised:
    beta = equilibrium.beta
    log_z = log_partition(observed, beta, equilibrium.states, rng, equilibrium.jump)
    misses = equilibrium.misses
    scores = beta @ observed.targets + misses @ beta
    error = math.hypot(log_z.error, scores.std(ddof=1) / math.sqrt(len(scores)))
    entropy = Estimate(log_z.value - float(scores.mean()), error)
    moments = observed.targets + observed.space.by_cell(misses.mean(axis=0, dtype=float))
    return Normalised(equilibrium.chains, log_z, entropy, moments)


def _by_pseudolikelihood(
    observed: Observed, sigma: float | None, options: Options, rng: np.random.Generator
) -> Fitted:
    ridge, notes = choose_ridge(observed, sigma)
    objective = PseudoLikelihood(observed, np.float32 if options.tol >= _SINGLE_TOL else float)
    solution = fit(_problem(objective, ridge if ridge.couplings else Ridge.weak(observed)), options)
    if not ridge.couplings:
        if (released := _released(objective, solution, options)) is not None:
            solution = released
        else:
            cause = "In some samples a variable follows from the others without fail"
            ridge, notes = add_weak_ridge(observed, cause)
    note = "The moments are not matched: achieved is what the conditionals predict in the samples."
    report = replace(solution.report, status="pseudolikelihood", notes=(*notes, note))
    return Fitted(observed, ridge, report, int(rng.integers(2**63)))


def _released(objective: PseudoLikelihood, held: Solution, options: Options) -> Solution | None:
    """The fit with no ridge, or None if it runs away from the one with a weak ridge."""
    options = replace(options, max_iter=min(options.max_iter, _RELEASE_STEPS))
    try:
        solution = fit(_problem(objective, Ridge()), options, held.point.beta)
    except ConvergenceError:
        return None
    moves = (solution.point.beta - held.point.beta)[objective.space.width :]
    return None if np.abs(moves).max(initial=0) * objective.space.gap**2 > _RUNAWAY else solution
