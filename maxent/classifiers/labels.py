"""Read the labels of an outcome, and the classes that they name."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from maxent.data import frames
from maxent.data.columns import Categories
from maxent.data.labels import keys
from maxent.data.levels import as_labels, encode, lookalike, plain
from maxent.errors import listing, warn
from maxent.linalg import Array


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


def read_classes(classes: Any) -> tuple[Array, Array]:
    """Each listed label's place among the sorted classes, and those classes."""
    if isinstance(classes, Mapping):
        raise TypeError("classes must list the labels. The values of a dict would be lost.")
    codes, labels = encode(as_labels(classes), "classes")
    if len(labels) < max(len(codes), 2):
        raise ValueError("classes must list two or more labels, each of them once.")
    return codes, labels


def is_sorted(classes: Any) -> bool:
    """Whether the classes were listed in sorted order, or in none."""
    if classes is None or isinstance(classes, Mapping | set | frozenset):
        return True
    codes = encode(as_labels(classes), "classes")[0]
    return bool((np.diff(codes.astype(int)) > 0).all())
