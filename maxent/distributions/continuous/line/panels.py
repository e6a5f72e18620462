"""Panels along a line, split until each agrees with its own halves."""

from abc import ABC
from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous.line.arms import Arms, Line
from maxent.distributions.continuous.lobatto import ORDER
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.probes import find_strays
from maxent.distributions.continuous.rule import Rule
from maxent.errors import ConvergenceError
from maxent.history import record
from maxent.linalg import EPS, TINY, Array

MOST_PANELS = 50_000
_MOST_VALUES = 1 << 27

# The shares of a panel that the pieces of a rule span. The whole comes last, after its halves.
_WORKING = np.array([[0, 0.5, 0], [0.5, 1, 1]])
# The independent rule shares out this many pieces by mass, to look for spikes between the nodes.
_PIECES = 300
_FINE = 2 * ORDER
_NODES = 3 * ORDER
_HALVES_LESS_WHOLE = np.repeat([1.0, -1.0], [_FINE, ORDER])
# A panel cannot be cut if it is within this many roundings of having no width.
_THINNEST = 16 * EPS
# Rounding is allowed for in each panel as if it held at least this share of the mass.
_LEAST_SHARE = 1e-3
# Points rounded by more than this share of the spread no longer make the error worse.
_MOST_BLUR = 1e-3
# A log density that drops by this much across a panel may hide a peak a fiftieth as high again.
_STEEP = 50
_MOST_STRAYS = 500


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
        arm, near, far = self.take(owner)
        count = pieces[owner]
        place = np.where(arms.sign[arm] > 0, place, count - 1 - place)
        near, far = arms.between(near, far, np.array([place, place + 1]) / count)
        if (has_width := far > near).all():
            return Panels(arm, near, far), owner
        return Panels(arm, near, far).take(has_width), owner[has_width]

    def cut_at(self, owner: Array, cuts: Array) -> "Panels":
        """The pieces of those panels that own some cuts."""
        cut = np.unique(owner)
        owner = np.concatenate([cut, owner, cut])
        ends = np.concatenate([self.near[cut], cuts, self.far[cut]])
        order = np.lexsort([ends, owner])
        owner = owner[order]
        ends = ends[order]
        is_piece = (owner[1:] == owner[:-1]) & (ends[1:] > ends[:-1])
        return Panels(self.arm[owner[1:]], ends[:-1], ends[1:]).take(is_piece)


class _Finer(NamedTuple):
    """A rule on other nodes: each panel in pieces, by its mass."""

    pieces: Array
    panels: Panels
    owner: Array
    distances: Array
    table: Array
    masses: Array


