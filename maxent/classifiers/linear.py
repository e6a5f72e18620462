"""Predictions from coefficients and intercepts, on rows in memory or in chunks."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from maxent.chunks import as_source, is_in_memory
from maxent.classifiers.inputs import shared_index
from maxent.classifiers.new_rows import matrix_for_prediction, require_width
from maxent.classifiers.offsets import read_linear_offset
from maxent.classifiers.reading import paired
from maxent.classifiers.scoring import ScoringClassifier, accuracy, log_probabilities, probabilities
from maxent.data import frames
from maxent.data.gaps import own_columns
from maxent.data.sources import by_name
from maxent.linalg import Array, Dense, Matrix
from maxent.typing import ByRow, Data


def _predictions(X: Any, model: LinearClassifier, link: str, offset: Any, empty: Array) -> Array:
    return model._predict_part(link, X, offset) if X.shape[0] else empty


def _hits(
    X: Any, model: LinearClassifier, y: Any, weights: Any, offset: Any
) -> tuple[float, float] | None:
    weight = X.shape[0] if weights is None else np.sum(weights)
    return (model.score(X, y, weights, offset) * weight, weight) if weight else None


class LinearClassifier(ScoringClassifier):
    """A model whose scores are `coef_`·x + `intercept_`, and any offset."""

    _is_sorted = True
    """Whether the fit had the classes in sorted order, which an unlabelled offset then follows."""

    def _by_class(self, values: Array) -> Array:
        """Give the first of two classes its row of zeros."""
        return np.vstack([np.zeros_like(values), values]) if len(values) == 1 else values

    def _frame_columns(self) -> list[Any]:
        """Those that prediction reads."""
        encoder = self._encoder
        return [] if encoder is None else own_columns(encoder.levels, encoder.gaps)

    def _require_width(self, width: int) -> None:
        require_width(width, self._terms.columns, type(self).__name__)

    def _shifts(self, X: Any, offset: Any, count: int) -> Array | None:
        """The offsets of each class, or of the second alone if there are two."""
        if (offset := self._offset_for(X, offset)) is None:
            return None
        classes = self.classes_
        reference = classes.tolist().index(self.reference_)
        index = shared_index(X, offset=offset)
        shifts = read_linear_offset(offset, count, classes, reference, index, self._is_sorted)
        return shifts if len(classes) > 2 else shifts[1:] - shifts[:1]

    def _probabilities(self, scores: Array) -> Array:
        if len(scores) > 1:
            return probabilities(scores)
        p = np.empty((2, scores.shape[1]))
        odds = np.exp(np.minimum(scores[0], 708))
        np.divide(odds, np.add(odds, 1, out=p[0]), out=p[1])
        np.reciprocal(p[0], out=p[0])
        return p.T

    def _log_probabilities(self, scores: Array) -> Array:
        return log_probabilities(self._by_class(scores))

    def _decisions(self, scores: Array) -> Array:
        return scores[0] if len(scores) == 1 else scores.T

    def _labels(self, scores: Array) -> Array:
        best = scores.argmax(axis=0) if len(scores) > 1 else (scores[0] > 0).view(np.uint8)
        return self.classes_[best]

    def _factors(self, X: Any) -> tuple[Matrix, Array]:
        """A matrix and coefficients whose product is that of X and `coef_`."""
        is_csc = sparse.issparse(X) and X.format == "csc" and X.dtype.kind in "biuf"
        # SciPy adds repeated booleans and small integers in their own type.
        is_csc = is_csc and (X.dtype.kind == "f" or X.has_canonical_format)
        # CSC has no blocks of rows, and one product costs less than converting it.
        fits = is_csc and self._encoder is None and X.shape[0] and X.shape[1] == self._terms.columns
        if fits and np.isfinite(scores := X @ self.coef_.T).all():
            return Dense(scores), np.eye(len(self.coef_))
        matrix = matrix_for_prediction(X, self._encoder, self.unseen)
        self._require_width(matrix.shape[1])
        return matrix, self.coef_

    def _predict(self, link: str, X: Any, offset: Any) -> Array:
        """Apply the method of this name to the scores. The back end holds the result."""
        self._require_fitted()
        if is_in_memory(X):
            return self._predict_part(link, X, offset)
        source = as_source(X)
        if source.is_frame:
            for name in self._frame_columns():
                frames.require_column(X, name)
        else:
            self._require_width(source.data.shape[1])
        empty = getattr(self, link)(np.zeros((len(self.coef_), 0)))
        offsets = source.beside(offset, "offset")
        parts = source.rows.map(_predictions, self._detached(), link, offsets, empty)
        return source.as_array(parts, empty)

    def _detached(self) -> LinearClassifier:
        """The model as it is now, without what refers to its training rows."""
        light: Any = copy(self)
        light._training = light.report_ = None
        return light

    def _predict_part(self, link: str, X: Any, offset: Any) -> Array:
        matrix, coefficients = self._factors(X)
        shifts = self._shifts(X, offset, matrix.shape[0])

        def finish(scores: Array, cut: slice) -> Array:
            scores += self.intercept_[:, None]
            return getattr(self, link)(scores if shifts is None else scores + shifts[:, cut])

        return self._by_block(matrix, coefficients, finish, "X", self._terms.names)

    def decision_function(self, X: Data, offset: ByRow | None = None) -> Array:
        """The log-odds of the second class or, with more classes, a score for each.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Rows like those of the fit. A frame is read by its column names.
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (n,) or, with more than two classes, (n, k)
        """
        return self._predict("_decisions", X, offset)

    def predict_proba(self, X: Data, offset: ByRow | None = None) -> Array:
        """P(y | x), with a column for each of `classes_`.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Rows like those of the fit. A frame is read by its column names.
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (n, k)
            A column for each of `classes_`.
        """
        return self._predict("_probabilities", X, offset)

    def predict_log_proba(self, X: Data, offset: ByRow | None = None) -> Array:
        """log P(y | x), exact also where the probability underflows.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Rows like those of the fit. A frame is read by its column names.
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (n, k)
            A column for each of `classes_`.
        """
        return self._predict("_log_probabilities", X, offset)

    def predict(self, X: Data, offset: ByRow | None = None) -> Array:
        """The most probable label of each row.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Rows like those of the fit. A frame is read by its column names.
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self._predict("_labels", X, offset)

    def score(
        self, X: Data, y: ByRow, sample_weight: ByRow | None = None, offset: ByRow | None = None
    ) -> float:
        """The weighted share of rows that are predicted rightly.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Rows like those of the fit. A frame is read by its column names.
        y : labels of shape (n,)
        sample_weight : array of shape (n,), optional
        offset : array or column name, optional
            As in `fit`. A model that was fitted with one needs it.

        Returns
        -------
        float
        """
        source = as_source(X)
        if not source.is_in_memory:
            self._require_fitted()
            beside = paired(source, {"y": y, "sample_weight": sample_weight, "offset": offset})
            hits, weight = source.rows.reduce(_hits, self._detached(), *beside.values()) or (0, 0)
            if not weight:
                raise ValueError("There are no rows with any weight to score.")
            return float(hits / weight)
        offset = by_name(X, offset, "offset")
        return accuracy(self.predict(X, offset), self.classes_, X, y, sample_weight, offset=offset)
