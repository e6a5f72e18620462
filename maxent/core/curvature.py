"""Models of the penalised Hessian. Only the number of steps depends on how good they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from maxent.linalg import Array, triangle

Solver = Callable[[Array], Array]

# A dense Hessian of this many parameters takes 134 MB, and a second to factor.
DENSE_LIMIT = 4096

# Cholesky pivots of a unit-diagonal matrix below this have lost most of their digits.
_LEAST_PIVOT = 1e-12


class Curvature(ABC):
    """A positive-definite model that can be solved on any subset of the coordinates."""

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


def _scattered(factor: Array, scale: Array, free: Array) -> Solver:
    """Solve with an upper-triangular factor of the free block, scaled to a unit diagonal."""
    if 0 < len(scale) == len(free):
        return lambda vector: lapack.dpotrs(factor, vector * scale)[0] * scale

    def solve(vector: Array) -> Array:
        solution = np.zeros(len(free))
        if len(scale):
            solution[free] = lapack.dpotrs(factor, vector[free] * scale)[0] * scale
        return solution

    return solve


class Full(Curvature):
    """A dense matrix, solved by Cholesky.

    Where that loses its digits, `root` is asked for a matrix R with RᵀR equal to this one, which
    keeps twice as many. Without a root, the matrix is damped until it factors.
    """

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
        block = self.matrix if np.count_nonzero(free) == len(free) else self.matrix[free][:, free]
        scale = np.maximum(block.diagonal(), 1e-300) ** -0.5
        damping = 0.0
        while len(scale):
            unit = np.multiply(block, scale, order="C")
            unit *= scale[:, None]
            unit.ravel()[:: len(scale) + 1] = 1 + damping
            factor, failed = lapack.dpotrf(unit.T, overwrite_a=True)
            if not failed and factor.diagonal().min() ** 2 > _LEAST_PIVOT:
                return _scattered(factor, scale, free)
            if self._make_root is not None:
                if self._root is None:
                    self._root = self._make_root()
                return _factor_root(self._root[:, free], free)
            if damping > len(scale):
                break
            damping = max(100 * damping, 2 * _LEAST_PIVOT)
        return _scattered(np.eye(len(scale)), scale, free)


def _factor_root(root: Array, free: Array) -> Solver:
    scale = 1 / np.maximum(np.linalg.norm(root, axis=0), 1e-150)
    factor = triangle(root * scale)
    # Bounds that depend on one another leave exact zeros, which must not amplify rounding.
    singular = np.abs(factor.diagonal()) < 1e-13
    if singular.any():
        factor = triangle(np.vstack([factor, 1e-6 * np.diag(singular)]))
    return _scattered(factor, scale, free)


class Diagonal(Curvature):
    """A (c, d) diagonal. With `means`, it is that of columns centred through the intercept."""

    def __init__(self, diagonal: Array, means: Array | None = None) -> None:
        super().__init__()
        self._diagonal, self._means = diagonal, means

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


class Blocked(Diagonal):
    """A diagonal, with the correlations within each run of columns after any intercept.

    Related columns tend to lie side by side: lags, pixels, the levels of a category.
    """

    def __init__(self, diagonal: Array, means: Array | None, correlations: Array) -> None:
        super().__init__(diagonal, means)
        self._correlations = correlations

    def _inverse(self, free: Array) -> Solver:
        (runs, length, _), first = self._correlations.shape, int(self._means is not None)
        scale, count = free / np.sqrt(self._diagonal), free.size - first
        used = np.pad(free[0, first:], (0, runs * length - count)).reshape(runs, length, 1)
        inverse = np.linalg.inv(np.where(used & used.mT, self._correlations, np.eye(length)))

        def solve(stack: Array) -> Array:
            stack, padded = stack * scale, np.zeros((runs, length, 1))
            padded.flat[:count] = stack[0, first:]
            stack[0, first:] = (inverse @ padded).ravel()[:count]
            return stack * scale

        return solve


class ByContext(Curvature):
    """A diagonal, less one direction for each context: a set of features with the same rows.

    Raising all the features of a context together changes little, because they belong to labels
    that compete. A plain diagonal would take that direction for a steep one.
    """

    def __init__(
        self, variances: Array, masses: Array, codes: Array, weights: Array, ridge: Array
    ) -> None:
        super().__init__()
        self._variances, self._codes, self._diagonal = variances, codes, variances + ridge
        self._shares = masses / np.maximum(weights, 1e-300)

    def _factor(self, free: Array) -> Solver:
        codes, variances, shares = self._codes, self._variances * free, self._shares * free
        joint, apart = np.bincount(codes, shares), np.bincount(codes, shares * (1 - shares))
        # The curvature along that direction, as a fraction of what the diagonal would give it.
        kept = np.clip(joint * (1 - joint) / np.maximum(apart, 1e-300), 1e-6, 1)
        removed = np.where((joint < 1 + 1e-9) & (apart > 0), 1 - kept, 0)
        inverse = free / self._diagonal
        leverage = variances * inverse
        rest = np.bincount(codes, variances) - removed * np.bincount(codes, variances * leverage)
        gain = removed / np.maximum(rest, 1e-300)
        return lambda v: inverse * v + leverage * (gain * np.bincount(codes, leverage * v))[codes]


class Rotated(Curvature):
    """A model that is simple after mixing the classes by a matrix of orthonormal columns.

    It serves only where every class has the same free columns.
    """

    def __init__(self, rotation: Array, inner: Sequence[Curvature]) -> None:
        super().__init__()
        self._rotation, self._inner = rotation, inner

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
class Recipe:
    """One way to model the curvature at a β, with its cost counted in passes over the data."""

    cost: float
    build: Callable[[Array], Curvature]
    is_exact: bool = False
    is_lasting: bool = False
    """Whether it changes too little with β to be worth building again."""
