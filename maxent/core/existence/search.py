"""Find the face of the attainable set that the targets lie on."""

from dataclasses import replace

import numpy as np

from maxent.core.existence import exact
from maxent.core.existence.cone import Cone
from maxent.core.existence.face import Face, cancel
from maxent.core.existence.proof import Balance
from maxent.core.scales import Scales
from maxent.errors import ConvergenceError
from maxent.linalg import EPS, Array, require_finite, spread_sample

# Up to this many rows × variables², all rows are examined at once, to the limit of rounding.
_SMALL_WORK = 200_000
# The exact search holds its rows dense, and factors them many times.
_MOST_WORK = 4e10
# An entry of a well-conditioned basis above this is never rounding.
_NEGLIGIBLE = 1e-7
# Nor is one ever more than rounding below this, or ever rounding above the next.
_LEAST_ENTRY = 1e-12
_SURE_ENTRY = 1e-2
# An entry counts at this many times its estimated error.
_ENTRY_NOISES = 10
# The rounding of one entry of a scaled row, and a score that is well above that of its terms.
_ENTRY_ROUNDING = 8 * EPS
_SCORE_ROUNDING = 1e3 * EPS
# A column is measured in this many of its typical sizes, so that most rows are shorter than 1.
_TYPICAL_SIZES = 8
_ROWS_FOR_SIZE = 200
# A noisier basis of the open directions is not used. Rows in it are good to so many of its errors.
_NOISIEST_BASIS = 1e-10
_BASIS_NOISES = 100
# A working set starts with so many rows of each kind, and gains so many for each variable.
_FIRST_ROWS = 100
_ROWS_PER_VARIABLE = 5
# Past this condition number of the features, rough Hessians mislead.
_DELICATE_CONDITION = 1e4


def complete_face(cone: Cone, beta: Array) -> Face | None:
    """The face if β itself makes every outcome vanish that can."""
    variables = cone.from_beta(beta)
    scales = cone.scales
    limit = _SCORE_ROUNDING * (np.abs(variables) @ (scales.typical + scales.offset))
    if not (require_finite(cone.margins(variables))[: cone.points] > limit).all():
        return None
    return _face(cone, np.ones(cone.points, bool), variables)


def _face(cone: Cone, strict: Array, direction: Array) -> Face:
    vanishing = strict[: cone.points]
    if not vanishing.any():
        return Face(direction=cone.to_beta(direction) if strict.any() else None)
    impossible = cone.has_targets and vanishing[cone.recession.holds_target].all()
    return Face("infeasible" if impossible else "boundary", vanishing, cone.to_beta(direction))


def search_face(cone: Cone, beta: Array, known: Balance | None) -> Face:
    """Search the directions that `known` leaves open, or all of them without it."""
    everything = np.ones(len(cone.masses), bool)
    if known is None or len(everything) * cone.dimension**2 <= _SMALL_WORK:
        return _search(cone, beta, everything, None, 0.0)
    assert known.drift is not None
    moved = np.abs(require_finite(cone.margins(known.drift))) > known.span.rest_limit(known.drift)
    if known.span.null is None:
        return _wide_face(cone, beta, moved, known)
    if known.noise > _NOISIEST_BASIS:
        return _search(cone, beta, everything, None, 0.0)
    noise = max(_LEAST_ENTRY, _BASIS_NOISES * known.noise)
    return _search(cone, beta, moved, known.span.null, noise)


def _undecided(cone: Cone) -> ConvergenceError:
    return ConvergenceError(
        f"Could not decide whether a finite solution exists for {cone.dimension:,} unpenalised "
        f"parameters and {cone.points:,} outcomes: the problem is too large for the exact test. "
        "A ridge (l2= on a classifier, sigma= on a target) always has a solution."
    )


def _wide_face(cone: Cone, beta: Array, moved: Array, known: Balance) -> Face:
    """With no basis of the open directions, the only one to try is that in which β ran off."""
    assert known.drift is not None
    if not moved[: cone.points].any():
        return Face()
    direction = known.span.project(cone.from_beta(beta))
    if direction is None:
        raise _undecided(cone)
    if cone.margins(direction)[moved].min() <= known.span.rest_limit(direction):
        raise _undecided(cone)
    size = np.abs(direction) * known.span.scale
    direction = direction * (size > _NEGLIGIBLE * size.max())
    return replace(_face(cone, moved, direction), span=cone.to_beta(direction)[:, None])


