"""The quick proof: positive masses that balance a set of rows show that none of them can vanish.

With masses y, let δ solve (Σ y·a·aᵀ)·δ = Σ y·a. Then y·(1 − a·δ) balances the rows exactly, and
is positive if every a·δ < 1. On a boundary the greatest a·δ tends to 1, so the test is against a
half. If the balanced rows span every direction, a finite β exists. If not, only the directions
that leave them at rest remain to be searched.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from maxent.core.existence.cone import Cone
from maxent.core.existence.exact import PROVING_CHANGE
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.linalg import EPS, TINY, Array
from maxent.linalg.elimination import Elimination

_ATTEMPTS = 8
_LEAST_PIVOT = 1e-9
# A margin's own rounding, for each unit of the features' offsets.
_MARGIN_ROUNDING = 32 * EPS
# A column counts only if its variance is well above the rounding of its entries, and above this
# share of the sums that cancel in it and of its target.
_ENTRY_NOISE = 1e-18
_SUM_NOISE = 1e-4
# An outlier inflates the spread, and must not make the other rows look at rest.
_MOST_SPREAD_PER_DEVIATION = 1e8
# The direction of a row with a smaller share of the mean mass would hide below the residual of
# conjugate gradients.
_LIGHTEST = 1e-6
_CG_STEPS = 3000
_CG_DAMPING = 1e-13
_CG_RTOL = 1e-11
_CG_ATOL = 1e-14
# What is left of a random direction of length 1 once the rows span everything.
_NOTHING_LEFT = 1e-6
# A thin proof takes so many rows, and two more for each variable.
_FEW_ROWS = 500
# Rows too light to count in the Gram matrix leak up to this share of their motion into the others.
_LEAK = 1e-4


class Span(ABC):
    """The span of the rows that have mass."""

    scale: Array
    """What each variable's column is divided by."""
    size: Array
    """The size of its entries, for judging margins."""
    resolution: float
    """The relative margin below which a row counts as at rest."""
    null: Array | None = None
    """A basis of the directions that leave those rows at rest, unless there are too many to try."""

    def __init__(self, cone: Cone, masses: Array) -> None:
        self.cone = cone
        self.masses = masses

    @property
    def is_whole(self) -> bool:
        """Whether these rows span all that the cone's rows do."""
        return bool(self.masses.all()) if self.null is None else not self.null.size

    @abstractmethod
    def solve(self, vector: Array) -> Array | None: ...

    def project(self, direction: Array) -> Array | None:
        """The part of a direction that leaves the rows at rest."""
        moving = self.solve(self.cone.rmatvec(self.masses * self.cone.margins(direction)))
        return None if moving is None else direction - moving

    def rest_limit(self, direction: Array) -> float:
        """The margin that rounding can give a row at rest."""
        rounding = _MARGIN_ROUNDING * (self.cone.scales.offset @ np.abs(direction))
        return self.resolution * float(np.linalg.norm(direction * self.size)) + rounding


class _Factored(Span):
    resolution = 1e-12

    def __init__(self, cone: Cone, masses: Array) -> None:
        super().__init__(cone, masses)
        self._mass = max(masses.sum(), TINY)
        gram = cone.gram(masses) / self._mass
        scales = cone.scales
        least = _ENTRY_NOISE * scales.offset**2 + _SUM_NOISE * scales.spread**2
        if cone.has_targets:
            least += _SUM_NOISE * (scales.offset + scales.typical) * scales.typical
        variance = gram.diagonal().copy()
        self.scale = np.sqrt(np.maximum(variance, least))
        capped = np.minimum(self.scale, _MOST_SPREAD_PER_DEVIATION * variance**0.5)
        self.size = np.where(variance > 0, capped, self.scale)
        gram /= self.scale
        gram /= self.scale[:, None]
        is_empty = gram.diagonal().max() <= _LEAST_PIVOT
        factor, order, rank, _ = lapack.dpstrf(gram.T, tol=_LEAST_PIVOT, overwrite_a=True)
        rank = 0 if is_empty else rank
        self._kept = order[:rank] - 1
        self._factor = factor[:rank, :rank]
        self.null = np.zeros((len(gram), len(gram) - rank))
        if rank < len(gram):
            self.null[order[rank:] - 1] = np.eye(len(gram) - rank)
            self.null[self._kept] = -solve_triangular(self._factor, factor[:rank, rank:])
            self.null /= self.scale[:, None]

    def solve(self, vector: Array) -> Array:
        solution = np.zeros(len(vector))
        scale = self.scale[self._kept]
        if len(scale):
            scaled = vector[self._kept] / (scale * self._mass)
            solution[self._kept] = lapack.dpotrs(self._factor, scaled)[0] / scale
        return solution


