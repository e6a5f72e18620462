"""Solve on a box: settle the frame, reach past the tails, then refine until finer rules agree."""

from dataclasses import replace

import numpy as np

from maxent.core.report import Report
from maxent.distributions.continuous.cells import MOST_DIMENSIONS, Cells
from maxent.distributions.continuous.cubature import FIRST_REACH, Cubature, stretch
from maxent.distributions.continuous.edge import require_events
from maxent.distributions.continuous.features import Features, usable
from maxent.distributions.continuous.follow import Budget, Outcome, follow
from maxent.distributions.continuous.locate import confirmed, find_conflict, first_frame, locate
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.sobol import Sobol
from maxent.distributions.continuous.verdicts import no_density, no_maximum, out_of_reach
from maxent.errors import ConvergenceError, InfeasibleError
from maxent.linalg import EPS, Array

ADVICE = "Slanted kinks and steps, thin curved ridges and many dimensions all slow a Box."
_AT_A_SIDE = "Some mass is too near a side of the box for float64 to tell it from the side."
_WIDER = 1.3
# In u. The first is ten thousand times the frame's scale, and the second 1e15 times.
_ESCAPE_REACH, _LAST_REACH = 18, 70
# A rise in entropy of this many nats is a volume 1e26 times that in which the targets were met.
_ESCAPE_GAIN = 60
_ROUNDS = 200


def converge(
    bounds: Array, features: Features, start: Array | None, budget: Budget
) -> tuple[Cubature, Weighed, Report, float]:
    """The final rule, the fit on it, its report, and the integration error."""
    frame, beta, doubt = locate(first_frame(bounds, features), features)
    kind = Cells if len(bounds) <= MOST_DIMENSIONS else Sobol
    # Modes that slip between fixed nodes look like targets out of reach, so cells decide.
    if doubt is not None and kind is Sobol:
        raise doubt
    try:
        return _settle(kind(frame, features), beta if start is None else start, budget)
    except InfeasibleError as error:
        if isinstance(doubt, InfeasibleError):
            raise doubt from None
        raise (confirmed(error, features) if kind is Sobol else error) from None


def _settle(rule: Cubature, beta: Array, budget: Budget) -> tuple[Cubature, Weighed, Report, float]:
    features, tol, start, restart = rule.features, budget.options.tol, beta, rule.blueprint()
    held, may_hold, moves, escapes, first = np.zeros(features.size, bool), True, 0, 0, None
    known, is_open = 0.1, np.isinf(rule.frame.bounds).any()
    # A start that is right in the middle may rise again further out, and so show what to hold.
    while (
        beta.any()
        and (row := _runaway(features, _middle(rule).weigh(beta * ~held), _rays(rule), tol))
        is not None
    ):
        held[row] = True
    for _ in range(_ROUNDS):
        idle, rays = held | rule.nodes.repeated, _rays(rule)
        outcome, at = _solve(rule, beta, idle, budget, rays, may_hold)
        nodes, beta, is_met = rule.nodes, at.beta, outcome == "met"
        if outcome == "beyond" and not held.any() and _is_refuted(rule, at, rays[0]):
            raise find_conflict(rule.frame, features, nodes.alive.table) or no_density(features, at)
        if outcome == "stuck" and at.rounding > 0.25:
            raise no_density(features, at)
        first = at.log_total if is_met and first is None else first
        # Mass that escapes along a slanted line is lost in rounding long before the full gain.
        limit = _ESCAPE_GAIN / (5 if held.any() or rule.blur(at) > 1e-6 else 1)
        if is_met and is_open and at.log_total - (first or 0) > limit:
            if not held.any():
                raise no_maximum(_describe(rule))
            held[:], may_hold, rule, beta = False, False, restart(features), start
            continue

        if (is_met or outcome == "crowded") and (moved := rule.recentred(at, moves < 8)):
            moves += 1
            if moves % 12:  # a frame that never settles must not hide tails that never end
                rule = moved
                continue
        if outcome == "crowded":
            continue
        is_leaking, runaway = rule.leak(at) > tol / 4, _runaway(features, at, rays, tol)
        if runaway is not None and may_hold and outcome != "beyond":
            start, restart = (start, restart) if held.any() else (beta, rule.blueprint())
            held[runaway] = True
            continue
        if (
            held.any()
            and is_met
            and not (is_leaking or rule.level)
            and (reach := rule.outlier(at, tol))
        ):
            _widen(rule, reach)
            rule.refine(beta, tol)
            continue
        is_wrongly_held = held & (np.abs(nodes.misses(at)) > at.allowance(max(tol, known)))
        if is_wrongly_held.any() and not (is_leaking and rule.reach < 2 * FIRST_REACH):
            if is_met and not is_leaking and _is_barred(rule, at, held, rays[0], tol):
                raise no_maximum(_describe(rule))
            held[:], may_hold, rule = False, False, rule.roughened()
            continue
        # Only a β that meets the targets says anything about where their mass goes.
        escapes += is_met and runaway is not None
        if is_leaking or runaway is not None or outcome == "beyond":
            if runaway is not None and rule.reach > _ESCAPE_REACH:
                raise no_maximum(_describe(rule)) if escapes else _heavy_tails()
            rule = rule if runaway is None else rule.roughened()
            _widen(rule, rule.reach * _WIDER)
            continue
        if not (is_met and nodes.are_met(at, max(tol, known), held)):
            raise find_conflict(rule.frame, features, nodes.alive.table) or nodes.stalled(at)

        is_rough = isinstance(rule, Cells) and not rule.level and tol < 1e-5
        error, reducible = (1.0, 1.0) if is_rough else _gap(rule, at, tol)
        if reducible > tol + 4 * rule.blur(at):
            if not is_rough and nodes.share_of(at, rule.laid.touches) > tol:
                raise out_of_reach(error, tol, _AT_A_SIDE)
            if not rule.sharpen(at, tol, error):
                raise out_of_reach(_gap(rule, at, 1.0)[0], tol, ADVICE)
            known = min(known, 10 * error)
        elif reach := rule.outlier(at, tol):
            _widen(rule, reach)
            rule.refine(beta, tol)
        elif nodes.are_met(at, tol):
            require_events(nodes)
            report, at = nodes.finish(at, budget.options, held, nodes.repeated)
            return rule, at, report, error
        elif not held.any():
            raise nodes.stalled(at)
        elif known > tol:
            known = tol
        else:
            held[:], may_hold, rule = False, False, rule.roughened()
    raise ConvergenceError("The rule never settled on the mass. Narrow the box, or loosen tol.")


