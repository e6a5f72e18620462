"""The distribution of greatest entropy that has the feature means of a sample."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from maxent.core.options import Options
from maxent.distributions.continuous.features import least_width
from maxent.distributions.continuous.supports import Box, Integers, Interval
from maxent.distributions.finite import Finite
from maxent.distributions.moment import Moment
from maxent.distributions.solve import solve
from maxent.errors import MaxEntError
from maxent.linalg import TINY, Array

# Past this width, in gaps from the mean to the nearer end, the far end is lost in rounding.
_ENDLESS = 60
# The mean of exp(−tx) on (0, 1) as a series in t, and the t below which the formula loses more.
_SERIES = 1 / 2, -1 / 12, 0, 1 / 720, 0, -1 / 30240
_SERIES_REACH = 0.03
# In units of the gap the rate is between 0 and 1, so these bracket it.
_RATES = -1e-3, 1.5
_RATE_TOLERANCE = {"xatol": 1e-16}


def _identity(x: Array) -> Array:
    return x


class SampleFit:
    """One distribution over all the columns of some points, or one for each column apart.

    Attributes
    ----------
    beta, beta0
        Of the joint density, with the columns' coefficients in order.
    """

    def __init__(
        self,
        support: Any,
        features: Any,
        points: Array,
        weights: Array,
        names: Sequence[str],
        options: Options,
    ) -> None:
        self.is_linear = features is None
        self.is_discrete = isinstance(support, Integers | Finite)
        self._support = support
        self._names = names
        self._options = options
        self._is_apart = not _holds_rows(support, len(names)) or (
            self.is_linear and isinstance(support, Box)
        )
        self._bounds = _bounds(support, len(names))
        self._require_inside(points)
        self._means = None
        self._constant: float | None = None
        """The log density at the means, if the formula gave β."""
        self.steps = 1
        if self.is_linear and not self.is_discrete:
            self._means = points[0] + weights @ (points - points[0]) / weights.sum()
            if options.solver == "newton" and (line := _straight(self._bounds, self._means)):
                self.beta, self._constant = line
                self.beta0 = self._constant - float(self.beta @ self._means)
                return
        self._parts = self._solve(self._moments(features, points, weights))
        self.beta = np.concatenate([part.beta for part in self._parts])
        self.steps = max(1, *(part.report.iterations for part in self._parts))
        self.beta0 = sum(part.beta0 for part in self._parts)

    def _outside(self, points: Array) -> Array:
        outside = (points < self._bounds[:, 0]) | (points > self._bounds[:, 1])
        if isinstance(self._support, Finite):
            listed = self._support.points.data
            if self._is_apart:
                return ~np.isin(points, listed)
            rows = np.vstack([listed, points]) + 0.0  # so that −0 is 0
            codes = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
            return ~np.isin(codes[len(listed) :], codes[: len(listed)])[:, None]
        return outside | (points != np.round(points)) if self.is_discrete else outside

    def _require_inside(self, points: Array) -> None:
        if (outside := self._outside(points)).any():
            row, column = np.unravel_index(outside.argmax(), outside.shape)
            what = f"{self._names[int(column)]!r} = {points[row, column]:.15g}"
            if outside.shape != points.shape:
                what = f"the values {points[row].tolist()}"
            raise ValueError(
                f"A row has {what}, which is off the support ({outside.any(axis=1).sum():,} such "
                "rows). Widen the support, or drop those rows."
            )

    def _moments(self, features: Any, points: Array, weights: Array) -> list[list[Moment]]:
        if self.is_linear:
            names: Any = self._names if self._is_apart else [self._names]
            return [
                [Moment.from_samples(_identity, sample, weights, name=name)]
                for sample, name in zip(self._samples(points), names, strict=True)
            ]
        functions = list(features) if isinstance(features, list | tuple) else [features]
        if not all(map(callable, functions)):
            raise TypeError(f"features must be a function or a list of them, not {features!r}.")
        return [
            [Moment.from_samples(function, sample, weights) for function in functions]
            for sample in self._samples(points)
        ]

    def _samples(self, points: Array) -> list[Array]:
        return list(points.T) if self._is_apart else [points]

    def _solve(self, moments: list[list[Moment]]) -> list[Any]:
        parts = []
        for column, constraints in enumerate(moments):
            support = self._support
            if self._is_apart and isinstance(support, Box):
                support = Interval(*self._bounds[column])
            # A classifier does not keep its training rows.
            bare = [moment._with(_draws=None) for moment in constraints]
            try:
                parts.append(solve(support, bare, **vars(self._options)))
            except MaxEntError as error:
                if self._is_apart:
                    error.args = (f"Column {self._names[column]!r}: {error}",)
                raise
        return parts

    @cached_property
    def _parts(self) -> list[Any]:
        """Where the formula gave β, the distributions are made only on demand."""
        assert self._means is not None
        pairs = zip(self._means, self._names, strict=True)
        return self._solve([[Moment(_identity, mean, name=name)] for mean, name in pairs])

    @property
    def result(self) -> Any:
        return self._parts if len(self._parts) > 1 else self._parts[0]

    def log_density(self, points: Array) -> Array:
        if self._constant is not None:
            logs = (points - self._means) @ self.beta + self._constant
            return np.where(self._outside(points).any(axis=1), -np.inf, logs)
        logs = np.array(
            [
                part.logpmf(sample) if self.is_discrete else part.logpdf(sample)
                for part, sample in zip(self._parts, self._samples(points), strict=True)
            ]
        )
        return np.where((logs == -np.inf).any(axis=0), -np.inf, logs.sum(axis=0))

    def has_support_of(self, other: "SampleFit") -> bool:
        """Whether the two have one support, and this one's formula holds all over it."""
        mine = self._support
        theirs = other._support
        if self.is_discrete and any(part.report.status != "interior" for part in self._parts):
            return False
        if isinstance(mine, Finite) or isinstance(theirs, Finite):
            are_finite = isinstance(mine, Finite) and isinstance(theirs, Finite)
            return are_finite and np.array_equal(mine.points.data, theirs.points.data)
        return np.array_equal(self._bounds, other._bounds)


