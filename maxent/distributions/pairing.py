"""Put values that were given for each point into the order of the points.

A dict or an index may hold the points themselves, the labels of a frame's rows, or the values of
one of its columns. This finds which, and leaves the matching to `data.labels`.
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
    keys,
    level_order,
    refuse_bare_column,
    refuse_sorted_column,
    rows_by_label,
)
from maxent.data.levels import folded, plain
from maxent.data.order import aligned
from maxent.data.series import is_a
from maxent.errors import listing
from maxent.linalg import Array

if TYPE_CHECKING:
    import pandas as pd

    from maxent.distributions.points import Points

# So many of a column's values nearly always show that an index does not hold them all.
_GLANCE = 16
_SHOWN = 4
_LEADING_NUMBER = r"^[\s(\[<>$]*(-?\d+(?:[.,]\d+)?)"
_BY_POSITION = "To pair them by position, use .to_numpy()."


def paired(values: Any, points: "Points", what: str) -> Any:
    """Values in the order of the points. Like any table to look up, they may have more labels."""
    if sparse.issparse(values):  # one of its formats is a dict
        return values
    points = _as_keyed(points, values)
    if isinstance(values, tuple) and (fields := getattr(values, "_fields", ())):
        held = _holder(as_index(fields), points, what) if points.is_frame else points.data
        values = by_field(values, _row_labels(points) if held is None else held)
    if isinstance(values, Mapping):
        parts = points.variables if points.is_frame else points.level_names
        values = {in_order(key, parts): value for key, value in values.items()}
    if isinstance(values, list | tuple) and len(values):
        _refuse_listed_series(values[0], what)
    if isinstance(values, Mapping):
        names = (
            _holder(as_index(list(values)), points, what, is_dict=True)
            if points.is_frame
            else points.data
        )
        names = _row_labels(points) if names is None else names
        return by_label(values, names, what, "the points", spare=True)
    own = frames.index_of(values := frames.with_index(values))
    if own is None:
        return aligned(values, points.index, what)
    values = with_flat_index(values)
    own = values.index
    if own.nlevels == len(parts := _part_names(own, points)) > 1:
        values = values.set_axis(reordered(own, level_order(own.names, parts)))
        own = values.index
    names = _meant(own, points, what)
    if names is None:
        values = aligned(values, points.index, what)
        refuse_other_keys(own, points.data, what, points.index)
        _refuse_bins_in_other_order(values, points, what)
        if points.borrowed_index is not None and _is_shuffled(own, points.borrowed_index):
            raise ValueError(
                f"{what} has the labels of a Series in the fit, in another order. To pair them by "
                f"label, use .loc[that_series.index]. {_BY_POSITION}"
            )
        return values
    if len(own) == len(names) and as_index(own).equals(_flat(names)):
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
            f"not both in rising order. Use .sort_index(). {_BY_POSITION}"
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
            f"seen to be in their order. Label it by the points. {_BY_POSITION}"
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
        if own is None or len(own) != len(points) or _meant(own, points, what) is not None:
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
                    f"pair the two by label, use .loc[other.index]. {_BY_POSITION}"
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
    if any(names is not None and _is_shuffled(own, names) for names in labels):
        raise ValueError(
            f"{what} returned a value for each point under an index in another order. To pair "
            f"them by label, give the Series itself in place of the function. {_BY_POSITION}"
        )
    return values


def _flat(names: Any) -> "pd.Index":
    return as_index(keys(names) if getattr(names, "ndim", 1) > 1 else names)


def _found(labels: "pd.Index", names: "pd.Index") -> Array:
    """Which of the names are among these distinct labels."""
    kinds = {(side.dtype.kind in "iuf", side.dtype.kind == "M") for side in (labels, names)}
    if len(kinds) > 1 and "mixed" not in labels.inferred_type + names.inferred_type:
        return np.zeros(len(names), bool)  # pandas would compare them one by one, as objects
    return labels.get_indexer(names) >= 0


def _is_shuffled(own: Any, names: Any) -> bool:
    if len(own) != len(names) or not own.is_unique:
        return False
    labels = own if own.dtype.kind in "iu" else as_index(own)
    if not _found(labels, _flat(names[:_GLANCE])).all():
        return False
    names = _flat(names)
    return not labels.equals(names) and names.is_unique and bool(_found(labels, names).all())


def _row_labels(points: "Points") -> Any:
    return range(len(points)) if points.index is None else points.index


def _could_be_row_numbers(own: Any) -> bool:
    return own.dtype.kind in "iu" and own.name is None


def _meant(own: Any, points: "Points", what: str) -> Any:
    """Each point's label, of the sort that this index holds, or None if it holds no such labels."""
    index = points.index
    is_same = index is not None and frames.is_same_index(own, index)
    names_columns = points.is_frame and all(frames.has_column(points.data, n) for n in own.names)
    if not names_columns and _only_looks_like_row_numbers(own, index):
        _refuse_codes_in_other_order(own, points, what)
    if is_same and own.names == index.names:
        return None
    if names_columns:
        columns = [points.labels(name) for name in own.names]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
    if is_same:
        return None
    if index is not None and own.nlevels == index.nlevels:
        if frames.is_default_index(own) or frames.is_default_index(index):
            is_numbered = own.dtype.kind in "iuf" and own.isin(index).all()
            if len(own) == len(index) and (is_numbered or frames.is_default_index(own)):
                return None
        elif index.isin(_levels_as(own, index)).all():
            return _levels_as(index, own)
    return _column_meant(own, points, what) if points.is_frame else _points_meant(own, points, what)


