"""Turn a score for each class into predictions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from maxent.classifiers.inputs import read_weights, shared_index
from maxent.classifiers.labels import one_per_row
from maxent.core.cumulants import softmax
from maxent.data import frames
from maxent.data.levels import encode, lookalike, plain
from maxent.data.numbers import reject_non_finite
from maxent.data.sources import by_name
from maxent.errors import listing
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
from maxent.typing import ByRow, Data

# A test fold may have up to this share of labels that the fit never saw, in place of a class.
_RARE_LABELS = 0.25


class ScoringClassifier(ClassifierMixin, BaseEstimator):
    """Predictions from a score for each class."""

    def _scores(self, X: Any) -> Array:
        """(k, n) log probabilities, up to a constant in each column."""
        raise NotImplementedError

    def predict_proba(self, X: Data) -> Array:
        """P(y | x), with a column for each of `classes_`.

        Parameters
        ----------
        X : rows like those of the fit

        Returns
        -------
        ndarray of shape (n, k)
            A column for each of `classes_`.
        """
        return probabilities(self._scores(X))

    def predict_log_proba(self, X: Data) -> Array:
        """log P(y | x), exact also where the probability underflows.

        Parameters
        ----------
        X : rows like those of the fit

        Returns
        -------
        ndarray of shape (n, k)
            A column for each of `classes_`.
        """
        return log_probabilities(self._scores(X))

    def predict(self, X: Data) -> Array:
        """The most probable label of each row.

        Parameters
        ----------
        X : rows like those of the fit

        Returns
        -------
        ndarray of shape (n,)
        """
        scores = self._scores(X)
        return self.classes_[scores.argmax(axis=0)]

    def score(self, X: Data, y: ByRow, sample_weight: ByRow | None = None) -> float:
        """The weighted share of rows that are predicted rightly.

        Parameters
        ----------
        X : rows like those of the fit
        y : labels of shape (n,)
        sample_weight : array of shape (n,), optional

        Returns
        -------
        float
        """
        return accuracy(self.predict(X), self.classes_, X, y, sample_weight)

    def _offset_for(self, X: Any, offset: Any) -> Any:
        """The offset of new rows: the one given, or else the column that the fit named."""
        if offset is None and self._offset_column is not None and frames.is_frame(X):
            return frames.column(X, self._offset_column)
        if offset is None and self._needs_offset:
            raise ValueError(
                "This model was fitted with an offset, so prediction needs offset= too."
            )
        return by_name(X, offset, "offset")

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


def accuracy(
    predicted: Array, classes: Array, X: Any, y: Any, sample_weight: Any, **beside: Any
) -> float:
    """A label that is none of the classes counts as a miss, unless y has another coding."""
    count = len(predicted)
    y = by_name(X, y, "y")
    sample_weight = by_name(X, sample_weight, "sample_weight")
    index = shared_index(X, y=y, sample_weight=sample_weight, **beside)
    codes, labels = encode(one_per_row(y, count), "y")
    position = {plain(label): code for code, label in enumerate(classes)}
    found = np.array([position.get(plain(label), -1) for label in labels])
    for label in labels[found < 0]:
        is_other_type = isinstance(label, str) != isinstance(classes[0], str)
        is_fraction = isinstance(label, float | np.floating) and label % 1 != 0
        if (remark := lookalike(label, classes)) or is_other_type or is_fraction:
            shown = listing(map(repr, position))
            raise ValueError(f"y holds {plain(label)!r}, but the classes are {shown}.{remark}")
    lacks_a_class = np.count_nonzero(found >= 0) < len(classes) <= len(labels)
    if lacks_a_class and (found[codes] < 0).mean() > _RARE_LABELS:
        raise ValueError(
            f"y holds {listing(repr(plain(label)) for label in labels)}, but the classes are "
            f"{listing(map(repr, position))}. Code it as it was in the fit."
        )
    hits = (found[codes] >= 0) & (classes[found[codes]] == predicted)
    if sample_weight is None:
        return float(hits.mean())
    weights = read_weights(sample_weight, count, "sample_weight", index)
    return float(np.average(hits, weights=weights))


def probabilities(scores: Array) -> Array:
    return softmax(scores)[0].T


def log_probabilities(scores: Array) -> Array:
    return (scores - softmax(scores.copy())[1]).T
