"""Fit a design to labels or to declared targets. Every classifier comes through here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from maxent.classifiers.design import Design
from maxent.classifiers.inputs import Rows
from maxent.classifiers.separation import WIDE, Separation, by_single_columns, from_face
from maxent.core.binary import Binary
from maxent.core.existence.conflict import attainable_range, find_conflict
from maxent.core.existence.examine import Verdict, examine, head_start
from maxent.core.existence.face import Face, redundant
from maxent.core.features import PerClass
from maxent.core.firth import MOST_TERMS, Firth
from maxent.core.grouped import Grouped
from maxent.core.loss import cholesky
from maxent.core.merging import merged
from maxent.core.minimise import minimise
from maxent.core.problem import Problem
from maxent.core.report import Report
from maxent.core.solve import Options, Solution, solve
from maxent.errors import InfeasibleError, SeparationError
from maxent.linalg import Array, require_finite
from maxent.linalg.medians import median_scales


@dataclass(frozen=True)
class Penalties:
    l2: Array
    l1: float
    is_auto: bool
    """Whether separated terms get a ridge, and not an error."""


@dataclass(frozen=True)
class Fitted:
    design: Design
    loss: Any
    beta: Array
    """In the design's units."""
    coefficients: Array
    """In the user's, as `Design.coefficients` lays them out."""
    loglik: float
    l2: Any
    report: Report
    separation: Separation | None
    aliased: Array
    """A mask of the terms that are held at 0."""


def make_loss(
    design: Design,
    rows: Rows,
    offset: Array | None,
    targets: Array | None,
    binary: type[Binary] = Binary,
) -> Grouped:
    features, shares = design.features, rows.weights / rows.weights.sum()
    if targets is not None:
        targets = design.scaled_targets(targets)
    kind = binary if isinstance(features, PerClass) and features.width == 1 else Grouped
    return kind(features, shares, design.loss_scales(), rows.chosen, targets, offset, tallies=True)


def pose(design: Design, rows: Rows, loss: Any, l2: Any, l1: float, tol: float) -> Problem:
    penalty = design.penalty(l2, l1, rows.weights.sum())
    if design.width < len(rows.classes):
        return Problem(loss, penalty, tol)
    # With a row for every class, adding a constant to a term's coefficients changes no probability.
    # The lasso settles that for the columns, and a ridge on one intercept for the others.
    penalty.ridge[0] += 1e-3 * design.has_intercept
    # With no intercept to centre them, columns far from zero are too alike for damping.
    far = (design.scales.offset > 1e3 * design.scales.unit) & (not design.has_intercept)
    return Problem(loss, penalty, tol, "auto" if far.sum() > 1 else "damped")


def fit(design: Design, rows: Rows, loss: Any, penalties: Penalties, options: Options) -> Fitted:
    """Call this inside `parallel`."""
    options.admit(loss)
    whole, loss = loss, merged(loss) if isinstance(loss, Grouped) else loss
    l2, start = penalties.l2, cold_start(design, loss)
    problem = pose(design, rows, loss, l2, penalties.l1, options.tol)
    verdict, found = _examine(design, rows, problem, start, options)
    face, separation = verdict.face, None
    if found is not None:
        separation, terms = found
        separation = separation.with_levels(rows.crossing)
        if not penalties.is_auto:
            raise SeparationError(
                f"{separation!r}, so the likelihood has no finite maximum. Penalise those terms "
                "(l2='auto' does), or drop them.",
                separation,
            )
        everywhere = separation.complete or not separation.exhaustive
        columns = np.flatnonzero((terms | everywhere)[design.has_intercept :])
        l2 = np.zeros(design.source.shape[1])
        l2[columns] = median_scales(design.source, design.shares, columns) ** 2 / 2
        problem = pose(design, rows, loss, l2, penalties.l1, options.tol)
        face = Face(aliased=None if everywhere else face.aliased, is_delicate=face.is_delicate)
        if face.aliased is not None:
            problem = replace(problem, penalty=problem.penalty.holding(face.aliased))
        verdict = replace(head_start(problem, start), face=face)
    solution = solve(problem, options, verdict)
    return replace(_fitted(design, rows, problem, solution, face, l2, separation), loss=whole)


