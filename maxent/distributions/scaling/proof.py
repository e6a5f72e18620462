"""The quick proof that a table of any number of axes can be positive on all its support.

It is that of `core.existence.proof`, on arrays: if the Newton step from a positive table, applied
linearly, meets every sum and takes less than half of each cell, then no cell is forced to 0.
There is also the proof that no table exists, from a ray of the dual.
"""

from collections.abc import Callable
from operator import imul

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from maxent.distributions.scaling.margins import Margins, Shape, copied_blocks, in_block, onto
from maxent.linalg import Array

# The step must meet each sum to this share of it, beside the margins' own disagreement.
_ROUNDING = 1e-13
# A cell below this share of each of its sums could be on its way to 0, hidden by that rounding.
_FAINT = 1e-9
_MOST_STEPS = 300
# Conjugate gradients bound a norm, and not each sum, so they may need to be run again.
_ROUNDS = 3
# A ray is tried without its entries below each of these shares of the greatest, to name few sums.
_LEAST_ENTRIES = 0.3, 0.03, 0.0
# It must prove a gap of this share of that entry, which is far above any rounding of the margins.
_CLEAR_GAP = 1e-9


def proves_interior(table: Array, support: Array, margins: Margins) -> bool:
    """`table` holds shares, and nearly has the margins."""
    sizes = margins.sizes
    if _has_faint_cells(table, support, margins.split(sizes)):
        return False
    cuts = copied_blocks(table)

    def changes(step: Array, cut: slice) -> Array:
        return _scores(margins.split(step), cut, table[cut].shape)

    def sums(cells: Callable[[slice], Array]) -> Array:
        result = np.zeros(len(sizes))
        parts = margins.split(result)
        for cut in cuts:
            block = cells(cut)
            for part in parts:
                in_block(part, cut)[:] += onto(block, part.shape)
        return result

    def curvature(step: Array) -> Array:
        return sums(lambda cut: imul(changes(step, cut), table[cut]))

    roots = np.sqrt(sizes)
    hessian = LinearOperator((len(sizes),) * 2, lambda v: curvature(v / roots) / roots, dtype=float)
    allowed = _ROUNDING + 4 * margins.disagreement()
    step = np.zeros(len(sizes))
    for attempt in range(_ROUNDS + 1):
        left = margins.shares - sums(lambda cut: table[cut])
        if attempt:
            left -= curvature(step)
        if (np.abs(left) <= allowed * sizes).all():
            return not any((support[cut] & (changes(step, cut) <= -0.5)).any() for cut in cuts)
        if attempt == _ROUNDS:
            break
        aim = allowed / 8 ** (attempt + 1)
        left /= roots
        more, failed = cg(hessian, left, rtol=0, atol=aim, maxiter=_MOST_STEPS)
        if failed:
            break
        step += more / roots
    return False


def _scores(parts: list[Array], cut: slice, shape: Shape) -> Array:
    block = np.zeros(shape)
    for part in parts:
        block += in_block(part, cut)
    return block


def proves_conflict(ray: Array, support: Array, margins: Margins) -> Array | None:
    """The ray or its largest entries, if the sums ask for a mean score that no cell reaches."""
    sizes = np.abs(ray)
    for least in _LEAST_ENTRIES:
        kept = np.where(sizes > least * sizes.max(), ray, 0.0)
        parts = margins.split(kept)
        highest = max(
            _scores(parts, cut, support[cut].shape).max(initial=-np.inf, where=support[cut])
            for cut in copied_blocks(support)
        )
        if kept @ margins.shares > highest + _CLEAR_GAP * sizes.max():
            return kept
    return None


def _has_faint_cells(table: Array, support: Array, sums: list[Array]) -> bool:
    is_faint = support.copy()
    for own in sums:
        is_faint &= ~(table >= _FAINT * own)
    return bool(is_faint.any())
