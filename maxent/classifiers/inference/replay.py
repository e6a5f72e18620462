"""Models near a fit that predict without reading their rows again.

The delta method calls one function on many models, which mostly asks for the same predictions in
the same order. So the scores of the first call's rows, and their slopes along every axis, are made
in one product. The delta method finds out if the rows were not the same after all.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from maxent.linalg import Array, Dense, Matrix, parallel, row_blocks
from maxent.linalg.threads import end_to_end

# All the recorded slopes together take at most 256 MB.
_MOST_ENTRIES = 1 << 25


class _Record(NamedTuple):
    shape: Any
    scores: Array
    """Of shape (rows, 1 + axes, classes): those of the fit, and then their slopes."""


class Replay:
    def __init__(self, at: Callable[[Array], Any], beta: Array, axes: Array) -> None:
        self._at = at
        self._beta = beta
        self._axes = axes
        self._fit = at(beta)
        self._records: dict[int, _Record] = {}
        self._room = _MOST_ENTRIES

    @cached_property
    def _coefficients(self) -> Array:
        coef = self._fit.coef_
        slopes = [self._at(self._beta + axis).coef_ - coef for axis in self._axes.T]
        return np.vstack([coef, *slopes])

    def __call__(self, axis: int, step: float) -> Any:
        model = self._at(self._beta + step * self._axes[:, axis])
        plain = self._at(self._beta + step * self._axes[:, axis])
        model._factors = partial(self._factors, plain, count(), axis, step)
        return model

    def _factors(
        self, plain: Any, calls: Iterator[int], axis: int, step: float, X: Any
    ) -> tuple[Matrix, Array]:
        call = next(calls)
        shape = getattr(X, "shape", None)
        if not step and shape is not None:
            self._record(call, X)
        record = self._records.get(call)
        if record is None or record.shape != shape:
            return plain._factors(X)
        scores = record.scores[:, 0] + step * record.scores[:, 1 + axis]
        return Dense(scores), np.eye(scores.shape[1])

    def _record(self, call: int, X: Any) -> None:
        fit = self._fit
        layers = 1 + self._axes.shape[1]
        entries = (X.shape[0] + fit.coef_.shape[1]) * layers * len(fit.coef_)
        if entries > self._room:
            return
        matrix, coef = fit._factors(X)
        if coef is not fit.coef_:
            return
        self._room -= entries
        stack = self._coefficients

        def score(cut: slice) -> Array:
            scores = matrix.take(cut).load().matvec(stack)
            return scores.T.reshape(-1, layers, len(coef))

        with parallel(fit.n_jobs):
            self._records[call] = _Record(
                X.shape, end_to_end(score, row_blocks(matrix, len(stack)))
            )
