"""What the logit and the probit share: their parameters, their fit and their coefficients."""

from __future__ import annotations

from abc import ABC
from collections.abc import Hashable
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from maxent.classifiers.callers import refuse_transformed
from maxent.classifiers.counts import counted_classes, read_counts, refuse_other_columns
from maxent.classifiers.design import Design, Observed, Terms, per_class
from maxent.classifiers.estimator import LikelihoodClassifier
from maxent.classifiers.fitting import Fitted, fit_firth
from maxent.classifiers.formula_samples import from_right_side
from maxent.classifiers.inference.training import LinearTraining, Training
from maxent.classifiers.inputs import Cases, Labelled, read_rows
from maxent.classifiers.labels import is_sorted
from maxent.classifiers.linear import LinearClassifier
from maxent.classifiers.measurements import refuse_measurement
from maxent.classifiers.missing import MISSING_REMEDY
from maxent.classifiers.new_rows import record_columns, require_unseen_policy
from maxent.classifiers.offsets import read_linear_offset
from maxent.classifiers.penalties import has_lasso
from maxent.classifiers.reading import read_sample, require_in_memory
from maxent.classifiers.recoding import refuse_codes, refuse_lost_order
from maxent.classifiers.samples import Sample
from maxent.classifiers.selection import Coefficients, follows_columns
from maxent.classifiers.summary import Summarised
from maxent.core.cumulants import Bernoulli
from maxent.core.options import MAX_ITER, TOL, Options
from maxent.core.standardise import Declared
from maxent.data import frames
from maxent.data.columns import missing_error, missing_rows
from maxent.data.numbers import reject_non_finite
from maxent.linalg import Array, Matrix, View
from maxent.progress import Watch
from maxent.typing import Amounts, ByRow, Data, Frame, Limits, Values

if TYPE_CHECKING:
    import pandas as pd


def _offset_scores(
    matrix: Matrix, offset: Any, classes: Array, reference: int, index: Any, is_in_order: bool
) -> Array:
    return read_linear_offset(offset, matrix.shape[0], classes, reference, index, is_in_order)


def _observed(part: Labelled, matrix: Matrix, offset: Array | None, weight: float) -> Observed:
    matrix = matrix if part.index is None else View(matrix, part.index)
    offset = None if offset is None else part.used(offset)
    return Observed(matrix, part.weights / weight, part.chosen, offset, part.index)


