"""The dummies of several small factors, held as one code for each combination of their levels.

A pass costs the same for a code as for a factor, however many factors the code stands for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, groupby
from math import prod
from typing import cast

import numpy as np
from scipy import sparse

from maxent.linalg.codes import Codes
from maxent.linalg.matrix import Array, Index, Loaded, Matrix
from maxent.linalg.stack import Stack, cross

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

    def factors(self) -> Stack:
        pairs = zip(self.codes, self.packs, strict=True)
        columns = (map(Codes, _levels(widths).take(own.codes, 1), widths) for own, widths in pairs)
        return Stack([factor for factors in columns for factor in factors])

    def matvec(self, coefficients: Array) -> Array:
        return Stack(self.codes).matvec((_dummies(self.packs) @ coefficients.T).T)

    def rmatvec(self, weights: Array) -> Array:
        return Stack(self.codes).rmatvec(weights) @ _dummies(self.packs)

    def gram(self, weights: Array, rough: bool = False) -> Array:
        return self.factors().gram(weights, rough)

    def entrywise(self, function: Callable[[Array], Array]) -> "Packed | Stack":
        return self if function(np.ones(())) == 1 else self.factors().entrywise(function)

    def stored(self) -> sparse.csr_array:
        return self.factors().stored()


def group_sums(loaded: Loaded, groups: Codes, weights: Array, is_wanted: Array) -> Array:
    """(groups, wanted columns): weighted sums of the rows, from only the parts that they need."""
    if isinstance(loaded, Packed):
        starts = np.cumsum([0, *map(sum, loaded.packs)])
        is_used = np.logical_or.reduceat(is_wanted, starts[:-1])
        used = Packed([*compress(loaded.codes, is_used)], (*compress(loaded.packs, is_used),))
        return group_sums(
            used.factors(), groups, weights, is_wanted[is_used.repeat(np.diff(starts))]
        )
    if isinstance(loaded, Stack):
        parts = (
            (part, is_wanted[cut]) for part, cut in zip(loaded.parts, loaded.cuts, strict=True)
        )
        return np.hstack(
            [group_sums(part, groups, weights, own) for part, own in parts if own.any()]
        )
    return cross(groups, loaded, weights[None])[0][:, is_wanted]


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
        own = list(run)
        joined += _packed(cast(list[Codes], own)) if are_small else own
    return Stack(joined)
