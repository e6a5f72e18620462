"""Minimise a quadratic model plus a lasso, for several strengths that share the model's Hessian.

Every stack has a row for each strength. A model only proposes steps, so it may be rough.
"""

from typing import Protocol

import numpy as np

from maxent.linalg import TINY, Array, add_diagonal
from maxent.linalg.factor import STEP_PIVOT, cholesky, damped_cholesky

# The splitting's own curvature, as a share of each coordinate's, and its over-relaxation.
_SPLIT_CURVATURE = 0.7
_RELAXATION = 1.5
# A column that the others all but repeat is split as if this share of its curvature were its own.
_LEAST_OWN_SHARE = 1e-4
# It checks its progress after each so many sweeps, up to so many times.
_SWEEPS = 4
_MOST_CHECKS = 40
# It ends once a sweep changes the step by less than this share of the step's squared length.
_SETTLED = 1e-2
# An inverse is taken in single precision only if its squared pivots are above this.
_SINGLE_PIVOT = 1e-3


def dots(first: Array, second: Array) -> Array:
    """The product of each pair of rows, as a column."""
    return np.vecdot(first, second)[:, None]


class Model(Protocol):
    def minimisers(self, betas: Array, gradients: Array, slopes: Array) -> Array:
        """Each b that minimises gradient·(b − β) + ½(b − β)ᵀH(b − β) + Σ slope·|b|."""

    def stiffness(self, steps: Array, changes: Array) -> Array:
        """What H should be multiplied by, given steps and the changes of gradient along them."""


class DiagonalModel:
    """The Hessian's diagonal, once each column is centred on the intercept of its class."""

    def __init__(self, power_sums: Array, ridge: Array, classes: Array, intercepts: Array) -> None:
        firsts, seconds = power_sums
        self._intercepts = intercepts
        self._means = np.zeros((len(intercepts), len(ridge)))
        for row, intercept in zip(self._means, intercepts, strict=True):
            row[:] = firsts / seconds[intercept] * (classes == classes[intercept])
            row[intercept] = 0
        variances = seconds - firsts * self._means.sum(axis=0)
        self._diagonal = np.maximum(variances, _LEAST_OWN_SHARE * seconds) + ridge + TINY

    def _centred(self, gradients: Array) -> Array:
        return gradients - gradients[:, self._intercepts] @ self._means

    def minimisers(self, betas: Array, gradients: Array, slopes: Array) -> Array:
        moved = betas - self._centred(gradients) / self._diagonal
        reach = slopes / self._diagonal
        moved -= np.minimum(np.maximum(moved, -reach), reach)
        moved[:, self._intercepts] -= (moved - betas) @ self._means.T
        return moved

    def stiffness(self, steps: Array, changes: Array) -> Array:
        centred = self._centred(changes) * (steps != 0)
        return dots(centred, centred / self._diagonal) / dots(steps, changes)


def _inverse(matrix: Array) -> Array:
    """In the matrix's own precision, unless it is too near singular for that."""
    if not len(matrix):
        return matrix
    factor = cholesky(matrix, _SINGLE_PIVOT) if matrix.dtype == np.float32 else None
    if factor is None:
        matrix = np.asarray(matrix, float)
        factor = cholesky(matrix, STEP_PIVOT) or damped_cholesky(matrix, STEP_PIVOT)
    del matrix
    return factor.inverse()


def _times(stack: Array, matrix: Array) -> Array:
    return np.dot(stack.astype(matrix.dtype, copy=False), matrix)


