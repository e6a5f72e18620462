"""Features r(g, y) of the outcomes y of groups g: linear maps from β to scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from maxent.core.cost import Cost
from maxent.linalg import (
    Array,
    Index,
    View,
    WithIntercept,
    as_dense,
    column_sums,
    row_blocks,
    select,
    settle,
    wrap,
)
from maxent.linalg.rows import copy_rows, join_rows

# With fewer rows than this, making a sparse matrix to sum them costs more than it saves.
_FEW_ROWS = 5000
# From this many classes on, a Gram matrix for each pair of them is the dearer way to a Hessian.
_MANY_CLASSES = 20
# One more score from a row's entries costs as much as so many products of scores, for each entry.
_READING_COST = 4


@dataclass(frozen=True)
class Features(ABC):
    """A matrix, and how its rows make up groups. The products need features that are loaded.

    A cumulant's curvature is a variance for each score if a group has one score. Otherwise it is
    the weighted probability of each outcome, and the Hessian is the covariance within groups.
    """

    matrix: Any

    is_shift_free: ClassVar[bool] = False
    """Whether adding a constant to a column changes no probability."""

    @property
    def groups(self) -> int:
        return self.matrix.shape[0]

    @property
    def width(self) -> int:
        """How many coefficients each column of the matrix has."""
        return 1

    @property
    def cost(self) -> Cost:
        matrix = self.matrix
        together = -(-matrix.shape[0] // max(self.groups, 1))
        return Cost(self.groups, matrix.row_entries, self.width, matrix.is_sparse, together)

    def on(self, matrix: Any) -> Self:
        """The same features of another matrix."""
        return replace(self, matrix=matrix)

    def _changed(self, change: Callable[..., Any], *arguments: Any) -> Any:
        """Change the matrix, leaving an unstored intercept unstored."""
        if isinstance(self.matrix, WithIntercept):
            return WithIntercept(change(self.matrix.source, *arguments))
        return change(self.matrix, *arguments)

    def rows_of(self, groups: Index) -> Index:
        """The rows of the matrix that make up some groups."""
        return groups

    def scores_of(self, groups: Index) -> Index:
        """Where some groups lie along the last axis of the scores."""
        return groups

    def row_weights(self, weights: Array) -> Array:
        """The groups' weights, shared out among their rows."""
        return weights

    def blocks(self, for_gram: bool = False) -> list[slice]:
        """Runs of groups that each fit in the cache."""
        sums = self.matrix.shape[1] * self.width if for_gram else 1
        return row_blocks(self.matrix, self.width ** (1 + for_gram), sums=sums)

    def take(self, groups: Index) -> Self:
        """Some groups, with no copy of the matrix."""
        rows = self.rows_of(groups)
        if isinstance(rows, slice):
            return self._taken(groups, self.matrix.take(rows))
        return self._taken(groups, self._changed(View, rows))

    def copy(self, groups: Array) -> Self:
        return self._taken(groups, self._changed(copy_rows, self.rows_of(groups)))

    def _taken(self, groups: Index, matrix: Any) -> Self:
        return self.on(matrix)

    def join(self, other: Self) -> Self:
        return self.on(join_rows(self.matrix, other.matrix))

    def select(self, columns: Array) -> Self:
        """Some columns, which must include any intercept."""
        if isinstance(self.matrix, WithIntercept):
            columns = columns[1:] - 1
        return self.on(settle(self._changed(select, columns)))

    def load(self) -> Self:
        loaded = self.matrix.load()
        return self if loaded is self.matrix else self.on(loaded)

    def matvec(self, beta: Array) -> Array:
        """The scores β·r(g, y)."""
        return self.matrix.matvec(beta[None])[0]

    def rmatvec(self, masses: Array) -> Array:
        """Σ mass·r(g, y), for masses laid out like the scores."""
        return self.matrix.rmatvec(masses[None])[0]

    def by_class(self, masses: Array) -> Array:
        """`rmatvec`, laid out like the coefficients in the user's units."""
        return self.rmatvec(masses)[None]

    def written_out(self) -> Any:
        """A row for each score, with those of a group side by side."""
        return self.matrix.stored()

    def gradients(self, slopes: Array) -> tuple[Any, Array]:
        """A matrix and (c, groups) factors: a group's gradient is its factors ⊗ its row."""
        return self.matrix, slopes[None]

    @abstractmethod
    def gram(self, curvature: Array, weights: Array, rough: bool = False) -> Array:
        """The Hessian. `rough` allows single precision."""

    @abstractmethod
    def root_rows(self, curvature: Array, weights: Array) -> Array:
        """Dense rows whose own products add up to the Hessian."""

    @abstractmethod
    def diagonal_sums(self, curvature: Array, weights: Array) -> Array:
        """The column sums from which a diagonal preconditioner is made."""


