"""Training data from arrays, frames or formulas, in one form."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from maxent.chunks import as_source, is_in_memory
from maxent.classifiers.indicators import find_gaps
from maxent.classifiers.inputs import (
    Labelled,
    is_one_number,
    part_weights,
    read_matrix,
    require_in_order,
    shared_index,
)
from maxent.classifiers.labels import declared_classes
from maxent.classifiers.references import Crossing
from maxent.data import frames
from maxent.data.columns import (
    Categories,
    missing_error,
    missing_in,
    missing_rows,
    read_column,
)
from maxent.data.gaps import Gaps
from maxent.data.labels import as_table
from maxent.data.layout import Layout, Levels, Table, levels_of
from maxent.data.levels import as_labels
from maxent.data.numbers import as_stored, require_some_weight
from maxent.data.parts import Reader, distinct_labels, read_table
from maxent.data.sources import Source, by_name
from maxent.linalg import Array, InMemory, Matrix, Rows, by_key, in_memory, wrap

MISSING_REMEDY = "Fill them in, or pass missing='drop' to leave out those rows, or 'indicator'."
_UNFILLED_REMEDY = "missing='indicator' fills only the terms. Fill these in, or drop those rows."


Beside = dict[str, Any]
"""The labels, weights, offsets and groups by name: `Rows` of what the user gave, or None."""


@dataclass(frozen=True)
class Sample:
    """The columns of X, and what goes with each row."""

    matrices: Rows[Matrix]
    width: int
    row_entries: float
    beside: Beside
    source: Source | None = None
    encoder: Any = None
    """A `Layout` or an `Evaluator`, if X was a frame."""
    tables: Rows[Table] | None = None
    masks: Rows[Array] | None = None
    """Which of the user's rows were kept, if some may have been dropped for missing values."""
    outcome: str | None = None
    offset_column: str | None = None
    outcome_levels: tuple[Any, ...] | None = None
    """The distinct labels, if they were found together with the columns' levels."""
    formula: Any = None
    """The `Formula` that made the columns, with the terms of any markers."""

    @cached_property
    def index(self) -> Any:
        """The pandas index of the rows, if X or anything beside it has one."""
        beside = {name: rows.local for name, rows in self.beside.items() if rows is not None}
        return shared_index(self.frame, **beside)

    @cached_property
    def distinct_labels(self) -> Any:
        """Each label once, unless the labels are in memory."""
        if (y := self.beside.get("y")) is None or isinstance(y, InMemory):
            return None
        if self.outcome_levels is None:
            return distinct_labels(y, "y")
        return Categories(np.arange(len(self.outcome_levels)), self.outcome_levels)

    @property
    def declared_classes(self) -> list[Any] | None:
        distinct = self.distinct_labels
        return declared_classes(self.given("y") if distinct is None else distinct)

    @property
    def dropped(self) -> int:
        return 0 if self.masks is None else len(self.masks) - len(self.matrices)

    def labels(self, values: Any, what: str) -> Rows[Array]:
        """A label for each row of the sample, from a column's name or from values."""
        source = self.source
        if names_a_column(values):
            if source is None or not source.is_frame:
                raise ValueError(
                    f"{what} can name a column only after a fit on a frame. Pass an array."
                )
            values = frames.column(source.data, values)
        if source is None or source.is_in_memory:
            return InMemory(self.label_rows(values, what))
        paired = source.beside(values, what)
        assert paired is not None
        labels = paired.map(as_labels)
        return labels if self.masks is None else labels.map(getitem, self.masks, is_filter=True)

    def crossing(self, outcomes: Rows[Labelled], count: int) -> Crossing | None:
        if self.tables is None:
            return None
        tables = self.tables.map(self.encoder.categories)
        known = self.encoder.levels if tables.local is None else levels_of(tables.local)
        levels = {name: own for name, own in known.items() if own is not None}
        return Crossing(levels, tables, outcomes, count)

    # For the work that needs the rows in memory.

    @property
    def matrix(self) -> Matrix:
        return in_memory(self.matrices)

    @property
    def frame(self) -> Any:
        return None if self.source is None else self.source.rows.local

    @property
    def kept(self) -> Array | None:
        return None if self.masks is None else in_memory(self.masks)

    def given(self, name: str) -> Any:
        return None if (rows := self.beside.get(name)) is None else in_memory(rows)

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


