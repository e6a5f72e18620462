"""Each shortcut that is there for speed gives what the plain route gives."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import maxent as me
from maxent.core import features, merging
from maxent.core.solvers.preconditioners import Diagonal
from tests.problems import draw_labels

ROWS = 60_000


def table(classes, is_discrete):
    rng = np.random.default_rng(classes)
    X = rng.integers(0, 3, (ROWS, 4)) * 1.0 if is_discrete else rng.normal(size=(ROWS, 9))
    return X, draw_labels(rng, X @ rng.normal(0, 0.5, (X.shape[1], classes)))


@pytest.mark.parametrize("classes", [2, 3])
def test_identical_rows_are_merged_without_a_trace(classes, monkeypatch):
    X, y = table(classes, is_discrete=True)
    weights, groups = np.arange(ROWS) % 4, np.arange(ROWS) // 100
    quick = me.LogisticRegression().fit(X, y, weights)
    assert "identical rows merged" in quick.report_.history
    monkeypatch.setattr(merging, "LEAST_ROWS", np.inf)
    plain = me.LogisticRegression(tol=1e-11).fit(X, y, weights)
    assert "identical rows merged" not in plain.report_.history
    assert_allclose(quick.report_.target, plain.report_.target)
    assert_allclose(
        *(model.summary(weights="sampling", groups=groups).table for model in (quick, plain)),
        rtol=1e-6,
    )


@pytest.mark.parametrize("outlier", [1e3, 1e18])
def test_rows_that_an_outlier_makes_look_alike_stay_apart(outlier):
    X, y = table(2, is_discrete=True)
    X = np.column_stack([X, (np.arange(ROWS) % 20 == 0) * outlier])
    scaled = me.LogisticRegression().fit(X / [1, 1, 1, 1, outlier], y)
    assert_allclose(me.LogisticRegression().fit(X, y).coef_[0, :4], scaled.coef_[0, :4], atol=1e-7)


@pytest.mark.parametrize("arrange", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shift", [100, 900, 1e6])
def test_a_far_column_changes_only_the_intercept(arrange, shift):
    X, y = table(2, is_discrete=False)
    near, far = (me.LogisticRegression().fit(arrange(X + s * np.eye(9)[2]), y) for s in (0, shift))
    assert_allclose(far.coef_, near.coef_, atol=2e-7)
    assert_allclose(far.summary().table["se"][1:], near.summary().table["se"][1:], rtol=1e-6)
    scores = near.decision_function(X) * (2 * y - 1)
    assert near.loglik_ == pytest.approx(special.log_expit(scores).sum(), rel=1e-13)


@pytest.mark.parametrize("classes", [2, 3])
def test_predictions_by_block_match_the_formula(classes):
    X, y = table(classes, is_discrete=False)
    X, labels = np.tile(X, (4, 1)), np.array(["a", "bb", "ccc"])[np.tile(y, 4)]
    offset = np.random.default_rng(0).normal(size=(len(X), classes))
    model = me.LogisticRegression().fit(X[:999], labels[:999], offset=offset[:999])
    scores = X @ model.coef_.T + model.intercept_
    scores = offset + (scores if classes > 2 else scores * [0, 1])
    assert_allclose(model.predict_proba(X, offset), special.softmax(scores, axis=1), rtol=1e-12)
    by_column = model.predict_proba(sparse.csc_array(X), offset)
    assert_allclose(by_column, special.softmax(scores, axis=1), rtol=1e-12)
    assert (model.predict(X, offset) == model.classes_[scores.argmax(axis=1)]).all()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_of_plain_numbers_still_names_its_gaps(library):
    frame = library.DataFrame({"a": [1, 2, 3, 4, 5, 6], "b": [0.5, None, 1, None, 2, 1]})
    with pytest.raises(ValueError, match=r"missing values.*2 in 'b'.*missing='drop'"):
        me.LogisticRegression().fit(frame, [0, 1, 0, 1, 1, 0])


def test_many_points_and_no_constraints_need_no_sample():
    assert me.solve(me.Finite(range(300_000))).entropy() == pytest.approx(np.log(300_000))
    y = np.arange(300_000) % 4 == 0
    assert me.logit("y ~ 1", pd.DataFrame({"y": y})).intercept_ == pytest.approx(-np.log(3))


@pytest.mark.parametrize("draws", [100, 100_000])
def test_few_and_many_draws_follow_the_distribution(draws):
    fitted = me.solve(me.Finite(range(1000)), prior=np.arange(1000) % 2 * np.arange(1000))
    sample = fitted.sample(draws, rng=0)
    assert (sample % 2).all()
    for half in sample[: draws // 2], sample[draws // 2 :]:
        assert abs(half.mean() - fitted.mean()) < 4 * np.sqrt(fitted.var() / len(half))


def test_the_closest_targets_survive_a_wrong_answer_from_nnls(monkeypatch):
    monkeypatch.setattr("scipy.optimize.nnls", lambda A, b, **_: (np.eye(A.shape[1])[0], 0.0))
    square = me.Finite([[0, 0], [1, 0], [0, 1]])
    with pytest.raises(me.InfeasibleError) as caught:
        me.solve(square, [me.Moment(lambda x: x, [0.9, 0.9])])
    assert_allclose(caught.value.closest, [0.5, 0.5])


def test_outliers_that_the_sample_misses_do_not_make_tol_unreachable():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 3))
    y = draw_labels(rng, X[:, :2] @ rng.normal(size=(2, 3)))
    # Equal outliers with different labels cannot be fitted away, so their rounding stays.
    rows = [np.flatnonzero(y == label)[100] for label in range(3)]
    X[rows, 2] = 1e15
    model = me.LogisticRegression().fit(X, y)
    misses = (model.predict_proba(X) - np.eye(3)[y]).T @ X / len(X)
    assert np.abs(misses / X.std(axis=0)).max() < 1e-8


def test_a_wide_diagonal_is_unchanged_by_use():
    # NumPy reuses a large array's memory for a product, if it seems to have no other owner.
    model, vector = Diagonal(np.full((1, 100_000), 4.0)), np.full(100_000, 2.0)
    for _ in range(2):
        assert (model.solve(vector, vector > 0) == 0.5).all()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_common_factors_of_wide_columns_cost_few_steps(fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 700)) + rng.normal(size=(5000, 20)) @ rng.normal(size=(20, 700))
    X *= rng.lognormal(size=700)
    X[:, 5] = X[:, 600]
    X[:, 6] = 0
    y = rng.logistic(size=5000) < X[:, 0] / X[:, 0].std()
    model = me.LogisticRegression(l2=0.5, fit_intercept=fit_intercept).fit(X, y)
    assert "common factors" in model.report_.history
    assert model.n_iter_ < 40
    assert_allclose((y - model.predict_proba(X)[:, 1]) @ X, model.coef_[0], atol=1e-3)


def _few_wide_rows(rows, columns, classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    X += rng.normal(size=(rows, 3)) @ rng.normal(0, 3**-0.5, (3, columns))
    scores = X @ rng.normal(size=(columns, classes))
    return X, draw_labels(rng, scores / scores.std(axis=0))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("rows", "classes"), [(40, 2), (40, 4), (320, 2)])
def test_few_wide_rows_are_fitted_in_their_span(rows, classes, fit_intercept):
    X, y = _few_wide_rows(rows, 1500, classes)
    X[:, 0] += 2000 * fit_intercept
    X[:, 1] = 0
    X[-1] = X[0]
    weights = np.linspace(1, 2, rows)
    l2 = np.linspace(0.5, 2, 1500)
    model = me.LogisticRegression(l2=l2, fit_intercept=fit_intercept).fit(X, y, weights)
    assert "start in the span of the rows" in model.report_.history
    assert model.n_iter_ < 5
    misses = (np.eye(classes)[y] - model.predict_proba(X)) * weights[:, None]
    assert_allclose(misses.T[-len(model.coef_) :] @ X, 2 * l2 * model.coef_, atol=1e-5)


@pytest.mark.parametrize("standardize", [False, True])
def test_few_long_sparse_rows_are_fitted_as_dense_ones_are(standardize):
    X = sparse.random(4, 5000, 0.2, random_state=0)
    X = sparse.vstack([X, X]).tocsr()
    y = [0, 1, 2, 3, 4, 0, 1, 2]
    model = me.LogisticRegression(l2=0.01, standardize=standardize)
    expected = model.fit(X.toarray(), y).coef_
    assert "start in the span of the rows" in model.fit(X, y).report_.history
    assert_allclose(model.coef_, expected, atol=1e-7)


def test_damping_ends_under_a_preconditioner_that_never_gives_a_full_step(monkeypatch):
    monkeypatch.setattr("maxent.core.solvers.spanned._MOST_ROWS", 0)
    X, y = _few_wide_rows(40, 7000)
    model = me.LogisticRegression(l2=0.5).fit(sparse.csr_array(X), y)
    assert "damped steps" in model.report_.history
    assert model.n_iter_ < 200


def test_several_classes_share_the_common_factors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2500)) + rng.normal(size=(1000, 5)) @ rng.normal(size=(5, 2500))
    y = draw_labels(rng, X[:, :4] / 2)
    model = me.LogisticRegression(l2=50).fit(X, y)
    assert "common factors" in model.report_.history
    assert model.n_iter_ < 60
    assert_allclose((np.eye(4)[y] - model.predict_proba(X)).T @ X, 100 * model.coef_, atol=1e-4)


@pytest.mark.parametrize("arrange", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_separated", [False, True])
def test_many_classes_get_the_errors_and_the_proof_of_few(arrange, is_separated, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3)) * (rng.random((3000, 3)) < 0.6)
    y = draw_labels(rng, X @ rng.normal(0, 0.4, (3, 22)))
    if is_separated:
        X[:, 2] = (y == 5) & (X[:, 2] > 0)

    def outcome():
        try:
            return me.LogisticRegression(l2=0).fit(arrange(X), y).summary().table["se"].to_numpy()
        except me.SeparationError as error:
            return np.array([term == "x2" for term in error.separation.terms])

    quick = outcome()
    monkeypatch.setattr(features, "_MANY_CLASSES", np.inf)
    assert (quick.dtype == bool) == is_separated
    assert quick.any()
    assert_allclose(quick, outcome(), rtol=1e-7)


def test_a_weak_lasso_on_far_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 10_000))
    y = rng.logistic(size=50) < X[:, :5].sum(axis=1)
    l1 = 1e-3 * np.abs((y - y.mean()) @ X).max()
    model = me.LogisticRegression(l2=0, l1=l1).fit(X, y)
    pull = (y - model.predict_proba(X)[:, 1]) @ X / l1
    is_used = model.coef_[0] != 0
    assert "start from stronger lassos" in model.report_.history
    assert_allclose(pull[is_used], np.sign(model.coef_[0, is_used]), atol=1e-4)
    assert np.abs(pull[~is_used]).max() <= 1
