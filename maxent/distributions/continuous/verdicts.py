"""Say why a support that cannot be listed has no answer."""

import numpy as np

from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.survey import Survey
from maxent.distributions.continuous.tails import End, open_ends
from maxent.errors import ConvergenceError, InfeasibleError, NoMaximumError, listing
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
    if end.side:
        place = f"past {arms.sign[end.arm] * distance:.0e}"
    return ConvergenceError(
        f"Mass that counts lies {place}, where float64 cannot follow it. Fit the distribution of "
        "the logarithm instead."
    )


def ranges_on(survey: Survey, nodes: Nodes) -> Array:
    """Each feature's least and greatest value: infinite if it is still growing at an end."""
    values = np.hstack([nodes.alive.table, survey.table[:, survey.table[-1] > -np.inf]])[:-1]
    ranges = np.array([values.min(axis=1), values.max(axis=1)])
    for end in open_ends(survey):
        last, before = survey.table[:-1, end.probe], survey.table[:-1, end.before]
        runs_off = (np.abs(last) > 1.001 * np.abs(before)) & (last == ranges)
        ranges = np.where(runs_off, np.copysign(np.inf, last), ranges)
    return np.where(np.abs(ranges) < 1e-290, 0.0, ranges).T
