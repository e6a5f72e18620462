"""Small problems with features of their own, held in one array so that one call serves all."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from maxent.linalg import EPS, Array

# Added to a unit diagonal, so that a factorisation runs on past a column that repeats others.
_JITTER = 1e-12
# A column repeats the earlier ones if they leave less than this share of its mean square, and is
# clearly new above the next. In between, only an exact test can tell.
_REPEATED = 1e-8
_CLEARLY_NEW = 1e-5


class Whitening(NamedTuple):
    maps: Array
    """(B, m, m). The first feature stays 1, and the others get mean 0 and unit covariance."""
    is_idle: Array
    """(B, m): the features that repeat earlier ones, and are mapped to 0."""
    is_clear: Array
    """(B,): whether every feature is clearly either repeated or new."""


def whiten(features: Array, weights: Array) -> Whitening:
    """For (B, n, m) features whose first is 1, under (B, n) weights whose rows sum to 1."""
    gram = (features * weights[:, :, None]).transpose(0, 2, 1) @ features
    squares = np.einsum("bjj->bj", gram)
    is_finite = np.isfinite(squares).all(axis=1)
    scales = np.where(squares > 0, squares, 1) ** -0.5
    gram *= scales[:, :, None] * scales[:, None, :]
    unit = np.eye(gram.shape[1])
    gram[~is_finite] = unit
    try:
        pivots = np.einsum("bjj->bj", np.linalg.cholesky(gram + _JITTER * unit)) ** 2
    except np.linalg.LinAlgError:
        pivots = np.zeros(squares.shape)
    is_new = pivots > _CLEARLY_NEW
    root = np.linalg.cholesky(np.where(is_new[:, :, None] & is_new[:, None, :], gram, unit))
    maps = _inverse(root) * np.where(is_new, scales, 0)[:, None, :]
    is_clear = is_finite & is_new[:, 0] & (is_new | (pivots < _REPEATED)).all(axis=1)
    return Whitening(maps, ~is_new, is_clear)


def _inverse(lower: Array) -> Array:
    """Of lower triangles, by halves: NumPy's own would factor each one again."""
    if lower.shape[1] == 1:
        return 1 / lower
    half = lower.shape[1] // 2
    inverse = np.zeros_like(lower)
    inverse[:, :half, :half] = first = _inverse(lower[:, :half, :half])
    inverse[:, half:, half:] = second = _inverse(lower[:, half:, half:])
    inverse[:, half:, :half] = -second @ lower[:, half:, :half] @ first
    return inverse


@dataclass(frozen=True)
class Stacked:
    """As `Whitened`, where each problem has its own features and none has a ridge."""

    with_ones: Array
    """(problems, 1 + features, points)."""
    single: Array
    """The features in single precision."""
    is_idle: Array
    radius: float
    noise: float
    tol: float
    ridge = None

    @classmethod
    def of(cls, features: Array, targets: Array, whitening: Whitening, tol: float) -> "Stacked":
        with_ones = whitening.maps @ features.transpose(0, 2, 1)
        with_ones[:, 0] = 1
        columns = with_ones[:, 1:]
        radius = np.einsum("bjn,bjn->bn", columns, columns).max() ** 0.5
        noise = 8 * EPS * (np.abs(whitening.maps) @ np.abs(targets)[:, :, None]).max()
        is_idle = whitening.is_idle[:, 1:]
        return cls(with_ones, columns.astype(np.float32), is_idle, radius, noise, tol)

    def take(self, kept: Array) -> "Stacked":
        with_ones, single, is_idle = self.with_ones[kept], self.single[kept], self.is_idle[kept]
        return replace(self, with_ones=with_ones, single=single, is_idle=is_idle)

    def scores(self, beta: Array, out: Array) -> Array:
        np.matmul(beta[:, None], self.with_ones[:, 1:], out=out[:, None])
        return out

    def means(self, masses: Array) -> tuple[Array, Array]:
        sums = (self.with_ones @ masses[:, :, None])[:, :, 0]
        return sums[:, 0], sums[:, 1:] / sums[:, :1]

    def second_moments(self, probabilities: Array, which: Array | slice) -> Array:
        columns = (self.single if probabilities.itemsize == 4 else self.with_ones[:, 1:])[which]
        moments = ((probabilities[:, None] * columns) @ columns.transpose(0, 2, 1)).astype(float)
        # An idle feature and its target are 0, so any curvature holds its coefficient at 0.
        np.einsum("bjj->bj", moments)[:] += self.is_idle[which]
        return moments

    def errors(self, gradient: Array, step: Array) -> Array:
        # No residual, in its feature's deviations, is above the whitened gradient's length.
        return np.linalg.norm(gradient, axis=1, keepdims=True) / self.tol