class _Iterative(Span):
    """For a Gram matrix too large to hold."""

    resolution = 1e-9

    def __init__(self, cone: Cone, masses: Array) -> None:
        super().__init__(cone, masses * (masses > _LIGHTEST * masses.mean()))
        self.scale = self.size = cone.scales.spread
        self._elimination = None
        if cone.crossed is not None:
            free = cone.to_beta(np.ones(cone.dimension)) > 0
            gram = cone.crossed.gram(self.masses)
            self._elimination = Elimination(gram, free, np.zeros(cone.size))

    def _enough(self, size: float) -> float:
        return max(_CG_RTOL * size, _CG_ATOL * self.masses.sum() ** 0.5)

    def solve(self, vector: Array) -> Array | None:
        cone = self.cone
        if self._elimination is not None:
            beta, is_solved = self._elimination.solve(cone.to_beta(vector), self._enough, _CG_STEPS)
            if is_solved:
                return cone.from_beta(beta)
        scale = self.scale
        masses = self.masses / self.masses.sum()

        def matvec(scaled: Array) -> Array:
            margins = cone.margins(scaled / scale)
            return cone.rmatvec(masses * margins) / scale + _CG_DAMPING * scaled

        gram = LinearOperator((len(scale), len(scale)), matvec, dtype=float)
        scaled = vector / (scale * self.masses.sum())
        solution, failed = cg(gram, scaled, rtol=_CG_RTOL, atol=_CG_ATOL, maxiter=_CG_STEPS)
        return None if failed else solution / scale


@dataclass(frozen=True)
class Balance:
    """A set of rows that cannot vanish."""

    span: Span
    drift: Array | None = None
    """A random direction that leaves them at rest, or None if no direction can move any row."""
    noise: float = 0.0
    """The relative error of `span.null`."""


def _is_balanced(span: Span, masses: Array) -> bool:
    """Whether the span's rows can absorb all the imbalance of these masses and stay positive."""
    step = span.solve(span.cone.rmatvec(masses))
    if step is None:
        return False
    return bool(span.cone.margins(step)[span.masses > 0].max() < PROVING_CHANGE)


def _by_iterating(cone: Cone) -> Balance | None:
    """A proof with no Gram matrix, if the rows balance at once and leave no direction at rest."""
    span = _Iterative(cone, cone.masses)
    if not _is_balanced(span, span.masses):
        return None
    probe = np.random.default_rng(0).standard_normal(cone.dimension)
    rest = span.project(probe / span.scale)
    spans_all = rest is not None and np.abs(rest * span.scale).max() < _NOTHING_LEFT
    return Balance(span) if spans_all else None


def _by_few_rows(cone: Cone) -> Balance | None:
    """Near the optimum, a few rows can absorb all of the imbalance."""
    few = cone.masses.copy()
    few[: cone.points] *= cone.recession.sample(_FEW_ROWS + 2 * cone.dimension)
    span = _Factored(cone, few)
    return Balance(span) if span.is_whole and _is_balanced(span, cone.masses) else None


def balance(cone: Cone, shortcut: Literal["few", "iterate"] | None = None) -> Balance | None:
    """Balance as many rows as possible, or return None if rounding makes that unsafe.

    The shortcuts are for masses at the optimum, when a Gram matrix of all the rows is dear.
    """
    if shortcut is not None:
        proof = _by_iterating(cone) if shortcut == "iterate" else _by_few_rows(cone)
        if proof is not None:
            return proof
    return _by_dropping_rows(cone)


def _by_dropping_rows(cone: Cone) -> Balance | None:
    span_of = _Factored if cone.dimension <= DENSE_LIMIT else _Iterative
    masses = cone.masses
    for _ in range(_ATTEMPTS):
        if not masses[: cone.points].any():
            break
        span = span_of(cone, masses)
        masses = span.masses
        if (step := span.solve(cone.rmatvec(masses))) is None:
            break
        change = cone.margins(step) * (masses > 0)
        if not change.max() < PROVING_CHANGE:
            masses = np.where(change < PROVING_CHANGE, masses * np.minimum(1 - change, 2), 0)
            continue
        if span.is_whole:
            return Balance(span)
        if (found := _drift(span)) is None or found.drift is None:
            break
        moved = np.abs(cone.margins(found.drift)) * (masses > 0)
        if moved.max() <= span.rest_limit(found.drift):
            return found
        masses = masses * (moved < _LEAK * moved.max())
    return None


def _drift(span: Span) -> Balance | None:
    rng = np.random.default_rng(0)
    rough: Array | None
    if span.null is None:
        rough = span.project(rng.standard_normal(len(span.scale)) / span.scale)
    else:
        rough = span.null @ rng.standard_normal(span.null.shape[1])
    if rough is None or (drift := span.project(rough)) is None:
        return None
    error = np.linalg.norm((drift - rough) * span.scale)
    length = np.linalg.norm(rough * span.scale)
    return Balance(span, drift, float(error / (length + TINY)))
