"""Keep scikit-learn's selectors from taking the coefficients of terms for those of columns."""

import sys
from typing import Any

from maxent.classifiers.design import Terms
from maxent.errors import listing
from maxent.linalg import Array


def follows_columns(terms: Terms, columns: list[Any]) -> bool:
    """Whether each column of a frame has one coefficient, which is in its place."""
    layout = terms.layout
    assert layout is not None
    if not terms.columns == len(layout.terms) == len(columns):
        return False
    return all(
        {name for factor in term for name in factor.columns} == {column} and len(span) == 1
        for term, span, column in zip(layout.terms, layout.spans, columns, strict=True)
    )


class Coefficients:
    """The attribute `coef_`, which is refused to a selector unless it follows the columns.

    A selector pairs it with the columns by position, checks nothing, and calls no method of the
    model. It reads `feature_importances_` only if there is no `coef_`, and no tag turns that off.
    So only the reader's module tells it from a user, who has `terms_`. A selector with its own
    `importance_getter` function is taken for a user.
    """

    def __set__(self, model: Any, values: Array) -> None:
        vars(model)["coef_"] = values

    def __get__(self, model: Any, owner: Any = None) -> Array:
        if model is None or "coef_" not in vars(model):
            raise AttributeError("There is no coef_ before a fit.")
        reader = sys._getframe(1).f_globals.get("__name__", "")
        if reader.startswith("sklearn.feature_selection") and (cause := self._mismatch(model)):
            raise ValueError(
                f"A selector needs one coefficient for each column of X, in order, but {cause}"
            )
        return vars(model)["coef_"]

    def _mismatch(self, model: Any) -> str | None:
        """Why the coefficients do not follow the columns, and what to do."""
        if model._follows_columns:
            return None
        return (
            f"the terms are {listing(map(repr, model.terms_))}. Give it a frame with a numeric "
            "column for each term, and no formula."
        )


class CoefficientsInUse(Coefficients):
    """Those of a species model, which has many features of a column and leaves out the zeros."""

    def _mismatch(self, model: Any) -> str:
        return "coef_ holds the features in use. Use importance(X, y) or SequentialFeatureSelector."