def _solve(
    rule: Cubature,
    beta: Array,
    held: Array,
    budget: Budget,
    rays: tuple[Array, Array],
    may_hold: bool,
) -> tuple[Outcome, Weighed]:
    """Solve on a rule. A fit that crawls is given up if it shows a coordinate to hold."""
    tol = budget.options.tol
    # A loose tol is for the integrals. The steps are cheap, and only an exact β shows its tails.
    exact = Budget(replace(budget.options, tol=min(tol, 1e-8)), budget.steps)
    beta = beta * ~held
    if not rule.level:
        ceiling = rule.nodes.weigh(0 * beta).log_total
        while (at := rule.nodes.weigh(beta)).log_total < ceiling and rule.improve(at, tol, True):
            pass
    outcome, at = follow(rule, beta, held, exact, rays[0], may_stop=True)
    is_near = may_hold and rule.nodes.are_met(at, 0.05, held)
    if outcome == "crawling" and not (
        is_near and _runaway(rule.features, at, rays, tol) is not None
    ):
        outcome, at = follow(rule, at.beta, held, exact, rays[0])
    budget.steps = exact.steps
    return "met" if outcome == "stuck" and rule.nodes.are_met(at, tol, held) else outcome, at


def _middle(rule: Cubature) -> Nodes:
    return rule.nodes.take(np.abs(rule.laid.g).max(axis=0) < 3)


def _is_refuted(rule: Cubature, at: Weighed, probes: Array) -> bool:
    """Whether the ray that rules out the rule's reach rules out the rest of the box too."""
    features = rule.features
    is_hopeless = (features.scores(at.beta * (features.sigma == 0), probes) < 0).all()
    return bool(is_hopeless) or rule.reach > _ESCAPE_REACH


def _widen(rule: Cubature, reach: float) -> None:
    if reach > _LAST_REACH:
        raise _heavy_tails()
    rule.widen(reach)


def _heavy_tails() -> ConvergenceError:
    return ConvergenceError(
        "The outermost nodes of the widest rule still count, so an integral diverges or has tails "
        "too heavy for a Box. Give the box finite ends, or loosen tol."
    )


