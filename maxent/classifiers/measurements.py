"""Tell a measurement from class labels, before a fit gives each of its values a class."""

from datetime import date, timedelta
from numbers import Number

import numpy as np

from maxent.classifiers.inputs import Cases, Labelled
from maxent.classifiers.samples import Sample
from maxent.data import frames
from maxent.linalg import Array

# Up to this many classes a fit is quick, and warns of the separation that a measurement causes.
_FEW_CLASSES = 50
# Scattered numbers are a measurement if they have under this many rows each, on average, and
# over one in this many of them occurs only once.
_THIN = 3
# So are numbers that span under this many of their least step each, as ages do, ...
_FILLED = 2
# ... unless they start as low as codes would, even in a fold that lacks the first few.
_FIRST_CODE = 9
# So are multiples of this, as incomes are. Codes may go up in tens.
_ROUND = 100


def refuse_measurement(rows: Cases, sample: Sample) -> None:
    """Refuse an outcome of many numbers that seldom repeat, unless it is declared categorical."""
    classes = rows.classes
    if len(classes) <= _FEW_CLASSES or rows.is_grouped or _is_declared(sample):
        return
    values = _as_quantities(classes)
    if values is None:
        return
    sizes = rows.parts.reduce(_class_sizes, len(classes))
    count = sizes.sum()
    alone = np.count_nonzero(sizes == 1)
    # Codes for classes run 0, 1, 2 and so on, however long their tail.
    steps = np.diff(np.sort(values))
    is_scattered = (steps != 1).any()
    is_thin = count < _THIN * len(classes) and _THIN * alone > len(classes)
    is_coded = -1 <= values.min() <= _FIRST_CODE and steps.min() == 1
    is_run = np.ptp(values) < _FILLED * len(values) * steps.min()
    is_rounded = not (values % _ROUND).any()
    if 2 * alone > count or (is_scattered and is_thin) or (is_run and not is_coded) or is_rounded:
        raise ValueError(
            f"Unknown label type: y has {len(classes):,} different values in {count:,} rows, and "
            f"{alone:,} of them occur once, so it looks like a continuous measurement. Cut it "
            "into classes or, if these are classes, give it a categorical type."
        )


def _is_declared(sample: Sample) -> bool:
    if sample.outcome is None:
        return sample.declared_classes is not None
    # A formula reads any outcome as categories, so ask the frame.
    assert sample.source is not None
    frame = sample.source.schema
    if not frames.has_column(frame, sample.outcome):
        return False
    return frames.categories(frames.column(frame, sample.outcome)) is not None


def _class_sizes(part: Labelled, classes: int) -> Array:
    assert part.chosen is not None
    return np.bincount(part.chosen, minlength=classes)


def _as_quantities(classes: Array) -> Array | None:
    """The classes as floats, if they are numbers, times or numbers stored as text."""
    if classes.dtype == object and isinstance(classes[0], date | timedelta):
        return np.arange(len(classes)) ** 2 + 0.5  # times are never codes, or evenly spaced
    if classes.dtype == object and not isinstance(classes[0], Number | str):
        return None
    try:
        return classes.astype(float)
    except ValueError:
        return None
