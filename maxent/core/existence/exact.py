"""Decide a cone of dense rows to the limit of rounding.

Rows come scaled so that each entry is good to about `rounding`. No solver's word is taken: a
direction counts only once it has been checked against every row.
"""

from dataclasses import dataclass, replace

import numpy as np

from maxent.linalg import TINY, Array, triangle
from maxent.linalg.programme import linear_programme, non_negative_fit

_NEWTON_STEPS = 60
# Rounding can give a resting row this many roundings of margin. A row counts as rising only at
# that many times as much again.
_REST = 4
_RISING = 4
# So a motion of up to this many roundings may be neither, with room for rows of uneven length.
AMBIGUITY = 4 * _REST * _RISING
# A margin below this share of the greatest is left for a later direction to settle.
_FAINT_MARGIN = 1e-7
# If no margin changes by a half, the masses stay positive and so prove that a minimiser exists.
PROVING_CHANGE = 0.5
# Steps that change the margins by less have converged, with or without a proof.
_CONVERGED_CHANGE = 1e-3
# A curvature counts only above this many roundings of its axis, and this share of the greatest.
_CURVATURE_ROUNDINGS = 100
_RESOLVED_CURVATURE = 1e-13
# Smaller shares of the greatest curvature are raised to this, to keep the step finite.
_LEAST_CURVATURE = 1e-15
# After a few steps, one that lowers no margin by this share of its rise is nearly a ray. Rows
# within a few times that share are then taken to be at rest.
_NEARLY_RAY = 1e-2
_WARM_UP_STEPS = 2
_REST_PER_FALL = 3
_LEAST_FALL = 1e-8
_SHORTEST_STEP = 1e-12
_LONGEST_STEP = 4
# A direction that projections have shrunk to this share is only rounding.
_VANISHED = 1e-10
_SPARE_PROJECTIONS = 10
# The programme starts from so many rows for each variable, and adds up to so many in a round.
_FIRST_ROWS = 10
_ADDED_ROWS = 5
# The programme's own tolerance, and the share of the greatest margin that it can mistake for rest.
_VIOLATION = 1e-9
_PROGRAMME_SLACK = 1e-7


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
    is_proved: bool
    """Whether the other rows were balanced, rather than left when a direction failed its check."""

    @property
    def is_ambiguous(self) -> bool:
        """Whether some direction moves the rows too much to be at rest, but too little to rise."""
        is_blurred = (np.linalg.norm(self.blur, axis=0) * AMBIGUITY > 1).any()
        return bool(is_blurred) or not self.is_proved


def whiten(rows: Array, rounding: float) -> tuple[Array, Array]:
    """A map to coordinates in which the rows are uncorrelated, and the directions it drops."""
    if not len(rows):
        return np.zeros((rows.shape[1], 0)), np.eye(rows.shape[1])
    _, sizes, axes = np.linalg.svd(triangle(rows) / len(rows) ** 0.5)
    rank = int((sizes > rounding).sum())
    return axes[:rank].T / sizes[:rank], axes[rank:].T


def rest_limit(direction: Array, rounding: float) -> float:
    """The margin that rounding can give a row at rest."""
    return _REST * rounding * float(np.linalg.norm(direction))


def rise_limit(direction: Array, rounding: float) -> float:
    """The margin above which a row surely rises."""
    return _RISING * rest_limit(direction, rounding)


