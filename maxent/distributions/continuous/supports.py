"""Supports that are integrated or summed by rules."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence, Sized
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from maxent.core.options import Options
from maxent.data.frames import index_of
from maxent.data.labels import by_position, is_labelled
from maxent.data.numbers import as_finite, as_numbers
from maxent.data.series import is_series
from maxent.distributions.constraints import Constraint
from maxent.distributions.continuous.features import Features, least_width
from maxent.distributions.continuous.line.arms import Arms, Line
from maxent.distributions.continuous.univariate import (
    IntegerDistribution,
    IntervalDistribution,
    fit_line,
)
from maxent.distributions.priors import log_density
from maxent.linalg import Array
from maxent.typing import Prior

if TYPE_CHECKING:
    from maxent.distributions.continuous.multivariate import BoxDistribution
    from maxent.distributions.distribution import Distribution

MOST_DIMENSIONS = 32
# Distances between such ends are still whole floats.
_GREATEST_END = 2**52
# The features are first tried at these shares of the way along the first arm, or of one unit.
_EXAMPLE = np.array([0.25, 0.5, 0.75])
_END = re.compile(r"(?i)(\b|_)(a?min|a?max|lo|hi|up|[lu]b\b|from|to\b|start|stop|end|left|right)|%")


def _ends(low: Any, high: Any) -> tuple[float, float]:
    for end in (low, high):
        if not isinstance(end, Real):
            raise TypeError(f"An end must be a number, such as 0 or numpy.inf, not {end!r}.")
    if not (low <= high and low < np.inf and high > -np.inf):
        raise ValueError(f"The ends must be in order, low then high, not {low!r} and {high!r}.")
    return float(low), float(high)


def _reject_discrete(prior: Any) -> None:
    if prior is not None and getattr(log_density(prior), "__name__", "") == "logpmf":
        raise TypeError("The prior is discrete, but the support is not. Use Integers.")


@dataclass(frozen=True)
class Interval:
    """The real numbers between two ends, either of which may be infinite.

    Parameters
    ----------
    low, high : float
    breakpoints : sequence of float
        Points inside where a feature or the prior is singular, or that bound a very narrow band.
        Ordinary kinks and steps are found without them.

    Examples
    --------
    >>> waits = me.solve(me.Interval(0, np.inf), me.Moment(lambda x: x, 2))
    >>> print(f"{waits.pdf(0):.4f} {waits.median():.4f}")
    0.5000 1.3863
    """

    low: float
    high: float
    breakpoints: Collection[float] = ()

    def __post_init__(self) -> None:
        low, high = _ends(self.low, self.high)
        if high - low <= least_width(min(abs(low), abs(high))):
            raise ValueError(
                f"The interval from {low!r} to {high!r} has no width to hold a density. Widen it, "
                "or use Finite for a single point."
            )
        points = as_finite(self.breakpoints, "breakpoints").ravel()
        if (outside := (points < low) | (points > high)).any():
            raise ValueError(
                f"The breakpoint {points[outside][0]:g} is not in [{low:g}, {high:g}]."
            )
        for name, value in [("low", low), ("high", high), ("breakpoints", tuple(points.tolist()))]:
            object.__setattr__(self, name, value)

    def _arms(self, prior: Any) -> Arms:
        cuts = [0.0, *self.breakpoints]
        if callable(getattr(prior, "support", None)):
            cuts += np.ravel(prior.support()).tolist()
        return Arms.of_interval(
            [self.low, *sorted({c for c in cuts if self.low < c < self.high}), self.high]
        )

    def fit(
        self,
        constraints: Sequence[Constraint],
        prior: Prior | None,
        options: Options,
        start: Distribution | None,
        as_column: bool = False,
    ) -> IntervalDistribution:
        _reject_discrete(prior)
        arms = self._arms(prior)
        example = arms.points(0, min(arms.length[0], 1) * _EXAMPLE)
        features = Features.read(constraints, prior, example[:, None] if as_column else example)
        line = Line(arms, features, as_column)
        return fit_line(IntervalDistribution, line, options, start)


@dataclass(frozen=True)
class Integers:
    """The whole numbers from `low` to `high`. A finite end is included.

    Parameters
    ----------
    low, high : int, or an infinity

    Examples
    --------
    >>> counts = me.solve(me.Integers(0, np.inf), me.Moment(lambda k: k, 1))
    >>> counts.pmf([0, 1, 2]).round(3)
    array([0.5  , 0.25 , 0.125])
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        for end in _ends(self.low, self.high):
            if np.isfinite(end) and not (end.is_integer() and abs(end) <= _GREATEST_END):
                raise ValueError(
                    f"An end of Integers must be infinite, or whole and within ±2^52, not {end!r}."
                )

    def fit(
        self,
        constraints: Sequence[Constraint],
        prior: Prior | None,
        options: Options,
        start: Distribution | None,
    ) -> IntegerDistribution:
        arms = Arms.of_integers(float(self.low), float(self.high))
        example = arms.points(0, np.minimum([1, 2, 3], arms.length[0] - 1))
        line = Line(arms, Features.read(constraints, prior, example))
        return fit_line(IntegerDistribution, line, options, start)


