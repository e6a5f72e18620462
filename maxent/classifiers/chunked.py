"""Training data and predictions for rows in the chunks of a Dask collection."""

from collections.abc import Hashable, Mapping
from copy import copy
from operator import getitem
from typing import Any

import numpy as np

from maxent.classifiers.inputs import shared_index
from maxent.classifiers.samples import (
    Sample,
    names_in,
    offset_name,
    require_policy,
    weighed_levels,
    without_missing,
)
from maxent.data import frames
from maxent.data.chunked import (
    ChunkedArray,
    ChunkedFrame,
    Part,
    Reader,
    columns_of,
    read_chunks,
    read_table,
)
from maxent.data.columns import read_categories, read_column
from maxent.data.layout import Layout, Table, levels_of
from maxent.linalg import Array
from maxent.linalg.chunks import reduced
from maxent.linalg.lazy import in_chunks, over_chunks
from maxent.linalg.threads import add


class _Frame:
    """The columns of a Dask frame that a model reads, and the values that go with its rows."""

    def __init__(
        self, data: Any, readers: Mapping[Hashable, Reader], beside: dict[str, Any], missing: str
    ) -> None:
        require_policy(missing)
        if not readers:
            raise ValueError("A model on a Dask frame needs at least one column.")
        self.chunked = ChunkedFrame(data, [*readers, *names_in(beside)])
        self.kept = None
        self.offset_column = offset_name(beside)
        rows = self.chunked.rows
        self.beside = {name: self.chunked.beside(v, name) for name, v in beside.items()}
        if missing == "drop":
            whole = in_chunks(without_missing, rows, list(readers), self.beside)
            self.kept = whole[2]
            rows = in_chunks(getitem, whole, 0, like=None)
            self.beside = {
                name: values if values is None else in_chunks(getitem, whole[1], name, like=rows)
                for name, values in self.beside.items()
            }
        if not len(rows):
            raise ValueError("The frame has no complete rows to fit.")
        numeric = {
            name
            for name, read in readers.items()
            if read is read_column and data.dtypes[name].kind in "biuf"
        }
        self.table = read_table(columns_of(rows, readers), readers, numeric)

    def sample(self, layout: Layout, table: Table, outcome: str | None = None) -> Sample:
        matrix = layout.matrix(table, 0)
        return Sample(
            matrix,
            layout,
            table,
            self.beside,
            self.kept,
            outcome,
            self.chunked,
            offset_column=self.offset_column,
        )


def _is_categorical(labels: Any) -> bool:
    return getattr(getattr(labels, "dtype", None), "name", "") == "category"


def _in_declared_order(series: Any) -> Any:
    """A categorical y as `Categories`, since their order sets the reference class."""
    return read_table({"y": series}, {"y": read_categories}, set())["y"]


def _from_frame(X: Any, has_intercept: bool, missing: str, beside: dict[str, Any]) -> Sample:
    names = [name for name in frames.column_names(X) if name not in names_in(beside)]
    read = _Frame(X, dict.fromkeys(names, read_column), beside, missing)
    # The partitions are asked, since the type that Dask declares may be wrong.
    if (y := read.beside["y"]) is not None and over_chunks(_is_categorical, y, combine=max):
        read.beside["y"] = _in_declared_order(y)
    table = weighed_levels(read.table, read.beside)
    return read.sample(Layout.of_columns(levels_of(table), has_intercept), table)


def from_chunks(X: Any, has_intercept: bool, missing: str, **beside: Any) -> Sample:
    """`from_arrays` for a Dask array or frame."""
    if frames.is_dask_frame(X):
        return _from_frame(X, has_intercept, missing, beside)
    require_policy(missing, is_frame=False)
    shared_index(X, **beside)
    chunked = ChunkedArray(X)
    lazy = {name: chunked.beside(values, name) for name, values in beside.items()}
    if _is_categorical(y := beside["y"]):
        import pandas as pd

        # Beside an array, the chunks of y are arrays too, which have lost their categories.
        lazy["y"] = _in_declared_order(in_chunks(pd.Series, lazy["y"], None, y.dtype))
    return Sample(chunked.matrix(), beside=lazy, frame=chunked)


def from_formula_on_chunks(formula: Any, data: Any, missing: str, **beside: Any) -> Sample:
    """`from_formula` for a Dask frame."""
    if (outcome := formula.lone_outcome) is None:
        raise ValueError("On a Dask frame, the outcome of a formula must be one column of labels.")
    readers = formula.readers | {outcome: read_categories}
    read = _Frame(data, readers, beside, missing)
    read.beside["y"] = [read.table[outcome]]
    table = weighed_levels({name: read.table[name] for name in formula.variables}, read.beside)
    if not table:
        raise ValueError("A model on a Dask frame needs at least one column.")
    if (layout := formula.layout(levels_of(table))) is None:
        raise ValueError(
            "On a Dask frame, a formula's terms must be columns, C(column) and their products. "
            "Add a transformed column to the frame first."
        )
    return read.sample(layout, table, str(formula.outcomes[0]))


def _detached(model: Any) -> Any:
    """The model as it is now, without what refers to its training rows."""
    light = copy(model)
    light._evidence = light.report_ = None
    return light


def _predict(model: Any, link: str, empty: Array, part: Part) -> Array:
    return model._predict(link, part.rows, **part.beside) if part.rows.shape[0] else empty


def predict_lazily(model: Any, link: str, X: Any, offset: Any) -> Any:
    chunked = read_chunks(X)
    if isinstance(chunked, ChunkedFrame):
        for name in getattr(model._encoder, "levels", ()):
            frames.require_column(X, name)
    else:
        model._require_width(chunked.data.shape[1])
    empty = getattr(model, link)(np.zeros((len(model.coef_), 0)))
    rows = in_chunks(_predict, _detached(model), link, empty, chunked.parts(offset=offset))
    return chunked.as_array(rows, empty)


def _hits(model: Any, part: Part) -> tuple[float, float] | None:
    weights = part.beside["sample_weight"]
    weight = part.rows.shape[0] if weights is None else np.sum(weights)
    return (model.score(part.rows, **part.beside) * weight, weight) if weight else None


def score_on_chunks(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> float:
    parts = read_chunks(X).parts(y=y, sample_weight=sample_weight, offset=offset)
    hits, weight = reduced(in_chunks(_hits, _detached(model), parts).node, add) or (0, 0)
    if not weight:
        raise ValueError("There are no rows with any weight to score.")
    return float(hits / weight)