def resolve(rows: Array, rounding: float, hint: Array) -> Resolution:
    """Find every row that can be positive. `hint` is a guess at the direction."""
    strict = np.zeros(len(rows), bool)
    direction = np.zeros(rows.shape[1])
    first_basis, null = whiten(rows, rounding)
    basis = first_basis
    face_null = null
    is_proved = True
    while basis.size:
        found, is_proved = _search(rows[~strict], basis, rounding, hint)
        if found is None:
            break
        found = found / np.linalg.norm(found)
        margins = rows @ found
        least = max(rise_limit(found, rounding), _FAINT_MARGIN * margins[~strict].max())
        if strict.any():
            # The earlier direction must outweigh the harm that this one does to its rows.
            harm = -margins[strict] / (rows[strict] @ direction)
            direction *= max(1.0, 2 * harm.max())
        direction = direction + found
        strict |= margins > least
        basis, face_null = whiten(rows[~strict], rounding)
        hint = np.zeros_like(hint)
    lengths = np.linalg.norm(first_basis, axis=0)
    condition = lengths.max(initial=1) / lengths.min(initial=np.inf)
    blur = rounding * np.hstack([first_basis, basis])
    return Resolution(strict, direction, face_null, null, condition, blur, is_proved)


def rebalanced(found: Resolution, rows: Array, rounding: float) -> Resolution:
    """The same answer, unless some masses balance rows that it takes to rise.

    A target near a vertex makes that vertex's row short, so that rounding turns it far. A direction
    that leaves it at rest can then seem to raise the other rows of the target's own face.
    """
    margins = rows[found.strict] @ found.direction
    if (margins > rise_limit(found.direction, rounding)).all():
        return found
    resting = _balanced_rows(rows, rounding)
    if not (resting & found.strict).any():
        return found
    free = whiten(rows[resting], rounding)[1]
    strict = np.zeros(len(rows), bool)
    direction = np.zeros(rows.shape[1])
    if free.size and not resting.all():
        others = rows[~resting] @ free
        within = rebalanced(resolve(others, rounding, found.direction @ free), others, rounding)
        strict[~resting] = within.strict
        direction = free @ within.direction
    basis, face_null = whiten(rows[~strict], rounding)
    blur = rounding * np.hstack([whiten(rows, rounding)[0], basis])
    return replace(found, strict=strict, direction=direction, face_null=face_null, blur=blur)


def _balanced_rows(rows: Array, rounding: float) -> Array:
    """The rows with mass in the shortest mean of rows, if no direction can raise that mean."""
    system = np.vstack([rows.T, np.ones(len(rows))])
    wanted = np.append(np.zeros(rows.shape[1]), 1.0)
    masses = non_negative_fit(system, wanted)
    if np.linalg.norm(masses @ rows) > _REST * _RISING * rounding:
        return np.zeros(len(rows), bool)
    return masses > rounding


def _search(rows: Array, basis: Array, rounding: float, hint: Array) -> tuple[Array | None, bool]:
    """A direction with no negative margin and some positive, or None; and whether that is proved.

    Newton's method on Σ exp(−a·d) either proves that a minimiser exists or runs off along one.
    """
    white = rows @ basis
    point = white.T @ (rows @ hint) / len(rows)
    if _log_total(white @ point) > np.log(len(rows)):
        point = np.zeros_like(point)
    margins = white @ point
    for turn in range(_NEWTON_STEPS):
        if margins.min() > rise_limit(basis @ point, rounding):
            return basis @ point, True
        masses = np.exp(margins.min() - margins)
        masses /= masses.sum()
        step, is_resolved = _newton_step(white, basis, masses, rounding)
        change = white @ step
        if (ray := _as_ray(rows, basis @ step, change, rounding, turn)) is not None:
            return ray, True
        if is_resolved and change.max() < PROVING_CHANGE:
            return None, True
        if np.abs(change).max() < _CONVERGED_CHANGE:
            break
        if not (length := _length(margins, change)):
            break
        point = point + length * step
        margins = margins + length * change
    ray = _programme(rows, white, basis, masses, rounding)
    return ray, ray is not None


