"""Match a frame's categorical columns to their tables of targets, keeping them as codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maxent.data.columns import Categories
from maxent.data.frames import variable_key
from maxent.data.levels import encode_jointly
from maxent.distributions.constraints import Evaluated
from maxent.distributions.marginal import Marginal
from maxent.distributions.nesting import Nesting, nesting
from maxent.distributions.points import Points
from maxent.distributions.rounding import reconcile
from maxent.errors import InfeasibleError, listing
from maxent.linalg import Array, Codes, is_lazy, lookup
from maxent.weighting.cells import Cells, merge
from maxent.weighting.inputs import has_column, ones, read_all_labels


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
        self.cells = (merge if may_merge else Cells)(read, ones(points))
        self._columns = {
            key: Categories(codes, column.levels)
            for key, column, codes in zip(named, read, self.cells.codes, strict=True)
        }
        nested = self._nesting([name for _, name in named.values()])
        self._marginals, self.notes = reconcile(marginals, nested)

    def _nesting(self, names: list[str]) -> Nesting:
        columns = self._columns
        if any(map(is_lazy, columns.values())):
            return {}
        by_code = nesting({key: column.codes for key, column in columns.items()}, names)
        return {
            (fine, coarse): {
                columns[fine].levels[code]: columns[coarse].levels[held_by]
                for code, held_by in holder.items()
            }
            for (fine, coarse), holder in by_code.items()
        }

    def _crossed(self, marginal: Marginal) -> Categories:
        columns = [self._columns[variable_key(variable)] for variable in marginal.variables]
        if len(columns) == 1:
            return columns[0]
        codes, cells = encode_jointly([column.codes for column in columns], marginal.names)
        levels = (
            tuple(column.levels[code] for column, code in zip(columns, cell, strict=True))
            for cell in cells
        )
        return Categories(codes, tuple(levels))

    def evaluate(self, masses: Array) -> list[Evaluated]:
        """The dummies and the targets of each margin, given the cells' base weights."""
        parts, has_gaps = [], not masses.all()
        for marginal in self._marginals:
            column, width = self._crossed(marginal), len(marginal.levels)
            rows = marginal.positions(column.levels)
            marginal.require_support(rows, column.levels)
            codes = lookup(rows.astype(np.min_scalar_type(-width)), column.codes)
            if has_gaps:
                _require_weight(marginal, np.bincount(codes, masses, width))
            parts.append(Evaluated(Codes(codes, width), marginal.targets()))
        return parts


def _require_weight(marginal: Marginal, masses: Array) -> None:
    empty = np.flatnonzero((masses == 0) & (marginal.shares > 0))
    if names := [marginal.level_name(marginal.levels[row]) for row in empty]:
        raise InfeasibleError(
            f"There is a positive target for {listing(names)}, whose rows all have a base weight "
            "of 0. Merge it with another level, or set its target to 0.",
            names[:1],
        )
