"""Match labelled values to names. Every labelled argument in the library comes through here.

A label is matched or refused, and never dropped. The labels 0, 1, 2, … that pandas gives to
anything unlabelled are the one exception: where they are not the names, they stand for positions.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.grids import as_rounded
from maxent.data.levels import as_labels, lookalike, plain
from maxent.data.series import is_a
from maxent.errors import listing
from maxent.linalg import Array

if TYPE_CHECKING:
    import pandas as pd

_REQUIRED: Any = object()
_LEFT_OUT = -1
_SHOWN = 12
# What `value_counts` calls its amounts, which it sorts.
COUNTED = ("count", "proportion")
# A long list of these need not be searched for labels.
_UNLABELLED = {list, tuple, np.ndarray, int, float, bool}

Labels: TypeAlias = Sequence[Any] | Array


def is_labelled(values: Any) -> bool:
    """Whether the values carry labels, as a dict, a pandas Series and any frame do."""
    has_index = frames.index_of(values) is not None
    return has_index or isinstance(values, Mapping) or frames.is_frame(values)


def with_labels(values: Any, keeps_names: bool = False) -> Any:
    """A table of values as a frame, if it is a list of labelled rows, and with any stored index."""
    if isinstance(values, Mapping) and sparse.issparse(values):
        return values.tocsr()  # type: ignore[attr-defined]
    return frames.with_index(stacked(values, keeps_names))


def stacked(rows: Any, keeps_names: bool = False, names: Labels = ()) -> Any:
    """A list of labelled rows, such as Series, records or named tuples, as a frame.

    The names of the Series label the rows if they differ, or with `keeps_names`. Their default
    index counts as labels only where the `names` that are wanted are 0, 1, 2, … too.
    """
    if not isinstance(rows, list | tuple):
        return _unpacked(rows)
    kinds = set(map(type, rows))
    if kinds <= _UNLABELLED:
        return rows
    if np.ma.MaskedArray in kinds and len(set(map(np.shape, rows))) == 1:
        return np.ma.stack(rows)  # np.array would drop the masks
    if kinds <= {np.void, np.record}:
        return _unpacked(np.array(rows))
    is_numbered = len(names) > 0 and set(names) == set(range(len(names)))
    are_series = is_numbered and all(frames.index_of(row) is not None for row in rows)
    if not (are_series or any(map(_has_labels, rows))):
        return rows
    import pandas as pd

    if len(kinds) == 1:
        frame = pd.DataFrame(list(rows))
        are_labels = keeps_names or len(frame.index.unique()) > 1
        return frame if are_labels else frame.reset_index(drop=True)
    for position, row in enumerate(rows):
        if not _has_labels(row):
            raise ValueError(
                f"Some rows in the list have labels, but row {position} has none. Give every row "
                "labels, or make them all arrays."
            )
    return pd.DataFrame([row._asdict() if hasattr(row, "_fields") else dict(row) for row in rows])


def _unpacked(rows: Any) -> Any:
    """A record array, or a Series of named tuples, as a frame."""
    is_records = isinstance(rows, np.ndarray) and rows.dtype.names and rows.ndim == 1
    is_objects = is_a(rows, "pandas", "Series") and rows.dtype == object and len(rows)
    if not (is_records or (is_objects and all(hasattr(row, "_fields") for row in rows))):
        return rows
    import pandas as pd

    return pd.DataFrame(rows) if is_records else pd.DataFrame(list(rows), rows.index)


def as_table(X: Any, names: Labels = (), what: str = "X") -> Any:
    """Labelled rows or a record array as a frame, for a model that reads columns."""
    if is_a(X, "pandas", "MultiIndex") and None not in X.names:
        return X.to_frame(index=False)
    is_records = isinstance(X, list | tuple) and len(X) and isinstance(X[0], Mapping)
    if is_records or (isinstance(X, Mapping) and not sparse.issparse(X)):
        kind = "a list of dicts" if is_records else "a dict"
        raise TypeError(f"{what} is {kind}. Make it a frame first, with pandas.DataFrame({what}).")
    return stacked(X, names=names)


def _has_labels(row: Any) -> bool:
    if hasattr(row, "_fields"):
        # A named tuple numbers the fields whose names it could not keep.
        return not any(field.startswith("_") for field in row._fields)
    index = frames.index_of(row) if frames.is_series(row) else None
    return index is not None and not frames.is_default_index(index)


def by_field(values: Any, names: Labels) -> Any:
    """A named tuple as a dict, if any field is among the names. Anything else is left as it is."""
    fields = getattr(values, "_fields", ()) if isinstance(values, tuple) else ()
    return values._asdict() if fields and not set(fields).isdisjoint(keys(names)) else values


def by_label(
    values: Any,
    names: Labels,
    what: str,
    of: str,
    *,
    default: Any = _REQUIRED,
    spare: bool = False,
) -> Any:
    """One value for each name, as a list. Anything without labels is returned as it is.

    Parameters
    ----------
    values : dict, Series, or frame of one row or one column
        A named tuple counts too, if any of its fields is a name.
    names : sequence
        The names, in the order wanted. They may repeat.
    what, of : str
        What an error calls the values and the names, such as "l2" and "the terms".
    default : optional
        The value for a name that is left out. Without one, every name needs a value.
    spare : bool
        Whether other labels may be present, as when a fold lacks a class. They are still refused
        if a name is left out, since one of them may be that name misspelt.
    """
    values = by_field(values, names)
    if not is_labelled(values):
        return values
    labels, entries = _entries(values, names, what)
    if stand_for_positions(labels, names):
        return entries
    found = positions(labels, names, what, of, partial=default is not _REQUIRED, spare=spare)
    return [default if position == _LEFT_OUT else entries[position] for position in found]


def refuse_bare_column(values: Any, what: str, codes: Labels | None = None) -> None:
    """Taken out of its frame, a column has row numbers that would pass for the codes 0, 1, 2.

    If the `codes` that it is to match are known, and are not those, there is no such risk.
    """
    index = frames.index_of(values)
    if index is None or values.ndim > 1 or not isinstance(values.name, str):
        return
    if not frames.is_permutation(index):
        return
    if not _was_counted(values) and (codes is None or set(keys(codes)) == set(index)):
        raise ValueError(
            f"{what} is the column {values.name!r} with its row numbers, and not with the levels. "
            "Index it by the column of levels or, if the row numbers are those, use .to_dict()."
        )


def _was_counted(values: Any) -> bool:
    """Whether it is as `value_counts` gives it, sorted by its amounts or by its labels."""
    is_by_amount = values.is_monotonic_decreasing or values.is_monotonic_increasing
    is_sorted = is_by_amount or values.index.is_monotonic_increasing
    is_named_so = values.name in COUNTED
    return is_named_so and is_sorted and not frames.has_row_numbers(values)


def refuse_sorted_column(values: Any, what: str) -> None:
    """Matched to positions, the row numbers of a table that was sorted would undo the sort."""
    if (index := frames.index_of(values)) is not None and not frames.is_default_index(index):
        refuse_bare_column(values, what)


def columns_by_label(table: Any, names: Labels, what: str, of: str, *, spare: bool = False) -> Any:
    """A frame with one column for each name, in order. Any other table is returned as it is."""
    if not frames.is_frame(table):
        return table
    if stand_for_positions(frames.column_labels(table), names):
        refuse_transposed(table, names, what, of)
        return table
    labels = frames.column_names(table)
    found = positions(labels, names, what, of, spare=spare)
    return frames.select(table, [labels[position] for position in found])


def refuse_transposed(table: Any, names: Labels, what: str, of: str) -> None:
    """For a frame whose columns have no labels. If it is square, its shape shows nothing."""
    texts = [name for name in names if isinstance(name, str)]
    if table.shape == (len(names), len(names)) and is_indexed_by(table, texts):
        raise ValueError(f"{what} has {of} in its index, and not as its columns. Transpose it.")


def rows_by_label(table: Any, names: Labels, what: str, of: str, *, spare: bool = False) -> Any:
    """A pandas object with one row for each name, in order. Anything else is returned as it is."""
    table = frames.with_index(table)
    index = frames.index_of(table)
    if index is None or stand_for_positions(index, names):
        return table
    return frames.take(table, np.array(positions(index, names, what, of, spare=spare), np.intp))


def by_position(values: Any, width: int, what: str) -> Any:
    """Points whose coordinates have no names. Labels that are the positions put them in order."""
    names = range(width)
    numerals = list(map(str, names))  # as a file gives them back
    if frames.is_frame(values := stacked(values)):
        for spelt in numerals, [f"column_{numeral}" for numeral in numerals]:  # or as polars does
            if set(frames.column_names(values)) == set(spelt):
                return frames.select(values, spelt)
        is_numbered = set(frames.column_names(values)) == set(names)
        return columns_by_label(values, names, what, "the coordinates") if is_numbered else values
    index = frames.index_of(values)
    if index is not None and set(index) == set(numerals):
        return by_label(values, numerals, what, "the coordinates")
    if isinstance(values, Mapping) or (index is not None and set(index) == set(names)):
        return by_label(values, names, what, "the coordinates")
    return values


def positions(
    labels: Labels,
    names: Labels,
    what: str,
    of: str,
    *,
    partial: bool = False,
    spare: bool = False,
) -> list[int]:
    """Where each name is among the labels. With `partial`, a name that is left out gets −1."""
    labels = keys(labels)
    names = keys(names)
    require_distinct(labels, what)
    place = {label: position for position, label in enumerate(labels)}
    wanted = dict.fromkeys(names)
    missing = [name for name in wanted if name not in place]
    strays = [label for label in labels if label not in wanted]
    if missing and strays and (typed := _as_typed(labels, names)):
        return positions(typed[0], typed[1], what, of, partial=partial, spare=spare)
    if (missing and not partial) or (strays and (missing or not spare)):
        raise ValueError(
            f"{what} is given for {_shown(labels)}, but {of} are {_shown(list(wanted))}. "
            + _difference(missing, strays)
        )
    return [place.get(name, _LEFT_OUT) for name in names]


def _as_typed(*sides: list[Any]) -> list[list[Any]] | None:
    """With 0.30000000000000004 as 0.3. None if that changes nothing, or makes two labels one."""
    rounded = [list(map(as_rounded, side)) for side in sides]
    pairs = list(zip(sides, rounded, strict=True))
    are_distinct = all(len(set(side)) == len(set(typed)) for side, typed in pairs)
    is_changed = any(set(side) != set(typed) for side, typed in pairs)
    return rounded if are_distinct and is_changed else None


def level_order(levels: Labels, names: Labels) -> list[int]:
    """Which level of a table goes with each name: the one so named, or else the next one left."""
    named = {}
    for level, own in enumerate(levels):
        for j, name in enumerate(names):
            if own is not None and frames.is_name(name) and name == own and j not in named:
                named[j] = level
                break
    for level, own in enumerate(levels):
        others = [name for j, name in enumerate(names) if j not in named and frames.is_name(name)]
        if own is not None and level not in named.values() and (remark := lookalike(own, others)):
            raise ValueError(f"An axis of the table is named for no variable.{remark}")
    refuse_half_named(levels, names)
    rest = (level for level in range(len(levels)) if level not in named.values())
    return [named[j] if j in named else next(rest) for j in range(len(names))]


def refuse_half_named(levels: Labels, names: Labels) -> None:
    """A file keeps the name of a table's rows alone, so two such names may be of different axes."""
    own, wanted = ([name for name in side if isinstance(name, str)] for side in (levels, names))
    is_half_named = len(own) == len(wanted) == 1 and len(levels) == len(names) == 2
    if is_half_named and own != wanted:
        raise ValueError(
            f"One table has an axis named {own[0]!r}, and the other one named {wanted[0]!r}, so "
            "either could be transposed. Name both axes of each, with .rename_axis."
        )


