"""The generative route: a maximum-entropy distribution for each class, joined by Bayes' rule."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from maxent.classifiers.design import Terms
from maxent.classifiers.inputs import read_rows
from maxent.classifiers.labels import is_sorted
from maxent.classifiers.logistic import LogisticRegression
from maxent.classifiers.measurements import refuse_measurement
from maxent.classifiers.new_rows import (
    matrix_for_prediction,
    record_columns,
    refuse_shuffled_positions,
    require_width,
)
from maxent.classifiers.penalties import Penalties
from maxent.classifiers.reading import read_sample, require_in_memory
from maxent.classifiers.recoding import refuse_codes
from maxent.classifiers.scoring import ScoringClassifier
from maxent.core.options import MAX_ITER, TOL, Options
from maxent.data import frames
from maxent.data.labels import by_label, columns_by_label, is_labelled, refuse_bare_column
from maxent.data.levels import plain
from maxent.data.numbers import as_finite, as_weights, reject_non_finite
from maxent.distributions.continuous.sampled import SampleFit
from maxent.distributions.continuous.supports import Box
from maxent.distributions.finite import Finite
from maxent.errors import MaxEntError, listing
from maxent.linalg import Array, Matrix, as_dense
from maxent.typing import Amounts, ByLabel, ByRow, Data, Function, Shaped

if TYPE_CHECKING:
    from maxent.distributions.distribution import Distribution
    from maxent.distributions.solve import Support


class GenerativeMaxEnt(ScoringClassifier):
    """Fit each class the distribution of greatest entropy with that class's feature means.

    With x itself as the features and one support for all, P(y | x) has the form of logistic
    regression, but in general other coefficients than `LogisticRegression` finds.

    Parameters
    ----------
    support : support, or dict of supports by class
        A `Box`, or `Finite` rows, holds all the columns together. An `Interval`, `Integers` or
        `Finite` numbers holds each column apart, so that they are independent within a class.
    features : callable or list of callables, optional
        Spelled like the `r` of a `Moment` on the support. By default, x itself.
    class_prior : None, "empirical", "uniform", sequence, or dict or Series by class
        By default, each class's share of the training weight.
    solver : {"newton", "scipy", "cvxpy"}
    tol : float
    max_iter : int
        As in `solve`.

    Attributes
    ----------
    classes_ : ndarray
        Sorted.
    class_prior_ : ndarray of shape (k,)
    beta_, beta0_ : ndarray of shape (k, m) and (k,)
        Each class's density is exp(β0 + β·r(x)) on its support.
    distributions_ : dict
        By class, what `solve` returned: a list by column if the columns were solved apart.
    n_iter_ : int
        The most steps that one solve took, counting a formula as one.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> waits = me.GenerativeMaxEnt(me.Interval(0, np.inf)).fit([[1], [3], [4], [12]], [0, 0, 1, 1])
    >>> waits.beta_.round(3).tolist()
    [[-0.5], [-0.125]]
    """

    n_features_in_: int
    feature_names_in_: Array

    def __init__(
        self,
        support: Support[Distribution] | ByLabel[Support[Distribution]],
        features: Function | Sequence[Function] | None = None,
        class_prior: Amounts | None = None,
        *,
        solver: str = "newton",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
    ) -> None:
        self.support = support
        self.features = features
        self.class_prior = class_prior
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Data, y: ByRow, sample_weight: ByRow | None = None) -> Self:
        """Solve Equation (1) for each class.

        Parameters
        ----------
        X : array or frame of shape (n, d)
        y : labels of shape (n,)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        self
        """
        options = Options(self.solver, self.tol, self.max_iter)
        require_in_memory(X)
        for what in "support", "class_prior":
            if is_labelled(getattr(self, what)):
                refuse_codes(what)
        sample = read_sample(X, True, "raise", y=y, sample_weight=sample_weight)
        encoder = sample.encoder
        _require_numeric(encoder)
        terms = Terms(sample.matrix.shape[1], encoder and encoder.names)
        points = _finite_rows(sample.matrix, terms)
        rows = read_rows(
            sample.beside["y"], len(points), sample.index, sample.beside["sample_weight"]
        )
        refuse_measurement(rows, sample)
        assert rows.chosen is not None
        labels = [plain(label) for label in rows.classes]
        fits = []
        totals = np.bincount(rows.chosen, rows.weights)
        prior = _class_prior(self.class_prior, labels, totals, is_sorted(sample.declared_classes))
        positions = np.arange(len(points)) if rows.index is None else rows.index
        for code, support in enumerate(_in_column_order(_supports(self.support, labels), encoder)):
            is_own = rows.chosen == code
            own = points[positions[is_own]]
            weights = rows.weights[is_own]
            try:
                fits.append(SampleFit(support, self.features, own, weights, list(terms), options))
            except (MaxEntError, ValueError) as error:
                error.args = (f"In class {labels[code]!r}: {error}",)
                raise
        _require_comparable(fits)
        self._fits = fits
        self._encoder = encoder
        self._terms = terms
        self.classes_ = rows.classes
        self.class_prior_ = prior
        self.beta_ = np.array([fit.beta for fit in fits])
        self.n_iter_ = max(fit.steps for fit in fits)
        self.beta0_ = np.array([fit.beta0 for fit in fits])
        record_columns(self, terms.columns, None if encoder is None else list(encoder.levels))
        return self

    @property
    def distributions_(self) -> dict[Hashable, Shaped]:
        check_is_fitted(self)
        return {plain(c): fit.result for c, fit in zip(self.classes_, self._fits, strict=True)}

    def predict_joint_log_proba(self, X: Data) -> Array:
        """log P(y) + log f(x | y), with a column for each class: −inf off the class's support.

        Parameters
        ----------
        X : array or frame of shape (n, d)

        Returns
        -------
        ndarray of shape (n, k)
        """
        check_is_fitted(self)
        matrix = matrix_for_prediction(X, self._encoder, "raise")
        require_width(matrix.shape[1], self._terms.columns, type(self).__name__)
        points = _finite_rows(matrix, self._terms)
        with np.errstate(all="ignore"):
            logs = np.array([fit.log_density(points) for fit in self._fits])
            return logs.T + np.log(self.class_prior_)

    def _scores(self, X: Any) -> Array:
        scores = self.predict_joint_log_proba(X).T
        if len(undecided := np.flatnonzero(~np.isfinite(best := scores.max(axis=0)))):
            cause = (
                "has no density in any class. Widen the support to cover it"
                if best[undecided[0]] == -np.inf
                else "is at a point where a class's density is infinite. Move it inside the support"
            )
            raise ValueError(f"Row {undecided[0]} of X {cause} ({len(undecided):,} such rows).")
        return scores

    def to_logistic(self) -> LogisticRegression:
        """The same P(y | x) as a `LogisticRegression`, with the b of Equations (2) and (3).

        It has `coef_`, `intercept_` and `reference_form()`, and predicts. It has no likelihood fit
        behind it, and so no `summary()`.

        Returns
        -------
        LogisticRegression
        """
        check_is_fitted(self)
        if not all(fit.is_linear for fit in self._fits):
            raise ValueError("to_logistic needs x itself as the features: leave features=None.")
        if not all(fit.has_support_of(self._fits[0]) for fit in self._fits):
            raise ValueError(
                "to_logistic needs one support for all the classes, with mass all over it. "
                "Otherwise some odds are 0 or infinite, which Equation (2) cannot express."
            )
        if not self.class_prior_.all():
            raise ValueError("to_logistic needs every class prior to be positive.")
        table = np.column_stack([self.beta0_ + np.log(self.class_prior_), self.beta_])
        table = table[1:] - table[0] if len(table) == 2 else table - table.mean(axis=0)
        terms = Terms(self._terms.columns, self._terms.names, has_intercept=True)
        model = LogisticRegression()
        model._adopt(table, terms, self._encoder, self.classes_[0], needs_offset=False)
        model.classes_ = self.classes_
        model._training = None
        model._record(Penalties.none())
        return model


def _require_numeric(encoder: Any) -> None:
    if encoder is not None and not encoder.is_numeric:
        coded = [repr(name) for name, levels in encoder.levels.items() if levels is not None]
        raise TypeError(f"A support holds numbers, but {listing(coded)} is categorical.")


def _require_comparable(fits: list[SampleFit]) -> None:
    if len({fit.is_discrete for fit in fits}) > 1:
        raise ValueError(
            "Some supports are discrete and some continuous, and Bayes' rule cannot weigh a "
            "mass against a density. Use one kind for all the classes."
        )
    if len({len(fit.beta) for fit in fits}) > 1:
        raise ValueError("The supports give the classes different numbers of features.")


def _finite_rows(matrix: Matrix, terms: Terms) -> Array:
    if matrix.is_sparse:
        raise TypeError("GenerativeMaxEnt needs dense X, not sparse. Use X.toarray().")
    points = as_dense(matrix.load().stored()).astype(float, copy=False)
    if not np.isfinite(points).all():
        reject_non_finite(matrix, lambda row, column: f"X at row {row}, column {terms[column]!r}")
    return points


def _supports(given: Any, labels: list[Any]) -> list[Any]:
    if not is_labelled(given):
        return [given] * len(labels)
    # A fold may lack a class, so spare labels are no mistake.
    return by_label(given, labels, "support", "the classes", spare=True)


def _in_column_order(supports: list[Any], encoder: Any) -> Iterator[Any]:
    """The rows of a frame as a support, with their columns matched to X's, or to each other."""
    names = None if encoder is None else list(encoder.levels)
    for given in supports:
        support = _with_named_parts(given) if isinstance(given, Finite) else given
        if isinstance(support, Finite) and support.points.is_frame:
            points = support.points.data
            names = frames.column_names(points) if names is None else names
            points = columns_by_label(points, names, "The support", "the columns of X")
            yield Finite(as_finite(points, "The support"))
            continue
        if isinstance(support, Box) or (
            isinstance(support, Finite) and support.points.data.ndim > 1
        ):
            refuse_shuffled_positions(names or [], "The support's coordinates are positions")
        yield support


