"""What the rules for a box share: nodes within some reach of a frame, and rays beyond them."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import numpy as np

from maxent.distributions.continuous.box.conflict import find_conflict
from maxent.distributions.continuous.box.frame import GREATEST_LOG, Frame, stretch
from maxent.distributions.continuous.divergence import Rays
from maxent.distributions.continuous.features import Features, usable
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.rule import Outcome, Outside, Rule
from maxent.distributions.continuous.verdicts import no_maximum, out_of_reach
from maxent.errors import ConvergenceError, MaxEntError
from maxent.linalg import Array

# Reaches are in u. These are ten, ten thousand and 1e15 times the frame's scale.
FIRST_REACH = 6.5
_ESCAPE_REACH = 18
LAST_REACH = 70
_WIDER = 1.3
_MOST_NODES = 1 << 21
_MOST_VALUES = 1 << 25
# A rise in entropy of this many nats is a volume 1e26 times that in which the targets were met.
_ESCAPE_GAIN = 60
# Mass that escapes along a slanted line is lost in rounding long before that, at about this blur.
_BLURRED = 1e-6
_BLURRED_ESCAPE_GAIN = 12
# After this many moves a frame need not be as exact. And at every so many it stays where it is,
# since one that never settles must not hide tails that never end.
_EARLY_MOVES = 8
_PAUSE = 12
# A feature that is not finite within this g of the centre is undefined, and has not overflowed.
_INSIDE = 4
# A first β is fitted to the nodes within about this g.
_MIDDLE = 3
# Nodes past this share of the way to an overflow lean on it.
_NEAR_OVERFLOW = 0.75
# Far points lie along so many random directions and the axes, at these multiples of the reach.
_DIRECTIONS = 100
_RADII = 4.0 ** np.r_[0.25, 1:30:2]
# Terms that cancel to within this share of their size prove nothing.
_CANCELLED = 1e-12
# Two rules can agree by chance, but hardly to ten digits.
_BEYOND_CHANCE = 1e-10
# The rounding of collinear means is excused up to this error.
_MOST_EXCUSED = 1e-6
# A mean is followed outwards from this many typical points, in this many random directions.
_ORIGINS = 4
_SLANTS = 16
# What lies past the outermost nodes is about this share of what they hold.
_PAST_THE_RIM = 1 / 8
# A mean that misses by this many times the last error misses on any rule.
_ACCURACY_MARGIN = 10

_ADVICE = "Slanted kinks and steps, thin curved ridges and many dimensions all slow a Box."
_AT_A_SIDE = "Some mass is too near a side of the box for float64 to tell it from the side."

Proposal = Callable[[int, np.random.Generator], tuple[Array, Array]]
"""Draws (d, n) values of u, and gives their log density up to a constant."""


class Laid(NamedTuple):
    """The features on some nodes, which run along the last axis."""

    table: Array
    log_volumes: Array
    g: Array
    touches: Array


@dataclass(eq=False)
class Cubature(Rule):
    """A rule for the part of a box that lies within some reach of a frame's centre."""

    frame: Frame
    features: Features
    reach: float = FIRST_REACH
    level: int = 0
    """How many times the rule has been made finer."""
    probes_between: bool = False
    """Whether something could hide between the nodes."""
    accuracy: float = field(default=0.1, init=False)
    horizon: float = field(default=np.inf, init=False)
    """The least g at which a feature was seen to overflow."""
    _moves: int = field(default=0, init=False)
    _first_log_total: float | None = field(default=None, init=False)
    _has_escaped: bool = field(default=False, init=False)

    margin: ClassVar[int] = 2
    """The error is taken to be this many times the gap to a finer rule."""
    # A loose tol is for the integrals. The steps are cheap, and only an exact β shows its tails.
    loosest_solve = 1e-8
    hold_within = 0.05
    # A frame that has followed escaping mass is far from where the answer is.
    goes_on_from_trial = True

    def _lay(self, g: Array, log_weights: Array) -> Laid:
        x, log_volumes = self.frame.place(g)
        table = self.features(x)
        if not np.isfinite(table).all() and not (is_usable := usable(table)).all():
            radius = np.where(is_usable, np.inf, np.abs(g).max(axis=0))
            nearest = radius.argmin()
            if radius[nearest] < _INSIDE:
                raise self.features.undefined(table[:, nearest], x[nearest])
            table[:-1, ~is_usable] = 0
            table[-1, ~is_usable] = -np.inf
            self.horizon = min(self.horizon, radius[nearest])
        return Laid(table, log_volumes + log_weights, g, self.frame.touches(x))

    def _set(self, laid: Laid) -> None:
        self.laid = laid
        self.nodes = Nodes(self.features, laid.table, laid.log_volumes)

    def _start_over(self, frame: Frame, reach: float) -> None:
        """Lay the rule in a frame, as it first would be."""
        self.frame = frame
        self.reach = reach
        self.horizon = np.inf
        self._lay_anew()

    @property
    def most_nodes(self) -> int:
        return min(_MOST_NODES, _MOST_VALUES // (self.features.size + len(self.frame.centre)))

    def points(self, index: Array) -> Array:
        return self.frame.place(self.laid.g[:, index])[0]

    def blur(self, at: Weighed) -> float:
        return at.rounding + self.frame.resolution

    def restarted(self, beta: Array, held: Array) -> tuple[Self, Array]:
        return copy(self), beta * ~held

    def describe(self) -> str:
        axes = np.eye(len(self.frame.centre)) * self.reach
        x = self.frame.place(stretch(np.hstack([axes, -axes]))[0])[0]
        return f"from {x.min():.3g} to {x.max():.3g}"

    def recentre(self, at: Weighed, outcome: Outcome, is_trial: bool) -> bool:
        if outcome == "met":
            self._require_bounded_entropy(at, is_trial)
        if outcome == "stuck" or not (moved := self._better_frame(at, self._moves < _EARLY_MOVES)):
            return False
        self._moves += 1
        if self._moves % _PAUSE == 0:
            return False
        self._start_over(*moved)
        return True

    def _require_bounded_entropy(self, at: Weighed, is_trial: bool) -> None:
        if self._first_log_total is None:
            self._first_log_total = at.log_total
        is_hasty = is_trial or self.blur(at) > _BLURRED
        limit = _BLURRED_ESCAPE_GAIN if is_hasty else _ESCAPE_GAIN
        if np.isinf(self.frame.bounds).any() and at.log_total - self._first_log_total > limit:
            raise no_maximum(self.describe())

    def leak(self, at: Weighed) -> float:
        """How much the outermost nodes count, and those that lean on an overflow."""
        edge = min(self._outermost, _NEAR_OVERFLOW * self.horizon)
        return self.nodes.share_of(at, np.abs(self.laid.g).max(axis=0) > edge)

    def _far_points(self) -> tuple[Array, Array]:
        """The table, and the log of the volume per unit of g, along rays past the rule."""
        d = len(self.frame.centre)
        directions = np.random.default_rng(0).standard_normal((_DIRECTIONS, d))
        directions = np.vstack([directions, np.eye(d), np.linalg.inv(self.frame.root).T])
        directions /= np.linalg.norm(directions, axis=1)[:, None]
        radii = np.abs(self.laid.g).max() * _RADII
        g = (np.vstack([directions, -directions]) * radii[:, None, None]).reshape(-1, d)
        x, log_jacobian = self.frame.place(g.T)
        table = self.features(x)
        kept = usable(table) & (table[-1] > -np.inf)
        return table[:, kept], log_jacobian[kept]

    def far_table(self) -> Array:
        return self._far_points()[0]

    def _runaway(self, at: Weighed, tol: float) -> int | None:
        table, log_volumes = self._far_points()
        terms = at.beta[:, None] * (table[:-1] - self.features.pulled_to(at.beta)[:, None])
        scores = terms.sum(axis=0) - _CANCELLED * np.abs(terms).sum(axis=0)
        logs = scores + table[-1] + log_volumes - at.log_total
        logs = np.where(np.isnan(logs), -np.inf, logs)
        if logs.max(initial=-np.inf) < np.log(tol):
            return None
        worst = terms[:, logs.argmax()]
        return int(worst.argmax()) if (worst > 0).any() else None

    def runaway_of_start(self, beta: Array, tol: float) -> int | None:
        middle = self.nodes.take(np.abs(self.laid.g).max(axis=0) < _MIDDLE)
        return self._runaway(middle.weigh(beta), tol) if beta.any() else None

    def outside(self, at: Weighed, outcome: Outcome, tol: float) -> Outside:
        runaway = self._runaway(at, tol)
        return Outside(runaway is None and self.leak(at) <= tol / 4, runaway)

    def widen(self, at: Weighed, outcome: Outcome, tol: float) -> None:
        if self._runaway(at, tol) is not None:
            # Only a β that meets the targets says anything about where their mass goes.
            self._has_escaped |= outcome == "met"
            if self.reach > _ESCAPE_REACH:
                raise no_maximum(self.describe()) if self._has_escaped else _heavy_tails()
            if self.level:
                self.level = 0  # the fit has far to go
                self._start_over(self.frame, self.reach)
        self._reach_to(self.reach * _WIDER)

    def _reach_to(self, reach: float) -> None:
        if reach > LAST_REACH:
            raise _heavy_tails()
        self._extend(reach)

    def rules_out(self, at: Weighed) -> bool:
        ray = at.beta * (self.features.sigma == 0)
        is_hopeless = (self.features.scores(ray, self.far_table()) < 0).all()
        return bool(is_hopeless) or self.reach > _ESCAPE_REACH

    def conflict(self, held: Array) -> MaxEntError | None:
        return find_conflict(self.frame, self.features, self.nodes.alive.table)

    def confirm(self, at: Weighed, tol: float) -> float | None:
        error, reducible = self._gap(at, tol)
        if reducible <= tol + 4 * self.blur(at):
            return None if self.uncover(at, tol) else error
        if self.nodes.share_of(at, self.laid.touches) > tol:
            raise out_of_reach(error, tol, _AT_A_SIDE)
        if not self.sharpen(at, tol, error):
            raise out_of_reach(self._gap(at, 1.0)[0], tol, _ADVICE)
        self.accuracy = min(self.accuracy, _ACCURACY_MARGIN * error)
        return None

    def _gap(self, at: Weighed, tol: float) -> tuple[float, float]:
        """How far finer rules differ, in the mass or in any mix of the features, with a margin.

        The second figure leaves out what the rounding of the features' means can explain.
        """
        units = at.allowance(1.0)
        whitening = self._whitening(at)
        rounding = float(
            np.linalg.norm(at.mean_rounding / units * (at.unit > 0) @ np.abs(whitening))
        )
        unseen = self.nodes.share_of(at, self.laid.touches) + _PAST_THE_RIM * self.leak(at)
        error = reducible = max(unseen, self.blur(at))
        for variant in (1, 2):
            finer = self.check(variant).weigh(at.beta)
            shift = np.linalg.norm((finer.mean - at.mean) / units @ whitening)
            gap = self.margin * np.hypot(finer.log_total - at.log_total, shift)
            gap = gap if np.isfinite(gap) else 1.0
            error = max(error, gap)
            reducible = max(reducible, gap - min(rounding, _MOST_EXCUSED))
            if reducible > tol or error < _BEYOND_CHANCE:
                break
        # Where the integrals are all but exact, what the solver left of the residuals counts.
        left = 2 * np.linalg.norm(self.nodes.misses(at) * (at.beta != 0) / units @ whitening)
        return float(max(error, min(left, tol))), float(reducible)

    def _whitening(self, at: Weighed) -> Array:
        """Turns the features, in their units, into uncorrelated mixes of unit variance."""
        rows = (self.nodes.table[:-1] - at.mean[:, None]) / at.allowance(1.0)[:, None]
        rows *= np.sqrt(at.shares)
        variances, axes = np.linalg.eigh(rows @ rows.T)
        return axes / np.sqrt(np.maximum(variances, _CANCELLED * variances.max(initial=1)))

    def means(self, at: Weighed, rows: slice, tol: float) -> Array | None:
        if self.leak(at) > 4 * tol:
            self._reach_to(self.reach * _WIDER)
            return None
        if self.probes_between and self._probe(at, rows, tol):
            return None
        check = self.check(1)
        finer = check.weigh(at.beta)
        if self.probes_between and self._follow(at, check, finer, rows, tol):
            return None
        shift = np.maximum(np.abs(finer.mean - at.mean) - at.allowance(0.0), 0)
        error = (shift / at.allowance(1.0))[rows.start :].max()
        if error > tol + 4 * self.blur(at):
            if not self.sharpen(at, tol, error):
                raise out_of_reach(error, tol, _ADVICE)
            return None
        return finer.mean

    def _follow(self, at: Weighed, check: Nodes, finer: Weighed, rows: slice, tol: float) -> bool:
        """Add nodes where a check sees a sliver of an event that these miss. True if it did."""
        return False

    def rays(self, at: Weighed) -> Rays:
        """Straight lines from typical points, along the open axes and in random directions."""
        levels = (np.arange(_ORIGINS) + 0.5) / _ORIGINS
        origins = self.points(np.searchsorted(at.shares.cumsum(), levels))
        directions, powers = _open_directions(self.frame.bounds)
        d = len(self.frame.centre)
        corners = self.frame.place(np.hstack([np.eye(d), -np.eye(d)]))[0]
        steps = np.repeat(directions * np.ptp(corners, axis=0), _ORIGINS, axis=0)
        starts = np.tile(origins, (len(directions), 1))
        powers = np.repeat(powers, _ORIGINS)

        def evaluate(t: Array) -> tuple[Array, Array, Array]:
            x = starts[:, None] + np.exp(t)[..., None] * steps[:, None]
            table = self.features(x.reshape(-1, d))
            return t, table.reshape(len(table), *t.shape), powers[:, None] * t

        stops = GREATEST_LOG - np.log1p(np.abs(steps).max(axis=1))
        return Rays(np.zeros(len(steps)), stops, evaluate)

    @property
    @abstractmethod
    def _outermost(self) -> float:
        """The g past which nodes should have no mass."""

    @abstractmethod
    def _lay_anew(self) -> None: ...

    @abstractmethod
    def _extend(self, reach: float) -> None: ...

    @abstractmethod
    def _better_frame(self, at: Weighed, is_early: bool) -> tuple[Frame, float] | None:
        """Another frame and reach, if this one's do not suit the mass."""

    @abstractmethod
    def _probe(self, at: Weighed, rows: slice, tol: float) -> bool:
        """Look for what some rows do between the nodes. True if the rule had to change."""

    @abstractmethod
    def check(self, variant: int) -> Nodes:
        """A finer rule on other nodes. Variants 1 and 2 differ from each other too."""

    @abstractmethod
    def sharpen(self, at: Weighed, tol: float, error: float) -> bool:
        """Become finer, to bring an error down to `tol`. False if there is no room for that."""

    @abstractmethod
    def blueprint(self) -> Callable[..., Self]:
        """Lays this rule for other features. It holds no table, so it is cheap to keep."""

    @abstractmethod
    def proposals(self, at: Weighed) -> list[Proposal]:
        """Distributions from which the fit might be sampled by rejection."""


def _open_directions(bounds: Array) -> tuple[Array, Array]:
    """Directions that stay in a box for ever, and the dimension of the region each stands for."""
    may_fall, may_rise = np.isinf(bounds).T
    axes = np.eye(len(bounds))
    directions = np.vstack([axes[may_rise], -axes[may_fall]])
    if (may_fall | may_rise).sum() > 1:
        slants = np.random.default_rng(0).standard_normal((_SLANTS, len(bounds)))
        slants = np.where(may_fall & may_rise, slants, np.abs(slants) * (may_rise * 1 - may_fall))
        directions = np.vstack([directions, slants])
    return directions, np.count_nonzero(directions, axis=1)


def _heavy_tails() -> ConvergenceError:
    return ConvergenceError(
        "The outermost nodes of the widest rule still count, so an integral diverges or has tails "
        "too heavy for a Box. Give the box finite ends, or loosen tol."
    )
