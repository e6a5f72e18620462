"""Logistic regression: conditional maximum entropy with the features 1[y=j]·(1, x)."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from maxent.classifiers.conditional import ConditionalMaxEnt, log_probabilities, probabilities
from maxent.classifiers.design import Design, Terms, per_class
from maxent.classifiers.inputs import read_matrix, read_offset, read_rows
from maxent.dual.solve import MAX_ITER, TOL
from maxent.matrices import Array, Matrix, View
from maxent.tables.frames import categories, index_of

if TYPE_CHECKING:
    import pandas as pd


class LogisticRegression(ConditionalMaxEnt):
    """Logistic regression for two or more classes, as a scikit-learn estimator.

    Minimises −Σ w_i log P(y_i | x_i) + Σ l2·b² + l1·Σ|b|, with the intercepts free. With three or
    more classes the penalty applies to the symmetric form, which has a row of b for each class.

    Parameters
    ----------
    l2 : "auto", float, or one per column
        scikit-learn's `C` is 1/(2·l2). "auto" adds no penalty unless the classes are separated;
        then it warns, and puts a unit-free ridge on the terms at fault.
    l1 : float
    fit_intercept : bool
    reference : label, optional
        The class that `reference_form` and `offset` compare with. By default, the first category
        of a categorical outcome, or else the first of `classes_`.
    class_weight : dict or "balanced", optional
    solver : {"newton", "scipy", "cvxpy"}
    tol : float
        The largest residual of Equation (4), per unit weight, in standard deviations.
    max_iter : int
    n_jobs : int, optional
        Threads to use. By default, as many as BLAS is allowed.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.
    reference_ : label
    beta_, loglik_, l2_, separation_, report_
        As in `ConditionalMaxEnt`.
    """

    def __init__(
        self,
        l2: Any = "auto",
        l1: float = 0.0,
        *,
        fit_intercept: bool = True,
        reference: Any = None,
        class_weight: Any = None,
        solver: str = "newton",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
    ) -> None:
        self.l2 = l2
        self.l1 = l1
        self.fit_intercept = fit_intercept
        self.reference = reference
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to labels.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : labels of shape (n,)
        sample_weight : array of shape (n,), optional
        offset : array of shape (n,) or, with more classes, (n, k), optional
            Added to the log-odds against `reference`. Prediction then needs it too.
        """
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        matrix, names = read_matrix(X)
        (count, width), index = matrix.shape, index_of(X)
        rows = read_rows(y, count, index, sample_weight, self.class_weight)
        reference = self._reference_position(rows.classes, y)
        if offset is not None:
            offset = read_offset(offset, count, len(rows.classes), reference, index)
        if rows.index is not None:
            matrix = View(matrix, rows.index)
            offset = None if offset is None else offset[:, rows.index]
        terms = Terms(width, names, has_intercept=bool(self.fit_intercept))

        def place(row: int, column: int) -> str:
            name = terms[column + terms.has_intercept]
            return f"X at row {row if rows.index is None else rows.index[row]}, column {name!r}"

        coefficients = self._solve(matrix, terms, rows, place, offset).coefficients
        self.beta_ = coefficients.ravel()
        self.coef_ = coefficients[:, terms.has_intercept :].copy()
        self.intercept_ = coefficients[:, 0] * terms.has_intercept + 0.0
        self.reference_, self.n_features_in_ = rows.classes[reference], width
        self._terms, self._needs_offset = terms, offset is not None
        vars(self).pop("feature_names_in_", None)
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        return self

    def _reference_position(self, classes: Array, y: Any) -> int:
        labels = classes.tolist()
        if self.reference is None:
            return next((labels.index(c) for c in categories(y) or () if c in labels), 0)
        if self.reference not in labels:
            raise ValueError(f"reference is {self.reference!r}, but the classes are {labels}.")
        return labels.index(self.reference)

    def _design(self, matrix: Matrix, terms: Terms, shares: Array, classes: int) -> Design:
        return per_class(matrix, terms, shares, classes, is_lasso=self.l1 > 0)

    def _by_class(self, values: Array) -> Array:
        """Give the first of two classes its row of zeros."""
        return np.vstack([np.zeros_like(values), values]) if len(values) == 1 else values

    def _scores(self, X: Any, offset: Any = None) -> Array:
        self._require_fitted()
        matrix = read_matrix(X, self._terms.names)[0]
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        scores = self._by_class(self._products(matrix, self.coef_, "X") + self.intercept_[:, None])
        if offset is not None:
            reference = self.classes_.tolist().index(self.reference_)
            return scores + read_offset(
                offset, matrix.shape[0], len(scores), reference, index_of(X)
            )
        if self._needs_offset:
            raise ValueError(
                "This model was fitted with an offset, so prediction needs offset= too."
            )
        return scores

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """The log-odds of the second class or, with more classes, a score for each."""
        scores = self._scores(X, offset)
        return scores[1] - scores[0] if len(scores) == 2 else scores.T

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """P(y | x), with a column for each of `classes_`."""
        return probabilities(self._scores(X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Array:
        """log P(y | x), exact also where the probability underflows."""
        return log_probabilities(self._scores(X, offset))

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The most probable label of each row."""
        scores = self._scores(X, offset)
        return self.classes_[scores.argmax(axis=0)]

    def reference_form(self) -> "pd.DataFrame":
        """The parameters of Equation (3), by class (all but the reference) and term."""
        import pandas as pd

        self._require_fitted()
        table = self._by_class(np.column_stack([self.intercept_, self.coef_]))
        others = self.classes_ != self.reference_
        table = (table[others] - table[~others])[:, not self._terms.has_intercept :]
        return pd.DataFrame(table, pd.Index(self.classes_[others], name="class"), list(self._terms))
