"""Training data whose columns a formula makes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.chunks import as_source
from maxent.classifiers.inputs import part_weights
from maxent.classifiers.missing import Complete, complete_rows
from maxent.classifiers.reading import laid_out, names_in, paired, weighed_levels, with_offset
from maxent.classifiers.samples import Sample, names_a_column
from maxent.data import frames
from maxent.data.columns import missing_error, missing_rows, read_categories
from maxent.data.gaps import GAP_LEVEL
from maxent.data.layout import Levels, Table, levels_of
from maxent.data.parts import read_table
from maxent.data.sources import Source, by_name
from maxent.linalg import Array, InMemory, in_memory

if TYPE_CHECKING:
    from maxent.data.formulas.formula import Kind


def from_formula(
    formula: Any, source: Source, context: Mapping[str, Any], missing: str, **beside: Any
) -> Sample:
    """`beside` may name columns. The outcome joins it as "y", with a value for each term."""
    from maxent.data.formulas.evaluator import Training, encode

    data = source.data
    named = {key: value for key, value in beside.items() if is_column_name(value, data)}
    given = {k: None if v is None else InMemory(v) for k, v in beside.items() if k not in named}
    if not (given_rows := len(data)):
        raise ValueError("The frame has no rows.")
    needed = [*formula.required, *named.values()]
    if missing == "indicator":
        # The medians are weighted.
        given |= {key: InMemory(frames.column(data, name)) for key, name in named.items()}
    rows = complete_rows(source, needed, given, missing, formula.fillable)
    formula = _marked(formula, rows)
    data = rows.frame.local
    columns = in_memory(rows.columns) | frames.columns(data, formula.filled)
    rows.beside.update({key: InMemory(frames.column(data, name)) for key, name in named.items()})
    training = Training(data, columns, context, given_rows, _counted_rows(rows))
    is_alone = len(formula.outcomes) == 1
    if outcomes := [training.outcome(outcome, is_alone) for outcome in formula.outcomes]:
        rows.beside["y"] = InMemory(outcomes)

    def weighed(table: Table) -> Table:
        return in_memory(weighed_levels(rows, InMemory(table), levels_of(table))[0])

    encoder, table = encode(formula, training, weighed)
    sample = laid_out(source, rows, encoder, InMemory(table))
    return replace(sample, outcome=" + ".join(map(str, formula.outcomes)) or None, formula=formula)


def _counted_rows(rows: Complete) -> Array | None:
    """The rows of positive weight, or None if all are alike in that."""
    if (weights := rows.beside.get("sample_weight")) is None:
        return None
    data = in_memory(rows.frame)
    counted = np.flatnonzero(part_weights(in_memory(weights), len(data), frames.row_index(data)))
    return counted if 0 < len(counted) < len(data) else None


def _marked(formula: Any, rows: Complete) -> Any:
    """The formula with a term for each marker of missing values."""
    if rows.gaps is None:
        return formula
    for factor in formula.factors:
        if both := [name for name in factor.fills if name in rows.gaps.medians | rows.gaps.levels]:
            raise ValueError(
                f"The term {factor} looks for the gaps in {both[0]!r}, but missing='indicator' "
                "would fill them for another term. Deal with them in every term, or in none."
            )
        labelled = [name for name in factor.columns if name in rows.gaps.levels]
        if labelled and not (factor.is_plain or factor.codes_a_column):
            raise ValueError(
                f"The term {factor} would take the level {GAP_LEVEL!r}, which missing='indicator' "
                f"gives to the gaps in {labelled[0]!r}, for data. Make the term a column."
            )
    return formula.with_columns(rows.markers)


def from_right_side(text: Any, X: Any, has_intercept: bool, missing: str, **beside: Any) -> Sample:
    """For an estimator's `formula`, which cannot see its caller's names."""
    from maxent.data.formulas.syntax import parse_right_side

    source = as_source(X)
    if not isinstance(text, str):
        raise TypeError(f"formula must be text such as 'a + C(b)', or None, not {text!r}.")
    if not source.is_frame:
        raise TypeError(f"With a formula, X must be a frame, not {type(X).__name__}.")
    formula = parse_right_side(text, *_columns_and_reserved(source, names_in(beside)))
    if formula.has_intercept and not has_intercept:
        formula = formula.without_intercept()
    if source.is_in_memory:
        given = {
            what: v if isinstance(v, str) else by_name(X, v, what) for what, v in beside.items()
        }
        sample = from_formula(formula, source, {}, missing, **given)
    else:
        sample = from_columns(formula, source, missing, **beside)
    return with_offset(sample, beside)


def _outcome_labels(frame: Any, name: Any) -> Any:
    if masks := missing_rows(frame, [name]):
        raise missing_error(masks)
    return frame[name]


def _kind_of(levels: Levels, schema: Any, factor: Any) -> "Kind":
    if factor.source is not None or levels[name := factor.columns[0]] is not None:
        return "category"
    return "number" if name in schema and schema[name].dtype.kind != "b" else "boolean"


def from_columns(formula: Any, source: Source, missing: str, **beside: Any) -> Sample:
    """For rows that are not in memory, where no code can see a whole column."""
    outcome = formula.lone_outcome if formula.outcomes else None
    if formula.outcomes and outcome is None:
        raise ValueError("On a Dask frame, the outcome of a formula must be one column of labels.")
    labels = {} if outcome is None else {outcome: read_categories}
    readers = formula.readers | labels
    source = source.reading([*readers, *names_in(beside)])
    rows = complete_rows(source, list(readers), paired(source, beside), missing, formula.fillable)
    formula = _marked(formula, rows)
    readers = formula.readers | labels
    if not len(rows.frame):
        raise ValueError("The frame has no rows.")
    if outcome is not None:
        rows.beside["y"] = rows.frame.map(_outcome_labels, outcome)
    tables, found = read_table(rows.frame, rows.columns, readers, source.schema)
    if not formula.variables:
        raise ValueError("A model on a Dask frame needs at least one column.")
    tables, levels = weighed_levels(rows, tables, {name: found[name] for name in formula.variables})
    formula.check_nestings(partial(_kind_of, levels, source.schema))
    if (layout := formula.layout(levels)) is None:
        coded = [f" {factor} is not." for factor in formula.factors if not factor.is_plain]
        raise ValueError(
            "On a Dask frame, a formula's terms must be columns, C(column) and their products, "
            f"with each column written in one way.{''.join(coded[:1])} "
            "Add a transformed column to the frame first."
        )
    sample = replace(laid_out(source, rows, layout, tables), formula=formula)
    if outcome is None:
        return sample
    return replace(sample, outcome=str(formula.outcomes[0]), outcome_levels=found[outcome])


def read_formula(text: Any, source: Source, *beside: Any) -> Any:
    from maxent.data.formulas.syntax import parse

    if not (isinstance(text, str) and source.is_frame):
        raise TypeError(
            "Give a formula such as 'y ~ a + b', and then a frame, not "
            f"{type(text).__name__} and {type(source.data).__name__}."
        )
    return parse(text, *_columns_and_reserved(source, beside))


def _columns_and_reserved(source: Source, beside: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """All the columns, and those that a "." leaves out."""
    data = source.schema
    reserved = [b for b in beside if is_column_name(b, data)]
    columns = tuple(frames.all_names(data))
    return columns, (*reserved, *filter(frames.is_stored_index, columns))


def is_column_name(value: Any, data: Any) -> bool:
    """An integer is a name if the frame has such a column, and otherwise a number."""
    return isinstance(value, str) or (names_a_column(value) and frames.has_column(data, value))
