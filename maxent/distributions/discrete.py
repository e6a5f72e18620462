"""What the fitted distributions on listed points and on products have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from maxent.data.levels import encode_jointly, lookalike
from maxent.distributions.answer import Exponent
from maxent.distributions.distribution import Distribution
from maxent.distributions.points import Points
from maxent.linalg import Array
from maxent.typing import Outcomes, Shaped


class DiscreteDistribution(Distribution, ABC):
    @abstractmethod
    def _queries(self, x: Any) -> tuple[Points, tuple[int, ...]]:
        """The points asked about, and the shape of the answer."""

    @abstractmethod
    def logpmf(self, x: Any) -> Any: ...

    def pmf(self, x: Outcomes) -> Shaped:
        """The probability of a point, or of each of several, as in `logpmf`: 0 off the support.

        Parameters
        ----------
        x : a point, or several

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        return np.exp(self.logpmf(x))

    def log_ratio(self, x: Outcomes) -> Shaped:
        """β0 + β·r(x), the log of the ratio to the prior, also at new points.

        It is −inf off the face of a boundary fit, and at points that `condition` ruled out.

        Parameters
        ----------
        x : a point, or several

        Returns
        -------
        float or ndarray
            One value for each point.
        """
        points, shape = self._queries(x)
        logs = self._log_ratio(points)
        for variable, value in self._exponent.conditions:
            codes, levels = encode_jointly([points.labels(variable)], [variable])
            is_other = np.array([level != value for level in levels], bool)
            logs[is_other[codes]] = -np.inf
        return logs.reshape(shape)[()]

    def _conditioned(self, values: Mapping[Any, Any], log_mass: float) -> Exponent:
        """The exponent given values that have this log probability."""
        if not log_mass > -np.inf:
            raise ValueError(f"Cannot condition on {dict(values)!r}, which has probability 0.")
        exponent = self._exponent
        conditions = (*exponent.conditions, *values.items())
        return replace(exponent, constant=exponent.constant - log_mass, conditions=conditions)


def never(variable: Any, value: Any, levels: Any) -> ValueError:
    several = " A condition takes one value; for several, use expect with given=."
    remark = several if isinstance(value, tuple | list) else lookalike(value, levels)
    return ValueError(f"{variable!r} is never {value!r}.{remark}")


def mean_of_logs(probabilities: Array, logs: Array) -> float:
    alive = probabilities > 0
    return float(probabilities[alive] @ logs[alive])
