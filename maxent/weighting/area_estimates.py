"""Weighted means or totals for many groups of rows, which may lie in many areas.

A piece is the rows that one group has in one area. Every draw of that area adds a term to the
piece's error, since all of them move the area's weights.
"""

from typing import NamedTuple

import numpy as np

from maxent.data.levels import encode
from maxent.data.parts import pair_codes
from maxent.linalg import TINY, Array, InMemory, in_memory
from maxent.weighting.area_targets import runs
from maxent.weighting.areas import Areas
from maxent.weighting.draws import Draws
from maxent.weighting.estimates import error_of
from maxent.weighting.households import Households
from maxent.weighting.raked import Error

# Groups are taken a few at a time, with about this many terms in all.
_MOST_TERMS = 1 << 20


class Counted(NamedTuple):
    """The weights and the values are 0 in the rows that do not count."""

    weights: Array
    values: Array
    group: Array
    groups: int


def estimates_in_areas(
    areas: Areas, households: Households | None, rows: Counted, draws: Draws, is_mean: bool
) -> Array:
    """A row of what `estimate` gives, for each group. Call this inside `parallel`."""
    weights, values, group, count = rows
    mass = np.bincount(group, weights, count)
    # A total is found as a share of the mass too, so that its variance cannot overflow.
    value = np.bincount(group, weights / np.where(mass > 0, mass, 1)[group] * values, count)
    variance, df = np.zeros((2, count))
    if mass.any():
        pieces = _Pieces(areas, households, rows, mass, value * is_mean)
        for cut in pieces.cuts():
            more, own = pieces.variances(cut, draws)
            variance += more
            df += np.maximum(own, 0)
    se = np.where(df > 0, np.sqrt(variance), np.nan)
    if is_mean:
        return np.column_stack([np.where(mass > 0, value, np.nan), se, df])
    return np.column_stack([value * mass, se * mass, df])


class _Pieces:
    """In order of their groups. Their terms are numbered on from one piece to the next."""

    def __init__(
        self, areas: Areas, households: Households | None, rows: Counted, mass: Array, centre: Array
    ) -> None:
        self._areas, self._rows, self._mass, self._centre = areas, rows, mass, centre
        area = areas.partition.codes
        count = len(areas.partition.labels)
        draw = np.arange(len(area)) if households is None else households.of_row
        area_of_draw = np.empty(draw.max() + 1, area.dtype)
        area_of_draw[draw] = area
        self._draws = np.argsort(area_of_draw, kind="stable")
        sizes = np.bincount(area_of_draw)
        self._first_draw = np.cumsum(sizes) - sizes
        place = np.empty_like(self._draws)
        place[self._draws] = np.arange(len(place))

        live = np.flatnonzero(rows.weights)
        group, area = rows.group[live], area[live]
        piece, pairs = encode(pair_codes(group, area, count), "")
        self._group, self._area = np.divmod(pairs, count)
        self._lengths = sizes[self._area]
        self._starts = np.append(0, np.cumsum(self._lengths))
        self._term = self._starts[piece] + place[draw[live]] - self._first_draw[area]
        """For each row that counts, the term of its draw."""
        self._shares = rows.weights[live] / mass[group]
        self._parts = self._shares * (rows.values[live] - centre[group])

    def cuts(self) -> list[slice]:
        """Runs of pieces that split no group."""
        firsts = np.flatnonzero(np.diff(self._group, prepend=-1))
        firsts = firsts[np.flatnonzero(np.diff(self._starts[firsts] // _MOST_TERMS, prepend=-1))]
        return list(map(slice, firsts, [*firsts[1:], len(self._group)]))

    def _by_term(self, cut: slice) -> list[Array]:
        """Each term's share of its group's weight, and its part of its group's sum."""
        start, stop = self._starts[cut.start], self._starts[cut.stop]
        own = np.flatnonzero((start <= self._term) & (self._term < stop))
        term = self._term[own] - start
        return [np.bincount(term, x[own], stop - start) for x in (self._shares, self._parts)]

    def variances(self, cut: slice, design: Draws) -> tuple[Array, Array]:
        """And the degrees of freedom. Neither is positive for a group outside these pieces."""
        group, area, lengths = self._group[cut], self._area[cut], self._lengths[cut]
        count = self._rows.groups
        starts = np.cumsum(lengths) - lengths
        draws = self._draws[runs(self._first_draw[area], lengths)]
        shares, terms = self._by_term(cut)
        is_counted = shares > 0
        df, noise = np.zeros((2, len(area)))
        is_exact, is_done = np.zeros((2, len(area)), bool)
        if (batch := self._areas.batch) is not None:
            for pieces, at, *found in batch.influences(area, lengths, draws, terms, is_counted):
                terms[at], df[pieces], is_exact[pieces] = found
                is_done[pieces] = True
        growth = np.zeros(len(terms))
        for piece in np.flatnonzero(~is_done).tolist():
            influence, grown, noise[piece] = self._alone(area[piece], group[piece])
            own = slice(starts[piece], starts[piece] + lengths[piece])
            terms[own] = in_memory(influence.rows)
            df[piece], is_exact[piece] = influence.df, influence.is_exact
            if grown is not None:
                growth[own] = in_memory(design.as_influence(grown))

        sums = np.repeat(group, lengths)
        if is_exact.any():
            # A piece that is fitted exactly takes the typical residual of its group's others.
            others = np.repeat(~is_exact, lengths)
            squares, sizes = (np.bincount(sums, x**2 * others) for x in (terms, shares))
            terms = np.where(others, terms, shares * np.sqrt(squares / (sizes + TINY))[sums])
        variances, most = design.of_sums(sums, draws, terms + growth, is_counted, count)
        most *= np.bincount(group, ~is_exact, count) > 0
        left = np.bincount(group, np.maximum(df, 0), count)
        return variances + np.bincount(group, noise, count), np.minimum(left, most)

    def _alone(self, area: int, group: int) -> Error:
        rows = self._areas.partition.rows[area]
        weights = np.where(self._rows.group[rows] == group, self._rows.weights[rows], 0.0)
        values = np.where(weights > 0, self._rows.values[rows], 0.0)
        fit = self._areas.area(area)
        return error_of(
            fit, InMemory(weights), InMemory(values), self._centre[group], self._mass[group]
        )
