"""A quick search, in wide problems, for columns that separate the classes on their own."""

import numpy as np

from maxent.classifiers.design import Design, Observed
from maxent.classifiers.inputs import Cases
from maxent.core.cumulants import Choice
from maxent.core.existence.separation import Separated, loose_columns
from maxent.core.problem import Problem
from maxent.linalg import Array, Matrix, View, column_sums, products, require_finite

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
    signs = 2.0 * chosen - 1
    is_out = np.zeros(len(chosen), bool)
    while not is_out.all():
        live = np.flatnonzero(~is_out)
        rest = Observed(View(matrix, live), np.ones(len(live)), chosen[live])
        positive, negative = _signs_by_side(rest, 2, per_class=True)
        direction = 1.0 * (negative[1] + positive[0] == 0) - (positive[1] + negative[0] == 0)
        found = products(rest.matrix, direction[None])[0] != 0
        for codes in factors:
            own = codes[live]
            found |= (np.abs(np.bincount(own, signs[live])) == np.bincount(own))[own]
        if not found.any():
            break
        is_out[live[found]] = True
    return is_out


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
    return np.array([column_sums(matrix, sides * 1.0, f) for f in (_is_positive, _is_negative)])


def _is_positive(values: Array) -> Array:
    return (require_finite(values) > 0) * 1.0


def _is_negative(values: Array) -> Array:
    return (values < 0) * 1.0
