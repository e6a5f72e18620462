"""Fit a formula's factors to the training rows, and turn rows into its matrix."""

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, TreatmentContrasts
from scipy import sparse

from maxent.data.columns import (
    Categories,
    Column,
    is_number,
    missing_error,
    missing_in,
    read_categories,
    read_column,
)
from maxent.data.formulas.expression import Expression
from maxent.data.formulas.formula import Formula, Kind, columns_of
from maxent.data.formulas.inputs import Input, as_series
from maxent.data.formulas.program import Program
from maxent.data.formulas.transform import Transform, Values, take
from maxent.data.formulas.vocabulary import Coding
from maxent.data.gaps import GAP_LEVEL, NEW_GAP_REMEDY, Gaps, take_filled
from maxent.data.layout import (
    Basis,
    Factor,
    Layout,
    Table,
    as_categories,
    levels_of,
    read_as,
    require_frame,
)
from maxent.data.levels import lookalike
from maxent.errors import listing
from maxent.linalg import Array, Matrix


@dataclass
class Training:
    """The rows that a formula is fitted to."""

    frame: Any
    columns: Mapping[Hashable, Any]
    context: Mapping[str, Any]
    """The caller's names."""
    given_rows: int
    """How many rows there were before any were dropped."""
    counted: Array | None = None
    """The rows of positive weight, if some have none. Code reads no others."""
    series: dict[Hashable, pd.Series] = field(default_factory=dict)
    """The columns that code has asked for."""

    def _spread(self, values: Any) -> Any:
        """Values of the counted rows as those of all. The first stands in for the others."""
        if self.counted is None:
            return values
        places = np.zeros(len(self.frame), np.intp)
        places[self.counted] = np.arange(len(self.counted))
        return take([values], places)[0] if isinstance(values, pd.Series) else values[places]

    def _counted(self, columns: list[pd.Series]) -> list[pd.Series]:
        return columns if self.counted is None else take(columns, self.counted)

    def fit(self, factor: Expression) -> tuple[Column, Values | None, Transform | None]:
        """A factor's column, what any code in it gave, and the code if new rows need it too."""
        if factor.is_plain:
            name = factor.columns[0]
            read = read_categories if factor.source else read_column
            return read(self.columns[name], name), None, None
        program = Program(factor, self.context, self.frame, {len(self.frame), self.given_rows})
        if not factor.columns:
            raise ValueError(f"Cannot use the term {factor}: it reads no column of the frame.")
        for name in factor.columns:
            if name not in self.series:
                self.series[name] = self._spread(*self._counted([as_series(self.columns[name])]))
        transform = Transform(factor, program)
        values = transform.fit(self._counted([self.series[name] for name in factor.columns]))
        is_whole = self.counted is None and len(self.frame) == self.given_rows
        if transform.reads_other_rows and not is_whole:
            raise ValueError(
                f"The term {factor} depends on the other rows, and some rows are left out for "
                "missing values or a weight of 0. Compute it as a column of the frame."
            )
        values = replace(values, data=self._spread(values.data))
        if program.only_marks:
            name = factor.columns[0]
            return read_categories(self.columns[name], name), values, None
        column = _column(values, factor)
        if values.is_text:
            read_column(values.data, factor.label)  # refuses numbers and dates that are text
        return column, values, transform

    def outcome(self, factor: Expression, is_alone: bool) -> Column:
        if factor.is_plain and is_alone:
            return read_categories(self.columns[factor.columns[0]], factor.columns[0])
        column, values, _ = self.fit(factor)
        if isinstance(column, Categories):
            coding = values.coding if values and values.coding else Coding()
            return column.recode(_order(column.levels, coding, factor), factor.label)
        if column.ndim > 1:
            raise ValueError(f"The outcome {factor} must be a column, or give one number a row.")
        return column.astype(float) if column.dtype == bool else column


def _column(values: Values, factor: Expression) -> Column:
    if values.coding is None:
        return values.data
    if (gaps := values.data.isna()).any():
        raise ValueError(
            f"The term {factor} has no value in {gaps.sum():,} rows, the first at position "
            f"{gaps.argmax()}. If it makes bins or maps labels, they must cover every row."
        )
    return read_categories(values.data, factor.label)


def _listed(seen: tuple[Any, ...], coding: Coding, factor: Expression) -> list[Any]:
    """The levels that the contrasts are of."""
    if coding.levels is None:
        return list(seen)
    if GAP_LEVEL in seen and GAP_LEVEL not in coding.levels:
        return [*_listed(tuple(own for own in seen if own != GAP_LEVEL), coding, factor), GAP_LEVEL]
    if stray := set(seen).difference(coding.levels):
        raise ValueError(f"The levels of {factor} leave out {listing(map(repr, stray))}.")
    if len(set(coding.levels)) < len(coding.levels):
        raise ValueError(f"The levels of {factor} have a repeat.")
    return list(coding.levels)


