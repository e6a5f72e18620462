"""Features that many distributions share, held so that one product gives the moments of all."""

import numpy as np
from scipy.linalg import solve_triangular

from maxent.core.fit import find_face
from maxent.core.problem import Problem
from maxent.linalg import EPS, Array, triangle
from maxent.linalg.factor import RESULT_PIVOT, cholesky

# A block of problems has about this many scores, and enough rows for BLAS to run at speed.
_BLOCK_ENTRIES = 2**19
_LEAST_BLOCK = 64
# No array of working values has more entries than this, unless one problem needs them.
_MOST_ENTRIES = 2**22


class Whitened:
    """Under an even prior, the covariance of these features plus the ridge is the identity.

    So second moments keep the digits of a variance. The arguments are those of `solve_batch`, and
    `count` is the number of problems.
    """

    def __init__(self, problem: Problem, features: Array, count: int, max_iter: int) -> None:
        points, width = features.shape
        ridge = problem.penalty.ridge
        self.original = features
        self.centre = features.mean(axis=0)
        centred = features - self.centre
        self.free, self._null = _independent(problem, centred, max_iter)
        size = len(self.free)
        rows = np.vstack([centred / points**0.5, np.diag(np.sqrt(ridge))])
        root = triangle(rows[:, self.free])
        self.whitening = np.zeros((width, size))
        self.whitening[self.free] = solve_triangular(root, np.eye(size))
        self.ridge = self.whitening.T * ridge @ self.whitening if ridge.any() else None
        self.tol = problem.tol
        self._to_excess = root / problem.tolerance[self.free]
        self._to_reach = self.whitening.T * problem.objective.scales.spread / (2 * problem.tol**0.5)
        self._with_ones = np.vstack([np.ones(points), self.whitening.T @ centred.T])
        self.columns = self._with_ones[1:]
        """(features, points)."""
        self.radius = float(np.linalg.norm(self.columns, axis=0).max())
        self._rounding = problem.objective.scales.tolerance(8 * EPS)
        self.noise = float((self._rounding @ np.abs(self.whitening)).max(initial=0))
        """The rounding of a whitened target."""

        first, second = np.triu_indices(size)
        self._places = np.empty((size, size), np.intp)
        self._places[first, second] = self._places[second, first] = np.arange(len(first))
        self._pairs: dict[int, Array] = {}
        """Each product of two features, by the bytes in a number. It pays for many problems."""
        entries = widest = max(points, size**2)
        if size <= count and len(first) * points <= _MOST_ENTRIES:
            pairs = self.columns[first] * self.columns[second]
            self._pairs = {8: pairs, 4: pairs.astype(np.float32)}
        else:
            widest = max(self.columns.size, entries)
        wanted = max(_BLOCK_ENTRIES // (entries + _LEAST_BLOCK), _LEAST_BLOCK)
        self.block_size = max(min(wanted, _MOST_ENTRIES // widest), 1)

    def take(self, kept: Array) -> "Whitened":
        """The features of some of the problems."""
        return self

    def scores(self, beta: Array, out: Array) -> Array:
        return np.dot(beta, self.columns, out=out)

    def errors(self, gradient: Array, step: Array) -> Array:
        """A row for each problem, of what `minimise` holds within 1."""
        return np.hstack([gradient @ self._to_excess, step @ self._to_reach])

    def means(self, masses: Array) -> tuple[Array, Array]:
        """The total of each row of masses, and the features' means under it."""
        sums = masses @ self._with_ones.T
        return sums[:, 0], sums[:, 1:] / sums[:, :1]

    def second_moments(self, probabilities: Array, which: Array | slice) -> Array:
        """A matrix for each of these problems, summed in the precision of their probabilities."""
        if self._pairs:
            moments = probabilities @ self._pairs[probabilities.itemsize].T
            return moments.astype(float, copy=False).take(self._places, axis=1)
        columns = self.columns.astype(probabilities.dtype, copy=False)
        return ((probabilities[:, None] * columns) @ columns.T).astype(float, copy=False)

    def is_consistent(self, targets: Array) -> Array:
        """Whether each row of targets has, to rounding, the relations that the features have."""
        gaps = np.abs((targets - self.centre) @ self._null)
        return np.asarray((gaps <= self._rounding @ np.abs(self._null)).all(axis=1))


def _independent(problem: Problem, centred: Array, max_iter: int) -> tuple[Array, Array]:
    """The coordinates that repeat no earlier one, and a basis of the idle directions."""
    size = centred.shape[1]
    covariance = problem.penalty.added_to(centred.T @ centred / len(centred))
    if cholesky(covariance, RESULT_PIVOT, 1 / problem.objective.scales.spread) is None:
        face = find_face(problem, None, max_iter).face
        assert face is not None
        if face.aliased is not None and face.null is not None:
            return np.flatnonzero(~face.aliased), face.null
    return np.arange(size), np.zeros((size, 0))
