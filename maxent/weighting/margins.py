"""Match a frame's categorical columns to their tables of targets, keeping them as codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maxent.data.frames import variable_key
from maxent.distributions.constraints import Evaluated
from maxent.distributions.marginal import Marginal
from maxent.distributions.nesting import Nesting, nesting
from maxent.distributions.points import Points
from maxent.distributions.rounding import reconcile
from maxent.distributions.tables import refuse_other_column
from maxent.errors import InfeasibleError, listing
from maxent.linalg import Array, Codes, Rows, column_sums, in_memory, unwrapped
from maxent.weighting.cells import Cells, merge
from maxent.weighting.inputs import Labels, combinations, has_column, read_all_labels


def margin_tables(margins: Any, points: Points) -> list[tuple[Any, Any]]:
    """The variables and the table of each margin."""
    if margins is None:
        return []
    if not hasattr(margins, "items"):
        raise TypeError(
            "margins must be a dict such as {'sex': {'f': 51, 'm': 49}}, not "
            f"{type(margins).__name__}. Marginal objects go in constraints=."
        )
    return [([key] if has_column(points, key) else key, table) for key, table in margins.items()]


def _named(marginals: Sequence[Marginal]) -> dict[Any, tuple[Any, str]]:
    return {
        variable_key(variable): (variable, name)
        for marginal in marginals
        for variable, name in zip(marginal.variables, marginal.names, strict=True)
    }


def read_variables(marginals: Sequence[Marginal], points: Points) -> dict[Any, Labels]:
    """The margins' columns by key, each read once."""
    for marginal in marginals:
        refuse_other_column(points, marginal.variables, marginal.other_axes)
    named = _named(marginals)
    return dict(zip(named, read_all_labels(points, [*named.values()]), strict=True))


def crossed(marginal: Marginal, columns: dict[Any, Labels]) -> Labels:
    """The combination of the margin's variables in each row."""
    return combinations([columns[variable_key(variable)] for variable in marginal.variables])


class Margins:
    """The margins, made to agree, and the cells that the rows fall in."""

    def __init__(
        self,
        marginals: Sequence[Marginal],
        columns: dict[Any, Labels],
        ones: Rows[Array],
        may_merge: bool,
    ) -> None:
        self.cells = (merge if may_merge else Cells)([*columns.values()], ones)
        self._columns = {
            key: Labels(codes, column.levels)
            for (key, column), codes in zip(columns.items(), self.cells.codes, strict=True)
        }
        nested = self._nesting([name for _, name in _named(marginals).values()])
        self._marginals, self.notes = reconcile(marginals, nested)

    def _nesting(self, names: list[str]) -> Nesting:
        columns = self._columns
        if self.cells.counts.local is None:
            return {}
        by_code = nesting({key: in_memory(column.codes) for key, column in columns.items()}, names)
        return {
            (fine, coarse): {
                columns[fine].levels[code]: columns[coarse].levels[held_by]
                for code, held_by in holder.items()
            }
            for (fine, coarse), holder in by_code.items()
        }

    def evaluate(self, masses: Rows[Array], has_gaps: bool) -> list[Evaluated]:
        """The dummies and the targets of each margin, given the cells' base weights."""
        parts = []
        for marginal in self._marginals:
            column = crossed(marginal, self._columns)
            width = len(marginal.levels)
            rows = marginal.positions(column.levels)
            marginal.require_support(rows, column.levels)
            dummies = column.codes.map(_dummies, rows.astype(np.min_scalar_type(-width)), width)
            if has_gaps:
                _require_weight(marginal, dummies.reduce(column_sums, masses))
            parts.append(Evaluated(unwrapped(dummies), marginal.targets(), is_margin=True))
        return parts


def _dummies(codes: Array, positions: Array, width: int) -> Codes:
    return Codes(positions[codes], width)


def _require_weight(marginal: Marginal, masses: Array) -> None:
    empty = np.flatnonzero((masses == 0) & (marginal.shares > 0))
    if names := [marginal.level_name(marginal.levels[row]) for row in empty]:
        raise InfeasibleError(
            f"There is a positive target for {listing(names)}, whose rows all have a base weight "
            "of 0. Merge it with another level, or set its target to 0.",
            names[:1],
        )
