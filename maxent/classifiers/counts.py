"""Read a table of counts or soft labels, with a column for each class."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from maxent.classifiers.inputs import Cases, Labelled, read_weights, weighted
from maxent.classifiers.labels import read_labels
from maxent.data import frames
from maxent.data.headings import stray_heading
from maxent.data.labels import by_label, columns_by_label, is_indexed_by, with_labels
from maxent.data.levels import as_labels, folded, plain
from maxent.data.numbers import as_finite, as_numbers
from maxent.data.order import aligned
from maxent.data.renaming import is_renaming
from maxent.data.totals import without_total_column
from maxent.linalg import Array, InMemory

_TRIALS = {
    *("n", "trials", "total", "totals", "tested", "n_total", "n_trials"),
    *("population", "pop", "at_risk", "impressions", "attempts"),
    *("tot", "size", "n_tested", "n_exposed", "sample_size"),
}
# In fewer rows, one class may have as many as the others together by chance.
_SUMS_BY_CHANCE = 4


def read_count_table(
    counts: Any, classes: Any, count: int, index: Any, fewest: int = 2
) -> tuple[Array, Array, Array]:
    """The (n, k) counts, the place of each column among the sorted classes, and those classes.

    The values are still to be checked, by `as_counts`.
    """
    counts = aligned(with_labels(counts), index, "counts")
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


def refuse_other_columns(counts: Any, X: Any) -> None:
    """Raise if a column of a frame of counts seems to hold something else than a class."""
    if not frames.is_frame(counts := with_labels(counts)):
        return
    counts = without_total_column(counts)
    names = frames.column_names(counts)
    faults = [(stray_heading(names), "the labels of the rows")]
    faults += [(name, "a column of X") for name in names if _is_copied(name, counts, X)]
    faults += [(_trials(counts), "the number of trials")]
    for name, meaning in faults:
        if name is not None:
            raise ValueError(
                f"The column {name!r} of counts seems to be {meaning}, and not a class. Give just "
                "a column for each class or, if it is one, list them all in classes=."
            )


def _is_copied(name: Any, counts: Any, X: Any) -> bool:
    if not (isinstance(name, str) and frames.is_frame(X) and frames.has_column(X, name)):
        return False
    return np.array_equal(as_labels(frames.column(counts, name)), as_labels(frames.column(X, name)))


def names_trials(name: Any) -> bool:
    return folded(name) in _TRIALS


def _trials(counts: Any) -> Any:
    """The name of a column that holds all of a row's counts, or None."""
    names = frames.column_names(counts)
    if len(names) < 2 or not len(counts):
        return None
    table = as_numbers(counts, "counts").astype(float)
    largest = int(table.sum(axis=0).argmax())
    own = table[:, largest]
    others = table.sum(axis=1) - own
    # As the headings of classes, y and n are yes and no.
    if names_trials(names[largest]) and set(map(folded, names)) != {"y", "n"}:
        return names[largest] if (own >= others).all() else None
    is_sum = len(names) > 2 and np.count_nonzero(own) >= _SUMS_BY_CHANCE and (own == others).all()
    return names[largest] if is_sum else None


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
    return replace(weighted(labels, cells, class_weight), is_grouped=True)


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
