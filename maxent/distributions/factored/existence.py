"""Decide which cells must be empty, by the cheapest argument that settles it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from maxent.core.existence.examine import Verdict, examine
from maxent.core.existence.face import Face
from maxent.core.minimise import State, descend
from maxent.core.pooled import Pooled
from maxent.core.problem import Point, Problem
from maxent.core.solve import MAX_ITER, TOL
from maxent.distributions.factored import programme
from maxent.distributions.factored.loss import Factored
from maxent.distributions.factored.margins import Implied, chained
from maxent.distributions.factored.programme import Programme, clique_links, overlap_links
from maxent.distributions.factored.redundancy import LEAST_VARIANCE
from maxent.errors import ConvergenceError
from maxent.linalg import EPS, Array, wrap

# An ordinary fit is over by then.
_NEWTON_PATIENCE, _STEP_PATIENCE = 30, 150
# One clique is a list of points, which the test for listed points takes up to this size.
_MOST_LISTED = 60_000_000
# A ray is sought among the eigenvectors of a covariance of up to this many features.
_MOST_PROJECTED = 1200
# Along a ray, a cell that falls by less may only show the ray's own error.
_LEAST_FALL = 1e-5


class NoSolution(Exception):
    def __init__(self, direction: Array) -> None:
        self.direction = direction


@dataclass(frozen=True)
class Narrowed:
    """The loss on the cells that may still have mass, and the ray that emptied the others."""

    whole: Factored
    loss: Factored
    direction: Array | None = None

    def outweighed(self, direction: Array) -> Array:
        """A new ray may rise on cells that were empty already, so add enough of the old one."""
        if self.direction is None:
            return direction
        earlier, possible = self.whole.best_scores(self.direction), self.loss.possible
        fall = earlier[possible].min() - earlier[~possible].max()
        direction = direction / np.abs(direction).max()
        scores = self.whole.best_scores(direction)
        rise = scores.max() - scores[scores > -np.inf].min()
        return direction + self.direction * (2 * rise + 1) / fall

    def along(self, direction: Array, emptied: Array) -> "Narrowed":
        if not (emptied & self.loss.possible).any():
            return self
        direction = self.outweighed(direction)
        loss = self.loss.without(emptied)
        if not loss.possible.any():
            raise NoSolution(direction)
        return Narrowed(self.whole, loss, direction)


def find_face(whole: Factored, start: Array, max_iter: int) -> tuple[Narrowed, Verdict]:
    """The face that holds the answer. Raises NoSolution if there is none."""
    if not whole.features.loose.any():
        problem = Problem(whole, whole.features.penalty, TOL)
        return Narrowed(whole, whole), Verdict(Face(), _sound_start(problem, start))
    narrowed = _at_extremes(Narrowed(whole, whole))
    if not (start.any() or whole.has_cheap_hessian):
        narrowed, start = _by_implied_margins(narrowed, start)
    tried = None
    for step in _by_overlaps, _by_cliques:
        if narrowed is not tried:
            verdict, is_proved = _attempt(narrowed, start, min(max_iter, _STEP_PATIENCE))
            if is_proved:
                return narrowed, verdict
        tried, found = narrowed, step(narrowed)
        if found is None:
            narrowed = _by_runaway(narrowed, verdict.start)
            return narrowed, _last_attempt(narrowed, start, max_iter)
        narrowed = found
    if narrowed is tried:
        return narrowed, replace(verdict, state=None)
    return narrowed, Verdict(Face(idle=narrowed.loss.held()), 0 * start)


def _last_attempt(narrowed: Narrowed, start: Array, max_iter: int) -> Verdict:
    verdict, is_proved = _attempt(narrowed, start, max_iter)
    if not is_proved:
        raise ConvergenceError(
            "Could not decide whether a finite solution exists: the fit does not prove it within "
            f"max_iter={max_iter} steps, and the cliques' tables are too large "
            "for the exact test. A noisy target (sigma=) always has a solution."
        )
    return verdict


def _at_extremes(narrowed: Narrowed) -> Narrowed:
    """A target at its feature's least or greatest value, such as a zero in a table."""
    features, penalty = narrowed.loss.features, narrowed.loss.features.penalty
    lower = features.anchor - penalty.rise / features.factor
    upper = features.anchor + penalty.fall / features.factor
    slack = 8 * EPS * features.scales.offset / features.factor
    for sign, beyond in (1, lower - features.highest), (-1, features.lowest - upper):
        for column in np.flatnonzero(features.loose & (beyond > slack))[:1]:
            raise NoSolution(sign * np.eye(1, features.size, column)[0])
    direction = 1.0 * (lower >= features.highest) - (upper <= features.lowest)
    direction *= features.loose & (features.highest > features.lowest)
    if not direction.any():
        return narrowed
    # Counting the entries that are off their extreme is exact, where adding them up is not.
    extreme = np.where(direction > 0, features.highest, features.lowest) * features.factor
    entries = features.tables.tocoo()
    row, column, at_zero = entries.row, entries.col, (direction != 0) & (extreme == 0)
    is_hit = (direction[column] != 0) & (entries.data == extreme[column])
    misses = np.bincount(row, at_zero[column] * 1.0 - is_hit, entries.shape[0])
    needed = (direction != 0) & ~at_zero
    emptied = features.tree.gather(
        (scope, misses[cut] + needed[features.columns[scope]].sum())
        for scope, cut in features.rows.items()
    )
    return narrowed.along(direction, emptied > 0)


