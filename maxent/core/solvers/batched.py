"""Newton's method on many duals of one distribution at once, with a proof for each that it ends.

The problems share their features and their ridge. Each has its own target, and may have its own
prior. The proof is that of `existence.proof`: applied linearly, the last Newton step meets the
targets and takes less than half of each probability, so no outcome is forced to vanish.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from maxent.core.fit import find_face
from maxent.core.problem import Problem
from maxent.linalg import EPS, TINY, Array, collect, triangle
from maxent.linalg.factor import RESULT_PIVOT, cholesky
from maxent.progress import tick

# A block of problems has about this many scores, and enough rows for BLAS to run at speed.
_BLOCK_ENTRIES = 2**17
_LEAST_BLOCK = 64
# No array of working values has more entries than this, unless one problem needs them.
_MOST_ENTRIES = 2**22
# A problem that needs more steps is near a boundary, or past it.
_MOST_STEPS = 60
# A step may lower a log probability by so many nats. Its quadratic model is useless far sooner.
_LONGEST_STEP = 30.0
# A step must gain this share of what its slope promises. Otherwise it is cut to the next share.
_SUFFICIENT_GAIN = 1e-4
_BACKTRACK = 0.3
# This share of the second moments keeps a Hessian from being singular.
_DAMPING = 1e-14
# A variance below this, or below so many times the targets' rounding, is too small for a proof.
_LEAST_VARIANCE = 1e-9
_ROUNDING_MARGIN = 1e3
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

    def take(self, kept: Array) -> "_Iterates":
        return _Iterates(*(values[kept] for values in vars(self).values()))


class _Local(NamedTuple):
    value: Array
    mean: Array
    gradient: Array
    hessian: Array


def solve_batch(
    problem: Problem, features: Array, targets: Array, log_prior: Array, max_iter: int
) -> Batch:
    """Minimise log Σ exp(log_prior + features·β) − β·target + ridge, for each row of `targets`.

    `problem` gives the scales, the ridge and the tolerance. Its objective is the dual of these
    (n, m) features with an even prior, and with their mean as its target. The (B, m) targets are in
    its units. `log_prior` is (n,) or (B, n), and may hold -inf. Call this inside `parallel`.
    """
    count = len(targets)
    batch = Batch(
        np.zeros(targets.shape),
        np.empty((count, len(features))),
        np.zeros(count, bool),
        np.zeros(count, bool),
    )
    newton = _Newton(problem, features, count, min(max_iter, _MOST_STEPS))

    def solve_block(cut: slice) -> None:
        own = log_prior[None] if log_prior.ndim == 1 else log_prior[cut]
        newton.solve(targets[cut], own, Batch(*(values[cut] for values in batch)))

    size = newton.block_size
    collect(solve_block, [slice(start, start + size) for start in range(0, count, size)])
    return batch


def _independent(problem: Problem, centred: Array, max_iter: int) -> tuple[Array, Array]:
    """The coordinates that repeat no earlier one, and a basis of the idle directions."""
    size = centred.shape[1]
    covariance = centred.T @ centred / len(centred) + np.diag(problem.penalty.ridge)
    if cholesky(covariance, RESULT_PIVOT, 1 / problem.objective.scales.spread) is None:
        face = find_face(problem, None, max_iter).face
        assert face is not None
        if face.aliased is not None and face.null is not None:
            return np.flatnonzero(~face.aliased), face.null
    return np.arange(size), np.zeros((size, 0))


def _of(values: Array, rows: Array) -> Array:
    """Some problems' values, or the one row that all share."""
    return values if len(values) == 1 else values[rows]


