"""Check a classifier's input once, at the boundary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Number, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from maxent.classifiers.design import Terms
from maxent.classifiers.references import Crossing
from maxent.data import frames
from maxent.data.columns import Categories
from maxent.data.counts import without_total_column
from maxent.data.labels import by_label, columns_by_label, is_labelled, keys, with_labels
from maxent.data.levels import as_labels, encode, folded, lookalike, plain, require_one_spelling
from maxent.data.numbers import (
    as_finite,
    as_non_negative,
    as_numbers,
    as_stored,
    as_weights,
    require_some_weight,
)
from maxent.data.parts import codes_among
from maxent.errors import listing, warn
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
    crossing: Crossing | None = None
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
        found, classes = read_labels(frames.aligned(labels, index, "y"), count)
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
    return _weighted(classes, parts, class_weight)


def part_weights(values: Any, count: int, index: Any) -> Array:
    """The weights of one part's rows, which may all be 0."""
    require_in_order(values, "sample_weight")
    values = np.full(count, values) if is_one_number(values) else values
    return as_non_negative(frames.aligned(values, index, "sample_weight"), "sample_weight", count)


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
    codes, seen = read_labels(frames.aligned(y, index, "y"), count)
    classes = read_labels(declared, len(declared))[1]
    _require_two(classes)
    given = 1 if sample_weight is None else sample_weight
    chosen = places_among(classes, seen, "y")[codes]
    part = Labelled(chosen, read_weights(given, count, "sample_weight", index))
    return Cases(classes, InMemory(_with_weight(part)), part.weights.sum())


def places_among(classes: Array, labels: Array, what: str) -> Array:
    """Where each label is among the classes."""
    places = {key: place for place, key in enumerate(keys(classes))}
    for label in keys(labels):
        if label not in places:
            raise ValueError(
                f"{what} has the label {label!r}, but classes lists only "
                f"{listing(map(repr, places))}.{lookalike(label, classes)}"
            )
    return np.array([places[label] for label in keys(labels)])


def declared_classes(y: Any) -> list[Any] | None:
    """The categories of a categorical outcome, in their declared order."""
    if isinstance(y, Categories):
        return list(y.levels)
    if frames.is_frame(y) and y.shape[1] == 1:
        y = frames.column(y, frames.column_names(y)[0])
    return frames.categories(y)


def require_in_order(values: Any, what: str) -> None:
    """Read as a sequence, a dict would give its keys, and a set has no order."""
    if isinstance(values, Mapping | set | frozenset):
        raise TypeError(
            f"{what} must list a value for each row, in order, not be a {type(values).__name__}."
        )


def shared_index(X: Any, **beside: Any) -> Any:
    """The index of the rows, after a check that all that has one agrees on their order."""
    indexes = [] if (index := frames.index_of(X)) is None else [index]
    for name, values in beside.items():
        require_in_order(values, name)
        for index in indexes:
            frames.aligned(values, index, name)
        if (own := frames.index_of(values)) is not None:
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


def _weighted(classes: Array, parts: Rows[Labelled], class_weight: Any) -> Cases:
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


def one_per_row(y: Any, count: int) -> Array:
    if sparse.issparse(y):
        raise TypeError("y must be dense, with one label per row.")
    if isinstance(y, str | Number):
        raise TypeError(f"y must list a label for each row, not be {y!r}.")
    labels = frames.as_array(y) if frames.is_frame(y) else as_labels(y)
    if labels.dtype == object and labels.ndim == 1 and len(labels) and isinstance(labels[0], list):
        # As one array, a NaN among text would become the label "nan".
        cells = np.array(labels.tolist(), object)
        labels = as_labels(cells.ravel().tolist()).reshape(cells.shape)
    if labels.ndim == 2 and labels.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warn(message, DataConversionWarning)
        labels = labels[:, 0]
    if labels.shape != (count,):
        raise ValueError(
            f"y should be a 1d array of {count} labels, one per row, not {labels.shape}."
        )
    if not count:
        raise ValueError("There are no rows to fit.")
    return labels


