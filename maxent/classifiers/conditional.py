"""Conditional maximum entropy with users' own features."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from maxent.classifiers.design import Design, Terms, interleave, written_out
from maxent.classifiers.estimator import LikelihoodClassifier
from maxent.classifiers.features import count_rows, read_features
from maxent.classifiers.fitting import Fitted
from maxent.classifiers.inference.training import FeatureTraining, Training
from maxent.classifiers.inputs import (
    Cases,
    by_term,
    read_candidates,
    read_classes,
    shared_index,
)
from maxent.classifiers.penalties import Bounds, ByTerm
from maxent.classifiers.samples import sample_of, split_named
from maxent.classifiers.summary import Summarised
from maxent.core.cumulants import Softmax
from maxent.core.features import PerOutcome
from maxent.core.options import MAX_ITER, TOL
from maxent.core.standardise import Declared
from maxent.data import frames
from maxent.data.levels import plain
from maxent.data.numbers import as_finite, reject_non_finite
from maxent.data.sources import Source
from maxent.linalg import (
    Array,
    Dense,
    InMemory,
    Matrix,
    View,
    wrap,
)


class ConditionalMaxEnt(Summarised, LikelihoodClassifier):
    """The P(y | x) of greatest entropy under constraints on the means of features r(x, y).

    The answer has the form P(y | x) ∝ exp(β·r(x, y)). With targets taken from labels, it is also
    the maximum-likelihood fit of that form.

    Parameters
    ----------
    features : callable
        `features(X, label)` gets all of X, once per label, and returns (n, m), dense or sparse.
        It cannot change X. A frame that it returns is read by its index and its columns.
    l2 : "auto", float, one per feature, or dict by feature
        Adds Σ l2·(β − prior_mean)² to the negative log-likelihood. "auto" adds nothing unless the
        classes are separated; then it warns, and puts a unit-free ridge on the terms at fault.
    l1 : float, one per feature, or dict by feature
        Adds Σ l1·|β|.
    feature_names : sequence of str, optional
        By default, the columns of the frame that `features` returns.
    solver : {"newton", "scipy", "cvxpy"}
    tol : float
        The largest residual allowed, per unit weight, in standard deviations of its feature.
    max_iter : int
    n_jobs : int, optional
        Threads to use. By default, as many as BLAS is allowed.
    prior_mean, bounds, standardize
        As in `LogisticRegression`, for any number of classes. A feature's standard deviation is
        over all pairs of a row and a label.

    Attributes
    ----------
    beta_ : ndarray of shape (m,)
    classes_ : ndarray
        Sorted.
    loglik_ : float
        The weighted log-likelihood, without the penalty.
    l2_, l1_ : float or ndarray
        The ridge and the lasso that were used, for the features in their own units.
    separation_ : Separation or None
    report_ : Report
        Both sides of each constraint, as means per unit weight.
    n_iter_ : ndarray of shape (1,)
    """

    _title = "Conditional maximum entropy"

    def __init__(
        self,
        features: Callable[[Any, Any], Any],
        l2: ByTerm = "auto",
        l1: ByTerm = 0.0,
        feature_names: Sequence[str] | None = None,
        solver: str = "newton",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        *,
        prior_mean: ByTerm = None,
        bounds: Bounds = None,
        standardize: bool = False,
    ) -> None:
        self.features = features
        self.l2 = l2
        self.l1 = l1
        self.feature_names = feature_names
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.prior_mean = prior_mean
        self.bounds = bounds
        self.standardize = standardize

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take each target from the labels: the mean of r(x_i, y_i).

        Every category of a categorical `y` is a class, even one that no row has.
        """
        X, y, sample_weight = split_named(X, y, sample_weight)
        index = shared_index(X, y=y, sample_weight=sample_weight)
        count = count_rows(X)
        rows = read_candidates(y, count, index, sample_weight)
        weights = None if sample_weight is None else InMemory(sample_weight)
        beside = {"y": InMemory(y), "sample_weight": weights}
        source = Source(frames.snapshot(X)) if frames.is_frame(X) else None
        sample = sample_of(Dense(np.empty((count, 0))), beside, source)
        fitted = self._fit_own(X, rows)
        self._training: Training | None = FeatureTraining(self, fitted, rows, sample)
        return self

    def fit_moments(self, X: Any, targets: Any, classes: Any) -> Self:
        """Fit to declared targets, with no labels.

        Parameters
        ----------
        X : anything that `features` takes
        targets : array of shape (m,)
            The mean over the rows that each feature should have. A dict or a Series is read by
            the features' names.
        classes : sequence
            The labels.
        """
        rows = Cases.of(read_classes(classes)[1], None, np.ones(count_rows(X)))
        self._fit_own(X, rows, targets)
        self._training = None
        return self

    def _fit_own(self, X: Any, rows: Cases, targets: Any = None) -> Fitted:
        k = len(rows.classes)
        parts, schema = read_features(self.features, X, rows.classes.tolist(), self.feature_names)
        matrix = interleave(parts)
        del parts  # the fit should hold one copy of the features
        width = matrix.shape[1]
        if self.feature_names is not None and len(self.feature_names) != width:
            raise ValueError(
                f"There are {len(self.feature_names)} feature_names for {width} features."
            )
        names = schema.columns if self.feature_names is None else list(self.feature_names)
        terms = Terms(width, names, "r")
        if rows.chosen is None:
            targets = np.atleast_1d(as_finite(by_term(targets, terms, "targets"), "targets"))
            if targets.shape != (width,):
                raise ValueError(
                    f"targets must have shape ({width},), one per feature, not {targets.shape}."
                )
        groups = np.arange(len(rows.weights)) if rows.index is None else rows.index
        if rows.index is not None:
            matrix = View(matrix, (groups[:, None] * k + np.arange(k)).ravel())

        def place(row: int, column: int) -> str:
            label = plain(rows.classes[row % k])
            return f"The feature {terms[column]!r} of row {groups[row // k]} and label {label!r}"

        def make_design() -> Design:
            declared = None if rows.chosen is not None else self._declared(targets, terms)
            features = PerOutcome(matrix, k)
            return written_out(features, Softmax(), terms, rows.weights, rows.chosen, declared)

        fitted = self._solve(make_design, rows, partial(reject_non_finite, matrix, place))
        self.beta_ = fitted.coefficients[0]
        self._schema = schema
        return fitted

    def _declared(self, targets: Array, terms: Terms) -> Declared:
        is_noisy = np.zeros(len(terms), bool)
        is_noisy[terms.has_intercept :] = self._penalties(terms).restrained
        return Declared(targets, targets, is_noisy)

    def _features_by_class(self, X: Any) -> Iterator[tuple[Matrix, str]]:
        """The features of each class, and what an error should call them."""
        X = self._schema.conform(X)
        for label in self.classes_:
            matrix = wrap(self._schema.read(self.features, X, label))
            what = f"features(X, {plain(label)!r})"
            if matrix.shape[1] != len(self.beta_):
                raise ValueError(
                    f"{what} has {matrix.shape[1]} columns, but had {len(self.beta_)} in fit."
                )
            yield matrix, what

    def _scores(self, X: Any) -> Array:
        self._require_fitted()
        by_class = self._features_by_class(X)
        return np.array([self._products(matrix, self.beta_, what) for matrix, what in by_class])
