"""Call users' own feature function r(X, label), and read what it returns by its labels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from maxent.classifiers.new_rows import refuse_shuffled_positions
from maxent.data import frames, lending, number_types
from maxent.data.conforming import typed_like, without_rows
from maxent.data.indexes import reordered
from maxent.data.keyed import is_looked_up, refuse_other_keys, refuse_regrouped
from maxent.data.labels import (
    columns_by_label,
    is_indexed_by,
    level_order,
    rows_by_label,
    stacked,
)
from maxent.data.levels import as_labels, plain
from maxent.data.numbers import as_numbers, as_stored
from maxent.data.order import aligned
from maxent.data.renaming import is_renaming
from maxent.data.reordering import refuse_reordering
from maxent.data.series import is_a
from maxent.errors import listing
from maxent.linalg import Array

Function = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Schema:
    """What a feature function took and gave in the fit, so that later calls mean the same."""

    empty: Any
    """X without its rows, if it was a frame."""
    columns: list[Any] | None
    """The names of the features, if the function gave a frame that had any."""
    fields: list[Any] | None = None
    """The names in the rows of X, if those were records, named tuples or Series."""

    def read(
        self, function: Function, X: Any, labels: Iterable[Any], allowed: Array | None = None
    ) -> Iterator[tuple[Any, str]]:
        """The (n, m) features of each label, and what an error should call them.

        X has passed `conform`. The features are 0 where a label is not allowed.
        """
        for code, (result, what) in enumerate(_calls(function, X, labels)):
            values = _as_matrix(result, what, count_rows(X), self.columns)
            yield (values if allowed is None else _only_in(allowed[code], values)), what

    def conform(self, X: Any) -> Any:
        """New rows with their columns as the function knows them."""
        if (
            self.fields
            and (own := _fields(X)) != self.fields
            and set(own or ()) == set(self.fields)
        ):
            raise ValueError(
                f"The rows of the fit had the fields {listing(map(repr, self.fields))}, and these "
                "have them in another order. Give them that order, or fit on a frame."
            )
        if self.empty is not None:
            X = stacked(X, names=_column_labels(self.empty))
        if not frames.is_frame(X):
            return X
        if self.empty is None:
            refuse_shuffled_positions(_column_labels(X))
            return X
        return X if _is_alike(X, self.empty) else typed_like(X, self.empty)


def _only_in(rows: Array, values: Any) -> Any:
    if rows.all():
        return values
    if not sparse.issparse(values):
        return np.where(rows[:, None], values, 0)
    entries = np.where(rows.repeat(np.diff(values.indptr)), values.data, 0)
    return sparse.csr_array((entries, values.indices, values.indptr), values.shape)


def read_features(
    function: Function, X: Any, labels: Sequence[Any], names: Any = None
) -> tuple[list[Any], Schema]:
    """The (n, m) features of each label. Named columns follow `names`, or else the first seen."""
    results = list(_calls(function, X, labels))
    if len({_place(result) for result, _ in results}) < len(results):
        # A function that fills one buffer has by now overwritten its earlier answers.
        results = list(map(deepcopy, _calls(function, X, labels)))
    columns = next((_column_labels(result) for result, _ in results if _has_names(result)), None)
    if isinstance(names, Mapping | set | frozenset) or is_indexed_by(names, columns or []):
        raise TypeError("feature_names must be a list, in the order of the features.")
    if columns is not None and names is not None and not is_renaming(columns, names):
        columns = list(names)
    empty = without_rows(X) if _has_distinct_columns(X) else None
    parts = [_as_matrix(result, what, count_rows(X), columns) for result, what in results]
    return parts, Schema(empty, columns, _fields(X) if empty is None else None)


def _fields(X: Any) -> list[Any] | None:
    first = X[:1] if isinstance(X, list | tuple | np.ndarray) and len(X) else X
    return _column_labels(table) if frames.is_frame(table := stacked(first)) else None


def _place(result: Any) -> int:
    return result.ctypes.data if isinstance(result, np.ndarray) else id(result)


def read_allowed(
    function: Function | None, X: Any, classes: Array, is_fitting: bool = True
) -> Array | None:
    """A (k, n) mask of each row's candidates, or None if every label always is one."""
    if function is None:
        return None
    if not callable(function):
        raise TypeError(
            "allowed must be a function allowed(X, label), so that it can be asked about new rows "
            f"too, not {type(function).__name__}."
        )
    if is_fitting and frames.is_frame(X):
        refuse_reordering(partial(_masks, function, classes), X, "allowed")
    mask = _masks(function, classes, X).T
    if len(empty := np.flatnonzero(~mask.any(axis=0))):
        others = f", nor for {len(empty) - 1:,} more" if len(empty) > 1 else ""
        raise ValueError(f"allowed leaves no candidate for row {empty[0]}{others}.")
    return None if mask.all() else mask


def _masks(function: Function, classes: Array, X: Any) -> Array:
    """Of shape (n, k)."""
    calls = _calls(function, X, classes, "allowed")
    return np.array([_as_mask(*call, count_rows(X)) for call in calls]).T


def _as_mask(result: Any, what: str, count: int) -> Array:
    values = as_numbers(result, what)
    if values.shape not in ((), (count,), (count, 1)):
        raise ValueError(
            f"{what} has shape {values.shape}, but must have shape ({count},): it gets all the "
            "rows at once, and returns True or False for each."
        )
    values = values.ravel()
    if (is_other := (values != 0) & (values != 1)).any():
        row = is_other.argmax()
        raise ValueError(f"{what} must be True or False, but is {values[row]:g} in row {row}.")
    return np.broadcast_to(values != 0, count)


