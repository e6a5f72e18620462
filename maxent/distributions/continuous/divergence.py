"""Tell a mean that diverges from how its integrand behaves where floats give out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.nodes import Weighed
from maxent.errors import ConvergenceError
from maxent.linalg import Array

# Three scans of this many steps find an edge to a few thousandths of an e-fold.
_SCAN = np.linspace(0, 1, 64)
_SCANS = 3
# The integrand is read at this many points before the edge, at most this far apart in t.
_READINGS = 5
_SPACING = 0.2
# Between these logs a prior's value may be subnormal, and so short of digits.
_SUBNORMAL = -746, -700
# A prior that ends below this log, or past this t, has underflowed. Nobody meant a cut-off there.
FAINT = -600
_REMOTE = 70
# An integrand that falls more slowly than this power of the distance is level, as 1/x is.
_LEVEL = -1e-7
# One whose power drops faster than this for each e-fold has a peak further out, as a log-normal's
# moments do. A logarithmic factor bends far less.
_BENDING = -1e-3
# Below this share of a feature's size, a rise is the chance phase of a bounded oscillation.
_SIGNIFICANT = 1e-12
# The share of `tol` that an integrand may have for each e-fold, where it is cut short.
_AT_THE_EDGE = 0.01


class Rays(NamedTuple):
    """Paths to the ends of a support. Along each, t is a log distance that rises outwards."""

    start: Array
    stop: Array
    evaluate: Callable[[Array], tuple[Array, Array, Array]]
    """From t, (rays, steps): the t that floats reach, the table, and the log volume per unit t."""


class Asymptotes:
    """Each row's integrand at the last points of each ray where it can be computed."""

    def __init__(self, rays: Rays, features: Features, at: Weighed) -> None:
        edge, is_stopped = _edges(rays)
        spacing = np.minimum(_SPACING, (edge - rays.start) / (2 * _READINGS))
        behind = np.arange(_READINGS)[::-1]
        self._t, table, log_volumes = rays.evaluate(edge[:, None] - spacing[:, None] * behind)
        scores = features.scores(at.beta, table.reshape(len(table), -1)).reshape(self._t.shape)
        self._log_masses = scores + table[-1] + log_volumes - at.log_total
        self._logs = self._log_masses + np.log(np.abs(table[:-1]))
        self._signs = np.sign(table[:-1, :, -1])
        self._underflows = is_stopped & ((table[-1, :, -1] < FAINT) | (edge > _REMOTE))
        self._is_open = self._underflows | ~is_stopped

    def limits(self, at: Weighed) -> Array:
        """For each row, ±inf if its mean diverges, NaN if it does so both ways, and otherwise 0."""
        runs = np.diff(self._t)
        powers = np.diff(self._logs) / runs
        bends = np.diff(powers) / runs[:, 1:]
        persists = (powers > _LEVEL).all(axis=-1) & (bends > _BENDING).all(axis=-1)
        sizes = np.abs(at.mean) + at.unit
        counts = self._logs[..., -1] > np.log(_SIGNIFICANT * sizes)[:, None]
        # Where the mass itself rises, a coefficient that is zero but for rounding is the cause.
        mass_falls = self._log_masses[:, -1] < self._log_masses[:, 0]
        diverges = persists & counts & mass_falls & self._is_open & (at.beta == 0)[:, None]
        return np.where(diverges, self._signs * np.inf, 0).sum(axis=1)

    def require_readable(self, at: Weighed, rows: Array, tol: float) -> None:
        """Raise if some rows still count where the prior underflows, which would cut them short."""
        last = self._logs[rows][:, self._underflows, -1]
        if (last > np.log(at.allowance(_AT_THE_EDGE * tol))[rows, None]).any():
            raise ConvergenceError(
                "The mean depends on points where the prior underflows to zero. Give log_prior=, "
                "or a prior that has an exact logpdf, or end the support where the prior ends."
            )


def _edges(rays: Rays) -> tuple[Array, Array]:
    """The last t at which each ray's table is sound, and whether the prior is what ends there."""
    low = rays.start
    high = rays.stop
    each = np.arange(len(low))
    for _ in range(_SCANS):
        t = low[:, None] + (high - low)[:, None] * _SCAN
        table = rays.evaluate(t)[1]
        is_subnormal = (table[-1] > _SUBNORMAL[0]) & (table[-1] < _SUBNORMAL[1])
        is_sound = np.isfinite(table).all(axis=0) & ~is_subnormal
        last = np.where(is_sound, np.arange(len(_SCAN)), 0).max(axis=1)
        after = np.minimum(last + 1, len(_SCAN) - 1)
        low = t[each, last]
        high = t[each, after]
    return low, (table[-1] == -np.inf)[each, after] | is_subnormal[each, after]
