"""Formulas, parsed by formulaic.

Products of plain columns become a `Layout`, which keeps categories as codes. A formula that holds
Python code is evaluated by formulaic.
"""

import re
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError

from maxent.data.columns import Categories, read_categories, read_column
from maxent.data.layout import Factor, Layout, Levels, Table, levels_of
from maxent.linalg import Matrix, wrap

_CATEGORICAL = re.compile(r"C\(\s*`?([^`(),]+?)`?\s*\)")
_DENSE_LEVELS = 30


def _bad(text: str, error: Exception) -> ValueError:
    return ValueError(f"Cannot use the formula {text!r}: {error}")


@dataclass(frozen=True)
class Formula:
    text: str
    columns: tuple[Hashable, ...]
    outcomes: Any
    terms: Any

    def _plain(self, factor: Any) -> tuple[str, bool] | None:
        """The column that a factor names, and whether it is wrapped in C()."""
        if factor.expr in self.columns:
            return factor.expr, False
        wrapped = _CATEGORICAL.fullmatch(factor.expr)
        return (wrapped[1], True) if wrapped and wrapped[1] in self.columns else None

    @cached_property
    def has_intercept(self) -> bool:
        return any(str(term) == "1" for term in self.terms)

    @cached_property
    def _factors(self) -> dict[str, tuple[str, bool] | None]:
        return {
            f.expr: self._plain(f) for term in self.terms if str(term) != "1" for f in term.factors
        }

    def names_in(self, terms: Any) -> list[str]:
        """Every name that these terms could look up, in order of appearance."""
        names: dict[str, None] = {}
        for factor in (factor for term in terms for factor in term.factors):
            if factor.eval_method.value == "lookup":
                names[factor.expr] = None
            else:
                quoted = re.findall(r"`([^`]+)`|Q\(['\"](.+?)['\"]\)", factor.expr)
                bare = re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"|\.\w+|\w+\s*=(?!=)", " ", factor.expr)
                names |= dict.fromkeys(
                    [a or b for a, b in quoted] + re.findall(r"\b[^\W\d]\w*\b(?!\s*\()", bare)
                )
        return list(names)

    @cached_property
    def variables(self) -> list[str]:
        """The columns that the right side reads."""
        return self.columns_in(self.terms)

    def columns_in(self, terms: Any) -> list[str]:
        looked_up = {
            f.expr for term in terms for f in term.factors if f.eval_method.value == "lookup"
        }
        return [name for name in self.names_in(terms) if name in self.columns or name in looked_up]

    @cached_property
    def categorical(self) -> set[str]:
        """The columns that are only ever used inside C()."""
        plain = [found for found in self._factors.values() if found]
        others = {name for name, is_wrapped in plain if not is_wrapped}
        others |= set(
            self.names_in(
                t
                for t in self.terms
                if any(self._factors.get(f.expr, 0) is None for f in t.factors)
            )
        )
        return {name for name, is_wrapped in plain if is_wrapped} - others

    @property
    def readers(self) -> dict[Hashable, Any]:
        """How to read each column of the right side."""
        return {
            n: read_categories if n in self.categorical else read_column for n in self.variables
        }

    @cached_property
    def lone_outcome(self) -> str | None:
        """The left side, if it is one column as it stands."""
        names = self.columns_in(self.outcomes)
        if len(self.outcomes) != 1 or len(names) != 1:
            return None
        return (
            names[0] if str(self.outcomes[0]).strip("`") in (names[0], f"C({names[0]})") else None
        )

    def layout(self, levels: Levels) -> Layout | None:
        """The terms, if they are all products of plain columns."""
        plain = self._factors.values()
        if not all(found and (levels[found[0]] is not None or not found[1]) for found in plain):
            return None
        kinds = tuple((name, known is not None) for name, known in levels.items())
        return Layout(levels, _structure(self, kinds))

    def encoder(self, table: Table, rows: int, context: Mapping[str, Any]) -> "Layout | Evaluator":
        levels = levels_of(table)
        return self.layout(levels) or Evaluator(
            self, levels, self._borrowed(self.terms, context, rows), table, rows
        )

    def _borrowed(self, terms: Any, context: Mapping[str, Any], rows: int) -> dict[str, Any]:
        """The caller's functions and constants that the terms use."""
        names = {*self.names_in(terms), *self._callees} - {*self.columns, "np"}
        borrowed = {name: context[name] for name in names if name in context}
        for name, value in borrowed.items():
            if getattr(value, "shape", ())[:1] == (rows,) or (
                isinstance(value, list) and len(value) == rows
            ):
                raise ValueError(
                    f"The formula takes a value for each row from {name!r}, outside the frame, "
                    "where new rows could not be matched to it. Make it a column."
                )
        return borrowed

    @property
    def _callees(self) -> list[str]:
        return re.findall(r"([^\W\d]\w*)\s*\(", self.text)

    def evaluate_outcomes(self, table: Table, rows: int, context: Mapping[str, Any]) -> list[Any]:
        """The value of each term of the left side."""
        values = []
        for term in self.outcomes:
            if len(term.factors) == 1 and (found := self._plain(term.factors[0])):
                values.append(table[found[0]])
                continue
            matrix = _evaluate(
                self.text,
                formulaic.ModelSpec(formula=[term], output="numpy", na_action="ignore"),
                table,
                rows,
                self._borrowed([term], context, rows),
            )
            if matrix.shape[1] != 1:
                raise ValueError(
                    f"The outcome {str(term)!r} must be a column, or give one number a row."
                )
            values.append(np.asarray(matrix)[:, 0])
        return values

    def __hash__(self) -> int:
        return hash((self.text, self.columns))


