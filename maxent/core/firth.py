"""Firth's loss: the logit's, less half the log determinant of the information."""

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from maxent.core.binary import Binary
from maxent.core.curvature import Recipe
from maxent.core.loss import Care, Loss
from maxent.core.penalty import Penalty
from maxent.linalg import Array, require_finite

MOST_TERMS = 2000


def _terms(
    block: Any, features: Any, beta: Array, whitening: Array, total_weight: float
) -> tuple[float, Array]:
    misses, loss = block._misses(features, beta)
    white = features.matrix.matvec(whitening)
    # Each row gains half its leverage as a success, and half as a failure.
    extra = misses * (1 - misses) * np.einsum("ij,ij->j", white, white) / total_weight
    slopes = (misses + extra * (misses - 0.5)) * block._signed_weights
    return loss, features.matrix.rmatvec(slopes[None])[0]


class Firth(Loss):
    """It is finite on separated data, but not convex, so a minimiser is a local one."""

    def __init__(self, plain: Binary, total_weight: float, free: Array) -> None:
        self.plain, self.scales = plain, plain.scales
        self._weight, self._free = total_weight, free
        self._latest = np.zeros(0), np.zeros(0)

    @property
    def is_lazy(self) -> bool:
        return self.plain.is_lazy

    def _whitening(self, beta: Array) -> tuple[Array, float] | None:
        """W with W·H·Wᵀ = I on the free terms, and half the log determinant of H."""
        free = self._free
        self._latest = beta, self.plain.hessian(beta)
        hessian = self._latest[1] if beta.any() else require_finite(self._latest[1])
        root = self.plain.upper_root(beta, hessian, free)
        inverse, failed = lapack.dtrtri(root)
        if failed:
            return None
        whitening = np.zeros((len(root), self.size))
        whitening[:, free] = inverse.T
        return whitening, float(np.log(np.abs(root.diagonal())).sum())

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        if (found := self._whitening(beta)) is None:
            return np.inf, np.full(self.size, np.nan)
        value, gradient = self.plain.total(_terms, beta, found[0], self._weight)
        return value - found[1] / self._weight, gradient

    def hessian(self, beta: Array) -> Array:
        """That of the plain loss. The minimiser's BFGS updates supply the penalty's."""
        return self._latest[1].copy() if self._latest[0] is beta else self.plain.hessian(beta)

    def root(self, beta: Array) -> Array:
        return self.plain.root(beta)

    def recipes(self, penalty: Penalty, care: Care) -> list[Recipe]:
        return [Recipe(0.1, partial(self._exact, penalty, care))]
