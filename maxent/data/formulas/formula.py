"""A parsed formula, and the structure that gives its terms full rank."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import formulaic
import pandas as pd

from maxent.data.columns import read_categories, read_column
from maxent.data.formulas.expression import Expression
from maxent.data.layout import Factor, Layout, Levels

Term: TypeAlias = tuple[Expression, ...]
Structure: TypeAlias = list[list[tuple[Expression, bool]]]
"""Terms whose factors say whether they are reduced by one column."""
Kind = Literal["number", "boolean", "category"]


def columns_of(factors: Iterable[Expression]) -> list[Hashable]:
    return list(dict.fromkeys(name for factor in factors for name in factor.columns))


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    outcomes: tuple[Expression, ...]
    terms: tuple[Term, ...]
    """All but the intercept."""
    has_intercept: bool
    nestings: dict[str, tuple[Term, Term]]
    """The factors of a and of b in each a/b, by its text in parentheses."""
    _structures: dict[tuple[bool, ...], Structure] = field(default_factory=dict)

    @cached_property
    def factors(self) -> list[Expression]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @cached_property
    def variables(self) -> list[Hashable]:
        """The columns that the right side reads."""
        return columns_of(self.factors)

    @cached_property
    def required(self) -> list[Hashable]:
        """The columns of both sides that must have no missing values."""
        factors = [*self.outcomes, *self.factors]
        names = (name for f in factors for name in f.columns if name not in f.fills)
        return list(dict.fromkeys(names))

    @cached_property
    def filled(self) -> list[Hashable]:
        """The other columns, whose missing values the formula's code deals with."""
        required = set(self.required)
        return [n for n in columns_of([*self.outcomes, *self.factors]) if n not in required]

    @cached_property
    def is_plain(self) -> bool:
        """Whether each variable is used in one way: as it stands, or as C(variable)."""
        is_once = len(self.factors) == len(self.variables)
        return is_once and all(factor.is_plain for factor in self.factors)

    @cached_property
    def readers(self) -> dict[Hashable, Any]:
        """How to read each column of the right side, for `layout`."""
        bare = set(columns_of(f for f in self.factors if f.source is None or not f.is_plain))
        return {name: read_column if name in bare else read_categories for name in self.variables}

    @cached_property
    def lone_outcome(self) -> Hashable | None:
        """The left side, if it is one column as it stands."""
        first, *others = self.outcomes
        return first.columns[0] if first.is_plain and not others else None

    @cached_property
    def fillable(self) -> dict[Hashable, Any]:
        """How to read each column of the right side whose gaps no code deals with."""
        outcomes = set(columns_of(self.outcomes))
        bare = set(columns_of(f for f in self.factors if not f.codes_a_column))
        return {
            name: read_column if name in bare else read_categories
            for name in self.required
            if name not in outcomes
        }

    def with_columns(self, names: Iterable[Hashable]) -> "Formula":
        """With a last term for each of these columns."""
        added = tuple((Expression(str(name), (name,)),) for name in names)
        return replace(self, terms=self.terms + added, _structures={}) if added else self

    def without_intercept(self) -> "Formula":
        return replace(self, has_intercept=False, _structures={})

    @property
    def labels(self) -> list[tuple[str, ...]]:
        """The factors of each term, as they are spelled."""
        return [tuple(factor.label for factor in term) for term in self.terms]

    def layout(self, levels: Levels) -> Layout | None:
        """The terms, if they are all products of plain columns."""
        for factor in self.factors:
            if not factor.is_plain or (factor.source and levels[factor.columns[0]] is None):
                return None
        structure = self.structure(lambda factor: levels[factor.columns[0]] is not None)
        terms = [
            [Factor(factor.columns[0], factor.label, is_reduced) for factor, is_reduced in term]
            for term in structure
        ]
        return Layout(levels, terms)

    def structure(self, spans_intercept: Callable[[Expression], bool]) -> Structure:
        """Which factors lose a column. That depends on their kinds alone, not on the data."""
        kinds = tuple(map(spans_intercept, self.factors))
        if kinds not in self._structures:
            spanning = {factor for factor, spans in zip(self.factors, kinds, strict=True) if spans}
            self._structures[kinds] = self._reduced(spanning)
        return self._structures[kinds]

    def check_nestings(self, kind_of: Callable[[Expression], Kind]) -> None:
        """a/b nests b in the levels of a, which numbers and booleans do not get."""
        for text, (outer, inner) in self.nestings.items():
            kinds = {factor: kind_of(factor) for factor in outer + inner if factor in self.factors}
            if all(kinds.get(factor) == "number" for factor in outer + inner):
                remedy = f"For the ratio, write I{text}."
            elif flags := [factor for factor in outer if kinds.get(factor) == "boolean"]:
                remedy = f"That leaves out the rows where {flags[0]} is false. Write C({flags[0]})."
            else:
                continue
            raise ValueError(
                f"Cannot use the formula {self.text!r}: outside I(), a/b means a + a:b. {remedy}"
            )

    def _reduced(self, spanning: set[Expression]) -> Structure:
        present = {frozenset(term) for term in self.terms}
        if self.has_intercept:
            present.add(frozenset())
        margins = (frozenset(term) - {f} for term in self.terms for f in term if f in spanning)
        # Where every margin of a term is in the model, all its factors are reduced.
        if all(margin in present for margin in margins):
            return [[(factor, factor in spanning) for factor in term] for term in self.terms]
        return self._reduced_by_formulaic(spanning)

    def _reduced_by_formulaic(self, spanning: set[Expression]) -> Structure:
        names = {factor: f"f{position}" for position, factor in enumerate(self.factors)}
        factors = {name: factor for factor, name in names.items()}
        two_rows = {
            name: pd.Categorical(["a", "b"]) if factor in spanning else [0.0, 1.0]
            for factor, name in names.items()
        }
        terms = [":".join(names[factor] for factor in term) for term in self.terms]
        spec = formulaic.ModelSpec(formula=["1"] * self.has_intercept + terms, output="numpy")
        fitted: Any = spec.get_model_matrix(pd.DataFrame(two_rows), context={}).model_spec
        return [
            [(factors[own.factor.expr], own.reduced) for own in scoped.factors]
            for term in fitted.structure
            for scoped in term.scoped_terms
            if scoped.factors
        ]
