"""Find where in a box the mass must be, before any attempt to integrate it."""

from dataclasses import replace

import numpy as np

from maxent.core.solvers.newton import minimise
from maxent.distributions.continuous.box.cells import MOST_DIMENSIONS, aligned
from maxent.distributions.continuous.box.conflict import (
    RESTS,
    SIZES,
    chart,
    confirmed,
    find_conflict,
    scan,
)
from maxent.distributions.continuous.box.frame import Frame
from maxent.distributions.continuous.box.sobol import Sobol
from maxent.distributions.continuous.edge import Hull, require_events
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.verdicts import no_density
from maxent.errors import ConvergenceError, MaxEntError
from maxent.linalg import Array

_ROUNDS, _ROUNDS_BEFORE_CELLS = 200, 60
# Far nodes can slow Newton's method to a crawl, and near ones alone can miss the targets. So each
# time that the frame stalls, the next of these is tried.
_RADII = [3.5, 2.5, 1.8, 4.5, 6]


def _crossings(features: Features, y: Array, table: Array, rows: Array) -> list[Array]:
    """For each of the rows that meets its target along a scan, the coordinates where it does."""
    found = []
    for row in rows:
        for bound in {bounds[row] for bounds in features.layout.bounds}:
            miss = table[row] - bound
            places = np.flatnonzero(np.sign(miss[:-1]) * np.sign(miss[1:]) < 0)
            if not len(places) and np.isfinite(miss).any():
                places = np.nanargmin(np.abs(miss), keepdims=True)
                places = places[(places > 0) & (places < len(miss) - 1)]
            places = places[np.abs(y[places]) > 2 * SIZES[0]]
            if len(places):
                found.append(y[places[np.argsort(np.abs(y[places]))[:4]]])
    return found


def first_frame(bounds: Array, features: Features) -> Frame:
    """A frame wide enough to cover the places where the features meet their targets."""
    d = len(bounds)
    frame, scales = Frame(bounds, np.zeros(d), np.eye(d)), np.ones(d)
    places, is_lone = [], np.zeros(features.size, bool)
    for axes in np.eye(d, dtype=bool):
        (y, table), (_, other) = (scan(frame, features, axes, rest) for rest in RESTS)
        varies = np.fmax.reduce(table, axis=1) > np.fmin.reduce(table, axis=1)
        own = (varies & ~(np.abs(table - other) > 0).any(axis=1))[:-1]
        places.append(_crossings(features, y[:, axes.argmax()], table, np.flatnonzero(own)))
        if features.prior is not None and varies[-1]:
            places[-1].append(y[np.nanargmax(table[-1] + chart(frame, y)[1]), axes] + [-1, 1])
        is_lone |= own
    y, table = scan(frame, features, np.ones(d, bool), 0)
    for axis, own_places in enumerate(places):
        if len(own_places) < 2:
            shared = np.flatnonzero(~is_lone)
            own_places += _crossings(features, y[:, axis], table, shared)
            if np.isinf(bounds[axis]).all():
                # Along the diagonal, the coordinate in the smallest units hides all the others.
                alone, values = scan(frame, features, np.arange(d) == axis, 0)
                own_places += _crossings(features, alone[:, axis], values, shared)
        if not own_places:
            continue
        crossings = np.concatenate(own_places)
        if np.isinf(bounds[axis]).all():
            scales[axis] = 1.5 * np.abs(crossings).max()
        else:
            frame.centre[axis], scales[axis] = np.median(crossings), 1.5 + np.ptp(crossings) / 2
    frame = replace(frame, root=np.diag(scales))
    return frame if features.prior is None else _towards_prior(frame, features)


def _under_normal(rule: Sobol, radius: float) -> Nodes:
    """The nodes with the frame's normal distribution in place of the prior, cut at a radius."""
    log_prior, g = rule.nodes.table[-1], rule.laid.g
    is_alive = (log_prior > -np.inf) & (np.square(g).sum(axis=0) < radius**2 + 1.5 * (len(g) - 2))
    return replace(rule.nodes, log_volumes=np.where(is_alive, rule.log_normal - log_prior, -np.inf))


