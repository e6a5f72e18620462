"""The nodes of a rule, and the dual problem on them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import LogSumExp, normalise
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Settled
from maxent.core.features import PerRow
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.pooled import Pooled
from maxent.core.problem import Problem
from maxent.core.report import Report
from maxent.core.scales import Scales
from maxent.core.units import Units
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.redundancy import dependent_rows
from maxent.distributions.fitting import read_fit
from maxent.errors import ConvergenceError
from maxent.linalg import EPS, TINY, Array, Dense, InMemory, triangle

# A log prior below this is close to underflow.
_UNDERFLOW = -690
# If rounding can move the log density by more than this, the mass sits on single points.
MOST_ROUNDING = 0.25
# If by more than this, the density is of no use.
_SPOILT = 1e-3
# A mean within this many deviations of zero loses few digits to its own size.
_NEAR_ZERO = 1e3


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
    rounding: float
    """How far the rounding of the features and targets can move the log density."""
    is_solved: bool = False
    """Whether Newton's method has converged to this β on these nodes."""

    @property
    def mean_rounding(self) -> Array:
        """How far the rounding of a sum can move each mean."""
        return 16 * EPS * np.abs(self.mean)

    @property
    def is_degenerate(self) -> bool:
        """Whether β is so large that some mix of the features is constant to within rounding."""
        return self.rounding > _SPOILT and bool((np.abs(self.mean) < _NEAR_ZERO * self.unit).all())

    @property
    def mix(self) -> Array:
        """Arbitrary weights for the features, in no simple ratio, so that they hardly cancel."""
        return np.cos(2.4 * np.arange(len(self.beta)) + 0.5)

    def allowance(self, tol: float) -> Array:
        """The error that each mean may have."""
        return (tol + min(self.rounding, 1e-2)) * self.unit + self.mean_rounding + TINY


