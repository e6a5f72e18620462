"""Cells of a frame in two or three dimensions, halved wherever the mass is not resolved."""

from collections.abc import Callable
from dataclasses import InitVar, dataclass, field
from functools import partial, reduce
from typing import NamedTuple, Self

import numpy as np

from maxent.distributions.continuous.box import events, partition
from maxent.distributions.continuous.box.alignment import aligned
from maxent.distributions.continuous.box.cubature import (
    FIRST_REACH,
    LAST_REACH,
    Cubature,
    Laid,
    Proposal,
)
from maxent.distributions.continuous.box.frame import Frame, Modes, reach_of, stretch, unstretch
from maxent.distributions.continuous.lobatto import ORDER, errors, lobatto, rises
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.probes import find_strays
from maxent.errors import ConvergenceError
from maxent.history import record
from maxent.linalg import Array

MOST_DIMENSIONS = 3

# Distances in u. Peaks are sought out to the first, which is 8,000 times the frame's scale. The
# next puts nodes beyond a point, and the next takes in the whole of a peak. Nodes within the last
# of the rule's edge are its outermost.
_SCOUTED = 18
_PAST = 0.7
_PAST_A_PEAK = 1.2
_RIM = 0.6
_THINNEST = 1e-13
# The nodes on a side lie this share of the way in, since a step exactly there is neither cell's.
_INSET = 1e-11
_MOST_INSET = 1e-3

# The error that a cell may have: at first, then as a share of `tol`, and at the very least.
_FIRST_GOAL = 1e-3
_GOAL_SHARE = 0.1
_LEAST_GOAL = 1e-18
# The many cells along the edge of an event may each have an error of this share of `tol`.
_EDGE_GOAL_SHARE = 1e-4
# Each sharpening lowers the goal by at most the first factor, and then by the second until some
# cell is halved.
_MOST_SHARPENING = 1e-3
_SHARPENING = 8
# Below this `tol` the first cells are not worth checking.
_ROUGH_TOL = 1e-5
# The nodes that a smooth bell needs, over 4^d·d².
_COMFORT = 400
# A node that counts for less than this need not stay within a new frame's reach.
_FAINT = 1e-9

# A log density that varies by less than this across a cell hides no peak there.
_STEEP = 40
# A peak must lift a node by this share of that variation, and by this many nats more.
_LIFT_SHARE = 1 / 20
_LEAST_LIFT = 0.1
# A node where the prior underflows is taken to lie this many nats below the mass.
_UNDERFLOWED = 750
# Such a need to halve a cell outranks any that comes from its error.
_URGENT = 1e6
# Peaks are sought this many nats below what counts: near the mass, and by the scout.
_BELOW_GOAL = 4
_BELOW_SCOUTED = 10
# The scout reports nodes that count for this share of `tol`.
_SCOUT_SHARE = 0.01
# Mass enters a cell if a node next to it counts for this share of the goal.
_LEAKING = 1e-3
# Events that still hide after this many rounds of cuts are too many, or slanted and thin.
_MOST_TURNS = 8

Judge = Callable[[Laid], Array | None]
"""How much each cell needs halving along each axis, where 1 is the limit. None calls a halt."""


class _Part(NamedTuple):
    """The cells that are kept of some that were laid together."""

    ends: Array
    laid: Laid
    kept: Array | slice = slice(None)


