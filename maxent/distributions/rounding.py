"""Make margins that were rounded separately describe one population."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from maxent.data.frames import variable_key
from maxent.distributions.marginal import Marginal
from maxent.distributions.nesting import Nesting
from maxent.errors import InfeasibleError, listing
from maxent.linalg import Array

# Published tables are rounded, so their totals differ a little.
ROUNDING = 0.02
# Shares this close, relatively, differ only as floating-point sums do.
AGREEMENT = 1e-12
# Tables are fitted more closely than that, since their errors add up in a later one.
_SETTLED = 4e-15
_MOST_SWEEPS = 1000
_MOST_DECIMALS = 6
# Shares and percentages add up to these, but for as much as many rounded cells may lose.
_WHOLES = 1, 100
_MOST_LOST = 0.05

Columns: TypeAlias = dict[Any, Sequence[Any]]
"""For each variable that a table determines, by key, its value at each of the table's levels."""


class _Shared(NamedTuple):
    """Totals that a table has in common with an earlier one."""

    groups: Array
    """Which total each of the table's levels counts towards."""
    wanted: Array
    earlier: Marginal
    earlier_groups: Array

    def totals(self, shares: Array) -> Array:
        return np.bincount(self.groups, shares, len(self.wanted))

    def is_met(self, shares: Array) -> bool:
        return bool((abs(self.totals(shares) - self.wanted) <= AGREEMENT * self.wanted).all())


def reconcile(
    constraints: Sequence[Any], nested: Nesting | None = None
) -> tuple[list[Any], tuple[str, ...]]:
    """The constraints with their tables made to agree, and a note on each adjustment.

    Tables share the totals of their common variables, and of any that theirs are `nested` in.
    Tables that differ by more than rounding on totals that they share are left as they are, for
    the fit to name the conflict.
    """
    tables = {j: c for j, c in enumerate(constraints) if isinstance(c, Marginal) and c.is_rounded}
    notes = _note_on_totals([c for c in constraints if isinstance(c, Marginal)])
    held = [variable_key(variable) for table in tables.values() for variable in table.variables]
    if len(set(held)) == len(held) and not nested:
        return list(constraints), notes
    reconciled = list(constraints)
    holding: dict[Any, list[Marginal]] = defaultdict(list)
    columns: dict[Marginal, Columns] = {}
    for j in sorted(tables, key=lambda j: _precedence(tables[j])):
        table = tables[j]
        own = _columns(table, nested or {})
        shared = _shared_totals(own, holding, columns)
        if not all(common.is_met(table.shares) for common in shared):
            shares = _adjusted(table, shared)
            if shares is not None:
                notes += (_note_on_overlap(table, shared),)
                reconciled[j] = table = table.with_shares(shares)
        columns[table] = own
        for key in own:
            holding[key].append(table)
    return reconciled, notes


def _title(table: Marginal) -> str:
    return " × ".join(table.names)


def _note_on_totals(tables: Sequence[Marginal]) -> tuple[str, ...]:
    totals = [table.total for table in tables]
    if all(math.isclose(total, totals[0]) for total in totals):
        return ()
    shown = listing(f"{table.total:.10g} for {_title(table)}" for table in tables)
    are_near = max(totals) - min(totals) <= ROUNDING * max(totals) * (1 + 1e-12)
    if not (are_near or any(all(_rounds(table, whole) for table in tables) for whole in _WHOLES)):
        raise ValueError(
            f"The margins' totals disagree by more than {ROUNDING:.0%}: {shown}. Give them all "
            "as counts of one population, or all as shares."
        )
    return (f"The margins were rescaled to one total. Their totals were {shown}.",)


def _rounds(table: Marginal, whole: float) -> bool:
    """Whether the last digits of its cells explain why these shares miss their whole."""
    room = _half_digit(table) * table.total * len(table.levels)
    return abs(table.total - whole) <= min(room, _MOST_LOST * whole) * (1 + 1e-12)


def _note_on_overlap(table: Marginal, shared: Sequence[_Shared]) -> str:
    unmet = [common for common in shared if not common.is_met(table.shares)]
    gap = max(abs(common.totals(table.shares) - common.wanted).max() for common in unmet)
    others = listing(dict.fromkeys(_title(common.earlier) for common in unmet))
    return (
        f"The margin {_title(table)} was rescaled to the totals that it shares with {others}. "
        f"They differed by up to {gap * table.total:.3g} in {table.total:.10g}."
    )