def _towards_prior(first: Frame, features: Features) -> Frame:
    """The frame of the prior, kept from spreading much past the first frame if it is flat."""
    frame = first
    for _ in range(_ROUNDS):
        rule = Sobol(frame, features)
        offsets = (
            frame.centre - first.centre + rule.laid.g.T @ frame.root.T
        ) / first.root.diagonal()
        if rule.nodes.log_weights.max() == -np.inf:
            break
        frame, change = rule.towards(rule.nodes.log_weights - np.vecdot(offsets, offsets) / 18)
        if change < 0.5:
            break
    return frame


def locate(frame: Frame, features: Features) -> tuple[Frame, Array, MaxEntError | None]:
    """A frame that has the targets well inside its hull, and a β to start from on it.

    Each round tilts the frame's normal distribution towards the targets and moves the frame there.
    A normal has finite mass under any tilt on the nodes, so this cannot run off to infinity. If
    the targets are never met, the frame that came nearest is returned with the error to raise.
    """
    zeros, visited, stalls, least = np.zeros(features.size), [], 0, np.inf
    has_cells, best, doubt = len(frame.centre) <= MOST_DIMENSIONS, frame, None
    for turn in range(_ROUNDS_BEFORE_CELLS if has_cells else _ROUNDS):
        rule = Sobol(frame, features)
        nodes, held = _under_normal(rule, _RADII[stalls % len(_RADII)]), rule.nodes.repeated
        visited.append(rule.nodes.alive.table[:, :1000])
        # Far from the targets, a full solve would pile the mass on the rule's edge.
        at, frame, change = _tilt(rule, nodes, held, 2)
        if is_close := change < 0.4 or (change < np.inf and turn % 16 == 15):
            at, moved, change = _tilt(rule, nodes, held, 15 + 5 * min(stalls, 10))
            if nodes.are_met(at, 0.05):
                require_events(rule.nodes)
                beta = rule.nodes.imitate(nodes.log_masses(at.beta), held)
                return aligned(rule, at.shares, beta)[0] if has_cells else moved, beta, None
            if (stalls := stalls + 1) % 4 == 0 and ((doubt := _edge(rule, at)) or has_cells):
                break
        start = nodes.weigh(zeros)
        distance = np.abs(nodes.misses(start)) / start.allowance(1.0) * (features.sigma == 0)
        distance = distance[~held].max(initial=0)
        if distance < 1 or distance < least:
            widths = 2 * np.linalg.norm(rule.frame.root, axis=1)
            best, least = replace(rule.frame, root=np.diag(widths)), distance
        if rule.blur(start) > 1e-3 or at.shares[rule.laid.touches].sum() > 0.5:
            doubt = confirmed(no_density(features, at), features)
        if doubt or distance > 1e4 or (is_close and nodes.are_met(at, 0.05, held)):
            break
    lost = ConvergenceError(
        "No region of the box was found whose mass could meet the targets. Narrow the box to "
        "where the mass is, or measure x from an origin near it."
    )
    return best, zeros, find_conflict(frame, features, np.hstack(visited)) or doubt or lost


def _edge(rule: Sobol, at: Weighed) -> MaxEntError | None:
    hull = Hull(rule.nodes, np.zeros(len(at.beta), bool))
    ray = hull.supporting_ray(at, rule.nodes.table, is_thorough=True)
    if ray is None:
        return None
    verdict = hull.on_edge(ray, at, rule.blur(at), is_discrete=False)
    if not isinstance(verdict, MaxEntError):
        raise verdict
    return confirmed(verdict, rule.features)


def _tilt(rule: Sobol, nodes: Nodes, held: Array, most: int) -> tuple[Weighed, Frame, float]:
    """Take up to `most` Newton steps from 0, and find the frame of the result."""
    at = nodes.weigh(np.zeros(len(held)))
    for _ in range(4):  # each time in the units of the last answer
        problem, factor = nodes.problem(at, 0.005, held)
        state = minimise(problem, at.beta / factor, most)
        at, most = nodes.weigh(state.point.beta * factor), most - state.iterations
        if most <= 0 or nodes.are_met(at, 0.01, held):
            break
    return at, *rule.towards(nodes.log_masses(at.beta))
