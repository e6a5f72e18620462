"""The covariance of the features inside each clique, and curvature models made from it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from maxent.core.solvers.preconditioners import Preconditioner, Solver
from maxent.distributions.factored import monomials
from maxent.distributions.factored.features import Features
from maxent.linalg import Array, add_diagonal
from maxent.linalg.factor import cholesky, damped_cholesky

# Past these, a clique's covariance is not formed.
_MOST_FEATURES = 1200
_MOST_MONOMIALS = 2000
_MOST_ENTRIES = 30_000_000
_SMALL_ENTRIES = 50_000

Piece = tuple[Array, int, Array, Array]
"""Coordinates, how many are shared, their covariance, and a mask of those to leave out."""
# A pivot is judged against its feature's spread and not its own variance, so that of a faint
# cell can be far smaller than usual and still be right.
_LEAST_PIVOT = 1e-15
# A feature with next to no variance on a face must not step without limit.
_SCALING_DAMPING = 1e-14


class Block:
    """The features that one clique holds. Those that its separator holds too come first."""

    def __init__(
        self, features: Features, number: int, shared: list[int], own: list[int], rows: Array
    ) -> None:
        self.clique = features.tree.cliques[number]
        self._shape = features.shapes[number]
        self.index = np.array(shared + own, np.intp)
        self.shared = len(shared)
        self._monomials = np.flatnonzero(rows >= 0)
        self._rows = rows[self._monomials]
        self._features = features
        entries = self.clique.cells * len(self.index)
        self._is_listed = entries <= max(_SMALL_ENTRIES, 4 * len(self._monomials) ** 2)
        self._is_listed |= len(self._monomials) > _MOST_MONOMIALS
        self.entries = entries if self._is_listed else 2 * len(self._monomials) ** 2

    def prepare(self, by_column: Any) -> None:
        coefficients = by_column[:, self.index]
        if self._is_listed:
            order = np.argsort(self._rows)
            cells = self._monomials[order[np.searchsorted(self._rows[order], coefficients.indices)]]
            columns = np.repeat(np.arange(len(self.index)), np.diff(coefficients.indptr))
            table = np.zeros((self.clique.cells, len(self.index)))
            table[cells, columns] = coefficients.data
            self._values = monomials.to_values(table, self._shape) if table.size else table
        else:
            self._transposed = sparse.csr_array(coefficients[self._rows].T)
            self._products, self._agree = monomials.products(self._monomials, self._shape)

    def root(self, marginals: Array) -> Array | None:
        """R with RᵀR equal to the covariance, if the cells are few enough to list."""
        if not self._is_listed:
            return None
        p = marginals[self.clique.cut]
        return (self._values - p @ self._values) * np.sqrt(p)[:, None]

    def covariance(self, marginals: Array) -> Array:
        if (root := self.root(marginals)) is not None:
            return root.T @ root
        means = monomials.to_means(marginals[self.clique.cut], self._shape)
        first = means[self._monomials]
        second = means[self._products] * self._agree - np.outer(first, first)
        return np.ascontiguousarray(self._transposed @ (self._transposed @ second).T)


def make_blocks(features: Features, wanted: Array) -> list[Block] | None:
    """A block for each clique, of the wanted features. None if they would be too large."""
    tree = features.tree
    shared: list[list[int]] = [[] for _ in tree.cliques]
    own: list[list[int]] = [[] for _ in tree.cliques]
    children: list[list[int]] = [[] for _ in tree.cliques]
    for number, clique in enumerate(tree.cliques[:-1]):
        children[clique.parent].append(number)
    for scope, columns in features.columns.items():
        columns = [column for column in columns if wanted[column]]
        home = tree.home[scope[0]]
        needed = set(scope)
        own[home] += columns
        below = list(children[home])
        for number in below:
            if needed.issubset(tree.cliques[number].variables):
                shared[number] += columns
                below += children[number]
    row = np.full(tree.cells, -1)
    row[features.places] = np.arange(len(features.places))
    blocks = [
        Block(features, j, shared[j], sorted(own[j]), row[features.identities[clique.cut]])
        for j, clique in enumerate(tree.cliques)
        if own[j]
    ]
    too_wide = any(len(block.index) > _MOST_FEATURES for block in blocks)
    if too_wide or sum(block.entries for block in blocks) > _MOST_ENTRIES:
        return None
    by_column = sparse.csc_array(features.coefficients)
    for block in blocks:
        block.prepare(by_column)
    return blocks


class Completed(Preconditioner):
    """The covariance, if each clique's features bore on the rest only through its separator's.

    That is so on a chain or a tree, where this is the exact Hessian, solved in linear time.
    """

    def __init__(self, pieces: Sequence[Piece], ridge: Array, spread: Array) -> None:
        super().__init__()
        self._pieces = pieces
        self._ridge = ridge
        self._spread = spread
        self.least_variance = np.inf
        """Of a free feature given those before it, in spreads, as of the latest solve."""

    def _factor(self, free: Array) -> Solver:
        entries = [np.zeros(0)]
        columns = [np.zeros(0, int)]
        widths = [0]
        self.least_variance = np.inf
        for index, shared, covariance, repeats in self._pieces:
            kept = np.flatnonzero(free[index] & ~repeats)
            index = index[kept]
            shared = int(np.searchsorted(kept, shared))
            if shared == len(index):
                continue
            matrix = add_diagonal(covariance[kept][:, kept], self._ridge[index])
            scale = 1 / self._spread[index]
            factor = cholesky(matrix, _LEAST_PIVOT, scale)
            least = 0.0 if factor is None else factor.least_pivot
            self.least_variance = min(self.least_variance, least)
            factor = factor or damped_cholesky(matrix, _LEAST_PIVOT, scale)
            entries.append(lapack.dtrtri(factor.root)[0].T[shared:].ravel())
            columns.append(np.tile(index, len(index) - shared))
            widths += [len(index)] * (len(index) - shared)
        parts = np.concatenate(entries), np.concatenate(columns), np.cumsum(widths)
        whitening = sparse.csr_array(parts, (len(widths) - 1, len(free)))
        transposed = whitening.T
        return lambda vector: transposed @ (whitening @ vector)


class Scaling(Preconditioner):
    """For very wide cliques: each feature steps by its own variance, as in iterative scaling.

    Redundant features step too, through those that they repeat. Without them, the last level of
    a margin could move only by all the others moving together.
    """

    def __init__(self, variances: Array, ridge: Array, spread: Array, expansions: Any) -> None:
        super().__init__()
        self._inverse = (variances > 0) / (variances + ridge + _SCALING_DAMPING * spread**2)
        self._expansions = expansions
        self._relative = variances / spread**2
        self.least_variance = np.inf

    def _factor(self, free: Array) -> Solver:
        self.least_variance = self._relative[free & (self._relative > 0)].min(initial=np.inf)
        expansions = self._expansions
        transposed = self._expansions.T
        return lambda v: free * (transposed @ (self._inverse * (expansions @ (free * v))))
