"""The nodes of a rule, and the dual problem on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous.features import Features
from maxent.distributions.fitting import Fit, fit_points
from maxent.distributions.posing import penalty_about
from maxent.dual.pooled import Pooled, normalise
from maxent.dual.problem import Problem
from maxent.dual.report import Report
from maxent.dual.scales import Scales
from maxent.dual.solve import Options
from maxent.errors import ConvergenceError
from maxent.matrices import EPS, Array, Dense

# exp of anything less is subnormal or zero.
_UNDERFLOW = -700


@dataclass(frozen=True, repr=False, eq=False)
class IntegratedReport(Report):
    """A `Report` whose moments are integrals.

    Attributes
    ----------
    integration_error : float
        How far an independent, finer rule differs in the total mass and the moments, in the units
        of `tol`.
    nodes : int
        The size of the rule that was solved on.
    """

    integration_error: float = 0.0
    nodes: int = 0

    def _remarks(self) -> list[str]:
        checked = f"integration error {self.integration_error:.1e} on {self.nodes:,} nodes"
        return [*super()._remarks(), checked]


class Weighed(NamedTuple):
    """The distribution that one β puts on the nodes."""

    beta: Array
    shares: Array
    log_total: float
    """Of the prior times exp(β·(r − α))."""
    mean: Array
    unit: Array
    """Each feature's mean absolute deviation. It is never above the standard deviation, and stays
    finite in heavier tails."""

    @property
    def rounding(self) -> float:
        """How far the rounding of the features can move the log density."""
        return 2 * EPS * float(np.abs(self.beta) @ (np.abs(self.mean) + self.unit))

    def allowance(self, tol: float) -> Array:
        """The error that each mean may have."""
        return (tol + self.rounding) * self.unit + 16 * EPS * np.abs(self.mean) + 1e-300


@dataclass(frozen=True, eq=False)
class Nodes:
    features: Features
    table: Array
    log_volumes: Array

    @cached_property
    def log_weights(self) -> Array:
        return self.log_volumes + self.table[-1]

    def take(self, index: Array) -> "Nodes":
        return Nodes(self.features, self.table[:, index], self.log_volumes[index])

    @cached_property
    def alive(self) -> "Nodes":
        """The nodes that can have mass."""
        is_alive = self.log_weights > -np.inf
        if not is_alive.any():
            raise ValueError(
                "The prior is zero at every point that was tried. If its mass lies on a narrow "
                "band, narrow the support to that."
            )
        return self if is_alive.all() else self.take(is_alive)

    def weigh(self, beta: Array) -> Weighed:
        shares, log_total = normalise(self.features.scores(beta, self.table) + self.log_weights)
        values, likeliest = self.table[:-1], self.table[:-1, shares.argmax()]
        mean = likeliest + (values - likeliest[:, None]) @ shares
        return Weighed(beta, shares, log_total, mean, np.abs(values - mean[:, None]) @ shares)

    def problem(self, at: Weighed, tol: float, held: Array) -> tuple[Problem, Array]:
        """The dual in units of the features' spread at a β, and the factor that β is divided by."""
        nodes, layout = self.alive, self.features.layout
        anchor = np.clip(at.mean, *layout.bounds)
        rows = nodes.table[:-1] - anchor[:, None]
        unit = np.maximum(at.unit, 1e-9 * np.abs(anchor - at.mean))
        # However light the furthest node is, its square must not overflow.
        unit = np.maximum(unit, 1e-140 * np.abs(rows).max(axis=1))
        unit = np.where(unit > 0, np.maximum(unit, EPS * np.abs(anchor)), np.abs(anchor) + 1)
        factor, ones = 1 / unit, np.ones(len(unit))
        rows *= factor[:, None]
        scales = Scales(np.array([ones, ones, ones, np.abs(anchor) * factor]))
        loss = Pooled(Dense(rows.T), nodes.log_weights, 0 * ones, scales)
        return Problem(loss, penalty_about(layout, anchor, factor).holding(held), tol), factor

    def repeated(self) -> Array:
        """The exact constraints whose features are combinations of earlier ones."""
        lower, upper = self.features.layout.bounds
        exact = np.flatnonzero((lower == upper) & (self.features.sigma == 0))
        values = self.alive.table[exact]
        rows = np.vstack([np.ones(values.shape[1]), values])
        rows /= np.maximum(np.abs(rows).mean(axis=1), 1e-300)[:, None]
        rows /= np.abs(rows).max(axis=0)
        rows /= np.maximum(np.linalg.norm(rows, axis=1), 1e-300)[:, None]
        repeated, kept = np.zeros(len(lower), bool), np.arange(len(rows))
        while True:
            pivots = np.abs(np.linalg.qr(rows[kept].T, mode="r").diagonal())
            small = np.flatnonzero(np.append(pivots, 0)[: len(kept)] < 64 * EPS)
            if not len(small):
                return repeated
            repeated[exact[kept[small[0]] - 1]] = True
            kept = np.delete(kept, small[0])

    def misses(self, at: Weighed) -> Array:
        """How far each optimality condition is missed, in its feature's own units."""
        lower, upper = self.features.layout.bounds
        goal = np.where(
            at.beta == 0, np.clip(at.mean, lower, upper), self.features.pulled_to(at.beta)
        )
        return at.mean - goal + self.features.sigma**2 * at.beta

    def are_met(self, at: Weighed, tol: float, excused: Array | bool = False) -> bool:
        return bool((excused | (np.abs(self.misses(at)) <= at.allowance(tol))).all())

    def fit(self, beta: Array, options: Options, held: Array | None = None) -> Fit:
        """Hand the nodes to the existence test, the chosen solver and the final check."""
        constraints = self.features.as_constraints(self.table)
        size = len(constraints.owner)
        start, held = constraints.by_moment(beta[:size]), None if held is None else held[:size]
        return fit_points(constraints, self.log_weights, options, start, held)

    def finish(self, at: Weighed, options: Options, held: Array) -> Fit:
        """Like `fit`, from a β that already meets the targets."""
        fit = self.fit(at.beta, replace(options, solver="newton"), held)
        if options.solver == "newton" or fit.ray is not None:
            return fit
        # The other solvers start from 0, where nodes that end up with no mass would have it all.
        distances = np.abs(self.table[:-1] - at.mean[:, None]) / (at.unit[:, None] + 1e-300)
        counts = at.shares * distances.max(axis=0, initial=1) > 1e-18
        tol = options.tol / distances[:, counts].max(initial=1)
        return self.take(counts).fit(at.beta, replace(options, tol=max(tol, 1e-14)), held)

    def beta_of(self, fit: Fit) -> Array:
        return np.append(fit.exponent.beta, np.zeros(self.features.size - len(fit.exponent.beta)))

    def face_of(self, fit: Fit, at: Weighed) -> tuple[Array, Array] | None:
        """The ray of a boundary fit and a point on its face, if the mass has gathered there."""
        kept = fit.log_probabilities > -np.inf
        if fit.ray is None or at.shares[kept].sum() < 0.9:
            return None
        ray = np.append(fit.ray, np.zeros(self.features.size - len(fit.ray)))
        pull = np.abs(ray) * np.ptp(self.alive.table[:-1], axis=1)
        return ray * (pull > 1e-10 * pull.max()), self.table[:-1, (at.shares * kept).argmax()]

    def require_readable_prior(self, at: Weighed, tol: float) -> None:
        """A prior that underflows to zero would act as a cut-off that nobody stated."""
        log_prior = self.table[-1]
        faint = (log_prior < _UNDERFLOW) & (log_prior > -np.inf)
        if faint.any() and log_prior[faint].min() > -746 and (log_prior == -np.inf).any():
            weighty = np.abs(self.table[:-1, faint] - at.mean[:, None]) @ at.shares[faint]
            if (weighty > at.allowance(tol)).any() or at.shares[faint].sum() > tol:
                raise ConvergenceError(
                    "The targets need mass where the prior underflows to zero. Pass a prior that "
                    "has an exact logpdf, or end the support where the prior ends."
                )


class OnBoundary(Exception):
    """The targets empty part of the support, so the search must start again on the rest."""

    def __init__(self, features: Features, fit: Fit, face: tuple[Array, Array]) -> None:
        self.features, self.fit = replace(features, faces=(*features.faces, face)), fit
