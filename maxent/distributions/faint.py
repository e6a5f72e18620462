"""Meet tables that have cells far smaller than the rounding of their largest.

A cell of 1e-30 is as near to a face as rounding can tell, so the existence test cannot judge it,
and Newton's method would shrink it only by a factor e a step. Proportional fitting sets such a
cell at once, to all its digits. So the two take turns: a sweep scales the prior to the tables,
and a fit moves on from there with a slight ridge on the cells, which needs no existence test.
The ridge is centred afresh in each round (the proximal point method), so it leaves no bias.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from maxent.distributions.answer import Fit
from maxent.distributions.constraints import Constraints, Evaluated
from maxent.distributions.overreach import fit_with_far_targets
from maxent.distributions.support import DiscreteSupport
from maxent.errors import ConvergenceError, InfeasibleError
from maxent.linalg import Array

# Below this a cell is too near the default `tol` for its residual to show that it is there.
_FAINT = 1e-7
# The ridge is its square: far above the rounding of a mean, and far below a cell that is not faint.
_SIGMA = 1e-5
_ROUNDS = 8
_SWEEPS = 10
# The relative error at which a sweep leaves a table alone.
_MATCHED = 1e-10
# A round that moves β by less has converged. Towards a face, β moves by about 1 / rounds.
_SETTLED = 1e-4


@dataclass(frozen=True)
class _Table:
    """A constraint that fixes the probabilities of disjoint events."""

    part: int
    indicators: Any
    shares: Array
    coordinates: Array

    @property
    def is_faint(self) -> bool:
        return _has_faint(self.shares)


def _has_faint(shares: Array) -> bool:
    return bool(np.count_nonzero((shares > 0) & (shares < _FAINT)))


def _indicators(part: Evaluated) -> Any:
    """The values as a sparse array, if they are those of a table with exact targets."""
    targets = part.targets
    is_held = isinstance(part.values, np.ndarray) or sparse.issparse(part.values)
    if part.event is not None or not is_held:
        return None
    if targets.sigma.any() or (targets.lower < targets.upper).any():
        return None
    entries = part.values.data if sparse.issparse(part.values) else part.values
    if not ((entries == 0) | (entries == 1)).all():
        return None
    indicators = sparse.csr_array(part.values, dtype=float)
    return indicators if indicators.sum(axis=1).max() <= 1 else None


def _tables(constraints: Constraints) -> list[_Table]:
    tables = []
    for number, part in enumerate(constraints.parts):
        if (indicators := _indicators(part)) is not None:
            coordinates = constraints.coordinate(constraints.moments[number])
            tables.append(_Table(number, indicators, part.targets.lower, coordinates))
    return tables


def fit_with_faint_cells(
    support: DiscreteSupport,
    constraints: Constraints,
    log_prior: Array,
    tol: float,
    start: Array | None,
    explains: bool,
) -> Fit:
    """The ordinary fit, unless a table has faint cells."""
    ordinary = partial(fit_with_far_targets, support, constraints, log_prior, start, explains)
    tables = _tables(constraints) if _has_faint(constraints.targets.lower) else []
    if not any(table.is_faint for table in tables):
        return ordinary()
    try:
        fit, is_settled = _alternate(constraints, tables, log_prior, support)
    except (ConvergenceError, InfeasibleError):
        return ordinary()
    cells = np.concatenate([table.coordinates for table in tables])
    repeated = constraints.owner[cells[support.repeats(cells)]]
    named = {*fit.report.redundant, *(fit.report.names[moment] for moment in repeated)}
    redundant = [name for name in fit.report.names if name in named]
    fit = replace(fit, report=replace(fit.report, redundant=redundant))
    is_met = all(_is_met(table, constraints, fit, tol) for table in tables)
    if is_met and is_settled:
        return fit
    # The other cells lie on a face or beyond one, and only the existence test can name it.
    try:
        return ordinary()
    except (ConvergenceError, InfeasibleError):
        if not is_met:
            raise
    return fit


def _is_met(table: _Table, constraints: Constraints, fit: Fit, tol: float) -> bool:
    frequency = np.maximum(table.indicators.sum(axis=0), 1) / (table.indicators.shape[0] + 1)
    deviation = np.sqrt(frequency * (1 - frequency))
    residuals = fit.report.residuals[constraints.owner[table.coordinates]]
    return bool((np.abs(residuals) <= tol * deviation).all())


def _alternate(
    constraints: Constraints, tables: list[_Table], log_prior: Array, support: DiscreteSupport
) -> tuple[Fit, bool]:
    """The last round's fit, and whether β had stopped moving."""
    noisy = _with_noise(constraints, tables)
    cells = np.concatenate([table.coordinates[table.shares > 0] for table in tables])
    centre = np.zeros(len(constraints.owner))
    logs = log_prior
    iterations = 0
    for _ in range(_ROUNDS):
        centre += _sweep(tables, logs, support, len(centre))
        tilts = (support.spread(t.indicators @ centre[t.coordinates], t.part) for t in tables)
        fit = fit_with_far_targets(support, noisy, sum(tilts, log_prior), None, explains=False)
        iterations += fit.report.iterations
        whole = _restored(fit, constraints, centre, cells, iterations)
        moved = fit.exponent.beta[cells]
        if np.abs(moved).max() < _SETTLED:
            return whole, True
        centre[cells] += moved
        logs = fit.log_probabilities
    return whole, False


def _with_noise(constraints: Constraints, tables: list[_Table]) -> Constraints:
    """Cells of 0 stay exact, so that they come out exactly empty."""
    parts = list(constraints.parts)
    for table in tables:
        part = parts[table.part]
        targets = replace(part.targets, sigma=_SIGMA * (table.shares > 0))
        parts[table.part] = replace(part, targets=targets)
    return Constraints(parts)


def _sweep(tables: list[_Table], logs: Array, support: DiscreteSupport, size: int) -> Array:
    """The change in β by which proportional fitting meets the faint tables."""
    change = np.zeros(size)
    faint = [table for table in tables if table.is_faint]
    for _ in range(_SWEEPS):
        is_matched = True
        for table in faint:
            masses = support.masses(logs, table.part) @ table.indicators
            live = (masses > 0) & (table.shares > 0)
            step = np.zeros(len(masses))
            step[live] = np.log(table.shares[live]) - np.log(masses[live])
            if np.abs(step).max() > _MATCHED:
                is_matched = False
                change[table.coordinates] += step
                logs = logs + support.spread(table.indicators @ step, table.part)
        if is_matched:
            break
    return change


def _restored(
    fit: Fit, constraints: Constraints, centre: Array, cells: Array, iterations: int
) -> Fit:
    """The fit as one of the exact targets, from the prior as it was given."""
    report = fit.report
    targets = constraints.targets
    moments = constraints.owner[cells]
    residuals = report.residuals.copy()
    residuals[moments] = report.achieved[moments] - targets.lower[moments]
    beta = report.beta + constraints.by_moment(centre)
    report = replace(
        report,
        beta=beta,
        residuals=residuals,
        iterations=iterations,
        duality_gap=abs(float(beta @ residuals)),
        columns=targets.columns(beta, report.direction),
        chi2=targets.noise.chi2(beta),
        notes=(*report.notes, f"Proportional fitting set the cells below {_FAINT:g}."),
    )
    constant = fit.exponent.constant + centre @ fit.exponent.shift
    exponent = replace(fit.exponent, beta=fit.exponent.beta + centre, constant=constant)
    return replace(fit, exponent=exponent, report=report)
