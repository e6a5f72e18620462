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
# The first rule has this many nodes, and twice as many past each of these dimensions.
_FIRST_SIZE = 1024
_DOUBLINGS = 2, 3, 8, 16
# Sobol's points are multiples of this. Half of it keeps them off 0, which no normal maps to.
_SOBOL_STEP = 2.0**-30
# Nodes past this many of the rule's widths are its outermost.
_OUTERMOST = 3.7
# Masses are raised to these powers in turn, until enough nodes carry them to show their shape.
_TEMPERING = 0.6 ** np.arange(200)
_NODES_PER_DIMENSION = 25
# The least share of its variance that a frame keeps in one move.
_MOST_SHRINKING = 0.1
# A frame is moved if it is off by this much: at first, and later.
_SLIGHTLY_OFF = 0.15
_OFF = 0.7
# Proposals for sampling are Student's t, with tails heavy enough to bound the ratio.
_PROPOSAL_WIDTHS = 0.75, 0.9, 1.1, 1.5, 2.5
_LEAST_FREEDOM = 6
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
        points *= 1 - _SOBOL_STEP
    else:
        from scipy.stats import qmc

        points = qmc.Sobol(d, rng=rng).random(size)
    z = special.ndtri(np.ascontiguousarray(points.T) + _SOBOL_STEP / 2)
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
        return _FIRST_SIZE << (sum(d > limit for limit in _DOUBLINGS) + level)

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
        return float(stretch(np.array(_OUTERMOST * self._width))[0])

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
        for power in _TEMPERING:
            shares = normalise(power * log_masses + (1 - power) * self.log_normal)[0]
            if 1 / (shares @ shares) >= min(_NODES_PER_DIMENSION * d, 2 * 3**d):
                break
        mean, covariance = spread(self.laid.g, shares)
        # A frame that is still travelling stays wide along its way, and none shrinks by more than
        # its nodes can show. One that closed up too soon would never arrive.
        variances, axes = np.linalg.eigh(covariance + np.outer(mean, mean) * (power < 1) / 2)
        variances = np.maximum(variances, _MOST_SHRINKING)
        moved = self.frame.moved(mean, np.linalg.cholesky((axes * variances) @ axes.T))
        change = max(np.abs(mean).max(), np.abs(np.log(variances)).max() / 2)
        return moved, change if power == 1 else np.inf

    def _better_frame(self, at: Weighed, is_early: bool) -> tuple[Frame, float] | None:
        moved, change = self.towards(self.nodes.log_masses(at.beta))
        is_off = change > (_SLIGHTLY_OFF if is_early and not self.level else _OFF)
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
        wanted = slice(rows.start, None)
        shifts = np.abs(means + usual[:, 0] - at.mean[wanted]) - at.allowance(0.0)[wanted]
        error = (shifts / (at.unit[wanted] + 2 * np.abs(means) + TINY))[is_rare].max()
        if error > tol:
            raise out_of_reach(error, tol, _ADVICE)
        return False

    def blueprint(self) -> Callable[..., Self]:
        return partial(type(self), self.frame, reach=self.reach, level=self.level)

    def proposals(self, at: Weighed) -> list[Proposal]:
        return [partial(_student, len(self.laid.g), w) for w in _PROPOSAL_WIDTHS]


def _student(d: int, width: float, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    freedom = 2 * d + _LEAST_FREEDOM
    t = rng.standard_normal((d, count)) / np.sqrt(rng.chisquare(freedom, count) / freedom)
    log_density = -(freedom + d) / 2 * np.log1p(np.square(t).sum(axis=0) / freedom)
    return width * t, log_density - d * np.log(width)
