"""A model's probabilities, beside the data and the penalty that they claim to fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from maxent.classifiers.candidates import CandidateClassifier
from maxent.classifiers.counts import as_counts, read_count_table
from maxent.classifiers.design import Terms
from maxent.classifiers.features import count_rows, read_features
from maxent.classifiers.inputs import read_weights, shared_index
from maxent.classifiers.labels import declared_classes, read_labels
from maxent.classifiers.missing import without_missing
from maxent.classifiers.offsets import read_offset
from maxent.classifiers.penalties import Penalties, read_penalties
from maxent.classifiers.reading import names_in, without_columns
from maxent.data import frames
from maxent.data.columns import read_column
from maxent.data.labels import columns_by_label, positions, stacked
from maxent.data.layout import Layout, levels_of
from maxent.data.levels import plain
from maxent.data.numbers import as_finite
from maxent.data.series import is_a
from maxent.data.sources import by_name
from maxent.linalg import Array
from maxent.typing import Amounts, Limits

MOST_ENTRIES = 200_000_000
MOST_PARAMETERS = 5000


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
    centre: Array
    low: Array
    high: Array

    @cached_property
    def is_bounded(self) -> Array:
        return np.isfinite(self.low) | np.isfinite(self.high)

    @cached_property
    def has_kinks(self) -> bool:
        return bool(self.l1.any() or self.is_bounded.any())

    @cached_property
    def is_free(self) -> Array:
        """The terms with no penalty and no bound."""
        return (self.l2 + self.l1 == 0) & ~self.is_bounded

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


def _columns(model: Any, X: Any, has_intercept: bool) -> tuple[Array, Terms]:
    """The terms as numbers. A frame is coded by the model's formula, or else column by column."""
    if not frames.is_frame(X):
        values = _dense(X, "X")
        return values, Terms(values.shape[1])
    if (encoder := getattr(model, "_encoder", None)) is None:
        table = {name: read_column(frames.column(X, name), name) for name in frames.column_names(X)}
        encoder = Layout.of_columns(levels_of(table), has_intercept)
    matrix = encoder.matrix(encoder.read(X, getattr(model, "unseen", "raise")), len(X))
    declared = getattr(getattr(model, "_terms", None), "declared", None)
    terms = replace(Terms.of(len(encoder.names), encoder), declared=declared)
    return _dense(matrix.load().stored(), "X"), terms


def _own_columns(
    model: Any, X: Any, features: Callable[[Any, Any], Any], classes: list[Any]
) -> tuple[Array, Terms]:
    """Users' own features, as (rows, classes, terms)."""
    names = (
        getattr(model, "feature_names", None)
        if features is getattr(model, "features", None)
        else None
    )
    parts, schema = read_features(features, X, classes, names)
    values = np.stack([_dense(part, "features", len(classes)) for part in parts], axis=1)
    return values, Terms(values.shape[2], schema.columns if names is None else list(names), "r")


def _beside(X: Any, given: Any, what: str, fitted_with: Any = None) -> Any:
    """Values for the rows: those given, or else the column that the model was fitted with."""
    if given is None and fitted_with is not None and frames.is_frame(X):
        return frames.column(X, fitted_with)
    return by_name(X, given, what)


def _counted(model: Any, counts: Any, count: int) -> tuple[list[Any], Array]:
    known = model.classes_ if hasattr(model, "predict_proba") else None
    table, codes, seen = read_count_table(counts, None, count, None)
    labels = list(map(plain, seen if known is None else known))
    order = positions(seen[codes], labels, "y", "the model's classes")
    return labels, as_counts(table)[:, order]


def _observed(model: Any, y: Any, count: int, is_own: bool) -> tuple[list[Any], Array]:
    """The classes, and an (n, k) table that marks each row's, or counts them."""
    if len(shape := np.shape(y)) == 2 and shape[1] > 1:
        return _counted(model, y, count)
    codes, seen = read_labels(y, count)
    classes = seen
    if hasattr(model, "predict_proba"):
        classes = model.classes_
    elif is_own and (declared := declared_classes(y)) is not None:
        classes = read_labels(declared, len(declared))[1]
    labels = [plain(label) for label in classes]
    for label in map(plain, seen):
        if label not in labels:
            raise ValueError(
                f"y holds {label!r}, which is not among the model's classes, {labels}."
            )
    places = np.array([labels.index(plain(label)) for label in seen])
    return labels, np.eye(len(labels))[places[codes]]


def _probabilities(model: Any, X: Any, offset: Any, classes: list[Any], count: int) -> Array:
    what = "The probabilities"
    is_model = hasattr(model, "predict_proba")
    given = model
    if is_model:
        given = model.predict_proba(X) if offset is None else model.predict_proba(X, offset=offset)
    table = as_finite(columns_by_label(given, classes, "A probability", "the classes"), what)
    if not is_model and len(classes) == 2 and table.shape == (count,):
        return np.column_stack([1 - table, table])
    if table.shape != (count, len(classes)):
        raise ValueError(f"{what} must have shape {(count, len(classes))}, not {table.shape}.")
    return table


def _offsets(model: Any, offset: Any, classes: list[Any], count: int) -> Array:
    if offset is None:
        return np.zeros((count, len(classes)))
    reference = classes.index(getattr(model, "reference_", classes[0]))
    return read_offset(offset, count, classes, reference, None).T


