"""The probe grid: a line at every scale, to find where to integrate and vouch for the rest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from maxent.distributions.continuous import lobatto
from maxent.distributions.continuous.features import usable
from maxent.distributions.continuous.line.arms import Line
from maxent.distributions.continuous.line.census import Census, revive
from maxent.distributions.continuous.line.panels import Panels
from maxent.distributions.continuous.line.steps import find_steps, flat_rows
from maxent.linalg import Array

# A probe every octave at ordinary distances, and every eighth out to the ends of the floats.
_DISTANCES = 2.0 ** np.r_[-1000:-104:8, -104:104, 104:1001:8]
# Panels end at these numbers of probes from a seed.
_GAPS = np.isin(np.arange(len(_DISTANCES)), [0, *2 ** np.arange(10)])
# A feature that oscillates crosses its target at every scale; only the first few count.
_MOST_CROSSINGS = 6
# One on integers that turns more often than this, as a remainder does, crosses it by chance.
_MOST_TURNS = 16
# exp overflows past 709, so NaN beyond this, or within its reciprocal, may be inf − inf.
_ORDINARY = 512
# No user means a distance or a miss past this, or within its reciprocal.
_REMOTE = 1e100
# Even a logarithm doubles from the last so many probes before that distance to the last of all,
# which is past the next. A feature that grows by less than the factor after it is bounded.
_STRETCH = 20
_END_OF_FLOATS = 1e300
_BOUNDED = 1.5
# The probes near the seeds are those down to this share of the outermost one's distance.
_NEAR_SEEDS = 1 / 512
# A fall of this many nats in the prior counts as much as a feature's size near its target.
_NATS_PER_SIZE = 4
# On a level arm, a window's reach is in distances of this share of the outermost seed's.
_LEVEL_SHARE = 1 / 16

Window = Array
"""For each arm, the first and the last probe between which it is integrated."""


@dataclass(frozen=True)
class Cut:
    """The first probe at which an arm's features stop being finite."""

    point: Array
    column: Array


