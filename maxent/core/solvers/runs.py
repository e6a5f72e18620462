"""Solve a run of a lasso's strengths from the solution before it, on one working set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maxent.core.dual import Dual
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.solvers.lockstep import SAFETY, Iterates, converge
from maxent.core.solvers.newton import WORKING_SET
from maxent.core.solvers.proximal import DenseModel, DiagonalModel
from maxent.core.solvers.working import WorkingSet
from maxent.linalg import Array, add_diagonal

# A run has at most so many strengths, over so long a stretch of their logarithm.
_MOST_STACKED = 34
_LONGEST_RUN = 2.35
# On a working set it is shorter, since the set must be foreseen.
_LONGEST_SCREENED_RUN = 1.15
# The Hessian and the signs change fast if there are fewer rows than this for each nonzero
# coefficient, or more coordinates than rows. A run is then at most this long.
_ROWS_PER_COEFFICIENT = 8
_LONGEST_WIDE_RUN = 0.5
# A lone strength that is further off than this is left to `fit`.
LONGEST_STEP = 1.2
# A run's gradients may have this share of the data's entries, or else be for so many strengths.
_STACK_SHARE = 0.3
_FEW_STACKED = 8
# A coordinate is in the working set if its gradient is heading for this share of its slope.
_NEARLY_FREE = 0.99
# A sign is taken as known if the coefficient is heading for more than this share of itself.
_SAFE_SHARE = 0.3
# Strengths nearer than this in their logarithm show no trend.
_NO_SPAN = 1e-3
# The rounds on one dense or diagonal model, and the models and working sets of one run.
_DENSE_ROUNDS = 25
_DIAGONAL_ROUNDS = 100
_MOST_ATTEMPTS = 8
# A run is left to `fit` once more models than this have run out of rounds.
_MOST_FAILURES = 1
# A dense model holds several matrices. Each may have this share of the data's entries, or be small.
_HESSIAN_SHARE = 0.2
_SMALL_HESSIAN = 600**2
# It may take so many times the multiplications of a pass.
_HESSIAN_PASSES = 2000


class Knot(NamedTuple):
    """A solution on the path."""

    strength: float
    beta: Array
    gradient: Array
    """Of the objective alone."""


@dataclass
class _Run:
    """The strengths of a run that are not yet solved."""

    rows: Array
    """Their places in the run."""
    strengths: Array
    """As a column."""
    part: WorkingSet
    iterates: Iterates
    model: DenseModel | DiagonalModel
    centre: Array
    """The β at which the model was taken."""

    def keep(self, is_kept: Array) -> None:
        self.rows = self.rows[is_kept]
        self.strengths = self.strengths[is_kept]
        self.iterates = self.iterates.take(is_kept)


class Runs:
    """Solves runs of strengths, given the problem at one strength."""

    def __init__(self, problem: Problem, strength: float, options: Options) -> None:
        assert isinstance(problem.objective, Dual)
        penalty = problem.penalty
        self._problem = problem
        self._dual = problem.objective
        self._max_iter = options.max_iter
        self._slope = penalty.rise / strength
        self._ridge = penalty.ridge * penalty.kinked / strength
        # It picks one of many equal answers, and would only slow the steps: see `_spread_out`.
        self._gauge_ridge = penalty.ridge * ~penalty.kinked
        self._gauged = np.flatnonzero(self._gauge_ridge * penalty.movable)
        self._movable = penalty.movable
        self._entries = self._dual.cost.rows * self._dual.cost.entries
        self._whole: WorkingSet | None = None
        if self._dual.size <= min(WORKING_SET, len(self._dual.block)):
            self._whole = WorkingSet(self._dual, np.flatnonzero(self._movable), _MOST_STACKED)

    def length(self, last: Knot, strengths: Array) -> int:
        """How many of the next strengths make a run. None do, if the first is far off."""
        rows = len(self._dual.block)
        lengths = np.log(last.strength / strengths[:_MOST_STACKED])
        if lengths[0] > LONGEST_STEP:
            return 0
        nonzero = int(np.count_nonzero(last.beta))
        is_wide = max(_ROWS_PER_COEFFICIENT * nonzero, self._dual.size) > rows
        longest = _LONGEST_RUN if self._whole else _LONGEST_SCREENED_RUN
        longest = _LONGEST_WIDE_RUN if is_wide else longest
        room = max(_STACK_SHARE * self._entries / self._dual.size, _FEW_STACKED)
        return int(np.clip(np.count_nonzero(lengths <= longest), 1, room))

    def solve(self, knots: list[Knot], strengths: Array) -> list[Knot | None]:
        """The solution at each strength, or None where it did not pass the final check."""
        last = knots[-1]
        column = strengths[:, None]
        span = np.log(knots[0].strength / last.strength)
        # How far each strength lies ahead, as a multiple of the stretch that the knots cover.
        ahead = np.log(last.strength / column) / span if span > _NO_SPAN else 0 * column
        part = self._whole or WorkingSet(
            self._dual, self._likely(knots, strengths[-1], ahead[-1, 0]), len(strengths)
        )
        start = last.beta[part.index]
        guesses = start + ahead * (start - knots[0].beta[part.index])
        guesses *= (guesses * start > 0) | (self._slope[part.index] == 0)
        iterates = self._iterates(part.index, column, start, last.gradient[part.index])
        centre = guesses[len(guesses) // 2]
        model = self._model(part, iterates, centre, np.vstack([start, guesses[-1]]))
        # A dense model's own first step is a better guess than a straight line.
        if isinstance(model, DiagonalModel):
            iterates = iterates.at(part, guesses)
        return self._finish(_Run(np.arange(len(column)), column, part, iterates, model, centre))

    def _likely(self, knots: list[Knot], strength: float, ahead: float) -> Array:
        """The coordinates that are nonzero, or that may be by this strength."""
        last = knots[-1]
        pull = last.gradient / last.strength
        trend = pull - knots[0].gradient / knots[0].strength
        if not ahead:
            trend = pull * (last.strength / strength - 1)
        urge = np.abs(pull + (ahead or 1) * trend) / self._slope
        is_in = (last.beta != 0) | (self._slope == 0)
        # The next to enter, so that the set always has a column beside any intercept.
        is_in[np.where(self._movable & ~is_in, urge, -1).argmax()] = True
        return self._joined(np.flatnonzero(is_in & self._movable), urge * ~is_in)

    def _joined(self, index: Array, urge: Array) -> Array:
        """Add the coordinates whose gradients are the greatest shares of their slopes."""
        urgent = np.flatnonzero((urge > _NEARLY_FREE) & self._movable)
        room = max(len(index), WORKING_SET)
        if len(urgent) > room:
            urgent = np.sort(urgent[np.argpartition(-urge[urgent], room)[:room]])
        return np.concatenate([index, urgent])

    def _iterates(self, index: Array, column: Array, betas: Array, gradients: Array) -> Iterates:
        ridges = column * self._ridge[index]
        betas = betas + np.zeros_like(ridges)
        return Iterates(betas, gradients + ridges * betas, column * self._slope[index], ridges)

    def _can_be_dense(self, part: WorkingSet) -> bool:
        entries = len(part.index) ** 2
        room = max(_HESSIAN_SHARE * self._entries, _SMALL_HESSIAN)
        pass_cost = part.block.features.matrix.row_entries * part.width
        return entries <= min(room, _HESSIAN_PASSES * pass_cost)

    def _model(
        self, part: WorkingSet, iterates: Iterates, centre: Array, ends: Array
    ) -> DenseModel | DiagonalModel:
        """The model at `centre`, for β that run from the first of `ends` to the last."""
        ridge = iterates.ridges[len(iterates.ridges) // 2]
        if not self._can_be_dense(part):
            intercepts = np.flatnonzero((part.places == 0) & self._dual.units.has_intercept)
            return DiagonalModel(part.power_sums(centre), ridge, part.classes, intercepts)
        hessian = add_diagonal(part.hessian_rows(centre), ridge + self._gauge_ridge[part.index])
        is_smooth = self._slope[part.index] == 0
        is_known = is_smooth | (ends[0] * ends[-1] > _SAFE_SHARE * ends[0] ** 2)
        return DenseModel(hessian, is_known, np.sign(ends[0]) * ~is_smooth)

    def _finish(self, run: _Run) -> list[Knot | None]:
        """Converge on the working set, and add to it until no other coordinate misses."""
        knots: list[Knot | None] = [None] * len(run.rows)
        failures = 0
        for _ in range(_MOST_ATTEMPTS):
            rounds = _DENSE_ROUNDS if isinstance(run.model, DenseModel) else _DIAGONAL_ROUNDS
            rounds = min(rounds, self._max_iter // _MOST_ATTEMPTS)
            is_converged = converge(self._problem, run.part, run.model, run.iterates, rounds)
            gradients = self._whole_gradients(run.part, run.iterates)
            is_met, urge = self._outside(run.part, gradients, run.strengths)
            is_done = is_converged & is_met
            for row in np.flatnonzero(is_done).tolist():
                beta = self._spread_out(run.part.index, run.iterates.betas[row])
                knots[run.rows[row]] = Knot(run.strengths[row, 0], beta, gradients[row])
            failures += not is_converged.all()
            if is_done.all() or failures > _MOST_FAILURES or not np.isfinite(gradients).all():
                break
            run.keep(~is_done)
            size = len(run.part.index)
            if not is_met.all():
                self._widen(run, urge, gradients[~is_done])
            self._remodel(run, size, is_stale=not is_converged.all())
        return knots

    def _widen(self, run: _Run, urge: Array, gradients: Array) -> None:
        index = self._joined(run.part.index, urge)
        added = len(index) - len(run.part.index)
        betas = np.pad(run.iterates.betas, [(0, 0), (0, added)])
        run.part = WorkingSet(self._dual, index, len(betas))
        run.centre = np.pad(run.centre, (0, added))
        run.iterates = self._iterates(index, run.strengths, betas, gradients[:, index])

    def _remodel(self, run: _Run, size: int, is_stale: bool) -> None:
        """Extend a dense model of so many coordinates to the working set, or take a new one."""
        middle = len(run.rows) // 2
        if is_stale or not (isinstance(run.model, DenseModel) and self._can_be_dense(run.part)):
            run.centre = run.iterates.betas[middle].copy()
            run.model = self._model(run.part, run.iterates, run.centre, run.iterates.betas)
            return
        rows = run.part.hessian_rows(run.centre, size)
        rows[:, size:] += np.diag(run.iterates.ridges[middle, size:])
        run.model.extend(rows)

    def _spread_out(self, index: Array, values: Array) -> Array:
        """The whole β, with an unpenalised column's classes moved so that the first is at 0."""
        beta = np.zeros(self._dual.size)
        beta[index] = values
        if len(self._gauged):
            table = beta.reshape(self._dual.units.width, -1)
            table[:, self._gauged] -= table[0, self._gauged]
        return beta

    def _whole_gradients(self, part: WorkingSet, iterates: Iterates) -> Array:
        if part is not self._whole:
            return part.whole_gradients(iterates.betas)
        gradients = np.zeros((len(iterates.betas), self._dual.size))
        gradients[:, part.index] = iterates.gradients - iterates.ridges * iterates.betas
        return gradients

    def _outside(self, part: WorkingSet, gradients: Array, column: Array) -> tuple[Array, Array]:
        """Which strengths pass the final check off the working set, and each coordinate's urge."""
        if part is self._whole:
            return np.ones(len(column), bool), np.zeros(self._dual.size)
        shares = np.abs(gradients)
        shares *= 1 / column
        urge = np.where(self._movable, shares.max(axis=0) / self._slope, 0.0)
        urge[part.index] = 0
        near = np.flatnonzero(~(urge <= 1))
        residuals = np.abs(gradients[:, near]) - column * self._slope[near]
        is_met = (residuals <= self._problem.tolerance[near] / SAFETY).all(axis=1)
        return np.asarray(is_met), urge
