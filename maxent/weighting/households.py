"""Rows that must share one weight, as the members of a household do."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from maxent.data.frames import is_name
from maxent.data.levels import require_no_blank
from maxent.distributions.constraints import Evaluated
from maxent.distributions.points import Points
from maxent.linalg import Array, InMemory, Rows, as_dense, in_memory, is_small, wrap
from maxent.weighting.cells import Cells
from maxent.weighting.inputs import read_groups

# Base weights this close, relatively, differ only by the rounding of the sums that made them.
_SAME_WEIGHT = 1e-12


class Households(Cells):
    """A cell for each household, whose features are its members' means. All are in memory."""

    def __init__(self, codes: Array, labels: Array, name: str) -> None:
        self.of_row = codes
        self.counts = InMemory(np.bincount(codes).astype(float))
        self._labels = labels
        self._name = name
        self._member = np.empty(len(labels), np.intp)
        self._member[codes] = np.arange(len(codes))

    def among(self, rows: Array) -> "Households":
        """Those of some rows, in the order that they have here."""
        positions, codes = np.unique(self.of_row[rows], return_inverse=True)
        return Households(codes, self._labels[positions], self._name)

    def sum(self, values: Rows[Array]) -> Rows[Array]:
        return InMemory(np.bincount(self.of_row, in_memory(values)))

    def mean(self, values: Rows[Array]) -> Rows[Array]:
        return self.sum(values).map(np.divide, self.counts)

    def spread(self, values: Rows[Array]) -> Rows[Array]:
        return InMemory(in_memory(values)[self.of_row])

    def shared(self, values: Array, what: str, remedy: str, rtol: float = 0.0) -> Array:
        """Each household's value, which all its members must have."""
        own = values[self._member]
        differs = ~np.isclose(values, own[self.of_row], rtol=rtol, atol=0)
        if differs.any():
            split = np.unique(self.of_row[differs])
            others = f", as do {len(split) - 1:,} more" if len(split) > 1 else ""
            raise ValueError(
                f"The rows with {self._name}={self._labels[split[0]]!r} are weighted together, but "
                f"have more than one {what}{others}. {remedy}"
            )
        return own

    def one_base_weight(self, base: Rows[Array]) -> Rows[Array]:
        remedy = "Give them all the same one, such as their mean."
        own = self.shared(in_memory(base), "base weight", remedy, _SAME_WEIGHT)
        return self.spread(InMemory(own))

    def averaged(self, parts: list[Evaluated]) -> list[Evaluated]:
        """The same constraints, on the households."""
        rows = len(self.of_row)
        shares = 1 / in_memory(self.counts)[self.of_row]
        shape = len(self._labels), rows
        mixing = sparse.csc_array((shares, self.of_row, np.arange(rows + 1)), shape)
        return [self._averaged(part, mixing) for part in parts]

    def _averaged(self, part: Evaluated, mixing: Any) -> Evaluated:
        values = wrap(part.values).load().stored()
        means = mixing @ values
        if is_small(wrap(np.broadcast_to(0.0, means.shape))):
            means = as_dense(means)
        if part.event is None:
            return replace(part, values=wrap(means) if part.is_margin else means)
        what = f"value of the event of {part.targets.names[0]!r}"
        remedy = "State E[r | event] = c as a Moment of event·(r − c), with the target 0."
        return replace(part, values=means, event=self.shared(part.event, what, remedy))


def read_households(points: Points, together: Any) -> Households | None:
    if together is None:
        return None
    name = str(together) if is_name(together) else "together"
    codes, levels = read_groups(points, together, name)
    require_no_blank(levels, f"Column {name!r}")
    return Households(in_memory(codes).astype(np.intp), np.fromiter(levels, object), name)