def _levels_as(index: Any, model: Any) -> Any:
    is_reordered = index.nlevels > 1 and set(index.names) == set(model.names) - {None}
    return index.reorder_levels(model.names) if is_reordered else index


def _column_meant(own: Any, points: "Points", what: str) -> Any:
    if frames.is_default_index(own):
        return None
    if own.dtype.kind not in "iu":
        return _holder(as_index(own), points, what)
    _refuse_codes_in_other_order(own, points, what)
    return None


def _only_looks_like_row_numbers(own: Any, index: Any) -> bool:
    """Whether it is 0, 1, 2, … as the rows are, but was made from labels, and not from them."""
    is_made = own.name is not None or not is_a(own, "pandas", "RangeIndex")
    are_numbered = index is None or (is_a(index, "pandas", "RangeIndex") and index.name is None)
    return is_made and are_numbered and frames.is_default_index(own.set_names([None] * own.nlevels))


def _refuse_codes_in_other_order(own: Any, points: "Points", what: str) -> None:
    if not points.is_frame:
        if points.index is not None:
            _points_meant(own, points, what)  # which raises if the points are these codes
        return
    for name in points.variables if points.source.is_in_memory else ():
        if _is_shuffled(own, points.labels(name)):
            raise ValueError(
                f"{what} has an index that could be row numbers or the values of column {name!r}. "
                f"To match that column, use .rename_axis({name!r}). {_BY_POSITION}"
            )


def _holder(labels: "pd.Index", points: "Points", what: str, is_dict: bool = False) -> Any:
    """The column of a frame, or its index, that holds these labels. None if none holds any."""
    columns = {repr(name): as_index(points.labels(name)) for name in points.variables}
    has_tuples = len(labels) > 0 and isinstance(labels[0], tuple)
    if has_tuples:
        columns["the whole rows"] = as_index(list(zip(*columns.values(), strict=True)))
    columns["the index"] = as_index(_row_labels(points))
    known = labels.unique()
    shares = {name: _found(known, column).mean() for name, column in columns.items()}
    covered = [name for name, share in shares.items() if share == 1]
    if not is_dict and any(columns[name].equals(labels) for name in covered):
        return labels
    # The order of a dict's keys says nothing, but a column that has them all is the likelier.
    whole = [name for name in covered if is_dict and columns[name].nunique() == len(known)]
    covered = whole or covered
    if any(not columns[name].equals(columns[covered[0]]) for name in covered):
        raise ValueError(
            f"{what} has labels that could be those of {listing(covered)}. Give a Series whose "
            "index is named for one column, or a value for each row."
        )
    nearest = covered[0] if covered else max(shares, key=shares.__getitem__)
    if has_tuples and not shares[nearest]:
        raise ValueError(
            f"{what} has labels of several parts, such as {labels[0]!r}. Give a Series whose index "
            f"levels are named for columns. {_BY_POSITION}"
        )
    return columns[nearest] if shares[nearest] else None


def _points_meant(own: Any, points: "Points", what: str) -> Any:
    data = points.data
    is_default = frames.is_default_index(own) and len(own) == len(data)
    if is_default:
        is_ambiguous = data.ndim == 1 and points.is_numeric and _is_shuffled(own, data)
    elif len(own) != len(data):
        is_ambiguous = _are_rows_of_a_longer_table(own, points)
    elif _could_hold(own, points):
        # Repeated points may all be among some row numbers or identifiers by chance.
        has_repeats = len(data) > len(_flat(data).unique())
        is_ambiguous = has_repeats and own.dtype.kind in "iu" and keys(own) != keys(data)
    else:
        return None
    if is_ambiguous:
        raise ValueError(
            f"{what} has an index that could be the points or their positions. Pass a dict to "
            "match by label, or .to_numpy() to match by position."
        )
    return None if is_default else data


def _are_rows_of_a_longer_table(own: Any, points: "Points") -> bool:
    """As those of a column are, beside whole numbers from another column that was filtered."""
    if not (_could_be_row_numbers(own) and len(own) > len(points) and points.data.ndim == 1):
        return False
    if points.index is None:
        is_default = is_a(own, "pandas", "RangeIndex") and frames.is_default_index(own)
        return is_default and not _flat(points.data).is_unique
    return bool(points.index.isin(own).all()) and keys(points.index) != keys(points.data)


def _could_hold(own: Any, points: "Points") -> bool:
    """Whether the index has labels of the points' sort, and is not left from some frame's rows."""
    data = points.data
    if data.ndim == 2 and isinstance(own[0], str):
        return own[0].lstrip().startswith(("(", "["))  # as a file gives tuples back
    if data.ndim == 2:
        return isinstance(own[0], tuple) and len(own[0]) == data.shape[1]
    if not points.is_numeric:
        return not _could_be_row_numbers(own) or _is_spelt_among(own, data) or _are_years(own, data)
    if own.dtype.kind in "mM":
        return False
    if own.dtype.kind == "f" or (data == np.round(data)).all():
        return True
    return own.dtype.kind not in "iu" and _is_spelt_among(own, data)


def _is_spelt_among(own: Any, data: Any) -> bool:
    return not set(map(folded, keys(own))).isdisjoint(map(folded, keys(data)))


def _are_years(own: Any, data: Any) -> bool:
    return set(keys(own)) <= {getattr(point, "year", None) for point in keys(data)}
