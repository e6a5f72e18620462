"""The summaries of a function on a support that is integrated."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.distributions.numeric import Columns, WeightedColumns
from maxent.distributions.points import Points
from maxent.errors import ConvergenceError
from maxent.linalg import Array, as_dense

if TYPE_CHECKING:
    from maxent.distributions.continuous.density import Integrated
    from maxent.distributions.continuous.univariate import IntegerDistribution

# So many draws give a first bracket for a quantile, this many of their standard errors wide.
_DRAWS = 4000
_BRACKET_ERRORS = 4
_WIDENING = 4
_MOST_WIDENINGS = 40
# Up to so many integers are listed, between tails that have next to no mass.
_MOST_LISTED = 2**22
_NO_MASS = 1e-13


class IntegratedColumns(Columns):
    """A mean that diverges is ±inf, or NaN if it does so both ways."""

    def __init__(self, fitted: "Integrated", f: Callable[[Array], Any]) -> None:
        if not callable(f):
            raise TypeError("This support cannot be listed, so f must be a function.")
        self._fitted = fitted
        self._f = f
        example, self.names = Points(fitted._features.example).evaluate(f, "f")
        self.is_scalar = example.ndim == 1
        self._width = 1 if self.is_scalar else example.shape[1]

    def __len__(self) -> int:
        return self._width

    def _values(self, x: Array) -> Array:
        return as_dense(Points(x).evaluate(self._f, "f")[0]).reshape(len(x), -1)

    def mean(self) -> Array:
        return np.atleast_1d(np.asarray(self._fitted.expect(self._f)))

    def _products(self, mean: Array, first: Array, second: Array) -> Array:
        """The covariances of these pairs of columns, or NaN where one has no mean."""
        has_mean = np.isfinite(mean)
        centre = np.where(has_mean, mean, 0)

        def products(x: Array) -> Array:
            centred = (self._values(x) - centre) * has_mean
            return centred[:, first] * centred[:, second]

        found = self._fitted.expect(products) if has_mean.any() else np.nan
        return np.where(has_mean[first] & has_mean[second], found, np.nan)

    def var(self) -> Array:
        mean = self.mean()
        each = np.arange(len(self))
        return np.where(np.isfinite(mean), self._products(mean, each, each), np.abs(mean))

    def cov(self) -> Array:
        first, second = np.triu_indices(len(self))
        matrix = np.empty((len(self), len(self)))
        matrix[first, second] = matrix[second, first] = self._products(self.mean(), first, second)
        return matrix

    def quantile(self, column: int, levels: Array) -> Array:
        if not ((levels > 0) & (levels < 1)).all():
            raise ValueError("On this support, q must lie strictly between 0 and 1.")
        draws = self._values(self._fitted.sample(_DRAWS, rng=0).astype(float))[:, column]
        found = [self._quantile(column, level, draws) for level in levels.ravel().tolist()]
        return np.reshape(found, levels.shape)

    def _quantile(self, column: int, level: float, draws: Array) -> float:
        from scipy.optimize import brentq

        fitted = self._fitted

        @cache
        def excess(value: float) -> float:
            # The smaller tail keeps its digits.
            if level < 1 / 2:
                return fitted.expect(lambda x: self._values(x)[:, column] <= value) - level
            return 1 - level - fitted.expect(lambda x: self._values(x)[:, column] > value)

        doubt = _BRACKET_ERRORS * (level * (1 - level) / _DRAWS) ** 0.5
        low, high = np.quantile(draws, np.clip([level - doubt, level + doubt], 0, 1))
        scale = width = (high - low) or np.ptp(draws) or 1.0
        for _ in range(_MOST_WIDENINGS):
            if excess(low) < 0 <= excess(high):
                return brentq(excess, low, high, xtol=fitted._tol * scale)
            low -= width * (excess(low) >= 0)
            high += width * (excess(high) < 0)
            width *= _WIDENING
        raise ConvergenceError(f"The quantile {level:g} lies too far out to be found.")


class IntegerColumns(IntegratedColumns):
    """A function of integers, whose quantiles are exact if the integers with mass can be listed."""

    _fitted: "IntegerDistribution"

    def quantile(self, column: int, levels: Array) -> Array:
        is_end = (levels == 0) | (levels == 1)
        tail = 0 if is_end.any() else _NO_MASS
        low, high = self._fitted.ppf([tail, 1 - tail])
        if high - low > _MOST_LISTED:
            return super().quantile(column, levels)
        integers = np.arange(low, high + 1)
        masses = self._fitted.pmf(integers)
        listed = WeightedColumns(self._values(integers[masses > 0]), masses[masses > 0])
        return listed.quantile(column, levels)


class LineColumns(IntegratedColumns):
    """The one coordinate of a line, whose quantiles are known already."""

    def __init__(self, fitted: "Integrated", f: Callable[[Array], Any], ppf: Any) -> None:
        super().__init__(fitted, f)
        self._ppf = ppf

    def quantile(self, column: int, levels: Array) -> Array:
        return self._ppf(levels)
