"""Both sides of Equation (4), and the two assertions."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict, Unpack

import numpy as np

from maxent.data.levels import plain
from maxent.linalg import Array
from maxent.testing.case import Case, read_case
from maxent.testing.likelihood import is_separated, maximise
from maxent.testing.recovery import fit_log_odds, readings
from maxent.testing.statsmodels_results import is_result, unpack
from maxent.testing.tolerance import TOL, advice, require_tolerance
from maxent.typing import (
    Amounts,
    ByRow,
    Classifier,
    Data,
    Frame,
    Function,
    Limits,
    Predictor,
    Values,
)

if TYPE_CHECKING:
    import pandas as pd


class CheckOptions(TypedDict, total=False):
    """What a fit claims, as `equation_4` describes it."""

    l2: Amounts
    l1: Amounts
    prior_mean: Amounts | None
    bounds: Limits | None
    standardize: bool
    sample_weight: ByRow | None
    offset: ByRow | None
    fit_intercept: bool | None
    penalize_intercept: bool
    features: Function | None


def equation_4(
    model: Classifier | Predictor | Values | Frame,
    X: Data,
    y: ByRow,
    *,
    tol: float = TOL,
    **options: Unpack[CheckOptions],
) -> pd.DataFrame:
    """Both sides of Equation (4), by class and term.

    Parameters
    ----------
    model : classifier or array
        Anything with `predict_proba` and `classes_`, or (n, k) probabilities of the sorted labels.
        A frame is read by class. With two classes, (n,) probabilities are those of the second.
        Also a result of statsmodels' Logit, MNLogit or binomial GLM, which brings its own terms,
        weights and offset.
    X, y
        The training data. `y` holds labels, or counts with a column for each class.
    tol : float
        Unit-free. A standardised coefficient within it of a lasso's 0, or of a bound, is there.
    l2, l1, prior_mean, bounds, standardize : optional
        The penalty that the fit claims, as in `LogisticRegression`, and by default none. It is
        never read from the model, so pass `l2=model.l2_`. That and `l1_` hold any standardising.
    sample_weight, offset : array or column name, optional
        By default, the columns that a formula model was fitted with.
    fit_intercept : bool, optional
        By default the model's own, or else True.
    penalize_intercept : bool, default False
        As liblinear does.
    features : callable, optional
        Users' own r(x, y), as for `ConditionalMaxEnt`. The rows are then the features.

    Returns
    -------
    DataFrame
        `left` is Σ w·x·P(j | x) plus `penalty`, and `right` is Σ w·x over the rows labelled j.
        `residual` is their difference per unit weight, for the standardised term. `outside` is
        given under bounds: how far past them the standardised coefficient is.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> sides = me.testing.equation_4(me.LogisticRegression().fit(X, y), X, y)
    """
    case = _read(model, X, y, tol, options)
    return _table(case, _balance(case, fit_log_odds(case), tol))


def assert_equation_4(
    model: Classifier | Predictor | Values | Frame,
    X: Data,
    y: ByRow,
    *,
    tol: float = TOL,
    **options: Unpack[CheckOptions],
) -> None:
    """Assert that a model has the form of Equation (3) and satisfies Equation (4).

    Both are needed, since a model that memorises the labels satisfies (4).

    Parameters
    ----------
    model, X, y, **options
        As in `equation_4`.
    tol : float
        Bounds the residuals, and the probabilities' distance from (3).

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> me.testing.assert_equation_4(me.LogisticRegression().fit(X, y), X, y)
    """
    case = _read(model, X, y, tol, options)
    coefficients = fit_log_odds(case)
    distance = np.abs(case.predict(coefficients) - case.probabilities).max()
    if not distance <= tol:
        raise AssertionError(
            "The model does not have the form of Equation (3): the nearest model with linear "
            f"log-odds differs from it by {distance:.2g} in probability (tol is {tol:g})."
        )
    balance = _balance(case, coefficients, tol)
    residual = balance.residual
    if balance.outside.any():
        worst = int(balance.outside.max(axis=1).argmax())
        raise AssertionError(
            f"The coefficient of {case.terms[worst]!r} is outside its bounds, "
            f"({case.low[worst]:g}, {case.high[worst]:g}), by {balance.outside.max():.2g} when "
            f"standardised (tol is {tol:g})."
        )
    if not np.abs(residual).max() <= tol:
        table = _table(case, balance)
        worst = table["residual"].abs().to_numpy().argmax()
        row = table.iloc[worst]
        term = table.index[worst]
        where = (
            f"feature {term!r}" if case.is_own else f"class {plain(term[0])!r}, term {term[1]!r}"
        )
        raise AssertionError(
            f"Equation (4) fails for {where}: the left side is {row['left']:.10g} and the right is "
            f"{row['right']:.10g}, a residual of {row['residual']:.2g} (tol is {tol:g})."
            + (
                _other_objective(model)
                or _explanation(case, coefficients, residual, tol)
                or advice(abs(row["residual"]))
            )
        )


def assert_maximum_likelihood(
    model: Classifier | Predictor | Values | Frame,
    X: Data,
    y: ByRow,
    *,
    tol: float = TOL,
    **options: Unpack[CheckOptions],
) -> float:
    """Assert that a model's probabilities are those of an independent maximum-likelihood fit.

    Parameters
    ----------
    model, X, y, **options
        As in `equation_4`.
    tol : float
        Bounds the gap in any probability.

    Returns
    -------
    float
        The largest gap.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> gap = me.testing.assert_maximum_likelihood(me.LogisticRegression().fit(X, y), X, y)
    """
    case = _read(model, X, y, tol, options)
    best = maximise(case)
    # On separated data the maximiser drives some probability towards 0.
    if best.min() < 1e-4 and is_separated(case):
        raise AssertionError(
            "The classes are separated by unpenalised terms, so no maximum-likelihood fit exists. "
            "If the model was penalised, pass l2=model.l2_."
        )
    gaps = np.abs(best - case.probabilities)
    if not gaps.max() <= tol:
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        raise AssertionError(
            f"The model is not the maximum-likelihood fit: it gives class {case.classes[column]!r} "
            f"probability {case.probabilities[row, column]:.10g} where the maximum gives "
            f"{best[row, column]:.10g}, a gap of {gaps.max():.2g} (tol is {tol:g})."
            + (_other_objective(model) or advice(gaps.max()))
        )
    return float(gaps.max())


def _read(model: Any, X: Any, y: Any, tol: float, options: Any) -> Case:
    require_tolerance(tol)
    if is_result(model):
        model, X, y, options = unpack(model, X, y, options)
    return read_case(model, X, y, **options)


class _Balance(NamedTuple):
    penalty: Array
    """Its term in Equation (4), in the user's units."""
    residual: Array
    outside: Array
    """How far each standardised coefficient is past its bounds, if that is more than `tol`."""


