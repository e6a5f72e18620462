"""What a model supplies in order to inherit the minimiser, the penalties and the final check."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from scipy.linalg import lapack

from maxent.core.contrasts import Contrasts
from maxent.core.curvature import DENSE_LIMIT, Curvature, Full, Recipe
from maxent.core.penalty import Penalty
from maxent.core.scales import Scales
from maxent.core.work import Work
from maxent.linalg import EPS, Array, Matrix, describe, spread_sample, triangle
from maxent.linalg.fetch import Rows, sample_rows

Care: TypeAlias = Literal["damped", "auto", "exact"]
"""How to treat a nearly singular Hessian: damp it, as features may still be redundant; factor it
by QR should the need arise; or expect it, and use no rougher model."""


class Loss(ABC):
    """The smooth part of the dual, per unit weight."""

    scales: Scales

    floor: float = -np.inf
    """A value that the penalised dual passes below only if it has no minimiser."""

    @property
    def is_lazy(self) -> bool:
        """Whether the rows lie in the chunks of a Dask collection."""
        return False

    @property
    def size(self) -> int:
        return len(self.scales.spread)

    @abstractmethod
    def evaluate(self, beta: Array) -> tuple[float, Array]:
        """The value and the gradient, in one pass."""

    @abstractmethod
    def hessian(self, beta: Array) -> Array: ...

    def root(self, beta: Array) -> Array:
        """R with RᵀR equal to the Hessian. It gains digits only where it avoids the Hessian."""
        values, vectors = np.linalg.eigh(self.hessian(beta))
        return (vectors * np.sqrt(np.maximum(values, EPS * values.max()))).T

    def upper_root(self, beta: Array, hessian: Array, free: Array) -> Array:
        """A triangular root of the Hessian's free block: by Cholesky if that keeps its digits."""
        root = cholesky(hessian[free][:, free])
        return triangle(self.root(beta)[:, free]) if root is None else root

    def first_stretch(self, decrement: float) -> float:
        """How far to stretch the first step from a cold start."""
        return 1.0

    def recipes(self, penalty: Penalty, care: Care) -> list[Recipe]:
        """Ways to model the curvature, from the roughest to the best."""
        return [Recipe(0.0, partial(self._exact, penalty, care), is_exact=True)]

    def pilot(self) -> tuple[Self, Array] | None:
        """A much smaller loss with nearly this minimiser, and a ridge that keeps it finite."""
        return None

    def restricted(self, wanted: Array) -> tuple[Self, Array] | None:
        """The loss of a cheaper model that holds the wanted coordinates, and its coordinates."""
        return None

    def _exact(self, penalty: Penalty, care: Care, beta: Array) -> Curvature:
        # Probabilities can underflow, and then the Hessian alone says nothing about the step.
        ridge = penalty.ridge + 1e-50 * self.scales.spread**2
        hessian = add_diagonal(self.hessian(beta), ridge)

        def root() -> Array:
            return np.vstack([self.root(beta), np.diag(np.sqrt(ridge))])

        return Full(hessian, None if care == "damped" else root)


def cholesky(hessian: Array, rounding: Array | float = 0.0) -> Array | None:
    """The upper factor, unless a pivot is lost beside its diagonal entry and `rounding`."""
    root, failed = lapack.dpotrf(hessian)
    is_lost = failed or (root.diagonal() ** 2 < 1e-6 * hessian.diagonal() + rounding).any()
    return None if is_lost else root


def add_diagonal(matrix: Array, diagonal: Array) -> Array:
    matrix.flat[:: len(matrix) + 1] += diagonal
    return matrix


