"""Make a design from users' own features, which have a row for each pair of a row and a label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from maxent.classifiers.design import Design, Terms, written_out
from maxent.classifiers.inputs import Cases
from maxent.classifiers.sets import Sets, Tally
from maxent.core.features import PerOutcome
from maxent.core.report import Report
from maxent.core.standardise import Declared
from maxent.data.levels import plain
from maxent.data.numbers import reject_non_finite
from maxent.linalg import Array, InMemory, Matrix, View, Weighted, column_sums


@dataclass(frozen=True)
class Informative:
    """The rows that have a winner and a second candidate. The others say nothing about β."""

    rows: Cases
    make_design: Callable[[], Design]
    tally: Tally | None = None
    left_out: tuple[str, ...] = ()
    """What a summary says of the other rows."""
    share: float = 1.0
    """Of the weight of all the rows."""
    unopposed: Array | float = 0.0
    """What the rows with one candidate add to the mean of each feature."""

    def over_all_rows(self, report: Report) -> Report:
        """A report whose means are those that `fit_moments` takes."""
        target = self.share * report.target + self.unopposed
        achieved = self.share * report.achieved + self.unopposed
        return replace(report, target=target, achieved=achieved)


@dataclass(frozen=True)
class Pairs:
    """Row i·k + y of the matrix is r(x_i, y)."""

    matrix: Matrix
    terms: Terms
    classes: Array
    allowed: Array | None
    """A (k, n) mask, unless every label is a candidate in every row."""

    @property
    def _size(self) -> int:
        return len(self.classes)

    @property
    def _count(self) -> int:
        return self.matrix.shape[0] // self._size

    def _index(self, rows: Cases) -> Array:
        return np.arange(self._count) if rows.index is None else rows.index

    def _candidates(self, index: Array) -> Array:
        """The pairs of these rows that are allowed, row after row."""
        pairs = index[:, None] * self._size + np.arange(self._size)
        return pairs.ravel() if self.allowed is None else pairs[self.allowed.T[index]]

    def name_bad(self, rows: Cases) -> None:
        """Raise if a feature that these rows need is not finite."""
        pairs = self._candidates(np.unique(self._index(rows)))

        def place(position: int, column: int) -> str:
            row, code = divmod(int(pairs[position]), self._size)
            label = plain(self.classes[code])
            return f"The feature {self.terms[column]!r} of row {row} and label {label!r}"

        reject_non_finite(View(self.matrix, pairs), place)

    def declared(self, declared: Declared) -> Design:
        """The design for declared targets, whose existence test needs groups of one size.

        So a row's first candidate stands in for each label that is not allowed, and shares its
        prior equally with those copies. That leaves the dual as it was.
        """
        weights = np.ones(self._count)
        if self.allowed is None:
            return written_out(self.matrix, self._size, self.terms, weights, None, None, declared)
        first = self.allowed.argmax(axis=0)
        labels = np.where(self.allowed, np.arange(self._size)[:, None], first)
        is_copy = labels == first
        offset = -np.log(is_copy.sum(axis=0)) * is_copy
        everywhere = np.arange(self._count)
        matrix = View(self.matrix, (everywhere * self._size + labels).T.ravel())
        design = written_out(matrix, self._size, self.terms, weights, None, offset, declared)
        pairs = self._candidates(everywhere)
        columns = Weighted(View(self.matrix, pairs), np.full(len(pairs), 1 / len(pairs)))
        return replace(design, columns=InMemory(columns))

    def informative(self, rows: Cases, offset: Array | None) -> Informative:
        """From a case for each winner, and (k, n) offsets."""
        index = self._index(rows)
        assert rows.chosen is not None
        notes = _note(self._count - len(np.unique(index)), "no winner") if rows.is_grouped else ()
        if self.allowed is None:
            return replace(self._among_rivals(rows, offset), left_out=notes)
        self._require_allowed(index, rows.chosen)
        is_alone = self.allowed.sum(axis=0)[index] == 1
        if is_alone.all():
            raise ValueError(
                "allowed leaves every row one candidate, so there is no choice to model."
            )
        alone = View(self.matrix, (index * self._size + rows.chosen)[is_alone])
        unopposed: Array | float = 0.0
        if is_alone.any():
            with np.errstate(all="ignore"):
                unopposed = column_sums(alone, rows.weights[is_alone] / rows.weight)
        if not np.isfinite(unopposed).all():
            self.name_bad(rows)
        kept = ~is_alone
        opposed = Cases.of(self.classes, rows.chosen[kept], rows.weights[kept], index[kept])
        found = self._among_rivals(replace(opposed, is_grouped=rows.is_grouped), offset)
        notes += _note(int(is_alone.sum()), "one candidate")
        share = opposed.weight / rows.weight
        return replace(found, left_out=notes, share=share, unopposed=unopposed)

    def _require_allowed(self, index: Array, chosen: Array) -> None:
        assert self.allowed is not None
        if len(barred := np.flatnonzero(~self.allowed[chosen, index])):
            label = plain(self.classes[chosen[barred[0]]])
            others = f" So it is with {len(barred) - 1:,} more winners." if len(barred) > 1 else ""
            raise ValueError(
                f"The label {label!r} won in row {index[barred[0]]}, but allowed(X, {label!r}) is "
                f"False there.{others}"
            )

    def _among_rivals(self, rows: Cases, offset: Array | None) -> Informative:
        """Two classes keep a group for each winner, since leverages are worked out from those."""
        if self._size == 2 or (self.allowed is None and not rows.is_grouped):
            return Informative(rows, partial(self._by_winner, rows, offset))
        index = self._index(rows)
        pairs = self._candidates(np.unique(index))
        wins = np.zeros(len(pairs))
        wins[np.searchsorted(pairs, index * self._size + rows.chosen)] = rows.weights
        sets = Sets.of(pairs // self._size, wins, np.ones(self._count)).at(pairs)
        by_row = Cases.of(self.classes, sets.leaders % self._size, sets.weights, sets.codes)
        shifts = None if offset is None else offset.T.ravel()
        make_design = partial(self._by_set, sets, shifts)
        return Informative(replace(by_row, is_grouped=rows.is_grouped), make_design, sets.tally)

    def _by_set(self, sets: Sets, offset: Array | None) -> Design:
        contexts = None
        if self.matrix.is_sparse:
            # Features of one context take a tenth of the steps if the solver knows them.
            weights = np.bincount(sets.codes, sets.weights / sets.weights.sum(), self._count)
            contexts = PerOutcome(self.matrix, self._size).contexts(weights, _sizes)
        return sets.design(self.matrix, self.terms, offset, contexts)

    def _by_winner(self, rows: Cases, offset: Array | None) -> Design:
        matrix = self.matrix
        if rows.index is not None:
            matrix = View(matrix, self._candidates(rows.index))
            offset = None if offset is None else offset[:, rows.index]
        return written_out(matrix, self._size, self.terms, rows.weights, rows.chosen, offset)


def _sizes(entries: Array) -> Array:
    """A feature that is undefined for a label which is not allowed counts as an indicator."""
    return np.where(np.isfinite(entries), np.abs(entries), 1.0)


def _note(count: int, reason: str) -> tuple[str, ...]:
    return (f"Rows with {reason} carry no information: {count:,} left out.",) if count else ()
