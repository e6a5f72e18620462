"""Newton's method on many duals of one distribution at once, with a proof for each that it ends.

Each problem has its own target, and may have its own prior. They share their features and their
ridge, or else each has its own features. The proof is that of `existence.proof`: applied linearly,
the last Newton step meets the targets and takes less than half of each probability, so no outcome
is forced to vanish.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maxent.core.problem import Problem
from maxent.core.solvers.stacked import Stacked, Whitening
from maxent.core.solvers.whitened import Whitened
from maxent.linalg import EPS, Array, collect
from maxent.progress import tick

# A problem that needs more steps is near a boundary, or past it.
_MOST_STEPS = 60
# A step may lower a log probability by so many nats. Its quadratic model is useless far sooner.
_LONGEST_STEP = 30.0
# A step must gain this share of what its slope promises. Otherwise it is cut to the next share.
_SUFFICIENT_GAIN = 1e-4
_BACKTRACK = 0.3
# The first Hessians are summed in single precision. A Hessian is damped by a few times its
# rounding, as a share of its trace, and a proof needs every variance to be so many times that.
_SINGLE_STEPS = 6
_DAMPING_ULPS = 4
_DAMPING_MARGIN = 10
# Nor will a variance do that is below this, or below so many times the targets' rounding.
_LEAST_VARIANCE = 1e-9
_ROUNDING_MARGIN = 1e3
# A Hessian is kept until the scores may have moved this far apart, which bounds its relative error.
_MOST_DRIFT = 0.2
# `minimise` takes a last step from a point that has converged. A batch aims so much below `tol`.
_SAFETY = 10
# Up to this, a loose bound on the inverse Hessian does as well as its trace.
_ROUGH_FLATNESS = 300
# Scores within this of 0 neither overflow nor all underflow.
_SAFE_SCORE = 300.0
# The dual must pass its floor by this share of the scores' size to prove a target infeasible.
_FLOOR_MARGIN = 1e-7


class Batch(NamedTuple):
    """A row for each problem. β and the probabilities mean nothing unless it is certified."""

    beta: Array
    probabilities: Array
    is_certified: Array
    """Whether the target is interior, and has passed the final check."""
    is_infeasible: Array
    """Whether it was shown to be out of reach. `fit` must decide a problem that is neither."""

    @classmethod
    def blank(cls, targets: Array, points: int) -> "Batch":
        verdicts = np.zeros((2, len(targets)), bool)
        return cls(np.zeros(targets.shape), np.empty((len(targets), points)), *verdicts)


@dataclass
class _Iterates:
    """The unfinished problems of a block, in whitened units."""

    rows: Array
    beta: Array
    value: Array
    step: Array
    gain: Array
    """What the slope promises for the whole step: the squared Newton decrement."""
    length: Array
    """The share of the step to try."""
    hessian: Array
    damping: Array
    drift: Array
    """How far any two scores may have moved apart since the Hessian was taken."""

    @classmethod
    def at_zero(cls, count: int, size: int) -> "_Iterates":
        return cls(
            rows=np.arange(count),
            beta=np.zeros((count, size)),
            value=np.full(count, np.inf),
            step=np.zeros((count, size)),
            gain=np.zeros(count),
            length=np.zeros(count),
            hessian=np.empty((count, size, size)),
            damping=np.zeros(count),
            drift=np.full(count, np.inf),
        )

    def take(self, kept: Array) -> "_Iterates":
        return _Iterates(*(values[kept] for values in vars(self).values()))


class _Local(NamedTuple):
    """The dual at a trial. The masses and means have one row, if all the problems share them."""

    masses: Array
    totals: Array
    mean: Array
    value: Array
    gradient: Array


def solve_batch(
    problem: Problem, features: Array, targets: Array, log_prior: Array, max_iter: int
) -> Batch:
    """Minimise log Σ exp(log_prior + features·β) − β·target + ridge, for each row of `targets`.

    `problem` gives the scales, the ridge and the tolerance. Its objective is the dual of these
    (n, m) features with an even prior, and with their mean as its target. The (B, m) targets are in
    its units. `log_prior` is (n,) or (B, n), and may hold -inf. Call this inside `parallel`.
    """
    count = len(targets)
    batch = Batch.blank(targets, len(features))
    white = Whitened(problem, features, count, max_iter)

    def solve_block(cut: slice) -> None:
        own = log_prior[None] if log_prior.ndim == 1 else log_prior[cut]
        out = Batch(*(values[cut] for values in batch))
        whitened = (targets[cut] - white.centre) @ white.whitening
        beta = _Newton(white, max_iter).solve(whitened, own, out)
        np.matmul(beta, white.whitening.T, out=out.beta)
        # The final check is on what is returned, and takes in the redundant features.
        residuals = out.probabilities @ features - targets[cut] + problem.penalty.ridge * out.beta
        is_met = (np.abs(residuals) <= problem.tolerance).all(axis=1)
        out.is_certified[:] &= is_met & white.is_consistent(targets[cut])

    size = white.block_size
    collect(solve_block, [slice(start, start + size) for start in range(0, count, size)])
    return batch


def solve_stack(
    features: Array, even: Whitening, targets: Array, log_prior: Array, tol: float, max_iter: int
) -> tuple[Array, Array]:
    """The probabilities of problems with (B, n, m) features of their own, and which are certified.

    The first feature and its target are 1. `even` whitens the features under an even prior.
    """
    white = Stacked.of(features, targets, even, tol)
    whitened = np.einsum("bij,bj->bi", even.maps[:, 1:], targets)
    out = Batch.blank(whitened, features.shape[1])
    _Newton(white, max_iter).solve(whitened, log_prior, out)
    # The others passed Newton's own test. These must follow from them, to rounding.
    residuals = (out.probabilities[:, None] @ features)[:, 0] - targets
    is_met = (np.abs(residuals) <= max(tol, white.noise)) | ~even.is_idle
    return out.probabilities, out.is_certified & even.is_clear & is_met.all(axis=1)


def _of(values: Array, rows: Array | slice) -> Array:
    """Some problems' values, or the one row that all share."""
    return values if len(values) == 1 else values[rows]