def _holds_rows(support: Any, columns: int) -> bool:
    """Whether a support's points are whole rows, and not single numbers."""
    if isinstance(support, Box):
        width = len(support.bounds)
    elif isinstance(support, Finite) and support.points.is_numeric:
        if support.points.data.ndim == 1:
            return False
        width = support.points.data.shape[1]
    elif isinstance(support, Interval | Integers):
        return False
    else:
        raise TypeError(
            f"support must be a Box, an Interval, Integers or Finite numbers, not {support!r}."
        )
    if width != columns:
        raise ValueError(f"The support has {width} dimensions, but X has {columns} columns.")
    return True


def _bounds(support: Any, columns: int) -> Array:
    if isinstance(support, Box):
        return support.bounds
    ends = (-np.inf, np.inf) if isinstance(support, Finite) else (support.low, support.high)
    return np.tile(np.array(ends, float), (columns, 1))


def _straight(bounds: Array, means: Array) -> tuple[Array, float] | None:
    """The formula for means alone, an exponential in each column: β, and log f at the means.

    None if some column has no answer, which `solve` can then explain.
    """
    from scipy.optimize.elementwise import find_root

    below = means - bounds[:, 0]
    above = bounds[:, 1] - means
    gap = np.minimum(below, above)
    if not ((gap > least_width(means)) & (gap < np.inf)).all():
        return None
    width = np.minimum((below + above) / gap, _ENDLESS)

    def miss(rate: Array, width: Array) -> Array:
        t = np.maximum(rate * width, TINY)
        series = np.polynomial.polynomial.polyval(t, _SERIES)
        return np.where(t < _SERIES_REACH, series, 1 / t - 1 / np.expm1(t)) * width - 1

    with np.errstate(all="ignore"):
        rate = find_root(miss, _RATES, args=(width,), tolerances=_RATE_TOLERANCE).x
        rate = np.where(width > 2, rate, 0.0)
        mass = np.where(rate > 0, -np.expm1(-rate * width) / rate, width) * gap
    return np.where(below < above, -rate, rate) / gap + 0.0, float(-(rate + np.log(mass)).sum())
