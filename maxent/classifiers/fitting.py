"""Fit a design to labels or to declared targets. Every classifier comes through here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxent.classifiers.design import Design, Observed
from maxent.classifiers.inputs import Cases
from maxent.classifiers.penalties import Penalties
from maxent.classifiers.separation import by_single_columns
from maxent.core.existence.conflict import Conflict, attainable_range, find_conflict
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Finding
from maxent.core.existence.separation import Separated, Separation, loose_columns, separated_by
from maxent.core.firth import Firth
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.report import Report
from maxent.core.solution import Solution
from maxent.core.solvers.newton import head_start
from maxent.errors import InfeasibleError, SeparationError
from maxent.history import record, recording
from maxent.linalg import Array
from maxent.linalg.medians import median_scales

# Where the classes' coefficients can all move together, this ridge on one of them, in spreads,
# picks one answer. The optimum has that coefficient at 0, so it changes no probability.
_GAUGE_RIDGE = 1e-3
# Columns this many deviations from zero are too alike for a damped Hessian to tell apart.
_FAR = 1e3


@dataclass(frozen=True)
class Fitted:
    design: Design
    beta: Array
    """In the units of the design's dual."""
    coefficients: Array
    """In the user's: one row, or a row for each of three or more classes."""
    loglik: float
    penalties: Penalties
    """As they were used, in the user's units."""
    report: Report
    separation: Separation | None
    aliased: Array
    """A mask of the terms that are held at 0."""
    problem: Problem
    """As it was solved."""
    boundary: Face | None = None
    """The face of a separation that is not complete, if an exact search described it."""


def penalised(design: Design, rows: Cases, penalties: Penalties) -> Problem:
    """The penalties must be in the user's units, as `Penalties.on` gives them."""
    dual = design.dual
    penalty = dual.units.regularisation(
        penalties.l2, penalties.l1, rows.weight, penalties.centre, penalties.bounds
    )
    if not design.has_gauge:
        return Problem(dual, penalty, names=design.terms)
    columns = len(design.terms)
    is_loose = (penalty.ridge[:columns] == 0) & (penalty.rise[:columns] == 0)
    ridge = penalty.ridge.copy()
    ridge[:columns] += _GAUGE_RIDGE * is_loose * dual.scales.spread[:columns] ** 2
    # The lasso settles the other columns, but leaves the Hessian singular.
    is_far = (dual.scales.offset > _FAR * dual.scales.unit)[:columns] & (not design.has_intercept)
    safeguard: Any = "auto" if is_far.sum() > 1 or not penalties.l1.any() else "damped"
    return Problem(dual, replace(penalty, ridge=ridge), safeguard=safeguard, names=design.terms)


class _Remedy:
    """What a classifier does about a separation: it adds a ridge, or raises."""

    def __init__(self, design: Design, rows: Cases, penalties: Penalties) -> None:
        self._design = design
        self._rows = rows
        self.penalties = penalties
        self.separation: Separation | None = None
        self.boundary: Face | None = None

    def ridged(self, problem: Problem, separated: Separated) -> Problem:
        design, rows = self._design, self._rows
        separation = separated.separation
        if rows.crosstab is not None and not separation.complete:
            separation = replace(separation, levels=rows.crosstab.references(separation.terms))
        if not self.penalties.is_auto:
            raise SeparationError(
                f"{separation!r}, so the likelihood has no finite maximum. Penalise those terms "
                "(l2='auto' does), or drop them.",
                separation,
            )
        record("ridge on separated terms")
        self.separation = separation
        is_ridged = loose_columns(problem) if self.is_everywhere else separated.columns
        columns = np.flatnonzero(is_ridged[design.has_intercept :])
        l2 = np.zeros(design.terms.columns)
        weighted = design.source.map(Observed.weighted_rows)
        l2[columns] = median_scales(weighted, columns) ** 2 / 2
        self.penalties = replace(self.penalties, l2=l2)
        return penalised(design, rows, self.penalties)

    @property
    def is_everywhere(self) -> bool:
        assert self.separation is not None
        return self.separation.complete or not self.separation.exhaustive

    def reduce(self, finding: Finding) -> Finding:
        face = finding.face
        assert face is not None
        if face.status == "infeasible":
            raise _infeasible(self._design, self._rows, finding.problem, face)
        ridged = self.ridged(finding.problem, separated_by(finding.problem, face))
        problem = replace(finding.problem, penalty=ridged.penalty)
        self.boundary = None if self.is_everywhere else face
        aliased = None if self.is_everywhere else face.aliased
        problem = problem if aliased is None else problem.holding(aliased)
        face = Face(aliased=aliased, is_delicate=face.is_delicate)
        return Finding(problem, head_start(problem), face)


