"""How a frame's columns become the columns of a matrix."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, chain, groupby, pairwise, product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.columns import (
    Categories,
    Column,
    missing_error,
    missing_in,
    read_categories,
    read_numbers,
)
from maxent.data.gaps import NEW_GAP_REMEDY, Gaps, take_filled
from maxent.linalg import Array, Codes, Dense, Matrix, Stack, wrap
from maxent.linalg.views import SMALL_ENTRIES

MOST_COLUMNS = 10_000_000

Table = dict[Hashable, Column]
Levels = Mapping[Hashable, tuple[Any, ...] | None]
"""The levels of each categorical variable, and None for each numeric one."""


def levels_of(table: Table) -> Levels:
    return {n: c.levels if isinstance(c, Categories) else None for n, c in table.items()}


def as_categories(column: Any) -> Categories | None:
    """A boolean as the levels False and True, and None for any other number."""
    if isinstance(column, np.ndarray) and column.dtype == bool and column.ndim == 1:
        return Categories(column.view(np.int8), (False, True))
    return column if isinstance(column, Categories) else None


def require_frame(frame: Any) -> None:
    if not frames.is_frame(frame):
        raise TypeError(
            f"This model was fitted on a frame, so it needs one, not {type(frame).__name__}."
        )


def read_as(series: Any, name: Hashable, levels: tuple[Any, ...] | None, unseen: str) -> Column:
    """A column under these levels or, if there are none, as numbers."""
    if levels is not None:
        return read_categories(series, name).recode(levels, name, unseen)
    return read_numbers(series, name)


class Basis(NamedTuple):
    """The columns of a factor that is neither one number nor dummies in the levels' order."""

    names: tuple[str, ...]
    coding: Any = None
    """For categories, a sparse matrix with a row for each level. None for a block of numbers."""
    is_dummies: bool = False
    """Whether the columns are dummies in another order, and perhaps some that no row has."""


class Factor(NamedTuple):
    variable: Hashable
    label: str
    is_reduced: bool = False
    """Whether a categorical variable's first level, or a block's first column, is left out."""
    basis: Basis | None = None

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """Those of the frame that it reads: several, if the variable is a formula's code."""
        return getattr(self.variable, "columns", (self.variable,))


