"""Groups of outcomes that lie together in memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from maxent.core.features import Features
from maxent.linalg import Array, Index, Weighted, collect, settle, total
from maxent.linalg.threads import add


@dataclass(frozen=True, eq=False)
class Block:
    """All that the dual knows of some groups. A row of a classifier's X is one group."""

    features: Features
    weights: Array
    """Positive. Over all the blocks of a problem they sum to 1."""
    outcome: Any = None
    """What was observed in each group, or None if the targets are declared."""
    offset: Array | None = None
    """Added to the scores: the log of a prior."""

    def __len__(self) -> int:
        return self.features.groups

    @property
    def row_entries(self) -> float:
        cost = self.features.cost
        return cost.entries * cost.together + 3

    def _beside(self, features: Features, groups: Index) -> "Block":
        if self.outcome is None and self.offset is None:
            return Block(features, self.weights[groups])
        places = self.features.scores_of(groups)
        outcome = None if self.outcome is None else self.outcome[places]
        offset = None if self.offset is None else self.offset[..., places]
        return Block(features, self.weights[groups], outcome, offset)

    def take(self, groups: Index) -> "Block":
        return self._beside(self.features.take(groups), groups)

    def copy(self, groups: Array) -> "Block":
        return self._beside(self.features.copy(groups), groups)

    def join(self, other: "Block") -> "Block":
        def joined(first: Any, second: Any) -> Any:
            return None if first is None else np.concatenate([first, second], axis=-1)

        return Block(
            self.features.join(other.features),
            joined(self.weights, other.weights),
            joined(self.outcome, other.outcome),
            joined(self.offset, other.offset),
        )

    def on(self, features: Features) -> "Block":
        return Block(features, self.weights, self.outcome, self.offset)

    def select(self, columns: Array) -> "Block":
        return self.on(self.features.select(columns))

    def settled(self) -> "Block":
        """With a small matrix as one plain array."""
        return self.on(self.features.on(settle(self.features.matrix)))

    def normalised(self) -> "Block":
        return replace(self, weights=self.weights / self.weights.sum())

    def weighted_rows(self) -> Weighted:
        return Weighted(self.features.matrix, self.features.row_weights(self.weights))

    def scores(self, loaded: Features, beta: Array) -> Array:
        scores = loaded.matvec(beta)
        if self.offset is not None:
            scores += self.offset
        return scores

    def _split(self, cuts: list[slice]) -> list["Block"]:
        """Empty for a single piece, since holding itself would keep X alive in a cycle."""
        return [self.take(cut) for cut in cuts] if len(cuts) > 1 else []

    @cached_property
    def pieces(self) -> list["Block"]:
        """Runs of groups that each fit in the cache."""
        return self._split(self.features.blocks())

    @cached_property
    def _gram_pieces(self) -> list["Block"]:
        return self._split(self.features.blocks(for_gram=True))

    def total(
        self,
        kernel: Callable[..., Any],
        arguments: tuple[Any, ...] = (),
        combine: Callable[[Any, Any], Any] = add,
        for_gram: bool = False,
    ) -> Any:
        """Combine `kernel(piece, its loaded features, *arguments)` over the pieces, on threads."""
        pieces = self._gram_pieces if for_gram else self.pieces
        if not pieces:
            return kernel(self, self.features.load(), *arguments)
        return total(
            lambda piece: kernel(piece, piece.features.load(), *arguments), pieces, combine
        )

    def end_to_end(self, kernel: Callable[..., Array], *arguments: Any) -> Array:
        """Join the results of the same kind of kernel along their last axis."""
        if not self.pieces:
            return kernel(self, self.features.load(), *arguments)
        parts = collect(lambda piece: kernel(piece, piece.features.load(), *arguments), self.pieces)
        return np.concatenate(parts, axis=-1)

    # What a cumulant would otherwise work out anew in each pass.

    @cached_property
    def signs(self) -> Array:
        """−1 where the outcome is 1, and 1 where it is 0."""
        return 1.0 - 2.0 * self.outcome

    @cached_property
    def signed_weights(self) -> Array:
        return self.signs * self.weights

    @cached_property
    def is_evenly_weighted(self) -> bool:
        return bool(self.weights.min() == self.weights.max())

    @cached_property
    def chosen_cells(self) -> Array:
        """Where each group's outcome lies in a flattened outcomes × groups array."""
        return self.outcome * len(self.outcome) + np.arange(len(self.outcome))
