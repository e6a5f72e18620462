"""Make a `Sample` of an array or a frame, and of what is named or passed beside it."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from maxent.chunks import as_source, is_in_memory
from maxent.classifiers.callers import refuse_selector
from maxent.classifiers.inputs import part_weights, read_matrix, shared_index
from maxent.classifiers.missing import Complete, complete_rows, require_policy
from maxent.classifiers.samples import Beside, Sample, sample_of
from maxent.data import frames
from maxent.data.columns import Categories, read_column
from maxent.data.keyed import refuse_other_keys
from maxent.data.labels import as_table
from maxent.data.layout import Layout, Levels, Table
from maxent.data.numbers import as_stored, require_some_weight
from maxent.data.parts import read_table
from maxent.data.sources import Source, by_name
from maxent.linalg import Array, InMemory, Matrix, Rows, wrap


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
    return frames.select(frame, [name for name in frames.all_names(frame) if name not in names])


def names_in(beside: dict[str, Any]) -> list[str]:
    return [values for values in beside.values() if isinstance(values, str)]


def with_offset(sample: Sample, beside: dict[str, Any]) -> Sample:
    offset = beside.get("offset")
    return sample.with_offset(offset, offset if isinstance(offset, str) else None)


def paired(source: Source, beside: dict[str, Any]) -> Beside:
    return {what: source.beside(values, what) for what, values in beside.items()}


def read_sample(X: Any, has_intercept: bool, missing: str, **beside: Any) -> Sample:
    """`beside` may name columns of X, which are then not terms."""
    source = as_source(as_table(X))
    if source.is_frame:
        return with_offset(_from_frame(source, has_intercept, missing, beside), beside)
    rows = paired(source, beside)
    require_policy(missing, is_frame=False)
    if source.is_in_memory:
        for what, values in beside.items():
            refuse_other_keys(frames.index_of(values), source.data, what)
        return sample_of(read_matrix(source.data), rows)
    shared_index(source.data, **beside)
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
    refuse_selector(named)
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
    return laid_out(source, rows, Layout.of_columns(levels, has_intercept), tables)


def _matrix_of(frame: Any, table: Table, encoder: Any) -> Matrix:
    return encoder.matrix(table, len(frame))


def laid_out(source: Source, rows: Complete, encoder: Any, tables: Rows[Table]) -> Sample:
    """The sample that a `Layout` or an `Evaluator` makes of these columns."""
    encoder = encoder if rows.gaps is None else encoder.filling(rows.gaps)
    if isinstance(encoder, Layout) and encoder.is_numeric:
        own = [name for name in frames.all_names(source.schema) if name in encoder.levels]
        encoder = encoder if own == list(encoder.levels) else replace(encoder, is_reordered=True)
    matrices = rows.frame.map(_matrix_of, tables, encoder)
    if matrices.local is None:
        width = len(encoder.names)
        entries: float = len(encoder.terms)
    else:
        width = matrices.local.shape[1]
        entries = matrices.local.row_entries
        source = Source(frames.snapshot(rows.frame.local))
    return Sample(matrices, width, entries, rows.beside, source, encoder, tables, rows.masks)
