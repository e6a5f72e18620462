"""Describe separated classes in the user's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from maxent.classifiers.design import Design
from maxent.classifiers.references import Crossing
from maxent.core.existence.face import Face
from maxent.core.features import PerClass
from maxent.errors import ConvergenceError, listing
from maxent.linalg import Array, Matrix, column_sums, require_finite, summed

WIDE = 1000
"""Past this many unpenalised parameters, a separating column ends the search for terms."""


@dataclass(frozen=True, repr=False)
class Separation:
    """Terms along which the likelihood rises for ever.

    Attributes
    ----------
    complete : bool
        Whether every row can be classified with certainty, and not just some.
    terms : list of str
        The terms that are nonzero in some separating direction.
    direction : ndarray
        One such direction, over the intercept and the columns: a vector for two classes, and a
        row for each class otherwise.
    exhaustive : bool
        False if the problem was too wide to search in full. Then `terms` may lack some, and
        `complete` may be False though the separation is complete.
    levels : sequence of str
        The reference levels whose rows lack a class, such as "town[east]". Such a level has no
        term of its own, so it puts those of all the other levels among `terms`.
    """

    complete: bool
    terms: list[str]
    direction: Array
    exhaustive: bool = True
    levels: Sequence[str] = ()

    def __repr__(self) -> str:
        if self.complete:
            return f"The classes are completely separated by the terms {listing(self.terms)}"
        how = "quasi-completely separated" if self.exhaustive else "separated"
        cause = f"the reference level {listing(self.levels)}, through " if self.levels else ""
        return f"The classes are {how} by {cause}the terms {listing(self.terms)}"

    def with_levels(self, crossing: Crossing | None) -> "Separation":
        """The same separation, with any reference levels that cause it."""
        if crossing is None or self.complete:
            return self
        return replace(self, levels=crossing.references(self.terms))


def _separation(
    design: Design, mask: Array, direction: Array, **facts: Any
) -> tuple[Separation, Array]:
    direction = direction / np.abs(direction).max()
    named = design.terms.at(np.flatnonzero(mask))
    return Separation(
        terms=named, direction=direction[0] if len(direction) == 1 else direction, **facts
    ), mask


def from_face(
    design: Design, face: Face, loose: Array, is_declared: bool
) -> tuple[Separation, Array]:
    """The separation, and a mask of its terms. `loose` marks the terms with no penalty."""
    assert face.vanishing is not None
    assert face.direction is not None
    if not face.direction.any():
        raise ConvergenceError(
            "Some columns are so nearly collinear that rounding hides whether the classes are "
            "separated. Drop one of them, or set l2."
        )
    complete = bool(face.vanishing[: -1 if is_declared else None].all())
    direction = design.coefficients(face.direction)
    if complete or face.span is None:
        return _separation(design, loose, direction, complete=complete)
    span = face.span.reshape(design.width, len(loose), -1)
    mask = np.any(span, axis=(0, 2))
    if design.has_intercept and design.shift.any():
        parts = span * np.concatenate([[1], -(design.shift * design.factor)[1:]])[:, None]
        mask[0] = np.abs(parts.sum(axis=1)).max() > 1e-11 * np.abs(parts).max()
    return _separation(
        design, mask, direction * mask, complete=False, exhaustive=face.aliased is not None
    )


def by_single_columns(
    design: Design, chosen: Array, loose: Array
) -> tuple[Separation, Array] | None:
    """Find the columns that separate alone: never below 0 on one side, nor above on the other."""
    features = design.features
    per_class = isinstance(features, PerClass)
    positive, negative = _signs_by_side(design.source, chosen, features.outcomes, per_class)
    other_positive, other_negative = (
        positive.sum(axis=0) - positive,
        negative.sum(axis=0) - negative,
    )
    direction = np.zeros((len(positive), len(loose)))
    direction[:, design.has_intercept :] = (negative + other_positive == 0) * 1.0 - (
        positive + other_negative == 0
    )
    direction *= loose
    if len(positive) == 2:
        direction = direction[1:] if per_class else direction[:1]
    if not direction.any():
        return None
    return _separation(
        design, np.any(direction, axis=0), direction, complete=False, exhaustive=False
    )


@summed()
def _signs_by_side(matrix: Matrix, chosen: Array, outcomes: int, per_class: bool) -> Array:
    """Count the positive and the negative entries: by class, or on chosen and other outcomes."""
    picked = np.arange(outcomes)[:, None] == chosen
    sides = picked if per_class else np.array([picked.T.ravel(), ~picked.T.ravel()])
    return np.array([column_sums(matrix, sides * 1.0, f) for f in (_is_positive, _is_negative)])


def _is_positive(values: Array) -> Array:
    return (require_finite(values) > 0) * 1.0


def _is_negative(values: Array) -> Array:
    return (values < 0) * 1.0
