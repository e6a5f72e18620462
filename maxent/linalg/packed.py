"""The dummies of several small factors, held as one code for each combination of their levels.

A pass costs the same for a code as for a factor, however many factors the code stands for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from math import prod
from typing import cast

import numpy as np
from scipy import sparse

from maxent.linalg.codes import Codes
from maxent.linalg.matrix import Array, Index, Matrix
from maxent.linalg.stack import Stack

# A pass also goes over the combinations, so they must be few beside the rows.
_MOST_COMBINATIONS = 1024
_FEWEST_ROWS = 8 * _MOST_COMBINATIONS

Widths = tuple[int, ...]


@lru_cache(maxsize=32)
def _levels(widths: Widths) -> Array:
    """(factors, combinations): the level of each factor in each."""
    return np.indices(widths).reshape(len(widths), -1)


@lru_cache(maxsize=32)
def _dummies(packs: tuple[Widths, ...]) -> sparse.csr_array:
    """A row for each combination of each pack."""
    blocks = [Stack(list(map(Codes, _levels(own), own))).stored() for own in packs]
    return sparse.csr_array(sparse.block_diag(blocks))


@dataclass(frozen=True, slots=True)
class Packed:
    codes: Sequence[Codes]
    packs: tuple[Widths, ...]
    """For each column of codes, the widths of its factors."""
    is_sparse = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes[0].shape[0], sum(map(sum, self.packs))

    @property
    def row_entries(self) -> float:
        return sum(map(len, self.packs))

    def take(self, rows: Index) -> "Packed":
        return Packed([own.take(rows) for own in self.codes], self.packs)

    def load(self) -> "Packed":
        return Packed([own.load() for own in self.codes], self.packs)

    def _factors(self) -> Stack:
        pairs = zip(self.codes, self.packs, strict=True)
        columns = (map(Codes, _levels(widths).take(own.codes, 1), widths) for own, widths in pairs)
        return Stack([factor for factors in columns for factor in factors])

    def matvec(self, coefficients: Array) -> Array:
        return Stack(self.codes).matvec((_dummies(self.packs) @ coefficients.T).T)

    def rmatvec(self, weights: Array) -> Array:
        return Stack(self.codes).rmatvec(weights) @ _dummies(self.packs)

    def gram(self, weights: Array, rough: bool = False) -> Array:
        return self._factors().gram(weights, rough)

    def entrywise(self, function: Callable[[Array], Array]) -> "Packed | Stack":
        return self if function(np.ones(())) == 1 else self._factors().entrywise(function)

    def stored(self) -> sparse.csr_array:
        return self._factors().stored()


def _is_small_factor(part: Matrix) -> bool:
    if not isinstance(part, Codes) or part.first or 2 * part.width > _MOST_COMBINATIONS:
        return False
    return isinstance(part.values, float) and part.values == 1


def _packed(factors: Sequence[Codes]) -> Sequence[Matrix]:
    packs: list[Widths] = []
    codes: list[Array] = []
    for factor in factors:
        if packs and prod(packs[-1]) * factor.width <= _MOST_COMBINATIONS:
            packs[-1] += (factor.width,)
            codes[-1] *= factor.width
            codes[-1] += factor.codes
        else:
            packs.append((factor.width,))
            codes.append(factor.codes.astype(np.int16))
    if len(packs) == len(factors):
        return factors
    return [Packed(list(map(Codes, codes, map(prod, packs))), tuple(packs))]


def packed(parts: Sequence[Matrix]) -> Stack:
    """The parts side by side, with each run of small factors packed if that pays."""
    if parts[0].shape[0] < _FEWEST_ROWS:
        return Stack(parts)
    joined: list[Matrix] = []
    for are_small, run in groupby(parts, _is_small_factor):
        joined += _packed(cast(list[Codes], list(run))) if are_small else run
    return Stack(joined)
