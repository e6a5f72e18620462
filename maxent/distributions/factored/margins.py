"""What follows from knowing the whole table of each constraint's variables."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from maxent.distributions.factored import monomials
from maxent.distributions.factored.features import Features
from maxent.distributions.factored.tree import JunctionTree
from maxent.distributions.factored.variables import Scope
from maxent.linalg import EPS, Array

Tables = Sequence[tuple[Scope, Array]]

# With more coefficients for each feature, the factorisation could cost more than it saves.
_MOST_COEFFICIENTS = 8
# A cell that comes out below the rounding of a difference of probabilities is empty.
_EMPTY = 8 * EPS


def chained(tree: JunctionTree, margins: Tables) -> list[Array]:
    """The log of each margin's new variables given its old: the answer, if the model decomposes."""
    rank = tree.elimination.rank
    seen = set[int]()
    logs = [table for _, table in margins]
    keys = [(-rank[scope[0]], -len(scope)) for scope, _ in margins]
    for j in sorted(range(len(margins)), key=keys.__getitem__):
        scope, table = margins[j]
        old = tuple(v for v in scope if v in seen)
        if len(old) == len(scope):
            logs[j] = np.zeros(len(table))
            continue
        given = tree.projection(scope, old)
        logs[j] = np.log(np.where(table > 0, table / given.reduce(table)[given.cells()], 1))
        seen.update(scope)
    return logs


class Implied:
    """The margins that moments determine, as two means and a product do for a pair of spins."""

    def __init__(self, features: Features, index: Array) -> None:
        self._features = features
        self._index = index
        self._factors = splu(sparse.csc_array(features.coefficients[:, index]))
        means = np.append(self._factors.solve(-features.constants[index], "T"), 1)
        masses = self._by_scope(monomials.to_masses, means[features.monomial_of_cell])
        self.masses = masses * (np.abs(masses) > _EMPTY)
        """The margins, end to end like the rows of the features' tables."""

    @classmethod
    def of(cls, features: Features, aliased: Array) -> "Implied | None":
        index = np.flatnonzero(features.equalities & ~aliased)
        is_sparse = features.coefficients.nnz <= _MOST_COEFFICIENTS * len(index)
        is_square = 0 < len(index) == len(features.places)
        return cls(features, index) if is_square and is_sparse else None

    def _by_scope(self, transform: Callable[[Array, Scope], Array], tables: Array) -> Array:
        """Transform the tables of one shape together."""
        features = self._features
        result = np.empty(len(tables))
        starts = defaultdict(list)
        for scope, cut in features.rows.items():
            starts[features.variables.shape(scope)].append(cut.start)
        for shape, first in starts.items():
            cells = np.arange(math.prod(shape))[:, None] + first
            result[cells] = transform(tables[cells], shape)
        return result

    def split(self, tables: Array) -> Tables:
        return [(scope, tables[cut]) for scope, cut in self._features.rows.items()]

    def beta(self, tables: Array) -> Array:
        """The β whose scores are these tables, laid out like `masses`, and a constant."""
        features = self._features
        beta = np.zeros(self._features.size)
        by_cell = self._by_scope(monomials.to_coefficients, tables)
        by_monomial = np.bincount(features.monomial_of_cell, by_cell)
        beta[self._index] = self._factors.solve(by_monomial[:-1])
        return beta
