"""Decide which cells must be empty, by the cheapest argument that settles it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from maxent.core.block import Block
from maxent.core.cumulants import LogSumExp
from maxent.core.existence.exact import PROVING_CHANGE
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Finding, Oracle
from maxent.core.features import PerRow
from maxent.core.fit import find_face
from maxent.core.options import MAX_ITER, TOL
from maxent.core.pooled import Pooled
from maxent.core.problem import Point, Problem
from maxent.core.solvers.newton import State
from maxent.distributions.factored import programme
from maxent.distributions.factored.dual import Factored
from maxent.distributions.factored.margins import Implied, chained
from maxent.distributions.factored.programme import Programme, clique_links, overlap_links
from maxent.errors import ConvergenceError
from maxent.history import record
from maxent.linalg import EPS, TINY, Array, InMemory, wrap
from maxent.linalg.factor import LEAST_VARIANCE

# The exact tests are dear, so a fit gets this many times the ordinary steps to make them needless.
_PATIENCE = 2.5
# A fit can prove something once its residuals are within this multiple of their tolerance.
_NEARLY_MET = 1e4
# One clique is a list of points, which the test for listed points takes up to this size.
_MOST_LISTED = 60_000_000
# A ray is sought among the eigenvectors of a covariance of up to this many features.
_MOST_PROJECTED = 1200
# Along a ray, a cell that falls by less may only show the ray's own error.
_LEAST_FALL = 1e-5
# Cells below each of these masses in turn are taken for those that a ray empties.
_FAINT_MASSES = 1e-7, 1e-10, 1e-13
_MOST_LISTED_FEATURES = 1000
# The test on overlaps pays only if the cliques have so many more cells, and so many in all.
_CELLS_PER_TABLE_CELL = 4
_FEW_CELLS = 2000
# The rounding of a target, of a mean and of a score, for each unit of the features' offsets.
_TARGET_ROUNDING = 8 * EPS
_MEAN_ROUNDING = 16 * EPS
_SCORE_ROUNDING = 64 * EPS
# The step of a proof must meet the targets to this share of a spread, and of a score's rounding.
_PROOF_TOL = 1e-13
_PROOF_SHARE = 0.1
_CG_STEPS = 300


class NoSolution(Exception):
    def __init__(self, direction: Array) -> None:
        self.direction = direction


@dataclass(frozen=True)
class Narrowed:
    """The dual on the cells that may still have mass, and the ray that emptied the others."""

    whole: Factored
    dual: Factored
    direction: Array | None = None

    def outweighed(self, direction: Array) -> Array:
        """A new ray may rise on cells that were empty already, so add enough of the old one."""
        if self.direction is None:
            return direction
        earlier = self.whole.best_scores(self.direction)
        possible = self.dual.possible
        fall = earlier[possible].min() - earlier[~possible].max()
        direction = direction / np.abs(direction).max()
        scores = self.whole.best_scores(direction)
        rise = scores.max() - scores[scores > -np.inf].min()
        return direction + self.direction * (2 * rise + 1) / fall

    def along(self, direction: Array, emptied: Array) -> "Narrowed":
        if not (emptied & self.dual.possible).any():
            return self
        direction = self.outweighed(direction)
        dual = self.dual.without(emptied)
        if not dual.possible.any():
            raise NoSolution(direction)
        return Narrowed(self.whole, dual, direction)


class TreeOracle(Oracle):
    """A fit may prove that no more cells are empty. Each time it does not, a dearer test runs."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        assert isinstance(problem.objective, Factored)
        self._narrowed = Narrowed(problem.objective, problem.objective)
        self._tests = [_by_overlaps, _by_cliques]

    def presolve(self, start: Array | None) -> Finding:
        whole = self._narrowed.whole
        self._start = np.zeros(whole.size) if start is None else start
        if not whole.features.loose.any():
            return self._decided(_sound_start(self.problem, self._start), None)
        try:
            self._narrowed = _at_extremes(self._narrowed)
            if not (self._start.any() or whole.has_cheap_hessian):
                self._narrowed, self._start = _by_implied_margins(self._narrowed, self._start)
        except NoSolution as proof:
            return self._infeasible(proof.direction)
        return self._trial(_PATIENCE)

    def certify(self, state: State) -> Finding:
        dual = self._narrowed.dual
        point = state.point
        state = state._replace(converged=False)
        is_below = point.value < dual.floor
        if is_below:
            direction = point.beta * dual.features.loose
            if proves_infeasible(dual, direction, dual.best_scores(direction)):
                return self._infeasible(self._narrowed.outweighed(direction))
        elif point.excess < _NEARLY_MET and _proves(dual, self._tried, point):
            return self._decided(point.beta, self._idle, state)
        try:
            return self._after_tests(point.beta * (not is_below))
        except NoSolution as proof:
            return self._infeasible(proof.direction)

    def _after_tests(self, beta: Array) -> Finding:
        tried = self._narrowed
        while self._tests:
            found = self._tests.pop(0)(tried)
            if found is None:
                record("ray from a diverging fit")
                self._narrowed = _by_runaway(tried, beta)
                return self._trial(np.inf)
            self._narrowed = found
            is_exact = not self._tests
            if is_exact and found is tried:
                return self._decided(beta, self._idle)
            if is_exact:
                return self._decided(0 * beta, found.dual.held())
            if found is not tried:
                return self._trial(_PATIENCE)
        raise ConvergenceError(
            "Could not decide whether a finite solution exists: the fit does not prove it within "
            "max_iter steps, and the cliques' tables are too large for the exact test. A noisy "
            "target (sigma=) always has a solution."
        )

    def _trial(self, patience: float) -> Finding:
        dual = self._narrowed.dual
        self._idle = dual.held()
        penalty = dual.features.penalty.holding(self._idle)
        self._tried = Problem(dual, penalty, TOL, "damped", residuals_suffice=True)
        return Finding(self._tried, _sound_start(self._tried, self._start), patience=patience)

    def _decided(self, start: Array, idle: Array | None, state: State | None = None) -> Finding:
        narrowed = self._narrowed
        ray = narrowed.direction
        status: Any = "interior" if ray is None else "boundary"
        face = Face(status, direction=ray, aliased=narrowed.whole.idle(), idle=idle)
        return Finding(replace(self.problem, objective=narrowed.dual), start, face, state)

    def _infeasible(self, direction: Array) -> Finding:
        return Finding(self.problem, self._start, Face("infeasible", direction=direction))


