"""Take the levels of a pandas index by position.

pandas reads a number as a level's name before it reads it as a position, and `groupby([1, 0])`
gives levels just such names.
"""

from numbers import Integral
from typing import Any

from maxent.data.series import is_a


def levels_of(index: Any) -> list[Any]:
    """Each level's label for every row, under that level's name."""
    unnamed = _unnamed(index)
    return [unnamed.get_level_values(j).rename(name) for j, name in enumerate(index.names)]


def reordered(index: Any, order: list[int]) -> Any:
    if order == sorted(order):
        return index
    return _unnamed(index).reorder_levels(order).set_names([index.names[j] for j in order])


def cells_of(table: Any) -> Any:
    """A frame as a Series, with the levels of its columns after those of its index."""
    names = [*table.index.names, *table.columns.names]
    if any(isinstance(name, Integral) for name in names):
        unnamed = table.set_axis(_unnamed(table.index)).set_axis(_unnamed(table.columns), axis=1)
        return cells_of(unnamed).rename_axis(names)
    return table.stack(list(range(table.columns.nlevels)), future_stack=True)


def _unnamed(index: Any) -> Any:
    return index.set_names([None] * index.nlevels)


def with_flat_index(table: Any) -> Any:
    """Without the MultiIndex of one level that a frame's `value_counts` gives."""
    is_nested = is_a(table.index, "pandas", "MultiIndex") and table.index.nlevels == 1
    return table.set_axis(table.index.get_level_values(0)) if is_nested else table
