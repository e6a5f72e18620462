"""Put a model's features in well-conditioned units, with no copy of a large matrix."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import Cumulant, LogSumExp
from maxent.core.dual import Dual
from maxent.core.pooled import Pooled
from maxent.core.scales import Scales
from maxent.core.units import Units
from maxent.linalg import (
    Array,
    Centred,
    Columns,
    Rows,
    View,
    WithIntercept,
    column_sums,
    describe,
    is_small,
    settle,
)

# Within this many deviations of zero, as years and epochs are, products keep digits enough.
_NEAR = 1e3
# No feature of ordinary rows lies this many deviations from its mean.
_FAR_BEYOND = 1e4
# An average of a constant can differ from it by this share.
AVERAGE_ROUNDING = 1e-12


class Declared(NamedTuple):
    """What is asked of each feature's mean, when no outcomes give α. It includes any intercept."""

    lower: Array | float
    upper: Array | float
    is_noisy: Array | bool = False
    """Whether the mean may miss these bounds, at a price."""

    def nearest(self, means: Array) -> Array:
        return np.minimum(np.maximum(means, self.lower), self.upper)


def standardise(
    rows: Rows[Block],
    cumulant: Cumulant,
    *,
    has_intercept: bool = False,
    contrast: Array | None = None,
    declared: Declared | None = None,
    origin: Array | None = None,
) -> Dual:
    """The dual of these features and this cumulant. Its `units` lead back to the user's.

    `has_intercept` adds a first column of ones, and `contrast` is that of `PerClass` features.
    `origin` is what was taken off each column before it came here, which sets its rounding.
    """
    is_pooled = isinstance(cumulant, LogSumExp)
    is_shift_free = is_pooled or (rows.local is not None and rows.local.features.is_shift_free)
    is_copied = rows.local is not None and is_small(rows.local.features.matrix)
    if is_copied:
        rows = rows.map(Block.settled)
    columns = describe(rows.map(Block.weighted_rows))
    factor = columns.factor()
    scales = Scales.of(columns, factor)

    # With outcomes, a column that says nothing is held at 0. A declared target may be missed.
    is_flat = columns.deviation == 0
    is_held = is_flat & (declared is None and not is_shift_free)
    is_held &= has_intercept | (columns.mean == 0)
    if is_pooled and declared is not None:
        shift = _shift_to_target(columns, scales.spread / factor, declared, is_copied)
    elif has_intercept or is_shift_free:
        shift = columns.mean * (columns.far & ~is_held)
    else:
        shift = np.zeros(len(factor))
        # With nothing to take up a column's distance from zero, that is part of its size.
        scales = scales._replace(spread=np.hypot(scales.spread, scales.offset * ~is_held))
    if origin is not None:
        scales = scales._replace(offset=np.maximum(scales.offset, np.abs(origin) * factor))
    is_near = has_intercept and (np.abs(shift) <= _NEAR * columns.least_deviation).all()
    rows = rows.map(_measured, shift, factor, is_near, has_intercept, is_copied)

    units = Units(shift, factor, contrast=contrast, constant=is_held)
    if has_intercept:
        units, scales = _with_intercept(units, scales)
    target = None
    if declared is not None:
        units, target = _aimed(rows, units, scales, columns, declared)
    kind = Pooled if is_pooled else Dual
    return kind(rows, cumulant, _by_coordinate(scales, units), units, target)


def _measured(
    block: Block, shift: Array, factor: Array, is_near: bool, has_intercept: bool, is_copied: bool
) -> Block:
    matrix = block.features.matrix
    is_shifted = np.count_nonzero(shift)
    if np.count_nonzero(factor != 1) or (is_shifted and not is_near):
        matrix = View(matrix, shift=shift, factor=factor)
    elif is_shifted:
        matrix = Centred(matrix, shift)
    elif not has_intercept:
        return block
    matrix = WithIntercept(matrix) if has_intercept else matrix
    return block.on(block.features.on(settle(matrix) if is_copied else matrix))


def _shift_to_target(columns: Columns, spread: Array, declared: Declared, is_copied: bool) -> Array:
    """Points that are measured from the target keep their digits near a boundary.

    A large matrix is shifted only where it must be, since that copies each block in each pass.
    """
    anchor = declared.nearest(columns.mean)
    is_near = (np.abs(anchor - columns.mean) < _NEAR * spread) & (columns.deviation > 0)
    return np.where(is_near, anchor, columns.mean) * (columns.far | is_copied)


def _with_intercept(units: Units, scales: Scales) -> tuple[Units, Scales]:
    shift = np.concatenate([[0], units.shift])
    factor = np.concatenate([[1], units.factor])
    constant = np.concatenate([[False], units.constant])
    scales = scales.with_intercept()
    if np.count_nonzero(shift):
        # The intercept's residual enters that of a shifted column, times the shift. A column
        # that is not near is judged as if centred.
        nearness = scales.unit / np.maximum(np.abs(shift) * factor, scales.unit)
        scales.unit[0] = max(nearness.min(), 1 / _NEAR)
    return Units(shift, factor, None, np.inf, True, units.contrast, constant), scales


def _by_coordinate(scales: Scales, units: Units) -> Scales:
    if units.contrast is None:
        return scales
    tiled = scales.take(units.tiled(np.arange(len(units.factor))))
    # A class's residual mixes those of all the contrasts.
    return tiled._replace(unit=tiled.unit / units.width**0.5)


def _absolute_sums(block: Block) -> Array:
    matrix = block.features.matrix
    return column_sums(matrix, np.ones(matrix.shape[0]), np.abs)


def _aimed(
    rows: Rows[Block], units: Units, scales: Scales, columns: Columns, declared: Declared
) -> tuple[Units, Array]:
    """The units with their anchor, and α as the objective holds it."""
    mean = np.append(1.0, columns.mean) if units.has_intercept else columns.mean
    anchor = declared.nearest(mean)
    target = units.scaled(anchor)
    if not columns.deviation.all():
        # A constant meets a target that is off by rounding, as an average of it would be.
        is_flat = np.append(np.zeros(int(units.has_intercept), bool), columns.deviation == 0)
        is_close = np.abs(target) <= AVERAGE_ROUNDING * np.abs(anchor) * units.factor
        target = np.where(is_flat & is_close, 0.0, target)
    reach: Array | float = np.inf
    room = np.array([anchor - declared.lower, declared.upper - anchor]) * units.factor
    is_far = np.abs(anchor - mean) * units.factor >= _NEAR * scales.spread
    is_wide = (room > _FAR_BEYOND * scales.spread) & (room < np.inf)
    if np.count_nonzero(is_far | is_wide):
        # A target far beyond every point would swamp their digits, and is as infeasible nearer in.
        limit = _FAR_BEYOND * scales.spread + 2 * rows.reduce(_absolute_sums)
        reach = limit + np.abs(np.atleast_2d(target)).max(axis=0)
        target = np.where(declared.is_noisy, target, np.clip(target, -limit, limit))
    if units.contrast is not None:
        target = units.contrast.T @ target
    return replace(units, anchor=anchor, reach=reach), target.ravel()
