"""Firth's objective: the logit's, less half the log determinant of the information."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import lapack

from maxent.core.block import Block
from maxent.core.cumulants import Bernoulli
from maxent.core.dual import Dual
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Oracle, Settled
from maxent.core.existence.search import redundant
from maxent.core.features import Features
from maxent.core.objective import Objective, Pilot, Safeguard
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.solvers.preconditioners import Candidate
from maxent.linalg import EPS, Array, require_finite
from maxent.linalg.factor import RESULT_PIVOT, cholesky

# Each pass inverts the information.
MOST_TERMS = 2000
# With this many rows for each term, the answer is near the plain fit, whose steps cost far less.
_ROWS_PER_TERM = 200
_PILOT_TOL = 1e-5
# The pilot's ridge, which keeps it finite, is worth this many rows.
_PILOT_ROWS = 0.1
# A column's variance counts only if it is well above this share of the square of its offset.
_OFFSET_ROUNDING = 1e-8
# The information comes with each pass, so a preconditioner costs only its factorisation.
_HESSIAN_COST = 0.1


def _terms(
    block: Block, features: Features, beta: Array, whitening: Array, total_weight: float
) -> tuple[float, Array]:
    misses, loss = Bernoulli().misses(block.scores(features, beta), block)
    white = features.matrix.matvec(whitening)
    # Each row gains half its leverage as a success, and half as a failure.
    extra = misses * (1 - misses) * np.einsum("ij,ij->j", white, white) / total_weight
    slopes = (misses + extra * (misses - 0.5)) * block.signed_weights
    return loss, features.rmatvec(slopes)


def _without_offset(block: Block) -> Block:
    return replace(block, offset=None)


def _aliased(plain: Dual) -> Array:
    """The terms that repeat earlier ones."""
    level = plain if plain.resident.offset is None else plain.on(plain.rows.map(_without_offset))
    zeros = np.zeros(plain.size)
    factor = cholesky(require_finite(level.hessian(zeros)), RESULT_PIVOT)
    rounding = _OFFSET_ROUNDING * plain.scales.offset**2
    if factor is not None and (factor.root.diagonal() ** 2 > rounding).all():
        return np.zeros(plain.size, bool) | plain.units.constant
    return redundant(level.root(zeros), plain.scales) | plain.units.constant


class Firth(Objective):
    """It is finite on separated data, but not convex, so a minimiser is a local one."""

    def __init__(self, plain: Dual, total_weight: float) -> None:
        if plain.size > MOST_TERMS:
            raise ValueError(
                f"firth=True takes at most {MOST_TERMS:,} terms, not {plain.size:,}. Use l2."
            )
        self.plain = plain
        self.scales = plain.scales
        self.units = plain.units
        self.is_in_memory = plain.is_in_memory
        self.has_declared_targets = False
        self.aliased = _aliased(plain)
        # Each pivot of the determinant may have lost the digits that a result is allowed to.
        self.value_error = plain.size * EPS / RESULT_PIVOT / total_weight
        self._weight = total_weight
        self._latest_beta: Array | None = None
        self._latest_hessian = np.zeros(0)

    def oracle(self, problem: Problem) -> Oracle:
        """The penalty keeps every term finite, so only the redundant ones matter."""
        return Settled(problem.holding(self.aliased), Face(aliased=self.aliased))

    def _whitening(self, beta: Array) -> tuple[Array, float] | None:
        """W with W·H·Wᵀ = I on the free terms, and half the log determinant of H."""
        free = ~self.aliased
        hessian = self.plain.hessian(beta)
        self._latest_beta = beta
        self._latest_hessian = hessian
        root = self.plain.upper_root(beta, hessian if beta.any() else require_finite(hessian), free)
        inverse, failed = lapack.dtrtri(root)
        if failed:
            return None
        whitening = np.zeros((len(root), self.size))
        whitening[:, free] = inverse.T
        return whitening, float(np.log(np.abs(root.diagonal())).sum())

    def evaluate(self, beta: Array) -> tuple[float, Array]:
        if (found := self._whitening(beta)) is None:
            return np.inf, np.full(self.size, np.nan)
        whitening, log_root = found
        value, gradient = self.plain.total(_terms, beta, whitening, self._weight)
        return value - log_root / self._weight, gradient

    def hessian(self, beta: Array) -> Array:
        """That of the plain dual. The minimiser's BFGS updates supply the penalty's."""
        if beta is self._latest_beta:
            return self._latest_hessian.copy()
        return self.plain.hessian(beta)

    def root(self, beta: Array) -> Array:
        return self.plain.root(beta)

    def targets(self) -> Array:
        return self.plain.targets()

    def preconditioners(self, penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
        return [Candidate(_HESSIAN_COST, partial(self.exact, penalty, safeguard))]

    def pilot(self) -> Pilot | None:
        plain = self.plain
        # With an offset, the information at 0 can underflow.
        if len(plain.rows) <= _ROWS_PER_TERM * self.size and plain.resident.offset is None:
            return None
        return Pilot(plain, _PILOT_ROWS * self.scales.spread**2 / self._weight, _PILOT_TOL)
