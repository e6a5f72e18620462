"""Training data from arrays, frames or formulas, in one form."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from maxent.classifiers.inputs import read_matrix
from maxent.matrices import Array, Matrix
from maxent.tables import frames
from maxent.tables.columns import (
    Categories,
    missing_error,
    missing_rows,
    read_categories,
    read_column,
)
from maxent.tables.layout import Layout, Table, levels_of, read_again
from maxent.tables.levels import as_labels
from maxent.tables.numbers import as_numbers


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

    @property
    def index(self) -> Any:
        return frames.index_of(self.frame)


def _complete_rows(
    frame: Any, names: Sequence[Hashable], beside: dict[str, Any], missing: str
) -> tuple[Any, dict[str, Any], Array | None]:
    """Drop the rows with missing values, if asked to."""
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}.")
    masks = missing_rows(frame, names)
    if masks and missing == "raise":
        raise missing_error(masks, "Fill them in, or pass missing='drop' to leave out those rows.")
    if missing == "raise":
        return frame, beside, None
    import pandas as pd

    given = {
        k: frames.aligned(v, frames.index_of(frame), k) for k, v in beside.items() if v is not None
    }
    for name, values in given.items():
        if len(values) != len(frame):
            raise ValueError(f"{name} has {len(values)} rows, but the frame has {len(frame)}.")
        masks[name, "beside"] = pd.isna(as_labels(values)).reshape(len(frame), -1).any(axis=1)
    kept = ~np.any([np.zeros(len(frame), bool), *masks.values()], axis=0)
    if not kept.any():
        raise ValueError("Every row has a missing value, so there are no rows to fit.")
    rows = np.flatnonzero(kept)
    beside = beside | {k: frames.take(v, rows) for k, v in given.items()}
    return frames.take_rows(frame, rows), beside, kept


def _weighed_levels(table: Table, beside: dict[str, Any]) -> Table:
    """Forget the levels that occur only in rows of weight 0, as leaving those rows out would."""
    if (weights := beside.get("sample_weight")) is None:
        return table
    counted = as_numbers(weights, "sample_weight") > 0
    if counted.all() or not counted.any():
        return table
    for name, column in table.items():
        if isinstance(column, Categories) and counted.shape == (len(column),):
            levels = tuple(column.levels[code] for code in np.unique(column.codes[counted]))
            table[name] = column.recode(levels, name, unseen="reference")
    return table


def from_arrays(X: Any, has_intercept: bool, missing: str, **beside: Any) -> Sample:
    if not frames.is_frame(X):
        if missing != "raise":
            raise ValueError(
                f"missing={missing!r} needs a frame; for an array, only 'raise' is possible."
            )
        return Sample(read_matrix(X), beside=beside)
    names = frames.column_names(X)
    if not (names and len(X)):
        raise ValueError(f"X has shape {X.shape}, but needs at least one row and one column.")
    if missing == "raise" and (values := frames.as_one_array(X)) is not None:
        layout = Layout.of_columns(dict.fromkeys(names), has_intercept)
        return Sample(
            read_matrix(values),
            layout,
            dict(zip(names, values.T, strict=True)),
            beside,
            frame=frames.snapshot(X),
        )
    X, beside, kept = _complete_rows(X, names, beside, missing)
    table = _weighed_levels({name: read_column(X[name], name) for name in names}, beside)
    layout = Layout.of_columns(levels_of(table), has_intercept)
    return Sample(
        layout.matrix(table, len(X)),
        layout,
        table,
        beside,
        kept,
        frame=frames.snapshot(X),
    )


def from_formula(
    formula: Any, data: Any, context: Mapping[str, Any], missing: str, **beside: Any
) -> Sample:
    """`beside` may name columns. The outcome joins it as "y", with a value for each term."""
    named = {key: value for key, value in beside.items() if isinstance(value, str)}
    beside = {key: value for key, value in beside.items() if key not in named}
    on_left = formula.columns_in(formula.outcomes)
    if not len(data):
        raise ValueError("The frame has no rows.")
    data, beside, kept = _complete_rows(
        data, [*on_left, *formula.variables, *named.values()], beside, missing
    )
    table = {
        name: (read_categories if name in formula.categorical else read_column)(data[name], name)
        for name in formula.variables
    }
    is_lone = (
        len(formula.outcomes) == 1
        and len(on_left) == 1
        and str(formula.outcomes[0]).strip("`") in (on_left[0], f"C({on_left[0]})")
    )
    left = {
        name: (read_categories if is_lone else read_column)(data[name], name) for name in on_left
    }
    beside |= {key: data[name] for key, name in named.items()}
    beside["y"] = formula.evaluate_outcomes(left, len(data), context)
    table = _weighed_levels(table, beside)
    encoder = formula.encoder(table, len(data), context)
    outcome = " + ".join(str(term) for term in formula.outcomes)
    return Sample(
        encoder.matrix(table, len(data)),
        encoder,
        table,
        beside,
        kept,
        outcome,
        frames.snapshot(data),
    )


def read_formula(text: Any, data: Any, *beside: Any) -> Any:
    from maxent.tables.formulas import parse

    if not isinstance(text, str) or not frames.is_frame(data):
        raise TypeError("Give a formula such as 'y ~ a + b', and then a pandas or polars frame.")
    return parse(text, tuple(data.columns), tuple(b for b in beside if isinstance(b, str)))


def matrix_for_prediction(X: Any, encoder: Any, unseen: str) -> Matrix:
    """A frame is read by column name, if the fit had names."""
    is_numeric = encoder is None or (isinstance(encoder, Layout) and encoder.is_numeric)
    if is_numeric and not frames.is_frame(X):
        return read_matrix(X)
    if encoder is None:
        encoder = Layout.of_columns(dict.fromkeys(frames.column_names(X)), True)
    if (
        is_numeric
        and list(X.columns) == list(encoder.levels)
        and (values := frames.as_one_array(X)) is not None
    ):
        return read_matrix(values)
    return encoder.matrix(read_again(X, encoder.levels, unseen), len(X))
