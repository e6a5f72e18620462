"""What a fit implies outside the window that it was integrated on."""

from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous.features import usable
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.survey import Survey, Window
from maxent.errors import ConvergenceError
from maxent.linalg import Array

# Just past a window, a polynomial can rise to a peak that is narrower than an octave.
_BEYOND = 2.0 ** (np.arange(129) / 8)


class End(NamedTuple):
    """An end of an arm that leads to its anchor (side 0) or to infinity (side 1)."""

    arm: int
    side: int
    probe: int
    """The last probe."""

    @property
    def before(self) -> int:
        return self.probe + (-1 if self.side else 1)


def open_ends(survey: Survey) -> list[End]:
    arms = survey.line.arms
    return [
        End(arm, side, survey.limits[arm, side])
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

    def __init__(self, survey: Survey, window: Window, at: Weighed, tol: float) -> None:
        self.survey, self.at, self._level = survey, at, np.log(tol / 1000)
        self.log_masses = self._log_masses(survey.table, survey.distance)
        counts = ~(self.log_masses + self._leverage(survey.table) < self._level)
        self.needed, self.escapes = window.copy(), []
        for end in open_ends(survey):
            first, last = survey.limits[end.arm]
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
        scores = self.survey.line.features.scores(self.at.beta, table)
        logs = scores + table[-1] + np.log(distance) - self.at.log_total
        return np.where(np.isnan(logs), -np.inf, logs)

    def _leverage(self, table: Array) -> Array:
        at = self.at
        units = np.log(at.allowance(1.0))[:, None]
        return (np.log(np.abs(table[:-1] - at.mean[:, None])) - units).max(axis=0, initial=0)

    def _peaks(self, arm: int, edge: int) -> Array:
        """The probes past which the log density has a peak that might count."""
        survey, last = self.survey, self.survey.limits[arm, 1]
        distance = survey.distance[edge] * _BEYOND
        distance = distance[distance <= survey.distance[last]]
        distance = distance.round() if survey.line.arms.is_discrete else distance
        table = survey.line.raw_table(np.full(len(distance), arm), distance)
        logs = np.where(usable(table), self._log_masses(table, distance), np.nan)
        rise, fall = logs[1:-1] - logs[:-2], logs[1:-1] - logs[2:]
        if not (is_peak := (rise > 0) & (fall > 0) & (rise + fall < np.inf)).any():
            return np.empty(0, int)
        highest = (logs + self._leverage(table))[1:-1] + rise + fall
        peaks = distance[1:-1][is_peak & (highest > self._level)]
        return edge + np.searchsorted(survey.distance[edge:last], peaks)

    def growth(self, end: End, logs: Array | None = None) -> float:
        """The power of the distance by which the mass grows outwards at an end."""
        logs, distance = self.log_masses if logs is None else logs, self.survey.distance
        run = abs(np.log(distance[end.probe] / distance[end.before]))
        return float((logs[end.probe] - logs[end.before]) / run)

    def fastest(self, among: Array) -> int:
        """The row that grows most towards the ends where the mass escapes."""
        values = self.survey.table[:-1, [end.probe for end in self.escapes]]
        sizes = np.log(np.abs(values)).max(axis=1) - np.log(self.at.allowance(1.0))
        return int(np.where(among, sizes, -np.inf).argmax())

    def can_confine(self, row: int) -> bool:
        """Whether a row has one sign at the infinite ends, so that its β could close them all."""
        values = self.survey.table[row, [end.probe for end in open_ends(self.survey) if end.side]]
        return len(set(np.sign(values))) == 1

    def forbids(self, row: int, sign: float) -> bool:
        """Whether any move of a zero coordinate of β, with this sign, makes the mass infinite."""
        last = [end.probe for end in open_ends(self.survey)]
        gains = sign * self.survey.table[row, last] / self.at.allowance(1.0)[row]
        return bool((gains > 1e12 * (1 + np.abs(self.log_masses[last]))).any())


def beyond_floats(survey: Survey, end: End) -> Exception:
    distance, arms = survey.distance[end.probe], survey.line.arms
    if (cut := survey.cuts.get((end.arm, end.side))) is not None and 1e-30 < distance < 1e30:
        return survey.line.features.undefined(cut.column, cut.point)
    place = f"within {distance:.0e} of {arms.anchor[end.arm]:g}"
    if end.side:
        place = f"past {arms.sign[end.arm] * distance:.0e}"
    return ConvergenceError(
        f"Mass that counts lies {place}, where float64 cannot follow it. Fit the distribution of "
        "the logarithm instead."
    )


def ranges_on(survey: Survey, nodes: Nodes) -> Array:
    """Each feature's least and greatest value: infinite if it is still growing at an end."""
    values = np.hstack([nodes.alive.table, survey.table[:, survey.table[-1] > -np.inf]])[:-1]
    ranges = np.array([values.min(axis=1), values.max(axis=1)])
    for end in open_ends(survey):
        last, before = survey.table[:-1, end.probe], survey.table[:-1, end.before]
        runs_off = (np.abs(last) > 1.001 * np.abs(before)) & (last == ranges)
        ranges = np.where(runs_off, np.copysign(np.inf, last), ranges)
    return np.where(np.abs(ranges) < 1e-290, 0.0, ranges).T
