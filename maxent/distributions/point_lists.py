"""Read points that are not a frame: a range, an iterator, labels or rows of numbers."""

from collections.abc import Mapping, Sized
from itertools import chain, islice
from typing import Any

import numpy as np

from maxent.data import frames
from maxent.data.levels import as_labels
from maxent.data.series import is_a
from maxent.linalg import Array

# A fit holds about ten numbers for each point, so this many take some 8 GB.
_MOST_IN_A_RANGE = 100_000_000
# An iterator has no length, and its items are Python objects of some 40 to 400 bytes.
_MOST_ITERATED = 5_000_000
_MOST_ITERATED_ENTRIES = 25_000_000


def _is_numeric_row(item: Any, width: int) -> bool:
    is_row = isinstance(item, tuple | list | np.ndarray) and len(item) == width
    return is_row and all(isinstance(value, int | float | np.number) for value in item)


def _too_many(most: int, source: str) -> ValueError:
    return ValueError(
        f"There are more than {most:,} points, which is the limit for {source}. Use Integers for "
        "a run of whole numbers, or Product for combinations of variables."
    )


def _listed(points: Any) -> list[Any]:
    rest = iter(points)
    first = list(islice(rest, 1))
    width = len(first[0]) if first and isinstance(first[0], tuple | list | np.ndarray) else 1
    most = min(_MOST_ITERATED, _MOST_ITERATED_ENTRIES // max(width, 1))
    items = list(islice(chain(first, rest), most + 1))
    if len(items) > most:
        raise _too_many(most, "an iterator of such points")
    return items


def as_points(points: Any) -> Array:
    if isinstance(points, range):
        if points[_MOST_IN_A_RANGE:]:
            raise _too_many(_MOST_IN_A_RANGE, "a range")
        is_small = max(abs(points.start), abs(points.stop)) < 2**63
        return np.arange(points.start, points.stop, points.step) if is_small else as_labels(points)
    if not np.iterable(points):
        raise TypeError(f"Points must be a sequence, an array or a frame, not {points!r}.")
    if isinstance(points, Mapping) and any(np.ndim(values) for values in points.values()):
        raise TypeError(
            "The points are a dict of sequences. Make it a frame for its rows, or give it to "
            "Product for every combination."
        )
    if isinstance(points, Mapping):
        raise TypeError(
            "The points are a dict, whose values would be lost. Pass list(points) and, if the "
            "values are probabilities or counts, give the dict to solve as prior=."
        )
    if isinstance(points, list | tuple) and len(points) and frames.is_series(points[0]):
        raise TypeError(
            "The points are a list of Series, which could be rows or columns. Make it a frame, "
            "with pandas.DataFrame(rows) or pandas.concat(columns, axis=1)."
        )
    if np.ma.isMaskedArray(points) and points.mask.any():
        raise ValueError(
            f"The points have {points.mask.sum():,} masked (missing) values. Leave them out."
        )
    labels = as_labels(points if isinstance(points, Sized) else _listed(points))
    if labels.dtype == object and labels.ndim == 1 and len(labels):
        width = len(labels[0]) if isinstance(labels[0], tuple | list | np.ndarray) else 0
        if width and all(_is_numeric_row(item, width) for item in labels):
            return as_labels(chain.from_iterable(labels)).reshape(-1, width)
        return as_labels(labels.tolist())
    if labels.ndim > 2:
        raise ValueError(f"Points must have shape (n,) or (n, d), not {labels.shape}.")
    return labels


def part_names(points: Any) -> list[Any]:
    """What a MultiIndex or a list of named tuples calls the parts of a point."""
    if is_a(points, "pandas", "MultiIndex"):
        return list(points.names)
    is_listed = isinstance(points, list | tuple) and len(points) > 0
    return list(getattr(points[0], "_fields", ())) if is_listed else []
