"""What a fit implies outside the window that it was integrated on."""

from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous.features import NEAR_ANCHOR, usable
from maxent.distributions.continuous.line.grid import ProbeGrid, Window
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.errors import ConvergenceError
from maxent.linalg import Array

# Just past a window, a polynomial can rise to a peak that is narrower than an octave.
_BEYOND = 2.0 ** (np.arange(129) / 8)
# Features within this many e-folds of each other at the last probe grow at one rate.
_SAME_ORDER = 30
_PARALLEL = 1e-6
# A slope that moves a moment by this many times `tol` is not left over from the solver.
_CLEARLY = 10
# The margin, in nats, for how much the density near the mass can differ between two windows.
_DEEP = 20
# The share of `tol` that may be left out for each e-fold of distance.
_NEGLIGIBLE = 1e-3
# A feature that stops being finite nearer than this is undefined there, and has not overflowed.
_REMOTE = 1e30
# One that grows by this factor between the last two probes has no bound.
_GROWING = 1.001


class End(NamedTuple):
    """An end of an arm that leads to its anchor (side 0) or to infinity (side 1)."""

    arm: int
    side: int
    probe: int
    """The last probe."""

    @property
    def before(self) -> int:
        return self.probe + (-1 if self.side else 1)


def open_ends(grid: ProbeGrid) -> list[End]:
    arms = grid.line.arms
    return [
        End(arm, side, grid.limits[arm, side])
        for arm, length in enumerate(arms.length)
        for side, is_open in enumerate([not arms.is_discrete, length == np.inf])
        if is_open
    ]


