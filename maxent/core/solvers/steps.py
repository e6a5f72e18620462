"""Choose a direction, and how far to go along it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from maxent.core.penalty import Penalty
from maxent.core.problem import Point, Problem
from maxent.core.solvers.preconditioners import Full, Preconditioner
from maxent.linalg import Array

Pairs = Sequence[tuple[Array, Array, float]]
"""Earlier steps, the changes of gradient that they made, and the products of the two."""


def direction(
    problem: Problem, point: Point, preconditioner: Preconditioner, pairs: Pairs
) -> Array:
    """The step to the minimum of the quadratic model, as corrected by earlier steps."""
    penalty = problem.penalty
    if penalty.is_smooth:
        return -_two_loop(point.residual, preconditioner, pairs, penalty.movable)
    if isinstance(preconditioner, Full):
        return (
            _active_set(problem, point, preconditioner.updated([pair[:2] for pair in pairs]))
            - point.beta
        )
    at_kink = penalty.kinked & (point.beta == 0)
    free = penalty.movable & ~(at_kink & (point.residual == 0))
    masked = [(step * free, change * free) for step, change, _ in pairs]
    pairs = [(step, change, curve) for step, change in masked if (curve := step @ change) > 0]
    step = -_two_loop(point.residual, preconditioner, pairs, free)
    step[at_kink & (step * point.residual > 0)] = 0
    return step


def _two_loop(gradient: Array, preconditioner: Preconditioner, pairs: Pairs, free: Array) -> Array:
    """L-BFGS, starting from the curvature model."""
    if not pairs:
        return preconditioner.solve(gradient, free)
    vector, shares = gradient.copy(), []
    for step, change, curve in reversed(pairs):
        shares.append(step @ vector / curve)
        vector = daxpy(change, vector, a=-shares[-1])
    vector = preconditioner.solve(vector, free)
    if not isinstance(preconditioner, Full):
        _, change, curve = pairs[-1]
        vector *= curve / (change @ preconditioner.solve(change, free))
    for step, change, curve in pairs:
        vector = daxpy(step, vector, a=shares.pop() - change @ vector / curve)
    return vector


def _stop_at_kinks(penalty: Penalty, beta: Array, moved: Array) -> Array:
    return np.where(penalty.kinked & (beta * moved < 0), 0.0, moved)


def _active_set(problem: Problem, point: Point, preconditioner: Full) -> Array:
    """Minimise the quadratic model with the kinked penalty, freeing and fixing many at a time."""
    penalty, beta, settled = problem.penalty, point.beta, True
    negligible = 1e-3 * np.minimum(problem.tolerance, point.excess * problem.tolerance)

    def model(trial: Array) -> float:
        step = trial - point.beta
        return step @ (point.gradient + preconditioner.matvec(step) / 2) + penalty.kink_value(trial)

    for turn in range(20 + len(beta)):
        residual = penalty.residual(beta, point.gradient + preconditioner.matvec(beta - point.beta))
        at_kink = penalty.kinked & (beta == 0)
        entering = at_kink & (np.abs(residual) > negligible) & settled
        if turn and settled and not entering.any():
            break
        free = penalty.movable & ~at_kink | entering
        while True:
            step = -preconditioner.solve(residual, free)
            if not (backwards := entering & (step * residual > 0)).any():
                break
            free = free & ~backwards
        crossing = np.flatnonzero(penalty.kinked & (beta * (beta + step) < 0))
        if not len(crossing):
            if turn and settled and not (entering & free).any():
                break
            beta, settled = beta + step, True
            continue
        # Going as far as the first kink always helps. Passing many at once usually helps more.
        lengths = -beta[crossing] / step[crossing]
        first = _stop_at_kinks(penalty, beta, beta + lengths.min() * step)
        first[crossing[lengths.argmin()]] = 0
        further = [t for t in (1, 0.5, 0.2, 0.05) if t > lengths.min()]
        trials = [first, *(_stop_at_kinks(penalty, beta, beta + t * step) for t in further)]
        beta, settled = min(trials, key=model), False
    return beta


class _Probe(NamedTuple):
    """A step length, with the change in value and the slope there."""

    length: float
    gain: float
    slope: float


def line_search(problem: Problem, point: Point, step: Array, may_cross: bool) -> Point | None:
    """An acceptable point along the step, or None if rounding hides every gain.

    A step that was not planned with the kinks in mind stops at each of them.
    """
    penalty, length = problem.penalty, 1.0
    noise = problem.rounding(point.beta) * (1 + abs(point.value)) + problem.objective.value_error
    short, long, best, refinements = None, None, None, 0
    for _ in range(60):
        beta = point.beta + length * step
        if not ((may_cross and length <= 1) or penalty.is_smooth):
            beta = _stop_at_kinks(penalty, point.beta, beta)
        moved = beta - point.beta
        if not np.count_nonzero(moved):
            break
        trial = problem.at(beta)
        start, end = np.dot(point.residual, moved), np.dot(trial.gradient, moved)
        expected = start
        if not penalty.is_smooth:
            end += penalty.kink_slope(np.sign(np.where(beta == 0, point.beta, beta))) @ moved
            kinks = penalty.kink_value(beta) - penalty.kink_value(point.beta)
            expected = point.gradient @ moved + kinks
        probe = _Probe(length, trial.value - point.value, end / length)
        if abs(expected) < 100 * noise:
            # Near the optimum the values agree to rounding, and only the slopes tell progress.
            is_better = probe.gain <= noise and end <= -0.8 * start
        else:
            is_better = probe.gain < 0.1 * min(expected, 0)
        if not is_better:
            long = probe
        elif long is None and end < 0.95 * start < 0 and length < 1e12:
            # The slope has hardly changed, so the model is far too steep here.
            short, best, length = probe, trial, 8 * length
            continue
        elif long is None or end >= 0.9 * start or refinements == 3:
            return trial
        else:
            # A point short of the bend would teach the curvature model nothing about it.
            short, best, refinements = probe, trial, refinements + 1
        length = _between(short or _Probe(0, 0, start / length), long, 0.4 if is_better else 1e-4)
    return best


def _between(short: _Probe, long: _Probe, least: float) -> float:
    """Guess where the least value lies, at least this share of the way along."""
    width = long.length - short.length
    gain, start, end = long.gain - short.gain, short.slope * width, long.slope * width
    # The tangents at the two ends meet near the bend that a wild step has passed.
    bend = (end - gain) / (end - start)
    share = bend if bend < 0.3 else min(bend, start / (2 * (start - gain)))
    return short.length + width * (min(max(share, least), 0.7) if np.isfinite(share) else least)
