"""Rake many areas at once, and regress outcomes on their constraints."""

from typing import NamedTuple

import numpy as np

from maxent.core.options import Options
from maxent.core.solvers.batched import solve_stack
from maxent.core.solvers.stacked import whiten
from maxent.data.parts import pair_codes
from maxent.distributions.rounding import ROUNDING
from maxent.linalg import EPS, Array, collect, in_memory
from maxent.weighting.area_targets import AreaAims, runs, split
from maxent.weighting.calibration import LEAST_TOL
from maxent.weighting.inputs import Bounds
from maxent.weighting.margins import crossed
from maxent.weighting.raked import Sample
from maxent.weighting.units import Units
from maxent.weighting.variance import influences

# The batch measures residuals over the units. A rare level's deviation over rows is smaller.
_TIGHTENING = 0.01
# Totals this close, relatively, get no note in a report.
_SAME_TOTAL = 1e-9


class Influences(NamedTuple):
    """What `Influence` holds, for some of the sums that were asked for."""

    sums: Array
    positions: Array
    terms: Array
    df: Array
    is_exact: Array


class AreaBatch:
    """The areas' problems as arrays. Their totals must be known."""

    def __init__(self, sample: Sample, aims: AreaAims) -> None:
        self._area = aims.areas.codes.astype(np.intp)
        self._count = len(aims.areas.labels)
        self._base = in_memory(sample.ones if sample.base is None else sample.base)
        self._is_by_household = sample.households is not None
        sums = [np.nansum(table.amounts, axis=1) for table in aims.tables]
        self._totals = sums[0] if aims.total is None else aims.total
        self._gaps = np.ptp(sums, axis=0) / np.min(sums, axis=0) if sums else np.zeros(self._count)
        """How far apart the margins' totals are, as a share."""
        self._margins = []
        """The position of each row's level, and the areas' shares, with NaN for none."""
        for table, total in zip(aims.tables, sums, strict=True):
            codes, levels = crossed(table.layout, sample.labels)
            own = table.layout.positions(levels)[in_memory(codes)]
            self._margins.append((own, table.amounts / total[:, None]))
        means = list(aims.means.items())
        means += [(column, total / self._totals) for column, total in aims.totals.items()]
        self._means = [self._centred(in_memory(sample.numbers[c]), mean) for c, mean in means]
        """Each column and its targets, less a value of each area's own."""
        self._units = Units(
            aims.areas.codes,
            [(levels, shares.shape[1]) for levels, shares in self._margins],
            [values for values, _ in self._means],
            None if sample.households is None else sample.households.of_row,
        )

    def _centred(self, values: Array, means: Array) -> tuple[Array, Array]:
        origin = self._by_area(values * (self._base > 0)) / self._by_area(self._base > 0)
        return values - origin[self._area], means - origin

    def _by_area(self, values: Array) -> Array:
        return np.bincount(self._area, values, self._count)

    def _targets(self) -> Array:
        columns = [np.nan_to_num(shares[:, :-1]) for _, shares in self._margins]
        return np.column_stack([np.ones(self._count), *columns, *(m for _, m in self._means)])

    def solve(self, bounds: Bounds | None, options: Options) -> tuple[Array, Array]:
        """Each row's weight, and the areas in which those are the answer."""
        units = self._units
        least = np.ones(len(self._area))
        for levels, shares in self._margins:
            np.minimum(least, shares[self._area, levels], out=least)
        targets = self._targets()
        is_sound = (self._gaps <= ROUNDING) & (self._totals > 0) & (self._totals < np.inf)
        is_sound &= np.isfinite(targets).all(axis=1) & (self._by_area(np.isnan(least)) == 0)
        masses = np.bincount(units.of_row, self._base)
        # A target of 0 leaves its units no weight, whatever the others are.
        is_removed = (np.bincount(units.of_row, least == 0) > 0) & (masses > 0)
        is_live = (masses > 0) & ~is_removed
        units.keep(is_live, self._count)

        self._shares = np.zeros(units.count)
        """Each unit's, of its area's weight."""
        self._ranks = np.zeros(self._count, np.intp)
        self._is_solved = np.zeros(self._count, bool)
        collect(
            lambda areas: self._solve(areas, targets[areas], masses, options),
            units.stacks(np.flatnonzero(is_sound)),
        )
        per_base = np.where(is_live, self._shares / masses, 0)
        shares = self._base * per_base[units.of_row]
        self._draw_shares = self._shares if self._is_by_household else shares
        self._is_solved &= self._is_met(shares, options.tol)
        if bounds is not None:
            ratios = per_base * self._by_area(self._base)[units.area]
            is_outside = (masses > 0) & ((ratios <= bounds.low) | (ratios >= bounds.high))
            self._is_solved[units.area[is_outside & (is_live | (bounds.low > 0))]] = False
        self.is_plain = self._is_solved & (self._gaps <= _SAME_TOTAL)
        """The areas whose reports would have no boundary and no note."""
        self.is_plain[units.area[is_removed]] = False
        return shares * self._totals[self._area], self._is_solved

    def _solve(self, areas: Array, targets: Array, masses: Array, options: Options) -> None:
        units, copies, features = self._units.stack(areas)
        even = whiten(features, np.full(units.shape, 1 / units.shape[1]))
        tol = max(options.tol * _TIGHTENING, LEAST_TOL)
        logs = np.log(masses[units] / copies)
        shares, is_certified = solve_stack(features, even, targets, logs, tol, options.max_iter)
        self._shares[units] = shares * copies
        self._ranks[areas] = np.count_nonzero(~even.is_idle, axis=1)
        # Levels repeat each other exactly or not at all. Numbers may differ in their last digits.
        is_doubtful = even.is_idle[:, self._units.width - len(self._means) :].any(axis=1)
        self._is_solved[areas] = is_certified & ~is_doubtful

    def _is_met(self, shares: Array, tol: float) -> Array:
        """The final check, on the weights themselves and in deviations over each area's rows."""
        even = (self._base > 0) / self._by_area(self._base > 0)[self._area]
        is_met = np.ones(self._count, bool)
        for levels, wanted in self._margins:
            cell = pair_codes(self._area, levels, wanted.shape[1])
            plain, found = (np.bincount(cell, w, wanted.size) for w in (even, shares))
            allowed = np.fmax(tol * np.sqrt(plain * (1 - plain)), LEAST_TOL)
            is_near = np.abs(found - np.nan_to_num(wanted).ravel()) <= allowed
            is_met &= is_near.reshape(wanted.shape).all(axis=1)
        for values, wanted in self._means:
            allowed = max(tol, 8 * EPS) * np.sqrt(self._by_area(even * values**2))
            is_met &= np.abs(self._by_area(shares * values) - wanted) <= allowed
        return is_met

    def influences(
        self, area: Array, lengths: Array, draws: Array, parts: Array, is_counted: Array
    ) -> list[Influences]:
        """For those of some weighted sums that lie in a solved area.

        Each sum has an area, and a run of so many `parts`: one for each of the `draws` there.
        """
        starts = np.cumsum(lengths) - lengths
        counts = np.bincount(area, minlength=self._count)
        in_order, firsts = np.argsort(area, kind="stable"), np.cumsum(counts) - counts

        def of_stack(areas: Array) -> Influences:
            units, copies, features = self._units.stack(areas)
            working = self._shares[units] / copies
            whitening = whiten(features, working)
            is_sure = whitening.is_clear & ((~whitening.is_idle).sum(axis=1) == self._ranks[areas])
            own = counts[areas] * is_sure
            sums = in_order[runs(firsts[areas], own)]
            positions = runs(starts[sums], lengths[sums])
            row = np.repeat(np.arange(len(areas)), own)
            number = np.repeat(np.arange(len(sums)), lengths[sums])
            draw = draws[positions]
            slot = self._units.slot[draw if self._is_by_household else self._units.of_row[draw]]

            white = whitening.maps @ features.transpose(0, 2, 1)
            slots = working.shape[1]
            totals = np.bincount(number * slots + slot, parts[positions], len(sums) * slots)
            fitted = _projected(white, totals.reshape(-1, slots), row, runs(0 * own, own))
            shares = self._draw_shares[draw]
            terms = parts[positions] - shares * fitted[number, slot]
            room = 1 - shares * np.einsum("bjn,bjn->bn", white, white)[row[number], slot]
            terms, is_exact = influences(terms, shares, room, is_counted[positions], number)
            df = np.bincount(number, shares > 0) - self._ranks[areas][row]
            return Influences(sums, positions, terms, df, is_exact)

        return collect(of_stack, self._units.stacks(np.flatnonzero(self._is_solved & (counts > 0))))


def _projected(white: Array, totals: Array, row: Array, turn: Array) -> Array:
    """The fitted values of weighted outcomes. Each has a row of the stack, and a turn there."""
    fitted = np.empty(totals.shape)
    for own in split(turn):
        columns = white if len(own) == len(white) else white[row[own]]
        slopes = columns @ totals[own, :, None]
        fitted[own] = (slopes.transpose(0, 2, 1) @ columns)[:, 0]
    return fitted
