"""Solve on a box: settle the frame, reach past the tails, then refine until finer rules agree."""

from dataclasses import dataclass, replace

import numpy as np

from maxent.distributions.continuous.cubature import FIRST_REACH, Frame, Laid, Rule
from maxent.distributions.continuous.features import Features, usable
from maxent.distributions.continuous.follow import Budget
from maxent.distributions.continuous.locate import require_interior, settle
from maxent.distributions.continuous.nodes import Weighed
from maxent.distributions.continuous.verdicts import no_maximum, out_of_reach
from maxent.dual.report import Report
from maxent.errors import ConvergenceError
from maxent.matrices import EPS, Array

ADVICE = "Kinks, steps and many dimensions all slow the integration of a Box."
_WIDER = 1.3
# In u. The first is ten thousand times the frame's scale, and the second 1e15 times.
_ESCAPE_REACH, _LAST_REACH = 18, 70
# A rise in entropy of this many nats is a volume 1e26 times that in which the targets were met.
_ESCAPE_GAIN = 60
_ROUNDS, _STEPS = 200, 30


@dataclass(frozen=True)
class Converged:
    laid: Laid
    at: Weighed
    report: Report
    error: float


def converge(frame: Frame, features: Features, beta: Array, budget: Budget) -> Converged:
    start = beta
    tol, rule, first = budget.options.tol, Rule(frame), None
    held, may_hold, moves, escapes = np.zeros(features.size, bool), True, 0, 0
    for _ in range(_ROUNDS):
        nodes = (laid := rule.lay(features)).nodes
        idle = held | nodes.repeated
        at, steps = _solve(laid, beta, idle, tol)
        budget.spend(steps)
        beta, is_met = at.beta, nodes.are_met(at, tol, idle)
        if steps > 20 or not is_met:
            require_interior(laid, at)
        first = at.log_total if is_met and first is None else first
        if is_met and at.log_total - (first or 0) > _ESCAPE_GAIN and np.isinf(frame.bounds).any():
            if not held.any():
                raise no_maximum(_describe(rule))
            held[:], may_hold, rule, beta = False, False, Rule(frame), start
            continue

        moved, change = laid.towards(nodes.log_weights + features.scores(beta, nodes.table))
        is_leaking = laid.nodes.share_of(at, laid.is_outer) > tol / 4
        is_off = change > (0.15 if moves < 8 and rule.level == 0 else 0.7)
        if is_off and is_met:
            rule, moves = replace(rule, frame=moved), moves + 1
            if moves % 12:  # a frame that never settles must not hide tails that never end
                continue
        runaway = _runaway(laid, at, tol)
        if runaway is not None and may_hold:
            held[runaway] = True
            continue
        is_wrongly_held = held & (
            np.abs(nodes.misses(at)) > at.allowance(max(tol, 0.1 / 2**rule.level))
        )
        if is_wrongly_held.any() and not (is_leaking and rule.reach < 2 * FIRST_REACH):
            if is_met and not is_leaking and _is_barred(laid, at, held, tol):
                raise no_maximum(_describe(rule))
            held[:], may_hold = False, False
            continue
        # Only a β that meets the targets says anything about where their mass goes.
        escapes += is_met and runaway is not None
        if is_leaking or runaway is not None:
            if runaway is not None and rule.reach > _ESCAPE_REACH:
                raise no_maximum(_describe(rule)) if escapes else _heavy_tails()
            rule = replace(rule, reach=rule.reach * _WIDER, level=rule.level * (runaway is None))
            if rule.reach > _LAST_REACH or not rule.is_affordable(features):
                raise _heavy_tails()
            continue

        error, reducible = _gap(laid, at, tol)
        if reducible > tol + 4 * laid.blur(at):
            if not rule.finer().finer().is_affordable(features):
                raise out_of_reach(error, tol, ADVICE)
            rule = _next_rule(rule, features, error / tol)
        elif nodes.are_met(at, tol):
            report, at = nodes.finish(at, budget.options, held, nodes.repeated)
            return Converged(laid, at, report, error)
        elif held.any():
            held[:], may_hold, rule = False, False, replace(rule, level=0)
        else:
            raise nodes.stalled(at)
    raise ConvergenceError("The rule never settled on the mass. Narrow the box, or loosen tol.")


def _solve(laid: Laid, beta: Array, held: Array, tol: float) -> tuple[Weighed, int]:
    """Solve on a rule. If its far nodes slow Newton's method, work outwards from the middle."""
    nodes, radii = laid.nodes, np.linalg.norm(laid.g, axis=1)
    at, steps = settle(nodes, beta, held, min(tol, 1e-8), _STEPS)
    if nodes.are_met(at, tol, held):
        return at, steps
    beta, last, radius = 0 * beta, at.beta, np.sqrt(laid.rule.dimension + 2)
    while radius < radii.max():
        inner, radius = nodes.take(radii < radius), 1.4 * radius
        if (inner.log_weights > -np.inf).any():
            is_warm = inner.weigh(beta).log_total < inner.weigh(0 * beta).log_total
            part = settle(inner, beta * is_warm, held, 1e-3, _STEPS)[0]
            beta = part.beta * inner.are_met(part, 0.01, held)
            last = beta if beta.any() else last
            if beta.any() and nodes.weigh(beta).log_total < part.log_total + 0.1:
                break
    at, more = settle(nodes, beta, held, min(tol, 1e-8), _STEPS)
    # A descent that failed ends anywhere, but an inner answer shows what runs away outside it.
    return at if nodes.are_met(at, tol, held) else nodes.weigh(last), steps + more