def read_labels(y: Any, count: int) -> tuple[Array, Array]:
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    if isinstance(y, Categories):
        codes, classes = read_labels(y.levels, len(y.levels))
        return codes[y.codes], classes
    codes, classes = encode(one_per_row(y, count), "y")
    if classes.dtype == object:
        kinds = {Number if isinstance(c, Number | np.bool_) else type(plain(c)) for c in classes}
        if len(kinds) > 1:
            raise ValueError(
                f"y mixes types of label: {listing(map(repr, classes))}. Use one type."
            )
        classes = as_labels(classes.tolist()) if kinds == {Number} else classes
    # Arrow's CSV reader, for one, gives empty text for a missing value.
    if classes.dtype.kind in "OU" and "" in classes.tolist():
        raise ValueError(
            "y is empty text in some rows. If those are missing, make them None or drop the rows; "
            "if they are a class, give it a name."
        )
    if (
        classes.dtype.kind in "fc"
        and not (np.isfinite(classes) & (classes == classes.round())).all()
    ):
        raise ValueError(
            f"Unknown label type: y is continuous or infinite: {listing(classes[-3:])}. "
            "For proportions, use fit_counts, or a formula such as 'cases + controls ~ dose'."
        )
    return codes, classes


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
    # A fold may lack a class, so spare labels are no mistake.
    given = by_label(
        class_weight, classes.tolist(), "class_weight", "the classes", default=1, spare=True
    )
    return as_weights(given, len(classes), "class_weight")


def by_term(values: Any, terms: Terms, what: str) -> Any:
    """Put labelled values in the order of the terms. An integer names the term that it spells."""
    if not is_labelled(values):
        return values
    labels = [*values.keys(), *getattr(values, "index", ())] if hasattr(values, "keys") else []
    numbered = {str(label): label for label in labels if isinstance(label, Integral)}
    names = [numbered.get(name, name) for name in terms[terms.has_intercept :]]
    return by_label(values, names, what, "the terms")


def is_renaming(labels: Sequence[Any], names: Sequence[Any]) -> bool:
    """Whether names given for a frame's columns are new ones, and not its own in another order."""
    own = set(map(folded, labels))
    pairs = zip(map(folded, labels), map(folded, names), strict=False)
    return all(name == label or name not in own for label, name in pairs)


def read_classes(classes: Any) -> tuple[Array, Array]:
    """Each listed label's place among the sorted classes, and those classes."""
    if isinstance(classes, Mapping):
        raise TypeError("classes must list the labels. The values of a dict would be lost.")
    codes, labels = encode(as_labels(classes), "classes")
    if len(labels) < max(len(codes), 2):
        raise ValueError("classes must list two or more labels, each of them once.")
    return codes, labels


def read_count_table(
    counts: Any, classes: Any, count: int, index: Any, fewest: int = 2
) -> tuple[Array, Array, Array]:
    """The (n, k) counts, the place of each column among the sorted classes, and those classes.

    The values are still to be checked, by `as_counts`.
    """
    counts = with_labels(frames.aligned(counts, index, "counts"))
    if frames.is_frame(counts):
        counts, classes = _named_counts(counts, classes)
    table = as_numbers(counts, "counts")
    if table.ndim != 2 or len(table) != count or table.shape[1] < fewest:
        raise ValueError(
            f"counts must have shape ({count}, k), a column for each class, not {table.shape}."
        )
    if classes is None:
        classes = range(table.shape[1])
    if isinstance(classes, Mapping | set | frozenset) or len(classes) != table.shape[1]:
        raise ValueError(f"classes must list the {table.shape[1]} columns of counts, in order.")
    codes, labels = read_labels(classes, table.shape[1])
    if len(labels) < len(codes):
        raise ValueError("classes must name each column of counts with a different label.")
    return table, codes, labels


