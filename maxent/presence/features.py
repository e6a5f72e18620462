"""maxnet's feature classes: linear, quadratic, product, hinge, threshold and category."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from maxent.linalg import Array, Codes, Dense, Matrix, Ramps, Stack
from maxent.presence.cells import Variables

LETTERS = "lqpht"
ALONE = -1
"""The second factor of a linear feature."""

MOST_FEATURES = 50_000
# Linear, quadratic and product features are written out for every row: this is 2 GB of them.
MOST_ENTRIES = 250_000_000

# The classes for fewer than so many presences, and for more.
_AUTOMATIC = {10: "l", 15: "lq", 80: "lqh"}
_RICHEST = "lqph"
_KNOTS = 50


def automatic_classes(presences: int) -> str:
    return next((own for limit, own in _AUTOMATIC.items() if presences < limit), _RICHEST)


@dataclass(frozen=True)
class FeatureSet:
    """Monomials, then ramps, then an indicator for each level of each category."""

    monomials: Array
    """A row for each, with the two numeric variables that it multiplies."""
    ramps: Ramps
    levels: Sequence[int]
    """How many each category has."""

    @classmethod
    def of(cls, letters: str, ranges: Array, levels: Sequence[int], rows: int) -> "FeatureSet":
        """`ranges` has a row for each numeric variable. One that is constant gets no features."""
        varying = np.flatnonzero(ranges[:, 0] < ranges[:, 1])
        _require_room(letters, len(varying), sum(levels), rows)
        pairs: list[tuple[Any, Any]] = []
        if "l" in letters:
            pairs += [(variable, ALONE) for variable in varying]
        if "q" in letters:
            pairs += [(variable, variable) for variable in varying]
        if "p" in letters:
            pairs += combinations(varying, 2)
        ends = [_ramp_ends(letters, *ranges[variable]) for variable in varying]
        owners = np.repeat(varying, [own.shape[1] for own in ends]) if ends else varying
        ramps = Ramps(owners, *np.hstack([np.empty((2, 0)), *ends]))
        return cls(np.array(pairs, np.intp).reshape(-1, 2), ramps, levels)

    def __len__(self) -> int:
        return len(self.monomials) + len(self.ramps) + sum(self.levels)

    def split(self, by_feature: Array) -> list[Array]:
        """Views of the parts for the monomials, the ramps and the indicators."""
        return np.split(by_feature, np.cumsum([len(self.monomials), len(self.ramps)]))

    def monomials_at(self, values: Array) -> Array:
        """A row for each monomial, from a row for each variable."""
        result = values[self.monomials[:, 0]]
        for row, second in zip(result, self.monomials[:, 1], strict=True):
            if second != ALONE:
                row *= values[second]
        return result

    def matrix(self, monomials: Array, values: Array, codes: Sequence[Array]) -> Matrix:
        parts: list[Any] = [Dense(monomials.T)] if len(monomials) else []
        if len(self.ramps):
            parts.append(self.ramps.at(values))
        parts += [Codes(own, count, 1) for own, count in zip(codes, self.levels, strict=True)]
        return Stack(parts or [Dense(monomials.T)])

    def follows(self) -> Array:
        """Which features are nearly the one before: the same kind of ramp, one knot further."""
        ramps = self.ramps
        is_step = ramps.low == ramps.high
        shares_an_end = (np.diff(ramps.low) == 0) | (np.diff(ramps.high) == 0)
        is_alike = shares_an_end | (is_step[1:] & is_step[:-1])
        follows = np.zeros(len(self), bool)
        self.split(follows)[1][1:] = is_alike & (np.diff(ramps.variable) == 0)
        return follows

    def names(self, variables: Variables) -> list[str]:
        numeric = variables.numeric
        names = [_monomial_name(numeric, *pair) for pair in self.monomials.tolist()]
        ramps = self.ramps
        ends = zip(ramps.variable.tolist(), ramps.low.tolist(), ramps.high.tolist(), strict=True)
        names += [_ramp_name(numeric[variable], low, high) for variable, low, high in ends]
        for name, levels in variables.categorical.items():
            names += [f"{name}[{level}]" for level in levels]
        return names


def _ramp_ends(letters: str, low: float, high: float) -> Array:
    """The two ends of each of one variable's ramps."""
    ends = [np.empty((2, 0))]
    if "h" in letters:
        knots = np.linspace(low, high, _KNOTS)
        ends.append(np.array(np.broadcast_arrays(low, knots[1:])))
        ends.append(np.array(np.broadcast_arrays(knots[:-1], high)))
    if "t" in letters:
        # maxnet has no threshold at the first inner knot.
        knots = np.linspace(low, high, _KNOTS + 2)[2:-1]
        ends.append(np.array([knots, knots]))
    return np.hstack(ends)


def _require_room(letters: str, variables: int, levels: int, rows: int) -> None:
    monomials = variables * (("l" in letters) + ("q" in letters))
    monomials += comb(variables, 2) * ("p" in letters)
    count = monomials + variables * _ramp_ends(letters, 0, 1).shape[1] + levels
    cause = f"features={letters!r} on {variables:,} numeric variables"
    if count > MOST_FEATURES:
        raise ValueError(
            f"{cause}, with {levels:,} levels of categories, makes {count:,} features; the limit "
            f"is {MOST_FEATURES:,}. Use fewer variables, levels or classes."
        )
    if monomials * rows > MOST_ENTRIES:
        raise ValueError(
            f"{cause} makes {monomials:,} linear, quadratic and product features, which on "
            f"{rows:,} rows are {monomials * rows:,} numbers; the limit is {MOST_ENTRIES:,}. Use "
            "fewer variables or background points, or leave out 'p'."
        )


def _monomial_name(names: Sequence[Any], first: int, second: int) -> str:
    if second == ALONE:
        return str(names[first])
    return f"{names[first]}^2" if first == second else f"{names[first]}:{names[second]}"


def _ramp_name(name: Any, low: float, high: float) -> str:
    return f"{name} >= {low:.8g}" if low == high else f"hinge({name}, {low:.8g}, {high:.8g})"
