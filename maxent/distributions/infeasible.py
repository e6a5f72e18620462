"""Say, in the user's terms, why targets cannot be met."""

import numpy as np

from maxent.distributions.constraints import Constraints, Targets
from maxent.distributions.posing import pose
from maxent.dual.existence.conflict import find_conflict
from maxent.errors import InfeasibleError
from maxent.matrices import Array, View, as_dense, gather


def infeasible(
    constraints: Constraints,
    log_prior: Array,
    direction: Array | None,
    vanished: int | None = None,
    ranges: Array | None = None,
) -> InfeasibleError:
    """`direction` is the dual's ray. `vanished` is a conditional moment whose event has no mass.

    `ranges` has each coordinate's least and greatest value, if the points do not show them.
    """
    targets, size = constraints.targets, len(constraints.owner)
    possible = log_prior > -np.inf
    if vanished is not None and not (constraints.events[vanished][0] & possible).any():
        name = targets.names[vanished]
        return InfeasibleError(f"The event that {name!r} is conditional on never occurs.", [name])
    posed = pose(constraints.with_events(), log_prior, tol=1)
    event_column = {moment: size + j for j, moment in enumerate(constraints.events)}
    assert direction is not None
    conflict = find_conflict(
        posed.loss,
        posed.problem.penalty,
        np.concatenate([direction, np.zeros(len(event_column))]),
        np.split(np.arange(size), np.flatnonzero(np.diff(constraints.owner)) + 1),
        None
        if vanished is None
        else (event_column[vanished], posed.anchor[event_column[vanished]]),
        keep=vanished,
    )
    closest = None
    if conflict.nearest is not None:
        means = posed.shift + (conflict.nearest + posed.loss.target) / posed.factor
        first = np.searchsorted(constraints.owner, np.arange(len(targets.names)))
        closest = means[first]
        for moment, column in event_column.items():
            shift = closest[moment] / means[column] if means[column] > 1e-12 else 0
            closest[moment] = constraints.centre[first[moment]] + shift

    limits = None
    if len(conflict.members) == 1:
        (moment,) = conflict.members
        if moment in constraints.events:
            event, values = constraints.events[moment]
            limits = values[event & possible].min(), values[event & possible].max()
        else:
            j = int(np.searchsorted(constraints.owner, moment))
            alone = View(constraints.matrix(len(possible)), np.flatnonzero(possible), np.array([j]))
            values = as_dense(gather(alone).stored())
            limits = (values.min(), values.max()) if ranges is None else tuple(ranges[j])
    wanted = [spell_target(targets, moment) for moment in conflict.members]
    remark = (
        ""
        if vanished is None or limits
        else (f" They hold only if the event of {targets.names[vanished]!r} has probability 0.")
    )
    return conflict.error(targets.names, wanted, closest, limits, "within= or sigma=", remark)


def spell_target(targets: Targets, moment: int) -> str:
    lower, upper = targets.lower[moment], targets.upper[moment]
    if lower == upper:
        return f"= {lower:.15g}"
    if np.isinf(lower) or np.isinf(upper):
        return f"≥ {lower:.15g}" if np.isinf(upper) else f"≤ {upper:.15g}"
    return f"in [{lower:.15g}, {upper:.15g}]"