@lru_cache(256)
def parse(text: str, columns: tuple[Hashable, ...], reserved: tuple[str, ...]) -> Formula:
    """`reserved` columns, such as the weights, are left out of a "." in the formula."""
    available = [name for name in columns if isinstance(name, str) and name not in reserved]
    try:
        parsed = formulaic.Formula(text, _context={"__formulaic_variables_available__": available})
    except (FormulaicError, SyntaxError) as error:
        raise _bad(text, error) from error
    sides: list[Any] = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, formulaic.SimpleFormula) for side in sides) or not len(sides[0]):
        raise ValueError(f"A formula has the form 'outcome ~ terms', not {text!r}.")
    return Formula(text, columns, *sides)


@lru_cache(256)
def _structure(formula: Formula, kinds: tuple[tuple[Hashable, bool], ...]) -> list[list[Factor]]:
    """Which factors lose their first level. That depends on the terms alone, not on the data."""
    is_categorical = dict(kinds)

    def factor(expr: str, is_reduced: bool) -> Factor:
        variable = (formula._factors[expr] or ("",))[0]
        return Factor(variable, expr, is_reduced and is_categorical[variable])

    terms = [
        [factor(f.expr, True) for f in term.factors] for term in formula.terms if str(term) != "1"
    ]
    present: set[frozenset[Factor]] = {frozenset(term) for term in terms} | (
        {frozenset()} if formula.has_intercept else set()
    )
    # Where every margin of a term is in the model, all its factors are reduced.
    if all(frozenset(term) - {f} in present for term in terms for f in term if f.is_reduced):
        return terms
    sample = {
        name: Categories(np.arange(2), ("a", "b")) if kind else np.arange(2.0)
        for name, kind in kinds
    }
    spec = _evaluate(
        formula.text, formulaic.ModelSpec(formula=formula.terms, output="numpy"), sample, 2, {}
    ).model_spec
    scoped = (scoped for term in spec.structure for scoped in term.scoped_terms if scoped.factors)
    return [[factor(f.factor.expr, f.reduced) for f in term.factors] for term in scoped]


def _inside_c(text: str) -> set[str]:
    return set(re.findall(r"C\(\s*`?([^`(),]+?)`?\s*[,)]", text))


def _evaluate(text: str, spec: Any, table: Table, rows: int, context: Mapping[str, Any]) -> Any:
    frame = pd.DataFrame(
        {
            name: pd.Categorical.from_codes(c.codes, list(c.levels))
            if isinstance(c, Categories)
            else c
            for name, c in table.items()
        },
        pd.RangeIndex(rows),
    )
    # Powers of integers would overflow. Inside C() they must keep their spelling.
    spelled = _inside_c(text)
    frame = frame.astype(
        {n: float for n, t in frame.dtypes.items() if t.kind in "iu" and n not in spelled}
    )
    try:
        with (
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="error", category=DataMismatchWarning),
        ):
            return spec.get_model_matrix(frame, context=dict(context))
    except (FormulaicError, DataMismatchWarning) as error:
        raise _bad(text, error) from error


class Evaluator:
    """A formula that holds Python code, with what its transforms learned from the training rows."""

    def __init__(
        self, formula: Formula, levels: Levels, context: dict[str, Any], table: Table, rows: int
    ) -> None:
        self.levels, self._text, self._context = levels, formula.text, context
        self.spelled = _inside_c(formula.text)
        """The variables whose values are levels, even if they are numbers."""
        is_wide = (
            "C(" in formula.text
            or sum(len(known or ()) for known in levels.values()) > _DENSE_LEVELS
        )
        # Left alone, formulaic would drop the rows where a transform is undefined.
        spec = formulaic.ModelSpec(
            formula=formula.terms, output="sparse" if is_wide else "numpy", na_action="ignore"
        )
        self._spec = _evaluate(self._text, spec, table, rows, context).model_spec
        self._first = int(formula.has_intercept)
        self.names = list(self._spec.column_names[self._first :])

    def matrix(self, table: Table, rows: int) -> Matrix:
        values = _evaluate(self._text, self._spec, table, rows, self._context).__wrapped__[
            :, self._first :
        ]
        return wrap(values.astype(float, copy=False))
