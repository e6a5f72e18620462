"""Fit on a box, and the distribution that results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from maxent.core.options import Options
from maxent.data.labels import by_position
from maxent.data.numbers import as_numbers
from maxent.distributions.constraints import Constraint
from maxent.distributions.continuous.converge import converge, integrate
from maxent.distributions.continuous.cubature import Cubature, Frame, Proposal, stretch
from maxent.distributions.continuous.density import (
    HasDensity,
    check_count,
    common_fields,
    first_beta,
)
from maxent.distributions.continuous.edge import OnBoundary
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.follow import Budget
from maxent.errors import ConvergenceError
from maxent.linalg import Array

_BATCH, _MOST_TRIES = 1 << 15, 2000


@dataclass(frozen=True, repr=False, eq=False)
class BoxDistribution(HasDensity):
    """The result of `solve` on a `Box`. Points have their coordinates along the last axis."""

    _frame: Frame
    _lay: Callable[[Features], Cubature]
    _proposals: list[Proposal]

    def _queries(self, x: Any) -> tuple[Array, Array, tuple[int, ...]]:
        low, high = self._frame.bounds.T
        points = as_numbers(by_position(x, len(low), "x"), "x").astype(float)
        if points.shape[-1:] != low.shape:
            raise ValueError(f"A point has {len(low)} coordinates, not shape {points.shape}.")
        rows = points.reshape(-1, len(low))
        return rows, ((rows >= low) & (rows <= high) & np.isfinite(rows)).all(1), points.shape[:-1]

    def _log_volume(self) -> float:
        return float(np.log(np.ptp(self._frame.bounds, axis=1)).sum())

    def _means(self, features: Features, beta: Array, rows: slice, tol: float) -> Array:
        return integrate(self._lay(features), beta, rows, tol)

    def cov(self) -> Array:
        """The covariance matrix."""
        mean = self.mean()
        first, second = np.triu_indices(len(mean))
        matrix = np.empty((len(mean), len(mean)))
        matrix[first, second] = matrix[second, first] = self.expect(
            lambda x: (x - mean)[:, first] * (x - mean)[:, second]
        )
        return matrix

    def _propose(self, proposal: Proposal, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, and the log ratio of the density to the proposal's."""
        u, log_proposal = proposal(_BATCH, rng)
        g, log_slopes = stretch(u)
        x, log_volumes = self._frame.place(g)
        ratios = self._log_density_of(self._features(x)) + log_volumes - log_proposal
        ratios += log_slopes.sum(axis=0)
        return x, np.where(np.isfinite(ratios), ratios, -np.inf)

    @cached_property
    def _proposal(self) -> tuple[float, Proposal]:
        """The least ceiling on the ratio, and the proposal that has it."""
        rng = np.random.default_rng(0)
        ceilings = [self._propose(proposal, rng)[1].max() + 0.1 for proposal in self._proposals]
        return min(ceilings), self._proposals[np.argmin(ceilings)]

    def sample(self, n: int, rng: Any = None) -> Array:
        """Draw (n, d) points, by rejection. `rng` is a seed or a Generator."""
        n, rng = check_count(n), np.random.default_rng(rng)
        points, tries = np.empty((0, len(self._frame.centre))), 0
        with np.errstate(all="ignore"):
            ceiling, proposal = self._proposal
            batches, margins = [points], [np.empty(0)]
            while (count := sum(map(len, batches))) < n:
                if (tries := tries + _BATCH) > _MOST_TRIES * (count + 1000):
                    raise ConvergenceError(
                        "The density is too far from any bell shape to sample by rejection. Pass "
                        "logpdf to a Markov-chain sampler."
                    )
                x, ratios = self._propose(proposal, rng)
                batches.append(x)
                margins.append(ratios + rng.standard_exponential(_BATCH))
                # A ratio above the ceiling raises it, for the draws already made too.
                first = 0 if ratios.max() > ceiling else len(batches) - 1
                ceiling = ratios.max() + 0.1 if first == 0 else ceiling
                for i in range(first, len(batches)):
                    kept = margins[i] > ceiling
                    batches[i], margins[i] = batches[i][kept], margins[i][kept]
        return np.concatenate(batches)[:n]


def fit_box(
    bounds: Array, constraints: Sequence[Constraint], prior: Any, options: Options, start: Any
) -> BoxDistribution:
    d = len(bounds)
    # One more point than coordinates, so that a feature that mixes up the axes has a wrong shape.
    steps = np.linspace(0.2, 0.9, d * (d + 1)).reshape(d + 1, d)
    features = Features.read(
        constraints, prior, Frame(bounds, np.zeros(d), np.eye(d)).place(steps.T)[0]
    )
    budget, boundary = Budget(options), None
    while True:
        try:
            beta = None if start is None else first_beta(features, start)
            rule, at, report, error = converge(bounds, features, beta, budget)
            break
        except OnBoundary as face:
            budget.spend()
            features, boundary = face.features, boundary or face
    fields = common_fields(rule.nodes, at, report, error, budget, boundary)
    return BoxDistribution(*fields, rule.frame, rule.blueprint(), rule.proposals(at))
