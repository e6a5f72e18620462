"""The rows of a Dask frame, as points on which features are evaluated."""

from functools import cached_property
from typing import Any

import numpy as np

from maxent.chunks.sources import ChunkedFrame
from maxent.data import frames, singles
from maxent.data.frames import is_dask
from maxent.data.numbers import as_numbers
from maxent.distributions.points import Points, names_columns
from maxent.linalg import Array, Rows


def _as_columns(values: Any, what: str) -> Array:
    numbers = as_numbers(values, what)
    return numbers[:, None] if numbers.ndim == 1 else numbers


def _is_exact(values: Any) -> bool:
    """Events and labels have no digits to lose."""
    return bool(values.ndim == 1 and values.dtype.kind != "f")


def _mended_part(found: Any, printed: Any, beside: Any) -> Any:
    import pandas as pd

    values = singles.mended(found, lambda share: beside if share else printed)
    return pd.Series(values, found.index) if isinstance(values, np.ndarray) else values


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
        return self._mended(declared, feature, what).map(_as_columns, what), names

    def _mended(self, found: Rows[Any], feature: Any, what: str) -> Rows[Any]:
        """One pass first asks whether widening crossed any step, so that later ones need not."""
        if not (callable(feature) and self.has_float32):
            return found

        def near(share: float) -> Rows[Any]:
            decimals = self._stored.map_partitions(singles.as_decimals, share)
            return self._paired(feature(decimals), what)

        printed = near(0.0)
        if not found.reduce(singles.count_moved, printed):
            return found
        return found.map(_mended_part, printed, near(singles.BESIDE))

    def event(self, given: Any, what: str, vectorized: bool = True) -> Any:
        found = self._paired(self._values(given, what, vectorized), what)
        return self._mended(found, given, what).map(_as_event, what)

    def label_rows(self, variable: Any, what: str) -> Rows[Any]:
        return self._mended(self._paired(self._values(variable, what), what), variable, what)
