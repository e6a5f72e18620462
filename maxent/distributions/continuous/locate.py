"""Find where in a box the mass must be, before any attempt to integrate it."""

from dataclasses import replace

import numpy as np

from maxent.distributions.continuous.cubature import Frame, Laid, Rule
from maxent.distributions.continuous.edge import Hull, require_events
from maxent.distributions.continuous.features import Features, usable
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.verdicts import no_density
from maxent.dual.minimise import minimise
from maxent.errors import ConvergenceError, InfeasibleError, MaxEntError, listing
from maxent.matrices import Array

_SIZES = 2.0 ** np.arange(-100, 101)
_ROUNDS = 200
# Far nodes can slow Newton's method to a crawl, and near ones alone can miss the targets. So each
# time that the frame stalls, the next of these is tried.
_RADII = [3.5, 2.5, 1.8, 4.5, 6]


def settle(nodes: Nodes, beta: Array, held: Array, tol: float, most: int) -> tuple[Weighed, int]:
    """Take up to `most` Newton steps on fixed nodes. Also returns how many there were."""
    at, steps = nodes.weigh(beta * ~held), 0
    for _ in range(4):  # each time in the units of the last answer
        problem, factor = nodes.problem(at, tol / 4, held)
        state = minimise(problem, at.beta / factor, most - steps)
        at, steps = nodes.weigh(state.point.beta * factor), steps + state.iterations
        if steps >= most or nodes.are_met(at, tol / 2, held):
            break
    return at, steps


def require_interior(laid: Laid, at: Weighed) -> None:
    nodes = laid.nodes
    hull = Hull(nodes, np.zeros(nodes.features.size, bool))
    try:
        hull.require_interior(nodes, at, laid.blur(at), nodes.table)
    except InfeasibleError as error:
        raise _confirmed(error, nodes.features) from None


def _confirmed(error: InfeasibleError, features: Features) -> MaxEntError:
    """Modes narrower than a rule's spacing look like an edge, but then the targets are missed."""
    targets = features.stated.targets
    named = np.isin(targets.names, error.constraints)
    if named.sum() > 1 and error.closest is not None:
        reached = error.closest[named]
        wanted = np.clip(reached, targets.lower[named], targets.upper[named])
        if not np.allclose(reached, wanted, rtol=1e-4, atol=1e-8 * np.abs(wanted).max()):
            return ConvergenceError(
                f"The targets of {listing(error.constraints)} are not attainable, or need modes "
                "too "
                "narrow for a box's rule. Check them, or solve one coordinate on an Interval."
            )
    return error


def _scan(frame: Frame, features: Features, axes: Array, rest: float) -> tuple[Array, Array]:
    """Coordinates at every scale, and the table as the given axes run through them."""
    is_open = np.isinf(frame.bounds).all(axis=1)
    straight = np.concatenate([-_SIZES[::-1], _SIZES])
    steps = np.where(is_open, straight[:, None], np.linspace(-100, 100, len(straight))[:, None])
    y = np.where(axes, steps, rest)
    table = features(frame.chart(y)[0])
    return y, np.where(usable(table) & (table[-1] > -np.inf), table, np.nan)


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
            places = places[np.abs(y[places]) > 2 * _SIZES[0]]
            if len(places):
                found.append(y[places[np.argsort(np.abs(y[places]))[:4]]])
    return found


def first_frame(bounds: Array, features: Features) -> Frame:
    """A frame wide enough to cover the places where the features meet their targets."""
    d = len(bounds)
    frame, scales = Frame(bounds, np.zeros(d), np.eye(d)), np.ones(d)
    places, is_lone = [], np.zeros(features.size, bool)
    for axes in np.eye(d, dtype=bool):
        (y, table), (_, other) = (_scan(frame, features, axes, rest) for rest in (0.37, 0.81))
        varies = np.fmax.reduce(table, axis=1) > np.fmin.reduce(table, axis=1)
        own = (varies & ~(np.abs(table - other) > 0).any(axis=1))[:-1]
        places.append(_crossings(features, y[:, axes.argmax()], table, np.flatnonzero(own)))
        if features.prior is not None and varies[-1]:
            places[-1].append(y[np.nanargmax(table[-1] + frame.chart(y)[1]), axes] + [-1, 1])
        is_lone |= own
    y, table = _scan(frame, features, np.ones(d, bool), 0)
    for axis, own_places in enumerate(places):
        if len(own_places) < 2:
            own_places += _crossings(features, y[:, axis], table, np.flatnonzero(~is_lone))
        if not own_places:
            continue
        crossings = np.concatenate(own_places)
        if np.isinf(bounds[axis]).all():
            scales[axis] = 1.5 * np.abs(crossings).max()
        else:
            frame.centre[axis], scales[axis] = np.median(crossings), 1.5 + np.ptp(crossings) / 2
    return replace(frame, root=np.diag(scales))


