"""Widen the window until the tails are negligible, or it is clear that they never will be."""

from dataclasses import dataclass, replace

import numpy as np

from maxent.distributions.continuous.edge import Hull, OnBoundary, require_events
from maxent.distributions.continuous.follow import Budget, follow
from maxent.distributions.continuous.mesh import LineMesh
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.start import along_first_step, first_guess
from maxent.distributions.continuous.survey import Survey, Window
from maxent.distributions.continuous.tails import End, Tails, beyond_floats, open_ends, ranges_on
from maxent.distributions.continuous.verdicts import no_density, no_maximum
from maxent.errors import ConvergenceError, InfeasibleError, MaxEntError, NoMaximumError
from maxent.linalg import Array

# How many times its size near the target a feature may reach in each window.
_REACHES = [128, 6e3, 6e5, 6e7, 1e10, 1e14, 1e18]
# Mass that still escapes from this window is taken to escape for ever.
_LAST_REACH = 1e10
_TRIAL_STEPS = 250


@dataclass(frozen=True)
class Found:
    survey: Survey
    window: Window
    mesh: LineMesh
    at: Weighed
    held: Array
    """Coordinates that must be exactly zero for the mass to be finite."""
    repeated: Array


def search(survey: Survey, beta: Array, held: Array, budget: Budget) -> Found:
    """Solve on the whole line, with some coordinates of β held at zero."""
    tol, reaches, has_tried_holding = budget.options.tol, iter(_REACHES), False
    window = survey.window(reach := next(reaches))
    guess, cuts = first_guess(survey, held)
    beta, arms = beta if beta.any() else guess, survey.line.arms
    mesh = LineMesh(
        survey.line, survey.panels(window, *arms.locate(cuts.round() if arms.is_discrete else cuts))
    )
    require_events(mesh.nodes)
    if not beta.any():
        beta = along_first_step(mesh.nodes.alive, held)
    while True:
        idle = held | (repeated := mesh.nodes.repeated)
        outcome, at = follow(mesh, beta * ~idle, idle, budget, survey.table, may_stop=True)
        if outcome == "crawling":
            tails = Tails(survey, window, at, tol)
            if has_tried_holding and (ends := _reached(tails.escapes, window)):
                raise beyond_floats(survey, ends[0])
            if not has_tried_holding and tails.escapes:
                has_tried_holding = True
                if (found := _hold_fastest(tails, held, budget)) is not None:
                    return found
            outcome, at = follow(mesh, at.beta, idle, budget, survey.table)
        nodes, wider = mesh.nodes, window
        if outcome != "met":
            nodes.require_readable_prior(at, tol)
        if outcome == "beyond":
            _refute(survey, nodes, at, held, budget, is_first=reach == _REACHES[0])
            beta = 0 * beta
        elif outcome == "stuck" and at.rounding > 0.25:
            raise no_density(nodes.features, at)
        elif not nodes.are_met(at, tol, held):
            raise _conflict(survey, nodes, held) or nodes.stalled(at)
        else:
            tails, beta = Tails(survey, window, at, tol), at.beta
            if tails.are_negligible:
                return Found(survey, window, mesh, at, held, repeated)
            if any(end.side and survey.is_level[end.arm] for end in tails.escapes):
                raise no_maximum(survey.describe(survey.limits))
            if not tails.escapes:
                wider = tails.needed
            elif not has_tried_holding and beta.any():
                has_tried_holding = True
                if (found := _hold_fastest(tails, held, budget)) is not None:
                    return found
        while (wider == window).all():
            is_whole = (window == survey.limits).all()
            if outcome == "met" and (is_whole or reach >= _LAST_REACH):
                raise _escape(tails, window, at)
            if is_whole or reach == _REACHES[-1]:
                _require_falling(survey, at, _reached(open_ends(survey), window))
                raise _conflict(survey, nodes, held) or nodes.stalled(at)
            wider = survey.window(reach := next(reaches))
            wider = np.array([np.minimum(wider, window)[:, 0], np.maximum(wider, window)[:, 1]]).T
        window, mesh = wider, LineMesh(survey.line, survey.panels(wider, *mesh.panels[:2]))


