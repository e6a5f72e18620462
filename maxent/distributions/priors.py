"""Read a prior as users give it."""

from typing import Any

import numpy as np

from maxent.distributions.points import Points
from maxent.linalg import Array, as_dense


def log_density(prior: Any) -> Any:
    """The log mass or density function of a scipy.stats distribution, or None for other priors."""
    # A frozen distribution can have both methods, of which only one works.
    family = getattr(prior, "dist", prior)
    names = [name for name in ("logpdf", "logpmf") if hasattr(family, name)]
    if len(names) == 2:
        # SciPy's newer classes all have both, and do not export the base that tells them apart.
        # Values cannot: a density may be infinite at its median, and its logpmf may never return.
        bases = {base.__name__ for base in type(prior).__mro__}
        names = ["logpmf" if "DiscreteDistribution" in bases else "logpdf"]
    return getattr(prior, names[0]) if names else None


def log_prior_at(points: Points, prior: Any, what: str) -> Array:
    """Not normalised. A SciPy distribution is read in logs, to keep its far tails."""
    in_logs = log_density(prior)
    values = as_dense(points.evaluate(in_logs or prior, what)[0]).astype(float)
    if values.size != len(points):
        raise ValueError(f"{what} needs one value per point, not shape {values.shape}.")
    logs = values.ravel() if in_logs else np.log(values.ravel())
    if not (is_valid := logs < np.inf).all():
        row = int(is_valid.argmin())
        raise ValueError(
            f"{what} is {values.flat[row]:g} at {points.describe(row)}; it must be finite and "
            "not negative."
        )
    return logs
