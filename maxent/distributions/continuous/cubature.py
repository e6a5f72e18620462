"""Rules on a box: standard nodes u, stretched, moved to where the mass is, and mapped inside."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy import special

from maxent.distributions.continuous.features import Features, usable
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.dual.pooled import normalise
from maxent.matrices import EPS, Array

FIRST_REACH = 6.5
_MOST_NODES, _MOST_VALUES = 1 << 21, 1 << 25
_PRODUCT_DIMENSIONS = 3


@dataclass(frozen=True, eq=False)
class Frame:
    """x = chart(centre + root·g), where the chart maps all of space onto the box."""

    bounds: Array
    centre: Array
    root: Array

    def chart(self, y: Array) -> tuple[Array, Array]:
        """The points for (n, d) coordinates y, and the log of the Jacobian at each."""
        x, log_jacobian = y.copy(order="F"), np.zeros(len(y))
        for axis, (low, high) in enumerate(self.bounds):
            if np.isinf(low) and np.isinf(high):
                continue
            own = np.minimum(y[:, axis], 690)
            if np.isinf(low) or np.isinf(high):
                inside = high - np.exp(own) if np.isinf(low) else low + np.exp(own)
                log_jacobian += own
            else:
                gap = (high - low) * special.expit(-np.abs(own))
                inside = np.where(own > 0, high - gap, low + gap)
                log_jacobian += (
                    np.log(high - low) - np.abs(own) - 2 * np.log1p(np.exp(-np.abs(own)))
                )
            x[:, axis] = np.clip(inside, *self._innermost[axis])
        return x, log_jacobian

    @cached_property
    def _innermost(self) -> Array:
        low, high = self.bounds.T
        return np.array([np.nextafter(low + 1e-300, high), np.nextafter(high - 1e-300, low)]).T

    def touches(self, x: Array) -> Array:
        """Which points were too near a side to tell from it."""
        return np.asarray(((x <= self._innermost[:, 0]) | (x >= self._innermost[:, 1])).any(axis=1))

    def place(self, u: Array) -> tuple[Array, Array, Array]:
        """The stretched nodes g, the points, and the log of the volume per unit of u."""
        g = 2 * np.sinh(u / 2)
        x, log_jacobian = self.chart(self.centre + g @ self.root.T)
        log_stretch = np.log(np.cosh(u / 2)).sum(axis=1) + np.log(self.root.diagonal()).sum()
        return g, x, log_jacobian + log_stretch


@dataclass(frozen=True, eq=False)
class Rule:
    """A trapezoid product rule in few dimensions, and scrambled Sobol points in more."""

    frame: Frame
    level: int = 0
    reach: float = FIRST_REACH
    """How far the nodes go in u."""
    variant: int = 0
    """Rules that differ in this, or in level, share no nodes."""

    @property
    def dimension(self) -> int:
        return len(self.frame.centre)

    @property
    def is_random(self) -> bool:
        return self.dimension > _PRODUCT_DIMENSIONS

    @property
    def _spacing(self) -> float:
        return 0.55 / 1.45**self.level

    @property
    def size(self) -> int:
        if self.is_random:
            return 2 ** (12 + (self.dimension > 8) + (self.dimension > 16) + self.level)
        ball = np.pi * (1 if self.dimension == 2 else 4 / 3)
        return int(ball * (self.reach / self._spacing) ** self.dimension)

    def is_affordable(self, features: Features) -> bool:
        return self.size <= min(_MOST_NODES, _MOST_VALUES / (features.size + self.dimension))

    def finer(self, variant: int = 0) -> "Rule":
        return replace(self, level=self.level + 1, variant=variant)

    def _standard(self) -> tuple[Array, Array, Array]:
        """The nodes u, their log weights, and which of them are outermost."""
        d, rng = self.dimension, np.random.default_rng([self.level, self.variant])
        if self.is_random:
            from scipy.stats import qmc

            z = special.ndtri(qmc.Sobol(d, rng=rng).random(self.size) + 2.0**-31)
            width = self.reach / FIRST_REACH
            log_weights = np.vecdot(z, z) / 2 + d * np.log(width * np.sqrt(2 * np.pi))
            return z * width, log_weights - np.log(len(z)), np.abs(z).max(axis=1) > 3.7
        step, count = self._spacing, int(self.reach / self._spacing) + 1
        axes = (np.arange(-count, count) + rng.uniform(0.1, 0.9, (d, 1))) * step
        squares = reduce(np.add.outer, axes**2)
        inside = np.nonzero(squares <= self.reach**2)
        u = np.array([axis[index] for axis, index in zip(axes, inside, strict=True)]).T
        return u, np.full(len(u), d * np.log(step)), np.vecdot(u, u) > (self.reach - 0.6) ** 2

    def lay(self, features: Features) -> "Laid":
        u, log_weights, is_outer = self._standard()
        g, x, log_volumes = self.frame.place(u)
        table = features(x)
        if not np.isfinite(table).all() and not (is_usable := usable(table)).all():
            # Far out, a feature may overflow. Mass that leans on such nodes counts as outermost.
            radius = np.abs(g).max(axis=1)
            nearest = np.where(is_usable, np.inf, radius).argmin()
            if radius[nearest] < 4:
                raise features.undefined(table[:, nearest], x[nearest])
            table[:-1, ~is_usable], table[-1, ~is_usable] = 0, -np.inf
            is_outer |= radius > 0.75 * radius[nearest]
        log_normal = log_weights + np.log(np.cosh(u / 2)).sum(axis=1) - np.vecdot(g, g) / 2
        nodes = Nodes(features, table, log_weights + log_volumes)
        return Laid(self, nodes, g, log_normal, is_outer, self.frame.touches(x))


@dataclass(frozen=True, eq=False)
class Laid:
    """A rule with the features on its nodes."""

    rule: Rule
    nodes: Nodes
    g: Array
    log_normal: Array
    """Log weights that make g standard normal."""
    is_outer: Array
    touches: Array

    def towards(self, log_masses: Array) -> tuple[Frame, float]:
        """The frame of some masses, and how far it is from this one.

        Masses that sit on too few nodes to show their shape are first blended with the frame's
        own normal distribution. The distance is then infinite.
        """
        frame, d = self.rule.frame, self.rule.dimension
        enough = 25 * d if self.rule.is_random else 3**d
        for power in 0.6 ** np.arange(200):
            shares = normalise(power * log_masses + (1 - power) * self.log_normal)[0]
            if 1 / (shares @ shares) >= enough:
                break
        # Heavy tails have no covariance, so far nodes count for less.
        shares = normalise(
            np.log(shares / np.maximum(np.vecdot(self.g, self.g) / (3 * d + 12), 1))
        )[0]
        mean = shares @ self.g
        centred = self.g - mean
        # A frame that is still travelling stays wide along its way, and none shrinks by more than
        # its nodes can show. One that closed up too soon would never arrive.
        covariance = (centred.T * shares) @ centred + np.outer(mean, mean) * (power < 1) / 2
        variances, axes = np.linalg.eigh(covariance)
        covariance = (axes * np.maximum(variances, 0.1)) @ axes.T
        moved = Frame(
            frame.bounds,
            frame.centre + frame.root @ mean,
            frame.root @ np.linalg.cholesky(covariance),
        )
        change = max(np.abs(mean).max(), np.abs(np.log(np.maximum(variances, 0.1))).max() / 2)
        return moved, change if power == 1 else np.inf

    def blur(self, at: Weighed) -> float:
        """The relative error that rounding leaves in an integral."""
        frame = self.rule.frame
        return at.rounding + 16 * EPS * (
            8 + float((np.abs(frame.centre) / frame.root.diagonal()).max())
        )
