"""Learn from the training rows what `missing="indicator"` puts in each gap."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from maxent.classifiers.inputs import part_weights
from maxent.data import frames
from maxent.data import series as native
from maxent.data.gaps import GAP_LEVEL, Gaps, numbers_or, present
from maxent.data.layout import Levels, levels_of
from maxent.data.parts import Reader, find_levels, may_be_labels
from maxent.linalg import Array, Dense, Rows, Weighted
from maxent.linalg.medians import weighted_medians


def find_gaps(
    frame: Rows[Any],
    columns: Rows[Any],
    readers: Mapping[Hashable, Reader],
    weights: Rows[Any] | None,
    schema: Any,
) -> Gaps | None:
    """Among the columns that have readers. It is None if they are complete."""
    if not readers:
        return None
    counts = frame.reduce(_count_gaps, columns, list(readers))
    readers = {name: read for (name, read), n in zip(readers.items(), counts, strict=True) if n}
    if not readers:
        return None
    for name, count in zip(readers, counts[counts > 0], strict=True):
        if count == len(frame):
            raise ValueError(f"Column {name!r} has no values at all. Leave it out.")
    found = _known_levels(frame, columns, readers, schema)
    levels = {name: (*own, GAP_LEVEL) for name, own in found.items() if own is not None}
    numeric = [name for name in readers if name not in levels]
    gaps = Gaps({name: _median(frame, columns, name, weights) for name in numeric}, levels)
    _require_free_names(gaps, schema)
    return gaps


def _count_gaps(_: Any, columns: Any, names: list[Hashable]) -> Array:
    return np.array([np.count_nonzero(native.is_missing(columns[name])) for name in names])


def _known_levels(
    frame: Rows[Any], columns: Rows[Any], readers: Mapping[Hashable, Reader], schema: Any
) -> Levels:
    if (local := columns.local) is not None:
        known = {name: present(local[name], native.is_missing(local[name])) for name in readers}
        return levels_of({name: read(known[name], name) for name, read in readers.items()})
    return find_levels(frame, columns, may_be_labels(readers, schema))


def _known_values(_: Any, columns: Any, name: Hashable, weights: Any) -> Weighted:
    """A gap has no weight."""
    is_gap = native.is_missing(columns[name])
    values = numbers_or(0.0, columns[name], name, is_gap)
    if not np.isfinite(values).all():
        raise ValueError(f"Column {name!r} has an infinite value. To treat it as missing, use NaN.")
    shares = 1.0 if weights is None else part_weights(weights, len(values), None)
    return Weighted(Dense(values[:, None]), shares * ~is_gap)


def _total_weight(part: Weighted) -> float:
    return float(part.weights.sum())


def _median(frame: Rows[Any], columns: Rows[Any], name: Hashable, weights: Any) -> float:
    known = frame.map(_known_values, columns, name, weights)
    if not known.reduce(_total_weight):
        raise ValueError(f"Column {name!r} has no values in rows that have weight. Leave it out.")
    return float(weighted_medians(known, 1)[0])


def _require_free_names(gaps: Gaps, schema: Any) -> None:
    for marker, name in gaps.markers.items():
        if frames.has_column(schema, marker):
            raise ValueError(f"The marker of {name!r} is called {marker!r}. Rename that column.")
    for name, levels in gaps.levels.items():
        if GAP_LEVEL in levels[:-1]:
            raise ValueError(
                f"Column {name!r} has both missing values and the level {GAP_LEVEL!r}, which would "
                "stand for them. Rename that level, or fill the gaps with it."
            )
