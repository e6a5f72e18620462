"""The one Cholesky factorisation, guarded against the loss of its digits."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from maxent.linalg.matrix import TINY, Array, add_diagonal

# Each is the least squared pivot of a matrix with a unit diagonal. A step needs only its first
# few digits, but a covariance or a determinant is a result.
STEP_PIVOT = 1e-12
RESULT_PIVOT = 1e-6
# A covariance holds squares, so it shows a dependence only to half the digits.
LEAST_VARIANCE = 1e-12

_DAMPING_GROWTH = 100


class Cholesky(NamedTuple):
    """An upper-triangular R with RᵀR = S·A·S, where S is the diagonal matrix of `scale`."""

    unit: Array
    scale: Array

    def solve(self, vector: Array) -> Array:
        return lapack.dpotrs(self.unit, vector * self.scale)[0] * self.scale

    def inverse(self) -> Array:
        invert, square = lapack.get_lapack_funcs(("trtri", "lauum"), (self.unit,))
        half = invert(self.unit)[0]
        half *= self.scale[:, None]
        upper = square(half, overwrite_c=True)[0]
        return add_diagonal(upper + upper.T, -upper.diagonal())

    @property
    def root(self) -> Array:
        """The upper-triangular factor of A itself."""
        return self.unit / self.scale

    @property
    def least_pivot(self) -> float:
        """The least variance of a scaled coordinate, given those before it."""
        pivots = self.unit.diagonal()
        return pivots.item(pivots.argmin()) ** 2 if len(pivots) else np.inf


def cholesky(
    matrix: Array, least_pivot: float, scale: Array | None = None, damping: float = 0.0
) -> Cholesky | None:
    """Factor a symmetric matrix, or return None if a squared pivot is not above `least_pivot`.

    The pivots are those of the matrix times `scale` on both sides, plus `damping` on the diagonal.
    By default the scale gives a unit diagonal. A matrix in single precision is factored in it.
    """
    is_unit = scale is None
    if scale is None:
        scale = np.maximum(matrix.diagonal(), TINY) ** -0.5
    scaled = np.multiply(matrix, scale, order="C")
    scaled *= scale[:, None]
    if damping:
        diagonal = scaled.ravel()[:: len(scale) + 1]
        diagonal[:] = damping + (1 if is_unit else diagonal)
    potrf = lapack.spotrf if scaled.itemsize == 4 else lapack.dpotrf
    upper, failed = potrf(scaled.T, overwrite_a=True)
    factor = Cholesky(upper, scale)
    return factor if not failed and factor.least_pivot > least_pivot else None


def damped_cholesky(matrix: Array, least_pivot: float, scale: Array | None = None) -> Cholesky:
    """Factor a matrix that `cholesky` refused, with the least damping that lets it."""
    damping = 2 * STEP_PIVOT
    # Past this the damping outweighs any finite matrix with a unit diagonal.
    while damping < _DAMPING_GROWTH * len(matrix):
        if (factor := cholesky(matrix, least_pivot, scale, damping)) is not None:
            return factor
        damping *= _DAMPING_GROWTH
    diagonal = np.maximum(matrix.diagonal(), TINY)
    return Cholesky(np.eye(len(matrix)), diagonal**-0.5)


def dependent(covariance: Array, spread: Array) -> Array:
    """Which features have no variance left, given those before them."""
    repeats = np.zeros(len(covariance), bool)
    if cholesky(covariance, LEAST_VARIANCE, 1 / spread) is not None:
        return repeats
    matrix = covariance / spread / spread[:, None]
    factor = np.zeros_like(matrix)
    rank = 0
    for j in range(len(matrix)):
        row = matrix[j, j:] - factor[:rank, j] @ factor[:rank, j:]
        if row[0] > LEAST_VARIANCE * max(matrix[j, j], 1):
            factor[rank, j:] = row / np.sqrt(row[0])
            rank += 1
        else:
            repeats[j] = True
    return repeats