class LinearModel(Summarised, LinearClassifier, LikelihoodClassifier, ABC):
    """A classifier with the features 1[y=j]·(1, x), and some link for two classes."""

    _link: Bernoulli
    _title: str
    _formula: str | None = None
    _offset_column: Any = None
    _weights_column: Any = None
    _follows_columns = True
    coef_ = Coefficients()
    intercept_: Array
    n_features_in_: int
    feature_names_in_: Array
    reference_: Hashable

    def __init__(
        self,
        l2: Amounts = "auto",
        l1: Amounts = 0.0,
        firth: bool = False,
        fit_intercept: bool = True,
        reference: Hashable = None,
        class_weight: Amounts | None = None,
        solver: str = "newton",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        *,
        formula: str | None = None,
        prior_mean: Amounts | None = None,
        bounds: Limits | None = None,
        standardize: bool = False,
        missing: str = "raise",
        unseen: str = "raise",
    ) -> None:
        self.l2 = l2
        self.l1 = l1
        self.firth = firth
        self.fit_intercept = fit_intercept
        self.reference = reference
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.formula = formula
        self.prior_mean = prior_mean
        self.bounds = bounds
        self.standardize = standardize
        self.missing = missing
        self.unseen = unseen

    def fit(
        self, X: Data, y: ByRow, sample_weight: ByRow | None = None, offset: ByRow | None = None
    ) -> Self:
        """Fit to labels.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
            It may be a memory map, or a Dask array or frame.
        y : labels of shape (n,), or column name
            A column of X that is named here, or as the weights or the offset, is not a term.
        sample_weight : array of shape (n,), or column name, optional
        offset : array of shape (n,) or, with more classes, (n, k), or column name, optional
            Added to the log-odds against `reference`. Prediction then needs it too, and reads one
            that was named from the new frame. A frame of offsets is read by class.

        Returns
        -------
        self
        """
        beside = {"y": y, "sample_weight": sample_weight, "offset": offset}
        with Watch():
            return self._fit_sample(self._read_sample(X, **beside))

    def _read_sample(self, X: Any, **beside: Any) -> Sample:
        for what in "sample_weight", "offset":
            refuse_transformed(X, beside.get(what), what)
        if self.formula is None:
            self._refuse_losing_formula("Another fit", ValueError)
            return read_sample(X, bool(self.fit_intercept), self.missing, **beside)
        return from_right_side(self.formula, X, bool(self.fit_intercept), self.missing, **beside)

    def fit_counts(
        self,
        X: Data,
        counts: Values | Frame,
        classes: Values | None = None,
        offset: ByRow | None = None,
    ) -> Self:
        """Fit to grouped counts or soft labels, with no copy of X.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        counts : array or frame of shape (n, k)
        classes : sequence, optional
            The label of each column, for a frame also as a dict by column. By default
            the frame's column names, or 0 to k − 1.
        offset : array, optional
            As in `fit`.

        Returns
        -------
        self
        """
        require_in_memory(X)
        if classes is None:
            refuse_other_columns(counts, X)
        sample = self._read_sample(X, counts=counts, offset=offset)
        return self._fit_sample(sample, classes)

    def _read_rows(self, sample: Sample, classes: Any) -> Cases:
        beside = sample.beside
        count = len(sample.matrices)
        if "counts" in beside:
            weighting = sample.index, sample.given("sample_weight"), self.class_weight
            rows = read_counts(sample.given("counts"), classes, count, *weighting)
            listed = counted_classes(sample.given("counts"), classes)
        else:
            weighting = sample.index, beside.get("sample_weight"), self.class_weight
            rows = read_rows(beside["y"], count, *weighting, sample.distinct_labels)
            listed = sample.declared_classes
        refuse_measurement(rows, sample)
        crosstab = sample.crosstab(rows.parts, len(rows.classes))
        return replace(rows, crosstab=crosstab, is_sorted=is_sorted(listed))

    def _fit_sample(self, sample: Sample, classes: Any = None) -> Self:
        self._require_options()
        return self._fit_rows(sample, self._read_rows(sample, classes))

    def _require_options(self) -> None:
        for name in "fit_intercept", "firth":
            if not isinstance(value := getattr(self, name, False), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {value!r}.")
        require_unseen_policy(self.unseen)

    def _terms_of(self, sample: Sample) -> Terms:
        has_intercept = (
            self.fit_intercept if sample.formula is None else sample.formula.has_intercept
        )
        return Terms.of(sample.width, sample.encoder, bool(has_intercept), sample.formula)

    def _fit_rows(self, sample: Sample, rows: Cases, declared: Declared | None = None) -> Self:
        encoder = sample.encoder
        offset = sample.beside.get("offset")
        terms = self._terms_of(sample)
        if not len(terms):
            raise ValueError("The model has no terms, not even an intercept.")
        reference = self._reference_position(rows.classes, sample)
        if reference and len(rows.classes) == 2:
            self._penalties(terms).require_unsigned(*rows.classes.tolist())
        if len(rows.classes) == 2 and not (self.bounds is None and self.prior_mean is None):
            refuse_lost_order("a bound or prior_mean")
        if offset is not None:
            refuse_lost_order("the offset")
            offset = sample.matrices.map(
                _offset_scores, offset, rows.classes, reference, sample.index, rows.is_sorted
            )
        source = rows.parts.map(_observed, sample.matrices, offset, rows.weight)

        def place(row: int, column: int) -> str:
            name = terms[column + terms.has_intercept]
            if source.local is None:
                return f"A value of X in column {name!r}"
            row = row if rows.index is None else rows.index[row]
            row = row if sample.kept is None else int(np.flatnonzero(sample.kept)[row])
            return f"X at row {row}, column {name!r}"

        def make_design() -> Design:
            return per_class(
                source,
                terms,
                len(rows.classes),
                has_offset=offset is not None,
                is_lasso=self._is_lasso(),
                link=self._link,
                declared=declared,
            )

        def name_bad_value() -> None:
            is_unread = frames.is_frame(sample.frame) and self.missing == "raise"
            columns = list(encoder.levels) if is_unread else []
            if masks := missing_rows(sample.frame, columns):
                raise missing_error(masks, MISSING_REMEDY) from None
            reject_non_finite(source.map(attrgetter("matrix")), place)

        # Beside its columns, a row has a class, a weight and any offsets.
        with source.held(sample.row_entries + 2 + (offset is not None) * len(rows.classes)):
            fitted = self._solve(make_design, rows, name_bad_value)
        self._adopt(
            fitted.coefficients, terms, encoder, rows.classes[reference], offset is not None
        )
        self._offset_column = sample.offset_column
        self._is_sorted = rows.is_sorted
        self._follows_columns = terms.layout is None or follows_columns(terms, self._given(sample))
        self._training: Training | None = None
        if declared is None:
            self._training = LinearTraining(self, fitted, rows, sample)
        return self

    def _given(self, sample: Sample) -> list[Any]:
        """The columns that a selector would choose among. A frame may also hold the outcome."""
        assert sample.source is not None
        columns = list(frames.column_names(sample.source.data))
        if self.formula is not None:
            return columns
        own = set(self._frame_columns())
        return [name for name in columns if name in own]

    def _adopt(
        self, coefficients: Array, terms: Terms, encoder: Any, reference: Any, needs_offset: bool
    ) -> None:
        """Set all that prediction needs, but for `classes_`."""
        self.beta_ = coefficients.ravel()
        self.coef_ = coefficients[:, terms.has_intercept :].copy()
        self.intercept_ = coefficients[:, : int(terms.has_intercept)].sum(axis=1)
        self.reference_, self._terms, self._encoder = reference, terms, encoder
        self._needs_offset, self._formula = needs_offset, None
        self._offset_column = None
        self._weights_column = None
        columns = None if encoder is None else self._frame_columns()
        record_columns(self, terms.columns if columns is None else len(columns), columns)

    @property
    def terms_(self) -> list[str]:
        """The name of each column of `coef_`."""
        self._require_fitted()
        return self._terms[self._terms.has_intercept :]

    @property
    def penalty(self) -> str | None:
        """It is "l1" if there is a lasso, so that `SelectFromModel` keeps the nonzero terms."""
        return "l1" if self._is_lasso() else None

    def __sklearn_clone__(self) -> Self:
        self._refuse_losing_formula("A clone", TypeError)
        return super().__sklearn_clone__()

    def _refuse_losing_formula(self, what: str, error: type[Exception]) -> None:
        if self._formula is not None:
            raise error(
                f"{what} would lose the formula {self._formula!r}, and fit every column that it "
                f"is given. Pass {type(self).__name__}(formula=...), with the right side alone."
            )

    def _is_lasso(self) -> bool:
        return has_lasso(self.l1)

    def _minimise(self, design: Design, rows: Cases, options: Options) -> Fitted:
        if not getattr(self, "firth", False):
            return super()._minimise(design, rows, options)
        if len(rows.classes) > 2:
            raise ValueError(f"firth=True needs two classes, but there are {len(rows.classes)}.")
        penalties = self._penalties(design.terms)
        if penalties.restrained.any() or not penalties.is_auto:
            raise ValueError(
                "firth=True is a penalty itself, so it cannot go with l1, bounds or a numeric l2."
            )
        return fit_firth(design, rows, options)

    def _reference_position(self, classes: Array, sample: Sample) -> int:
        labels = classes.tolist()
        if self.reference is None:
            order = sample.declared_classes or ()
            return next((labels.index(label) for label in order if label in labels), 0)
        if self.reference not in labels:
            raise ValueError(f"reference is {self.reference!r}, but the classes are {labels}.")
        if sample.beside.get("offset") is not None:
            refuse_codes("reference")
        return labels.index(self.reference)

    def reference_form(self) -> pd.DataFrame:
        """The parameters of Equation (3), by class (all but the reference) and term.

        Returns
        -------
        DataFrame
        """
        import pandas as pd

        self._require_fitted()
        others = pd.Index(self.classes_[self.classes_ != self.reference_], name="class")
        return pd.DataFrame(self._reference_coefficients(), others, list(self._terms))

    def _reference_coefficients(self) -> Array:
        table = self._by_class(np.column_stack([self.intercept_, self.coef_]))
        others = self.classes_ != self.reference_
        return (table[others] - table[~others])[:, not self._terms.has_intercept :]