def _by_implied_margins(narrowed: Narrowed, start: Array) -> tuple[Narrowed, Array]:
    """Where the moments determine their margins, those show zeros and give a start."""
    tree = narrowed.whole.tree
    if (implied := Implied.of(narrowed.whole.features, narrowed.whole.aliased)) is None:
        return narrowed, start
    if (zeros := (implied.masses == 0) * 1.0).any():
        narrowed = narrowed.along(-implied.beta(zeros), tree.gather(implied.split(zeros)) > 0)
    logs = chained(tree, implied.split(np.maximum(implied.masses, 0)))
    return narrowed, implied.beta(np.concatenate(logs))


def _attempt(narrowed: Narrowed, start: Array, budget: int) -> tuple[Verdict, bool]:
    """Fit, and try to prove from the fit that no more cells are empty."""
    loss = narrowed.loss
    face = Face(idle=(idle := loss.held()))
    problem = Problem(loss, loss.features.penalty.holding(idle), TOL, "damped")
    for state in descend(problem, _sound_start(problem, start)):
        if state.point.value < loss.floor:
            direction = state.point.beta * loss.features.loose
            if proves_infeasible(loss, direction, loss.best_scores(direction)):
                raise NoSolution(narrowed.outweighed(direction))
            return Verdict(face, 0 * start), False
        is_over = state.iterations >= budget or state.exact_hessians > _NEWTON_PATIENCE
        if is_over or state.point.excess <= 1:
            break
    progress = State(state.point, state.iterations)
    is_proved = state.point.excess < 1e4 and _proves(loss, problem, state.point)
    return Verdict(face, state.point.beta, progress), is_proved


def _sound_start(problem: Problem, start: Array) -> Array:
    """The start, unless 0 is better."""
    start = problem.penalty.clip(start)
    return start * (start.any() and problem.at(0 * start).value > problem.at(start).value)


def _proves(loss: Factored, problem: Problem, point: Point) -> bool:
    """Whether p·(1 + (r − μ)·δ), for the Newton step δ, meets the targets and stays positive."""
    features, beta, spread = loss.features, point.beta, loss.scales.spread
    free = features.loose & problem.penalty.movable & (~problem.penalty.kinked | (beta != 0))
    is_exact = loss.has_cheap_hessian
    model = loss.exact_model(beta) if is_exact else loss.local_model(0 * beta, beta)
    step, beliefs = -model.solve(point.residual, free), loss.beliefs(beta)
    if model.least_variance < LEAST_VARIANCE:
        return False  # cells too faint for the step to see

    def change(step: Array) -> Array:
        return loss.covariance_with(beliefs, step[:, None])[:, 0]

    def operator(function: Callable[[Array], Array]) -> LinearOperator:
        return LinearOperator((loss.size, loss.size), function, dtype=float)

    rounding = 1e-13 * spread + 16 * EPS * (1 + loss.scales.offset) + problem.rounding(beta) / 10
    if not is_exact:
        step = cg(
            operator(lambda v: change(v) * free),
            -point.residual * free,
            step,
            rtol=0,
            atol=rounding.min() / 4,
            maxiter=300,
            M=operator(lambda v: model.solve(v, free)),
        )[0]
    missed = features.penalty.residual(beta, point.gradient + change(step)) * features.loose
    if not (np.abs(missed) <= rounding).all():
        return False
    mean = step @ features.sums(beliefs.marginals)
    return bool(loss.tree.maximise(features.scores(-step) + loss.barrier)[0] + mean < 0.5)


