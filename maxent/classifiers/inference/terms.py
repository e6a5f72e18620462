"""A model's terms as a formula or a frame has them, each with all its columns."""

import ast
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from maxent.classifiers.design import Terms
from maxent.data.layout import Factor
from maxent.errors import listing
from maxent.linalg import Array


class Term(NamedTuple):
    factors: tuple[str, ...]
    variables: frozenset[str]
    """The columns of the frame that it reads."""
    columns: Array
    """Counting the intercept as the first."""

    @property
    def name(self) -> str:
        return ":".join(self.factors)

    def contains(self, other: "Term") -> bool:
        return set(self.factors) > set(other.factors)

    def is_called(self, name: str) -> bool:
        return spelling(name) == spelling(self.name)


def spelling(name: str) -> tuple[str, ...]:
    """The order of an interaction's factors does not matter, and nor does how code is typed."""
    return tuple(sorted(_as_printed(factor).replace(" ", "") for factor in name.split(":")))


def _as_printed(factor: str) -> str:
    """A call as a term's name has it, with 0.5 for .5 and single quotes for double."""
    if "(" not in factor:
        return factor
    try:
        return ast.unparse(ast.parse(factor.strip(), mode="eval"))
    except (SyntaxError, ValueError):  # a column's name, which need not be code
        return factor


def _variables(factors: Sequence[Factor]) -> frozenset[str]:
    return frozenset(str(name) for factor in factors for name in factor.columns)


@dataclass(frozen=True)
class Vocabulary:
    """The names by which a summary's columns can be asked for."""

    names: Terms

    @cached_property
    def terms(self) -> list[Term]:
        first = int(self.names.has_intercept)
        if (layout := self.names.layout) is None:
            named = enumerate(self.names[first:], first)
            return [Term((name,), frozenset(), np.array([column])) for column, name in named]
        found: dict[Hashable, Term] = {}
        for position, (factors, span) in enumerate(zip(layout.terms, layout.spans, strict=True)):
            columns = first + np.arange(span.start, span.stop)
            labels = self._owner(tuple(factor.label for factor in factors))
            key = position if self.names.declared is None else labels
            if key in found:
                columns = np.concatenate([found[key].columns, columns])
            found[key] = Term(labels, _variables(factors), columns)
        return list(found.values())

    def _owner(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """A term whose margin the formula lacks is laid out as several, with that margin."""
        owners = [term for term in self.names.declared or () if set(term) >= set(labels)]
        return min(owners, key=len, default=labels)

    def find(self, name: Hashable) -> Array | None:
        """The columns of a term, of a row of the table, or of a variable's own terms."""
        text = str(name)
        if found := [term for term in self.terms if term.name == text]:
            return np.concatenate([term.columns for term in found])
        if text in self._columns:
            return np.array([self._columns[text]])
        found = [term for term in self.terms if term.is_called(text)]
        found = found or [term for term in self.terms if term.variables == {text}]
        return np.concatenate([term.columns for term in found]) if found else None

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names[:])}

    def select(self, wanted: Any) -> Array:
        """The columns of one name or of several, in the order asked for."""
        names = [wanted] if isinstance(wanted, str) or not np.iterable(wanted) else list(wanted)
        if not names:
            raise ValueError("terms must name at least one term.")
        columns: list[int] = []
        for name in names:
            if (found := self.find(name)) is None:
                known = listing(repr(term.name) for term in self.terms)
                raise ValueError(f"{name!r} is not a term of this model, which has {known}.")
            columns += found.tolist()
        return np.array(list(dict.fromkeys(columns)), np.intp)