def _with_named_parts(support: Finite) -> Finite:
    """A MultiIndex or named tuples as a frame."""
    parts = support.points.level_names
    is_named = len(parts) > 1 and None not in parts
    return Finite(support.points.asked_of(parts)) if is_named else support


def _names_classes(given: Any, labels: list[Any]) -> bool:
    if frames.is_default_index(index := frames.index_of(given)) and frames.is_series(given):
        return set(labels) <= set(index)
    return is_labelled(given) or set(getattr(given, "_fields", ())) == set(labels)


def _class_prior(given: Any, labels: list[Any], totals: Array, has_one_order: bool) -> Array:
    if given is None or isinstance(given, str):
        if given not in (None, "empirical", "uniform"):
            raise ValueError(
                f"class_prior must be 'empirical', 'uniform' or a share by class, not {given!r}."
            )
        given = np.ones(len(labels)) if given == "uniform" else totals
    elif not (has_one_order or _names_classes(given, labels)):
        raise ValueError(
            "class_prior has no labels, and could follow either the categories of y or the sorted "
            "classes_. Give it as a dict by class."
        )
    refuse_bare_column(given, "class_prior", labels)
    given = by_label(given, labels, "class_prior", "the classes", spare=True)
    if np.shape(given) != (len(labels),):
        raise ValueError(f"class_prior needs one share for each of the classes {labels}.")
    shares = as_weights(given, len(labels), "class_prior")
    return shares / shares.sum()
