"""Turn a score for each class into predictions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score

from maxent.core.grouped import softmax
from maxent.data.frames import aligned, index_of
from maxent.data.numbers import reject_non_finite
from maxent.linalg import (
    Array,
    Matrix,
    NonFiniteError,
    is_small,
    parallel,
    require_finite,
    row_blocks,
)
from maxent.linalg.threads import end_to_end


class ScoringClassifier(ClassifierMixin, BaseEstimator):
    """Predictions from a score for each class."""

    def _scores(self, X: Any) -> Array:
        """(k, n) log probabilities, up to a constant in each column."""
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Array:
        """P(y | x), with a column for each of `classes_`."""
        return probabilities(self._scores(X))

    def predict_log_proba(self, X: Any) -> Array:
        """log P(y | x), exact also where the probability underflows."""
        return log_probabilities(self._scores(X))

    def predict(self, X: Any) -> Array:
        """The most probable label of each row."""
        scores = self._scores(X)
        return self.classes_[scores.argmax(axis=0)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> float:
        """The weighted share of rows that are predicted rightly. `options` go to `predict`."""
        y, weights = (
            aligned(y, index_of(X), "y"),
            aligned(sample_weight, index_of(X), "sample_weight"),
        )
        return float(accuracy_score(y, self.predict(X, **options), sample_weight=weights))

    def _products(
        self, matrix: Matrix, coefficients: Array, what: str, names: Sequence[str] | None = None
    ) -> Array:
        return self._by_block(matrix, coefficients[None], lambda scores, _: scores[0], what, names)

    def _by_block(
        self,
        matrix: Matrix,
        coefficients: Array,
        finish: Callable[[Array, slice], Array],
        what: str,
        names: Sequence[str] | None,
    ) -> Array:
        """Turn each block's (c, n) scores into rows of the result, while they are in cache."""

        def predict(cut: slice) -> Array:
            return finish(require_finite(matrix.take(cut).load().matvec(coefficients)), cut)

        def place(row: int, column: int) -> str:
            return f"{what} at row {row}, column {names[column] if names else column!r}"

        cuts = row_blocks(matrix, len(coefficients))
        try:
            with np.errstate(all="ignore") if is_small(matrix) else parallel(self.n_jobs):
                return end_to_end(predict, cuts)
        except NonFiniteError:
            reject_non_finite(matrix, place)
            raise ValueError(f"{what} holds values so large that the scores overflow.") from None


def probabilities(scores: Array) -> Array:
    return softmax(scores)[0].T


def log_probabilities(scores: Array) -> Array:
    return (scores - softmax(scores.copy())[1]).T
