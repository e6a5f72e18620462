"""Read a solution on weighted points back as probabilities, means and a formula."""

from typing import Any

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import normalise
from maxent.core.dual import Dual
from maxent.core.existence.face import Face
from maxent.core.pooled import Pooled, log_masses
from maxent.core.solution import Solution
from maxent.distributions.answer import (
    Exponent,
    Fit,
    Given,
    Plane,
    report_by_moment,
)
from maxent.distributions.constraints import Constraints
from maxent.linalg import (
    TINY,
    Array,
    Rows,
    as_rows,
    in_memory,
    placed,
    products,
    unwrapped,
)


def _log_probabilities(block: Block, beta: Array, log_total: float, face: Face) -> Array:
    logs = log_masses(block, beta)
    logs -= log_total
    if face.vanishing is not None:
        logs[~face.survivors(block)] = -np.inf
    return logs


def _within(logs: Array, event: Array, values: Array) -> tuple[float, float] | None:
    """The mean of the values in the event, and the log of its probability."""
    if not (inside := event & (logs > -np.inf)).any():
        return None
    shares, log_mass = normalise(logs[inside])
    return float(shares @ values[inside]), log_mass


def _within_both(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    means, log_masses = np.array([first, second]).T
    shares, log_mass = normalise(log_masses)
    return float(shares @ means), log_mass


def read_fit(
    constraints: Constraints,
    dual: Pooled,
    rows: Rows[Array] | None,
    log_prior: Any,
    solution: Solution,
) -> Fit:
    """A solution in the user's own units. `dual` is that of `rows`, before any of them vanished."""
    beta = solution.point.beta
    log_total = solution.point.loss + beta @ dual.target
    logs = dual.rows.map(_log_probabilities, beta, log_total, solution.face)
    logs = as_rows(log_prior).map(placed, rows, logs, -np.inf)
    given = conditional_means(constraints, logs)
    report = report_by_moment(constraints, solution.report, given)
    # Rows in chunks are only reweighted, and weights have no formula at new points.
    plane = None if logs.local is None else plane_of(dual, solution.face)
    exponent = Exponent(solution.coefficients[0], dual.units.shift, -log_total, plane)
    return Fit(unwrapped(logs), exponent, report, given)


def conditional_means(constraints: Constraints, logs: Array | Rows[Array]) -> dict[int, Given]:
    given = {}
    for moment, (event, values) in constraints.events.items():
        mean, log_mass = as_rows(logs).reduce(_within, event, values, combine=_within_both)
        given[moment] = Given(mean, max(np.exp(log_mass), TINY))
    return given


def _scores(block: Block, direction: Array) -> Array:
    return products(block.features.matrix, direction[None])[0]


def plane_of(dual: Dual, face: Face) -> Plane | None:
    if face.vanishing is None or face.direction is None:
        return None
    scores = in_memory(dual.rows.map(_scores, face.direction))
    survivors = in_memory(dual.rows.map(face.survivors))
    # With a free total, every point may lose its mass. The face is then the origin.
    kept = scores[survivors] if survivors.any() else np.zeros(1)
    ends = kept.min(), kept.max(), scores[~survivors].max(initial=-np.inf)
    return Plane.of(face.direction, dual.units.factor, dual.units.shift, dual.scales, ends)
