"""Named variables and their values."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.data import frames, singles
from maxent.data.counts import is_tally
from maxent.data.grids import grid_of, on_grid
from maxent.data.labels import as_dict, as_index, keys, require_distinct, stacked
from maxent.data.levels import as_labels, encode, lookalike, plain, require_same_type
from maxent.data.order import aligned
from maxent.data.series import is_a
from maxent.distributions.assignments import Assignments
from maxent.errors import listing
from maxent.linalg import Array

if TYPE_CHECKING:
    import pandas as pd

Scope = tuple[int, ...]
"""Some variables by number, in the order of a table's axes."""

MOST_CELLS = 2**25
"""In all the cliques together. A fit holds up to about 100 bytes for each."""
# An iterator has no length, so it is refused only once this many Python objects have been made.
_MOST_ITERATED = 2**22


def digits(shape: Sequence[int], cells: Array | None = None) -> list[Array]:
    """The position along each axis of these cells of a table, or of all of them."""
    stride = math.prod(shape)
    positions = []
    cells = np.arange(stride) if cells is None else cells
    for size in shape:
        stride //= size
        positions.append(cells // stride % size)
    return positions


class Variables:
    def __init__(self, values: Mapping[Any, Any]) -> None:
        self.names = list(values)
        self.numbers = {name: number for number, name in enumerate(self.names)}
        self.levels = [_levels(name, given) for name, given in _within_limit(values).items()]
        self.sizes = [len(levels) for levels in self.levels]

    def find(self, names: Iterable[Any]) -> Scope:
        """The distinct variables with these names."""
        names = list(names)
        for name in names:
            if not isinstance(name, Hashable) or name not in self.numbers:
                raise ValueError(
                    f"There is no variable {name!r}.{lookalike(name, self.names)} The variables "
                    f"are {listing(map(repr, self.names), 20)}."
                )
        if not names:
            raise ValueError("Name at least one variable.")
        return tuple(dict.fromkeys(self.numbers[name] for name in names))

    def shape(self, scope: Scope) -> tuple[int, ...]:
        return tuple(self.sizes[variable] for variable in scope)

    def cell(self, scope: Scope, codes: Any) -> Any:
        """The position in `cells`, given the position of each variable's value."""
        cell = 0
        for variable in scope:
            cell = cell * self.sizes[variable] + codes[variable]
        return cell

    def cells(self, scope: Scope) -> Assignments:
        """Every combination of these variables, the last changing fastest."""
        pairs = zip(scope, digits(self.shape(scope)), strict=True)
        return Assignments({self.names[v]: self.levels[v][codes] for v, codes in pairs})

    def index(self, scope: Scope) -> "pd.Index":
        """The labels of `cells`."""
        import pandas as pd

        axes = [pd.Index(self.levels[v], name=self.names[v], tupleize_cols=False) for v in scope]
        return axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes)

    def codes(self, variable: int, labels: Array) -> Array:
        """The position of each label among the variable's values, or -1."""
        levels = self.levels[variable]
        codes, seen = encode(labels, f"Variable {self.names[variable]!r}")
        seen = singles.spelt_like(seen, levels)
        position = {level: code for code, level in enumerate(keys(levels))}
        found = np.array([position.get(label, -1) for label in keys(seen)], np.intp)
        if (is_new := found < 0).any():
            require_same_type(seen[is_new], levels)
            # An index also finds a date by its text, as on a list of points.
            meant = as_index(on_grid(seen[is_new], grid_of(levels)))
            found[is_new] = as_index(levels).get_indexer(meant)
        return found[codes]

    def queries(self, x: Any) -> tuple[Assignments, tuple[int, ...]]:
        """The points asked about, and the shape of the answer."""
        x = self._as_named(x)
        is_named = frames.is_frame(x) or isinstance(x, Mapping)
        columns = self._by_name(x) if is_named else self._by_position(x)
        flat = (as_labels(c.ravel().tolist()) if c.dtype == object else c.ravel() for c in columns)
        return Assignments(dict(zip(self.names, flat, strict=True))), columns[0].shape

    def _as_named(self, x: Any) -> Any:
        """A dict or a frame, if the points name their variables in any other way."""
        if is_a(x, "pandas", "MultiIndex"):
            return x.to_frame(index=False) if any(name is not None for name in x.names) else list(x)
        if frames.index_of(x) is not None and not frames.is_frame(x):
            return as_dict(x, "x")
        if isinstance(x, tuple) and set(self.names) <= set(getattr(x, "_fields", ())):
            return {name: getattr(x, name) for name in self.names}
        table = stacked(x, names=self.names)
        if not frames.is_frame(table):
            return table
        return table if table is not x and any(name in table for name in self.names) else x

    def _by_name(self, x: Any) -> Sequence[Array]:
        given = set(frames.column_names(x) if frames.is_frame(x) else x)
        if missing := [name for name in self.names if name not in given]:
            raise ValueError(
                f"A point needs a value for {listing(map(repr, missing))}. For the "
                "probabilities of some of the variables, use marginal()."
            )
        indexes = (frames.index_of(x[name]) for name in self.names)
        index = next((found for found in indexes if found is not None), None)
        given_for = (aligned(x[name], index, repr(name)) for name in self.names)
        return np.broadcast_arrays(*map(_column, given_for))

    def _by_position(self, x: Any) -> Sequence[Array]:
        rows = as_labels(x) if hasattr(x, "__array__") else np.array(x, object)
        if rows.shape[-1:] != (len(self.names),):
            raise ValueError(
                f"A point has {len(self.names)} values, in the order of the variables, not "
                f"shape {rows.shape}. A dict or a frame gives them by name."
            )
        return [rows[..., j] for j in range(len(self.names))]