def _precedence(table: Marginal) -> tuple[Any, ...]:
    """Fewer cells carry less rounding. The rest makes the order of declaration not matter."""
    return len(table.levels), sorted(table.names), np.sort(table.shares).tolist()


def _columns(table: Marginal, nested: Nesting) -> Columns:
    keys = [variable_key(variable) for variable in table.variables]
    parts = zip(*table.levels, strict=True) if len(keys) > 1 else [table.levels]
    own: Columns = dict(zip(keys, parts, strict=True))
    for (fine, coarse), holder in nested.items():
        if fine in keys and coarse not in own:
            own[coarse] = [holder.get(level) for level in own[fine]]
    return own


def _shared_totals(
    own: Columns, holding: dict[Any, list[Marginal]], columns: dict[Marginal, Columns]
) -> list[_Shared]:
    """For each set of variables that it has in common with earlier tables, the first of them."""
    common: dict[Marginal, list[Any]] = defaultdict(list)
    for key in own:
        for earlier in holding[key]:
            common[earlier].append(key)
    first = {tuple(keys): earlier for earlier, keys in reversed(common.items())}
    shared = []
    for keys, earlier in first.items():
        codes: dict[Any, int] = {}
        groups = _groups(own, keys, codes)
        theirs = _groups(columns[earlier], keys, codes)
        wanted = np.bincount(theirs, earlier.shares, len(codes))
        shared.append(_Shared(groups, wanted, earlier, theirs))
    return shared


def _groups(columns: Columns, keys: Sequence[Any], codes: dict[Any, int]) -> Array:
    """A code for each level's values of these variables. New values are added to `codes`."""
    parts = zip(*(columns[key] for key in keys), strict=True)
    return np.array([codes.setdefault(part, len(codes)) for part in parts], np.intp)


def _adjusted(table: Marginal, shared: Sequence[_Shared]) -> Array | None:
    """The nearest shares with the wanted totals, by proportional fitting, if rounding explains."""
    if not all(_differ_by_rounding(table, common) for common in shared):
        return None
    for common in shared:
        _refuse_rounded_away(table, common)
    shares = table.shares
    for _ in range(_MOST_SWEEPS):
        before = shares
        for common in shared:
            totals = common.totals(shares)
            shares = shares * (common.wanted / np.where(totals > 0, totals, 1))[common.groups]
        if (abs(shares - before) <= _SETTLED * before).all():
            break
    return shares if all(common.is_met(shares) for common in shared) else None


def _refuse_rounded_away(table: Marginal, common: _Shared) -> None:
    """A target of 0 removes its rows, so no rescaling can give them the share that they have."""
    is_lost = (common.totals(table.shares) == 0) & (common.wanted > 0)
    if names := [table.level_name(table.levels[j]) for j in np.flatnonzero(is_lost[common.groups])]:
        raise InfeasibleError(
            f"The margin {_title(table)} gives 0 to {listing(map(repr, names))}, which removes "
            f"those rows, but the margin {_title(common.earlier)} gives them a share. If the zeros "
            "were rounded, spread that share over them.",
            names,
        )


def _differ_by_rounding(table: Marginal, common: _Shared) -> bool:
    """Each total is within 2% of the other or, if it is small, within its cells' last digits."""
    own = common.totals(table.shares)
    count = len(common.wanted)
    gap = abs(own - common.wanted)
    room = _half_digit(table) * np.bincount(common.groups, minlength=count)
    room += _half_digit(common.earlier) * np.bincount(common.earlier_groups, minlength=count)
    allowed = ROUNDING * np.minimum(own, common.wanted) * (1 + 1e-12)
    return bool((gap <= np.maximum(allowed, np.minimum(room, ROUNDING))).all())


def _half_digit(table: Marginal) -> float:
    """The most that rounding can have moved one cell, as a share."""
    amounts = table.amounts
    for decimals in range(_MOST_DECIMALS + 1):
        if np.allclose(amounts, amounts.round(decimals), rtol=1e-12, atol=0):
            return 0.5 * 10.0**-decimals / table.total
    return 0.0
