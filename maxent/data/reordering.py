"""Notice a user's function that gives the right values in another order than its rows.

A merge, a join or a sort does that, and the fresh index or the array that it returns hides it.
"""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from maxent.data import frames, lending
from maxent.data.levels import as_labels

_PROBED_ROWS = 24
_DIGITS = 7
# A function may give each row its own value, or that of a near neighbour on a ring.
_TURNS = (0, 1, -1, 2, -2)


def refuse_reordering(call: Callable[[Any], Any], frame: Any, what: str) -> None:
    """`call` is tried on a few rows of the frame, in two orders."""
    rows = np.linspace(0, len(frame) - 1, min(len(frame), _PROBED_ROWS)).astype(np.intp)
    order = np.random.default_rng(0).permutation(len(rows)) if len(rows) > 3 else rows[::-1]
    given = _by_position(call, frames.take_rows(frame, rows))
    shuffled = given and _by_position(call, frames.take_rows(frame, rows[order]))
    if not (given and shuffled):
        return
    if Counter(given) != Counter(shuffled):
        return  # it reads the other rows, as a running sum does
    if any((np.roll(given, turn)[order] == np.roll(shuffled, turn)).all() for turn in _TURNS):
        return
    repeated = _by_position(call, frames.take_rows(frame, 0 * rows))
    if repeated is None or len(set(repeated)) == 1:  # or else it counts the rows
        raise ValueError(
            f"{what} gives its values in another order than the rows, as a merge, a join or a sort "
            "does. Keep their order, as with f.key.map(table), or make the values a column first."
        )


def _by_position(call: Callable[[Any], Any], frame: Any) -> list[str] | None:
    """A text for each row's values. None if their labels place them, or if they show nothing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = call(lending.lent(frame))
            index = frames.index_of(result)
            values = frames.as_array(result) if frames.is_frame(result) else as_labels(result)
    except Exception:  # the function is the user's, so it may raise anything on a few rows
        return None
    is_placed = index is not None and not frames.is_default_index(index)
    if is_placed or values.shape[:1] != (len(frame),):
        return None
    return [repr(_rounded(row)) for row in values.tolist()]


def _rounded(value: Any) -> Any:
    """The last digits of a group's mean depend on the order of its rows."""
    if isinstance(value, list):
        return list(map(_rounded, value))
    return f"{value:.{_DIGITS}g}" if isinstance(value, float) else value


def keeps_rows(result: Any, frame: Any) -> bool:
    """Whether the index of a function's result shows whose each value is, with no probe."""
    own = frames.index_of(result)
    index = frames.index_of(frame)
    if own is None or index is None:
        return False
    return not frames.is_default_index(own) or bool(own.is_(index))
