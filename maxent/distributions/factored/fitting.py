"""Fit the dual on a junction tree, and report in the user's units."""

from dataclasses import dataclass, replace

import numpy as np

from maxent.distributions.factored.conflict import infeasible
from maxent.distributions.factored.existence import NoSolution, settle
from maxent.distributions.factored.loss import Factored
from maxent.distributions.fitting import Exponent
from maxent.dual.existence.examine import Verdict
from maxent.dual.problem import Problem
from maxent.dual.report import Report
from maxent.dual.solve import Options, Solution, solve
from maxent.errors import ConvergenceError
from maxent.matrices import EPS, Array

# Rounding in the scores acts as a false prior, which the residuals cannot show.
_MOST_ROUNDING = 1e-6


@dataclass(frozen=True)
class Fit:
    log_potentials: Array
    exponent: Exponent
    report: Report


def fit_tree(whole: Factored, options: Options, start: Array | None) -> Fit:
    """`start` is a β with one entry per moment."""
    features, penalty = whole.features, whole.features.penalty
    constraints, beta = features.constraints, np.zeros(whole.size)
    options.admit(whole)
    if start is not None:
        warm = np.append(start[constraints.owner], np.zeros(len(constraints.events)))
        beta = penalty.clip(whole.without_aliased(warm / features.factor))
    try:
        narrowed, verdict = settle(whole, beta, options.max_iter)
    except NoSolution as proof:
        raise infeasible(whole, proof.direction) from None
    loss = narrowed.loss
    if constraints.events:
        possible = loss.possible
        for moment, (event, _) in constraints.events.items():
            if not loss.tree.project(possible, _scope(loss, moment), np.logical_or)[event].any():
                raise infeasible(whole, narrowed.direction, vanished=moment)

    problem = Problem(loss, penalty, options.tol, "auto" if penalty.is_smooth else "damped")
    solution = solve(problem, options, verdict)
    if (excess := _conditional_excess(loss, solution, options.tol)) > 1:
        # The solver's residual is the conditional one times the probability of the event.
        tighter = replace(problem, tol=max(options.tol / excess / 10, 1e-15))
        again = Verdict(verdict.face, solution.point.beta)
        point = solve(tighter, replace(options, solver="newton"), again).point
        solution = replace(solution, point=point)
        if _conditional_excess(loss, solution, options.tol) > 1:
            raise ConvergenceError(
                "An event is so rare that rounding hides the moment given it. Loosen tol."
            )
    if problem.rounding(solution.point.beta) > max(options.tol, _MOST_ROUNDING):
        raise ConvergenceError(
            "The coefficients are so large that rounding spoils the probabilities. Centre the "
            "features, or drop nearly collinear ones."
        )
    point, count = solution.point, len(constraints.owner)
    exponent = Exponent(
        (point.beta * features.factor)[:count], features.anchor[:count], -point.loss
    )
    report = _report(whole, loss, solution, narrowed.direction)
    return Fit(features.scores(point.beta) + loss.log_prior, exponent, report)


def _scope(loss: Factored, moment: int) -> tuple[int, ...]:
    return loss.features.scopes[np.searchsorted(loss.features.constraints.owner, moment)]


def _conditional_means(loss: Factored, solution: Solution) -> dict[int, tuple[float, float]]:
    """Each conditional moment, and how far it is from what its coordinates ask."""
    features, means = loss.features, {}
    constraints = features.constraints
    for moment, (event, values) in constraints.events.items():
        marginals = loss.beliefs(solution.point.beta).marginals
        masses = loss.tree.project(marginals, _scope(loss, moment))[event]
        mean = masses[masses > 0] @ values[event][masses > 0] / masses.sum()
        own = np.flatnonzero(constraints.owner == moment)
        active = constraints.centre[own[solution.point.beta[own] != 0]]
        allowed = np.clip(
            mean, constraints.targets.lower[moment], constraints.targets.upper[moment]
        )
        means[moment] = mean, mean - (active[0] if len(active) else allowed)
    return means


def _conditional_excess(loss: Factored, solution: Solution, tol: float) -> float:
    excesses = [0.0]
    for moment, (mean, miss) in _conditional_means(loss, solution).items():
        event, values = loss.features.constraints.events[moment]
        deviation = values[event & np.isfinite(values)].std()
        excesses.append(abs(miss) / (tol * deviation + 8 * EPS * abs(mean) + 1e-300))
    return float(np.nan_to_num(np.max(excesses), nan=1e300))


def _report(whole: Factored, loss: Factored, solution: Solution, ray: Array | None) -> Report:
    features, point = loss.features, solution.point
    constraints, targets = features.constraints, features.constraints.targets

    def by_moment(coordinates: Array) -> Array:
        return constraints.by_moment(coordinates[: len(constraints.owner)])

    miss = (point.gradient - features.penalty.ridge * point.beta) / features.factor
    achieved, residuals = (
        by_moment(features.anchor + miss),
        by_moment(point.residual / features.factor),
    )
    for moment, conditional in _conditional_means(loss, solution).items():
        achieved[moment], residuals[moment] = conditional
    beta = by_moment(point.beta * features.factor)
    direction = None if ray is None else by_moment(ray * features.factor)
    return Report(
        targets.names,
        targets.target,
        achieved,
        beta,
        residuals,
        **solution.account(),
        status="interior" if ray is None else "boundary",
        direction=None if direction is None else direction / np.abs(direction).max(),
        redundant=[targets.names[moment] for moment in np.flatnonzero(by_moment(whole.idle()))],
        columns=targets.columns(beta, direction),
    )
