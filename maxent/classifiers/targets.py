"""Read the right side of Equation (4), where it is declared and not taken from labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from maxent.classifiers.design import Terms
from maxent.classifiers.labels import read_classes
from maxent.data import frames
from maxent.data.labels import by_label, columns_by_label, is_labelled, positions, with_labels
from maxent.data.numbers import as_finite, reject_non_finite
from maxent.data.series import is_a
from maxent.errors import InfeasibleError
from maxent.linalg import Array, Matrix, WithIntercept, column_sums

# The classes' targets may miss a column's mean by this share of its mean size, as sums of single
# precision do.
_TOTAL_ROUNDING = 1e-6


def read_class_targets(targets: Any, classes: Any, terms: Terms, matrix: Matrix) -> Array:
    """A row for each of the sorted classes. One is what the others leave of the columns' means."""
    codes, labels = read_classes(classes)
    given, places = _rows_and_classes(targets, codes, labels, terms)
    design = WithIntercept(matrix) if terms.has_intercept else matrix
    shares = np.full(matrix.shape[0], 1 / matrix.shape[0])
    means = column_sums(design, shares)
    if not np.isfinite(means).all():
        names = terms[terms.has_intercept :]
        reject_non_finite(matrix, lambda row, column: f"X at row {row}, column {names[column]!r}")
    table = np.zeros((len(labels), len(terms)))
    table[places] = given
    left = means - table.sum(axis=0)
    if len(places) < len(labels):
        table[np.setdiff1d(np.arange(len(labels)), places)] = left
        return table
    is_missed = np.abs(left) > _TOTAL_ROUNDING * column_sums(design, shares, np.abs)
    if is_missed.any():
        column = int(is_missed.argmax())
        raise InfeasibleError(
            f"The targets of {terms[column]!r} add up to {table[:, column].sum():.10g} over the "
            f"classes, but its mean is {means[column]:.10g}. Each is a mean over all the rows, and "
            "not over those of its class. Leave one class out, to have it take what is left.",
            replace(terms, classes=labels.tolist())[column :: len(terms)],
        )
    table[0] += left
    return table


def _is_by_class_and_term(targets: Any, terms: Terms) -> bool:
    """A frame of one row or one column may instead hold the constraints of a report."""
    if not frames.is_frame(targets):
        return False
    return min(targets.shape) > 1 or terms[-1] in map(str, frames.column_names(targets))


def _rows_and_classes(targets: Any, codes: Array, labels: Array, terms: Terms) -> tuple[Array, Any]:
    """The rows that were given, and the place of each among the sorted classes."""
    count = len(labels)
    places: Any = codes
    if hasattr(targets, "_fields") and all(map(np.isscalar, targets)):
        targets = [targets]  # one row, whose fields are its terms
    is_listed = isinstance(targets, list | tuple)  # so its rows have no labels
    if is_listed and any(frames.is_series(row) and row.name in list(labels) for row in targets):
        is_listed = False
    targets = with_labels(targets, keeps_names=not is_listed)
    if _is_by_class_and_term(targets, terms):
        index = None if is_listed else frames.index_of(targets)
        is_positional = index is None or frames.is_default_index(index)
        if index is not None and (not is_positional or set(index) <= set(labels.tolist())):
            if is_positional and is_a(index, "pandas", "RangeIndex") and len(index) < count:
                raise ValueError(
                    "targets lacks a class, and its index could be the classes or row numbers. "
                    "For classes, use .rename_axis('class'); for all but the first, .to_numpy()."
                )
            places = positions(labels, list(index), "targets", "its rows", spare=True)
        targets = columns_by_label(targets, list(terms), "targets", "the terms")
    elif is_labelled(targets):
        # These are named as in a report, which shows the second class alone if there are two.
        places = np.arange(count == 2, count)
        names = replace(terms, classes=labels[places].tolist())
        targets = by_label(targets, list(names), "targets", "the constraints")
    values = as_finite(targets, "targets")
    if values.ndim == 1 and not len(values) % len(terms):
        values = values.reshape(-1, len(terms))
    if values.shape not in ((count, len(terms)), (count - 1, len(terms))):
        raise ValueError(
            f"targets must have shape ({count}, {len(terms)}), a row for each class and a column "
            f"for each term, or one row fewer; not {values.shape}."
        )
    return values, places[-len(values) :]
