"""Read the arguments that `reweight` and `balance` share."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from maxent.chunks import as_points, as_source, require_in_place
from maxent.data import frames
from maxent.data.columns import (
    Categories,
    missing_error,
    missing_rows,
    read_categories,
    read_column,
)
from maxent.data.frames import is_name
from maxent.data.levels import plain
from maxent.data.numbers import as_non_negative, as_numbers, require_some_weight, spell
from maxent.data.parts import encode_rows, find_levels, pair_codes, read_part
from maxent.distributions.points import Points, names_columns
from maxent.distributions.unchanged import checked, sealed
from maxent.errors import InfeasibleError
from maxent.linalg import Array, InMemory, Rows, by_key, collect
from maxent.linalg.matrix import constant

# With fewer rows, starting a thread costs more than it saves. With more, each thread's temporary
# copies of its column would set the peak of memory.
_THREADED_ROWS = range(20_000, 4_000_000)
# Dividing by a total beyond this, or below its reciprocal, would overflow or lose digits.
_GREATEST_TOTAL = 1e290


class Bounds(NamedTuple):
    """The least and the greatest weight, as multiples of the base weight."""

    low: float
    high: float


class Labels(NamedTuple):
    """`levels[code]` is the label of a row."""

    codes: Rows[Array]
    levels: tuple[Any, ...]


def read_frame(frame: Any, may_be_elsewhere: bool = False) -> Points:
    source = as_source(frame)
    if not (source.is_frame and (source.is_in_memory or may_be_elsewhere)):
        kind = "a Dask one" if source.is_frame else type(frame).__name__
        raise TypeError(
            f"frame must be a pandas or polars DataFrame or a pyarrow Table, not {kind}. "
            "Wrap arrays in one."
        )
    if not len(source.blank):
        raise ValueError("The frame has no rows.")
    if not source.is_in_memory:
        return as_points(source)
    # Changing the frame later must not pair the weights with other rows.
    points = Points(frames.detached(frame))
    # polars and Arrow go on reading the NumPy arrays that a frame was made from.
    return sealed(points) if frames.index_of(frame) is None else points


def unchanged(points: Points) -> Points:
    """The rows of a fit, if they are still what they were."""
    return checked(points) if points.fingerprint else points


def ones(like: Rows[Any]) -> Rows[Array]:
    """A 1 for each row, which takes no memory."""
    return like.map(lambda part: constant(1.0, len(part)))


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
        if points.source.is_in_memory and (masks := missing_rows(points.data, names)):
            raise missing_error(masks) from None
        raise


def _narrow(column: Any) -> Array:
    return column.codes.astype(np.min_scalar_type(-len(column.levels)), copy=False)


def _read_whole(values: Any, name: Hashable) -> Labels:
    kind = getattr(values, "dtype", None)
    if isinstance(kind, np.dtype) and kind.kind == "b":
        # A treatment is usually boolean, and so is its own code.
        codes = np.asarray(values).astype(np.int8)
        if 0 < np.count_nonzero(codes) < len(codes):
            return Labels(InMemory(codes), (False, True))
    found = read_categories(values, name)
    return Labels(InMemory(_narrow(found)), found.levels)


def read_all_labels(points: Points, named: Sequence[tuple[Any, Hashable]]) -> list[Labels]:
    """Each (variable, name) as categories, with codes as narrow as they can be."""
    columns = [(points.label_rows(variable, repr(name)), name) for variable, name in named]
    if points.source.is_in_memory:
        return each_column(lambda pair: _read_whole(pair[0].local, pair[1]), columns, len(points))
    if not columns:
        return []
    by_name = {name: rows for rows, name in columns}
    if len(by_name) < len(columns):
        raise ValueError("Two margins' variables have the same name. Make them columns.")
    like = columns[0][0]
    levels = find_levels(like, by_key(like, by_name), dict.fromkeys(by_name, read_categories))
    read = []
    for rows, name in columns:
        if (own := levels.get(name)) is None:
            raise ValueError(f"Column {name!r} has only missing values.")
        read.append(Labels(rows.map(read_part, name, read_categories, own).map(_narrow), own))
    return read


def read_labels(points: Points, column: Any, name: Hashable) -> Labels:
    return read_all_labels(points, [(column, name)])[0]


def lists_columns(points: Points, given: Any) -> bool:
    """Whether it is a list of names, and not a label for each row."""
    if not (isinstance(given, list) and 0 < len(given) < len(points)):
        return False
    return names_columns(given) or all(has_column(points, each) for each in given)


def read_groups(points: Points, given: Any, name: Hashable) -> Labels:
    """As `read_labels`, or the combinations that occur of a list of columns."""
    if not lists_columns(points, given):
        return read_labels(points, given, name)
    if len(given) == 1:
        return read_labels(points, given[0], given[0])
    if not points.source.is_in_memory:
        raise TypeError(f"On a Dask frame, {name} takes one column. Combine {given} into one.")
    return combinations(read_all_labels(points, [(column, column) for column in given]))


def combinations(columns: Sequence[Labels]) -> Labels:
    """Those that occur, as tuples. One column is returned as it is."""
    first, *others = columns
    if not others:
        return first
    codes = first.codes
    cells: list[tuple[Any, ...]] = [(level,) for level in first.levels]
    for column in others:
        width = len(column.levels)
        codes, pairs = encode_rows(codes.map(pair_codes, column.codes, width), "")
        cells = [(*cells[pair // width], column.levels[pair % width]) for pair in pairs]
    return Labels(codes, tuple(cells))


def _part_numbers(values: Any, column: Hashable, what: str) -> Array:
    if values.dtype == "category":
        raise TypeError(f"{what} must be numeric, but column {column!r} holds categories.")
    return as_numbers(values, what)


def read_numbers(points: Points, column: Any, what: str) -> Rows[Array]:
    """One number per row, with NaN for a missing one."""
    if points.source.is_in_memory:
        return InMemory(_whole_numbers(points, column, what))
    if is_name(column):
        return points.label_rows(column, what).map(_part_numbers, column, what)
    values, names = points.evaluate(column, what)
    if names and len(names) > 1:
        raise ValueError(f"{what} must be one number per row, not {len(names)}.")
    return values.map(np.ravel)


def _whole_numbers(points: Points, column: Any, what: str) -> Array:
    if not is_name(column):
        require_in_place(column, what)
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


def _count_gaps(values: Array) -> int:
    return len(values) - int(np.count_nonzero(np.isfinite(values)))


def require_finite_rows(
    points: Points, values: Rows[Array], what: str, remedy: str = "leave them out"
) -> None:
    if not (gaps := values.reduce(_count_gaps)):
        return
    where = ""
    if values.local is not None:
        row = int(np.isfinite(values.local).argmin())
        where = f"is {spell(values.local[row])} at {points.describe(row)}, and "
    raise ValueError(
        f"{what} {where}is missing or infinite in {gaps:,} of {len(values):,} rows. Fill those "
        f"in, or {remedy}."
    )


def read_base_weights(points: Points, base_weights: Any) -> Rows[Array] | None:
    if base_weights is None:
        return None
    with naming_gaps(points, [base_weights]):
        values = read_numbers(points, base_weights, "base_weights")
        weights = values.map(as_non_negative, "base_weights")
        total = weights.reduce(np.sum)
        require_some_weight(total, "base_weights")
    if not 1 / _GREATEST_TOTAL < total < _GREATEST_TOTAL:
        raise ValueError(f"base_weights sum to {total:g}. Rescale them.")
    # The standard errors read them later, when the caller may have reused the array.
    return weights if is_name(base_weights) else weights.map(np.copy)


def read_total(total: Any) -> float:
    if not (isinstance(total, Real) and 0 < float(total) < np.inf):
        raise ValueError(f"total must be a positive number, not {plain(total)!r}.")
    return float(total)


def read_bounds(bounds: Any) -> Bounds | None:
    if bounds is None:
        return None
    ends = list(bounds) if np.iterable(bounds) and not isinstance(bounds, Mapping) else []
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