def _gap(rule: Cubature, at: Weighed, tol: float) -> tuple[float, float]:
    """How far finer rules differ, in the mass or in any mix of the features, with a margin.

    The second figure leaves out what the rounding of the features' means can explain.
    """
    nodes, units = rule.nodes, at.allowance(1.0)
    unseen = nodes.share_of(at, rule.laid.touches) + rule.leak(at) / 8
    rows = (nodes.table[:-1] - at.mean[:, None]) / units[:, None] * np.sqrt(at.shares)
    variances, axes = np.linalg.eigh(rows @ rows.T)
    whitening = axes / np.sqrt(np.maximum(variances, 1e-12 * variances.max(initial=1)))
    rounding = np.linalg.norm(
        16 * EPS * np.abs(at.mean) / units * (at.unit > 0) @ np.abs(whitening)
    )
    error = reducible = max(unseen, rule.blur(at))
    # Where the integrals are all but exact, what the solver left of the residuals counts.
    left = 2 * np.linalg.norm(nodes.misses(at) * (at.beta != 0) / units @ whitening)
    for variant in (1, 2):
        finer = rule.check(variant).weigh(at.beta)
        shift = np.linalg.norm((finer.mean - at.mean) / units @ whitening)
        gap = np.nan_to_num(
            rule.margin * np.hypot(finer.log_total - at.log_total, shift), nan=1, posinf=1
        )
        error, reducible = max(error, gap), max(reducible, gap - min(rounding, 1e-6))
        # Two rules can agree by chance, but hardly to ten digits.
        if reducible > tol or error < 1e-10:
            break
    return float(max(error, min(left, tol))), float(reducible)


def _rays(rule: Cubature) -> tuple[Array, Array]:
    """The table, and the log of the volume per unit of g, at points along rays past the rule."""
    frame, d = rule.frame, len(rule.frame.centre)
    directions = np.random.default_rng(0).standard_normal((100, d))
    directions = np.vstack([directions, np.eye(d), np.linalg.inv(frame.root).T])
    directions /= np.linalg.norm(directions, axis=1)[:, None]
    radii = np.abs(rule.laid.g).max() * 4.0 ** np.r_[0.25, 1:30:2]
    g = (np.vstack([directions, -directions]) * radii[:, None, None]).reshape(-1, d)
    x, log_jacobian = frame.place(g.T)
    table = rule.nodes.features(x)
    kept = usable(table) & (table[-1] > -np.inf)
    return table[:, kept], log_jacobian[kept]


def _is_barred(rule: Cubature, at: Weighed, held: Array, table: Array, tol: float) -> bool:
    """Whether each held row that misses its target pulls its β the way that makes mass infinite."""
    misses = rule.nodes.misses(at)
    sizes = table[:-1] / at.allowance(1.0)[:, None]
    for row in np.flatnonzero(held & (np.abs(misses) > at.allowance(max(tol, 1e-6)))):
        others = np.abs(np.delete(sizes, row, axis=0)).max(axis=0, initial=1)
        if not (-np.sign(misses[row]) * sizes[row] > 1e6 * (others + np.abs(table[-1]))).any():
            return False
    return True


def _runaway(features: Features, at: Weighed, rays: tuple[Array, Array], tol: float) -> int | None:
    """The coordinate of β that is most to blame, if mass turns up along rays past the rule."""
    table, log_volumes = rays
    terms = at.beta[:, None] * (table[:-1] - features.pulled_to(at.beta)[:, None])
    scores = terms.sum(axis=0) - 1e-12 * np.abs(terms).sum(axis=0)
    logs = scores + table[-1] + log_volumes - at.log_total
    logs = np.where(np.isnan(logs), -np.inf, logs)
    if logs.max(initial=-np.inf) < np.log(tol) or not (terms[:, logs.argmax()] > 0).any():
        return None
    return int(terms[:, logs.argmax()].argmax())


def _describe(rule: Cubature) -> str:
    axes = np.eye(len(rule.frame.centre)) * rule.reach
    x = rule.frame.place(stretch(np.hstack([axes, -axes]))[0])[0]
    return f"from {x.min():.3g} to {x.max():.3g}"


def integrate(rule: Cubature, beta: Array, rows: slice, tol: float) -> Array:
    """The means of a table under a fixed β, with some rows and the events within `tol`."""
    while True:
        at = rule.refine(beta, tol)
        if rule.leak(at) > 4 * tol:
            _widen(rule, rule.reach * _WIDER)
            continue
        finer = rule.check(1).weigh(beta)
        shift = np.maximum(np.abs(finer.mean - at.mean) - at.allowance(0.0), 0)
        if (error := (shift / at.allowance(1.0))[rows.start :].max()) <= tol + 4 * rule.blur(at):
            return finer.mean
        if not rule.sharpen(at, tol, error):
            raise out_of_reach(error, tol, ADVICE)