def fit_firth(design: Design, rows: Rows, loss: Binary, options: Options) -> Fitted:
    """Firth's penalty keeps every term finite, so only redundant ones need finding."""
    if loss.size > MOST_TERMS:
        raise ValueError(
            f"firth=True takes at most {MOST_TERMS:,} terms, not {loss.size:,}. Use l2."
        )
    problem, start = pose(design, rows, loss, 0, 0, options.tol), np.zeros(loss.size)
    level = replace(loss, log_prior=None)
    aliased = design.constant
    if cholesky(require_finite(level.hessian(start)), 1e-8 * loss.scales.offset**2) is None:
        aliased = aliased | redundant(level.root(start), loss.scales)
    firth = Firth(loss, rows.weights.sum(), ~aliased)
    options.admit(firth)
    face = Face(aliased=aliased)
    penalised = Problem(firth, problem.penalty.holding(aliased), options.tol)
    if len(rows.weights) > 200 * loss.size or loss.log_prior is not None:
        # With many rows the answer is near the plain fit, whose steps cost far less. And
        # with an offset, the information at 0 can underflow.
        ridge = 0.1 * loss.scales.spread**2 / rows.weights.sum()
        near = Problem(loss, replace(penalised.penalty, ridge=ridge), max(options.tol, 1e-5))
        start = minimise(near, head_start(near, start).start, 20).point.beta
    solution = solve(penalised, options, Verdict(face, start))
    plain = problem.at(solution.point.beta)._replace(residual=solution.point.residual)
    return _fitted(design, rows, problem, replace(solution, point=plain), face, np.zeros(()), None)


def cold_start(design: Design, loss: Any) -> Array:
    """The best fit by intercepts alone."""
    beta = np.zeros((design.width, len(design.factor)))
    # Counting the classes of chunks would take a pass, and their pilot gives a better start.
    if design.has_intercept and loss.log_prior is None and not loss.is_lazy:
        assert isinstance(design.features, PerClass)
        shares = np.bincount(loss.chosen, loss.weights)
        logs = np.log(shares) if loss.is_exponential else ndtri(shares.clip(1e-9, 1 - 1e-9)) / 2
        beta[:, 0] = (logs - logs[0]) @ design.features.contrast
    return beta.ravel()


def _examine(
    design: Design, rows: Rows, problem: Problem, start: Array, options: Options
) -> tuple[Verdict, tuple[Separation, Array] | None]:
    loss, penalty = problem.loss, problem.penalty
    is_declared = isinstance(loss, Grouped) and loss.chosen is None
    loose = (penalty.ridge == 0)[: len(design.factor)]
    if not is_declared:
        loose &= penalty.rise[: len(loose)] == 0
        # Every class has rows, so the intercepts alone cannot separate them.
        if not loose[design.has_intercept :].any():
            return head_start(problem, start), None
    is_wide = loose.sum() * design.width > WIDE
    chosen = rows.chosen if isinstance(loss, Grouped) and is_wide else None
    if chosen is not None and (found := by_single_columns(design, chosen, loose)):
        return Verdict(Face("boundary"), start), found
    verdict = examine(problem, start, options.max_iter)
    if verdict.face.status == "infeasible":
        raise _infeasible(design, problem, verdict.face)
    if verdict.face.status == "interior":
        return verdict, None
    return verdict, from_face(design, verdict.face, loose, is_declared)


def _infeasible(design: Design, problem: Problem, face: Face) -> InfeasibleError:
    loss, direction = problem.loss, face.direction
    assert isinstance(loss, Grouped)
    assert direction is not None
    conflict = find_conflict(loss, problem.penalty, direction, list(np.arange(loss.size)[:, None]))
    scaled = loss.observed()

    def in_user_units(values: Array) -> Array:
        return design.unscaled(values[None])[0]

    closest = None if conflict.nearest is None else in_user_units(scaled + conflict.nearest)
    limits = None
    if len(conflict.members) == 1:
        (j,) = conflict.members
        low, high = (
            in_user_units(scaled * 0 + end)[j] for end in attainable_range(loss, j, scaled[j])
        )
        limits = low, high
    wanted = [f"= {target:.15g}" for target in in_user_units(scaled)[conflict.members]]
    return conflict.error(design.terms, wanted, closest, limits, "l2=")


def _fitted(
    design: Design,
    rows: Rows,
    problem: Problem,
    solution: Solution,
    face: Face,
    l2: Array,
    separation: Separation | None,
) -> Fitted:
    loss: Any = problem.loss
    point, names, aliased = solution.point, design.terms, design.constant
    coefficients = design.coefficients(point.beta)
    if design.width == len(rows.classes) and design.has_intercept:
        coefficients[:, 0] -= coefficients[:, 0].mean()
    if isinstance(design.features, PerClass):
        names = replace(names, classes=rows.classes[-len(coefficients) :].tolist())
    if face.aliased is not None:
        aliased = aliased | face.aliased[: len(aliased)]
    target = design.unscaled(loss.tally())
    achieved = target + design.moments(point.gradient - problem.penalty.ridge * point.beta)
    report = Report(
        names,
        target.ravel(),
        achieved.ravel(),
        coefficients.ravel(),
        design.moments(point.residual).ravel(),
        **solution.account(),
        redundant=design.terms.at(np.flatnonzero(aliased)),
    )
    loglik, used = -float(point.loss * rows.weights.sum()), l2 if l2.ndim else float(l2)
    return Fitted(design, loss, point.beta, coefficients, loglik, used, report, separation, aliased)
