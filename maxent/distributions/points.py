"""A list of points, and the values that features take on them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from maxent.data import frames, singles
from maxent.data.frames import COPIED_ENTRIES
from maxent.data.labels import as_table, stacked
from maxent.data.levels import as_labels, plain
from maxent.data.numbers import as_stored, as_weights
from maxent.data.series import is_a
from maxent.data.sources import Source
from maxent.distributions.arguments import REMEDY, Arguments
from maxent.distributions.pairing import computed, paired
from maxent.distributions.point_lists import as_points, part_names
from maxent.linalg import Array, InMemory, Rows


class Names(list[Any]):
    """A list that is known to hold the names of variables, and not a value for each point."""


class Points(Arguments):
    """Labels, an (n,) or (n, d) array, or the rows of a frame."""

    fingerprint = 0
    """What the points held at the fit, as `unchanged.sealed` records it."""
    level_names: Sequence[Any] = ()
    borrowed_index: Any = None
    """The labels of a Series that a fit paired with these points by position."""

    def __init__(self, points: Any) -> None:
        if isinstance(points, np.ndarray) and points.dtype.names:
            points = as_table(points)
        self.is_frame = frames.is_frame(points)
        self.index = frames.row_index(points)
        self.data = points if self.is_frame else as_points(points)
        self.level_names = part_names(points)
        self._is_borrowed = hasattr(points, "__array__")

    def kept(self) -> "Points":
        """These points, safe from the caller's later changes unless a copy would be large."""
        if self.is_frame:
            return Points(frames.detached(self.data) if self.is_shared else self.data.copy())
        if self._is_borrowed and not self.is_shared:
            self.data = self.data.copy()
        return self

    @property
    def is_shared(self) -> bool:
        """Whether `kept` leaves the numbers where they are. polars and Arrow never copy them."""
        if self.is_frame:
            return frames.index_of(self.data) is None or self.data.size > COPIED_ENTRIES
        is_large = self.data.size > COPIED_ENTRIES
        return self._is_borrowed and is_large and self.data.dtype.kind in "biuf"

    @property
    def source(self) -> Source:
        return Source(self.data)

    def label_rows(self, variable: Any, what: str) -> Rows[Any]:
        """A label for each row. A frame's column keeps its type, and so any categories."""
        if frames.is_name(variable):
            return InMemory(frames.column(self.data, variable))
        return InMemory(self.labels(variable, what))

    def __len__(self) -> int:
        return len(self.data)

    @property
    def variables(self) -> list[Any]:
        """What names a coordinate: a frame's columns, an array's positions, or None for all."""
        if self.is_frame:
            return frames.column_names(self.data)
        return [None] if self.data.ndim == 1 else list(range(self.data.shape[1]))

    def asked_of(self, names: Sequence[Any]) -> Any:
        """The points for a distribution with these variables: by name, if their parts have them."""
        if len(self.level_names) < 2 or set(self.level_names) != set(names) - {None}:
            return self.data
        import pandas as pd

        return pd.DataFrame({name: self.labels(j) for j, name in enumerate(self.level_names)})

    def take(self, rows: Array) -> Any:
        return frames.take_rows(self.data, rows) if self.is_frame else self.data[rows]

    def describe(self, row: int) -> str:
        if self.is_frame:
            return f"row {plain(row if self.index is None else self.index[row])!r}"
        return f"point {plain(self.data[row])!r}"

    def labels(self, variable: Any, what: str = "The variable") -> Array:
        """The label of each point under a variable: a name, a position, a function or an array."""
        if variable is None and self.variables == [None]:
            return self.data
        refuse_expression(variable)
        if callable(variable):
            values = self._computed(variable, what, True)
        elif not frames.is_name(variable):
            values = paired(variable, self, what)
        elif self.is_frame:
            values = frames.column(self.data, variable)
        else:
            values = self._coordinate(variable)
        labels = as_labels(values)
        if labels.shape != (len(self),):
            are_several = labels.ndim > 1 or any(map(frames.is_series, labels[:1]))
            remedy = " To cross several, make them columns and list their names." * are_several
            raise ValueError(
                f"{what} needs {len(self)} labels, one per point, not {labels.shape}.{remedy}"
            )
        return labels

    def _coordinate(self, position: Any) -> Any:
        if isinstance(position, str) and position in self.level_names:
            position = self.level_names.index(position)
        if isinstance(position, int | np.integer):
            if self.data.ndim == 2 and -self.data.shape[1] <= position < self.data.shape[1]:
                return self.data[:, position]
            if all(isinstance(point, tuple) and position < len(point) for point in self.data):
                return [point[position] for point in self.data]
        raise ValueError(
            f"The points have no variable {position!r}. Names need a frame; use a position for "
            "rows of an array, None for the points themselves, or a function."
        )

    def is_variable(self, feature: Any) -> bool:
        """Whether a feature is given as the name of one variable."""
        if isinstance(feature, str | int | np.integer):
            return not isinstance(feature, bool)
        return frames.is_name(feature) and feature is not None and feature in self.variables

    def resolved(self, feature: Any) -> Any:
        """A feature that lists variables, as `Names`. Any other is returned as it is."""
        refuse_expression(feature)
        if callable(feature) or isinstance(feature, Names) or self.is_variable(feature):
            return feature
        if not _could_be_names(feature):
            return feature
        if all(isinstance(name, str) for name in feature):
            return Names(map(str, feature))
        known = self.variables
        if len(feature) > len(known) or not all(
            self.is_variable(f) and f in known for f in feature
        ):
            return feature
        return feature if self._are_values(list(feature)) else Names(map(plain, feature))

    def _are_values(self, names: list[Any]) -> bool:
        """Whether a list whose items all name variables is meant as a value for each point."""
        if len(set(names)) < len(names):
            return True
        if len(names) == len(self) and self.is_frame:
            raise ValueError(
                f"{names} could name columns or give a value for each row. Use a function such as "
                f"lambda f: f[{names}] for the columns, or an array for the values."
            )
        return len(names) == len(self)

    def evaluate(
        self, feature: Any, what: str, vectorized: bool = True
    ) -> tuple[Any, list[Any] | None]:
        """A feature's values, (n,) or (n, m), and the names of its columns if it has any."""
        feature = self.resolved(feature)
        if isinstance(feature, Names):
            parts = [as_stored(self.labels(name), f"Column {name!r}") for name in feature]
            return np.array(parts, float).T, list(feature)
        if callable(feature):
            values = self._computed(feature, what, vectorized)
        elif self.is_variable(feature):
            values = self.labels(feature)
        else:
            values = stacked(paired(feature, self, what))
        names = frames.column_names(values) if frames.is_frame(values) else None
        values = as_stored(values, what)
        if values.ndim not in (1, 2) or values.shape[0] != len(self):
            remedy = f" {REMEDY}" if callable(feature) and vectorized else ""
            if values.ndim == 2 and values.shape[1] == len(self):
                remedy = f" If it has a column for each point, transpose it.{remedy}"
            raise ValueError(
                f"{what} has shape {values.shape}, but {len(self)} points need ({len(self)},) or "
                f"({len(self)}, m).{remedy}"
            )
        return values, names

    def name_of(self, feature: Any, what: str, vectorized: bool) -> Any:
        """The name of a feature that is a Series or returns one, or None."""
        values = self._call(feature, what, vectorized) if callable(feature) else feature
        return getattr(values, "name", None) if frames.is_series(values) else None

    def weights(self, weights: Any, what: str) -> Array:
        """From a column name, an array, or None for equal weights."""
        if not len(self):
            raise ValueError("There are no rows to fit.")
        if weights is None:
            return np.ones(len(self))
        is_named = self.is_frame and self.is_variable(weights)
        values = self.labels(weights) if is_named else paired(weights, self, what)
        return as_weights(values, len(self), what)

    def event(self, given: Any, what: str, vectorized: bool = True) -> Array:
        values = self.evaluate(given, what, vectorized)[0]
        if (
            not isinstance(values, np.ndarray)
            or values.size != len(self)
            or not np.isin(values, (0, 1)).all()
        ):
            raise ValueError(f"{what} must be True or False at each point, with none missing.")
        return values.astype(bool).ravel()

    def _by_point(self, values: Any, what: str) -> Any:
        if isinstance(values, np.ndarray) or sparse.issparse(values):
            return values
        if isinstance(values, Mapping):
            raise TypeError(f"{what} must give one value per point, in order, not a mapping.")
        return computed(values, self, what)

    def _near_decimals(self, share: float) -> "Points":
        return Points(singles.as_decimals(self.data, share))


def refuse_expression(feature: Any) -> None:
    if is_a(feature, "polars", "Expr"):
        raise TypeError("A polars expression goes in a function: lambda f: f.select(it).")


def _could_be_names(feature: Any) -> bool:
    if isinstance(feature, np.ndarray):
        return feature.ndim == 1 and feature.dtype.kind in "OU" and len(feature) > 0
    is_listed = isinstance(feature, list | tuple | range) or is_a(feature, "pandas", "Index")
    return is_listed and len(feature) > 0


def names_columns(feature: Any) -> bool:
    """Whether a feature lists names, as far as that shows without the points."""
    if isinstance(feature, Names):
        return True
    return _could_be_names(feature) and all(isinstance(name, str) for name in feature)
