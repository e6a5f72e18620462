"""Take Newton steps on a rule that is refined, before each one, wherever the mass has gone."""

from dataclasses import dataclass

import numpy as np

from maxent.core.cumulants import normalise
from maxent.core.options import Options
from maxent.core.solvers.newton import State, minimise
from maxent.distributions.continuous.edge import Hull
from maxent.distributions.continuous.nodes import Weighed
from maxent.distributions.continuous.rule import Outcome, Rule
from maxent.errors import ConvergenceError
from maxent.linalg import Array

_ROUGH = 1e-3
# A step that gains this many nats may have left the rule behind.
_LEAP = 0.1
# On an edge, β doubles or grows by one at every step, so a fit that is this slow gets examined.
_PATIENCE = 24
# A fit crawls if it gains less than this many nats a step. It is then looked at more often.
_CRAWL_GAIN, _STRIDE, _CRAWLING_STRIDE = 0.01, 12, 4


@dataclass
class Budget:
    """The steps taken so far in one solve."""

    options: Options
    steps: int = 0

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > self.options.max_iter:
            raise ConvergenceError(
                f"Not converged after {self.options.max_iter} steps. Raise max_iter, or narrow "
                "the support to where the mass is."
            )


def adaptive_newton(
    rule: Rule, beta: Array, held: Array, budget: Budget, tol: float, may_stop: bool
) -> tuple[Outcome, Weighed]:
    """Minimise the dual over the coordinates that are not held.

    Only with `may_stop` can it be "crawling" or "crowded".
    """
    features = rule.features
    at, began = rule.nodes.weigh(beta), budget.steps
    if beta.any() and not _value(rule, at) <= normalise(rule.nodes.log_weights)[1]:
        at = rule.nodes.weigh(0 * beta)
    # A start that is already right needs only its rule checked; the final solve has the last word.
    is_ready = at.beta.any() and rule.nodes.are_met(at, tol / 1000, held)
    goal = tol / 100 if is_ready else _ROUGH
    trusted, patience = at.beta, _PATIENCE
    outcome: Outcome | None = None
    checked_at, checked_value, trail = began, np.inf, list[Array]()
    stride = _STRIDE if may_stop else _CRAWLING_STRIDE
    while outcome is None:
        is_stale = len(at.shares) != len(rule.nodes.log_volumes)
        if is_stale or rule.improve(at, goal, seek_peaks=goal < _ROUGH):
            at = rule.nodes.weigh(at.beta)
            if (
                at.beta is not trusted
                and _value(rule, at) > _value(rule, before := rule.nodes.weigh(trusted)) + 0.5
            ):
                at = before  # the step gained only on the coarser rule
            if may_stop and rule.is_crowded and budget.steps > began:
                return "crowded", at
            continue
        if is_ready and budget.steps == began and rule.nodes.are_met(at, tol / 1000, held):
            outcome = "met"
            continue
        hard = at.beta * (features.sigma == 0)
        if hard.any() and features.scores(hard, rule.nodes.alive.table).max() < -2:
            is_beyond, at = rule.peak(hard) < -1, rule.nodes.weigh(at.beta)
            if is_beyond:
                return "beyond", at
        if budget.steps - began >= patience:
            if not _is_interior(rule, at, held, patience > 2 * _PATIENCE):
                continue
            patience *= 2
        if budget.steps >= checked_at + stride:
            is_slow = checked_value - _value(rule, at) < _CRAWL_GAIN * stride
            if is_slow and may_stop:
                return "crawling", at
            checked_at, checked_value, trail = (
                budget.steps,
                _value(rule, at),
                [*trail[-2:], at.beta],
            )
            if is_slow and len(trail) == 3:
                at = _extrapolate(rule, at, np.array(trail))
                trusted = at.beta
        posed_at = at
        trusted, at, is_over = _advance(rule, at, held, budget, tol, checked_at + stride)
        if at.rounding > 0.25 and _value(rule, at) > _value(rule, rule.nodes.weigh(trusted)) - 2:
            outcome, at = "stuck", rule.nodes.weigh(at.beta)
        elif is_over:
            goal = min(goal, tol / 100)
            if rule.improve(at, goal, seek_peaks=True):
                at = rule.nodes.weigh(at.beta)
            elif rule.nodes.are_met(at, tol / 2, held):
                outcome = "met"
            elif not _has_rescaled(posed_at, at, 1.5):
                outcome = "stuck"
    steps = budget.steps - began
    is_quick = not steps or (steps < 8 and np.abs(at.beta) @ at.unit < 10)
    is_plain = outcome == "met" and is_quick and at.rounding < 1e-9
    is_doubtful = _is_few_integers(rule) or not (is_plain and at.unit.all())
    if features.size and is_doubtful and not _is_interior(rule, at, held, outcome != "met"):
        return adaptive_newton(rule, at.beta, held, budget, tol, may_stop)
    return outcome, at


