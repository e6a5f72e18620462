"""A one-dimensional support, cut into arms that are each measured from an anchor.

The anchors are the finite ends, zero and the breakpoints. Distances from them keep their digits
where the points themselves would not, and their logs tame singularities and heavy tails alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous import lobatto
from maxent.distributions.continuous.features import Features, usable
from maxent.linalg import Array

# A singular feature is read at these multiples of a distance from its anchor.
_RUNGS = 4.0 ** np.arange(4)
# Half the digits: this many roundings from an end, a feature such as log(1 − x/3) has the rest.
_CLEAR = 2.0**24
# A difference below this share of the first is none: on exact values, and on those half lost.
_EXACT = 1e-9
_STRAIGHT = 1e-5


@dataclass(frozen=True, eq=False)
class Arms:
    """In order along the line. An arm holds anchor + sign·d, for d up to its length."""

    anchor: Array
    sign: Array
    length: Array
    is_discrete: bool
    """If so, d counts from 1, and stops short of the length."""

    @classmethod
    def of_interval(cls, cuts: Sequence[float]) -> "Arms":
        arms = []
        for low, high in pairwise(cuts):
            half = high / 2 - low / 2
            arms += [arm for arm in [(low, 1, half), (high, -1, half)] if np.isfinite(arm[0])]
        return cls(*np.array(arms, float).T, is_discrete=False)  # type: ignore[misc]

    @classmethod
    def of_integers(cls, low: float, high: float) -> "Arms":
        pivot = min(max(low, 0), high + 1)
        arms = [(pivot, -1, pivot - low + 1), (pivot - 1, 1, high - pivot + 2)]
        return cls(*np.array([a for a in arms if a[2] > 1], float).T, is_discrete=True)  # type: ignore[misc]

    @cached_property
    def spacing(self) -> Array:
        """The least distance that moves a point off each anchor."""
        return np.spacing(np.abs(self.anchor))

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest point of the support."""
        reach = np.array([0 * self.sign + self.is_discrete, self.length - self.is_discrete])
        extremes = self.anchor + self.sign * reach
        return float(extremes.min()), float(extremes.max())

    def points(self, arm: Array | int, distance: Array) -> Array:
        return self.anchor[arm] + self.sign[arm] * np.maximum(distance, self.spacing[arm])

    def rule(self, near: Array, far: Array) -> tuple[Array, Array]:
        return (lobatto.summing if self.is_discrete else lobatto.integrating)(near, far)

    def between(self, near: Array, far: Array, share: Array) -> Array:
        return lobatto.between(near, far, share, self.is_discrete)

    def locate(self, x: Array) -> tuple[Array, Array]:
        """The arm of each point, and its distance. Points off the support get the nearest arm."""
        first = int(self.is_discrete)
        last = self.length - self.is_discrete
        starts = np.where(self.sign > 0, self.anchor + first, self.anchor - last)
        arm = np.maximum(np.searchsorted(starts, x, "right") - 1, 0)
        return arm, (x - self.anchor[arm]) * self.sign[arm]


class _Continuation(NamedTuple):
    """A singular row of the table near a nonzero anchor, as a polynomial in log(d / floor)."""

    arm: int
    row: int
    floor: float
    polynomial: Array
    is_exact: bool = False
    """Whether it also holds just above the floor, and so can undo the rounding of the points."""
    is_guess: bool = False

    def __call__(self, distance: Array) -> Array:
        return np.polyval(self.polynomial, np.log(distance / self.floor))


@dataclass(frozen=True, eq=False)
class Line:
    """Features along arms, also at distances too small for a float to tell from the anchor."""

    arms: Arms
    features: Features
    as_column: bool = False
    """Whether the features take points of shape (n, 1)."""

    def shaped(self, x: Array) -> Array:
        """Points as the features take them."""
        return x[:, None] if self.as_column else x

    def at(self, x: Array) -> Array:
        return self.features(self.shaped(x))

    def raw_table(self, arm: Array, distance: Array) -> Array:
        x = self.arms.points(arm, distance)
        table = self.at(x)
        self._mend(table, arm, distance, x)
        return table

    def _mend(self, table: Array, arm: Array, distance: Array, x: Array) -> None:
        """Put the continuations in place of the values that rounded points gave."""
        for model in self._continuations:
            on_arm = np.flatnonzero(arm == model.arm)
            wanted = distance[on_arm]
            row = table[model.row]
            if model.is_exact:
                reached = np.abs(x[on_arm] - self.arms.anchor[model.arm])
                row[on_arm] += model(wanted) - model(reached)
            else:
                row[on_arm] = np.where(wanted < model.floor, model(wanted), row[on_arm])

    def table(self, arm: Array, distance: Array) -> Array:
        """A (rows, panels, nodes) table for panels on the given arms. Every value is finite."""
        x = self.arms.points(arm[:, None], distance).ravel()
        table = self.at(x)
        if self._continuations:
            self._mend(table, arm.repeat(distance.shape[1]), distance.ravel(), x)
        if not np.isfinite(table).all() and not (is_usable := usable(table)).all():
            bad = is_usable.argmin()
            raise self.features.undefined(table[:, bad], x[bad])
        return table.reshape(len(table), *distance.shape)

    @property
    def has_guesses(self) -> bool:
        return any(model.is_guess for model in self._continuations)

    def guessed(self, arm: Array, distance: Array) -> Array:
        """Which nodes have values that rest on a continuation that nothing supports."""
        floors = np.zeros(len(self.arms.anchor))
        for model in self._continuations:
            floors[model.arm] = max(floors[model.arm], model.floor * model.is_guess)
        return distance < floors[arm]

    @cached_property
    def _continuations(self) -> list[_Continuation]:
        arms = self.arms
        models = []
        rounded = np.flatnonzero(arms.anchor)
        if arms.is_discrete or not len(rounded):
            return []
        singular = ~np.isfinite(self.at(arms.anchor[rounded]))
        for arm, rows in zip(rounded.tolist(), singular.T, strict=True):
            if rows.any():
                distances = arms.spacing[arm] * np.concatenate([_RUNGS, _CLEAR * _RUNGS])
                table = self.at(arms.points(arm, np.minimum(distances, arms.length[arm])))
                models += [
                    _continue(arm, row, distances[0], table[row])
                    for row in np.flatnonzero(rows & np.isfinite(table[:, 4:]).all(axis=1)).tolist()
                ]
        return models


def _continue(arm: int, row: int, spacing: float, values: Array) -> _Continuation:
    close = values[:4]
    clear = values[4:]
    logs = np.log(_RUNGS)
    first = np.diff(close)[0]
    second = np.diff(close, 2)[0]
    third = np.diff(close, 3)[0]
    if abs(third) <= _EXACT * abs(first):
        curve = second / 2 / logs[1] ** 2 * (abs(second) > _EXACT * abs(first))
        polynomial = np.array([curve, first / logs[1] - curve * logs[1], close[0]])
        return _Continuation(arm, row, spacing, polynomial, is_exact=True)
    slope = (clear[3] - clear[0]) / logs[3]
    is_straight = np.abs(np.diff(clear, 2)).max() <= _STRAIGHT * abs(slope)
    if is_straight or not np.isfinite(first):
        polynomial = np.array([slope, clear[0]])
        return _Continuation(arm, row, _CLEAR * spacing, polynomial, is_guess=not is_straight)
    return _Continuation(arm, row, spacing, np.array([first / logs[1], close[0]]), is_guess=True)