def _newton_step(white: Array, basis: Array, masses: Array, rounding: float) -> tuple[Array, bool]:
    """The step, and whether every curvature behind it is well above rounding."""
    weighted = white.T * np.sqrt(masses)
    curvatures, axes = np.linalg.eigh(weighted @ weighted.T)
    greatest = curvatures[-1]
    floored = np.maximum(curvatures, _LEAST_CURVATURE * greatest + TINY)
    step = axes @ (masses @ white @ axes / floored)
    roundings = _CURVATURE_ROUNDINGS * rounding * np.linalg.norm(basis @ axes, axis=0)
    blur = np.maximum(roundings, _RESOLVED_CURVATURE * greatest)
    return step, bool((curvatures > blur).all())


def _as_ray(rows: Array, step: Array, change: Array, rounding: float, turn: int) -> Array | None:
    """A checked direction, if this step raises margins and lowers next to none."""
    if change.min() > rise_limit(step, rounding):
        return step
    if change.max() < PROVING_CHANGE or turn < _WARM_UP_STEPS:
        return None
    fall = -change.min() / change.max()
    if not fall < _NEARLY_RAY:
        return None
    return _verified(rows, step, rounding, _REST_PER_FALL * max(fall, _LEAST_FALL))


def _log_total(margins: Array) -> float:
    return float(np.log(np.exp(margins.min() - margins).sum()) - margins.min())


def _length(margins: Array, change: Array) -> float:
    """A power of two that lowers Σ exp(−margin), or 0."""
    length = 1.0
    start = _log_total(margins)
    value = _log_total(margins + change)
    while not value < start:
        length /= 2
        if length < _SHORTEST_STEP:
            return 0.0
        value = _log_total(margins + length * change)
    while 1 <= length < _LONGEST_STEP:
        further = _log_total(margins + 2 * length * change)
        if not further < value:
            break
        length *= 2
        value = further
    return length


def _verified(rows: Array, direction: Array, rounding: float, slack: float | None) -> Array | None:
    """Put a rough direction's nearly resting rows exactly at rest, and see if it survives.

    Those are the rows below `slack` times the greatest margin. With no slack, they are taken one
    at a time, the worst first, which spares rows that lie ever closer to the face but not on it.
    """
    margins = rows @ direction
    length = np.linalg.norm(direction)
    resting = margins < (-np.inf if slack is None else slack * margins.max())
    for _ in range(_SPARE_PROJECTIONS + 2 * rows.shape[1]):
        null = whiten(rows[resting], rounding)[1]
        direction = null @ (direction @ null)
        if np.linalg.norm(direction) < _VANISHED * length:
            break
        margins = rows @ direction
        negative = ~resting & (margins < -rest_limit(direction, rounding))
        if not negative.any():
            rises = margins[~resting].max(initial=0) > rise_limit(direction, rounding)
            return direction if rises else None
        resting |= negative if slack is not None else margins == margins[negative].min()
    return None


def _programme(
    rows: Array, white: Array, basis: Array, masses: Array, rounding: float
) -> Array | None:
    """Maximise the mean margin by linear programming, adding violated rows a round at a time."""
    size = white.shape[1]
    is_real = np.linalg.norm(rows, axis=1) > _REST * rounding
    unit = white[is_real] / np.linalg.norm(white[is_real], axis=1, keepdims=True)
    if not len(unit):
        return None
    used = np.zeros(len(unit), bool)
    used[np.argsort(-masses[is_real])[: _FIRST_ROWS * size]] = True
    while True:
        result = linear_programme(
            -unit.mean(axis=0),
            "whether a solution exists",
            A_ub=-unit[used],
            b_ub=np.zeros(used.sum()),
            bounds=(-1, 1),
        )
        margins = np.where(used, 0, unit @ result.x)
        worst = np.argsort(margins)[: _ADDED_ROWS * size]
        violated = worst[margins[worst] < -_VIOLATION]
        if not len(violated):
            break
        used[violated] = True
    if not result.x.any():
        return None
    found = _verified(rows, basis @ result.x, rounding, _PROGRAMME_SLACK)
    return _verified(rows, basis @ result.x, rounding, None) if found is None else found