def sample_of(matrix: Matrix, beside: Beside, *rest: Any) -> Sample:
    return Sample(InMemory(matrix), matrix.shape[1], matrix.row_entries, beside, *rest)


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
    if missing not in ("raise", "drop", "indicator"):
        raise ValueError(f"missing must be 'raise' or 'drop', or 'indicator', not {missing!r}.")
    if missing != "raise" and not is_frame:
        raise ValueError(
            f"missing={missing!r} needs a frame; for an array, only 'raise' is possible."
        )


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


class Complete(NamedTuple):
    """The rows of a frame that have no missing value, and what goes with them."""

    frame: Rows[Any]
    columns: Rows[Any]
    """Its columns by name. They are taken once, since that is slow beside a small fit."""
    beside: Beside
    masks: Rows[Array] | None = None
    gaps: Gaps | None = None
    """What was filled in among `columns`, which then hold the markers too."""

    @property
    def markers(self) -> list[Hashable]:
        return [] if self.gaps is None else list(self.gaps.markers)


def _filled(columns: Any, gaps: Gaps) -> Any:
    return gaps.filled(columns)


def _beside_kept(_: Any, parts: tuple[Any, dict[str, Any], Array], name: str) -> Any:
    return parts[1][name]


def complete_rows(
    source: Source,
    names: Sequence[Hashable],
    beside: Beside,
    missing: str,
    fillable: Mapping[Hashable, Reader],
) -> Complete:
    """`fillable` says how to read the columns that may have gaps under missing="indicator"."""
    require_policy(missing)
    frame = source.rows
    if missing != "drop":
        columns = frame.map(frames.columns, names)
        gaps = None
        if missing == "indicator":
            weights = beside.get("sample_weight", beside.get("weights"))
            gaps = find_gaps(frame, columns, fillable, weights, source.schema)
            columns = columns if gaps is None else columns.map(_filled, gaps)
        # Rows that lie elsewhere are checked as they are read, which saves a pass.
        if columns.local is not None and (masks := missing_in(columns.local)):
            raise missing_error(masks, MISSING_REMEDY if missing == "raise" else _UNFILLED_REMEDY)
        return Complete(frame, columns, beside, None, gaps)
    parts = frame.map(without_missing, names, by_key(frame, beside))
    frame = parts.map(getitem, 0, is_filter=True)
    if not len(frame):
        raise ValueError("Every row has a missing value, so there are no rows to fit.")
    kept = {
        name: None if rows is None else frame.map(_beside_kept, parts, name)
        for name, rows in beside.items()
    }
    return Complete(frame, frame.map(frames.columns, names), kept, parts.map(getitem, 2))


def _level_weights(
    frame: Any, table: Table, weights: Any, names: list[Hashable]
) -> tuple[Array, ...]:
    columns: list[Any] = [table[name] for name in names]
    weights = part_weights(weights, len(frame), None)
    return tuple(np.bincount(c.codes, weights, len(c.levels)) for c in columns)


def _recoded(table: Table, levels: Levels) -> Table:
    recoded = dict(table)
    for name, own in levels.items():
        if isinstance(column := table[name], Categories) and own is not None:
            recoded[name] = column.recode(own, name, "reference")
    return recoded


def weighed_levels(
    rows: Complete, tables: Rows[Table], levels: Levels
) -> tuple[Rows[Table], Levels]:
    """Forget the levels that occur only in rows of weight 0, as leaving those rows out would."""
    labelled = {name: own for name, own in levels.items() if own is not None}
    if (weights := rows.beside.get("sample_weight")) is None or not labelled:
        return tables, levels
    totals = rows.frame.reduce(_level_weights, tables, weights, list(labelled))
    require_some_weight(totals[0].sum(), "sample_weight")
    used = dict(levels)
    for (name, own), weight in zip(labelled.items(), totals, strict=True):
        used[name] = tuple(own[code] for code in np.flatnonzero(weight))
    return tables.map(_recoded, used), used


def require_in_memory(X: Any) -> None:
    if not is_in_memory(X):
        raise TypeError(
            "Of the classifiers' fits, only LogisticRegression.fit, ProbitRegression.fit, logit "
            "and probit take Dask collections. Here, pass the result of .compute(), or a sample."
        )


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


def paired(source: Source, beside: dict[str, Any]) -> Beside:
    return {what: source.beside(values, what) for what, values in beside.items()}