def _order(seen: tuple[Any, ...], coding: Coding, factor: Expression) -> tuple[Any, ...]:
    """The levels that occur, in the formula's order, but with its reference first."""
    listed = _listed(seen, coding, factor)
    own = {level: level for level in seen}
    contrasts = coding.contrasts or TreatmentContrasts()
    if not (isinstance(contrasts, TreatmentContrasts) and coding.spans_intercept):
        return tuple(own[level] for level in listed if level in own)
    try:
        reference = contrasts.get_drop_field(listed, reduced_rank=False)
    except ValueError as error:
        raise ValueError(f"Cannot use the term {factor}: {error}") from error
    if reference not in own:
        raise ValueError(
            f"The reference of {factor} is {reference!r}, which no row has. The levels are "
            f"{listing(map(repr, seen))}.{lookalike(reference, seen)}"
        )
    others = [level for level in listed if level in own and level != reference]
    return tuple(own[level] for level in [reference, *others])


def _contrast_basis(
    factor: Expression, seen: tuple[Any, ...], coding: Coding, is_reduced: bool
) -> Basis | None:
    """The columns that formulaic gives these categories, unless they are just dummies in order."""
    listed = _listed(seen, coding, factor)
    contrasts: Contrasts = coding.contrasts or TreatmentContrasts()
    order = _order(seen, coding, factor)
    fields = list(contrasts.get_coding_column_names(listed, reduced_rank=is_reduced))
    is_dummies = isinstance(contrasts, TreatmentContrasts)
    if is_dummies and fields == list(order[is_reduced:]):
        return None
    matrix = sparse.csr_array(contrasts.get_coding_matrix(listed, is_reduced, sparse=True))
    if matrix.shape[0] != len(listed):
        raise ValueError(f"The contrasts of {factor} need a row for each of {len(listed)} levels.")
    position = {level: row for row, level in enumerate(listed)}
    spelling = contrasts.get_factor_format(listed, reduced_rank=is_reduced)
    names = tuple(spelling.format(name=factor.label, field=own) for own in fields)
    return Basis(names, matrix[[position[level] for level in order]], is_dummies)


def _factor(factor: Expression, column: Column, values: Values | None, is_reduced: bool) -> Factor:
    basis = None
    if values is not None and values.coding is not None and isinstance(column, Categories):
        basis = _contrast_basis(factor, column.levels, values.coding, is_reduced)
    elif values is not None and values.fields:
        basis = Basis(tuple(f"{factor}[{own}]" for own in values.fields[is_reduced:]))
    return Factor(factor, factor.label, is_reduced, basis)


def _spans_intercept(column: Column, values: Values | None) -> bool:
    if values is None:
        return isinstance(column, Categories)
    return values.coding.spans_intercept if values.coding else values.spans_intercept


def _kind_of(column: Column) -> Kind:
    if isinstance(column, Categories):
        return "category"
    return "number" if is_number(column) else "boolean"


def encode(
    formula: Formula, training: Training, weigh: Callable[[Table], Table]
) -> tuple["Layout | Evaluator", Table]:
    """What turns rows into the right side's matrix, and the training rows as it takes them.

    `weigh` removes the levels that have no weight.
    """
    if formula.is_plain:
        readers = formula.readers.items()
        table = weigh({name: read(training.columns[name], name) for name, read in readers})
        formula.check_nestings(lambda factor: _kind_of(table[factor.columns[0]]))
        if (layout := formula.layout(levels_of(table))) is not None:
            return layout, table
    fitted = {factor: training.fit(factor) for factor in formula.factors}
    table = weigh({factor: column for factor, (column, _, _) in fitted.items()})
    formula.check_nestings(lambda factor: _kind_of(table[factor]))
    given = {factor: values for factor, (_, values, _) in fitted.items()}
    structure = formula.structure(lambda factor: _spans_intercept(table[factor], given[factor]))
    terms = [[_factor(f, table[f], given[f], reduced) for f, reduced in term] for term in structure]
    for factor, values in given.items():
        if values is not None and values.coding and isinstance(column := table[factor], Categories):
            table[factor] = column.recode(
                _order(column.levels, values.coding, factor), factor.label
            )
    transforms = {factor: code for factor, (_, _, code) in fitted.items() if code is not None}
    if not transforms and (by_column := _by_column(formula, table, terms)) is not None:
        return by_column
    evaluator = Evaluator(formula, Layout(levels_of(table), terms), transforms, training.series)
    return evaluator, table | {name: training.series[name] for name in evaluator.inputs}


