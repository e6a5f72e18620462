"""Cells of a frame in two or three dimensions, halved wherever the mass is not resolved."""

from collections.abc import Callable
from dataclasses import InitVar, dataclass, field
from functools import partial, reduce
from itertools import pairwise, product
from typing import Self

import numpy as np

from maxent.distributions.continuous.box import events
from maxent.distributions.continuous.box.cubature import (
    FIRST_REACH,
    LAST_REACH,
    Cubature,
    Laid,
    Proposal,
)
from maxent.distributions.continuous.box.frame import (
    Frame,
    Modes,
    reach_of,
    spread,
    stretch,
    unstretch,
)
from maxent.distributions.continuous.lobatto import ORDER, errors, lobatto, rises
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.probes import find_strays
from maxent.errors import ConvergenceError
from maxent.linalg import Array

MOST_DIMENSIONS = 3
# In u, which makes it 8,000 times the frame's scale.
_SCOUTED = 18
_FIRST_GOAL = 1e-3
# Below this tol the first cells are not worth checking.
_ROUGH_TOL = 1e-5
# The nodes on a side lie this share of the way in, since a step exactly there is neither cell's.
_INSET, _MOST_INSET = 1e-11, 1e-3
_THINNEST = 1e-13
# Cells are cut to this many standard deviations, within half as many of each of the prior's modes.
_MODE_WIDTHS = 12
# A rule that reaches this far past a point, in u, has nodes beyond it.
_PAST = 0.7
# Events that still hide after this many cuts are too many, or slanted and thin.
_MOST_TURNS = 8

Judge = Callable[[Laid], Array | None]
"""How much each cell needs halving along each axis, where 1 is the limit. None calls a halt."""


