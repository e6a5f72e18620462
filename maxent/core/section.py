"""Refits near a known minimiser, with some coordinates or one combination of them fixed."""

from dataclasses import dataclass, replace
from functools import partial

from maxent.core.dual import Dual
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Oracle, Settled
from maxent.core.objective import Objective, Safeguard
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.solvers.candidates import NEWTON_PASS_TIME
from maxent.core.solvers.preconditioners import Candidate, Full, Preconditioner
from maxent.linalg import Array

# Where a pass is this many times quicker than those of Newton's method may be, steps cost more
# than Hessians do.
_QUICK_PASS = 20
# The schedule starts with any preconditioner that costs under a pass, so a new one must cost more.
_LEAST_NEW_COST = 1.0


@dataclass(frozen=True)
class Plane:
    """The β with normal·β = value. Its `pivot` coordinate follows from the others."""

    normal: Array
    pivot: int
    value: float

    @property
    def slopes(self) -> Array:
        return self.normal / self.normal[self.pivot]

    def lifted(self, others: Array) -> Array:
        beta = others.copy()
        beta[self.pivot] += (self.value - self.normal @ others) / self.normal[self.pivot]
        return beta

    def projected(self, rows: Array) -> Array:
        """Gradients, as seen from within the plane."""
        return rows - rows[..., self.pivot, None] * self.slopes


class Section(Objective):
    """An objective that has a minimiser, on the whole space or on a plane.

    The caller holds the plane's pivot. No test of existence is needed, since a section of a
    function that rises in every direction does too.
    """

    def __init__(
        self, whole: Objective, known_hessian: Array | None, plane: Plane | None = None
    ) -> None:
        self.whole = whole
        self.scales = whole.scales
        self.units = whole.units
        self.is_in_memory = whole.is_in_memory
        self.value_error = whole.value_error
        self.has_declared_targets = whole.has_declared_targets
        self._known_hessian = known_hessian
        self._plane = plane
        self._latest: tuple[Array, Array, Array] | None = None

    def lifted(self, beta: Array) -> Array:
        """The point of the whole objective. It is the same array as long as β is."""
        if self._latest is not None and beta is self._latest[0]:
            return self._latest[1]
        return beta if self._plane is None else self._plane.lifted(beta)

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        lifted = self.lifted(beta)
        value, gradient = self.whole.evaluate(lifted)
        self._latest = beta, lifted, gradient
        return value, gradient if self._plane is None else self._plane.projected(gradient)

    def multiplier(self, beta: Array) -> float:
        """At the section's minimiser, how fast the minimum rises with the plane's value."""
        assert self._plane is not None
        if self._latest is None or beta is not self._latest[0]:
            self.evaluate(beta)
        assert self._latest is not None
        pivot = self._plane.pivot
        return float(self._latest[2][pivot] / self._plane.normal[pivot])

    def _within(self, hessian: Array) -> Array:
        plane = self._plane
        return hessian.copy() if plane is None else plane.projected(plane.projected(hessian).T)

    def hessian(self, beta: Array) -> Array:
        return self._within(self.whole.hessian(self.lifted(beta)))

    def root(self, beta: Array) -> Array:
        root = self.whole.root(self.lifted(beta))
        return root if self._plane is None else self._plane.projected(root)

    def oracle(self, problem: Problem) -> Oracle:
        return Settled(problem, Face())

    def preconditioners(self, penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
        own = self.whole.preconditioners(penalty, safeguard)
        if self._known_hessian is None:
            return [replace(one, build=partial(self._borrowed, one)) for one in own]
        best = replace(own[-1], build=partial(self.exact, penalty, safeguard))
        whole = self.whole
        if not isinstance(whole, Dual) or whole.cost.pass_time < NEWTON_PASS_TIME / _QUICK_PASS:
            return [best]
        known = Candidate(0.0, partial(self._known, penalty), is_lasting=True)
        return [known, replace(best, cost=max(best.cost, _LEAST_NEW_COST))]

    def _borrowed(self, candidate: Candidate, beta: Array) -> Preconditioner:
        return candidate.build(self.lifted(beta))

    def _known(self, penalty: Penalty, beta: Array) -> Preconditioner:
        assert self._known_hessian is not None
        return Full(penalty.added_to(self._within(self._known_hessian)))
