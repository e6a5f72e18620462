"""Fit on a box, and the distribution that results."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from maxent.core.options import Options
from maxent.data.labels import by_position
from maxent.data.numbers import as_numbers
from maxent.distributions.constraints import Constraint
from maxent.distributions.continuous.box.cells import MOST_DIMENSIONS, Cells
from maxent.distributions.continuous.box.conflict import confirmed
from maxent.distributions.continuous.box.cubature import Cubature, Proposal
from maxent.distributions.continuous.box.frame import Frame, stretch
from maxent.distributions.continuous.box.locate import first_frame, locate
from maxent.distributions.continuous.box.modes import with_modes
from maxent.distributions.continuous.box.sobol import Sobol
from maxent.distributions.continuous.density import (
    HasDensity,
    check_count,
    common_fields,
    first_beta,
)
from maxent.distributions.continuous.driver import fit_adaptively
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.newton import Budget
from maxent.errors import ConvergenceError, InfeasibleError, MaxEntError
from maxent.linalg import Array

_BATCH, _MOST_TRIES = 1 << 15, 2000


@dataclass(frozen=True, repr=False, eq=False)
class BoxDistribution(HasDensity):
    """The result of `solve` on a `Box`. Points have their coordinates along the last axis."""

    _frame: Frame
    _lay: Callable[..., Cubature]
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

    def _rule(self, features: Features) -> Cubature:
        return self._lay(features, probes_between=False)

    def _means(
        self, features: Features, beta: Array, rows: slice, tol: float, is_smooth: bool
    ) -> Array:
        wanted = slice(rows.start, -1)

        def lay(may_turn: bool, features: Features) -> Cubature:
            rule = self._lay(features, probes_between=not is_smooth)
            if isinstance(rule, Cells) and not is_smooth:
                rule = (rule.for_events(wanted, tol) if may_turn else None) or rule
                rule.cut_at_steps(wanted)
            return rule

        if not (is_smooth or self._frame.is_upright or len(self._frame.centre) > MOST_DIMENSIONS):
            # A thin ridge may be too much for cells along the box's axes.
            with suppress(ConvergenceError):
                return self._integrate(partial(lay, True), features, beta, rows, tol)
        return self._integrate(partial(lay, False), features, beta, rows, tol)

    def cov(self) -> Array:
        """The covariance matrix. It is NaN for a coordinate that has no finite mean."""
        mean = self.mean()
        has_mean = np.isfinite(mean)
        centre = np.where(has_mean, mean, 0)
        first, second = np.triu_indices(len(mean))

        def products(x: Array) -> Array:
            centred = (x - centre) * has_mean
            return centred[:, first] * centred[:, second]

        matrix = np.empty((len(mean), len(mean)))
        matrix[first, second] = matrix[second, first] = self.expect(products)
        return np.where(np.outer(has_mean, has_mean), matrix, np.nan)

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
        self._require_unchanged()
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
    doubts: list[MaxEntError | None] = []

    def lay(features: Features) -> tuple[Cubature, Array]:
        rule, beta, doubt = _first_rule(bounds, features)
        doubts.append(doubt)
        return rule, beta if start is None else first_beta(features, start)

    budget = Budget(options)
    try:
        solved = fit_adaptively(lay, features, budget)
    except InfeasibleError as error:
        if doubts and isinstance(doubts[-1], InfeasibleError):
            raise doubts[-1] from None
        raise (confirmed(error, features) if d > MOST_DIMENSIONS else error) from None
    rule = solved.rule
    fields = common_fields(solved, budget)
    return BoxDistribution(*fields, rule.frame, rule.blueprint(), rule.proposals(solved.at))


def _first_rule(bounds: Array, features: Features) -> tuple[Cubature, Array, MaxEntError | None]:
    """A rule about the mass, a first β, and why the targets seemed out of reach if they did."""
    first, modes = first_frame(bounds, features), None
    if features.prior is not None and len(bounds) <= MOST_DIMENSIONS:
        first, modes = with_modes(first, features)
    frame, beta, doubt = locate(first, features)
    if len(bounds) > MOST_DIMENSIONS:
        if doubt is not None:
            raise doubt
        return Sobol(frame, features), beta, None
    may_hide = features.has_opaque_prior or not features.are_elementary
    # Modes that slip between fixed nodes look like targets out of reach, so cells decide.
    return (
        Cells(frame, features, probes_between=may_hide, modes=modes),
        beta,
        doubt,
    )