def _power_sums(matrix: Any, variances: Array) -> Array:
    return np.array([matrix.rmatvec(variances), matrix.entrywise(np.square).rmatvec(variances)])


@dataclass(frozen=True)
class PerRow(Features):
    """One score for each row: a point of a support, or the log-odds of two classes."""

    def on(self, matrix: Any) -> Self:
        return type(self)(matrix)

    def gram(self, curvature: Array, weights: Array, rough: bool = False) -> Array:
        return self.matrix.gram(curvature[None], rough)[0]

    def root_rows(self, curvature: Array, weights: Array) -> Array:
        return as_dense(self.matrix.stored()) * np.sqrt(curvature)[:, None]

    def diagonal_sums(self, curvature: Array, weights: Array) -> Array:
        return _power_sums(self.matrix, curvature[None])


@dataclass(frozen=True)
class Grouped(Features):
    """Groups of k outcomes each. Scores are laid out outcomes × groups."""

    @property
    @abstractmethod
    def outcomes(self) -> int: ...

    @abstractmethod
    def scatter(self, masses: Array, base: Array, totals: Array | None, rough: bool) -> Array:
        """Σ mass·(r − c)(r − c)ᵀ, where the masses are 0 at each group's `base` outcome.

        c is the base's features or, given each group's total mass, its mean features.
        """

    @abstractmethod
    def differences(self, first: Array, second: Array) -> Array:
        """r(g, first[g]) − r(g, second[g]), as a dense array."""

    def gram(self, curvature: Array, weights: Array, rough: bool = False) -> Array:
        # Working from a probable outcome keeps the digits of a nearly certain group.
        base = curvature.argmax(axis=0)
        masses = curvature.copy()
        masses[base, np.arange(len(base))] = 0
        return self.scatter(masses, base, weights, rough)

    def root_rows(self, curvature: Array, weights: Array) -> Array:
        masses = curvature.T[:, :, None]
        rows = as_dense(self.written_out()).reshape(len(weights), self.outcomes, -1)
        rows = rows - rows[np.arange(len(weights)), curvature.argmax(axis=0), None]
        rows -= (masses / weights[:, None, None] * rows).sum(axis=1, keepdims=True)
        rows *= np.sqrt(masses)
        return rows.reshape(curvature.size, -1)


@cache
def reference_contrast(classes: int) -> Array:
    """The first class scores 0."""
    return np.eye(classes)[:, 1:]


@cache
def symmetric_contrast(classes: int) -> Array:
    """Scores sum to 0. The columns are orthonormal, so a ridge keeps its form."""
    return linalg.helmert(classes).T


