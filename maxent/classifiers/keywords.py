"""The keywords that `logit` and its like pass on to an estimator, for the type checker."""

from collections.abc import Hashable
from typing import TypedDict

from maxent.typing import Amounts, Limits


class _Shared(TypedDict, total=False):
    prior_mean: Amounts | None
    bounds: Limits | None
    standardize: bool
    missing: str
    unseen: str
    solver: str
    tol: float
    max_iter: int
    n_jobs: int | None


class _Linear(_Shared, total=False):
    fit_intercept: bool
    reference: Hashable
    class_weight: Amounts | None


class ChoiceOptions(_Shared, total=False):
    l2: Amounts
    l1: Amounts


class LinearOptions(_Linear, ChoiceOptions, total=False):
    firth: bool


class PathOptions(_Linear, total=False):
    formula: str | None