def in_order(level: Any, variables: Labels) -> Any:
    """The fields of a named tuple say which variable each part belongs to."""
    fields = getattr(level, "_fields", ())
    if not (fields and isinstance(level, tuple)) or len(fields) != len(variables):
        return level
    return tuple(level[part] for part in level_order(fields, variables))


def require_distinct(labels: Labels, what: str) -> None:
    if len(set(labels)) < len(labels):
        repeated = next(label for label, count in Counter(labels).items() if count > 1)
        raise ValueError(f"{what} lists {repeated!r} twice.")


def keys(labels: Any) -> list[Any]:
    """Labels in a form in which equal ones hash alike, whichever library they came from."""
    if is_a(labels, "pandas", "Index") and labels.dtype.kind in "biuf":
        return labels.tolist()
    is_plain = isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind in "biufU"
    return labels.tolist() if is_plain else [_key(label) for label in labels]


def _key(label: Any) -> Any:
    if type(label) in (str, int, float):
        return label
    if isinstance(label, tuple | list | np.ndarray):
        return tuple(map(_key, label))
    if isinstance(label, date | np.datetime64):
        import pandas as pd

        return pd.Timestamp(label)
    return plain(label)


def as_index(labels: Any) -> "pd.Index":
    """Labels as a flat index, for looking up many. Dates and decimals come to one type each."""
    import pandas as pd

    labels = as_labels(labels)
    if labels.dtype == object and pd.api.types.infer_dtype(labels) != "string":
        labels = as_labels(keys(labels))
    return pd.Index(labels, tupleize_cols=False)


