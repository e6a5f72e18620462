"""Fit a distribution on weighted points: a finite support, or the nodes of a quadrature rule."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import normalise
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Finding
from maxent.core.fit import onto_face
from maxent.core.options import Options
from maxent.core.pooled import Pooled, log_masses
from maxent.core.solution import Solution
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.distributions.answer import (
    MOST_ROUNDING,
    Fit,
    fit_constraints,
    spoilt,
)
from maxent.distributions.constraints import Constraints
from maxent.distributions.faint import fit_with_faint_cells
from maxent.distributions.infeasible import infeasible
from maxent.distributions.problem import on_points
from maxent.distributions.reading import read_fit
from maxent.errors import ConvergenceError
from maxent.history import recording
from maxent.linalg import (
    EPS,
    Array,
    Matrix,
    Rows,
    View,
    as_dense,
    as_rows,
    column_sums,
    largest,
    products,
    row_blocks,
    taken,
)
from maxent.linalg.factor import dependent

# With scores of this many deviations, the answer's own deviations may be far smaller than those
# of all the points. Its residuals must then be within the next share of its own, or rounding.
_HUGE_SCORE = 1e6
_OWN_TOL = 1e-3
_SUM_ROUNDING = 1e3 * EPS
# A point this many nats below the likeliest has no mass in double precision.
_NEGLIGIBLE_NATS = 40


def fit_points(
    constraints: Constraints,
    log_prior: Any,
    options: Options,
    start: Array | None = None,
    *,
    explains: bool = True,
) -> Fit:
    """The distribution nearest exp(log_prior) that meets the constraints.

    If `log_prior` is `Rows`, so are the log probabilities of the fit.
    `start` is a β with one entry per moment. Unless it `explains`, an `InfeasibleError` need not
    name the conflict, which can take far longer than the fit. Call this inside `parallel`.
    """
    constraints = constraints.snapped()
    points = _Listed(constraints, log_prior, options)
    with recording():
        return fit_with_faint_cells(points, constraints, log_prior, options.tol, start, explains)


@dataclass(frozen=True)
class _Listed:
    """Points as a `DiscreteSupport`. Every constraint has a row for each."""

    constraints: Constraints
    log_prior: Any
    options: Options

    def fit(
        self, constraints: Constraints, logs: Array, start: Array | None, explains: bool
    ) -> Fit:
        return _fit(constraints, logs, self.options, start, explains)

    @cached_property
    def _possible(self) -> tuple[Matrix, Array]:
        """The features, and the rows of the points that the prior allows."""
        matrix = self.constraints.matrix(len(self.log_prior))
        return matrix, np.flatnonzero(self.log_prior > -np.inf)

    def ranges(self) -> tuple[Array, Array] | None:
        return None if isinstance(self.log_prior, Rows) else _ranges(View(*self._possible))

    def scores(self, beta: Array, origin: Array) -> Array:
        matrix, rows = self._possible
        columns = np.flatnonzero(beta)
        centred = View(matrix, rows, columns, origin[columns])
        scores = np.zeros(len(self.log_prior))
        scores[rows] = products(centred, beta[None, columns])[0]
        return scores

    def masses(self, logs: Array, part: int) -> Array:
        return normalise(logs)[0]

    def spread(self, values: Array, part: int) -> Array:
        return values

    def repeats(self, cells: Array) -> Array:
        if len(cells) > DENSE_LIMIT:
            return np.zeros(len(cells), bool)
        even = np.where(self.log_prior > -np.inf, 0.0, -np.inf)
        dual = on_points(self.constraints, even).dual
        dual = dual.restricted(np.isin(np.arange(dual.size), cells))[0]
        return dependent(dual.hessian(np.zeros(len(cells))), dual.scales.spread)


def _ranges(matrix: Matrix) -> tuple[Array, Array]:
    blocks = (matrix.take(cut).load().stored() for cut in row_blocks(matrix))
    ends = np.vstack([as_dense(end) for rows in blocks for end in (rows.min(0), rows.max(0))])
    return ends.min(axis=0), ends.max(axis=0)


def _survives(block: Block, face: Face, event: Array) -> bool:
    return bool((event & face.survivors(block)).any())


def _fit(
    constraints: Constraints, log_prior: Any, options: Options, start: Array | None, explains: bool
) -> Fit:
    problem, dual, rows = on_points(constraints, log_prior)
    if start is not None:
        start = problem.better_than_zero(start[constraints.owner] / dual.units.factor)

    def require_events(face: Face) -> None:
        for moment, (event, _) in constraints.events.items():
            if not dual.rows.reduce(_survives, face, taken(rows, as_rows(event)), combine=max):
                raise infeasible(constraints, log_prior, face.direction, vanished=moment)

    def reduce(finding: Finding) -> Finding:
        assert finding.face is not None
        if finding.face.status == "infeasible":
            if not explains:
                return onto_face(finding)
            raise infeasible(constraints, log_prior, finding.face.direction)
        require_events(finding.face)
        return onto_face(finding)

    def read(solution: Solution) -> Fit:
        if solution.face.status == "interior":
            require_events(solution.face)
        _require_resolved(constraints, solution)
        return read_fit(constraints, dual, rows, log_prior, solution)

    return fit_constraints(constraints, problem, options, start, reduce, read)


def _absolute_means(block: Block, beta: Array, log_total: float, origin: Array) -> Array:
    probabilities = np.exp(log_masses(block, beta) - log_total)
    return column_sums(View(block.features.matrix, shift=origin), probabilities, np.abs)


def _highest(block: Block, beta: Array) -> float:
    return log_masses(block, beta).max()


def _count_above(block: Block, beta: Array, least: float) -> int:
    return int(np.count_nonzero(log_masses(block, beta) >= least))


def _require_resolved(constraints: Constraints, solution: Solution) -> None:
    """Far outliers inflate the deviations behind `tol`, so check against the answer's own."""
    dual = solution.problem.objective
    assert isinstance(dual, Pooled)
    beta = solution.point.beta
    tol = solution.problem.tol
    if largest(beta * dual.scales.spread) < _HUGE_SCORE:
        return
    highest = dual.rows.reduce(_highest, beta, combine=max)
    # At this size the dual's value has lost the digits of log Z, so it is found again.
    log_total = dual.log_total(beta)
    own = dual.rows.reduce(_absolute_means, beta, log_total, dual.target)
    rounding = _SUM_ROUNDING * (np.abs(dual.target) + dual.scales.offset)
    is_missed = np.abs(solution.point.residual) > max(_OWN_TOL, tol) * own + rounding
    if (is_missed := is_missed & (own > 0)).any():
        raise ConvergenceError(
            f"The values of {solution.problem.names[is_missed.argmax()]!r} span too many orders of "
            "magnitude for its target to be met. Drop the furthest points, or constrain a tamer "
            "feature, such as a logarithm."
        )
    if constraints.targets.sigma.any():
        # A noisy target can hold the mass far from where the scores are measured.
        sizes = dual.rows.reduce(_absolute_means, beta, log_total, 0 * dual.target)
        blur = EPS * np.abs(beta) @ sizes
        contenders = dual.rows.reduce(_count_above, beta, highest - _NEGLIGIBLE_NATS - 4 * blur)
        if blur > max(tol, MOST_ROUNDING) and contenders > 1:
            raise spoilt()
