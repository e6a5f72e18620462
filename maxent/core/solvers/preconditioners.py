"""Models of the penalised Hessian. Only the number of steps depends on how good they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from maxent.history import record
from maxent.linalg import TINY, Array, triangle
from maxent.linalg.factor import STEP_PIVOT, Cholesky, cholesky, damped_cholesky

Solver = Callable[[Array], Array]

# A dense Hessian of this many parameters takes 134 MB, and a second to factor.
DENSE_LIMIT = 4096

# A smaller pivot of a QR factorisation of unit columns is only rounding.
_SINGULAR = 1e-13
# Features of one context compete if their shares add up to at most 1, but for this rounding.
_SHARE_ROUNDING = 1e-9
# The direction of a context keeps at least this share of its curvature.
_LEAST_KEPT = 1e-6


class Preconditioner(ABC):
    """A positive-definite model that can be solved on any subset of the coordinates."""

    is_to_scale = False
    """Whether its steps have about the right length, so that L-BFGS need not scale them."""

    def __init__(self) -> None:
        self._factored: tuple[bytes, Solver] | None = None

    def solve(self, vector: Array, free: Array) -> Array:
        """Solve on the `free` coordinates, leaving the others at 0."""
        key = free.tobytes()
        if self._factored is None or self._factored[0] != key:
            self._factored = key, self._factor(free)
        return self._factored[1](vector)

    @abstractmethod
    def _factor(self, free: Array) -> Solver: ...


def _scattered(factor: Cholesky, free: Array) -> Solver:
    """Solve with a factor of the free block."""
    if len(factor.scale) == len(free):
        return factor.solve

    def solve(vector: Array) -> Array:
        solution = np.zeros(len(free))
        solution[free] = factor.solve(vector[free])
        return solution

    return solve


class Full(Preconditioner):
    """A dense matrix, solved by Cholesky.

    Where that loses its digits, `root` is asked for a matrix R with RᵀR equal to this one, which
    keeps twice as many. Without a root, the matrix is damped until it factors.
    """

    is_to_scale = True

    def __init__(self, matrix: Array, root: Callable[[], Array] | None = None) -> None:
        super().__init__()
        self.matrix = matrix
        self._make_root = root
        self._root: Array | None = None

    def matvec(self, vector: Array) -> Array:
        return self.matrix @ vector if self._root is None else (self._root @ vector) @ self._root

    def updated(self, pairs: Sequence[tuple[Array, Array]]) -> "Full":
        """The matrix after a BFGS update for each step and change of gradient."""
        if not pairs or self._root is not None:
            return self
        matrix = self.matrix.copy()
        for step, change in pairs:
            expected = matrix @ step
            if (curve := expected @ step) > 0:
                vectors = np.array([change, expected])
                matrix += (vectors.T * [1 / (change @ step), -1 / curve]) @ vectors
        return Full(matrix)

    def _factor(self, free: Array) -> Solver:
        count = np.count_nonzero(free)
        if not count:
            return np.zeros_like
        block = self.matrix if count == len(free) else self.matrix[free][:, free]
        if (factor := cholesky(block, STEP_PIVOT)) is not None:
            return _scattered(factor, free)
        if self._make_root is None:
            record("damped Hessian")
            return _scattered(damped_cholesky(block, STEP_PIVOT), free)
        record("QR in place of Cholesky")
        if self._root is None:
            self._root = self._make_root()
        return _scattered(_from_root(self._root[:, free]), free)


def _from_root(root: Array) -> Cholesky:
    scale = 1 / np.maximum(np.linalg.norm(root, axis=0), TINY**0.5)
    factor = triangle(root * scale)
    # Bounds that depend on one another leave exact zeros, which must not amplify rounding.
    singular = np.abs(factor.diagonal()) < _SINGULAR
    if singular.any():
        factor = triangle(np.vstack([factor, STEP_PIVOT**0.5 * np.diag(singular)]))
    return Cholesky(factor, scale)


class Diagonal(Preconditioner):
    """A (c, d) diagonal. With `means`, it is that of columns centred through the intercept."""

    def __init__(self, diagonal: Array, means: Array | None = None) -> None:
        super().__init__()
        self._diagonal = diagonal
        self._means = means

    def _factor(self, free: Array) -> Solver:
        free = free.reshape(self._diagonal.shape)
        inverse = self._inverse(free)
        if self._means is None:
            return lambda vector: inverse(vector.reshape(free.shape)).ravel()
        means = self._means * free[:, :1]

        def solve(vector: Array) -> Array:
            stack = vector.reshape(free.shape)
            solution = inverse(stack - means * stack[:, :1])
            solution[:, 0] -= np.vecdot(means, solution)
            return solution.ravel()

        return solve

    def _inverse(self, free: Array) -> Solver:
        inverse = free / self._diagonal
        return lambda stack: stack * inverse


class ByContext(Preconditioner):
    """A diagonal, less one direction for each context: a set of features with the same rows.

    Raising all the features of a context together changes little, because they belong to labels
    that compete. A plain diagonal would take that direction for a steep one.
    """

    def __init__(
        self, variances: Array, masses: Array, codes: Array, weights: Array, ridge: Array
    ) -> None:
        super().__init__()
        self._variances = variances
        self._codes = codes
        self._diagonal = variances + ridge
        self._shares = masses / np.maximum(weights, TINY)

    def _factor(self, free: Array) -> Solver:
        codes = self._codes
        variances = self._variances * free
        shares = self._shares * free
        joint = np.bincount(codes, shares)
        apart = np.bincount(codes, shares * (1 - shares))
        # The curvature along that direction, as a fraction of what the diagonal would give it.
        kept = np.clip(joint * (1 - joint) / np.maximum(apart, TINY), _LEAST_KEPT, 1)
        removed = np.where((joint < 1 + _SHARE_ROUNDING) & (apart > 0), 1 - kept, 0)
        inverse = free / self._diagonal
        leverage = variances * inverse
        rest = np.bincount(codes, variances) - removed * np.bincount(codes, variances * leverage)
        gain = removed / np.maximum(rest, TINY)
        return lambda v: inverse * v + leverage * (gain * np.bincount(codes, leverage * v))[codes]


class Rotated(Preconditioner):
    """A model that is simple after mixing the classes by a matrix of orthonormal columns.

    It serves only where every class has the same free columns.
    """

    def __init__(self, rotation: Array, inner: Sequence[Preconditioner]) -> None:
        super().__init__()
        self._rotation = rotation
        self._inner = inner

    def _factor(self, free: Array) -> Solver:
        rotation = self._rotation
        columns = np.all(free.reshape(rotation.shape[1], -1), axis=0)

        def solve(vector: Array) -> Array:
            mixed = rotation @ vector.reshape(rotation.shape[1], -1)
            for inner, row in zip(self._inner, mixed, strict=True):
                row[:] = inner.solve(row, columns)
            return (rotation.T @ mixed).ravel()

        return solve


@dataclass(frozen=True)
class Candidate:
    """One way to make a preconditioner at a β, with its cost counted in passes over the data."""

    cost: float
    build: Callable[[Array], Preconditioner]
    is_exact: bool = False
    is_lasting: bool = False
    """Whether it changes too little with β to be worth building again."""
