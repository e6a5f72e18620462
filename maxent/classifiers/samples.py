"""Training data from arrays, frames or formulas, in one form."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from maxent.classifiers.inputs import (
    is_one_number,
    read_matrix,
    read_weights,
    require_in_order,
    shared_index,
)
from maxent.data import frames
from maxent.data.columns import (
    Categories,
    missing_error,
    missing_in,
    missing_rows,
    read_column,
)
from maxent.data.labels import with_labels
from maxent.data.layout import Layout, Table, levels_of
from maxent.data.levels import as_labels
from maxent.linalg import Array, Matrix
from maxent.linalg.chunks import is_dask

MISSING_REMEDY = "Fill them in, or pass missing='drop' to leave out those rows."


@dataclass(frozen=True)
class Sample:
    """The columns of X, and what goes with each row."""

    matrix: Matrix
    encoder: Any = None
    """A `Layout` or an `Evaluator`, if X was a frame."""
    table: Table | None = None
    beside: dict[str, Any] = field(default_factory=dict)
    """The labels, weights, offsets and groups, by name, as the user gave them."""
    kept: Array | None = None
    """A mask of the user's rows, if some were dropped for missing values."""
    outcome: str | None = None
    frame: Any = None
    """The user's frame, or a `Chunked`."""
    offset_column: str | None = None

    @cached_property
    def index(self) -> Any:
        """The pandas index of the rows, if X or anything beside it has one."""
        return shared_index(self.frame, **self.beside)

    def label_rows(self, values: Any, what: str) -> Array:
        """A label for each row, from values for all the user's rows or for those kept."""
        require_in_order(values, what)
        index = frames.index_of(self.frame)
        if self.kept is not None and len(values) == len(self.kept):
            rows = np.flatnonzero(self.kept)
            if _is_renumbered(frames.index_of(values), index, rows):
                values = as_labels(values)
            values = frames.take(values, rows)
        return frames.one_label_each(values, self.matrix.shape[0], what, self.index)

    @property
    def categories(self) -> dict[Hashable, Categories]:
        return self.encoder.categories(self.table) if self.table else {}


def _is_renumbered(own: Any, index: Any, rows: Array) -> bool:
    """`frames.aligned`'s rule, for an index of all the rows beside one of those that were kept."""
    if own is None or index is None:
        return False
    if frames.as_row_numbers(index).isin(numbers := frames.as_row_numbers(own)).all():
        return numbers[rows].equals(frames.as_row_numbers(index))
    return frames.is_default_index(own) or np.array_equal(index, rows)


def names_a_column(value: Any) -> bool:
    return isinstance(value, str | Integral)


def require_policy(missing: str, is_frame: bool = True) -> None:
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}.")
    if missing == "drop" and not is_frame:
        raise ValueError("missing='drop' needs a frame; for an array, only 'raise' is possible.")


def require_unseen_policy(unseen: str) -> None:
    if unseen not in ("raise", "reference"):
        raise ValueError(f"unseen must be 'raise' or 'reference', not {unseen!r}.")


def without_missing(
    frame: Any, names: Sequence[Hashable], beside: dict[str, Any]
) -> tuple[Any, dict[str, Any], Array]:
    """The complete rows of the frame and of what goes with it, and a mask of them.

    With a "group" beside it, a row counts as complete only if its whole group is.
    """
    masks = list(missing_rows(frame, names).values())
    given = {k: v for k, v in beside.items() if not (v is None or is_one_number(v))}
    index = shared_index(frame, **given)
    for name, values in given.items():
        if len(values) != len(frame):
            raise ValueError(f"{name} has {len(values)} rows, but the frame has {len(frame)}.")
        masks.append(_gaps(values))
        if frames.index_of(values) is not None:
            # Once rows are gone, an index that was only renumbered would no longer look it.
            given[name] = values.set_axis(index)
    kept = ~np.any([np.zeros(len(frame), bool), *masks], axis=0)
    if "group" in given:
        kept = _whole_groups(kept, as_labels(given["group"]))
    rows = np.flatnonzero(kept)
    beside = beside | {k: frames.take(v, rows) for k, v in given.items()}
    return frames.take_rows(frame, rows), beside, kept


def _gaps(values: Any) -> Array:
    """A mask of the rows that have a missing value."""
    import pandas as pd

    labels = frames.as_array(values) if frames.is_frame(values) else as_labels(values)
    if labels.dtype == object and len(labels) and isinstance(labels[0], list | np.ndarray):
        labels = np.array(labels.tolist(), object)
    gaps = pd.isna(labels)
    return gaps.any(axis=tuple(range(1, gaps.ndim)))


def _whole_groups(kept: Array, group: Array) -> Array:
    import pandas as pd

    codes = pd.factorize(group)[0]
    return ~np.isin(codes, codes[~kept])


