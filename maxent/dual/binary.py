"""Two classes need one score a row, and one exponential."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from maxent.dual.grouped import Grouped
from maxent.matrices import Array


@dataclass(frozen=True, eq=False)
class Binary(Grouped):
    """`Grouped` for labelled `PerClass` features of two classes, the first of which scores 0."""

    @cached_property
    def _signs(self) -> Array:
        assert self.chosen is not None
        return 1.0 - 2.0 * self.chosen

    @cached_property
    def _signed_weights(self) -> Array:
        return self._signs * self.weights

    def _log_odds(self, features: Any, beta: Array) -> Array:
        odds = features.matrix.times(beta[None])[0]
        return odds if self.log_prior is None else odds + (self.log_prior[1] - self.log_prior[0])

    def _terms(self, features: Any, beta: Array) -> tuple[float, Array]:
        against = self._log_odds(features, beta)
        against *= self._signs
        # Past 700 the exponential would overflow, and the loss is linear there to the last bit.
        capped = np.minimum(against, 700)
        odds = np.exp(capped)
        normaliser = odds + 1
        odds /= normaliser
        odds *= self._signed_weights
        against -= capped
        against += np.log(normaliser, out=normaliser)
        return against @ self.weights, features.matrix.pull(odds[None])[0]

    def _variances(self, features: Any, beta: Array) -> Array:
        odds = np.exp(-np.abs(self._log_odds(features, beta)))
        return (odds * self.weights / np.square(1 + odds))[None]

    def _hessian(self, features: Any, beta: Array, rough: bool) -> Array:
        return features.matrix.gram(self._variances(features, beta), rough)[0]
