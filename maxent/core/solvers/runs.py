"""Solve a run of a lasso's strengths from the solution before it, on one working set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maxent.core.dual import Dual
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.solvers.extrapolation import PREDICTOR_POINTS, extrapolated
from maxent.core.solvers.lockstep import SAFETY, Iterates, converge
from maxent.core.solvers.newton import WORKING_SET
from maxent.core.solvers.preconditioners import DENSE_LIMIT
from maxent.core.solvers.proximal import DenseModel, DiagonalModel
from maxent.core.solvers.working import Candidates, WorkingSet
from maxent.linalg import Array

# A run has at most so many strengths, over so long a stretch of their logarithm.
_MOST_STACKED = 34
_USUALLY_STACKED = 20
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
# With rows to spare, a larger set costs less than a second attempt.
_NEARLY_FREE = 0.99
_NEARLY_FREE_TALL = 0.8
# A sign is taken as known if the coefficient is heading for more than this share of itself.
_SAFE_SHARE = 0.3
# Strengths nearer than this in their logarithm show no trend.
_NO_SPAN = 1e-3
# In a run of at least so many strengths, a few go first to measure the error of the model.
_LEAST_SCOUTED = 12
_SCOUTS = 3
# The rounds on one dense or diagonal model, and the models and working sets of one run.
_DENSE_ROUNDS = 25
_DIAGONAL_ROUNDS = 100
_MOST_ATTEMPTS = 8
# A run is left to `fit` once more models than this have run out of rounds.
_MOST_FAILURES = 1
# A dense model holds several matrices. Each may have this share of the data's entries, or be small.
_HESSIAN_SHARE = 0.6
_SMALL_HESSIAN = 600**2
# It may take so many times the multiplications of a pass.
_HESSIAN_PASSES = 2000
# A multiplication in a sparse pass costs as much as so many dense ones.
_SPARSE_COST = 10


class Knot(NamedTuple):
    """A solution on the path."""

    strength: float
    beta: Array
    gradient: Array
    """Of the objective alone."""


class Stretch(NamedTuple):
    """β at some strengths in turn, on the only columns where it may be nonzero."""

    columns: Array
    """They ascend, and include any intercept."""
    tables: Array
    """Laid out (strengths, rows of β, columns)."""

    def beta(self, row: int, size: int) -> Array:
        """One of them, on all of so many coordinates."""
        beta = np.zeros(size)
        beta.reshape(self.tables.shape[1], -1)[:, self.columns] = self.tables[row]
        return beta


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
    """Solves runs of some falling strengths, given the problem at the first."""

    def __init__(self, problem: Problem, strengths: Array, options: Options) -> None:
        assert isinstance(problem.objective, Dual)
        self._problem = problem
        self._dual = dual = problem.objective
        self._max_iter = options.max_iter
        least_slopes = problem.penalty.rise * (strengths[-1] / strengths[0])
        self._candidates = Candidates.of(dual, least_slopes, _USUALLY_STACKED)
        coordinates = self._candidates.coordinates
        self._size = len(coordinates)
        penalty = problem.penalty.take(coordinates)
        self._tolerance = problem.tolerance[coordinates]
        self._slope = penalty.rise / strengths[0]
        self._ridge = penalty.ridge * penalty.kinked / strengths[0]
        # It picks one of many equal answers, and would only slow the steps: see `_stretch`.
        self._gauge_ridge = penalty.ridge * ~penalty.kinked
        self._gauged = coordinates[self._gauge_ridge * penalty.movable > 0]
        self._movable = penalty.movable
        self._entries = dual.cost.rows * dual.cost.entries
        self._has_diagonal_failed = False
        self._whole: WorkingSet | None = None
        if self._size <= min(WORKING_SET, len(dual.block)):
            self._whole = WorkingSet(self._candidates, np.flatnonzero(self._movable))

    def length(self, last: Knot, strengths: Array) -> int:
        """How many of the next strengths make a run. None do, if the first is far off."""
        lengths = np.log(last.strength / strengths[:_MOST_STACKED])
        if lengths[0] > LONGEST_STEP:
            return 0
        longest = _LONGEST_RUN if self._whole else _LONGEST_SCREENED_RUN
        longest = _LONGEST_WIDE_RUN if self._is_wide(last.beta) else longest
        room = max(_STACK_SHARE * self._entries / self._size, _FEW_STACKED)
        return int(np.clip(np.count_nonzero(lengths <= longest), 1, room))

    def _is_wide(self, beta: Array) -> bool:
        nonzero = int(np.count_nonzero(beta))
        return max(_ROWS_PER_COEFFICIENT * nonzero, self._size) > len(self._dual.block)

    def solve(self, knots: list[Knot], strengths: Array) -> tuple[Stretch, list[Knot]]:
        """The solutions up to the first that did not pass the final check, and the last few."""
        coordinates = self._candidates.coordinates
        before, last = (
            Knot(strength, beta[coordinates], gradient[coordinates])
            for strength, beta, gradient in (knots[0], knots[-1])
        )
        column = strengths[:, None]
        has_trend = np.log(before.strength / last.strength) > _NO_SPAN
        ends = [before, last] if has_trend else [last]
        part = self._whole or WorkingSet(self._candidates, self._likely(ends, strengths[-1]))
        start = last.beta[part.index]
        known = [knot.strength for knot in ends]
        guesses = extrapolated(known, [knot.beta[part.index] for knot in ends], strengths)
        guesses *= (guesses * start > 0) | (self._slope[part.index] == 0)
        iterates = self._iterates(part, column, start, last.gradient[part.index])
        centre = guesses[len(guesses) // 2]
        model = self._model(part, iterates, centre, np.vstack([start, guesses[-1]]))
        # A dense model's own first step is a better guess than a straight line.
        if isinstance(model, DiagonalModel):
            iterates = iterates.at(part, guesses)
        elif len(column) >= _LEAST_SCOUTED and not self._is_wide(start):
            iterates = _scouted(part, model, iterates, last.strength, strengths)
        run = _Run(np.arange(len(column)), column, part, iterates, model, centre)
        del part, model
        betas, gradients = self._finish(run)
        stretch = self._stretch(run.part, betas)
        latest = []
        for row in range(len(betas))[-PREDICTOR_POINTS:]:
            gradient = np.zeros(self._dual.size)
            gradient[coordinates] = gradients[row]
            latest.append(Knot(strengths[row], stretch.beta(row, self._dual.size), gradient))
        return stretch, latest

    def _likely(self, ends: list[Knot], strength: float) -> Array:
        """The coordinates that are nonzero, or that may be by this strength."""
        last = ends[-1]
        pull = last.gradient / strength
        if len(ends) > 1:
            pulls = [knot.gradient / knot.strength for knot in ends]
            pull = extrapolated([knot.strength for knot in ends], pulls, strength)
        urge = np.abs(pull) / self._slope
        is_in = (last.beta != 0) | (self._slope == 0)
        # The next to enter, so that the set always has a column beside any intercept.
        is_in[np.where(self._movable & ~is_in, urge, -1).argmax()] = True
        index = np.flatnonzero(is_in & self._movable)
        least = _NEARLY_FREE if self._is_wide(last.beta) else _NEARLY_FREE_TALL
        return np.sort(self._joined(index, urge * ~is_in, least))

    def _joined(self, index: Array, urge: Array, least: float) -> Array:
        """Add the coordinates whose gradients are the greatest shares of their slopes."""
        urgent = np.flatnonzero((urge > least) & self._movable)
        room = max(len(index), WORKING_SET)
        if len(urgent) > room:
            urgent = np.sort(urgent[np.argpartition(-urge[urgent], room)[:room]])
        return np.concatenate([index, urgent])

    def _iterates(
        self, part: WorkingSet, column: Array, betas: Array, gradients: Array
    ) -> Iterates:
        ridges = column * self._ridge[part.index]
        betas = betas + np.zeros_like(ridges)
        sums = np.full((len(column), part.width * len(part.columns)), np.nan)
        slopes = column * self._slope[part.index]
        return Iterates(betas, gradients + ridges * betas, slopes, ridges, sums)

    def _can_be_dense(self, part: WorkingSet) -> bool:
        if self._has_diagonal_failed:
            # Otherwise `fit` would take each strength, with a whole Hessian of its own.
            return len(part.index) <= DENSE_LIMIT
        entries = len(part.index) ** 2
        room = max(_HESSIAN_SHARE * self._entries, _SMALL_HESSIAN)
        pass_cost = part.row_entries * part.width * (_SPARSE_COST if part.is_sparse else 1)
        return entries <= min(room, _HESSIAN_PASSES * pass_cost)

    def _model(
        self, part: WorkingSet, iterates: Iterates, centre: Array, ends: Array
    ) -> DenseModel | DiagonalModel:
        """The model at `centre`, for β that run from the first of `ends` to the last."""
        ridge = iterates.ridges[len(iterates.ridges) // 2]
        if not self._can_be_dense(part):
            intercepts = np.flatnonzero((part.places == 0) & self._dual.units.has_intercept)
            return DiagonalModel(part.power_sums(centre), ridge, part.classes, intercepts)
        hessian = part.hessian_rows(centre, ridge + self._gauge_ridge[part.index])
        is_smooth = self._slope[part.index] == 0
        is_known = is_smooth | (ends[0] * ends[-1] > _SAFE_SHARE * ends[0] ** 2)
        return DenseModel(hessian, is_known, np.sign(ends[0]) * ~is_smooth)

    def _finish(self, run: _Run) -> tuple[Array, dict[int, Array]]:
        """Converge on the working set, and add to it until no other coordinate misses.

        Returns β on the final set, up to the first strength that failed, and the gradients.
        """
        solved = np.zeros_like(run.iterates.betas)
        whole: dict[int, Array] = {}
        failures = 0
        for _ in range(_MOST_ATTEMPTS):
            rounds = _DENSE_ROUNDS if isinstance(run.model, DenseModel) else _DIAGONAL_ROUNDS
            rounds = min(rounds, self._max_iter // _MOST_ATTEMPTS)
            is_converged = converge(self._problem, run.part, run.model, run.iterates, rounds)
            if not is_converged.all():
                # A rough gradient may be what stopped a row from taking any step.
                run.iterates = run.iterates.at(run.part, run.iterates.betas)
            gradients, is_met, urge = self._checked(run)
            is_done = is_converged & is_met
            solved[run.rows] = run.iterates.betas
            whole.update(zip(run.rows.tolist(), gradients, strict=True))
            if isinstance(run.model, DiagonalModel) and not self._has_diagonal_failed:
                self._has_diagonal_failed = not is_converged.all()
            else:
                failures += not is_converged.all()
            run.keep(~is_done)
            if is_done.all() or failures > _MOST_FAILURES or not np.isfinite(gradients).all():
                break
            size = len(run.part.index)
            if not is_met.all():
                self._widen(run, urge, gradients[~is_done])
                solved = _padded(solved, len(run.part.index))
            self._remodel(run, size, is_stale=not is_converged.all())
        return solved[: run.rows.min(initial=len(solved))], whole

    def _widen(self, run: _Run, urge: Array, gradients: Array) -> None:
        index = self._joined(run.part.index, urge, _NEARLY_FREE)
        betas = _padded(run.iterates.betas, len(index))
        del run.part  # so that two copies of the columns are not held at once
        run.part = WorkingSet(self._candidates, index)
        run.centre = _padded(run.centre, len(index))
        known = run.iterates.gradients
        run.iterates = self._iterates(run.part, run.strengths, betas, gradients[:, index])
        run.iterates.gradients[:, : known.shape[1]] = known

    def _remodel(self, run: _Run, size: int, is_stale: bool) -> None:
        """Extend a dense model of so many coordinates to the working set, or take a new one."""
        middle = len(run.rows) // 2
        if is_stale or not (isinstance(run.model, DenseModel) and self._can_be_dense(run.part)):
            run.centre = run.iterates.betas[middle].copy()
            run.model = self._model(run.part, run.iterates, run.centre, run.iterates.betas)
            return
        run.model.extend(run.part.hessian_rows(run.centre, run.iterates.ridges[middle], size))

    def _stretch(self, part: WorkingSet, betas: Array) -> Stretch:
        """An unpenalised column's classes are moved so that the first is at 0."""
        tables = part.tables(betas)
        gauged = np.searchsorted(part.columns, self._gauged)
        tables[:, :, gauged] -= tables[:, :1, gauged]
        return Stretch(part.columns, tables)

    def _checked(self, run: _Run) -> tuple[Array, Array, Array]:
        """The final check off the working set.

        Returns every gradient, which strengths pass, and each coordinate's urge to enter.
        """
        part, iterates, column = run.part, run.iterates, run.strengths
        gradients, errors = iterates.sums, np.zeros(self._size)
        if gradients.shape[1] < self._size:
            gradients, errors = part.whole_gradients(iterates.betas)
        if part is self._whole:
            return gradients, np.ones(len(column), bool), np.zeros(self._size)
        shares = np.abs(gradients)
        shares *= (column[-1] / column).astype(shares.dtype)
        urge = np.where(
            self._movable, (shares.max(axis=0) + errors) / (column[-1] * self._slope), 0
        )
        urge[part.index] = 0
        near = np.flatnonzero(~(urge <= _NEARLY_FREE))
        residuals = np.abs(gradients[:, near]) + errors[near] - column * self._slope[near]
        is_met = (residuals <= self._tolerance[near] / SAFETY).all(axis=1)
        return gradients, np.asarray(is_met), urge


def _scouted(
    part: WorkingSet, model: DenseModel, start: Iterates, origin: float, strengths: Array
) -> Iterates:
    """A first step that allows for the model's error, which a few strengths measure for all."""
    rows = (len(strengths) * np.arange(1, _SCOUTS + 1)) // _SCOUTS - 1
    known = [origin, *strengths[rows].tolist()]
    if -np.diff(np.log(known)).max() < _NO_SPAN:
        return start
    scouts = start.take(rows)
    found = model.minimisers(scouts.betas, scouts.gradients, scouts.slopes)
    expected = scouts.gradients + model.changes(found - scouts.betas)
    errors = scouts.at(part, found).gradients - expected
    errors = extrapolated(known, [0 * errors[0], *errors], strengths)
    return start.at(part, model.minimisers(start.betas, start.gradients + errors, start.slopes))


def _padded(values: Array, size: int) -> Array:
    """With zeros at the end of the last axis."""
    padded = np.zeros((*values.shape[:-1], size))
    padded[..., : values.shape[-1]] = values
    return padded
