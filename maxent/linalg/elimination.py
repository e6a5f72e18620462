"""Solve with a `CrossedGram`: the largest factor exactly, and the rest by conjugate gradients."""

from collections.abc import Callable
from copy import copy

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from maxent.linalg.crossed import CrossedGram, Table
from maxent.linalg.factor import STEP_PIVOT, Cholesky, cholesky, damped_cholesky
from maxent.linalg.matrix import TINY, Array, add_diagonal

# This share of the diagonal keeps rounding from making redundant columns indefinite.
DAMPING = 1e-14
# The preconditioner leaves each direction this share of its curvature, so that it does not
# magnify the rounding along one that the largest factor repeats.
_LEAST_SHARE = 1e-6
# Numbers, such as a year's powers, can be far more alike than factors and yet not redundant.
_LEAST_SHARE_OF_NUMBERS = 1e-10
# Work is counted in the entries of a product with a table. A pair of entries in a sparse product
# takes so many, and Cholesky gets through so much of a cube in one.
_PAIR_WORK = 10
_CHOLESKY_RATE = 50
# A factor's whole block is worth the work of this many products over all the rows.
_BLOCK_PRODUCTS = 8
# More steps than this show levels that few rows link, as with workers who seldom change firms.
# A factor's block is then sparse, and is factored within the next two limits.
_PATIENCE = 40
_MOST_SPARSE_LEVELS = 20_000
_MOST_PAIRS_PER_ROW = 10
_LEAST_SPARSE_SHARE = 1e-9


