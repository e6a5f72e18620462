"""Probit regression."""

from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr

from maxent.classifiers.inputs import Cases
from maxent.classifiers.linear_model import LinearModel
from maxent.classifiers.samples import Sample
from maxent.core.cumulants import Probit
from maxent.linalg import Array


class ProbitRegression(LinearModel):
    """P(y = 1 | x) = Φ(b0 + b·x), for two classes, with the interface of `LogisticRegression`.

    It is not a maximum-entropy model, so it does not satisfy Equation (4), `report_` shows its
    score equations, and it takes neither `solver="cvxpy"` nor `firth=True`.

    Parameters
    ----------
    l2, l1, prior_mean, bounds, standardize, fit_intercept, reference, class_weight
        As in `LogisticRegression`.
    formula, missing, unseen, tol, max_iter, n_jobs
        As in `LogisticRegression`.
    solver : {"newton", "scipy"}
    firth : bool
        It must be False.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> me.ProbitRegression().fit(X, y).coef_.round(3)
    array([[0.76]])

    References
    ----------
    Bliss (1934). The method of probits. Science 79.
    """

    _link = Probit()
    _title = "Probit regression"

    def _read_rows(self, sample: Sample, classes: Any) -> Cases:
        rows = super()._read_rows(sample, classes)
        if len(rows.classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. There are {len(rows.classes)} classes."
            )
        if self.firth:
            raise ValueError("firth=True is for the logit; a probit cannot take it.")
        return rows

    def _probabilities(self, scores: Array) -> Array:
        return ndtr(np.vstack([-scores, scores])).T

    def _log_probabilities(self, scores: Array) -> Array:
        return log_ndtr(np.vstack([-scores, scores])).T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
