import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from numpy import inf
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator

import maxent as me
from tests.problems import rngs

QUADRANT = me.Box([(0, inf)] * 2)
MEANS = np.array([[1, 2], [2, 1], [3, 3]])


def waits(count, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=count)
    return rng.exponential(MEANS[y]), y


def two_moments(x):
    return np.c_[x, x**2]


@given(rngs)
def test_the_formula_for_a_box_is_what_solve_finds(rng):
    scale, y = 10 ** rng.uniform(-6, 6), np.arange(20) % 2
    low = scale * rng.uniform(-100, 100)
    X = low + scale * rng.random((20, 3)) ** (10 ** rng.uniform(-1, 1, 3))
    box = me.Box([(low, low + scale), (low, inf), (-inf, low + scale)])
    model = me.GenerativeMaxEnt(box).fit(X, y)
    parts = model.distributions_[1]
    assert_allclose([part.report.target[0] for part in parts], X[y == 1].mean(axis=0), 1e-12)
    assert_allclose(model.beta_[1], [part.beta[0] for part in parts], rtol=1e-6, atol=1e-7 / scale)
    logs = sum(part.logpdf(column) for part, column in zip(parts, X.T, strict=True))
    assert_allclose(model.predict_joint_log_proba(X)[:, 1], logs + np.log(0.5), 1e-6, 1e-6)


def test_a_mean_in_the_middle_gives_the_uniform_density():
    model = me.GenerativeMaxEnt(me.Interval(0, 2)).fit([[0.5], [1.5], [0.2]], [0, 0, 1])
    assert_allclose([model.beta_[0, 0], model.beta0_[0]], [0, -np.log(2)], atol=1e-14)


@pytest.mark.parametrize("classes", [2, 3])
def test_to_logistic_gives_equations_2_and_3(classes):
    X, y = waits(300, classes)
    model = me.GenerativeMaxEnt(QUADRANT).fit(X, y)
    means = np.array([X[y == j].mean(axis=0) for j in range(classes)])
    table = np.c_[np.log(np.bincount(y) / means.prod(axis=1)), -1 / means]
    logistic = model.to_logistic()
    assert_allclose(logistic.reference_form(), table[1:] - table[0], rtol=1e-10)
    assert_allclose(logistic.predict_proba(X), model.predict_proba(X), rtol=1e-10)


def gap_between_routes(X, y):
    routes = (
        me.GenerativeMaxEnt(QUADRANT).fit(X, y).to_logistic(),
        me.LogisticRegression().fit(X, y),
    )
    return np.abs(routes[0].reference_form() - routes[1].reference_form()).to_numpy().max()


def test_the_two_routes_meet_as_the_sample_grows_only_if_the_model_is_true():
    small, large = (
        np.mean([gap_between_routes(*waits(count, seed=seed)) for seed in range(5)])
        for count in (400, 160_000)
    )
    # The gap falls as 1/√n, which is twentyfold here.
    assert small > 0.01
    assert large < small / 8
    X, y = waits(160_000)
    assert gap_between_routes(np.sqrt(X), y) > 0.3


def test_two_moments_of_each_column_are_gaussian_naive_bayes():
    X, y = waits(200, 3)
    model = me.GenerativeMaxEnt(me.Interval(-inf, inf), two_moments).fit(X, y)
    assert_allclose(
        model.predict_proba(X), GaussianNB(var_smoothing=0).fit(X, y).predict_proba(X), atol=1e-7
    )
    joint = me.GenerativeMaxEnt(me.Box([(-inf, inf)] * 2), [np.positive, np.square]).fit(X, y)
    assert_allclose(joint.predict_proba(X), model.predict_proba(X), atol=1e-6)
    with pytest.raises(ValueError, match="x itself"):
        model.to_logistic()


@pytest.mark.parametrize(
    "support", [me.Integers(0, 1), me.Finite([0, 1]), me.Finite([[0, 0], [0, 1], [1, 0], [1, 1]])]
)
def test_binary_columns_give_bernoulli_classes(support):
    X, y = waits(200)
    X = X > 1
    means = np.array([X[y == j].mean(axis=0) for j in range(2)])
    model = me.GenerativeMaxEnt(support).fit(X, y)
    assert_allclose(model.beta_, np.log(means / (1 - means)), atol=1e-7)
    assert_allclose(model.to_logistic().predict_proba(X), model.predict_proba(X), atol=1e-9)


def test_each_class_may_have_its_own_support():
    supports = {"a": me.Interval(0, 2), "b": me.Interval(1, 5)}
    model = me.GenerativeMaxEnt(supports).fit([[0.5], [1.5], [2], [4]], list("aabb"))
    assert_allclose(model.predict_proba([[0.5], [1.5], [3]])[:, 0], [1, 2 / 3, 0])
    with pytest.raises(ValueError, match="Row 1 of X has no density"):
        model.predict([[1], [6]])
    with pytest.raises(ValueError, match="one support"):
        model.to_logistic()