def _at_extremes(narrowed: Narrowed) -> Narrowed:
    """A target at its feature's least or greatest value, such as a zero in a table."""
    features = narrowed.dual.features
    penalty = narrowed.dual.features.penalty
    lower = features.anchor - penalty.rise / features.factor
    upper = features.anchor + penalty.fall / features.factor
    slack = _TARGET_ROUNDING * features.scales.offset / features.factor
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
    row = entries.row
    column = entries.col
    at_zero = (direction != 0) & (extreme == 0)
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


def _sound_start(problem: Problem, start: Array) -> Array:
    better = problem.better_than_zero(start)
    return np.zeros_like(start) if better is None else better


def _proves(dual: Factored, problem: Problem, point: Point) -> bool:
    """Whether p·(1 + (r − μ)·δ), for the Newton step δ, meets the targets and stays positive."""
    features = dual.features
    beta = point.beta
    spread = dual.scales.spread
    free = features.loose & problem.penalty.movable & (~problem.penalty.kinked | (beta != 0))
    is_exact = dual.has_cheap_hessian
    model = dual.exact_model(beta) if is_exact else dual.local_model(0 * beta, beta)
    step = -model.solve(point.residual, free)
    beliefs = dual.beliefs(beta)
    if model.least_variance < LEAST_VARIANCE:
        return False  # cells too faint for the step to see

    def change(step: Array) -> Array:
        return dual.covariance_with(beliefs, step[:, None])[:, 0]

    def operator(function: Callable[[Array], Array]) -> LinearOperator:
        return LinearOperator((dual.size, dual.size), function, dtype=float)

    rounding = _PROOF_TOL * spread + _MEAN_ROUNDING * (1 + dual.scales.offset)
    rounding += _PROOF_SHARE * problem.rounding(beta)
    if not is_exact:
        step = cg(
            operator(lambda v: change(v) * free),
            -point.residual * free,
            step,
            rtol=0,
            atol=rounding.min() / 4,
            maxiter=_CG_STEPS,
            M=operator(lambda v: model.solve(v, free)),
        )[0]
    missed = features.penalty.residual(beta, point.gradient + change(step)) * features.loose
    if not (np.abs(missed) <= rounding).all():
        return False
    mean = step @ features.sums(beliefs.marginals)
    return bool(
        dual.tree.maximise(features.scores(-step) + dual.barrier)[0] + mean < PROVING_CHANGE
    )


