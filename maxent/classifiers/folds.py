"""Turn a cross-validation splitter into the training and test rows of each fold."""

import warnings
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit, check_cv

from maxent.classifiers.inputs import Cases
from maxent.classifiers.labels import read_labels
from maxent.classifiers.samples import Sample
from maxent.data import frames
from maxent.data.levels import encode, require_identifiers
from maxent.data.series import is_a
from maxent.linalg import Array

# A class that a training fold lacks joins it only if that changes the fold little.
_MOST_ADDED = 0.1

Fold = tuple[Array, Array]


def read_folds(cv: Any, sample: Sample, rows: Cases) -> list[Fold]:
    """The training and test rows of each split, as positions in `rows`."""
    count = sample.matrix.shape[0]
    origin = np.arange(count) if rows.index is None else rows.index
    y = _outcomes(sample, rows)
    groups = _groups(cv, sample)
    if hasattr(cv, "__len__") and len(cv) == count and all(map(np.isscalar, cv)):
        raise TypeError("cv lists no splits. For each row's fold, pass PredefinedSplit(folds).")
    splitter = check_cv(cv, y, classifier=True)
    is_listed = isinstance(splitter, PredefinedSplit) or not (_is_count(cv) or hasattr(cv, "split"))
    positions = np.arange(count)
    if is_listed and sample.kept is not None:
        # Splits that the user wrote out count the rows that were dropped.
        positions = np.flatnonzero(sample.kept)
        origin = positions[origin]
        count = len(sample.kept)
    X = sample.matrix.load().stored() if sample.frame is None else sample.frame
    with warnings.catch_warnings():
        # A class with fewer rows than folds is dealt with fold by fold.
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(splitter.split(X, y, groups))
    if not splits:
        raise ValueError("cv gives no splits. A generator is used up by one fit, so pass a list.")
    for side in chain.from_iterable(splits):
        if np.ma.is_masked(side):
            raise ValueError("A split of cv has masked (missing) entries. Use .filled(False).")
        if len(side) == count > 2 and np.asarray(side).dtype.kind in "iu" and np.max(side) <= 1:
            raise ValueError("A split of cv has a 0 or a 1 for each row. For a mask, pass it == 1.")
        if frames.index_of(side) is not None and side.dtype.kind == "b":
            sample.label_rows(side, "a split of cv")  # refuses a mask in another order
        elif _is_pandas(side) and side.dtype.kind != "b":
            _refuse_labels(side, sample.index, positions, count)
    if count > len(positions) and positions[-1] >= len(positions):
        _refuse_places_among_kept(splits, len(positions))
    folds = [(_cells(origin, count, train), _cells(origin, count, test)) for train, test in splits]
    if not all(len(test) for _, test in folds):
        raise ValueError("A test fold has no rows with positive weight. Use fewer folds.")
    folds = [_with_rare_classes(rows, *fold) for fold in folds]
    # A fold that tested rare classes alone has nothing left to score.
    return [(train, test) for train, test in folds if len(test)] or folds


def _refuse_places_among_kept(splits: list[Any], kept: int) -> None:
    sides = [np.asarray(side) for side in chain.from_iterable(splits)]
    if all(side.dtype.kind in "iu" for side in sides) and np.array_equal(
        np.unique(np.concatenate(sides)), np.arange(kept)
    ):
        raise ValueError(
            f"The splits of cv cover just the first {kept:,} rows, as many as have no missing "
            "values. They must count all the rows of X, so split X, or drop those rows from it."
        )


def _is_pandas(side: Any) -> bool:
    return is_a(side, "pandas", "Index") or is_a(side, "pandas", "Series")


def _refuse_labels(side: Any, index: Any, positions: Array, count: int) -> None:
    """frame.index[mask] holds labels, which as positions would be other rows."""
    if index is None or index.nlevels > 1:
        return
    by_label = index.isin(side)
    # The labels of rows that were dropped for missing values are no longer in the index.
    could_be_labels = side[~side.isin(index)].nunique() <= count - len(positions)
    if could_be_labels and (by_label != np.isin(positions, side)).any():
        raise ValueError(
            "A split of cv holds labels of the frame's index, but splits are positions. Pass "
            "frame.index.isin(labels) for those rows or, if they are positions, .to_numpy()."
        )


def _is_count(cv: Any) -> bool:
    return isinstance(cv, Integral | None)


def _outcomes(sample: Sample, rows: Cases) -> Array:
    """The y that a splitter sees: the labels, or codes for those that scikit-learn cannot read."""
    count = sample.matrix.shape[0]
    if rows.is_grouped:
        # A row of counts is in one fold, whichever classes it has.
        return np.zeros(count, np.intp)
    codes = rows.chosen if rows.index is None else read_labels(sample.given("y"), count)[0]
    assert codes is not None
    classes = rows.classes
    if all(isinstance(label, str) for label in classes):
        return classes.astype(str)[codes]
    return classes[codes] if classes.dtype.kind in "biuf" else codes


def _groups(cv: Any, sample: Sample) -> Array | None:
    groups = sample.given("groups")
    if groups is None:
        return None
    if _is_count(cv):
        raise ValueError("groups= needs a splitter that uses it, such as cv=GroupKFold().")
    labels = sample.label_rows(groups, "groups")
    # A splitter would take a missing or a misspelt label for a group.
    require_identifiers(encode(labels, "groups")[1], "groups")
    return labels


def _cells(origin: Array, count: int, side: Any) -> Array:
    """The fit's rows on one side of a split, which is a mask or indices that may repeat."""
    try:
        times = np.bincount(np.arange(count)[side], minlength=count)
    except IndexError as error:
        raise ValueError(f"A split of cv does not fit the {count} rows: {error}") from error
    return np.repeat(np.arange(len(origin)), times[origin])


def _with_rare_classes(rows: Cases, train: Array, test: Array) -> Fold:
    """Train on the few rows of the classes that the fold lacks, and leave them out of its score.

    No fit could predict such a class, so its rows say nothing of the penalty. And with every
    class in every fold, a strength means the same in all of them.
    """
    assert rows.chosen is not None
    is_absent = np.bincount(rows.chosen[train], minlength=len(rows.classes)) == 0
    if not is_absent.any():
        return train, test
    is_rare = np.bincount(rows.chosen) <= max(1, _MOST_ADDED * len(train))
    is_added = (is_absent & is_rare)[rows.chosen]
    return np.sort(np.concatenate([train, np.flatnonzero(is_added)])), test[~is_added[test]]