def fit_design(design: Design, rows: Cases, penalties: Penalties, options: Options) -> Fitted:
    """Call this inside `parallel`."""
    penalties = penalties.on(design)
    remedy = _Remedy(design, rows, penalties)
    problem = penalised(design, rows, penalties)
    with recording():
        if (separated := by_single_columns(design, rows, problem)) is not None:
            problem = remedy.ridged(problem, separated)
        solution = fit(problem, options, reduce=remedy.reduce)
    fitted = as_fitted(design, rows, solution, remedy.penalties, remedy.separation)
    return fitted if remedy.boundary is None else replace(fitted, boundary=remedy.boundary)


def fit_firth(design: Design, rows: Cases, options: Options) -> Fitted:
    plain = penalised(design, rows, Penalties.none())
    solution = fit(replace(plain, objective=Firth(design.dual, rows.weight)), options)
    # The likelihood and the moments are reported without Firth's penalty.
    point = plain.at(solution.point.beta)._replace(residual=solution.point.residual)
    return as_fitted(design, rows, replace(solution, point=point), Penalties.none(), None)


def _infeasible(design: Design, rows: Cases, problem: Problem, face: Face) -> InfeasibleError:
    dual = design.dual
    units = dual.units
    assert face.direction is not None
    coordinates = list(np.arange(dual.size)[:, None])
    conflict = find_conflict(dual, problem.far_penalty, face.direction, coordinates)
    # Of two classes, only the second has coordinates.
    targets = dual.targets()[-units.width :].ravel()

    def moved(misses: Array) -> Array:
        return targets + units.sums(misses)[-units.width :].ravel()

    members = conflict.members
    columns = len(design.terms)
    if design.has_intercept:
        # The target of a shifted column was combined with that of its class's intercept.
        shifted = [member for member in members if units.shift[member % columns]]
        members = sorted({*members, *(member - member % columns for member in shifted)})
    limits = None
    if len(members) == 1:
        ends = attainable_range(dual, members[0], 0.0)
        low, high = (moved(np.eye(1, dual.size, members[0])[0] * end)[members[0]] for end in ends)
        limits = low, high
    closest = None if conflict.nearest is None else moved(conflict.nearest)
    wanted = [f"= {target:.15g}" for target in targets[members]]
    return Conflict(members, None).error(design.names(rows.classes), wanted, closest, limits, "l2=")


def fix_gauge(tables: Array, design: Design, problem: Problem, penalties: Penalties) -> None:
    """Make what no penalty settles sum to 0 over the classes, in one table of them or a stack."""
    if design.has_gauge:
        penalty = design.dual.units.regularisation(penalties.l2, 0.0, 1.0)
        is_free = (penalty.ridge + problem.penalty.rise == 0)[: len(design.terms)]
        tables[..., is_free] -= tables[..., is_free].mean(axis=-2, keepdims=True)


def as_fitted(
    design: Design,
    rows: Cases,
    solution: Solution,
    penalties: Penalties,
    separation: Separation | None,
) -> Fitted:
    report = solution.report
    coefficients = solution.coefficients[-design.shown_classes :].copy()
    fix_gauge(coefficients, design, solution.problem, penalties)
    shown = slice(-coefficients.size, None)
    report = replace(
        report,
        names=design.names(rows.classes),
        target=report.target[shown],
        achieved=report.achieved[shown],
        beta=coefficients.ravel(),
        residuals=report.residuals[shown],
    )
    loglik = -float(solution.point.loss * rows.weight)
    beta = solution.point.beta
    aliased = solution.aliased
    problem = solution.problem
    return Fitted(
        design, beta, coefficients, loglik, penalties, report, separation, aliased, problem
    )
