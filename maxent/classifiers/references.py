"""Find the reference levels that separate the classes. They have no term to be named by."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from maxent.data.columns import Categories
from maxent.linalg import Array, Rows


def _outcomes_at(
    part: Any, table: Mapping[Hashable, Categories], name: Hashable, code: int, count: int
) -> Array:
    return np.bincount(part.chosen, part.used(table[name].codes) == code, count)


@dataclass(frozen=True)
class Crosstab:
    """The categorical variables of a frame, beside the outcome of each row that was fitted."""

    levels: Mapping[Hashable, tuple[Any, ...]]
    tables: Rows[Mapping[Hashable, Categories]]
    outcomes: Rows[Any]
    """Parts with `chosen`, which are codes from 0 that each occur, and `used`."""
    count: int
    """How many outcomes there are."""

    def references(self, terms: list[str]) -> list[str]:
        """The levels that lack an outcome, while these terms are those of all the other levels."""
        found = []
        for name in self.levels:
            own = [term for term in terms if str(name) in term and "[" in term]
            if self.levels[name] == (False, True) and str(name) in terms:
                own = [f"{name}[T.True]"]  # the term of a boolean bears no level
            if own:
                found += self._references_of(name, own)
        return found

    def _references_of(self, name: Hashable, terms: list[str]) -> list[str]:
        # A level's term ends in "[T.level]", or has another letter under other contrasts.
        spelled = re.sub(r"\[[A-Z]\.", "[T.", "\n".join(terms))
        # Searching the text for each of 100,000 levels would take half a minute.
        named = set(re.findall(r"\[T\.([^]]*)]", spelled))
        unnamed = (
            code
            for code, level in enumerate(self.levels[name])
            if f"{level}" not in named and f"[T.{level}]" not in spelled
        )
        code = next(unnamed, None)
        if code is None or next(unnamed, None) is not None:
            return []
        if self.outcomes.reduce(_outcomes_at, self.tables, name, code, self.count).all():
            return []
        return [f"{name}[{self.levels[name][code]}]"]
