"""Say why a support that cannot be listed has no answer."""

import numpy as np

from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.errors import ConvergenceError, InfeasibleError, NoMaximumError, listing
from maxent.linalg import EPS

# A feature is named in an error if it pulls at least this share as hard as any.
_BLAMED = 1e-3
# A suggested `tol` is this many times the error, so that another rule meets it too.
_MARGIN = 4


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


def no_density(features: Features, at: Weighed) -> InfeasibleError | ConvergenceError:
    pull = np.abs(at.beta) * (at.unit + np.abs(at.mean) * EPS / 2)
    blamed = np.flatnonzero(pull >= _BLAMED * pull.max())
    names = list(dict.fromkeys(map(features.name, blamed)))
    if features.sigma[blamed].all():
        return ConvergenceError(
            f"The noisy targets of {listing(names)} lie so many sigmas out of reach that the "
            "density is too narrow to compute. Raise sigma=, or correct a target."
        )
    stated = features.stated
    first = stated.coordinate(np.arange(len(stated.targets.names)))
    return InfeasibleError(
        f"No density meets the targets of {listing(names)}: to within rounding, they lie on the "
        "edge of what is attainable, where all the mass sits on single points. Change a target, or "
        "loosen it with within= or sigma=. If the spread is real but tiny beside the location, "
        "measure x from a nearby origin.",
        names,
        at.mean[first] + stated.centre[first],
    )


def out_of_reach(error: float, tol: float, advice: str) -> ConvergenceError:
    digits = 10 ** np.floor(np.log10(_MARGIN * error))
    enough = np.ceil(_MARGIN * error / digits) * digits
    remedy = f"Pass tol={enough:.0e} to accept that. " if enough < 1 else ""
    return ConvergenceError(
        f"The integration error is {error:.1e} on the finest rule, and tol is {tol:g}. "
        f"{remedy}{advice}"
    )


def stalled(nodes: Nodes, at: Weighed) -> ConvergenceError:
    miss = (np.abs(nodes.misses(at)) / at.allowance(1.0)).max(initial=at.rounding)
    return ConvergenceError(
        f"Rounding stopped further progress, at an error of {miss:.1e} standard deviations. "
        "Loosen tol, measure x from an origin near the mass, or drop nearly collinear features."
    )


def unsettled() -> ConvergenceError:
    return ConvergenceError(
        "The rule never settled on the mass. Narrow the support, or loosen tol."
    )
