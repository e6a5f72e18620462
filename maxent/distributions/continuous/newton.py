"""Adaptive Newton: the core's steps, on a rule that is refined wherever they take the mass."""

from dataclasses import dataclass

import numpy as np

from maxent.core.cumulants import normalise
from maxent.core.options import Options
from maxent.distributions.continuous.edge import Hull
from maxent.distributions.continuous.finite import Step, take_steps
from maxent.distributions.continuous.nodes import MOST_ROUNDING, Weighed
from maxent.distributions.continuous.rule import Outcome, Rule
from maxent.errors import ConvergenceError
from maxent.history import record
from maxent.linalg import Array

# The error that a panel may have while β is far from the answer.
_ROUGH = 1e-3
# The shares of `tol` that go to each panel, to the steps, and to the test that they are done.
PANEL_SHARE = 1 / 100
_STEP_SHARE = 1 / 4
_MET_SHARE = 1 / 2
# A start that is within this share of `tol` needs only its rule checked.
_READY_SHARE = 1e-3
# A step that gains this many nats may have left the rule behind.
_LEAP = 0.1
# One that is this much worse on a finer rule gained only on the coarser.
_SETBACK = 0.5
# A β so large that rounding swamps it is believed only while each step gains this much.
_DIVE = 2
# Steps start again in new units once a spread has changed by the first factor. Steps that no
# longer help get another try after a change by the second.
_FAR_RESCALED = 1e3
_RESCALED = 1.5
# With β·(r − α) below this at every node, the targets may lie beyond them.
_OUT_OF_REACH = -2
# On an edge, β doubles or grows by one at every step, so a fit that is this slow gets examined.
_PATIENCE = 24
# A fit crawls if it gains less than this many nats a step. It is then looked at more often.
_CRAWL_GAIN = 0.01
_STRIDE = 12
_CRAWLING_STRIDE = 4
# A fit this quick, with scores this small and this little rounding, is plainly not on an edge.
_QUICK_STEPS = 8
_SMALL_SCORE = 10
_LITTLE_ROUNDING = 1e-9
# On integers even a quick fit can be on an edge, and up to this many the test for it is cheap.
_FEW_INTEGERS = 100_000
# The lengths of a jump, in last strides, and how much its bend is overstated.
_JUMPS = 2.0 ** np.arange(4, -2, -1)
_OVERBENDS = 1.1, 1.5


@dataclass
class Budget:
    """The steps taken so far in one solve."""

    options: Options
    steps: int = 0

    def spend(self) -> None:
        self.steps += 1
        if self.steps > self.options.max_iter:
            raise ConvergenceError(
                f"Not converged after {self.options.max_iter} steps. Raise max_iter, or narrow "
                "the support to where the mass is."
            )


def adaptive_newton(
    rule: Rule, beta: Array, held: Array, budget: Budget, tol: float, may_stop: bool
) -> tuple[Outcome, Weighed]:
    """Minimise the dual over the coordinates that are not held, or raise if β runs to an edge.

    Only with `may_stop` can the outcome be "crawling" or "crowded".
    """
    while True:
        descent = _Descent(rule, beta, held, budget, tol, may_stop)
        outcome = descent.run()
        if not descent.may_be_on_edge(outcome) or descent.is_interior(outcome != "met"):
            return outcome, descent.at
        beta = descent.at.beta


