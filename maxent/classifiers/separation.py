"""A quick search, in wide problems, for columns that separate the classes on their own."""

import numpy as np

from maxent.classifiers.design import Design, Observed
from maxent.classifiers.inputs import Cases
from maxent.core.cumulants import Choice
from maxent.core.existence.separation import Separated, loose_columns
from maxent.core.problem import Problem
from maxent.linalg import Array, Matrix, View, products, require_finite, row_blocks, total

WIDE = 1000
"""Past this many unpenalised parameters, a separating column ends the search for terms."""


def by_single_columns(design: Design, rows: Cases, problem: Problem) -> Separated | None:
    """Find the columns that separate alone: never below 0 on one side, nor above on the other."""
    is_declared = rows.parts.local is not None and rows.chosen is None
    if is_declared or design.dual.size <= WIDE:
        return None
    loose = loose_columns(problem)
    if loose.sum() * design.dual.units.width <= WIDE:
        return None
    classes = len(rows.classes)
    if isinstance(design.dual.cumulant, Choice):
        positive, negative = design.source.reduce(_signs_of_differences)
    else:
        positive, negative = design.source.reduce(_signs_by_side, classes, design.is_per_class)
    other_positive = positive.sum(axis=0) - positive
    other_negative = negative.sum(axis=0) - negative
    rises = negative + other_positive == 0
    falls = positive + other_negative == 0
    direction = np.zeros((len(positive), len(loose)))
    direction[:, design.has_intercept :] = 1.0 * rises - falls
    direction *= loose
    if len(positive) == 2:
        direction = direction[1:] if design.is_per_class else direction[:1]
    if len(direction) == 1:
        # A bound stops a coefficient on one side.
        far = problem.far_penalty
        direction *= np.isfinite(np.where(direction > 0, far.rise, far.fall))
    if not direction.any():
        return None
    return Separated.of(design.terms, np.any(direction, axis=0), direction, False, False)


def one_sided_rows(matrix: Matrix, chosen: Array, factors: list[Array]) -> Array:
    """A mask of the rows, of two classes, that one column or one level of a factor separates.

    Leaving some out can leave another column with one outcome only, so the search is repeated.
    """
    is_out = np.zeros(len(chosen), bool)
    signs = _signs_by_class(matrix, chosen)
    cells = [2 * codes.astype(np.intp) + chosen for codes in factors]
    counts = [np.bincount(own, minlength=2 * (own.max() // 2 + 1)) for own in cells]
    while True:
        positive, negative = signs
        direction = 1.0 * (negative[1] + positive[0] == 0) - (positive[1] + negative[0] == 0)
        found = np.zeros(len(chosen), bool)
        if direction.any():
            found |= products(matrix, direction[None])[0] != 0
        for own, count in zip(cells, counts, strict=True):
            is_alone = (count > 0) & (count.reshape(-1, 2)[:, ::-1].ravel() == 0)
            if is_alone.any():
                found |= is_alone[own]
        rows = np.flatnonzero(found & ~is_out)
        if not len(rows):
            return is_out
        is_out[rows] = True
        signs -= _signs_by_class(View(matrix, rows), chosen[rows])
        for own, count in zip(cells, counts, strict=True):
            count -= np.bincount(own[rows], minlength=len(count))


def _signs_by_class(matrix: Matrix, chosen: Array) -> Array:
    return _signs(matrix, np.arange(2)[:, None] == chosen)


def _signs_by_side(part: Observed, outcomes: int, per_class: bool) -> Array:
    """Count the positive and the negative entries: by class, or on chosen and other outcomes."""
    picked = np.arange(outcomes)[:, None] == part.chosen
    sides = picked if per_class else np.array([picked.T.ravel(), ~picked.T.ravel()])
    return _signs(part.matrix, sides)


def _signs_of_differences(part: Observed) -> Array:
    """The same for `Ragged` rows. None may rise above its leader, and no winner fall below it."""
    assert part.chosen is not None
    return _signs(part.matrix, np.array([part.chosen, np.ones_like(part.chosen)]))


def _signs(matrix: Matrix, sides: Array) -> Array:
    def count(cut: slice) -> Array:
        rows = matrix.take(cut).load()
        masks = sides[:, cut].astype(float)
        return np.array([rows.entrywise(f).rmatvec(masks) for f in (_is_positive, _is_negative)])

    return total(count, row_blocks(matrix, len(sides)))


def _is_positive(values: Array) -> Array:
    return np.asarray(require_finite(values) > 0, float)


def _is_negative(values: Array) -> Array:
    return np.asarray(values < 0, float)
