"""The dual of a maximum-entropy problem, over rows.

Every model minimises

    Σ_g w_g·A(s_g) − β·α + penalty(β),    with the scores s_g(y) = offset(g, y) + β·r(g, y).

The features r and the weights w are in a `Block`, and A is a `Cumulant`. The gradient is the
model's mean of r less α, so without a penalty the minimiser meets the targets:

    (1)  E[r] = α.

With a group for each row of X, the features 1[y=j]·(1, x) and A = log Σ exp, the probabilities are

    (3)  P(Y=j | x) ∝ exp(b_j0 + b_j·x),

α is taken from the labels, and the gradient is the left side of Equation (4) less its right side:

    (4)  Σ_i w_i x_i P(Y=j | x_i) = Σ_{i: y_i=j} w_i x_i.

The numbers are those of docs/theory.md.
"""

from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from maxent.core import sampling
from maxent.core.block import Block
from maxent.core.cost import Cost
from maxent.core.cumulants import Cumulant, Scalar, Softmax
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Oracle
from maxent.core.existence.recession import Recession
from maxent.core.existence.rows import oracle_for
from maxent.core.features import Features, PerRow
from maxent.core.merging import merged
from maxent.core.objective import Condensed, Objective, Pilot, Safeguard
from maxent.core.penalty import Penalty
from maxent.core.scales import Scales
from maxent.core.solvers import eliminated, spanned
from maxent.core.solvers.candidates import candidates
from maxent.core.solvers.preconditioners import Candidate
from maxent.core.units import Units
from maxent.linalg import (
    Array,
    InMemory,
    Rows,
    describe,
    stack_triangles,
    total,
    triangle,
)
from maxent.linalg.crossed import Crossed, CrossedGram
from maxent.linalg.threads import add

if TYPE_CHECKING:
    from maxent.core.problem import Problem

# A QR factorisation takes at least this many dense rows at a time, and this many for each column.
_QR_ROWS = 2048
_QR_ROWS_PER_COLUMN = 4
# A deviation this many times that of the sample shows outliers that the sample missed.
_MISSED_OUTLIERS = 10
# Past this many parameters, the Hessian of factors is better held in blocks than whole.
_MANY_LEVELS = 500


def _right_side(block: Block, features: Features, cumulant: Cumulant) -> Array:
    return features.by_class(cumulant.observed(block))


def _terms(
    block: Block,
    features: Features,
    cumulant: Cumulant,
    beta: Array,
    wants_right_side: bool,
    wants_hessian: bool,
) -> tuple[Any, ...]:
    """The value and the gradient, and what else can be had while the block is in the cache."""
    scores = block.scores(features, beta)
    value, slopes = cumulant.value_and_slopes(scores, block)
    return (
        value,
        features.rmatvec(slopes),
        _right_side(block, features, cumulant) if wants_right_side else 0,
        features.gram(cumulant.curvature(scores, block), block.weights) if wants_hessian else 0,
    )


def slopes_at(block: Block, features: Features, cumulant: Cumulant, beta: Array) -> Array:
    return cumulant.value_and_slopes(block.scores(features, beta), block)[1]


def curvature_at(block: Block, features: Features, cumulant: Cumulant, beta: Array) -> Array:
    return cumulant.curvature(block.scores(features, beta), block)


def _hessian(
    block: Block, features: Features, cumulant: Cumulant, beta: Array, rough: bool
) -> Array:
    return features.gram(curvature_at(block, features, cumulant, beta), block.weights, rough)


def _diagonal_sums(block: Block, features: Features, cumulant: Cumulant, beta: Array) -> Array:
    return features.diagonal_sums(curvature_at(block, features, cumulant, beta), block.weights)


def _root_rows(block: Block, features: Features, cumulant: Cumulant, beta: Array) -> Array:
    return features.root_rows(curvature_at(block, features, cumulant, beta), block.weights)


def triangle_of(block: Block, kernel: Any, size: int, arguments: tuple[Any, ...]) -> Array:
    """The triangle of a kernel's dense rows, a few groups at a time."""
    cost = block.features.cost
    step = max(_QR_ROWS_PER_COLUMN * size, _QR_ROWS) // (cost.scores * cost.together) + 1

    def factor(start: int) -> Array:
        piece = block.take(slice(start, min(start + step, len(block))))
        return triangle(kernel(piece, piece.features.load(), *arguments))

    return total(factor, range(0, len(block), step), stack_triangles)


def _survivors(block: Block, face: Face) -> Block:
    return block.take(np.flatnonzero(face.survivors(block)))


