"""A list of points, and the values that features take on them."""

from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from maxent.data import frames, lending, singles
from maxent.data.frames import COPIED_ENTRIES
from maxent.data.labels import as_table, stacked
from maxent.data.levels import EXACT_FLOATS, as_labels, plain
from maxent.data.numbers import as_stored, as_weights
from maxent.data.reordering import keeps_rows, refuse_reordering
from maxent.data.series import is_a
from maxent.data.sources import Source
from maxent.distributions.pairing import computed, paired
from maxent.linalg import Array, InMemory, Rows

# A fit holds about ten numbers for each point, so this many take some 8 GB.
_MOST_IN_A_RANGE = 100_000_000
# An iterator has no length, and its items are Python objects of some 40 to 400 bytes.
_MOST_ITERATED = 5_000_000
_MOST_ITERATED_ENTRIES = 25_000_000
_REMEDY = "It must map all the points at once; if it takes one point, pass vectorized=False."


class Names(list[Any]):
    """A list that is known to hold the names of variables, and not a value for each point."""


def _is_numeric_row(item: Any, width: int) -> bool:
    is_row = isinstance(item, tuple | list | np.ndarray) and len(item) == width
    return is_row and all(isinstance(value, int | float | np.number) for value in item)


def _too_many(most: int, source: str) -> ValueError:
    return ValueError(
        f"There are more than {most:,} points, which is the limit for {source}. Use Integers for "
        "a run of whole numbers, or Product for combinations of variables."
    )


