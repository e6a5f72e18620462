"""Check the training rows of a classifier: their matrix, classes and weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from maxent.chunks import require_in_place
from maxent.classifiers.labels import declared_classes, places_among, read_labels
from maxent.classifiers.recoding import refuse_codes
from maxent.classifiers.references import Crosstab
from maxent.data import frames
from maxent.data.keyed import refuse_other_keys
from maxent.data.labels import by_label, is_labelled, refuse_bare_column
from maxent.data.levels import plain, require_one_spelling
from maxent.data.numbers import (
    as_non_negative,
    as_numbers,
    as_stored,
    as_weights,
    require_some_weight,
)
from maxent.data.order import aligned, require_sorted_alike
from maxent.data.parts import codes_among
from maxent.errors import listing
from maxent.linalg import Array, InMemory, Matrix, Rows, in_memory, wrap


@dataclass(frozen=True)
class Labelled:
    """One part's training rows that have positive weight."""

    chosen: Array | None
    """Each row's class, unless the targets were declared."""
    weights: Array
    index: Array | None = None
    """Where these rows are in the part, unless they are all of it."""

    def __len__(self) -> int:
        return len(self.weights)

    def used(self, values: Array) -> Array:
        """Of a value for each row of the part, those of these rows."""
        return values if self.index is None else values[..., self.index]


@dataclass(frozen=True)
class Cases:
    """The training rows that have positive weight."""

    classes: Array
    parts: Rows[Labelled]
    weight: float
    """The total."""
    is_grouped: bool = False
    """Whether the weights are counts, with a row for each class that a row of X has."""
    folds: Sequence[Sequence[Array]] = ()
    """The training and test rows of each split, in cross-validation."""
    crosstab: Crosstab | None = None
    """A frame's variables by outcome, to name a reference level that separates."""
    is_sorted: bool = True
    """False if the user listed the classes in another order."""

    @classmethod
    def of(
        cls, classes: Array, chosen: Array | None, weights: Array, index: Array | None = None
    ) -> "Cases":
        return cls(classes, InMemory(Labelled(chosen, weights, index)), weights.sum())

    def class_totals(self) -> Array:
        return self.parts.reduce(_tally, len(self.classes))[0]

    # For the fits that need the rows in memory.

    @property
    def chosen(self) -> Array | None:
        return in_memory(self.parts).chosen

    @property
    def weights(self) -> Array:
        return in_memory(self.parts).weights

    @property
    def index(self) -> Array | None:
        return in_memory(self.parts).index


def read_rows(
    y: Rows[Any] | None,
    count: int,
    index: Any,
    sample_weight: Rows[Any] | None,
    class_weight: Any = None,
    distinct: Any = None,
) -> Cases:
    """`distinct` has each label once, and is needed if the labels are not in memory."""
    if distinct is None:
        labels = None if y is None else in_memory(y)
        found, classes = read_labels(aligned(labels, index, "y"), count)
        codes: Rows[Array] = InMemory(found)
    else:
        assert y is not None
        labels = distinct
        classes = read_labels(labels, len(labels))[1]
        codes = y.map(codes_among, classes)
    _require_two(classes)
    if classes.dtype.kind in "OU" and declared_classes(labels) is None:
        require_one_spelling(classes.tolist(), "y", "give y a categorical type")
    parts = codes.map(_labelled, sample_weight, index)
    if sample_weight is None and class_weight is None:
        return Cases(classes, parts, np.float64(count))
    return weighted(classes, parts, class_weight)


def part_weights(values: Any, count: int, index: Any) -> Array:
    """The weights of one part's rows, which may all be 0."""
    require_in_order(values, "sample_weight")
    values = np.full(count, values) if is_one_number(values) else values
    return as_non_negative(aligned(values, index, "sample_weight"), "sample_weight", count)


def _labelled(codes: Array, weights: Any, index: Any) -> Labelled:
    if weights is None:
        return Labelled(codes, np.ones(len(codes)))
    return Labelled(codes, part_weights(weights, len(codes), index))


def read_candidates(y: Any, count: int, index: Any, sample_weight: Any, listed: Any) -> Cases:
    """Like `read_rows`, but a class may have no rows, if it is listed or is a category of y."""
    declared = declared_classes(y) if listed is None else listed
    if declared is None:
        weights = None if sample_weight is None else InMemory(sample_weight)
        return read_rows(InMemory(y), count, index, weights)
    codes, seen = read_labels(aligned(y, index, "y"), count)
    classes = read_labels(declared, len(declared))[1]
    _require_two(classes)
    given = 1 if sample_weight is None else sample_weight
    chosen = places_among(classes, seen, "y")[codes]
    part = Labelled(chosen, read_weights(given, count, "sample_weight", index))
    return Cases(classes, InMemory(_with_weight(part)), part.weights.sum())


