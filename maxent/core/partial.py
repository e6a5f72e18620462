"""The covariance of a few coordinates among very many, with no dense Hessian."""

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from maxent.core.block import Block
from maxent.core.covariance import Covariance
from maxent.core.dual import Dual, curvature_at
from maxent.core.features import Grouped, Ragged
from maxent.core.penalty import Penalty
from maxent.errors import ConvergenceError
from maxent.linalg import Array, total

# The error of a variance is about the square of this, and that of a sandwich about this.
_RESIDUAL = 1e-10
_MOST_STEPS = 3000
# A term that keeps under this share of its curvature, given the others, repeats them.
_REPEATED = 1e-11
# The other coordinates may be redundant, so their preconditioner has this ridge, in spreads.
_PRECONDITIONER_RIDGE = 1e-8


class Curvature:
    """Products with the Hessian of rows that are in memory."""

    def __init__(self, dual: Dual, beta: Array) -> None:
        self._block = dual.block
        self._pieces = [
            (piece, curvature_at(piece, piece.features.load(), dual.cumulant, beta))
            for piece in dual.block.pieces or [dual.block]
        ]

    def matvec(self, vector: Array) -> Array:
        def product(pair: tuple[Block, Array]) -> Array:
            features = pair[0].features.load()
            return features.rmatvec(_weighed(*pair, features.matvec(vector)))

        return total(product, self._pieces)

    def rmatvec(self, scores: Array) -> Array:
        """The change in the gradient that these changes in the scores would make."""
        block = self._block
        curvature = np.concatenate([own for _, own in self._pieces], axis=-1)
        return block.features.load().rmatvec(_weighed(block, curvature, scores))


def _weighed(block: Block, curvature: Array, scores: Array) -> Array:
    """The change in each score's slope."""
    features = block.features
    masses = curvature * scores
    if isinstance(features, Grouped):
        return masses - curvature * (masses.sum(axis=0) / block.weights)
    if isinstance(features, Ragged):
        means = np.add.reduceat(masses, features.starts[:-1]) / block.weights
        return masses - curvature * means.repeat(features.sizes)
    return masses


def partial_covariance(dual: Dual, beta: Array, free: Array, chosen: Array) -> Covariance:
    """The block of H⁻¹ for the chosen coordinates. Those of the others mean nothing.

    Each chosen feature is regressed on the others by conjugate gradients, which leaves the Schur
    complement. The others may be redundant among themselves.
    """
    size = dual.size
    spread = dual.scales.spread
    hessian = Curvature(dual, beta)
    others = free & ~chosen
    penalty = replace(Penalty.none(size), ridge=_PRECONDITIONER_RIDGE * spread**2)
    preconditioner = dual.preconditioners(penalty, "damped")[-1].build(beta)

    def times(scaled: Array) -> Array:
        return hessian.matvec(scaled / spread) * others / spread

    def divided(scaled: Array) -> Array:
        return preconditioner.solve(scaled * spread, others) * spread

    operator = LinearOperator((size, size), times, dtype=float)
    inverse = LinearOperator((size, size), divided, dtype=float)
    index = np.flatnonzero(chosen & free)
    residuals = np.zeros((len(index), size))
    for residual, coordinate in zip(residuals, index, strict=True):
        residual[coordinate] = 1 / spread[coordinate]
        pull = hessian.matvec(residual) / spread
        enough = _RESIDUAL * np.linalg.norm(pull)
        slopes, failed = cg(
            operator, pull * others, rtol=0, atol=enough, maxiter=_MOST_STEPS, M=inverse
        )
        if failed:
            raise ConvergenceError(
                "The other terms are too nearly collinear to be set aside. Drop a factor that is "
                "nearly nested in another."
            )
        residual -= slopes / spread
    schur = np.array([residuals @ hessian.matvec(residual) for residual in residuals])
    values, vectors = np.linalg.eigh(schur.reshape(len(index), len(index)))
    is_kept = values > _REPEATED
    directions = residuals.T @ vectors
    axes = directions[:, is_kept] / np.sqrt(values[is_kept])
    none = np.zeros((size, 0))
    return Covariance(axes, 1.0, none, none, directions[:, ~is_kept])
