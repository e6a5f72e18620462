"""Notice when a feature function would mean something else at prediction than in the fit."""

import warnings
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from maxent.classifiers.features import Function, Schema, count_rows
from maxent.data import frames
from maxent.data.reordering import refuse_reordering
from maxent.linalg import Array, as_dense

_KEPT_ROWS = 8
_ROWS_TRIED_ALONE = 3
# In log-odds. Features in single precision are rounded differently in batches of other sizes.
_DRIFT = 1e-4


class Witness:
    """A few training rows and their scores, on which the function is run again."""

    def __init__(
        self, function: Function, schema: Schema, X: Any, classes: Array, beta: Array, scores: Array
    ) -> None:
        """`scores` are the fit's, of shape (k, n), and NaN where a label is no candidate."""
        self._schema, self._classes, self._beta = schema, classes, beta.copy()
        self._count = count = scores.shape[1]
        # Backwards, since a sample that is sorted again may match the sorted whole.
        self._places = np.linspace(count - 1, 0, min(count, _KEPT_ROWS)).astype(int)
        self._fitted = scores[:, self._places]

        def holds(rows: Array) -> bool | None:
            found = self._scores(function, X, rows)
            return None if found is None else _agree(found, scores[:, rows])

        together = holds(self._places)
        self._rows = deepcopy(frames.take(X, self._places)) if together else None
        alone = self._places[:_ROWS_TRIED_ALONE, None]
        reads_others = together is False or any(holds(row) is False for row in alone)
        if (reads_others or together is None) and frames.is_frame(X):
            refuse_reordering(partial(self._by_row, function), X, "features")
        # A tagger reads a word's neighbours on purpose. A mean or a code ignores the order.
        self._reads_batch = reads_others and bool(holds(np.arange(count)[::-1]))

    def __getstate__(self) -> dict[str, Any]:
        # A pickle may be shared, and must not give away training rows.
        return vars(self) | {"_rows": None}

    def _scores(self, function: Function, X: Any, rows: Array | None = None) -> Array | None:
        """None if the function cannot be run on these rows, which then show nothing."""
        try:
            with warnings.catch_warnings(action="ignore"):
                X = X if rows is None else frames.take(X, rows)
                parts = self._schema.read(function, X, self._classes)
                return np.array([part @ self._beta for part, _ in parts])
        except Exception:  # the function and X are the user's, so they may raise anything
            return None

    def _by_row(self, function: Function, X: Any) -> Array:
        parts = self._schema.read(function, X, self._classes)
        return np.hstack([as_dense(part) for part, _ in parts])

    def require_same_features(self, function: Function, X: Any) -> None:
        again = None if self._rows is None else self._scores(function, self._rows)
        if again is not None and not _agree(again, self._fitted):
            raise ValueError(
                "features no longer gives the values that it gave in the fit: the function, or a "
                "variable that it reads, has changed. Bind such a variable, as in "
                "lambda X, label, c=c: ..., and fit again."
            )
        if self._reads_batch and not self._is_training(function, X):
            raise ValueError(
                "A row's features depend on the other rows, as those of x - x.mean() do, so a "
                "prediction would depend on its batch. Work out such constants first, or make the "
                "feature a column of X, and fit again."
            )

    def _is_training(self, function: Function, X: Any) -> bool:
        found = self._scores(function, X) if count_rows(X) == self._count else None
        return found is not None and _agree(found[:, self._places], self._fitted)


def _agree(found: Array, fitted: Array) -> bool:
    return bool((np.isclose(found, fitted, _DRIFT, _DRIFT) | ~np.isfinite(fitted)).all())
