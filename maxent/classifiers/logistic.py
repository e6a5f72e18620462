"""Logistic regression: conditional maximum entropy with the features 1[y=j]·(1, x)."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.metaestimators import available_if

from maxent.classifiers.conditional import ConditionalMaxEnt
from maxent.classifiers.design import LOGIT
from maxent.classifiers.inputs import Cases
from maxent.classifiers.labels import read_classes
from maxent.classifiers.linear_model import LinearModel
from maxent.classifiers.new_rows import matrix_for_prediction
from maxent.classifiers.reading import require_in_memory
from maxent.classifiers.targets import read_class_targets
from maxent.data.levels import plain
from maxent.linalg import Array, WithIntercept, parallel
from maxent.typing import Data, Shaped


class LogisticRegression(LinearModel, ConditionalMaxEnt):
    """Logistic regression for two or more classes, as a scikit-learn estimator.

    It is `ConditionalMaxEnt` with the features 1[y=j]·(1, x), which a fit never writes out.
    Minimises −Σ w_i log P(y_i | x_i) + Σ l2·(b − prior_mean)² + Σ l1·|b| within any bounds, with
    the intercepts free. With three or more classes the penalty applies to the symmetric form,
    which has a row of b for each class.

    Parameters
    ----------
    l2 : "auto", float, one per column, or dict by term or variable
        scikit-learn's `C` is 1/(2·l2). "auto" adds no penalty unless the classes are separated;
        then it warns, and puts a unit-free ridge on the terms at fault.
    l1 : float, one per column, or dict by term or variable
        In any dict, a variable's key covers its own dummies and not its interactions, and what is
        left out gets 0.
    prior_mean : float, one per column, or dict by term or variable, optional
        The centre of the ridge. For two classes.
    bounds : (low, high), a list of one per column, or dict by term or variable, optional
        None is an open end. For two classes.
    standardize : bool
        Whether `l2` and `l1` act on columns scaled to unit weighted standard deviation.
        `coef_`, `prior_mean` and `bounds` stay in the columns' own units.
    firth : bool
        Firth's bias reduction, which is finite on separated data. For two classes, with no other
        penalty.
    fit_intercept : bool
    reference : label, optional
        The class that `reference_form` and `offset` compare with. By default, the first category
        of a categorical outcome, or else the first of `classes_`.
    class_weight : dict, Series or "balanced", optional
    formula : str, optional
        The right side of a formula, such as "a + C(b)", which makes the terms from a frame. It is
        evaluated as Python code, so it must not come from an untrusted source.
    missing : {"raise", "drop", "indicator"}
        What to do with a frame's missing values. "drop" leaves out those training rows.
        "indicator" fills a numeric gap with the training median and adds a column that marks it,
        and makes a categorical gap a level, at prediction too.
    unseen : {"raise", "reference"}
        What to do at prediction with a level that the fit never saw.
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
    terms_ : list of str
        The name of each column of `coef_`. A categorical column has one for each level but its
        first.
    beta_, loglik_, l2_, l1_, separation_, report_
        As in `ConditionalMaxEnt`.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> me.LogisticRegression().fit(X, y).coef_.round(3)
    array([[1.214]])

    References
    ----------
    Albert and Anderson (1984). On the existence of maximum likelihood estimates in logistic
    regression models. Biometrika 71.

    Firth (1993). Bias reduction of maximum likelihood estimates. Biometrika 80.
    """

    _link = LOGIT
    _title = "Logistic regression"

    def features(self, X: Data, label: Hashable) -> Shaped:
        """The features 1[y=j]·(1, x) of one label, with a column for each entry of `beta_`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        label
            One of `classes_`. Of two classes, the first has features of 0.

        Returns
        -------
        ndarray or sparse array
            P(label | x) is proportional to exp(`beta_`·features), beside any offset.
        """
        self._require_fitted()
        labels = self.classes_.tolist()
        if label not in labels:
            raise ValueError(f"label is {plain(label)!r}, but the classes are {labels}.")
        matrix = matrix_for_prediction(X, self._encoder, self.unseen)
        self._require_width(matrix.shape[1])
        x = (WithIntercept(matrix) if self._terms.has_intercept else matrix).load().stored()
        indicator = np.eye(len(labels))[None, labels.index(label), -len(self.coef_) :]
        return sparse.kron(indicator, x, "csr") if sparse.issparse(x) else np.kron(indicator, x)

    def _scores(self, X: Any, offset: Any = None) -> Array:
        return self.predict_log_proba(X, offset).T

    @available_if(lambda self: hasattr(self, "l2"))
    def fit_moments(self, X: Any, targets: Any, classes: Any) -> Self:
        """Solve Equation (4) for a declared right side, with no labels.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        targets : array or frame of shape (k, 1 + d)
            For each class j, the mean over all the rows of 1[y=j]·(1, x), as in `report_.target`.
            The classes' targets add up to the means of X, so one class may be left out: any one
            of a frame, which is read by class and term, or else the first of `classes`.
        classes : sequence
            The labels, in the order of an array's rows.

        Returns
        -------
        LogisticRegression
            It has no `summary`, since declared targets have no sampling error.

        Raises
        ------
        InfeasibleError
            If no probabilities for these rows have these moments.
        """
        self._require_options()
        if self.firth or self.class_weight is not None:
            raise ValueError(
                "fit_moments has no labels, so it takes neither firth nor class_weight."
            )
        require_in_memory(X)
        sample = self._read_sample(X)
        rows = Cases.of(read_classes(classes)[1], None, np.ones(sample.matrix.shape[0]))
        terms = self._terms_of(sample)
        with parallel(self.n_jobs):
            table = read_class_targets(targets, classes, terms, sample.matrix)
        return self._fit_rows(sample, rows, self._declared(table, terms))