@dataclass(eq=False)
class Cells(Cubature):
    """Each cell has a product of Gauss–Lobatto rules."""

    margin = 3  # at a step, the checks are hardly finer than the rule

    start: InitVar[Array | None] = None
    goal: float = _FIRST_GOAL
    """The error that a cell may have, however much less is asked. Only `sharpen` lowers it."""
    comfort: int = 0
    """The number of nodes past which another frame is worth a thought."""
    modes: Modes | None = None
    _turns: int = field(default=0, init=False)

    def __post_init__(self, start: Array | None) -> None:
        self._d = len(self.frame.centre)
        self.comfort = self.comfort or 400 * 4**self._d * self._d**2
        if start is None:
            self._lay_anew()
        else:
            self._lay_cells(start)

    def _lay_cells(self, ends: Array) -> None:
        self.ends = ends
        """(cells, d, 2): the low and the high u."""
        self._set(self._sample(ends))

    def _lay_anew(self) -> None:
        if not self.level:
            self.goal = _FIRST_GOAL
        spans = self._mode_spans()
        self.reach = max(self.reach, np.abs(spans).max(initial=0) + _PAST)
        ends = self._grid([0, self.reach])
        for span in spans:
            ends = _graded(ends, span)
        self._lay_cells(ends)

    def _mode_spans(self) -> Array:
        """(modes, d, 2): the low and the high u about each mode that a rule can reach."""
        if self.modes is None:
            return np.empty((0, self._d, 2))
        points, root = self.modes
        around = points[:, None] + np.vstack([root.T, -root.T])
        around = np.where(
            self.frame.touches(around.reshape(-1, self._d)).reshape(len(points), -1, 1),
            points[:, None],
            around,
        )
        g = self.frame.g_of(around.reshape(-1, self._d)).reshape(self._d, len(points), -1)
        centres = self.frame.g_of(points)
        halves = _MODE_WIDTHS / 2 * np.abs(g - centres[..., None]).max(axis=-1)
        spans = unstretch(np.array([centres - halves, centres + halves])).T
        is_wide = np.diff(spans).min(axis=(1, 2)) > _THINNEST
        return spans[is_wide & (np.abs(spans).max(axis=(1, 2)) < LAST_REACH / 2)]

    def _grid(self, radii: list[float]) -> Array:
        cuts = np.unique([radii, np.negative(radii)])
        return np.array(list(product(pairwise(cuts), repeat=self._d)))

    def _shell(self, reach: float) -> Array:
        ends = self._grid([0, self.reach, reach])
        return ends[np.abs(ends).max(axis=(1, 2)) > self.reach]

    def _sample(self, ends: Array, order: int = ORDER) -> Laid:
        (places, weights), widths, d = lobatto(order), np.diff(ends), self._d
        inset = np.clip(self.frame.resolution / widths, _INSET, _MOST_INSET)
        g, logs = stretch(ends[..., :1] + widths * np.clip(places, inset, 1 - inset))
        logs += np.log(widths * weights)
        shapes = [(-1, *np.where(axis, order, 1)) for axis in np.eye(d)]
        nodes = np.empty((d, len(ends), *[order] * d))
        for axis, shape in enumerate(shapes):
            nodes[axis] = g[:, axis].reshape(shape)
        total = reduce(np.add, (logs[:, axis].reshape(shape) for axis, shape in enumerate(shapes)))
        return self._lay(nodes.reshape(d, -1), total.ravel())

    def _by_cell(self, values: Array) -> Array:
        return values.reshape(
            *values.shape[:-1], values.shape[-1] // ORDER**self._d, ORDER**self._d
        )

    def _halve(self, judge: Judge) -> bool:
        """Halve cells, and then their halves, until the judge is content or there is no room."""
        done, ends, laid = [], self.ends, self.laid
        room = self.most_nodes // ORDER**self._d - len(ends)
        while room > 0 and (needs := judge(laid)) is not None:
            needs = np.where(np.diff(ends)[..., 0] > _THINNEST, needs, 0)
            worst = needs.max(axis=1)
            wanted = np.argsort(-worst)[: min(np.count_nonzero(worst > 1), room)]
            if not len(wanted):
                break
            kept = np.ones(len(ends), bool)
            kept[wanted] = False
            done.append((ends[kept], laid, kept))
            ends = _halves(ends[wanted], needs[wanted])
            room -= len(wanted)
            laid = self._sample(ends)
            if not self.level and self.most_nodes - room * ORDER**self._d > 2 * self.comfort:
                break
        if done:
            self._join([*done, (ends, laid, slice(None))])
        return bool(done)

    def _join(self, parts: list[tuple[Array, Laid, Array | slice]]) -> None:
        self.ends = np.concatenate([ends for ends, _, _ in parts])
        fields = zip(
            *([self._by_cell(v)[..., kept, :] for v in laid] for _, laid, kept in parts),
            strict=True,
        )
        joined = (np.concatenate(field, axis=-2) for field in fields)
        self._set(Laid(*(values.reshape(*values.shape[:-2], -1) for values in joined)))

    def _hidden(self, logs: Array, heights: Array, level: float, least: float) -> Array:
        """The need to halve cells where a peak between the nodes could lift `logs` to a level."""
        cubes = heights.reshape(-1, *[ORDER] * self._d)
        lifts = [
            rises(cubes.swapaxes(0, axis + 1), least).swapaxes(0, axis + 1).ravel()
            for axis in range(self._d)
        ]
        lift = reduce(np.add, lifts)
        tops = self._by_cell(np.where(lift > least / 20 + 0.1, logs + lift, -np.inf))
        best = tops.argmax(axis=1) + ORDER**self._d * np.arange(len(tops))
        shares = np.array([own[best] for own in lifts]).T / lift[best, None]
        return np.where(tops.ravel()[best, None] > level, 1e6 * shares, 0)

    def _errors(self, masses: Array) -> Array:
        """Each cell's error along each axis."""
        masses, axes = masses.reshape(-1, *[ORDER] * self._d), "ijk"[: self._d]
        margins = np.stack([np.einsum(f"c{axes}->c{axis}", masses) for axis in axes], axis=1)
        return errors(margins)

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
        blur, goal = 4 * self.blur(at), self.goal

        def judge(laid: Laid) -> Array | None:
            heights = self.features.scores(at.beta, laid.table) + laid.table[-1]
            logs = heights + laid.log_volumes - at.log_total
            masses, mixed = np.exp(logs), mix @ laid.table[:-1] - mix @ at.mean
            moments = masses * mixed
            if not (masses.sum() < 2 and np.abs(moments).sum() < 3 * len(mix) + 1):
                return None  # the fit's own mass and units are out of date
            gaps = np.maximum(self._errors(masses), self._errors(moments))
            allowed = goal + blur * self._by_cell(masses).sum(axis=1, keepdims=True)
            if not seek_peaks:
                return gaps / allowed
            logs += np.log1p(np.abs(mixed))
            return gaps / allowed + self._hidden(logs, heights, np.log(goal) - 4, 40)

        return self._halve(judge)

    @property
    def is_crowded(self) -> bool:
        return not self.level and len(self.laid.touches) > self.comfort

    def peak(self, beta: Array) -> float:
        def scores(laid: Laid) -> Array:
            return np.where(
                laid.table[-1] > -np.inf, self.features.scores(beta, laid.table), -np.inf
            )

        def judge(laid: Laid) -> Array | None:
            logs = scores(laid)
            return None if logs.max() > -1 else self._hidden(logs, logs, -1, 0)

        while self._halve(judge) and not self.is_crowded:
            pass
        needs = judge(self.laid)
        return 0.0 if needs is None or needs.any() else float(scores(self.laid).max())

    @property
    def _outermost(self) -> float:
        return float(stretch(np.array(self.reach - 0.6))[0])

    def check(self, variant: int) -> Nodes:
        return Nodes(self.features, *self._sample(self.ends, ORDER + variant)[:2])

    def confirm(self, at: Weighed, tol: float) -> float | None:
        if self.level or tol >= _ROUGH_TOL or not self.sharpen(at, tol, 1.0):
            return super().confirm(at, tol)
        return None

    def sharpen(self, at: Weighed, tol: float, error: float) -> bool:
        self.level += 1
        self.goal = min(
            self.goal * (max(tol / error / 4, 1e-3) if self.level > 1 else 0.1), tol / 10
        )
        while self.goal > 1e-18 and len(at.shares) + ORDER**self._d <= self.most_nodes:
            if self.improve(at, self.goal, seek_peaks=True) or self.level == 1:
                return True
            self.goal /= 8
        return False

    def _extend(self, reach: float) -> None:
        shell, everything = self._shell(reach), slice(None)
        self.reach = reach
        self._join([(self.ends, self.laid, everything), (shell, self._sample(shell), everything)])

    def _better_frame(self, at: Weighed, is_early: bool) -> tuple[Frame, float] | None:
        frame, change = aligned(self, at.shares, at.beta)
        if self.is_crowded:
            self.comfort = min(3 * len(at.shares), self.most_nodes // 2)
            if change < 1 and self.is_crowded:
                raise ConvergenceError(
                    f"The mass gathers on a curve or surface too thin for {len(at.shares):,} nodes "
                    "to follow. The targets may be on the edge of what is attainable, or mass may "
                    "escape along it. Check them, or use coordinates in which it is straight."
                )
        if change < 1 or self.level:
            return None
        # A faint mode has little say in the frame, but must stay within its reach.
        g = self.laid.g[:, self.nodes.counts(at) > 1e-9]
        y = self.frame.root @ g + (self.frame.centre - frame.centre)[:, None]
        reach = max(FIRST_REACH, reach_of(np.linalg.solve(frame.root, y)).max() + _PAST)
        return frame, reach

    def uncover(self, at: Weighed, tol: float) -> bool:
        if reach := self._outlier(at, tol):
            self._reach_to(reach)
            self.refine(at.beta, tol)
            return True
        return self.probes_between and self._probe(at, slice(0, -1), tol)

    def _cubes(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-1], -1, *[ORDER] * self._d)

    def _is_stepped(self, rows: slice) -> bool:
        """Whether some row is level across a cell, as the indicator of an event is."""
        values = self._by_cell(self.laid.table[rows])
        is_alive = self._by_cell(self.laid.table[-1])[:, 0] > -np.inf
        return bool(
            (
                (values[..., 0] == values[..., -1])
                & (values[..., 0] == values[..., 1])
                & (values[..., 0] == values[..., ORDER])
                & is_alive
            ).any()
        )

    def _table_at(self, u: Array) -> Array:
        return self.features(self.frame.place(2 * np.sinh(u / 2))[0])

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
        self._turns += 1
        u = self._u_of(strays.cell, strays.place)
        if self._turns > _MOST_TURNS or not self._cut(
            events.around_strays(self._table_at, strays, u)
        ):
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
            u = self._cubes(unstretch(self.laid.g))
            if not self._cut(
                events.along_axes(self._table_at, self._cubes(self.laid.table), u, rows)
            ):
                return

    def _cut(self, cuts: events.Cuts) -> bool:
        """Cut every cell that each plane passes through. False if none, or if there is no room."""
        ends = self.ends
        margin = max(_THINNEST, 4 * self.frame.resolution)
        for axis, value in cuts:
            is_hit = (ends[:, axis, 0] < value - margin) & (ends[:, axis, 1] > value + margin)
            ends = np.concatenate([ends[~is_hit], _split(ends[is_hit], axis, value)])
            if len(ends) * ORDER**self._d > self.most_nodes:
                return False
        if len(ends) == len(self.ends):
            return False
        self.level = max(self.level, 1)  # which keeps the frame, and so the cuts
        self._lay_cells(ends)
        return True

    def for_events(self, rows: slice, tol: float) -> "Cells | None":
        """Cells along the box's own axes, as events tend to be, if these are not and rows step."""
        if self.frame.is_upright or not self._is_stepped(rows):
            return None
        reach = self.reach + _PAST
        return Cells(
            self.frame.upright, self.features, reach, 1, True, goal=tol / 10, modes=self.modes
        )

    def _outlier(self, at: Weighed, tol: float) -> float | None:
        """The reach that would take in a mode that lies beyond this rule, if one is found."""
        if self.reach >= _SCOUTED:
            return None
        scout = type(self)(self.frame, self.features, _SCOUTED, start=self._shell(_SCOUTED))
        level = np.log(tol / 100)

        def judge(laid: Laid) -> Array | None:
            heights = self.features.scores(at.beta, laid.table) + laid.table[-1]
            logs = heights + laid.log_volumes - at.log_total
            return None if logs.max() > level else self._hidden(logs, heights, level - 10, 40)

        scout._halve(judge)
        found = scout.laid.g[:, scout.nodes.counts(at) > tol / 100]
        return float(reach_of(found).min()) + 1.2 if found.size else None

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
        return [partial(_stepped, self.ends, ceilings / ceilings.sum())]


