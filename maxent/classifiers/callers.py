"""Notice columns that scikit-learn has moved or changed on their way to a model.

Only the variables of its running calls show what the user gave.
"""

import sys
from collections.abc import Collection, Iterator
from types import FrameType
from typing import Any

import numpy as np

from maxent.data import frames
from maxent.data.levels import as_labels
from maxent.data.series import is_a
from maxent.errors import listing

_COLUMN_CHOOSERS = [
    ("sklearn.feature_selection", "RFE"),
    ("sklearn.feature_selection", "SequentialFeatureSelector"),
    ("sklearn.ensemble", "BaggingClassifier"),
]


def callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def refuse_moved_columns(keys: Collection[Any], what: str) -> None:
    """The columns of an array are x0, x1, …, whichever of its own a caller has put there."""
    for frame in callers():
        if not frame.f_globals.get("__name__", "").startswith("sklearn."):
            continue
        owner, X = frame.f_locals.get("self"), frame.f_locals.get("X")
        names = list(frames.all_names(X)) if not frames.is_dask(X) and frames.is_frame(X) else []
        is_moved = any(name in keys and name != f"x{j}" for j, name in enumerate(names))
        if is_moved or any(is_a(owner, *chooser) for chooser in _COLUMN_CHOOSERS):
            raise ValueError(
                f"{what} is given for {listing(map(repr, keys))}, but scikit-learn passes on an "
                "array in which those are other columns. In a pipeline, use "
                ".set_output(transform='pandas'); or give one value for all columns."
            )


def refuse_transformed(X: Any, name: Any, what: str) -> None:
    """A scaler in a pipeline takes a column of weights or offsets for one more variable."""
    if not (isinstance(name, str) and _has_column(X, name)):
        return
    for frame in callers():
        if frame.f_globals.get("__name__") != "sklearn.pipeline":
            continue
        given: Any = frame.f_locals.get("X")
        if given is X or not _has_column(given, name) or len(given) != len(X):
            continue
        before, after = (as_labels(frames.column(table, name)) for table in (given, X))
        are_known = before.dtype.kind in "iuf" and after.dtype.kind in "iuf"
        if are_known and not np.allclose(after, np.where(np.isnan(before), after, before)):
            raise ValueError(
                f"{what} is the column {name!r}, which an earlier step of the pipeline has "
                "changed. Pass it through unchanged, with a ColumnTransformer."
            )


def refuse_selector(named: Collection[Any]) -> None:
    """A selector's mask would have no entry for the columns that are not terms."""
    for frame in callers() if named else ():
        is_own = frame.f_globals.get("__name__", "").startswith("sklearn.feature_selection")
        if is_own and is_a(
            frame.f_locals.get("self"), "sklearn.feature_selection", "SelectFromModel"
        ):
            raise ValueError(
                "A selector needs one coefficient for each column of X, but "
                f"{listing(map(repr, named))} would have none. Pass its values instead."
            )


def _has_column(table: Any, name: str) -> bool:
    return not frames.is_dask(table) and frames.is_frame(table) and frames.has_column(table, name)
