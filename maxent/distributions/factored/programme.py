"""Linear programmes over tables that agree where they overlap.

On the cliques of a junction tree, such tables are exactly the marginals of a distribution. The
programmes are the duals: they seek a direction d with d·(r − α) ≤ 0 at every possible point,
which they prove by passing messages that leave each table's share under a ceiling.
"""

from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from maxent.distributions.factored.dual import Factored
from maxent.distributions.factored.variables import Scope
from maxent.linalg import Array
from maxent.linalg.programme import linear_programme

MOST_ENTRIES = 600_000
# In a direction of length 1, anything smaller is the programme's rounding.
_ROUNDING = 1e-12
# Among directions that empty the same cells, this slight price picks a short one.
_LENGTH_PRICE = 1e-7

Links = list[tuple[Scope, Scope]]
"""Pairs of a table and a table over some of its variables."""


def clique_links(dual: Factored) -> Links:
    """The links that make the programme exact."""
    cliques = dual.tree.elimination.cliques
    home = {variable: clique.variables for clique in cliques for variable in clique.own}
    links = [(home[scope[0]], scope) for scope in dual.features.rows]
    for clique in cliques:
        if clique.separator:
            links += [(c.variables, clique.separator) for c in (clique, cliques[clique.parent])]
    return [(whole, part) for whole, part in dict.fromkeys(links) if whole != part]


def overlap_links(dual: Factored) -> Links:
    """Links among the constraints' own tables alone. They are few, but prove only some zeros."""
    links = [
        (scope, part)
        for scope in dual.features.rows
        for count in range(1, min(len(scope), 4))
        for part in combinations(scope, count)
    ]
    uses = Counter([*dual.features.rows, *(part for _, part in links)])
    return [(whole, part) for whole, part in links if uses[part] > 1]


class Programme:
    """Its variables are the two signs of d, the messages, and each table's ceiling."""

    def __init__(self, dual: Factored, links: Links) -> None:
        self._dual = dual
        self._links = links
        tree = dual.tree
        self._regions = list(dict.fromkeys([*dual.features.rows, *(s for k in links for s in k)]))
        possible = dual.possible
        self._live = {
            region: np.flatnonzero(tree.project(possible, region, np.logical_or))
            for region in self._regions
        }
        self.entries = sum(len(self._live[whole]) for whole, _ in links)

    def _rows(self) -> tuple[Any, Array, Array]:
        """A row for each possible cell, then one for the ceilings' total; and the signs of d."""
        features = self._dual.features
        live = self._live
        counts = [len(live[region]) for region in self._regions]
        starts = dict(zip(self._regions, np.cumsum([0, *counts]), strict=False))
        cells = sum(counts)
        rows = []
        columns = []
        signs = []
        width = 0
        for whole, part in self._links:
            index = features.tree.projection(whole, part).cells()[live[whole]]
            own = np.arange(len(live[part]))
            rows += [starts[whole] + np.arange(len(index)), starts[part] + own]
            columns += [width + np.searchsorted(live[part], index), width + own]
            signs += [np.ones(len(index)), -np.ones(len(own))]
            width += len(own)
        ceilings = width + np.arange(len(counts))
        rows += [np.arange(cells), np.full(len(counts), cells)]
        columns += [np.repeat(ceilings, counts), ceilings]
        signs += [-np.ones(cells), np.ones(len(counts))]
        places = np.concatenate(rows), np.concatenate(columns)
        passing = sparse.csr_array((np.concatenate(signs), places))

        penalty = features.penalty
        slopes = np.concatenate([penalty.rise, penalty.fall])
        sides = np.flatnonzero(np.isfinite(slopes) & np.tile(features.loose, 2))
        index = sides % features.size
        sign = np.where(sides < features.size, 1.0, -1.0)
        # A feature far from zero is measured from its least value, or the solver would lose it.
        shift = features.lowest * features.factor * (features.scales.offset > 4)
        tables = sparse.lil_array(features.tables) if shift.any() else features.tables
        for column in np.flatnonzero(shift):
            cut = features.rows[features.scopes[column]]
            tables[cut, [column]] = tables[cut, [column]].toarray() - shift[column]
        kept = np.concatenate([cut.start + live[scope] for scope, cut in features.rows.items()])
        values = sparse.csr_array(tables)[kept][:, index] * sign
        aims = slopes[sides] - sign * (features.anchor * features.factor - shift)[index]
        blank = sparse.csr_array((cells - len(kept), len(index)))
        matrix = sparse.hstack([sparse.vstack([values, blank, aims[None]]), passing], "csr")
        return matrix, index, sign

    def direction(self) -> Array:
        """A short d that proves the targets infeasible or, failing that, empties the most cells."""
        matrix, index, sign = self._rows()
        cells = matrix.shape[0] - 1
        width = matrix.shape[1]
        length = (np.arange(width) < len(index)) * 1.0
        bounds = np.array([np.where(length > 0, 0, -np.inf), np.full(width, np.inf)]).T

        def in_beta(solution: Array) -> Array:
            sides = solution[: len(index)]
            return np.bincount(index, sign * sides * (sides > _ROUNDING), self._dual.size)

        total = matrix[[cells]].toarray()[0]
        limited = sparse.vstack([matrix[:cells], length[None]])
        solution = _minimise(total, limited, np.eye(1, cells + 1, cells)[0], bounds)
        if total @ solution < -_ROUNDING:
            return in_beta(solution)
        # Each cell earns its distance below the ceiling, up to 1.
        earning = sparse.hstack([matrix, sparse.eye_array(cells + 1, cells)])
        costs = np.concatenate([_LENGTH_PRICE * length, -np.ones(cells)])
        bounds = np.vstack([bounds, np.tile([0, 1], (cells, 1))])
        return in_beta(_minimise(costs, earning, np.zeros(cells + 1), bounds))


def _minimise(costs: Array, matrix: Any, limits: Array, bounds: Array) -> Array:
    # Zero is feasible and the value is bounded, so there is a solution.
    return linear_programme(
        costs,
        "whether the targets can be met",
        "A noisy target (sigma=) always has a solution.",
        presolve=True,
        A_ub=matrix,
        b_ub=limits,
        bounds=bounds,
    ).x
