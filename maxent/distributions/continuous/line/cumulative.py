"""The distribution function of a fit on a line, its inverse, and random draws."""

from collections.abc import Callable

import numpy as np

from maxent.distributions.continuous.line.arms import Line
from maxent.distributions.continuous.line.panels import Panels
from maxent.distributions.continuous.lobatto import ORDER, log_width
from maxent.linalg import TINY, Array

_CELLS = 8192
_BLOCK = 4096
# Six sixths must reach a half at the third, however they round.
_SUM_ROUNDING = 1e-12
# Newton's steps for a quantile, from a guess that is right to second order.
_POLISHES = 3


class Cumulative:
    """The panels of a fit, cut into cells so small that the log density is straight in each."""

    def __init__(
        self, line: Line, panels: Panels, listed: Panels, log_density: Callable[[Array], Array]
    ) -> None:
        """`listed` are runs of integers that must be summed one by one."""
        self._line = line
        self._log_density = log_density
        arms = line.arms
        roots = np.cbrt(self._masses(panels))
        pieces = ORDER + (_CELLS * roots / (roots.sum() + TINY)).astype(int)
        # The rule for a cell of no more integers than it has nodes is their exact sum.
        exact = np.ceil((listed.far - listed.near) / (ORDER - 1)).astype(int)
        cells = panels.join(listed).cut(arms, np.append(pieces, exact))[0]
        self._cells = cells.take(np.lexsort([cells.near * arms.sign[cells.arm], cells.arm]))
        self._shares = self._masses(self._cells)
        self._total = self._shares.sum()
        self._shares /= self._total
        self._below = np.append(0, np.cumsum(self._shares))
        self._above = np.append(np.cumsum(self._shares[::-1])[::-1], 0)
        arm, near, far = self._cells
        rise = self._logs(arm, far - arms.is_discrete) - self._logs(arm, near)
        self._tilt = np.clip(np.nan_to_num(rise, nan=0, posinf=0, neginf=0), -1, 1)

    def _logs(self, arm: Array, distance: Array) -> Array:
        """The log density, in the measure that `Arms.between` spaces evenly."""
        logs = self._log_density(self._line.raw_table(arm, distance))
        return logs if self._line.arms.is_discrete else logs + np.log(distance)

    def _masses(self, panels: Panels) -> Array:
        masses = np.zeros(len(panels.arm))
        filled = np.flatnonzero(panels.far > panels.near)
        for start in range(0, len(filled), _BLOCK):
            block = filled[start : start + _BLOCK]
            masses[block] = self._node_masses(panels.take(block))[1].sum(axis=1)
        return masses

    def _node_masses(self, panels: Panels) -> tuple[Array, Array]:
        """The distances of each panel's nodes, and their masses."""
        distances, log_volumes = self._line.arms.rule(panels.near, panels.far)
        table = self._line.raw_table(np.repeat(panels.arm, ORDER), distances.ravel())
        return distances, np.exp(self._log_density(table).reshape(distances.shape) + log_volumes)

    def _part(self, cells: Panels, distance: Array, is_inner: Array) -> Array:
        """The share of all the mass that lies in each cell on one side of a distance."""
        near = np.where(is_inner, cells.near, distance)
        far = np.where(is_inner, distance, cells.far)
        return self._masses(Panels(cells.arm, near, far)) / self._total

    def up_to(self, x: Array, upper: bool = False) -> Array:
        """P(X ≤ x) or, with `upper`, P(X > x)."""
        arms = self._line.arms
        cells = self._cells
        arm, distance = arms.locate(np.floor(x) if arms.is_discrete else x)
        is_rising = arms.sign[arm] > 0
        distance = distance + (is_rising & arms.is_discrete)
        index = np.zeros(len(x), int)
        for number, sign in enumerate(arms.sign):
            own = np.flatnonzero(cells.arm == number)[:: int(sign)]
            place = np.searchsorted(cells.near[own], distance[arm == number], "right") - 1
            index[arm == number] = own[np.maximum(place, 0)]
        chosen = cells.take(index)
        part = self._part(chosen, np.clip(distance, chosen.near, chosen.far), is_rising != upper)
        return np.minimum((self._above[index + 1] if upper else self._below[index]) + part, 1)

    def quantiles(self, q: Array) -> Array:
        """The least x with P(X ≤ x) ≥ q, for q strictly between 0 and 1."""
        arms = self._line.arms
        if arms.is_discrete:
            q = q * (1 - _SUM_ROUNDING)
        # Sums from the nearer end keep the digits of a tail.
        from_below = np.searchsorted(self._below, q) - 1
        from_above = np.searchsorted(-self._above, q - 1) - 1
        index = np.clip(np.where(q <= 0.5, from_below, from_above), 0, len(self._shares) - 1)
        wanted = np.where(q <= 0.5, q - self._below[index], self._above[index] - (1 - q))
        cells = self._cells.take(index)
        mass = np.maximum(self._shares[index], TINY)
        is_rising = arms.sign[cells.arm] > 0
        if arms.is_discrete:
            return self._bisect(cells, wanted, is_rising)
        inner = np.where(is_rising, wanted, mass - wanted)
        share = self._spread(np.clip(inner / mass, 0, 1), index)
        width = log_width(*cells[1:])
        for _ in range(_POLISHES):
            distance = arms.between(cells.near, cells.far, share)
            slope = np.exp(self._logs(cells.arm, distance)) * width / self._total
            step = (self._part(cells, distance, np.array(True)) - inner) / slope
            share = np.clip(share - np.where(np.isfinite(step), step, 0), 0, 1)
        return arms.points(cells.arm, arms.between(cells.near, cells.far, share))

    def _bisect(self, cells: Panels, wanted: Array, is_rising: Array) -> Array:
        short = np.zeros(len(wanted))
        enough = cells.far - cells.near
        while (enough - short > np.maximum(1, 2 * np.spacing(cells.far))).any():
            count = np.ceil((short + enough) / 2)
            distance = np.where(is_rising, cells.near + count, cells.far - count)
            is_enough = self._part(cells, distance, is_rising) >= wanted
            is_open = enough - short > 1
            short = np.where(is_open & ~is_enough, count, short)
            enough = np.where(is_open & is_enough, count, enough)
        distance = np.where(is_rising, cells.near + enough - 1, cells.far - enough)
        return self._line.arms.points(cells.arm, distance)

    def _spread(self, shares: Array, index: Array) -> Array:
        """Where in its cell a share of the cell's mass is reached, to second order."""
        return shares + self._tilt[index] / 2 * shares * (1 - shares)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        arms = self._line.arms
        cells = self._cells
        # The last cell takes whatever rounding leaves over, so it must be one that has mass.
        order = np.argsort(self._shares)
        counts = rng.multinomial(count, self._shares[order])
        is_few = arms.is_discrete & (cells.far - cells.near <= ORDER)[order]
        index = np.repeat(order, counts * ~is_few)
        shares = self._spread(rng.random(len(index)), index)
        if arms.is_discrete:
            distance = cells.near[index] + np.floor(shares * (cells.far - cells.near)[index])
            distance = np.minimum(distance, cells.far[index] - 1)
        else:
            distance = cells.near[index] * np.exp(shares * log_width(cells.near, cells.far)[index])
        points = arms.points(cells.arm[index], distance)
        if (drawn := is_few & (counts > 0)).any():
            points = np.append(points, self._draw_exactly(order[drawn], counts[drawn], rng))
        rng.shuffle(points)
        return points

    def _draw_exactly(self, index: Array, counts: Array, rng: np.random.Generator) -> Array:
        """Share out each cell's draws among its few integers."""
        cells = self._cells.take(index)
        distances, masses = self._node_masses(cells)
        order = np.argsort(masses, axis=1)
        masses = np.take_along_axis(masses, order, axis=1)
        shared = rng.multinomial(counts, masses / masses.sum(axis=1, keepdims=True))
        points = self._line.arms.points(cells.arm[:, None], np.take_along_axis(distances, order, 1))
        return np.repeat(points.ravel(), shared.ravel())
