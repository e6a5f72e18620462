"""What `fit` returns: the answer in the objective's units, and its report in the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from maxent.core.existence.face import Face
from maxent.core.problem import Point, Problem
from maxent.core.report import Report
from maxent.linalg import Array


class Steps(NamedTuple):
    """The solver's part of a report."""

    solver: str
    iterations: int
    finishing_steps: int = 0
    handover_residual: float | None = None


@dataclass(frozen=True)
class Solution:
    problem: Problem
    """As it was solved: on its face, and with any penalty that was added."""
    face: Face
    point: Point
    steps: Steps
    history: Sequence[str]

    @cached_property
    def coefficients(self) -> Array:
        """β in the user's units: one row, or a row for each of several classes."""
        return self.problem.objective.units.coefficients(self.point.beta)

    @cached_property
    def aliased(self) -> Array:
        """A mask of the columns that repeat earlier ones, and so are held at 0."""
        units = self.problem.objective.units
        aliased = np.zeros(len(units.factor), bool) | units.constant
        return aliased if self.face.aliased is None else aliased | self.face.aliased[: len(aliased)]

    @cached_property
    def report(self) -> Report:
        problem = self.problem
        point = self.point
        objective = problem.objective
        target = objective.targets()
        achieved = target + objective.misses(point.gradient - problem.penalty.shrinkage(point.beta))
        direction = None
        if self.face.status == "boundary" and self.face.direction is not None:
            direction = objective.units.coefficients(self.face.direction).ravel()
            direction /= np.abs(direction).max()
        return Report(
            names=problem.names,
            target=target.ravel(),
            achieved=achieved.ravel(),
            beta=self.coefficients.ravel(),
            residuals=objective.misses(point.residual).ravel(),
            duality_gap=abs(float(point.beta @ point.residual)),
            **self.steps._asdict(),
            status=self.face.status,
            direction=direction,
            redundant=[problem.names[column] for column in self.aliased.nonzero()[0].tolist()],
            history=tuple(self.history),
        )
