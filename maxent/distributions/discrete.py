"""What the fitted distributions on listed points and on products have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from maxent.data.levels import lookalike
from maxent.distributions.answer import Exponent
from maxent.distributions.distribution import Distribution
from maxent.distributions.points import Points
from maxent.linalg import Array


class DiscreteDistribution(Distribution, ABC):
    @abstractmethod
    def _queries(self, x: Any) -> tuple[Points, tuple[int, ...]]:
        """The points asked about, and the shape of the answer."""

    @abstractmethod
    def logpmf(self, x: Any) -> Any: ...

    def pmf(self, x: Any) -> Any:
        """The probability of a point, or of each of several, as in `logpmf`: 0 off the support."""
        return np.exp(self.logpmf(x))

    def log_ratio(self, x: Any) -> Any:
        """β0 + β·r(x), the log of the ratio to the prior, also at new points."""
        points, shape = self._queries(x)
        return self._log_ratio(points).reshape(shape)[()]

    def _conditioned(self, values: Mapping[Any, Any], log_mass: float) -> Exponent:
        """The exponent given values that have this log probability."""
        if not log_mass > -np.inf:
            raise ValueError(f"Cannot condition on {dict(values)!r}, which has probability 0.")
        return replace(self._exponent, constant=self._exponent.constant - log_mass)


def never(variable: Any, value: Any, levels: Any) -> ValueError:
    return ValueError(f"{variable!r} is never {value!r}.{lookalike(value, levels)}")


def mean_of_logs(probabilities: Array, logs: Array) -> float:
    alive = probabilities > 0
    return float(probabilities[alive] @ logs[alive])