class PanelRule(Rule, ABC):
    """The problem is solved on `nodes`: first those of each panel's two halves, then any others."""

    line: Line

    def _lay(self, panels: Panels) -> None:
        self._set(panels, *self._sample(panels))

    def _sample(self, panels: Panels) -> tuple[Array, Array, Array]:
        arms = self.line.arms
        ends = arms.between(panels.near[:, None], panels.far[:, None], _WORKING[:, None])
        distances, log_volumes = (part.reshape(-1, _NODES) for part in arms.rule(*ends))
        return distances, log_volumes, self.line.table(panels.arm, distances)

    def _set(self, panels: Panels, distances: Array, log_volumes: Array, table: Array) -> None:
        self.panels = panels
        self._distances = distances
        self._log_volumes = log_volumes
        self._table = table
        fine = table[:, :, :_FINE].reshape(len(table), -1)
        self.nodes = Nodes(self.features, fine, log_volumes[:, :_FINE].ravel())
        self._points = self.line.arms.points(panels.arm[:, None], distances[:, :_FINE]).ravel()

    def _replace(self, kept: Array, panels: Panels) -> None:
        """Keep some of the panels, and add others."""
        count = len(kept) + len(panels.arm)
        if count > min(MOST_PANELS, _MOST_VALUES / len(self._table) / _NODES):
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
        pieces = pieces * (self.panels.far - self.panels.near > _THINNEST * self.panels.far)
        if not pieces.any():
            return False
        self._cut(pieces)
        return True

    def _cut(self, pieces: Array) -> None:
        self._replace(np.flatnonzero(pieces == 0), self.panels.cut(self.line.arms, pieces)[0])

    def points(self, index: Array) -> Array:
        return self.line.shaped(self._points[index])

    def _panel_shares(self, at: Weighed) -> Array:
        return at.shares[: _FINE * len(self.panels.arm)].reshape(-1, _FINE)

    def _log_masses(self, at: Weighed, table: Array, log_volumes: Array) -> Array:
        scores = self.features.scores(at.beta, table.reshape(len(table), -1))
        return scores.reshape(log_volumes.shape) + (table[-1] + log_volumes) - at.log_total

    def _panel_sums(self, at: Weighed) -> Array:
        return sums(at, self._table[:, :, :_FINE], self._panel_shares(at))

    def blur(self, at: Weighed) -> float:
        centre = self._points[at.shares.argmax()]
        width = np.abs(self._points - centre) @ at.shares
        return at.rounding + min(2 * EPS * abs(centre) / (width + TINY), _MOST_BLUR)

    def _too_large(self, at: Weighed, errors: Array, goal: float) -> Array:
        """Which panels have errors, in mass and moments, above the goal and above rounding."""
        units = np.concatenate([[1.0], at.unit])[:, None]
        if (np.abs(errors) <= goal * units).all():
            return np.zeros(errors.shape[1], bool)
        masses = self._panel_shares(at).sum(axis=1) + _LEAST_SHARE
        limits = units * (goal + 4 * self.blur(at) * masses)
        limits[1:] += at.mean_rounding[:, None] * masses
        return ~(np.abs(errors) <= limits + TINY).all(axis=0)

    def improve(self, at: Weighed, goal: float, seek_peaks: bool = False) -> bool:
        log_masses = self._log_masses(at, self._table, self._log_volumes)
        errors = sums(at, self._table, np.exp(log_masses) * _HALVES_LESS_WHOLE)
        wanted = self._too_large(at, errors, goal)
        if seek_peaks:
            wanted |= _may_hide(log_masses, -_STEEP, self._log_volumes)
        return self.split(4 * wanted)

    def peak(self, beta: Array) -> float:
        while True:
            scores = self.features.scores(beta, self._table.reshape(len(self._table), -1))
            is_alive = self._table[-1] + self._log_volumes > -np.inf
            scores = np.where(is_alive, scores.reshape(is_alive.shape), -np.inf)
            highest = float(scores.max(initial=-np.inf))
            if highest > -1 or not self.split(4 * _may_hide(scores, -1)):
                return highest

    def _finer(self, at: Weighed) -> _Finer:
        roots = np.sqrt(self._panel_shares(at).sum(axis=1))
        # An odd number of pieces has no end in common with the halves.
        pieces = 3 + 2 * (_PIECES / 2 * roots / (roots.sum() + TINY)).astype(int)
        panels, owner = self.panels.cut(self.line.arms, pieces)
        distances, log_volumes = self.line.arms.rule(panels.near, panels.far)
        table = self.line.table(panels.arm, distances)
        masses = np.exp(self._log_masses(at, table, log_volumes))
        return _Finer(pieces, panels, owner, distances, table, masses)

    def _gap(
        self, at: Weighed, tol: float, among: Array | bool = True
    ) -> tuple[float, Array | None]:
        """How far a finer rule differs on some panels and, if too far, the pieces to cut."""
        finer = self._finer(at)
        errors = by_owner(sums(at, finer.table, finer.masses), finer.owner, len(finer.pieces))
        errors = (errors - self._panel_sums(at)) * among
        gaps = np.abs(errors.sum(axis=1))
        if self.line.has_guesses:
            guessed = self.line.guessed(finer.panels.arm[:, None], finer.distances)
            gaps += np.abs(sums(at, finer.table, finer.masses * guessed)).sum(axis=1)
        gaps[1:] = np.maximum(gaps[1:] - at.mean_rounding, 0) / (at.unit + TINY)
        if (gap := float(gaps.max())) <= tol / 4 + 4 * self.blur(at):
            return gap, None
        return gap, finer.pieces * self._too_large(at, errors, tol / 4 / len(finer.pieces))

    def _cut_at_strays(self, at: Weighed) -> bool:
        """Put an end of a panel, and so a node for good, at probes that no node explains."""
        finer = self._finer(at)
        arms = self.line.arms

        def distance_of(piece: Array, place: Array) -> Array:
            return arms.between(finer.panels.near[piece], finer.panels.far[piece], place[0])

        def evaluate(piece: Array, place: Array) -> Array:
            return self.line.raw_table(finer.panels.arm[piece], distance_of(piece, place))

        strays = find_strays(finer.table, finer.masses / max(finer.masses.sum(), 1), evaluate)
        if strays is None:
            return False
        record("rule cut at a probe")
        first = np.unique(strays.cell, return_index=True)[1][:_MOST_STRAYS]
        owner = finer.owner[strays.cell[first]]
        cuts = distance_of(strays.cell[first], strays.place[:, first])
        kept = np.setdiff1d(np.arange(len(self.panels.arm)), owner)
        self._replace(kept, self.panels.cut_at(owner, cuts))
        return True


def sums(at: Weighed, table: Array, masses: Array) -> Array:
    """Each panel's mass, and its share of each feature's distance from the mean."""
    terms = np.empty(table.shape)
    terms[0] = masses
    np.subtract(table[:-1], at.mean[:, None, None], out=terms[1:])
    terms[1:] *= masses
    # A sum along so short an axis is several times slower than this product.
    return terms @ np.ones(masses.shape[1])


def by_owner(values: Array, owner: Array, count: int) -> Array:
    """Add up the columns that belong to each owner."""
    return np.array([np.bincount(owner, row, count) for row in values], float)


def _may_hide(logs: Array, level: float, log_volumes: Array | float = 0.0) -> Array:
    """Which panels are so steep that a peak between their nodes could reach the level."""
    heights = np.where(logs > -np.inf, logs - log_volumes, np.nan)
    drop = np.fmax.reduce(heights, axis=1) - np.fmin.reduce(heights, axis=1)
    return (drop > _STEEP) & (logs.max(axis=1) + drop / _STEEP > level)
