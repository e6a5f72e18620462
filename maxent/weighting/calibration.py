"""Fit the multiples of the base weights that meet the constraints."""

from contextlib import suppress
from dataclasses import dataclass, replace
from operator import getitem, itruediv
from typing import Any

import numpy as np

from maxent.core.options import Options
from maxent.core.report import Report
from maxent.distributions.answer import Fit
from maxent.distributions.constraints import Constraints, Evaluated
from maxent.distributions.fitting import fit_points
from maxent.errors import ConvergenceError, InfeasibleError
from maxent.linalg import Array, Codes, Rows, View, as_rows, column_sums, unwrapped
from maxent.weighting.attainable import Programme
from maxent.weighting.cells import keeping_constant
from maxent.weighting.clipped import fit_clipped, require_narrow
from maxent.weighting.inputs import Bounds, ones

# A tolerance is never tightened past this, which is about the rounding of a sum of shares.
LEAST_TOL = 1e-14
# Bounds may leave an event this many times less weight than it has without them. Its residual is
# a small sum, so it can be held more tightly.
_EVENT_MARGIN = 10
_LEAST_EVENT_TOL = 1e-15


@dataclass(frozen=True)
class Calibration:
    """The weights of some units, which are rows or cells of rows."""

    constraints: Constraints
    base: Rows[Array]
    """Shares that sum to 1."""
    ratios: Rows[Array]
    """Each unit's share as a multiple of its base share."""
    beta: Array
    """One per coordinate."""
    report: Report
    bounds: Bounds | None = None

    @property
    def shares(self) -> Rows[Array]:
        return self.base.map(np.multiply, self.ratios)

    @property
    def is_clipped(self) -> Rows[Array]:
        return self.ratios.map(_is_clipped, *(self.bounds or (0, np.inf)))


def _is_clipped(ratios: Array, low: float, high: float) -> Array:
    return (ratios == high) | ((ratios == low) & (low > 0))


def _sums(shares: Array, constraints: Constraints) -> tuple[Array, Array]:
    """The weighted sum of each moment's feature, and the mass of any event that it is given."""
    masses = np.zeros(len(constraints.targets.names))
    if not (live := shares > 0).any():
        return masses, masses
    matrix = constraints.matrix(len(shares))
    if not live.all():
        matrix = View(matrix, np.flatnonzero(live))
    sums = constraints.by_moment(column_sums(matrix, shares[live]))
    for moment, (event, values) in constraints.events.items():
        inside = event & live
        sums[moment] = shares[inside] @ values[inside]
        masses[moment] = shares[inside].sum()
    return sums, masses


def moments_under(constraints: Constraints, shares: Rows[Array]) -> Array:
    """The value of each declared moment, conditional ones included."""
    if not constraints.parts:
        return np.zeros(0)
    means, masses = shares.reduce(_sums, constraints.by_part(shares))
    conditional = list(constraints.events)
    means[conditional] /= masses[conditional]
    return means


def _logs(base: Rows[Array]) -> Any:
    return unwrapped(base.map(keeping_constant, np.log))


def calibrate(
    constraints: Constraints,
    base: Rows[Array],
    bounds: Bounds | None,
    options: Options,
    counts: Rows[Array] | None = None,
) -> Calibration:
    """The shares nearest `base` in KL divergence. Call this inside `parallel`.

    `counts` is the number of rows in each unit, by default 1.
    """
    if bounds is not None:
        require_narrow(constraints, "Bounds")
    reduced, implied = _without_implied_levels(constraints)
    if implied:
        units = ones(base) if counts is None else counts
        tighter = options.tol * min(_tightening(part, units) for part in constraints.parts)
        strict = replace(options, tol=max(tighter, min(options.tol, LEAST_TOL)))
        # A failure is left to the problem as it was asked: the level that was left out may be the
        # one to blame, and rounding may allow `tol` but nothing tighter.
        with suppress(ConvergenceError):
            if (fit := _fit_if_feasible(reduced, base, strict)) is not None:
                report = _with_implied_levels(fit.report, constraints, implied)
                return _finish(
                    constraints, reduced, base, replace(fit, report=report), bounds, strict
                )
    fit = fit_points(constraints, _logs(base), options)
    return _finish(constraints, constraints, base, fit, bounds, options)