def require_in_order(values: Any, what: str) -> None:
    """Read as a sequence, a dict would give its keys, and a set has no order."""
    if isinstance(values, Mapping | set | frozenset):
        raise TypeError(
            f"{what} must list a value for each row, in order, not be a {type(values).__name__}."
        )


def shared_index(X: Any, **beside: Any) -> Any:
    """The index of the rows, after a check that all that has one agrees on their order."""
    indexes = [] if (index := frames.row_index(X)) is None else [index]
    for name, values in beside.items():
        require_in_order(values, name)
        if not frames.is_dask(X):
            require_in_place(values, name)
            require_sorted_alike(X, values, name)
        for index in indexes:
            aligned(values, index, name)
        if (own := frames.row_index(values)) is not None:
            if not frames.is_dask(X):
                refuse_other_keys(own, X, name)
            indexes.append(own)
    return indexes[0] if indexes else None


def is_one_number(values: Any) -> bool:
    return isinstance(values, Real) or (isinstance(values, np.ndarray) and not values.ndim)


def read_weights(values: Any, count: int, what: str, index: Any) -> Array:
    """A weight for each row. One number is the weight of them all."""
    require_in_order(values, what)
    return as_weights(
        np.full(count, values) if is_one_number(values) else values, count, what, index
    )


def _tally(part: Labelled, classes: int) -> tuple[Array, float, int]:
    """The weight of each class, the total, and how many rows have none."""
    assert part.chosen is not None
    totals = np.bincount(part.chosen, part.weights, classes)
    return totals, part.weights.sum(), len(part) - int(np.count_nonzero(part.weights))


def _scaled(part: Labelled, factors: Array) -> Labelled:
    return replace(part, weights=part.weights * factors[part.chosen])


def weighted(classes: Array, parts: Rows[Labelled], class_weight: Any) -> Cases:
    totals, weight, weightless = parts.reduce(_tally, len(classes))
    if len(parts):
        require_some_weight(weight, "sample_weight")
    if class_weight is not None:
        parts = parts.map(_scaled, _class_weights(class_weight, classes, totals))
        totals, weight, weightless = parts.reduce(_tally, len(classes))
    if not totals.all():
        raise ValueError(
            f"The class {listing(repr(plain(c)) for c in classes[totals == 0])} has zero total "
            "weight. Drop its rows, or give them weight."
        )
    return Cases(classes, parts.map(_with_weight, is_filter=True) if weightless else parts, weight)


def _with_weight(part: Labelled) -> Labelled:
    if part.weights.all():
        return part
    assert part.chosen is not None
    kept = np.flatnonzero(part.weights)
    index = kept if part.index is None else part.index[kept]
    return Labelled(part.chosen[kept], part.weights[kept], index)


def _require_two(classes: Array) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class, {plain(classes[0])!r}; a classifier needs two or more."
        )


def _class_weights(class_weight: Any, classes: Array, totals: Array) -> Array:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / np.where(totals > 0, totals, 1)
    if not is_labelled(class_weight):
        raise ValueError(
            f"class_weight must be 'balanced', a dict, a Series or None, not {class_weight!r}."
        )
    refuse_codes("class_weight")
    refuse_bare_column(class_weight, "class_weight", classes)
    # A fold may lack a class, so spare labels are no mistake.
    given = by_label(
        class_weight, classes.tolist(), "class_weight", "the classes", default=1, spare=True
    )
    return as_weights(given, len(classes), "class_weight")


def read_matrix(X: Any) -> Matrix:
    if np.ma.isMaskedArray(X) or (isinstance(X, list | tuple) and any(map(np.ma.isMaskedArray, X))):
        X = as_numbers(X, "X")
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        raise ValueError(
            "X holds dates or times. Turn them into numbers, such as days since a start."
        )
    is_ready = isinstance(X, np.ndarray) or (sparse.issparse(X) and X.format == "csr")
    if not (is_ready and X.ndim == 2 and min(X.shape) and X.dtype.kind in "biuf"):
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    return wrap(as_stored(X, "X") if sparse.issparse(X) else np.asarray(X))
