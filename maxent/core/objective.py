"""What `fit` asks of the smooth part of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from maxent.core.penalty import Penalty
from maxent.core.scales import Scales
from maxent.core.solvers.preconditioners import Candidate, Full, Preconditioner
from maxent.core.solvers.relay import hand_on
from maxent.core.units import Units
from maxent.linalg import EPS, Array, triangle
from maxent.linalg.factor import RESULT_PIVOT, cholesky

if TYPE_CHECKING:
    from maxent.core.existence.face import Face
    from maxent.core.existence.oracle import Oracle
    from maxent.core.problem import Problem

Safeguard: TypeAlias = Literal["damped", "auto", "exact"]
"""How to treat a nearly singular Hessian: damp it, as features may still be redundant; factor it
by QR should the need arise; or expect it, and use no rougher preconditioner."""

# Probabilities can underflow, and then the Hessian alone says nothing about the step.
_LEAST_CURVATURE = 1e-50


class Pilot(NamedTuple):
    """A much cheaper objective with nearly the same minimiser."""

    objective: "Objective"
    ridge: Array
    """Keeps that minimiser finite."""
    tol: float
    """Its own error is about this large, so it is no use to go far below it."""


class Condensed(NamedTuple):
    objective: "Objective"
    penalty: Penalty
    widened: Callable[[Array], Array]
    """Turns its β into that of the whole."""


class Objective(ABC):
    """The dual without its penalty, per unit weight: of rows, a junction tree or a graph.

    Its value at a β never changes, so it may remember what it has worked out.
    """

    scales: Scales
    units: Units

    is_in_memory = True
    value_error = 0.0
    """How far the value may be off, beyond the rounding of its scores."""
    has_declared_targets = True
    """False if α is taken from outcomes, which makes the dual a negative log-likelihood."""

    @property
    def size(self) -> int:
        return len(self.scales.spread)

    @property
    def floor(self) -> float:
        """A value that the dual passes below only if it has no minimiser, or has a ridge."""
        return -np.inf

    @abstractmethod
    def evaluate(self, beta: Array) -> tuple[float, Array]:
        """The value and the gradient, in one pass."""

    @abstractmethod
    def hessian(self, beta: Array) -> Array: ...

    @abstractmethod
    def oracle(self, problem: "Problem") -> "Oracle":
        """What decides whether a problem of this objective has a minimiser."""

    def targets(self) -> Array:
        """α in the user's units, laid out like the coefficients."""
        assert self.units.anchor is not None
        return np.atleast_2d(self.units.anchor)

    def misses(self, gradient: Array) -> Array:
        """A gradient as the report shows it, laid out like the coefficients."""
        return self.units.sums(gradient)

    def start(self) -> Array:
        """Where to begin with no earlier solution."""
        return np.zeros(self.size)

    def on_face(self, face: "Face") -> Self | None:
        """The objective without the outcomes that vanish, if it can do without them."""
        return None

    def root(self, beta: Array) -> Array:
        """R with RᵀR equal to the Hessian. It gains digits only where it avoids the Hessian."""
        values, vectors = np.linalg.eigh(self.hessian(beta))
        return (vectors * np.sqrt(np.maximum(values, EPS * values.max()))).T

    def upper_root(self, beta: Array, hessian: Array, free: Array) -> Array:
        """A triangular root of the Hessian's free block: by Cholesky if that keeps its digits."""
        block = hessian if free.all() else hessian[free][:, free]
        factor = cholesky(block, RESULT_PIVOT)
        return triangle(self.root(beta)[:, free]) if factor is None else factor.root

    # The rest affects only speed.

    def guess(self, penalty: Penalty) -> Array:
        """A start that may be nearer than `start`, under this penalty."""
        return self.start()

    @property
    def most_rank(self) -> int:
        """A bound on the Hessian's rank, and so on the coordinates that a lasso needs."""
        return self.size

    @property
    def shape(self) -> Hashable:
        """What tells this objective from the others that one fit may make."""
        return self.size

    def preconditioners(self, penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
        """Ways to model the Hessian, from the roughest to the best."""
        return [Candidate(0.0, partial(self.exact, penalty, safeguard), is_exact=True)]

    @cached_property
    def _least_curvature(self) -> Array:
        return _LEAST_CURVATURE * self.scales.spread**2

    def exact(self, penalty: Penalty, safeguard: Safeguard, beta: Array) -> Preconditioner:
        least = self._least_curvature
        hessian = self.hessian(beta)
        hand_on(self, hessian)
        hessian = penalty.added_to(hessian, least)

        def root() -> Array:
            floored = replace(penalty, ridge=penalty.ridge + least)
            return np.vstack([self.root(beta), floored.root().toarray()])

        return Full(hessian, None if safeguard == "damped" else root)

    def first_stretch(self, decrement: float) -> float:
        """How far to stretch the first step from a cold start."""
        return 1.0

    def pilot(self) -> Pilot | None:
        return None

    def condensed(self, penalty: Penalty) -> Condensed | None:
        """A much smaller problem with the same scores at its minimum."""
        return None

    def restricted(self, wanted: Array) -> tuple[Self, Array] | None:
        """A cheaper objective that holds the wanted coordinates, and the coordinates it holds."""
        return None

    def merged(self) -> Self:
        """The same objective on fewer rows, if identical ones can be merged."""
        return self

    def remeasured(self) -> Self | None:
        """The objective with new scales, if the sample behind its own missed far outliers."""
        return None
