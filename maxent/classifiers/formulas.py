"""Fit classifiers through formulas."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from maxent.chunks import as_source
from maxent.classifiers.choice import ConditionalLogit
from maxent.classifiers.linear_model import LinearModel
from maxent.classifiers.logistic import LogisticRegression
from maxent.classifiers.probit import ProbitRegression
from maxent.classifiers.samples import (
    Sample,
    complete_rows,
    laid_out,
    names_a_column,
    names_in,
    paired,
    require_in_memory,
    weighed_levels,
)
from maxent.data import frames
from maxent.data.columns import Categories, missing_error, missing_rows, read_categories
from maxent.data.layout import Table, levels_of
from maxent.data.parts import read_table
from maxent.data.series import is_a
from maxent.data.sources import Source
from maxent.linalg import InMemory, in_memory
from maxent.progress import Watch

Model = TypeVar("Model", bound=LinearModel)


def logit(
    formula: str, data: Any, *, weights: Any = None, offset: Any = None, **params: Any
) -> LogisticRegression:
    """Fit a logistic regression, of two or more classes, through a formula.

    Parameters
    ----------
    formula : str
        In formulaic's language, such as "low ~ age + race". It is evaluated as Python code, so it
        must not come from an untrusted source. "cases + controls ~ dose" and
        "cbind(cases, n - cases) ~ dose" fit grouped counts, in which the first column is the
        event, class 1, and the second is class 0.
    data : pandas, polars, pyarrow or Dask frame
    weights, offset : column name or array, optional
        An offset that is named is read from new frames too.
    **params
        Passed to `LogisticRegression`.
    """
    model = LogisticRegression(**params)
    with Watch():
        model._fit_sample(*_sample(model, formula, data, weights, offset, params))
    return _remember(model, formula, data, weights, offset)


def probit(
    formula: str, data: Any, *, weights: Any = None, offset: Any = None, **params: Any
) -> ProbitRegression:
    """Fit a probit regression through a formula. The arguments are those of `logit`."""
    model = ProbitRegression(**params)
    with Watch():
        model._fit_sample(*_sample(model, formula, data, weights, offset, params))
    return _remember(model, formula, data, weights, offset)


def conditional_logit(
    formula: str, data: Any, *, group: Any, weights: Any = None, **params: Any
) -> ConditionalLogit:
    """Fit McFadden's choice model, in which one row of each group is chosen.

    Parameters
    ----------
    formula : str
        Such as "chosen ~ price + mode". The outcome is 0 or 1. The model has no intercept.
    data : pandas, polars or pyarrow frame
        A row for each alternative. Groups may differ in size, and their rows may be in any order.
    group : column name or array
    weights : column name or array, optional
        The same on all the rows of a group.
    **params
        `l2`, `l1`, `prior_mean`, `bounds`, `standardize`, `solver`, `tol`, `max_iter`, `n_jobs`
        and `unseen`, as in `LogisticRegression`.
        `missing="drop"` leaves out every group in which a value is missing.
    """
    model = ConditionalLogit(**params)
    require_in_memory(data)
    source = Source(data)
    parsed = read_formula(formula, source, group, weights)
    model._formula_terms = _labels(parsed)
    sample = from_formula(
        parsed,
        source,
        _caller(2),
        model.missing,
        group=frames.column(data, group) if _is_name(group, data) else group,
        weights=weights,
    )
    return model._fit_sample(sample, group if _is_name(group, data) else None)


def from_formula(
    formula: Any, source: Source, context: Mapping[str, Any], missing: str, **beside: Any
) -> Sample:
    """`beside` may name columns. The outcome joins it as "y", with a value for each term."""
    from maxent.data.formulas.evaluator import Training, encode

    data = source.data
    named = {key: value for key, value in beside.items() if _is_name(value, data)}
    given = {k: None if v is None else InMemory(v) for k, v in beside.items() if k not in named}
    if not (given_rows := len(data)):
        raise ValueError("The frame has no rows.")
    needed = [*formula.required, *named.values()]
    rows = complete_rows(source, needed, given, missing)
    data = rows.frame.local
    columns = in_memory(rows.columns) | frames.columns(data, formula.filled)
    rows.beside.update({key: InMemory(columns[name]) for key, name in named.items()})
    training = Training(data, columns, context, given_rows)
    is_alone = len(formula.outcomes) == 1
    outcomes = [training.outcome(outcome, is_alone) for outcome in formula.outcomes]
    rows.beside["y"] = InMemory(outcomes)

    def weighed(table: Table) -> Table:
        return in_memory(weighed_levels(rows, InMemory(table), levels_of(table))[0])

    encoder, table = encode(formula, training, weighed)
    sample = laid_out(source, rows, encoder, InMemory(table))
    return replace(sample, outcome=" + ".join(map(str, formula.outcomes)))


def _outcome_labels(frame: Any, name: Any) -> Any:
    if masks := missing_rows(frame, [name]):
        raise missing_error(masks)
    return frame[name]


def _from_columns(formula: Any, source: Source, missing: str, **beside: Any) -> Sample:
    """For rows that are not in memory, where no code can see a whole column."""
    if (outcome := formula.lone_outcome) is None:
        raise ValueError("On a Dask frame, the outcome of a formula must be one column of labels.")
    readers = formula.readers | {outcome: read_categories}
    source = source.reading([*readers, *names_in(beside)])
    rows = complete_rows(source, list(readers), paired(source, beside), missing)
    if not len(rows.frame):
        raise ValueError("The frame has no rows.")
    rows.beside["y"] = rows.frame.map(_outcome_labels, outcome)
    tables, found = read_table(rows.frame, rows.columns, readers, source.schema)
    if not formula.variables:
        raise ValueError("A model on a Dask frame needs at least one column.")
    tables, levels = weighed_levels(rows, tables, {name: found[name] for name in formula.variables})
    if (layout := formula.layout(levels)) is None:
        raise ValueError(
            "On a Dask frame, a formula's terms must be columns, C(column) and their products. "
            "Add a transformed column to the frame first."
        )
    sample = laid_out(source, rows, layout, tables)
    return replace(sample, outcome=str(formula.outcomes[0]), outcome_levels=found[outcome])


def read_formula(text: Any, source: Source, *beside: Any) -> Any:
    from maxent.data.formulas.syntax import parse

    if not (isinstance(text, str) and source.is_frame):
        raise TypeError("Give a formula such as 'y ~ a + b', and then a frame.")
    data = source.schema
    names = data.column_names if is_a(data, "pyarrow", "Table") else data.columns
    reserved = [b for b in beside if _is_name(b, data)]
    columns = tuple(names)
    return parse(text, columns, (*reserved, *filter(frames.is_stored_index, columns)))


def _labels(formula: Any) -> list[tuple[str, ...]]:
    return [tuple(factor.label for factor in term) for term in formula.terms]


def _is_name(value: Any, data: Any) -> bool:
    """An integer is a name if the frame has such a column, and otherwise a number."""
    return isinstance(value, str) or (names_a_column(value) and frames.has_column(data, value))


def _caller(depth: int) -> Mapping[str, Any]:
    """The names that a formula may use beside the frame's columns."""
    frame = sys._getframe(depth)
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def _sample(
    model: LinearModel,
    text: str,
    data: Any,
    weights: Any,
    offset: Any,
    params: dict[str, Any],
) -> tuple[Sample, Any]:
    source = as_source(data)
    formula = read_formula(text, source, weights, offset)
    if params.get("fit_intercept", formula.has_intercept) != formula.has_intercept:
        raise ValueError("The formula decides on the intercept: write '- 1' to leave it out.")
    model.fit_intercept = formula.has_intercept
    model._formula_terms = _labels(formula)
    given = {"sample_weight": weights, "offset": offset}
    if not source.is_in_memory:
        return _from_columns(formula, source, model.missing, **given), None
    sample = from_formula(formula, source, _caller(3), model.missing, **given)
    beside = dict(sample.beside)
    outcomes = beside.pop("y").local
    if len(outcomes) == 1:
        return replace(sample, beside=beside | {"y": InMemory(outcomes[0])}), None
    if any(isinstance(column, Categories) for column in outcomes):
        raise ValueError(f"The outcomes {sample.outcome} must all be counts.")
    classes = [1, 0] if len(outcomes) == 2 else [str(term) for term in formula.outcomes]
    counts = InMemory(np.column_stack(outcomes))
    return replace(sample, beside=beside | {"counts": counts}), classes


def _remember(model: Model, formula: str, data: Any, weights: Any, offset: Any) -> Model:
    model._formula = formula
    model._weights_column = weights if _is_name(weights, data) else None
    model._offset_column = offset if _is_name(offset, data) else None
    return model
