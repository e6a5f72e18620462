"""Constraints once they have been evaluated on points."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from operator import getitem
from typing import Any, Protocol

import numpy as np

from maxent.core.objective import Objective
from maxent.core.penalty import Penalty
from maxent.core.problem import Problem
from maxent.core.standardise import AVERAGE_ROUNDING, Declared
from maxent.core.units import Units
from maxent.data.numbers import reject_non_finite
from maxent.distributions.noise import Noise, joined
from maxent.distributions.points import Points
from maxent.linalg import (
    Array,
    InMemory,
    Matrix,
    Rows,
    View,
    as_dense,
    as_rows,
    packed,
    unwrapped,
    wrap,
)


@dataclass(frozen=True)
class Targets:
    """What is asked of each of m moments. An exact target is its own lower and upper bound."""

    names: list[str]
    target: Array
    """NaN where only bounds were given."""
    lower: Array
    upper: Array
    sigma: Array
    correlation: Any = None
    """Of the targets' errors, as in `Noise`."""

    @property
    def noise(self) -> Noise:
        return Noise(self.sigma, self.correlation)

    @classmethod
    def exact(cls, names: list[str], target: Array) -> "Targets":
        return cls(names, target, target, target, np.zeros(len(target)))

    def times(self, factor: float) -> "Targets":
        """The targets and bounds in other units. The noise stays as it is."""
        lower = self.lower * factor
        upper = self.upper * factor
        return replace(self, target=self.target * factor, lower=lower, upper=upper)

    def columns(self, beta: Array, direction: Array | None) -> dict[str, Array]:
        """What bounds and noise add to a report."""
        columns = {}
        if np.count_nonzero(bounded := self.lower < self.upper):
            pull = (
                beta if direction is None else np.where(direction == 0, beta, direction)
            ) * bounded
            active = np.where(pull > 0, "lower", np.where(pull < 0, "upper", ""))
            columns = {"lower": self.lower, "upper": self.upper, "active": active}
        return columns | {"sigma": self.sigma} if np.count_nonzero(self.sigma) else columns


def joined_targets(parts: Sequence[Targets]) -> Targets:
    """End to end, with any repeats of a name numbered."""
    names = [name for own in parts for name in own.names]
    if len(set(names)) < len(names):
        names = _numbered(names)
    elif len(parts) == 1:
        return parts[0]
    target, lower, upper, sigma = (
        np.concatenate([[], *(getattr(own, column) for own in parts)])
        for column in ("target", "lower", "upper", "sigma")
    )
    return Targets(names, target, lower, upper, sigma, joined([own.noise for own in parts]))


def positions_of(parts: Sequence[Targets]) -> list[Array]:
    """Where each part's moments lie among those of them all."""
    ends = accumulate((len(own.names) for own in parts), initial=0)
    return [np.arange(start, stop) for start, stop in pairwise(ends)]


@dataclass(frozen=True)
class Evaluated:
    """One declared constraint: its (n, m) values, its targets and the event that it is given.

    If the points are not in memory, the values and the event are `Rows` of such arrays.
    """

    values: Any
    targets: Targets
    event: Any = None
    is_margin: bool = False
    """Whether the values are `Codes`, which `Rows` of them do not show."""


def _by_column(values: Any) -> Array:
    return as_dense(values).T


def _as_column(event: Array) -> Array:
    return event[:, None] * 1.0


def _on_part(_: Any, stated: list[Evaluated], *arrays: Any) -> "Constraints":
    given = zip(stated, arrays[::2], arrays[1::2], strict=True)
    return Constraints([replace(part, values=values, event=event) for part, values, event in given])