def _chosen(mask: Array) -> Array | slice:
    """An index that copies nothing if it takes every row."""
    return slice(None) if mask.all() else np.flatnonzero(mask)


def _lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("bj,bj->b", vectors, vectors))


def _solved(matrices: Array, columns: Array) -> Array:
    return columns / matrices if matrices.shape[1] == 1 else np.linalg.solve(matrices, columns)


class _Newton:
    """It solves one block. `_white` holds the features of the problems that are unfinished."""

    def __init__(self, white: Whitened | Stacked, max_iter: int) -> None:
        self._white = white
        self._max_iter = min(max_iter, _MOST_STEPS)
        self._least_variance = max(_LEAST_VARIANCE, _ROUNDING_MARGIN * white.noise)
        self._floor_margin = max(_FLOOR_MARGIN, _ROUNDING_MARGIN * white.noise)

    def solve(self, targets: Array, log_prior: Array, out: Batch) -> Array:
        """Fill in the probabilities and the verdicts. The targets and β are in whitened units."""
        whole = self._white
        log_prior = log_prior - log_prior.max(axis=1, keepdims=True)
        beta = self._iterate(targets, log_prior, out)
        self._white = whole
        probabilities = self._masses(beta, log_prior, out.probabilities)[0]
        probabilities *= 1 / (probabilities @ np.ones((probabilities.shape[1], 1)))
        return beta

    def _masses(self, beta: Array, log_prior: Array, out: Array) -> tuple[Array, Array | float]:
        """Each outcome's mass, and the log of what each problem's masses were divided by."""
        scores = self._white.scores(beta, out)
        if log_prior.any():
            scores += log_prior
        if self._white.radius * _lengths(beta).max() < _SAFE_SCORE:
            return np.exp(scores, out=scores), 0.0
        peaks = scores.max(axis=1)
        scores -= peaks[:, None]
        return np.exp(scores, out=scores), peaks

    def _at(self, beta: Array, targets: Array, log_prior: Array, room: Array) -> _Local:
        is_shared = len(log_prior) == 1 and not beta.any()
        distinct = beta[:1] if is_shared else beta
        masses, peaks = self._masses(distinct, log_prior, room[: len(distinct)])
        totals, mean = self._white.means(masses)
        value = np.log(totals) + peaks - np.einsum("bj,bj->b", beta, targets)
        gradient = mean - targets
        if self._white.ridge is not None:
            shrinkage = beta @ self._white.ridge
            value += np.einsum("bj,bj->b", beta, shrinkage) / 2
            gradient += shrinkage
        return _Local(masses, totals, mean, value, gradient)

    def _iterate(self, targets: Array, log_prior: Array, out: Batch) -> Array:
        """Return β, and record each problem's verdict."""
        # With no ridge the least value is −KL, which the least likely outcome bounds.
        floors = log_prior.min(axis=1, initial=np.inf, where=log_prior > -np.inf)
        if self._white.ridge is not None:
            floors = np.full(1, -np.inf)
        answers = np.zeros_like(targets)
        live = _Iterates.at_zero(*targets.shape)
        for steps in range(self._max_iter + 1):
            tick()
            is_single = steps < _SINGLE_STEPS
            if steps == _SINGLE_STEPS:
                live.drift[:] = np.inf
            trial = live.beta + live.length[:, None] * live.step
            local = self._at(
                trial, targets[live.rows], _of(log_prior, live.rows), out.probabilities
            )
            size = 1 + self._white.radius * _lengths(trial)
            is_taken = self._advance(live, trial, local, size, is_single)
            is_proved, is_flat = self._judge(live, local, is_taken)
            answers[live.rows[is_proved]] = live.beta[is_proved] + live.step[is_proved]
            out.is_certified[live.rows[is_proved]] = True
            is_below = local.value < _of(floors, live.rows) - self._floor_margin * size
            out.is_infeasible[live.rows[is_below]] = True
            is_done = is_proved | is_below | (is_flat & (not is_single))
            if is_done.all():
                break
            if is_done.any():
                kept = np.flatnonzero(~is_done)
                live = live.take(kept)
                self._white = self._white.take(kept)
        return answers

    def _advance(
        self, live: _Iterates, trial: Array, local: _Local, size: Array, is_single: bool
    ) -> Array:
        """Move to the trials that gain enough, and shorten the other steps. Return which moved.

        `size` bounds each problem's scores.
        """
        radius = self._white.radius
        noise = 16 * EPS * (np.abs(local.value) + size)
        is_taken = local.value <= live.value - _SUFFICIENT_GAIN * live.length * live.gain + noise
        is_taken &= np.isfinite(local.value)
        taken = _chosen(is_taken)
        live.drift[taken] += 2 * radius * (live.length * _lengths(live.step))[taken]
        live.length *= _BACKTRACK
        self._refresh(live, local, is_taken & (live.drift > _MOST_DRIFT), is_single)
        gradient = local.gradient[taken]
        if len(local.masses) < len(gradient):
            step = -np.linalg.solve(live.hessian[0], gradient.T).T
        else:
            step = -_solved(live.hessian[taken], gradient[:, :, None])[:, :, 0]
        live.beta[taken] = trial[taken]
        live.value[taken] = local.value[taken]
        live.step[taken] = step
        live.gain[taken] = np.abs(np.einsum("bj,bj->b", gradient, step))
        # A long way from the start, as under a steep prior, a step may be as long again.
        allowed = _LONGEST_STEP + size[taken]
        live.length[taken] = allowed / np.maximum(radius * _lengths(step), allowed)
        return is_taken

    def _refresh(self, live: _Iterates, local: _Local, is_stale: Array, is_single: bool) -> None:
        if not is_stale.any():
            return
        stale = _chosen(is_stale)
        kind = np.float32 if is_single else np.float64
        masses = _of(local.masses, stale)
        probabilities = np.empty(masses.shape, kind)
        np.multiply(masses, 1 / _of(local.totals, stale)[:, None], out=probabilities)
        mean = _of(local.mean, stale)
        hessian = self._white.second_moments(probabilities, stale)
        diagonal = np.einsum("bjj->bj", hessian)
        damping = _DAMPING_ULPS * float(np.finfo(kind).eps) * (1 + np.einsum("bj->b", diagonal))
        diagonal += damping[:, None]
        hessian -= np.einsum("bi,bj->bij", mean, mean)
        if self._white.ridge is not None:
            hessian += self._white.ridge
        live.hessian[stale] = hessian
        live.damping[stale] = damping
        live.drift[stale] = 0

    def _judge(self, live: _Iterates, local: _Local, is_taken: Array) -> tuple[Array, Array]:
        """Which problems the next step finishes, with a proof, and which are too flat for one.

        A step leaves a share of each error that is bounded by its Hessian's relative error along
        the way. What it leaves must be as small as `minimise` asks.
        """
        is_proved = np.zeros(len(is_taken), bool)
        is_flat = is_proved.copy()
        diameter = 2 * self._white.radius
        left = np.minimum(2 * (live.drift + diameter * _lengths(live.step)), 1)
        decrement = np.sqrt(live.gain)
        near = np.flatnonzero(is_taken & (_SAFETY * left * decrement <= self._white.tol))
        if not len(near):
            return is_proved, is_flat
        flatness = self._flatness(live, local, near)
        blur = live.damping[near] * flatness
        is_flat[near] = ~((_DAMPING_MARGIN * blur < 1) & (self._least_variance * flatness < 1))
        errors = np.abs(self._white.errors(local.gradient[near], live.step[near])).max(axis=1)
        errors = np.maximum(errors, decrement[near] / self._white.tol)
        is_settled = errors * np.minimum(left[near] + blur, 1) <= 1 / _SAFETY
        # The exact Hessian is at least half of this one, which bounds the exact step's length.
        is_safe = 2 * diameter * decrement[near] * np.sqrt(flatness) < 0.5
        is_proved[near] = is_settled & is_safe & ~is_flat[near]
        return is_proved, is_flat

    def _flatness(self, live: _Iterates, local: _Local, near: Array) -> Array:
        """A bound on the reciprocal of the least variance, for some problems."""
        # No variance is below that of the even prior, which is 1, times the least ratio to it.
        masses = _of(local.masses, near)
        bound = _of(local.totals, near) / (masses.shape[1] * masses.min(axis=1))
        flatness = bound * np.ones(len(near))
        is_loose = ~(flatness < _ROUGH_FLATNESS)
        hessian = live.hessian[near[is_loose]]
        inverse = _solved(hessian, np.broadcast_to(np.eye(hessian.shape[1]), hessian.shape))
        flatness[is_loose] = np.abs(np.einsum("bjj->bj", inverse)).sum(axis=1)
        return flatness