def _fit_if_feasible(constraints: Constraints, base: Rows[Array], options: Options) -> Fit | None:
    try:
        return fit_points(constraints, _logs(base), options, explains=False)
    except InfeasibleError:
        return None


def _multiples(base: Array, logs: Array) -> tuple[Array, Array]:
    """Each unit's probability over its base share, and whether it has any."""
    survives = logs > -np.inf
    # The fit's own array is reused, since on a tall frame such arrays are most of the memory.
    logs -= keeping_constant(base, np.log)
    np.exp(logs, out=logs)
    logs[~survives] = 0
    return logs, survives


def _mass(base: Array, ratios: Array) -> float:
    return (base * ratios).sum()


def _reach(base: Array, ratios: Array) -> Bounds:
    return Bounds(ratios[base > 0].min(initial=np.inf), ratios.max())


def _wider(first: Bounds, second: Bounds) -> Bounds:
    return Bounds(min(first.low, second.low), max(first.high, second.high))


def _loses_weight(base: Array, survives: Array) -> bool:
    return bool((~survives & (base > 0)).any())


def _event_mass(shares: Array, event: Array) -> float:
    return shares[event].sum()


def _finish(
    constraints: Constraints,
    reduced: Constraints,
    base: Rows[Array],
    fit: Fit,
    bounds: Bounds | None,
    options: Options,
) -> Calibration:
    """Turn a fit to `reduced` into multiples, and bring those within the bounds."""
    multiples = base.map(_multiples, fit.log_probabilities)
    survives: Rows[Any] = multiples.map(getitem, 1)
    ratios: Rows[Any] = multiples.map(getitem, 0)
    ratios = ratios.map(itruediv, base.reduce(_mass, ratios))
    free = Calibration(constraints, base, ratios, fit.exponent.beta, fit.report)
    if bounds is None:
        return free
    reach = base.reduce(_reach, ratios, combine=_wider)
    if bounds.low <= reach.low and reach.high <= bounds.high:
        return free
    return _bounded(free, reduced, survives, bounds, reach, options)


def _implied_level(part: Evaluated) -> int | None:
    """In an exact margin, the last level with a positive target."""
    targets = part.targets
    is_coded = part.is_margin or isinstance(part.values, Codes)
    is_margin = is_coded and (targets.lower == targets.upper).all()
    return int(np.flatnonzero(targets.target)[-1]) if is_margin else None


def known_redundant(calibration: Calibration) -> Array:
    """A mask of coordinates that the other binding ones imply. There may be more."""
    constraints = calibration.constraints
    report = calibration.report
    lower, upper = constraints.bounds
    if report.status == "interior" and (lower == upper).all():
        redundant = set(report.redundant)
        return np.array([name in redundant for name in constraints.coordinate_names], bool)
    # The report's may repeat a bound that does not bind. An exact margin always has its own.
    masks = [np.zeros(0, bool)]
    for part in constraints.parts:
        mask = np.zeros(len(part.targets.names), bool)
        if (last := _implied_level(part)) is not None:
            mask = part.targets.target == 0
            mask[last] = True
        masks.append(mask)
    return np.concatenate(masks)[constraints.owner]


def _tally(dummies: Any, counts: Array) -> Array:
    return dummies.load().rmatvec(counts[None])[0]


def _tightening(part: Evaluated, counts: Rows[Array]) -> float:
    """What `tol` must be multiplied by, for it to hold over the rows at every level of a margin.

    The implied level's residual is the sum of the others' and the total's, and the solver
    measures those in standard deviations over units, not rows.
    """
    if _implied_level(part) is None:
        return 1.0
    tally = as_rows(part.values).reduce(_tally, counts)
    rarest = tally[tally > 0].min() / tally.sum()
    # The deviations of a margin's dummies add up to at most the root of their number.
    return float(np.sqrt(rarest / 2) / (1 + np.sqrt(len(tally))))


