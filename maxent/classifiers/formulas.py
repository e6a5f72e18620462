"""Fit classifiers through formulas."""

from __future__ import annotations

import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar, Unpack

import numpy as np

from maxent.chunks import as_source
from maxent.classifiers.choice import ConditionalLogit
from maxent.classifiers.counts import names_trials
from maxent.classifiers.formula_samples import (
    from_columns,
    from_formula,
    is_column_name,
    read_formula,
)
from maxent.classifiers.keywords import ChoiceOptions, LinearOptions
from maxent.classifiers.linear_model import LinearModel
from maxent.classifiers.logistic import LogisticRegression
from maxent.classifiers.probit import ProbitRegression
from maxent.classifiers.reading import require_in_memory
from maxent.classifiers.samples import Sample
from maxent.data import frames
from maxent.data.columns import Categories
from maxent.data.sources import Source
from maxent.linalg import Array, InMemory
from maxent.progress import Watch
from maxent.typing import ByRow, Frame

Model = TypeVar("Model", bound=LinearModel)

# What scikit-learn, statsmodels and fixest call things that go by another name here.
_SPELLINGS = {
    "sample_weight": "weights=",
    "freq_weights": "weights=, and then summary(weights='frequency')",
    "cluster": "summary(groups=)",
    "cov_type": "summary(cov=)",
}


def logit(
    formula: str,
    data: Frame,
    *,
    weights: ByRow | None = None,
    offset: ByRow | None = None,
    **params: Unpack[LinearOptions],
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

    Returns
    -------
    LogisticRegression
        Already fitted.

    Examples
    --------
    >>> rows = pd.DataFrame({"dose": [0, 1, 2, 3, 4, 5], "ill": [0, 0, 1, 0, 1, 1]})
    >>> me.logit("ill ~ dose", rows).coef_.round(3)
    array([[1.214]])
    """
    _refuse_other_spellings(params)
    model = LogisticRegression(**params)
    with Watch():
        model._fit_sample(*_sample(model, formula, data, weights, offset, params))
    return _remember(model, formula, data, weights)


def probit(
    formula: str,
    data: Frame,
    *,
    weights: ByRow | None = None,
    offset: ByRow | None = None,
    **params: Unpack[LinearOptions],
) -> ProbitRegression:
    """Fit a probit regression through a formula.

    Parameters
    ----------
    formula, data, weights, offset, **params
        As in `logit`.

    Returns
    -------
    ProbitRegression
        Already fitted.

    Examples
    --------
    >>> rows = pd.DataFrame({"dose": [0, 1, 2, 3, 4, 5], "ill": [0, 0, 1, 0, 1, 1]})
    >>> me.probit("ill ~ dose", rows).coef_.round(3)
    array([[0.76]])
    """
    _refuse_other_spellings(params)
    model = ProbitRegression(**params)
    with Watch():
        model._fit_sample(*_sample(model, formula, data, weights, offset, params))
    return _remember(model, formula, data, weights)


def conditional_logit(
    formula: str,
    data: Frame,
    *,
    group: ByRow,
    counts: bool = False,
    weights: ByRow | None = None,
    offset: ByRow | None = None,
    **params: Unpack[ChoiceOptions],
) -> ConditionalLogit:
    """Fit McFadden's choice model, in which each choice is of one row from a group.

    Parameters
    ----------
    formula : str
        Such as "chosen ~ price + mode". The outcome is 0 or 1. The model has no intercept.
    data : pandas, polars or pyarrow frame
        A row for each alternative. Groups may differ in size, and their rows may be in any order.
    group : column name or array
        A group with no winner carries no information. It is left out, and the summary says so.
    counts : bool
        Whether the outcome is how often each row won, or its share of the wins.
    weights : column name or array, optional
        The same on all the rows of a group.
    offset : column name or array, optional
        Added to each row's score. One that is named is read from new frames too.
    **params
        `l2`, `l1`, `prior_mean`, `bounds`, `standardize`, `solver`, `tol`, `max_iter`, `n_jobs`
        and `unseen`, as in `LogisticRegression`.
        `missing="drop"` leaves out every group in which a value is missing.

    Returns
    -------
    ConditionalLogit

    Examples
    --------
    >>> conditional_logit("wins ~ coda + dep", forms, group="word", counts=True)  # doctest: +SKIP

    References
    ----------
    McFadden (1974). Conditional logit analysis of qualitative choice behavior. In Frontiers in
    Econometrics.
    """
    if not isinstance(counts, bool | np.bool_):
        raise TypeError(
            f"counts must be True or False, not {type(counts).__name__}. The counts themselves "
            "are the formula's outcome."
        )
    _refuse_other_spellings(params)
    if "firth" in params:
        raise TypeError("conditional_logit takes no firth=. For sparse sets, give a ridge as l2=.")
    model = ConditionalLogit(**params)
    require_in_memory(data)
    source = Source(data)
    parsed = read_formula(formula, source, group, weights, offset)
    group_column: Any = group if is_column_name(group, data) else None
    sample = from_formula(
        parsed,
        source,
        _caller(2),
        model.missing,
        group=group if group_column is None else frames.column(data, group_column),
        weights=weights,
        offset=offset,
    )
    offset_column = offset if is_column_name(offset, data) else None
    return model._fit_sample(sample, group_column, offset_column, bool(counts))


def _refuse_other_spellings(params: Mapping[str, object]) -> None:
    for name in params.keys() & _SPELLINGS.keys():
        raise TypeError(f"A fit by formula takes no {name}=. Use {_SPELLINGS[name]}.")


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
    params: LinearOptions,
) -> tuple[Sample, Any]:
    source = as_source(data)
    formula = read_formula(text, source, weights, offset)
    if params.get("fit_intercept", formula.has_intercept) != formula.has_intercept:
        raise ValueError("The formula decides on the intercept: write '- 1' to leave it out.")
    model.fit_intercept = formula.has_intercept
    given = {"sample_weight": weights, "offset": offset}
    offset_column = offset if is_column_name(offset, data) else None
    if not source.is_in_memory:
        sample = from_columns(formula, source, model.missing, **given)
        return sample.with_offset(offset, offset_column), None
    sample = from_formula(formula, source, _caller(3), model.missing, **given)
    sample = sample.with_offset(offset, offset_column)
    beside = dict(sample.beside)
    outcomes = beside.pop("y").local
    if len(outcomes) == 1:
        return replace(sample, beside=beside | {"y": InMemory(outcomes[0])}), None
    if any(isinstance(column, Categories) for column in outcomes):
        raise ValueError(f"The outcomes {sample.outcome} must all be counts.")
    first, *_, last = names = list(map(str, formula.outcomes))
    if formula.outcomes[-1].is_plain and _could_be_trials(last, outcomes):
        raise ValueError(
            f"{last} seems to count all the trials, where the failures belong. Write "
            f"cbind({first}, {last} - {first}) or, if it counts failures, I({last})."
        )
    classes = [1, 0] if len(outcomes) == 2 else names
    counts = InMemory(np.column_stack(outcomes))
    return replace(sample, beside=beside | {"counts": counts}), classes


def _could_be_trials(name: str, counts: list[Array]) -> bool:
    """Whether the last counts hold all the others, and are named so or the same in every row."""
    *others, last = counts
    is_fixed = len(last) > 2 and not np.ptp(last) and bool(np.ptp(others[0]))
    return (is_fixed or names_trials(name)) and bool((last >= sum(others)).all())


def _remember(model: Model, formula: str, data: Any, weights: Any) -> Model:
    model._formula = formula
    model._weights_column = weights if is_column_name(weights, data) else None
    return model