class DenseModel:
    """A whole Hessian.

    Where a coordinate's sign is known its lasso is linear, so it is eliminated. That leaves a small
    lasso, with the columns' common factors taken out, for Douglas-Rachford splitting.
    """

    def __init__(self, hessian: Array, is_known: Array, signs: Array) -> None:
        self._hessian = hessian
        self._known = np.flatnonzero(is_known)
        self._open = np.flatnonzero(~is_known)
        self._signs = signs[self._known]
        self._inverse = _inverse(self._block(self._known, self._known))
        self._regression = self._block(self._open, self._known) @ self._inverse
        self._prepare()

    def _block(self, rows: Array, columns: Array) -> Array:
        return self._hessian.take(rows, axis=0).take(columns, axis=1)

    def _prepare(self) -> None:
        own = self._block(self._open, self._open)
        schur = own - self._regression @ self._block(self._open, self._known).T
        curvature = np.maximum(schur.diagonal(), _LEAST_OWN_SHARE * own.diagonal() + TINY)
        self._scale = np.sqrt(_SPLIT_CURVATURE * curvature)
        schur /= self._scale
        schur /= self._scale[:, None]
        self._resolvent = _RELAXATION * _inverse(add_diagonal(schur, np.ones(len(schur))))

    def extend(self, rows: Array) -> None:
        """Add coordinates of unknown sign at the end, given their rows of the Hessian."""
        size = len(self._hessian)
        self._hessian = np.block([[self._hessian, rows[:, :size].T], [rows]])
        self._open = np.concatenate([self._open, np.arange(size, len(self._hessian))])
        added = self._hessian[size:, self._known] @ self._inverse
        self._regression = np.vstack([self._regression, added])
        self._prepare()

    def _release(self, is_wrong: Array) -> None:
        """Stop assuming some of the known signs."""
        kept = np.flatnonzero(~is_wrong)
        rows = self._inverse[is_wrong]
        cross = rows[:, kept]
        released = -_inverse(rows[:, is_wrong]) @ cross
        self._inverse = self._inverse.take(kept, axis=0).take(kept, axis=1)
        self._inverse += cross.T @ released
        others = self._regression.take(kept, axis=1) + self._regression[:, is_wrong] @ released
        self._regression = np.vstack([others, released])
        self._open = np.concatenate([self._open, self._known[is_wrong]])
        self._known = self._known[kept]
        self._signs = self._signs[kept]
        self._prepare()

    def minimisers(self, betas: Array, gradients: Array, slopes: Array) -> Array:
        while True:
            known = self._known
            unknown = self._open
            residuals = gradients[:, known] + slopes[:, known] * self._signs
            rest = betas[:, known] - _times(residuals, self._inverse)
            moved = np.empty_like(betas)
            if len(unknown):
                start = betas[:, unknown]
                reduced = gradients[:, unknown] - _times(residuals, self._regression.T)
                moved[:, unknown] = found = self._split(start, reduced, slopes[:, unknown])
                rest -= _times(found - start, self._regression)
            is_wrong = rest * self._signs < 0
            if not is_wrong.any():
                moved[:, known] = rest
                return moved
            self._release(is_wrong.any(axis=0))

    def _split(self, betas: Array, gradients: Array, slopes: Array) -> Array:
        """The state is a step plus its pull: the subgradient of the lasso at the step's end."""
        start = betas * self._scale
        high = slopes / self._scale
        low = -high
        downhill = gradients / -self._scale
        state = np.minimum(np.maximum(downhill, low), high)
        pull = np.minimum(np.maximum(state + start, low), high)
        for _ in range(_MOST_CHECKS):
            for _ in range(_SWEEPS):
                step = state - pull
                # What is multiplied vanishes at the optimum, so single precision loses nothing.
                change = _times(downhill - pull + step, self._resolvent) - _RELAXATION * step
                state += change
                pull = np.minimum(np.maximum(state + start, low), high)
            if np.vdot(change, change) <= _SETTLED * np.vdot(step, step):
                break
        return (state + start - pull) / self._scale

    def stiffness(self, steps: Array, changes: Array) -> Array:
        return dots(steps, changes) / dots(self.changes(steps), steps)

    def changes(self, steps: Array) -> Array:
        """Those of the model's gradient."""
        return _times(steps, self._hessian)
