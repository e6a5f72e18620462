"""Say, in the user's terms, why targets on a product cannot be met."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from maxent.core.scales import Scales
from maxent.distributions.factored.dual import Factored
from maxent.distributions.factored.existence import proves_infeasible
from maxent.distributions.factored.programme import (
    MOST_ENTRIES,
    Programme,
    clique_links,
    overlap_links,
)
from maxent.distributions.infeasible import explain, never_occurs, search
from maxent.errors import InfeasibleError
from maxent.linalg import Array

# The search for the nearest targets finds only a few new points with each pass.
_MOST_SEARCHED = 80
# A proof with so few constraints is not worth a programme to shorten it.
_SHORT_PROOF = 8
# Measured from a target this many times its feature's size, the nearest point has lost its digits.
_WILD = 1e8


@dataclass(frozen=True)
class _Part:
    """Some coordinates of a dual, for the search for a conflict."""

    dual: Factored
    index: Array

    @property
    def scales(self) -> Scales:
        # A mean is a sum of monomials, so its rounding is that of the feature's whole range.
        scales = self.dual.scales.take(self.index)
        return scales._replace(offset=scales.offset + 1)

    def deviations(self) -> Array:
        return self.scales.spread

    def extremes(self, direction: Array, count: int) -> Array:
        whole = np.bincount(self.index, direction, self.dual.size)
        return self.dual.extremes(whole, count)[:, self.index]


def _shortest(dual: Factored, direction: Array) -> Array:
    """A direction that proves as much with few constraints."""
    for links in overlap_links, clique_links:
        if np.count_nonzero(direction) > _SHORT_PROOF:
            programme = Programme(dual, links(dual))
            if programme.entries <= MOST_ENTRIES:
                shorter = programme.direction()
                if proves_infeasible(dual, shorter, dual.best_scores(shorter)):
                    return shorter
    return direction


def infeasible(
    dual: Factored, direction: Array | None, vanished: int | None = None
) -> InfeasibleError:
    """`direction` is the dual's ray. `vanished` is a conditional moment whose event has no mass."""
    features = dual.features
    constraints = dual.features.constraints
    owner = constraints.owner
    limits = partial(_limits, dual)
    if vanished is not None and limits(vanished) is None:
        return never_occurs(constraints, vanished)
    assert direction is not None
    suspects = owner
    if is_large := len(owner) > _MOST_SEARCHED:
        direction = _shortest(dual, direction) if vanished is None else direction
        suspects = owner[(direction[: len(owner)] != 0) | (owner == vanished)]
    searched = np.flatnonzero(np.isin(owner, suspects))
    if len(searched) > _MOST_SEARCHED:
        return explain(constraints, np.unique(suspects).tolist(), None, limits, vanished)
    part = _Part(dual, np.append(searched, np.arange(len(owner), dual.size)))
    units = features.units
    penalty = features.penalty
    found = search(constraints, part, units, penalty, direction, vanished, searched)
    means = None
    is_wild = (np.abs(features.constants) > _WILD * (1 + features.scales.offset)).any()
    if found.nearest is not None and not (is_large or is_wild):
        means = features.anchor + found.nearest / features.factor
    return explain(constraints, found.members, means, limits, vanished)


def _limits(dual: Factored, moment: int) -> tuple[float, float] | None:
    """The attainable range of one moment, or None if its event cannot occur."""
    features = dual.features
    column = features.constraints.coordinate(moment)
    scope = features.scopes[column]
    live = dual.tree.project(dual.possible, scope, np.logical_or)
    if moment in features.constraints.events:
        event, values = features.constraints.events[moment]
        live = live & event
    else:
        values = features.values(column)
    return (values[live].min(), values[live].max()) if live.any() else None