def _claimed(
    penalties: Penalties, values: Array, weights: Array, intercept: bool | None
) -> list[Array]:
    """The last five fields of a `Case`.

    `intercept` says whether it is penalised, and is None without one.
    """
    width = values.shape[-1]
    scale = np.ones(width)
    if penalties.is_standardized:
        rows = values.reshape(-1, width)
        shares = np.repeat(weights, len(rows) // len(weights))
        rows = rows - rows[0]
        scale = np.sqrt(np.average((rows - np.average(rows, 0, shares)) ** 2, 0, shares))
    l2 = penalties.l2 * scale**2
    l1 = penalties.l1 * scale
    centre = 0.0 if penalties.centre is None else penalties.centre
    low, high = penalties.bounds or (-np.inf, np.inf)
    by_term = [np.broadcast_to(own, width) for own in (l2, l1, centre, low, high)]
    if intercept is None:
        return by_term
    firsts = [l2.max(initial=0) * intercept, l1.max(initial=0) * intercept, 0, -np.inf, np.inf]
    return [np.append(first, rest) for first, rest in zip(firsts, by_term, strict=True)]


def _formula_model(model: Any, X: Any, y: Any) -> tuple[Any, Any, Any]:
    """A search or a pipeline would hide its model's formula, which says what the terms are."""
    inner = getattr(model, "best_estimator_", model)
    last = inner[-1] if (is_pipeline := is_a(inner, "sklearn.pipeline", "Pipeline")) else inner
    if getattr(last, "formula", None) is None:
        return model, X, y
    if is_pipeline and len(inner) > 1:
        return last, inner[:-1].transform(X), by_name(X, y, "y")
    return last, X, y


def read_case(
    model: Any,
    X: Any,
    y: Any,
    *,
    l2: Amounts = 0,
    l1: Amounts = 0,
    prior_mean: Amounts | None = None,
    bounds: Limits | None = None,
    standardize: bool = False,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool | None = None,
    penalize_intercept: bool = False,
    features: Callable[[Any, Any], Any] | None = None,
) -> Case:
    if isinstance(model, CandidateClassifier) and getattr(model, "allowed", None) is not None:
        raise ValueError(
            "These checks take every label for a candidate in every row, so they cannot judge a "
            "model with allowed=. Its report_ has both sides of Equation (4)."
        )
    if frames.is_dask(X) or frames.is_dask(y):
        raise TypeError("These checks need the rows in memory. Pass the result of .compute().")
    X = stacked(X) if features is None else X
    model, X, y = _formula_model(model, X, y)
    count = count_rows(X)
    named = names_in({"y": y, "sample_weight": sample_weight, "offset": offset})
    y = by_name(X, y, "y")
    offset = _beside(X, offset, "offset", getattr(model, "_offset_column", None))
    weights = _beside(X, sample_weight, "sample_weight", getattr(model, "_weights_column", None))
    shared_index(X, y=y, sample_weight=weights, offset=offset, probabilities=model)
    if named and getattr(model, "_encoder", None) is None:
        X = without_columns(X, named)
    if len(y) != count:
        raise ValueError(f"X has {count} rows, but y has {len(y)}.")
    if getattr(model, "missing", None) == "drop" and frames.is_frame(X):
        beside = {"y": y, "sample_weight": weights, "offset": offset}
        X, beside, _ = without_missing(X, list(model._encoder.required), beside)
        y, weights, offset = beside.values()
        count = len(X)
    classes, observed = _observed(model, y, count, features is not None)
    weights = read_weights(1 if weights is None else weights, count, "sample_weight", None)
    probabilities = _probabilities(model, X, offset, classes, count)
    offsets = _offsets(model, offset, classes, count)

    if fit_intercept is None:
        fit_intercept = getattr(model, "fit_intercept", True)
        if isinstance(own := getattr(model, "_terms", None), Terms) and own.layout is not None:
            # A formula may have left it out.
            fit_intercept = own.has_intercept
    has_intercept = features is None and bool(fit_intercept)
    if features is None:
        values, named_terms = _columns(model, X, has_intercept)
    else:
        values, named_terms = _own_columns(model, X, features, classes)
    terms = list(named_terms)
    is_symmetric = features is None and len(classes) > 2
    if len(terms) * (len(classes) if is_symmetric else 1) > MOST_PARAMETERS:
        raise ValueError(
            f"These checks take at most {MOST_PARAMETERS:,} parameters; use fewer columns."
        )
    intercept = bool(penalize_intercept) if has_intercept else None
    claim = read_penalties(named_terms, l2, l1, prior_mean, bounds, standardize)
    if claim.is_auto:
        raise ValueError("l2 must be the ridge that the fit used, not 'auto'. Pass l2=model.l2_.")
    if is_symmetric:
        claim.require_symmetric()

    # A row for each cell that has weight, so that counts are labels too.
    cells = observed * weights[:, None]
    kept, winners = np.nonzero(cells)
    weights = cells[kept, winners]
    penalties = _claimed(claim, values[kept], weights, intercept)
    design, to_user = _standardise(values[kept], weights, has_intercept)
    rows = np.eye(len(classes))[winners], probabilities[kept], weights, offsets[kept]
    values = values[kept].reshape(len(design), -1)
    if has_intercept:
        terms = ["Intercept", *terms]
        values = np.column_stack([design[:, 0], values])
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
