"""A classifier's terms, and its dual."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
from scipy import sparse

from maxent.core.block import Block
from maxent.core.cumulants import Bernoulli, Cumulant, Softmax
from maxent.core.dual import Dual
from maxent.core.features import (
    PerClass,
    PerOutcome,
    PerRow,
    reference_contrast,
    symmetric_contrast,
)
from maxent.core.standardise import Declared, standardise
from maxent.data.layout import Layout
from maxent.linalg import Array, InMemory, Matrix, Rows, Weighted, describe, wrap

INTERCEPT = "Intercept"
LOGIT = Bernoulli()


@dataclass(frozen=True)
class Terms(Sequence[str]):
    """Names of terms, once for each class, made on demand since there may be millions."""

    columns: int
    names: Sequence[Any] | None = None
    prefix: str = "x"
    has_intercept: bool = False
    classes: Sequence[Any] = (None,)
    layout: Layout | None = field(default=None, compare=False, repr=False)
    """Which variables each column comes from, after a fit on a frame."""
    declared: Sequence[tuple[str, ...]] | None = field(default=None, compare=False, repr=False)
    """The factors of each term of the formula, if there was one."""

    @classmethod
    def of(
        cls, columns: int, encoder: Any, has_intercept: bool = False, formula: Any = None
    ) -> "Terms":
        """Those of a `Layout` or an `Evaluator`, or of an array if there is neither."""
        if encoder is None:
            return cls(columns, has_intercept=has_intercept)
        layout = getattr(encoder, "layout", encoder)
        return cls(
            columns,
            encoder.names,
            has_intercept=has_intercept,
            layout=layout,
            declared=formula and formula.labels,
        )

    def __len__(self) -> int:
        return (self.columns + self.has_intercept) * len(self.classes)

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, position: int) -> str: ...

    @overload
    def __getitem__(self, position: slice) -> list[str]: ...

    def __getitem__(self, position: int | slice) -> str | list[str]:
        if isinstance(position, slice):
            if list(self.classes) == [None]:
                return self.at(np.arange(*position.indices(len(self))))
            return [self[i] for i in range(len(self))[position]]
        label, column = divmod(position, self.columns + self.has_intercept)
        (term,) = self.at(np.array([column]))
        return term if self.classes[label] is None else f"{self.classes[label]}: {term}"

    def at(self, columns: Array) -> list[str]:
        """The names of some columns, counting the intercept as the first."""
        names, prefix = self.names, self.prefix
        return [
            INTERCEPT if j < 0 else f"{prefix}{j}" if names is None else str(names[j])
            for j in (columns - self.has_intercept).tolist()
        ]


@dataclass(frozen=True)
class Observed:
    """One part's rows that have weight."""

    matrix: Matrix
    """The columns as the user gave them, without the intercept."""
    shares: Array
    """The weight of each row of the matrix. Over all the parts they sum to 1."""
    chosen: Array | None
    offset: Array | None = None
    """(k, n) scores."""
    index: Array | None = None
    """Where these rows are in the user's part, unless they are all of it."""

    def __len__(self) -> int:
        return len(self.shares)

    def weighted_rows(self) -> Weighted:
        return Weighted(self.matrix, self.shares)


@dataclass(frozen=True)
class Design:
    """A classifier's dual, beside the columns that it was made from."""

    dual: Dual
    terms: Terms
    source: Rows[Observed]
    has_offset: bool = False
    is_per_class: bool = False
    columns: Rows[Weighted] | None = None
    """The columns as the user gave them, if `source` holds differences of them."""

    def deviations(self) -> Array:
        """The weighted standard deviation of each column."""
        columns = self.source.map(Observed.weighted_rows) if self.columns is None else self.columns
        return describe(columns, exact=True).deviation

    @property
    def has_intercept(self) -> bool:
        return self.terms.has_intercept

    @property
    def has_gauge(self) -> bool:
        """Whether every class has coefficients, so that adding to them all changes nothing."""
        contrast = self.dual.units.contrast
        return contrast is not None and len(contrast) == contrast.shape[1]

    @property
    def shown_classes(self) -> int:
        """The rows of coefficients. Of two classes, only the second has one."""
        contrast = self.dual.units.contrast
        return 1 if contrast is None or len(contrast) == 2 else len(contrast)

    def names(self, classes: Array) -> Terms:
        """A name for each coefficient."""
        if not self.is_per_class:
            return self.terms
        return replace(self.terms, classes=classes[-self.shown_classes :].tolist())


def _block(part: Observed, contrast: Array | None) -> Block:
    if contrast is not None:
        return Block(PerClass(part.matrix, contrast), part.shares, part.chosen, part.offset)
    # Two classes need only one score a row: the log-odds.
    offset = None if part.offset is None else part.offset[1] - part.offset[0]
    return Block(PerRow(part.matrix), part.shares, part.chosen, offset)


def per_class(
    source: Rows[Observed],
    terms: Terms,
    classes: int,
    *,
    has_offset: bool = False,
    is_lasso: bool = False,
    link: Bernoulli = LOGIT,
    declared: Declared | None = None,
) -> Design:
    """The features 1[y=j]·(1, x) of logistic regression, which are never written out."""
    cumulant: Cumulant = link
    contrast = None
    if classes > 2 or declared is not None:
        cumulant = Softmax()
        contrast = _contrast(classes, is_by_class=is_lasso or declared is not None)
    dual = standardise(
        source.map(_block, contrast),
        cumulant,
        has_intercept=terms.has_intercept,
        contrast=contrast,
        declared=declared,
    )
    return Design(dual, terms, source, has_offset, is_per_class=True)


def _contrast(classes: int, is_by_class: bool) -> Array:
    if classes == 2:
        return reference_contrast(2)
    # A lasso's zeros and conflicting targets belong to classes, and cannot be found in contrasts.
    return np.eye(classes) if is_by_class else symmetric_contrast(classes)


def interleave(by_class: Sequence[Any]) -> Matrix:
    """Stack k matrices of (n, m) so that the rows of each group lie side by side."""
    k, (n, m) = len(by_class), by_class[0].shape
    if len(widths := {part.shape[1] for part in by_class}) > 1:
        raise ValueError(f"features must give every label the same columns, not {sorted(widths)}.")
    if not any(sparse.issparse(part) for part in by_class):
        return wrap(np.stack(by_class, axis=1, dtype=float).reshape(n * k, m))
    stacked = sparse.vstack([sparse.csr_array(part) for part in by_class], "csr", dtype=float)
    return wrap(stacked[np.arange(n * k).reshape(k, n).T.ravel()])


def written_out(
    matrix: Matrix,
    classes: int,
    terms: Terms,
    weights: Array,
    chosen: Array | None,
    offset: Array | None = None,
    declared: Declared | None = None,
) -> Design:
    """Users' own features, with a row of the matrix for each pair of a group and a class."""
    features = PerOutcome(matrix, classes)
    shares = weights / weights.sum()
    rows = InMemory(Block(features, shares, chosen, offset))
    dual = standardise(rows, Softmax(), declared=declared)
    source = Observed(matrix, features.row_weights(shares), chosen)
    return Design(dual, terms, InMemory(source), offset is not None)
