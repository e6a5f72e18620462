"""Call users' own feature function r(X, label), and read what it returns by its labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from maxent.classifiers.inputs import is_renaming
from maxent.data import frames
from maxent.data.labels import columns_by_label, rows_by_label
from maxent.data.levels import plain
from maxent.data.numbers import as_stored
from maxent.errors import listing

Function = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Schema:
    """What a feature function took and gave in the fit, so that later calls mean the same."""

    empty: Any
    """X without its rows, if it was a frame."""
    columns: list[Any] | None
    """The names of the features, if the function gave a frame that had any."""

    def read(self, function: Function, X: Any, label: Any) -> Any:
        """The (n, m) features of one label, for rows that `conform` has passed."""
        return _as_matrix(*_call(function, X, label), count_rows(X), self.columns)

    def conform(self, X: Any) -> Any:
        """New rows with their columns as the function knows them."""
        if self.empty is None or not frames.is_frame(X):
            return X
        return frames.like(X, self.empty)


def read_features(
    function: Function, X: Any, labels: Sequence[Any], names: Sequence[Any] | None = None
) -> tuple[list[Any], Schema]:
    """The (n, m) features of each label. Named columns follow `names`, or else the first label."""
    first, what = _call(function, X, labels[0])
    columns = None
    if frames.is_frame(first) and not frames.is_default_index(first.columns):
        columns = _column_labels(first)
        if names is not None and not is_renaming(columns, names):
            columns = list(names)
    empty = frames.take_rows(X, np.arange(0)) if _has_distinct_columns(X) else None
    schema = Schema(empty, columns)
    rest = [schema.read(function, X, label) for label in labels[1:]]
    return [_as_matrix(first, what, count_rows(X), columns), *rest], schema


def count_rows(X: Any) -> int:
    count = X.shape[0] if hasattr(X, "shape") else len(X)
    if not count:
        raise ValueError("X has no rows.")
    return count


def _column_labels(frame: Any) -> list[Any]:
    """Unlike the columns of X, features may share a name, as those of `pd.concat` often do."""
    return frames.column_names(frame) if frames.index_of(frame) is None else list(frame.columns)


def _has_distinct_columns(X: Any) -> bool:
    return frames.is_frame(X) and 0 < len(set(_column_labels(X))) == X.shape[1]


def _call(function: Function, X: Any, label: Any) -> tuple[Any, str]:
    """The function's result, in the order of X's rows, and what an error should call it."""
    what = f"features(X, {plain(label)!r})"
    return _in_row_order(function(_protected(X), plain(label)), X, what), what


def _protected(X: Any) -> Any:
    """X in a form through which neither the caller's data nor the next call can be changed."""
    if frames.is_frame(X) or frames.index_of(X) is not None:
        return frames.detached(X)
    if isinstance(X, np.ndarray):
        view = X.view()
        view.flags.writeable = False
        return view
    return X.copy() if sparse.issparse(X) else X


def _in_row_order(result: Any, X: Any, what: str) -> Any:
    own = frames.index_of(result)
    index = frames.index_of(X)
    if own is None or index is None or len(own) != len(index) or own.equals(index):
        return result
    if frames.is_default_index(own):
        # It may be sorted or newly made. That matters if X has the same labels in another order.
        return frames.aligned(result, index, what)
    is_reordered = own.names == index.names and own.is_unique and own.isin(index).all()
    if not is_reordered and _is_looked_up(own, X):
        return result
    if not is_reordered:
        raise ValueError(
            f"{what} has the rows {listing(map(repr, own))}, but X has {listing(map(repr, index))}."
            " Keep the index of X or, to pair the rows by position, return .to_numpy()."
        )
    return rows_by_label(result, index, what, "the rows of X")


def _is_looked_up(index: Any, X: Any) -> bool:
    """Whether an index repeats a column of X, as that of `table.loc[X.word]` does."""
    columns = (column for _, column in X.items()) if frames.is_frame(X) else [X]
    labels = index.tolist()
    return any(not column.hasnans and column.tolist() == labels for column in columns)


def _as_matrix(result: Any, what: str, count: int, columns: list[Any] | None) -> Any:
    if columns is not None and frames.is_frame(result) and _column_labels(result) != columns:
        result = columns_by_label(result, columns, what, "the features")
    values = as_stored(result, what)
    if values.ndim not in (1, 2) or values.shape[0] != count or not values.shape[-1]:
        raise ValueError(
            f"{what} has shape {values.shape}, but must have shape ({count}, m): it gets all "
            "the rows at once, and returns a row of features for each."
        )
    return values[:, None] if values.ndim == 1 else values
