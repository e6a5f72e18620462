"""The one delta method: the error of any function of a model that can be rebuilt at another β."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from maxent.core.covariance import Covariance
from maxent.data.indexes import cells_of
from maxent.linalg import EPS, Array

# A central difference steps this many standard errors, over which a function is all but straight.
_STEP = 1e-3
# In standard deviations of a score, a shorter step drowns in rounding and a longer one bends.
_SHORTEST_STEP = 1e-6
_LONGEST_STEP = 1e-4
# A change below this share of a value may be the rounding of the sums behind it.
_ROUNDING = 64 * EPS
# A smooth function bends far less than this share of what it rises over a step.
_MOST_BEND = 0.1
# Quadrature and root finding leave a value uncertain by about this share.
_NOISE = 1e-9
# A function that is flat over a step must still be so this many steps away.
_FAR_STEPS = 2000
# A forward difference over this step, in standard deviations of a score, has about seven digits.
_FORWARD_STEP = 1e-7
# A shortcut is believed if the function itself, along a mix of all the axes, agrees this well.
_AGREEMENT = 1e-5

Shortcut = Callable[[int, float], Array]
"""The function's values a step along one axis, by a quicker way that may be wrong."""


class Linearised(NamedTuple):
    """Some values, and their errors to first order."""

    values: Array
    covariance: Covariance
    is_rough: Array
    """Which values jump, bend or stand still at the fit, so that no slope describes them."""

    def errors(self) -> Array:
        return np.where(self.is_rough, np.nan, self.covariance.errors())


def read_values(result: Any) -> tuple[Array, Any]:
    """A function's result as a flat array, and its labels if it has any."""
    import pandas as pd

    if isinstance(result, list | tuple | dict) and _is_mixed(result):
        return _read_parts(result if isinstance(result, dict) else dict(enumerate(result)))
    if isinstance(result, dict):
        result = pd.Series(result)
    if isinstance(result, pd.DataFrame):
        result = cells_of(result)
    values = np.asarray(result)
    if values.dtype.kind not in "biuf" or not values.size:
        raise TypeError(
            "The function must return a number, or an array or a Series of numbers, not "
            f"{result!r:.80}."
        )
    index = result.index if isinstance(result, pd.Series) else None
    if values.ndim > 1:
        index = pd.MultiIndex.from_product([range(length) for length in values.shape])
    return values.astype(float).ravel(), index


def refuse_unread_model(function: Callable[[Any], Any]) -> None:
    """A function that reads the fitted model, and not its argument, would seem to have no error."""
    try:
        function(None)
    except Exception:  # whatever it raises, it wanted a model
        return
    raise ValueError(
        "The function does not use its argument, so it does not vary with the coefficients. Write "
        "it in terms of the model that it is given, as in lambda m: m.predict_proba(new)."
    )


def mixed_step(covariance: Covariance) -> Array:
    """A step along all the axes at once, which any smooth function of β notices."""
    rank = covariance.axes.shape[1]
    return covariance.axes @ (_steps(covariance, rank) * np.cos(np.arange(rank)))


def has_moved(found: Array, values: Array) -> bool:
    if found.shape != values.shape:
        return True
    return not np.allclose(found, values, _ROUNDING, atol=0, equal_nan=True)


def _is_mixed(parts: Any) -> bool:
    """Whether they make no one array, as a number beside an array does not."""
    if isinstance(parts, dict):
        return any(map(np.iterable, parts.values()))
    return len({np.shape(part) for part in parts}) > 1


def _read_parts(parts: dict[Any, Any]) -> tuple[Array, Any]:
    """End to end, labelled by the part and then by the place in it."""
    import pandas as pd

    read = {name: read_values(part) for name, part in parts.items()}
    labels = [
        (name, place)
        for name, (values, index) in read.items()
        for place in (range(len(values)) if index is None else index)
    ]
    values = np.concatenate([values for values, _ in read.values()])
    return values, pd.MultiIndex.from_tuples(labels)


def linearise(
    function: Callable[[Array], Array],
    beta: Array,
    values: Array,
    covariance: Covariance,
    shortcut: Shortcut | None = None,
) -> Linearised:
    """Differentiate a function of β, which has these values there, along each direction."""

    def change(move: Array) -> Array:
        moved = function(beta + move)
        if moved.shape != values.shape:
            raise ValueError("The function must return as many values for every model.")
        with np.errstate(invalid="ignore"):
            return moved - values

    directions = covariance.directions
    steps = _steps(covariance, directions.shape[1])
    moves = directions * steps
    rank = covariance.axes.shape[1]
    found = None
    if shortcut is not None:
        found = _quick_rises(shortcut, change, moves[:, :rank], steps[:rank])
    rises, bend = found or _central_rises(change, moves[:, :rank], len(values))
    rise = np.abs(rises).max(axis=1, initial=0)
    # Along the other directions, only whether it moves matters.
    others = np.reshape([change(move) for move in moves.T[rank:]], (-1, len(values)))
    others[np.abs(others) <= _ROUNDING * np.abs(values)] = 0
    rises = np.column_stack([rises, others.T])
    noise = _NOISE * np.abs(values)
    is_rough = ~(bend <= _MOST_BEND * rise + noise) | ~np.isfinite(rises).all(axis=1)
    if (is_flat := rise == 0).any() and rank:
        # A count or a label is flat between its jumps.
        far = _FAR_STEPS * moves[:, :rank] @ np.cos(np.arange(rank))
        is_rough |= is_flat & ((np.abs(change(far)) > noise) | (np.abs(change(-far)) > noise))
    rises[is_rough] = 0
    return Linearised(values, covariance.along(rises / steps), is_rough)


def _central_rises(
    change: Callable[[Array], Array], moves: Array, count: int
) -> tuple[Array, Array]:
    """What each value rises over each move, and the most that it bends."""
    rises = np.zeros((count, moves.shape[1]))
    bend = np.zeros(count)
    for j, move in enumerate(moves.T):
        ahead = change(move)
        behind = change(-move)
        rises[:, j] = (ahead - behind) / 2
        bend = np.maximum(bend, np.abs(ahead + behind))
    return rises, bend


def _quick_rises(
    shortcut: Shortcut, change: Callable[[Array], Array], moves: Array, steps: Array
) -> tuple[Array, Array] | None:
    """The same by forward differences of a shortcut, if the function itself bears them out."""
    rank = len(steps)
    origin = shortcut(0, 0.0)
    ahead = [shortcut(axis, _FORWARD_STEP) for axis in range(rank)]
    if any(own.shape != origin.shape for own in ahead) or not np.isfinite(ahead).all():
        return None
    rises = (np.array(ahead) - origin).T * (steps / _FORWARD_STEP)
    mix = np.random.default_rng(0).uniform(1, 2, rank) / np.sqrt(rank)
    true, bend = _central_rises(change, (moves @ mix)[:, None], len(origin))
    limit = _AGREEMENT * np.linalg.norm(rises, axis=1) / np.sqrt(rank)
    return (rises, bend) if (np.abs(true[:, 0] - rises @ mix) <= limit).all() else None


def _steps(covariance: Covariance, count: int) -> Array:
    spread = covariance.spread
    variances = np.diagonal(spread) if np.ndim(spread) else spread
    steps = np.full(count, _LONGEST_STEP)
    wanted = _STEP * np.sqrt(np.maximum(variances, 0))
    steps[: covariance.axes.shape[1]] = np.clip(wanted, _SHORTEST_STEP, _LONGEST_STEP)
    return steps
