"""Read a result of statsmodels' Logit, MNLogit or binomial GLM as probabilities and a design."""

from typing import Any, NamedTuple

import numpy as np

from maxent.classifiers.features import count_rows
from maxent.classifiers.inputs import shared_index
from maxent.classifiers.labels import read_labels
from maxent.data import frames
from maxent.data.numbers import as_finite
from maxent.data.sources import by_name
from maxent.linalg import Array

# What a round trip through a frame, or a second product, may change.
_ROUNDING = 1e-9


class Unpacked(NamedTuple):
    probabilities: Array
    """A column for each label of y, in sorted order."""
    X: Any
    y: Any
    options: dict[str, Any]


def is_result(model: Any) -> bool:
    """Whether this is a fit by statsmodels, also of a user's subclass of one of its models."""
    kinds = type(getattr(model, "model", None)).__mro__
    return hasattr(model, "params") and any(k.__module__.startswith("statsmodels.") for k in kinds)


def unpack(result: Any, X: Any, y: Any, options: dict[str, Any]) -> Unpacked:
    """The arguments of an assertion. The model's own weights and offset are the defaults."""
    import pandas as pd

    model = result.model
    _require_labels(model)
    y = by_name(X, y, "y")
    _require_training_rows(result, X)
    options = {
        name: by_name(X, value, name) if name in ("sample_weight", "offset") else value
        for name, value in options.items()
        if value is not None
    }
    index = shared_index(X, y=y)
    design = pd.DataFrame(model.exog, index, model.exog_names)
    is_intercept = (model.exog == 1).all(axis=0)
    has_intercept = options.setdefault("fit_intercept", bool(is_intercept.any()))
    if has_intercept:
        design = design.loc[:, ~is_intercept]
    weights = getattr(model, "freq_weights", 1) * getattr(model, "var_weights", 1)
    options.setdefault("sample_weight", weights)

    codes, labels = read_labels(y, len(design))
    order = _column_order(model, codes, labels)
    if getattr(model, "offset", None) is not None:
        # The offset belongs to statsmodels' event, which need not be the second label.
        options.setdefault("offset", model.offset if order[1] else -model.offset)
    predicted = np.asarray(result.predict())
    if predicted.ndim == 1:
        predicted = np.column_stack([1 - predicted, predicted])
    return Unpacked(predicted[:, order], design, y, options)


def _require_labels(model: Any) -> None:
    kinds = {
        kind.__name__
        for part in (model, getattr(model, "family", None))
        for kind in type(part).__mro__
    }
    if not kinds & {"BinaryModel", "Binomial"}:
        raise TypeError(
            f"This {type(model).__name__} is not a classifier. Of statsmodels' results, these "
            "checks take Logit, MNLogit, and GLM with the Binomial family."
        )
    if (model.endog % 1).any() or np.any(getattr(model, "n_trials", 1) != 1):
        raise ValueError(
            "The model was fitted to counts or shares. Fit a row for each outcome, with the counts "
            "as freq_weights."
        )


def _require_training_rows(result: Any, X: Any) -> None:
    model = result.model
    if count_rows(X) != len(model.exog):
        raise ValueError(
            f"X has {count_rows(X):,} rows, but the model was fitted to {len(model.exog):,}. Pass "
            "the rows that it used, without any that it dropped for missing values."
        )
    if getattr(model, "formula", None) is None:
        is_same = _has_columns(model, X)
    else:
        own = result.predict(model.exog, transform=False)
        is_same = np.allclose(result.predict(_as_pandas(X)), own, rtol=0, atol=_ROUNDING)
    if not is_same:
        raise ValueError(
            "X is not the data that the model was fitted to. Pass the same rows in the same "
            "order, with or without the constant."
        )


def _as_pandas(X: Any) -> Any:
    import pandas as pd

    if not frames.is_frame(X):
        raise TypeError("The model has a formula, so X must be the frame that it was fitted to.")
    if isinstance(X, pd.DataFrame):
        return X
    return pd.DataFrame({name: list(X[name].to_numpy()) for name in frames.column_names(X)})


def _has_columns(model: Any, X: Any) -> bool:
    """Whether X holds the model's columns: by name if it has their names, and else in order."""
    varies = ~(model.exog == 1).all(axis=0)
    names = [name for name, kept in zip(model.exog_names, varies, strict=True) if kept]
    if frames.is_frame(X) and names and set(names) <= set(frames.column_names(X)):
        X = frames.select(X, names)
    given = as_finite(X, "X").reshape(len(model.exog), -1)
    given = given[:, ~(given == 1).all(axis=0)]
    own = model.exog[:, varies]
    return given.shape == own.shape and np.allclose(given, own, rtol=_ROUNDING, atol=0)


def _column_order(model: Any, codes: Array, labels: Array) -> Array:
    """The model's column for each sorted label.

    A formula codes text by the order of its categories, and a GLM makes the first its event.
    """
    count = getattr(model, "J", 2)
    if len(labels) != count:
        raise ValueError(f"y has {len(labels)} classes, but the model has {count}.")
    order = np.zeros(count, int)
    order[codes] = model.endog
    is_recoded = np.array_equal(order[codes], model.endog)
    is_zero_or_one = count == 2 and set(labels) == {0, 1}
    return order if is_recoded and not is_zero_or_one else np.arange(count)
