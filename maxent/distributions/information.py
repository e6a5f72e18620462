"""Entropy and its relatives, for tables of probabilities or counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import entr, rel_entr

from maxent.data.frames import index_of
from maxent.data.numbers import as_finite
from maxent.linalg import Array


def in_base(nats: float, base: float | None) -> float:
    if base is not None and not (base > 0 and base != 1):
        raise ValueError(f"base must be positive and not 1, not {base!r}.")
    return float(nats if base is None else nats / np.log(base)) + 0.0


def _table(table: Any, what: str = "The table", two_way: bool = False) -> Array:
    amounts = as_finite(list(table.values()) if isinstance(table, Mapping) else table, what)
    if amounts.min(initial=0) < 0 or not amounts.any():
        raise ValueError(f"{what} must have no negative entry, and at least one positive.")
    if two_way and amounts.ndim != 2:
        raise ValueError(f"{what} must have two dimensions, not shape {amounts.shape}.")
    return amounts / amounts.sum()


def entropy(table: Any, base: float | None = None) -> float:
    """The entropy of a table of any shape, normalised first. In nats unless `base` is given."""
    return in_base(entr(_table(table)).sum(), base)


def conditional_entropy(table: Any, base: float | None = None) -> float:
    """H(rows | columns) of a two-way table."""
    joint = _table(table, two_way=True)
    return in_base(-rel_entr(joint, joint.sum(axis=0)).sum(), base)


def mutual_information(table: Any, base: float | None = None) -> float:
    """I(rows; columns) = H(rows) − H(rows | columns) of a two-way table."""
    joint = _table(table, two_way=True)
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return in_base(max(rel_entr(joint, independent).sum(), 0), base)


def kl_divergence(p: Any, q: Any, base: float | None = None) -> float:
    """D(p ‖ q), infinite if p has mass where q has none. Labelled tables are matched by label."""
    if all(isinstance(table, Mapping) or index_of(table) is not None for table in (p, q)):
        import pandas as pd

        p, q = (pd.Series(table) if isinstance(table, Mapping) else table for table in (p, q))
        p, q = _table_by_label(p, q), _table_by_label(q, p)
    p, q = _table(p, "p"), _table(q, "q")
    if p.shape != q.shape:
        raise ValueError(f"p has shape {p.shape}, but q has shape {q.shape}.")
    return in_base(max(rel_entr(p, q).sum(), 0), base)


def _table_by_label(table: Any, other: Any) -> Any:
    """A label that only the other table has gets probability 0."""
    if all(mine.equals(theirs) for mine, theirs in zip(table.axes, other.axes, strict=False)):
        return table
    for axis, (mine, theirs) in enumerate(zip(table.axes, other.axes, strict=False)):
        if not mine.isin(theirs).any():
            raise ValueError(
                "p and q have no labels in common. Use .to_numpy() to pair by position."
            )
        table = table.reindex(sorted({*mine, *theirs}, key=repr), axis=axis, fill_value=0)
    return table


def effective_size(weights: Array) -> float:
    """Kish's (Σw)² / Σw²."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))
