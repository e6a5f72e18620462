"""Conditional maximum entropy with users' own features."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any, Self

import numpy as np

from maxent.classifiers.candidates import CandidateClassifier, read_shifts
from maxent.classifiers.counts import (
    as_counts,
    counted_classes,
    read_count_table,
    refuse_other_columns,
)
from maxent.classifiers.design import Terms, interleave
from maxent.classifiers.estimator import LikelihoodClassifier
from maxent.classifiers.features import Schema, count_rows, read_allowed, read_features
from maxent.classifiers.inference.training import FeatureTraining, Training
from maxent.classifiers.inputs import Cases, read_candidates, shared_index
from maxent.classifiers.keys import by_term
from maxent.classifiers.labels import declared_classes, is_sorted, places_among, read_classes
from maxent.classifiers.pairs import Pairs
from maxent.classifiers.reading import require_in_memory, split_named, without_columns
from maxent.classifiers.recoding import refuse_codes, require_some_contrast
from maxent.classifiers.samples import Beside, sample_of
from maxent.classifiers.summary import Summarised
from maxent.classifiers.witness import Witness
from maxent.core.options import MAX_ITER, TOL
from maxent.core.standardise import Declared
from maxent.data import frames
from maxent.data.labels import with_labels
from maxent.data.levels import as_labels
from maxent.data.numbers import as_finite
from maxent.data.sources import Source, by_name
from maxent.linalg import Array, Dense, InMemory
from maxent.typing import Amounts, ByRow, Data, Frame, Function, Limits, Values


class ConditionalMaxEnt(Summarised, CandidateClassifier, LikelihoodClassifier):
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
    classes : sequence, optional
        The candidates, whether or not they ever win. By default the labels that the fit is given.
    allowed : callable, optional
        `allowed(X, label)` is called like `features`, and returns True for the rows in which the
        label is a candidate. Elsewhere its probability is exactly 0, and its features, count and
        offset may be NaN.
    prior_mean, bounds, standardize
        As in `LogisticRegression`, for any number of classes. A feature's standard deviation is
        over all pairs of a row and a candidate.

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

    Examples
    --------
    >>> def features(words, label):
    ...     return [[label == "noun" and word.endswith("s")] for word in words]
    >>> words, tags = ["cats", "dogs", "keys", "runs"], ["noun", "noun", "noun", "verb"]
    >>> me.ConditionalMaxEnt(features).fit(words, tags).predict_proba(["cups"]).round(2)
    array([[0.75, 0.25]])

    References
    ----------
    Berger, Della Pietra and Della Pietra (1996). A maximum entropy approach to natural language
    processing. Computational Linguistics 22.
    """

    _title = "Conditional maximum entropy"

    def __init__(
        self,
        features: Function,
        l2: Amounts = "auto",
        l1: Amounts = 0.0,
        feature_names: Collection[str] | None = None,
        solver: str = "newton",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        *,
        classes: Values | None = None,
        allowed: Function | None = None,
        prior_mean: Amounts | None = None,
        bounds: Limits | None = None,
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
        self.classes = classes
        self.allowed = allowed
        self.prior_mean = prior_mean
        self.bounds = bounds
        self.standardize = standardize

    def fit(
        self, X: Data, y: ByRow, sample_weight: ByRow | None = None, offset: ByRow | None = None
    ) -> Self:
        """Take each target from the labels: the mean of r(x_i, y_i).

        Parameters
        ----------
        X : anything that `features` takes
        y : labels of shape (n,), or column name
            Without `classes`, every category of a categorical `y` is one, even if no row has it.
        sample_weight : array of shape (n,), or column name, optional
        offset : array or frame of shape (n, k), optional
            Added to the scores β·r(x, y), as the log of a prior. A frame is read by class. For two
            classes it may be (n,) log-odds, or a column name. Prediction then needs it too.

        Returns
        -------
        self
        """
        require_in_memory(X)
        refuse_codes("features")
        X, y, sample_weight = split_named(X, y, sample_weight)
        index = shared_index(X, y=y, sample_weight=sample_weight, offset=offset)
        count = count_rows(X)
        classes = None if self.classes is None else read_classes(self.classes)[1]
        rows = read_candidates(y, count, index, sample_weight, classes)
        listed = declared_classes(y) if self.classes is None else self.classes
        weights = None if sample_weight is None else InMemory(sample_weight)
        beside = {"y": InMemory(y), "sample_weight": weights}
        X, offset, offset_column = _split_offset(X, offset)
        allowed = read_allowed(self.allowed, X, rows.classes)
        shifts = read_shifts(offset, count, rows.classes, index, allowed, is_sorted(listed))
        self._fit_winners(X, rows, allowed, shifts, beside)
        self._expect(shifts, offset_column, listed)
        return self

    def fit_counts(
        self,
        X: Data,
        counts: Values | Frame,
        classes: Values | None = None,
        offset: ByRow | None = None,
    ) -> Self:
        """Fit to how often each label won in each row, or to soft labels.

        Parameters
        ----------
        X : anything that `features` takes
        counts : array or frame of shape (n, k)
            A class that never wins needs no column, if the model's `classes` lists it, or it is a
            category of the frame's columns.
        classes : sequence, optional
            The label of each column. By default a frame's column names, or else the model's
            `classes` in the order listed, or else 0 to k − 1.
        offset : array or frame of shape (n, k), optional
            As in `fit`.

        Returns
        -------
        self
        """
        require_in_memory(X)
        counts = with_labels(counts)
        index = shared_index(X, counts=counts, offset=offset)
        if classes is None and not self._names_its_columns(counts):
            classes = self.classes
        declared = self.classes
        if declared is None and classes is None and frames.is_frame(counts):
            declared = declared_classes(frames.column_labels(counts))
        if declared is None and classes is None:
            refuse_other_columns(counts, X)
        fewest = 2 if declared is None else 1
        table, codes, labels = read_count_table(counts, classes, count_rows(X), index, fewest)
        if declared is not None:
            seen = labels
            labels = read_classes(declared)[1]
            codes = places_among(labels, seen, "counts")[codes]
        X, offset, offset_column = _split_offset(X, offset)
        allowed = read_allowed(self.allowed, X, labels)
        rows = _cells(table, codes, labels, allowed)
        counted = counted_classes(counts, classes)
        listed = counted if declared is None or classes is not None else declared
        is_in_order = is_sorted(listed) and is_sorted(counted)
        shifts = read_shifts(offset, len(table), labels, index, allowed, is_in_order)
        self._fit_winners(X, rows, allowed, shifts, {"counts": InMemory(counts)})
        self._expect(shifts, offset_column, listed)
        return self

    def _names_its_columns(self, counts: Any) -> bool:
        if not frames.is_frame(counts):
            return False
        if self.classes is None or not frames.is_default_index(counts.columns):
            return True
        return set(counts.columns) <= set(as_labels(self.classes).tolist())

    def fit_moments(self, X: Data, targets: Amounts, classes: Values | None = None) -> Self:
        """Fit to declared targets, with no labels.

        Parameters
        ----------
        X : anything that `features` takes
        targets : array of shape (m,)
            The mean over the rows that each feature should have. A dict or a Series is read by
            the features' names.
        classes : sequence, optional
            The labels, unless the model's `classes` lists them.

        Returns
        -------
        self
        """
        if classes is None and self.classes is None:
            raise ValueError("fit_moments has no labels to find the classes in. Pass classes=.")
        listed = classes if self.classes is None else self.classes
        labels = read_classes(listed)[1]
        if classes is not None and read_classes(classes)[1].tolist() != labels.tolist():
            raise ValueError("classes differs from the model's own classes. Give only one of them.")
        rows = Cases.of(labels, None, np.ones(count_rows(X)))
        allowed = read_allowed(self.allowed, X, labels)
        pairs, schema = self._read_pairs(X, labels, allowed)
        targets = np.atleast_1d(as_finite(by_term(targets, pairs.terms, "targets"), "targets"))
        if targets.shape != (width := len(pairs.terms),):
            raise ValueError(
                f"targets must have shape ({width},), one per feature, not {targets.shape}."
            )
        declared = self._declared(targets, pairs.terms)
        fitted = self._solve(lambda: pairs.declared(declared), rows, lambda: pairs.name_bad(rows))
        self.beta_ = fitted.coefficients[0]
        self._keep(X, pairs, schema)
        self._expect(None, None, listed)
        self._training: Training | None = None
        return self

    def _fit_winners(
        self, X: Any, rows: Cases, allowed: Array | None, shifts: Array | None, beside: Beside
    ) -> None:
        count = count_rows(X)
        source = Source(frames.snapshot(X)) if frames.is_frame(X) else None
        sample = sample_of(Dense(np.empty((count, 0))), beside, source)
        pairs, schema = self._read_pairs(X, rows.classes, allowed, has_outcomes=True)
        informative = pairs.informative(rows, shifts)
        fitted = self._solve(
            informative.make_design, informative.rows, lambda: pairs.name_bad(rows)
        )
        self.report_ = informative.over_all_rows(fitted.report)
        self.beta_ = fitted.coefficients[0]
        self._keep(X, pairs, schema)
        self._training = FeatureTraining(self, fitted, informative.rows, sample, informative.tally)
        self._training.left_out = informative.left_out

    def _keep(self, X: Any, pairs: Pairs, schema: Schema) -> None:
        """Record what prediction needs, to read the features as the fit did."""
        with np.errstate(all="ignore"):
            scores = pairs.matrix.load().matvec(self.beta_[None]).reshape(-1, len(pairs.classes)).T
        if pairs.allowed is not None:
            scores = np.where(pairs.allowed, scores, np.nan)
        self._schema = schema
        self._witness = Witness(self.features, schema, X, pairs.classes, self.beta_, scores)

    def _read_pairs(
        self, X: Any, classes: Array, allowed: Array | None, has_outcomes: bool = False
    ) -> tuple[Pairs, Schema]:
        parts, schema = read_features(self.features, X, classes.tolist(), self.feature_names)
        if self.classes is None and has_outcomes:
            require_some_contrast(parts, classes)
        matrix = interleave(parts)
        width = matrix.shape[1]
        if self.feature_names is not None and len(self.feature_names) != width:
            raise ValueError(
                f"There are {len(self.feature_names)} feature_names for {width} features."
            )
        names = schema.columns if self.feature_names is None else list(self.feature_names)
        return Pairs(matrix, Terms(width, names, "r"), classes, allowed), schema

    def _expect(self, shifts: Array | None, offset_column: str | None, listed: Any) -> None:
        """Set how prediction reads an offset."""
        self._needs_offset = shifts is not None
        self._offset_column = offset_column
        self._is_sorted = is_sorted(listed)

    def _declared(self, targets: Array, terms: Terms) -> Declared:
        is_noisy = np.zeros(len(terms), bool)
        is_noisy[terms.has_intercept :] = self._penalties(terms).restrained
        return Declared(targets, targets, is_noisy)


def _split_offset(X: Any, offset: Any) -> tuple[Any, Any, str | None]:
    """X without any column that is named as the offset, the offset, and that name."""
    values = by_name(X, offset, "offset")
    if isinstance(offset, str):
        return without_columns(X, [offset]), values, offset
    return X, values, None


def _cells(table: Array, codes: Array, classes: Array, allowed: Array | None) -> Cases:
    """A case for each positive count. `codes` has the class of each column."""
    if allowed is not None:
        # A pivot leaves a gap where a label was no candidate.
        table = np.where(np.isnan(table) & ~allowed[codes].T, 0, table)
    table = as_counts(table)
    if not table.any():
        raise ValueError("counts is zero everywhere; at least one must be positive.")
    index, columns = np.nonzero(table)
    return replace(Cases.of(classes, codes[columns], table[index, columns], index), is_grouped=True)