@dataclass(frozen=True)
class Layout:
    """Terms that are products of columns. It holds data only."""

    levels: Levels
    terms: Sequence[Sequence[Factor]]
    gaps: Gaps | None = None
    is_reordered: bool = False
    """Whether a formula put the frame's columns in another order, which an array could not show."""

    @classmethod
    def of_columns(cls, levels: Levels, has_intercept: bool) -> "Layout":
        """A term for each column. With no intercept, the first categorical keeps every level."""
        terms, is_spanned = [], has_intercept
        for name, known in levels.items():
            terms.append([Factor(name, str(name), known is not None and is_spanned)])
            is_spanned |= known is not None
        return cls(levels, terms)

    @property
    def required(self) -> set[Hashable]:
        """The columns that must have no missing values."""
        return set(self.levels)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether the matrix is just the columns, so that an array can stand for the frame."""
        variables = [[factor.variable for factor in term] for term in self.terms]
        is_plain = self.gaps is None and not any(self.levels.values())
        return is_plain and variables == [[name] for name in self.levels]

    def _labels(self, factor: Factor) -> list[str]:
        if factor.basis is not None:
            return list(factor.basis.names)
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

    @cached_property
    def spans(self) -> list[range]:
        """The columns of each term."""
        widths = [math.prod(len(self._labels(factor)) for factor in term) for term in self.terms]
        return [range(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    @property
    def empty_terms(self) -> list[str]:
        """Those with no column, as a category of one level has none beside an intercept."""
        terms = (term for term, span in zip(self.terms, self.spans, strict=True) if not span)
        return [":".join(factor.label for factor in term) for term in terms]

    @cached_property
    def _places(self) -> dict[Hashable, list[tuple[int, range]]]:
        """The terms that each variable is in, and their columns."""
        places: dict[Hashable, list[tuple[int, range]]] = {name: [] for name in self.levels}
        for position, term in enumerate(self.terms):
            for variable in {factor.variable for factor in term}:
                places[variable].append((position, self.spans[position]))
        return places

    def part(self, variables: Iterable[Hashable]) -> tuple["Layout", Array]:
        """The terms that have any of these variables, and the positions of their columns."""
        places = dict(place for variable in variables for place in self._places[variable])
        terms = [self.terms[position] for position in places]
        levels = {f.variable: self.levels[f.variable] for term in terms for f in term}
        return Layout(levels, terms), np.fromiter(chain(*places.values()), np.intp)

    def filling(self, gaps: Gaps) -> "Layout":
        return replace(self, gaps=gaps)

    def read(self, frame: Any, unseen: str) -> Table:
        """Read new rows as the training rows were read."""
        require_frame(frame)
        columns = take_filled(frame, self.levels, self.gaps)
        if masks := missing_in(columns):
            raise missing_error(masks, NEW_GAP_REMEDY)
        return {n: read_as(columns[n], n, known, unseen) for n, known in self.levels.items()}

    def categories(self, table: Table) -> dict[Hashable, Categories]:
        """The categorical variables and the booleans."""
        found = {name: as_categories(own) for name, own in table.items()}
        return {name: own for name, own in found.items() if own is not None}

    def matrix(self, table: Table, rows: int) -> Matrix:
        terms = [_term(term, table) for term in self.terms]
        if rows * len(self.names) <= SMALL_ENTRIES:
            return Dense(np.concatenate([np.empty((0, rows)), *map(_by_column, terms)]).T)
        parts: list[Any] = []
        for are_dense, group in groupby(terms, lambda term: isinstance(term, np.ndarray)):
            run = list(group)
            parts += [Dense(np.vstack(run, dtype=float).T)] if are_dense else map(wrap, run)
        parts = [part for part in parts if part.shape[1]] or [Dense(np.empty((rows, 0)))]
        return parts[0] if len(parts) == 1 else Stack(parts)


def _by_column(term: Any) -> Array:
    """A term as an array of shape (columns, rows)."""
    if isinstance(term, np.ndarray):
        return np.atleast_2d(term)
    return (term.dense() if isinstance(term, Codes) else term.toarray()).T


def _term(factors: Sequence[Factor], table: Table) -> Any:
    """An array with a row for each column, `Codes`, or a sparse matrix."""
    if not any(factor.basis for factor in factors):
        return _simple_term(factors, table)
    blocks = [_block(factor, table) for factor in factors]
    if all(isinstance(block, np.ndarray) for block in blocks):
        return reduce(lambda fast, slow: np.concatenate(slow[:, None] * fast), blocks)
    stored = (sparse.csr_array(b.T if isinstance(b, np.ndarray) else b) for b in blocks)
    return reduce(_rowwise_product, stored)


def _block(factor: Factor, table: Table) -> Any:
    column = table[factor.variable]
    if not isinstance(column, Categories):
        return np.atleast_2d(column.T)[factor.is_reduced :].astype(float, copy=False)
    if factor.basis is None:
        return _simple_term([factor], table).stored()
    return factor.basis.coding[column.codes]


def _rowwise_product(fast: Any, slow: Any) -> Any:
    """Each row's Kronecker product of two CSR matrices."""
    rows = fast.shape[0]
    # A copy of fast's row for each entry of slow's.
    copies = fast[np.repeat(np.arange(rows), np.diff(slow.indptr))]
    lengths = np.diff(copies.indptr)
    values = copies.data * np.repeat(slow.data, lengths)
    columns = copies.indices + np.repeat(slow.indices.astype(np.intp) * fast.shape[1], lengths)
    shape = rows, fast.shape[1] * slow.shape[1]
    return sparse.csr_array((values, columns, copies.indptr[slow.indptr]), shape)


def _simple_term(factors: Sequence[Factor], table: Table) -> Any:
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
