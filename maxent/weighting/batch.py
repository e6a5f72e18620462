"""Rake many areas at once. They share the table of cells, and each has its own prior on it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from maxent.core.options import Options
from maxent.core.solvers.batched import Batch, solve_batch
from maxent.data.levels import encode
from maxent.data.parts import pair_codes
from maxent.distributions.constraints import Constraints, Evaluated, Targets
from maxent.distributions.problem import on_points
from maxent.distributions.rounding import ROUNDING
from maxent.linalg import Array, in_memory
from maxent.weighting.area_targets import AreaAims, split
from maxent.weighting.calibration import LEAST_TOL
from maxent.weighting.inputs import Bounds
from maxent.weighting.margins import crossed
from maxent.weighting.raked import Sample

# Setting up a batch costs about as much as this many ordinary fits.
_FEWEST_AREAS = 3
# A batch holds a few arrays with an entry for each area and cell.
_MOST_ENTRIES = 1 << 21
# Past this many products in an area's dense Hessian, the ordinary fit on its own rows is quicker.
_MOST_PRODUCTS = 30_000_000
# The batch measures residuals over the cells. A rare level's deviation over rows is smaller.
_TIGHTENING = 0.01


class AreaBatches:
    """The areas' margins as arrays, with the levels of all the margins side by side."""

    def __init__(self, sample: Sample, aims: AreaAims) -> None:
        self._areas = aims.areas
        self._base = in_memory(sample.ones if sample.base is None else sample.base)
        widths = [len(table.layout.levels) for table in aims.tables]
        self._margin = np.repeat(np.arange(len(widths)), widths)
        self._levels = []
        """For each margin, the position of each row's level."""
        self._cell = np.zeros(sample.size, np.intp)
        for table, end, width in zip(aims.tables, np.cumsum(widths), widths, strict=True):
            codes, levels = crossed(table.layout, sample.labels)
            own = table.layout.positions(levels)[in_memory(codes)]
            self._cell = encode(pair_codes(self._cell, own, width), "")[0]
            self._levels.append(own + end - width)
        self._sums = np.column_stack([np.nansum(table.amounts, axis=1) for table in aims.tables])
        self._shares = np.hstack([table.amounts for table in aims.tables])
        self._shares /= self._sums[:, self._margin]
        self._totals = self._sums[:, 0] if aims.total is None else aims.total

    def _tally(self, weights: Array | None) -> Array:
        """The sum of the rows' weights, by area and level."""
        shape = self._shares.shape
        pairs = (pair_codes(self._areas.codes, own, shape[1]) for own in self._levels)
        sums = [np.bincount(own, weights, self._shares.size) for own in pairs]
        return np.sum(sums, axis=0).reshape(shape)

    def _groups(self) -> Iterator[Array]:
        """Areas that have the same levels, with a positive target for just those."""
        is_wanted = self._shares > 0
        is_plain = (is_wanted == (self._tally(self._base) > 0)).all(axis=1)
        is_plain &= ~(np.isnan(self._shares) & (self._tally(None) > 0)).any(axis=1)
        is_plain &= self._sums.max(axis=1) <= (1 + ROUNDING) * self._sums.min(axis=1)
        is_plain &= (self._totals > 0) & (self._totals < np.inf)
        plain = np.flatnonzero(is_plain)
        patterns = np.unique(is_wanted[plain], axis=0, return_inverse=True)[1].ravel()
        step = max(_MOST_ENTRIES // (self._cell.max() + 1), 1)
        for members in split(patterns):
            for start in range(0, len(members), step):
                yield plain[members[start : start + step]]

    def solve(self, bounds: Bounds | None, options: Options) -> tuple[Array, Array]:
        """Each row's weight, and the areas in which those are the answer."""
        weights = np.zeros(len(self._base))
        is_solved = np.zeros(len(self._totals), bool)
        for group in self._groups():
            if len(group) >= _FEWEST_AREAS:
                is_solved[group] = self._solve_group(group, bounds, options, weights)
        return weights, is_solved & self._is_met(weights, options.tol)

    def _is_met(self, weights: Array, tol: float) -> Array:
        """The final check, on the weights themselves and in deviations over each area's rows."""
        counts = self._tally((self._base > 0) * 1.0)
        plain = counts / counts[:, self._margin == 0].sum(axis=1, keepdims=True)
        misses = self._tally(weights) / self._totals[:, None] - np.nan_to_num(self._shares)
        allowed = np.maximum(tol * np.sqrt(plain * (1 - plain)), LEAST_TOL)
        return np.asarray((np.abs(misses) <= allowed).all(axis=1))

    def _free_levels(self, area: int) -> Array:
        """Those with a positive target, but for each margin's last, which the others imply."""
        wanted = np.flatnonzero(self._shares[area] > 0)
        return wanted[:-1][np.diff(self._margin[wanted]) == 0]

    def _solve_group(
        self, group: Array, bounds: Bounds | None, options: Options, weights: Array
    ) -> Array:
        """Fill in these areas' weights, and return which are interior and within the bounds."""
        rows = np.concatenate([self._areas.rows[area] for area in group])
        rows = rows[self._base[rows] > 0]
        area = np.searchsorted(group, self._areas.codes[rows])
        _, first, cell = np.unique(self._cell[rows], return_index=True, return_inverse=True)
        free = self._free_levels(group[0])
        if not 0 < len(first) * len(free) ** 2 <= _MOST_PRODUCTS:
            return np.zeros(len(group), bool)
        levels = np.column_stack([own[rows[first]] for own in self._levels])
        features = (levels[:, self._margin[free]] == free).astype(float)
        shape = len(group), len(first)
        entry = pair_codes(area, cell, len(first))
        masses = np.bincount(entry, self._base[rows], shape[0] * shape[1]).reshape(shape)

        batch = _solve(features, self._shares[np.ix_(group, free)], np.log(masses), options)
        per_base = batch.probabilities[area, cell] / masses[area, cell]
        weights[rows] = self._base[rows] * per_base * self._totals[group][area]
        if bounds is not None:
            ratios = per_base * masses.sum(axis=1)[area]
            batch.is_certified[area[(ratios < bounds.low) | (ratios > bounds.high)]] = False
        return batch.is_certified


def _solve(features: Array, targets: Array, log_prior: Array, options: Options) -> Batch:
    names = [f"level {j}" for j in range(features.shape[1])]
    constraints = Constraints([Evaluated(features, Targets.exact(names, features.mean(axis=0)))])
    even = on_points(constraints, np.zeros(len(features)))
    problem = replace(even.problem, tol=max(options.tol * _TIGHTENING, LEAST_TOL))
    scaled = even.dual.units.scaled
    return solve_batch(problem, scaled(features), scaled(targets), log_prior, options.max_iter)
