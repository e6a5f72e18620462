"""Name the terms along which a likelihood rises for ever."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from maxent.core.existence.face import Face
from maxent.core.problem import Problem
from maxent.errors import ConvergenceError, listing
from maxent.linalg import Array

# What is left of an intercept when shifts cancel in it is rounding, below this share of them.
_CANCELLED = 1e-11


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

    References
    ----------
    Albert and Anderson (1984). On the existence of maximum likelihood estimates in logistic
    regression models. Biometrika 71.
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


class Separated(NamedTuple):
    separation: Separation
    columns: Array
    """A mask of its terms."""

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        columns: Array,
        direction: Array,
        complete: bool,
        exhaustive: bool,
    ) -> "Separated":
        """`direction` is laid out like the coefficients."""
        direction = direction / np.abs(direction).max()
        terms = [names[column] for column in np.flatnonzero(columns).tolist()]
        flat = direction[0] if len(direction) == 1 else direction
        return cls(Separation(complete, terms, flat, exhaustive), columns)


def loose_columns(problem: Problem) -> Array:
    """The columns with a coefficient that no penalty keeps finite."""
    units = problem.objective.units
    penalty = replace(problem.penalty, held=np.zeros(problem.objective.size, bool))
    far = penalty.at_infinity(problem.objective.has_declared_targets)
    return np.any(far.movable.reshape(units.width, -1), axis=0)


def separated_by(problem: Problem, face: Face) -> Separated:
    assert face.vanishing is not None
    assert face.direction is not None
    if not face.direction.any():
        raise ConvergenceError(
            "Some columns are so nearly collinear that rounding hides whether the classes are "
            "separated. Drop one of them, or set l2."
        )
    units = problem.objective.units
    # With declared targets, the last row holds those and is no outcome.
    outcomes = face.vanishing[:-1] if problem.objective.has_declared_targets else face.vanishing
    complete = bool(outcomes.all())
    direction = units.coefficients(face.direction)
    if complete or face.span is None:
        return Separated.of(problem.names, loose_columns(problem), direction, complete, True)
    span = face.span.reshape(units.width, len(units.factor), -1)
    columns = np.any(span, axis=(0, 2))
    if units.has_intercept and units.shift.any():
        parts = span * np.append(1, -(units.shift * units.factor)[1:])[:, None]
        columns[0] = np.abs(parts.sum(axis=1)).max() > _CANCELLED * np.abs(parts).max()
    exhaustive = face.aliased is not None
    return Separated.of(problem.names, columns, direction * columns, False, exhaustive)
