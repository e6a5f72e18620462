"""The rows of a Dask frame, as points on which features are evaluated."""

from functools import cached_property
from typing import Any

import numpy as np

from maxent.chunks.sources import ChunkedFrame
from maxent.chunks.tasks import is_dask
from maxent.data import frames, singles
from maxent.data.numbers import as_numbers
from maxent.distributions.points import Points, names_columns
from maxent.linalg import Array, Rows


def _as_columns(values: Any, what: str) -> Array:
    numbers = as_numbers(values, what)
    return numbers[:, None] if numbers.ndim == 1 else numbers


def _is_exact(values: Any) -> bool:
    """Events and labels have no digits to lose."""
    return bool(values.ndim == 1 and values.dtype.kind != "f")


def _mended_part(widened: Array, stored: Array, printed: Array) -> Array:
    return singles.mended(widened, lambda: stored, lambda: printed)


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


class ChunkedPoints(Points):
    """A function of the rows receives the Dask frame, so that it can see all of them."""

    is_frame = True
    index = None
    data: Any

    def __init__(self, frame: ChunkedFrame) -> None:
        self._frame = frame
        self.data = frame.data

    @property
    def source(self) -> ChunkedFrame:
        return self._frame

    def __len__(self) -> int:
        return len(self._frame.blank)

    @cached_property
    def _argument(self) -> Any:
        return self._frame.with_float_columns()

    @cached_property
    def _stored(self) -> Any:
        return self._frame.with_float_columns(widens_floats=False)

    @cached_property
    def has_float32(self) -> bool:
        return any(kind.kind == "f" and kind.itemsize == 4 for kind in self.data.dtypes)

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
        if self.has_float32 and _is_exact(values):
            # Widened, 0.2 would fail x <= 0.2.
            return feature(self._stored.copy())
        return values

    def _paired(self, values: Any, what: str) -> Rows[Any]:
        rows = self._frame.beside(values, what)
        assert rows is not None
        return rows

    def evaluate(
        self, feature: Any, what: str, vectorized: bool = True
    ) -> tuple[Any, list[Any] | None]:
        """`Rows` of arrays, which have a column for each name, or else one."""
        values = self._values(feature, what, vectorized)
        names = frames.column_names(values) if hasattr(values, "columns") else None
        declared = self._paired(values, what).map(_as_declared, names, what)
        columns = declared.map(_as_columns, what)
        if callable(feature) and self.has_float32 and not _is_exact(values):
            columns = self._mended(columns, feature, what)
        return columns, names

    def _mended(self, widened: Rows[Array], function: Any, what: str) -> Rows[Array]:
        """Decimals are slow to make, so one pass first asks whether widening crossed any step."""

        def on(frame: Any) -> Rows[Array]:
            return self._paired(function(frame.copy()), what).map(_as_columns, what)

        try:
            stored = on(self._stored)
            moved = widened.reduce(singles.count_moved, stored)
        except (TypeError, ValueError):  # compiled code may take float64 alone
            return widened
        if not moved:
            return widened
        printed = on(self._stored.map_partitions(singles.as_decimals))
        return widened.map(_mended_part, stored, printed)

    def event(self, given: Any, what: str, vectorized: bool = True) -> Any:
        return self._paired(self._values(given, what, vectorized), what).map(_as_event, what)

    def label_rows(self, variable: Any, what: str) -> Rows[Any]:
        return self._paired(self._values(variable, what), what)