def _numbered(names: list[str]) -> list[str]:
    """Tell repeats of a name apart."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return numbered


def _ends_within(values: Any, event: Array) -> Array:
    """The greatest of each column in the event, and then the greatest of its negative."""
    inside = as_dense(values)[event].astype(float)
    return np.array([inside.max(axis=0, initial=-np.inf), -inside.min(axis=0, initial=np.inf)])


def _snapped(part: Evaluated) -> Evaluated:
    if part.event is None:
        return part
    value, negative = as_rows(part.values).reduce(_ends_within, part.event, combine=np.maximum)
    is_flat = (value == -negative) & np.isfinite(value)
    lower, upper = (
        np.where(is_flat & np.isclose(side, value, rtol=AVERAGE_ROUNDING, atol=0), value, side)
        for side in (part.targets.lower, part.targets.upper)
    )
    return replace(part, targets=replace(part.targets, lower=lower, upper=upper))


class Constraint(Protocol):
    def evaluate(self, points: Points, default_name: str) -> Evaluated: ...

    def values_at(self, points: Points, fitted: Targets) -> Evaluated:
        """The same features on other points."""


@dataclass(frozen=True)
class Constraints:
    """All of a problem's moments, and the coordinates of β that they give rise to.

    A moment is one coordinate, except a conditional one: E[r | event] ≥ c is the plain constraint
    E[1[event]·(r − c)] ≥ 0, so each of its bounds has a coordinate of its own.
    """

    parts: Sequence[Evaluated]

    @classmethod
    def evaluate(cls, declared: Sequence[Constraint], points: Points) -> "Constraints":
        return cls([c.evaluate(points, f"r{number}") for number, c in enumerate(declared)])

    @cached_property
    def targets(self) -> Targets:
        return joined_targets([part.targets for part in self.parts])

    @cached_property
    def moments(self) -> list[Array]:
        """The positions of each part's moments."""
        return positions_of([part.targets for part in self.parts])

    @cached_property
    def events(self) -> dict[int, tuple[Any, Any]]:
        """The event and the values of each conditional moment, by its position."""
        events = {}
        position = 0
        for part in self.parts:
            if part.event is not None:
                columns = as_rows(part.values).map(_by_column)
                for offset in range(len(part.targets.names)):
                    events[position + offset] = part.event, unwrapped(columns.map(getitem, offset))
            position += len(part.targets.names)
        return events

    @cached_property
    def _coordinates(self) -> tuple[Array, Array, Array, Array]:
        owner = np.arange(len(self.targets.names))
        lower = self.targets.lower
        upper = self.targets.upper
        if not self.events:
            return owner, np.zeros(len(owner)), lower, upper
        rows = []
        for moment, low, high in zip(owner, lower, upper, strict=True):
            if moment not in self.events:
                rows.append((moment, 0, low, high))
            elif low == high:
                rows.append((moment, low, 0, 0))
            else:
                sides = [(moment, low, 0, np.inf), (moment, high, -np.inf, 0)]
                rows += [side for side in sides if np.isfinite(side[1])] or [(moment, 0, low, high)]
        owner, centre, lower, upper = np.array(rows, float).T
        return owner.astype(int), centre, lower, upper

    @property
    def owner(self) -> Array:
        """The moment that each coordinate belongs to."""
        return self._coordinates[0]

    @property
    def centre(self) -> Array:
        """The c of a conditional coordinate, and 0 for the others."""
        return self._coordinates[1]

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The least and the greatest mean allowed for each coordinate's feature."""
        return self._coordinates[2:]

    @property
    def sigma(self) -> Array:
        """The standard error of each coordinate's target."""
        return self.noise.sigma

    @cached_property
    def noise(self) -> Noise:
        """The errors of the coordinates' targets."""
        return self.targets.noise.take(self.owner) if self.events else self.targets.noise

    @property
    def coordinate_names(self) -> list[str]:
        names = self.targets.names
        return [names[moment] for moment in self.owner.tolist()] if self.events else names

    @property
    def declared(self) -> Declared:
        return Declared(*self.bounds, self.sigma > 0)

    def penalty(self, units: Units) -> Penalty:
        """The bounds and the noise of the targets, for an objective in these units."""
        return units.loosening(*self.bounds, self.sigma, self.noise.correlation)

    def problem(self, objective: Objective) -> Problem:
        return Problem(objective, self.penalty(objective.units), names=self.coordinate_names)

    def by_moment(self, coordinates: Array) -> Array:
        """Add up each moment's coordinates, leaving out any that `with_events` appended."""
        own = coordinates[: len(self.owner)]
        if not self.events:
            return own + 0.0
        return np.bincount(self.owner, own, len(self.targets.names)).astype(float)

    def coordinate(self, moment: Any) -> Any:
        """The first coordinate of a moment, or of each of several."""
        return np.searchsorted(self.owner, moment)

    def paired_with(self, declared: Sequence[Constraint]) -> list[tuple[Constraint, Targets]]:
        """What a fitted distribution keeps, in order to evaluate its features elsewhere."""
        return [(c, part.targets) for c, part in zip(declared, self.parts, strict=True)]

    def start_from(self, earlier: Any) -> Array | None:
        """The β of an earlier solution, if there is one."""
        if earlier is not None and len(earlier.beta) != len(self.targets.names):
            raise ValueError(
                f"start has {len(earlier.beta)} features, but this problem has "
                f"{len(self.targets.names)}. It must have the same features."
            )
        return None if earlier is None else earlier.beta

    def matrix(self, points: int) -> Matrix:
        """A column for each coordinate. A lone constraint's array is used as it is."""
        blocks = []
        position = 0
        for part in self.parts:
            width = len(part.targets.names)
            if part.event is None:
                blocks.append(part.values)
            else:
                own = (self.owner >= position) & (self.owner < position + width)
                values = as_dense(part.values)[:, self.owner[own] - position]
                blocks.append(np.where(part.event[:, None], values - self.centre[own], 0.0))
            position += width
        if len(blocks) == 1:
            return wrap(blocks[0])
        if not all(isinstance(block, np.ndarray) for block in blocks):
            return packed([wrap(block) for block in blocks])
        columns = np.empty((len(self.owner), points))
        return wrap(np.concatenate([np.empty((0, points)), *(b.T for b in blocks)], out=columns).T)

    def require_finite(self, points: Points, rows: Array) -> None:
        """Raise an error that names the first value in these rows that is not finite."""

        def place(row: int, coordinate: int) -> str:
            name = self.coordinate_names[coordinate]
            return f"The feature {name!r} at {points.describe(rows[row])}"

        reject_non_finite(View(self.matrix(len(points)), rows), place)

    def by_part(self, like: Rows[Any]) -> Rows["Constraints"]:
        """The constraints on the points of each part."""
        if like.local is not None:
            return InMemory(self)
        stated = [replace(part, values=None, event=None) for part in self.parts]
        arrays = [array for part in self.parts for array in (part.values, part.event)]
        return like.map(_on_part, stated, *arrays)

    def held(self, *others: Rows[Any]) -> AbstractContextManager[None]:
        """Keep the values at hand between passes, with these numbers for each point."""
        arrays = [array for part in self.parts for array in (part.values, part.event)]
        entries = sum(1 if part.is_margin else len(part.targets.names) for part in self.parts)
        rest = [*others[1:], *(array for array in arrays if isinstance(array, Rows))]
        return others[0].held(entries + len(others), *rest)

    def snapped(self) -> "Constraints":
        """Put a conditional target on its feature's one value in the event, if it is that close.

        The column 1[event]·(r − c) would otherwise be all rounding, and yet look like a feature.
        """
        return Constraints([_snapped(part) for part in self.parts]) if self.events else self

    def with_events(self) -> "Constraints":
        """Append each conditional moment's event as a feature, with no bounds."""
        free = Targets(["event"], *np.array([[np.nan], [-np.inf], [np.inf], [0]]))
        events = [
            Evaluated(unwrapped(as_rows(event).map(_as_column)), free)
            for event, _ in self.events.values()
        ]
        return Constraints([*self.parts, *events]) if events else self
