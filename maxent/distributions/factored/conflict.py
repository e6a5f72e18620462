"""Say, in the user's terms, why targets on a product cannot be met."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from maxent.distributions.factored.existence import proves_infeasible
from maxent.distributions.factored.loss import Factored
from maxent.distributions.factored.programme import (
    MOST_ENTRIES,
    Programme,
    clique_links,
    overlap_links,
)
from maxent.distributions.infeasible import spell_target
from maxent.dual.existence.conflict import Conflict, find_conflict
from maxent.dual.loss import Family
from maxent.dual.scales import Scales
from maxent.errors import InfeasibleError
from maxent.matrices import Array

# The search for the nearest targets finds only a few new points with each pass.
_MOST_SEARCHED = 80


@dataclass(frozen=True)
class _Part:
    """Some coordinates of a loss, as far as `find_conflict` reads them."""

    loss: Factored
    index: Array

    @property
    def size(self) -> int:
        return len(self.index)

    @property
    def scales(self) -> Scales:
        # A mean is a sum of monomials, so its rounding is that of the feature's whole range.
        scales = self.loss.scales.take(self.index)
        scales.offset[:] += 1
        return scales

    def deviations(self) -> Array:
        return self.scales.spread

    def extremes(self, direction: Array, count: int) -> Array:
        whole = np.bincount(self.index, direction, self.loss.size)
        return self.loss.extremes(whole, count)[:, self.index]


def _shortest(loss: Factored, direction: Array) -> Array:
    """A direction that proves as much with few constraints."""
    for links in overlap_links, clique_links:
        if np.count_nonzero(direction) > 8:
            programme = Programme(loss, links(loss))
            if programme.entries <= MOST_ENTRIES:
                shorter = programme.direction()
                if proves_infeasible(loss, shorter, loss.best_scores(shorter)):
                    return shorter
    return direction


def infeasible(
    loss: Factored, direction: Array | None, vanished: int | None = None
) -> InfeasibleError:
    """`direction` is the dual's ray. `vanished` is a conditional moment whose event has no mass."""
    features = loss.features
    constraints, targets = features.constraints, features.constraints.targets
    owner = constraints.owner
    events = {moment: len(owner) + j for j, moment in enumerate(constraints.events)}
    if vanished is not None and _limits(loss, vanished) is None:
        name = targets.names[vanished]
        return InfeasibleError(f"The event that {name!r} is conditional on never occurs.", [name])
    assert direction is not None
    moments = np.arange(len(targets.names))
    if is_large := len(owner) > _MOST_SEARCHED:
        direction = _shortest(loss, direction) if vanished is None else direction
        suspects = owner[direction[: len(owner)] != 0]
        moments = np.unique(suspects if vanished is None else np.append(suspects, vanished))
    searched = np.flatnonzero(np.isin(owner, moments))
    conflict, closest = Conflict(moments.tolist(), None), None
    if len(searched) <= _MOST_SEARCHED:
        index = np.concatenate([searched, list(events.values())]).astype(int)
        event = None
        if vanished is not None:
            column = events[vanished]
            event = len(searched) + column - len(owner), features.anchor[column]
        found = find_conflict(
            cast(Family, _Part(loss, index)),
            features.penalty.take(index),
            direction[index],
            np.split(np.arange(len(searched)), np.flatnonzero(np.diff(owner[searched])) + 1),
            event,
            keep=None if vanished is None else int(np.searchsorted(moments, vanished)),
        )
        conflict = Conflict(moments[found.members].tolist(), None)
        # Measured from a wild target, the nearest point has lost its digits.
        is_wild = (np.abs(features.constants) > 1e8 * (1 + features.scales.offset)).any()
        if found.nearest is not None and not (is_large or is_wild):
            means = features.anchor + found.nearest / features.factor
            first = np.searchsorted(owner, moments)
            closest = means[first]
            for moment, column in events.items():
                shift = closest[moment] / means[column] if means[column] > 1e-12 else 0
                closest[moment] = constraints.centre[first[moment]] + shift
    limits = _limits(loss, conflict.members[0]) if len(conflict.members) == 1 else None
    remark = ""
    if vanished is not None and not limits:
        remark = f" They hold only if the event of {targets.names[vanished]!r} has probability 0."
    wanted = [spell_target(targets, moment) for moment in conflict.members]
    return conflict.error(targets.names, wanted, closest, limits, "within= or sigma=", remark)


def _limits(loss: Factored, moment: int) -> tuple[float, float] | None:
    """The attainable range of one moment, or None if its event cannot occur."""
    features = loss.features
    column = int(np.searchsorted(features.constraints.owner, moment))
    scope = features.scopes[column]
    live = loss.tree.project(loss.possible, scope, np.logical_or)
    if moment in features.constraints.events:
        event, values = features.constraints.events[moment]
        live = live & event
    else:
        values = features.tables[:, [column]][features.rows[scope]].toarray()[:, 0]
        values = values / features.factor[column]
    return (values[live].min(), values[live].max()) if live.any() else None
