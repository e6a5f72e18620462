"""Choose a direction, and how far to go along it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from maxent.core.problem import Point, Problem
from maxent.core.solvers.preconditioners import Full, Preconditioner
from maxent.linalg import Array

Pairs = Sequence[tuple[Array, Array, float]]
"""Earlier steps, the changes of gradient that they made, and the products of the two."""

# The active-set method has this many turns, and one more for each coordinate. It leaves on its
# kink a coordinate whose residual is below this share of its tolerance.
_TURNS = 20
_NEGLIGIBLE = 1e-3
# The shares of a step that are tried, when it passes several kinks.
_PROJECTED_LENGTHS = 1, 0.5, 0.2, 0.05

_MOST_PROBES = 60
# A step must gain this share of what its slope promises (Armijo's condition).
_SUFFICIENT_GAIN = 0.1
# A promise below this many times the rounding of the value is judged by the slopes: the one at the
# end may have turned by the next share of that at the start.
_VISIBLE_GAIN = 100
_MOST_TURN = 0.8
# A step that keeps this share of its slope is far too short. It grows by the next, up to the last.
_UNCHANGED_SLOPE = 0.95
_GROWTH = 8
_LONGEST = 1e12
# After a step that was too long, one that keeps more of its slope than this (Wolfe's condition)
# is lengthened again, so many times.
_STEEP_SLOPE = 0.9
_MOST_REFINEMENTS = 3
# The next probe lies at least this share of the way from a good step to one that was too long, or
# the next share if there is no good one; and at most the last.
_LEAST_SHARE = 0.4
_LEAST_BACKTRACK = 1e-4
_MOST_SHARE = 0.7
# A bend within this share of the way is sharp, and no parabola describes it.
_SHARP_BEND = 0.3


def direction(
    problem: Problem, point: Point, preconditioner: Preconditioner, pairs: Pairs
) -> Array:
    """The step to the minimum of the quadratic model, as corrected by earlier steps."""
    penalty = problem.penalty
    if penalty.is_smooth:
        return -_two_loop(point.residual, preconditioner, pairs, penalty.movable)
    if isinstance(preconditioner, Full):
        model = preconditioner.updated([pair[:2] for pair in pairs])
        return _active_set(problem, point, model) - point.beta
    at_kink = penalty.at_kink(point.beta)
    free = penalty.movable & ~(at_kink & (point.residual == 0))
    masked = [(step * free, change * free) for step, change, _ in pairs]
    pairs = [(step, change, curve) for step, change in masked if (curve := step @ change) > 0]
    step = -_two_loop(point.residual, preconditioner, pairs, free)
    step[at_kink & (step * point.residual > 0)] = 0
    return step


def _two_loop(gradient: Array, preconditioner: Preconditioner, pairs: Pairs, free: Array) -> Array:
    """L-BFGS, starting from the preconditioner."""
    if not pairs:
        return preconditioner.solve(gradient, free)
    vector = gradient.copy()
    shares = []
    for step, change, curve in reversed(pairs):
        shares.append(step @ vector / curve)
        vector = daxpy(change, vector, a=-shares[-1])
    vector = preconditioner.solve(vector, free)
    if not preconditioner.is_to_scale:
        _, change, curve = pairs[-1]
        vector *= curve / (change @ preconditioner.solve(change, free))
    for step, change, curve in pairs:
        vector = daxpy(step, vector, a=shares.pop() - change @ vector / curve)
    return vector


def _active_set(problem: Problem, point: Point, model: Full) -> Array:
    """Minimise the quadratic model with the kinked penalty, freeing and fixing many at a time."""
    penalty = problem.penalty
    negligible = _NEGLIGIBLE * min(1, point.excess) * problem.tolerance
    beta = point.beta
    is_settled = True
    for turn in range(_TURNS + len(beta)):
        residual = penalty.residual(beta, point.gradient + model.matvec(beta - point.beta))
        at_kink = penalty.at_kink(beta)
        entering = at_kink & (np.abs(residual) > negligible) & is_settled
        if turn and is_settled and not entering.any():
            break
        step, has_entered = _freeing_step(model, residual, penalty.movable & ~at_kink, entering)
        moved = beta + step
        is_blocked = (penalty.stopped(beta, step) != moved).any()
        if turn and is_settled and not (is_blocked or has_entered):
            break
        beta = _past_kinks(problem, point, model, beta, step) if is_blocked else moved
        is_settled = not is_blocked
    return beta


def _freeing_step(model: Full, residual: Array, free: Array, entering: Array) -> tuple[Array, bool]:
    """The step that frees those entering coordinates which it moves the right way, if any."""
    while True:
        step = -model.solve(residual, free | entering)
        backwards = entering & (step * residual > 0)
        if not backwards.any():
            return step, bool(entering.any())
        entering = entering & ~backwards


def _past_kinks(problem: Problem, point: Point, model: Full, beta: Array, step: Array) -> Array:
    """Going as far as the first kink always helps. Passing many at once usually helps more."""
    penalty = problem.penalty

    def value(trial: Array) -> float:
        whole = trial - point.beta
        return whole @ (point.gradient + model.matvec(whole) / 2) + penalty.kink_value(trial)

    kinks = penalty.next_kink(beta, step)
    lengths = np.where(step == 0, np.inf, (kinks - beta) / step)
    nearest = lengths.argmin()
    first = penalty.stopped(beta, lengths[nearest] * step)
    first[nearest] = kinks[nearest]
    further = (length for length in _PROJECTED_LENGTHS if length > lengths[nearest])
    return min([first, *(penalty.stopped(beta, length * step) for length in further)], key=value)


class _Probe(NamedTuple):
    """A step length, with the change in value and the slopes at its two ends."""

    length: float
    gain: float
    start: float
    end: float
    is_better: bool


def line_search(problem: Problem, point: Point, step: Array, may_cross: bool) -> Point | None:
    """An acceptable point along the step, or None if rounding hides every gain.

    A step that was not planned with the kinks in mind stops at each of them.
    """
    penalty = problem.penalty
    noise = problem.rounding(point.beta) * (1 + abs(point.value)) + problem.objective.value_error
    length = 1.0
    short = long = best = None
    refinements = 0
    for _ in range(_MOST_PROBES):
        is_planned = penalty.is_smooth or (may_cross and length <= 1)
        beta = (penalty.moved if is_planned else penalty.stopped)(point.beta, length * step)
        moved = beta - point.beta
        if not np.count_nonzero(moved):
            break
        trial = problem.at(beta)
        probe = _probe(problem, point, trial, moved, length, noise)
        if not probe.is_better:
            long = probe
            length = _between(short or _Probe(0, 0, 0, probe.start, True), long, _LEAST_BACKTRACK)
            continue
        if long is None:
            is_short = probe.end < _UNCHANGED_SLOPE * probe.start < 0 and length < _LONGEST
        else:
            is_short = probe.end < _STEEP_SLOPE * probe.start and refinements < _MOST_REFINEMENTS
        if not is_short:
            return trial
        # The model is far too steep here, or the point is short of a bend and would teach the
        # preconditioner nothing about it.
        short = probe
        best = trial
        refinements += long is not None
        length = _GROWTH * length if long is None else _between(short, long, _LEAST_SHARE)
    return best


def _probe(
    problem: Problem, point: Point, trial: Point, moved: Array, length: float, noise: float
) -> _Probe:
    penalty = problem.penalty
    start = promise = np.dot(point.residual, moved)
    end = np.dot(trial.gradient, moved)
    if not penalty.is_smooth:
        sides = np.sign(np.where(trial.beta == 0, point.beta, trial.beta))
        end += penalty.kink_slope(sides) @ moved
        kinks = penalty.kink_value(trial.beta) - penalty.kink_value(point.beta)
        promise = point.gradient @ moved + kinks
    gain = trial.value - point.value
    if abs(promise) < _VISIBLE_GAIN * noise:
        # Near the optimum the values agree to rounding, and only the slopes tell progress.
        is_better = gain <= noise and end <= -_MOST_TURN * start
    else:
        is_better = gain < _SUFFICIENT_GAIN * min(promise, 0)
    return _Probe(length, gain, start / length, end / length, is_better)


def _between(short: _Probe, long: _Probe, least: float) -> float:
    """Guess where the least value lies, at least this share of the way along."""
    width = long.length - short.length
    gain = long.gain - short.gain
    start = short.end * width
    end = long.end * width
    # The tangents at the two ends meet near the bend that a wild step has passed.
    bend = (end - gain) / (end - start)
    share = bend if bend < _SHARP_BEND else min(bend, start / (2 * (start - gain)))
    share = min(max(share, least), _MOST_SHARE) if np.isfinite(share) else least
    return short.length + width * share
