"""Say, in the user's terms, why targets cannot be met."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from maxent.core.existence.conflict import Attainable, Conflict, find_conflict
from maxent.core.penalty import Penalty
from maxent.core.units import Units
from maxent.distributions.constraints import Constraints, Targets
from maxent.distributions.problem import on_points
from maxent.errors import ConvergenceError, InfeasibleError
from maxent.linalg import Array, Rows, View, as_rows, products


def _range(log_prior: Array, constraints: Constraints, moment: int) -> tuple[float, float] | None:
    """The least and the greatest value of a moment's feature, where it can have mass."""
    possible = log_prior > -np.inf
    if moment in constraints.events:
        event, values = constraints.events[moment]
        values = values[event & possible]
    elif possible.any():
        column = np.array([constraints.coordinate(moment)])
        alone = View(constraints.matrix(len(possible)), np.flatnonzero(possible), column)
        values = products(alone, np.ones((1, 1)))
    else:
        return None
    return (values.min(), values.max()) if values.size else None


def _wider(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    return min(first[0], second[0]), max(first[1], second[1])


def infeasible(
    constraints: Constraints,
    log_prior: Array | Rows[Array],
    direction: Array | None,
    vanished: int | None = None,
    ranges: Array | None = None,
) -> InfeasibleError:
    """`direction` is the dual's ray. `vanished` is a conditional moment whose event has no mass.

    `ranges` has each coordinate's least and greatest value, if the points do not show them.
    """
    logs = as_rows(log_prior)

    def limits(moment: int) -> tuple[float, float] | None:
        if ranges is None or moment in constraints.events:
            return logs.reduce(_range, constraints.by_part(logs), moment, combine=_wider)
        ends = ranges[constraints.coordinate(moment)]
        return ends.min(), ends.max()

    if vanished is not None and limits(vanished) is None:
        return never_occurs(constraints, vanished)
    problem, dual, _ = on_points(constraints.with_events(), log_prior)
    assert direction is not None
    direction = np.append(direction, np.zeros(len(constraints.events)))
    found = search(constraints, dual, dual.units, problem.penalty, direction, vanished)
    means = None
    if found.nearest is not None:
        means = dual.units.means(found.nearest + dual.target)
    return explain(constraints, found.members, means, limits, vanished)


@contextmanager
def blaming_prior(log_prior: Array, fit_without_prior: Callable[[], object]) -> Iterator[None]:
    """Name the prior in an `InfeasibleError`, if the targets could be met but for its zeros."""
    try:
        yield
    except InfeasibleError as error:
        if log_prior.min() > -np.inf or not (verdict := _prior_to_blame(fit_without_prior)):
            raise
        error.cause = f"{error.cause} {verdict}"
        error.args = (
            f"{error.cause} If its zeros are small values that underflowed, give log_prior=, or "
            "a floor such as 1e-300. Otherwise change a target.",
        )
        raise


def _prior_to_blame(fit_without_prior: Callable[[], object]) -> str | None:
    try:
        fit_without_prior()
    except InfeasibleError:
        return None
    except (ConvergenceError, ValueError):
        # A feature may be undefined where the prior is zero.
        return "The cause may be the prior, which is zero at some points."
    return "The cause is the prior, which is zero at points that the targets need."


def never_occurs(constraints: Constraints, moment: int) -> InfeasibleError:
    name = constraints.targets.names[moment]
    return InfeasibleError(f"The event that {name!r} is conditional on never occurs.", [name])


def search(
    constraints: Constraints,
    attainable: Attainable,
    units: Units,
    penalty: Penalty,
    direction: Array,
    vanished: int | None,
    searched: Array | None = None,
) -> Conflict:
    """The moments that conflict. `units` and `direction` have the coordinates of `with_events`.

    `attainable` has them too or, given `searched`, those coordinates alone and then the events.
    """
    size = len(constraints.owner)
    searched = np.arange(size) if searched is None else searched
    index = np.append(searched, np.arange(size, len(direction)))
    moments, starts = np.unique(constraints.owner[searched], return_index=True)
    event = keep = None
    if vanished is not None:
        number = list(constraints.events).index(vanished)
        keep = moments.tolist().index(vanished)
        assert units.anchor is not None
        event = len(searched) + number, units.anchor[size + number]
    groups = np.split(np.arange(len(searched)), starts[1:])
    found = find_conflict(attainable, penalty.take(index), direction[index], groups, event, keep)
    return Conflict(moments[found.members].tolist(), found.nearest)


def explain(
    constraints: Constraints,
    members: list[int],
    means: Array | None,
    limits: Callable[[int], tuple[float, float] | None],
    vanished: int | None,
) -> InfeasibleError:
    """`means` are the nearest attainable, of `with_events`. `limits` gives a moment's range."""
    targets = constraints.targets
    closest = None
    if means is not None:
        first = constraints.coordinate(np.arange(len(targets.names)))
        closest = means[first]
        for moment, mass in zip(constraints.events, means[len(constraints.owner) :], strict=True):
            shift = closest[moment] / mass if mass > 1e-12 else 0
            closest[moment] = constraints.centre[first[moment]] + shift
    ends = limits(members[0]) if len(members) == 1 else None
    remark = ""
    if vanished is not None:
        remark = f" They hold only if the event of {targets.names[vanished]!r} has probability 0."
    wanted = [spell_target(targets, moment) for moment in members]
    conflict = Conflict(members, None)
    return conflict.error(targets.names, wanted, closest, ends, "within= or sigma=", remark)


def spell_target(targets: Targets, moment: int) -> str:
    lower = targets.lower[moment]
    upper = targets.upper[moment]
    if lower == upper:
        return f"= {lower:.15g}"
    if np.isinf(lower) or np.isinf(upper):
        return f"≥ {lower:.15g}" if np.isinf(upper) else f"≤ {upper:.15g}"
    return f"in [{lower:.15g}, {upper:.15g}]"
