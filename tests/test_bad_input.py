"""Bad input gets an error that names the cause."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import maxent as me
from tests.problems import DIE, identity, labelled

X, Y = labelled(30, 2)


def changed(array, position, value):
    array = array.astype(type(value))
    array[position] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((math.log, 1), {}, "vectorized=False"),
        ((len, 1), {}, "vectorized=False"),
        ((lambda x: 1 if x > 2 else 0, 1), {}, "vectorized=False"),
        ((lambda x: [x, x**2], [1, 2]), {}, r"shape \(2, 6\)"),
        ((lambda x: np.log(x - 1), 1), {"name": "log"}, "'log' at point 1 is infinite"),
        ((lambda x: np.sqrt(x - 3), 1), {"name": "root"}, "'root' at point 1 is NaN, and 1 more"),
        ((lambda x: x.astype(str), 1), {}, "real numbers"),
        ((lambda x: x * 1j, 1), {}, "real numbers"),
        ((identity, [1, 2]), {}, "one per column"),
        ((identity, np.nan), {}, "NaN"),
        ((identity, np.inf), {}, "infinite"),
        ((identity, "4,5"), {}, "'4,5'"),
        ((identity,), {}, "target or bounds"),
        ((identity, 3), {"lower": 2}, "target or bounds"),
        ((identity,), {"lower": 4, "upper": 3}, "lower bound above"),
        ((identity, 3), {"within": -1}, "negative within"),
        ((identity, 3), {"sigma": 1, "given": identity}, "sigma= cannot go with given="),
        ((identity, 3), {"given": identity}, "True or False"),
        (("x", 3), {}, "Names need a frame"),
    ],
)
def test_bad_moments(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        me.solve(DIE, [me.Moment(*arguments, **options)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": [1, 1, 1, -1, 1, 1]}, "prior is -1 at point 4"),
        ({"prior": np.zeros(6)}, "zero at every point"),
        ({"prior": np.ones(5)}, r"shape \(5,\)"),
        ({"solver": "bfgs"}, "solver must be"),
        ({"tol": 0}, "tol must be"),
        ({"start": me.solve(DIE)}, "same features"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        me.solve(DIE, [me.Moment(identity, 3)], **options)


def test_a_feature_may_be_undefined_where_the_prior_is_zero():
    moment = me.Moment(lambda x: np.log(x - 1), 1)
    assert me.solve(DIE, [moment], prior=np.arange(6)).expect(moment.r) == pytest.approx(1)


def test_a_function_of_one_point():
    moment = me.Moment(math.log, 1, vectorized=False)
    assert me.solve(DIE, [moment]).expect(np.log) == pytest.approx(1)


def test_a_feature_cannot_change_the_callers_points():
    points = np.arange(3.0)
    with pytest.raises(TypeError, match="read-only"):
        me.solve(me.Finite(points), [me.Moment(lambda x: x.__iadd__(1), 2)])


def test_an_unconverged_result_is_never_returned():
    with pytest.raises(me.ConvergenceError, match="max_iter"):
        me.solve(DIE, [me.Moment(identity, 5.9)], max_iter=1)
    for l2 in "auto", 0.5:
        with pytest.raises(me.ConvergenceError, match="max_iter"):
            me.LogisticRegression(l2=l2, max_iter=1).fit(X, Y)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({}, {"X": changed(X, (3, 1), np.nan)}, "row 3, column 'x1' is NaN"),
        ({}, {"X": sparse.csr_array(changed(X, (3, 0), np.inf))}, "row 3, column 'x0' is infinite"),
        ({}, {"X": np.ma.masked_greater(X, 1)}, "is NaN"),
        ({}, {"X": X[:, 0]}, "Reshape"),
        ({}, {"X": X[:0], "y": Y[:0]}, "0 sample"),
        ({}, {"y": Y[1:]}, "30 labels"),
        ({}, {"y": np.zeros(30)}, "only one class"),
        ({}, {"y": X[:, 0]}, "continuous"),
        ({}, {"y": changed(Y, 2, np.nan)}, "missing .* position 2"),
        ({}, {"y": ["1", 1, 0] * 10}, "mixes types"),
        ({}, {"sample_weight": changed(Y, 4, -1)}, "negative at position 4"),
        ({}, {"sample_weight": np.zeros(30)}, "zero everywhere"),
        ({}, {"sample_weight": Y}, "class 0 has zero total weight"),
        ({}, {"offset": np.ones(3)}, r"offset must have shape \(30,\)"),
        ({}, {"X": pd.DataFrame(X), "y": pd.Series(Y).sort_values()}, "index of y"),
        (
            {},
            {"X": pd.DataFrame(X), "sample_weight": pd.Series(Y + 1)[::-1]},
            "index of sample_weight",
        ),
        ({"l2": -1}, {}, "l2 must not be negative"),
        ({"l2": [1, 2, 3]}, {}, "one per column"),
        ({"l2": "none"}, {}, "l2 must be 'auto'"),
        ({"l1": [1, 2, 3]}, {}, "l1 must be one number"),
        ({"reference": 5}, {}, "reference is 5"),
        ({"class_weight": {"0": 2}}, {}, "class_weight is given for '0'"),
        ({"n_jobs": 0}, {}, "n_jobs"),
    ],
)
def test_bad_classification_input(options, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        me.LogisticRegression(**options).fit(**{"X": X, "y": Y, **data})


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("kind", ["ridge", "default", "lasso", "separated"])
def test_one_bad_value_among_millions_is_found(kind, value):
    X, y = labelled(200_000, 10)
    y = X[:, 0] > 0 if kind == "separated" else y
    X[123_457, 7] = value
    options = {"ridge": {"l2": 1}, "lasso": {"l1": 1e9}, "separated": {"l2": 0}}.get(kind, {})
    with pytest.raises(ValueError, match="row 123457, column 'x7'"):
        me.LogisticRegression(**options).fit(X, y)
    for target in 0.1, 100:
        with pytest.raises(ValueError, match=r"'r0\[7\]' at point 123457"):
            me.solve(me.Finite(range(len(X))), [me.Moment(X, target)])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda rows, label: 1.0, "all the rows at once"),
        (lambda rows, label: rows[:, : label + 1], "same columns"),
        (lambda rows, label: changed(rows, (4, 1), np.nan) * label, "'r1' of row 4 and label 0"),
    ],
)
def test_bad_conditional_features(features, message):
    with pytest.raises(ValueError, match=message):
        me.ConditionalMaxEnt(features).fit(X, Y)
