"""Read a seed and its margins, and give the result the seed's labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from scipy import sparse

from maxent.data import frames
from maxent.data.headings import with_row_labels
from maxent.data.indexes import levels_of, with_flat_index
from maxent.data.labels import (
    by_field,
    by_label,
    is_labelled,
    keys,
    positions,
    refuse_bare_column,
    refuse_half_named,
    refuse_sorted_column,
    require_distinct,
    stand_for_positions,
    with_labels,
)
from maxent.data.levels import folded
from maxent.data.numbers import as_numbers
from maxent.data.series import is_a
from maxent.data.totals import total_along
from maxent.distributions.scaling.kernel import Seed
from maxent.distributions.scaling.margins import Axis, Margin, Margins, blocks
from maxent.distributions.tables import read_table
from maxent.errors import listing
from maxent.linalg import TINY, Array, collect

# The result alone then takes 4 GB.
MOST_CELLS = 500_000_000

_UNNAMED = "row", "column"


@dataclass(frozen=True)
class Layout:
    """A seed as an array with named axes."""

    values: Array
    axes: Sequence[Axis]
    restore: Callable[[Array], Any]
    """Puts a table in the container that the seed came in."""


class Form(NamedTuple):
    """How the seed's values stand for its cells."""

    to_log: float | None
    zero: float
    """The value that stands for 0."""
    rule: str

    @classmethod
    def read(cls, log: Any, epsilon: Any) -> "Form":
        if not isinstance(log, bool | np.bool_):
            raise TypeError(f"log must be True or False, not {log!r}.")
        if epsilon is None:
            if log:
                return cls(1.0, -np.inf, "a logarithm must be finite or -inf")
            return cls(None, 0.0, "it must be finite and 0 or more")
        if log:
            raise ValueError("With epsilon= the seed holds costs, so leave out log=True.")
        if not (isinstance(epsilon, Real) and TINY < float(epsilon) < np.inf):
            raise ValueError(f"epsilon must be a positive number, not {epsilon!r}.")
        return cls(-1 / float(epsilon), np.inf, "a cost must be finite or inf")


def lay_out(seed: Any, form: Form) -> Layout:
    if sparse.issparse(seed):
        raise TypeError("The seed must be dense, as the result is. Use seed.toarray().")
    if isinstance(seed, Mapping):
        raise TypeError("The seed must be an array, a frame or a Series, not a dict.")
    seed = with_labels(seed, keeps_names=True)
    if frames.is_frame(seed):
        seed = with_row_labels(seed, "The seed")
    _require_size(getattr(seed, "shape", ()))
    values = as_numbers(seed, "The seed")
    if not values.ndim or not values.size:
        raise ValueError(f"The seed needs an axis and at least one cell, not shape {values.shape}.")
    if frames.index_of(seed) is not None:
        return _of_pandas(seed, values, form.zero)
    labels: list[Any] = [range(length) for length in values.shape]
    if not frames.is_frame(seed):
        return Layout(values, _axes([None] * values.ndim, labels), lambda table: table)
    names = labels[1] = frames.column_names(seed)

    def restore(table: Array) -> Any:
        columns = dict(zip(names, np.ascontiguousarray(table.T), strict=True))
        return nw.from_dict(columns, backend=nw.get_native_namespace(seed)).to_native()

    return Layout(values, _axes([None, None], labels), restore)


def _require_size(shape: Sequence[int]) -> None:
    if prod(shape) > MOST_CELLS:
        raise ValueError(
            f"The table has {prod(shape):,} cells, and the limit is {MOST_CELLS:,}. For many "
            "variables, use solve with a Product support."
        )


def _axes(names: Sequence[Any], labels: Sequence[Any]) -> list[Axis]:
    """An axis goes by its own name, unless it has none or shares it."""
    for axis, name in enumerate(names):
        if isinstance(name, Integral) and name != axis and int(name) in range(len(names)):
            raise ValueError(
                f"The seed's axis {axis} is named {name}, so the key {name} of margins could mean "
                "either. Name the axes by text, with .rename_axis."
            )
    plain = list(_UNNAMED) if len(names) == 2 else [f"axis {a}" for a in range(len(names))]
    is_own = [isinstance(name, str) and list(names).count(name) == 1 for name in names]
    chosen = [names[a] if is_own[a] else plain[a] for a in range(len(names))]
    return list(map(Axis, chosen if len(set(chosen)) == len(chosen) else plain, labels))