def _without_implied_levels(constraints: Constraints) -> tuple[Constraints, list[int]]:
    """Lift the target of each margin's last level, which the others imply.

    Otherwise the existence test would have to find that redundancy by its slowest route.
    """
    parts: list[Evaluated] = []
    implied = []
    position = 0
    for part in constraints.parts:
        targets = part.targets
        if (last := _implied_level(part)) is not None:
            lower = targets.lower.copy()
            upper = targets.upper.copy()
            lower[last] = -np.inf
            upper[last] = np.inf
            part = replace(part, targets=replace(targets, lower=lower, upper=upper))
            implied.append(position + last)
        parts.append(part)
        position += len(targets.names)
    return Constraints(parts), implied


def _with_implied_levels(report: Report, constraints: Constraints, implied: list[int]) -> Report:
    targets = constraints.targets
    residuals = report.residuals.copy()
    residuals[implied] = (report.achieved - targets.target)[implied]
    redundant = {*report.redundant, *(targets.names[moment] for moment in implied)}
    columns = {key: value for key, value in report.columns.items() if key == "sigma"}
    if (targets.lower < targets.upper).any():
        columns = report.columns | {"lower": targets.lower, "upper": targets.upper}
    in_order = [name for name in targets.names if name in redundant]
    return replace(report, residuals=residuals, redundant=in_order, columns=columns)


def _bounded(
    free: Calibration,
    reduced: Constraints,
    survives: Rows[Array],
    bounds: Bounds,
    reach: Bounds,
    options: Options,
) -> Calibration:
    """Fit again with the clipped loss, on the units that the targets leave any weight."""
    constraints = free.constraints
    base = free.base

    def require_attainable() -> None:
        programme = Programme(constraints, base, bounds)
        if (conflict := programme.conflict()) is not None:
            closest = moments_under(constraints, conflict.nearest)
            raise programme.error(conflict, closest, reach)

    if bounds.low > 0 and base.reduce(_loses_weight, survives, combine=max):
        require_attainable()
        # Rows too light for the programme to notice still cannot be both zero and above a bound.
        raise InfeasibleError(
            "The targets leave some rows no weight at all, which the lower bound forbids. "
            "Drop those rows, or use a lower bound of 0.",
            [*free.report.boundary, "bounds"],
        )
    if reduced.events:
        # The solver's residual is the conditional one times the probability of the event.
        rarest = min(free.shares.reduce(_event_mass, event) for event, _ in reduced.events.values())
        options = replace(options, tol=max(options.tol * rarest / _EVENT_MARGIN, _LEAST_EVENT_TOL))
    fit = fit_clipped(reduced, base.map(np.multiply, survives), bounds, options, require_attainable)

    targets = constraints.targets
    coordinates = fit.report.beta[1:]
    beta = constraints.by_moment(coordinates)
    shares = base.map(np.multiply, fit.ratios)
    achieved = moments_under(constraints, shares)
    residuals = constraints.by_moment(fit.report.residuals[1:])
    for moment, (event, _) in constraints.events.items():
        residuals[moment] /= shares.reduce(_event_mass, event)
    exact = (targets.lower == targets.upper) & (targets.sigma == 0)
    report = replace(
        fit.report,
        names=targets.names,
        target=targets.target,
        achieved=achieved,
        beta=beta,
        residuals=np.where(exact, achieved - targets.target, residuals),
        columns=targets.columns(beta, None),
        chi2=targets.noise.chi2(beta),
        status=free.report.status,
        direction=free.report.direction,
        redundant=free.report.redundant,
        notes=free.report.notes,
        history=(*free.report.history, *fit.report.history),
    )
    return Calibration(constraints, base, fit.ratios, coordinates, report, bounds)
