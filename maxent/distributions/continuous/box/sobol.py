"""Scrambled Sobol points in a frame: they find the mass, and integrate it in many dimensions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Self

import numpy as np
from scipy import special

from maxent.core.cumulants import normalise
from maxent.distributions.continuous.box.cubature import FIRST_REACH, Cubature, Proposal
from maxent.distributions.continuous.box.frame import Frame, spread, stretch
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.probes import kronecker
from maxent.distributions.continuous.verdicts import out_of_reach
from maxent.linalg import TINY, Array

# Up to this dimension a Kronecker sequence spreads as evenly as Sobol's points do, and spares the
# first fit the import of scipy.stats.
_FEW_DIMENSIONS = 3
# A row that is level on the nodes is tried on this many more, in rules of this level.
_PROBES = 1 << 22
_PROBE_LEVEL = 3
# An event with less than this share on the nodes may have a like part that they all miss.
_RARE = 1e-3
_ADVICE = "An event this rare is too small for the nodes in so many dimensions."


def _standard(d: int, size: int, width: float, variant: int) -> tuple[Array, Array]:
    """Nodes g, whose u is normal with this width, and their log weights."""
    rng = np.random.default_rng([size, variant])
    if d <= _FEW_DIMENSIONS:
        points = (rng.random(d) + kronecker(np.arange(size), d).T) % 1
        points *= 1 - 2.0**-30
    else:
        from scipy.stats import qmc

        points = qmc.Sobol(d, rng=rng).random(size)
    z = special.ndtri(np.ascontiguousarray(points.T) + 2.0**-31)
    g, log_slopes = stretch(z * width)
    log_weights = (z * z / 2 + log_slopes).sum(axis=0)
    return g, log_weights + d * np.log(width * np.sqrt(2 * np.pi)) - np.log(size)


_first_standard = lru_cache(maxsize=4)(_standard)


@dataclass(eq=False)
class Sobol(Cubature):
    def __post_init__(self) -> None:
        self._lay_anew()

    def _size(self, level: int) -> int:
        d = len(self.frame.centre)
        return 2 ** (10 + (d > 2) + (d > 3) + (d > 8) + (d > 16) + level)

    def _points(self, level: int, variant: int) -> tuple[Array, Array]:
        standard = _standard if level else _first_standard
        return standard(len(self.frame.centre), self._size(level), self._width, variant)

    def _lay_anew(self) -> None:
        g, log_weights = self._points(self.level, 0)
        self.log_normal = log_weights - np.square(g).sum(axis=0) / 2
        """Log weights that make g standard normal."""
        self._set(self._lay(g, log_weights))

    @property
    def _width(self) -> float:
        return self.reach / FIRST_REACH

    @property
    def _outermost(self) -> float:
        return float(stretch(np.array(3.7 * self._width))[0])

    def improve(self, at: Weighed, goal: float, seek_peaks: bool = False) -> bool:
        return False

    def peak(self, beta: Array) -> float:
        return float(self.features.scores(beta, self.nodes.alive.table).max())

    def check(self, variant: int) -> Nodes:
        return Nodes(self.features, *self._lay(*self._points(self.level + 1, variant))[:2])

    def sharpen(self, at: Weighed, tol: float, error: float) -> bool:
        # The error at best halves with each level, so the levels that cannot do are skipped.
        room = int(np.log2(self.most_nodes / self._size(self.level + 1)))
        if room > 0:
            self.level += min(max(int(np.log2(error / tol)), 1), room)
            self._lay_anew()
        return room > 0

    def _extend(self, reach: float) -> None:
        self.reach = reach
        self._lay_anew()

    def towards(self, log_masses: Array) -> tuple[Frame, float]:
        """The frame of some masses, and how far it is from this one.

        Masses that sit on too few nodes to show their shape are first blended with the frame's
        own normal distribution. The distance is then infinite.
        """
        d = len(self.laid.g)
        for power in 0.6 ** np.arange(200):
            shares = normalise(power * log_masses + (1 - power) * self.log_normal)[0]
            if 1 / (shares @ shares) >= min(25 * d, 3**d * 2):
                break
        mean, covariance = spread(self.laid.g, shares)
        # A frame that is still travelling stays wide along its way, and none shrinks by more than
        # its nodes can show. One that closed up too soon would never arrive.
        variances, axes = np.linalg.eigh(covariance + np.outer(mean, mean) * (power < 1) / 2)
        variances = np.maximum(variances, 0.1)
        moved = self.frame.moved(mean, np.linalg.cholesky((axes * variances) @ axes.T))
        change = max(np.abs(mean).max(), np.abs(np.log(variances)).max() / 2)
        return moved, change if power == 1 else np.inf

    def _better_frame(self, at: Weighed, is_early: bool) -> tuple[Frame, float] | None:
        moved, change = self.towards(self.nodes.log_masses(at.beta))
        is_off = change > (0.15 if is_early and not self.level else 0.7)
        return (moved, self.reach) if is_off else None

    def uncover(self, at: Weighed, tol: float) -> bool:
        return False

    def _probe(self, at: Weighed, rows: slice, tol: float) -> bool:
        """These nodes cannot be aimed at an event, so one that they miss is an error."""
        values = self.nodes.table[rows.start : -1]
        usual = values[:, [at.shares.argmax()]]
        is_rare = (values != usual) @ at.shares < _RARE
        if not is_rare.any():
            return False
        turns = _PROBES // self._size(_PROBE_LEVEL)
        means = np.zeros(len(values))
        for turn in range(turns):
            nodes = Nodes(self.features, *self._lay(*self._points(_PROBE_LEVEL, 3 + turn))[:2])
            masses = np.exp(nodes.log_masses(at.beta) - at.log_total)
            means += (nodes.table[rows.start : -1] - usual) @ masses / turns
        shifts = (
            np.abs(means + usual[:, 0] - at.mean[rows.start :]) - at.allowance(0.0)[rows.start :]
        )
        error = (shifts / (at.unit[rows.start :] + 2 * np.abs(means) + TINY))[is_rare].max()
        if error > tol:
            raise out_of_reach(error, tol, _ADVICE)
        return False

    def blueprint(self) -> Callable[..., Self]:
        return partial(type(self), self.frame, reach=self.reach, level=self.level)

    def proposals(self, at: Weighed) -> list[Proposal]:
        return [partial(_student, len(self.laid.g), w) for w in (0.75, 0.9, 1.1, 1.5, 2.5)]


def _student(d: int, width: float, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    freedom = 2 * d + 6
    t = rng.standard_normal((d, count)) / np.sqrt(rng.chisquare(freedom, count) / freedom)
    log_density = -(freedom + d) / 2 * np.log1p(np.square(t).sum(axis=0) / freedom)
    return width * t, log_density - d * np.log(width)
