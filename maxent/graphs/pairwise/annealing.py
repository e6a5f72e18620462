"""log Z by annealed importance sampling (Neal, 2001), from the independent model and back to it."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from maxent.errors import ConvergenceError
from maxent.graphs.pairwise.chains import Move, advanced, independent_states
from maxent.graphs.pairwise.observed import Observed
from maxent.graphs.pairwise.space import Energy, Space
from maxent.linalg import Array

# Each way has so many chains, or the next number past so many features.
_CHAINS = 1024
_FEWER_CHAINS = 192
_MANY_FEATURES = 128
_LEAST_STEPS = 16
_MOST_STEPS = 8192
# With a greater variance of the log weights, a few chains carry the mean and its error is too low.
_MOST_VARIANCE = 1.0
# The two ways must agree within this many standard errors.
_MOST_ERRORS = 4
# The rounding of a single-precision score, as a share of its size.
_ROUNDING = 1e-6


class Estimate(NamedTuple):
    value: float
    error: float


def _log_weights(
    space: Space,
    base: Array,
    change: Energy,
    states: Array,
    path: Array,
    rng: np.random.Generator,
    jump: Move | None,
) -> Array:
    """Carry chains through the models base + t·change, for each t of the path."""
    logs = np.zeros(states.shape[1])
    for before, after in zip(path[:-1].tolist(), path[1:].tolist(), strict=True):
        logs += (after - before) * space.scores(change, states)
        energy = Energy(base + after * change.fields, after * change.couplings)
        states = advanced(space, energy, states, 1, rng, jump)
    return logs


def _log_mean(logs: Array) -> Estimate:
    value = float(logsumexp(logs)) - math.log(len(logs))
    return Estimate(value, float(np.exp(logs - value).std(ddof=1)) / math.sqrt(len(logs)))


def log_partition(
    observed: Observed,
    beta: Array,
    mixed: Array,
    rng: np.random.Generator,
    jump: Move | None = None,
) -> Estimate:
    """log Z and its standard error, given independent chains that have the model's distribution."""
    space = observed.space
    energy = space.unpack(beta)
    base = observed.independent_fields.astype(np.float32)
    change = Energy(energy.fields - base, energy.couplings)
    log_base = float(space.log_normalisers(base[:, None].astype(float)).sum())
    count = _CHAINS if space.width <= _MANY_FEATURES else _FEWER_CHAINS
    mixed = mixed[:, :count]
    # Were each sweep a new draw, the log weights would have the scores' variance over the steps.
    steps = max(_LEAST_STEPS, math.ceil(1.5 * space.scores(change, mixed).var() / _MOST_VARIANCE))
    while True:
        steps = min(steps, _MOST_STEPS)
        path = np.linspace(0, 1, steps + 1)
        start = independent_states(space, base, count, rng)
        there = _log_weights(space, base, change, start, path, rng, jump)
        back = _log_weights(space, base, change, mixed, path[::-1], rng, jump)
        upward = _log_mean(there)
        downward = _log_mean(back)
        error = math.hypot(upward.error, downward.error, _ROUNDING * (1 + abs(upward.value)))
        variance = max(there.var(), back.var())
        gap = abs(upward.value + downward.value)
        if variance <= _MOST_VARIANCE and gap <= _MOST_ERRORS * error:
            return Estimate(log_base + (upward.value - downward.value) / 2, error / 2)
        if steps == _MOST_STEPS:
            raise ConvergenceError(
                f"log Z cannot be estimated: after {steps:,} steps, annealing to the model and "
                f"from it differ by {gap:.2g}, and the log weights have a variance of "
                f"{variance:.2g}. The model has modes that the chains seldom move between. Weaken "
                "the couplings with sigma=, or take them from method='pseudolikelihood'."
            )
        steps = math.ceil(steps * max(2, min(1.5 * variance / _MOST_VARIANCE, 8)))