def _search(cone: Cone, beta: Array, candidates: Array, within: Array | None, noise: float) -> Face:
    """Decide a working set of rows exactly, and add the rows that its answer gets wrong."""
    size = cone.dimension if within is None else within.shape[1]
    working = _first_rows(cone, candidates, size)
    rows = cone.rows(working)
    scale = _column_scale(cone, rows)
    basis = np.eye(size) if within is None else np.linalg.qr(within * scale[:, None])[0]
    finest = max(_ENTRY_ROUNDING * cone.dimension**0.5, noise)
    hint = cone.from_beta(beta) * scale @ basis
    rng = np.random.default_rng(0)

    def margins(direction: Array) -> Array:
        """In multiples of the most that rounding can give."""
        if not (limit := exact.rise_limit(direction, rounding)):
            return np.zeros(len(candidates))
        return require_finite(cone.margins(basis @ direction / scale)) / limit

    def moved_by(null: Array) -> Array:
        return np.abs(margins(null @ rng.standard_normal(null.shape[1]))) > 1

    while True:
        if len(rows) * size * min(len(rows), size) > _MOST_WORK:
            raise _undecided(cone)
        scaled = rows / scale
        scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1)
        scaled = scaled if within is None else scaled @ basis
        found, rounding = _resolved(scaled, finest, hint, cone.has_targets)
        strict = np.zeros(len(candidates), bool)
        unseen = candidates.copy()
        unseen[working] = False
        if not unseen.any():
            break
        reached = margins(found.direction)
        strict = unseen & (reached > 1 if found.strict.all() else moved_by(found.face_null))
        stuck = (reached <= 1) & (strict | found.strict.all())
        wrong = np.flatnonzero(unseen & (stuck | moved_by(found.null)))
        if not len(wrong):
            break
        most = max(_ROWS_PER_VARIABLE * size, len(working) // 2)
        if len(wrong) > most:
            wrong = wrong[np.argsort(reached[wrong] + rng.random(len(wrong)))[:most]]
        working = np.concatenate([working, wrong])
        rows = np.vstack([rows, cone.rows(wrong)])
    strict[working] = found.strict
    return _describe(cone, strict, found, basis, scale, rounding)


def _resolved(
    rows: Array, rounding: float, hint: Array, has_targets: bool
) -> tuple[exact.Resolution, float]:
    """The answer for some rows, and the rounding at which it holds.

    A target that is a long sum can miss a face by too much to lie on it and too little to be
    refuted. Steps would chase that gap for ever, so it counts as rounding.
    """
    if not has_targets:
        return exact.resolve(rows, rounding, hint), rounding

    def answer(rounding: float) -> tuple[exact.Resolution, float]:
        return exact.rebalanced(exact.resolve(rows, rounding, hint), rows, rounding), rounding

    coarser = rounding * exact.AMBIGUITY
    try:
        finest = answer(rounding)
    except ConvergenceError:  # such a gap can defeat the linear programme too
        return answer(coarser)
    if finest[0].is_ambiguous and not (forgiving := answer(coarser))[0].is_ambiguous:
        return forgiving
    return finest


def _first_rows(cone: Cone, candidates: Array, size: int) -> Array:
    """The heaviest rows, an even spread of the others, and the bounds."""
    index = np.flatnonzero(candidates)
    count = _FIRST_ROWS + _ROWS_PER_VARIABLE * size
    if len(index) <= 3 * count or len(index) * size**2 <= _SMALL_WORK:
        return index
    heaviest = index[np.argpartition(-cone.masses[index], count)[:count]]
    spread = index[spread_sample(len(index), count)]
    return np.unique(np.concatenate([heaviest, spread, index[index >= cone.points - 1]]))


def _column_scale(cone: Cone, rows: Array) -> Array:
    """Sizes in which rounding is about eps. A median keeps outliers from setting them."""
    typical = cone.scales.typical
    if len(rows):
        sizes = np.sort(np.abs(rows[:: 1 + len(rows) // _ROWS_FOR_SIZE]), axis=0)
        # A row that differs from the target only by rounding says nothing of the column's size.
        rounding = _ENTRY_ROUNDING * np.minimum(cone.scales.offset, sizes[-1] + typical)
        zeros = (sizes <= rounding).sum(axis=0)
        halfway = np.minimum((zeros + len(sizes)) // 2, len(sizes) - 1)
        middle = sizes[halfway, np.arange(len(zeros))]
        typical = np.where(zeros < len(sizes), middle, typical)
    return _TYPICAL_SIZES * typical + cone.scales.offset


def _eliminate(basis: Array, order: Array, noise: Array) -> tuple[Array, Array]:
    """Hold at 0, in this order, each coordinate that the span of the basis can still move.

    `noise` is the error in each row of the basis. Returns those coordinates, and columns that span
    what is left.
    """
    basis = basis.copy()
    held = np.zeros(len(basis), bool)
    limit = np.clip(_ENTRY_NOISES * noise, _LEAST_ENTRY, _SURE_ENTRY)
    most = np.maximum(limit, _NEGLIGIBLE)
    for coordinate in order[np.linalg.norm(basis[order], axis=1) > limit[order]]:
        length = np.linalg.norm(basis[coordinate])
        if length > limit[coordinate]:
            axis = basis[coordinate] / length
            along = basis @ axis
            basis -= np.outer(along, axis)
            limit = np.minimum(limit + np.abs(along) * (limit[coordinate] / length), most)
            held[coordinate] = True
    basis[np.linalg.norm(basis, axis=1) <= limit] = 0
    return held, basis


def _describe(
    cone: Cone, strict: Array, found: exact.Resolution, basis: Array, scale: Array, rounding: float
) -> Face:
    """Name the redundant coordinates, and express the answer with those held at 0."""
    last_first = np.arange(cone.equalities)[::-1]
    is_pinned = np.concatenate([np.zeros(cone.equalities, bool), strict[cone.points :]])
    null = basis @ found.null
    face_null = basis @ found.face_null
    noise = np.linalg.norm(basis @ found.blur, axis=1) + _ENTRY_NOISES * rounding
    aliased = _eliminate(null, last_first, noise)[0]
    order = np.concatenate([np.flatnonzero(aliased), np.flatnonzero(is_pinned), last_first])
    idle = _eliminate(face_null, order, noise)[0]
    span = _eliminate(face_null, np.flatnonzero(aliased), noise)[1]
    direction = cancel(basis @ found.direction, null, aliased) * span.any(axis=1)
    direction[np.abs(direction) < _LEAST_ENTRY * np.abs(direction).max(initial=0)] = 0

    def in_beta(columns: Array) -> Array:
        return np.array([cone.to_beta(c / scale) for c in columns.T]).reshape(-1, cone.size).T

    return replace(
        _face(cone, strict, direction / scale),
        span=in_beta(span),
        aliased=cone.to_beta(aliased * 1.0) != 0,
        idle=cone.to_beta(idle * 1.0) != 0,
        slack=in_beta(face_null),
        null=in_beta(null),
        pinned=cone.to_beta(is_pinned * 1.0) if is_pinned.any() else None,
        is_delicate=found.condition > _DELICATE_CONDITION,
    )


def redundant(root: Array, scales: Scales) -> Array:
    """The coordinates that repeat earlier ones, given a square root of any full-support Hessian."""
    scale = _TYPICAL_SIZES * np.linalg.norm(root, axis=0) + scales.offset
    rounding = _ENTRY_ROUNDING * len(scale) ** 0.5
    scaled = root * (len(root) ** 0.5 / (scale + (scale == 0)))
    basis, null = exact.whiten(scaled, rounding)
    last_first = np.arange(len(scale))[::-1]
    noise = rounding * (_ENTRY_NOISES + np.linalg.norm(basis, axis=1))
    return _eliminate(null, last_first, noise)[0]
