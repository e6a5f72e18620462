"""Merge identical rows into weighted ones, where a table repeats itself enough to gain."""

from dataclasses import replace

import numpy as np

from maxent.core.features import PerClass
from maxent.core.grouped import Grouped
from maxent.linalg import Array, products, spread_sample

_LEAST_ROWS, _MOST_ENTRIES = 5000, 100
_LEAST_GAIN = 3


def _marks(loss: Grouped, count: int) -> Array:
    """Random projections of each row and its label, in which every column weighs alike."""
    columns, rng = loss.features.matrix.shape[1], np.random.default_rng(0)
    directions = rng.uniform(1, 2, (count, columns)) / loss.scales.typical[:columns]
    marks = products(loss.features.matrix, directions)
    assert loss.chosen is not None
    marks += np.pi * loss.chosen
    return marks


def _distinct_rows(loss: Grouped) -> float:
    """Chao's estimate, from how many rows of a sample occur once and twice."""
    sample = loss.part(spread_sample(rows := loss.work.rows, int(4 * rows**0.5)))
    counts = np.unique(_marks(sample, 1), return_counts=True)[1]
    once, twice = np.bincount(counts, minlength=3)[1:3]
    return len(counts) + once**2 / (2 * twice + 1)


def merged(loss: Grouped) -> Grouped:
    """The same loss on fewer rows, or the loss itself."""
    work, is_plain = loss.work, isinstance(loss.features, PerClass) and loss.log_prior is None
    if not is_plain or loss.is_lazy or work.rows < _LEAST_ROWS or work.entries > _MOST_ENTRIES:
        return loss
    if _LEAST_GAIN * _distinct_rows(loss) > work.rows:
        return loss
    import pandas as pd

    marks, checks = _marks(loss, 2)
    codes, distinct = pd.factorize(marks, use_na_sentinel=False)
    members = np.empty(len(distinct), np.intp)
    members[codes] = np.arange(work.rows)
    # Rows that agree in two projections to the last bit are equal to within their own rounding.
    # But a huge entry hides the others of its row.
    if not (
        np.abs(distinct).max() < 1e4 * work.entries and (checks[members][codes] == checks).all()
    ):
        return loss
    part = loss.part(members)
    weights = np.bincount(codes, loss.weights)
    return replace(part, features=part.features.copy(), weights=weights, tallies=loss.tallies)
