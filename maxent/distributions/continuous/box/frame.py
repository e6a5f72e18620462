"""Coordinates on a box: standard u, stretched to g, moved to the mass, and mapped inside."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from maxent.linalg import EPS, TINY, Array

# exp overflows not far past this.
GREATEST_LOG = 690
# A point is rounded by about this share of its size, and of a few widths of the frame.
_POINT_ROUNDING = 16 * EPS
_FRAME_WIDTHS = 8
# Nearly all of a normal distribution lies within a squared radius of 3d plus this.
_ORDINARY_SQUARE = 12
# A mode's span runs this many of its standard deviations each way.
_MODE_REACH = 6


@dataclass(frozen=True, eq=False)
class Frame:
    """x = chart(centre + root·g), where the chart maps all of space onto the box.

    The chart of each coordinate is the identity, an exponential or a logistic, as it has no, one
    or two finite ends. g and u have a row for each coordinate, and x has a column for each.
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
            own = np.minimum(y, GREATEST_LOG)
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

    def g_of(self, x: Array) -> Array:
        """The inverse of `place`."""
        low, high = self.bounds.T
        x = np.clip(x, *self._innermost.T)
        above = np.where(np.isinf(low), 0, np.log(x - low))
        below = np.where(np.isinf(high), 0, np.log(high - x))
        y = np.where(np.isinf(low), np.where(np.isinf(high), x, below), above - below)
        return np.linalg.solve(self.root, (y - self.centre).T)

    @cached_property
    def _innermost(self) -> Array:
        low, high = self.bounds.T
        return np.array([np.nextafter(low + TINY, high), np.nextafter(high - TINY, low)]).T

    def touches(self, x: Array) -> Array:
        """Which points were too near a side to tell from it."""
        return np.asarray(((x <= self._innermost[:, 0]) | (x >= self._innermost[:, 1])).any(axis=1))

    def holds(self, x: Array) -> Array:
        """Which points lie strictly inside the box."""
        return ~self.touches(x)

    def moved(self, mean: Array, root: Array) -> "Frame":
        """The frame of a mean and a root of a covariance, both in this one's g."""
        return Frame(self.bounds, self.centre + self.root @ mean, self.root @ root)

    @property
    def upright(self) -> "Frame":
        """The frame of the same spread whose axes are the box's own."""
        return Frame(self.bounds, self.centre, np.diag(np.linalg.norm(self.root, axis=1)))

    @property
    def is_upright(self) -> bool:
        return np.count_nonzero(self.root) == len(self.root)

    @cached_property
    def resolution(self) -> float:
        """The least change of g that is sure to survive the rounding of a point."""
        widths = 1 / np.abs(np.linalg.inv(self.root)).max(axis=0)
        sizes = np.abs(self.centre) + np.abs(self.root).max(axis=1)
        return _POINT_ROUNDING * (_FRAME_WIDTHS + float((sizes / widths).max()))


class Modes(NamedTuple):
    """Where a prior has separate peaks, which every rule must resolve."""

    points: Array
    root: Array
    """Of the covariance of a typical one, in x."""

    def spans(self, frame: Frame) -> Array:
        """(modes, d, 2): the low and the high u about each."""
        centres = frame.g_of(self.points)
        halves = np.zeros(centres.shape)
        for step in np.vstack([self.root.T, -self.root.T]):
            beside = self.points + step
            distances = np.abs(frame.g_of(beside) - centres) * frame.holds(beside)
            halves = np.maximum(halves, _MODE_REACH * distances)
        return unstretch(np.array([centres - halves, centres + halves])).T


def stretch(u: Array) -> tuple[Array, Array]:
    """g, which is near u in the middle and grows exponentially outside, and log dg/du."""
    return 2 * np.sinh(u / 2), np.log(np.cosh(u / 2))


def unstretch(g: Array) -> Array:
    return 2 * np.arcsinh(g / 2)


def reach_of(g: Array) -> Array:
    """How far a rule must go, in u, to take in each point."""
    return unstretch(np.abs(g).max(axis=0))


def spread(g: Array, shares: Array) -> tuple[Array, Array]:
    """A mean and a covariance. Heavy tails have neither, so far nodes count for less."""
    ordinary = 3 * len(g) + _ORDINARY_SQUARE
    shares = shares / np.maximum(np.square(g).sum(axis=0) / ordinary, 1)
    shares /= shares.sum()
    mean = g @ shares
    centred = g - mean[:, None]
    return mean, (centred * shares) @ centred.T
