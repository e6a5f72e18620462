"""Proportional fitting with Anderson's acceleration, which gives `fit` its start."""

from typing import NamedTuple

import numpy as np

from maxent.distributions.scaling.kernel import Kernel
from maxent.distributions.scaling.margins import Margins
from maxent.history import record
from maxent.linalg import EPS, TINY, Array, largest
from maxent.linalg.factor import cholesky
from maxent.progress import tick

# So many earlier sweeps are mixed, or as few as take a quarter of the table's memory.
_MEMORY = 30
_LEAST_MEMORY = 3
# Successive changes are nearly parallel, so their Gram matrix is damped.
_DAMPING = 1e-10
# A mixture may go this many nats beyond the plain sweep.
_LONGEST_LEAP = 30.0
# The dual is blind to the tiny sums in a tail. So each sum has at least this share of the greatest
# weight in a mixture, and no mixture may multiply the largest error by more than the next.
_LEAST_WEIGHT = 1e-3
_MOST_GROWTH = 2.0
# A seed whose cells lie over so many nats deep is reached through its powers, each this many
# times the last, and each fitted to a rough tolerance.
_DEEP = 100.0
_COOLING = 4.0
_MOST_STAGES = 10
_ROUGH_TOL = 0.05
# Sweeps stop short of the tolerance by this factor, so that rounding cannot fail the final check.
_SAFETY = 0.9


class Budget(NamedTuple):
    tol: float
    most: int
    patience: int
    """Sweeps are given up once so many have not halved the error."""


class _Anderson:
    """The mixture of earlier sweeps whose changes cancel best."""

    def __init__(self, weights: Array, memory: int) -> None:
        self._weights = weights
        self._changes = np.empty((memory, len(weights)))
        self._results = np.empty((memory, len(weights)))
        self._gram = np.empty((memory, memory))
        self._count = 0
        self._last: tuple[Array, Array] | None = None

    def leap(self, beta: Array, change: Array) -> Array | None:
        """What to add to the plain sweep's result, if there is anything to go by."""
        result = beta + change
        change = change * self._weights
        last = self._last
        self._last = change, result
        if last is None:
            return None
        slot = self._count % len(self._gram)
        self._count += 1
        used = min(self._count, len(self._gram))
        difference = change - last[0]
        length = max(np.sqrt(difference @ difference), TINY**0.5)
        self._changes[slot] = difference / length
        self._results[slot] = (result - last[1]) / length
        products = self._changes[:used] @ self._changes[slot]
        self._gram[slot, :used] = self._gram[:used, slot] = products
        factor = cholesky(self._gram[:used, :used], 0.0, damping=_DAMPING)
        if factor is None:
            return None
        leap = -factor.solve(self._changes[:used] @ change) @ self._results[:used]
        size = largest(leap)
        return leap * (_LONGEST_LEAP / max(size, _LONGEST_LEAP)) if np.isfinite(size) else None


class Sweeps:
    """Each sweep fits every margin in turn, which never raises the dual."""

    def __init__(self, kernel: Kernel, margins: Margins, cells: int, budget: Budget) -> None:
        self._kernel = kernel
        self._budget = budget
        self._shares = margins.shares
        self._moving = np.ones(len(margins), bool)
        margins.split(self._moving)[kernel.lead][:] = False
        room = cells // max(8 * int(self._moving.sum()), 1)
        self._memory = _MEMORY if cells < _MEMORY**3 else min(max(room, _LEAST_MEMORY), _MEMORY)
        self.count = 0

    def run(self) -> Array:
        """A β that meets the tolerance, or the best that the budget allows."""
        kernel = self._kernel
        beta = np.zeros(len(self._shares))
        kernel.rebuild(beta, 1.0)
        if kernel.is_floored:
            beta = self._annealed(kernel.lifted())
        return self._converge(beta, _SAFETY * self._budget.tol / max(len(kernel.others), 1))

    def _annealed(self, lifted: Array) -> Array:
        """A start from fits to powers of the seed, which is the ε-scaling of optimal transport."""
        kernel = self._kernel
        kernel.rebuild(lifted, 1.0)
        stages = np.ceil(np.log(max(kernel.depth() / _DEEP, 1)) / np.log(_COOLING))
        stages = int(min(stages, _MOST_STAGES))
        if not stages:
            return lifted
        record("start from powers of the seed")
        # This part of β does not grow with the power.
        fixed = np.log(np.where(self._shares > 0, self._shares, 1))
        beta = lifted / _COOLING**stages + fixed
        for stage in range(stages, 0, -1):
            kernel.rebuild(beta, _COOLING**-stage)
            beta = (self._converge(beta, _ROUGH_TOL) - fixed) * _COOLING + fixed
        kernel.rebuild(beta, 1.0)
        return beta

    def _sweep(self, beta: Array) -> tuple[Array, Array]:
        self.count += 1
        return beta, self._kernel.sweep(beta)

    def _converge(self, beta: Array, tol: float) -> Array:
        moving = self._moving
        weights = np.sqrt(self._shares[moving])
        mixer = _Anderson(np.maximum(weights, _LEAST_WEIGHT * largest(weights)), self._memory)
        beta, change = self._sweep(beta)
        record_error = np.inf
        deadline = 0
        while (error := largest(change)) > tol and self.count < self._budget.most:
            tick(error)
            if error < record_error / 2:
                record_error = error
                deadline = self.count + self._budget.patience
            if self.count > deadline:
                break
            leap = mixer.leap(beta[moving], change[moving])
            beta, change = self._advance(beta, change, leap)
        return beta

    def _advance(self, beta: Array, change: Array, leap: Array | None) -> tuple[Array, Array]:
        """The sweep from the mixture, or the plain one if that would do harm."""
        if leap is not None:
            trial = beta + change
            trial[self._moving] += leap
            trial, next_change = self._sweep(trial)
            # With the lead fitted the cells add up to 1, so the dual is 1 − β·shares.
            noise = 16 * EPS * (1 + np.abs(beta) @ self._shares)
            is_lower = (trial - beta) @ self._shares >= -noise
            if is_lower and largest(next_change) <= _MOST_GROWTH * largest(change):
                return trial, next_change
            del trial, next_change
        return self._sweep(beta + change)
