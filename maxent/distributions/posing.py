"""State constraints on weighted points as a dual problem, in well-conditioned units."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from maxent.core.penalty import Penalty
from maxent.core.pooled import Pooled
from maxent.core.problem import Problem
from maxent.core.scales import Scales
from maxent.distributions.constraints import Constraints
from maxent.linalg import Array, View, column_sums, describe, is_small, settle


class Units(Protocol):
    """How a loss measures each coordinate's feature: as (r − anchor)·factor."""

    @property
    def anchor(self) -> Array: ...

    @property
    def factor(self) -> Array: ...

    @property
    def penalty(self) -> Penalty: ...


@dataclass(frozen=True)
class Posed:
    """The loss holds (r − shift)·factor, on `rows`, with α at `anchor`."""

    problem: Problem
    loss: Pooled
    rows: Array | None
    """The points with positive prior, unless that is all of them."""
    anchor: Array
    """The target or, between bounds, the value nearest the feature's plain mean."""
    shift: Array
    factor: Array

    @property
    def penalty(self) -> Penalty:
        return self.problem.penalty


def pose(constraints: Constraints, log_prior: Array, tol: float) -> Posed:
    matrix, rows = constraints.matrix(len(log_prior)), None
    if log_prior.min() == -np.inf:
        rows = np.flatnonzero(log_prior > -np.inf)
        matrix, log_prior = View(matrix, rows), log_prior[rows]
    matrix = settle(matrix)
    columns = describe(matrix, np.full_like(log_prior, 1 / len(log_prior)))
    lower, upper = constraints.bounds
    anchor, factor = np.clip(columns.mean, lower, upper), columns.factor()
    scales = Scales.of(columns, factor)
    scales.offset[:] = np.maximum(scales.offset, np.abs(constraints.centre) * factor)

    # Rows measured from the target keep their digits near a boundary. A large matrix is shifted
    # only where it must be, since that costs a copy of each block in each pass.
    is_near = np.abs(anchor - columns.mean) * factor < 1e3 * scales.spread
    shift = np.where(is_near, anchor, columns.mean) * (columns.far | is_small(matrix))
    # A constant meets a target that is off by rounding, as an average of that constant would be.
    is_met = (columns.deviation == 0) & (np.abs(anchor - columns.mean) <= 1e-12 * np.abs(anchor))
    shift = np.where(is_met, columns.mean, shift)
    if shift.any() or (factor != 1).any():
        matrix = settle(View(matrix, shift=shift, factor=factor))
    target, sigma = (
        (anchor - shift) * factor * ~is_met,
        constraints.targets.sigma[constraints.owner],
    )
    reach, room = np.inf, np.array([anchor - lower, upper - anchor]) * factor
    if not is_near.all() or (room[room > 1e4 * scales.spread] < np.inf).any():
        # A target far beyond every point would swamp their digits, and is as infeasible nearer in.
        reach = 1e4 * scales.spread + 2 * column_sums(matrix, np.ones_like(log_prior), np.abs)
        target, reach = (
            np.where(sigma > 0, target, np.clip(target, -reach, reach)),
            reach + abs(target),
        )
    loss = Pooled(matrix, log_prior, target, scales)
    penalty = penalty_about(constraints, anchor, factor, reach)
    return Posed(Problem(loss, penalty, tol), loss, rows, anchor, shift, factor)


def penalty_about(
    constraints: Constraints, anchor: Array, factor: Array, reach: Array | float = np.inf
) -> Penalty:
    """The bounds and noise of the targets, for features measured as (r − anchor)·factor.

    No feature is larger than `reach`, so a bound past it, such as 1e30 for "none", is dropped.
    """
    lower, upper = constraints.bounds
    ridge = np.minimum((constraints.targets.sigma[constraints.owner] * factor) ** 2, 1e250)
    slopes = np.array([anchor - lower, upper - anchor]) * factor
    rise, fall = np.where(slopes > reach, np.inf, slopes)
    return Penalty(ridge, rise, fall, held=np.isinf(rise) & np.isinf(fall))