def from_arrays(X: Any, has_intercept: bool, missing: str, **beside: Any) -> Sample:
    """`read_sample`, for the fits that need the rows in memory."""
    require_in_memory(X)
    return read_sample(X, has_intercept, missing, **beside)


def read_sample(X: Any, has_intercept: bool, missing: str, **beside: Any) -> Sample:
    """`beside` may name columns of X, which are then not terms."""
    source = as_source(as_table(X))
    if source.is_frame:
        return _from_frame(source, has_intercept, missing, beside)
    rows = paired(source, beside)
    require_policy(missing, is_frame=False)
    if source.is_in_memory:
        return sample_of(read_matrix(source.data), rows)
    shared_index(None, **beside)
    count, width = source.data.shape
    _require_some(count, width, source.data.shape)
    entries = source.rows.reduce(_stored) / count if sparse.issparse(source.schema) else width
    return Sample(source.rows.map(_as_matrix), width, entries, rows, source)


def _require_some(rows: int, columns: int, shape: tuple[int, int]) -> None:
    if not (rows and columns):
        raise ValueError(f"X has shape {shape}, but needs at least one row and one column.")


def _stored(part: Any) -> int:
    return part.nnz


def _as_matrix(part: Any) -> Matrix:
    stored = as_stored(part, "X")
    # An array that came over the network may be unaligned, which would cost a copy in each pass.
    return wrap(stored if sparse.issparse(stored) else np.require(stored, requirements="A"))


def _from_frame(source: Source, has_intercept: bool, missing: str, given: dict[str, Any]) -> Sample:
    named = names_in(given)
    beside = paired(source, given)
    columns = frames.column_names(source.schema)
    names = [name for name in columns if name not in named]
    count = len(source.rows)
    _require_some(count, len(names), (count, len(columns)))
    is_plain = source.is_in_memory and missing == "raise" and not named
    if is_plain and (values := frames.as_one_array(source.data)) is not None:
        layout = Layout.of_columns(dict.fromkeys(names), has_intercept)
        table = InMemory(dict(zip(names, values.T, strict=True)))
        own = Source(frames.snapshot(source.data))
        return sample_of(read_matrix(values), beside, own, layout, table)
    rows = complete_rows(source, names, beside, missing, dict.fromkeys(names, read_column))
    readers = dict.fromkeys([*names, *rows.markers], read_column)
    read = read_table(rows.frame, rows.columns, readers, source.schema)
    tables, levels = weighed_levels(rows, *read)
    sample = laid_out(source, rows, Layout.of_columns(levels, has_intercept), tables)
    return replace(sample, offset_column=offset_name(given))


def _matrix_of(frame: Any, table: Table, encoder: Any) -> Matrix:
    return encoder.matrix(table, len(frame))


def laid_out(source: Source, rows: Complete, encoder: Any, tables: Rows[Table]) -> Sample:
    """The sample that a `Layout` or an `Evaluator` makes of these columns."""
    encoder = encoder if rows.gaps is None else encoder.filling(rows.gaps)
    matrices = rows.frame.map(_matrix_of, tables, encoder)
    if matrices.local is None:
        width = len(encoder.names)
        entries: float = len(encoder.terms)
    else:
        width = matrices.local.shape[1]
        entries = matrices.local.row_entries
        source = Source(frames.snapshot(rows.frame.local))
    return Sample(matrices, width, entries, rows.beside, source, encoder, tables, rows.masks)


def refuse_shuffled_positions(names: list[Any]) -> None:
    positions = list(range(len(names)))
    if names != positions and set(names) == set(positions):
        raise ValueError(
            "The model was fitted on an array, and X has the columns 0, 1, 2, … in another order. "
            "To read them by label, use .sort_index(axis=1); by position, use .to_numpy()."
        )


def matrix_for_prediction(X: Any, encoder: Any, unseen: str) -> Matrix:
    """A frame is read by column name, if the fit had names."""
    X = as_table(X)
    is_numeric = encoder is None or (isinstance(encoder, Layout) and encoder.is_numeric)
    if is_numeric and not frames.is_frame(X):
        return read_matrix(X)
    if encoder is None:
        names = frames.column_names(X)
        refuse_shuffled_positions(names)
        encoder = Layout.of_columns(dict.fromkeys(names), True)
    is_whole = is_numeric and frames.column_names(X) == list(encoder.levels)
    if is_whole and (values := frames.as_one_array(X)) is not None:
        return read_matrix(values)
    return encoder.matrix(encoder.read(X, unseen), len(X))