def _of_pandas(seed: Any, values: Array, zero: float) -> Layout:
    """A frame has two axes. A Series has one for each level of its index, and 0 in other cells."""
    import pandas as pd

    index = seed.index
    if values.ndim == 2:
        axes = _axes([index.name, seed.columns.name], [index, seed.columns])
        return Layout(values, axes, lambda t: pd.DataFrame(t, index, seed.columns, copy=False))
    if not index.is_unique:
        require_distinct(keys(index), "The seed")
    levels = levels_of(index)
    codes, labels = zip(*(level.factorize(use_na_sentinel=False) for level in levels), strict=True)
    shape = tuple(map(len, labels))
    _require_size(shape)
    cells = np.full(shape, zero)
    cells[codes] = values
    axes = [
        replace(axis, has_one_order=index.nlevels == 1 or axis.labels.is_monotonic_increasing)
        for axis in _axes(index.names, labels)
    ]
    return Layout(cells, axes, lambda table: pd.Series(table[codes], index, name=seed.name))


def _place(axes: Sequence[Axis], index: Sequence[Any]) -> str:
    return ", ".join(f"{axis.name}={axis.labels[i]}" for axis, i in zip(axes, index, strict=True))


def read_seed(layout: Layout, form: Form) -> Seed:
    values = layout.values
    stored = values.T if values.flags.f_contiguous else values
    ends = np.array(collect(lambda c: (stored[c].min(), stored[c].max()), blocks(stored)), float)

    if form.to_log is not None and abs(form.to_log) > 1:
        # An infinite end of a block hides its greatest finite cost.
        sizes = ends if np.isfinite(ends).all() else values
        greatest = float(np.max(np.abs(sizes), initial=0, where=np.isfinite(sizes)))
        if not np.isfinite(greatest * form.to_log):
            raise ValueError(
                f"A cost of {greatest:g} over epsilon overflows. Use inf to forbid a cell."
            )

    def logs(cells: Array) -> Array:
        return (
            np.log(cells, dtype=float) if form.to_log is None else cells * np.float64(form.to_log)
        )

    if not (logs(ends) < np.inf).all():
        index = np.unravel_index((logs(values) < np.inf).argmin(), values.shape)
        is_negative = form.to_log is None and values[index] < 0
        advice = " If it holds logarithms, pass log=True." if is_negative else ""
        if np.isnan(values[index]):
            advice = f" For a cell that must stay empty, give {form.zero:g}."
        raise ValueError(
            f"The seed is {values[index]:g} at {_place(layout.axes, index)}; {form.rule}.{advice}"
        )
    has_zeros = bool((ends == form.zero).any())
    return Seed(values, form.to_log, has_zeros, log_size=np.abs(logs(ends)).max())


def read_margins(margins: Any, axes: Sequence[Axis]) -> Margins:
    if not isinstance(margins, Mapping):
        raise TypeError(
            "margins must be a dict from axes to their sums, such as {0: rows, 1: columns}, not "
            f"{type(margins).__name__}."
        )
    if not margins:
        raise ValueError("margins is empty. Give the sums of at least one axis.")
    parts: dict[tuple[int, ...], Margin] = {}
    for key, sums in margins.items():
        margin = _read_margin(_axes_meant(key, axes), sums, axes)
        if parts.setdefault(margin.axes, margin) is not margin:
            raise ValueError(f"margins gives the sums for {key!r} twice, under two spellings.")
    return Margins(axes, list(parts.values()))


def _axes_meant(key: Any, axes: Sequence[Axis]) -> list[int]:
    names = [axis.name for axis in axes]
    found = []
    for part in key if isinstance(key, tuple) else [key]:
        is_number = isinstance(part, Integral) and not isinstance(part, bool)
        if is_number and -len(axes) <= int(part) < len(axes):
            found.append(int(part) % len(axes))
        elif part in names:
            found.append(names.index(part))
        else:
            raise ValueError(
                f"margins has the key {key!r}, but the seed's axes are 0 to {len(axes) - 1}, or by "
                f"name {listing(map(repr, names))}."
            )
    if not found or len(set(found)) < len(found):
        raise ValueError(f"margins has the key {key!r}, which must list one or more distinct axes.")
    return found


def _read_margin(kept: list[int], given: Any, axes: Sequence[Axis]) -> Margin:
    own = [axes[axis] for axis in kept]
    what = f"The margin for {' × '.join(axis.name for axis in own)}"
    shape = tuple(len(axis.labels) for axis in own)
    spread = tuple(len(axis.labels) if a in kept else 1 for a, axis in enumerate(axes))
    given = with_labels(given, keeps_names=True)
    _refuse_other_axes(given, own, axes, what)
    sums = as_numbers(_in_order(given, own, what), what).astype(float)
    if sums.shape == spread != shape and kept == sorted(kept):
        sums = sums.reshape(shape)
    if sums.shape != shape:
        raise ValueError(
            f"{what} has shape {sums.shape}, but needs {shape}. A key lists the axes that its "
            "sums keep, so those of the rows go under 0."
        )
    if not (is_valid := (sums >= 0) & (sums < np.inf)).all():
        index = np.unravel_index(is_valid.argmin(), shape)
        raise ValueError(
            f"{what} is {sums[index]:g} at {_place(own, index)}; it must be finite and 0 or more."
        )
    if not 0 < sums.sum() < np.inf:
        raise ValueError(f"{what} adds up to {sums.sum():g}; that must be positive and finite.")
    _refuse_totals(sums, own, what)
    _refuse_two_orders(given, sums, own, what)
    return Margin(tuple(sorted(kept)), sums.transpose(np.argsort(kept)).reshape(spread))