class _Newton:
    """The features are whitened once, so that second moments keep the digits of a variance."""

    def __init__(self, problem: Problem, features: Array, count: int, max_iter: int) -> None:
        self._problem = problem
        self._max_iter = max_iter
        self._features = features
        self._centre = features.mean(axis=0)
        centred = features - self._centre
        free, self._null = _independent(problem, centred, max_iter)
        roots = np.diag(np.sqrt(problem.penalty.ridge))[:, free]
        root = triangle(np.vstack([centred[:, free] / len(features) ** 0.5, roots]))
        size = len(free)
        self._whitening = np.zeros((features.shape[1], size))
        self._whitening[free] = solve_triangular(root, np.eye(size))
        self._white = np.ascontiguousarray((centred @ self._whitening).T)
        self._ridge = self._whitening.T * problem.penalty.ridge @ self._whitening
        self._radius = np.linalg.norm(self._white, axis=0).max()
        scales = problem.objective.scales
        self._rounding = scales.tolerance(8 * EPS)
        noise = (self._rounding @ np.abs(self._whitening)).max(initial=0)
        self._least_variance = max(_LEAST_VARIANCE, _ROUNDING_MARGIN * noise)
        self._to_excess = root / problem.tolerance[free]
        self._to_reach = self._whitening.T * scales.spread
        self._products = self._pair_products(count)
        entries = max(len(features), size**2)
        widest = entries if self._products is not None else max(self._white.size, entries)
        wanted = max(_BLOCK_ENTRIES // entries, _LEAST_BLOCK)
        self.block_size = max(min(wanted, _MOST_ENTRIES // widest), 1)

    def _pair_products(self, count: int) -> tuple[Array, Array] | None:
        """1, each feature and each product of two, with the row that holds each product.

        One matrix product then gives every problem's moments. It pays if there are many problems.
        """
        size, points = self._white.shape
        first, second = np.triu_indices(size)
        if size > count or len(first) * points > _MOST_ENTRIES:
            return None
        place = np.empty((size, size), np.intp)
        place[first, second] = place[second, first] = 1 + size + np.arange(len(first))
        pairs = self._white[first] * self._white[second]
        return np.vstack([np.ones(points), self._white, pairs]), place

    def _masses(self, beta: Array, log_prior: Array, out: Array | None) -> tuple[Array, Array]:
        """Each outcome's mass, and the log of what each problem's masses were divided by."""
        scores = np.matmul(beta, self._white, out=out)
        scores += log_prior
        peaks = scores.max(axis=1)
        scores -= peaks[:, None]
        return np.exp(scores, out=scores), peaks

    def _at(self, beta: Array, targets: Array, log_prior: Array) -> _Local:
        masses, peaks = self._masses(beta, log_prior, None)
        size = len(self._white)
        if self._products is None:
            totals = masses.sum(axis=1)
            masses /= totals[:, None]
            mean = masses @ self._white.T
            hessian = (masses[:, None] * self._white) @ self._white.T
        else:
            moments = masses @ self._products[0].T
            totals = moments[:, 0].copy()
            moments /= totals[:, None]
            mean = moments[:, 1 : 1 + size]
            hessian = moments.take(self._products[1], axis=1)
        diagonal = np.einsum("bjj->bj", hessian)
        diagonal += _DAMPING * (1 + diagonal)
        hessian -= mean[:, :, None] * mean[:, None]
        shrinkage = beta @ self._ridge
        if self._problem.penalty.has_ridge:
            hessian += self._ridge
        value = np.log(totals) + peaks + np.vecdot(beta, shrinkage / 2 - targets)
        return _Local(value, mean, mean + shrinkage - targets, hessian)

    def solve(self, targets: Array, log_prior: Array, out: Batch) -> None:
        """Fill in the results of one block."""
        centred = targets - self._centre
        beta = np.zeros((len(targets), len(self._white)))
        self._iterate(centred @ self._whitening, log_prior, beta, out)
        probabilities = self._masses(beta, log_prior, out.probabilities)[0]
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        np.matmul(beta, self._whitening.T, out=out.beta)
        # The final check is on what is returned, and takes in the redundant features.
        residuals = (
            probabilities @ self._features + self._problem.penalty.ridge * out.beta - targets
        )
        is_met = (np.abs(residuals) <= self._problem.tolerance).all(axis=1)
        is_consistent = np.abs(centred @ self._null) <= self._rounding @ np.abs(self._null)
        out.is_certified[:] &= is_met & is_consistent.all(axis=1)

    def _iterate(self, targets: Array, log_prior: Array, answers: Array, out: Batch) -> None:
        count = len(targets)
        # With no ridge the least value is −KL, which the least likely outcome bounds.
        floors = log_prior.min(axis=1, initial=np.inf, where=log_prior > -np.inf)
        if self._problem.penalty.has_ridge:
            floors = np.full(1, -np.inf)
        values = np.full(count, np.inf)
        zeros = np.zeros_like(answers)
        live = _Iterates(np.arange(count), zeros, values, zeros.copy(), *np.zeros((2, count)))
        for _ in range(self._max_iter + 1):
            tick()
            trial = live.beta + live.length[:, None] * live.step
            local = self._at(trial, targets[live.rows], _of(log_prior, live.rows))
            is_taken = self._advance(live, trial, local)
            is_over = is_taken & self._is_settled(live, local)
            rows = live.rows[is_over]
            answers[rows] = (live.beta + live.step)[is_over]
            out.is_certified[rows] = self._is_proved(live.step[is_over], local, is_over)
            margin = _FLOOR_MARGIN * (1 + self._radius * np.abs(live.beta).sum(axis=1))
            is_below = ~is_over & (live.value < _of(floors, live.rows) - margin)
            out.is_infeasible[live.rows[is_below]] = True
            if (is_done := is_over | is_below).all():
                return
            if is_done.any():
                live = live.take(~is_done)

    def _advance(self, live: _Iterates, trial: Array, local: _Local) -> Array:
        """Move to the trials that gain enough, and shorten the other steps. Return which moved."""
        noise = 16 * EPS * (1 + np.abs(local.value) + self._radius * np.abs(trial).sum(axis=1))
        is_taken = local.value <= live.value - _SUFFICIENT_GAIN * live.length * live.gain + noise
        is_taken &= np.isfinite(local.value)
        live.length *= _BACKTRACK
        taken = slice(None) if is_taken.all() else is_taken
        gradient = local.gradient[taken]
        step = -_solved(local.hessian[taken], gradient[:, :, None])[:, :, 0]
        live.beta[taken] = trial[taken]
        live.value[taken] = local.value[taken]
        live.step[taken] = step
        live.gain[taken] = -np.vecdot(gradient, step)
        reach = self._radius * np.sqrt(np.vecdot(step, step))
        # A long way from the start, as under a steep prior, a step may be as long again.
        allowed = _LONGEST_STEP + self._radius * np.sqrt(np.vecdot(trial, trial))[taken]
        live.length[taken] = np.minimum(allowed / np.maximum(reach, TINY), 1)
        return is_taken

    def _is_settled(self, live: _Iterates, local: _Local) -> Array:
        """Whether the residuals and the decrement are as small as `minimise` asks."""
        tol = self._problem.tol
        is_near = np.abs(live.gain) <= tol**2 * max(len(self._white), 1)
        return is_near & (np.abs(local.gradient @ self._to_excess) <= 1).all(axis=1)

    def _is_proved(self, step: Array, local: _Local, chosen: Array) -> Array:
        """Whether the step is short, under a Hessian that rounding has not made up."""
        is_short = (np.abs(step @ self._to_reach) <= 2 * self._problem.tol**0.5).all(axis=1)
        # No outcome is further than the radius from the centre, so nor is the mean.
        if not (is_safe := 2 * self._radius * np.sqrt(np.vecdot(step, step)) < 0.5).all():
            losses = np.vecdot(step, local.mean[chosen]) - (step @ self._white).min(axis=1)
            is_safe = losses < 0.5
        hessian = local.hessian[chosen]
        identity = np.broadcast_to(np.eye(len(self._white)), hessian.shape)
        flatness = np.abs(np.einsum("bjj->bj", _solved(hessian, identity))).sum(axis=1)
        return is_short & is_safe & (flatness * self._least_variance < 1)


def _solved(matrices: Array, columns: Array) -> Array:
    return columns / matrices if matrices.shape[1] == 1 else np.linalg.solve(matrices, columns)
