"""Decide by a linear programme whether weights within bounds can meet the targets."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from maxent.core.block import Block
from maxent.core.existence.conflict import Conflict, minimal_set
from maxent.data.levels import encode
from maxent.distributions.constraints import Constraints
from maxent.distributions.infeasible import spell_target
from maxent.distributions.problem import on_points
from maxent.errors import InfeasibleError
from maxent.linalg import (
    Array,
    Codes,
    InMemory,
    Rows,
    column_sums,
    group_sums,
    in_memory,
    placed,
    products,
    row_blocks,
    taken,
    total,
)
from maxent.linalg.programme import linear_programme
from maxent.progress import tick
from maxent.weighting.inputs import Bounds

# A total miss below this many standard deviations is within the programme's own tolerance.
_NEGLIGIBLE = 1e-9
# Up to this many rows, each is a variable from the start.
_FEW_ROWS = 1000
# Past this many sums of a group and a feature, most are 0.
_MOST_DENSE_SUMS = 1 << 20
# Past this many groups times targets, a smoothed dual says which rows are in doubt.
_LARGE_PROGRAMME = 150_000
# The widths of its ramps, its passes for each, its cap on the upper bound, and how many rows are
# then kept apart for each target.
_RAMPS = 1.0, 0.1, 0.01
_SMOOTHED_PASSES = 100
_HIGHEST_SMOOTHED = 20.0
_DOUBTFUL_ROWS = 12
# A proof's groups start the next search if there are no more than this.
_MOST_REUSED = 4000
# Splitting stops once it could gain only this share of the miss: enough to show that there is one,
# and enough to report the closest targets.
_DECISIVE_GAP = 0.5
_CLOSEST_GAP = 1e-6


class Nearest(NamedTuple):
    """The weights that miss some targets by the fewest standard deviations in all."""

    miss: float
    shares: Rows[Array]
    blame: Array
    """By coordinate: 0 where the target plays no part, and more for one that is itself missed."""


class _Proof(NamedTuple):
    """That some targets conflict."""

    coordinates: Array
    """Those that it rests on."""
    groups: Rows[Array]
    group_count: int


class Shortfall(NamedTuple):
    members: list[int]
    """A minimal set of moments that cannot all be met."""
    nearest: Rows[Array]
    """The shares that come nearest to meeting all the targets."""


def _group_sums(
    block: Block, base: Array, groups: Array, count: int, is_wanted: Array
) -> sparse.csr_array:
    matrix = block.features.matrix

    def dense(cut: slice) -> Array:
        return group_sums(matrix.take(cut).load(), Codes(groups[cut], count), base[cut], is_wanted)

    def thin(cut: slice) -> sparse.csr_array:
        members = Codes(groups[cut], count, 0, base[cut]).stored().T
        return sparse.csr_array(members @ matrix.take(cut).load().stored())[:, is_wanted]

    if count * len(is_wanted) > _MOST_DENSE_SUMS:
        return total(thin, row_blocks(matrix))
    return sparse.csr_array(total(dense, row_blocks(matrix, sums=count)))


def _slacks(size: int) -> sparse.csc_array:
    entries = (
        np.repeat([-1.0, -1.0, 1.0], size),
        np.tile(np.arange(size), 3),
        np.arange(3 * size + 1),
    )
    return sparse.csc_array(entries, (size + 1, 3 * size))


def _scaled(base: Array, groups: Array, multiples: Array) -> Array:
    return base * multiples[groups]


def _gains(block: Block, direction: Array, constant: float) -> Array:
    return products(block.features.matrix, direction[None])[0] + constant


def _room(base: Array, shares: Array, gains: Array, bounds: Bounds) -> float:
    """By duality, no weights at all do better than this much."""
    best = np.where(gains > 0, np.minimum(bounds.high * base, 1), bounds.low * base)
    return gains @ (best - shares)


def _halves(groups: Array, gains: Array) -> Array:
    return 2 * groups + (gains > 0)


def _renumbered(groups: Array, numbers: Array) -> Array:
    return numbers[groups]


class Programme:
    """Minimise the total miss over weights within the bounds.

    A variable for each row would take minutes on large data. So rows start in groups that share a
    multiple, and a group is split when the programme's prices would move its rows opposite ways.
    Once none would, the answer is that of the whole programme. With many targets the groups double
    for long, so they are drawn afresh from a rough answer.
    """

    def __init__(self, constraints: Constraints, base: Rows[Array], bounds: Bounds) -> None:
        points = on_points(constraints, base.map(np.log))
        self._constraints = constraints
        self._bounds = bounds
        self._whole = base
        self._rows = points.rows
        self._base = taken(points.rows, base)
        self._dual = points.dual
        self._penalty = points.problem.penalty
        self._is_hard = self._penalty.movable & (self._penalty.ridge == 0)
        self._proof: _Proof | None = None

    def _solve(
        self, groups: Rows[Array], count: int, coordinates: Array
    ) -> tuple[Nearest, Rows[Array]]:
        """The answer on these groups, and what a unit of weight on each row would gain."""
        masses = groups.reduce(np.bincount, self._base, count)
        spread = self._dual.scales.spread[coordinates]
        size = len(coordinates)
        is_wanted = np.isin(np.arange(self._dual.size), coordinates)
        sums = self._dual.rows.reduce(_group_sums, self._base, groups, count, is_wanted)
        # The variables: each group's share, each moment's place in its band, and its two misses.
        means = sparse.hstack([sums / spread / masses[:, None], np.ones((count, 1))], "csr")
        system = sparse.hstack([means.T, _slacks(size)], "csc")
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
        prices = result.eqlin.marginals
        direction = np.zeros(self._dual.size)
        direction[coordinates] = prices[:-1] / spread
        blame = np.zeros(self._dual.size)
        misses = result.x[count + size :].reshape(2, size).sum(axis=0)
        blame[coordinates] = misses + _NEGLIGIBLE * np.abs(prices[:-1])
        shares = self._base.map(_scaled, groups, result.x[:count] / masses)
        gains = self._dual.rows.map(_gains, direction, prices[-1])
        return Nearest(result.fun, shares, blame), gains

    def _conflicts(self, moments: list[int]) -> bool:
        """The latest proof may hold for these too. If not, its groups are nearly those needed."""
        proof = self._proof
        if proof is not None and np.isin(self._constraints.owner[proof.coordinates], moments).all():
            return True
        return self._nearest(moments, decide_only=True) is not None

    def _first_groups(self) -> tuple[Rows[Array], int]:
        if self._base.local is not None and len(self._base) <= _FEW_ROWS:
            return InMemory(np.arange(len(self._base))), len(self._base)
        if self._proof is not None and self._proof.group_count <= _MOST_REUSED:
            return self._proof.groups, self._proof.group_count
        return self._base.map(np.zeros_like, np.intp), 1

    def _smoothed_gains(self, coordinates: Array) -> Array:
        """Each row's gain, from the programme's dual with the step between the bounds as a ramp."""
        from scipy.optimize import minimize

        base = in_memory(self._base)
        matrix = self._dual.block.features.matrix
        spread = self._dual.scales.spread[coordinates]
        target = self._dual.target[coordinates] / spread
        centre = column_sums(matrix, base)[coordinates] / spread
        bands = np.concatenate([self._penalty.rise[coordinates], self._penalty.fall[coordinates]])
        bands /= np.tile(spread, 2)
        is_priced = np.isfinite(bands)
        bands[~is_priced] = 0
        low, high = self._bounds.low, min(self._bounds.high, _HIGHEST_SMOOTHED)
        size = len(coordinates)

        def gains(x: Array) -> Array:
            prices = x[:size] - x[size:-1]
            direction = np.bincount(coordinates, prices / spread, self._dual.size)
            return _gains(self._dual.block, direction, x[-1] - prices @ centre)

        def negative_dual(x: Array, width: float) -> tuple[float, Array]:
            tick()
            ramp = np.clip(gains(x) / width, -0.5, 0.5)
            shares = base * ((low + high) / 2 + (high - low) * ramp)
            excess = shares.sum() - 1
            misses = column_sums(matrix, shares)[coordinates] / spread - target - excess * centre
            slopes = np.append(np.concatenate([misses, -misses]) + bands, excess)
            return slopes @ x - (high - low) * width / 2 * (base @ ramp**2), slopes

        x = np.zeros(2 * size + 1)
        limits = [*((0, float(own)) for own in is_priced), (None, None)]
        options = {"maxfun": _SMOOTHED_PASSES, "ftol": 0, "gtol": 0, "maxcor": 20}
        for width in _RAMPS:
            x = minimize(
                negative_dual, x, (width,), "L-BFGS-B", True, bounds=limits, options=options
            ).x
        return gains(x)

    def _around_the_edge(self, coordinates: Array) -> tuple[Rows[Array], int]:
        """A group for the rows near each bound, and one for each of the rows most in doubt."""
        gains = self._smoothed_gains(coordinates)
        groups = (gains > 0).astype(np.intp)
        doubtful = np.argsort(np.abs(gains))[: _DOUBTFUL_ROWS * len(coordinates)]
        groups[doubtful] = 2 + np.arange(len(doubtful))
        groups, distinct = encode(groups, "")
        return InMemory(groups), len(distinct)

    def _nearest(self, moments: Array | list[int], decide_only: bool = False) -> Nearest | None:
        """The best that can be done for these moments, or None if they can be met."""
        coordinates = np.flatnonzero(np.isin(self._constraints.owner, moments) & self._is_hard)
        if not len(coordinates):
            return None
        groups, count = self._first_groups()
        may_regroup = self._base.local is not None
        allowed = _DECISIVE_GAP if decide_only else _CLOSEST_GAP
        while True:
            found, gains = self._solve(groups, count, coordinates)
            if found.miss <= _NEGLIGIBLE:
                return None
            room = self._base.reduce(_room, found.shares, gains, self._bounds)
            halves = groups.map(_halves, gains)
            occurs = halves.reduce(np.bincount, None, 2 * count) > 0
            is_settled = room <= allowed * (found.miss - _NEGLIGIBLE)
            if is_settled or occurs.sum() == count:
                if decide_only:
                    self._proof = _Proof(np.flatnonzero(found.blame), groups, count)
                return found
            groups = halves.map(_renumbered, np.cumsum(occurs) - 1)
            count = int(occurs.sum())
            if may_regroup and count * len(coordinates) > _LARGE_PROGRAMME:
                may_regroup = False
                groups, count = self._around_the_edge(coordinates)

    def conflict(self) -> Shortfall | None:
        """Why the targets cannot be met within the bounds, or None if they can."""
        if (found := self._nearest(self._constraints.owner)) is None:
            return None
        blame = self._constraints.by_moment(found.blame)
        suspects = np.argsort(-blame, kind="stable").tolist()
        members = minimal_set(suspects, self._conflicts) or suspects
        shares = self._whole.map(placed, self._rows, found.shares)
        return Shortfall(sorted(members), shares)

    def error(self, shortfall: Shortfall, closest: Array, reach: Bounds) -> InfeasibleError:
        """`reach` is the range of the multiples that meet the targets without bounds."""
        targets = self._constraints.targets
        low, high = self._bounds
        wanted = [spell_target(targets, moment) for moment in shortfall.members]
        remark = (
            f" The cause is the bounds of {low:g} to {high:g} times the base weights; without "
            f"them, the weights run from {reach.low:.4g} to {reach.high:.4g} times."
        )
        conflict = Conflict(shortfall.members, None)
        return conflict.error(targets.names, wanted, closest, None, "wider bounds", remark)
