"""Decide existence for rows in chunks, from a bounded set of them on the client.

The set is examined like any rows in memory. A finite β for a set of full rank holds for all the
rows. Any other answer is a claim about each row, so a pass checks it and brings back some of the
rows that it gets wrong.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxent.core.existence.face import Face
from maxent.core.loss import Family
from maxent.core.penalty import Penalty
from maxent.linalg import EPS, Array, require_finite, rowwise


@dataclass(frozen=True)
class _Probe:
    """A direction, what the bounds charge for it, and the margin that rounding can give."""

    direction: Array
    cost: float
    limit: float = 1.0

    def margins(self, loss: Family) -> Array:
        margins = loss.contrasts(np.zeros(loss.size)).margins(self.direction) - self.cost
        return require_finite(margins).reshape(-1, loss.work.rows) / self.limit


def _probe(known: Family, direction: Array, cost: float, resting: Array, moving: Array) -> _Probe:
    """Set the limit so that it sorts the known rows as the exact search did."""
    scales, probe = known.scales, _Probe(direction, cost)
    margins = probe.margins(known).ravel()
    # Outliers inflate `typical`. Too low a limit only costs a round, but a high one hides rows.
    limit = EPS * np.abs(direction) @ (8 * scales.typical + 64 * scales.offset)
    limit = min(limit, margins[moving].min(initial=np.inf) / 2)
    return replace(probe, limit=max(limit, 2 * np.abs(margins[resting]).max(initial=1e-300)))


@dataclass(frozen=True)
class Claim:
    """What a face that was found on some rows says of every other row."""

    ray: _Probe | None
    """No row falls along it."""
    slack: _Probe | None
    """It moves only rows that rise along the ray."""
    null: _Probe | None
    """It moves no row."""
    is_total: bool
    """Whether every row rises along the ray."""

    @classmethod
    def of(cls, face: Face, known: Family, penalty: Penalty) -> "Claim | None":
        """None if the face holds for any rows that include the known ones."""
        rng, rows = np.random.default_rng(0), known.contrasts(np.zeros(known.size)).masses
        nothing = np.zeros(len(rows), bool)
        vanishing = nothing if face.vanishing is None else face.vanishing
        slopes = np.zeros(known.size) if face.pinned is None else penalty.kink_slope(face.pinned)

        def within(basis: Array | None, resting: Array) -> _Probe | None:
            if basis is None or not basis.size:
                return None
            direction = basis @ rng.standard_normal(basis.shape[1])
            return _probe(known, direction, float(slopes @ direction), resting, nothing)

        ray = None
        if face.vanishing is not None and (direction := face.direction) is not None:
            ray = _probe(known, direction, penalty.kink_value(direction), ~vanishing, vanishing)
        slack, null = within(face.slack, ~vanishing), within(face.null, ~nothing)
        # Rounding can leave the search with no ray. Then every row is doubted, and more are tried.
        is_total = ray is not None and bool(vanishing.all() or not ray.direction.any())
        return cls(ray, slack, null, is_total) if ray or slack or null else None


@rowwise
def doubts(loss: Family, claim: Claim) -> Any:
    """−∞ for a row that bears the claim out. The others get a random rank, deep ones higher."""
    if not (rows := loss.work.rows):
        return np.zeros(0)
    reached = np.zeros((1, rows)) if claim.ray is None else claim.ray.margins(loss)
    is_wrong = reached <= 1 if claim.is_total else reached < -1
    if claim.slack is not None:
        is_wrong = is_wrong | ((reached <= 1) & (np.abs(claim.slack.margins(loss)) > 1))
    if claim.null is not None:
        is_wrong = is_wrong | (np.abs(claim.null.margins(loss)) > 1)
    depth = np.where(is_wrong, np.log(np.maximum(-reached, 1)), -np.inf).max(axis=0)
    return depth + np.random.default_rng(rows).gumbel(size=rows)


@rowwise
def vanishing(loss: Family, claim: Claim) -> Any:
    assert claim.ray is not None
    return claim.ray.margins(loss).ravel() > 1 if loss.work.rows else np.zeros(0, bool)
