"""Panels along a line, split until each agrees with its own halves."""

from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous.follow import Mesh
from maxent.distributions.continuous.line import Arms, Line
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.rules import ORDER
from maxent.errors import ConvergenceError
from maxent.linalg import EPS, Array

MOST_PANELS = 50_000
_MOST_VALUES = 40_000_000

# The shares of a panel that the pieces of a rule span. The whole comes last, after its halves.
_WORKING = np.array([[0, 0.5, 0], [0.5, 1, 1]])
# The independent rule shares out this many pieces by mass, to look for spikes between the nodes.
_PIECES = 300
_FINE = 2 * ORDER
_HALVES_LESS_WHOLE = np.repeat([1.0, -1.0], [_FINE, ORDER])


class Panels(NamedTuple):
    arm: Array
    near: Array
    far: Array

    def take(self, index: Array) -> "Panels":
        return Panels(*(part[index] for part in self))

    def join(self, other: "Panels") -> "Panels":
        return Panels(*map(np.concatenate, zip(self, other, strict=True)))

    def cut(self, arms: Arms, pieces: Array) -> tuple["Panels", Array]:
        """Each panel in some equal pieces, in order along the line, and the panel of each."""
        owner = np.repeat(np.arange(len(pieces)), pieces)
        place = np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]
        (arm, near, far), count = self.take(owner), pieces[owner]
        place = np.where(arms.sign[arm] > 0, place, count - 1 - place)
        near, far = arms.between(near, far, np.array([place, place + 1]) / count)
        return Panels(arm, near, far).take(far > near), owner[far > near]