@pytest.mark.parametrize(
    ("prior", "share"),
    [("uniform", 0.5), ([1, 3], 0.75), ({1: 0.9, 0: 0.1}, 0.9), (pd.Series({1: 0.9, 0: 0.1}), 0.9)],
)
def test_the_class_prior_moves_only_the_intercept(prior, share):
    X, y = waits(100)
    plain, moved = (
        me.GenerativeMaxEnt(QUADRANT, None, p).fit(X, y).to_logistic() for p in (None, prior)
    )
    shift = np.log(share / (1 - share) * (1 - y.mean()) / y.mean())
    assert_allclose(moved.decision_function(X), plain.decision_function(X) + shift)


def test_weights_are_repeated_rows():
    X, y = waits(60)
    counts = np.arange(60) % 3
    weighted = me.GenerativeMaxEnt(QUADRANT).fit(X, y, sample_weight=counts)
    repeated = me.GenerativeMaxEnt(QUADRANT).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


def test_frames_are_read_by_name():
    X, y = waits(60)
    model = me.GenerativeMaxEnt(QUADRANT).fit(pd.DataFrame(X, columns=["a", "b"]), y)
    swapped = pl.DataFrame({"b": X[:, 1], "a": X[:, 0]})
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict_proba(swapped), model.predict_proba(X)
    )
    assert list(model.to_logistic().reference_form()) == ["Intercept", "a", "b"]


def test_it_works_in_a_cross_validated_pipeline():
    X, y = waits(1000)
    pipeline = make_pipeline(MinMaxScaler(clip=True), me.GenerativeMaxEnt(me.Box([(0, 1)] * 2)))
    labels = np.array(["no", "yes"])[y]
    scores = cross_val_score(pipeline, X, labels, scoring="roc_auc")
    assert_allclose(
        scores, cross_val_score(me.LogisticRegression(), X, labels, scoring="roc_auc"), atol=0.02
    )


@pytest.mark.parametrize(
    ("options", "change", "error", "message"),
    [
        ({"support": me.Interval(-inf, inf)}, None, me.NoMaximumError, "class 0: Column 'x0'"),
        ({}, lambda X: X * [1, 0], me.InfeasibleError, "class 0: Column 'x1'"),
        ({}, lambda X: X - 1, ValueError, "off the support"),
        ({"support": me.Integers(0, inf)}, None, ValueError, "off the support"),
        ({}, lambda X: X * [1, np.nan], ValueError, "column 'x1' is NaN"),
        ({}, lambda X: X[:, :1], ValueError, "2 dimensions, but X has 1"),
        ({}, lambda X: pd.DataFrame({"a": X[:, 0], "b": "x"}), TypeError, "'b' is categorical"),
        ({"support": (0, 1)}, None, TypeError, "must be a Box"),
        ({"support": {0: QUADRANT}}, None, ValueError, "no value for 1"),
        ({"support": {0: QUADRANT, 1: me.Integers(0, inf)}}, np.ceil, ValueError, "one kind"),
        ({"class_prior": "flat"}, None, ValueError, "class_prior must be"),
        ({"class_prior": [1, 2, 3]}, None, ValueError, "one share for each"),
        ({"features": "x"}, None, TypeError, "must be a function"),
    ],
)
def test_bad_input_is_named(options, change, error, message):
    X, y = waits(40)
    with pytest.raises(error, match=message):
        me.GenerativeMaxEnt(**{"support": QUADRANT} | options).fit(change(X) if change else X, y)


def test_it_passes_the_checks_of_scikit_learn():
    # The support must hold all of the checks' data, which is not told to it.
    check_estimator(me.GenerativeMaxEnt(me.Interval(-1000, 1000)), on_skip=None)


def test_a_class_prior_needs_labels_if_the_categories_are_not_sorted():
    def prior(shares, order):
        model = me.GenerativeMaxEnt(me.Interval(0, inf), class_prior=shares)
        return model.fit([[1], [2], [3], [5]], pd.Categorical(list("aabb"), order)).class_prior_

    for unlabelled in [0.9, 0.1], pd.Series([0.9, 0.1]):
        assert_allclose(prior(unlabelled, ["a", "b"]), [0.9, 0.1])
        with pytest.raises(ValueError, match="class_prior has no labels"):
            prior(unlabelled, ["b", "a"])
    assert_allclose(prior({"b": 0.9, "a": 0.1}, ["b", "a"]), [0.1, 0.9])
    assert_allclose(prior("uniform", ["b", "a"]), 0.5)