def _split(ends: Array, axes: Array | int, values: Array | float) -> Array:
    """The two parts of each cell, on either side of a value of u along an axis."""
    parts = np.array([ends, ends])
    each = np.arange(len(ends))
    parts[0, each, axes, 1] = values
    parts[1, each, axes, 0] = values
    return np.concatenate(parts)


def _graded(ends: Array, span: Array) -> Array:
    """Halve the cells that meet a span of u, until they are no wider than it."""
    while True:
        meets = ((ends[..., 0] < span[:, 1]) & (ends[..., 1] > span[:, 0])).all(axis=1)
        excess = np.diff(ends)[..., 0] / np.diff(span)[:, 0]
        is_wanted = meets & (excess.max(axis=1) > 1)
        if not is_wanted.any():
            return ends
        ends = np.concatenate([ends[~is_wanted], _halves(ends[is_wanted], excess[is_wanted])])


def _halves(ends: Array, needs: Array) -> Array:
    """Each cell halved along the axis where the need is greatest."""
    axes = needs.argmax(axis=1)
    return _split(ends, axes, ends[np.arange(len(ends)), axes].mean(axis=1))


def _stepped(
    ends: Array, shares: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    cells, widths = rng.choice(len(ends), count, p=shares), np.diff(ends)[..., 0]
    u = ends[cells, :, 0] + widths[cells] * rng.random((count, ends.shape[1]))
    return u.T, (np.log(shares) - np.log(widths).sum(axis=1))[cells]


def aligned(rule: Cubature, shares: Array, beta: Array) -> tuple[Frame, float]:
    """The frame in which a mass needs the fewest cells, and how far the rule's own is from it.

    Kinks tend to lie along the box's axes, so those are kept unless much is gained by turning to
    the directions in which the density is steepest, as across a tilted ridge.
    """
    frame, features, d = rule.frame, rule.features, len(rule.laid.g)
    mean, covariance = spread(rule.laid.g, shares)
    covariance += 1e-12 * np.trace(covariance) * np.eye(d) + 1e-20 * np.eye(d)
    white = np.linalg.cholesky(covariance)
    g = rule.laid.g[:, np.searchsorted(shares.cumsum(), (np.arange(200) + 0.5) / 200)]
    g += 1e-3 * white.sum(axis=1, keepdims=True)  # off the sides of cells, where steps may lie
    steps = 1e-6 * np.stack([white, -white], axis=1)
    x, logs = frame.place((g[:, None, None] + steps[..., None]).reshape(d, -1))
    table = features(x)
    slopes = np.subtract(*(logs + features.scores(beta, table) + table[-1]).reshape(2, d, -1))
    slopes = np.nan_to_num(slopes / 2e-6, posinf=0, neginf=0)
    information = np.eye(d) + slopes @ slopes.T / 200

    def log_cost(root: Array) -> float:
        """Of the cells that the mass needs in a frame: its extent over its finest detail."""
        axes = np.linalg.solve(white, root)
        extents = np.square(np.linalg.inv(axes)).sum(axis=1)
        return float(np.log(extents * np.diag(axes.T @ information @ axes)).sum()) / 2

    turned = white @ np.linalg.eigh(information)[1]
    scales = np.linalg.norm(frame.root @ white, axis=1)
    upright = np.linalg.solve(frame.root, np.diag(scales))
    best = turned if log_cost(turned) + 1.2 / d**2 < log_cost(upright) else upright
    moved = frame.moved(mean, best)
    if best is upright:
        # Zero is the likeliest place for a kink, and the first cells meet at the centre.
        moved = Frame(frame.bounds, moved.centre * (np.abs(moved.centre) > scales), np.diag(scales))
    drift = max(np.abs(mean).max() / 2, np.abs(np.log(covariance.diagonal())).max() / 2)
    return moved, max(drift, log_cost(np.eye(d)) - log_cost(best))
