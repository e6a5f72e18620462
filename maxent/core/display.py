"""How a result prints."""

from abc import ABC, abstractmethod
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    import pandas as pd


class Displayed(ABC):
    """A result that prints as its table, followed by remarks."""

    _style: ClassVar[dict[str, Any]] = {"max_rows": 60, "na_rep": ""}

    @property
    @abstractmethod
    def table(self) -> "pd.DataFrame": ...

    @abstractmethod
    def _remarks(self) -> list[str]: ...

    def __repr__(self) -> str:
        table = self.table
        text = table.to_string(**self._style) if len(table) else "No constraints"
        return "\n".join([text, *self._remarks()])

    def _repr_html_(self) -> str:
        remarks = "".join(f"<p>{escape(line)}</p>" for line in self._remarks())
        return self.table.to_html(**self._style) + remarks
