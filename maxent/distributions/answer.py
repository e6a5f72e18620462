"""Finish a fit on any discrete support, and put it in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from maxent.core.existence.oracle import Finding
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.report import Report
from maxent.core.scales import Scales
from maxent.core.solution import Solution
from maxent.distributions.constraints import Constraints
from maxent.errors import ConvergenceError
from maxent.linalg import EPS, Array, Matrix, Rows, View, as_rows, products

# Rounding in the scores acts as a false prior, which the residuals cannot show.
MOST_ROUNDING = 1e-6
# The tolerance of a conditional moment is tightened this often, and this much more than it needs.
_MOST_REFINEMENTS = 3
_MARGIN = 10
# A sigma below this share of its feature's deviation can call for a huge β.
_SHARP = 1e-4
# The relative error of a ray, which a linear programme may have found.
_RAY_ERROR = 1e-9


@dataclass(frozen=True)
class Plane:
    """The points with normal·(r − shift) = level, which hold all the mass of a boundary fit."""

    normal: Array
    shift: Array
    level: float
    slack: float

    @classmethod
    def of(
        cls,
        ray: Array,
        factor: Array,
        shift: Array,
        sizes: Scales,
        scores: tuple[float, float, float],
    ) -> "Plane":
        """`scores` along the ray are the least and greatest on the face, and the greatest off."""
        least, greatest, excluded = scores
        rounding = float(np.abs(ray) @ (_RAY_ERROR * sizes.spread + 64 * EPS * sizes.offset))
        width = greatest - least
        slack = width / 2 + min(rounding + 4 * width, (least - excluded) / 2)
        return cls((ray * factor)[: len(shift)], shift, (least + greatest) / 2, slack)

    def excludes(self, features: Matrix) -> Array:
        scores = products(View(features, shift=self.shift), self.normal[None])[0]
        return np.abs(scores - self.level) > self.slack


@dataclass(frozen=True)
class Exponent:
    """β0 + β·r, held about a point near the data so that large features do not cancel."""

    beta: Array
    """One per coordinate."""
    shift: Array
    constant: float
    face: Plane | None = None
    """Off it, the exponent is −inf."""
    conditions: tuple[tuple[Any, Any], ...] = ()
    """The variables that were conditioned on, with their values. The caller applies these."""

    @property
    def beta0(self) -> float:
        return float(self.constant - self.beta @ self.shift)

    def __call__(self, features: Matrix) -> Array:
        logs = self.constant + products(View(features, shift=self.shift), self.beta[None])[0]
        return logs if self.face is None else np.where(self.face.excludes(features), -np.inf, logs)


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


def fit_constraints(
    constraints: Constraints,
    problem: Problem,
    options: Options,
    start: Array | None,
    reduce: Callable[[Finding], Finding],
    read: Callable[[Solution], Fit],
) -> Fit:
    """Fit, and hold conditional moments to `tol` as well. `start` is in the objective's units."""
    fits: list[Fit] = []

    def refine(solution: Solution) -> Problem | None:
        fits.append(read(solution))
        if not (unmet := _unmet_conditionals(constraints, fits[-1].report, options.tol)):
            return None
        if len(fits) > _MOST_REFINEMENTS:
            raise ConvergenceError(
                f"The event of {constraints.targets.names[unmet[0]]!r} is so unlikely that "
                "rounding hides the mean given it. Add a lower bound on the event's probability."
            )
        # The solver's residual is the conditional one times the probability of the event.
        strictness = solution.problem.strictness * np.ones(problem.objective.size)
        for moment in unmet:
            own = np.flatnonzero(constraints.owner == moment)
            strictness[own] *= fits[-1].given[moment].mass / _MARGIN
        return replace(solution.problem, strictness=strictness)

    try:
        fit(problem, options, start, reduce=reduce, refine=refine)
    except ConvergenceError as error:
        ridge = problem.penalty.ridge
        is_sharp = (ridge > 0) & (ridge < (_SHARP * problem.objective.scales.spread) ** 2)
        if fits or not is_sharp.any():
            raise
        name = problem.names[int(is_sharp.argmax())]
        raise ConvergenceError(
            f"{error} Or raise the sigma of {name!r}: a target that is "
            "missed by so many sigmas needs a β too large for double precision."
        ) from None
    return fits[-1]


def spoilt() -> ConvergenceError:
    return ConvergenceError(
        "The coefficients are so large that rounding spoils the probabilities. Centre the "
        "features, or drop nearly collinear ones."
    )


def _seen(values: Array, event: Array) -> Array:
    return values[event & np.isfinite(values)]


def _allowance(seen: Rows[Array], tol: float) -> float:
    """`tol` deviations of these values, and their rounding."""
    count, total = seen.reduce(lambda own: (len(own), own.sum(dtype=float)))
    squares = seen.reduce(lambda own: np.square(own - total / count).sum())
    size = seen.reduce(lambda own: np.abs(own).max(), combine=max)
    return tol * np.sqrt(squares / count) + 64 * EPS * size


def _unmet_conditionals(constraints: Constraints, report: Report, tol: float) -> list[int]:
    targets = constraints.targets
    unmet = []
    for moment, (event, values) in constraints.events.items():
        achieved = report.achieved[moment]
        pull = report.beta[moment]
        lower = targets.lower[moment]
        upper = targets.upper[moment]
        wanted = lower if pull > 0 else upper if pull < 0 else np.clip(achieved, lower, upper)
        seen = as_rows(values).map(_seen, event, is_filter=True)
        if not abs(achieved - wanted) <= _allowance(seen, tol):
            unmet.append(moment)
    return unmet


def report_by_moment(constraints: Constraints, report: Report, given: dict[int, Given]) -> Report:
    """A report on the moments as they were declared, from one on the coordinates."""
    targets = constraints.targets
    achieved = constraints.by_moment(report.achieved)
    residuals = constraints.by_moment(report.residuals)
    for moment, (mean, mass) in given.items():
        achieved[moment] = mean
        residuals[moment] /= mass
    beta = constraints.by_moment(report.beta)
    direction = None
    if report.direction is not None:
        direction = constraints.by_moment(report.direction)
        direction /= np.abs(direction).max()
    return replace(
        report,
        names=targets.names,
        target=targets.target,
        achieved=achieved,
        beta=beta,
        residuals=residuals,
        direction=direction,
        redundant=list(dict.fromkeys(report.redundant)),
        columns=targets.columns(beta, direction),
        chi2=targets.noise.chi2(beta),
    )
