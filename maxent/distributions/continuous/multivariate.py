"""Fit on a box, and the distribution that results."""

from __future__ import annotations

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
from maxent.distributions.continuous.box.frame import Frame
from maxent.distributions.continuous.box.locate import locate
from maxent.distributions.continuous.box.modes import with_modes
from maxent.distributions.continuous.box.rejection import RejectionSampler
from maxent.distributions.continuous.box.sobol import Sobol
from maxent.distributions.continuous.box.start import first_frame
from maxent.distributions.continuous.density import (
    Fields,
    HasDensity,
    first_beta,
)
from maxent.distributions.continuous.driver import fit_adaptively
from maxent.distributions.continuous.features import Features
from maxent.distributions.distribution import check_count
from maxent.errors import ConvergenceError, InfeasibleError, MaxEntError
from maxent.linalg import Array
from maxent.typing import Seed

# The features are first tried at points between these g, which are nowhere special.
_EXAMPLE = 0.2, 0.9


@dataclass(frozen=True, repr=False, eq=False)
class BoxDistribution(HasDensity):
    """The result of `solve` on a `Box`. Points have their coordinates along the last axis.

    Attributes
    ----------
    report : Report
        The constraints, and how the solver met them. It adds `integration_error` and `nodes`.
    """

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

    @property
    def _bounds(self) -> Array:
        return self._frame.bounds

    def _log_volume(self) -> float:
        return float(np.log(np.ptp(self._frame.bounds, axis=1)).sum())

    def _rule(self, features: Features) -> Cubature:
        return self._lay(features, probes_between=False)

    def _means(
        self, features: Features, beta: Array, rows: slice, tol: float, is_smooth: bool
    ) -> Array:
        wanted = slice(rows.start, -1)

        def lay(is_upright: bool, features: Features) -> Cubature:
            rule = self._lay(features, probes_between=not is_smooth)
            if isinstance(rule, Cells) and not is_smooth:
                rule = rule.upright_for(wanted, tol) if is_upright else rule
                rule.loosen(tol)
                rule.cut_at_steps(wanted)
            return rule

        if not (is_smooth or self._frame.is_upright or len(self._frame.centre) > MOST_DIMENSIONS):
            # A thin ridge may be too much for cells along the box's axes.
            with suppress(ConvergenceError):
                return self._integrate(partial(lay, True), features, beta, rows, tol)
        return self._integrate(partial(lay, False), features, beta, rows, tol)

    def _log_density_inside(self, x: Array) -> Array:
        return self._log_density_of(self._features(x))

    @cached_property
    def _sampler(self) -> RejectionSampler:
        return RejectionSampler(self._frame, self._log_density_inside, self._proposals)

    def sample(self, n: int, rng: Seed | None = None) -> Array:
        """Draw (n, d) points, by rejection. `rng` is a seed or a Generator.

        Parameters
        ----------
        n : int
        rng : int or numpy.random.Generator, optional
            A seed, or the generator to draw from.

        Returns
        -------
        ndarray
        """
        count = check_count(n)
        self._require_unchanged()
        with np.errstate(all="ignore"):
            return self._sampler.draw(count, np.random.default_rng(rng))


def fit_box(
    bounds: Array, constraints: Sequence[Constraint], prior: Any, options: Options, start: Any
) -> BoxDistribution:
    d = len(bounds)
    # One more point than coordinates, so that a feature that mixes up the axes has a wrong shape.
    steps = np.linspace(*_EXAMPLE, d * (d + 1)).reshape(d + 1, d)
    example = Frame(bounds, np.zeros(d), np.eye(d)).place(steps.T)[0]
    features = Features.read(constraints, prior, example)
    doubts: list[MaxEntError | None] = []

    def lay(features: Features) -> tuple[Cubature, Array]:
        rule, beta, doubt = _first_rule(bounds, features)
        doubts.append(doubt)
        return rule, beta if start is None else first_beta(features, start)

    try:
        solved = fit_adaptively(lay, features, options)
    except InfeasibleError as error:
        if doubts and isinstance(doubts[-1], InfeasibleError):
            raise doubts[-1] from None
        raise (confirmed(error, features) if d > MOST_DIMENSIONS else error) from None
    rule = solved.rule
    fields = Fields.of(solved, options.tol)
    return BoxDistribution(*fields, rule.frame, rule.blueprint(), rule.proposals(solved.at))


def _first_rule(bounds: Array, features: Features) -> tuple[Cubature, Array, MaxEntError | None]:
    """A rule about the mass, a first β, and why the targets seemed out of reach if they did."""
    first = first_frame(bounds, features)
    modes = None
    if features.prior is not None and len(bounds) <= MOST_DIMENSIONS:
        first, modes = with_modes(first, features)
    frame, beta, doubt = locate(first, features)
    if len(bounds) > MOST_DIMENSIONS:
        if doubt is not None:
            raise doubt
        return Sobol(frame, features), beta, None
    may_hide = features.has_opaque_prior or not features.are_elementary
    # Modes that slip between fixed nodes look like targets out of reach, so cells decide.
    return Cells(frame, features, probes_between=may_hide, modes=modes), beta, doubt
