"""What a face that was found on some rows claims of all the others.

A finite β for a set of full rank holds for all the rows. Any other answer is a claim about each
row, so a pass checks it, and brings back some of the rows that it gets wrong.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import Cumulant
from maxent.core.existence.face import Face
from maxent.core.existence.recession import Recession
from maxent.core.penalty import Penalty
from maxent.core.scales import Scales
from maxent.linalg import EPS, TINY, Array, require_finite

if TYPE_CHECKING:
    from maxent.core.dual import Dual

# The rounding of a margin, as multiples of each column's typical entry and of its offset.
_ENTRY_ROUNDING = 8 * EPS
_OFFSET_ROUNDING = 64 * EPS


@dataclass(frozen=True)
class _Probe:
    """A direction, what the bounds charge for it, and the margin that rounding can give."""

    direction: Array
    cost: float
    limit: float = 1.0

    def margins(self, rows: Recession) -> Array:
        """In multiples of the limit."""
        margins = rows.margins(self.direction) - self.cost * rows.holds_target
        return require_finite(margins) / self.limit

    def sorting(self, known: Recession, resting: Array, moving: Array) -> "_Probe":
        """With a limit that sorts the known rows as the exact search did."""
        margins = self.margins(known)
        sizes = _ENTRY_ROUNDING * known.scales.typical + _OFFSET_ROUNDING * known.scales.offset
        # Outliers inflate `typical`. Too low a limit only costs a round, but a high one hides rows.
        limit = min(float(np.abs(self.direction) @ sizes), margins[moving].min(initial=np.inf) / 2)
        return replace(self, limit=max(limit, 2 * np.abs(margins[resting]).max(initial=TINY)))


@dataclass(frozen=True)
class Claim:
    """It holds no rows, so it is small to send."""

    cumulant: Cumulant
    scales: Scales
    target: Array | None
    ray: _Probe | None
    """No row falls along it."""
    slack: _Probe | None
    """It moves only rows that rise along the ray."""
    null: _Probe | None
    """It moves no row."""
    is_total: bool
    """Whether every row rises along the ray."""

    @classmethod
    def of(cls, face: Face, sample: "Dual", penalty: Penalty) -> "Claim | None":
        """None if the face holds for any rows that include the sample's."""
        rng = np.random.default_rng(0)
        known = sample.recession(np.zeros(sample.size))
        nothing = np.zeros(len(known.masses), bool)
        vanishing = nothing if face.vanishing is None else face.vanishing
        slopes = np.zeros(sample.size) if face.pinned is None else penalty.kink_slope(face.pinned)

        def within(basis: Array | None, resting: Array) -> _Probe | None:
            if basis is None or not basis.size:
                return None
            direction = basis @ rng.standard_normal(basis.shape[1])
            return _Probe(direction, float(slopes @ direction)).sorting(known, resting, nothing)

        ray = None
        if face.vanishing is not None and face.direction is not None:
            ray = _Probe(face.direction, penalty.kink_value(face.direction))
            ray = ray.sorting(known, ~vanishing, vanishing)
        slack = within(face.slack, ~vanishing)
        null = within(face.null, ~nothing)
        if not (ray or slack or null):
            return None
        # Rounding can leave the search with no ray. Then every row is doubted, and more are tried.
        is_total = ray is not None and bool(vanishing.all() or not ray.direction.any())
        return cls(sample.cumulant, sample.scales, sample.target, ray, slack, null, is_total)

    def _rows(self, block: Block) -> Recession:
        # Margins do not depend on the masses, so any that have the scores' shape will do.
        scores = block.end_to_end(Block.scores, np.zeros(len(self.scales.spread)))
        return self.cumulant.recession(np.zeros_like(scores), block, self.scales, self.target)

    def doubts(self, block: Block) -> Array:
        """−∞ for a group that bears the claim out. Others get a random rank, deep ones higher."""
        rows = self._rows(block)
        reached = np.zeros(len(rows.masses)) if self.ray is None else self.ray.margins(rows)
        is_wrong = reached <= 1 if self.is_total else reached < -1
        if self.slack is not None:
            is_wrong |= (reached <= 1) & (np.abs(self.slack.margins(rows)) > 1)
        if self.null is not None:
            is_wrong |= np.abs(self.null.margins(rows)) > 1
        depths = np.where(is_wrong, np.log(np.maximum(-reached, 1)), -np.inf)
        noise = np.random.default_rng(len(block)).gumbel(size=len(block))
        return rows.by_group(depths).max(axis=0) + noise

    def rises(self, block: Block) -> Array:
        """Which groups have a row that rises along the ray."""
        assert self.ray is not None
        if not len(block):
            return np.zeros(0, bool)
        rows = self._rows(block)
        return np.any(rows.by_group(self.ray.margins(rows) > 1), axis=0)