class Dual(Objective):
    """Σ_g w_g·A(s_g) − β·α. Make one with `standardise`.

    α is `target` if it was declared. Otherwise the cumulant takes it from each group's outcome,
    which keeps the digits of a group that is fitted well.
    """

    def __init__(
        self,
        rows: Rows[Block],
        cumulant: Cumulant,
        scales: Scales,
        units: Units,
        target: Array | None = None,
    ) -> None:
        self.rows = rows
        self.cumulant = cumulant
        self.scales = scales
        self.units = units
        self.target = target
        self.has_declared_targets = target is not None
        self.is_in_memory = rows.local is not None
        self._right_side: Array | None = None
        self._latest_beta: Array | None = None
        self._latest: Any = None
        """What the last pass left for the Hessian: one block's scores, or else the Hessian."""
        self._crossed_hessian: tuple[Array, CrossedGram] | None = None

    def on(self, rows: Rows[Block]) -> Self:
        """The same dual of other rows."""
        return type(self)(rows, self.cumulant, self.scales, self.units, self.target)

    def total(
        self, kernel: Any, *arguments: Any, combine: Any = add, for_gram: bool = False
    ) -> Any:
        """One pass, of `kernel(block, its loaded features, *arguments)`."""
        return self.rows.reduce(Block.total, kernel, arguments, combine, for_gram, combine=combine)

    @cached_property
    def _only_block(self) -> Block | None:
        block = self.rows.local
        return None if block is None or block.pieces else block

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        value, gradient = self._cumulant_terms(beta)
        if self.target is None:
            return value, gradient
        return value - beta @ self.target, gradient - self.target

    def _cumulant_terms(self, beta: Array) -> tuple[float, Array]:
        if (block := self._only_block) is not None:
            features = block.features.load()
            scores = block.scores(features, beta)
            self._latest_beta = beta
            self._latest = scores
            value, slopes = self.cumulant.value_and_slopes(scores, block)
            return value, features.rmatvec(slopes)
        wants_right_side = self.target is None and self._right_side is None
        wants_hessian = self.has_free_hessian
        value, gradient, right_side, hessian = self.total(
            _terms, self.cumulant, beta, wants_right_side, wants_hessian
        )
        if wants_right_side:
            self._right_side = right_side
        if wants_hessian:
            self._latest_beta = beta
            self._latest = hessian
        return value, gradient

    def hessian(self, beta: Array, rough: bool = False) -> Array:
        if beta is not self._latest_beta:
            return self.total(_hessian, self.cumulant, beta, rough, for_gram=True)
        if (block := self._only_block) is None:
            return self._latest.copy()
        curvature = self.cumulant.curvature(self._latest, block)
        return block.features.load().gram(curvature, block.weights, rough)

    @cached_property
    def crossed(self) -> Crossed | None:
        """The columns of a likelihood with one score a row, if most are those of large factors."""
        is_likelihood = isinstance(self.cumulant, Scalar) and self.target is None
        if self.size <= _MANY_LEVELS or not (is_likelihood and self.is_in_memory):
            return None
        return Crossed.of(self.block.features.matrix)

    def crossed_hessian(self, beta: Array) -> CrossedGram:
        """The last one is kept, since the steps, the proof and the errors all end at one β."""
        assert self.crossed is not None
        kept = self._crossed_hessian
        if kept is None or not np.array_equal(kept[0], beta):
            curvature = self.block.end_to_end(curvature_at, self.cumulant, beta)
            kept = self._crossed_hessian = beta.copy(), self.crossed.gram(curvature)
        return kept[1]

    def root(self, beta: Array) -> Array:
        arguments = self.cumulant, beta
        return self.rows.reduce(
            triangle_of, _root_rows, self.size, arguments, combine=stack_triangles
        )

    def diagonal_sums(self, beta: Array) -> Array:
        return self.total(_diagonal_sums, self.cumulant, beta)

    def right_side(self) -> Array:
        """The right side of Equation (4), with a row for each class that a report shows."""
        if self._right_side is None:
            self._right_side = self.total(_right_side, self.cumulant)
        return self._right_side

    def targets(self) -> Array:
        if self.units.anchor is not None:
            return super().targets()
        return self.units.means(self.right_side())

    # Existence

    def oracle(self, problem: "Problem") -> Oracle:
        return oracle_for(problem)

    @property
    def block(self) -> Block:
        """All the rows, which must be in memory."""
        assert self.rows.local is not None
        return self.rows.local

    @cached_property
    def floor(self) -> float:
        return self.cumulant.floor(self.block)

    def slopes(self, beta: Array) -> Array:
        """The derivative of the dual in each score."""
        return self.block.end_to_end(slopes_at, self.cumulant, beta)

    def recession(self, beta: Array) -> Recession:
        """The rows that decide whether a minimiser exists, weighted as at this β."""
        return self.cumulant.recession(self.slopes(beta), self.block, self.scales, self.target)

    def on_face(self, face: Face) -> Self | None:
        if self.target is None or not isinstance(self.resident.features, PerRow):
            return None
        return self.on(self.rows.map(_survivors, face, is_filter=True))

    def deviations(self) -> Array:
        """Each feature's standard deviation over all the rows, and not over a sample."""
        columns = describe(self.rows.map(Block.weighted_rows), exact=True)
        deviations = self.units.tiled(columns.deviation)
        return np.where(deviations > 0, deviations, self.scales.spread)

    def extremes(self, direction: Array, count: int) -> Array:
        """Up to `count` attainable values of E[r] − α: those furthest along a direction."""
        assert isinstance(self.cumulant, Softmax)
        scores = self.block.end_to_end(lambda _, features: features.matvec(direction))
        return (self.cumulant.moments_of(self.block, scores.argmax(axis=0)) - self.target)[None]

    # Speed

    @cached_property
    def resident(self) -> Block:
        """The rows if they are in memory, and otherwise a bounded sample of them."""
        if self.rows.local is not None:
            return self.rows.local
        return sampling.resident(self.rows, len(self.units.factor))

    @cached_property
    def cost(self) -> Cost:
        cost = self.resident.features.cost
        return cost if self.is_in_memory else cost.elsewhere(len(self.rows))

    @cached_property
    def has_free_hessian(self) -> bool:
        """Whether the Hessian adds so little to a pass that each pass takes it."""
        return not self.is_in_memory and self.cost.hessian_rides_along(self.size)

    @property
    def hessian_cost(self) -> float:
        """What the exact Hessian costs, in passes."""
        return self.cost.hessian(self.size, has_own_pass=not self.has_free_hessian)

    @cached_property
    def intercepts(self) -> Array | None:
        """The best fit by intercepts alone, if that is known to be finite."""
        if not self.units.has_intercept or self.target is not None:
            return None
        return self.cumulant.intercepts(self.resident)

    def start(self) -> Array:
        beta = np.zeros((self.units.width, len(self.units.factor)))
        if self.units.has_intercept and self.resident.offset is None:
            beta[:, 0] = 0 if self.intercepts is None else self.intercepts
        return beta.ravel()

    def guess(self, penalty: Penalty) -> Array:
        by_level = eliminated.start(self, penalty)
        return self.start() if by_level is None else by_level

    @property
    def most_rank(self) -> int:
        return self.cost.rows * self.cost.together * self.cost.scores

    @property
    def shape(self) -> Hashable:
        # Working sets of one size hold different columns, and have no anchor.
        return None if self.units.anchor is None else (self.cost.rows, self.size)

    def first_stretch(self, decrement: float) -> float:
        return self.cumulant.first_stretch(decrement)

    def preconditioners(self, penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
        if not self.size:
            return super().preconditioners(penalty, safeguard)
        options = candidates(self, penalty, safeguard)
        if safeguard == "exact" or (by_blocks := eliminated.candidate(self, penalty)) is None:
            return options
        return [by_blocks, *(option for option in options if option.is_exact)]

    def pilot(self) -> Pilot | None:
        # Targets that all the groups can meet may be out of a sample's reach.
        return sampling.pilot(self) if self.target is None else None

    def condensed(self, penalty: Penalty) -> Condensed | None:
        return spanned.condensed(self, penalty)

    def restricted(self, wanted: Array) -> tuple[Self, Array]:
        units = self.units
        kept: Any = wanted.reshape(units.width, -1).any(axis=0)
        kept[0] |= units.has_intercept
        columns = np.flatnonzero(kept)
        index = np.flatnonzero(units.tiled(kept))
        target = None if self.target is None else self.target[index]
        rows = self.rows.map(Block.select, columns)
        part = type(self)(rows, self.cumulant, self.scales.take(index), units.take(columns), target)
        return part, index

    @cached_property
    def _merged(self) -> Self | None:
        block = self.rows.local
        fewer = None if block is None else merged(block, self.scales)
        return None if fewer is None else self.on(InMemory(fewer))

    def merged(self) -> Self:
        return self._merged or self

    def remeasured(self) -> Self | None:
        scales = self.scales
        growth = self.deviations() / scales.spread
        if not (is_missed := growth > _MISSED_OUTLIERS).any():
            return None
        growth = np.where(is_missed, growth, 1)
        dual = self.on(self.rows)
        dual.scales = scales._replace(spread=scales.spread * growth, unit=scales.unit * growth)
        return dual
