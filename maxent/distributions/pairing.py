"""Put values that were given for each point into the order of the points.

A dict or an index may hold the points themselves, the labels of a frame's rows, or the values of
one of its columns. `meanings` finds which, and `data.labels` does the matching.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.counts import is_tally
from maxent.data.indexes import reordered, with_flat_index
from maxent.data.keyed import refuse_other_keys, refuse_regrouped
from maxent.data.labels import (
    COUNTED,
    as_index,
    by_field,
    by_label,
    in_order,
    is_labelled,
    level_order,
    refuse_bare_column,
    refuse_sorted_column,
    rows_by_label,
)
from maxent.data.levels import plain
from maxent.data.order import aligned
from maxent.distributions.meanings import BY_POSITION, flat, holder, is_shuffled, meant, row_labels
from maxent.errors import listing
from maxent.linalg import Array

if TYPE_CHECKING:
    from maxent.distributions.points import Points

_SHOWN = 4
_LEADING_NUMBER = r"^[\s(\[<>$]*(-?\d+(?:[.,]\d+)?)"


def paired(values: Any, points: "Points", what: str) -> Any:
    """Values in the order of the points. Like any table to look up, they may have more labels."""
    if sparse.issparse(values):  # one of its formats is a dict
        return values
    points = _as_keyed(points, values)
    if isinstance(values, tuple) and (fields := getattr(values, "_fields", ())):
        held = holder(as_index(fields), points, what) if points.is_frame else points.data
        values = by_field(values, row_labels(points) if held is None else held)
    if isinstance(values, Mapping):
        parts = points.variables if points.is_frame else points.level_names
        values = {in_order(key, parts): value for key, value in values.items()}
    if isinstance(values, list | tuple) and len(values):
        _refuse_listed_series(values[0], what)
    if isinstance(values, Mapping):
        names = (
            holder(as_index(list(values)), points, what, is_dict=True)
            if points.is_frame
            else points.data
        )
        names = row_labels(points) if names is None else names
        return by_label(values, names, what, "the points", spare=True)
    own = frames.index_of(values := frames.with_index(values))
    if own is None:
        return aligned(values, points.index, what)
    values = with_flat_index(values)
    own = values.index
    if own.nlevels == len(parts := _part_names(own, points)) > 1:
        values = values.set_axis(reordered(own, level_order(own.names, parts)))
        own = values.index
    names = meant(own, points, what)
    if names is None:
        values = aligned(values, points.index, what)
        refuse_other_keys(own, points.data, what, points.index)
        _refuse_bins_in_other_order(values, points, what)
        if points.borrowed_index is not None and is_shuffled(own, points.borrowed_index):
            raise ValueError(
                f"{what} has the labels of a Series in the fit, in another order. To pair them by "
                f"label, use .loc[that_series.index]. {BY_POSITION}"
            )
        return values
    if len(own) == len(names) and as_index(own).equals(flat(names)):
        return values
    if names is points.data and points.index is None:
        refuse_sorted_column(values, what)
    return rows_by_label(values, names, what, "the points", spare=True)


def _refuse_bins_in_other_order(values: Any, points: "Points", what: str) -> None:
    """Amounts by bin go with the bins' midpoints by position only if both rise."""
    own = values.index
    if points.index is not None or points.is_frame or points.data.ndim > 1:
        return
    are_codes = own.dtype.kind == "i" and frames.is_permutation(own - 1)
    if not (points.is_numeric or are_codes):
        return
    if values.ndim == 1 and values.name in COUNTED and values.is_monotonic_decreasing:
        refuse_bare_column(values, what, points.data)
    if points.is_numeric and own.inferred_type == "string" and len(own) == len(points):
        _refuse_text_in_other_order(values, points.data, what)
    are_bins = own.dtype.name.startswith(("interval", "category")) and own.is_unique
    was_sorted = is_tally(values) and values.name in COUNTED
    both_rise = own.is_monotonic_increasing and (
        not points.is_numeric or bool((np.diff(points.data) > 0).all())
    )
    if (are_bins or was_sorted) and not both_rise:
        raise ValueError(
            f"{what} is labelled {_first_labels(own)}, which are not the points, and the two are "
            f"not both in rising order. Use .sort_index(). {BY_POSITION}"
        )