class ProbeGrid:
    """The probes of all arms, side by side, and the scale of each feature."""

    def __init__(self, line: Line, marks: Array) -> None:
        """`marks` are points that are known to matter."""
        self.line = line
        self.cuts = dict[tuple[int, int], Cut]()
        self._probe()
        self.is_flat = flat_rows(self.table, self.distance)
        self.is_flat[-1] &= line.features.prior is not None
        constant = (self.table == self.table[:, :1]).all(axis=1)
        constant[-1] &= self.table[-1, 0] == -np.inf
        stepped = self.is_flat
        if line.arms.is_discrete:
            is_erratic = np.array([_is_erratic(values) for values in self.table])
            stops = self.distance[self.limits[:, 1]]
            self.census = Census(line, stops, self.is_flat | is_erratic)
            stepped, constant = self.census.left_to_search(constant)
            stepped = stepped & self.is_flat
        found, constant = find_steps(line, self.arm, self.distance, stepped, constant)
        self.constant = constant[:-1]
        self._marks = line.arms.locate(np.concatenate([marks, found]))
        self._seeds = self._find_seeds()

    def _probe(self) -> None:
        arms = self.line.arms
        distances = []
        first = _DISTANCES.searchsorted(float(arms.is_discrete))
        for length, stop in zip(arms.length, _DISTANCES.searchsorted(arms.length), strict=True):
            inside = _DISTANCES[first:stop]
            distances.append(np.concatenate([inside, [length]]) if length < np.inf else inside)
        arm = np.repeat(np.arange(len(distances)), [len(d) for d in distances])
        distance = np.concatenate(distances)
        reached = np.minimum(distance, arms.length[arm] - arms.is_discrete)
        table = self.line.raw_table(arm, reached)
        if arms.is_discrete:
            revive(self.line, arm, reached, table)
        is_usable = usable(table)
        self.arm, self.distance, self.table = arm, distance, table
        if not is_usable.all():
            for number in np.unique(arm[~is_usable]):
                self._trim(np.flatnonzero(arm == number), number, is_usable, table, reached)
            self.arm = arm[is_usable]
            self.distance = distance[is_usable]
            # Indexing would lay it out by probe, and make each pass down its columns slow.
            self.table = table.compress(is_usable, axis=1)
        edges = np.searchsorted(self.arm, np.arange(len(distances) + 1))
        self.limits: Window = np.array([edges[:-1], edges[1:] - 1]).T

    def _trim(self, own: Array, arm: int, is_usable: Array, table: Array, distance: Array) -> None:
        """Allow overflow towards the ends of an arm, and nothing else that is not finite.

        The arm ends at the overflow, even if the prior underflows further on and so hides it.
        """
        arms = self.line.arms
        bad = own[~is_usable[own]]
        finite = own[is_usable[own]]
        alive = finite[table[-1, finite] > -np.inf]
        good = alive if len(alive) else finite
        points = arms.points(arm, distance[bad])
        is_near = is_far = np.zeros(len(bad), bool)
        if len(finite) > 1:
            has_nan = np.isnan(table[:, bad]).any(axis=0)
            is_near = (bad < good[0]) & ~(has_nan & (distance[bad] > 1 / _ORDINARY))
            is_near &= not arms.is_discrete
            is_far = (bad > good[-1]) & ~(has_nan & (np.abs(points) < _ORDINARY))
            is_far &= arms.length[arm] == np.inf
        if (is_fault := ~(is_near | is_far)).any():
            plainest = np.where(is_fault, np.abs(np.log(distance[bad])), np.inf).argmin()
            raise self.line.features.undefined(table[:, bad[plainest]], points[plainest])
        for side, probes in enumerate([bad[is_near][-1:], bad[is_far][:1]]):
            for probe in probes:
                self.cuts[arm, side] = Cut(arms.points(arm, distance[probe]), table[:, probe])
                is_usable[own[own > probe if side else own < probe]] = False

    def _crossings(self, values: Array, is_alive: Array) -> Iterator[Array]:
        signs = np.sign(values) * is_alive
        signed = signs.nonzero()[0]
        signs = signs[signed]
        arm = self.arm[signed]
        crosses = ((signs[:-1] != signs[1:]) & (arm[:-1] == arm[1:])).nonzero()[0]
        for probes in (signed[crosses], signed[crosses + 1]):
            if len(probes) > _MOST_CROSSINGS:
                probes = probes[np.argsort(self.distance[probes])[:_MOST_CROSSINGS]]
            if len(probes):
                yield probes

    def _find_seeds(self) -> Array:
        """The probes next to where a feature meets its target, or to anything else that matters."""
        seeds = [*self._target_seeds(), *self._mark_seeds(), *self._prior_seeds()]
        return np.bincount(np.concatenate(seeds or self._default_seeds())).nonzero()[0]

    def _target_seeds(self) -> Iterator[Array]:
        is_alive = self.table[-1] > -np.inf
        for values, *bounds in zip(self.table, *self.line.features.layout.bounds, strict=False):
            if self.line.arms.is_discrete and _is_erratic(values[is_alive]):
                continue
            for bound in {bound for bound in bounds if np.isfinite(bound)}:
                yield from self._nearest(values - bound, is_alive)

    def _nearest(self, misses: Array, is_alive: Array) -> list[Array]:
        """Where a feature crosses its target or, if it never does, where it comes nearest."""
        if found := list(self._crossings(misses, is_alive)):
            return found
        least = np.abs(misses[is_alive]).min(initial=np.inf)
        if least <= 1 / _REMOTE:
            return []
        return list(self._crossings(np.abs(misses) - 2 * least, is_alive))

    def _mark_seeds(self) -> Iterator[Array]:
        for arm, distance in zip(*self._marks, strict=True):
            first, last = self.limits[arm]
            after = first + np.searchsorted(self.distance[first:last], distance)
            yield np.array([max(after - 1, first), after])

    def _prior_seeds(self) -> Iterator[Array]:
        if self.line.features.prior is None:
            return
        likeliest = (self.table[-1] + np.log(self.distance)).argmax()
        # An improper prior is likeliest wherever floats give out, which says nothing.
        remote = lobatto.COUNTLESS if self.line.arms.is_discrete else _REMOTE
        if 1 / _REMOTE < self.distance[likeliest] < remote:
            yield np.array([likeliest])

    def _default_seeds(self) -> list[Array]:
        """The probes at distances 1 and 2, or the nearest to those that an arm has."""
        first, last = self.limits.T
        ordinary = np.flatnonzero(np.isin(self.distance, (1, 2)))
        return [ordinary, last[self.distance[last] < 1], first[self.distance[first] > 2]]

    @cached_property
    def is_level(self) -> Array:
        """Which arms are infinite, with no prior and no feature that grows along them."""
        is_level = self.line.arms.length == np.inf
        if not is_level.any():
            return is_level
        is_level &= self.distance[self.limits[:, 1]] > _END_OF_FLOATS
        for arm in np.flatnonzero(is_level):
            first, last = self.limits[arm]
            middle = first + np.searchsorted(self.distance[first:last], _REMOTE)
            near = self.table[:, middle - _STRETCH : middle]
            far = self.table[:, middle : last + 1]
            is_level[arm] = (
                self.line.features.prior is None
                and not far[-1].any()
                and (np.abs(far).max(axis=1) <= _BOUNDED * np.abs(near).max(axis=1)).all()
            )
        return is_level

    def outermost_seed(self, arm: int) -> int:
        """The last probe of an arm at which a feature meets its target, or else the first."""
        return int(self._seeds[self.arm[self._seeds] == arm].max(initial=self.limits[arm, 0]))

    def near_seeds(self) -> tuple[Array, Array]:
        """The probes of the ten octaves below the outermost seed: their points and features."""
        top = self.distance[self._seeds].max()
        near = (self.distance <= 2 * top) & (self.distance >= _NEAR_SEEDS * top)
        near &= self.table[-1] > -np.inf
        near &= self.distance < self.line.arms.length[self.arm]
        return self.line.arms.points(self.arm[near], self.distance[near]), self.table[:-1, near]

    def window(self, reach: float) -> Window:
        """Out from the seeds, while each feature is within `reach` times its size among them."""
        arms = self.line.arms
        sizes = self._sizes(reach)
        stops = np.flatnonzero(sizes > reach)
        window = self.limits.copy()
        if not len(stops):
            return window
        for arm, (first, last) in enumerate(self.limits.tolist()):
            own = self._seeds[(self._seeds >= first) & (self._seeds <= last)]
            if not len(own):
                own = np.array([first + sizes[first : last + 1].argmin()])
            low = stops[stops < own[0]].max(initial=first - 1) + 1
            high = stops[stops > own[-1]].min(initial=last + 1) - 1
            if not arms.is_discrete:
                window[arm, 0] = min(low, last - 1)
            if arms.length[arm] == np.inf:
                window[arm, 1] = max(high, window[arm, 0] + 1)
        return window

    def _sizes(self, reach: float) -> Array:
        """How far the features are from their targets at each probe, against that at the seeds."""
        values = self.table[:-1]
        seeds = self._seeds
        centre = values[:, seeds].mean(axis=1).clip(*self.line.features.layout.bounds)
        misses = np.abs(values - centre[:, None])
        scales = misses[:, seeds].max(axis=1)
        sizes = (misses / np.where(scales > 0, scales, np.inf)[:, None]).max(axis=0, initial=0)
        if self.line.features.prior is not None:
            # A prior can confine a distribution whose features are bounded.
            below = self.table[-1, seeds].max() - self.table[-1]
            sizes = np.fmax(sizes, np.where(below < np.inf, below / _NATS_PER_SIZE, 0))
        if self.is_level.any():
            is_far = self.distance > _LEVEL_SHARE * reach * self.distance[seeds].max()
            sizes[self.is_level[self.arm] & is_far] = np.inf
        return sizes

    def covering(self, panels: Panels) -> Window:
        """The least window that holds these panels, as far as the probes go."""
        window = self.limits.copy()
        for arm, (first, last) in enumerate(self.limits):
            own = panels.take(panels.arm == arm)
            distances = self.distance[first : last + 1]
            low = np.clip(np.searchsorted(distances, own.near.min()), 0, last - first - 1)
            high = np.clip(np.searchsorted(distances, own.far.max()), low + 1, last - first)
            window[arm] = first + low, first + high
        return window

    def panels(self, window: Window, arm: Array, distance: Array) -> Panels:
        """One panel an octave near the seeds, and ever wider ones further off.

        `arm` and `distance` are those of more edges.
        """
        is_edge = self._edges(window)
        arm = np.concatenate([self.arm[is_edge], self._marks[0], arm])
        cuts = np.concatenate([self.distance[is_edge], self._marks[1], distance])
        near, far = self.distance[window[arm]].T
        order = np.lexsort([cuts, arm])
        order = order[((cuts >= near) & (cuts <= far))[order]]
        arm = arm[order]
        cuts = cuts[order]
        is_panel = (arm[1:] == arm[:-1]) & (cuts[1:] > cuts[:-1])
        return Panels(arm[1:], cuts[:-1], cuts[1:]).take(is_panel)

    def _edges(self, window: Window) -> Array:
        """Which probes are the edges of panels."""
        probes = np.arange(len(self.arm))
        low, high = window.T.take(self.arm, axis=1)
        seeds = self._seeds[:, None]
        gaps = np.where(self.arm[seeds] == self.arm, np.abs(probes - seeds), high - probes)
        is_edge = _GAPS.take(np.minimum(gaps.min(axis=0), high - probes), mode="clip") | (
            probes == low
        )
        if self.line.arms.is_discrete:
            # Summing panels are even in the distance and not in its log, so none spans more.
            is_edge |= self.distance <= 4 * lobatto.COUNTLESS
        return is_edge

    def describe(self, window: Window) -> str:
        points = self.line.arms.points(self.arm[window], self.distance[window])
        return f"from {points.min():.3g} to {points.max():.3g}"


def _is_erratic(values: Array) -> bool:
    slopes = np.sign(np.diff(values))
    slopes = slopes[slopes != 0]
    return bool(np.count_nonzero(slopes[1:] != slopes[:-1]) > _MOST_TURNS)
