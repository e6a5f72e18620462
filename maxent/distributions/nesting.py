"""Find variables that others determine in the data, as a county determines its state."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np

from maxent.data.frames import variable_key
from maxent.data.levels import encode_jointly
from maxent.distributions.marginal import Marginal
from maxent.distributions.points import Points
from maxent.linalg import Array

Nesting: TypeAlias = dict[tuple[Any, Any], dict[Any, Any]]
"""For a fine variable and a coarse one, by key: the coarse level that holds each fine level."""

# A few rows nearly always show that two variables are not nested; more are needed for many levels.
_FIRST_ROWS = 32
_SECOND_ROWS = 4096


def _sample(column: Array, size: int) -> list[Any]:
    # Steps of the golden ratio fall in with no period that the rows may have.
    return column[(np.arange(size) * 0.6180339887 % 1 * len(column)).astype(np.intp)].tolist()


def _determines(fine: list[Any], coarse: list[Any]) -> bool:
    return len(set(zip(fine, coarse, strict=True))) == len(set(fine))


def nesting(columns: Mapping[Any, Array], names: Sequence[str]) -> Nesting:
    """The nested pairs among these columns of labels or codes."""
    if len(columns) < 2:
        return {}
    keys = list(columns)
    samples = [_sample(column, _FIRST_ROWS) for column in columns.values()]
    found: Nesting = {}
    for fine, coarse in permutations(range(len(keys)), 2):
        if not _determines(samples[fine], samples[coarse]):
            continue
        pair = keys[fine], keys[coarse]
        is_long = len(columns[pair[0]]) > _SECOND_ROWS
        if is_long and not _determines(*(_sample(columns[key], _SECOND_ROWS) for key in pair)):
            continue
        cells = encode_jointly([columns[key] for key in pair], [names[fine], names[coarse]])[1]
        if len(holder := dict(cells)) == len(cells):
            found[pair] = holder
    return found


def nesting_among(constraints: Sequence[Any], points: Points) -> Nesting:
    """The nested pairs among the variables of the margins."""
    tables = [c for c in constraints if isinstance(c, Marginal)]
    if len(tables) < 2:
        return {}
    named = {
        variable_key(variable): (variable, name)
        for table in tables
        for variable, name in zip(table.variables, table.names, strict=True)
    }
    columns = {key: points.labels(variable) for key, (variable, _) in named.items()}
    return nesting(columns, [name for _, name in named.values()])
