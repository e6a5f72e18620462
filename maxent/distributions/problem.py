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
from maxent.linalg import Array, Rows, View, as_rows, taken


class OnPoints(NamedTuple):
    problem: Problem
    dual: Pooled
    rows: Rows[Array] | None
    """The positions in each part of the points with positive prior, unless that is all of them."""


def _possible(log_prior: Array) -> Array:
    return np.flatnonzero(log_prior > -np.inf)


def _block(
    own_prior: Array, log_prior: Array, constraints: Constraints, rows: Array | None
) -> Block:
    matrix = constraints.matrix(len(log_prior))
    features = PerRow(matrix if rows is None else View(matrix, rows))
    return Block(features, own_prior, offset=own_prior)


def on_points(constraints: Constraints, log_prior: Array | Rows[Array]) -> OnPoints:
    logs = as_rows(log_prior)
    rows = None
    if logs.reduce(np.min, combine=min) == -np.inf:
        rows = logs.map(_possible, is_filter=True)
    points = taken(rows, logs).map(_block, logs, constraints.by_part(logs), rows)
    points = points.map(evenly_weighted, len(points))
    dual = standardise(
        points, LogSumExp(), declared=constraints.declared, origin=constraints.centre
    )
    assert isinstance(dual, Pooled)
    return OnPoints(constraints.problem(dual), dual, rows)
