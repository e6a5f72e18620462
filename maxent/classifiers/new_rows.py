"""Read the rows to predict, as the fit read its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maxent.classifiers.inputs import read_matrix
from maxent.data import frames
from maxent.data.labels import as_table
from maxent.data.layout import Layout
from maxent.errors import listing
from maxent.linalg import Matrix


def require_unseen_policy(unseen: str) -> None:
    if unseen not in ("raise", "reference"):
        raise ValueError(f"unseen must be 'raise' or 'reference', not {unseen!r}.")


def record_columns(model: Any, width: int, names: Sequence[Any] | None) -> None:
    """Set scikit-learn's attributes. It keeps a frame's names only if they are all text."""
    model.n_features_in_ = width
    vars(model).pop("feature_names_in_", None)
    if names is not None and all(isinstance(name, str) for name in names):
        model.feature_names_in_ = np.array(names, object)


def require_width(width: int, expected: int, model_name: str) -> None:
    """In the words that scikit-learn's checks look for."""
    if width != expected:
        raise ValueError(
            f"X has {width} features, but {model_name} is expecting {expected} features as input."
        )


def refuse_shuffled_positions(
    names: list[Any], cause: str = "The model was fitted on an array"
) -> None:
    positions = list(range(len(names)))
    if names != positions and set(names) == set(positions):
        raise ValueError(
            f"{cause}, and X has the columns 0, 1, 2, … in another order. "
            "To read them by label, use .sort_index(axis=1); by position, use .to_numpy()."
        )


def matrix_for_prediction(X: Any, encoder: Any, unseen: str) -> Matrix:
    """A frame is read by column name, if the fit had names."""
    X = as_table(X, () if encoder is None else list(encoder.levels))
    is_numeric = encoder is None or (isinstance(encoder, Layout) and encoder.is_numeric)
    if is_numeric and not frames.is_frame(X):
        if encoder is not None and encoder.is_reordered:
            raise TypeError(
                f"The formula has the columns {listing(map(repr, encoder.levels))} in another "
                "order than the frame had them, so an array could follow either. Pass a frame."
            )
        return read_matrix(X)
    if encoder is None:
        names = frames.column_names(X)
        refuse_shuffled_positions(names)
        encoder = Layout.of_columns(dict.fromkeys(names), True)
    is_whole = is_numeric and frames.column_names(X) == list(encoder.levels)
    if is_whole and (values := frames.as_one_array(X)) is not None:
        return read_matrix(values)
    return encoder.matrix(encoder.read(X, unseen), len(X))