def _is_few_integers(rule: Rule) -> bool:
    return rule.is_discrete and len(rule.nodes.log_volumes) < 100_000


def _is_interior(rule: Rule, at: Weighed, held: Array, is_late: bool) -> bool:
    """Raise if the targets are on an edge. False if it took more nodes to show otherwise."""
    hull = Hull(rule.nodes, held)
    ray = hull.supporting_ray(at, rule.far_table(), is_late or _is_few_integers(rule))
    if ray is None:
        return True
    if rule.finds_beyond(ray):
        return False
    raise hull.on_edge(ray, at, rule.blur(at), rule.is_discrete)


def _extrapolate(rule: Rule, at: Weighed, trail: Array) -> Weighed:
    """Jump along the parabola through three iterates, if that gains.

    A faint mode is a curved wall in the dual, and Newton's method moves the mode by about its own
    width at each step. The bend is overstated, so as to land on the safe side of the wall.
    """
    a, b = np.linalg.norm(np.diff(trail, axis=0) * at.unit, axis=1)
    slopes = np.diff(trail, axis=0) / [[a], [b]]
    bend, known = (slopes[1] - slopes[0]) / (a + b), _value(rule, at)
    for length in b * 2.0 ** np.arange(4, -2, -1):
        for excess in 1.1, 1.5:
            beta = trail[2] + length * (slopes[1] + excess * (length + b) * bend)
            while _value(rule, trial := rule.nodes.weigh(beta)) < known:
                if not rule.improve(trial, _ROUGH, seek_peaks=True):
                    return trial
    return rule.nodes.weigh(at.beta)


def _advance(
    rule: Rule, at: Weighed, held: Array, budget: Budget, tol: float, limit: int
) -> tuple[Array, Weighed, bool]:
    """Step while the rule holds. Returns the β before last, the last, and whether it is over."""
    problem, factor = rule.nodes.problem(at, tol / 4, held)
    nodes = rule.nodes
    betas = [at.beta, at.beta]
    value = np.inf
    moved = None
    is_cut = False

    def must_stop(state: State) -> bool:
        nonlocal value, moved, is_cut
        gain = value - state.point.value
        value = state.point.value
        if not (state.iterations or state.converged):
            return False
        betas.append(state.point.beta * factor)
        if state.converged:
            return True
        budget.spend()
        is_cut = budget.steps >= limit or value < problem.objective.floor
        if gain > _LEAP and not is_cut:
            after = nodes.weigh(betas[-1])
            if _has_rescaled(at, after, 1e3) or rule.improve(after, _ROUGH):
                moved = after
        return is_cut or moved is not None

    state = minimise(problem, at.beta / factor, budget.options.max_iter + 1, must_stop)
    if moved is not None:
        return betas[-2], moved, False
    return betas[-2], nodes.weigh(betas[-1])._replace(is_solved=state.converged), not is_cut


def _value(rule: Rule, at: Weighed) -> float:
    return at.log_total + rule.features.layout.noise.chi2(at.beta) / 2


def _has_rescaled(before: Weighed, after: Weighed, ratio: float) -> bool:
    return bool(((after.unit > ratio * before.unit) | (before.unit > ratio * after.unit)).any())
