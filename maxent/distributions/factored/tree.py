"""A junction tree, and the messages that pass along it.

All the cliques' tables lie end to end in one array. A second axis, where there is one, holds
several sets of tables that are handled at once.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from maxent.distributions.factored.elimination import Elimination
from maxent.distributions.factored.variables import Scope
from maxent.linalg import Array

# Below this many cells a table costs less than the calls that handle it, so cliques are joined.
JOINED_CELLS = 256
# Stands for the top of a table that is −inf throughout, which must not become NaN.
_LOWEST_TOP = -1e300


class Projection(NamedTuple):
    """Ties a table to a table over some of its variables. Like axes side by side count as one."""

    whole: tuple[int, ...]
    part: tuple[int, ...]
    dropped: tuple[int, ...]

    def add(self, table: Array, part: Array) -> None:
        view = table.reshape(*self.whole, -1)
        view += part.reshape(*self.part, -1)

    def reduce(self, table: Array, by: np.ufunc = np.add) -> Array:
        return by.reduce(table.reshape(*self.whole, -1), self.dropped).ravel()

    def corner(self, table: Array) -> Array:
        """The cells in which every dropped variable has its last value."""
        index = [-1 if axis in self.dropped else slice(None) for axis in range(len(self.whole))]
        return table.reshape(self.whole)[*index, ...].ravel()

    def cells(self) -> Array:
        """For each cell of the whole, its cell of the part."""
        cells = np.arange(math.prod(self.part)).reshape(self.part)
        return np.broadcast_to(cells, self.whole).ravel()


@lru_cache(4096)
def _projection(axes: tuple[tuple[int, bool], ...]) -> Projection:
    runs = [
        (math.prod(size for size, _ in run), is_kept)
        for is_kept, run in groupby(axes, key=lambda axis: axis[1])
    ]
    return Projection(
        tuple(size for size, _ in runs),
        tuple(size if is_kept else 1 for size, is_kept in runs),
        tuple(axis for axis, (_, is_kept) in enumerate(runs) if not is_kept),
    )


@dataclass(frozen=True)
class Clique:
    """Its table has a row for each cell of its own variables, and a column for the separator's."""

    variables: Scope
    own: int
    """How many of the variables, from the first, are not in the separator."""
    rows: int
    cut: slice
    parent: int
    in_parent: Projection

    @property
    def cells(self) -> int:
        return self.cut.stop - self.cut.start

    def table(self, tables: Array) -> Array:
        return tables[self.cut].reshape(self.rows, -1)


class Beliefs(NamedTuple):
    log_total: float
    conditionals: Array
    """Each clique's probabilities given its separator."""
    marginals: Array


class JunctionTree:
    """The cliques come children first. Call its passes with NumPy's warnings off."""

    def __init__(self, elimination: Elimination) -> None:
        self.elimination = elimination
        self.sizes = elimination.sizes
        groups = elimination.grouped(JOINED_CELLS)
        self.cliques: list[Clique] = []
        self.home = {v: number for number, group in enumerate(groups) for v in group.own}
        self.cells = 0
        for group in groups:
            cut = slice(self.cells, self.cells + elimination.size(group.variables))
            link = self.projection(groups[group.parent].variables, group.separator)
            rows = elimination.size(group.own)
            self.cliques.append(
                Clique(group.variables, len(group.own), rows, cut, group.parent, link)
            )
            self.cells = cut.stop
        self._links = [(clique, self.cliques[clique.parent]) for clique in self.cliques[:-1]]

    def projection(self, whole: Scope, part: Scope) -> Projection:
        return _projection(tuple((self.sizes[v], v in part) for v in whole if self.sizes[v] > 1))

    def host(self, scope: Scope) -> tuple[slice, Projection]:
        """Where to find a clique that holds a sorted scope of the model."""
        clique = self.cliques[self.home[scope[0]]]
        return clique.cut, self.projection(clique.variables, scope)

    def project(self, tables: Array, scope: Scope, by: np.ufunc = np.add) -> Array:
        cut, projection = self.host(scope)
        return projection.reduce(tables[cut], by)

    def gather(self, factors: Iterable[tuple[Scope, Array]]) -> Array:
        """Add each factor's table into one clique."""
        tables = np.zeros(self.cells)
        for scope, table in factors:
            cut, projection = self.host(scope)
            projection.add(tables[cut], table)
        return tables

    def calibrate(self, logs: Array) -> Beliefs:
        """Sum-product on log potentials, which are left as the logs of the conditionals."""
        conditionals = np.empty(self.cells)
        log_totals = []
        for clique in self.cliques:
            table = clique.table(logs)
            shares = clique.table(conditionals)
            message = _subtract_top(table)
            # A column's total is at least 1, unless the column is impossible.
            totals = np.maximum(np.exp(table, out=shares).sum(axis=0), 1)
            shares /= totals
            table -= (totals := np.log(totals))
            message += totals
            # Left in the messages, the total would grow along the tree and cost digits.
            log_totals.append(message.max())
            if clique.parent >= 0 and log_totals[-1] > -np.inf:
                clique.in_parent.add(
                    logs[self.cliques[clique.parent].cut], message - log_totals[-1]
                )
        return Beliefs(float(np.sum(log_totals)), conditionals, self.distribute(conditionals))

    def distribute(self, conditionals: Array) -> Array:
        marginals = conditionals.copy()
        for clique, parent in reversed(self._links):
            clique.table(marginals)[:] *= clique.in_parent.reduce(marginals[parent.cut])
        return marginals

    def maximise(self, scores: Array) -> Array:
        """Max-product, in place. Returns the greatest total; each column's best cell is left 0."""
        for clique, parent in self._links:
            clique.in_parent.add(scores[parent.cut], _subtract_top(clique.table(scores)))
        return _subtract_top(self.cliques[-1].table(scores))

    def best_totals(self, scores: Array) -> Array:
        """For each cell, the greatest total score of a point in it."""
        scores = scores.copy()
        top = self.maximise(scores)
        scores[self.cliques[-1].cut] += top
        for clique, parent in reversed(self._links):
            clique.table(scores)[:] += clique.in_parent.reduce(scores[parent.cut], np.maximum)
        return scores

    def best_points(self, scores: Array) -> Array:
        """The marginals of a point with the greatest total. It overwrites the scores."""
        self.maximise(scores)
        for clique in self.cliques:
            table = clique.table(scores)
            table[:] = np.arange(clique.rows)[:, None] == table.argmax(axis=0)
        return self.distribute(scores)

    def tilt(self, beliefs: Beliefs, scores: Array) -> Array:
        """How the marginals change as the log potentials move along each column of scores.

        The result overwrites the scores.
        """
        count = scores.shape[1]

        def stack(clique: Clique, tables: Array = scores) -> Array:
            return tables[clique.cut].reshape(clique.rows, clique.cells // clique.rows, -1)

        for clique in self.cliques:
            table = stack(clique)
            expected = np.einsum("rs,rsk->sk", clique.table(beliefs.conditionals), table)
            table -= expected
            if clique.parent >= 0:
                clique.in_parent.add(scores[self.cliques[clique.parent].cut], expected)
        scores *= beliefs.marginals[:, None]
        for clique, parent in reversed(self._links):
            change = clique.in_parent.reduce(scores[parent.cut]).reshape(-1, count)
            stack(clique)[:] += stack(clique, beliefs.conditionals) * change
        return scores


def _subtract_top(table: Array) -> Array:
    top = table.max(axis=0)
    table -= np.maximum(top, _LOWEST_TOP)
    return top
