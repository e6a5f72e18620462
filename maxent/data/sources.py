"""The user's table as `Rows`, and the pairing of other values with those rows."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any

from maxent.data import frames
from maxent.linalg import InMemory, Rows


def by_name(X: Any, values: Any, what: str) -> Any:
    """The column that `values` names, if it is a name."""
    if isinstance(values, Integral) and frames.is_frame(X) and frames.has_column(X, values):
        raise ValueError(
            f"{what} is {values}, which may be a number or the name of a column. Pass the column "
            f"itself, or write a number as {float(values)}."
        )
    if not isinstance(values, str):
        return values
    if not frames.is_frame(X):
        raise ValueError(f"{what} can name a column only if X is a frame. Pass an array.")
    return frames.column(X, values)


class Source:
    """An array or a frame in memory. A back end for rows that lie elsewhere extends it."""

    is_in_memory = True

    def __init__(self, data: Any) -> None:
        self.data = data
        self.rows: Rows[Any] = InMemory(data)
        self.blank: Rows[Any] = InMemory(data)
        """Parts with the same rows that are the cheapest to read."""

    @property
    def schema(self) -> Any:
        """A table in memory that has the same columns and types."""
        return self.data

    @property
    def is_frame(self) -> bool:
        return frames.is_frame(self.schema)

    def reading(self, columns: Sequence[Hashable]) -> "Source":
        """The same frame, whose `rows` need to hold only these columns."""
        return self

    def beside(self, values: Any, what: str) -> Rows[Any] | None:
        """A value for each row, or the column of that name, cut as the rows are."""
        return None if values is None else InMemory(by_name(self.data, values, what))

    def as_array(self, values: Rows[Any], empty: Any) -> Any:
        """A result for each row, as the back end's array. `empty` is such a result with no rows."""
        return values.local

    def as_column(self, values: Rows[Any], name: str) -> Any:
        """A number for each row, in a form that can be assigned to the frame."""
        return values.local
