"""Follow a classifier's lasso or elastic net through runs of strengths that are solved together.

A run starts from the solution before it, and shares one working set and one Hessian. Each of its
strengths must pass the final check, in double precision and on every coordinate. `fit` takes any
that does not. It also takes the first, and so decides existence for all: that depends on which
coordinates have a penalty, and not on how much.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maxent.core.cumulants import Bernoulli, Softmax
from maxent.core.dual import Dual
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.solution import Solution
from maxent.core.solvers.lockstep import SAFETY, Iterates, converge
from maxent.core.solvers.newton import WORKING_SET
from maxent.core.solvers.proximal import DenseModel, DiagonalModel
from maxent.core.solvers.working import WorkingSet
from maxent.linalg import Array, add_diagonal, column_sums

# Coefficients are near enough linear in the log of the strength over steps up to this long.
_LONGEST_EXTRAPOLATED = 0.5
# Sparse columns that could ever be nonzero are copied, if they are under this share of them all.
_SCREENED_SHARE = 0.5
# A run has at most so many strengths, over so long a stretch of their logarithm.
_MOST_STACKED = 34
_LONGEST_RUN = 2.35
# On a working set it is shorter, since the set must be foreseen.
_LONGEST_SCREENED_RUN = 1.15
# The Hessian and the signs change fast if there are fewer rows than this for each nonzero
# coefficient, or more coordinates than rows. A run is then at most this long.
_ROWS_PER_COEFFICIENT = 8
_LONGEST_WIDE_RUN = 0.6
# A lone strength that is further off than this is left to `fit`.
_LONGEST_STEP = 1.2
# A run's gradients may have this share of the data's entries, or else be for so many strengths.
_STACK_SHARE = 0.3
_FEW_STACKED = 8
# A coordinate is in the working set if its gradient is heading for this share of its slope.
_NEARLY_FREE = 0.95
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


def follow_path(
    problem_at: Callable[[float], Problem], strengths: Array, options: Options
) -> Iterator[Array]:
    """β at each of some falling strengths. Call this inside `parallel`.

    The problems must differ only in that the ridge and the lasso of each penalised coordinate are
    proportional to the strength. Any other ridge must be a gauge, on the first of several classes.
    """
    problem = problem_at(strengths[0])
    first = fit(problem, options, problem.penalty.clip(problem.objective.start()))
    yield first.point.beta
    knot = _knot(strengths[0], first)
    if not _can_stack(first, options):
        yield from _follow(problem_at, strengths, options, knot, None)
        return
    screened = _screened(first.problem, strengths[-1] / strengths[0])
    if screened is None:
        runs = _Runs(first.problem, strengths[0], options)
        yield from _follow(problem_at, strengths, options, knot, runs)
        return
    part, index = screened

    def part_at(strength: float) -> Problem:
        return replace(part, penalty=problem_at(strength).penalty.take(index))

    knot = Knot(knot.strength, knot.beta[index], knot.gradient[index])
    for values in _follow(part_at, strengths, options, knot, _Runs(part, strengths[0], options)):
        beta = np.zeros(problem.objective.size)
        beta[index] = values
        yield beta


def _screened(problem: Problem, weakest: float) -> tuple[Problem, Array] | None:
    """Without the rare columns that stay at 0 even with this share of the lasso, if most do.

    No row misses its outcome by more than 1, so no gradient exceeds its column's Σ weight·|x|.
    """
    dual = problem.objective
    assert isinstance(dual, Dual)
    matrix = dual.block.features.matrix
    if not matrix.is_sparse:
        return None
    ceilings = dual.units.tiled(column_sums(matrix, dual.block.weights, np.abs))
    wanted = ceilings > weakest * problem.penalty.rise
    return problem.restricted(wanted) if 0 < wanted.mean() < _SCREENED_SHARE else None


def _follow(
    problem_at: Callable[[float], Problem],
    strengths: Array,
    options: Options,
    first: Knot,
    runs: "_Runs | None",
) -> Iterator[Array]:
    """β at every strength after the first."""
    knots = [first]
    done = 1
    pause = 0
    resumption = 0
    while done < len(strengths):
        count = runs.length(knots[-1], strengths[done:]) if runs and done >= resumption else 0
        ahead = strengths[done : done + max(count, 1)]
        found = runs.solve(knots, ahead) if runs and count else [None]
        for strength, knot in zip(ahead.tolist(), found, strict=True):
            if knot is None:
                problem = problem_at(strength)
                knot = _knot(strength, fit(problem, options, _start(problem, knots, strength)))
            knots = [*knots[-2:], knot]
            yield knot.beta
        done += len(ahead)
        if count and any(knot is None for knot in found):
            # Far outliers can defeat every run, so ever fewer are tried.
            pause = 2 * pause + count
            resumption = done + pause - count


def _knot(strength: float, solution: Solution) -> Knot:
    point = solution.point
    return Knot(
        strength, point.beta, point.gradient - solution.problem.penalty.shrinkage(point.beta)
    )


def _start(problem: Problem, knots: list[Knot], strength: float) -> Array:
    """The last solution, carried on in a straight line if the steps are short."""
    start = problem.penalty.clip(knots[-1].beta)
    if len(knots) < 2:
        return start
    before, last = knots[-2:]
    lengths = np.log([before.strength / last.strength, last.strength / strength])
    if not 0 < lengths.min() <= lengths.max() <= _LONGEST_EXTRAPOLATED:
        return start
    step = (last.beta - before.beta) * (lengths[1] / lengths[0])
    return problem.penalty.stopped(start, step * ~problem.penalty.at_kink(start))


def _can_stack(first: Solution, options: Options) -> bool:
    """Whether it is a plain lasso of a classifier in memory, with nothing for a face to say."""
    dual = first.problem.objective
    penalty = first.problem.penalty
    face = first.face
    if not (isinstance(dual, Dual) and dual.is_in_memory and options.solver == "newton"):
        return False
    contrast = dual.units.contrast
    is_logit = type(dual.cumulant) is Bernoulli
    is_by_class = contrast is not None and np.array_equal(contrast, np.eye(len(contrast)))
    extras = penalty.box, penalty.centre, penalty.coupling, dual.target, face.idle, face.pinned
    return (
        (is_logit or (isinstance(dual.cumulant, Softmax) and is_by_class))
        and all(extra is None for extra in extras)
        and not (face.is_delicate or penalty.is_smooth)
        and np.array_equal(penalty.rise, penalty.fall)
        and bool(np.isfinite(penalty.rise).all())
    )


class _Runs:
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
        if lengths[0] > _LONGEST_STEP:
            return 0
        is_wide = max(_ROWS_PER_COEFFICIENT * np.count_nonzero(last.beta), self._dual.size) > rows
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
        return self._finish(part, model, iterates, column, centre)

    def _likely(self, knots: list[Knot], strength: float, ahead: float) -> Array:
        """The coordinates that are nonzero, or that may be by this strength."""
        last = knots[-1]
        pull = last.gradient / last.strength
        trend = pull - knots[0].gradient / knots[0].strength
        if not ahead:
            trend = pull * (last.strength / strength - 1)
        urge = np.abs(pull + (ahead or 1) * trend) / self._slope
        is_in = (last.beta != 0) | (self._slope == 0)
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

    def _finish(
        self,
        part: WorkingSet,
        model: DenseModel | DiagonalModel,
        iterates: Iterates,
        column: Array,
        centre: Array,
    ) -> list[Knot | None]:
        """Converge on the working set, and add to it until no other coordinate misses."""
        knots: list[Knot | None] = [None] * len(column)
        rows = np.arange(len(column))
        failures = 0
        for _ in range(_MOST_ATTEMPTS):
            rounds = _DENSE_ROUNDS if isinstance(model, DenseModel) else _DIAGONAL_ROUNDS
            rounds = min(rounds, self._max_iter // _MOST_ATTEMPTS)
            is_converged = converge(self._problem, part, model, iterates, rounds)
            gradients = self._whole_gradients(part, iterates)
            is_met, urge = self._outside(part, gradients, column)
            is_done = is_converged & is_met
            for row in np.flatnonzero(is_done).tolist():
                beta = self._spread_out(part.index, iterates.betas[row])
                knots[rows[row]] = Knot(column[row, 0], beta, gradients[row])
            failures += not is_converged.all()
            if is_done.all() or failures > _MOST_FAILURES or not np.isfinite(gradients).all():
                break
            rows = rows[~is_done]
            column = column[~is_done]
            iterates = iterates.take(~is_done)
            size = len(part.index)
            if not is_met.all():
                part = WorkingSet(self._dual, self._joined(part.index, urge), len(rows))
                added = len(part.index) - size
                betas = np.pad(iterates.betas, [(0, 0), (0, added)])
                centre = np.pad(centre, (0, added))
                iterates = self._iterates(
                    part.index, column, betas, gradients[~is_done][:, part.index]
                )
            if not (
                is_converged.all() and isinstance(model, DenseModel) and self._can_be_dense(part)
            ):
                centre = iterates.betas[len(rows) // 2].copy()
                model = self._model(part, iterates, centre, iterates.betas)
            elif len(part.index) > size:
                new_rows = part.hessian_rows(centre, size)
                new_rows[:, size:] += np.diag(iterates.ridges[len(rows) // 2, size:])
                model.extend(new_rows)
        return knots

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
        return (residuals <= self._problem.tolerance[near] / SAFETY).all(axis=1), urge