def _under_normal(laid: Laid, radius: float) -> Nodes:
    """The nodes with the frame's normal distribution in place of the prior, cut at a radius."""
    log_prior = laid.nodes.table[-1]
    is_alive = (log_prior > -np.inf) & (
        np.vecdot(laid.g, laid.g) < radius**2 + 1.5 * (laid.g.shape[1] - 2)
    )
    return replace(laid.nodes, log_volumes=np.where(is_alive, laid.log_normal - log_prior, -np.inf))


def _towards_prior(frame: Frame, features: Features) -> Frame:
    """The frame of the prior, kept from spreading much past the first frame if it is flat."""
    first = frame
    for _ in range(_ROUNDS):
        laid = Rule(frame).lay(features)
        offsets = (frame.centre - first.centre + laid.g @ frame.root.T) / first.root.diagonal()
        laid.nodes.alive  # noqa: B018 - raises if the prior is zero at every node
        frame, change = laid.towards(laid.nodes.log_weights - np.vecdot(offsets, offsets) / 18)
        if change < 0.5:
            break
    return frame


def locate(bounds: Array, features: Features) -> tuple[Frame, Array]:
    """A frame whose rule has the targets well inside its hull, and a β to start from on it.

    Each round tilts the frame's normal distribution towards the targets and moves the frame there.
    A normal has finite mass under any tilt on the nodes, so this cannot run off to infinity.
    """
    frame, zeros, visited = first_frame(bounds, features), np.zeros(features.size), []
    if features.prior is not None:
        frame = _towards_prior(frame, features)
    stalls = 0
    for turn in range(_ROUNDS):
        laid = Rule(frame).lay(features)
        nodes, held = _under_normal(laid, _RADII[stalls % len(_RADII)]), laid.nodes.repeated
        visited.append(laid.nodes.alive.table[:, :: 1 + len(laid.g) // 1000])
        # Far from the targets, a full solve would pile the mass on the rule's edge.
        at, frame, change = _tilt(laid, nodes, held, 2)
        if is_close := change < 0.4 or (change < np.inf and turn % 16 == 15):
            at, moved, change = _tilt(laid, nodes, held, 15 + 5 * min(stalls, 10))
            if nodes.are_met(at, 0.05):
                require_events(laid.nodes)
                log_masses = nodes.log_weights + features.scores(at.beta, nodes.table)
                return moved, laid.nodes.imitate(log_masses, held)
            if (stalls := stalls + 1) % 4 == 0:
                require_interior(laid, at)
        start = nodes.weigh(zeros)
        distance = np.abs(nodes.misses(start)) / start.allowance(1.0) * (features.sigma == 0)
        is_settled = nodes.are_met(at, 0.05, held) and is_close
        is_collapsed = laid.blur(start) > 1e-3 or at.shares[laid.touches].sum() > 0.5
        if is_settled or is_collapsed or distance[~held].max(initial=0) > 1e4:
            break
    table = np.hstack([*visited, *_far_tables(frame, features)])
    table = table[:, ~np.isnan(table[-1])]
    ranges = np.array([table[:-1].min(axis=1), table[:-1].max(axis=1)]).T
    ranges = np.where(np.abs(ranges) > 1e29, ranges * np.inf, ranges * (np.abs(ranges) > 1e-29))
    everywhere = Nodes(features, np.hstack(visited), np.zeros(sum(t.shape[1] for t in visited)))
    hull = Hull(everywhere, np.zeros_like(held))
    if error := hull.conflict(ranges, ranges[:, 0] == ranges[:, 1], "in the box"):
        raise error
    if is_collapsed:
        raise _confirmed(no_density(features, at), features)
    raise ConvergenceError(
        "No region of the box was found whose mass could meet the targets. Narrow the box to "
        "where the mass is, or measure x from an origin near it."
    )


def _tilt(laid: Laid, nodes: Nodes, held: Array, steps: int) -> tuple[Weighed, Frame, float]:
    at = settle(nodes, np.zeros(len(held)), held, 0.02, steps)[0]
    return at, *laid.towards(nodes.log_weights + nodes.features.scores(at.beta, nodes.table))


def _far_tables(frame: Frame, features: Features) -> list[Array]:
    d = len(frame.centre)
    return [
        _scan(frame, features, axes, 0.37)[1] for axes in np.vstack([np.eye(d), np.ones(d)]) > 0
    ]
