"""Decide whether a table with given sums exists, and which of its cells must be 0.

That depends on the seed only through its zeros. The tests go from the cheapest to the dearest.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Finding, Oracle
from maxent.core.fit import find_face
from maxent.core.options import MAX_ITER
from maxent.core.problem import Problem
from maxent.core.solvers.newton import State
from maxent.distributions.constraints import Constraints, Evaluated, Targets
from maxent.distributions.infeasible import infeasible
from maxent.distributions.problem import on_points
from maxent.distributions.scaling.flow import Shortfall, find_levels, has_few_zeros
from maxent.distributions.scaling.margins import Margins, onto
from maxent.distributions.scaling.proof import proves_conflict, proves_interior
from maxent.distributions.scaling.sweeps import Budget
from maxent.errors import ConvergenceError, InfeasibleError, listing
from maxent.history import record
from maxent.linalg import Array
from maxent.progress import tick

if TYPE_CHECKING:
    from maxent.distributions.scaling.objective import TableDual

# The proof finishes the fit by itself, so a rough one will do.
_TRIAL = Budget(tol=1e-7, most=1000, patience=50)
# The general test lists the cells, and factors a matrix with a row for each sum many times.
_MOST_LISTED_CELLS = 200_000
_MOST_LISTED_SUMS = 4000
# The search for a minimal conflict takes over a second past this many sums.
_MOST_SEARCHED_SUMS = 150
# A ray is tried after each of these runs of sweeps.
_DRIFTING_SWEEPS = 4, 8, 16, 32, 64
_SHOWN = 8


class TableOracle(Oracle):
    """It raises `InfeasibleError` itself, since each test names a conflict in its own way."""

    def __init__(self, problem: Problem, dual: "TableDual") -> None:
        super().__init__(problem)
        self._dual = dual
        self._margins = dual.margins
        self._is_emptied = np.zeros(dual.size, bool)
        """The sums of 0 that take cells from the seed."""

    def presolve(self, start: Array | None) -> Finding:
        margins = self._margins
        is_free = not self._dual.seed.has_zeros and (len(margins.parts) < 3 or not margins.overlaps)
        if is_free and margins.shares.all():
            return self._finding(Face())
        self._support = self._live_cells()
        if is_free or len(margins.parts) == 1:
            return self._finding(Face())
        if len(margins.parts) == 2 and not margins.overlaps:
            return self._finding(_face_by_flow(self._support, margins))
        self._trial = self._dual.on_support(self._support, _TRIAL)
        start = self._trial.start()
        return Finding(self._trial.problem(), start, patience=0)

    def certify(self, state: State) -> Finding:
        """The steps were on a seed of ones, which has no small cell to hide one that vanishes."""
        shares = self._trial.kernel.release(state.point.beta, 1.0)
        is_interior = proves_interior(shares, self._support, self._margins)
        del shares
        if is_interior:
            return self._finding(Face())
        if np.count_nonzero(self._margins.shares) > _MOST_SEARCHED_SUMS:
            self._refute(state.point.beta.copy())
        return self._finding(_face_of_list(self._support, self._margins))

    def _refute(self, beta: Array) -> None:
        """Where margins conflict, plain sweeps drift along a ray that proves it."""
        for sweeps in _DRIFTING_SWEEPS:
            before = beta.copy()
            for _ in range(sweeps):
                tick()
                beta += self._trial.kernel.sweep(beta)
            if (ray := proves_conflict(beta - before, self._support, self._margins)) is not None:
                raise _among(self._margins, ray)

    def _live_cells(self) -> Array:
        """The seed's positive cells, less those under a sum of 0."""
        margins = self._margins
        support = self._dual.seed.support()
        self._is_emptied = _has_cells(support, margins) & (margins.shares == 0)
        for shares in margins.split(margins.shares):
            if not shares.all():
                support &= shares > 0
        starved = np.flatnonzero(~_has_cells(support, margins) & (margins.shares > 0))
        if len(starved):
            name = margins[starved[0]]
            raise InfeasibleError(
                f"The sum for {name} must be {margins.targets[starved[0]]:.10g}, but each of its "
                "cells is 0 in the seed, or lies under another sum that is 0.",
                [name],
            )
        return support

    def _finding(self, face: Face) -> Finding:
        """The face with the sums of 0 added. One on the boundary gets its start once reduced."""
        if self._is_emptied.any():
            direction = np.zeros(self._dual.size) if face.direction is None else face.direction
            steepest = 1 + len(self._margins.parts) * np.abs(direction).max()
            direction = np.where(self._is_emptied, -steepest, direction)
            vanishing = (
                ~self._support if face.vanishing is None else ~self._support | face.vanishing
            )
            face = Face("boundary", vanishing, direction)
        start = self._dual.start() if face.status == "interior" else np.zeros(self._dual.size)
        return Finding(self.problem, start, face)


