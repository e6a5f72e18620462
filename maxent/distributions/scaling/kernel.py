"""The cells of a scaled table, held so that a pass over them takes no exponential.

A cell is seed·exp(Σ β), with one β from each margin. The kernel is that table at some anchor, and
the rest of β is a factor for each sum. It is rebuilt from logarithms only when β strays.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from maxent.distributions.scaling.margins import (
    BLOCK_CELLS,
    Margins,
    Shape,
    blocks,
    copied_blocks,
    in_block,
    onto,
)
from maxent.linalg import TINY, Array, collect, largest, total

# Cells are raised to this log, since subnormal numbers are a hundred times slower.
_FLOOR = -600.0
# β may stray this far from the anchor in all, which keeps those cells negligible.
_DRIFT = 40.0
# A seed whose logarithms are all within this of 0 needs neither scaling nor a floor.
_TAME = 100.0
# A cell is heavy if it holds one of these shares of its lead sum: the least that leaves each sum
# about so many heavy cells.
_HEAVY_SHARES = 1e-14, 1e-11, 1e-8, 1e-5, 1e-3
_MOST_HEAVY = 40


@dataclass(frozen=True)
class Seed:
    """The caller's array, which is only read."""

    values: Array
    to_log: float | None
    """What the values are multiplied by to give logarithms, or None if they are the cells."""
    has_zeros: bool
    log_size: float = np.inf
    """A bound on the magnitude of every cell's logarithm."""
    allowed: Array | None = None
    """A mask of the cells that may be positive, if some of the seed's own may not."""

    @property
    def is_log(self) -> bool:
        return self.to_log is not None

    def support(self) -> Array:
        own = np.isfinite(self.values) if self.is_log else self.values > 0
        return own if self.allowed is None else own & self.allowed

    def turned(self, axis: int) -> "Seed":
        allowed = None if self.allowed is None else self.allowed.swapaxes(0, axis)
        return replace(self, values=self.values.swapaxes(0, axis), allowed=allowed)

    def logs(self, cut: slice, out: Array) -> Array:
        """The logarithms of a block: in `out`, unless they are at hand."""
        logs = self.values[cut]
        if self.to_log is None:
            logs = np.log(logs, out=out, dtype=float)
        elif self.to_log != 1:
            logs = np.multiply(logs, self.to_log, out=out, dtype=float)
        return logs if self.allowed is None else np.where(self.allowed[cut], logs, -np.inf)


def _lone_axes(shapes: Sequence[Shape]) -> list[int | None]:
    """For each margin, its axis if it has just one, and shares that with no other margin."""
    has_axis = np.array(shapes) > 1
    is_lone = has_axis & (has_axis.sum(axis=0) == 1) & (has_axis.sum(axis=1, keepdims=True) == 1)
    return [int(own.argmax()) if own.any() else None for own in is_lone]


def _contracted(block: Array, factor: Array, axis: int) -> Array:
    """The sum over one axis of the block times its factor, by BLAS."""
    stack = block.reshape(prod(block.shape[:axis]), factor.size, -1)
    sums = stack[:, :, 0] @ factor.ravel() if stack.shape[2] == 1 else factor.ravel() @ stack
    return sums.reshape(*block.shape[:axis], 1, *block.shape[axis + 1 :])


