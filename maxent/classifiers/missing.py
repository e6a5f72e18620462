"""Refuse, drop or mark the rows of a frame that have a missing value."""

from collections.abc import Hashable, Mapping, Sequence
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from maxent.classifiers.indicators import find_gaps
from maxent.classifiers.inputs import is_one_number, shared_index
from maxent.classifiers.samples import Beside
from maxent.data import frames
from maxent.data.columns import missing_error, missing_in, missing_rows
from maxent.data.gaps import Gaps
from maxent.data.levels import as_labels
from maxent.data.parts import Reader
from maxent.data.sources import Source
from maxent.linalg import Array, Rows, by_key

MISSING_REMEDY = "Fill them in, or pass missing='drop' to leave out those rows, or 'indicator'."
_UNFILLED_REMEDY = "missing='indicator' fills only the terms. Fill these in, or drop those rows."


def require_policy(missing: str, is_frame: bool = True) -> None:
    if missing not in ("raise", "drop", "indicator"):
        raise ValueError(f"missing must be 'raise' or 'drop', or 'indicator', not {missing!r}.")
    if missing != "raise" and not is_frame:
        raise ValueError(
            f"missing={missing!r} needs a frame; for an array, only 'raise' is possible."
        )


def without_missing(
    frame: Any, names: Sequence[Hashable], beside: dict[str, Any]
) -> tuple[Any, dict[str, Any], Array]:
    """The complete rows of the frame and of what goes with it, and a mask of them.

    With a "group" beside it, a row counts as complete only if its whole group is.
    """
    masks = list(missing_rows(frame, names).values())
    given = {k: v for k, v in beside.items() if not (v is None or is_one_number(v))}
    index = shared_index(frame, **given)
    for name, values in given.items():
        if len(values) != len(frame):
            raise ValueError(f"{name} has {len(values)} rows, but the frame has {len(frame)}.")
        masks.append(_gaps(values))
        if frames.index_of(values) is not None:
            # Once rows are gone, an index that was only renumbered would no longer look it.
            given[name] = values.set_axis(index)
    kept = ~np.any([np.zeros(len(frame), bool), *masks], axis=0)
    if "group" in given:
        kept = _whole_groups(kept, as_labels(given["group"]))
    rows = np.flatnonzero(kept)
    beside = beside | {k: frames.take(v, rows) for k, v in given.items()}
    return frames.take_rows(frame, rows), beside, kept


def _gaps(values: Any) -> Array:
    """A mask of the rows that have a missing value."""
    import pandas as pd

    labels = frames.as_array(values) if frames.is_frame(values) else as_labels(values)
    if labels.dtype == object and len(labels) and isinstance(labels[0], list | np.ndarray):
        labels = np.array(labels.tolist(), object)
    gaps = pd.isna(labels)
    return gaps.any(axis=tuple(range(1, gaps.ndim)))


def _whole_groups(kept: Array, group: Array) -> Array:
    import pandas as pd

    codes = pd.factorize(group)[0]
    return ~np.isin(codes, codes[~kept])


class Complete(NamedTuple):
    """The rows of a frame that have no missing value, and what goes with them."""

    frame: Rows[Any]
    columns: Rows[Any]
    """Its columns by name. They are taken once, since that is slow beside a small fit."""
    beside: Beside
    masks: Rows[Array] | None = None
    gaps: Gaps | None = None
    """What was filled in among `columns`, which then hold the markers too."""

    @property
    def markers(self) -> list[Hashable]:
        return [] if self.gaps is None else list(self.gaps.markers)


def _filled(columns: Any, gaps: Gaps) -> Any:
    return gaps.filled(columns)


def _beside_kept(_: Any, parts: tuple[Any, dict[str, Any], Array], name: str) -> Any:
    return parts[1][name]


def complete_rows(
    source: Source,
    names: Sequence[Hashable],
    beside: Beside,
    missing: str,
    fillable: Mapping[Hashable, Reader],
) -> Complete:
    """`fillable` says how to read the columns that may have gaps under missing="indicator"."""
    require_policy(missing)
    frame = source.rows
    if missing != "drop":
        columns = frame.map(frames.columns, names)
        gaps = None
        if missing == "indicator":
            weights = beside.get("sample_weight", beside.get("weights"))
            gaps = find_gaps(frame, columns, fillable, weights, source.schema)
            columns = columns if gaps is None else columns.map(_filled, gaps)
        # Rows that lie elsewhere are checked as they are read, which saves a pass.
        if columns.local is not None and (masks := missing_in(columns.local)):
            raise missing_error(masks, MISSING_REMEDY if missing == "raise" else _UNFILLED_REMEDY)
        return Complete(frame, columns, beside, None, gaps)
    parts = frame.map(without_missing, names, by_key(frame, beside))
    frame = parts.map(getitem, 0, is_filter=True)
    if not len(frame):
        raise ValueError("Every row has a missing value, so there are no rows to fit.")
    kept = {
        name: None if rows is None else frame.map(_beside_kept, parts, name)
        for name, rows in beside.items()
    }
    return Complete(frame, frame.map(frames.columns, names), kept, parts.map(getitem, 2))