class RowLoss(Loss):
    """A loss made from many rows, of which a sample gives a start and a preconditioner."""

    _PILOT_SHARE = 16
    _PILOT_ROWS_PER_COLUMN = 25

    @property
    @abstractmethod
    def work(self) -> Work: ...

    @abstractmethod
    def _subset(self, index: Array, copy: bool) -> Self:
        """The loss on some of the rows, with their weights scaled to sum to 1."""

    @abstractmethod
    def hessian(self, beta: Array, rough: bool = False) -> Array: ...

    @abstractmethod
    def _structured_recipes(self, penalty: Penalty) -> list[Recipe]:
        """Models that need no dense Hessian, from the roughest."""

    @property
    def _gram_cost(self) -> float:
        return self.work.gram_cost(self.size, grams=self.work.scores**2)

    @property
    def exact_cost(self) -> float:
        """What the exact Hessian costs, in passes."""
        return self._gram_cost + self.work.latency / self.work.pass_time

    def row_data(self) -> Rows:
        """All that the loss holds for each row. Only a loss that can be lazy needs this."""
        raise NotImplementedError

    def on_rows(self, rows: Rows) -> Self:
        """The loss on other `row_data`, with their weights scaled to sum to 1."""
        raise NotImplementedError

    @cached_property
    def resident(self) -> Rows:
        """The bounded sample of a lazy loss that is kept on the client."""
        work, columns = self.work, self.size // self.work.scores
        wanted = max(min(work.rows // self._PILOT_SHARE, 1280 * columns), 80 * columns, 2000)
        return sample_rows(self.row_data(), wanted)

    @property
    def _rows_at_hand(self) -> int:
        return self.resident[0].shape[0] if self.is_lazy else self.work.rows

    def _sample(self, count: int, copy: bool = False) -> tuple[Self, Array]:
        """Evenly spread random rows, and the curvature of one more row in each coordinate.

        That row stands in for rare levels which the sample misses.
        """
        if count == self.work.rows and not copy:
            return self, 1e-9 * self.scales.spread**2
        source = self.on_rows(self.resident) if self.is_lazy else self
        count = min(count, source.work.rows)
        index = spread_sample(source.work.rows, count)
        typical, spread = self.scales.typical, self.scales.spread
        # A rare level may also be the one left out of a set of dummies, so all share one more.
        doubt = np.exp(-count / 3 * (spread / typical) ** 2) + self.work.scores / self.size
        sample = source if count == source.work.rows else source._subset(index, copy)
        return sample, doubt * typical**2 / (4 * count)

    def pilot(self) -> tuple[Self, Array] | None:
        count, columns = self.work.rows // self._PILOT_SHARE, self.size // self.work.scores
        if self.is_lazy:
            count = self._rows_at_hand
        if not 0 < self._PILOT_ROWS_PER_COLUMN * columns <= count or self.work.pass_time < 1e6:
            return None
        sample, missed = self._sample(count, copy=True)
        # A rare level's few rows would send its coefficient to where the whole loss is flat, and
        # the first steps would overshoot. A standard normal prior keeps it near.
        is_rare = count * (self.scales.spread / self.scales.typical) ** 2 < 50
        return sample, missed + is_rare * self.scales.typical**2 / count

    def _sampled(self, penalty: Penalty, count: int, beta: Array) -> Curvature:
        sample, missed = self._sample(count)
        return Full(add_diagonal(sample.hessian(beta, rough=True), penalty.ridge + missed))

    def recipes(self, penalty: Penalty, care: Care) -> list[Recipe]:
        work, size = self.work, self.size
        if not size:
            return super().recipes(penalty, care)
        if size > DENSE_LIMIT:
            return self._structured_recipes(penalty)
        grams = work.scores**2
        build = partial(self._exact, penalty, care)
        exact = Recipe(self.exact_cost, build, is_exact=True)
        if (exact.cost < 2 and work.pass_time < 2e6) or care == "exact":
            return [exact]
        # Rows a column. So few as four make a poor model, worth having only when more are dear.
        columns = size // work.scores
        multiples = [4] * (columns > 500) + [20, 80, 320, 1280, 5120]
        counts = [columns * m for m in multiples if 2 * columns * m <= work.rows]
        if self.is_lazy:
            counts = [self._rows_at_hand] * (self._rows_at_hand < work.rows)
        sampled = [
            Recipe(work.gram_cost(size, c / work.rows, grams), partial(self._sampled, penalty, c))
            for c in ([] if work.is_thin(size) else counts)
        ]
        rough = [r for r in self._structured_recipes(penalty) if r.cost < exact.cost]
        return [*rough, *sampled, exact]


def stack_roots(upper: Array, lower: Array) -> Array:
    return triangle(np.vstack([upper, lower]))


@dataclass(frozen=True)
class Table:
    """A loss written out in full, a row for each outcome of each group."""

    features: Any
    """A sparse array, with the outcomes of a group side by side."""
    log_prior: Array
    """(groups, outcomes)."""
    weights: Array
    target: Array


class Family(RowLoss):
    """Σ_g w_g · log Σ_y q(g, y) exp(β·r(g, y)) − β·α, the dual of a maximum-entropy problem."""

    is_exponential = True
    """False for a loss of another form that has a minimiser exactly when such a dual has."""

    @property
    def contrasts_need_optimum(self) -> bool:
        """Whether `contrasts` can miss a direction when β is far from the optimum."""
        return False

    @property
    @abstractmethod
    def outcome_count(self) -> int: ...

    @abstractmethod
    def table(self) -> Table: ...

    @abstractmethod
    def contrasts(self, beta: Array) -> Contrasts:
        """The rows that decide whether a minimiser exists, weighted as at this β."""

    def deviations(self) -> Array:
        """Each feature's standard deviation, in which the distance to a target is measured."""
        return self.scales.spread

    def _measured_deviations(self, matrix: Matrix, shares: Array) -> Array:
        """Over all the rows, since on a tall matrix the scales come from a sample."""
        deviations = np.tile(describe(matrix, shares, exact=True).deviation, self.work.scores)
        return np.where(deviations > 0, deviations, self.scales.spread)

    def extremes(self, direction: Array, count: int) -> Array:
        """Up to `count` attainable values of E[r] − α, those furthest along a direction.

        Only a loss whose targets can be infeasible needs this.
        """
        raise NotImplementedError
