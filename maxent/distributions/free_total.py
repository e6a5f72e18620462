"""Masses with a free total: f = m·exp(β·r), which is the cumulant Σ exp on listed points.

The core works per unit weight, so the masses are fitted as shares of a scale, and fitted again if
their total turns out far below it.
"""

from dataclasses import dataclass, replace

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import Exp, normalise
from maxent.core.dual import Dual
from maxent.core.existence.conflict import minimal_set
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Finding
from maxent.core.features import PerRow
from maxent.core.fit import find_face, onto_face
from maxent.core.options import Options
from maxent.core.pooled import log_masses
from maxent.core.problem import Problem
from maxent.core.solution import Solution
from maxent.core.standardise import standardise
from maxent.distributions.answer import Exponent, Fit, fit_constraints, report_by_moment
from maxent.distributions.constraints import Constraints, Evaluated
from maxent.distributions.infeasible import explain, never_occurs
from maxent.distributions.reading import conditional_means, plane_of
from maxent.errors import ConvergenceError, InfeasibleError
from maxent.history import record, recording
from maxent.linalg import Array, InMemory, Matrix, View, column_sums, products, wrap

# `tol` is a share of the scale, so the scale may be at most this many nats above the total.
_MOST_EXCESS = np.log(2)
# Each fit brings the scale down by about the digits of `tol`.
_MOST_SCALES = 50
# Masses and their squares must stay within double precision.
_MOST_LOG_SCALE = 300.0


def fit_masses(
    constraints: Constraints, log_prior: Array, options: Options, start: Array | None
) -> Fit:
    """The masses nearest exp(log_prior) whose sums meet the constraints.

    The fit's `log_probabilities` are the log masses. Call this inside `parallel`.
    """
    points = _Weighted.of(constraints.snapped(), log_prior)
    needed, wanted = points.log_totals()
    log_scale = max(normalise(log_prior)[1], wanted)
    with recording():
        for _ in range(_MOST_SCALES):
            fit = points.fit(log_scale, options, start)
            is_empty = fit.log_probabilities.max() == -np.inf
            log_total = max(-np.inf if is_empty else normalise(fit.log_probabilities)[1], needed)
            if log_total == -np.inf or log_total > log_scale - _MOST_EXCESS:
                return fit
            record("masses measured against their own total")
            log_scale = log_total
            start = fit.report.beta
    raise ConvergenceError("The total mass keeps falling. Give a prior nearer the targets' size.")