def _refuse_corners(bounds: list[Any]) -> None:
    """In two dimensions, only their labels tell frame.min() and frame.max() from two pairs."""
    for pair in bounds if len(bounds) == 2 else ():
        index = index_of(pair)
        if index is not None and any(_names_no_end(label) for label in index):
            raise ValueError(
                f"A Box needs a (low, high) for each coordinate, but one has labels {list(index)}. "
                "For a Series of lows and one of highs, pass zip(lows, highs)."
            )


def _names_no_end(label: Any) -> bool:
    return isinstance(label, str) and not _END.search(label)


@dataclass(frozen=True, eq=False, init=False)
class Box:
    """A product of intervals. Features receive points of shape (n, d).

    Two and three dimensions are integrated by adaptive cells, and more by quasi-Monte Carlo, which
    needs a looser `tol` than the default.

    Parameters
    ----------
    bounds : sequence of (low, high)
        Any end may be infinite.

    Examples
    --------
    >>> pair = me.solve(me.Box([(0, np.inf), (0, np.inf)]), me.Moment(lambda x: x, [1, 2]))
    >>> pair.var().round(3)
    array([1., 4.])
    """

    bounds: Array

    def __init__(self, bounds: Iterable[Collection[float]]) -> None:
        if is_labelled(bounds) and not is_series(bounds):
            raise TypeError(
                "A Box's coordinates have no names, so its bounds cannot be a dict or a frame. "
                "Give a list with a (low, high) for each."
            )
        if is_labelled(bounds):
            bounds = by_position(bounds, len(cast("Sized", bounds)), "The bounds of a Box")
        bounds = list(bounds)
        _refuse_corners(bounds)
        ends = as_numbers(bounds, "The bounds of a Box").astype(float)
        if ends.ndim != 2 or ends.shape[1] != 2 or not len(ends):
            raise ValueError(
                f"A Box needs a (low, high) for each dimension, not shape {ends.shape}."
            )
        for low, high in ends.tolist():
            Interval(low, high)
        ends.flags.writeable = False
        object.__setattr__(self, "bounds", ends)

    def __repr__(self) -> str:
        return f"Box({list(map(tuple, self.bounds.tolist()))})"

    def fit(
        self,
        constraints: Sequence[Constraint],
        prior: Prior | None,
        options: Options,
        start: Distribution | None,
    ) -> BoxDistribution | IntervalDistribution:
        from maxent.distributions.continuous.multivariate import fit_box

        if len(self.bounds) == 1:
            return Interval(*self.bounds[0]).fit(constraints, prior, options, start, as_column=True)
        if len(self.bounds) > MOST_DIMENSIONS:
            raise ValueError(
                f"A Box of {len(self.bounds)} dimensions is too many to integrate; the limit is "
                f"{MOST_DIMENSIONS}. If each feature reads one coordinate, solve each coordinate "
                "on an Interval."
            )
        _reject_discrete(prior)
        return fit_box(self.bounds, constraints, prior, options, start)
