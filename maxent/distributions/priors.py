"""Read a prior as users give it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from maxent.data.frames import index_of
from maxent.data.levels import plain
from maxent.distributions.points import Points
from maxent.errors import listing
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
    values = as_dense(points.evaluate(in_logs or _by_label(prior, points), what)[0]).astype(float)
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


def _by_label(prior: Any, points: Points) -> Any:
    """Put a dict, or a Series whose index holds the points, in the order of the points."""
    index = index_of(prior)
    if points.is_frame or not (
        isinstance(prior, Mapping) or (index is not None and points.index is None)
    ):
        return prior
    labels = [plain(point) for point in points.data]
    if index is not None:
        is_unlabelled = list(index) == list(range(len(labels)))
        if is_unlabelled and set(labels) == set(index) and labels != list(index):
            raise ValueError(
                "The prior's index could be the points or their positions. Pass a dict to match "
                "by label, or .to_numpy() to match by position."
            )
        if is_unlabelled or (index.dtype.kind == "i" and not set(labels) <= set(index)):
            return prior
    table = dict(prior.items())
    if missing := [label for label in labels if label not in table]:
        raise ValueError(f"The prior has no value for {listing(map(repr, missing))}.")
    return [table[label] for label in labels]
