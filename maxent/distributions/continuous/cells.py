"""Cells of a frame in two or three dimensions, halved wherever the mass is not resolved."""

from collections.abc import Callable
from dataclasses import InitVar, dataclass
from functools import partial, reduce
from itertools import pairwise, product
from typing import Self

import numpy as np

from maxent.distributions.continuous.cubature import (
    FIRST_REACH,
    Cubature,
    Frame,
    Laid,
    Proposal,
    spread,
    stretch,
)
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.rules import ORDER, errors, lobatto, rises
from maxent.errors import ConvergenceError
from maxent.linalg import Array

MOST_DIMENSIONS = 3
# In u, which makes it 8,000 times the frame's scale.
_SCOUTED = 18

Judge = Callable[[Laid], Array | None]
"""How much each cell needs halving along each axis, where 1 is the limit. None calls a halt."""


@dataclass(eq=False)
class Cells(Cubature):
    """Each cell has a product of Gauss–Lobatto rules."""

    margin = 3  # at a step, the checks are hardly finer than the rule

    start: InitVar[Array | None] = None
    goal: float = 1e-3
    """The error that a cell may have, however much less is asked. Only `sharpen` lowers it."""
    comfort: int = 0
    """The number of nodes past which another frame is worth a thought."""

    def __post_init__(self, start: Array | None) -> None:
        self._d = len(self.frame.centre)
        self.comfort = self.comfort or 400 * 4**self._d * self._d**2
        self.ends = self._grid([0, self.reach]) if start is None else start
        """(cells, d, 2): the low and the high u."""
        self._set(self._sample(self.ends))

    def _grid(self, radii: list[float]) -> Array:
        cuts = np.unique([radii, np.negative(radii)])
        return np.array(list(product(pairwise(cuts), repeat=self._d)))

    def _shell(self, reach: float) -> Array:
        ends = self._grid([0, self.reach, reach])
        return ends[np.abs(ends).max(axis=(1, 2)) > self.reach]

    def _sample(self, ends: Array, order: int = ORDER) -> Laid:
        (places, weights), widths, d = lobatto(order), np.diff(ends), self._d
        # A step that lies exactly on a side belongs to neither cell.
        g, logs = stretch(ends[..., :1] + widths * np.clip(places, 1e-11, 1 - 1e-11))
        logs += np.log(widths * weights)
        shapes = [(-1, *np.where(axis, order, 1)) for axis in np.eye(d)]
        nodes = np.empty((d, len(ends), *[order] * d))
        for axis, shape in enumerate(shapes):
            nodes[axis] = g[:, axis].reshape(shape)
        total = reduce(np.add, (logs[:, axis].reshape(shape) for axis, shape in enumerate(shapes)))
        return self._lay(nodes.reshape(d, -1), total.ravel())

    def _by_cell(self, values: Array) -> Array:
        return values.reshape(*values.shape[:-1], -1, ORDER**self._d)

    def _halve(self, judge: Judge) -> bool:
        """Halve cells, and then their halves, until the judge is content or there is no room."""
        done, ends, laid = [], self.ends, self.laid
        room = self.most_nodes // ORDER**self._d - len(ends)
        while room > 0 and (needs := judge(laid)) is not None:
            needs = np.where(np.diff(ends)[..., 0] > 1e-13, needs, 0)
            worst = needs.max(axis=1)
            wanted = np.argsort(-worst)[: min(np.count_nonzero(worst > 1), room)]
            if not len(wanted):
                break
            kept = np.ones(len(ends), bool)
            kept[wanted] = False
            done.append((ends[kept], laid, kept))
            halves, rows = np.array([ends[wanted]] * 2), np.arange(len(wanted))
            axes = needs[wanted].argmax(axis=1)
            halves[0, rows, axes, 1] = halves[1, rows, axes, 0] = ends[wanted, axes].mean(axis=1)
            ends, room = np.concatenate(halves), room - len(wanted)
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

    def improve(self, at: Weighed, goal: float, seek_peaks: bool = False) -> bool:
        # One arbitrary mix of the features stands for them all; `check` looks at each.
        mix = np.cos(2.4 * np.arange(len(at.beta)) + 0.5) * (at.unit > 0) / at.allowance(1.0)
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

    def widen(self, reach: float) -> None:
        shell, everything = self._shell(reach), slice(None)
        self.reach = reach
        self._join([(self.ends, self.laid, everything), (shell, self._sample(shell), everything)])

    def recentred(self, at: Weighed, is_early: bool) -> Self | None:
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
        reach = max(FIRST_REACH, _reach_of(np.linalg.solve(frame.root, y)).max() + 0.7)
        return type(self)(frame, self.features, reach, comfort=self.comfort)

    def outlier(self, at: Weighed, tol: float) -> float | None:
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
        return float(_reach_of(found).min()) + 1.2 if found.size else None

    def blueprint(self) -> Callable[[Features], Self]:
        return partial(
            type(self),
            self.frame,
            reach=self.reach,
            level=self.level,
            start=self.ends,
            goal=self.goal,
        )

    def proposals(self, at: Weighed) -> list[Proposal]:
        weights = reduce(np.multiply.outer, [lobatto(ORDER)[1]] * self._d).ravel()
        ceilings = (self._by_cell(at.shares) / weights).max(axis=1)
        return [partial(_stepped, self.ends, ceilings / ceilings.sum())]


def _reach_of(g: Array) -> Array:
    return 2 * np.arcsinh(np.abs(g).max(axis=0) / 2)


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