class Elimination:
    """The Gram matrix plus a ridge, on the free columns. They may be redundant.

    The Schur complement of the largest factor is preconditioned by the numbers' exact block, each
    other factor's block or its diagonal, and the direction that moves its reference level alone.
    """

    def __init__(self, gram: CrossedGram, free: Array, ridge: Array) -> None:
        columns = gram.columns
        self._gram = gram
        self._numbers = slice(0, columns.numbers)
        self._largest, *self._others = columns.spans
        self._ridge = columns.placed(ridge) + DAMPING * gram.diagonal
        self._diagonal = gram.diagonal + self._ridge
        self._free = columns.placed(free) & (self._diagonal > TINY)
        self._inverse = (self._free / np.maximum(self._diagonal, TINY))[self._largest]
        self._free[self._largest] = False
        self._tables = [gram.tables[0, j] for j in range(1, len(columns.spans))]
        self._prepare()

    def _prepare(self) -> None:
        columns = self._gram.columns
        self._is_thorough = columns.is_loosely_linked
        self._scale = np.zeros(columns.size)
        self._blocks: list[tuple[Array, Cholesky | SuperLU]] = []
        self._references: list[tuple[slice, float]] = []
        self._add_numbers()
        for span, table, other in zip(self._others, self._tables, columns.factors[1:], strict=True):
            self._add_factor(span, table, other.is_plain)

    def _add_block(self, kept: Array, block: Array, least_share: float) -> None:
        """`block` is what the largest factor leaves of these coordinates' Gram matrix."""
        if len(kept):
            add_diagonal(block, (self._ridge + least_share * self._diagonal)[kept])
            factor = cholesky(block, STEP_PIVOT) or damped_cholesky(block, STEP_PIVOT)
            self._blocks.append((kept, factor))

    def _add_numbers(self) -> None:
        kept = np.flatnonzero(self._free[self._numbers])
        border = self._gram.border[kept]
        side = border[:, self._largest]
        block = border[:, kept] - (side * self._inverse) @ side.T
        self._add_block(kept, block, _LEAST_SHARE_OF_NUMBERS)

    def _add_factor(self, span: slice, table: Table, is_plain: bool) -> None:
        free = self._free[span]
        left = whole = self._diagonal[span]
        if table.is_merged:
            # Little is left of a factor that is nearly nested in the largest.
            squares = copy(table.backward)
            squares.data = squares.data**2
            left = np.maximum(whole - squares @ self._inverse, _LEAST_SHARE * whole)
        kept = span.start + np.flatnonzero(free)
        if self._is_worth_factoring(table):
            self._add_block(kept, self._left_of(table, span).toarray(), _LEAST_SHARE)
        elif self._is_thorough and 0 < len(kept) <= _MOST_SPARSE_LEVELS and self._is_thin(table):
            floor = sparse.diags_array((self._ridge + _LEAST_SPARSE_SHARE * self._diagonal)[kept])
            block = sparse.csc_array(self._left_of(table, span) + floor)
            factor = splu(block, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
            self._blocks.append((kept, factor))
        else:
            self._scale[span] = free / np.maximum(left, TINY)
        if self._gram.columns.has_intercept and self._free[0] and is_plain and free.any():
            curvature = left[~free].sum() + self._ridge[span][free].sum() + self._ridge[0]
            self._references.append((span, max(curvature, _LEAST_SHARE * whole.sum())))

    def _left_of(self, table: Table, span: slice) -> sparse.csr_array:
        """What the largest factor leaves of another's block, on its free levels."""
        free = self._free[span]
        side = table.backward.tocsr()[free]
        return sparse.diags_array(self._gram.diagonal[span][free]) - side * self._inverse @ side.T

    def _is_thin(self, table: Table) -> bool:
        """Whether so few pairs of levels are linked that their block can be formed."""
        links = np.diff(table.forward.tocsr().indptr).astype(float)
        return bool(links @ links < _MOST_PAIRS_PER_ROW * len(self._gram.weights))

    def _is_worth_factoring(self, table: Table) -> bool:
        """Whether a factor's whole block costs no more than a few products."""
        if not table.is_merged:
            return False
        pairs = np.square(np.bincount(table.forward.row)).sum()
        work = _PAIR_WORK * pairs + table.forward.shape[1] ** 3 / _CHOLESKY_RATE
        return bool(work < _BLOCK_PRODUCTS * len(self._gram.weights))

    def _precondition(self, residual: Array) -> Array:
        step = residual * self._scale
        for kept, factor in self._blocks:
            step[kept] = factor.solve(residual[kept])
        for span, curvature in self._references:
            shift = (residual[span].sum() - residual[0]) / curvature
            step[span] += shift * self._free[span]
            step[0] -= shift
        return step

    def _followed(self, vector: Array) -> Array:
        """The change in the largest factor that best cancels a change in the rest."""
        pull = vector[self._numbers] @ self._gram.border[:, self._largest]
        for span, table in zip(self._others, self._tables, strict=True):
            pull += table.forward @ vector[span]
        return -self._inverse * pull

    def _pull_of_largest(self, levels: Array) -> Array:
        pull = np.zeros(len(self._free))
        pull[self._numbers] = self._gram.border[:, self._largest] @ levels
        for span, table in zip(self._others, self._tables, strict=True):
            pull[span] = table.backward @ levels
        return pull

    def _schur(self, vector: Array, followed: Array) -> Array:
        gram = self._gram
        numbers = self._numbers
        spans = gram.columns.spans
        product = self._pull_of_largest(followed)
        product[numbers] += gram.border[:, numbers] @ vector[numbers]
        product[numbers] += self._ridge[numbers] * vector[numbers]
        for span in self._others:
            side = gram.border[:, span]
            product[numbers] += side @ vector[span]
            product[span] += vector[numbers] @ side + self._diagonal[span] * vector[span]
        for (i, j), table in gram.tables.items():
            if i:
                product[spans[i]] += table.forward @ vector[spans[j]]
                product[spans[j]] += table.backward @ vector[spans[i]]
        return product * self._free

    def solve(
        self, vector: Array, enough: Callable[[float], float], most_steps: int
    ) -> tuple[Array, bool]:
        """The solution, which is 0 off the free columns, and whether it is good enough.

        Sizes are in the norm of the inverse matrix. Given that of the vector, as far as it is
        known, `enough` returns the size of residual at which to stop.
        """
        if not self._is_thorough:
            solution, is_solved = self._iterate(vector, enough, min(most_steps, _PATIENCE))
            if is_solved:
                return solution, True
            self._gram.columns.is_loosely_linked = True
            self._prepare()
        return self._iterate(vector, enough, most_steps)

    def _iterate(
        self, vector: Array, enough: Callable[[float], float], most_steps: int
    ) -> tuple[Array, bool]:
        columns = self._gram.columns
        own = columns.placed(vector)
        levels = self._inverse * own[self._largest]
        energy = float(levels @ own[self._largest])
        residual = (own - self._pull_of_largest(levels)) * self._free
        solution = np.zeros(len(own))
        direction = self._precondition(residual)
        miss = float(residual @ direction)
        for _ in range(most_steps):
            if miss <= enough(energy**0.5) ** 2:
                break
            followed = self._followed(direction)
            product = self._schur(direction, followed)
            if not (curvature := direction @ product) > 0:
                break
            length = miss / curvature
            solution += length * direction
            levels += length * followed
            residual -= length * product
            energy += length * miss
            step = self._precondition(residual)
            last_miss, miss = miss, float(residual @ step)
            direction = step + miss / last_miss * direction
        solution[self._largest] = levels
        return solution[columns.places], miss <= enough(energy**0.5) ** 2
