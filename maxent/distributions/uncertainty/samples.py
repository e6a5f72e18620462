"""What is kept of the samples behind some targets, and the covariance of those targets.

The caller's samples are never kept. A moment holds its own copy of the feature's values, which are
multiplied out only for a summary, or when they would weigh down a result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from maxent.data.frames import COPIED_ENTRIES
from maxent.data.labels import as_index
from maxent.distributions.points import Points
from maxent.distributions.unchanged import are_same, checksum
from maxent.linalg import Array, Matrix, Stack, View, as_dense, moments, wrap

# Samples are compared on this many rows, evenly spread. An array's are also compared by checksum.
_COMPARED_ROWS = 1024
# The checksum skips rows so as to read this many numbers for each, since a feature may read few.
_CHECKED_PER_ROW = 8
# So many rows show at no cost that a feature's values need more than a byte.
_GLANCE = 32
# A result holds as much of the samples' values as it would copy of a support's points.
_MOST_BYTES = 8 * COPIED_ENTRIES
# The products of more columns than this would take longer than reading the samples did.
_MOST_CONDENSED = 256


@dataclass(frozen=True)
class Identity:
    """Enough of some samples to tell whether others have the same values."""

    count: int
    some: Points
    checksum: int | None

    @classmethod
    def of(cls, points: Points) -> Self:
        count = len(points)
        some = Points(points.take(np.arange(0, count, -(-count // _COMPARED_ROWS))))
        if not points.is_numeric:
            return cls(count, some, None)
        stride = max(points.data[0].size // _CHECKED_PER_ROW, 1)
        return cls(
            count, some, checksum(np.ascontiguousarray(points.data[::stride], float).ravel())
        )

    def matches(self, other: "Identity") -> bool:
        if self.count != other.count:
            return False
        if self.checksum is not None and other.checksum is not None:
            return self.checksum == other.checksum and self._matches_in_order(other)
        if self.some.is_frame and other.some.is_frame:
            return are_same(self.some, other.some)
        return self._matches_in_order(other)

    def _matches_in_order(self, other: "Identity") -> bool:
        mine = self.some
        theirs = other.some
        if len(mine.variables) != len(theirs.variables):
            return False
        pairs = zip(mine.variables, theirs.variables, strict=True)
        return all(as_index(mine.labels(a)).equals(as_index(theirs.labels(b))) for a, b in pairs)


class Tally(NamedTuple):
    """The covariance of some weighted means, under each meaning of the weights."""

    frequency: Array | None
    """None if the means have different weights, which cannot all count the same rows."""
    sampling: Array
    total: float
    """Of the weights."""
    rows: int
    is_weighted: bool


@dataclass(frozen=True, eq=False)
class Draws:
    """A feature's values on its samples."""

    identity: Identity
    values: Any
    mean: Array
    weights: Array | None
    event: Array | None

    @classmethod
    def of(
        cls, points: Points, values: Any, mean: Array, weights: Array | None, event: Array | None
    ) -> Self:
        is_weighted = weights is not None and (weights != 1).any()
        weights = np.array(weights) if is_weighted else None
        return cls(Identity.of(points), _copied(values), mean, weights, event)

    @property
    def nbytes(self) -> int:
        values = self.values.data if sparse.issparse(self.values) else self.values
        return int(values.nbytes + (0 if self.weights is None else self.weights.nbytes))

    @property
    def row_weights(self) -> Array:
        return np.ones(self.identity.count) if self.weights is None else self.weights


def _copied(values: Any) -> Any:
    """Indicators, spins and small counts take a byte each, since a model may have thousands."""
    if sparse.issparse(values):
        return values.copy()
    glance = values[:_GLANCE]
    with np.errstate(invalid="ignore"):
        if (glance.astype(np.int8) == glance).all():
            narrow = values.astype(np.int8)
            if (narrow == values).all():
                return narrow
    return np.array(values)


class Tallied(NamedTuple):
    """What stands for a moment's `Draws` once they have been multiplied out."""

    tally: Tally
    mean: Array


def paired(records: Sequence[Draws | Tallied | None]) -> list[list[int]]:
    """The positions of the records that come from each sample."""
    groups: list[list[int]] = []
    for position, record in enumerate(records):
        if record is None:
            continue
        own = (group for group in groups if _are_paired(records[group[0]], record))
        if (group := next(own, None)) is None:
            groups.append([position])
        else:
            group.append(position)
    return groups


def _are_paired(first: Any, second: Any) -> bool:
    if isinstance(first, Draws) and isinstance(second, Draws):
        return first.identity.matches(second.identity)
    return (
        isinstance(first, Tallied) and isinstance(second, Tallied) and first.tally is second.tally
    )


def tally(records: Sequence[Any]) -> Tally:
    """Of the records from one sample, with their columns side by side."""
    first = records[0]
    if isinstance(first, Tallied):
        return first.tally
    weights = first.row_weights
    is_weighted = any(draws.weights is not None for draws in records)
    has_one_weighting = not is_weighted or all((d.row_weights == weights).all() for d in records)
    if has_one_weighting and all(draws.event is None for draws in records):
        return _tally_alike(records, weights, is_weighted)
    counted = [d.row_weights if d.event is None else d.row_weights * d.event for d in records]

    def spread(power: float) -> Array:
        blocks = [
            np.where(own[:, None] > 0, as_dense(draws.values) - draws.mean, 0)
            * (own**power / own.sum())[:, None]
            for draws, own in zip(records, counted, strict=True)
        ]
        return moments(Stack([wrap(block) for block in blocks]), np.ones(len(weights)))[1]

    sampling = spread(1)
    frequency = sampling if not is_weighted else spread(0.5) if has_one_weighting else None
    rows = int(np.count_nonzero(np.sum(counted, axis=0)))
    return Tally(frequency, sampling, float(weights.sum()), rows, is_weighted)


def _tally_alike(records: Sequence[Draws], weights: Array, is_weighted: bool) -> Tally:
    """Of means over the same rows with the same weights, which need no dense copy."""
    rows = None if weights.all() else np.flatnonzero(weights)
    blocks = []
    means = []
    for draws in records:
        # Centring keeps the digits of a dense column, and would fill a sparse one.
        shift = None if sparse.issparse(draws.values) else draws.mean
        blocks.append(View(wrap(draws.values), rows, shift=shift))
        means.append(draws.mean * (shift is None))
    total = float(weights.sum())
    shares = (weights if rows is None else weights[rows]) / total
    spread = partial(scatter, Stack(blocks), np.concatenate(means))
    frequency = spread(shares) / total
    sampling = spread(shares**2) if is_weighted else frequency
    return Tally(frequency, sampling, total, len(shares), is_weighted)


def scatter(matrix: Matrix, mean: Array, weights: Array) -> Array:
    """Σ weight·(x − mean)(x − mean)ᵀ."""
    first, second = moments(matrix, weights)
    cross = np.outer(first - weights.sum() / 2 * mean, mean)
    return second - cross - cross.T


def condensed(records: Sequence[Draws | None]) -> dict[int, Tallied]:
    """By position, what should replace the draws that are too large for a result to hold."""
    if sum(draws.nbytes for draws in records if draws is not None) <= _MOST_BYTES:
        return {}
    replacements: dict[int, Tallied] = {}
    for group in paired(records):
        own: list[Any] = [records[position] for position in group]
        if sum(len(draws.mean) for draws in own) <= _MOST_CONDENSED:
            joint = tally(own)
            replacements |= {j: Tallied(joint, d.mean) for j, d in zip(group, own, strict=True)}
    return replacements