class _Descent:
    """Runs of steps, with the rule refined and the progress judged between them."""

    def __init__(
        self, rule: Rule, beta: Array, held: Array, budget: Budget, tol: float, may_stop: bool
    ) -> None:
        self.rule = rule
        self.held = held
        self.budget = budget
        self.tol = tol
        self.may_stop = may_stop
        self.at = rule.nodes.weigh(beta)
        if beta.any() and not self._value(self.at) <= normalise(rule.nodes.log_weights)[1]:
            self.at = rule.nodes.weigh(0 * beta)
        self._began = budget.steps
        self._was_ready = self.at.beta.any() and self._are_met(_READY_SHARE)
        self._goal = PANEL_SHARE * tol if self._was_ready else _ROUGH
        # The last β that was seen on a rule fine enough for it.
        self._trusted = self.at.beta
        self._patience = _PATIENCE
        self._stride = _STRIDE if may_stop else _CRAWLING_STRIDE
        self._next_look = self._stride
        self._value_at_look = np.inf
        self._trail: list[Array] = []

    @property
    def _steps(self) -> int:
        return self.budget.steps - self._began

    def run(self) -> Outcome:
        while True:
            if self._refine():
                if self.may_stop and self._steps and self.rule.is_crowded:
                    return "crowded"
            elif outcome := self._judge() or self._advance():
                return outcome

    def _value(self, at: Weighed) -> float:
        """The dual, with the ridge of noisy targets."""
        return at.log_total + self.rule.features.layout.noise.chi2(at.beta) / 2

    def _are_met(self, share: float) -> bool:
        return self.rule.nodes.are_met(self.at, share * self.tol, self.held)

    def _reweigh(self) -> None:
        self.at = self.rule.nodes.weigh(self.at.beta)

    def _refine(self) -> bool:
        """Refine the rule for the present β. False if it needed nothing."""
        rule = self.rule
        is_stale = len(self.at.shares) != len(rule.nodes.log_volumes)
        if not (is_stale or rule.improve(self.at, self._goal, seek_peaks=self._goal < _ROUGH)):
            return False
        self._reweigh()
        if self.at.beta is not self._trusted:
            before = rule.nodes.weigh(self._trusted)
            if self._value(self.at) > self._value(before) + _SETBACK:
                self.at = before
        return True

    def _judge(self) -> Outcome | None:
        """The outcome, if more steps would be of no use."""
        if self._was_ready and not self._steps and self._are_met(_READY_SHARE):
            return "met"
        if self._is_beyond():
            return "beyond"
        if self._steps >= self._patience:
            while not self.is_interior(is_late=self._patience > 2 * _PATIENCE):
                self._reweigh()
            self._patience *= 2
        return self._look_at_progress() if self._steps >= self._next_look else None

    def _is_beyond(self) -> bool:
        features = self.rule.features
        ray = self.at.beta * (features.sigma == 0)
        if (
            not ray.any()
            or features.scores(ray, self.rule.nodes.alive.table).max() >= _OUT_OF_REACH
        ):
            return False
        highest = self.rule.peak(ray)
        self._reweigh()
        return highest < -1

    def _look_at_progress(self) -> Outcome | None:
        value = self._value(self.at)
        is_slow = self._value_at_look - value < _CRAWL_GAIN * self._stride
        if is_slow and self.may_stop:
            return "crawling"
        self._next_look = self._steps + self._stride
        self._value_at_look = value
        self._trail = [*self._trail[-2:], self.at.beta]
        if is_slow and len(self._trail) == 3:
            self._extrapolate()
            self._trusted = self.at.beta
        return None

    def _extrapolate(self) -> None:
        """Jump along the parabola through three iterates, if that gains.

        A faint mode is a curved wall in the dual, and Newton's method moves the mode by about its
        own width at each step. The bend is overstated, so as to land on the safe side of the wall.
        """
        record("path of β extrapolated")
        strides = np.diff(self._trail, axis=0)
        earlier, later = np.linalg.norm(strides * self.at.unit, axis=1)
        slope = strides[1] / later
        bend = (slope - strides[0] / earlier) / (earlier + later)
        known = self._value(self.at)
        for length in later * _JUMPS:
            for overbend in _OVERBENDS:
                beta = self._trail[-1] + length * (slope + overbend * (length + later) * bend)
                while self._value(trial := self.rule.nodes.weigh(beta)) < known:
                    if not self.rule.improve(trial, _ROUGH, seek_peaks=True):
                        self.at = trial
                        return
        self._reweigh()

    def _advance(self) -> Outcome | None:
        """Take a run of steps, and give the outcome if they end the descent."""
        rule = self.rule
        start = self.at
        is_over = self._step_while_rule_holds()
        if self.at.rounding > MOST_ROUNDING and not self._is_diving():
            self._reweigh()
            return "stuck"
        if not is_over:
            return None
        self._goal = min(self._goal, PANEL_SHARE * self.tol)
        if rule.improve(self.at, self._goal, seek_peaks=True):
            self._reweigh()
            return None
        if self._are_met(_MET_SHARE):
            return "met"
        return None if _has_rescaled(start, self.at, _RESCALED) else "stuck"

    def _is_diving(self) -> bool:
        return self._value(self.at) <= self._value(self.rule.nodes.weigh(self._trusted)) - _DIVE

    def _step_while_rule_holds(self) -> bool:
        """True if the steps ended of themselves: they converged, or none helped."""
        nodes = self.rule.nodes
        start = self.at
        after_leap = None

        def must_stop(step: Step) -> bool:
            nonlocal after_leap
            self.budget.spend()
            if self._steps >= self._next_look or step.is_unbounded:
                return True
            if step.gain > _LEAP:
                at = nodes.weigh(step.beta)
                if _has_rescaled(start, at, _FAR_RESCALED) or self.rule.improve(at, _ROUGH):
                    after_leap = at
            return after_leap is not None

        run = take_steps(nodes, start, self.held, _STEP_SHARE * self.tol, must_stop)
        self._trusted = run.previous
        self.at = after_leap or nodes.weigh(run.beta)._replace(is_solved=run.has_converged)
        return not run.was_stopped

    @property
    def _has_few_integers(self) -> bool:
        return self.rule.is_discrete and len(self.rule.nodes.log_volumes) < _FEW_INTEGERS

    def may_be_on_edge(self, outcome: Outcome) -> bool:
        at = self.at
        if outcome not in ("met", "stuck") or not len(at.beta):
            return False
        is_mild = self._steps < _QUICK_STEPS and np.abs(at.beta) @ at.unit < _SMALL_SCORE
        is_plain = (is_mild or not self._steps) and at.rounding < _LITTLE_ROUNDING and at.unit.all()
        return outcome == "stuck" or self._has_few_integers or not is_plain

    def is_interior(self, is_late: bool) -> bool:
        """Raise if the targets are on an edge. False if it took more nodes to show otherwise."""
        rule = self.rule
        hull = Hull(rule.nodes, self.held)
        ray = hull.supporting_ray(self.at, rule.far_table(), is_late or self._has_few_integers)
        if ray is None:
            return True
        if rule.finds_beyond(ray):
            return False
        raise hull.on_edge(ray, self.at, rule.blur(self.at), rule.is_discrete)


def _has_rescaled(before: Weighed, after: Weighed, ratio: float) -> bool:
    return bool(((after.unit > ratio * before.unit) | (before.unit > ratio * after.unit)).any())
