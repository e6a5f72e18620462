"""State constraints on weighted points as a problem for `fit`."""

from typing import NamedTuple

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import LogSumExp
from maxent.core.features import PerRow
from maxent.core.pooled import Pooled, evenly_weighted
from maxent.core.problem import Problem
from maxent.core.standardise import standardise
from maxent.distributions.constraints import Constraints
from maxent.linalg import Array, Matrix, View
from maxent.linalg.chunked import matrix_of, rows_of


class OnPoints(NamedTuple):
    problem: Problem
    dual: Pooled
    rows: Array | None
    """The points with positive prior, unless that is all of them."""

    @property
    def matrix(self) -> Matrix:
        """The features of those points, in the dual's units."""
        dual = self.dual
        return matrix_of(dual.rows.map(_matrix), lambda: dual.resident.features.matrix)


def _matrix(block: Block) -> Matrix:
    return block.features.matrix


def on_points(constraints: Constraints, log_prior: Array) -> OnPoints:
    matrix = constraints.matrix(len(log_prior))
    rows = None
    if log_prior.min() == -np.inf:
        rows = np.flatnonzero(log_prior > -np.inf)
        matrix = View(matrix, rows)
        log_prior = log_prior[rows]
    points = rows_of(Block(PerRow(matrix), log_prior, offset=log_prior), log_prior)
    points = points.map(evenly_weighted, len(points))
    dual = standardise(
        points, LogSumExp(), declared=constraints.declared, origin=constraints.centre
    )
    assert isinstance(dual, Pooled)
    return OnPoints(constraints.problem(dual), dual, rows)
