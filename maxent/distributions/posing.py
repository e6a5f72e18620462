"""State constraints on weighted points as a dual problem, in well-conditioned units."""

from dataclasses import dataclass

import numpy as np

from maxent.distributions.constraints import Constraints
from maxent.dual.penalty import Penalty
from maxent.dual.pooled import Pooled
from maxent.dual.problem import Problem
from maxent.dual.scales import Scales
from maxent.matrices import Array, View, describe, is_small, settle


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


def pose(constraints: Constraints, log_prior: Array, tol: float) -> Posed:
    matrix, rows = constraints.matrix(len(log_prior)), None
    if log_prior.min() == -np.inf:
        rows = np.flatnonzero(log_prior > -np.inf)
        matrix, log_prior = View(matrix, rows), log_prior[rows]
    matrix = settle(matrix)
    columns = describe(matrix, np.full(len(log_prior), 1 / len(log_prior)))
    lower, upper = constraints.bounds
    anchor, factor = np.clip(columns.mean, lower, upper), columns.factor()
    scales = Scales.of(columns, factor)
    scales.offset[:] = np.maximum(scales.offset, np.abs(constraints.centre) * factor)

    # Rows measured from the target keep their digits near a boundary. A large matrix is shifted
    # only where it must be, since that costs a copy of each block in each pass.
    is_near = np.abs(anchor - columns.mean) * factor < 1e3 * scales.spread
    shift = np.where(is_near, anchor, columns.mean) * (columns.far | is_small(matrix))
    if shift.any() or (factor != 1).any():
        matrix = settle(View(matrix, shift=shift, factor=factor))
    # No point is this far out, so a wilder target changes nothing except that squares overflow.
    target = np.clip((anchor - shift) * factor, -1e60, 1e60)
    loss = Pooled(matrix, log_prior, target, scales)
    ridge = np.minimum((constraints.targets.sigma[constraints.owner] * factor) ** 2, 1e250)
    rise, fall = (anchor - lower) * factor, (upper - anchor) * factor
    penalty = Penalty(ridge, rise, fall, held=np.isinf(rise) & np.isinf(fall))
    return Posed(Problem(loss, penalty, tol), loss, rows, anchor, shift, factor)