def _reached(ends: list[End], window: Window) -> list[End]:
    """The ends past which the window cannot grow."""
    return [end for end in ends if window[end.arm, end.side] == end.probe]


def _hold_fastest(tails: Tails, held: Array, budget: Budget) -> Found | None:
    """Try the β whose fastest-growing feature has coefficient 0: the edge of the dual's domain.

    If that meets the target too, it is the answer. If the target pulls the coefficient the way
    that makes the mass infinite, the dual's least value is there, and no density attains it.
    """
    survey, tol = tails.survey, budget.options.tol
    row = tails.fastest(tails.at.beta != 0)
    name = survey.line.features.name(row)
    # The trial may be hopeless, so it must not use up the steps of the search that made it.
    trial = Budget(replace(budget.options, max_iter=min(budget.options.max_iter, _TRIAL_STEPS)))
    try:
        found = search(survey, 0 * tails.at.beta, held | (np.arange(len(held)) == row), trial)
    except (NoMaximumError, ConvergenceError):
        return None
    miss = found.mesh.nodes.misses(found.at)[row]
    if found.mesh.nodes.is_implied(found.at, row, tol):
        budget.steps += trial.steps
        return found
    if Tails(survey, found.window, found.at, tol).forbids(row, -np.sign(miss)):
        raise no_maximum(survey.describe(survey.limits), (name, found.at.mean[row]))
    return None


def _conflict(survey: Survey, nodes: Nodes, held: Array) -> MaxEntError | None:
    ranges, where = ranges_on(survey, nodes), survey.describe(survey.limits)
    return Hull(nodes, held).conflict(ranges, survey.constant, where)


def _ray_scores(survey: Survey, at: Weighed) -> Array:
    features = survey.line.features
    scores = features.scores(at.beta * (features.sigma == 0), survey.table)
    return np.where(survey.table[-1] > -np.inf, scores, -np.inf)


def _require_falling(survey: Survey, at: Weighed, ends: list[End]) -> None:
    """A ray that still rises at the last probe leaves hope for the targets beyond it."""
    scores = _ray_scores(survey, at)
    for end in ends:
        if scores[end.probe] - scores[end.before] > 1e-6 * abs(scores[end.probe]):
            raise beyond_floats(survey, end)


def _refute(
    survey: Survey, nodes: Nodes, at: Weighed, held: Array, budget: Budget, is_first: bool
) -> None:
    """Raise if the ray that rules out the window rules out the rest of the line too."""
    features = nodes.features
    if not (_ray_scores(survey, at) >= 0).any():
        _require_falling(survey, at, open_ends(survey))
        raise _conflict(survey, nodes, held) or no_density(features, at)
    if is_first and isinstance(error := _conflict(survey, nodes, held), InfeasibleError):
        # Features that have no part in the conflict can spoil the ray, so try without them.
        others = ~np.isin([features.name(row) for row in range(features.size)], error.constraints)
        if (others & (at.beta != 0)).any():
            try:
                search(survey, 0 * at.beta, held | others, budget)
            except InfeasibleError:
                raise error from None
            except (MaxEntError, OnBoundary):
                return


def _escape(tails: Tails, window: Window, at: Weighed) -> Exception:
    """Tell mass that escapes for ever from mass that floats cannot follow."""
    survey = tails.survey
    ends = _reached(tails.escapes, window)
    if len(ends) == len(tails.escapes):
        scores = survey.line.features.scores(at.beta, survey.table)
        rates = [tails.growth(end) for end in ends]
        is_unchecked = any(
            rate > -1e-9 and abs(scores[end.probe] - scores[end.before]) < 1e-9
            for end, rate in zip(ends, rates, strict=True)
        )
        # As with x^β on a half-line, where what holds one end in lets the other out.
        is_seesaw = len(rates) > 1 and abs(max(rates) + min(rates)) < 1e-6
        if not (is_unchecked or is_seesaw):
            return beyond_floats(survey, ends[int(np.argmax(rates))])
    elif at.beta.any() and tails.can_confine(tails.fastest(at.beta != 0)):
        return ConvergenceError(
            f"Mass still leans on the ends of a search {survey.describe(window)}. Either a faint "
            "mode lies further out, or there is no maximum. Give the support finite ends."
        )
    return no_maximum(survey.describe(window))