class Kernel:
    """Cells are shares of the total. Inside, an axis of the largest margin, the lead, comes first.

    The anchor of the lead makes the greatest cell of each of its sums 1, unless the seed is tame.
    """

    def __init__(self, seed: Seed, margins: Margins) -> None:
        self._margins = margins
        self.lead = int(np.argmax([part.sums.size for part in margins.parts]))
        self.others = [k for k in range(len(margins.parts)) if k != self.lead]
        lead = margins.parts[self.lead]
        self._axis = max(lead.axes, key=lambda axis: lead.sums.shape[axis])
        self._seed = seed.turned(self._axis)
        self._shares = self._split(margins.shares)
        self._shapes = [shares.shape for shares in self._shares]
        self._is_matrix = sorted(part.axes for part in margins.parts) == [(0,), (1,)]
        self._is_matrix &= seed.values.ndim == 2
        self._lone_axes = _lone_axes(self._shapes)
        # Blocks that go straight to BLAS are not copied, so they may be twice as large.
        values = self._seed.values
        is_copied = None in self._lone_axes
        self._cuts = copied_blocks(values) if is_copied else blocks(values, 2 * BLOCK_CELLS)
        self._anchors: list[Array] = []
        self.power = 1.0
        """What the seed is raised to."""
        self.is_floored = False

    @cached_property
    def _cells(self) -> Array:
        return np.empty(self._seed.values.shape)

    def _split(self, vector: Array) -> list[Array]:
        return [part.swapaxes(0, self._axis) for part in self._margins.split(vector)]

    def _join(self, arrays: Sequence[Array]) -> Array:
        return self._margins.join([array.swapaxes(0, self._axis) for array in arrays])

    def _scores(self, cut: slice, terms: Sequence[Array], out: Array) -> Array:
        """The log seed plus the terms, on one block. It may be the caller's own array."""
        scores = self._seed.logs(cut, out)
        if self.power != 1:
            scores = np.multiply(scores, self.power, out=out, dtype=float)
        for term in terms:
            if term.any():
                scores = np.add(scores, in_block(term, cut), out=out)
        return scores

    def rebuild(self, beta: Array, power: float) -> None:
        """Anchor the kernel at β, for the seed to this power."""
        self.power = power
        self._anchors = self._split(beta.copy())
        seed = self._seed
        cells = self._cells
        is_bare = power == 1 and seed.allowed is None and not beta.any()
        build = self._copy_block if is_bare and not seed.is_log else self._build_block
        if is_bare and seed.log_size < _TAME:
            build = self._tame_block
        self.is_floored = any(collect(lambda cut: build(cut, cells[cut]), self._cuts))

    def _tame_block(self, cut: slice, block: Array) -> bool:
        """As `_build_block`, in one pass."""
        if self._seed.is_log:
            np.exp(self._seed.logs(cut, block), out=block, dtype=float)
        else:
            block[:] = self._seed.values[cut]
        self._anchors[self.lead][cut] = np.log(self._margins.total)
        return False

    def _copy_block(self, cut: slice, block: Array) -> bool:
        """As `_build_block`, with no logarithm unless the cells span too wide a range."""
        seed = self._seed.values[cut]
        peaks = onto(seed, self._shapes[self.lead], np.maximum).astype(float)
        peaks[peaks == 0] = 1
        np.divide(seed, peaks, out=block)
        small = np.count_nonzero(block < np.exp(_FLOOR))
        if small and small > np.count_nonzero(seed == 0):
            return self._build_block(cut, block)
        self._anchors[self.lead][cut] = np.log(self._margins.total) - np.log(peaks)
        return False

    def _write_logs(self, cut: slice, block: Array) -> None:
        """The logarithms of the kernel's cells, with no floor."""
        scores = self._scores(cut, [self._anchors[k] for k in self.others], block)
        peaks = onto(scores, self._shapes[self.lead], np.maximum).astype(float)
        peaks[peaks == -np.inf] = 0
        self._anchors[self.lead][cut] = np.log(self._margins.total) - peaks
        np.subtract(scores, peaks, out=block)

    def _build_block(self, cut: slice, block: Array) -> bool:
        """Return whether any cell was raised to the floor."""
        self._write_logs(cut, block)
        if block.min() >= _FLOOR:
            np.exp(block, out=block)
            return False
        is_possible = block > -np.inf
        is_floored = bool((is_possible & (block < _FLOOR)).any())
        np.maximum(block, _FLOOR, out=block)
        np.exp(block, out=block)
        block *= is_possible
        return is_floored

    def lifted(self) -> Array:
        """The anchor, raised until each sum has a cell that is not below the floor."""
        anchors = [anchor.copy() for anchor in self._anchors]

        def scores(cut: slice) -> Array:
            return self._scores(cut, anchors, np.empty_like(self._cells[cut]))

        for k in self.others:
            peaks = self._reduce(scores, self._shapes[k], np.maximum)
            anchors[k] -= np.where(peaks > -np.inf, peaks - np.log(self._margins.total), 0)
        return self._join(anchors)

    def depth(self) -> float:
        """How far, in logs, the middle cell of a few slices lies below the greatest of its sum."""
        cut = slice(None, None, max(len(self._cells) // 16, 1))
        scores = self._scores(cut, self._anchors, np.empty_like(self._cells[cut]))
        depths = (onto(scores, self._shapes[self.lead], np.maximum) - scores)[scores > -np.inf]
        return float(np.median(depths)) if len(depths) else 0.0

    def _factors(self, beta: Array) -> list[Array]:
        betas = self._split(beta)
        if not self._anchors or self._drift(betas) > _DRIFT:
            self.rebuild(beta, self.power)
        parts = zip(betas, self._anchors, self._shares, strict=True)
        return [np.where(shares > 0, np.exp(own - anchor), 0) for own, anchor, shares in parts]

    def _drift(self, betas: Sequence[Array]) -> float:
        return sum(largest((betas[k] - self._anchors[k]).ravel()) for k in self.others)

    def _scaled(self, cut: slice, factors: Sequence[Array], out: Array | None = None) -> Array:
        block = self._cells[cut]
        for factor in factors:
            block = out = np.multiply(block, in_block(factor, cut), out=out)
        return block

    def _reduce(
        self, cells: Callable[[slice], Array], shape: Shape, operation: np.ufunc = np.add
    ) -> Array:
        """Reduce the cells of every block onto a shape."""

        def on_block(cut: slice) -> Array:
            return onto(cells(cut), shape, operation)

        if shape[0] == 1:
            return total(on_block, self._cuts, operation)
        return np.concatenate(collect(on_block, self._cuts))

    def _matrix_sums(self, factors: list[Array], refit: bool) -> list[Array]:
        """Both margins of a matrix, by BLAS. `refit` first fits the rows' factors, in place."""
        (other,) = self.others
        by_row = factors[self.lead][:, 0]
        by_column = factors[other][0]
        shares = self._shares[self.lead][:, 0]
        rows = np.empty(len(by_row))

        def on_block(cut: slice) -> Array:
            block = self._cells[cut]
            np.dot(block, by_column, out=rows[cut])
            if refit:
                by_row[cut] = shares[cut] / np.maximum(rows[cut], TINY)
            return np.dot(by_row[cut], block)

        columns = total(on_block, self._cuts) * by_column
        sums = [(rows * by_row)[:, None], columns[None]]
        return sums if self.lead == 0 else sums[::-1]

    def sums(self, beta: Array) -> Array:
        """Every sum of the table at β."""
        factors = self._factors(beta)
        if self._is_matrix:
            return self._join(self._matrix_sums(factors, refit=False))
        return self._join([own * self._bare_sums(k, factors) for k, own in enumerate(factors)])

    def _bare_sums(self, margin: int, factors: Sequence[Array]) -> Array:
        """A margin's sums, without its own factors."""
        others = [k for k in range(len(factors)) if k != margin]

        def cells(cut: slice) -> Array:
            block = self._cells[cut]
            for k in others:
                if (axis := self._lone_axes[k]) is not None:
                    block = _contracted(block, in_block(factors[k], cut), axis)
            out = None
            for k in others:
                if self._lone_axes[k] is None:
                    block = out = np.multiply(block, in_block(factors[k], cut), out=out)
            return block

        return self._reduce(cells, self._shapes[margin])

    def sweep(self, beta: Array) -> Array:
        """Fit the lead's β in place, and return the change from fitting the others in turn."""
        factors = self._factors(beta)
        change = np.zeros(len(beta))
        changes = self._split(change)
        lead = factors[self.lead]
        if not self._is_matrix:
            np.maximum(self._bare_sums(self.lead, factors), TINY, out=lead)
            np.divide(self._shares[self.lead], lead, out=lead)
        for k in self.others:
            if self._is_matrix:
                sums = self._matrix_sums(factors, refit=True)[k]
            else:
                sums = factors[k] * self._bare_sums(k, factors)
            ratios = self._shares[k] / np.maximum(sums, TINY)
            np.log(ratios, out=changes[k], where=ratios > 0)
            factors[k] *= ratios
        np.log(lead, out=lead)
        lead += self._anchors[self.lead]
        self._split(beta)[self.lead][:] = np.where(self._shares[self.lead] > 0, lead, 0)
        return change

    def joint_sums(self, beta: Array, shape: Shape) -> Array:
        """The table at β, summed onto any shape."""
        factors = self._factors(beta)
        turned = np.broadcast_to(0, shape).swapaxes(0, self._axis).shape
        sums = self._reduce(lambda cut: self._scaled(cut, factors), turned)
        return sums.swapaxes(0, self._axis)

    def heavy_cells(self, beta: Array) -> tuple[list[Array], Array]:
        """The cells that hold most of the mass: their coordinates in each margin, and shares."""
        factors = self._factors(beta)
        coordinates = self._split(np.arange(len(beta)))

        def on_block(cut: slice) -> list[Array]:
            block = self._scaled(cut, factors)
            sums = onto(block, self._shapes[self.lead])
            for least in _HEAVY_SHARES:
                is_heavy = block > least * sums
                if np.count_nonzero(is_heavy) <= _MOST_HEAVY * sums.size:
                    break
            arrays = [*(in_block(own, cut) for own in coordinates), block]
            return [np.broadcast_to(array, block.shape)[is_heavy] for array in arrays]

        *codes, shares = map(np.concatenate, zip(*collect(on_block, self._cuts), strict=True))
        return codes, shares

    def release(self, beta: Array, scale: float) -> Array:
        """The table at β times `scale`. It takes the kernel's memory, which is then built anew."""
        factors = self._factors(beta)
        factors = [*(factors[k] for k in self.others), factors[self.lead] * scale]
        cells = self._cells

        def from_logs(cut: slice) -> None:
            block = cells[cut]
            self._write_logs(cut, block)
            for factor in factors:
                block += np.log(in_block(factor, cut))
            np.exp(block, out=block)

        if self.is_floored:
            collect(from_logs, self._cuts)
        else:
            collect(lambda cut: self._scaled(cut, factors, cells[cut]), self._cuts)
        del self._cells
        self._anchors = []
        return cells.swapaxes(0, self._axis)
