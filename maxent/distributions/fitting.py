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
from maxent.dual.report import Report
from maxent.dual.solve import Options, Solution, solve
from maxent.matrices import EPS, Array, Matrix, View, products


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
    fit = read_fit(constraints, posed, loss, rows, len(log_prior), solution, face)
    if (excess := _conditional_excess(constraints, fit.report, options.tol)) > 1:
        # The solver's residual is the conditional one times the probability of the event.
        tighter = replace(problem, loss=loss, tol=max(options.tol / excess / 10, 1e-15))
        again = solve(
            tighter, replace(options, solver="newton"), Verdict(face, solution.point.beta)
        )
        fit = read_fit(
            constraints,
            posed,
            loss,
            rows,
            len(log_prior),
            replace(solution, point=again.point),
            face,
        )
    return fit


def _conditional_excess(constraints: Constraints, report: Report, tol: float) -> float:
    excesses = [
        abs(report.residuals[moment])
        / (tol * values[event].std() + 8 * EPS * abs(report.achieved[moment]) + 1e-300)
        for moment, (event, values) in constraints.events.items()
    ]
    return max(excesses, default=0.0)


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
    columns: dict[str, Array] = {}
    if (bounded := targets.lower < targets.upper).any():
        pull = (beta if direction is None else np.where(direction == 0, beta, direction)) * bounded
        active = np.where(pull > 0, "lower", np.where(pull < 0, "upper", ""))
        columns = {"lower": targets.lower, "upper": targets.upper, "active": active}
    if targets.sigma.any():
        columns["sigma"] = targets.sigma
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
        columns=columns,
    )
    return Fit(log_probabilities, exponent, report)