@dataclass(frozen=True)
class _Weighted:
    """The points with a positive prior."""

    constraints: Constraints
    log_prior: Array
    rows: Array
    matrix: Matrix

    @classmethod
    def of(cls, constraints: Constraints, log_prior: Array) -> "_Weighted":
        rows = np.flatnonzero(log_prior > -np.inf)
        matrix = constraints.matrix(len(log_prior))
        matrix = matrix if len(rows) == len(log_prior) else View(matrix, rows)
        return cls(constraints, log_prior, rows, matrix)

    def log_totals(self) -> tuple[float, float]:
        """About how much mass the targets need, and how much they ask for with the noisy ones."""
        sizes = column_sums(self.matrix, np.full(len(self.rows), 1 / len(self.rows)), np.abs)
        nearest = np.abs(np.clip(0, *self.constraints.bounds))
        logs = np.where(sizes > 0, np.log(nearest) - np.log(sizes), -np.inf)
        is_hard = self.constraints.sigma == 0
        return logs[is_hard].max(initial=-np.inf), logs.max(initial=-np.inf)

    def _problem(self, log_scale: float) -> Problem:
        if abs(log_scale) > _MOST_LOG_SCALE:
            raise ValueError(
                f"The masses are of the order of 1e{log_scale / np.log(10):.0f}, too extreme to "
                "hold. Change the units of the prior and the targets."
            )
        count = len(self.rows)
        offset = self.log_prior[self.rows] + (np.log(count) - log_scale)
        block = Block(PerRow(self.matrix), np.full(count, 1 / count), offset=offset)
        scale = np.exp(log_scale)
        shares = Constraints([_per_unit(part, scale) for part in self.constraints.parts])
        dual = standardise(InMemory(block), Exp(), declared=shares.declared, origin=shares.centre)
        return shares.problem(dual)

    def fit(self, log_scale: float, options: Options, start: Array | None) -> Fit:
        constraints = self.constraints
        problem = self._problem(log_scale)
        dual = problem.objective
        assert isinstance(dual, Dual)
        if start is not None:
            start = problem.better_than_zero(start[constraints.owner] / dual.units.factor)

        def reduce(finding: Finding) -> Finding:
            assert finding.face is not None
            if finding.face.status == "infeasible":
                raise self._conflict(problem, finding.face, options)
            self._require_events(dual, finding.face)
            if finding.face.survivors(dual.block).any():
                return onto_face(finding)
            return finding._replace(problem=replace(finding.problem, objective=_emptied(dual)))

        def read(solution: Solution) -> Fit:
            self._require_events(dual, solution.face)
            return self._read(dual, log_scale, solution)

        return fit_constraints(constraints, problem, options, start, reduce, read)

    def _read(self, dual: Dual, log_scale: float, solution: Solution) -> Fit:
        constraints = self.constraints
        survivors = solution.face.survivors(dual.block)
        log_ratios = log_masses(dual.block, solution.point.beta) - np.log(len(self.rows))
        log_shares = np.full_like(self.log_prior, -np.inf)
        log_shares[self.rows[survivors]] = log_ratios[survivors]
        given = conditional_means(constraints, log_shares)
        # A conditional moment is a ratio of sums, which no scale changes.
        scale = np.where(np.isin(constraints.owner, list(given)), 1, np.exp(log_scale))
        report = replace(
            solution.report,
            achieved=solution.report.achieved * scale,
            residuals=solution.report.residuals * scale,
        )
        plane = plane_of(dual, solution.face)
        exponent = Exponent(solution.coefficients[0], dual.units.shift, 0.0, plane)
        report = report_by_moment(constraints, report, given)
        return Fit(log_shares + log_scale, exponent, report, given)

    def _require_events(self, dual: Dual, face: Face) -> None:
        for moment, (event, _) in self.constraints.events.items():
            if not event[self.rows].any():
                raise never_occurs(self.constraints, moment)
            if not event[self.rows][face.survivors(dual.block)].any():
                assert face.direction is not None
                members = np.union1d(self.constraints.owner[face.direction != 0], [moment])
                raise explain(self.constraints, members.tolist(), None, self._limits, moment)

    def _conflict(self, problem: Problem, face: Face, options: Options) -> InfeasibleError:
        assert face.direction is not None
        owner = self.constraints.owner
        blame = self.constraints.by_moment(np.abs(face.direction) * problem.objective.scales.spread)
        suspects = np.argsort(-blame, kind="stable")[: np.count_nonzero(blame)].tolist()

        def conflicts(members: list[int]) -> bool:
            alone = problem.holding(~np.isin(owner, members))
            found = find_face(alone, None, options.max_iter).face
            return found is not None and found.status == "infeasible"

        members = sorted(minimal_set(suspects, conflicts) or suspects)
        return explain(self.constraints, members, None, self._limits, None)

    def _limits(self, moment: int) -> tuple[float, float]:
        """The least and the greatest value of one moment."""
        if moment in self.constraints.events:
            event, values = self.constraints.events[moment]
            values = values[self.rows][event[self.rows]]
            return values.min(), values.max()
        column = np.array([self.constraints.coordinate(moment)])
        values = products(View(self.matrix, columns=column), np.ones((1, 1)))
        return -np.inf if values.min() < 0 else 0.0, np.inf if values.max() > 0 else 0.0


def _per_unit(part: Evaluated, scale: float) -> Evaluated:
    """The same constraint on masses, and on a dual, that are divided by the scale."""
    if part.event is not None:
        return part
    targets = part.targets.times(1 / scale)
    return replace(part, targets=replace(targets, sigma=part.targets.sigma / scale**0.5))


def _emptied(dual: Dual) -> Dual:
    """The dual where every point has lost its mass. A point with no features stands for them."""
    blank = PerRow(wrap(np.zeros((1, dual.size))))
    return dual.on(InMemory(Block(blank, np.ones(1), offset=np.zeros(1))))
