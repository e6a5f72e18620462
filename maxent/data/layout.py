"""How a frame's columns become the columns of a matrix."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from maxent.data import frames
from maxent.data.columns import (
    Categories,
    Column,
    missing_error,
    missing_in,
    read_categories,
    read_column,
)
from maxent.linalg import Array, Codes, Dense, Matrix, Stack, is_lazy
from maxent.linalg.lazy import LazyMatrix, in_chunks
from maxent.linalg.views import SMALL_ENTRIES

MOST_COLUMNS = 10_000_000

Table = dict[Hashable, Column]
Levels = Mapping[Hashable, tuple[Any, ...] | None]
"""The levels of each categorical variable, and None for each numeric one."""


def levels_of(table: Table) -> Levels:
    return {n: c.levels if isinstance(c, Categories) else None for n, c in table.items()}


def read_again(frame: Any, levels: Levels, unseen: str) -> Table:
    """Read new rows as the training rows were read."""
    if not frames.is_frame(frame):
        raise TypeError(
            f"This model was fitted on a frame, so it needs one, not {type(frame).__name__}."
        )
    columns = frames.columns(frame, levels)
    if masks := missing_in(columns):
        raise missing_error(masks)
    table: Table = {}
    for name, known in levels.items():
        series = columns[name]
        if known is not None:
            table[name] = read_categories(series, name).recode(known, name, unseen)
        elif isinstance(column := read_column(series, name), Categories):
            raise ValueError(
                f"Column {name!r} held numbers in the fit, but now holds {column.levels[0]!r}."
            )
        else:
            table[name] = column
    return table


class Factor(NamedTuple):
    variable: Hashable
    label: str
    is_reduced: bool = False
    """Whether a categorical variable's first level has no column."""


@dataclass(frozen=True)
class Layout:
    """Terms that are products of columns. It holds data only, so it can be stored."""

    levels: Levels
    terms: Sequence[Sequence[Factor]]

    @classmethod
    def of_columns(cls, levels: Levels, has_intercept: bool) -> "Layout":
        """A term for each column. With no intercept, the first categorical keeps every level."""
        terms, is_spanned = [], has_intercept
        for name, known in levels.items():
            terms.append([Factor(name, str(name), known is not None and is_spanned)])
            is_spanned |= known is not None
        return cls(levels, terms)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the matrix is just the columns, so that an array can stand for the frame."""
        variables = [[factor.variable for factor in term] for term in self.terms]
        return not any(self.levels.values()) and variables == [[name] for name in self.levels]

    def _labels(self, factor: Factor) -> list[str]:
        known, mark = self.levels[factor.variable], "T." * factor.is_reduced
        if known is None:
            return [factor.label]
        return [f"{factor.label}[{mark}{level}]" for level in known[factor.is_reduced :]]

    @cached_property
    def names(self) -> list[str]:
        """As formulaic spells and orders them: the first factor of a term varies fastest."""
        labels = [[self._labels(factor) for factor in term] for term in self.terms]
        if (
            width := sum(np.prod([len(f) for f in term], dtype=float) for term in labels)
        ) > MOST_COLUMNS:
            raise ValueError(f"The terms make {width:,.0f} columns; the limit is {MOST_COLUMNS:,}.")
        return [":".join(parts[::-1]) for term in labels for parts in product(*term[::-1])]

    def _lazy_matrix(self, table: Table) -> Matrix:
        parts = in_chunks(lambda own: self.matrix(own, len(next(iter(own.values())))), table)
        numeric = sum(not any(self.levels[f.variable] for f in term) for term in self.terms)
        width = len(self.names)
        return LazyMatrix(parts, width, len(self.terms), is_sparse=2 * numeric < width)

    def matrix(self, table: Table, rows: int) -> Matrix:
        if is_lazy(next(iter(table.values()), None)):
            return self._lazy_matrix(table)
        terms = [_term(term, table) for term in self.terms]
        if rows * len(self.names) <= SMALL_ENTRIES:
            columns = [t.dense().T if isinstance(t, Codes) else t[None] for t in terms]
            return Dense(np.concatenate([np.empty((0, rows)), *columns]).T)
        parts: list[Any] = []
        for are_codes, group in groupby(terms, lambda term: isinstance(term, Codes)):
            run = list(group)
            parts += run if are_codes else [Dense(np.array(run, float).T)]
        parts = [part for part in parts if part.shape[1]] or [Dense(np.empty((rows, 0)))]
        return parts[0] if len(parts) == 1 else Stack(parts)


def _term(factors: Sequence[Factor], table: Table) -> Any:
    """One numeric column, or codes for the cells of the categorical factors."""
    values: Any = None
    categorical = []
    for factor in factors:
        column = table[factor.variable]
        if isinstance(column, Categories):
            categorical.append((column.codes, len(column.levels), int(factor.is_reduced)))
        else:
            values = column if values is None else np.multiply(values, column, dtype=float)
    if not categorical:
        return values
    values = 1.0 if values is None else values.astype(float, copy=False)
    if len(categorical) == 1:
        codes, levels, first = categorical[0]
        return Codes(codes, levels - first, first, values)
    cells: Array = np.ones(len(categorical[0][0]), np.intp)
    is_held, width = np.ones(len(cells), bool), 1
    for codes, levels, first in categorical:
        cells += (codes.astype(np.intp) - first) * width
        is_held &= codes >= first
        width *= levels - first
    return Codes(cells * is_held, width, 1, values)