@dataclass(frozen=True, eq=False)
class Nodes:
    features: Features
    table: Array
    log_volumes: Array

    @cached_property
    def log_weights(self) -> Array:
        return self.log_volumes + self.table[-1]

    def take(self, index: Array | slice) -> "Nodes":
        return Nodes(self.features, self.table[:, index], self.log_volumes[index])

    @property
    def alive(self) -> "Nodes":
        """The nodes that can have mass."""
        return self._alive or self

    @cached_property
    def _alive(self) -> "Nodes | None":
        """None for all, since a reference to itself would keep a large table from being freed."""
        is_alive = self.log_weights > -np.inf
        if not is_alive.any():
            raise ValueError(
                "The prior is zero at every point that was tried. If its mass lies on a narrow "
                "band, narrow the support to that."
            )
        return None if is_alive.all() else self.take(is_alive)

    def log_masses(self, beta: Array) -> Array:
        return self.features.scores(beta, self.table) + self.log_weights

    def weigh(self, beta: Array) -> Weighed:
        shares, log_total = normalise(self.log_masses(beta))
        values, likeliest = self.table[:-1], self.table[:-1, shares.argmax()]
        centred = values - likeliest[:, None]
        centred -= (shift := centred @ shares)[:, None]
        mean, unit = likeliest + shift, np.abs(centred, out=centred) @ shares
        sizes = np.maximum(np.abs(mean) + unit, np.abs(self.features.pulled_to(beta)))
        return Weighed(beta, shares, log_total, mean, unit, 2 * EPS * float(np.abs(beta) @ sizes))

    def pose(self, at: Weighed, tol: float, size: int | None = None) -> Problem:
        """The dual of the first `size` rows, in units of their spread under one β."""
        nodes, features = self.alive, self.features
        layout = features.layout if size is None else features.stated
        mean, unit = at.mean[:size], at.unit[:size]
        anchor = np.clip(mean, *layout.bounds)
        rows = nodes.table[: len(mean)] - anchor[:, None]
        unit = np.maximum(unit, 1e-9 * np.abs(anchor - mean))
        # However light the furthest node is, its square must not overflow.
        unit = np.maximum(unit, 1e-140 * np.abs(rows).max(axis=1))
        unit = np.where(unit > 0, np.maximum(unit, EPS * np.abs(anchor)), np.abs(anchor) + 1)
        factor, ones = 1 / unit, np.ones(len(unit))
        rows *= factor[:, None]
        scales = Scales(ones, ones, ones, 2 * np.abs(anchor) * factor)
        weights = np.full(rows.shape[1], 1 / rows.shape[1])
        block = Block(PerRow(Dense(rows.T)), weights, offset=nodes.log_weights)
        units = Units(anchor, factor, anchor)
        dual = Pooled(InMemory(block), LogSumExp(), scales, units, 0 * ones)
        # A sample of the nodes would miss a faint mode, and with it most of the curvature.
        return Problem(dual, layout.penalty(units), tol, "exact", layout.coordinate_names)

    def problem(self, at: Weighed, tol: float, held: Array) -> tuple[Problem, Array]:
        """The dual with some coordinates held at 0, and the factor that β is divided by."""
        problem = self.pose(at, tol)
        return problem.holding(held), problem.objective.units.factor

    @cached_property
    def repeated(self) -> Array:
        """The exact constraints whose features are combinations of earlier ones."""
        lower, upper = self.features.layout.bounds
        exact = np.flatnonzero((lower == upper) & (self.features.sigma == 0))
        if (
            len(self.log_volumes) > 20_000
            and (few := self.take(np.s_[::37])).log_weights.max() > -np.inf
            and not few.repeated.any()
        ):
            return few.repeated
        repeated = np.zeros(len(lower), bool)
        repeated[exact] = dependent_rows(self.alive.table[exact])
        return repeated

    def imitate(self, log_masses: Array, held: Array) -> Array:
        """The β whose log masses are nearest the given ones where those count, by least squares."""
        shares, beta = normalise(log_masses)[0], np.zeros(len(held))
        counts, free = shares > 1e-12, ~held & np.isfinite(self.features.layout.bounds).any(axis=0)
        rows = np.vstack([self.table[:-1][free], log_masses - self.log_weights])[:, counts]
        rows = (rows - (rows @ shares[counts])[:, None]) * np.sqrt(shares[counts])
        sizes = np.abs(rows[:-1]).max(axis=1) + 1e-300
        beta[free] = np.linalg.lstsq(rows[:-1].T / sizes, rows[-1], rcond=1e-12)[0] / sizes
        return np.where(np.isfinite(self.features.pulled_to(beta)), beta, 0.0)

    def misses(self, at: Weighed) -> Array:
        """How far each optimality condition is missed, in its feature's own units."""
        lower, upper = self.features.layout.bounds
        goal = np.where(
            at.beta == 0, np.clip(at.mean, lower, upper), self.features.pulled_to(at.beta)
        )
        return at.mean - goal + self.features.layout.noise.times(at.beta)

    def are_met(self, at: Weighed, tol: float, excused: Array | bool = False) -> bool:
        return bool((excused | (np.abs(self.misses(at)) <= at.allowance(tol))).all())

    def looseness(self, at: Weighed, rows: Array) -> float:
        """The standard deviation of the error in the log density that some rows leave open.

        It comes from their misses and their targets' rounding, which collinearity magnifies.
        """
        units = at.allowance(1.0)[rows, None]
        values = (self.table[:-1][rows] - at.mean[rows, None]) / units * np.sqrt(at.shares)
        noise = self.features.layout.noise.take(rows).root() / units[:, 0]
        root = triangle(np.vstack([values.T, noise + EPS * np.eye(len(rows))]))
        errors = np.column_stack([self.misses(at)[rows], np.diag(EPS / 2 * at.mean[rows])])
        return float(np.linalg.norm(np.linalg.solve(root.T, errors / units)))

    def is_implied(self, at: Weighed, row: int, tol: float) -> bool:
        """Whether a held row meets its target even in the part that the free rows do not explain.

        High powers of x are so nearly collinear that a tiny miss in one can hide a real difference.
        """
        free, misses = np.flatnonzero(at.beta), self.misses(at)
        rows = (self.table[[*free, row]] - at.mean[[*free, row], None]) * np.sqrt(at.shares)
        sizes = np.linalg.norm(rows[:-1], axis=1) + 1e-300
        slopes = np.linalg.lstsq(rows[:-1].T / sizes, rows[-1], rcond=1e-14)[0] / sizes
        own, rounding = np.linalg.norm(rows[-1] - slopes @ rows[:-1]), at.allowance(0.0)
        allowed = 10 * tol * own + rounding[row] + np.abs(slopes) @ rounding[free]
        is_met = abs(misses[row]) <= at.allowance(tol / 2)[row]
        return bool(
            is_met and (not misses[row] or abs(misses[row] - slopes @ misses[free]) <= allowed)
        )

    def finish(
        self, at: Weighed, options: Options, held: Array, repeated: Array
    ) -> tuple[Report, Weighed]:
        """Run the chosen solver and the final check, given a β that shows an answer to exist."""
        nodes, size = self.alive, len(self.features.stated.owner)
        if options.solver != "newton":
            # These solvers start from 0, where nodes that end up with no mass would have it all.
            nodes = self.take(self.counts(at) > 1e-18)
        problem = nodes.pose(at, options.tol, size)
        dual = problem.objective
        assert isinstance(dual, Pooled)
        idle = (held | repeated)[:size]
        face = Face(aliased=repeated[:size], idle=idle if idle.any() else None)
        # Steps that have converged on these nodes leave only the final check.
        problem = replace(problem, residuals_suffice=at.is_solved and options.solver == "newton")
        start = at.beta[:size] / dual.units.factor
        solution = fit(problem, options, start, oracle=partial(Settled, face=face))
        constraints = self.features.as_constraints(nodes.table)
        result = read_fit(constraints, dual, None, nodes.log_volumes, solution)
        if not np.array_equal(solution.point.beta, start):
            at = self.weigh(np.concatenate([result.exponent.beta, at.beta[size:]]))
        if at.rounding > _SPOILT or not self.are_met(at, options.tol):
            raise self.stalled(at)
        return result.report, at

    def stalled(self, at: Weighed) -> ConvergenceError:
        miss = (np.abs(self.misses(at)) / at.allowance(1.0)).max(initial=at.rounding)
        return ConvergenceError(
            f"Rounding stopped further progress, at an error of {miss:.1e} standard deviations. "
            "Loosen tol, measure x from an origin near the mass, or drop nearly collinear features."
        )

    def require_readable_prior(self, at: Weighed, tol: float) -> None:
        """A prior that underflows to zero would act as a cut-off that nobody stated."""
        log_prior = self.table[-1]
        if self.features.prior is None or not (log_prior == -np.inf).any():
            return
        faint = (log_prior < _UNDERFLOW) & (log_prior > -np.inf)
        if faint.any() and log_prior[faint].min() > -746 and self.share_of(at, faint) > tol:
            raise ConvergenceError(
                "The targets need mass where the prior underflows to zero. Give log_prior=, or a "
                "prior that has an exact logpdf, or end the support where the prior ends."
            )

    def counts(self, at: Weighed) -> Array:
        """The most that each node would add to the mass of a fit, or to one of its moments."""
        distances = np.abs(self.table[:-1] - at.mean[:, None]) / at.allowance(1.0)[:, None]
        return np.exp(self.log_masses(at.beta) - at.log_total) * distances.max(axis=0, initial=1)

    def share_of(self, at: Weighed, part: Array) -> float:
        """The most that some nodes add to the mass, or to a moment in the units of `tol`."""
        moments = np.abs(self.table[:-1, part] - at.mean[:, None]) @ at.shares[part]
        return float((moments / at.allowance(1.0)).max(initial=at.shares[part].sum()))