def as_dict(values: Any, what: str) -> dict[Any, Any]:
    """A dict, a Series, or a frame of one row or one column, whose labels are any names."""
    if not is_labelled(values):
        raise TypeError(f"{what} must be a dict by name, not {type(values).__name__}.")
    labels, entries = _entries(values, (), what)
    require_distinct(list(labels), what)
    return dict(zip(labels, entries, strict=True))


def stand_for_positions(labels: Any, names: Labels) -> bool:
    if len(labels) != len(names) or not frames.is_default_index(labels):
        return False
    names = keys(names)
    # polars and files turn the names 1, 0 into text, which these labels may still mean.
    numerals = list(map(str, range(len(names))))
    is_respelt = names != numerals and set(names) == set(numerals)
    return not is_respelt and set(names) != set(range(len(names)))


def _entries(values: Any, names: Labels, what: str) -> tuple[Any, list[Any]]:
    """The labels, and the value under each."""
    if isinstance(values, Mapping):
        return list(values), list(values.values())
    values = frames.with_index(values)
    index = frames.index_of(values)
    if not frames.is_frame(values):
        return index, list(values)
    columns = frames.column_names(values)
    is_column = index is not None and len(columns) == 1
    if is_column and (len(values) != 1 or _is_named_by_index(values, names)):
        return index, list(frames.column(values, columns[0]))
    if len(values) != 1:
        raise ValueError(
            f"{what} is a frame of shape {values.shape}, with the columns {_shown(columns)}. Give "
            "one row, with a column for each name."
        )
    (row,) = frames.rows(values)
    return frames.column_labels(values), list(row.values())


def _is_named_by_index(cell: Any, names: Labels) -> bool:
    """A single cell has a label on each axis, and either may be the name."""
    if not len(names):
        return cell.index.dtype.kind != "i"
    return cell.columns[0] not in names and not frames.is_default_index(cell.index)


def _shown(labels: Labels) -> str:
    return listing(map(repr, labels), _SHOWN) or "nothing"


def _difference(missing: list[Any], strays: list[Any]) -> str:
    if not missing:
        return f"Leave out {_shown(strays)}."
    spare = f" Nothing matches its {_shown(strays)}." if strays else ""
    return f"It has no value for {_shown(missing)}.{lookalike(missing[0], strays)}{spare}"


def is_indexed_by(values: Any, names: list[Any]) -> bool:
    index = frames.index_of(values)
    return index is not None and not frames.is_default_index(index) and index.isin(names).any()