def _column(values: Any) -> Array:
    if isinstance(values, str | tuple | frozenset) or not np.iterable(values):
        return as_labels([values]).reshape(())
    return as_labels(values)


def _within_limit(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """Each value takes a cell of some table, so too many are refused before any is read."""
    sized = {}
    room = MOST_CELLS
    for name, given in values.items():
        sized[name] = _sized(name, given)
        # A range may be too long for len().
        room -= len(given[: room + 1] if isinstance(given, range) else sized[name])
        if room < 0:
            raise ValueError(
                f"With {name!r}, the variables have more than {MOST_CELLS:,} values in all, which "
                "is the limit on a Product's cells. Group the values, or use Integers for one run "
                "of whole numbers."
            )
    return sized


def _sized(name: Any, values: Any) -> Sized:
    if isinstance(values, str) or not np.iterable(values):
        raise TypeError(
            f"Variable {name!r} needs a list of its values, such as range(3), not {values!r}."
        )
    if is_tally(values):
        raise TypeError(
            f"Variable {name!r} has an amount for each label, which would be lost. List its values "
            "alone, and give the amounts as a Marginal, or in prior=."
        )
    if isinstance(values, Sized):
        return values
    items = list(islice(values, _MOST_ITERATED + 1))
    if len(items) > _MOST_ITERATED:
        raise ValueError(
            f"Variable {name!r} has more than {_MOST_ITERATED:,} values, which is the limit for an "
            "iterator. Give a range or an array."
        )
    return items


def _levels(name: Any, values: Any) -> Array:
    if isinstance(values, range) and values and max(abs(values.start), abs(values.stop)) < 2**62:
        return np.arange(values.start, values.stop, values.step)
    levels = as_labels(values if frames.is_series(values) else list(values))
    labels = [plain(level) for level in levels]
    if levels.ndim != 1 or not labels:
        raise ValueError(f"Variable {name!r} needs a flat list of at least one value.")
    if any(label is None or label != label for label in labels):
        raise ValueError(f"Variable {name!r} has a missing value (NaN or None). Give it a label.")
    require_distinct(labels, f"Variable {name!r}")
    return levels
