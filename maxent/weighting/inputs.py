"""Read the arguments that `reweight` and `balance` share."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from maxent.data import frames
from maxent.data.columns import (
    Categories,
    missing_error,
    missing_rows,
    read_categories,
    read_column,
)
from maxent.data.frames import is_name
from maxent.data.numbers import as_weights, spell
from maxent.distributions.points import Points
from maxent.distributions.unchanged import checked, sealed
from maxent.errors import InfeasibleError
from maxent.linalg import Array, collect, is_lazy
from maxent.weighting.chunked import ChunkedPoints

# With fewer rows, starting a thread costs more than it saves. With more, each thread's temporary
# copies of its column would set the peak of memory.
_THREADED_ROWS = range(20_000, 4_000_000)


class Bounds(NamedTuple):
    """The least and the greatest weight, as multiples of the base weight."""

    low: float
    high: float


def read_frame(frame: Any) -> Points:
    if not frames.is_frame(frame):
        kind = "a Dask one" if frames.is_dask_frame(frame) else type(frame).__name__
        raise TypeError(
            f"frame must be a pandas or polars DataFrame or a pyarrow Table, not {kind}. "
            "Wrap arrays in one."
        )
    if not len(frame):
        raise ValueError("The frame has no rows.")
    # Changing the frame later must not pair the weights with other rows.
    points = Points(frames.detached(frame))
    # polars and Arrow go on reading the NumPy arrays that a frame was made from.
    return sealed(points) if points.index is None else points


def unchanged(points: Points) -> Points:
    """The rows of a fit, if they are still what they were."""
    return checked(points) if points.fingerprint else points


def read_any_frame(frame: Any) -> Points:
    if not frames.is_dask_frame(frame):
        return read_frame(frame)
    if not len(points := ChunkedPoints(frame)):
        raise ValueError("The frame has no rows.")
    return points


def ones(points: Points) -> Array:
    """A 1 for each row, which takes no memory."""
    return points.ones() if isinstance(points, ChunkedPoints) else np.broadcast_to(1.0, len(points))


def each_column(function: Callable[[Any], Any], columns: Sequence[Any], rows: int) -> list[Any]:
    return collect(function, columns) if rows in _THREADED_ROWS else list(map(function, columns))


def has_column(points: Points, column: Any) -> bool:
    return frames.has_column(points.data, column)


@contextmanager
def naming_gaps(points: Points, columns: Iterable[Any]) -> Iterator[None]:
    """If reading fails and values are missing, count them in every column at once.

    Looking only then saves a pass over each column of a sound frame.
    """
    try:
        yield
    except (ValueError, TypeError):
        names = [column for column in columns if has_column(points, column)]
        if not is_lazy(points) and (masks := missing_rows(points.data, names)):
            raise missing_error(masks) from None
        raise


def read_labels(points: Points, column: Any, name: Hashable) -> Categories:
    """A column as categories, whatever its type, with codes as narrow as they can be."""
    if isinstance(points, ChunkedPoints):
        return points.categories([(column, name)])[0]
    values = frames.column(points.data, column) if is_name(column) else points.labels(column)
    found = read_categories(values, name)
    narrow = np.min_scalar_type(-len(found.levels))
    return Categories(found.codes.astype(narrow, copy=False), found.levels)


def read_all_labels(points: Points, named: Sequence[tuple[Any, Hashable]]) -> list[Categories]:
    if isinstance(points, ChunkedPoints):
        return points.categories(named)
    return each_column(lambda pair: read_labels(points, *pair), named, len(points))


def read_numbers(points: Points, column: Any, what: str) -> Array:
    """One number per row, with NaN for a missing one."""
    if isinstance(points, ChunkedPoints):
        return points.numbers(column, what)
    if not is_name(column):
        values = points.evaluate(column, what)[0]
        if not isinstance(values, np.ndarray) or values.size != len(points):
            raise ValueError(f"{what} must be one number per row, not shape {values.shape}.")
        return values.ravel()
    series = frames.column(points.data, column)
    try:
        found = read_column(series, column)
    except (ValueError, TypeError):
        if not missing_rows(points.data, [column]):
            raise
        return points.evaluate(series, what)[0]
    if isinstance(found, Categories):
        raise TypeError(
            f"{what} must be numeric, but column {column!r} holds labels such as "
            f"{found.levels[0]!r}. For one level's share, compare the column with that level."
        )
    return found


def _first_gap(points: Points, values: Array, row: int) -> str:
    return f"is {spell(values[row])} at {points.describe(row)}, and "


def require_finite_rows(points: Points, values: Array, what: str) -> Array:
    if not (finite := np.isfinite(values)).all():
        where = "" if is_lazy(values) else _first_gap(points, values, int(finite.argmin()))
        raise ValueError(
            f"{what} {where}is missing or infinite in {len(values) - finite.sum():,} of "
            f"{len(values):,} rows. Fill those in, or leave them out."
        )
    return values


def read_base_weights(points: Points, base_weights: Any) -> Array | None:
    if base_weights is None:
        return None
    with naming_gaps(points, [base_weights]):
        values = read_numbers(points, base_weights, "base_weights")
        weights = as_weights(values, len(points), "base_weights")
    if not 1e-290 < weights.sum() < 1e290:
        raise ValueError(f"base_weights sum to {weights.sum():g}. Rescale them.")
    # The standard errors read them later, when the caller may have reused the array.
    return weights if is_name(base_weights) or is_lazy(weights) else weights.copy()


def read_bounds(bounds: Any) -> Bounds | None:
    if bounds is None:
        return None
    ends = list(bounds) if np.iterable(bounds) else []
    if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
        raise TypeError(f"bounds must be a pair (low, high) of numbers or None, not {bounds!r}.")
    low = 0.0 if ends[0] is None else float(ends[0])
    high = np.inf if ends[1] is None else float(ends[1])
    if not 0 <= low <= high:
        raise ValueError(f"bounds must have 0 ≤ low ≤ high, not {bounds!r}.")
    if not low <= 1 <= high:
        raise InfeasibleError(
            f"No weights lie within bounds={bounds!r}. Bounds are multiples of the base weights "
            "once those are scaled to the total, so they must enclose 1.",
            ["bounds"],
        )
    return Bounds(low, high)


def outcome_name(column: Any) -> str:
    return f"The outcome {column!r}" if is_name(column) else "The outcome"
