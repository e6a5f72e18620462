"""Read an offset, and match its columns to the classes."""

from typing import Any

import numpy as np

from maxent.classifiers.inputs import require_in_order
from maxent.data import frames
from maxent.data.labels import columns_by_label, with_labels
from maxent.data.numbers import as_finite, as_numbers
from maxent.data.order import aligned
from maxent.linalg import Array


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
    aligned(offset, index, "offset")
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


def read_linear_offset(
    offset: Any, count: int, classes: Array, reference: int, index: Any, is_sorted: bool
) -> Array:
    """For a model with a reference class, which says what one column of log-odds means."""
    if not is_sorted and np.ndim(offset) == 2 and np.shape(offset)[1] > 1:
        require_named_offset(offset, classes)
    return read_offset(offset, count, classes.tolist(), reference, index)
