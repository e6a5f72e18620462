"""The terms that `balance` matches: numeric columns, their central powers, and levels."""

from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, NoReturn

import numpy as np

from maxent.data import frames
from maxent.data.columns import Categories, read_column
from maxent.data.labels import by_label, is_labelled
from maxent.distributions.constraints import Constraints, Evaluated, Targets
from maxent.distributions.points import Points
from maxent.linalg import Array, Codes, Dense, InMemory, collect, is_small
from maxent.weighting.inputs import each_column, require_finite_rows

# Higher powers are too nearly collinear to be matched in double precision.
_HIGHEST_MOMENT = 8
# Not a power of two, which would make the columns of a block compete for the same cache lines.
_BLOCK_ROWS = 8_400


class Group(NamedTuple):
    """Some rows, and their positive base weights unless those are equal."""

    rows: Array
    weights: Array | None

    @property
    def shares(self) -> Array:
        if self.weights is None:
            return np.broadcast_to(1 / len(self.rows), len(self.rows))
        return self.weights / self.weights.sum()

    def average(self, values: Array) -> float:
        """The mean of values on these rows, to the last digits.

        A rougher one would make a constant or a redundant covariate look unattainable.
        """
        first = self._rough_average(values)
        return float(first + self._rough_average(values - first))

    def _rough_average(self, values: Array) -> float:
        if self.weights is None:
            return values.sum() / len(values)
        return (values * self.weights).sum() / self.weights.sum()

    def level_shares(self, column: Categories) -> Array:
        codes = column.codes[self.rows]
        count = len(column.levels)
        if self.weights is None:
            return np.bincount(codes, minlength=count) / len(codes)
        # Multiples of 2⁻⁵² add up exactly, which leaves only tiny remainders to round.
        shares = self.shares
        coarse = (shares + 1) - 1
        sums = np.bincount(codes, coarse, count) + np.bincount(codes, shares - coarse, count)
        return sums / sums.sum()


@dataclass(frozen=True)
class Power:
    """A numeric column or, from the second power on, that power of its distance from `centre`."""

    covariate: Hashable
    column: Array
    power: int = 1
    centre: float = 0.0

    @property
    def name(self) -> str:
        return f"({self.covariate} - mean)^{self.power}" if self.power > 1 else str(self.covariate)

    def at(self, rows: Array, out: Array | None = None) -> Array:
        out = np.empty(len(rows)) if out is None else out
        if self.column.dtype == float and self.column.flags.c_contiguous:
            # Unless told what to do with a bad index, `take` buffers its output.
            self.column.take(rows, out=out, mode="clip")
        else:
            out[:] = self.column[rows]
        if self.power > 1:
            out -= self.centre
            out **= self.power
        return out


class Covariates:
    """Numeric terms come first, as one dense block, and then each column's levels."""

    def __init__(self, points: Points, names: list[Any], moments: Any, population: Group) -> None:
        self.powers: list[Power] = []
        self.categorical: dict[Hashable, Categories] = {}
        orders = per_covariate(moments, names, 1, "moments")
        for name in names:
            order = _checked_order(orders[name])
            column = read_column(frames.column(points.data, name), name)
            if isinstance(column, Categories):
                if is_labelled(moments) and order > 1:
                    raise ValueError(f"{name!r} is categorical, so it has no higher moments.")
                self.categorical[name] = column
            else:
                self.powers += _powers(Power(name, column), order, population)
        self.names = [term.name for term in self.powers]
        self.owners = [term.covariate for term in self.powers]
        for name, own in self.categorical.items():
            self.names += [f"{name}={level}" for level in own.levels]
            self.owners += [name] * len(own.levels)

    def name_non_finite(self, points: Points) -> NoReturn:
        """Say why a sum over the terms was not finite."""
        for term in self.powers:
            require_finite_rows(points, InMemory(term.column), f"The covariate {term.covariate!r}")
        raise ValueError("A covariate, or a power of one, is too large to add up. Rescale it.")

    def means(self, group: Group) -> Array:
        numeric = each_column(
            lambda t: group.average(t.at(group.rows)), self.powers, len(group.rows)
        )
        return np.concatenate([numeric, *map(group.level_shares, self.categorical.values())])

    def variances(self, group: Group) -> Array:
        """With no correction for degrees of freedom, so p(1 − p) for a level."""
        means = self.means(group)
        count = len(self.powers)

        def variance(j: int) -> float:
            return group.average((self.powers[j].at(group.rows) - means[j]) ** 2)

        numeric = each_column(variance, range(count), len(group.rows))
        return np.concatenate([numeric, (means * (1 - means))[count:]])

    def _numeric(self, rows: Array) -> Array:
        """The numeric terms, stored row by row, since the solver takes samples of rows."""
        matrix = np.empty((len(rows), len(self.powers)))
        if is_small(Dense(matrix)):  # the solver would copy it into columns
            return np.array([term.at(rows) for term in self.powers]).T

        def fill(start: int) -> None:
            own = rows[start : start + _BLOCK_ROWS]
            columns = np.empty((len(self.powers), len(own)))
            for term, column in zip(self.powers, columns, strict=True):
                term.at(own, out=column)
            matrix[start : start + _BLOCK_ROWS] = columns.T

        collect(fill, range(0, len(rows), _BLOCK_ROWS))
        return matrix

    def constraints(self, rows: Array, target: Array, slack: Array) -> Constraints:
        """Ask that these rows have means within `slack` of the target."""
        blocks: list[Any] = [self._numeric(rows)] if self.powers else []
        blocks += [Codes(c.codes[rows], len(c.levels)) for c in self.categorical.values()]
        parts = []
        start = 0
        for block in blocks:
            cut = slice(start, start + block.shape[1])
            start = cut.stop
            aim = target[cut]
            room = slack[cut]
            parts.append(
                Evaluated(block, Targets(self.names[cut], aim, aim - room, aim + room, 0 * aim))
            )
        return Constraints(parts)

    def scores(self, rows: Array, slopes: Array, centre: Array) -> Array:
        """slopes·(x − centre) for each of these rows."""
        scores = np.zeros(len(rows))
        start = len(self.powers)
        for term, slope, middle in zip(self.powers, slopes, centre, strict=False):
            scores += slope * (term.at(rows) - middle)
        for column in self.categorical.values():
            cut = slice(start, start + len(column.levels))
            start = cut.stop
            scores += slopes[cut][column.codes[rows]] - slopes[cut] @ centre[cut]
        return scores


def _checked_order(order: Any) -> int:
    if not (isinstance(order, Integral) and 1 <= int(order) <= _HIGHEST_MOMENT):
        raise ValueError(
            f"moments must be a whole number from 1 to {_HIGHEST_MOMENT}, not {order!r}."
        )
    return int(order)


def _powers(term: Power, order: int, population: Group) -> list[Power]:
    column = term.column
    # The mean of a column with two values fixes all its moments.
    if order == 1 or ((column == column.min()) | (column == column.max())).all():
        return [term]
    centre = population.average(term.at(population.rows))
    return [Power(term.covariate, column, power, centre) for power in range(1, order + 1)]


def per_covariate(option: Any, names: list[Any], default: float, what: str) -> dict[Any, Any]:
    """Read one number for all the covariates, or a dict with numbers for some."""
    if isinstance(option, Real):
        return dict.fromkeys(names, option)
    if not is_labelled(option):
        raise TypeError(f"{what} must be a number, or a dict by covariate, not {option!r}.")
    values = by_label(option, names, what, "the covariates", default=default)
    return dict(zip(names, values, strict=True))
