"""A model's probabilities, beside the data and the penalty that they claim to fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from maxent.data.columns import read_column
from maxent.data.frames import aligned, column_names, index_of, is_frame
from maxent.data.layout import Layout, levels_of, read_again
from maxent.data.levels import as_labels, plain
from maxent.data.numbers import as_finite, as_weights

Array = NDArray[Any]

MOST_ENTRIES, MOST_PARAMETERS = 200_000_000, 5000


@dataclass(frozen=True)
class Case:
    """Scores are design·B, for coefficients B of shape (terms, rows of coefficients).

    The design is (1, x) or, for users' own features, has a row for each row and class. It is
    standardised, and `to_user` maps its coefficients to the user's.
    """

    values: Array
    """The design as the user gave it."""
    design: Array
    to_user: Array
    is_own: bool
    terms: list[str]
    classes: list[Any]
    observed: Array
    probabilities: Array
    weights: Array
    offset: Array
    l2: Array
    l1: Array

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.terms), 1 if self.is_own or len(self.classes) == 2 else len(self.classes)

    @cached_property
    def coding(self) -> Array:
        """How each row of coefficients enters the score of each class."""
        return np.eye(len(self.classes))[-self.shape[1] :]

    @cached_property
    def inflation(self) -> Array:
        """How much collinearity magnifies an error in the scores, in each coefficient."""
        root = np.linalg.qr(self.design, mode="r") / len(self.design) ** 0.5
        return np.linalg.norm(np.linalg.pinv(root, 1e-9), axis=1)

    def scores(self, coefficients: Array) -> Array:
        scores = self.design @ coefficients
        return scores.reshape(self.observed.shape) if self.is_own else scores @ self.coding

    def predict(self, coefficients: Array) -> Array:
        return special.softmax(self.scores(coefficients) + self.offset, axis=1)

    def sums(self, table: Array) -> Array:
        """Σ weight·table·feature, for an (n, k) table."""
        table = table * self.weights[:, None]
        return self.design.T @ (table.reshape(-1, 1) if self.is_own else table @ self.coding.T)

    def user_sums(self, table: Array) -> Array:
        """Likewise in the user's units, and for every class."""
        table = table * self.weights[:, None]
        return self.values.T @ (table.reshape(-1, 1) if self.is_own else table)

    def by_outcome(self, rows: Array) -> Array:
        """The features of some rows written out, (rows, k, parameters)."""
        if self.is_own:
            return self.design.reshape(*self.observed.shape, -1)[rows]
        features = np.einsum("it,ck->iktc", self.design[rows], self.coding)
        return features.reshape(len(rows), len(self.classes), -1)


def _dense(values: Any, what: str, copies: int = 1) -> Array:
    shape = values.shape if hasattr(values, "shape") else np.shape(values)
    if np.prod(shape, dtype=float) * copies > MOST_ENTRIES:
        raise ValueError(
            f"{what} has shape {shape}. These checks work on dense copies of at most "
            f"{MOST_ENTRIES:,} entries; fit and check a part of the data."
        )
    values = as_finite(values.toarray() if sparse.issparse(values) else values, what)
    return values.reshape(len(values), -1)


def _columns(model: Any, X: Any, has_intercept: bool) -> tuple[Array, list[str]]:
    """The terms as numbers. A frame is coded by the model's formula, or else column by column."""
    if not is_frame(X):
        values = _dense(X, "X")
        return values, [f"x{j}" for j in range(values.shape[1])]
    if (encoder := getattr(model, "_encoder", None)) is None:
        table = {name: read_column(X[name], name) for name in column_names(X)}
        encoder = Layout.of_columns(levels_of(table), has_intercept)
    matrix = encoder.matrix(
        read_again(X, encoder.levels, getattr(model, "unseen", "raise")), len(X)
    )
    return _dense(matrix.load().stored(), "X"), list(encoder.names)


def read_case(
    model: Any,
    X: Any,
    y: Any,
    *,
    l2: Any = 0,
    l1: float = 0,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    penalize_intercept: bool = False,
    features: Callable[[Any, Any], Any] | None = None,
) -> Case:
    labels = as_labels(aligned(y, index_of(X), "y")).ravel()
    is_model = hasattr(model, "predict_proba")
    classes = [plain(c) for c in (model.classes_ if is_model else np.unique(labels))]
    n, k = len(labels), len(classes)
    observed = np.array([labels == label for label in classes], float).T
    if not observed.any(axis=1).all():
        stray = plain(labels[observed.any(axis=1).argmin()])
        raise ValueError(f"y holds {stray!r}, which is not among the model's classes, {classes}.")
    weights = (
        np.ones(n)
        if sample_weight is None
        else as_weights(sample_weight, n, "sample_weight", index_of(X))
    )
    if is_model:
        model_output = (
            model.predict_proba(X) if offset is None else model.predict_proba(X, offset=offset)
        )
    probabilities = as_finite(model_output if is_model else model, "The probabilities")
    if probabilities.shape != (n, k):
        raise ValueError(f"The probabilities must have shape {(n, k)}, not {probabilities.shape}.")
    offsets = np.zeros((n, k)) if offset is None else as_finite(offset, "offset")
    if offsets.ndim == 1:
        reference = getattr(model, "reference_", classes[0])
        offsets = np.outer(offsets, [label != reference for label in classes])

    kept = weights > 0
    has_intercept = features is None and fit_intercept
    if features is None:
        values, terms = _columns(model, X, has_intercept)
    else:
        values = np.stack([_dense(features(X, label), "features", k) for label in classes], axis=1)
        terms = [f"r{j}" for j in range(values.shape[2])]
    if len(values) != n:
        raise ValueError(f"X has {len(values)} rows, but y has {n}.")
    if len(terms) * (k if features is None and k > 2 else 1) > MOST_PARAMETERS:
        raise ValueError(
            f"These checks take at most {MOST_PARAMETERS:,} parameters; use fewer columns."
        )
    design, to_user = _standardise(values[kept], weights[kept], has_intercept)
    penalties = [
        np.broadcast_to(as_finite(p, name), len(terms)) for p, name in ((l2, "l2"), (l1, "l1"))
    ]
    if has_intercept:
        terms = ["Intercept", *terms]
        penalties = [np.concatenate([[p.max() * penalize_intercept], p]) for p in penalties]
    rows = observed[kept], probabilities[kept], weights[kept], offsets[kept]
    values = values[kept].reshape(len(design), -1)
    values = np.column_stack([design[:, 0], values]) if has_intercept else values
    return Case(values, design, to_user, features is not None, terms, classes, *rows, *penalties)


def _standardise(values: Array, weights: Array, has_intercept: bool) -> tuple[Array, Array]:
    if values.ndim == 3:
        # Only differences between the classes of a row matter.
        weights = np.repeat(weights, values.shape[1])
        values = (values - values[:, :1]).reshape(len(weights), -1)
    centre = np.zeros(values.shape[1])
    if has_intercept:
        centre = values[0] + np.average(values - values[0], 0, weights)
    values = values - centre
    size = np.abs(values).max(axis=0)
    size[size == 0] = 1
    scale = size * np.sqrt(np.average((values / size) ** 2, 0, weights))
    scale[scale == 0] = 1
    if not has_intercept:
        return values / scale, np.diag(1 / scale)
    to_user = np.diag(np.concatenate([[1], 1 / scale]))
    to_user[0, 1:] = -centre / scale
    return np.column_stack([np.ones(len(values)), values / scale]), to_user