def _by_overlaps(narrowed: Narrowed) -> Narrowed:
    dual = narrowed.dual
    if dual.tree.elimination.cells < max(
        _CELLS_PER_TABLE_CELL * dual.features.tables.shape[0], _FEW_CELLS
    ):
        return narrowed
    return _by_programme(narrowed, overlap_links(dual)) or narrowed


def _by_cliques(narrowed: Narrowed) -> Narrowed | None:
    """The exact test, or None if the tables are too large for it."""
    dual = narrowed.dual
    is_list = len(dual.tree.cliques) == 1 and dual.size <= _MOST_LISTED_FEATURES
    if is_list and dual.possible.sum() * dual.size <= _MOST_LISTED:
        return _by_listing(narrowed)
    return _by_programme(narrowed, clique_links(dual))


def _by_runaway(narrowed: Narrowed, beta: Array) -> Narrowed:
    """Try as a ray the part of a diverging β that is level on the cells that kept their mass."""
    dual = narrowed.dual
    features = narrowed.dual.features
    index = np.flatnonzero(features.loose & ~dual.aliased & (features.equalities | (beta != 0)))
    if dual.size > _MOST_PROJECTED or not len(index):
        return narrowed
    spread = dual.scales.spread[index]
    direction = np.zeros(dual.size)
    for faint in _FAINT_MASSES:
        kept = dual.without(dual.beliefs(beta).marginals < faint)
        covariance = kept.even_covariance()[np.ix_(index, index)] / spread / spread[:, None]
        variances, axes = np.linalg.eigh(covariance)
        level = axes[:, variances < LEAST_VARIANCE]
        direction[index] = level @ (beta[index] * spread @ level) / spread
        direction /= max(np.abs(direction).max(), TINY)
        scores = dual.best_scores(direction)
        if abs(_excess(dual, direction, scores)) <= _rounding(dual, direction):
            return narrowed.along(direction, scores < scores.max() - _LEAST_FALL)
    return narrowed


def _excess(dual: Factored, direction: Array, scores: Array) -> float:
    """How far the best point scores above what the targets allow."""
    return scores.max() + dual.features.penalty.kink_value(direction)


def _rounding(dual: Factored, direction: Array) -> float:
    return _SCORE_ROUNDING * np.abs(direction) @ (1 + dual.scales.offset)


def proves_infeasible(dual: Factored, direction: Array, scores: Array) -> bool:
    """Whether every point scores less along the direction than the targets allow."""
    return bool(_excess(dual, direction, scores) < -_rounding(dual, direction))


def _by_programme(narrowed: Narrowed, links: programme.Links) -> Narrowed | None:
    dual = narrowed.dual
    test = Programme(narrowed.dual, links)
    if test.entries > programme.MOST_ENTRIES:
        return None
    direction = test.direction()
    scores = dual.best_scores(direction)
    if proves_infeasible(dual, direction, scores):
        return narrowed.along(direction, np.ones(len(scores), bool))
    return narrowed.along(direction, scores < scores.max() - _LEAST_FALL)


def _by_listing(narrowed: Narrowed) -> Narrowed:
    dual = narrowed.dual
    features = narrowed.dual.features
    cells = np.flatnonzero(dual.possible)
    (clique,) = dual.tree.cliques
    rows = np.empty((dual.size, len(cells)))
    tables = features.tables.tocsr()
    for scope, columns in features.columns.items():
        index = dual.tree.projection(clique.variables, scope).cells()[cells]
        rows[columns] = tables[features.rows[scope]][:, columns].toarray().T[:, index]
    rows -= (features.anchor * features.factor)[:, None]
    block = Block(PerRow(wrap(rows.T)), np.ones(len(cells)), offset=np.zeros(len(cells)))
    listed = Pooled(InMemory(block), LogSumExp(), dual.scales, dual.units, np.zeros(dual.size))
    penalty = replace(features.penalty, held=~features.loose)
    face = find_face(Problem(listed, penalty), None, MAX_ITER).face
    if face is None or face.vanishing is None or face.direction is None:
        return narrowed
    emptied = np.ones(clique.cells, bool)
    emptied[cells] = face.vanishing
    return narrowed.along(face.direction, emptied)
