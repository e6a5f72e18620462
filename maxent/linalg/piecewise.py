"""Many piecewise linear functions of a few variables, such as hinges, that are never written out.

Each variable's knots cut it into pieces, and a row holds only its piece and how far along that it
lies. So a product costs two entries for each variable, however many columns the variable has.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb

import numpy as np

from maxent.linalg.dense import Dense
from maxent.linalg.matrix import Array, Index, Loaded


@dataclass(frozen=True, slots=True)
class Piecewise:
    """Entry (i, j) is ((1 − t)·left[j, p] + t·right[j, p]) to some power.

    Here p and t are `piece` and `along` at (variable[j], i).
    """

    piece: Array
    along: Array
    variable: Array
    left: Array
    right: Array
    power: int = 1
    is_sparse = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.piece.shape[1], len(self.variable)

    @property
    def row_entries(self) -> float:
        return 2 * len(self.piece)

    def take(self, rows: Index) -> "Piecewise":
        return replace(self, piece=self.piece[:, rows], along=self.along[:, rows])

    def load(self) -> "Piecewise":
        return self

    def changed(
        self, columns: Array | None, shift: Array | None, factor: Array | None
    ) -> "Piecewise":
        """(self[:, columns] − shift)·factor, which changes only the values at the knots."""
        assert self.power == 1
        kept: Index = slice(None) if columns is None else columns
        left = self.left[kept]
        right = self.right[kept]
        if shift is not None:
            left = left - shift[:, None]
            right = right - shift[:, None]
        if factor is not None:
            left = left * factor[:, None]
            right = right * factor[:, None]
        return Piecewise(self.piece, self.along, self.variable[kept], left, right)

    def _terms(self) -> Iterator[tuple[Array, Array]]:
        """The binomial terms of an entry: a table by column and piece, and a factor by row."""
        if self.power == 1:
            yield self.left, 1 - self.along
            yield self.right, self.along
            return
        for k in range(self.power + 1):
            rest = self.power - k
            table = comb(self.power, k) * self.left**rest * self.right**k
            yield table, (1 - self.along) ** rest * self.along**k

    def matvec(self, coefficients: Array) -> Array:
        scores = np.zeros((len(coefficients), self.shape[0]))
        for score, row in zip(scores, coefficients, strict=True):
            nonzero = np.flatnonzero(row)
            for variable in np.unique(self.variable[nonzero]):
                own = nonzero[self.variable[nonzero] == variable]
                score += self._sum_of(variable, own, row[own])
        return scores

    def _sum_of(self, variable: int, columns: Array, coefficients: Array) -> Array:
        """A combination of some columns of one variable."""
        if self.power > 1:
            return coefficients @ self._written_out(columns)
        left = coefficients @ self.left[columns]
        rise = coefficients @ self.right[columns] - left
        piece = self.piece[variable]
        return left.take(piece) + rise.take(piece) * self.along[variable]

    def rmatvec(self, weights: Array) -> Array:
        pieces = self.left.shape[1]
        sums = np.zeros((len(weights), self.shape[1]))
        for table, factors in self._terms():
            for total, row in zip(sums, weights, strict=True):
                by_variable = zip(self.piece, factors, strict=True)
                masses = np.array([np.bincount(p, f * row, pieces) for p, f in by_variable])
                total += np.einsum("jp,jp->j", table, masses[self.variable])
        return sums

    def gram(self, weights: Array, rough: bool = False) -> Array:
        return Dense(self.stored()).gram(weights, rough)

    def entrywise(self, function: Callable[[Array], Array]) -> Loaded:
        """Squares and sizes, by which columns are measured, seldom need anything written out."""
        # Where a piece crosses 0, its size is not linear, and the terms of its square cancel.
        keeps_signs = (np.sign(self.left) * np.sign(self.right) >= 0).all()
        if keeps_signs and function is np.square:
            return replace(self, power=2 * self.power)
        if keeps_signs and function is np.abs:
            return replace(self, left=np.abs(self.left), right=np.abs(self.right))
        return Dense(function(self.stored()))

    def _written_out(self, columns: Array) -> Array:
        """An array with a row for each of these columns."""
        entries = np.empty((len(columns), self.shape[0]))
        for values, column in zip(entries, columns, strict=True):
            variable = self.variable[column]
            piece = self.piece[variable]
            rise = self.right[column] - self.left[column]
            np.multiply(rise.take(piece), self.along[variable], out=values)
            values += self.left[column].take(piece)
        return entries if self.power == 1 else entries**self.power

    def stored(self) -> Array:
        return self._written_out(np.arange(self.shape[1])).T


@dataclass(frozen=True)
class Ramps:
    """Function j of `variable[j]` rises from 0 at `low[j]` to 1 at `high[j]`, and is flat beyond.

    Where the two are equal it is the step 1[x ≥ low[j]].
    """

    variable: Array
    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.variable)

    def take(self, index: Array) -> "Ramps":
        return Ramps(self.variable[index], self.low[index], self.high[index])

    @cached_property
    def _knots(self) -> dict[int, Array]:
        """Those of each variable that has any."""
        ends = np.array([self.low, self.high])
        return {v: np.unique(ends[:, self.variable == v]) for v in np.unique(self.variable)}

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        """`Piecewise`'s variable, left and right. Piece p ends at knot p, and the last never."""
        place = np.searchsorted(list(self._knots), self.variable)
        most = max(map(len, self._knots.values()))
        edges = np.full((len(self._knots), most + 2), np.inf)
        edges[:, 0] = -np.inf
        for row, knots in zip(edges, self._knots.values(), strict=True):
            row[1 : len(knots) + 1] = knots
        past = edges[place] - self.low[:, None]
        width = (self.high - self.low)[:, None]
        is_step = width == 0
        values = np.where(is_step, past >= 0, np.clip(past / np.where(is_step, 1, width), 0, 1))
        left = np.ascontiguousarray(values[:, :-1])
        return place, left, np.where(is_step, left, values[:, 1:])

    def at(self, values: Array) -> Piecewise:
        """The functions at finite values, which have a row for each variable."""
        shape = len(self._knots), values.shape[1]
        piece = np.empty(shape, np.intp)
        along = np.empty(shape)
        for place, (variable, knots) in enumerate(self._knots.items()):
            own = knots.searchsorted(values[variable], side="right")
            starts = np.concatenate([knots[:1], knots])
            # Every function is flat on the two outer pieces.
            widths = np.concatenate([[np.inf], np.diff(knots), [np.inf]])
            piece[place] = own
            along[place] = (values[variable] - starts.take(own)) / widths.take(own)
        return Piecewise(piece, along, *self._tables)