def _has_names(result: Any) -> bool:
    return frames.is_frame(result) and not frames.is_default_index(result.columns)


def count_rows(X: Any) -> int:
    count = X.shape[0] if hasattr(X, "shape") else len(X)
    if not count:
        raise ValueError("X has no rows.")
    return count


def _column_labels(frame: Any) -> list[Any]:
    """Unlike the columns of X, features may share a name, as those of `pd.concat` often do."""
    return list(frames.column_labels(frame))


def _is_alike(frame: Any, other: Any) -> bool:
    """Whether two frames have the same library, columns and types, which is quick to tell."""
    if type(frame) is not type(other) or _column_labels(frame) != _column_labels(other):
        return False
    if is_a(frame, "pyarrow", "Table"):
        return bool(frame.schema.types == other.schema.types)
    return list(frame.dtypes) == list(other.dtypes)


def _has_distinct_columns(X: Any) -> bool:
    return frames.is_frame(X) and 0 < len(set(_column_labels(X))) == X.shape[1]


def _calls(
    function: Function, X: Any, labels: Iterable[Any], name: str = "features"
) -> Iterator[tuple[Any, str]]:
    """The function's result for each label, in the order of X's rows, and its name in errors."""
    lend = _lender(X)
    for label in map(plain, labels):
        what = f"{name}(X, {label!r})"
        given = lend()
        result = function(given, label)
        if frames.index_of(result) is not None:
            yield _in_row_order(result, X, what), what
        elif _was_reordered(given, X):
            raise ValueError(f"{what} reorders the rows of X in place. Leave them in their order.")
        else:
            yield aligned(stacked(result), _stored_order(result, X), what), what


def _stored_order(result: Any, X: Any) -> Any:
    """The index that a polars or pyarrow result must have, if it holds one as a column."""
    return None if frames.row_index(result) is None else frames.row_index(X)


def _was_reordered(given: Any, X: Any) -> bool:
    own = frames.index_of(given)
    return own is not None and not own.equals(X.index) and bool(own.isin(X.index).all())


def _lender(X: Any) -> Callable[[], Any]:
    """What gives X in a form through which neither it nor the next call can be changed."""
    if frames.is_frame(X):
        return lending.lender(number_types.with_wide_integers(number_types.for_code(X)))
    if frames.index_of(X) is not None:
        return lending.lender(_widened(X))
    if isinstance(X, np.ndarray):
        # Most of NumPy's functions drop a mask, and would read what lies under it.
        view = _widened(as_labels(X) if np.ma.is_masked(X) else X).view()
        view.flags.writeable = False
        return view.view
    if type(X) in (list, tuple):
        return lambda: type(X)(map(_own_row, X))
    return X.copy if sparse.issparse(X) else lambda: X


def _own_row(row: Any) -> Any:
    if type(row) in lending.CONTAINERS:
        return row.copy()
    return as_labels(row) if np.ma.is_masked(row) else row


def _widened(values: Any) -> Any:
    """Small or unsigned integers would wrap in a square or a difference."""
    kind = values.dtype
    is_narrow = isinstance(kind, np.dtype) and kind.kind in "iu" and kind.itemsize < 8
    return values.astype(np.int64) if is_narrow else values


def _in_row_order(result: Any, X: Any, what: str) -> Any:
    own = result.index
    index = frames.index_of(X)
    if is_a(X, "pyarrow", "Table") and not frames.is_default_index(own):
        index = frames.row_index(X)  # which `to_pandas` restores
    if index is not None and frames.are_swapped(own, index):
        result = result.set_axis(reordered(own, level_order(own.names, index.names)))
        own = result.index
    if len(own) != count_rows(X):
        return result
    if index is not None and own.equals(index):
        if own.names != index.names:
            refuse_regrouped(own, X, what)
        return result
    if frames.is_default_index(own):
        # It may be sorted or newly made. That matters if X has the same labels in another order.
        return aligned(result, index, what, is_computed=True)
    if index is None:
        # Rows without labels get 0, 1, 2, … when the function makes a frame of them.
        if frames.is_permutation(own):
            return result if is_looked_up(own, X) else result.sort_index()
        refuse_other_keys(own, X, what)
        return result
    if own.names == index.names and own.is_unique and own.isin(index).all():
        return rows_by_label(result, index, what, "the rows of X")
    if is_looked_up(own, X):
        return result
    raise ValueError(
        f"{what} has the rows {listing(map(repr, own))}, but X has {listing(map(repr, index))}. "
        "Keep the index of X or, to pair the rows by position, return .to_numpy()."
    )


def _as_matrix(result: Any, what: str, count: int, columns: list[Any] | None) -> Any:
    if columns is not None and frames.is_frame(result) and _column_labels(result) != columns:
        result = columns_by_label(result, columns, what, "the features")
    if isinstance(result, Mapping) and not sparse.issparse(result):
        raise TypeError(f"{what} is a dict. Return a frame, with pandas.DataFrame(the_dict).")
    values = as_stored(result, what)
    if values.ndim not in (1, 2) or values.shape[0] != count or not values.shape[-1]:
        raise ValueError(
            f"{what} has shape {values.shape}, but must have shape ({count}, m): it gets all "
            "the rows at once, and returns a row of features for each."
        )
    return values[:, None] if values.ndim == 1 else values
