"""The dual of a distribution on a junction tree."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from maxent.core.existence.oracle import Oracle
from maxent.core.objective import Objective, Safeguard
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.solvers.preconditioners import DENSE_LIMIT, Candidate, Preconditioner
from maxent.distributions.factored import redundancy
from maxent.distributions.factored.blocks import Completed, Scaling, make_blocks
from maxent.distributions.factored.features import Features
from maxent.distributions.factored.tree import Beliefs
from maxent.linalg import TINY, Array, add_diagonal
from maxent.linalg.factor import dependent

# Several sets of tables are passed at once, up to this many numbers.
_BATCH_ENTRIES = 1_000_000
# Up to this many cells × features, the exact Hessian costs no more than a few passes.
_CHEAP_HESSIAN = 100_000
# A curvature that keeps a coordinate where it is.
_STIFF = 1e30
# What rounding may take off a value that lies on the floor.
_FLOOR_SLACK = 1e-6
# A feature that is constant on a face has only rounding for a variance, of either sign.
_LEAST_VARIANCE = 1e-18
_LEAST_DEVIATION = 1e-12
# Bounds may repeat other constraints. Undamped, rounding would walk them apart for ever.
_BOUND_DAMPING = 1e-10
# Rough nanoseconds, of which only the ratios matter: a pass for each cell and clique, and a Hessian
# for each product of a feature with a cell, each entry, and each step of its factorisation.
_PASS_PER_CELL = 30
_PASS_PER_CLIQUE = 60_000
_HESSIAN_PER_CELL = 20
_HESSIAN_PER_ENTRY = 20
_FACTOR_PER_STEP = 1 / 80
# Extreme points come from at most so many directions, shaken by shares in this range.
_MOST_EXTREMES = 40
_SHAKES = 1e-6, 0.3


class Factored(Objective):
    """log Σ_x exp(log_prior(x) + β·r(x)), with r measured from its target."""

    def __init__(self, features: Features, log_prior: Array) -> None:
        self.features = features
        self.tree = features.tree
        self.scales = features.scales
        self.units = features.units
        self.log_prior = log_prior
        """Tables that add up to it. Impossible cells hold −inf."""
        self.aliased = redundancy.aliased(features, explain=False)[0]
        self.blocks = make_blocks(features, features.penalty.movable & ~self.aliased)
        self._latest: tuple[Array, Beliefs] | None = None
        self._frozen = np.zeros(self.size, bool)
        self._repeats = [np.zeros(len(block.index), bool) for block in self.blocks or []]
        # No distribution is further from the prior than the one on its least likely point.
        negated = np.where(log_prior > -np.inf, -log_prior, -np.inf)
        self._floor = -float(self.tree.maximise(negated)[0]) - _FLOOR_SLACK

    @property
    def floor(self) -> float:
        return self._floor

    def oracle(self, problem: Problem) -> Oracle:
        from maxent.distributions.factored.existence import TreeOracle

        return TreeOracle(problem)

    @cached_property
    def _expansions(self) -> Any:
        return redundancy.aliased(self.features, explain=True)[1]

    def without_aliased(self, beta: Array) -> Array:
        """The β with the same probabilities, and 0 for the features that repeat earlier ones."""
        return (beta @ self._expansions) * ~self.aliased if beta[self.aliased].any() else beta

    def without(self, cells: Array) -> Self:
        """The dual with these cells made impossible."""
        dual = copy(self)
        dual.log_prior = np.where(cells, -np.inf, self.log_prior)
        dual._latest = None
        return dual

    @property
    def barrier(self) -> Array:
        """Tables that add up to 0 at a possible point, and to −inf at any other."""
        return np.where(self.log_prior > -np.inf, 0, -np.inf)

    @property
    def possible(self) -> Array:
        """The cells that hold a possible point."""
        barrier = self.barrier
        return (self.tree.best_totals(barrier) if barrier.any() else barrier) == 0

    def beliefs(self, beta: Array) -> Beliefs:
        if self._latest is None or not np.array_equal(self._latest[0], beta):
            self._latest = None
            logs = self.features.scores(beta)
            logs += self.log_prior
            self._latest = beta.copy(), self.tree.calibrate(logs)
        return self._latest[1]

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        beliefs = self.beliefs(beta)
        constants = self.features.constants
        value = beliefs.log_total + beta @ constants
        return value, self.features.sums(beliefs.marginals) + constants

    def covariance_with(self, beliefs: Beliefs, directions: Array) -> Array:
        """The Hessian times each column."""
        return self.features.sums(self.tree.tilt(beliefs, self.features.scores(directions)))

    @property
    def _batch(self) -> int:
        return max(_BATCH_ENTRIES // self.tree.cells, 1)

    @property
    def _is_one_block(self) -> bool:
        return len(self.tree.cliques) == 1 and bool(self.blocks)

    def _covariance_columns(self, beliefs: Beliefs, index: Array) -> Iterator[tuple[Array, Array]]:
        """Batches of these coordinates, each with its columns of the Hessian."""
        for start in range(0, len(index), self._batch):
            some = index[start : start + self._batch]
            axes = (np.arange(self.size)[:, None] == some) * 1.0
            yield some, self.covariance_with(beliefs, axes)

    def _covariance(self, beliefs: Beliefs) -> Array:
        """Of the features that can move; the others' rows are left 0."""
        matrix = np.zeros((self.size, self.size))
        if self._is_one_block:
            assert self.blocks
            index = self.blocks[0].index
            matrix[np.ix_(index, index)] = self.blocks[0].covariance(beliefs.marginals)
            return matrix
        index = np.flatnonzero(self.features.penalty.movable & ~self.aliased)
        for some, columns in self._covariance_columns(beliefs, index):
            matrix[np.ix_(index, some)] = columns[index]
        return (matrix + matrix.T) / 2

    def even_covariance(self) -> Array:
        """Under the uniform distribution on the possible points."""
        return self._covariance(self.tree.calibrate(self.barrier))

    def hessian(self, beta: Array) -> Array:
        matrix = self._covariance(self.beliefs(beta))
        spread = self.scales.spread
        np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), _LEAST_VARIANCE * spread**2))
        return add_diagonal(matrix, _STIFF * self._frozen)

    def exact(self, penalty: Penalty, safeguard: Safeguard, beta: Array) -> Preconditioner:
        damping = _BOUND_DAMPING * penalty.kinked * self.scales.spread**2
        return super().exact(replace(penalty, ridge=penalty.ridge + damping), safeguard, beta)

    def root(self, beta: Array) -> Array:
        if self.blocks and self._is_one_block:
            block = self.blocks[0]
            if (rows := block.root(self.beliefs(beta).marginals)) is not None:
                root = np.zeros((min(rows.shape), self.size))
                root[:, block.index] = np.linalg.qr(rows, mode="r")
                return np.vstack([root, np.diag(_LEAST_DEVIATION * self.scales.spread)])
        # An eigenvalue of the frozen coordinates' size would swamp all the others.
        thawed = copy(self)
        thawed._frozen = np.zeros(self.size, bool)
        return np.vstack([Objective.root(thawed, beta), _STIFF**0.5 * np.diag(self._frozen)])

    @property
    def has_cheap_hessian(self) -> bool:
        return self._is_one_block or self.tree.cells * self.size <= _CHEAP_HESSIAN

    def local_model(self, ridge: Array, beta: Array) -> Completed | Scaling:
        """The best model of the curvature that costs about one pass."""
        beliefs = self.beliefs(beta)
        spread = self.scales.spread
        if self.blocks is None:
            variances = np.maximum(self.features.variances(beliefs.marginals), TINY)
            return Scaling(variances * ~self._frozen, ridge, spread, self._expansions)
        pieces = [
            (block.index, block.shared, block.covariance(beliefs.marginals), repeats)
            for block, repeats in zip(self.blocks, self._repeats, strict=True)
        ]
        return Completed(pieces, ridge, spread)

    def exact_model(self, beta: Array) -> Completed:
        piece = np.arange(self.size), 0, self.hessian(beta), np.zeros(self.size, bool)
        return Completed([piece], np.zeros(self.size), self.scales.spread)

    @property
    def _is_screened(self) -> bool:
        """Whether the features span every separator's table, so that the local model is exact."""
        blocks = self.blocks or []
        return len(blocks) == len(self.tree.cliques) and all(
            block.shared + 1 == block.clique.cells // block.clique.rows for block in blocks
        )

    def held(self) -> Array:
        """The coordinates to keep at 0 in a fit.

        A large model leaves those that are idle only on its face where they start: it has no
        cheap way to pass their weight on to the others.
        """
        features = self.features
        possible = self.possible
        constant = features.highest == features.lowest
        if not possible.all() and not (features.penalty.is_smooth and self.blocks):
            constant = features.are_constant(possible)
        # A bound on a constant has no curvature, so rounding alone would drive its β far out.
        moot = constant & features.loose & features.penalty.kinked
        if self.has_cheap_hessian:
            return self.idle() | moot
        if self.blocks is None:
            self._frozen = constant & features.loose
        else:
            self._frozen = self.idle() & ~self.aliased
            if not possible.all():
                # A feature that repeats others in one clique may still link the next to them.
                self._repeats = [self._dependent(*piece) for piece in self._even_pieces(possible)]
        return self.aliased | moot

    def preconditioners(self, penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
        exact = partial(self.exact, penalty, safeguard)
        if self.has_cheap_hessian:
            return [Candidate(1.0, exact, is_exact=True)]
        local = Candidate(1.0, partial(self.local_model, penalty.ridge))
        if self._is_screened and penalty.is_smooth and not penalty.has_ridge:
            return [replace(local, is_exact=True)]
        if self.size > DENSE_LIMIT:
            return [local]
        cells = self.tree.cells
        size = self.size
        per_pass = _PASS_PER_CELL * cells + _PASS_PER_CLIQUE * len(self.tree.cliques)
        per_entry = _HESSIAN_PER_ENTRY + _FACTOR_PER_STEP * size
        cost = (_HESSIAN_PER_CELL * size * cells + per_entry * size**2) / per_pass
        return [local, Candidate(max(cost, 2), exact, is_exact=True)]

    def idle(self) -> Array:
        """The exact targets that repeat earlier ones on the possible points.

        In a large model this misses a repeat that no one clique shows, which does no harm.
        """
        idle = self.aliased.copy()
        possible = self.possible
        if possible.all() or not (self.blocks or self.has_cheap_hessian):
            return idle
        if self.has_cheap_hessian:
            pieces = [(np.arange(self.size), self.even_covariance())]
        else:
            pieces = self._even_pieces(possible)
        for index, covariance in pieces:
            order = np.argsort(index)
            order = order[~idle[index[order]]]
            idle[index[order]] = self._dependent(index[order], covariance[order][:, order])
        return idle

    def _even_pieces(self, possible: Array) -> list[tuple[Array, Array]]:
        """Each block's covariance. Only the support matters, so each clique is made even."""
        cuts = [clique.cut for clique in self.tree.cliques]
        uniform = np.concatenate([possible[cut] / possible[cut].sum() for cut in cuts])
        return [(block.index, block.covariance(uniform)) for block in self.blocks or []]

    def _dependent(self, index: Array, covariance: Array) -> Array:
        """Which of these coordinates are exact targets that repeat those before them."""
        exact = np.flatnonzero(self.features.equalities[index])
        repeats = np.zeros(len(index), bool)
        if len(exact):
            spread = self.scales.spread[index[exact]]
            repeats[exact] = dependent(covariance[exact][:, exact], spread)
        return repeats

    def best_scores(self, direction: Array) -> Array:
        """For each cell, the greatest direction·(r − α) of a possible point in it."""
        scores = self.features.scores(direction) + self.barrier
        return self.tree.best_totals(scores) + direction @ self.features.constants

    def extremes(self, direction: Array, count: int) -> Array:
        """Values of r − α: the furthest along a direction, and along others near it."""
        count = min(count, self._batch, _MOST_EXTREMES)
        noise = np.random.default_rng(abs(hash(float(direction.sum())))).standard_normal
        reach = np.append(0, np.geomspace(*_SHAKES, count - 1)) * np.abs(direction).max()
        directions = direction[:, None] + noise((self.size, count)) * reach
        scores = self.features.scores(directions) + self.barrier[:, None]
        return self.features.sums(self.tree.best_points(scores)).T + self.features.constants
