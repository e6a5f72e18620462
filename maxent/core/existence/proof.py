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
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.linalg import EPS, Array

_ATTEMPTS = 8
_LEAST_PIVOT = 1e-9
_CG_STEPS = 3000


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
        self.cone, self.masses = cone, masses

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
        rounding = 32 * EPS * (self.cone.scales.offset @ np.abs(direction))
        return self.resolution * float(np.linalg.norm(direction * self.size)) + rounding


class _Factored(Span):
    resolution = 1e-12

    def __init__(self, cone: Cone, masses: Array) -> None:
        super().__init__(cone, masses)
        self._mass = max(masses.sum(), 1e-300)
        gram, scales = cone.gram(masses) / self._mass, cone.scales
        # A column counts only if it is well above the rounding of its entries, of the sums that
        # cancel in it, and of its target.
        least = 1e-18 * scales.offset**2 + 1e-4 * scales.spread**2
        if cone.has_targets:
            least += 1e-4 * (scales.offset + scales.typical) * scales.typical
        variance = gram.diagonal().copy()
        self.scale = np.sqrt(np.maximum(variance, least))
        # An outlier inflates the spread, and must not make the other rows look at rest.
        self.size = np.where(variance > 0, np.minimum(self.scale, 1e8 * variance**0.5), self.scale)
        gram /= self.scale
        gram /= self.scale[:, None]
        is_empty = gram.diagonal().max() <= _LEAST_PIVOT
        factor, order, rank, _ = lapack.dpstrf(gram.T, tol=_LEAST_PIVOT, overwrite_a=True)
        rank = 0 if is_empty else rank
        self._kept, self._factor = order[:rank] - 1, factor[:rank, :rank]
        self.null = np.zeros((len(gram), len(gram) - rank))
        if rank < len(gram):
            self.null[order[rank:] - 1] = np.eye(len(gram) - rank)
            self.null[self._kept] = -solve_triangular(self._factor, factor[:rank, rank:])
            self.null /= self.scale[:, None]

    def solve(self, vector: Array) -> Array:
        solution, scale = np.zeros(len(vector)), self.scale[self._kept]
        if len(scale):
            scaled = vector[self._kept] / (scale * self._mass)
            solution[self._kept] = lapack.dpotrs(self._factor, scaled)[0] / scale
        return solution


class _Iterative(Span):
    """For a Gram matrix too large to hold."""

    resolution = 1e-9

    def __init__(self, cone: Cone, masses: Array) -> None:
        # The direction of a row with too little mass would hide below the solver's residual.
        super().__init__(cone, masses * (masses > 1e-6 * masses.mean()))
        self.scale = self.size = cone.scales.spread

    def solve(self, vector: Array) -> Array | None:
        cone, scale, masses = self.cone, self.scale, self.masses / self.masses.sum()

        def times(scaled: Array) -> Array:
            return cone.rmatvec(masses * cone.margins(scaled / scale)) / scale + 1e-13 * scaled

        gram = LinearOperator((len(scale), len(scale)), times, dtype=float)
        scaled = vector / (scale * self.masses.sum())
        solution, failed = cg(gram, scaled, rtol=1e-11, atol=1e-14, maxiter=_CG_STEPS)
        return None if failed else solution / scale


@dataclass(frozen=True)
class Balance:
    """A set of rows that cannot vanish."""

    span: Span
    drift: Array | None = None
    """A random direction that leaves them at rest, or None if no direction can move any row."""
    noise: float = 0.0
    """The relative error of `span.null`."""


def _spans_all(span: Span) -> bool:
    """Whether the rows balance at once, and leave no direction at rest."""
    step = span.solve(span.cone.rmatvec(span.masses))
    if step is None or not span.cone.margins(step)[span.masses > 0].max() < 0.5:
        return False
    probe = np.random.default_rng(0).standard_normal(len(step))
    rest = span.project(probe / span.scale)
    return rest is not None and bool(np.abs(rest * span.scale).max() < 1e-6)


def balance(cone: Cone, shortcut: Literal["few", "iterate"] | None = None) -> Balance | None:
    """Balance as many rows as possible, or return None if rounding makes that unsafe.

    The shortcuts are for masses at the optimum, when a Gram matrix of all the rows is dear.
    """
    masses = cone.masses
    span: Span
    if shortcut == "iterate" and _spans_all(span := _Iterative(cone, masses)):
        return Balance(span)
    if shortcut == "few":
        # Near the optimum, a few rows can absorb all of the imbalance.
        few = masses.copy()
        few[: cone.points] *= cone.recession.sample(500 + 2 * cone.dimension)
        thin = _Factored(cone, few)
        if thin.is_whole and cone.margins(thin.solve(cone.rmatvec(masses)))[few > 0].max() < 0.5:
            return Balance(thin)
    for _ in range(_ATTEMPTS):
        if not masses[: cone.points].any():
            break
        span = (_Factored if cone.dimension <= DENSE_LIMIT else _Iterative)(cone, masses)
        masses, step = span.masses, span.solve(cone.rmatvec(span.masses))
        if step is None:
            break
        change = cone.margins(step) * (masses > 0)
        if not change.max() < 0.5:
            masses = np.where(change < 0.5, masses * np.minimum(1 - change, 2), 0)
            continue
        if span.is_whole:
            return Balance(span)
        if (found := _drift(span)) is None or found.drift is None:
            break
        moved = np.abs(cone.margins(found.drift)) * (masses > 0)
        if moved.max() <= span.rest_limit(found.drift):
            return found
        # Rows too light to count in the Gram matrix leak a little motion into all the others.
        masses = masses * (moved < 1e-4 * moved.max())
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
    error, length = (np.linalg.norm(vector * span.scale) for vector in (drift - rough, rough))
    return Balance(span, drift, float(error / (length + 1e-300)))
