"""Notice labels that were replaced on the way to a model which needs the user's own.

scikit-learn's `cross_val_predict` and some of its ensembles fit to the codes 0, 1, 2, … . And
polars and pyarrow turn integer labels into text when they make them the names of columns.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from types import FrameType
from typing import Any

import numpy as np
from sklearn.preprocessing import LabelEncoder

from maxent.classifiers.callers import callers
from maxent.classifiers.labels import declared_classes, is_sorted
from maxent.data.levels import plain
from maxent.data.series import is_a
from maxent.errors import listing
from maxent.linalg import Array

_BINARY_WRAPPERS = ("OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier")
_RECODERS = {
    "sklearn.ensemble": ("VotingClassifier", "StackingClassifier", "BaggingClassifier"),
    "sklearn.multiclass": _BINARY_WRAPPERS,
}


def refuse_codes(what: str) -> None:
    """Only its own variables show that a caller in scikit-learn has changed the labels."""
    for frame in callers():
        for caller, labels in _recoders(frame):
            if caller in _BINARY_WRAPPERS and labels != [0, 1]:
                raise ValueError(
                    f"{caller} has replaced the labels {listing(map(repr, labels))} by 0 and 1, "
                    f"which {what} would take for the labels. Fit the model without it."
                )
            if labels != list(range(len(labels))):
                raise ValueError(
                    f"{caller} has replaced the labels {listing(map(repr, labels))} by 0, 1, …, "
                    f"which {what} would take for the labels. Code y so yourself, in sorted order, "
                    f"and write {what} for those codes."
                )


def refuse_lost_order(what: str) -> None:
    """`what` is against the first category of y, which a caller's sorted codes may have moved."""
    for frame in callers():
        for caller, _ in _recoders(frame):
            declared = declared_classes(_outcome_in(frame, caller))
            if not is_sorted(declared):
                raise ValueError(
                    f"{caller} has replaced the categories of y by sorted codes, which would turn "
                    f"{what} round. Code y as 0 and 1 yourself, with 1 for the event."
                )


def _outcome_in(frame: FrameType, caller: str) -> Any:
    if caller != "cross_val_predict" or frame.f_back is None:
        return frame.f_locals.get("y")
    # Only the decorator that checks its arguments still has y as it was given.
    given = frame.f_back.f_locals
    return given.get("kwargs", {}).get("y", next(iter(given.get("args", ())[2:]), None))


def _recoders(frame: FrameType) -> Iterator[tuple[str, list[Any]]]:
    """The name of what runs in this frame and the labels that it has coded, if it codes any."""
    if frame.f_code.co_name == "cross_val_predict":
        for local in frame.f_locals.values():
            if isinstance(local, LabelEncoder):
                yield "cross_val_predict", local.classes_.tolist()
    for module, kinds in _RECODERS.items():
        if frame.f_globals.get("__name__", "").startswith(module):
            owner: Any = frame.f_locals.get("self")
            for kind in filter(partial(is_a, owner, module), kinds):
                yield kind, list(map(plain, getattr(owner, "classes_", ())))


def require_some_contrast(parts: Sequence[Any], classes: Array) -> None:
    """Features that were written for other labels are often the same for all of these."""
    labels = classes.tolist()
    are_codes = classes.dtype.kind in "iu" and labels == list(range(len(labels)))
    are_headings = all(isinstance(label, str) and label.isdigit() for label in labels)
    if (are_codes or are_headings) and all(_are_equal(parts[0], part) for part in parts[1:]):
        raise ValueError(
            f"features gives the same values for each of the labels {listing(map(repr, labels))}. "
            "If it expects others, note that cross_val_predict recodes labels, and that column "
            "names may be text. If this is meant, list the labels in classes=."
        )


def _are_equal(first: Any, second: Any) -> bool:
    if first.shape != second.shape or type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        # The first row nearly always settles it.
        return np.array_equal(first[:1], second[:1]) and np.array_equal(first, second)
    return not (first != second).nnz
