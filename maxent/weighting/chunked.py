"""The rows of a Dask frame, as `reweight` reads them."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from maxent.data import frames
from maxent.data.chunked import ChunkedFrame, read_table
from maxent.data.columns import Categories, read_categories
from maxent.data.numbers import as_numbers
from maxent.distributions.points import Points, names_columns
from maxent.linalg import Array, is_lazy
from maxent.linalg.chunks import is_dask
from maxent.linalg.lazy import LazyMatrix, in_chunks, ones


def _as_columns(values: Any, what: str) -> Array:
    numbers = as_numbers(values, what)
    return numbers[:, None] if numbers.ndim == 1 else numbers


def _as_event(values: Any, what: str) -> Array:
    paired = values.reset_index(drop=True)  # its labels were checked against the frame's
    return Points(np.arange(len(paired))).event(paired, what)


def _as_declared(values: Any, names: list[Any] | None, what: str) -> Any:
    if values.ndim == 2 and list(values.columns) != names:
        raise ValueError(
            f"{what} has the columns {list(values.columns)}, but Dask was told {names}. Correct "
            "its meta=."
        )
    return values


def _unless_categories(values: Any, column: Hashable, what: str) -> Any:
    if values.dtype == "category":
        raise TypeError(f"{what} must be numeric, but column {column!r} holds categories.")
    return values


class ChunkedPoints(Points):
    """A function of the rows receives the Dask frame, so that it can see all of them."""

    is_lazy = is_frame = True
    index = None
    data: Any

    def __init__(self, frame: Any) -> None:
        self._chunked = ChunkedFrame(frame)
        self.data = self._chunked.data

    def __len__(self) -> int:
        return len(self._chunked.blank)

    def ones(self) -> Any:
        return ones(self._chunked.blank)

    @cached_property
    def _argument(self) -> Any:
        return self._chunked.with_float_columns()

    def _values(self, feature: Any, what: str, vectorized: bool = True) -> Any:
        if not callable(feature):
            if names_columns(feature):
                return self.data[list(feature)]
            return frames.column(self.data, feature) if frames.is_name(feature) else feature
        if not vectorized:
            raise ValueError(f"{what} has vectorized=False, which a Dask frame cannot take.")
        values = feature(self._argument.copy())
        if not is_dask(values):
            raise TypeError(
                f"{what} receives the Dask frame, and must return a Dask Series or frame, not "
                f"{type(values).__name__}."
            )
        return values

    def evaluate(
        self, feature: Any, what: str, vectorized: bool = True
    ) -> tuple[Any, list[Any] | None]:
        if is_lazy(feature):
            return LazyMatrix(in_chunks(_as_columns, feature, what), 1, 1, is_sparse=False), None
        values = self._values(feature, what, vectorized)
        names = frames.column_names(values) if hasattr(values, "columns") else None
        width = len(names) if names else 1 if np.ndim(values) < 2 else values.shape[1]
        paired = in_chunks(_as_declared, self._chunked.beside(values, what), names, what)
        columns = in_chunks(_as_columns, paired, what)
        return LazyMatrix(columns, width, width, is_sparse=False), names

    def numbers(self, column: Any, what: str) -> Any:
        if frames.is_name(column):
            series = self._chunked.beside(frames.column(self.data, column), what)
            column = in_chunks(_unless_categories, series, column, what)
        if (values := self.evaluate(column, what)[0]).width != 1:
            raise ValueError(f"{what} must be one number per row, not {values.width}.")
        return in_chunks(np.ravel, values)

    def event(self, given: Any, what: str, vectorized: bool = True) -> Any:
        values = self._chunked.beside(self._values(given, what, vectorized), what)
        return in_chunks(_as_event, values, what)

    def categories(self, variables: Sequence[tuple[Any, Hashable]]) -> list[Categories]:
        """Each (variable, name) as categories, all found in one pass."""
        columns = {
            name: self._chunked.beside(self._values(variable, repr(name)), repr(name))
            for variable, name in variables
        }
        if len(columns) < len(variables):
            raise ValueError("Two margins' variables have the same name. Make them columns.")
        table: Any = read_table(columns, dict.fromkeys(columns, read_categories), set())
        for name, column in table.items():
            if not isinstance(column, Categories):
                raise ValueError(f"Column {name!r} has only missing values.")
        return list(table.values())

    def as_collection(self, weights: Any) -> Any:
        return self._chunked.as_column(weights, "weight")
