"""Read labels and columns in parts as they would be read whole.

One pass finds the distinct values. They are read in memory, and give every part the same levels.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from maxent.data.columns import Categories, Column, missing_error, missing_in, read_categories
from maxent.data.layout import Levels, Table, levels_of
from maxent.data.levels import as_labels, encode
from maxent.linalg import Array, InMemory, Rows

# The distinct labels of every part come to the client.
MOST_LEVELS = 1_000_000

Reader = Callable[[Any, Hashable], Column]


def _require_few(levels: int, what: str) -> None:
    if levels > MOST_LEVELS:
        raise ValueError(
            f"{what} has more than {MOST_LEVELS:,} distinct values, which is the limit for "
            "labels in a Dask collection. If they are measurements, store them as numbers."
        )


def _joined(first: Any, second: Any) -> Any:
    import pandas as pd

    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.concatenate([as_labels(first), as_labels(second)])
    if first.dtype != second.dtype and first.dtype.name == second.dtype.name == "category":
        # Each part declared its own categories, so they have no order but the sorted one.
        kind = pd.CategoricalDtype(first.cat.categories.union(second.cat.categories))
        return pd.concat([first.astype(kind), second.astype(kind)])
    return pd.concat([first, second])


def _distinct_labels(labels: Any, what: str) -> Any:
    if labels.ndim != 1:
        raise ValueError(f"{what} must have one label per row, not shape {labels.shape}.")
    levels = encode(as_labels(labels), what)[1]
    _require_few(len(levels), what)
    return labels.drop_duplicates() if labels.dtype.name == "category" else levels


def _labels_of_both(what: str, first: Any, second: Any) -> Any:
    return _distinct_labels(_joined(first, second), what)


def distinct_labels(labels: Rows[Any], what: str) -> Any:
    """Every label once, with any declared categories."""
    return labels.reduce(_distinct_labels, what, combine=partial(_labels_of_both, what))


def codes_among(labels: Any, levels: Array) -> Array:
    import pandas as pd

    codes, found = encode(as_labels(labels), "")
    positions = pd.Index(levels).get_indexer(found)
    return codes if (positions == np.arange(len(found))).all() else positions[codes]


def pair_codes(first: Array, second: Array, width: int) -> Array:
    """One code for two, of which the second is below `width`."""
    return first.astype(np.intp) * width + second


def encode_rows(labels: Rows[Array], what: str) -> tuple[Rows[Array], Array]:
    """`encode`, for labels in parts."""
    if labels.local is not None:
        codes, levels = encode(labels.local, what)
        return InMemory(codes), levels
    levels = distinct_labels(labels, what)
    return labels.map(codes_among, levels), levels


def _distinct_values(_: Any, columns: Any, names: list[Hashable]) -> dict[Hashable, Any]:
    found = {name: columns[name].dropna().drop_duplicates() for name in names}
    for name, series in found.items():
        _require_few(len(series), f"Column {name!r}")
    return found


def _values_of_both(left: dict[Hashable, Any], right: dict[Hashable, Any]) -> dict[Hashable, Any]:
    joined = {name: _joined(left[name], right[name]) for name in left}
    return _distinct_values(None, joined, list(left))


def find_levels(like: Rows[Any], columns: Rows[Any], readers: Mapping[Hashable, Reader]) -> Levels:
    """The levels of some columns, in one pass. Each part of `columns` is a dict of Series."""
    if not readers:
        return {}
    distinct = like.reduce(_distinct_values, columns, list(readers), combine=_values_of_both)
    seen = {name: series for name, series in distinct.items() if len(series)}
    return levels_of({name: readers[name](series, name) for name, series in seen.items()})


def read_part(series: Any, name: Hashable, read: Reader, levels: tuple[Any, ...] | None) -> Column:
    """One part of a column, under the levels of the whole."""
    if not len(series):
        return np.zeros(0) if levels is None else Categories(np.zeros(0, np.int8), levels)
    if masks := missing_in({name: series}):
        raise missing_error(masks)
    if levels is not None:
        return read_categories(series, name).recode(levels, name)
    if isinstance(column := read(series, name), Categories):
        raise ValueError(
            f"Column {name!r} holds labels such as {column.levels[0]!r}, but Dask was told "
            "that it holds numbers. Correct the frame's meta=, or its dtype=."
        )
    return column


def _read_parts(columns: Any, readers: Mapping[Hashable, Reader], levels: Levels) -> Table:
    return {n: read_part(columns[n], n, read, levels[n]) for n, read in readers.items()}


def may_be_labels(readers: Mapping[Hashable, Reader], schema: Any) -> dict[Hashable, Reader]:
    return {
        name: read
        for name, read in readers.items()
        if read is read_categories or (name in schema and schema[name].dtype.kind not in "biuf")
    }


def read_table(
    frame: Rows[Any], columns: Rows[Any], readers: Mapping[Hashable, Reader], schema: Any
) -> tuple[Rows[Table], Levels]:
    """These columns, and their levels. `schema` shows which are numbers, and so need no pass."""
    if columns.local is not None:
        table = {name: read(columns.local[name], name) for name, read in readers.items()}
        return InMemory(table), levels_of(table)
    labelled = may_be_labels(readers, schema)
    levels = {**dict.fromkeys(readers), **find_levels(frame, columns, labelled)}
    return columns.map(_read_parts, readers, levels), levels
