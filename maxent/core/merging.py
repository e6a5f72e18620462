"""Merge identical rows into weighted ones, where a table repeats itself enough to gain."""

from dataclasses import replace

import numpy as np

from maxent.core.block import Block
from maxent.core.features import PerClass, PerRow
from maxent.core.scales import Scales
from maxent.history import record
from maxent.linalg import EPS, Array, largest, products, spread_sample

# Fewer rows are quicker to fit than to merge, and wider ones seldom repeat.
LEAST_ROWS = 5000
_MOST_ENTRIES = 100
# Merging costs a few passes, which so many times fewer rows repay.
_LEAST_GAIN = 3
# A sample of this many times the root of the rows holds enough pairs of equal ones to count.
_SAMPLE_MULTIPLE = 4
# An entry of more than this many typical sizes hides the others of its row.
_MOST_SIZE = 1e4
_ROUNDING = 8 * EPS


def _marks(block: Block, scales: Scales, count: int) -> Array:
    """Random projections of each row and its outcome, in which every column weighs alike."""
    matrix = block.features.matrix
    columns = matrix.shape[1]
    directions = np.random.default_rng(0).uniform(1, 2, (count, columns))
    marks = products(matrix, directions / scales.typical[:columns])
    marks += np.pi * block.outcome
    return marks


def _distinct_rows(block: Block, scales: Scales) -> float:
    """Chao's estimate, from how many rows of a sample occur once and twice."""
    sample = block.take(spread_sample(len(block), int(_SAMPLE_MULTIPLE * len(block) ** 0.5)))
    counts = np.unique(_marks(sample, scales, 1), return_counts=True)[1]
    once, twice = np.bincount(counts, minlength=3)[1:3]
    return len(counts) + once**2 / (2 * twice + 1)


def _may_repeat(block: Block) -> bool:
    if len(block) < LEAST_ROWS or block.outcome is None or block.offset is not None:
        return False
    features = block.features
    return isinstance(features, PerRow | PerClass) and features.cost.entries <= _MOST_ENTRIES


def merged(block: Block, scales: Scales) -> Block | None:
    """The distinct rows with their total weights, or None if that would gain too little."""
    if not _may_repeat(block) or _LEAST_GAIN * _distinct_rows(block, scales) > len(block):
        return None
    import pandas as pd

    marks, checks = _marks(block, scales, 2)
    codes, distinct = pd.factorize(marks, use_na_sentinel=False)
    members = np.empty(len(distinct), np.intp)
    members[codes] = np.arange(len(block))
    # Rows that agree in two projections to the last bit are equal to within their own rounding.
    # BLAS may round the last rows of a block in another way, so the second may differ by that.
    entries = block.features.cost.entries
    is_plain = largest(distinct) < _MOST_SIZE * entries
    gaps = checks[members][codes]
    gaps -= checks
    if not (is_plain and largest(gaps) <= _ROUNDING * entries):
        return None
    record("identical rows merged")
    return replace(block.copy(members).settled(), weights=np.bincount(codes, block.weights))
