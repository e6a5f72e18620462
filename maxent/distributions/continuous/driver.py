"""The adaptive driver: solve on a rule, and change the rule until it stands for the whole support.

Lines, integers and boxes differ only in their `Rule`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from maxent.core.options import Options
from maxent.core.report import Report
from maxent.distributions.continuous.divergence import Asymptotes
from maxent.distributions.continuous.edge import OnBoundary, require_events
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.finite import fit_nodes
from maxent.distributions.continuous.newton import PANEL_SHARE, Budget, adaptive_newton
from maxent.distributions.continuous.nodes import MOST_ROUNDING, Weighed
from maxent.distributions.continuous.report import (
    IntegratedReport,
    on_boundary,
    with_looseness,
    with_note,
    with_steps,
)
from maxent.distributions.continuous.rule import Outcome, Rule
from maxent.distributions.continuous.verdicts import no_density, no_maximum, stalled, unsettled
from maxent.errors import ConvergenceError, InfeasibleError, MaxEntError, NoMaximumError, listing
from maxent.history import record, recording
from maxent.linalg import Array

# Each rule ends a hopeless search with a better message long before this many changes.
_MOST_ROUNDS = 200
# A trial may be hopeless, so it must not use up the steps of the search that made it.
_TRIAL_STEPS = 250
# A feature that is this many times all else far out cannot be offset by any other coefficient.
_DOMINANT = 1e6
# The β of another solver is only within `tol` of Newton's, so its tails get this much slack.
_HANDOVER_SLACK = 100
# Coefficients that agree this closely came from one solve.
_SAME_BETA = 1e-9

R = TypeVar("R", bound=Rule)


@dataclass(frozen=True)
class Solved(Generic[R]):
    """A confirmed rule, and the fit on it."""

    rule: R
    at: Weighed
    report: IntegratedReport


class _Found(NamedTuple, Generic[R]):
    rule: R
    at: Weighed
    held: Array
    """Coordinates that must be exactly zero for the mass to be finite."""
    error: float


def fit_adaptively(
    lay: Callable[[Features], tuple[R, Array]], features: Features, options: Options
) -> Solved[R]:
    """Solve on a whole support. `lay` gives a first rule for some features, and a first β."""
    budget = Budget(options)
    first_face: OnBoundary | None = None
    with recording():
        while True:
            try:
                found, report = _fit_interior(*lay(features), budget)
                break
            except OnBoundary as face:
                budget.spend()
                features = face.features
                first_face = first_face or face
    nodes = found.rule.nodes
    nodes.require_readable_prior(found.at, options.tol)
    report = with_steps(report, budget.steps)
    if first_face is not None:
        report = on_boundary(report, nodes, first_face.redundant)
    elif names := listing(map(features.name, found.rule.constant_rows())):
        report = with_note(report, f"Never seen to vary: {names}")
    report = with_looseness(report, nodes, found.at, options.tol)
    nodes_used = len(found.at.shares)
    report = IntegratedReport(**vars(report), integration_error=found.error, nodes=nodes_used)
    return Solved(found.rule, found.at, report)


def _fit_interior(rule: R, beta: Array, budget: Budget) -> tuple[_Found[R], Report]:
    tol = budget.options.tol
    held = np.zeros(len(beta), bool)
    while True:
        found = _Search(rule, beta, held, budget).run()
        _require_maximum(found, tol)
        rule = found.rule
        require_events(rule.nodes)
        if found.at.is_degenerate:
            raise no_density(rule.features, found.at)
        report, at = fit_nodes(rule.nodes, found.at, found.held, budget.options)
        runaway = None
        if (np.abs(at.beta - found.at.beta) > _SAME_BETA * np.abs(at.beta)).any():
            runaway = rule.outside(at, "stuck", _HANDOVER_SLACK * tol).runaway
        if runaway is None:
            return found._replace(at=at), report
        # A coefficient that is zero but for rounding has come out with the wrong sign.
        held = _with(found.held, runaway)
        beta = at.beta


class _Search(Generic[R]):
    """Minimise the dual over the whole support, with some coordinates of β held at zero."""

    def __init__(self, rule: R, beta: Array, held: Array, budget: Budget) -> None:
        self.rule = rule
        self.beta = beta
        self.held = held
        self.budget = budget
        self.tol = budget.options.tol
        self.may_hold = True
        self.may_isolate = True

    def run(self) -> _Found[R]:
        found = self._hold(self.rule.runaway_of_start(self.beta, self.tol))
        for _ in range(_MOST_ROUNDS):
            if found := found or self._round():
                return found
        raise unsettled()

    def _round(self) -> _Found[R] | None:
        """Solve on the nodes, and accept the answer or change the rule."""
        outcome, at = self._solve(may_stop=True)
        if outcome == "crawling":
            if found := self._hold_while_crawling(at):
                return found
            outcome, at = self._solve(may_stop=False)
        if outcome != "beyond":
            return self._review(at, outcome)
        self._refute(at)
        self.rule.widen(at, outcome, self.tol)
        self.beta = np.zeros(len(self.beta))
        return None

    def _solve(self, may_stop: bool) -> tuple[Outcome, Weighed]:
        rule = self.rule
        idle = self.held | rule.nodes.repeated
        beta = self.beta * ~idle
        rule.prepare(beta, self.tol)
        tol = min(self.tol, rule.loosest_solve)
        outcome, at = adaptive_newton(rule, beta, idle, self.budget, tol, may_stop)
        self.beta = at.beta
        if outcome == "stuck" and rule.nodes.are_met(at, self.tol, idle):
            return "met", at
        if outcome in ("stuck", "beyond"):
            rule.nodes.require_readable_prior(at, self.tol)
        if outcome == "stuck" and at.rounding > MOST_ROUNDING:
            raise no_density(rule.features, at)
        return outcome, at

    def _review(self, at: Weighed, outcome: Outcome) -> _Found[R] | None:
        """Accept a fit on the nodes, or change the rule and give None."""
        rule = self.rule
        if rule.recentre(at, outcome, bool(self.held.any())) or outcome == "crowded":
            return None
        if outcome == "met" and not rule.nodes.are_met(at, self.tol, self.held):
            self._explain_miss(at)  # of a row that repeats others, but has another target
            return None
        outside = rule.outside(at, outcome, self.tol)
        found = self._hold(outside.runaway)
        if found or self.rule is not rule:
            return found
        if not outside.is_negligible:
            rule.widen(at, outcome, self.tol)
            return None
        if outcome != "met":
            self._explain_miss(at)
            return None
        return self._confirm(at)

    def _confirm(self, at: Weighed) -> _Found[R] | None:
        rule = self.rule
        if self.held.any() and not rule.nodes.are_met(at, max(self.tol, rule.accuracy)):
            # A held row plainly misses its target, and no finer rule would change that.
            if rule.uncover(at, self.tol):
                return None
            return _Found(rule, at, self.held, rule.accuracy / 2)
        error = rule.confirm(at, self.tol)
        return None if error is None else _Found(rule, at, self.held, error)

    def _explain_miss(self, at: Weighed) -> None:
        """Raise the error for targets that the nodes miss, unless the nodes were to blame."""
        if not self.rule.uncover(at, self.tol):
            raise self.rule.conflict(self.held) or stalled(self.rule.nodes, at)

    def _refute(self, at: Weighed) -> None:
        """Raise if targets beyond the reach of the nodes are beyond that of the support too."""
        rule = self.rule
        features = self.rule.features
        if rule.rules_out(at):
            raise rule.conflict(self.held) or no_density(features, at)
        error = rule.conflict(self.held) if self.may_isolate else None
        self.may_isolate = False
        if not isinstance(error, InfeasibleError):
            return
        # Features that have no part in the conflict can spoil the ray, so try without them.
        others = ~np.isin([features.name(row) for row in range(features.size)], error.constraints)
        if not (others & (at.beta != 0) & ~self.held).any():
            return
        try:
            self._trial(0 * at.beta, self.held | others)
        except InfeasibleError:
            raise error from None
        except (MaxEntError, OnBoundary):
            return

    def _hold_while_crawling(self, at: Weighed) -> _Found[R] | None:
        rule = self.rule
        if not self.may_hold:
            rule.require_followable(at, self.tol)
            return None
        if not rule.nodes.are_met(at, rule.hold_within, self.held | rule.nodes.repeated):
            return None
        return self._hold(rule.outside(at, "crawling", self.tol).runaway)

    def _hold(self, row: int | None) -> _Found[R] | None:
        """Try the β whose runaway coordinate is 0, which is on the edge of the dual's domain.

        The dual is least there if that meets the target too, or if the target pulls the
        coefficient the way that makes the mass infinite.
        """
        if row is None or not self.may_hold or self.held[row]:
            return None
        self.may_hold = False
        try:
            found, steps = self._trial(self.beta, _with(self.held, row))
        except (NoMaximumError, ConvergenceError):
            return None
        if found.rule.nodes.is_implied(found.at, row, self.tol) or _is_barred(found, row):
            record("coefficient held at zero")
            self.budget.steps += steps
            return found
        if self.rule.goes_on_from_trial:
            self.rule = found.rule
            self.beta = found.at.beta
        return None

    def _trial(self, beta: Array, held: Array) -> tuple[_Found[R], int]:
        options = self.budget.options
        budget = Budget(replace(options, max_iter=min(options.max_iter, _TRIAL_STEPS)))
        rule, beta = self.rule.restarted(beta, held)
        return _Search(rule, beta, held, budget).run(), budget.steps


def _with(held: Array, row: int) -> Array:
    return held | (np.arange(len(held)) == row)


def _is_barred(found: _Found[R], row: int) -> bool:
    """Whether a held row misses its target, and any move to meet it makes the mass infinite."""
    rule = found.rule
    at = found.at
    units = at.allowance(1.0)
    miss = rule.nodes.misses(at)[row]
    if abs(miss) <= 2 * found.error * units[row]:
        return False
    table = rule.far_table()
    sizes = table[:-1] / units[:, None]
    rivals = ~_with(rule.nodes.repeated, row)
    rest = np.abs(sizes[rivals]).max(axis=0, initial=1) + np.abs(table[-1])
    return bool((-np.sign(miss) * sizes[row] > _DOMINANT * rest).any())


def _require_maximum(found: _Found[R], tol: float) -> None:
    """Raise if the dual is least at a β whose density misses a target."""
    rule = found.rule
    at = found.at
    for row in np.flatnonzero(found.held).tolist():
        if not rule.nodes.is_implied(at, row, tol) and _is_barred(found, row):
            raise no_maximum(rule.describe(), (rule.features.name(row), at.mean[row]))


def integrate(
    lay: Callable[[Features], Rule], features: Features, beta: Array, rows: slice, tol: float
) -> tuple[Array, Weighed | None]:
    """The mean of each row under a fixed β, and the fit on the last rule if one was needed.

    The wanted rows and the events are within `tol`. One that diverges is ±inf, or else NaN.
    """
    rule = lay(features)
    at = rule.nodes.weigh(beta)
    asymptotes = Asymptotes(rule.rays(at), features, at)
    limits = asymptotes.limits(at)
    diverges = limits != 0
    if diverges[rows.start :].all():
        return limits, None
    if diverges.any():
        rule = lay(replace(features, blanked=diverges))
    for _ in range(_MOST_ROUNDS):
        at = rule.refine(beta, PANEL_SHARE * tol)
        if (means := rule.means(at, rows, tol)) is not None:
            asymptotes.require_readable(at, ~diverges, tol)
            return means + limits, at
    raise unsettled()
