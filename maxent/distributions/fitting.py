"""Fit a distribution on weighted points: a finite support, or the nodes of a quadrature rule."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from maxent.distributions.constraints import Constraints
from maxent.distributions.infeasible import infeasible
from maxent.distributions.posing import Posed, pose
from maxent.dual.existence.examine import Verdict, examine
from maxent.dual.existence.face import Face
from maxent.dual.pooled import Pooled, normalise
from maxent.dual.problem import largest
from maxent.dual.report import Report
from maxent.dual.scales import Scales
from maxent.dual.solve import Options, Solution, solve
from maxent.errors import ConvergenceError
from maxent.matrices import EPS, Array, Matrix, View, column_sums, products


@dataclass(frozen=True)
class Exponent:
    """β0 + β·r, held about a point near the data so that large features do not cancel."""

    beta: Array
    """One per coordinate."""
    shift: Array
    constant: float

    @property
    def beta0(self) -> float:
        return float(self.constant - self.beta @ self.shift)

    def __call__(self, features: Matrix) -> Array:
        return self.constant + products(View(features, shift=self.shift), self.beta[None])[0]


@dataclass(frozen=True)
class Fit:
    log_probabilities: Array
    exponent: Exponent
    report: Report


def fit_points(
    constraints: Constraints, log_prior: Array, options: Options, start: Array | None = None
) -> Fit:
    """The distribution nearest exp(log_prior) that meets the constraints.

    `start` is a β with one entry per moment. Call this inside `parallel`.
    """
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

    solution = solve(replace(problem, loss=loss), options, verdict)
    _require_resolved(constraints, loss, solution, options.tol)
    fit = read_fit(constraints, posed, loss, rows, len(log_prior), solution, face)
    # The solver's residual is the conditional one times the probability of the event, so a rare
    # event needs a tighter tolerance.
    for _ in range(3):
        if not (unmet := _unmet_conditionals(constraints, fit.report, options.tol)):
            return fit
        scales = Scales(loss.scales.stacked.copy())
        for moment in unmet:
            mass = np.exp(fit.log_probabilities[constraints.events[moment][0]]).sum()
            for sizes in scales.unit, scales.offset:
                sizes[constraints.owner == moment] *= max(mass, 1e-300) / 10
        tighter = replace(problem, loss=replace(loss, scales=scales))
        again = solve(
            tighter, replace(options, solver="newton"), Verdict(face, solution.point.beta)
        )
        solution = replace(solution, point=again.point)
        fit = read_fit(constraints, posed, loss, rows, len(log_prior), solution, face)
    if unmet := _unmet_conditionals(constraints, fit.report, options.tol):
        raise ConvergenceError(
            f"The event of {constraints.targets.names[unmet[0]]!r} is so unlikely that rounding "
            "hides the mean given it. Add a lower bound on the event's probability."
        )
    return fit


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


def _unmet_conditionals(constraints: Constraints, report: Report, tol: float) -> list[int]:
    targets, unmet = constraints.targets, []
    for moment, (event, values) in constraints.events.items():
        achieved, pull = report.achieved[moment], report.beta[moment]
        lower, upper = targets.lower[moment], targets.upper[moment]
        wanted = lower if pull > 0 else upper if pull < 0 else np.clip(achieved, lower, upper)
        seen = values[event & np.isfinite(values)]
        if not abs(achieved - wanted) <= tol * seen.std() + 64 * EPS * np.abs(seen).max():
            unmet.append(moment)
    return unmet


def read_fit(
    constraints: Constraints,
    posed: Posed,
    loss: Pooled,
    rows: Array | None,
    points: int,
    solution: Solution,
    face: Face,
) -> Fit:
    """A solution in the user's own units."""
    point = solution.point
    log_total = point.loss + point.beta @ loss.target
    log_probabilities = loss.scores(point.beta) + loss.log_prior - log_total
    if rows is not None:
        log_probabilities, on_rows = np.full(points, -np.inf), log_probabilities
        log_probabilities[rows] = on_rows
    exponent = Exponent(point.beta * posed.factor, posed.shift, -log_total)

    targets, by_moment = constraints.targets, constraints.by_moment
    miss = (point.gradient - posed.problem.penalty.ridge * point.beta) / posed.factor
    achieved, residuals = by_moment(posed.anchor + miss), by_moment(point.residual / posed.factor)
    for moment, (event, values) in constraints.events.items():
        inside = event & (log_probabilities > -np.inf)
        shares, log_mass = normalise(log_probabilities[inside])
        achieved[moment] = shares @ values[inside]
        residuals[moment] /= max(np.exp(log_mass), 1e-300)
    beta = by_moment(exponent.beta)
    direction = None
    if face.status == "boundary" and face.direction is not None:
        direction = by_moment(face.direction * posed.factor)
    aliased: Iterable[int] = [] if face.aliased is None else constraints.owner[face.aliased]
    report = Report(
        targets.names,
        targets.target,
        achieved,
        beta,
        residuals,
        **solution.account(),
        status=face.status,
        direction=None if direction is None else direction / np.abs(direction).max(),
        redundant=[targets.names[moment] for moment in aliased],
        columns=targets.columns(beta, direction),
    )
    return Fit(log_probabilities, exponent, report)
