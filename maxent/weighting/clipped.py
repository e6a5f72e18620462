"""Bounded weights, which are base·clip(exp(β0 + β·r), low, high): the cumulant `Exp`, clipped."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import Exp
from maxent.core.dual import Dual
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Finding, Oracle
from maxent.core.features import PerRow
from maxent.core.fit import find_face, fit
from maxent.core.objective import Safeguard
from maxent.core.options import Options
from maxent.core.penalty import Penalty
from maxent.core.pooled import log_masses
from maxent.core.problem import Problem
from maxent.core.report import Report
from maxent.core.solvers.newton import State
from maxent.core.solvers.preconditioners import DENSE_LIMIT, Candidate, Full, Preconditioner
from maxent.core.standardise import Declared, standardise
from maxent.distributions.constraints import Constraints
from maxent.distributions.noise import Noise, joined
from maxent.linalg import Array, Rows, View, largest, placed, taken
from maxent.weighting.inputs import Bounds

# A fit that needs this many times the ordinary steps is near the edge of what the bounds allow,
# or past it.
_PATIENCE = 3.5
# Clipped rows are lent this share of their curvature for each deviation that the fit still
# misses by, up to one; and never less than the next.
_LEAK = 1e-2
_LEAST_LEAK = 1e-12
# Keeps the diagonal positive for a level that has no rows left.
_LEAST_CURVATURE = 1e-30


def _least_weight(block: Block) -> float:
    return block.weights.min()


def _ratios(block: Block, cumulant: Exp, beta: Array) -> Array:
    return cumulant.ratios(log_masses(block, beta))


class Clipped(Dual):
    """The first column is the constant, whose target is 1 and whose coefficient is β0."""

    cumulant: Exp
    has_free_hessian = False

    @cached_property
    def floor(self) -> float:
        # The least value is 1 less the divergence, which no weights within the bounds take so far.
        lightest = self.rows.reduce(_least_weight, combine=min)
        return 1 - np.log(min(self.cumulant.high, 1 / lightest))

    def with_cumulant(self, cumulant: Exp) -> Dual:
        return Dual(self.rows, cumulant, self.scales, self.units, self.target)

    def _leaky(self, penalty: Penalty, beta: Array) -> Preconditioner:
        # A level whose rows are all clipped would make the step infinite. Damping that fades with
        # the residual keeps it finite, and still ends as fast as Newton's method.
        spread = self.scales.spread
        residual = penalty.residual(beta, self.evaluate(beta)[1] + penalty.shrinkage(beta))
        leak = _LEAK * min(largest(residual / spread), 1) + _LEAST_LEAK
        hessian = self.with_cumulant(replace(self.cumulant, leak=leak)).hessian(beta)
        return Full(penalty.added_to(hessian, _LEAST_CURVATURE * spread**2))

    def preconditioners(self, penalty: Penalty, safeguard: Safeguard) -> list[Candidate]:
        return [Candidate(0.0, partial(self._leaky, penalty), is_exact=True)]


class _WithinBounds(Oracle):
    """A fit that converges proves that the bounds can be met. A programme decides any other."""

    def __init__(
        self, face: Face, require_attainable: Callable[[], None], problem: Problem
    ) -> None:
        super().__init__(problem)
        self._face = face
        self._require_attainable = require_attainable

    def presolve(self, start: Array | None) -> Finding:
        idle = self._face.idle
        trial = self.problem if idle is None else self.problem.holding(idle)
        return Finding(trial, np.zeros(trial.objective.size), patience=_PATIENCE)

    def certify(self, state: State) -> Finding:
        problem = self.problem
        beta = state.point.beta
        if not state.converged:
            self._require_attainable()
            # At the edge of what the bounds allow, β can drift for ever with the weights at rest.
            problem = replace(problem, residuals_suffice=True)
        # The constraints that were held have yet to be checked.
        is_answer = state.converged and self._face.idle is None
        return Finding(problem, beta, self._face, state._replace(converged=is_answer))


@dataclass(frozen=True)
class ClippedFit:
    ratios: Rows[Array]
    report: Report
    """With β0 first, and then an entry for each coordinate."""


def require_narrow(constraints: Constraints, purpose: str) -> None:
    if (size := len(constraints.owner)) > DENSE_LIMIT:
        raise ValueError(
            f"{purpose} need a dense matrix with a row for each target, so the limit is "
            f"{DENSE_LIMIT:,} targets, and there are {size:,}. Merge some levels."
        )


def _block(weights: Array, base: Array, constraints: Constraints, live: Array | None) -> Block:
    matrix = constraints.matrix(len(base))
    return Block(PerRow(matrix if live is None else View(matrix, live)), weights)


def fit_clipped(
    constraints: Constraints,
    base: Rows[Array],
    bounds: Bounds,
    options: Options,
    require_attainable: Callable[[], None],
) -> ClippedFit:
    """Fit bounded weights to targets that unbounded, positive ones are known to meet."""
    live = None if base.reduce(np.all, combine=min) else base.map(np.flatnonzero, is_filter=True)
    rows = taken(live, base).map(_block, base, constraints.by_part(base), live)
    own = constraints.declared
    declared = Declared(*map(np.append, Declared(1.0, 1.0), own))
    free = standardise(
        rows, Exp(), has_intercept=True, declared=declared, origin=constraints.centre
    )
    sigma = np.append(0.0, constraints.sigma)
    correlation = joined([Noise(np.zeros(1)), constraints.noise])
    penalty = free.units.loosening(declared.lower, declared.upper, sigma, correlation)
    problem = Problem(free, penalty, options.tol, names=["total", *constraints.coordinate_names])

    unbounded = find_face(problem, None, options.max_iter).face
    assert unbounded is not None
    aliased = unbounded.aliased
    face = Face(idle=aliased if aliased is not None and aliased.any() else None)
    dual = Clipped(free.rows, Exp(*bounds), free.scales, free.units, free.target)
    oracle = partial(_WithinBounds, face, require_attainable)
    solution = fit(replace(problem, objective=dual), options, oracle=oracle)
    ratios = dual.rows.map(_ratios, dual.cumulant, solution.point.beta)
    return ClippedFit(base.map(placed, live, ratios), solution.report)
