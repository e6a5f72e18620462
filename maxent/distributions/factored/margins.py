"""What follows from knowing the whole table of each constraint's variables."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from maxent.distributions.factored import monomials
from maxent.distributions.factored.features import Features
from maxent.distributions.factored.tree import JunctionTree
from maxent.distributions.factored.variables import Scope
from maxent.matrices import EPS, Array

Tables = Sequence[tuple[Scope, Array]]

# With more coefficients for each feature, the factorisation could cost more than it saves.
_MOST_COEFFICIENTS = 8


def chained(tree: JunctionTree, margins: Tables) -> list[Array]:
    """The log of each margin's new variables given its old: the answer, if the model decomposes."""
    rank, seen, logs = tree.elimination.rank, set[int](), [table for _, table in margins]
    keys = [(-rank[scope[0]], -len(scope)) for scope, _ in margins]
    for j in sorted(range(len(margins)), key=keys.__getitem__):
        scope, table = margins[j][0], np.maximum(margins[j][1], 0)
        old = tree.projection(scope, tuple(v for v in scope if v in seen))
        logs[j] = np.log(np.where(table > 0, table / old.reduce(table)[old.cells()], 1))
        seen.update(scope)
    return logs


class Implied:
    """The margins that moments determine, as two means and a product do for a pair of spins."""

    def __init__(self, features: Features, index: Array) -> None:
        self._features, self._index = features, index
        self._factors = splu(sparse.csc_array(features.coefficients[:, index]))
        means = np.append(self._factors.solve(-features.constants[index], "T"), 1)
        shape, by_cell = features.variables.shape, means[features.monomial_of_cell]
        self.margins = []
        for scope, cut in features.rows.items():
            table = monomials.to_masses(by_cell[cut], shape(scope))
            self.margins.append((scope, table * (np.abs(table) > 8 * EPS)))

    @classmethod
    def of(cls, features: Features, aliased: Array) -> "Implied | None":
        index = np.flatnonzero(features.equalities & ~aliased)
        is_sparse = features.coefficients.nnz <= _MOST_COEFFICIENTS * len(index)
        is_square = 0 < len(index) == len(features.places)
        return cls(features, index) if is_square and is_sparse else None

    def beta(self, tables: Sequence[Array]) -> Array:
        """The β whose scores are these tables, one for each margin, and a constant."""
        features, beta = self._features, np.zeros(self._features.size)
        pairs = zip(tables, map(features.variables.shape, features.rows), strict=True)
        by_cell = np.concatenate([monomials.to_coefficients(*pair) for pair in pairs])
        by_monomial = np.bincount(features.monomial_of_cell, by_cell)
        beta[self._index] = self._factors.solve(by_monomial[:-1])
        return beta
