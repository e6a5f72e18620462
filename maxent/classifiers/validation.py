"""Choose a logistic regression's penalty by cross-validation."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer

from maxent.classifiers.design import Design, Observed, Terms, per_class
from maxent.classifiers.fitting import Fitted, fit_design, penalised
from maxent.classifiers.folds import read_folds
from maxent.classifiers.inputs import Cases
from maxent.classifiers.logistic import LogisticRegression
from maxent.classifiers.penalties import Penalties
from maxent.classifiers.samples import from_arrays
from maxent.core.fit import fit
from maxent.core.options import MAX_ITER, TOL, Options
from maxent.data.levels import plain
from maxent.data.numbers import as_finite
from maxent.linalg import (
    Array,
    InMemory,
    Matrix,
    View,
    WithIntercept,
    gather,
    in_memory,
    products,
    require_finite,
)

# Scores are compared to far fewer digits than a final fit has.
_PATH_TOL = 1e-6
# A fold of up to this many entries (400 MB) is copied, since each pass would gather it anew.
_COPIED_ENTRIES = 50_000_000


class LogisticRegressionCV(LogisticRegression):
    """Logistic regression whose penalty is chosen along a warm-started path.

    The penalty is strength·(l1_ratio·Σ|b| + (1 − l1_ratio)·Σ b²).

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
    fit_intercept, reference, class_weight, solver, tol, max_iter, n_jobs, missing, unseen
        As in `LogisticRegression`.

    Attributes
    ----------
    strengths_ : ndarray
        From the strongest.
    scores_ : ndarray of shape (folds, strengths)
    strength_, l1_, l2_ : float
        The penalty with the best mean score, at which the model is fitted to all the rows.
    """

    def __init__(
        self,
        strengths: Any = 10,
        l1_ratio: float = 0.0,
        *,
        cv: Any = 5,
        scoring: Any = "neg_log_loss",
        fit_intercept: bool = True,
        reference: Any = None,
        class_weight: Any = None,
        solver: str = "newton",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        missing: str = "raise",
        unseen: str = "raise",
    ) -> None:
        self.strengths, self.l1_ratio, self.cv, self.scoring = strengths, l1_ratio, cv, scoring
        self.fit_intercept, self.reference, self.class_weight = (
            fit_intercept,
            reference,
            class_weight,
        )
        self.solver, self.tol, self.max_iter, self.n_jobs = solver, tol, max_iter, n_jobs
        self.missing, self.unseen = missing, unseen

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """As `LogisticRegression.fit`. `groups` goes to the splitter."""
        beside = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        return self._fit_sample(from_arrays(X, bool(self.fit_intercept), self.missing, **beside))

    def _read_rows(self, sample: Any, classes: Any) -> Cases:
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise ValueError(f"l1_ratio must be a number from 0 to 1, not {self.l1_ratio!r}.")
        rows = super()._read_rows(sample, classes)
        return replace(rows, folds=read_folds(self.cv, sample, rows))

    def _penalties(self, terms: Terms) -> Penalties:
        return Penalties(np.array(1.0 - self.l1_ratio), np.array(float(self.l1_ratio)))

    def _is_lasso(self) -> bool:
        return self.l1_ratio > 0

    def _grid(self, design: Design, weight: float) -> Array:
        if not isinstance(self.strengths, Integral):
            strengths = as_finite(self.strengths, "strengths")
            if strengths.ndim != 1 or not len(strengths) or strengths.min() <= 0:
                raise ValueError("strengths must be a count, or a list of positive numbers.")
            return np.sort(strengths)[::-1]
        if self.strengths < 1:
            raise ValueError(f"strengths must be at least 1, not {self.strengths}.")
        dual = design.dual
        factor = dual.units.factor
        scales = dual.scales.take(np.arange(len(factor)))
        used = ~np.asarray(dual.units.constant)
        used[: int(design.has_intercept)] = False
        if not used.any():
            return np.ones(1)
        # From flattening the widest column, to barely touching the narrowest. A rare dummy is
        # as wide as a common one here.
        sizes = (np.where(scales.offset > 0, scales.spread, scales.typical) / factor)[used]
        if not self.l1_ratio:
            top = weight * ((scales.spread / factor)[used] ** 2).max()
            return np.geomspace(
                top,
                1e-5 * max(weight, 1e3) * min(sizes.min() ** 2, top / weight),
                int(self.strengths),
            )
        gradient = dual.units.sums(require_finite(dual.evaluate(dual.start())[1]))
        pulls = weight * np.abs(gradient[:, used]).max(axis=0) / self.l1_ratio
        if not pulls.any():
            return np.ones(1)
        return np.geomspace(
            pulls.max(), 1e-3 * (pulls / sizes).max() * sizes.min(), int(self.strengths)
        )

    def _minimise(self, design: Design, rows: Cases, options: Options) -> Fitted:
        strengths = self._grid(design, rows.weight)
        coarse = replace(options, tol=max(options.tol, _PATH_TOL))
        scores = np.array(
            [self._path(design, rows, strengths, coarse, *fold) for fold in rows.folds]
        )
        if not np.isfinite(scores).all():
            raise ValueError(
                "The scorer gave a score that is not finite. Use larger folds, or another scorer."
            )
        # Of strengths that tie, the strongest.
        means = scores.mean(axis=0)
        strength = float(strengths[np.argmax(means >= means.max() - 1e-12)])
        penalties = self._penalties(design.terms).times(strength)
        fitted = fit_design(design, rows, penalties, options)
        self.strengths_, self.scores_, self.strength_, self.l1_ = (
            strengths,
            scores,
            strength,
            penalties.l1,
        )
        return fitted

    def _path(
        self,
        whole: Design,
        rows: Cases,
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
        beta = design.dual.start()
        scores = []
        for strength in strengths:
            problem = penalised(design, part, self._penalties(design.terms).times(strength))
            solution = fit(problem, options, beta)
            beta = solution.point.beta
            scores.append(
                self._score(design, solution.coefficients, held_out, rows, test, offsets[1])
            )
        return scores

    def _score(
        self,
        design: Design,
        coefficients: Array,
        matrix: Matrix,
        rows: Cases,
        test: Array,
        offset: Array | None,
    ) -> float:
        assert rows.chosen is not None
        chosen, weights = rows.chosen[test], rows.weights[test]
        if self.scoring in ("neg_log_loss", "accuracy", None):
            # scikit-learn's scorers take longer to check their input than a small fit takes.
            scores = self._by_class(
                products(WithIntercept(matrix) if design.has_intercept else matrix, coefficients)
            )
            scores = scores if offset is None else scores + offset
            if self.scoring != "neg_log_loss":
                return float(np.average(scores.argmax(axis=0) == chosen, weights=weights))
            return float(
                self._log_probabilities(scores)[np.arange(len(test)), chosen]
                @ weights
                / weights.sum()
            )
        if offset is not None:
            raise ValueError("With an offset, scoring must be 'neg_log_loss' or 'accuracy'.")
        model = LogisticRegression(fit_intercept=design.has_intercept, n_jobs=self.n_jobs)
        model.classes_ = rows.classes
        model._adopt(coefficients, replace(design.terms, names=None), None, rows.classes[0], False)
        extra = {} if (rows.weights == 1).all() else {"sample_weight": weights}
        return float(
            get_scorer(self.scoring)(model, matrix.load().stored(), rows.classes[chosen], **extra)
        )


def _rows_of(matrix: Matrix, rows: Array) -> Matrix:
    view = View(matrix, rows)
    return gather(view) if len(rows) * matrix.row_entries <= _COPIED_ENTRIES else view