def _listed(points: Any) -> list[Any]:
    rest = iter(points)
    first = list(islice(rest, 1))
    width = len(first[0]) if first and isinstance(first[0], tuple | list | np.ndarray) else 1
    most = min(_MOST_ITERATED, _MOST_ITERATED_ENTRIES // max(width, 1))
    items = list(islice(chain(first, rest), most + 1))
    if len(items) > most:
        raise _too_many(most, "an iterator of such points")
    return items


def _as_array(points: Any) -> Array:
    if isinstance(points, range):
        if points[_MOST_IN_A_RANGE:]:
            raise _too_many(_MOST_IN_A_RANGE, "a range")
        is_small = max(abs(points.start), abs(points.stop)) < 2**63
        return np.arange(points.start, points.stop, points.step) if is_small else as_labels(points)
    if not np.iterable(points):
        raise TypeError(f"Points must be a sequence, an array or a frame, not {points!r}.")
    if isinstance(points, Mapping) and any(np.ndim(values) for values in points.values()):
        raise TypeError(
            "The points are a dict of sequences. Make it a frame for its rows, or give it to "
            "Product for every combination."
        )
    if isinstance(points, Mapping):
        raise TypeError(
            "The points are a dict, whose values would be lost. Pass list(points) and, if the "
            "values are probabilities or counts, give the dict to solve as prior=."
        )
    if isinstance(points, list | tuple) and len(points) and frames.is_series(points[0]):
        raise TypeError(
            "The points are a list of Series, which could be rows or columns. Make it a frame, "
            "with pandas.DataFrame(rows) or pandas.concat(columns, axis=1)."
        )
    if np.ma.isMaskedArray(points) and points.mask.any():
        raise ValueError(
            f"The points have {points.mask.sum():,} masked (missing) values. Leave them out."
        )
    labels = as_labels(points if isinstance(points, Sized) else _listed(points))
    if labels.dtype == object and labels.ndim == 1 and len(labels):
        width = len(labels[0]) if isinstance(labels[0], tuple | list | np.ndarray) else 0
        if width and all(_is_numeric_row(item, width) for item in labels):
            return as_labels(chain.from_iterable(labels)).reshape(-1, width)
        return as_labels(labels.tolist())
    if labels.ndim > 2:
        raise ValueError(f"Points must have shape (n,) or (n, d), not {labels.shape}.")
    return labels


def are_long_integers(values: Array) -> bool:
    """Whether floats would round them. Python's integers neither round nor overflow."""
    if values.dtype.kind not in "iu" or not values.size:
        return False
    return max(int(values.max()), -int(values.min())) > EXACT_FLOATS


def _are_decimals(values: Array) -> bool:
    """NumPy and pandas hold them as objects, and Decimal("0.3") <= 0.3 is False."""
    is_objects = values.dtype == object and values.size > 0
    return is_objects and all(isinstance(value, Decimal) for value in values.flat)


def _without_decimals(frame: Any) -> Any:
    if frames.index_of(frame) is None:
        return frame
    objects = (name for name, kind in frame.dtypes.items() if kind == np.dtype(object))
    names = [name for name in objects if _are_decimals(frame[name].dropna().to_numpy())]
    return frame.astype(dict.fromkeys(names, float)) if names else frame


def _part_names(points: Any) -> list[Any]:
    """What a MultiIndex or a list of named tuples calls the parts of a point."""
    if is_a(points, "pandas", "MultiIndex"):
        return list(points.names)
    is_listed = isinstance(points, list | tuple) and len(points) > 0
    return list(getattr(points[0], "_fields", ())) if is_listed else []


class Points:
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
        self.data = points if self.is_frame else _as_array(points)
        self.level_names = _part_names(points)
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

    def __getstate__(self) -> dict[str, Any]:
        cached = "_argument", "_decimals"
        return {key: value for key, value in vars(self).items() if key not in cached}

    @cached_property
    def _argument(self) -> Any:
        if self.is_frame:
            return frames.with_float_columns(_without_decimals(self.data))
        are_numbers = self.is_numeric or _are_decimals(self.data)
        argument = self.data.astype(float, copy=False) if are_numbers else self.data
        argument = argument.view()
        argument.flags.writeable = False
        return argument

    @cached_property
    def _has_long_integers(self) -> bool:
        return not self.is_frame and are_long_integers(self.data)

    def _exact_argument(self) -> Any:
        return self.data.astype(object)

    @property
    def is_numeric(self) -> bool:
        return not self.is_frame and self.data.dtype.kind in "iuf"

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
            remedy = f" {_REMEDY}" if callable(feature) and vectorized else ""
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

    def _computed(self, function: Any, what: str, vectorized: bool) -> Any:
        values = self._call(function, what, vectorized)
        is_placed = not (self.is_frame and vectorized) or keeps_rows(values, self._argument)
        values = self._by_point(values, what)
        if not is_placed and self.source.is_in_memory and frames.is_frame(self._argument):
            refuse_reordering(function, self._argument, what)
        if not self.has_float32:
            return values
        if vectorized:
            values = singles.unwidened(values, partial(self._as_stored, function, what))
        return singles.mended(values, partial(self._as_printed, function, what, vectorized))

    def _by_point(self, values: Any, what: str) -> Any:
        if isinstance(values, np.ndarray):
            return values
        if isinstance(values, Mapping):
            raise TypeError(f"{what} must give one value per point, in order, not a mapping.")
        return computed(values, self, what)

    @cached_property
    def has_float32(self) -> bool:
        if not self.is_frame:
            return bool(self.data.dtype == np.float32)
        return frames.is_frame(self.data) and frames.has_float32(self.data)

    def _as_stored(self, function: Any, what: str) -> Any:
        """A function's values on float32 as the caller has it."""
        if self.is_frame:
            stored = frames.with_float_columns(_without_decimals(self.data), widens_floats=False)
            argument = lending.lent(stored)
        else:
            argument = self.data.copy()
        with np.errstate(all="ignore"):
            return self._by_point(function(argument), what)

    def _as_printed(self, function: Any, what: str, vectorized: bool, share: float) -> Any:
        """A function's values on the decimals that the float32 print as, or just beside them."""
        decimals = self._near_decimals(share) if share else self._decimals
        return self._by_point(decimals._call(function, what, vectorized), what)

    @cached_property
    def _decimals(self) -> "Points":
        return self._near_decimals(0.0)

    def _near_decimals(self, share: float) -> "Points":
        return Points(singles.as_decimals(self.data, share))

    def _call(self, function: Any, what: str, vectorized: bool) -> Any:
        # A feature may be undefined where the prior is zero; values that count are checked later.
        with np.errstate(all="ignore"):
            if not vectorized:
                return self._by_row(stacked([function(point) for point in self._one_by_one()]))
            if self._has_long_integers:
                # NumPy's own functions, such as log, take only the floats.
                with suppress(TypeError, ValueError, AttributeError, IndexError, ArithmeticError):
                    return function(self._exact_argument())
            try:
                # Its own frame, so that no change reaches the caller or the next function.
                return function(lending.lent(self._argument) if self.is_frame else self._argument)
            except (TypeError, ValueError, AttributeError, IndexError) as error:
                raise TypeError(f"{what} failed on the points ({error}). {_REMEDY}") from error

    def _by_row(self, values: Any) -> Any:
        index = frames.index_of(self.data)
        return values.set_axis(index) if frames.is_frame(values) and index is not None else values

    def _one_by_one(self) -> Any:
        if self.is_frame:
            return frames.rows(lending.lent(self._argument))
        if self._has_long_integers and self.data.ndim == 1:
            return self.data.tolist()
        return (
            self._argument.tolist()
            if self._argument.dtype.kind in "fUb" and self.data.ndim == 1
            else self._argument
        )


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
