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
from maxent.linalg.crossed import CrossedGram
from maxent.linalg.elimination import Elimination

# The error of a variance is about the square of this, and that of a sandwich about this.
_RESIDUAL = 1e-10
# This does for variances alone, where the preconditioner is near enough to show the true error,
# unless a term keeps under the next share of its curvature.
_ROUGH_RESIDUAL = 1e-6
_LEAST_ROUGH_SHARE = 1e-3
_MOST_STEPS = 3000
# A term that keeps under this share of its curvature, given the others, repeats them.
_REPEATED = 1e-11
# The other coordinates may be redundant, so their preconditioner has this ridge, in spreads.
_PRECONDITIONER_RIDGE = 1e-8


class HessianOperator:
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


def hessian_of(dual: Dual, beta: Array) -> HessianOperator | CrossedGram:
    """For products alone."""
    return HessianOperator(dual, beta) if dual.crossed is None else dual.crossed_hessian(beta)


class Inverse:
    """Solves with the Hessian on the free coordinates, which may be redundant."""

    def __init__(self, dual: Dual, beta: Array, free: Array) -> None:
        self._free = free
        self._spread = dual.scales.spread
        self.hessian = hessian_of(dual, beta)
        self._elimination = None
        if isinstance(self.hessian, CrossedGram):
            self._elimination = Elimination(self.hessian, free, np.zeros(dual.size))
            return
        penalty = replace(Penalty.none(dual.size), ridge=_PRECONDITIONER_RIDGE * self._spread**2)
        self._preconditioner = dual.preconditioners(penalty, "damped")[-1].build(beta)

    def solve(self, pull: Array, enough: float) -> Array:
        """To a residual that moves the scores by about `enough`."""
        if self._elimination is None:
            solution, is_solved = self._by_rows(pull, enough)
        else:
            solution, is_solved = self._elimination.solve(pull, lambda _: enough, _MOST_STEPS)
        if not is_solved:
            raise ConvergenceError(
                "The other terms are too nearly collinear to be set aside. Drop a factor that is "
                "nearly nested in another."
            )
        return solution

    def _by_rows(self, pull: Array, enough: float) -> tuple[Array, bool]:
        spread, free = self._spread, self._free

        def times(scaled: Array) -> Array:
            return self.hessian.matvec(scaled / spread) * free / spread

        def divided(scaled: Array) -> Array:
            return self._preconditioner.solve(scaled * spread, free) * spread

        shape = len(spread), len(spread)
        operator = LinearOperator(shape, times, dtype=float)
        inverse = LinearOperator(shape, divided, dtype=float)
        slopes, failed = cg(
            operator, pull * free / spread, rtol=0, atol=enough, maxiter=_MOST_STEPS, M=inverse
        )
        return slopes / spread, not failed


def partial_covariance(
    dual: Dual, beta: Array, free: Array, chosen: Array, is_bread: bool
) -> Covariance:
    """The block of H⁻¹ for the chosen coordinates. Those of the others mean nothing.

    Each chosen feature is regressed on the others, which leaves the Schur complement. `is_bread`
    says that a sandwich will be made of the axes.
    """
    size = dual.size
    others = Inverse(dual, beta, free & ~chosen)
    index = np.flatnonzero(chosen & free)
    residuals = np.zeros((len(index), size))
    residuals[np.arange(len(index)), index] = 1 / dual.scales.spread[index]
    schur = np.zeros((len(index), len(index)))
    sizes = np.zeros(len(index))
    is_rough = dual.crossed is not None and not is_bread
    for accuracy in [_ROUGH_RESIDUAL] * is_rough + [_RESIDUAL]:
        for row, residual in enumerate(residuals):
            pull = others.hessian.matvec(residual)
            sizes[row] = max(sizes[row], abs(float(residual @ pull)) ** 0.5)
            residual -= others.solve(pull, accuracy * sizes[row])
            schur[row, : row + 1] = residuals[: row + 1] @ others.hessian.matvec(residual)
        values, vectors = np.linalg.eigh(schur, UPLO="L")
        if (values > _LEAST_ROUGH_SHARE * sizes.max(initial=0) ** 2).all():
            break
    is_kept = values > _REPEATED
    directions = residuals.T @ vectors
    axes = directions[:, is_kept] / np.sqrt(values[is_kept])
    none = np.zeros((size, 0))
    return Covariance(axes, 1.0, none, none, directions[:, ~is_kept])