def _refuse_text_in_other_order(values: Any, data: Array, what: str) -> None:
    """The alphabet sorts '10-15' before '5-10', and 'high' before 'low'."""
    numbers = values.index.str.extract(_LEADING_NUMBER, expand=False)
    if numbers.notna().all() and numbers.is_unique:
        ranks = numbers.str.replace(",", ".").astype(float).argsort()
        is_doubtful = not np.array_equal(ranks, data.argsort())
    else:
        is_doubtful = values.ndim == 1 and values.name in COUNTED
    if is_doubtful:
        raise ValueError(
            f"{what} is labelled {_first_labels(values.index)}, which are not the points, nor "
            f"seen to be in their order. Label it by the points. {BY_POSITION}"
        )


def _as_keyed(points: "Points", values: Any) -> "Points":
    """The points as these labels spell them: an (n, 1) array as n values, and True as 1."""
    labels = values if isinstance(values, Mapping) else frames.row_index(values)
    if labels is None or points.is_frame:
        return points
    data = points.data
    first = next(iter(labels), None)
    if data.shape[1:] == (1,) and not isinstance(first, tuple):
        data = data[:, 0]
    if data.dtype == bool and type(plain(first)) is int and set(labels) <= {0, 1}:
        data = data.astype(int)
    if data is points.data:
        return points
    keyed = copy(points)
    keyed.data = data
    return keyed


def _part_names(own: Any, points: "Points") -> Any:
    """The names of what the levels of this index may stand for, in the points' order."""
    if not points.is_frame:
        return points.level_names
    if points.index is not None and points.index.nlevels == own.nlevels:
        return points.index.names
    return points.variables


def _refuse_listed_series(first: Any, what: str) -> None:
    if frames.is_series(first) and is_labelled(first) and not frames.is_default_index(first.index):
        raise TypeError(
            f"{what} is a list of Series, which could be rows or columns. Make it a frame, with "
            "pandas.DataFrame(rows) or pandas.concat(columns, axis=1)."
        )


def require_one_order(arguments: Iterable[tuple[str, Any]], points: "Points") -> "Points":
    """Points with no labels are paired by position, so these indexes must agree among themselves.

    The points that are returned remember that order, for a result to hold later values to it.
    """
    has_labels = points.index is not None and not frames.is_default_index(points.index)
    if has_labels or not points.source.is_in_memory:
        return points
    earlier: list[tuple[str, Any]] = []
    for what, values in arguments:
        own = frames.index_of(values := frames.with_index(values))
        if own is None or len(own) != len(points) or meant(own, points, what) is not None:
            continue
        if any(frames.is_same_index(own, index) for _, index in earlier):
            continue
        for other, index in earlier:
            try:
                aligned(values, index, what)
            except ValueError:
                raise ValueError(
                    f"{what} is labelled {_first_labels(own)}, but {other[0].lower()}{other[1:]} "
                    f"is labelled {_first_labels(index)}, and the points have no such labels. To "
                    f"pair the two by label, use .loc[other.index]. {BY_POSITION}"
                ) from None
        earlier.append((what, own))
    labels = next((own for _, own in earlier if not frames.is_default_index(own)), None)
    if labels is not points.borrowed_index:
        points = copy(points)
        points.borrowed_index = labels
    return points


def by_point_in(constraints: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    """The arguments of these constraints that may give a value for each point."""
    for number, constraint in enumerate(constraints):
        yield f"The feature of constraint {number}", getattr(constraint, "r", None)
        yield f"The event of constraint {number}", getattr(constraint, "given", None)
        if not hasattr(constraint, "r"):
            for variable in getattr(constraint, "variables", ()):
                yield f"A variable of constraint {number}", variable


def _first_labels(index: Any) -> str:
    return listing(map(str, index), _SHOWN)


def computed(values: Any, points: "Points", what: str) -> Any:
    """What a function returned. Its index may be left from a look-up, so it orders nothing."""
    own = frames.index_of(values)
    if own is not None and (points.index is None or own.names != points.index.names):
        refuse_regrouped(own, points.data, what)
    if own is None or frames.index_of(points.data) is not None:
        return aligned(values, points.index, what, is_computed=True)
    if frames.is_default_index(own) or (points.index is not None and own.equals(points.index)):
        return values
    # `to_pandas` numbers the rows of polars and Arrow, or restores the index that Arrow stored.
    labels = [np.arange(len(points)) if points.is_frame else points.data, points.index]
    if any(names is not None and is_shuffled(own, names) for names in labels):
        raise ValueError(
            f"{what} returned a value for each point under an index in another order. To pair "
            f"them by label, give the Series itself in place of the function. {BY_POSITION}"
        )
    return values
