"""Samples of a dual's rows, which give a start and a preconditioner but never the answer."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from maxent.core.block import Block
from maxent.core.objective import Pilot
from maxent.linalg import Array, InMemory, Rows, spread_sample

if TYPE_CHECKING:
    from maxent.core.dual import Dual

SomeDual = TypeVar("SomeDual", bound="Dual")

# A pilot has one row in so many, if that leaves it this many rows for each column.
PILOT_SHARE = 16
PILOT_ROWS_PER_COLUMN = 25
# With many classes it also needs so many rows for each parameter, or it would be separated.
PILOT_ROWS_PER_PARAMETER = 4
# A pass of fewer nanoseconds costs less than setting up a pilot.
PILOT_PASS_TIME = 1e6
# About one over the root of a pilot's rows.
_PILOT_TOL = 2e-3
# A level with fewer rows than this in a sample is rare.
_RARE_ROWS = 50
# The rows that are fetched from elsewhere: at least so many, and between these for each column.
_LEAST_RESIDENT = 2000
_RESIDENT_PER_COLUMN = 80, 1280
# The curvature that is added to that of all the rows, in spreads, so that none is 0.
_LEAST_CURVATURE = 1e-9


def resident(rows: Rows[Block], columns: int) -> Block:
    """The bounded sample that stands for rows which are not in memory."""
    fewest, most = (columns * multiple for multiple in _RESIDENT_PER_COLUMN)
    return rows.sample(max(min(len(rows) // PILOT_SHARE, most), fewest, _LEAST_RESIDENT))


def sample(dual: SomeDual, count: int, is_copied: bool = False) -> tuple[SomeDual, Array]:
    """The dual of evenly spread random rows, and the curvature of one more in each coordinate.

    That row stands in for rare levels which the sample misses.
    """
    spread = dual.scales.spread
    typical = dual.scales.typical
    if count == dual.cost.rows and not is_copied:
        return dual, _LEAST_CURVATURE * spread**2
    block = dual.resident
    if count < len(block):
        index = spread_sample(len(block), count)
        block = block.copy(index).settled() if is_copied else block.take(index)
    # This is near 1 for a level of which the sample should hold under three rows.
    doubt = np.exp(-len(block) / 3 * (spread / typical) ** 2)
    # A rare level may also be the one left out of a set of dummies, so all share one more.
    doubt += dual.cost.scores / dual.size
    # No row of a classifier has a variance above a quarter.
    return dual.on(InMemory(block.normalised())), doubt * typical**2 / (4 * len(block))


def pilot(dual: "Dual") -> Pilot | None:
    cost = dual.cost
    count = cost.rows // PILOT_SHARE if dual.is_in_memory else len(dual.resident)
    columns = dual.size // cost.scores
    needed = max(PILOT_ROWS_PER_COLUMN * columns, PILOT_ROWS_PER_PARAMETER * dual.size)
    if not 0 < needed <= count or cost.pass_time < PILOT_PASS_TIME:
        return None
    small, missed = sample(dual, count, is_copied=True)
    # A rare level's few rows would send its coefficient to where the whole dual is flat, and
    # the first steps would overshoot. A standard normal prior keeps it near.
    typical = dual.scales.typical
    is_rare = count * (dual.scales.spread / typical) ** 2 < _RARE_ROWS
    return Pilot(small, missed + is_rare * typical**2 / count, _PILOT_TOL)