def _heavy_tails() -> ConvergenceError:
    return ConvergenceError(
        "The outermost nodes of the widest rule still count, so an integral diverges or has tails "
        "too heavy for a Box. Give the box finite ends, or loosen tol."
    )


def _next_rule(rule: Rule, features: Features, excess: float) -> Rule:
    """Sobol's error at best halves with each level, so the levels that cannot do are skipped."""
    for _ in range(max(int(np.log2(excess)), 1) if rule.is_random else 1):
        if rule.finer().finer().is_affordable(features):
            rule = rule.finer()
    return rule


def _gap(laid: Laid, at: Weighed, tol: float) -> tuple[float, float]:
    """Twice the most by which finer rules differ, in the mass or in any mix of the features.

    The second figure leaves out what the rounding of the features' means can explain.
    """
    nodes, units = laid.nodes, at.allowance(1.0)
    unseen = nodes.share_of(at, laid.touches) + nodes.share_of(at, laid.is_outer) / 8
    rows = (nodes.table[:-1] - at.mean[:, None]) / units[:, None] * np.sqrt(at.shares)
    variances, axes = np.linalg.eigh(rows @ rows.T)
    whitening = axes / np.sqrt(np.maximum(variances, 1e-12 * variances.max(initial=1)))
    rounding = np.linalg.norm(
        16 * EPS * np.abs(at.mean) / units * (at.unit > 0) @ np.abs(whitening)
    )
    error = reducible = max(unseen, laid.blur(at))
    for variant in (1, 2):
        finer = laid.rule.finer(variant).lay(nodes.features).nodes.weigh(at.beta)
        shift = np.linalg.norm((finer.mean - at.mean) / units @ whitening)
        gap = np.nan_to_num(2 * np.hypot(finer.log_total - at.log_total, shift), nan=1, posinf=1)
        error, reducible = max(error, gap), max(reducible, gap - min(rounding, 1e-6))
        # Two rules can agree by chance, but hardly to ten digits.
        if reducible > tol or error < 1e-10:
            break
    return float(error), float(reducible)


def _rays(laid: Laid) -> tuple[Array, Array]:
    """The table, and the log of the volume per unit of g, at points along rays past the rule."""
    frame, d = laid.rule.frame, laid.rule.dimension
    directions = np.random.default_rng(0).standard_normal((100, d))
    directions = np.vstack([directions, np.eye(d), np.linalg.inv(frame.root).T])
    directions /= np.linalg.norm(directions, axis=1)[:, None]
    radii = np.abs(laid.g).max() * 4.0 ** np.r_[0.25, 1:30:2]
    g = (np.vstack([directions, -directions]) * radii[:, None, None]).reshape(-1, d)
    x, log_jacobian = frame.chart(frame.centre + g @ frame.root.T)
    table = laid.nodes.features(x)
    kept = usable(table) & (table[-1] > -np.inf)
    return table[:, kept], log_jacobian[kept] + np.log(frame.root.diagonal()).sum()


def _is_barred(laid: Laid, at: Weighed, held: Array, tol: float) -> bool:
    """Whether each held row that misses its target pulls its β the way that makes mass infinite."""
    misses, table = laid.nodes.misses(at), _rays(laid)[0]
    sizes = table[:-1] / at.allowance(1.0)[:, None]
    for row in np.flatnonzero(held & (np.abs(misses) > at.allowance(max(tol, 1e-6)))):
        others = np.abs(np.delete(sizes, row, axis=0)).max(axis=0, initial=1)
        if not (-np.sign(misses[row]) * sizes[row] > 1e6 * (others + np.abs(table[-1]))).any():
            return False
    return True


def _runaway(laid: Laid, at: Weighed, tol: float) -> int | None:
    """The coordinate of β that is most to blame, if mass turns up along rays past the rule."""
    features, (table, log_volumes) = laid.nodes.features, _rays(laid)
    terms = at.beta[:, None] * (table[:-1] - features.pulled_to(at.beta)[:, None])
    scores = terms.sum(axis=0) - 1e-12 * np.abs(terms).sum(axis=0)
    logs = scores + table[-1] + log_volumes - at.log_total
    logs = np.where(np.isnan(logs), -np.inf, logs)
    if logs.max(initial=-np.inf) < np.log(tol) or not (terms[:, logs.argmax()] > 0).any():
        return None
    return int(terms[:, logs.argmax()].argmax())


def _describe(rule: Rule) -> str:
    d = rule.dimension
    x = rule.frame.place(np.vstack([np.eye(d), -np.eye(d)]) * max(rule.reach, FIRST_REACH))[1]
    return f"from {x.min():.3g} to {x.max():.3g}"


def integrate(rule: Rule, features: Features, beta: Array, rows: slice, tol: float) -> Array:
    """The means of a table under a fixed β, with some rows and the events within `tol`."""
    wanted = np.arange(features.size) >= rows.start
    last = rule.lay(features).nodes.weigh(beta)
    while True:
        laid = (rule := rule.finer(3)).lay(features)
        at = laid.nodes.weigh(beta)
        leak = laid.nodes.share_of(at, laid.is_outer) / 4
        shift = np.maximum(np.abs(at.mean - last.mean) - at.allowance(0.0), 0)
        error = max((shift / at.allowance(1.0))[wanted].max(), leak)
        if error <= tol + 4 * laid.blur(at):
            return at.mean
        if leak > tol:
            rule = replace(rule, level=rule.level - 1, reach=rule.reach * _WIDER)
        if rule.reach > _LAST_REACH or not rule.finer().is_affordable(features):
            raise _heavy_tails() if leak > tol else out_of_reach(error, tol, ADVICE)
        last = at
