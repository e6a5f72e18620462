"""Match a frame's categorical columns to their tables of targets, keeping them as codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maxent.data.frames import variable_key
from maxent.data.parts import encode_rows, pair_codes
from maxent.distributions.constraints import Evaluated
from maxent.distributions.marginal import Marginal
from maxent.distributions.nesting import Nesting, nesting
from maxent.distributions.points import Points
from maxent.distributions.rounding import reconcile
from maxent.errors import InfeasibleError, listing
from maxent.linalg import Array, Codes, Rows, column_sums, in_memory, unwrapped
from maxent.weighting.cells import Cells, merge
from maxent.weighting.inputs import Labels, has_column, ones, read_all_labels


def declared_margins(margins: Any, points: Points) -> list[Marginal]:
    if margins is None:
        return []
    if not hasattr(margins, "items"):
        raise TypeError(
            "margins must be a dict such as {'sex': {'f': 51, 'm': 49}}, not "
            f"{type(margins).__name__}. Marginal objects go in constraints=."
        )
    return [
        Marginal([key] if has_column(points, key) else key, table) for key, table in margins.items()
    ]


class Margins:
    """The margins' columns, each read once, and the cells that their rows fall in."""

    def __init__(self, marginals: Sequence[Marginal], points: Points, may_merge: bool) -> None:
        named = {
            variable_key(variable): (variable, name)
            for marginal in marginals
            for variable, name in zip(marginal.variables, marginal.names, strict=True)
        }
        read = read_all_labels(points, [*named.values()])
        self.cells = (merge if may_merge else Cells)(
            read, ones(read[0].codes if read else points.source.blank)
        )
        self._columns = {
            key: Labels(codes, column.levels)
            for key, column, codes in zip(named, read, self.cells.codes, strict=True)
        }
        nested = self._nesting([name for _, name in named.values()])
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

    def _crossed(self, marginal: Marginal) -> Labels:
        first, *others = (self._columns[variable_key(variable)] for variable in marginal.variables)
        if not others:
            return first
        codes = first.codes
        cells: list[tuple[Any, ...]] = [(level,) for level in first.levels]
        for column in others:
            width = len(column.levels)
            codes, pairs = encode_rows(codes.map(pair_codes, column.codes, width), "")
            cells = [(*cells[pair // width], column.levels[pair % width]) for pair in pairs]
        return Labels(codes, tuple(cells))

    def evaluate(self, masses: Rows[Array], has_gaps: bool) -> list[Evaluated]:
        """The dummies and the targets of each margin, given the cells' base weights."""
        parts = []
        for marginal in self._marginals:
            column = self._crossed(marginal)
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
