"""Fit a design to labels or to declared targets. Every classifier comes through here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxent.classifiers.design import Design
from maxent.classifiers.inputs import Rows
from maxent.classifiers.separation import WIDE, Separation, by_single_columns, from_face
from maxent.dual.binary import Binary
from maxent.dual.existence.conflict import attainable_range, find_conflict
from maxent.dual.existence.examine import Verdict, examine, head_start
from maxent.dual.existence.face import Face
from maxent.dual.features import PerClass
from maxent.dual.grouped import Grouped
from maxent.dual.problem import Problem
from maxent.dual.report import Report
from maxent.dual.solve import Options, Solution, solve
from maxent.errors import InfeasibleError, SeparationError
from maxent.matrices import Array
from maxent.matrices.medians import median_scales


@dataclass(frozen=True)
class Penalties:
    l2: Array
    l1: float
    is_auto: bool
    """Whether separated terms get a ridge, and not an error."""


@dataclass(frozen=True)
class Fitted:
    coefficients: Array
    """As `Design.coefficients` lays them out."""
    loglik: float
    l2: Any
    report: Report
    separation: Separation | None


def make_loss(design: Design, rows: Rows, offset: Array | None, targets: Array | None) -> Grouped:
    features, shares = design.features, rows.weights / rows.weights.sum()
    if targets is not None:
        targets = design.scaled_targets(targets)
    is_binary = isinstance(features, PerClass) and features.width == 1 and targets is None
    kind = Binary if is_binary else Grouped
    return kind(features, shares, design.loss_scales(), rows.chosen, targets, offset, tallies=True)


def fit(
    design: Design, rows: Rows, loss: Grouped, penalties: Penalties, options: Options
) -> Fitted:
    """Call this inside `parallel`."""
    options.admit(loss)
    weight, l2 = rows.weights.sum(), penalties.l2
    # With a row for every class, adding a constant to the intercepts changes nothing.
    care: Any = "damped" if design.width == len(rows.classes) else "auto"
    problem = Problem(loss, design.penalty(l2, penalties.l1, weight), options.tol, care)
    start = _start(design, loss)
    verdict, found = _examine(design, problem, start, options)
    face, separation = verdict.face, None
    if found is not None:
        separation, terms = found
        if not penalties.is_auto:
            raise SeparationError(
                f"{separation!r}, so the likelihood has no finite maximum. Penalise those terms "
                "(l2='auto' does), or drop them.",
                separation,
            )
        everywhere = separation.complete or not separation.exhaustive
        columns = np.flatnonzero((terms | everywhere)[design.has_intercept :])
        weights = np.repeat(rows.weights, design.source.shape[0] // len(rows.weights))
        l2 = np.zeros(design.source.shape[1])
        l2[columns] = median_scales(design.source, weights, columns) ** 2 / 2
        penalty = design.penalty(l2, penalties.l1, weight)
        face = Face(aliased=None if everywhere else face.aliased, is_delicate=face.is_delicate)
        problem = replace(
            problem, penalty=penalty if face.aliased is None else penalty.holding(face.aliased)
        )
        verdict = replace(head_start(problem, start), face=face)
    solution = solve(problem, options, verdict)

    coefficients = design.coefficients(solution.point.beta)
    if care == "damped" and design.has_intercept:
        coefficients[:, 0] -= coefficients[:, 0].mean()
    report = _report(design, rows, problem, solution, coefficients, face)
    loglik = -solution.point.loss * weight
    return Fitted(coefficients, float(loglik), l2 if l2.ndim else float(l2), report, separation)


def _start(design: Design, loss: Grouped) -> Array:
    """The best fit by intercepts alone."""
    beta = np.zeros((design.width, len(design.factor)))
    if design.has_intercept and loss.chosen is not None and loss.log_prior is None:
        assert isinstance(design.features, PerClass)
        logs = np.log(np.bincount(loss.chosen, loss.weights))
        beta[:, 0] = (logs - logs[0]) @ design.features.contrast
    return beta.ravel()


def _examine(
    design: Design, problem: Problem, start: Array, options: Options
) -> tuple[Verdict, tuple[Separation, Array] | None]:
    loss, penalty = problem.loss, problem.penalty
    assert isinstance(loss, Grouped)
    loose = (penalty.ridge == 0)[: len(design.factor)]
    if loss.chosen is not None:
        loose &= penalty.rise[: len(loose)] == 0
        # Every class has rows, so the intercepts alone cannot separate them.
        if not loose[design.has_intercept :].any():
            return head_start(problem, start), None
        if loose.sum() * design.width > WIDE and (
            found := by_single_columns(design, loss.chosen, loose)
        ):
            return Verdict(Face("boundary"), start), found
    verdict = examine(problem, start, options.max_iter)
    if verdict.face.status == "infeasible":
        raise _infeasible(design, problem, verdict.face)
    return verdict, from_face(
        design, verdict.face, loose
    ) if verdict.face.status == "boundary" else None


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


def _report(
    design: Design,
    rows: Rows,
    problem: Problem,
    solution: Solution,
    coefficients: Array,
    face: Face,
) -> Report:
    """Both sides of Equation (4), per unit weight."""
    loss, point, names = problem.loss, solution.point, design.terms
    assert isinstance(loss, Grouped)
    if isinstance(loss.features, PerClass):
        names = replace(names, classes=rows.classes[-len(coefficients) :].tolist())
    target = design.unscaled(loss.tally())
    achieved = target + design.moments(point.gradient - problem.penalty.ridge * point.beta)
    aliased = (
        design.constant
        if face.aliased is None
        else design.constant | face.aliased[: len(design.factor)]
    )
    return Report(
        names,
        target.ravel(),
        achieved.ravel(),
        coefficients.ravel(),
        design.moments(point.residual).ravel(),
        **solution.account(),
        redundant=design.terms.at(np.flatnonzero(aliased)),
    )
