"""A support that can be listed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from maxent.distributions.constraints import Constraint, Constraints
from maxent.distributions.fitting import fit_points
from maxent.distributions.listed import FiniteDistribution
from maxent.distributions.marginal import Marginal, reconcile
from maxent.distributions.points import Points
from maxent.dual.pooled import normalise
from maxent.dual.solve import Options
from maxent.errors import listing
from maxent.matrices import Array, NonFiniteError, View
from maxent.tables.frames import index_of
from maxent.tables.levels import plain
from maxent.tables.numbers import as_numbers, reject_non_finite


class Finite:
    """A finite support.

    Parameters
    ----------
    points : labels, an (n,) or (n, d) array, or a frame
        Points may repeat, as scenarios and samples do. An array of over a million entries is not
        copied, so leave it unchanged while the distribution is in use.
    """

    def __init__(self, points: Any) -> None:
        self.points = Points(points).kept()
        if not len(self.points):
            raise ValueError("A support needs at least one point.")

    def __repr__(self) -> str:
        return f"Finite({len(self.points):,} points)"

    def fit(
        self, constraints: Sequence[Constraint], prior: Any, options: Options, start: Any
    ) -> FiniteDistribution:
        points = self.points
        notes = reconcile([c for c in constraints if isinstance(c, Marginal)])
        log_prior = np.zeros(len(points)) if prior is None else _log_prior(prior, points)
        evaluated = Constraints.evaluate(constraints, points)
        try:
            fit = fit_points(evaluated, log_prior, options, evaluated.start_from(start))
        except NonFiniteError:
            rows, names = np.flatnonzero(log_prior > -np.inf), evaluated.targets.names
            reject_non_finite(
                View(evaluated.matrix(len(points)), rows),
                lambda row, j: (
                    f"The feature {names[evaluated.owner[j]]!r} at {points.describe(rows[row])}"
                ),
            )
            raise
        declared = [(c, part.targets) for c, part in zip(constraints, evaluated.parts, strict=True)]
        return FiniteDistribution(
            declared,
            fit.exponent,
            replace(fit.report, notes=notes),
            points,
            fit.log_probabilities,
            log_prior,
        )


def log_density(prior: Any) -> Any:
    """The log mass or density function of a scipy.stats distribution, or None for other priors."""
    # A frozen distribution can have both methods, of which only one works.
    family = getattr(prior, "dist", prior)
    names = [name for name in ("logpdf", "logpmf") if hasattr(family, name)]
    if len(names) == 2:  # the newer classes: a discrete one has an infinite density at its median
        names = names[int(np.isinf(prior.logpdf(prior.median()))) :]
    return getattr(prior, names[0]) if names else None


def _log_prior(prior: Any, points: Points) -> Array:
    """The normalised log prior. A SciPy distribution is read in logs, to keep its far tails."""
    in_logs = log_density(prior)
    given = in_logs or _by_label(prior, points)
    values = as_numbers(points.evaluate(given, "The prior")[0], "The prior").astype(float)
    if values.size != len(points):
        raise ValueError(f"The prior needs one value per point, not shape {values.shape}.")
    logs = values.ravel() if in_logs else np.log(values.ravel())
    if not (is_valid := logs < np.inf).all():
        row = int(is_valid.argmin())
        raise ValueError(
            f"The prior is {values.flat[row]:g} at {points.describe(row)}; it must be finite and "
            "not negative."
        )
    if logs.max() == -np.inf:
        raise ValueError("The prior is zero at every point.")
    return logs - normalise(logs)[1]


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
