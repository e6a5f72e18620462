"""Finish a fit on any discrete support, and put it in the user's units."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from maxent.core.existence.examine import Verdict
from maxent.core.problem import Problem
from maxent.core.report import Report
from maxent.core.solve import Options, Solution, solve
from maxent.distributions.constraints import Constraints
from maxent.distributions.posing import Units
from maxent.errors import ConvergenceError
from maxent.linalg import EPS, Array, Matrix, View, products

# Rounding in the scores acts as a false prior, which the residuals cannot show.
MOST_ROUNDING = 1e-6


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


class Given(NamedTuple):
    """A conditional moment's value, and the probability of its event."""

    mean: float
    mass: float


@dataclass(frozen=True)
class Fit:
    log_probabilities: Array
    """By point or, on a junction tree, as tables that add up to them and a constant."""
    exponent: Exponent
    report: Report
    given: dict[int, Given]


def finish(
    constraints: Constraints,
    problem: Problem,
    options: Options,
    verdict: Verdict,
    read: Callable[[Solution], Fit],
) -> Fit:
    """Solve a problem that has a minimiser, and hold conditional moments to `tol` as well."""
    scales, ridge, attempts = problem.loss.scales, problem.penalty.ridge, 0
    try:
        fit = read(solution := solve(problem, options, verdict))
    except ConvergenceError as error:
        if not (is_sharp := (ridge > 0) & (ridge < 1e-8 * scales.spread**2)).any():
            raise
        name = constraints.targets.names[constraints.owner[is_sharp.argmax()]]
        raise ConvergenceError(
            f"{error} Or raise the sigma of {name!r}: a target that is missed by so many sigmas "
            "needs a β too large for double precision."
        ) from None
    while unmet := _unmet_conditionals(constraints, fit.report, options.tol):
        if (attempts := attempts + 1) > 3:
            raise ConvergenceError(
                f"The event of {constraints.targets.names[unmet[0]]!r} is so unlikely that "
                "rounding hides the mean given it. Add a lower bound on the event's probability."
            )
        # The solver's residual is the conditional one times the probability of the event.
        for moment in unmet:
            for sizes in scales.unit, scales.offset:
                sizes[np.flatnonzero(constraints.owner == moment)] *= fit.given[moment].mass / 10
        onward = Verdict(verdict.face, solution.point.beta)
        again = solve(replace(problem), replace(options, solver="newton"), onward)
        fit = read(solution := replace(solution, point=again.point))
    return fit


def spoilt() -> ConvergenceError:
    return ConvergenceError(
        "The coefficients are so large that rounding spoils the probabilities. Centre the "
        "features, or drop nearly collinear ones."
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


def make_report(
    constraints: Constraints,
    units: Units,
    solution: Solution,
    given: dict[int, Given],
    ray: Array | None,
    redundant: Array | None,
) -> Report:
    """`ray` is the direction of a boundary, and `redundant` is a mask of coordinates."""
    point, targets, by_moment = solution.point, constraints.targets, constraints.by_moment
    miss = (point.gradient - units.penalty.ridge * point.beta) / units.factor
    achieved, residuals = by_moment(units.anchor + miss), by_moment(point.residual / units.factor)
    for moment, (mean, mass) in given.items():
        achieved[moment], residuals[moment] = mean, residuals[moment] / mass
    beta = by_moment(point.beta * units.factor)
    direction = None if ray is None else by_moment(ray * units.factor)
    repeats: Iterable[int] = [] if redundant is None else np.flatnonzero(by_moment(redundant))
    return Report(
        targets.names,
        targets.target,
        achieved,
        beta,
        residuals,
        **solution.account(),
        status="interior" if ray is None else "boundary",
        direction=None if direction is None else direction / np.abs(direction).max(),
        redundant=[targets.names[moment] for moment in repeats],
        columns=targets.columns(beta, direction),
    )
