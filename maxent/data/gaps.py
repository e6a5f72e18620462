"""Fill a frame's missing values, and mark where they were."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from maxent.data import frames
from maxent.data import series as native
from maxent.data.columns import read_categories, read_numbers
from maxent.linalg import Array

GAP_LEVEL = "(missing)"
NEW_GAP_REMEDY = (
    "Fill them in, or drop those rows. With missing='indicator', a model takes gaps in the columns "
    "that had some in its fit, and in no others."
)


@dataclass(frozen=True)
class Gaps:
    """The columns that had missing values in the fit, and what stands for those. Data only."""

    medians: dict[Hashable, float]
    """Of the numeric columns. Each of these gets a marker too."""
    levels: dict[Hashable, tuple[Any, ...]]
    """Of the categorical columns, ending in `GAP_LEVEL`."""

    @cached_property
    def markers(self) -> dict[Hashable, Hashable]:
        """The name of each marker, with that of its column."""
        return {f"{name}[missing]": name for name in self.medians}

    def filled(self, columns: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """These columns with their gaps filled, and then the markers."""
        import pandas as pd

        filled = dict(columns)
        for name, levels in self.levels.items():
            filled[name] = pd.Series(_with_level(columns[name], name, levels))
        for marker, name in self.markers.items():
            is_gap = native.is_missing(columns[name])
            filled[name] = pd.Series(numbers_or(self.medians[name], columns[name], name, is_gap))
            filled[marker] = pd.Series(is_gap)
        return filled


def own_columns(names: Iterable[Hashable], gaps: Gaps | None) -> list[Hashable]:
    """Those that a frame must have, which the markers are not among."""
    return [name for name in names if gaps is None or name not in gaps.markers]


def take_filled(frame: Any, names: Iterable[Hashable], gaps: Gaps | None) -> dict[Hashable, Any]:
    columns = frames.columns(frame, own_columns(names, gaps))
    return columns if gaps is None else gaps.filled(columns)


def present(series: Any, is_gap: Array) -> Any:
    return frames.take(series, np.flatnonzero(~is_gap))


def numbers_or(fill: float, series: Any, name: Hashable, is_gap: Array) -> Array:
    """The column's numbers, with this one in the gaps."""
    if is_gap.all():
        return np.full(len(is_gap), fill)
    known = read_numbers(present(series, is_gap), name)
    # A formula's code can tell booleans and integers from floats.
    with np.errstate(invalid="ignore", over="ignore"):
        own = np.asarray(fill).astype(known.dtype)
    values = np.full(len(is_gap), own if float(own) == fill else fill)
    values[~is_gap] = known
    return values


def _with_level(series: Any, name: Hashable, levels: tuple[Any, ...]) -> Any:
    """A level that the fit never saw is kept, for the reader to refuse or to replace."""
    import pandas as pd

    is_gap = native.is_missing(series)
    levels = tuple(dict.fromkeys([*levels, GAP_LEVEL]))
    codes = np.full(len(is_gap), levels.index(GAP_LEVEL))
    if not is_gap.all():
        known = read_categories(present(series, is_gap), name)
        levels = tuple(dict.fromkeys([*levels, *known.levels]))
        codes[~is_gap] = known.recode(levels, name).codes
    return pd.Categorical.from_codes(codes, pd.Index(levels, object, tupleize_cols=False))
