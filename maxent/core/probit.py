"""The probit's row loss. It is separated exactly when the logit is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erfcx, log_ndtr

from maxent.core.binary import Binary
from maxent.linalg import Array


def _hazard(z: Array) -> Array:
    """φ(z) / Φ(−z), with no cancellation in either tail."""
    return np.sqrt(2 / np.pi) / erfcx(z / np.sqrt(2))


@dataclass(frozen=True, eq=False)
class Probit(Binary):
    is_exponential = False

    def _misses(self, features: Any, beta: Array) -> tuple[Array, float]:
        against = self._against(features, beta)
        return _hazard(against), -np.dot(log_ndtr(-against), self.weights)

    def _variances(self, features: Any, beta: Array) -> Array:
        against = self._against(features, beta)
        hazard = _hazard(against)
        return self.weights * np.where(against < 1e3, hazard * (hazard - against), 1)

    def _tally_terms(self, features: Any) -> Array:
        # It has no moment equation, so a report shows the score, whose target is 0.
        return np.zeros((1, self.size))


@dataclass(frozen=True, eq=False)
class ExpectedProbit(Probit):
    """The probit with the expected information for its curvature, as standard errors use."""

    def _variances(self, features: Any, beta: Array) -> Array:
        z = self._log_odds(features, beta)
        return self.weights * _hazard(z) * _hazard(-z)