def _by_overlaps(narrowed: Narrowed) -> Narrowed:
    loss = narrowed.loss
    if loss.tree.elimination.cells < max(4 * loss.features.tables.shape[0], 2000):
        return narrowed
    return _by_programme(narrowed, overlap_links(loss)) or narrowed


def _by_cliques(narrowed: Narrowed) -> Narrowed | None:
    """The exact test, or None if the tables are too large for it."""
    loss = narrowed.loss
    is_list = len(loss.tree.cliques) == 1 and loss.size <= 1000
    if is_list and loss.possible.sum() * loss.size <= _MOST_LISTED:
        return _by_listing(narrowed)
    return _by_programme(narrowed, clique_links(loss))


def _by_runaway(narrowed: Narrowed, beta: Array) -> Narrowed:
    """Try as a ray the part of a diverging β that is level on the cells that kept their mass."""
    loss, features = narrowed.loss, narrowed.loss.features
    index = np.flatnonzero(features.loose & ~loss.aliased & (features.equalities | (beta != 0)))
    if loss.size > _MOST_PROJECTED or not len(index):
        return narrowed
    spread, direction = loss.scales.spread[index], np.zeros(loss.size)
    for faint in 1e-7, 1e-10, 1e-13:
        kept = loss.without(loss.beliefs(beta).marginals < faint)
        covariance = kept.even_covariance()[np.ix_(index, index)] / spread / spread[:, None]
        variances, axes = np.linalg.eigh(covariance)
        level = axes[:, variances < LEAST_VARIANCE]
        direction[index] = level @ (beta[index] * spread @ level) / spread
        direction /= max(np.abs(direction).max(), 1e-300)
        scores = loss.best_scores(direction)
        if abs(_excess(loss, direction, scores)) <= _rounding(loss, direction):
            return narrowed.along(direction, scores < scores.max() - _LEAST_FALL)
    return narrowed


def _excess(loss: Factored, direction: Array, scores: Array) -> float:
    """How far the best point scores above what the targets allow."""
    return scores.max() + loss.features.penalty.kink_value(direction)


def _rounding(loss: Factored, direction: Array) -> float:
    return 64 * EPS * np.abs(direction) @ (1 + loss.scales.offset)


def proves_infeasible(loss: Factored, direction: Array, scores: Array) -> bool:
    """Whether every point scores less along the direction than the targets allow."""
    return bool(_excess(loss, direction, scores) < -_rounding(loss, direction))


def _by_programme(narrowed: Narrowed, links: programme.Links) -> Narrowed | None:
    loss, test = narrowed.loss, Programme(narrowed.loss, links)
    if test.entries > programme.MOST_ENTRIES:
        return None
    direction = test.direction()
    scores = loss.best_scores(direction)
    if proves_infeasible(loss, direction, scores):
        return narrowed.along(direction, np.ones(len(scores), bool))
    return narrowed.along(direction, scores < scores.max() - _LEAST_FALL)


def _by_listing(narrowed: Narrowed) -> Narrowed:
    loss, features = narrowed.loss, narrowed.loss.features
    cells, (clique,) = np.flatnonzero(loss.possible), loss.tree.cliques
    rows, tables = np.empty((loss.size, len(cells))), features.tables.tocsr()
    for scope, columns in features.columns.items():
        index = loss.tree.projection(clique.variables, scope).cells()[cells]
        rows[columns] = tables[features.rows[scope]][:, columns].toarray().T[:, index]
    rows -= (features.anchor * features.factor)[:, None]
    listed = Pooled(wrap(rows.T), np.zeros(len(cells)), np.zeros(loss.size), loss.scales)
    penalty = replace(features.penalty, held=~features.loose)
    face = examine(Problem(listed, penalty, TOL), np.zeros(loss.size), MAX_ITER).face
    if face.vanishing is None or face.direction is None:
        return narrowed
    emptied = np.ones(clique.cells, bool)
    emptied[cells] = face.vanishing
    return narrowed.along(face.direction, emptied)
