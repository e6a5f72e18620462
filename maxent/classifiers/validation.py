"""Choose a logistic regression's penalty by cross-validation."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import check_scoring, get_scorer

from maxent.classifiers.design import Design, Observed, per_class
from maxent.classifiers.fitting import Fitted, fit_design
from maxent.classifiers.folds import read_folds
from maxent.classifiers.inputs import Cases
from maxent.classifiers.logistic import LogisticRegression
from maxent.classifiers.path import AlongPath, follow, read_strengths, shown
from maxent.classifiers.penalties import Penalties
from maxent.classifiers.reading import require_in_memory
from maxent.core.options import MAX_ITER, TOL, Options
from maxent.data.levels import plain
from maxent.linalg import (
    Array,
    InMemory,
    Matrix,
    View,
    WithIntercept,
    gather,
    in_memory,
    products,
    select,
)
from maxent.typing import Amounts, ByRow, Data, Function, Limits, Splitter, Values

# Scores are compared to far fewer digits than a final fit has.
_PATH_TOL = 1e-6
# Strengths are scored together, up to so many scores at a time.
_STACKED_SCORES = 1 << 18
# Mean scores this close differ by rounding alone.
_TIE = 1e-12
# A fold of up to this many entries (400 MB) is copied, since each pass would gather it anew.
_COPIED_ENTRIES = 50_000_000


class LogisticRegressionCV(AlongPath, LogisticRegression):
    """Logistic regression whose penalty is chosen along a warm-started path.

    The penalty is strength·(l1_ratio·Σ|b| + (1 − l1_ratio)·Σ(b − prior_mean)²). Each fold is
    fitted as by `logistic_path`.

    Parameters
    ----------
    strengths : int or sequence of float
        The strengths to try, or how many to space between a model with no slopes and a nearly
        unpenalised one.
    l1_ratio : float
        0 is a ridge, 1 a lasso, and anything between an elastic net.
    cv : int, splitter or iterable of splits
        As in scikit-learn. A number gives stratified folds. A rare class that a training fold
        lacks is added to it, and left out of that fold's score.
    scoring : str or callable
        A scikit-learn scorer. It gets the test rows' encoded columns, and their weights, which
        include any class weights.
    rule : {"best", "1se"}
        Which strength to take: that with the best mean score, or the strongest whose mean score
        is within one standard error, over the folds, of the best.
    prior_mean, bounds, standardize
        As in `LogisticRegression`. Each fold is standardised by its own training rows.
    formula, missing
        As in `LogisticRegression`. Knots and medians come from all the rows.
    fit_intercept, reference, class_weight, solver, tol, max_iter, n_jobs, unseen
        As in `LogisticRegression`.

    Attributes
    ----------
    strengths_ : ndarray
        From the strongest.
    scores_ : ndarray of shape (folds, strengths)
    strength_ : float
        The one that was chosen, at which the model is fitted to all the rows.
    l1_, l2_ : float or ndarray
        The penalty at that strength.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> me.LogisticRegressionCV(cv=3).fit(X, y).predict([[0], [5]])
    array([0, 1])

    References
    ----------
    Friedman, Hastie and Tibshirani (2010). Regularization paths for generalized linear models via
    coordinate descent. Journal of Statistical Software 33.
    """

    def __init__(
        self,
        strengths: int | Values = 10,
        l1_ratio: float = 0.0,
        *,
        cv: int | Splitter | Iterable[tuple[Values, Values]] = 5,
        scoring: str | Function = "neg_log_loss",
        rule: str = "best",
        formula: str | None = None,
        prior_mean: Amounts | None = None,
        bounds: Limits | None = None,
        standardize: bool = False,
        fit_intercept: bool = True,
        reference: Hashable = None,
        class_weight: Amounts | None = None,
        solver: str = "newton",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        missing: str = "raise",
        unseen: str = "raise",
    ) -> None:
        self.strengths = strengths
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.formula = formula
        self.prior_mean = prior_mean
        self.bounds = bounds
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.reference = reference
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.missing = missing
        self.unseen = unseen

    def fit(
        self,
        X: Data,
        y: ByRow,
        sample_weight: ByRow | None = None,
        offset: ByRow | None = None,
        groups: ByRow | None = None,
    ) -> Self:
        """As `LogisticRegression.fit`. `groups` goes to the splitter.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, d)
        y : labels of shape (n,)
        sample_weight : array of shape (n,), optional
        offset : array or column name, optional
            As in `LogisticRegression.fit`.
        groups : array or column name, optional
            For a splitter that keeps groups of rows together.

        Returns
        -------
        self
        """
        beside = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        require_in_memory(X)
        return self._fit_sample(self._read_sample(X, **beside))

    def _require_options(self) -> None:
        super()._require_options()
        if self.rule not in ("best", "1se"):
            raise ValueError(f"rule must be 'best' or '1se', not {self.rule!r}.")
        if callable(self.scoring):
            check_scoring(self, self.scoring)  # it tells a metric from a scorer

    def _read_rows(self, sample: Any, classes: Any) -> Cases:
        rows = super()._read_rows(sample, classes)
        folds = read_folds(self.cv, sample, rows)
        if self.rule == "1se" and len(folds) < 2:
            raise ValueError("rule='1se' needs a standard error, and so two or more folds in cv.")
        return replace(rows, folds=folds)

    def _minimise(self, design: Design, rows: Cases, options: Options) -> Fitted:
        unit = self._penalties(design.terms)
        strengths = read_strengths(self.strengths, design, rows, unit)
        coarse = replace(options, tol=max(options.tol, _PATH_TOL))
        scores = np.array(
            [self._path(design, rows, unit, strengths, coarse, *fold) for fold in rows.folds]
        )
        if not np.isfinite(scores).all():
            raise ValueError(
                "The scorer gave a score that is not finite. Use larger folds, or another scorer."
            )
        strength = float(strengths[self._choice(scores)])
        fitted = fit_design(design, rows, unit.times(strength), options)
        self.strengths_ = strengths
        self.scores_ = scores
        self.strength_ = strength
        return fitted

    def _choice(self, scores: Array) -> int:
        """The strongest penalty whose mean score is good enough."""
        means = scores.mean(axis=0)
        slack = _TIE
        if self.rule == "1se":
            slack += scores[:, means.argmax()].std(ddof=1) / len(scores) ** 0.5
        return int(np.argmax(means >= means.max() - slack))

    def _path(
        self,
        whole: Design,
        rows: Cases,
        unit: Penalties,
        strengths: Array,
        options: Options,
        train: Array,
        test: Array,
    ) -> list[float]:
        """One fold's score at each strength."""
        assert rows.chosen is not None
        part, k = Cases.of(rows.classes, rows.chosen[train], rows.weights[train]), len(rows.classes)
        if not (counts := np.bincount(rows.chosen[train], minlength=k)).all():
            raise ValueError(
                f"A training fold has no rows of class {plain(rows.classes[counts.argmin()])!r}. "
                "Use fewer folds, or stratified ones."
            )
        if not len(test):
            raise ValueError("A test fold has no rows with positive weight. Use fewer folds.")
        source = in_memory(whole.source)
        offsets = [
            None if source.offset is None else source.offset[:, side] for side in (train, test)
        ]
        shares = part.weights / part.weight
        fold = Observed(_rows_of(source.matrix, train), shares, part.chosen, offsets[0])
        design = per_class(InMemory(fold), whole.terms, k, is_lasso=self._is_lasso())
        held_out = _rows_of(source.matrix, test)
        first = int(design.has_intercept)
        scores = []
        for stretch in follow(design, part, unit, strengths, options):
            tables = shown(design, stretch)
            if self.scoring in ("neg_log_loss", "accuracy", None):
                # scikit-learn's scorers take longer to check their input than a small fit takes.
                used = _columns_of(held_out, stretch.columns[first:] - first)
                matrix = WithIntercept(used) if first else used
                most = max(_STACKED_SCORES // (k * len(test)), 1)
                for start in range(0, len(tables), most):
                    stack = tables[start : start + most]
                    scores += self._held_out_scores(stack, matrix, rows, test, offsets[1]).tolist()
                continue
            if source.offset is not None:
                raise ValueError("With an offset, scoring must be 'neg_log_loss' or 'accuracy'.")
            for table in tables:
                coefficients = np.zeros((len(table), len(design.terms)))
                coefficients[:, stretch.columns] = table
                scores.append(self._by_scorer(design, coefficients, held_out, rows, test))
        return scores

    def _held_out_scores(
        self, tables: Array, matrix: Matrix, rows: Cases, test: Array, offset: Array | None
    ) -> Array:
        """The log-likelihood or the accuracy of each table of coefficients."""
        assert rows.chosen is not None
        count, classes, columns = tables.shape
        flat = products(matrix, tables.swapaxes(0, 1).reshape(classes * count, columns))
        scores = self._by_class(flat.reshape(classes, -1))
        scores = scores if offset is None else scores + np.tile(offset, count)
        chosen = np.tile(rows.chosen[test], count)
        if self.scoring == "neg_log_loss":
            by_row = self._log_probabilities(scores)[np.arange(len(chosen)), chosen]
        else:
            by_row = scores.argmax(axis=0) == chosen
        return np.average(by_row.reshape(count, -1), axis=1, weights=rows.weights[test])

    def _by_scorer(
        self, design: Design, coefficients: Array, matrix: Matrix, rows: Cases, test: Array
    ) -> float:
        assert rows.chosen is not None
        model = LogisticRegression(fit_intercept=design.has_intercept, n_jobs=self.n_jobs)
        model.classes_ = rows.classes
        model._adopt(coefficients, replace(design.terms, names=None), None, rows.classes[0], False)
        extra = {} if (rows.weights == 1).all() else {"sample_weight": rows.weights[test]}
        labels = rows.classes[rows.chosen[test]]
        return float(get_scorer(self.scoring)(model, matrix.load().stored(), labels, **extra))


def _columns_of(matrix: Matrix, columns: Array) -> Matrix:
    return matrix if len(columns) == matrix.shape[1] else select(matrix, columns)


def _rows_of(matrix: Matrix, rows: Array) -> Matrix:
    view = View(matrix, rows)
    return gather(view) if len(rows) * matrix.row_entries <= _COPIED_ENTRIES else view