def as_counts(table: Array) -> Array:
    table = as_finite(table, "counts")
    if table.min() < 0:
        raise ValueError(f"counts is negative in row {table.min(axis=1).argmin()}.")
    return table


def read_counts(
    counts: Any, classes: Any, count: int, index: Any, weights: Any, class_weight: Any
) -> Cases:
    """A row for each cell with a positive count. Those of one row of X lie side by side."""
    table, codes, labels = read_count_table(counts, classes, count, index)
    table = as_counts(table)
    if weights is not None:
        table = table * read_weights(weights, count, "sample_weight", index)[:, None]
    rows, columns = np.nonzero(table)
    cells = InMemory(Labelled(codes[columns], table[rows, columns], rows))
    return replace(_weighted(labels, cells, class_weight), is_grouped=True)


def _named_counts(counts: Any, classes: Any) -> tuple[Any, Any]:
    """A frame of counts and the class of each column. Its own labels say which is which."""
    if classes is None:
        counts = without_total_column(counts)
        return counts, frames.column_names(counts)
    names = frames.column_names(counts)
    if isinstance(classes, Mapping) or is_indexed_by(classes, names):
        return counts, by_label(classes, names, "classes", "the columns of counts")
    listed = [plain(label) for label in as_labels(classes)]
    if isinstance(classes, set | frozenset) or not is_renaming(names, listed):
        counts = columns_by_label(counts, listed, "counts", "the classes")
        return counts, listed if set(listed) == set(names) else classes
    return counts, classes


def counted_classes(counts: Any, classes: Any) -> Any:
    """The classes in the order of the columns of counts, or None if nothing names them."""
    counts = with_labels(counts)
    return _named_counts(counts, classes)[1] if frames.is_frame(counts) else classes


def is_sorted(classes: Any) -> bool:
    """Whether the classes were listed in sorted order, or in none."""
    if classes is None or isinstance(classes, Mapping | set | frozenset):
        return True
    codes = encode(as_labels(classes), "classes")[0]
    return bool((np.diff(codes.astype(int)) > 0).all())


def has_columns(offset: Any) -> bool:
    return np.ndim(offset) == 2 and np.shape(offset)[1] > 1


def require_named_offset(offset: Any, classes: Array) -> None:
    """For classes that were not listed in sorted order."""
    offset = with_labels(offset)
    is_named = frames.is_frame(offset) and (
        not frames.is_default_index(offset.columns) or set(offset.columns) == set(classes.tolist())
    )
    if not is_named:
        raise ValueError(
            "offset has no labels, and could follow either the order in which the classes were "
            "listed or the sorted classes_. Give it as a frame with a column for each class, or "
            "list the classes, and any columns of counts, in sorted order."
        )


def is_indexed_by(values: Any, names: list[Any]) -> bool:
    index = frames.index_of(values)
    return index is not None and not frames.is_default_index(index) and index.isin(names).any()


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


def read_offset(
    offset: Any,
    count: int,
    classes: list[Any],
    reference: int,
    index: Any,
    allowed: Array | None = None,
) -> Array:
    """Offsets as (k, n) scores. A frame has a column for each class.

    Those outside the (k, n) mask `allowed` are not read.
    """
    require_in_order(offset, "offset")
    frames.aligned(offset, index, "offset")
    k = len(classes)
    # A fold may lack a class, so spare columns are no mistake.
    offset = columns_by_label(with_labels(offset), classes, "offset", "the classes", spare=True)
    values = as_numbers(offset, "offset")
    if allowed is not None and values.shape == (count, k):
        values = np.where(allowed.T, values, 0)
    values = as_finite(values, "offset")
    if k == 2 and values.shape == (count,):
        return np.outer(np.arange(2) != reference, values)
    if values.shape != (count, k):
        wanted = (count,) if k == 2 else (count, k)
        raise ValueError(f"offset must have shape {wanted}, not {values.shape}.")
    return np.ascontiguousarray(values.T)
