"""Decide a cone of dense rows to the limit of rounding.

Rows come scaled so that each entry is good to about `rounding`. No solver's word is taken: a
direction counts only once it has been checked against every row.
"""

from dataclasses import dataclass

import numpy as np

from maxent.linalg import Array, triangle
from maxent.linalg.programme import linear_programme

_NEWTON_STEPS = 60


@dataclass(frozen=True)
class Resolution:
    strict: Array
    """The rows that some direction makes positive while it leaves none negative."""
    direction: Array
    """A direction that does so for all of them at once."""
    face_null: Array
    """An orthonormal basis of the directions that leave the other rows at rest."""
    null: Array
    """Likewise for all the rows."""
    condition: float
    blur: Array
    """Columns that span the error which rounding can leave in either null space."""


def whiten(rows: Array, rounding: float) -> tuple[Array, Array]:
    """A map to coordinates in which the rows are uncorrelated, and the directions it drops."""
    if not len(rows):
        return np.zeros((rows.shape[1], 0)), np.eye(rows.shape[1])
    _, sizes, axes = np.linalg.svd(triangle(rows) / len(rows) ** 0.5)
    rank = int((sizes > rounding).sum())
    return axes[:rank].T / sizes[:rank], axes[rank:].T


def rest_limit(direction: Array, rounding: float) -> float:
    """The margin that rounding can give a row at rest."""
    return 4 * rounding * float(np.linalg.norm(direction))


def resolve(rows: Array, rounding: float, hint: Array) -> Resolution:
    """Find every row that can be positive. `hint` is a guess at the direction."""
    strict, direction = np.zeros(len(rows), bool), np.zeros(rows.shape[1])
    basis, null = whiten(rows, rounding)
    face_null, lengths, first_basis = null, np.linalg.norm(basis, axis=0), basis
    while basis.size and (found := _search(rows[~strict], basis, rounding, hint)) is not None:
        found = found / np.linalg.norm(found)
        margins = rows @ found
        fresh = ~strict & (
            margins > max(4 * rest_limit(found, rounding), 1e-7 * margins[~strict].max())
        )
        if strict.any():
            # The earlier direction must outweigh the harm that this one does to its rows.
            direction *= max(1.0, 2 * (-margins[strict] / (rows[strict] @ direction)).max())
        direction = direction + found
        strict |= fresh
        basis, face_null = whiten(rows[~strict], rounding)
        hint = np.zeros_like(hint)
    condition = lengths.max(initial=1) / lengths.min(initial=1e300)
    return Resolution(
        strict, direction, face_null, null, condition, rounding * np.hstack([first_basis, basis])
    )


def _search(rows: Array, basis: Array, rounding: float, hint: Array) -> Array | None:
    """A direction with no negative margin and some positive, or None if there is none.

    Newton's method on Σ exp(−a·d) either proves that a minimiser exists or runs off along one.
    """
    white = rows @ basis
    point = white.T @ (rows @ hint) / len(rows)
    margins = white @ point
    if _log_total(margins) > np.log(len(rows)):
        point, margins = np.zeros_like(point), np.zeros_like(margins)
    for turn in range(_NEWTON_STEPS):
        if margins.min() > 4 * rest_limit(basis @ point, rounding):
            return basis @ point
        masses = np.exp(margins.min() - margins)
        masses /= masses.sum()
        weighted = white.T * np.sqrt(masses)
        curves, axes = np.linalg.eigh(weighted @ weighted.T)
        step = axes @ (masses @ white @ axes / np.maximum(curves, 1e-15 * curves[-1] + 1e-300))
        change = white @ step
        if change.min() > 4 * rest_limit(basis @ step, rounding):
            return basis @ step
        if change.max() < 0.5:
            blur = np.maximum(
                100 * rounding * np.linalg.norm(basis @ axes, axis=0), 1e-13 * curves[-1]
            )
            if (curves > blur).all():
                return None
            if np.abs(change).max() < 1e-3:
                break
        elif (fall := -change.min() / change.max()) < 1e-2 and turn >= 2:
            found = _verified(rows, basis @ step, rounding, 3 * max(fall, 1e-8))
            if found is not None:
                return found
        length = _length(margins, change)
        if not length:
            break
        point, margins = point + length * step, margins + length * change
    return _programme(rows, white, basis, masses, rounding)


def _log_total(margins: Array) -> float:
    return float(np.log(np.exp(margins.min() - margins).sum()) - margins.min())


def _length(margins: Array, change: Array) -> float:
    """A power of two that lowers Σ exp(−margin), or 0."""
    length, start, value = 1.0, _log_total(margins), _log_total(margins + change)
    while not value < start:
        if (length := length / 2) < 1e-12:
            return 0.0
        value = _log_total(margins + length * change)
    while 1 <= length < 4 and (further := _log_total(margins + 2 * length * change)) < value:
        length, value = 2 * length, further
    return length


def _verified(rows: Array, direction: Array, rounding: float, slack: float | None) -> Array | None:
    """Put a rough direction's nearly resting rows exactly at rest, and see if it survives.

    Those are the rows below `slack` times the greatest margin. With no slack, they are taken one
    at a time, the worst first, which spares rows that lie ever closer to the face but not on it.
    """
    margins, length = rows @ direction, np.linalg.norm(direction)
    resting = margins < (-np.inf if slack is None else slack * margins.max())
    for _ in range(10 + 2 * rows.shape[1]):
        null = whiten(rows[resting], rounding)[1]
        direction = null @ (direction @ null)
        if np.linalg.norm(direction) < 1e-10 * length:
            break
        margins, limit = rows @ direction, rest_limit(direction, rounding)
        if not (negative := ~resting & (margins < -limit)).any():
            return direction if margins[~resting].max(initial=0) > 4 * limit else None
        resting |= negative if slack is not None else margins == margins[negative].min()
    return None


def _programme(
    rows: Array, white: Array, basis: Array, masses: Array, rounding: float
) -> Array | None:
    """Maximise the mean margin by linear programming, adding violated rows a round at a time."""
    lengths = np.linalg.norm(white, axis=1)
    is_real = np.linalg.norm(rows, axis=1) > 4 * rounding
    unit, size = white[is_real] / lengths[is_real, None], white.shape[1]
    if not len(unit):
        return None
    used = np.zeros(len(unit), bool)
    used[np.argsort(-masses[is_real])[: 10 * size]] = True
    while True:
        result = linear_programme(
            -unit.mean(axis=0),
            "whether a solution exists",
            A_ub=-unit[used],
            b_ub=np.zeros(used.sum()),
            bounds=(-1, 1),
        )
        margins = np.where(used, 0, unit @ result.x)
        worst = np.argsort(margins)[: 5 * size]
        if margins[worst[0]] >= -1e-9:
            break
        used[worst[margins[worst] < -1e-9]] = True
    if not result.x.any():
        return None
    found = _verified(rows, basis @ result.x, rounding, 1e-7)
    return _verified(rows, basis @ result.x, rounding, None) if found is None else found