@dataclass(eq=False)
class Cells(Cubature):
    """Each cell has a product of Gauss–Lobatto rules."""

    margin = 3  # at a step, the checks are hardly finer than the rule

    start: InitVar[Array | None] = None
    goal: float = _FIRST_GOAL
    """The error that a cell may have, however much less is asked. Only `sharpen` lowers it."""
    modes: Modes | None = None
    _turns: int = field(default=0, init=False)

    def __post_init__(self, start: Array | None) -> None:
        self._d = len(self.frame.centre)
        self._cell_nodes: int = ORDER**self._d
        # The number of nodes past which another frame is worth a thought.
        self._comfort: int = _COMFORT * 4**self._d * self._d**2
        if start is None:
            self._lay_anew()
        else:
            self._lay_cells(start)

    # Laying

    def _lay_cells(self, ends: Array) -> None:
        self.ends = ends
        self._set(self._sample(ends))

    def _lay_anew(self) -> None:
        if not self.level:
            self.goal = _FIRST_GOAL
        spans = self.modes.spans(self.frame) if self.modes else np.empty((0, self._d, 2))
        is_wide = partition.widths(spans).min(axis=1) > _THINNEST
        spans = spans[is_wide & (np.abs(spans).max(axis=(1, 2)) < LAST_REACH / 2)]
        self.reach = max(self.reach, np.abs(spans).max(initial=0) + _PAST)
        self._lay_cells(reduce(partition.graded, spans, partition.grid([0, self.reach], self._d)))

    def _extend(self, reach: float) -> None:
        shell = partition.shell(self.reach, reach, self._d)
        self.reach = reach
        self._join([_Part(self.ends, self.laid), _Part(shell, self._sample(shell))])

    def _sample(self, ends: Array, order: int = ORDER) -> Laid:
        d = self._d
        places, weights = lobatto(order)
        widths = partition.widths(ends)[..., None]
        inset = np.clip(self.frame.resolution / widths, _INSET, _MOST_INSET)
        g, logs = stretch(ends[..., :1] + widths * np.clip(places, inset, 1 - inset))
        logs += np.log(widths * weights)
        shapes = [(-1, *np.where(axis, order, 1)) for axis in np.eye(d)]
        nodes = np.empty((d, len(ends), *[order] * d))
        for axis, shape in enumerate(shapes):
            nodes[axis] = g[:, axis].reshape(shape)
        total = reduce(np.add, (logs[:, axis].reshape(shape) for axis, shape in enumerate(shapes)))
        return self._lay(nodes.reshape(d, -1), total.ravel())

    def _join(self, parts: list[_Part]) -> None:
        self.ends = np.concatenate([part.ends[part.kept] for part in parts])
        fields = []
        for number in range(len(Laid._fields)):
            pieces = [self._by_cell(part.laid[number])[..., part.kept, :] for part in parts]
            joined = np.concatenate(pieces, axis=-2)
            fields.append(joined.reshape(*joined.shape[:-2], -1))
        self._set(Laid(*fields))

    def _by_cell(self, values: Array) -> Array:
        """Values by node, as (..., cells, nodes)."""
        *rest, count = values.shape
        return values.reshape(*rest, count // self._cell_nodes, self._cell_nodes)

    def _cubes(self, values: Array) -> Array:
        """Values by node, as (..., cells, ORDER, ...)."""
        return values.reshape(*values.shape[:-1], -1, *[ORDER] * self._d)

    @property
    def _outermost(self) -> float:
        return float(stretch(np.array(self.reach - _RIM))[0])

    def blueprint(self) -> Callable[..., Self]:
        return partial(
            type(self),
            self.frame,
            reach=self.reach,
            level=self.level,
            start=self.ends,
            goal=self.goal,
            modes=self.modes,
        )

    def proposals(self, at: Weighed) -> list[Proposal]:
        weights = reduce(np.multiply.outer, [lobatto(ORDER)[1]] * self._d).ravel()
        ceilings = (self._by_cell(at.shares) / weights).max(axis=1)
        return [partial(partition.draw, self.ends, ceilings / ceilings.sum())]

    # Refinement

    def _halve(self, judge: Judge) -> bool:
        """Halve cells, and then their halves, until the judge is content or there is no room."""
        done = []
        latest = _Part(self.ends, self.laid)
        room = self.most_nodes // self._cell_nodes - len(self.ends)
        while room > 0 and (needs := judge(latest.laid)) is not None:
            needs = np.where(partition.widths(latest.ends) > _THINNEST, needs, 0)
            worst = needs.max(axis=1)
            wanted = np.argsort(-worst)[: min(np.count_nonzero(worst > 1), room)]
            if not len(wanted):
                break
            kept = np.ones(len(worst), bool)
            kept[wanted] = False
            done.append(latest._replace(kept=kept))
            ends = partition.halves(latest.ends[wanted], needs[wanted])
            latest = _Part(ends, self._sample(ends))
            room -= len(wanted)
            if not self.level and self.most_nodes - room * self._cell_nodes > 2 * self._comfort:
                break
        if done:
            self._join([*done, latest])
        return bool(done)

    def _hidden(self, logs: Array, heights: Array, level: float, least: float) -> Array:
        """The need to halve cells where a peak between the nodes could lift `logs` to a level."""
        cubes = self._cubes(heights)
        lifts = [
            rises(cubes.swapaxes(0, axis + 1), least).swapaxes(0, axis + 1).ravel()
            for axis in range(self._d)
        ]
        lift = reduce(np.add, lifts)
        is_lifted = lift > _LIFT_SHARE * least + _LEAST_LIFT
        tops = self._by_cell(np.where(is_lifted, logs + lift, -np.inf))
        best = tops.argmax(axis=1) + self._cell_nodes * np.arange(len(tops))
        shares = np.array([own[best] for own in lifts]).T / lift[best, None]
        return np.where(tops.ravel()[best, None] > level, _URGENT * shares, 0)

    def _errors(self, masses: Array) -> Array:
        """Each cell's error along each axis."""
        axes = "ijk"[: self._d]
        margins = [np.einsum(f"c{axes}->c{axis}", self._cubes(masses)) for axis in axes]
        return errors(np.stack(margins, axis=1))

    def _heights(self, at: Weighed, laid: Laid) -> tuple[Array, Array]:
        """The log density up to a constant, and the log mass of each node."""
        heights = self.features.scores(at.beta, laid.table) + laid.table[-1]
        logs = heights + laid.log_volumes - at.log_total
        if self.features.has_opaque_prior:
            # Read as merely very low, a prior that underflows still shows a ridge between nodes.
            heights = np.where(laid.table[-1] == -np.inf, at.log_total - _UNDERFLOWED, heights)
        return heights, logs

    def prepare(self, beta: Array, tol: float) -> None:
        """A β from other nodes may have its mass between these, where steps would lose it."""
        if self.level:
            return
        ceiling = self.nodes.weigh(0 * beta).log_total
        at = self.nodes.weigh(beta)
        while at.log_total < ceiling and self.improve(at, tol, seek_peaks=True):
            at = self.nodes.weigh(beta)

    def improve(self, at: Weighed, goal: float, seek_peaks: bool = False) -> bool:
        # One arbitrary mix of the features stands for them all; `check` looks at each.
        mix = at.mix * (at.unit > 0) / at.allowance(1.0)
        blur = 4 * self.blur(at)

        def judge(laid: Laid) -> Array | None:
            heights, logs = self._heights(at, laid)
            masses = np.exp(logs)
            mixed = mix @ laid.table[:-1] - mix @ at.mean
            moments = masses * mixed
            if not (masses.sum() < 2 and np.abs(moments).sum() < 3 * len(mix) + 1):
                return None  # the fit's own mass and units are out of date
            gaps = np.maximum(self._errors(masses), self._errors(moments))
            needs = gaps / (self.goal + blur * self._by_cell(masses).sum(axis=1, keepdims=True))
            if not seek_peaks:
                return needs
            logs += np.log1p(np.abs(mixed))
            return needs + self._hidden(logs, heights, np.log(self.goal) - _BELOW_GOAL, _STEEP)

        return self._halve(judge)

    def peak(self, beta: Array) -> float:
        def scores(laid: Laid) -> Array:
            is_alive = laid.table[-1] > -np.inf
            return np.where(is_alive, self.features.scores(beta, laid.table), -np.inf)

        def judge(laid: Laid) -> Array | None:
            logs = scores(laid)
            return None if logs.max() > -1 else self._hidden(logs, logs, -1, 0)

        while self._halve(judge) and not self.is_crowded:
            pass
        needs = judge(self.laid)
        return 0.0 if needs is None or needs.any() else float(scores(self.laid).max())

    def sharpen(self, at: Weighed, tol: float, error: float) -> bool:
        self.level += 1
        factor = max(tol / error / 4, _MOST_SHARPENING) if self.level > 1 else _GOAL_SHARE
        self.goal = min(factor * self.goal, _GOAL_SHARE * tol)
        while self.goal > _LEAST_GOAL and len(at.shares) + self._cell_nodes <= self.most_nodes:
            if self.improve(at, self.goal, seek_peaks=True) or self.level == 1:
                return True
            self.goal /= _SHARPENING
        return False

    @property
    def is_crowded(self) -> bool:
        return not self.level and len(self.laid.touches) > self._comfort

    def _better_frame(self, at: Weighed, is_early: bool) -> tuple[Frame, float] | None:
        frame, change = aligned(self, at.shares, at.beta)
        if self.is_crowded:
            self._comfort = min(3 * len(at.shares), self.most_nodes // 2)
            if change < 1 and self.is_crowded:
                raise ConvergenceError(
                    f"The mass gathers on a curve or surface too thin for {len(at.shares):,} nodes "
                    "to follow. The targets may be on the edge of what is attainable, or mass may "
                    "escape along it. Check them, or use coordinates in which it is straight."
                )
        if change < 1 or self.level:
            return None
        # A faint mode has little say in the frame, but must stay within its reach.
        g = self.laid.g[:, self.nodes.counts(at) > _FAINT]
        y = self.frame.root @ g + (self.frame.centre - frame.centre)[:, None]
        return frame, max(FIRST_REACH, reach_of(np.linalg.solve(frame.root, y)).max() + _PAST)

    # Checks

    def check(self, variant: int) -> Nodes:
        laid = self._sample(self.ends, ORDER + variant)
        return Nodes(self.features, laid.table, laid.log_volumes)

    def confirm(self, at: Weighed, tol: float) -> float | None:
        if not self.level and tol < _ROUGH_TOL and self.sharpen(at, tol, 1.0):
            return None
        if self.features.has_opaque_prior and self._follow_ridges(at):
            return None
        return super().confirm(at, tol)

    def uncover(self, at: Weighed, tol: float) -> bool:
        if reach := self._reach_of_far_mode(at, tol):
            self._reach_to(reach)
            self.refine(at.beta, tol)
            return True
        return self.probes_between and self._probe(at, slice(0, -1), tol)

    def _follow_ridges(self, at: Weighed) -> bool:
        """Halve each cell that mass is seen to enter through a side, until its own nodes see it.

        A thin ridge of a prior that underflows can cross a cell and leave all its nodes at zero.
        """
        counts = self._by_cell(self.nodes.counts(at))
        nodes = partition.heaviest_on_sides(self._cubes(counts.ravel()))
        cell, side = np.nonzero(np.take_along_axis(counts, nodes, axis=1) > _LEAKING * self.goal)
        u = unstretch(self._by_cell(self.laid.g)[:, cell, nodes[cell, side]])
        outwards = np.kron(np.eye(self._d), [-1, 1])[:, side]
        u += _MOST_INSET * outwards * partition.widths(self.ends[cell]).T
        table = self._table_at(u)
        levels = self.features.scores(at.beta, table) + table[-1] - _STEEP / 2

        def judge(laid: Laid) -> Array:
            highest = self._by_cell(self._heights(at, laid)[0]).max(axis=1)
            own = self._by_cell(laid.g)
            ends = unstretch(np.stack([own[..., 0].T, own[..., -1].T], axis=-1))
            is_blind = partition.holds_higher(ends, highest, u, levels)
            return is_blind[:, None] * (1 + partition.widths(ends))

        return self._halve(judge)

    def _reach_of_far_mode(self, at: Weighed, tol: float) -> float | None:
        """The reach that would take in a mode that lies beyond this rule, if one is found."""
        if self.reach >= _SCOUTED:
            return None
        shell = partition.shell(self.reach, _SCOUTED, self._d)
        scout = type(self)(self.frame, self.features, _SCOUTED, start=shell)
        level = np.log(_SCOUT_SHARE * tol)

        def judge(laid: Laid) -> Array | None:
            heights, logs = self._heights(at, laid)
            if logs.max() > level:
                return None
            return self._hidden(logs, heights, level - _BELOW_SCOUTED, _STEEP)

        scout._halve(judge)
        found = scout.laid.g[:, scout.nodes.counts(at) > _SCOUT_SHARE * tol]
        return float(reach_of(found).min()) + _PAST_A_PEAK if found.size else None

    # Events

    def _table_at(self, u: Array) -> Array:
        return self.features(self.frame.place(2 * np.sinh(u / 2))[0])

    def loosen(self, tol: float) -> None:
        """The edge of an event would take every spare node, if it had to meet the fit's goal."""
        self.goal = max(self.goal, _EDGE_GOAL_SHARE * tol)

    def _follow(self, at: Weighed, check: Nodes, finer: Weighed, rows: slice, tol: float) -> bool:
        def sums(nodes: Nodes, shares: Array) -> Array:
            terms = nodes.table[rows.start : -1] * shares / at.allowance(1.0)[rows.start :, None]
            return terms.reshape(len(terms), len(self.ends), -1).sum(axis=2)

        gaps = np.abs(sums(check, finer.shares) - sums(self.nodes, at.shares)).max(axis=0)
        is_missed = gaps > _GOAL_SHARE * tol + 4 * self.blur(at)
        once = iter([is_missed[:, None] * (1 + partition.widths(self.ends))])
        return self._halve(lambda _: next(once, None))

    def _u_of(self, cell: Array, place: Array) -> Array:
        low, high = self.ends[cell].T
        return low + place * (high - low)

    def _probe(self, at: Weighed, rows: slice, tol: float) -> bool:
        def evaluate(cell: Array, place: Array) -> Array:
            return self._table_at(self._u_of(cell, place))

        table = self._cubes(self.laid.table)
        strays = find_strays(table, self._cubes(at.shares), evaluate, self._turns)
        if strays is None:
            return False
        record("rule cut at a probe")
        self._turns += 1
        cuts = events.around_strays(self._table_at, strays, self._u_of(strays.cell, strays.place))
        if self._turns > _MOST_TURNS or not self._cut(cuts):
            raise ConvergenceError(
                f"{self.features.subject(strays.row[0])} has events or spikes between the nodes "
                "that are too many, or too thin and slanted, for the cells of a Box. Use "
                "coordinates in which they lie along the axes, or estimate from sample()."
            )
        self.cut_at_steps(slice(rows.start, -1))
        return True

    def cut_at_steps(self, rows: slice) -> None:
        """Put the sides of cells on the steps that lie square to an axis."""
        for _ in range(_MOST_TURNS):
            table = self._cubes(self.laid.table)
            u = self._cubes(unstretch(self.laid.g))
            if not self._cut(events.along_axes(self._table_at, table, u, rows)):
                return

    def _cut(self, cuts: events.Cuts) -> bool:
        """Cut every cell that each plane passes through. False if none, or if there is no room."""
        ends = self.ends
        margin = max(_THINNEST, 4 * self.frame.resolution)
        for axis, value in cuts:
            ends = partition.cut(ends, axis, value, margin)
            if len(ends) * self._cell_nodes > self.most_nodes:
                return False
        if len(ends) == len(self.ends):
            return False
        self.level = max(self.level, 1)  # which keeps the frame, and so the cuts
        self._lay_cells(ends)
        return True

    def upright_for(self, rows: slice, tol: float) -> Self:
        """Cells along the box's own axes, as events tend to be, if some of the rows are events."""
        values = self._by_cell(self.laid.table[rows])
        if not (values == values[..., :1]).all(axis=-1).any():
            return self
        return type(self)(
            self.frame.upright,
            self.features,
            self.reach + _PAST,
            level=1,
            probes_between=True,
            goal=_GOAL_SHARE * tol,
            modes=self.modes,
        )