def _by_column(
    formula: Formula, table: Table, terms: list[list[Factor]]
) -> tuple[Layout, Table] | None:
    """Factors that only code columns need no evaluator, if each column has one order of levels."""
    columns = {factor.columns[0]: table[factor] for factor in formula.factors}
    levels = levels_of(columns)
    own = levels_of(table)
    if any(own[factor] != levels[factor.columns[0]] for factor in formula.factors):
        return None
    name_of: dict[Hashable, Hashable] = {factor: factor.columns[0] for factor in formula.factors}
    renamed = [[f._replace(variable=name_of[f.variable]) for f in term] for term in terms]
    return Layout(levels, renamed), columns


class Evaluator:
    """A formula that holds Python code, with what the code learned from the training rows.

    Its tables have each factor under its `Expression`, and what the code read under its name.
    """

    gaps: Gaps | None = None

    def __init__(
        self,
        formula: Formula,
        layout: Layout,
        transforms: dict[Expression, Transform],
        series: Mapping[Hashable, pd.Series],
    ) -> None:
        self.layout = layout
        self.names = layout.names
        self.factors = formula.factors
        self.transforms = transforms
        # Code that uses pandas' string methods is taken to deal with spellings itself.
        exact = columns_of(factor for factor in transforms if ".str." not in factor.label)
        coded = columns_of(factor for factor in transforms if ".cat." in factor.label)
        self.inputs = {
            n: Input.of(series[n], n in exact, n in coded) for n in columns_of(transforms)
        }
        self.levels: dict[Hashable, tuple[Any, ...] | None] = dict.fromkeys(formula.variables)
        """Of each column that is categorical as it stands, with any chosen reference first."""
        for factor in sorted(self.factors, key=lambda factor: factor.is_plain):
            if factor not in transforms and self.levels[factor.columns[0]] is None:
                self.levels[factor.columns[0]] = layout.levels[factor]
        self.required = set(formula.required)

    def filling(self, gaps: Gaps) -> "Evaluator":
        filling = copy(self)
        filling.gaps = gaps
        return filling

    def matrix(self, table: Table, rows: int) -> Matrix:
        return self.layout.matrix(table, rows)

    def categories(self, table: Table) -> dict[Hashable, Categories]:
        """The categorical factors, each under its column's name if it only codes a column."""
        return {
            factor.label if factor in self.transforms else factor.columns[0]: own
            for factor in self.factors
            if (own := as_categories(table[factor])) is not None
        }

    def read(self, frame: Any, unseen: str) -> Table:
        """The factors of new rows."""
        require_frame(frame)
        columns = take_filled(frame, self.levels, self.gaps)
        if masks := missing_in({n: own for n, own in columns.items() if n in self.required}):
            raise missing_error(masks, NEW_GAP_REMEDY)
        categories: dict[Hashable, Categories] = {
            name: read_categories(columns[name], name).recode(levels, name, unseen)
            for name, levels in self.levels.items()
            if levels is not None
        }
        series = {
            name: own.read(columns[name], name, categories.get(name), unseen)
            for name, own in self.inputs.items()
        }
        table: Table = {}
        for factor in self.factors:
            name = factor.columns[0]
            if factor in self.transforms:
                table[factor] = own = self.apply(factor, series, unseen)
                is_recoded = len(factor.columns) == 1 and self.inputs[name].is_coded
                if is_recoded and isinstance(own, Categories) and name not in categories:
                    # Such code may choose another reference than the column's first category.
                    codes = np.where(self.inputs[name].unplaced(columns[name]), 0, own.codes)
                    table[factor] = Categories(codes, own.levels)
            elif (levels := self.layout.levels[factor]) is not None:
                table[factor] = categories[name].recode(levels, name)
            else:
                table[factor] = read_as(columns[name], name, None, unseen)
        return table

    def apply(self, factor: Expression, series: Mapping[Hashable, Any], unseen: str) -> Column:
        """A factor that is code, from the columns that it reads."""
        levels = self.layout.levels[factor]
        columns = [series[name] for name in factor.columns]
        column = _column(self.transforms[factor].apply(columns), factor)
        if isinstance(column, Categories) != (levels is not None):
            raise ValueError(f"The term {factor} gives another kind of value than in the fit.")
        if isinstance(column, Categories) and levels is not None:
            return column.recode(levels, factor.label, unseen)
        return column
