"""Find the face of the attainable set that the targets lie on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from maxent.core.block import Block
from maxent.core.existence import exact
from maxent.core.existence.cone import Cone
from maxent.core.existence.proof import Balance
from maxent.core.penalty import Penalty
from maxent.core.scales import Scales
from maxent.errors import ConvergenceError
from maxent.linalg import EPS, Array, require_finite, spread_sample

# Up to this many rows × variables², all rows are examined at once, to the limit of rounding.
_SMALL_WORK = 200_000
# The exact search holds its rows dense, and factors them many times.
_MOST_WORK = 4e10
# An entry of a well-conditioned basis above this is never rounding.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True)
class Face:
    """What the existence test found, in the coordinates of β. None stands for nothing."""

    status: Literal["interior", "boundary", "infeasible"] = "interior"
    vanishing: Array | None = None
    """The rows of the recession cone whose probability goes to 0."""
    direction: Array | None = None
    """The ray along which β diverges, 0 at the aliased coordinates."""
    span: Array | None = None
    """A basis, in columns, of all such rays. None if they span everything."""
    aliased: Array | None = None
    """Coordinates whose features repeat earlier ones."""
    idle: Array | None = None
    """Likewise on the face alone, so with the aliased ones included."""
    slack: Array | None = None
    """A basis of the changes to β that change no probability on the face."""
    null: Array | None = None
    """A basis of those that change no probability at all."""
    pinned: Array | None = None
    """1 or -1 where every feasible distribution sits at the lower or the upper bound."""
    is_delicate: bool = False
    """Whether the features are so nearly collinear that only exact Hessians will do."""
    rises: Callable[[Block], Array] | None = None
    """For rows that are not in memory: which of a block's rows vanish. `vanishing` is then that
    of a sample."""

    def survivors(self, block: Block) -> Array:
        """A mask of the rows that keep their mass, where each has one score."""
        if self.rises is not None:
            return ~self.rises(block)
        return (
            np.ones(len(block), bool) if self.vanishing is None else ~self.vanishing[: len(block)]
        )

    def placed(self, index: Array, size: int) -> "Face":
        """The face of a problem of some coordinates, in those of the whole."""

        def widened(values: Array | None) -> Any:
            if values is None:
                return None
            wide = np.zeros((size, *values.shape[1:]), values.dtype)
            wide[index] = values
            return wide

        names = "direction", "span", "aliased", "idle", "slack", "null", "pinned"
        return replace(self, **{name: widened(getattr(self, name)) for name in names})

    def without_idle(self, beta: Array) -> Array:
        """The β with the same probabilities on the face and no weight on idle coordinates."""
        return (
            beta
            if self.slack is None or self.idle is None
            else _cancel(beta, self.slack, self.idle)
        )

    def with_signs(self, beta: Array, penalty: Penalty) -> Array:
        """Move along the ray, which changes nothing on the face, until each bound's sign fits."""
        if self.pinned is None or self.direction is None:
            return beta
        kinks = penalty.last_kink(self.pinned)
        pinned = self.pinned * self.direction > 0
        length = ((kinks - beta)[pinned] / self.direction[pinned]).max(initial=0)
        moved = beta + length * self.direction
        return np.where(self.pinned * (moved - kinks) < 0, kinks, moved)


def _cancel(vector: Array, basis: Array, coordinates: Array) -> Array:
    """Subtract the combination of the basis that zeroes these coordinates."""
    if not coordinates.any():
        return vector
    size = np.abs(basis[coordinates]).max(axis=1)
    mix = np.linalg.lstsq(basis[coordinates] / size[:, None], vector[coordinates] / size)[0]
    return np.where(coordinates, 0.0, vector - basis @ mix)