def _refuse_other_axes(given: Any, own: Sequence[Axis], axes: Sequence[Axis], what: str) -> None:
    """In a square table, the labels alone would not show that two margins were exchanged."""
    if frames.index_of(given) is None:
        return
    others = {folded(axis.name) for axis in axes} - {folded(axis.name) for axis in own}
    names = (name for labels in given.axes for name in labels.names if name is not None)
    if named := [name for name in names if folded(name) in others]:
        raise ValueError(
            f"{what} has labels named {named[0]!r}, as another axis of the seed is. Give it under "
            "that axis, or rename its index."
        )


def _refuse_two_orders(given: Any, sums: Array, axes: Sequence[Axis], what: str) -> None:
    """A long seed meets its labels in one order, and `groupby` and `unstack` sort them."""
    for number, axis in enumerate(axes):
        if axis.has_one_order or not np.ptp(sums, axis=number).any():
            continue
        index = frames.index_of(given)
        is_in_order = index is not None and stand_for_positions(index, axis.labels)
        if is_in_order or not is_labelled(by_field(given, axis.labels)):
            raise ValueError(
                f"{what} has no labels, and the seed lists {axis.name!r} as "
                f"{listing(map(repr, axis.labels))}, so the sums could be in that order or in "
                "sorted order. Give them as a dict or a Series by label."
            )


def _refuse_totals(sums: Array, axes: Sequence[Axis], what: str) -> None:
    for number, axis in enumerate(axes):
        if (position := total_along(axis.labels, sums, number)) is not None:
            raise ValueError(
                f"{what} has {axis.labels[position]!r}, which is the total of the others. Leave "
                "totals out of the seed and the margins."
            )


def _in_order(given: Any, axes: Sequence[Axis], what: str) -> Any:
    """Labelled sums in the order of the seed's labels. Others are returned as they are."""
    if len(axes) == 1:
        given = by_field(given, axes[0].labels)
    if not is_labelled(given):
        return given
    index = frames.index_of(given)
    if len(axes) == 1:
        labels = axes[0].labels
        are_positions = is_a(labels, "pandas", "RangeIndex") and labels.name is None
        if isinstance(labels, range) or are_positions:
            if index is not None and not frames.is_same_index(index, labels):
                refuse_sorted_column(given, what)
        else:
            refuse_bare_column(given, what, labels)
        if index is not None and given.ndim == 1 and frames.is_same_index(index, labels):
            return given
        require_distinct(keys(labels), f"The seed's axis {axes[0].name!r}")
        given = given if index is None else with_flat_index(given)
        if index is not None and index.nlevels > 1 and set(index.names) == _level_names(labels):
            given = given.reorder_levels(labels.names)
        if frames.is_frame(given) and frames.has_column(given, axes[0].name):
            levels, amounts = read_table(given, [axes[0].name], what)
            given = dict(zip(levels, as_numbers(amounts, what), strict=True))
        return by_label(given, labels, what, "the seed's labels")
    if index is not None:
        own = [name for axis in given.axes for name in axis.names]
        refuse_half_named(own, [None if axis.name in _UNNAMED else axis.name for axis in axes])
    levels, amounts = read_table(given, [axis.name for axis in axes], what)
    codes = [_codes([level[a] for level in levels], axis, what) for a, axis in enumerate(axes)]
    sums = np.zeros([len(axis.labels) for axis in axes])
    is_given = np.zeros(sums.shape, bool)
    sums[*codes] = as_numbers(amounts, what)
    is_given[*codes] = True
    if not is_given.all():
        place = _place(axes, np.unravel_index(is_given.argmin(), sums.shape))
        raise ValueError(f"{what} has no sum for {place}. Give every one; 0 empties its cells.")
    return sums


def _level_names(labels: Any) -> set[Any]:
    return set(getattr(labels, "names", ())) - {None}


def _codes(parts: Sequence[Any], axis: Axis, what: str) -> Array:
    """The position on the axis of each label."""
    parts = keys(parts)
    distinct = list(dict.fromkeys(parts))
    found = positions(distinct, axis.labels, what, f"the seed's labels on {axis.name!r}")
    require_distinct(keys(axis.labels), f"The seed's axis {axis.name!r}")
    position = {distinct[place]: code for code, place in enumerate(found)}
    return np.array([position[part] for part in parts], np.intp)
