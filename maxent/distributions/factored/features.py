"""Constraints on a few variables each, stated as sparse matrices in well-conditioned units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from maxent.core.scales import Scales
from maxent.core.units import Units
from maxent.data.numbers import spell
from maxent.distributions.constraints import Constraints, Evaluated
from maxent.distributions.factored import monomials
from maxent.distributions.factored.tree import JunctionTree
from maxent.distributions.factored.variables import Scope, Variables
from maxent.errors import listing
from maxent.linalg import Array, as_dense
from maxent.linalg.columns import reciprocal_power

# A table of k1 × k2 × ... indicators has (2·k1 − 1)(2·k2 − 1)... coefficients.
_MOST_COEFFICIENTS = 20_000_000
# Ranges are scaled to about 1, so no feature lies this far from its mean.
_REACH = 1e4
# With a mean of this many spreads, a variance from raw moments has lost its digits.
_FAR_MEAN = 1e4


@dataclass(frozen=True)
class Term:
    """Consecutive coordinates of β, with their values on every cell of one scope."""

    scope: Scope
    values: Any


class Features:
    """Every coordinate's feature, as (r − anchor)·factor.

    The coordinates are those of the constraints, and then the event of each conditional moment,
    which has no target.

    Attributes
    ----------
    tables
        r·factor, with a row for each cell of each scope.
    coefficients, constants
        (r − anchor)·factor in the basis of the monomials at `places`, and the constant's share.
    """

    def __init__(
        self,
        variables: Variables,
        tree: JunctionTree,
        scopes: Sequence[Scope],
        constraints: Constraints,
        possible: Array | None,
    ) -> None:
        self.variables = variables
        self.tree = tree
        self.constraints = constraints
        self.shapes = [variables.shape(clique.variables) for clique in tree.cliques]
        self.part_scopes = scopes
        self._possible = possible
        terms = self._terms(scopes, possible)
        self.rows: dict[Scope, slice] = {}
        self.columns: dict[Scope, list[int]] = {}
        self.scopes: list[Scope] = []
        cells = 0
        for term in terms:
            if term.scope not in self.rows:
                self.rows[term.scope] = slice(cells, cells := cells + term.values.shape[0])
            count = len(self.scopes)
            width = term.values.shape[1]
            self.columns.setdefault(term.scope, []).extend(range(count, count + width))
            self.scopes += [term.scope] * width
        self.size = len(self.scopes)
        self._cells = cells
        raw = self._stack(terms, [term.values for term in terms])
        self._measure(raw)
        self.tables = raw @ sparse.diags_array(self.factor)

        self.identities = monomials.identities(tree)
        hosts = map(tree.host, self.rows)
        places = [projection.corner(self.identities[cut]) for cut, projection in hosts]
        # The constant is the last monomial of the root.
        used, monomial = np.unique(np.concatenate([*places, [tree.cells - 1]]), return_inverse=True)
        self.places = used[:-1]
        self.monomial_of_cell = monomial[:-1]
        self._declared = terms
        self.coefficients, constants = self._expand([term.values for term in terms])
        self.constants = constants - self.anchor * self.factor
        self.transposed = self.coefficients.T

    def aiming_at(self, constraints: Constraints) -> "Features":
        """The same features with other targets."""
        return Features(self.variables, self.tree, self.part_scopes, constraints, self._possible)

    def values(self, column: int) -> Array:
        """One feature as the user gave it, on the cells of its scope."""
        table = self.tables[:, [column]][self.rows[self.scopes[column]]]
        return table.toarray()[:, 0] / self.factor[column]

    def _terms(self, scopes: Sequence[Scope], possible: Array | None) -> list[Term]:
        constraints = self.constraints
        terms = []
        of_events = [
            scope
            for scope, part in zip(scopes, constraints.parts, strict=True)
            if part.event is not None
            for _ in part.targets.names
        ]
        for scope, part in zip([*scopes, *of_events], constraints.with_events().parts, strict=True):
            values = part.values
            if part.event is not None:
                values = Constraints([part]).matrix(len(part.event)).load().stored()
            if sparse.issparse(values):
                self._admit(scope)
            if not np.isfinite(values.data if sparse.issparse(values) else values).all():
                values = self._where_possible(as_dense(values), scope, part, possible)
            terms.append(Term(scope, values.astype(float, copy=False)))
        return terms

    def _admit(self, scope: Scope) -> None:
        count = math.prod(2 * size - 1 for size in self.variables.shape(scope))
        if count > _MOST_COEFFICIENTS:
            names = listing(repr(self.variables.names[v]) for v in sorted(scope))
            raise ValueError(
                f"The table over {names} needs {count:,} coefficients; the limit is "
                f"{_MOST_COEFFICIENTS:,}. Split it into smaller margins, or list the cells with "
                "Finite."
            )

    def _where_possible(
        self, values: Array, scope: Scope, part: Evaluated, possible: Array | None
    ) -> Array:
        """A feature may be undefined where the prior is zero."""
        live = np.ones(len(values), bool)
        if possible is not None:
            live = self.tree.project(possible, scope, np.logical_or)
        for cell, column in np.argwhere(~np.isfinite(values) & live[:, None])[:1]:
            name = part.targets.names[Constraints([part]).owner[column]]
            raise ValueError(
                f"The feature {name!r} at {self.variables.cells(scope).describe(cell)} is "
                f"{spell(values[cell, column])}. Remove or replace such values."
            )
        return np.where(live[:, None], values, values[live.argmax()])

    def _stack(self, terms: Sequence[Term], blocks: Sequence[Any]) -> Any:
        """Put the blocks side by side, each in the rows of its scope."""
        entries = [np.zeros(0)]
        rows = [np.zeros(0, int)]
        columns = [np.zeros(0, int)]
        width = 0
        for term, block in zip(terms, blocks, strict=True):
            if sparse.issparse(block):
                row = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
                entry = block.data
                column = block.indices
            else:
                row, column = block.nonzero()
                entry = block[row, column]
            entries.append(entry)
            rows.append(row + self.rows[term.scope].start)
            columns.append(column + width)
            width += block.shape[1]
        index = np.concatenate(rows), np.concatenate(columns)
        return sparse.csc_array((np.concatenate(entries), index), (self._cells, width))

    def _measure(self, raw: Any) -> None:
        """Each feature's size over the cells of its scope, and from that the units."""
        cells = np.array([self.rows[s].stop - self.rows[s].start for s in self.scopes], float)
        counts = np.diff(raw.indptr)
        column = np.repeat(np.arange(self.size), counts)
        zeros = cells - counts
        self.lowest, self.highest = np.where(zeros > 0, 0, [[np.inf], [-np.inf]])
        np.minimum.at(self.lowest, column, raw.data)
        np.maximum.at(self.highest, column, raw.data)
        width = np.where(self.highest > self.lowest, self.highest - self.lowest, abs(self.highest))
        # Powers of two are exact. They bring the range near 1, so that no square overflows.
        self.factor = 2 * reciprocal_power(width)
        entries = raw.data * self.factor[column]
        mean = np.bincount(column, entries, self.size) / cells
        squares = np.bincount(column, (entries - mean[column]) ** 2, self.size) + zeros * mean**2
        spread = np.where(self.highest > self.lowest, np.sqrt(squares / cells), 1.0)

        constraints = self.constraints.with_events()
        self.anchor = np.clip(mean / self.factor, *constraints.bounds)
        offset = np.maximum(abs(mean), abs(constraints.centre) * self.factor)
        self.scales = Scales(spread, spread, np.ones(self.size), offset)
        reach = _REACH + abs(self.anchor * self.factor - mean)
        self.units = Units(self.anchor, self.factor, self.anchor, reach)
        self.penalty = constraints.penalty(self.units)

    def _expand(self, blocks: Sequence[Any], power: int = 1) -> tuple[Any, Array]:
        terms = self._declared
        shape = self.variables.shape
        pairs = zip(terms, blocks, strict=True)
        by_cell = self._stack(
            terms, [monomials.to_coefficients(b, shape(t.scope)) for t, b in pairs]
        )
        parts = by_cell.data, self.monomial_of_cell[by_cell.indices], by_cell.indptr
        matrix = sparse.csc_array(parts, (len(self.places) + 1, self.size))
        matrix = sparse.csr_array(matrix @ sparse.diags_array(self.factor**power))
        return matrix[:-1], matrix[-1:].toarray()[0]

    @cached_property
    def _squares(self) -> tuple[Any, Array]:
        return self._expand([term.values * term.values for term in self._declared], 2)

    @cached_property
    def equalities(self) -> Array:
        """The coordinates with exact targets."""
        return self.loose & ~self.penalty.kinked

    @cached_property
    def loose(self) -> Array:
        """The coordinates that can diverge."""
        return self.penalty.movable & (self.penalty.ridge == 0)

    def scores(self, beta: Array) -> Array:
        """Tables that add up to β·r at each point, less `constants @ beta`."""
        tables = np.zeros((self.tree.cells, *beta.shape[1:]))
        tables[self.places] = self.coefficients @ beta
        for clique, shape in zip(self.tree.cliques, self.shapes, strict=True):
            tables[clique.cut] = monomials.to_values(tables[clique.cut], shape)
        return tables

    def _monomial_sums(self, masses: Array) -> Array:
        sums = np.empty_like(masses)
        for clique, shape in zip(self.tree.cliques, self.shapes, strict=True):
            sums[clique.cut] = monomials.to_means(masses[clique.cut], shape)
        return sums[self.places]

    def sums(self, masses: Array) -> Array:
        """The transpose of `scores`."""
        return self.transposed @ self._monomial_sums(masses)

    def are_constant(self, possible: Array) -> Array:
        """Which features have one value on all these cells."""
        constant = np.zeros(self.size, bool)
        tables = self.tables.tocsr()
        for scope, columns in self.columns.items():
            live = np.flatnonzero(self.tree.project(possible, scope, np.logical_or))
            values = tables[self.rows[scope].start + live][:, columns]
            constant[columns] = (values.max(axis=0) - values.min(axis=0)).toarray().ravel() == 0
        return constant

    def variances(self, marginals: Array) -> Array:
        """Rough ones, from raw squares."""
        means = self._monomial_sums(marginals)
        (squares, constants) = self._squares
        first = means @ self.coefficients + self.constants + self.anchor * self.factor
        second = means @ squares + constants
        is_far = self.scales.offset > _FAR_MEAN * self.scales.spread
        return np.where(is_far, self.scales.spread**2, second - first**2)
