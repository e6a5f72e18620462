"""Rules on a box: standard nodes u, stretched, moved to where the mass is, and mapped inside."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from maxent.distributions.continuous.features import Features, usable
from maxent.distributions.continuous.follow import Mesh
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.linalg import EPS, Array

FIRST_REACH = 6.5
_MOST_NODES, _MOST_VALUES = 1 << 21, 1 << 25

Proposal = Callable[[int, np.random.Generator], tuple[Array, Array]]
"""Draws (d, n) values of u, and gives their log density up to a constant."""


@dataclass(frozen=True, eq=False)
class Frame:
    """x = chart(centre + root·g), where the chart maps all of space onto the box.

    g and u have a row for each coordinate, and x has a column for each.
    """

    bounds: Array
    centre: Array
    root: Array

    def place(self, g: Array) -> tuple[Array, Array]:
        """The points, and the log of their volume per unit of g."""
        x = self.root @ g
        x += self.centre[:, None]
        log_jacobian = np.full(g.shape[1], np.linalg.slogdet(self.root)[1])
        for y, (low, high), innermost in zip(x, self.bounds, self._innermost, strict=True):
            if np.isinf(low) and np.isinf(high):
                continue
            own = np.minimum(y, 690)
            if np.isinf(low) or np.isinf(high):
                inside = high - np.exp(own) if np.isinf(low) else low + np.exp(own)
                log_jacobian += own
            else:
                odds = np.exp(-np.abs(own))
                gap = (high - low) * odds / (1 + odds)
                inside = np.where(own > 0, high - gap, low + gap)
                log_jacobian += np.log(high - low) - np.abs(own) - 2 * np.log1p(odds)
            np.clip(inside, *innermost, out=y)
        return x.T, log_jacobian

    @cached_property
    def _innermost(self) -> Array:
        low, high = self.bounds.T
        return np.array([np.nextafter(low + 1e-300, high), np.nextafter(high - 1e-300, low)]).T

    def touches(self, x: Array) -> Array:
        """Which points were too near a side to tell from it."""
        return np.asarray(((x <= self._innermost[:, 0]) | (x >= self._innermost[:, 1])).any(axis=1))

    def moved(self, mean: Array, root: Array) -> "Frame":
        """The frame of a mean and a root of a covariance, both in this one's g."""
        return Frame(self.bounds, self.centre + self.root @ mean, self.root @ root)


def stretch(u: Array) -> tuple[Array, Array]:
    """g, which is near u in the middle and grows exponentially outside, and log dg/du."""
    return 2 * np.sinh(u / 2), np.log(np.cosh(u / 2))


def spread(g: Array, shares: Array) -> tuple[Array, Array]:
    """A mean and a covariance. Heavy tails have neither, so far nodes count for less."""
    shares = shares / np.maximum(np.square(g).sum(axis=0) / (3 * len(g) + 12), 1)
    shares /= shares.sum()
    centred = g - (mean := g @ shares)[:, None]
    return mean, (centred * shares) @ centred.T


class Laid(NamedTuple):
    """The features on some nodes, which run along the last axis."""

    table: Array
    log_volumes: Array
    g: Array
    touches: Array


@dataclass(eq=False)
class Cubature(Mesh):
    """A rule for the part of a box that lies within some reach of a frame's centre."""

    frame: Frame
    features: Features
    reach: float = FIRST_REACH
    """How far the nodes go in u."""
    level: int = 0
    """How many times the rule has been made finer."""
    horizon: float = np.inf
    """The least g at which a feature was seen to overflow."""
    margin: ClassVar[int] = 2
    """The error is taken to be this many times the gap to a finer rule."""

    def _lay(self, g: Array, log_weights: Array) -> Laid:
        x, log_volumes = self.frame.place(g)
        table = self.features(x)
        if not np.isfinite(table).all() and not (is_usable := usable(table)).all():
            radius = np.where(is_usable, np.inf, np.abs(g).max(axis=0))
            if radius[nearest := radius.argmin()] < 4:
                raise self.features.undefined(table[:, nearest], x[nearest])
            table[:-1, ~is_usable], table[-1, ~is_usable] = 0, -np.inf
            self.horizon = min(self.horizon, radius[nearest])
        return Laid(table, log_volumes + log_weights, g, self.frame.touches(x))

    def _set(self, laid: Laid) -> None:
        self.laid, self.nodes = laid, Nodes(self.features, laid.table, laid.log_volumes)

    @property
    def most_nodes(self) -> int:
        return min(_MOST_NODES, _MOST_VALUES // (self.features.size + len(self.frame.centre)))

    def roughened(self) -> Self:
        """The rule as it first was, for a fit that has far to go."""
        return type(self)(self.frame, self.features, self.reach) if self.level else self

    def leak(self, at: Weighed) -> float:
        """How much the outermost nodes count, and those that lean on an overflow."""
        edge = min(self._outermost, 0.75 * self.horizon)
        return self.nodes.share_of(at, np.abs(self.laid.g).max(axis=0) > edge)

    def blur(self, at: Weighed) -> float:
        widths = 1 / np.abs(np.linalg.inv(self.frame.root)).max(axis=0)
        sizes = np.abs(self.frame.centre) + np.abs(self.frame.root).max(axis=1)
        return at.rounding + 16 * EPS * (8 + float((sizes / widths).max()))

    @property
    @abstractmethod
    def _outermost(self) -> float: ...

    @abstractmethod
    def check(self, variant: int) -> Nodes:
        """A finer rule on other nodes. Variants 1 and 2 differ from each other too."""

    @abstractmethod
    def sharpen(self, at: Weighed, tol: float, error: float) -> bool:
        """Become finer, to bring an error down to `tol`. False if there is no room for that."""

    @abstractmethod
    def widen(self, reach: float) -> None: ...

    @abstractmethod
    def recentred(self, at: Weighed, is_early: bool) -> Self | None:
        """A new rule, if the frame of this one does not suit the mass."""

    @abstractmethod
    def outlier(self, at: Weighed, tol: float) -> float | None:
        """The reach that would take in a mode that lies beyond this rule, if one is found."""

    @abstractmethod
    def blueprint(self) -> Callable[[Features], Self]:
        """Lays this rule for other features. It holds no table, so it is cheap to keep."""

    @abstractmethod
    def proposals(self, at: Weighed) -> list[Proposal]:
        """Distributions from which the fit might be sampled by rejection."""