def _has_cells(support: Array, margins: Margins) -> Array:
    return margins.join([onto(support, shape, np.logical_or) for shape in margins.shapes])


def _face_by_flow(support: Array, margins: Margins) -> Face:
    """For two margins with no axis in common, whose sums are the rows and columns of a matrix."""
    first, second = margins.parts
    joint = onto(support, np.broadcast_shapes(*margins.shapes), np.logical_or)
    matrix = np.moveaxis(joint, first.axes + second.axes, range(len(first.axes + second.axes)))
    matrix = matrix.reshape(first.sums.size, second.sums.size)
    live = np.flatnonzero(margins.shares)
    rows, columns = np.split(live, [np.searchsorted(live, len(matrix))])
    if len(live) < len(margins):
        matrix = matrix[rows][:, columns - len(matrix)]
    shares = margins.shares[rows], margins.shares[columns]
    if has_few_zeros(matrix, *shares):
        return Face()
    found = find_levels(matrix, *shares)
    if isinstance(found, Shortfall):
        own, other = (columns, rows) if found.side else (rows, columns)
        raise _short(margins, own[found.lines], other[found.reached])
    direction = np.zeros(len(margins))
    direction[rows] = found.rows
    direction[columns] = -found.columns
    by_row, by_column = margins.split(direction)
    vanishing = support & (by_row < -by_column)
    return Face("boundary", vanishing, direction) if vanishing.any() else Face()


def _short(margins: Margins, lines: Array, reached: Array) -> InfeasibleError:
    asking = [margins[line] for line in lines]
    giving = [margins[line] for line in reached]
    return InfeasibleError(
        f"The seed's zeros rule out these margins. The cells of {listing(asking)} must add up to "
        f"{margins.targets[lines].sum():.15g}, but all lie in {listing(giving)}, which can hold "
        f"only {margins.targets[reached].sum():.15g}. Change those sums, or make more cells of "
        "the seed positive.",
        asking + giving,
    )


def _face_of_list(support: Array, margins: Margins) -> Face:
    """The general test, as for a finite support with a point for each cell."""
    count = int(support.sum())
    live = np.flatnonzero(margins.shares)
    if count > _MOST_LISTED_CELLS or len(live) > _MOST_LISTED_SUMS:
        raise ConvergenceError(
            "These margins conflict, force some cells to 0, or nearly do. The test that tells "
            f"which takes up to {_MOST_LISTED_CELLS:,} cells and {_MOST_LISTED_SUMS:,} sums, and "
            f"this table has {count:,} and {len(live):,}. Merge some levels, or drop a margin."
        )
    record("existence test on a list of the cells")
    numbers = margins.split(np.cumsum(margins.shares > 0) - 1)
    codes = np.column_stack([np.broadcast_to(own, support.shape)[support] for own in numbers])
    starts = np.arange(count + 1) * len(numbers)
    # A cell counts as the whole total, so that an error shows the sums as they were given.
    entries = np.full(codes.size, margins.total)
    indicators = sparse.csr_array((entries, codes.ravel(), starts), (count, len(live)))
    targets = Targets.exact([margins[j] for j in live], margins.targets[live])
    constraints = Constraints([Evaluated(indicators, targets)])
    problem, dual, _ = on_points(constraints, np.zeros(count))
    face = find_face(problem, None, MAX_ITER).face
    assert face is not None
    if face.status == "infeasible":
        raise _conflict(constraints, count, face)
    if face.status == "interior":
        return Face()
    assert face.direction is not None
    vanishing = np.zeros_like(support)
    vanishing[support] = ~face.survivors(dual.block)
    direction = np.zeros(len(margins))
    direction[live] = dual.units.coefficients(face.direction)[0] * margins.total
    # That ray may raise every cell alike, which a distribution would not notice.
    direction[: margins.starts[1]] -= direction @ margins.shares
    return Face("boundary", vanishing, direction)


def _conflict(constraints: Constraints, count: int, face: Face) -> InfeasibleError:
    """A minimal set of sums if there are few, and otherwise all that the dual's ray rests on."""
    assert face.direction is not None
    names = constraints.targets.names
    if len(names) <= _MOST_SEARCHED_SUMS:
        error = infeasible(constraints, np.zeros(count), face.direction)
        return InfeasibleError(error.cause, error.constraints)
    return _among(names, face.direction)


def _among(names: Sequence[str], ray: Array) -> InfeasibleError:
    weights = np.abs(ray)
    named = [
        names[j] for j in np.argsort(-weights, kind="stable")[: np.count_nonzero(ray)].tolist()
    ]
    return InfeasibleError(
        "The margins agree on their totals, but no table that has the seed's zeros and no negative "
        f"cell has them all. The conflict is among these sums: {'; '.join(named[:_SHOWN])}"
        + (f" and {len(named) - _SHOWN:,} more." if len(named) > _SHOWN else "."),
        named,
    )
