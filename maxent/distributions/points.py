"""A list of points, and the values that features take on them."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from maxent.data import frames
from maxent.data.levels import as_labels, plain
from maxent.data.numbers import as_stored, as_weights
from maxent.linalg import Array

_COPIED_ENTRIES = 1_000_000
_REMEDY = "It must map all the points at once; if it takes one point, pass vectorized=False."


def _is_numeric_row(item: Any, width: int) -> bool:
    is_row = isinstance(item, tuple | list | np.ndarray) and len(item) == width
    return is_row and all(isinstance(value, int | float | np.number) for value in item)


def _as_array(points: Any) -> Array:
    if isinstance(points, range):
        return np.arange(points.start, points.stop, points.step)
    if not np.iterable(points):
        raise TypeError(f"Points must be a sequence, an array or a frame, not {points!r}.")
    labels = as_labels(points)
    if labels.dtype == object and labels.ndim == 1 and len(labels):
        width = len(labels[0]) if isinstance(labels[0], tuple | list | np.ndarray) else 0
        if width and all(_is_numeric_row(item, width) for item in labels):
            return np.array(labels.tolist())
        return as_labels(labels.tolist())
    if labels.ndim > 2:
        raise ValueError(f"Points must have shape (n,) or (n, d), not {labels.shape}.")
    return labels


class Points:
    """Labels, an (n,) or (n, d) array, or the rows of a frame."""

    def __init__(self, points: Any) -> None:
        self.is_frame = frames.is_frame(points)
        self.index = frames.index_of(points)
        self.data = points if self.is_frame else _as_array(points)

    def kept(self) -> "Points":
        """These points, safe from the caller's later changes unless a copy would be large."""
        if self.is_frame:
            return Points(frames.snapshot(self.data))
        if self.data.size <= _COPIED_ENTRIES:
            self.data = self.data.copy()
        return self

    def __len__(self) -> int:
        return len(self.data)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_argument"}

    @cached_property
    def _argument(self) -> Any:
        if self.is_frame:
            return frames.with_float_columns(self.data)
        argument = self.data.astype(float, copy=False) if self.is_numeric else self.data
        argument = argument.view()
        argument.flags.writeable = False
        return argument

    @property
    def is_numeric(self) -> bool:
        return not self.is_frame and self.data.dtype.kind in "iuf"

    @property
    def variables(self) -> list[Any]:
        """What names a coordinate: a frame's columns, an array's positions, or None for all."""
        if self.is_frame:
            return frames.column_names(self.data)
        return [None] if self.data.ndim == 1 else list(range(self.data.shape[1]))

    def take(self, rows: Array) -> Any:
        return frames.take_rows(self.data, rows) if self.is_frame else self.data[rows]

    def describe(self, row: int) -> str:
        if self.is_frame:
            return f"row {row if self.index is None else plain(self.index[row])!r}"
        return f"point {plain(self.data[row])!r}"

    def labels(self, variable: Any) -> Array:
        """The label of each point under a variable: a name, a position, a function or an array."""
        if variable is None and self.variables == [None]:
            return self.data
        if callable(variable):
            values = self._call(variable, "The variable", True)
        elif not isinstance(variable, Hashable):
            values = frames.aligned(variable, self.index, "the variable")
        elif self.is_frame:
            values = frames.column(self.data, variable)
        else:
            values = self._coordinate(variable)
        labels = as_labels(values)
        if labels.shape != (len(self),):
            raise ValueError(
                f"A variable needs {len(self)} labels, one per point, not {labels.shape}."
            )
        return labels

    def _coordinate(self, position: Any) -> Any:
        if isinstance(position, int | np.integer):
            if self.data.ndim == 2 and -self.data.shape[1] <= position < self.data.shape[1]:
                return self.data[:, position]
            if all(isinstance(point, tuple) and position < len(point) for point in self.data):
                return [point[position] for point in self.data]
        raise ValueError(
            f"The points have no variable {position!r}. Names need a frame; use a position for "
            "rows of an array, None for the points themselves, or a function."
        )

    def evaluate(
        self, feature: Any, what: str, vectorized: bool = True
    ) -> tuple[Any, list[Any] | None]:
        """A feature's values, (n,) or (n, m), and the names of its columns if it has any."""
        if callable(feature):
            values = self._call(feature, what, vectorized)
        elif isinstance(feature, str):
            values = self.labels(feature)
        elif names_columns(feature):
            parts = [as_stored(self.labels(name), f"Column {name!r}") for name in feature]
            return np.array(parts, float).T, list(feature)
        else:
            values = feature
        if isinstance(values, Mapping):
            raise TypeError(f"{what} must give one value per point, in order, not a mapping.")
        names = frames.column_names(values) if frames.is_frame(values) else None
        if frames.index_of(values) is not None:
            values = frames.aligned(values, self.index, what[0].lower() + what[1:])
        values = as_stored(values, what)
        if values.ndim not in (1, 2) or values.shape[0] != len(self):
            raise ValueError(
                f"{what} has shape {values.shape}, but {len(self)} points need ({len(self)},) or "
                f"({len(self)}, m). " + (_REMEDY if callable(feature) and vectorized else "")
            )
        return values, names

    def weights(self, weights: Any, what: str) -> Array:
        """From a column name, an array, or None for equal weights."""
        if not len(self):
            raise ValueError("There are no rows to fit.")
        if weights is None:
            return np.ones(len(self))
        values = self.labels(weights) if np.isscalar(weights) and self.is_frame else weights
        return as_weights(values, len(self), what, self.index)

    def event(self, given: Any, what: str, vectorized: bool = True) -> Array:
        values = self.evaluate(given, what, vectorized)[0]
        if (
            not isinstance(values, np.ndarray)
            or values.size != len(self)
            or not np.isin(values, (0, 1)).all()
        ):
            raise ValueError(f"{what} must be True or False at each point.")
        return values.astype(bool).ravel()

    def _call(self, function: Any, what: str, vectorized: bool) -> Any:
        # A feature may be undefined where the prior is zero; values that count are checked later.
        with np.errstate(all="ignore"):
            if not vectorized:
                return [function(point) for point in self._one_by_one()]
            try:
                # A shallow copy, so that a column added by one function is not seen by the next.
                return function(self._argument[:] if self.is_frame else self._argument)
            except (TypeError, ValueError, AttributeError, IndexError) as error:
                raise TypeError(f"{what} failed on the points ({error}). {_REMEDY}") from error

    def _one_by_one(self) -> Any:
        if self.is_frame:
            return frames.rows(self._argument)
        return (
            self._argument.tolist()
            if self._argument.dtype.kind in "fUb" and self.data.ndim == 1
            else self._argument
        )


def names_columns(feature: Any) -> bool:
    return (
        isinstance(feature, list | tuple)
        and bool(feature)
        and all(isinstance(f, str) for f in feature)
    )
