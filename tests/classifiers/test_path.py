"""A path is the separate fits, and cross-validation chooses along it."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import KFold, cross_val_score

import maxent as me


def problem(seed, classes=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(120, 4)) * [1, 10, 0.2, 1] + [0, 30, 0, 0]
    scores = X[:, [0, 2, 3]][:, :classes] * [1, 5, -1][:classes]
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), rng


OPTIONS = [
    (2, 1, {}),
    (2, 1, {"bounds": (0, None), "standardize": True}),
    (2, 1, {"bounds": {"x3": (0.5, 2), "x0": (-0.3, None)}}),
    (2, 0.5, {"prior_mean": {"x3": 0.1}, "fit_intercept": False}),
    (2, 0, {"standardize": True, "bounds": (-0.5, 0.5)}),
    (3, 1, {"standardize": True}),
    (3, 0, {}),
]


@pytest.mark.parametrize(("classes", "ratio", "options"), OPTIONS)
def test_a_path_is_the_fit_at_each_strength(classes, ratio, options):
    X, y, rng = problem(classes, classes)
    weights = rng.integers(3, size=len(y))
    path = me.logistic_path(X, y, 30, ratio, weights, **options)
    assert (np.diff(path.strengths) < 0).all()
    for j in 1, 8, 15, 29:
        l1 = path.strengths[j] * ratio
        model = me.LogisticRegression(path.strengths[j] - l1, l1, **options).fit(X, y, weights)
        assert_allclose(path.coefs[j], model.coef_, atol=1e-7)
        assert_array_equal(path.coefs[j] == 0, model.coef_ == 0)
        assert_allclose(path.intercepts[j], model.intercept_, atol=1e-6)


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize(("classes", "ratio", "options"), [o for o in OPTIONS if o[1] == 1])
def test_a_lasso_path_starts_where_the_first_term_enters(classes, ratio, options, has_offset):
    X, y, rng = problem(1, classes)
    offset = rng.normal(size=(len(y), classes)) * 2 + np.arange(classes) if has_offset else None
    top = me.logistic_path(X, y, 2, offset=offset, **options).strengths[0]
    coefs = me.logistic_path(X, y, top * np.array([9, 1, 0.99]), offset=offset, **options).coefs
    assert_allclose(coefs[1], coefs[0], atol=1e-8)
    assert np.abs(coefs[2] - coefs[0]).max() > 1e-5


def test_a_standardised_path_is_free_of_units_and_of_chunks():
    X, y, _ = problem(0)
    units = np.array([1e-4, 1, 1e6, 3])
    plain = me.logistic_path(X, y, 4, standardize=True)
    chunked = da.from_array(X * units, (50, 4)), da.from_array(y, 50)
    scaled = me.logistic_path(*chunked, 4, standardize=True)
    assert_allclose(scaled.strengths, plain.strengths)
    assert_allclose(scaled.coefs * units, plain.coefs, atol=1e-7)


def test_each_fold_is_standardised_and_bounded_like_a_fit_of_its_own():
    X, y, _ = problem(0)
    options = {"standardize": True, "bounds": {"x2": (None, 1)}, "prior_mean": 0.2}
    model = me.LogisticRegressionCV([4.0, 1.0], 0.25, cv=KFold(3), **options).fit(X, y)
    single = me.LogisticRegression(3, 1, **options)
    expected = cross_val_score(single, X, y, cv=KFold(3), scoring="neg_log_loss")
    assert_allclose(model.scores_[:, 0], expected, atol=1e-5)


def test_the_one_standard_error_rule():
    X, y, _ = problem(0)
    best = me.LogisticRegressionCV(15, 1).fit(X, y)
    model = me.LogisticRegressionCV(15, 1, rule="1se").fit(X, y)
    at_best = best.scores_[:, best.strengths_ == best.strength_].ravel()
    is_good = best.scores_.mean(axis=0) >= at_best.mean() - stats.sem(at_best)
    assert model.strength_ == best.strengths_[is_good].max() > best.strength_
    assert_allclose(model.coef_, me.LogisticRegression(l1=model.l1_).fit(X, y).coef_, atol=1e-8)


def test_bad_arguments_are_named():
    X, y, _ = problem(0)
    for options, message in [
        ({"strengths": [1, -1]}, "strengths must be"),
        ({"strengths": 0}, "strengths must be"),
        ({"l1_ratio": 2}, "l1_ratio must be"),
        ({"l1": 1}, "takes no l1"),
        ({"prior_mean": 1}, "prior_mean .* needs l1_ratio"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            me.logistic_path(X, y, **options)
    with pytest.raises(ValueError, match="rule must be"):
        me.LogisticRegressionCV(rule="min").fit(X, y)
    with pytest.raises(ValueError, match="two or more folds"):
        me.LogisticRegressionCV(rule="1se", cv=[(range(80), range(80, 120))]).fit(X, y)
