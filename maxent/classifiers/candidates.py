"""Which labels are candidates for each row, and predictions among them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from maxent.classifiers.features import count_rows, read_allowed
from maxent.classifiers.inputs import shared_index
from maxent.classifiers.offsets import read_offset, require_named_offset
from maxent.classifiers.reading import require_in_memory
from maxent.classifiers.scoring import ScoringClassifier, accuracy, log_probabilities, probabilities
from maxent.data.labels import with_labels
from maxent.data.sources import by_name
from maxent.linalg import Array, Matrix, wrap
from maxent.typing import ByRow, Data


def read_shifts(
    offset: Any, count: int, classes: Array, index: Any, allowed: Array | None, is_sorted: bool
) -> Array | None:
    """The (k, n) offsets. `is_sorted` says whether the user listed the classes in sorted order."""
    if offset is None:
        return None
    offset = with_labels(offset)
    if not is_sorted:
        require_named_offset(offset, classes)
    return read_offset(offset, count, classes.tolist(), 0, index, allowed)


class CandidateClassifier(ScoringClassifier):
    """A model that scores each allowed label by `beta_`·features(X, label), and any offset."""

    def _candidates(self, X: Any, offset: Any) -> tuple[Iterator[tuple[Matrix, str]], Array | None]:
        """The features of each class, and (k, n) shifts that are −inf where it is not allowed."""
        self._require_fitted()
        offset = self._offset_for(X, offset)
        index = shared_index(X, offset=offset)
        X = self._schema.conform(X)
        self._witness.require_same_features(self.features, X)
        allowed = read_allowed(self.allowed, X, self.classes_, is_fitting=False)
        shifts = read_shifts(offset, count_rows(X), self.classes_, index, allowed, self._is_sorted)
        if allowed is not None:
            shifts = np.where(allowed, 0.0 if shifts is None else shifts, -np.inf)
        return self._features_by_class(X, allowed), shifts

    def _features_by_class(self, X: Any, allowed: Array | None) -> Iterator[tuple[Matrix, str]]:
        """The features of each class, and what an error should call them."""
        for values, what in self._schema.read(self.features, X, self.classes_, allowed):
            matrix = wrap(values)
            if matrix.shape[1] != len(self.beta_):
                raise ValueError(
                    f"{what} has {matrix.shape[1]} columns, but had {len(self.beta_)} in fit."
                )
            yield matrix, what

    def _scores(self, X: Any, offset: Any = None) -> Array:
        by_class, shifts = self._candidates(X, offset)
        scores = np.array([self._products(matrix, self.beta_, what) for matrix, what in by_class])
        return scores if shifts is None else scores + shifts

    def predict_proba(self, X: Data, offset: ByRow | None = None) -> Array:
        """P(y | x), with a column for each of `classes_`. It is 0 where a label is not allowed.

        Parameters
        ----------
        X : anything that `features` takes
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (n, k)
            A column for each of `classes_`.
        """
        return probabilities(self._scores(X, offset))

    def predict_log_proba(self, X: Data, offset: ByRow | None = None) -> Array:
        """log P(y | x), exact also where the probability underflows.

        Parameters
        ----------
        X : anything that `features` takes
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (n, k)
            A column for each of `classes_`.
        """
        return log_probabilities(self._scores(X, offset))

    def predict(self, X: Data, offset: ByRow | None = None) -> Array:
        """The most probable label of each row.

        Parameters
        ----------
        X : anything that `features` takes
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (n,)
        """
        scores = self._scores(X, offset)
        return self.classes_[scores.argmax(axis=0)]

    def score(
        self, X: Data, y: ByRow, sample_weight: ByRow | None = None, offset: ByRow | None = None
    ) -> float:
        """The weighted share of rows that are predicted rightly.

        Parameters
        ----------
        X : anything that `features` takes
        y : labels of shape (n,)
        sample_weight : array of shape (n,), optional
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        float
        """
        require_in_memory(X)
        offset = by_name(X, offset, "offset")
        return accuracy(self.predict(X, offset), self.classes_, X, y, sample_weight, offset=offset)
