"""Read the cells of a map: their variables, and which of them are presences."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from maxent.chunks import as_source
from maxent.classifiers.inputs import read_matrix, shared_index
from maxent.classifiers.labels import read_labels
from maxent.classifiers.new_rows import refuse_shuffled_positions, require_width
from maxent.data import frames
from maxent.data.columns import Categories, missing_error, missing_in, read_categories, read_column
from maxent.data.labels import as_table
from maxent.data.layout import Levels, read_as, require_frame
from maxent.data.levels import lookalike, plain
from maxent.data.numbers import reject_non_finite
from maxent.errors import listing
from maxent.linalg import Array, Dense, Index, Stack

# In fewer rows than this, real categories may all differ by chance.
_LEAST_IDENTIFIERS = 20


@dataclass(frozen=True)
class Cells:
    """A column for each variable, in the storage that the user gave it.

    Numbers come first. A category's codes count its levels from 1, and 0 is an unseen level.
    """

    names: Sequence[Hashable]
    numbers: Sequence[Array]
    codes: Sequence[Array]

    @property
    def columns(self) -> list[Array]:
        return [*self.numbers, *self.codes]

    def __len__(self) -> int:
        return len(self.columns[0])

    def holding(self, columns: Sequence[Array]) -> "Cells":
        """The same variables with other values."""
        count = len(self.numbers)
        return Cells(self.names, columns[:count], columns[count:])

    def take(self, rows: Index) -> "Cells":
        return self.holding([column[rows] for column in self.columns])

    def values(self, rows: slice = slice(None)) -> Array:
        """A copy of some cells' numbers, with a row for each variable. All must be finite."""
        count = len(range(len(self))[rows])
        values = np.array([column[rows] for column in self.numbers], float)
        if not np.isfinite(values).all():
            whole = Stack([Dense(column[:, None]) for column in self.numbers])
            reject_non_finite(whole, lambda i, j: f"X at row {i}, column {self.names[j]!r}")
        return values.reshape(len(self.numbers), count)


@dataclass(frozen=True)
class Variables:
    """The columns of the training data, by which new cells are read."""

    levels: Levels
    has_names: bool
    """False after a fit on an array, whose columns are called x0, x1 and so on."""

    @property
    def numeric(self) -> list[Hashable]:
        return [name for name, levels in self.levels.items() if levels is None]

    @property
    def categorical(self) -> dict[Hashable, tuple[Any, ...]]:
        return {name: levels for name, levels in self.levels.items() if levels is not None}

    @property
    def names(self) -> list[Hashable]:
        """In the order of the columns of `Cells`."""
        return [*self.numeric, *self.categorical]

    @classmethod
    def of(cls, X: Any) -> "Variables":
        X = _in_memory(X)
        if not frames.is_frame(X):
            return cls({f"x{j}": None for j in range(_as_array(X).shape[1])}, has_names=False)
        columns = _complete(X, frames.column_names(X))
        return cls({name: _levels(columns[name], name) for name in columns}, has_names=True)

    def read(self, X: Any, unseen: str = "raise", is_held_out: bool = False) -> Cells:
        """A frame by column name, if the fit had names, and otherwise by position.

        Held-out rows may have new levels, since a level can lie wholly within one spatial fold.
        """
        X = _in_memory(X, list(self.levels))
        if not (self.has_names and frames.is_frame(X)):
            return self._by_position(X)
        columns = _complete(X, list(self.levels))
        numbers: list[Any] = [read_as(columns[name], name, None, unseen) for name in self.numeric]
        codes = [
            _codes(read_categories(columns[name], name), levels, name, unseen, is_held_out)
            for name, levels in self.categorical.items()
        ]
        return Cells(self.names, numbers, codes)

    def _by_position(self, X: Any) -> Cells:
        if self.categorical:
            require_frame(X)
        if frames.is_frame(X):
            refuse_shuffled_positions(frames.column_names(X))
            X = frames.as_array(X)
        array = _as_array(X)
        require_width(array.shape[1], len(self.levels), "PresenceMaxEnt")
        return Cells(self.numeric, list(array.T), [])


def _in_memory(X: Any, names: Sequence[Hashable] = ()) -> Any:
    if not as_source(X).is_in_memory:
        raise TypeError(
            "PresenceMaxEnt takes no Dask collection. Pass the result of .compute() or, to "
            "predict, one chunk at a time."
        )
    return as_table(X, names)


def _as_array(X: Any) -> Array:
    if sparse.issparse(X):
        raise TypeError("X must be a dense array or a frame, not sparse. Use X.toarray().")
    matrix = read_matrix(X)
    assert isinstance(matrix, Dense)
    return matrix.data


def _complete(frame: Any, names: Sequence[Hashable]) -> dict[Hashable, Any]:
    if not (names and len(frame)):
        raise ValueError(f"X has shape {frame.shape}, but needs at least one row and one column.")
    columns = frames.columns(frame, names)
    if masks := missing_in(columns):
        raise missing_error(masks)
    return columns


def _levels(series: Any, name: Hashable) -> tuple[Any, ...] | None:
    """A declared level counts even with no rows, as a spatial fold may well lack one."""
    column = read_column(series, name)
    if not isinstance(column, Categories):
        return None
    declared = frames.categories(series)
    if declared is not None:
        return tuple(map(plain, declared))
    if len(column.levels) == len(series) >= _LEAST_IDENTIFIERS:
        raise ValueError(
            f"Column {name!r} has different text in every row, so it would only memorise the "
            "presences. Drop it if it names the rows."
        )
    return column.levels


def _codes(
    column: Categories, levels: tuple[Any, ...], name: Hashable, unseen: str, is_held_out: bool
) -> Array:
    known = set(levels)
    new = [level for level in column.levels if level not in known]
    if is_held_out:
        new = [level for level in new if lookalike(level, levels)]
    if new and unseen == "raise":
        raise ValueError(
            f"Column {name!r} has the level {listing(map(repr, new))}, which the fit never saw."
            f"{lookalike(new[0], levels)} Correct it, or give it no effect: set unseen='zero' or, "
            "before a cross-validation, give the column a categorical type."
        )
    return column.recode((None, *levels), name, "reference").codes


def read_presences(X: Any, y: Any, count: int) -> Array:
    """A mask of the presences. There must be some, and some background."""
    shared_index(X, y=y)
    codes, labels = read_labels(y, count)
    marks = [plain(label) for label in labels]
    if others := [mark for mark in marks if mark not in (0, 1)]:
        raise ValueError(
            f"y must be 1 for a presence and 0 for background, but holds "
            f"{listing(map(repr, others))}."
        )
    if len(marks) < 2:
        lacking = "background: no row has 0" if marks[0] else "presences: no row has 1"
        raise ValueError(
            f"y has no {lacking}. Both are needed, also in each fold of a cross-validation."
        )
    return codes == marks.index(1)


def background_rows(cells: Cells, is_presence: Array) -> Array:
    """The rows marked 0, and each presence that equals none of them."""
    presences = np.flatnonzero(is_presence)
    twins = np.flatnonzero(~is_presence)
    for column in cells.columns:
        twins = twins[np.isin(column[twins], column[presences])]

    def as_tuples(rows: Array) -> Any:
        return zip(*(column[rows].tolist() for column in cells.columns), strict=True)

    known = set(as_tuples(twins))
    is_kept = ~is_presence
    is_kept[presences] = [row not in known for row in as_tuples(presences)]
    return np.flatnonzero(is_kept)
