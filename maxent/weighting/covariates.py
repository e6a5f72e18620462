"""The terms that `balance` matches: numeric columns, their central powers, and levels."""

from collections.abc import Callable, Hashable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, NoReturn

import numpy as np

from maxent.data import frames
from maxent.data.columns import Categories, read_column
from maxent.data.labels import by_label, is_labelled
from maxent.distributions.constraints import Constraints, Evaluated, Targets
from maxent.distributions.points import Points
from maxent.linalg import Array, Codes, InMemory, collect, constant
from maxent.linalg.views import SMALL_DENSE_ENTRIES
from maxent.weighting.inputs import each_column, require_finite_rows

# Higher powers are too nearly collinear to be matched in double precision.
_HIGHEST_MOMENT = 8
# Not a power of two, which would make the columns of a block compete for the same cache lines.
_BLOCK_ROWS = 8_400
# Short columns are averaged together, up to so many entries at a time.
_BUNDLE_ENTRIES = 1 << 15


class Group(NamedTuple):
    """Some rows, and their positive base weights unless those are equal."""

    rows: Array
    weights: Array | None

    @property
    def shares(self) -> Array:
        if self.weights is None:
            return constant(1 / len(self.rows), len(self.rows))
        return self.weights / self.weights.sum()

    def average(self, values: Array) -> Array:
        """The mean along the last axis, of values on these rows, to the last digits.

        A rougher one would make a constant or a redundant covariate look unattainable.
        """
        first = self._rough_average(values)
        return first + self._rough_average(values - first[..., None])

    def _rough_average(self, values: Array) -> Array:
        if self.weights is None:
            return values.sum(axis=-1) / len(self.rows)
        return (values * self.weights).sum(axis=-1) / self.weights.sum()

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


class Power(NamedTuple):
    """A numeric column or, from the second power on, that power of its distance from `centre`."""

    covariate: Hashable
    column: Array
    power: int = 1
    centre: float = 0.0

    @property
    def name(self) -> str:
        return f"({self.covariate} - mean)^{self.power}" if self.power > 1 else str(self.covariate)


def _values(terms: Sequence[Power], rows: Array) -> Array:
    """The terms on some rows, with a row for each term."""
    values = np.empty((len(terms), len(rows)))
    for term, out in zip(terms, values, strict=True):
        if term.column.dtype == float and term.column.flags.c_contiguous:
            # Unless told what to do with a bad index, `take` buffers its output.
            term.column.take(rows, out=out, mode="clip")
        else:
            out[:] = term.column[rows]
        if term.power > 1:
            out -= term.centre
            out **= term.power
    return values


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

    def _by_term(self, group: Group, reduce: Callable[[Array], Array]) -> list[Array]:
        """Reduce the numeric terms on the group's rows, a few terms at a time."""
        step = max(_BUNDLE_ENTRIES // len(group.rows), 1)
        bundles = [self.powers[start : start + step] for start in range(0, len(self.powers), step)]
        return each_column(lambda own: reduce(_values(own, group.rows)), bundles, len(group.rows))

    def means(self, group: Group) -> Array:
        numeric = self._by_term(group, group.average)
        return np.concatenate([*numeric, *map(group.level_shares, self.categorical.values())])

    def variances(self, group: Group) -> Array:
        """With no correction for degrees of freedom, so p(1 − p) for a level."""

        def variances(values: Array) -> Array:
            return group.average((values - group.average(values)[:, None]) ** 2)

        shares = map(group.level_shares, self.categorical.values())
        return np.concatenate([*self._by_term(group, variances), *(p * (1 - p) for p in shares)])

    def _numeric(self, rows: Array) -> Array:
        """The numeric terms, stored row by row, since the solver takes samples of rows."""
        if len(rows) * len(self.powers) <= SMALL_DENSE_ENTRIES:
            return _values(self.powers, rows).T  # the solver would copy it into columns
        matrix = np.empty((len(rows), len(self.powers)))

        def fill(start: int) -> None:
            cut = slice(start, start + _BLOCK_ROWS)
            matrix[cut] = _values(self.powers, rows[cut]).T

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
            scores += slope * (_values([term], rows)[0] - middle)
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
    centre = population.average(_values([term], population.rows))[0]
    return [Power(term.covariate, column, power, centre) for power in range(1, order + 1)]


def per_covariate(option: Any, names: list[Any], default: float, what: str) -> dict[Any, Any]:
    """Read one number for all the covariates, or a dict with numbers for some."""
    if isinstance(option, Real):
        return dict.fromkeys(names, option)
    if not is_labelled(option):
        raise TypeError(f"{what} must be a number, or a dict by covariate, not {option!r}.")
    values = by_label(option, names, what, "the covariates", default=default)
    return dict(zip(names, values, strict=True))
