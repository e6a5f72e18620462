"""Entropy and its relatives, for tables of probabilities or counts."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import entr, rel_entr

from maxent.data import frames
from maxent.data.counts import amounts_only
from maxent.data.grids import as_rounded
from maxent.data.labels import (
    COUNTED,
    is_labelled,
    keys,
    level_order,
    refuse_bare_column,
    require_distinct,
)
from maxent.data.levels import as_labels, encode, folded, lookalike
from maxent.data.numbers import as_finite
from maxent.errors import listing
from maxent.linalg import Array
from maxent.typing import Amounts, HasPdf, HasPmf


def in_base(nats: float, base: float | None) -> float:
    if base is not None and not (base > 0 and base != 1):
        raise ValueError(f"base must be positive and not 1, not {base!r}.")
    return float(nats if base is None else nats / np.log(base)) + 0.0


def _table(table: Any, what: str = "The table", two_way: bool = False) -> Array:
    table = amounts_only(table, what)
    if two_way and is_labelled(table) and not frames.is_frame(table):
        table = _unstacked(table, what)
    return _shares(table, what, two_way)


def _shares(table: Any, what: str, two_way: bool = False) -> Array:
    amounts = as_finite(list(table.values()) if isinstance(table, Mapping) else table, what)
    if amounts.min(initial=0) < 0 or not amounts.any():
        raise ValueError(f"{what} must have no negative entry, and at least one positive.")
    if two_way and amounts.ndim != 2:
        raise ValueError(f"{what} must have two dimensions, not shape {amounts.shape}.")
    return amounts / amounts.sum()


def _unstacked(table: Any, what: str) -> Any:
    """A dict or a Series by pairs of labels, as rows and columns. A pair left out is 0."""
    cells = _cells(table, what)
    if not all(isinstance(label, tuple) and len(label) == 2 for label in cells):
        return table
    rows, columns = (encode(as_labels(side), what)[0] for side in zip(*cells, strict=True))
    grid = np.zeros((rows.max() + 1, columns.max() + 1))
    grid[rows, columns] = list(cells.values())
    return grid


def _cells(table: Any, what: str, two_way: bool = False) -> dict[Any, float]:
    """The amount under each label. In a two-way frame, that is a row's and a column's."""
    index = frames.index_of(table)
    if isinstance(table, Mapping):
        labels = list(table)
        table = list(table.values())
        if any(map(np.ndim, table)):
            raise TypeError(f"{what} is a dict of sequences. Make it a frame.")
    elif not frames.is_frame(table) or (index is not None and table.shape[1] == 1 and not two_way):
        labels = list(index)
    elif len(table) == 1 and not two_way:
        labels = frames.column_names(table)
    else:
        labels = list(
            product(range(len(table)) if index is None else index, frames.column_names(table))
        )
    labels = list(map(_with_one_gap, keys(labels)))
    require_distinct(labels, what)
    return dict(zip(labels, as_finite(table, what).ravel().tolist(), strict=True))


def _with_one_gap(label: Any) -> Any:
    """NaN, NA and NaT as None, which is equal to itself."""
    if isinstance(label, tuple):
        return tuple(map(_with_one_gap, label))
    if type(label) in (str, int):
        return label
    import pandas as pd

    return None if pd.isna(label) is True else label


def entropy(table: Amounts, base: float | None = None) -> float:
    """The entropy of a table of any shape, normalised first. In nats unless `base` is given.

    Parameters
    ----------
    table : array, dict, Series or frame
        Probabilities or counts.
    base : float, optional
        Of the logarithm: 2 gives bits. By default the answer is in nats.

    Returns
    -------
    float

    Examples
    --------
    >>> me.entropy([2, 1, 1], base=2)
    1.5

    References
    ----------
    Shannon (1948). A mathematical theory of communication. Bell System Technical Journal 27.
    """
    return in_base(entr(_table(table)).sum(), base)


def conditional_entropy(table: Amounts, base: float | None = None) -> float:
    """H(rows | columns) of a two-way table.

    Parameters
    ----------
    table : array, dict, Series or frame
        Probabilities or counts.
    base : float, optional
        Of the logarithm: 2 gives bits. By default the answer is in nats.

    Returns
    -------
    float

    Examples
    --------
    >>> me.conditional_entropy([[1, 1], [1, 1]], base=2)
    1.0

    References
    ----------
    Shannon (1948). A mathematical theory of communication. Bell System Technical Journal 27.
    """
    joint = _table(table, two_way=True)
    return in_base(-rel_entr(joint, joint.sum(axis=0)).sum(), base)


def mutual_information(table: Amounts, base: float | None = None) -> float:
    """I(rows; columns) = H(rows) − H(rows | columns) of a two-way table.

    Parameters
    ----------
    table : array, dict, Series or frame
        Probabilities or counts.
    base : float, optional
        Of the logarithm: 2 gives bits. By default the answer is in nats.

    Returns
    -------
    float

    Examples
    --------
    >>> me.mutual_information([[1, 0], [0, 1]], base=2)
    1.0

    References
    ----------
    Shannon (1948). A mathematical theory of communication. Bell System Technical Journal 27.
    """
    joint = _table(table, two_way=True)
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    return in_base(max(rel_entr(joint, independent).sum(), 0), base)


def kl_divergence(
    p: Amounts | HasPdf | HasPmf, q: Amounts | HasPdf | HasPmf, base: float | None = None
) -> float:
    """D(p ‖ q), infinite if p has mass where q has none.

    p and q are two results of `solve`, or two tables. Labelled tables are matched by label.

    Parameters
    ----------
    p : distribution, array, dict, Series or frame
    q : likewise
    base : float, optional
        Of the logarithm: 2 gives bits. By default the answer is in nats.

    Returns
    -------
    float

    Examples
    --------
    >>> me.kl_divergence({"a": 1}, {"b": 3, "a": 1}, base=2)
    2.0

    References
    ----------
    Kullback and Leibler (1951). On information and sufficiency. Annals of Mathematical Statistics
    22.
    """
    if any(hasattr(type(given), "log_ratio") for given in (p, q)):
        # It reaches every kind of distribution, each of which imports this module.
        from maxent.distributions.divergence import between_fits

        return in_base(max(between_fits(p, q), 0), base)
    for table, what in (p, "p"), (q, "q"):
        if frames.is_series(table) and getattr(table, "name", None) in COUNTED:
            refuse_bare_column(table, what)
    p = amounts_only(p, "p")
    q = amounts_only(q, "q")
    if is_labelled(p) and is_labelled(q) and not _have_same_axes(p, q):
        p, q = _by_label(p, q)
    elif is_labelled(p) != is_labelled(q):
        _require_plain_order(*((p, "p") if is_labelled(p) else (q, "q")))
    p = _shares(p, "p")
    q = _shares(q, "q")
    if p.shape != q.shape:
        raise ValueError(f"p has shape {p.shape}, but q has shape {q.shape}.")
    return in_base(max(rel_entr(p, q).sum(), 0), base)


def _require_plain_order(table: Any, what: str) -> None:
    """Beside an array, which is probably in the order of the labels."""
    if frames.is_frame(table):
        return
    labels = keys(list(table) if isinstance(table, Mapping) else table.index)
    are_numbers = all(isinstance(label, Real) for label in labels)
    is_by_amount = getattr(table, "name", None) in COUNTED
    with suppress(TypeError):  # labels of several types have no order
        if (are_numbers or is_by_amount) and labels != sorted(labels):
            raise ValueError(
                f"{what} is labelled {listing(map(repr, labels))}, and the other table has no "
                "labels, so it could be in that order or in sorted order. Label both or, to pair "
                "them by position, pass two arrays."
            )


def _have_same_axes(p: Any, q: Any) -> bool:
    if frames.index_of(p) is None or frames.index_of(q) is None or p.ndim != q.ndim:
        return False
    pairs = zip(p.axes, q.axes, strict=True)
    return all(mine.equals(theirs) and mine.names == theirs.names for mine, theirs in pairs)


def _axis_names(table: Any) -> list[Any]:
    if frames.index_of(table) is None:
        return []
    axes = table.axes[:1] if table.shape[1:] == (1,) else table.axes
    if table.ndim == 2 and len(table) == 1 and table.columns.nlevels > 1:
        axes = [table.columns]  # one row of cells
    return [name for axis in axes for name in axis.names]


def _by_label(p: Any, q: Any) -> tuple[list[float], list[float]]:
    """The amounts in one order. A label that only the other table has gets probability 0."""
    two_way = all(map(frames.is_frame, (p, q))) and max(min(p.shape), min(q.shape)) > 1
    first = _cells(p, "p", two_way)
    second = _cells(q, "q", two_way)
    if not _are_from_one_frame(p, q):
        refuse_bare_column(p, "p", list(second))
        refuse_bare_column(q, "q", list(first))
    if _is_transposed(_axis_names(p), _axis_names(q)):
        order = level_order(_axis_names(q), _axis_names(p))
        second = {tuple(label[j] for j in order): amount for label, amount in second.items()}
    if first.keys() != second.keys():
        first, second = _without_rounding(first), _without_rounding(second)
    if first.keys().isdisjoint(second):
        raise ValueError("p and q have no labels in common. Use .to_numpy() to pair by position.")
    spellings = {folded(label) for label in second.keys() - first.keys()}
    for label in first:
        if label not in second and folded(label) in spellings:
            raise ValueError(f"p has a label that q lacks.{lookalike(label, second)}")
    labels = first | second
    return [first.get(label, 0) for label in labels], [second.get(label, 0) for label in labels]


def _are_from_one_frame(p: Any, q: Any) -> bool:
    """Two columns under row numbers share those, in whatever order."""
    indexes = [frames.index_of(p), frames.index_of(q)]
    return all(index is not None and index.name is None for index in indexes)


def _without_rounding(cells: dict[Any, float]) -> dict[Any, float]:
    """With 0.30000000000000004 as 0.3, unless that would make two labels one."""
    rounded = {as_rounded(label): amount for label, amount in cells.items()}
    return rounded if len(rounded) == len(cells) else cells


def _is_transposed(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) > 1 and level_order(second, first) != [*range(len(first))]


def effective_size(weights: Array) -> float:
    """Kish's (Σw)² / Σw²."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))
