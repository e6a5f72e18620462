"""Fit a distribution on weighted points: a finite support, or the nodes of a quadrature rule."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from maxent.core.curvature import DENSE_LIMIT
from maxent.core.existence.examine import examine
from maxent.core.existence.face import Face
from maxent.core.pooled import Pooled, normalise
from maxent.core.problem import largest
from maxent.core.solve import Options, Solution
from maxent.distributions.answer import (
    MOST_ROUNDING,
    Exponent,
    Fit,
    Given,
    finish,
    make_report,
    spoilt,
)
from maxent.distributions.constraints import Constraints
from maxent.distributions.factored.redundancy import dependent
from maxent.distributions.faint import fit_with_faint_cells
from maxent.distributions.infeasible import infeasible
from maxent.distributions.overreach import Overreach
from maxent.distributions.posing import Posed, pose
from maxent.errors import ConvergenceError
from maxent.linalg import (
    EPS,
    Array,
    Matrix,
    View,
    as_dense,
    column_sums,
    is_lazy,
    products,
    row_blocks,
)


def fit_points(
    constraints: Constraints, log_prior: Array, options: Options, start: Array | None = None
) -> Fit:
    """The distribution nearest exp(log_prior) that meets the constraints.

    `start` is a β with one entry per moment. Call this inside `parallel`.
    """
    ordinary = partial(_fit_within_reach, constraints, log_prior, options, start)
    points = _Listed(constraints, log_prior, options)
    return fit_with_faint_cells(constraints, log_prior, options.tol, points, ordinary)


@dataclass(frozen=True)
class _Listed:
    """Points for `fit_with_faint_cells`. Every constraint has a row for each."""

    constraints: Constraints
    log_prior: Array
    options: Options

    def masses(self, logs: Array, part: int) -> Array:
        return normalise(logs)[0]

    def spread(self, values: Array, part: int) -> Array:
        return values

    def fit(self, constraints: Constraints, logs: Array) -> Fit:
        return _fit_within_reach(constraints, logs, self.options, None)

    def repeats(self, cells: Array) -> Array:
        if len(cells) > DENSE_LIMIT:
            return np.zeros(len(cells), bool)
        even = np.where(self.log_prior > -np.inf, 0.0, -np.inf)
        loss = pose(self.constraints, even, self.options.tol).loss
        loss = loss.restricted(np.isin(np.arange(loss.size), cells))[0]
        return dependent(loss.hessian(np.zeros(len(cells))), loss.scales.spread)


def _fit_within_reach(
    constraints: Constraints, log_prior: Array, options: Options, start: Array | None
) -> Fit:
    try:
        return _fit(constraints, log_prior, options, start)
    except ConvergenceError:
        if not constraints.targets.sigma.any() or is_lazy(log_prior):
            raise
        matrix, rows = constraints.matrix(len(log_prior)), np.flatnonzero(log_prior > -np.inf)
        if (far := Overreach.of(constraints, *_ranges(View(matrix, rows)))) is None:
            raise
    columns, tilted = np.flatnonzero(far.pull), log_prior.copy()
    beyond = View(matrix, rows, columns, far.end[columns])
    tilted[rows] += products(beyond, far.pull[None, columns])[0]
    return far.restored(_fit(far.moved(), tilted, options, None))


def _ranges(matrix: Matrix) -> tuple[Array, Array]:
    blocks = (matrix.take(cut).load().stored() for cut in row_blocks(matrix))
    ends = np.vstack([as_dense(end) for rows in blocks for end in (rows.min(0), rows.max(0))])
    return ends.min(axis=0), ends.max(axis=0)


def _fit(constraints: Constraints, log_prior: Array, options: Options, start: Array | None) -> Fit:
    posed = pose(constraints, log_prior, options.tol)
    problem, rows = posed.problem, posed.rows
    options.admit(problem.loss)
    beta = np.zeros(problem.loss.size)
    if start is not None:
        warm = problem.penalty.clip(start[constraints.owner] / posed.factor)
        beta = warm if problem.at(warm).value < normalise(posed.loss.log_prior)[1] else beta
    verdict = examine(problem, beta, options.max_iter, is_warm=bool(beta.any()))
    face, loss = verdict.face, posed.loss
    if face.status == "infeasible":
        raise infeasible(constraints, log_prior, face.direction)
    if face.vanishing is not None:
        kept = np.flatnonzero(~face.vanishing)
        loss, rows = loss.on(kept), kept if rows is None else rows[kept]
    for moment, (event, _) in constraints.events.items():
        if not (event if rows is None else event[rows]).any():
            raise infeasible(constraints, log_prior, face.direction, vanished=moment)

    def read(solution: Solution) -> Fit:
        _require_resolved(constraints, loss, solution, options.tol)
        return read_fit(constraints, posed, loss, rows, log_prior, solution, face)

    return finish(constraints, replace(problem, loss=loss), options, verdict, read)


def _require_resolved(
    constraints: Constraints, loss: Pooled, solution: Solution, tol: float
) -> None:
    """Far outliers inflate the deviations behind `tol`, so check against the answer's own."""
    point, scales = solution.point, loss.scales
    if largest(point.beta * scales.spread) < 1e6:
        return
    p = loss.probabilities(point.beta)
    own = column_sums(View(loss.matrix, shift=loss.target), p, np.abs)
    allowed = max(1e-3, tol) * own + 1e3 * EPS * (np.abs(loss.target) + scales.offset)
    if (is_missed := (np.abs(point.residual) > allowed) & (own > 0)).any():
        name = constraints.targets.names[constraints.owner[is_missed.argmax()]]
        raise ConvergenceError(
            f"The values of {name!r} span too many orders of magnitude for its target to be met. "
            "Drop the furthest points, or constrain a tamer feature, such as a logarithm."
        )
    if constraints.targets.sigma.any():
        # A noisy target can hold the mass far from where the scores are measured.
        rounding = EPS * np.abs(point.beta) @ column_sums(loss.matrix, p, np.abs)
        logs = loss.scores(point.beta) + loss.log_prior
        contenders = np.count_nonzero(logs >= logs.max() - 40 - 4 * rounding)
        if rounding > max(tol, MOST_ROUNDING) and contenders > 1:
            raise spoilt()


def read_fit(
    constraints: Constraints,
    posed: Posed,
    loss: Pooled,
    rows: Array | None,
    log_prior: Array,
    solution: Solution,
    face: Face,
) -> Fit:
    """A solution in the user's own units."""
    point = solution.point
    log_total = point.loss + point.beta @ loss.target
    log_probabilities = loss.scores(point.beta) + loss.log_prior - log_total
    if rows is not None:
        log_probabilities, on_rows = np.full_like(log_prior, -np.inf), log_probabilities
        log_probabilities[rows] = on_rows
    given = {}
    for moment, (event, values) in constraints.events.items():
        inside = event & (log_probabilities > -np.inf)
        shares, log_mass = normalise(log_probabilities[inside])
        given[moment] = Given(shares @ values[inside], max(np.exp(log_mass), 1e-300))
    ray = face.direction if face.status == "boundary" else None
    report = make_report(constraints, posed, solution, given, ray, face.aliased)
    exponent = Exponent(point.beta * posed.factor, posed.shift, -log_total)
    return Fit(log_probabilities, exponent, report, given)
