"""Say why a support that cannot be listed has no answer."""

from dataclasses import replace

import numpy as np

from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.survey import Survey
from maxent.distributions.continuous.tails import End, open_ends
from maxent.distributions.fitting import fit_points
from maxent.dual.solve import Options
from maxent.errors import ConvergenceError, InfeasibleError, MaxEntError, NoMaximumError, listing
from maxent.matrices import Array


def no_maximum(searched: str, short: tuple[str, float] | None = None) -> NoMaximumError:
    """`short` is a feature whose target is out of reach, and the mean that it stops at."""
    cause = "the entropy keeps rising as mass spreads further out"
    if short is not None:
        cause = (
            f"the best density for the other targets has {short[0]} = {short[1]:.10g}, and ever "
            "less mass, ever further out, makes up the difference at no cost in entropy"
        )
    return NoMaximumError(
        f"No distribution has greatest entropy: {cause}. The search ran {searched}. Give the "
        "support finite ends, add a prior with light tails, or constrain a feature that grows "
        "faster than the others in every direction."
    )


def no_density(features: Features, at: Weighed) -> InfeasibleError:
    pull = np.abs(at.beta) * (at.unit + np.abs(at.mean) * 1e-16)
    names = list(dict.fromkeys(map(features.name, np.flatnonzero(pull >= 1e-3 * pull.max()))))
    stated = features.stated
    first = np.searchsorted(stated.owner, np.arange(len(stated.targets.names)))
    return InfeasibleError(
        f"No density meets the targets of {listing(names)}: to within rounding, they lie on the "
        "edge of what is attainable, where all the mass sits on single points. Change a target, or "
        "loosen it with within= or sigma=. If the spread is real but tiny beside the location, "
        "measure x from a nearby origin.",
        names,
        at.mean[first] + stated.centre[first],
    )


def stalled(nodes: Nodes, at: Weighed, held: Array) -> ConvergenceError:
    miss = (np.abs(nodes.misses(at)) / at.allowance(1.0))[~held].max(initial=0)
    return ConvergenceError(
        f"Rounding stopped further progress, with a residual of {miss:.1e} standard deviations. "
        "Loosen tol, measure x from an origin near the mass, or drop nearly collinear features."
    )


def out_of_reach(error: float, tol: float, advice: str) -> ConvergenceError:
    digits = 10 ** np.floor(np.log10(2 * error))
    enough = np.ceil(2 * error / digits) * digits
    remedy = f"Pass tol={enough:.0e} to accept that. " if enough < 1 else ""
    return ConvergenceError(
        f"The integration error is {error:.1e} on the finest rule, and tol is {tol:g}. "
        f"{remedy}{advice}"
    )


def beyond_floats(survey: Survey, end: End) -> Exception:
    distance, arms = survey.distance[end.probe], survey.line.arms
    if (cut := survey.cuts.get((end.arm, end.side))) is not None and 1e-30 < distance < 1e30:
        return survey.line.features.undefined(cut.column, cut.point)
    place = f"within {distance:.0e} of {arms.anchor[end.arm]:g}"
    return ConvergenceError(
        f"Mass that counts lies {f'past {arms.sign[end.arm] * distance:.0e}' if end.side else place}"
        ", where float64 cannot follow it. Fit the distribution of the logarithm instead."
    )


def conflict_on(
    nodes: Nodes, beta: Array, held: Array, survey: Survey | None = None
) -> MaxEntError | None:
    """The error for targets that the nodes cannot meet, or None if they can."""
    features, limits = nodes.features, None
    lower, upper = features.layout.bounds
    values = nodes.alive.table[:-1]
    constant = np.ptp(values, axis=1) == 0 if survey is None else survey.constant
    is_missed = ((values[:, 0] < lower) | (values[:, 0] > upper)) & (features.sigma == 0)
    if len(rows := np.flatnonzero(constant & is_missed & ~held)) and not features.faces:
        where = "on the support" if survey is None else survey.describe(survey.limits)
        return features.never_varied(rows, where)
    if survey is not None:
        limits = _ranges(survey, values)
    constraints = features.as_constraints(nodes.table)
    size = len(constraints.owner)
    try:
        options = replace(Options(), max_iter=50)
        start = constraints.by_moment(beta[:size])
        fit_points(constraints, nodes.log_weights, options, start, held[:size], limits)
    except InfeasibleError as error:
        return error
    except ConvergenceError:
        pass
    return None


def _ranges(survey: Survey, values: Array) -> Array:
    """Each feature's least and greatest value: infinite if it is still moving at an end."""
    values = np.hstack([values, survey.table[:-1, survey.table[-1] > -np.inf]])
    ranges = np.array([values.min(axis=1), values.max(axis=1)])
    for end in open_ends(survey):
        last, before = survey.table[:-1, end.probe], survey.table[:-1, end.before]
        runs_off = (np.abs(last) > 1.001 * np.abs(before)) & (last == ranges)
        ranges = np.where(runs_off, np.copysign(np.inf, last), ranges)
    return np.where(np.abs(ranges) < 1e-290, 0.0, ranges).T
