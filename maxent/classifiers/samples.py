"""Training data from arrays, frames or formulas, in one form."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from operator import getitem
from typing import Any

import numpy as np

from maxent.classifiers.inputs import Labelled, require_in_order, shared_index
from maxent.classifiers.labels import declared_classes
from maxent.classifiers.references import Crosstab
from maxent.data import frames
from maxent.data.columns import Categories
from maxent.data.keyed import refuse_other_keys
from maxent.data.layout import Table, levels_of
from maxent.data.levels import as_labels
from maxent.data.order import as_row_numbers, one_label_each
from maxent.data.parts import distinct_labels
from maxent.data.sources import Source
from maxent.linalg import Array, InMemory, Matrix, Rows, in_memory

Beside = dict[str, Any]
"""The labels, weights, offsets and groups by name: `Rows` of what the user gave, or None."""


@dataclass(frozen=True)
class Sample:
    """The columns of X, and what goes with each row."""

    matrices: Rows[Matrix]
    width: int
    row_entries: float
    beside: Beside
    source: Source | None = None
    encoder: Any = None
    """A `Layout` or an `Evaluator`, if X was a frame."""
    tables: Rows[Table] | None = None
    masks: Rows[Array] | None = None
    """Which of the user's rows were kept, if some may have been dropped for missing values."""
    outcome: str | None = None
    offset_column: str | None = None
    outcome_levels: tuple[Any, ...] | None = None
    """The distinct labels, if they were found together with the columns' levels."""
    formula: Any = None
    """The `Formula` that made the columns, with the terms of any markers."""
    offset_variable: Any = None
    """The column that the offset is, or that it was made from, as `np.log(d.time)` shows."""

    @cached_property
    def index(self) -> Any:
        """The pandas index of the rows, if X or anything beside it has one."""
        beside = {name: rows.local for name, rows in self.beside.items() if rows is not None}
        return shared_index(self.frame, **beside)

    @cached_property
    def distinct_labels(self) -> Any:
        """Each label once, unless the labels are in memory."""
        if (y := self.beside.get("y")) is None or isinstance(y, InMemory):
            return None
        if self.outcome_levels is None:
            return distinct_labels(y, "y")
        return Categories(np.arange(len(self.outcome_levels)), self.outcome_levels)

    @property
    def declared_classes(self) -> list[Any] | None:
        distinct = self.distinct_labels
        return declared_classes(self.given("y") if distinct is None else distinct)

    def with_offset(self, offset: Any, column: Any) -> "Sample":
        """`offset` is as the user gave it, and `column` is that too if it names one."""
        variable = getattr(offset, "name", None) if column is None else column
        return replace(self, offset_column=column, offset_variable=variable)

    @property
    def dropped(self) -> int:
        return 0 if self.masks is None else len(self.masks) - len(self.matrices)

    def labels(self, values: Any, what: str) -> Rows[Array]:
        """A label for each row of the sample, from a column's name or from values."""
        source = self.source
        if names_a_column(values):
            if source is None or not source.is_frame:
                raise ValueError(
                    f"{what} can name a column only after a fit on a frame. Pass an array."
                )
            values = frames.column(source.data, values)
        if source is None or source.is_in_memory:
            return InMemory(self.label_rows(values, what))
        paired = source.beside(values, what)
        assert paired is not None
        labels = paired.map(as_labels)
        return labels if self.masks is None else labels.map(getitem, self.masks, is_filter=True)

    def crosstab(self, outcomes: Rows[Labelled], count: int) -> Crosstab | None:
        if self.tables is None:
            return None
        tables = self.tables.map(self.encoder.categories)
        known = self.encoder.levels if tables.local is None else levels_of(tables.local)
        levels = {name: own for name, own in known.items() if own is not None}
        return Crosstab(levels, tables, outcomes, count)

    # For the work that needs the rows in memory.

    @property
    def matrix(self) -> Matrix:
        return in_memory(self.matrices)

    @property
    def frame(self) -> Any:
        return None if self.source is None else self.source.rows.local

    @property
    def kept(self) -> Array | None:
        return None if self.masks is None else in_memory(self.masks)

    def given(self, name: str) -> Any:
        return None if (rows := self.beside.get(name)) is None else in_memory(rows)

    def label_rows(self, values: Any, what: str) -> Array:
        """A label for each row, from values for all the user's rows or for those kept."""
        require_in_order(values, what)
        index = frames.row_index(self.frame)
        refuse_other_keys(frames.index_of(values), self.frame, what)
        if self.kept is not None and len(values) == len(self.kept):
            rows = np.flatnonzero(self.kept)
            if _is_renumbered(frames.index_of(values), index, rows):
                values = as_labels(values)
            values = frames.take(values, rows)
        return one_label_each(values, self.matrix.shape[0], what, self.index)


def sample_of(matrix: Matrix, beside: Beside, *rest: Any) -> Sample:
    return Sample(InMemory(matrix), matrix.shape[1], matrix.row_entries, beside, *rest)


def _is_renumbered(own: Any, index: Any, rows: Array) -> bool:
    """`aligned`'s rule, for an index of all the rows beside one of those that were kept."""
    if own is None or index is None:
        return False
    if as_row_numbers(index).isin(numbers := as_row_numbers(own)).any():
        return numbers[rows].equals(as_row_numbers(index))
    return frames.is_default_index(own) or np.array_equal(index, rows)


def names_a_column(value: Any) -> bool:
    return isinstance(value, str | Integral)
