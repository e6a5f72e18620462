"""Sets of candidates of any size, and how often each candidate won.

With c_y wins for the candidate y, and C in all, a set adds C·log Σ exp s_y − Σ c_y·s_y to the
negative log-likelihood. So it is one group of the dual, however many of its candidates won.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from maxent.classifiers.design import Design, Observed, Terms
from maxent.core.block import Block
from maxent.core.cumulants import Choice
from maxent.core.dual import Dual
from maxent.core.features import Contexts, Ragged
from maxent.core.standardise import standardise
from maxent.linalg import Array, InMemory, Matrix, View, Weighted, column_sums, gather, wrap


class Tally(NamedTuple):
    """What a summary needs to know of the counts, which a set's total weight does not show."""

    is_whole: bool
    saturated_loglik: float


@dataclass(frozen=True)
class Sets:
    """Those that carry information: each has weight, a winner and a second candidate.

    A candidate is known by its row in a matrix of features.
    """

    codes: Array
    """Which of all the sets these are."""
    weights: Array
    """Each set's own weight, times its wins."""
    leaders: Array
    """The candidate that won most often. The others are measured from it."""
    others: Array
    """Set after set."""
    sizes: Array
    """How many others each set has."""
    shares: Array | None
    """The share of its set's wins that each of the others has, unless none has any."""
    tally: Tally

    @classmethod
    def of(cls, codes: Array, wins: Array, weights: Array) -> "Sets":
        """From the set and the wins of each candidate, and the weight of each set."""
        winners = np.flatnonzero(wins)
        winners = winners[np.argsort(wins[winners], kind="stable")]
        counts = wins[winners].astype(float)
        owners = codes[winners]
        totals = np.bincount(owners, counts, len(weights))
        leaders = np.zeros(len(weights), np.intp)
        leaders[owners] = winners  # of a set's winners, the last stays
        sizes = np.bincount(codes, minlength=len(weights)) - 1
        is_used = (sizes > 0) & (totals > 0) & (weights > 0)
        used = np.flatnonzero(is_used)
        is_other = is_used[codes]
        is_other[leaders[used]] = False
        others = np.flatnonzero(is_other)
        others = others[np.argsort(codes[others], kind="stable")]
        shares = None
        saturated = 0.0
        if is_other[winners].any():
            shares = wins[others] / totals[codes[others]]
            saturated = float((weights[owners] * counts) @ np.log(counts / totals[owners]))
        tally = Tally(bool((counts == counts.round()).all()), saturated)
        weights = (weights * totals)[used]
        return cls(used, weights, leaders[used], others, sizes[used], shares, tally)

    def at(self, rows: Array) -> "Sets":
        """The same sets, for candidates that lie at these rows of a larger matrix."""
        return replace(self, leaders=rows[self.leaders], others=rows[self.others])

    @property
    def members(self) -> Array:
        """The leaders, and then the others."""
        return np.concatenate([self.leaders, self.others])

    @property
    def has_won(self) -> Array:
        """A mask of the others."""
        return np.zeros(len(self.others), bool) if self.shares is None else self.shares > 0

    def design(
        self,
        matrix: Matrix,
        terms: Terms,
        offset: Array | None,
        contexts: tuple[Array, Array] | None = None,
    ) -> Design:
        """`offset` has a value for each row of the matrix. `contexts` are `PerOutcome`'s."""
        leaders = self.leaders.repeat(self.sizes)
        first, second = (gather(View(matrix, rows)).stored() for rows in (self.others, leaders))
        features = Ragged(wrap(first - second), np.concatenate([[0], np.cumsum(self.sizes)]))
        del first, second
        weights = self.weights / self.weights.sum()
        offset = None if offset is None else offset[self.others] - offset[leaders]
        # The differences no longer show α, the mean of the winners' features.
        mean = column_sums(View(matrix, self.leaders), weights)
        if contexts is not None:
            features = replace(features, contexts=Contexts(*contexts, mean))
        block = Block(features, weights, self.shares, offset)
        if self.shares is not None:
            mean = mean + column_sums(features.matrix, Choice().observed(block))
        dual = standardise(InMemory(block), Choice(), origin=mean)
        dual = Dual(dual.rows, dual.cumulant, dual.scales, replace(dual.units, anchor=mean))
        source = Observed(features.matrix, features.row_weights(weights), self.has_won)
        by_member = np.concatenate([weights, weights.repeat(self.sizes)])
        columns = Weighted(View(matrix, self.members), by_member / by_member.sum())
        return Design(dual, terms, InMemory(source), offset is not None, columns=InMemory(columns))
