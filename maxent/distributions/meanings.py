"""Find what a dict's keys or an index hold: the points, the rows' labels or a column's values."""

from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data import frames
from maxent.data.labels import as_index, keys
from maxent.data.levels import folded
from maxent.data.series import is_a
from maxent.errors import listing
from maxent.linalg import Array

if TYPE_CHECKING:
    import pandas as pd

    from maxent.distributions.points import Points

# So many of a column's values nearly always show that an index does not hold them all.
_GLANCE = 16
BY_POSITION = "To pair them by position, use .to_numpy()."


def flat(names: Any) -> "pd.Index":
    return as_index(keys(names) if getattr(names, "ndim", 1) > 1 else names)


def _found(labels: "pd.Index", names: "pd.Index") -> Array:
    """Which of the names are among these distinct labels."""
    kinds = {(side.dtype.kind in "iuf", side.dtype.kind == "M") for side in (labels, names)}
    if len(kinds) > 1 and "mixed" not in labels.inferred_type + names.inferred_type:
        return np.zeros(len(names), bool)  # pandas would compare them one by one, as objects
    return labels.get_indexer(names) >= 0


def is_shuffled(own: Any, names: Any) -> bool:
    if len(own) != len(names) or not own.is_unique:
        return False
    labels = own if own.dtype.kind in "iu" else as_index(own)
    if not _found(labels, flat(names[:_GLANCE])).all():
        return False
    names = flat(names)
    return not labels.equals(names) and names.is_unique and bool(_found(labels, names).all())


def row_labels(points: "Points") -> Any:
    return range(len(points)) if points.index is None else points.index


def _could_be_row_numbers(own: Any) -> bool:
    return own.dtype.kind in "iu" and own.name is None


def meant(own: Any, points: "Points", what: str) -> Any:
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
        return holder(as_index(own), points, what)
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
        if is_shuffled(own, points.labels(name)):
            raise ValueError(
                f"{what} has an index that could be row numbers or the values of column {name!r}. "
                f"To match that column, use .rename_axis({name!r}). {BY_POSITION}"
            )


def holder(labels: "pd.Index", points: "Points", what: str, is_dict: bool = False) -> Any:
    """The column of a frame, or its index, that holds these labels. None if none holds any."""
    columns = {repr(name): as_index(points.labels(name)) for name in points.variables}
    has_tuples = len(labels) > 0 and isinstance(labels[0], tuple)
    if has_tuples:
        columns["the whole rows"] = as_index(list(zip(*columns.values(), strict=True)))
    columns["the index"] = as_index(row_labels(points))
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
            f"levels are named for columns. {BY_POSITION}"
        )
    return columns[nearest] if shares[nearest] else None


def _points_meant(own: Any, points: "Points", what: str) -> Any:
    data = points.data
    is_default = frames.is_default_index(own) and len(own) == len(data)
    if is_default:
        is_ambiguous = data.ndim == 1 and points.is_numeric and is_shuffled(own, data)
    elif len(own) != len(data):
        is_ambiguous = _are_rows_of_a_longer_table(own, points)
    elif _could_hold(own, points):
        # Repeated points may all be among some row numbers or identifiers by chance.
        has_repeats = len(data) > len(flat(data).unique())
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
        return is_default and not flat(points.data).is_unique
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