def _balance(case: Case, coefficients: Array, tol: float) -> _Balance:
    gap = case.sums(case.probabilities - case.observed)
    # With a free intercept, a column's own gap is that of the centred column.
    mixing = case.to_user if case.l1[0] else np.diag(case.to_user.diagonal())
    gap_in_user_units = np.linalg.solve(mixing.T, gap)
    balances = []
    sizes = np.abs(case.values).mean(axis=0)
    inflation = 1 if case.is_free.all() else case.inflation
    unit = case.to_user.diagonal()[:, None]
    for reading, used in readings(case, coefficients):
        user = case.to_user @ reading
        # The rounding of the model's scores is large where columns lie far from zero.
        rounding = 4 * np.finfo(float).eps * (sizes @ np.abs(user)).max() * inflation
        reach = np.reshape(np.maximum(tol, rounding), (-1, 1)) * unit
        ridge = 2 * case.l2[:, None] * (user - case.centre[:, None])
        penalty = ridge + np.clip(-gap_in_user_units - ridge, *_slopes(case, user, reach))
        residual = (gap + case.to_user.T @ penalty) / case.weights.sum()
        # A stiff ridge would blow up the rounding in the recovered coefficient.
        stiffness = 2 * case.l2 * case.to_user.diagonal() ** 2 / case.weights.sum()
        stiffness *= np.maximum(rounding, 1e-12) / TOL
        residual /= np.maximum(stiffness, 1)[:, None]
        past = np.maximum(case.low[:, None] - user, user - case.high[:, None])
        outside = np.where(past > reach, past, 0) / unit
        balances.append(_Balance(penalty, residual * used[:, None], outside))
    return min(balances, key=lambda own: max(np.abs(own.residual).max(), own.outside.max()))


def _slopes(case: Case, user: Array, reach: Array) -> tuple[Array, Array]:
    """The least and the most that the lasso and the bounds can add, within reach of each value."""
    l1 = case.l1[:, None]
    least = np.where(user > reach, l1, -l1)
    most = np.where(user < -reach, -l1, l1)
    least[user <= case.low[:, None] + reach] = -np.inf
    most[user >= case.high[:, None] - reach] = np.inf
    return least, most


def _table(case: Case, balance: _Balance) -> pd.DataFrame:
    import pandas as pd

    penalty, residual, outside = balance
    if case.is_own:
        index = pd.Index(case.terms, name="term")
    else:
        index = pd.MultiIndex.from_product([case.classes, case.terms], names=["class", "term"])
        if len(case.classes) == 2:
            penalty = np.hstack([-penalty, penalty])
            residual = np.hstack([-residual, residual])
            outside = np.hstack([outside, outside])
    fitted, right = (case.user_sums(table) for table in (case.probabilities, case.observed))
    columns = {"left": fitted + penalty, "right": right, "penalty": penalty, "residual": residual}
    if case.is_bounded.any():
        columns["outside"] = outside
    return pd.DataFrame({name: values.T.ravel() for name, values in columns.items()}, index)


def _other_objective(model: Any) -> str:
    """What the model's own settings show that it maximised in place of the likelihood."""
    if getattr(model, "firth", False):
        return " It was fitted with firth=True, whose penalty these checks do not take."
    if getattr(model, "class_weight", None) is not None:
        return " It has a class_weight: pass each row's as sample_weight, if you have not."
    return ""


def _explanation(case: Case, coefficients: Array, residual: Array, tol: float) -> str:
    is_column = np.array(case.terms) != "Intercept"
    for what, terms in ("", is_column), (", penalize_intercept=True", np.ones(len(is_column))):
        unit_ridge = replace(case, l2=terms * 1.0, l1=0 * case.l1)
        gap = _balance(replace(unit_ridge, l2=0 * case.l2), coefficients, tol).residual
        pull = _balance(unit_ridge, coefficients, tol).residual - gap
        ridge = -(gap * pull).sum() / max((pull * pull).sum(), 1e-300)
        if ridge > 0 and np.abs(gap + ridge * pull).max() < 0.1 * np.abs(residual).max():
            return f" A ridge would explain it: try l2={ridge:.3g}{what}."
    if is_separated(case):
        return " The classes are separated, so only a penalised fit exists: pass l2=model.l2_."
    return ""