class LineMesh(Mesh):
    """The problem is solved on `nodes`: those of each panel's two halves."""

    def __init__(self, line: Line, panels: Panels) -> None:
        self.line, self.features, self.is_discrete = line, line.features, line.arms.is_discrete
        self._set(panels, *self._sample(panels))

    def _sample(self, panels: Panels) -> tuple[Array, Array, Array]:
        arms, count = self.line.arms, len(panels.arm)
        ends = arms.between(panels.near[:, None], panels.far[:, None], _WORKING[:, None])
        distances, log_volumes = (part.reshape(count, -1) for part in arms.rule(*ends))
        return distances, log_volumes, self.line.table(panels.arm, distances)

    def _set(self, panels: Panels, distances: Array, log_volumes: Array, table: Array) -> None:
        self.panels, self._distances = panels, distances
        self._log_volumes, self._table = log_volumes, table
        fine = table[:, :, :_FINE].reshape(len(table), -1)
        self.nodes = Nodes(self.features, fine, log_volumes[:, :_FINE].ravel())
        self.points = self.line.arms.points(panels.arm[:, None], distances[:, :_FINE]).ravel()

    def _add(self, panels: Panels, kept: Array) -> None:
        count = len(kept) + len(panels.arm)
        if count > min(MOST_PANELS, _MOST_VALUES / self._table[:, 0].size):
            raise ConvergenceError(
                f"The integrals did not settle on {len(self.panels.arm):,} panels. A feature may "
                "oscillate, jump very often or be noisy: loosen tol, or narrow the support."
            )
        distances, log_volumes, table = self._sample(panels)
        self._set(
            self.panels.take(kept).join(panels),
            np.concatenate([self._distances[kept], distances]),
            np.concatenate([self._log_volumes[kept], log_volumes]),
            np.concatenate([self._table[:, kept], table], axis=1),
        )

    def split(self, pieces: Array) -> bool:
        """Cut each panel into this many pieces, if any. False if none of them can be cut."""
        if not pieces.any():
            return False
        least = np.maximum(16 * EPS * self.panels.far, ORDER * self.is_discrete)
        if not (pieces := pieces * (self.panels.far - self.panels.near > least)).any():
            return False
        self._add(self.panels.cut(self.line.arms, pieces)[0], np.flatnonzero(pieces == 0))
        return True

    def _log_masses(self, at: Weighed, table: Array, log_volumes: Array) -> Array:
        scores = self.features.scores(at.beta, table.reshape(len(table), -1))
        return scores.reshape(log_volumes.shape) + (table[-1] + log_volumes) - at.log_total

    def _sums(self, at: Weighed, table: Array, masses: Array) -> Array:
        """Each panel's mass, and its share of each feature's distance from the mean."""
        moments = np.vecdot(table[:-1] - at.mean[:, None, None], masses)
        return np.concatenate([masses.sum(axis=1)[None], moments])

    def blur(self, at: Weighed) -> float:
        if self.is_discrete:
            return at.rounding
        centre = self.points[at.shares.argmax()]
        width = np.abs(self.points - centre) @ at.shares
        return at.rounding + min(2 * EPS * abs(centre) / (width + 1e-300), 1e-3)

    def _too_large(self, at: Weighed, errors: Array, goal: float) -> Array:
        """Which panels have errors, in mass and moments, above the goal and above rounding."""
        if np.abs(errors[0]).max() <= goal and (goal * at.unit >= np.abs(errors[1:]).T).all():
            return np.zeros(errors.shape[1], bool)
        masses = at.shares.reshape(-1, _FINE).sum(axis=1)
        allowed = goal + 4 * self.blur(at) * (masses + 1e-3)
        limits = np.append(1, at.unit)[:, None] * allowed
        limits[1:] += 16 * EPS * np.abs(at.mean)[:, None] * (masses + 1e-3)
        return ~(np.abs(errors) <= limits + 1e-300).all(axis=0)

    def improve(self, at: Weighed, goal: float, seek_peaks: bool = False) -> bool:
        log_masses = self._log_masses(at, self._table, self._log_volumes)
        errors = self._sums(at, self._table, np.exp(log_masses) * _HALVES_LESS_WHOLE)
        wanted = self._too_large(at, errors, goal)
        if seek_peaks:
            wanted |= _may_hide(log_masses, -50, self._log_volumes)
        return self.split(4 * wanted)

    def peak(self, beta: Array) -> float:
        while True:
            scores = self.features.scores(beta, self._table.reshape(len(self._table), -1))
            is_alive = self._table[-1] + self._log_volumes > -np.inf
            scores = np.where(is_alive, scores.reshape(is_alive.shape), -np.inf)
            if scores.max() > -1 or not self.split(4 * _may_hide(scores, -1)):
                return float(scores.max())

    def confirm(self, at: Weighed, tol: float) -> tuple[float, Array | None]:
        """The gap to a finer rule on other nodes and, if it is too wide, the pieces to cut."""
        shares = at.shares.reshape(-1, _FINE)
        roots = np.sqrt(shares.sum(axis=1))
        pieces = 3 + 2 * (_PIECES / 2 / roots.sum() * roots).astype(int)
        (arm, near, far), owner = self.panels.cut(self.line.arms, pieces)
        distances, log_volumes = self.line.arms.rule(near, far)
        table = self.line.table(arm, distances)
        masses = np.exp(self._log_masses(at, table, log_volumes))
        errors = np.array(
            [np.bincount(owner, row, len(pieces)) for row in self._sums(at, table, masses)]
        )
        errors -= self._sums(at, self._table[:, :, :_FINE], shares)
        gaps = np.abs(errors.sum(axis=1))
        if (guessed := self.line.guessed(arm[:, None], distances)).any():
            gaps += np.abs(self._sums(at, table, masses * guessed)).sum(axis=1)
        gaps[1:] = np.maximum(gaps[1:] - 16 * EPS * np.abs(at.mean), 0) / (at.unit + 1e-300)
        if (gap := float(gaps.max())) <= tol / 4 + 4 * self.blur(at):
            return gap, None
        return gap, pieces * self._too_large(at, errors, tol / 4 / len(self.panels.arm))


def _may_hide(logs: Array, level: float, log_volumes: Array | float = 0.0) -> Array:
    """Which panels are so steep that a peak between their nodes could reach the level."""
    heights = np.where(logs > -np.inf, logs - log_volumes, np.nan)
    drop = np.fmax.reduce(heights, axis=1) - np.fmin.reduce(heights, axis=1)
    return (drop > 50) & (logs.max(axis=1) + drop / 50 > level)
