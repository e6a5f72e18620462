"""Explain infeasible targets: which of them conflict, and what could be met instead."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from maxent.core.penalty import Penalty
from maxent.core.scales import Scales
from maxent.errors import InfeasibleError, listing
from maxent.linalg import EPS, TINY, Array
from maxent.linalg.programme import non_negative_fit

# The search holds dense points of this many coordinates.
_MOST_CONSTRAINTS = 1000
_ROUNDS = 300
_MOST_LISTED = 12
# The pool starts with so many extreme points, and gains so many, and two for each coordinate.
_FIRST_POINTS = 20
_ADDED_POINTS = 10
# An unused point is dropped once it is not among the latest so many, and so many for a coordinate.
_KEPT_POINTS = 500
_KEPT_PER_COORDINATE = 2
_POINT_ROUNDING = 16 * EPS
# The search ends when no point gains this share of the miss: to find the nearest point, or only to
# show that every point is on the far side of a plane.
_NEAREST_GAIN = 1e-9
_DECIDING_GAIN = 0.9
# A mixture with less mass than a half is too far from the targets for its mass to be in doubt.
_HALF_MASS = 0.5

Event = tuple[int, float]
"""The coordinate of an indicator, and the α that it is measured from."""


class Attainable(Protocol):
    """The attainable values of E[r] − α, as an objective shows them."""

    @property
    def scales(self) -> Scales: ...

    def deviations(self) -> Array: ...

    def extremes(self, direction: Array, count: int) -> Array: ...


@dataclass(frozen=True)
class Conflict:
    members: list[int]
    """A minimal set of constraints that cannot all be met."""
    nearest: Array | None
    """The attainable E[r] − α nearest the targets, unless there are too many constraints."""

    def error(
        self,
        names: Sequence[str],
        wanted: Sequence[str],
        closest: Array | None,
        limits: tuple[float, float] | None,
        softer: str,
        remark: str = "",
    ) -> InfeasibleError:
        """`wanted` spells each member's target, and `limits` is the range of a lone member.

        The error's `cause` is its message without the remedy, for callers that have their own.
        """
        named = [names[member] for member in self.members]
        asked = listing(
            (f"{name} {goal}" for name, goal in zip(named, wanted, strict=True)), _MOST_LISTED
        )
        if limits is None:
            message = f"These targets cannot all be met: {asked}.{remark}"
        else:
            message = (
                f"The target {asked} cannot be met: the attainable range is "
                f"{limits[0]:.15g} to {limits[1]:.15g}."
            )
        if closest is not None:
            nearest = listing(
                (f"{names[i]} = {closest[i]:.10g}" for i in self.members), _MOST_LISTED
            )
            message += f" The closest attainable: {nearest}."
        remedy = f"Change a target, or loosen it with {softer}."
        error = InfeasibleError(f"{message} {remedy}", named, closest)
        error.cause = message
        return error


class _Hull:
    """The attainable values of E[r] − α, known through a growing pool of its points.

    With an `event` coordinate, mixtures are scaled to give that coordinate 1 and not the total
    mass, so that a mixture without the event does not count.
    """

    def __init__(
        self, attainable: Attainable, penalty: Penalty, direction: Array, event: Event | None
    ) -> None:
        self._attainable = attainable
        self._penalty = penalty
        self._event = event
        self._pool = attainable.extremes(direction, _FIRST_POINTS)
        self._spread = attainable.deviations()

    @staticmethod
    def _mass(points: Array, coordinate: int, anchor: float) -> Array:
        return np.round(points[:, coordinate] + anchor)

    def _sides(self, coordinates: Array) -> tuple[Array, Array, Array]:
        """A row for each exact target and each finite bound.

        Returns each row's coordinate and its distance from α, and a column for each bound's slack.
        """
        penalty = self._penalty
        kinked = penalty.kinked[coordinates]
        exact = coordinates[~kinked]
        below = coordinates[kinked & np.isfinite(penalty.rise[coordinates])]
        above = coordinates[kinked & np.isfinite(penalty.fall[coordinates])]
        index = np.concatenate([exact, below, above])
        shift = np.concatenate([np.zeros(len(exact)), penalty.rise[below], -penalty.fall[above]])
        signs = np.repeat([0, -1, 1], [len(exact), len(below), len(above)])
        slack = np.vstack([np.diag(signs)[:, signs != 0], np.zeros((signs != 0).sum())])
        return index, shift, slack

    def nearest(self, coordinates: Array, decide_only: bool = False) -> tuple[Array, Array] | None:
        """The point nearest the targets and its misses in spreads, or None if it meets them."""
        index, shift, slack = self._sides(coordinates)
        spread = self._spread[index]
        goal = np.append(np.zeros(len(index)), 1)
        offset = self._attainable.scales.offset[index]
        rounding = _POINT_ROUNDING * np.linalg.norm(1 + offset / spread)
        least_gain = _DECIDING_GAIN if decide_only and self._event is None else _NEAREST_GAIN

        def columns(points: Array) -> Array:
            mass = np.ones(len(points)) if self._event is None else self._mass(points, *self._event)
            return np.vstack([((points[:, index] + shift) / spread).T, mass])

        for _ in range(_ROUNDS):
            # Asking for mass 1 by least squares finds the nearest point, only shrunk.
            system = np.hstack([columns(self._pool), slack])
            mix = non_negative_fit(system, goal)
            error = system @ mix - goal
            if error[-1] > -_HALF_MASS:
                if np.linalg.norm(error[:-1]) <= rounding * mix.sum():
                    return None
                # The last entry is the square of the others in size, so rounding takes it first.
                error[-1] = -(error[:-1] @ error[:-1]) / (1 + error[-1])
            direction = np.bincount(index, -error[:-1] / spread, len(self._spread))
            if self._event is not None:
                direction[self._event[0]] = -error[-1]
            points = self._attainable.extremes(direction, _ADDED_POINTS + 2 * len(index))
            gains = -(error @ columns(points))
            if gains.max() <= least_gain * -error[-1] + rounding * np.linalg.norm(error):
                break
            mix = self._renew(mix[: len(self._pool)], points[gains > 0], len(index))
        weights = mix[: len(self._pool)]
        misses = np.bincount(index, np.abs(error[:-1]), len(self._spread))
        return weights @ self._pool[: len(weights)] / max(weights.sum(), TINY), misses

    def _renew(self, weights: Array, points: Array, size: int) -> Array:
        """Add points to the pool and drop stale ones. Returns the weights of those that stay."""
        first_recent = len(weights) - _KEPT_PER_COORDINATE * size - _KEPT_POINTS
        stale = (weights == 0) & (np.arange(len(weights)) < first_recent)
        self._pool = np.vstack([self._pool[~stale], points])
        return weights[~stale]


def find_conflict(
    attainable: Attainable,
    penalty: Penalty,
    direction: Array,
    constraints: Sequence[Array],
    event: Event | None = None,
    keep: int | None = None,
) -> Conflict:
    """Explain a problem that diverges along `direction`.

    Each of `constraints` lists the coordinates of one constraint, and `keep` is one that must be
    among those named.
    """
    hull = _Hull(attainable, penalty, direction, event)
    hard = [c[(penalty.ridge[c] == 0) & penalty.movable[c]] for c in constraints]
    blame = np.abs(direction) * attainable.scales.spread
    nearest = None
    if len(hard) <= _MOST_CONSTRAINTS and (found := hull.nearest(np.concatenate(hard))):
        nearest, blame = found
    shares = np.array([blame[c].sum() for c in hard])
    suspects = [int(i) for i in np.argsort(-shares, kind="stable") if len(hard[i]) and i != keep]
    fixed = [] if keep is None else [keep]

    def conflicts(members: list[int]) -> bool:
        coordinates = [hard[i] for i in fixed + members]
        return bool(coordinates) and hull.nearest(np.concatenate(coordinates), True) is not None

    members = minimal_set(suspects[:_MOST_CONSTRAINTS], conflicts)
    if members is None:
        # The miss is too fine, or too spread out, for this search: go by the direction.
        members = [i for i in suspects if shares[i] > 0]
    return Conflict(sorted(fixed + members), nearest)


def minimal_set(suspects: list[int], conflicts: Callable[[list[int]], bool]) -> list[int] | None:
    """Suspects, likeliest first, that conflict but would not without any one. None if none do."""
    count = 0
    while not conflicts(suspects[:count]):
        if count >= len(suspects):
            return None
        count = max(2 * count, 1)
    members = suspects[:count]
    for suspect in members[::-1]:
        if conflicts(rest := [i for i in members if i != suspect]):
            members = rest
    return members


def attainable_range(attainable: Attainable, coordinate: int, target: float) -> tuple[float, float]:
    """The least and greatest E[r] of one feature."""
    axis = np.eye(1, len(attainable.scales.spread), coordinate)[0]
    low, high = (attainable.extremes(sign * axis, 1)[0, coordinate] + target for sign in (-1, 1))
    return low, high
