"""The range of each feature and of the prior in every block of integers near the origin.

It does not depend on β, so one pass bounds what any fit can put in any of those blocks.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous.line import blocks
from maxent.distributions.continuous.line.arms import Line
from maxent.distributions.continuous.line.panels import Panels
from maxent.distributions.continuous.nodes import Weighed
from maxent.linalg import Array

# A function of one point at a time is about this many times slower to evaluate.
_SLOWER = 64
# So many blocks that show a row to vary are listed from the start.
_FIRST_SIGHTINGS = 4
# A row that varies in more blocks than this has no few steps that a search could mark.
_FEW_BLOCKS = 16
# A row with this many spikes in the outer half of the census will have more beyond it.
_RECURRING = 3
# A probe where the prior is zero looks among this many integers before it for one where it is not.
_REVIVAL = 8192


class _Ranges(NamedTuple):
    """Each is (rows, blocks)."""

    low: Array
    high: Array
    has_spike: Array
    """Whether a row leaves the range between its values at the two ends of a block."""


class Census:
    """The pass is made only if something calls for it.

    Attributes
    ----------
    stops : ndarray
        The distance at which each arm ends, or its features overflow.
    is_whole : bool
        Whether it covers every integer at which the prior can have mass.
    is_needed : bool
        Whether mass could lie where a smooth rule sees no sign of it.
    """

    def __init__(self, line: Line, stops: Array, is_flat: Array) -> None:
        self._line = line
        self._is_flat = is_flat
        self.stops = stops
        features = line.features
        spans = self._prior_spans()
        widths = spans.far - spans.near
        most = blocks.most_blocks(line) * blocks.BLOCK // (1 if features.is_vectorized else _SLOWER)
        self.is_whole = bool(widths.sum() <= most)
        # An arm that is short leaves its share to the other.
        share = max(most // max(len(widths), 1), most - widths.min(initial=most))
        self._spans = spans._replace(far=np.minimum(spans.far, spans.near + share))
        self._is_cut = self._spans.far < spans.far
        self.is_needed = self.is_whole or features.has_opaque_prior or not features.are_elementary

    def _prior_spans(self) -> Panels:
        """The part of each arm that lies within the prior's own support."""
        arms = self._line.arms
        prior = self._line.features.prior
        ends = prior.support() if callable(getattr(prior, "support", None)) else (-np.inf, np.inf)
        distances = (np.ravel(ends)[:, None] - arms.anchor) * arms.sign
        near = np.maximum(np.floor(distances.min(axis=0)), 1)
        far = np.minimum(np.floor(distances.max(axis=0)) + 1, self.stops)
        far = np.minimum(far, blocks.LAST_INTEGER)
        return Panels(np.arange(len(near)), near, far).take(far > near)

    @cached_property
    def keys(self) -> Array:
        return blocks.keys_in(self._spans)[0]

    @cached_property
    def _ranges(self) -> _Ranges:
        shape = self._line.features.size + 1, len(self.keys)
        ranges = _Ranges(np.empty(shape), np.empty(shape), np.empty(shape, bool))
        for batch, table in blocks.tables(self._line, self.keys, self.stops):
            _fill_dead(table)
            low = ranges.low[:, batch] = table.min(axis=2)
            high = ranges.high[:, batch] = table.max(axis=2)
            first = table[..., 0]
            last = table[..., -1]
            is_within = (low == np.minimum(first, last)) & (high == np.maximum(first, last))
            ranges.has_spike[:, batch] = ~is_within
        return ranges

    def left_to_search(self, constant: Array) -> tuple[Array, Array]:
        """Of the flat rows, those that may have a few steps, and those not yet seen to vary."""
        if not self.is_needed:
            return self._is_flat, constant
        low, high, _ = self._ranges
        is_stepped = self._is_flat & ((high > low).sum(axis=1) <= _FEW_BLOCKS)
        varies = high.max(axis=1, initial=-np.inf) > low.min(axis=1, initial=np.inf)
        return is_stepped, constant & ~varies & (not self.is_whole)

    def sightings(self) -> Array:
        """Blocks in which each flat feature varies, and those in which the prior is greatest."""
        if not self.is_needed:
            return np.empty(0, np.int64)
        low, high, _ = self._ranges
        varies = (high > low)[:-1][self._is_flat[:-1]]
        is_wanted = np.asarray((varies & (varies.cumsum(axis=1) <= _FIRST_SIGHTINGS)).any(axis=0))
        if self._line.features.prior is not None or self._line.features.faces:
            is_wanted[np.argsort(-high[-1], kind="stable")[:_FIRST_SIGHTINGS]] = True
            # Nodes may all miss a sparse prior, so one block an octave shows how far it goes.
            patchy = np.flatnonzero((low[-1] == -np.inf) & (high[-1] > -np.inf))
            octaves = np.frexp(blocks.start_of(self.keys[patchy]))[1]
            labels = octaves + 1j * blocks.arm_of(self.keys[patchy])
            is_wanted[patchy[np.unique(labels, return_index=True)[1]]] = True
        return self.keys[is_wanted]

    def ceilings(self, beta: Array) -> Array:
        """The most that β·(r − α) can be in each block, where the prior has mass."""
        low, high, _ = self._ranges
        scores = self._line.features.scores(
            beta, np.where(np.append(beta, 1)[:, None] > 0, high, low)
        )
        return np.where(high[-1] > -np.inf, scores, -np.inf)

    def log_counts(self, at: Weighed, units: Array) -> Array:
        """The log of the most that each block can add to the mass, or to a mean in its units."""
        low, high, _ = self._ranges
        mean = at.mean[:, None]
        distances = np.maximum(high[:-1] - mean, mean - low[:-1]) / units[:, None]
        log_masses = self.ceilings(at.beta) + high[-1] + np.log(blocks.BLOCK) - at.log_total
        return log_masses + np.log(distances.max(axis=0, initial=1))

    def recurring(self, counts: Array) -> Array:
        """The rows whose spikes go on to the end of the census, in blocks that count."""
        arm = blocks.arm_of(self.keys)
        found = np.zeros(self._line.features.size + 1, bool)
        for number, near, far in zip(*self._spans.take(self._is_cut), strict=True):
            is_outer = (arm == number) & (blocks.start_of(self.keys) > (near + far) / 2)
            spikes = self._ranges.has_spike[:, is_outer]
            last = spikes.shape[1] - 1 - spikes[:, ::-1].argmax(axis=1)
            found |= (spikes.sum(axis=1) >= _RECURRING) & counts[is_outer][last]
        return found & self._is_flat


def _fill_dead(table: Array) -> None:
    """Keep the features at integers with no mass from widening their block's range, in place."""
    is_dead = table[-1] == -np.inf
    if is_dead.any():
        alive = np.take_along_axis(table[:-1], is_dead.argmin(axis=1)[None, :, None], axis=2)
        np.copyto(table[:-1], alive, where=is_dead)


def revive(line: Line, arm: Array, distance: Array, table: Array) -> None:
    """Give each probe where the prior is zero the values of a nearby integer where it is not.

    A prior on the even numbers would otherwise look like no prior at all.
    """
    if not (line.features.has_opaque_prior or line.features.faces):
        return
    most = _REVIVAL // (1 if line.features.is_vectorized else _SLOWER)
    is_dead = (table[-1] == -np.inf) & (distance < blocks.LAST_INTEGER)
    for probe in np.flatnonzero(is_dead):
        nearby = distance[probe] - np.arange(min(distance[probe] // 2 + 1, most))
        values = line.raw_table(np.full(len(nearby), arm[probe]), nearby)
        table[:, probe] = values[:, (values[-1] > -np.inf).argmax()]
