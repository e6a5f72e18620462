"""Find the reference levels that separate the classes. They have no term to be named by."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from maxent.data.columns import Categories
from maxent.linalg import Array


@dataclass(frozen=True)
class Crossing:
    """The categorical variables of a frame, beside the outcome of each row that was fitted."""

    table: Mapping[Hashable, Categories]
    outcomes: Array
    """Codes from 0, each of which occurs."""
    index: Array | None
    """Where those rows are in the table, unless they are all of it."""

    def references(self, terms: list[str]) -> list[str]:
        """The levels that lack an outcome, while these terms are those of all the other levels."""
        found = []
        for name, column in self.table.items():
            own = [term for term in terms if str(name) in term and "[" in term]
            if own:
                found += self._references_of(name, column, own)
        return found

    def _references_of(self, name: Hashable, column: Categories, terms: list[str]) -> list[str]:
        # A level's term ends in "[T.level]", or has another letter under other contrasts.
        spelled = re.sub(r"\[[A-Z]\.", "[T.", "\n".join(terms))
        unnamed = (
            code for code, level in enumerate(column.levels) if f"[T.{level}]" not in spelled
        )
        code = next(unnamed, None)
        if code is None or next(unnamed, None) is not None:
            return []
        codes = column.codes if self.index is None else column.codes[self.index]
        if np.bincount(self.outcomes, codes == code).all():
            return []
        return [f"{name}[{column.levels[code]}]"]
