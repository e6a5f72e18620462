"""Find the point of a computed grid that a number means: 0.3 for 0.30000000000000004."""

from typing import Any

import numpy as np

from maxent.data.levels import as_labels, as_printed
from maxent.linalg import Array

# The error of `arange` grows with each step, but stays under this share of one.
_STEP_ROUNDING = 1e-9
# That of one sum or product, as a share of the number.
_ROUNDING = 1e-14
# A number with more digits than this was computed, and not typed.
_TYPED_DIGITS = 10


def grid_of(labels: Array) -> Array:
    """The distinct finite numbers, in order. Labels that are not float64 make no grid."""
    return np.unique(labels[np.isfinite(labels)]) if labels.dtype == float else np.empty(0)


def as_rounded(label: Any) -> Any:
    """A label with each computed number in it as the one that would have been typed."""
    if isinstance(label, tuple):
        return tuple(map(as_rounded, label))
    if not isinstance(label, float) or label.is_integer():
        return label
    return float(f"{as_printed(label):.{_TYPED_DIGITS}g}")


def _are_typed(numbers: Array) -> Array:
    typed = (n.is_integer() or float(f"{n:.{_TYPED_DIGITS}g}") == n for n in numbers.tolist())
    return np.fromiter(typed, bool, len(numbers))


def on_grid(asked: Array, grid: Array, *, typed_only: bool = False) -> Array:
    """The numbers, with each that only rounding keeps from a point of the grid moved onto it.

    With `typed_only`, a computed number stays: just below a point, it may ask for a left limit.
    """
    numbers = as_labels(asked.tolist()) if asked.dtype == object else asked
    if not len(grid) or numbers.dtype.kind not in "iuf":
        return asked
    numbers = numbers.astype(float).ravel()
    order = np.argsort(numbers)  # a search in order stays in the cache
    ordered = numbers[order]
    at = np.searchsorted(grid[:-1] / 2 + grid[1:] / 2, ordered)
    miss = np.abs(ordered - grid[at])
    # This also keeps a far neighbour, such as one that stands for infinity, from being a step.
    is_near = (miss > 0) & (miss <= _STEP_ROUNDING * np.maximum(np.abs(grid[at]), 1))
    if not is_near.any():
        return asked
    near, at, miss = order[is_near], at[is_near], miss[is_near]
    steps = np.diff(grid, prepend=-np.inf, append=np.inf)
    is_typed = _are_typed(numbers[near])
    is_meant = is_typed & ~_are_typed(grid[at])
    if not typed_only:
        is_meant |= ~is_typed & (miss <= _ROUNDING * np.abs(grid[at]))
    is_meant &= miss <= _STEP_ROUNDING * np.minimum(steps[at], steps[at + 1])
    if not is_meant.any():
        return asked
    numbers[near[is_meant]] = grid[at[is_meant]]
    return numbers.reshape(asked.shape)
