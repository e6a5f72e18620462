"""Features r(g, y) of groups that each have k outcomes. Scores are laid out outcomes × groups."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol, Self

import numpy as np
from scipy import linalg, sparse

from maxent.core.curvature import Curvature, Diagonal, Rotated
from maxent.core.work import Work
from maxent.linalg import (
    Array,
    Index,
    View,
    WithIntercept,
    as_dense,
    gather,
    row_blocks,
    select,
    settle,
    wrap,
)


class Features(Protocol):
    """The products from `scores` on need features that have been loaded."""

    @property
    def matrix(self) -> Any: ...

    @property
    def outcomes(self) -> int: ...

    @property
    def width(self) -> int:
        """How many coefficients each column of the matrix has."""

    @property
    def work(self) -> Work: ...

    def blocks(self, for_gram: bool = False) -> list[slice]: ...

    def take(self, groups: Index) -> Self: ...

    def copy(self) -> Self: ...

    def restricted(self, wanted: Array) -> tuple[Self, Array]: ...

    def load(self) -> Self: ...

    def scores(self, beta: Array) -> Array:
        """β·r(g, y)."""

    def rmatvec(self, masses: Array) -> Array:
        """Σ mass·r(g, y)."""

    def scatter(self, masses: Array, base: Array, totals: Array | None, rough: bool) -> Array:
        """Σ mass·(r − c)(r − c)ᵀ, where the masses are 0 at each group's `base` outcome.

        c is the base's features or, given each group's total mass, its mean features. Working
        from a probable base keeps the digits of a nearly certain group.
        """

    def tally(self, masses: Array) -> Array:
        """Like `rmatvec`, by class (of two, the second) if the features are."""

    def diagonal_sums(self, probabilities: Array, weights: Array) -> Array:
        """The column sums that a diagonal model of the curvature needs."""

    def rows(self) -> Any:
        """A row for each outcome, with those of a group side by side."""

    def differences(self, first: Array, second: Array) -> Array:
        """r(g, first[g]) − r(g, second[g]), as a dense array."""


@cache
def reference_contrast(classes: int) -> Array:
    """The first class scores 0."""
    return np.eye(classes)[:, 1:]


@cache
def symmetric_contrast(classes: int) -> Array:
    """Scores sum to 0. The columns are orthonormal, so a ridge keeps its form."""
    return linalg.helmert(classes).T


@dataclass(frozen=True, slots=True)
class PerClass:
    """r(g, y) = contrast[y] ⊗ x_g, never written out. β is a flattened (c, d) array."""

    matrix: Any
    contrast: Array
    has_intercept: bool

    @property
    def outcomes(self) -> int:
        return len(self.contrast)

    @property
    def width(self) -> int:
        return self.contrast.shape[1]

    @property
    def work(self) -> Work:
        return Work.of(self.matrix, self.width)

    def blocks(self, for_gram: bool = False) -> list[slice]:
        sums = self.matrix.shape[1] * self.width if for_gram else 1
        return row_blocks(self.matrix, self.width ** (1 + for_gram), sums=sums)

    def _on(self, matrix: Any) -> "PerClass":
        return PerClass(matrix, self.contrast, self.has_intercept)

    def take(self, groups: Index) -> "PerClass":
        lazy = not isinstance(groups, slice)
        return self._on(self._inside(View, groups) if lazy else self.matrix.take(groups))

    def _inside(self, change: Any, *arguments: Any) -> Any:
        """Change the matrix, leaving an unstored intercept unstored."""
        if isinstance(self.matrix, WithIntercept):
            return WithIntercept(change(self.matrix.source, *arguments))
        return change(self.matrix, *arguments)

    def copy(self) -> "PerClass":
        return self._on(settle(self._inside(gather)))

    def restricted(self, wanted: Array) -> tuple["PerClass", Array]:
        kept = np.any(wanted.reshape(self.width, -1), axis=0)
        kept[0] |= self.has_intercept
        columns = np.flatnonzero(kept[isinstance(self.matrix, WithIntercept) :])
        index = np.flatnonzero(np.tile(kept, self.width))
        return self._on(settle(self._inside(select, columns))), index

    def load(self) -> "PerClass":
        loaded = self.matrix.load()
        return self if loaded is self.matrix else self._on(loaded)

    def scores(self, beta: Array) -> Array:
        return self.contrast @ self.matrix.matvec(beta.reshape(self.width, -1))

    def rmatvec(self, masses: Array) -> Array:
        return self.matrix.rmatvec(self.contrast.T @ masses).ravel()

    def scatter(self, masses: Array, base: Array, totals: Array | None, rough: bool) -> Array:
        contrast, (first, second) = self.contrast, np.triu_indices(self.width)
        origin = contrast.T[:, base]
        pulled = contrast.T @ masses
        moved = pulled - masses.sum(axis=0) * origin
        weights = (contrast[:, first] * contrast[:, second]).T @ masses
        weights -= pulled[first] * origin[second] + origin[first] * moved[second]
        if totals is not None:
            weights -= moved[first] * (moved / totals)[second]
        grams = self.matrix.gram(weights, rough)
        d = grams.shape[1]
        scatter = np.empty((self.width, d, self.width, d))
        scatter[first, :, second] = scatter[second, :, first] = grams
        return scatter.reshape(self.width * d, -1)

    def tally(self, masses: Array) -> Array:
        return self.matrix.rmatvec(masses[self.width == 1 :])

    def diagonal_sums(self, probabilities: Array, weights: Array) -> Array:
        p = probabilities[self.width == 1 :]
        return self.power_sums(p * (1 - p) * weights)

    def power_sums(self, variances: Array) -> Array:
        powers = self.matrix, self.matrix.entrywise(np.square)
        return np.array([power.rmatvec(variances) for power in powers])

    def diagonal(self, sums: Array, ridge: Array) -> Curvature:
        first, second = sums
        means, ridge = None, ridge.reshape(self.width, -1)
        if self.has_intercept:
            means = first / np.maximum(first[:, :1], 1e-300)
            means[:, 0] = 0
            second = np.maximum(second - means * first, 1e-12 * second)
        if len(second) == self.width:
            return Diagonal(second + ridge, means)
        # A word belongs to a class, not to a contrast, so the diagonal is taken by class.
        by_class = [
            Diagonal(second[j, None] + ridge[0], None if means is None else means[j, None])
            for j in range(self.outcomes)
        ]
        return Rotated(self.contrast, by_class)

    def rows(self) -> Any:
        x = self.matrix.stored()
        if isinstance(x, np.ndarray):
            rows = x[:, None, None, :] * self.contrast[:, :, None]
            return rows.reshape(len(x) * self.outcomes, -1)
        columns = [sparse.kron(x, column[:, None]) for column in self.contrast.T]
        return sparse.hstack(columns, "csr")

    def differences(self, first: Array, second: Array) -> Array:
        x = as_dense(self.matrix.stored())
        contrasts = self.contrast[first] - self.contrast[second]
        return (contrasts[:, :, None] * x[:, None, :]).reshape(len(x), -1)


@dataclass(frozen=True, slots=True)
class PerOutcome:
    """Features written out: row g·k + y of the matrix is r(g, y)."""

    matrix: Any
    outcomes: int
    width = 1

    @property
    def work(self) -> Work:
        matrix, k = self.matrix, self.outcomes
        return Work(matrix.shape[0] // k, matrix.row_entries, 1, matrix.is_sparse, together=k)

    def blocks(self, for_gram: bool = False) -> list[slice]:
        sums = self.matrix.shape[1] if for_gram else 1
        return row_blocks(self.matrix, together=self.outcomes, sums=sums)

    def take(self, groups: Index) -> "PerOutcome":
        k = self.outcomes
        if isinstance(groups, slice):
            return replace(self, matrix=self.matrix.take(slice(groups.start * k, groups.stop * k)))
        return replace(self, matrix=View(self.matrix, (groups[:, None] * k + np.arange(k)).ravel()))

    def copy(self) -> "PerOutcome":
        return replace(self, matrix=gather(self.matrix))

    def restricted(self, wanted: Array) -> tuple["PerOutcome", Array]:
        index = np.flatnonzero(wanted)
        return replace(self, matrix=select(self.matrix, index)), index

    def load(self) -> "PerOutcome":
        return PerOutcome(self.matrix.load(), self.outcomes)

    def scores(self, beta: Array) -> Array:
        return np.ascontiguousarray(self.matrix.matvec(beta[None]).reshape(-1, self.outcomes).T)

    def rmatvec(self, masses: Array) -> Array:
        return self.matrix.rmatvec(masses.T.reshape(1, -1))[0]

    def scatter(self, masses: Array, base: Array, totals: Array | None, rough: bool) -> Array:
        rows, k, flat = self.rows(), self.outcomes, masses.T.ravel()
        starts = np.arange(0, len(flat) + 1, k)
        moved = rows - rows[np.repeat(starts[:-1] + base, k)]
        scatter = wrap(moved).gram(flat[None], rough)[0]
        if totals is not None:
            sums = sparse.csr_array((flat, np.arange(len(flat)), starts)) @ moved
            scatter -= wrap(sums).gram(1 / totals[None], rough)[0]
        return scatter

    def tally(self, masses: Array) -> Array:
        return self.rmatvec(masses)[None]

    def diagonal_sums(self, probabilities: Array, weights: Array) -> Array:
        masses, squares = probabilities * weights, self.matrix.entrywise(np.square)
        return squares.rmatvec(
            np.array([(masses * (1 - probabilities)).T.ravel(), masses.T.ravel()])
        )

    def rows(self) -> Any:
        return self.matrix.stored()

    def differences(self, first: Array, second: Array) -> Array:
        rows, starts = self.rows(), np.arange(len(first)) * self.outcomes
        return as_dense(rows[starts + first] - rows[starts + second])
