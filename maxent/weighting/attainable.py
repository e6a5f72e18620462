"""Decide by a linear programme whether weights within bounds can meet the targets."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from maxent.core.existence.conflict import Conflict, minimal_set
from maxent.distributions.constraints import Constraints
from maxent.distributions.infeasible import spell_target
from maxent.distributions.problem import on_points
from maxent.errors import InfeasibleError
from maxent.linalg import Array, Matrix, is_lazy, lookup, products, row_blocks, summed, total
from maxent.linalg.programme import linear_programme
from maxent.weighting.inputs import Bounds

# A total miss below this many standard deviations is within the programme's own tolerance.
_NEGLIGIBLE = 1e-9
# Up to this many rows, each is a variable from the start.
_FEW_ROWS = 1000


class Nearest(NamedTuple):
    """The weights that miss some targets by the fewest standard deviations in all."""

    miss: float
    shares: Array
    blame: Array
    """By coordinate: 0 where the target plays no part, and more for one that is itself missed."""


class Shortfall(NamedTuple):
    members: list[int]
    """A minimal set of moments that cannot all be met."""
    nearest: Array
    """The shares that come nearest to meeting all the targets."""


@summed()
def _group_sums(matrix: Matrix, shares: Array, groups: Array, count: int) -> sparse.csr_array:
    def sums(cut: slice) -> sparse.csr_array:
        members = shares[cut], groups[cut], np.arange(cut.stop - cut.start + 1)
        mixing = sparse.csc_array(members, (count, cut.stop - cut.start))
        return sparse.csr_array(mixing @ matrix.take(cut).load().stored())

    return total(sums, row_blocks(matrix))


class Programme:
    """Minimise the total miss over weights within the bounds.

    A variable for each row would take minutes on large data. So rows start in groups that share a
    multiple, and a group is split when the programme's prices would move its rows opposite ways.
    Once none would, the answer is that of the whole programme.
    """

    def __init__(self, constraints: Constraints, base: Array, bounds: Bounds) -> None:
        points = on_points(constraints, np.log(base))
        self._constraints, self._bounds, self._whole = constraints, bounds, base
        self._rows = np.flatnonzero(base)
        self._base = base[self._rows]
        self._dual = points.dual
        self._matrix = points.matrix
        self._penalty = points.problem.penalty
        self._is_hard = self._penalty.movable & (self._penalty.ridge == 0)

    def _group_means(self, groups: Array, masses: Array, coordinates: Array) -> sparse.csr_array:
        """(coordinates, groups), in standard deviations."""
        shares = self._base / lookup(masses, groups)
        means = _group_sums(self._matrix, shares, groups, len(masses))[:, coordinates]
        return sparse.csr_array((means / self._dual.scales.spread[coordinates]).T)

    def _solve(self, groups: Array, coordinates: Array) -> tuple[Nearest, Array]:
        """The answer on these groups, and what a unit of weight on each row would gain."""
        masses, spread = np.bincount(groups, self._base), self._dual.scales.spread[coordinates]
        count, size, unit = len(masses), len(coordinates), sparse.eye_array(len(coordinates))
        # The variables: each group's share, each moment's place in its band, and its two misses.
        means = self._group_means(groups, masses, coordinates)
        system = sparse.block_array(
            [[means, -unit, -unit, unit], [np.ones((1, count)), *[None] * 3]]
        )
        band = -self._penalty.rise[coordinates] / spread, self._penalty.fall[coordinates] / spread
        limits = [
            np.concatenate([masses * bound, side, np.full(2 * size, miss)])
            for bound, side, miss in zip(self._bounds, band, (0, np.inf), strict=True)
        ]
        result = linear_programme(
            np.repeat([0.0, 1.0], [count + size, 2 * size]),
            "whether the bounds can be met",
            "Widen them.",
            A_eq=system,
            b_eq=np.append(self._dual.target[coordinates] / spread, 1),
            bounds=np.column_stack(limits),
        )
        prices, direction = result.eqlin.marginals, np.zeros(self._dual.size)
        direction[coordinates], blame = prices[:-1] / spread, np.zeros(self._dual.size)
        misses = result.x[count + size :].reshape(2, size).sum(axis=0)
        blame[coordinates] = misses + _NEGLIGIBLE * np.abs(prices[:-1])
        shares = self._base * lookup(result.x[:count] / masses, groups)
        gains = products(self._matrix, direction[None])[0] + prices[-1]
        return Nearest(result.fun, shares, blame), gains

    def _nearest(self, moments: Array | list[int], decide_only: bool = False) -> Nearest | None:
        """The best that can be done for these moments, or None if they can be met."""
        coordinates = np.flatnonzero(np.isin(self._constraints.owner, moments) & self._is_hard)
        if not len(coordinates):
            return None
        rows, (low, high) = len(self._base), self._bounds
        is_few = rows <= _FEW_ROWS and not is_lazy(self._base)
        groups = np.arange(rows) if is_few else np.zeros_like(self._base, np.intp)
        while True:
            found, gains = self._solve(groups, coordinates)
            if found.miss <= _NEGLIGIBLE:
                return None
            best = np.where(gains > 0, np.minimum(high * self._base, 1), low * self._base)
            # By duality, no weights at all do better than this much.
            room = gains @ (best - found.shares)
            halves = 2 * groups + (gains > 0)
            occurs = np.bincount(halves) > 0
            is_settled = room <= (0.5 if decide_only else 1e-6) * (found.miss - _NEGLIGIBLE)
            if is_settled or occurs.sum() == groups.max() + 1:
                return found
            groups = lookup(np.cumsum(occurs) - 1, halves)

    def conflict(self) -> Shortfall | None:
        """Why the targets cannot be met within the bounds, or None if they can."""
        if (found := self._nearest(self._constraints.owner)) is None:
            return None
        blame = self._constraints.by_moment(found.blame)
        suspects = np.argsort(-blame, kind="stable").tolist()
        members = (
            minimal_set(suspects, lambda some: self._nearest(some, True) is not None) or suspects
        )
        shares = np.zeros_like(self._whole)
        shares[self._rows] = found.shares
        return Shortfall(sorted(members), shares)

    def error(self, shortfall: Shortfall, closest: Array, reach: Bounds) -> InfeasibleError:
        """`reach` is the range of the multiples that meet the targets without bounds."""
        targets, (low, high) = self._constraints.targets, self._bounds
        wanted = [spell_target(targets, moment) for moment in shortfall.members]
        remark = (
            f" The cause is the bounds of {low:g} to {high:g} times the base weights; without "
            f"them, the weights run from {reach.low:.4g} to {reach.high:.4g} times."
        )
        conflict = Conflict(shortfall.members, None)
        return conflict.error(targets.names, wanted, closest, None, "wider bounds", remark)
