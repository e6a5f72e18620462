"""Read a prior as users give it."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from maxent.data import frames
from maxent.data.counts import amounts_only
from maxent.distributions.points import Points
from maxent.linalg import Array, as_dense


@dataclass(frozen=True)
class InLogs:
    """A prior that was given as its logarithms."""

    logs: Any

    def __post_init__(self) -> None:
        if log_density(self.logs) is not None:
            raise TypeError("log_prior holds logarithms. Give a distribution as prior=.")


def either_prior(prior: Any, log_prior: Any) -> Any:
    """The one prior that these two arguments give."""
    if log_prior is None:
        return prior
    if prior is not None:
        raise ValueError("Give either prior or log_prior, not both.")
    return InLogs(log_prior)


def as_given(prior: Any) -> Any:
    """What was passed as `prior` or as `log_prior`."""
    return prior.logs if isinstance(prior, InLogs) else prior


def on_every_point(prior: Any, points: Points) -> Any:
    """A prior of one number as that mass at each point. Any other is returned as it is."""
    if isinstance(prior, InLogs):
        return InLogs(on_every_point(prior.logs, points))
    if not isinstance(prior, Real):
        return prior
    if points.is_frame:
        is_column = prior in points.variables
    else:
        has_positions = points.data.ndim > 1 or points.data.dtype == object
        is_column = has_positions and isinstance(prior, Integral)
    return prior if is_column else np.full(len(points), float(prior))


def log_density(prior: Any) -> Any:
    """What gives the prior's logarithms, if it was given so or is a scipy.stats distribution."""
    if isinstance(prior, InLogs):
        return prior.logs
    # A frozen distribution can have both methods, of which only one works.
    family = getattr(prior, "dist", prior)
    names = [name for name in ("logpdf", "logpmf") if hasattr(family, name)]
    if len(names) == 2:
        # SciPy's newer classes all have both, and do not export the base that tells them apart.
        # Values cannot: a density may be infinite at its median, and its logpmf may never return.
        bases = {base.__name__ for base in type(prior).__mro__}
        names = ["logpmf" if "DiscreteDistribution" in bases else "logpdf"]
    return getattr(prior, names[0]) if names else None


def quantile_function(prior: Any) -> Any:
    """The inverse of the prior's distribution function, if it is a scipy.stats distribution."""
    return getattr(prior, "ppf", None) or getattr(prior, "icdf", None)


def _tally(table: Any, what: str) -> Any:
    """Labels beside their counts, as `value_counts` gives them in polars."""
    if frames.is_frame(amounts := amounts_only(table, what)):
        raise ValueError(
            f"{what} needs one value per point, not shape {table.shape}. For a table of labels and "
            "amounts, pass a dict, or put the amounts last and name them 'count'."
        )
    return amounts


def log_prior_at(points: Points, prior: Any, what: str) -> Array:
    """Not normalised. A SciPy distribution is read in logs, to keep its far tails."""
    if frames.is_frame(prior) and len(frames.column_names(frames.with_index(prior))) > 1:
        prior = _tally(prior, what)
    in_logs = log_density(prior)
    values = as_dense(points.evaluate(prior if in_logs is None else in_logs, what)[0]).astype(float)
    if values.size != len(points):
        raise ValueError(f"{what} needs one value per point, not shape {values.shape}.")
    logs = np.log(values.ravel()) if in_logs is None else values.ravel()
    if not (is_valid := logs < np.inf).all():
        row = int(is_valid.argmin())
        found = f"{values.flat[row]:g} at {points.describe(row)}"
        if isinstance(prior, InLogs):
            raise ValueError(f"{what} has the logarithm {found}; it must be finite or -inf.")
        raise ValueError(f"{what} is {found}; it must be finite and not negative.")
    return logs
