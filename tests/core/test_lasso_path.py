"""Strengths that are solved together have the answers of separate cold fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import maxent as me
from maxent.core.solvers import lasso_path, runs
from maxent.core.solvers.extrapolation import next_start
from maxent.core.solvers.stores import DenseStore, SparseStore
from maxent.linalg import Centred, WithIntercept, wrap
from tests.memory import peak_memory
from tests.problems import draw_labels, word_counts


def dense(n, d, classes=2, seed=0):
    """Columns with common factors, in many units, and some far from zero."""
    rng = np.random.default_rng(seed)
    X = 0.5 * rng.normal(size=(n, d)) + rng.normal(size=(n, 3)) @ rng.normal(0, 0.5, (3, d))
    y = draw_labels(rng, X[:, :6] @ rng.normal(0, 0.7, (6, classes)))
    return (X + 20 * (rng.random(d) < 0.2)) * rng.uniform(0.5, 2, d), y


def strengths_for(X, y, count=40, weakest=0.02):
    return me.logistic_path(X, y, 1).strengths[0] * np.geomspace(0.98, weakest, count)


@pytest.fixture
def single_fits(monkeypatch):
    """The problems that were left to `fit`."""
    problems = []
    fit = lasso_path.fit
    monkeypatch.setattr(lasso_path, "fit", lambda *given: problems.append(given[0]) or fit(*given))
    return problems


def assert_is_the_cold_fits(path, X, y, ratio=1, weights=None, offset=None, **options):
    for j in 1, len(path.strengths) // 2, -1:
        l1 = path.strengths[j] * ratio
        model = me.LogisticRegression(path.strengths[j] - l1, l1, tol=1e-10, **options)
        model.fit(X, y, weights, offset)
        assert_allclose(path.coefs[j], model.coef_, atol=2e-6)
        assert_array_equal(path.coefs[j] == 0, model.coef_ == 0)
        assert_allclose(path.intercepts[j], model.intercept_, atol=2e-5)


SHAPES = {
    "small": lambda: dense(200, 12),
    "tall": lambda: dense(30_000, 20),
    "wide": lambda: dense(80, 6000),
    "a hundred nonzero": lambda: dense(500, 1200),
    "three classes": lambda: dense(300, 15, 3),
    "five classes, wide": lambda: dense(100, 200, 5),
    "text": lambda: word_counts(600, 1500),
    "text, three classes": lambda: word_counts(400, 800, 3),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_path_is_the_cold_fits_and_needs_none_of_them(shape, single_fits):
    X, y = SHAPES[shape]()
    path = me.logistic_path(X, y, strengths_for(X, y, weakest=0.05))
    # One found the strongest strength, and one began the path.
    assert len(single_fits) == 2
    assert_is_the_cold_fits(path, X, y)


@pytest.mark.parametrize("is_diagonal", [False, True])
@pytest.mark.parametrize("has_intercept", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_an_elastic_net_with_weights_and_an_offset(
    classes, has_intercept, is_diagonal, single_fits, monkeypatch
):
    if is_diagonal:
        monkeypatch.setattr(runs, "_HESSIAN_PASSES", 0)
    rng = np.random.default_rng(1)
    X, y = word_counts(300, 400, classes)
    weights = rng.integers(4, size=len(y))
    offset = rng.normal(size=(len(y), classes))
    options = {"fit_intercept": has_intercept, "offset": offset}
    path = me.logistic_path(X, y, np.geomspace(40, 1, 30), 0.7, weights, **options)
    assert len(single_fits) == 1
    assert_is_the_cold_fits(path, X, y, 0.7, weights, **options)


def awkward(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([12, 60, 300]), rng.choice([7, 40, 90])
    X, y = dense(n, d, rng.choice([2, 2, 3, 4]), seed)
    X[:, 1] = X[:, 0]
    X[:, 2] = 3
    X[:, 3] = X[:, 4] + 10 ** rng.uniform(-8, -1) * rng.normal(size=n)
    X[:, 5] = (y == y[0]) * (rng.random(n) < rng.choice([0.1, 1]))
    X[0, 6] *= 10 ** rng.uniform(0, 4)
    return X * 10 ** rng.uniform(-1, 1, d), np.unique(y, return_inverse=True)[1]


@pytest.mark.parametrize("seed", range(8))
def test_every_strength_is_optimal_with_repeated_constant_and_separating_columns(seed):
    X, y = awkward(seed)
    path = me.logistic_path(sparse.csr_array(X) if seed % 3 == 0 else X, y, 50)
    rows = path.coefs.shape[1]
    for strength, coef, intercept in zip(path.strengths, path.coefs, path.intercepts, strict=True):
        scores = X @ coef.T + intercept
        fitted = special.expit(scores) if rows == 1 else special.softmax(scores, axis=1)
        misses = fitted - np.eye(y.max() + 1)[y][:, -rows:]
        gradient = misses.T @ (X - X.mean(axis=0))
        residual = np.where(
            coef, abs(gradient + strength * np.sign(coef)), abs(gradient) - strength
        )
        assert (residual <= 1e-7 * len(y) * X.std(axis=0)).all()
        assert np.abs(misses.mean(axis=0)).max() < 1e-7


def test_a_diagonal_that_fails_gives_way_to_a_hessian_and_not_to_single_fits(
    monkeypatch, single_fits
):
    monkeypatch.setattr(runs, "_HESSIAN_PASSES", 0)
    X, y = dense(200, 150)
    path = me.logistic_path(X, y, strengths_for(X, y, weakest=1e-3))
    # The first strength of each of the two paths.
    assert len(single_fits) == 2
    assert_is_the_cold_fits(path, X, y)


def test_a_column_that_the_screening_missed_is_found(monkeypatch, single_fits):
    X, y = dense(80, 600)
    monkeypatch.setattr(runs.Runs, "_likely", lambda *_: np.array([0]))
    monkeypatch.setattr(runs, "_MOST_ATTEMPTS", 2)
    path = me.logistic_path(X, y, strengths_for(X, y))
    assert len(single_fits) > 2
    assert_is_the_cold_fits(path, X, y)


@pytest.mark.parametrize("has_intercept", [False, True])
def test_strengths_may_repeat_and_jump(has_intercept):
    X, y = dense(150, 200)
    strengths = [1e6, 1e6, 9e5, 20, 20, 20, 19.99999, 19, 8, 1, 1, 0.9]
    path = me.logistic_path(X, y, strengths, fit_intercept=has_intercept)
    assert_is_the_cold_fits(path, X, y, fit_intercept=has_intercept)


def test_a_long_gap_on_very_wide_data_is_bridged(single_fits):
    X, y = dense(40, 3000)
    fine = me.logistic_path(X, y, 60)
    coarse = me.logistic_path(X, y, fine.strengths[[0, 30, -1]])
    assert len(single_fits) == 2
    assert_allclose(coarse.coefs, fine.coefs[[0, 30, -1]], atol=1e-5)


def test_rare_words_are_screened_only_if_they_cannot_enter():
    X, y = word_counts(1000, 20_000)
    # As rare as a word can be and still enter: each of its rows misses by about a half.
    X = sparse.hstack([X, ((y == 1) & (np.cumsum(y) <= 14))[:, None] * 1.0], "csr")
    path = me.logistic_path(X, y, np.geomspace(200, 5, 30))
    assert path.coefs[-1, 0, -1] > 0
    assert_is_the_cold_fits(path, X, y)


@pytest.mark.parametrize("has_intercept", [False, True])
def test_a_path_on_which_no_word_can_enter_stays_at_zero(has_intercept):
    X, y = word_counts(300, 2000)
    X = sparse.hstack([sparse.csr_array((300, 2)), X], "csr")
    path = me.logistic_path(X, y, np.geomspace(1e6, 1e5, 20), fit_intercept=has_intercept)
    assert not path.coefs.any()
    assert_allclose(path.intercepts, special.logit(y.mean()) * has_intercept, atol=1e-8)


def test_too_few_steps_are_an_error():
    X, y = dense(200, 12)
    with pytest.raises(me.ConvergenceError, match="Raise max_iter"):
        me.logistic_path(X, y, max_iter=1)


LARGE = {
    "wide": lambda: dense(200, 5000),
    "tall": lambda: dense(40_000, 25),
    "five classes": lambda: dense(150, 2000, 5),
    "text": lambda: word_counts(4000, 10_000, 2, 60),
}


@pytest.mark.parametrize("shape", LARGE)
def test_a_path_takes_at_most_twice_the_memory_of_its_input(shape):
    X, y = LARGE[shape]()
    strengths = strengths_for(X, y, 100)
    result = me.logistic_path(X, y, strengths).coefs.nbytes
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    assert peak_memory(lambda: me.logistic_path(X, y, strengths)) - result < 2 * size


@pytest.mark.parametrize("order", "CF")
def test_sums_in_single_precision_are_within_their_bound(order):
    rng = np.random.default_rng(0)
    X = np.array(dense(3000, 300)[0] * 10 ** rng.uniform(-9, 9, 300), order=order)
    shift = X[0] * (rng.random(300) < 0.5)
    slopes = rng.normal(size=(3, 3000))
    # Terms of one sign are the worst, since their roundings do not cancel.
    slopes[0] = 0.1
    store = DenseStore(WithIntercept(Centred(wrap(X), shift)), 3)
    cuts = store.select(np.arange(2)).cuts
    sums, errors = store.sums(cuts, lambda number: slopes[:, cuts[number]])
    whole = np.column_stack([np.ones(3000), X - shift])
    assert sums.dtype == np.float32
    assert (np.abs(sums - slopes @ whole) <= errors).all()
    assert (errors < 1e-3 * np.abs(slopes[1]) @ np.abs(whole)).all()


def test_the_check_allows_for_the_error_of_its_sums(monkeypatch, single_fits):
    exact = DenseStore.sums

    def understated(*given):
        sums, errors = exact(*given)
        return 0.95 * sums, errors + 0.05 * np.abs(sums).max(axis=0)

    monkeypatch.setattr(DenseStore, "sums", understated)
    X, y = dense(80, 600)
    path = me.logistic_path(X, y, strengths_for(X, y, weakest=0.05))
    assert len(single_fits) == 2
    assert_is_the_cold_fits(path, X, y)


def test_a_band_of_common_and_rare_words_has_the_right_hessian():
    X = word_counts(500, 300)[0]
    weights = np.random.default_rng(0).random(500)
    columns = np.arange(0, 301, 2)
    (band,) = SparseStore(WithIntercept(wrap(X)), 1, np.arange(301)).select(columns).pieces
    whole = np.column_stack([np.ones(500), X.toarray()])[:, columns]
    assert_allclose(band.gram(weights[None])[0], whole.T * weights @ whole)


def test_a_start_is_exact_on_a_parabola_unless_it_is_far_or_a_strength_repeats():
    def beta(strength):
        return np.log(strength) ** np.arange(3)

    strengths = [50.0, 8.0, 4.0, 1.5]
    betas = [np.full(3, np.nan), *map(beta, strengths[1:])]
    assert_allclose(next_start(strengths, betas, 0.9), beta(0.9))
    assert next_start(strengths, betas, 0.01) is betas[-1]
    assert next_start([8.0, 1.5, 1.5], betas[1:], 1.5) is betas[-1]
