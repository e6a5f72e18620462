"""Tell whether the rows of a frame are the cells of a table, each with labels of its own."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from maxent.data import frames
from maxent.data.levels import as_labels
from maxent.linalg import Array

# Where this many pairs of observations should share a cell, none do less than once in a thousand.
_MEETINGS = 7


def group_codes(variables: Iterable[Array], count: int) -> Array:
    import pandas as pd

    groups = np.zeros(count, np.intp)
    for labels in variables:
        codes, levels = pd.factorize(labels, use_na_sentinel=False)
        groups = pd.factorize(groups * len(levels) + codes)[0]
    return groups


def labels_of(frame: Any, names: list[Any]) -> list[Array]:
    return [as_labels(frames.column(frame, name)) for name in names]


def fill_cells(frame: Any, names: list[Any]) -> bool:
    """Whether each row has a cell to itself, and too few cells are empty for that to be chance."""
    rows = len(frame)
    most = math.comb(rows, 2) / _MEETINGS
    cells = 1
    for name in names:
        cells *= int(group_codes(labels_of(frame, [name]), rows).max(initial=0)) + 1
        if cells > max(rows, most):
            return False  # which spares the other columns of a wide table
    return (1 < cells == rows or cells <= most) and are_cells(labels_of(frame, names))


def tell_rows_apart(variables: list[Array]) -> bool:
    count = len(variables[0])
    return bool(group_codes(variables, count).max(initial=-1) + 1 == count)


def are_cells(variables: list[Array]) -> bool:
    """Whether each row has its own combination of labels, and not through an identifier."""
    if not variables or not tell_rows_apart(variables):
        return False
    return len(variables) == 1 or not any(tell_rows_apart([labels]) for labels in variables)


def is_grid(table: Any, names: list[Any]) -> bool:
    """Whether these columns list every combination of their values once."""
    if len(names) < 2 or 2 ** len(names) > len(table):
        return False
    variables = [as_labels(frames.column(table, name)) for name in names]
    sizes = [int(group_codes([labels], len(table)).max()) + 1 for labels in variables]
    return math.prod(sizes) == len(table) and are_cells(variables)