def complete_face(cone: Cone, beta: Array) -> Face | None:
    """The face if β itself makes every outcome vanish that can."""
    variables, scales = cone.from_beta(beta), cone.scales
    limit = 1e3 * EPS * (np.abs(variables) @ (scales.typical + scales.offset))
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
    if known.noise > 1e-10:
        return _search(cone, beta, everything, None, 0.0)
    return _search(cone, beta, moved, known.span.null, max(1e-12, 100 * known.noise))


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
    if direction is None or cone.margins(direction)[moved].min() <= known.span.rest_limit(
        direction
    ):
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
    rounding = max(8 * EPS * cone.dimension**0.5, noise)
    hint, rng = cone.from_beta(beta) * scale @ basis, np.random.default_rng(0)

    def margins(direction: Array) -> Array:
        """In multiples of the most that rounding can give."""
        limit = 4 * exact.rest_limit(direction, rounding)
        return (
            require_finite(cone.margins(basis @ direction / scale)) / limit
            if limit
            else np.zeros(len(candidates))
        )

    def moved_by(null: Array) -> Array:
        return np.abs(margins(null @ rng.standard_normal(null.shape[1]))) > 1

    while True:
        if len(rows) * size * min(len(rows), size) > _MOST_WORK:
            raise _undecided(cone)
        scaled = rows / scale
        scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1)
        found = exact.resolve(scaled if within is None else scaled @ basis, rounding, hint)
        strict, unseen = np.zeros(len(candidates), bool), candidates.copy()
        unseen[working] = False
        if not unseen.any():
            break
        reached = margins(found.direction)
        strict = unseen & (reached > 1 if found.strict.all() else moved_by(found.face_null))
        stuck = (reached <= 1) & (strict | found.strict.all())
        wrong = np.flatnonzero(unseen & (stuck | moved_by(found.null)))
        if not len(wrong):
            break
        most = max(5 * size, len(working) // 2)
        if len(wrong) > most:
            wrong = wrong[np.argsort(reached[wrong] + rng.random(len(wrong)))[:most]]
        working, rows = np.concatenate([working, wrong]), np.vstack([rows, cone.rows(wrong)])
    strict[working] = found.strict
    return _describe(cone, strict, found, basis, scale, rounding)


def _first_rows(cone: Cone, candidates: Array, size: int) -> Array:
    """The heaviest rows, an even spread of the others, and the bounds."""
    index, count = np.flatnonzero(candidates), 100 + 5 * size
    if len(index) <= 3 * count or len(index) * size**2 <= _SMALL_WORK:
        return index
    heaviest = index[np.argpartition(-cone.masses[index], count)[:count]]
    spread = index[spread_sample(len(index), count)]
    return np.unique(np.concatenate([heaviest, spread, index[index >= cone.points - 1]]))


def _column_scale(cone: Cone, rows: Array) -> Array:
    """Sizes in which rounding is about eps. A median keeps outliers from setting them."""
    typical = cone.scales.typical
    if len(rows):
        sizes = np.sort(np.abs(rows[:: 1 + len(rows) // 200]), axis=0)
        # A row that differs from the target only by rounding says nothing of the column's size.
        zeros = (sizes <= 8 * EPS * np.minimum(cone.scales.offset, sizes[-1] + typical)).sum(axis=0)
        middle = sizes[np.minimum((zeros + len(sizes)) // 2, len(sizes) - 1), np.arange(len(zeros))]
        typical = np.where(zeros < len(sizes), middle, typical)
    return 8 * typical + cone.scales.offset


def _eliminate(basis: Array, order: Array, noise: Array) -> tuple[Array, Array]:
    """Hold at 0, in this order, each coordinate that the span of the basis can still move.

    `noise` is the error in each row of the basis. Returns those coordinates, and columns that span
    what is left.
    """
    basis, held = basis.copy(), np.zeros(len(basis), bool)
    limit = np.clip(10 * noise, 1e-12, 1e-2)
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
    null, face_null = basis @ found.null, basis @ found.face_null
    noise = np.linalg.norm(basis @ found.blur, axis=1) + 10 * rounding
    aliased = _eliminate(null, last_first, noise)[0]
    order = np.concatenate([np.flatnonzero(aliased), np.flatnonzero(is_pinned), last_first])
    idle = _eliminate(face_null, order, noise)[0]
    span = _eliminate(face_null, np.flatnonzero(aliased), noise)[1]
    direction = _cancel(basis @ found.direction, null, aliased) * span.any(axis=1)
    direction[np.abs(direction) < 1e-12 * np.abs(direction).max(initial=0)] = 0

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
        is_delicate=found.condition > 1e4,
    )


def redundant(root: Array, scales: Scales) -> Array:
    """The coordinates that repeat earlier ones, given a square root of any full-support Hessian."""
    scale = 8 * np.linalg.norm(root, axis=0) + scales.offset
    rounding = 8 * EPS * len(scale) ** 0.5
    basis, null = exact.whiten(root * (len(root) ** 0.5 / (scale + (scale == 0))), rounding)
    return _eliminate(
        null, np.arange(len(scale))[::-1], rounding * (10 + np.linalg.norm(basis, axis=1))
    )[0]
