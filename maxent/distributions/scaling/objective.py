"""The dual of a table with given sums."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Oracle
from maxent.core.objective import Objective, Safeguard
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.scales import Scales
from maxent.core.solvers.preconditioners import (
    DENSE_LIMIT,
    Candidate,
    Diagonal,
    Full,
    Preconditioner,
    Solver,
)
from maxent.core.units import Units
from maxent.distributions.scaling.existence import TableOracle
from maxent.distributions.scaling.kernel import Kernel, Seed
from maxent.distributions.scaling.margins import Margins
from maxent.distributions.scaling.sweeps import Budget, Sweeps
from maxent.history import record
from maxent.linalg import Array

# The Hessian is singular, and nearly so in many directions if the table is almost in blocks. It is
# damped by this much of the relative residuals' size, and never by less than its rounding.
_DAMPING = 1e-2
_LEAST_DAMPING = 1e-11
# Past the first number of sums, two margins get a sparse Hessian, since a dense one outweighs the
# table several times. Its factor may fill in, so it serves only up to the second.
_LEAST_SPARSE_SUMS = 1000
_MOST_FACTORED_SUMS = 20_000


class TableDual(Objective):
    """Σ seed·exp(β's of the cell's sums) − β·sums, divided by the table's total.

    Each residual is measured against its own sum, however small that is.
    """

    def __init__(self, seed: Seed, margins: Margins, budget: Budget) -> None:
        self.seed = seed
        self.margins = margins
        self.budget = budget
        self.kernel = Kernel(seed, margins)
        self.sweeps = 0
        self.scales = Scales(*[margins.sizes] * 4)
        # A table may have only a few cells for each sum, so constants must take no memory.
        self._zeros = np.broadcast_to(0.0, len(margins))
        self.units = Units(self._zeros, np.broadcast_to(1.0, len(margins)), margins.targets)

    def problem(self) -> Problem:
        """The oracle settles existence apart from these steps, so small residuals end them."""
        penalty = Penalty(self._zeros, self._zeros, self._zeros, held=self.margins.shares == 0)
        return Problem(self, penalty, self.budget.tol, names=self.margins, residuals_suffice=True)

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        sums = self.kernel.sums(beta)
        mass = sums[: self.margins.starts[1]].sum()
        return float(mass - beta @ self.margins.shares), sums - self.margins.shares

    def hessian(self, beta: Array) -> Array:
        hessian = np.diag(self.kernel.sums(beta))
        for first, second in combinations(self.margins.split(np.arange(self.size)), 2):
            joint = self.kernel.joint_sums(beta, np.broadcast_shapes(first.shape, second.shape))
            hessian[first, second] = hessian[second, first] = joint
        return hessian

    def misses(self, gradient: Array) -> Array:
        return gradient[None] * self.margins.total

    def oracle(self, problem: Problem) -> Oracle:
        return TableOracle(problem, self)

    def start(self) -> Array:
        sweeps = Sweeps(self.kernel, self.margins, self.seed.values.size, self.budget)
        beta = sweeps.run()
        self.sweeps = sweeps.count
        return beta

    def on_face(self, face: Face) -> "TableDual":
        allowed = None if face.vanishing is None else ~face.vanishing
        return TableDual(replace(self.seed, allowed=allowed), self.margins, self.budget)

    def on_support(self, support: Array, budget: Budget) -> "TableDual":
        """The dual of a seed that is 1 on these cells, and 0 on the others."""
        return TableDual(Seed(support, to_log=None, has_zeros=True), self.margins, budget)

    def preconditioners(self, penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
        """Steps are taken only where sweeps have stalled, so they get the best model that fits."""
        if len(self.margins.parts) == 2 and _LEAST_SPARSE_SUMS < self.size <= _MOST_FACTORED_SUMS:
            return [Candidate(0.0, self._of_heavy_cells, is_exact=True)]
        if self.size <= DENSE_LIMIT:
            return super().preconditioners(penalty, safeguard)
        return [Candidate(0.0, lambda _: Diagonal(self.scales.spread[None]), is_lasting=True)]

    def _damping(self, sums: Array) -> Array:
        miss = np.abs(sums - self.margins.shares).sum()
        return max(_DAMPING * miss, _LEAST_DAMPING) * self.scales.spread

    def exact(self, penalty: Penalty, safeguard: Safeguard, beta: Array) -> Preconditioner:
        hessian = self.hessian(beta)
        return Full(penalty.added_to(hessian, self._damping(hessian.diagonal())))

    def _of_heavy_cells(self, beta: Array) -> Preconditioner:
        """Sweeps stall where mass lies in a thin band, and then few cells hold the Hessian."""
        record("Hessian of the heavy cells")
        sums = self.kernel.sums(beta)
        codes, shares = self.kernel.heavy_cells(beta)
        links = sparse.csc_array((shares, tuple(codes)), (self.size, self.size))
        return _Sparse(links + links.T + sparse.diags_array(sums + self._damping(sums)))


class _Sparse(Preconditioner):
    """A sparse matrix whose diagonal dominates, so that it needs no pivoting."""

    def __init__(self, matrix: Any) -> None:
        super().__init__()
        self._matrix = matrix

    def _factor(self, free: Array) -> Solver:
        # Held coordinates have no cells, so they touch no other.
        factor = splu(self._matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
        return lambda vector: factor.solve(vector) * free
