"""Find where in a box the mass must be, before any attempt to integrate it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous.box.alignment import aligned
from maxent.distributions.continuous.box.cells import MOST_DIMENSIONS
from maxent.distributions.continuous.box.conflict import confirmed, find_conflict
from maxent.distributions.continuous.box.frame import Frame
from maxent.distributions.continuous.box.sobol import Sobol
from maxent.distributions.continuous.edge import Hull, require_events
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.finite import take_steps
from maxent.distributions.continuous.nodes import SPOILT, Nodes, Weighed
from maxent.distributions.continuous.verdicts import no_density
from maxent.errors import ConvergenceError, MaxEntError
from maxent.linalg import Array

# Cells can follow the mass themselves, so the search for it gives up sooner where there are some.
_ROUNDS = 200
_ROUNDS_BEFORE_CELLS = 60
# Far nodes can slow Newton's method to a crawl, and near ones alone can miss the targets. So each
# time that the frame stalls, the next of these is tried. Its square grows with the dimension.
_RADII = [3.5, 2.5, 1.8, 4.5, 6]
_SQUARE_PER_DIMENSION = 1.5
# Far from the targets, a full solve would pile the mass on the rule's edge. Close to them, it gets
# more steps, and more again for each stall.
_FAR_STEPS = 2
_CLOSE_STEPS = 15
_STEPS_PER_STALL = 5
_MOST_STALLS_COUNTED = 10
# A frame that moves by less than this is close. One that never is gets a full solve this often.
_CLOSE = 0.4
_FULL_SOLVE_EVERY = 16
_STALLS_PER_TEST = 4
# In deviations: what the steps aim at, when they may stop, when the targets count as located, and
# when they are hopelessly far.
_AIM = 0.005
_SOLVED = 0.01
_LOCATED = 0.05
_LOST = 1e4
# The steps start again this often, each time in the units of the last answer.
_RESCALINGS = 4
# The nodes of each round that are kept, to say which targets conflict.
_KEPT_NODES = 1000


class Located(NamedTuple):
    frame: Frame
    beta: Array
    doubt: MaxEntError | None = None
    """Why the targets seem to be out of reach, if they do. The frame then came nearest."""


def locate(frame: Frame, features: Features) -> Located:
    """A frame that has the targets well inside its hull, and a β to start from on it.

    Each round tilts the frame's normal distribution towards the targets and moves the frame there.
    A normal has finite mass under any tilt on the nodes, so this cannot run off to infinity.
    """
    search = _Search(frame, features)
    for turn in range(_ROUNDS_BEFORE_CELLS if search.has_cells else _ROUNDS):
        if located := search.move(turn):
            return located
        if search.is_over:
            break
    lost = ConvergenceError(
        "No region of the box was found whose mass could meet the targets. Narrow the box to "
        "where the mass is, or measure x from an origin near it."
    )
    conflict = find_conflict(search.frame, features, np.hstack(search.visited))
    return Located(search.nearest, np.zeros(features.size), conflict or search.doubt or lost)


class _Search:
    def __init__(self, frame: Frame, features: Features) -> None:
        self.frame = frame
        self.features = features
        self.has_cells = len(frame.centre) <= MOST_DIMENSIONS
        self.visited: list[Array] = []
        self.nearest = frame
        self.doubt: MaxEntError | None = None
        self.is_over = False
        self._least_distance = np.inf
        self._stalls = 0

    def move(self, turn: int) -> Located | None:
        rule = Sobol(self.frame, self.features)
        nodes = _under_normal(rule, _RADII[self._stalls % len(_RADII)])
        self.visited.append(rule.nodes.alive.table[:, :_KEPT_NODES])
        at, self.frame, change = _tilt(rule, nodes, _FAR_STEPS)
        is_due = change < np.inf and (turn + 1) % _FULL_SOLVE_EVERY == 0
        if change < _CLOSE or is_due:
            steps = _CLOSE_STEPS + _STEPS_PER_STALL * min(self._stalls, _MOST_STALLS_COUNTED)
            at, moved, _ = _tilt(rule, nodes, steps)
            if nodes.are_met(at, _LOCATED):
                require_events(rule.nodes)
                beta = rule.nodes.imitate(nodes.log_masses(at.beta), rule.nodes.repeated)
                return Located(aligned(rule, at.shares, beta)[0] if self.has_cells else moved, beta)
            if self._stall(rule, at):
                return None
            # Only rows that repeat others are missed, and no move can change that.
            self.is_over = nodes.are_met(at, _LOCATED, rule.nodes.repeated)
        self._take_stock(rule, nodes, at)
        return None

    def _stall(self, rule: Sobol, at: Weighed) -> bool:
        """Count a full solve that missed the targets. True if that ends the search."""
        self._stalls += 1
        if self._stalls % _STALLS_PER_TEST == 0:
            self.doubt = _edge(rule, at)
            self.is_over = self.has_cells or self.doubt is not None
        return self.is_over

    def _take_stock(self, rule: Sobol, nodes: Nodes, at: Weighed) -> None:
        """Keep the frame if it is the nearest yet, and end a search that is hopeless."""
        untilted = nodes.weigh(np.zeros(self.features.size))
        distances = np.abs(nodes.misses(untilted)) / untilted.allowance(1.0)
        is_firm = (self.features.sigma == 0) & ~rule.nodes.repeated
        distance = distances[is_firm].max(initial=0)
        if distance < max(self._least_distance, 1):
            self.nearest = replace(rule.frame, root=2 * rule.frame.upright.root)
            self._least_distance = distance
        if rule.blur(untilted) > SPOILT or at.shares[rule.laid.touches].sum() > 0.5:
            self.doubt = confirmed(no_density(self.features, at), self.features)
        self.is_over |= self.doubt is not None or distance > _LOST


def _under_normal(rule: Sobol, radius: float) -> Nodes:
    """The nodes with the frame's normal distribution in place of the prior, cut at a radius."""
    log_prior = rule.nodes.table[-1]
    g = rule.laid.g
    is_near = np.square(g).sum(axis=0) < radius**2 + _SQUARE_PER_DIMENSION * (len(g) - 2)
    is_alive = is_near & (log_prior > -np.inf)
    return replace(rule.nodes, log_volumes=np.where(is_alive, rule.log_normal - log_prior, -np.inf))


def _tilt(rule: Sobol, nodes: Nodes, most: int) -> tuple[Weighed, Frame, float]:
    """Take up to `most` Newton steps from 0, and find the frame of the result."""
    held = rule.nodes.repeated
    at = nodes.weigh(np.zeros(len(held)))
    for _ in range(_RESCALINGS):
        run = take_steps(nodes, at, held, _AIM, most=most)
        at = nodes.weigh(run.beta)
        most -= run.steps
        if most <= 0 or nodes.are_met(at, _SOLVED, held):
            break
    return at, *rule.towards(nodes.log_masses(at.beta))


def _edge(rule: Sobol, at: Weighed) -> MaxEntError | None:
    hull = Hull(rule.nodes, np.zeros(len(at.beta), bool))
    ray = hull.supporting_ray(at, rule.nodes.table, is_thorough=True)
    if ray is None:
        return None
    verdict = hull.on_edge(ray, at, rule.blur(at), is_discrete=False)
    if not isinstance(verdict, MaxEntError):
        raise verdict
    return confirmed(verdict, rule.features)