class Tails:
    """The mass and moments per unit of log distance at each probe, against what may be ignored.

    Attributes
    ----------
    needed : Window
        The least window that leaves out nothing that counts, as far as the probes go.
    escapes : list of End
        The ends at which even the last probe counts.
    """

    def __init__(self, grid: ProbeGrid, window: Window, at: Weighed, tol: float) -> None:
        self.grid = grid
        self.at = at
        self._level = np.log(_NEGLIGIBLE * tol)
        self._window = window
        self.log_masses = self._log_masses(grid.table, grid.distance)
        counts = ~(self.log_masses + self._leverage(grid.table) < self._level)
        self.needed = window.copy()
        self.escapes = []
        for end in open_ends(grid):
            first, last = grid.limits[end.arm]
            if end.side:
                counts[self._peaks(end.arm, window[end.arm, 1])] = True
            if counts[end.probe]:
                self.escapes.append(end)
            if len(own := first + np.flatnonzero(counts[first : last + 1])):
                low, high = self.needed[end.arm]
                wanted = min(low, max(own[0] - 1, first)), max(high, min(own[-1] + 1, last))
                self.needed[end.arm, end.side] = wanted[end.side]
        self.are_negligible = not self.escapes and bool((self.needed == window).all())

    def _log_masses(self, table: Array, distance: Array) -> Array:
        scores = self.grid.line.features.scores(self.at.beta, table)
        logs = scores + table[-1] + np.log(distance) - self.at.log_total
        return np.where(np.isnan(logs), -np.inf, logs)

    def _leverage(self, table: Array) -> Array:
        at = self.at
        units = np.log(at.allowance(1.0))[:, None]
        return (np.log(np.abs(table[:-1] - at.mean[:, None])) - units).max(axis=0, initial=0)

    def _peaks(self, arm: int, edge: int) -> Array:
        """The probes past which the log density has a peak that might count."""
        grid = self.grid
        last = self.grid.limits[arm, 1]
        distance = grid.distance[edge] * _BEYOND
        distance = distance[distance <= grid.distance[last]]
        distance = distance.round() if grid.line.arms.is_discrete else distance
        table = grid.line.raw_table(np.full(len(distance), arm), distance)
        logs = np.where(usable(table), self._log_masses(table, distance), np.nan)
        rise = logs[1:-1] - logs[:-2]
        fall = logs[1:-1] - logs[2:]
        if not (is_peak := (rise > 0) & (fall > 0) & (rise + fall < np.inf)).any():
            return np.empty(0, int)
        highest = (logs + self._leverage(table))[1:-1] + rise + fall
        peaks = distance[1:-1][is_peak & (highest > self._level)]
        return edge + np.searchsorted(grid.distance[edge:last], peaks)

    def growth(self, end: End) -> float:
        """The power of the distance by which the mass grows outwards at an end."""
        logs = self.log_masses
        distance = self.grid.distance
        run = abs(np.log(distance[end.probe] / distance[end.before]))
        return float((logs[end.probe] - logs[end.before]) / run)

    def fastest(self, among: Array) -> int:
        """The row that grows most towards the ends where the mass escapes."""
        values = self.grid.table[:-1, [end.probe for end in self.escapes]]
        sizes = np.log(np.abs(values)).max(axis=1) - np.log(self.at.allowance(1.0))
        return int(np.where(among, sizes, -np.inf).argmax())

    def can_confine(self, row: int) -> bool:
        """Whether a row has one sign at the infinite ends, so that its β could close them all."""
        values = self.grid.table[row, [end.probe for end in open_ends(self.grid) if end.side]]
        return len(set(np.sign(values))) == 1

    def are_unbounded_along_a_ray(self, tol: float) -> bool:
        """Whether the features far out all grow as one, and their sum has the wrong sign.

        Option prices are like this. No one coefficient is to blame, and none can close the tail
        except by making that sum zero or less. Then the prior alone bounds what lies past the
        valley in the fit, and if that is negligible, nothing can make up for what escapes.
        """
        if not self.escapes or np.count_nonzero(self.at.beta) < 2:
            return False
        return all(self._is_ray(end, tol) for end in self.escapes)

    def _is_ray(self, end: End, tol: float) -> bool:
        grid = self.grid
        at = self.at
        first, edge = self._window[end.arm]
        counts = self.log_masses + self._leverage(grid.table)
        outermost_seed = max(first, grid.outermost_seed(end.arm))
        if not end.side or outermost_seed > edge or edge == end.probe:
            return False
        valley = outermost_seed + counts[outermost_seed : edge + 1].argmin()
        rises = grid.table[:-1, valley + 1 : end.probe + 1] - grid.table[:-1, [valley]]
        sizes = np.log(np.abs(rises[:, -1])) - np.log(at.allowance(1.0))
        is_fast = sizes > sizes.max() - _SAME_ORDER
        pulls = is_fast & (at.beta != 0)
        rises = rises[is_fast]
        shapes = rises / rises[:, -1:]
        if pulls.sum() < 2 or not np.allclose(shapes, shapes[0], rtol=_PARALLEL, atol=0):
            return False
        # Measured at the first probe, where nothing overflows.
        gains = at.beta[is_fast] @ rises
        slopes = gains[0] / np.abs(rises[:, 0]) * at.unit[is_fast]
        if (slopes[pulls[is_fast]] < _CLEARLY * tol).any() or (shapes[0] <= 0).any():
            return False
        past = np.s_[valley : end.probe + 1]
        frozen = grid.table[:, past].copy()
        frozen[:-1][is_fast] = frozen[:-1][is_fast, :1]
        logs = self._log_masses(frozen, grid.distance[past]) + self._leverage(grid.table[:, past])
        return bool((logs < self._level - _DEEP).all())


def beyond_floats(grid: ProbeGrid, end: End) -> Exception:
    distance = grid.distance[end.probe]
    arms = grid.line.arms
    if (cut := grid.cuts.get((end.arm, end.side))) is not None and 1 / _REMOTE < distance < _REMOTE:
        return grid.line.features.undefined(cut.column, cut.point)
    place = f"within {distance:.0e} of {arms.anchor[end.arm]:g}"
    if end.side:
        place = f"past {arms.sign[end.arm] * distance:.0e}"
    return ConvergenceError(
        f"Mass that counts lies {place}, where float64 cannot follow it. Fit the distribution of "
        "the logarithm instead."
    )


def ranges_on(grid: ProbeGrid, nodes: Nodes) -> Array:
    """Each feature's least and greatest value: infinite if it is still growing at an end."""
    values = np.hstack([nodes.alive.table, grid.table[:, grid.table[-1] > -np.inf]])[:-1]
    ranges = np.array([values.min(axis=1), values.max(axis=1)])
    for end in open_ends(grid):
        last = grid.table[:-1, end.probe]
        before = grid.table[:-1, end.before]
        runs_off = (np.abs(last) > _GROWING * np.abs(before)) & (last == ranges)
        ranges = np.where(runs_off, np.copysign(np.inf, last), ranges)
    return np.where(np.abs(ranges) < NEAR_ANCHOR, 0.0, ranges).T