def complete_rows(
    frame: Any, names: Sequence[Hashable], beside: dict[str, Any], missing: str
) -> tuple[Any, dict[Hashable, Any], dict[str, Any], Array | None]:
    """The frame, its named columns, what goes with it, and any mask of the rows kept."""
    require_policy(missing)
    if missing == "drop":
        frame, beside, kept = without_missing(frame, names, beside)
        if not kept.any():
            raise ValueError("Every row has a missing value, so there are no rows to fit.")
        return frame, frames.columns(frame, names), beside, kept
    if masks := missing_in(columns := frames.columns(frame, names)):
        raise missing_error(masks, MISSING_REMEDY)
    return frame, columns, beside, None


def weighed_levels(table: Table, beside: dict[str, Any]) -> Table:
    """Forget the levels that occur only in rows of weight 0, as leaving those rows out would."""
    labelled = {name: c for name, c in table.items() if isinstance(c, Categories)}
    if (given := beside.get("sample_weight")) is None or not labelled:
        return table
    weights = read_weights(given, len(next(iter(labelled.values()))), "sample_weight", None)
    if weights.all():
        return table
    for name, column in labelled.items():
        used = np.flatnonzero(np.bincount(column.codes, weights))
        table[name] = column.recode(tuple(column.levels[c] for c in used), name, "reference")
    return table


def require_in_memory(X: Any) -> None:
    if is_dask(X):
        raise TypeError(
            "Of the classifiers' fits, only LogisticRegression.fit, ProbitRegression.fit, logit "
            "and probit take Dask collections. Here, pass the result of .compute(), or a sample."
        )


def by_name(X: Any, values: Any, what: str) -> Any:
    """The column that `values` names, if it is a name."""
    if isinstance(values, Integral) and frames.is_frame(X) and frames.has_column(X, values):
        raise ValueError(
            f"{what} is {values}, which may be a number or the name of a column. Pass the column "
            f"itself, or write a number as {float(values)}."
        )
    if not isinstance(values, str):
        return values
    if not frames.is_frame(X):
        raise ValueError(f"{what} can name a column only if X is a frame. Pass an array.")
    return frames.column(X, values)


def split_named(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """X without any column that is named as the outcome or the weights, and those two."""
    named = names_in({"y": y, "sample_weight": sample_weight})
    y = by_name(X, y, "y")
    sample_weight = by_name(X, sample_weight, "sample_weight")
    return without_columns(X, named) if named else X, y, sample_weight


def without_columns(frame: Any, names: Sequence[Hashable]) -> Any:
    return frames.select(frame, [name for name in frames.column_names(frame) if name not in names])


def names_in(beside: dict[str, Any]) -> list[str]:
    return [values for values in beside.values() if isinstance(values, str)]


def offset_name(beside: dict[str, Any]) -> str | None:
    return offset if isinstance(offset := beside.get("offset"), str) else None


def from_arrays(X: Any, has_intercept: bool, missing: str, **beside: Any) -> Sample:
    """`beside` may name columns of X, which are then not terms."""
    require_in_memory(X)
    X = with_labels(X)
    named = names_in(beside)
    offset_column = offset_name(beside)
    beside = {what: by_name(X, values, what) for what, values in beside.items()}
    if not frames.is_frame(X):
        require_policy(missing, is_frame=False)
        return Sample(read_matrix(X), beside=beside)
    names = [name for name in frames.column_names(X) if name not in named]
    if not (names and len(X)):
        raise ValueError(f"X has shape {X.shape}, but needs at least one row and one column.")
    if missing == "raise" and not named and (values := frames.as_one_array(X)) is not None:
        layout = Layout.of_columns(dict.fromkeys(names), has_intercept)
        return Sample(
            read_matrix(values),
            layout,
            dict(zip(names, values.T, strict=True)),
            beside,
            frame=frames.snapshot(X),
        )
    X, columns, beside, kept = complete_rows(X, names, beside, missing)
    table = weighed_levels({name: read_column(columns[name], name) for name in names}, beside)
    layout = Layout.of_columns(levels_of(table), has_intercept)
    return Sample(
        layout.matrix(table, len(X)),
        layout,
        table,
        beside,
        kept,
        frame=frames.snapshot(X),
        offset_column=offset_column,
    )


def _refuse_shuffled_positions(names: list[Any]) -> None:
    positions = list(range(len(names)))
    if names != positions and set(names) == set(positions):
        raise ValueError(
            "The model was fitted on an array, and X has the columns 0, 1, 2, … in another order. "
            "To read them by label, use .sort_index(axis=1); by position, use .to_numpy()."
        )


def matrix_for_prediction(X: Any, encoder: Any, unseen: str) -> Matrix:
    """A frame is read by column name, if the fit had names."""
    X = with_labels(X)
    is_numeric = encoder is None or (isinstance(encoder, Layout) and encoder.is_numeric)
    if is_numeric and not frames.is_frame(X):
        return read_matrix(X)
    if encoder is None:
        names = frames.column_names(X)
        _refuse_shuffled_positions(names)
        encoder = Layout.of_columns(dict.fromkeys(names), True)
    is_whole = is_numeric and frames.column_names(X) == list(encoder.levels)
    if is_whole and (values := frames.as_one_array(X)) is not None:
        return read_matrix(values)
    return encoder.matrix(encoder.read(X, unseen), len(X))