@dataclass(frozen=True)
class PerClass(Grouped):
    """r(g, y) = contrast[y] ⊗ x_g, never written out. β is a flattened (c, d) array."""

    contrast: Array

    @property
    def outcomes(self) -> int:
        return len(self.contrast)

    @property
    def width(self) -> int:
        return self.contrast.shape[1]

    @property
    def _mixes_columns(self) -> bool:
        """Whether it costs less to take a score for every class than to mix each row's scores."""
        rows, columns = self.matrix.shape
        return _READING_COST * self.matrix.row_entries < self.width**2 and columns < rows

    def matvec(self, beta: Array) -> Array:
        by_contrast = beta.reshape(self.width, -1)
        if self._mixes_columns:
            return self.matrix.matvec(self.contrast @ by_contrast)
        return self.contrast @ self.matrix.matvec(by_contrast)

    def rmatvec(self, masses: Array) -> Array:
        if self._mixes_columns:
            return (self.contrast.T @ self.matrix.rmatvec(masses)).ravel()
        return self.matrix.rmatvec(self.contrast.T @ masses).ravel()

    def by_class(self, masses: Array) -> Array:
        return self.matrix.rmatvec(masses)

    def gradients(self, slopes: Array) -> tuple[Any, Array]:
        return self.matrix, self.contrast.T @ slopes

    def blocks(self, for_gram: bool = False) -> list[slice]:
        if not for_gram or self.outcomes < _MANY_CLASSES:
            return super().blocks(for_gram)
        # Each block returns a whole Hessian, so its written-out rows may take as much room.
        size = self.matrix.shape[1] * self.width
        return row_blocks(self.matrix, size // 3, sums=2 * size * self.width)

    def scatter(self, masses: Array, base: Array, totals: Array | None, rough: bool) -> Array:
        if self.outcomes < _MANY_CLASSES:
            return self._by_pairs(masses, base, totals, rough)
        x = self.matrix.stored()
        scatter = self._about_base(x, masses, base, rough)
        if totals is not None:
            moved = self.contrast.T @ masses - masses.sum(axis=0) * self.contrast.T[:, base]
            scatter -= wrap(_row_by_row(moved.T, x)).gram(1 / totals[None], rough)[0]
        return scatter

    def _about_base(self, x: Any, masses: Array, base: Array, rough: bool) -> Array:
        """A row links its base class to each other one, so the classes' blocks form a Laplacian."""
        classes = np.arange(self.outcomes)
        columns = x.shape[1]
        laplacian = np.zeros((len(classes), len(classes), columns, columns))
        for own in np.unique(base):
            rows = np.flatnonzero(base == own)
            grams = wrap(x[rows]).gram(masses[:, rows], rough)
            laplacian[own] -= grams
            laplacian[:, own] -= grams
        laplacian[classes, classes] = -laplacian.sum(axis=1)
        by_contrast = self.contrast.T @ laplacian.reshape(len(classes), len(classes), -1)
        by_contrast = np.tensordot(self.contrast.T, by_contrast, 1)
        blocks = by_contrast.reshape(self.width, self.width, columns, columns)
        return blocks.swapaxes(1, 2).reshape(self.width * columns, -1)

    def _by_pairs(self, masses: Array, base: Array, totals: Array | None, rough: bool) -> Array:
        """One Gram matrix of the columns for each pair of contrasts."""
        contrast = self.contrast
        first, second = np.triu_indices(self.width)
        origin = contrast.T[:, base]
        mixed = contrast.T @ masses
        moved = mixed - masses.sum(axis=0) * origin
        weights = (contrast[:, first] * contrast[:, second]).T @ masses
        weights -= mixed[first] * origin[second] + origin[first] * moved[second]
        if totals is not None:
            weights -= moved[first] * (moved / totals)[second]
        grams = self.matrix.gram(weights, rough)
        columns = grams.shape[1]
        scatter = np.empty((self.width, columns, self.width, columns))
        scatter[first, :, second] = scatter[second, :, first] = grams
        return scatter.reshape(self.width * columns, -1)

    def diagonal_sums(self, curvature: Array, weights: Array) -> Array:
        return _power_sums(self.matrix, curvature * (1 - curvature / weights))

    def written_out(self) -> Any:
        x = self.matrix.stored()
        if isinstance(x, np.ndarray):
            rows = x[:, None, None, :] * self.contrast[:, :, None]
            return rows.reshape(len(x) * self.outcomes, -1)
        columns = [sparse.kron(x, column[:, None]) for column in self.contrast.T]
        return sparse.hstack(columns, "csr")

    def differences(self, first: Array, second: Array) -> Array:
        x = as_dense(self.matrix.stored())
        return _row_by_row(self.contrast[first] - self.contrast[second], x)


def _row_by_row(factors: Array, x: Any) -> Any:
    """The Kronecker product of each row of the factors with that row of x."""
    if isinstance(x, np.ndarray):
        return (factors[:, :, None] * x[:, None, :]).reshape(len(x), -1)
    return sparse.hstack([x * factor[:, None] for factor in factors.T], "csr")


@dataclass(frozen=True)
class PerOutcome(Grouped):
    """Features written out: row g·k + y of the matrix is r(g, y)."""

    size: int
    """k."""

    is_shift_free = True

    @property
    def outcomes(self) -> int:
        return self.size

    @property
    def groups(self) -> int:
        return self.matrix.shape[0] // self.size

    def rows_of(self, groups: Index) -> Index:
        if isinstance(groups, slice):
            return slice(groups.start * self.size, groups.stop * self.size)
        return (groups[:, None] * self.size + np.arange(self.size)).ravel()

    def row_weights(self, weights: Array) -> Array:
        return np.repeat(weights / self.size, self.size)

    def blocks(self, for_gram: bool = False) -> list[slice]:
        sums = self.matrix.shape[1] if for_gram else 1
        return row_blocks(self.matrix, together=self.size, sums=sums)

    def matvec(self, beta: Array) -> Array:
        return np.ascontiguousarray(self.matrix.matvec(beta[None]).reshape(-1, self.size).T)

    def rmatvec(self, masses: Array) -> Array:
        return self.matrix.rmatvec(masses.T.reshape(1, -1))[0]

    def gradients(self, slopes: Array) -> tuple[Any, Array]:
        starts = np.arange(self.groups + 1) * self.size
        return Ragged(self.matrix, starts).gradients(slopes.T.ravel())

    def scatter(self, masses: Array, base: Array, totals: Array | None, rough: bool) -> Array:
        rows = self.written_out()
        flat = masses.T.ravel()
        starts = np.arange(0, len(flat) + 1, self.size)
        moved = rows - rows[np.repeat(starts[:-1] + base, self.size)]
        scatter = wrap(moved).gram(flat[None], rough)[0]
        if totals is not None:
            sums = sparse.csr_array((flat, np.arange(len(flat)), starts)) @ moved
            scatter -= wrap(sums).gram(1 / totals[None], rough)[0]
        return scatter

    def diagonal_sums(self, curvature: Array, weights: Array) -> Array:
        variances = curvature * (1 - curvature / weights)
        stack = np.array([variances.T.ravel(), curvature.T.ravel()])
        return self.matrix.entrywise(np.square).rmatvec(stack)

    def differences(self, first: Array, second: Array) -> Array:
        rows = self.written_out()
        starts = np.arange(len(first)) * self.size
        return as_dense(rows[starts + first] - rows[starts + second])

    def contexts(self, weights: Array, size: Callable[[Array], Array]) -> tuple[Array, Array]:
        """A code shared by the features that are active in the same groups, and their weight.

        `size` says how much an entry counts.
        """
        marks = np.random.default_rng(0).random(self.groups)
        masses = np.repeat([marks, weights], self.size, axis=1)
        hashes, totals = column_sums(self.matrix, masses, size)
        return np.unique(hashes, return_inverse=True)[1], totals


class Contexts(NamedTuple):
    """What a preconditioner needs of sparse features, which their differences do not show."""

    codes: Array
    weights: Array
    """These two are those of `PerOutcome.contexts`."""
    chosen: Array
    """The mean of each feature over the outcomes that have no row."""


@dataclass(frozen=True)
class Ragged(Features):
    """Groups of unequal size. A row is r(g, y) less the features of the group's chosen outcome.

    That outcome, which scores 0, has no row.
    """

    starts: Array
    """Where each group's rows start, and then their end. No group is empty."""
    contexts: Contexts | None = None

    @property
    def groups(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    def _starts_of(self, groups: Index) -> Array:
        return np.concatenate([[0], np.cumsum(self.sizes[groups])])

    def rows_of(self, groups: Index) -> Index:
        if isinstance(groups, slice):
            return slice(self.starts[groups.start], self.starts[groups.stop])
        starts = self._starts_of(groups)
        moves = self.starts[groups] - starts[:-1]
        return np.arange(starts[-1]) + np.repeat(moves, self.sizes[groups])

    def scores_of(self, groups: Index) -> Index:
        return self.rows_of(groups)

    def row_weights(self, weights: Array) -> Array:
        return np.repeat(weights / self.sizes, self.sizes)

    def blocks(self, for_gram: bool = False) -> list[slice]:
        cuts = row_blocks(self.matrix, sums=self.matrix.shape[1] if for_gram else 1)
        if len(cuts) == 1:
            return [slice(0, self.groups)]
        firsts = np.searchsorted(self.starts, [cut.start for cut in cuts])
        edges = np.unique([*firsts, self.groups]).tolist()
        return list(map(slice, edges[:-1], edges[1:]))

    def _taken(self, groups: Index, matrix: Any) -> Self:
        return type(self)(matrix, self._starts_of(groups), self.contexts)

    def select(self, columns: Array) -> Self:
        selected = super().select(columns)
        if self.contexts is None:
            return selected
        return replace(selected, contexts=Contexts(*(own[columns] for own in self.contexts)))

    def join(self, other: Self) -> Self:
        starts = np.concatenate([self.starts, other.starts[1:] + self.starts[-1]])
        return type(self)(join_rows(self.matrix, other.matrix), starts)

    def group_sums(self, masses: Array) -> Any:
        """Σ mass·r over each group, with a row for each."""
        rows = self.matrix.stored()
        if not self.matrix.is_sparse and len(masses) < _FEW_ROWS:
            return np.add.reduceat(rows.T * masses, self.starts[:-1], axis=1).T
        return sparse.csr_array((masses, np.arange(len(masses)), self.starts)) @ rows

    def gradients(self, slopes: Array) -> tuple[Any, Array]:
        return wrap(self.load().group_sums(slopes)), np.ones((1, self.groups))

    def gram(self, curvature: Array, weights: Array, rough: bool = False) -> Array:
        sums = wrap(self.group_sums(curvature))
        return self.matrix.gram(curvature[None])[0] - sums.gram(1 / weights[None])[0]

    def root_rows(self, curvature: Array, weights: Array) -> Array:
        means = as_dense(self.group_sums(curvature)) / weights[:, None]
        others = as_dense(self.matrix.stored()) - np.repeat(means, self.sizes, axis=0)
        chosen_masses = np.maximum(weights - np.add.reduceat(curvature, self.starts[:-1]), 0)
        masses = np.concatenate([curvature, chosen_masses])
        return np.vstack([others, -means]) * np.sqrt(masses)[:, None]

    def diagonal_sums(self, curvature: Array, weights: Array) -> Array:
        sums = _power_sums(self.matrix, curvature[None])
        if self.contexts is not None:
            squares = wrap(self.group_sums(curvature)).entrywise(np.square)
            sums[1] -= squares.rmatvec(1 / weights[None])
        return sums
