import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import datasets
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import maxent as me
from maxent.linalg import InMemory, Weighted, wrap
from maxent.linalg.medians import median_scales
from maxent.testing import assert_equation_4
from tests.problems import SOLVERS, assert_solved_by, draw_labels, labelled, word_counts


def assert_optimal(model, X, y, l2=0.0, l1=0.0, weights=1.0):
    """The optimality conditions, to the default tolerance, with no dense copy of X."""
    weights = np.broadcast_to(weights, len(y))
    errors = (model.predict_proba(X) - (y[:, None] == model.classes_)) * weights[:, None]
    gradient = errors[:, -len(model.coef_) :].T @ X + 2 * l2 * model.coef_
    gradient += np.where(model.coef_ == 0, np.clip(-gradient, -l1, l1), l1 * np.sign(model.coef_))
    shares = weights / weights.sum()
    deviation = np.sqrt(np.abs(shares @ (X * X) - (shares @ X) ** 2))
    assert (np.abs(gradient) / weights.sum() <= 1e-8 * deviation).all()
    assert np.abs(errors.sum(axis=0)).max() / weights.sum() <= 1e-8


@pytest.mark.filterwarnings("ignore::maxent.SeparationWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model",
    [
        me.LogisticRegression(l2=0.5),
        me.LogisticRegression(),
        me.ProbitRegression(),
        me.LogisticRegressionCV(),
    ],
    ids=repr,
)
def test_scikit_learns_checks(model):
    check_estimator(model)


def test_pipelines_grid_search_cloning_and_pickling():
    X, y = labelled(150, 3, 3, signal=3)
    pipeline = make_pipeline(StandardScaler(), me.LogisticRegression())
    search = GridSearchCV(pipeline, {"logisticregression__l2": [0.1, 1e4]}, scoring="neg_log_loss")
    assert clone(search).fit(X, y).best_params_ == {"logisticregression__l2": 0.1}
    model = me.LogisticRegression().fit(X, y)
    again = pickle.loads(pickle.dumps(model))
    assert_array_equal(again.predict_proba(X), model.predict_proba(X))
    assert list(again.report_.table.index[:2]) == ["0: Intercept", "0: x0"]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("n", [200, 40_000])
def test_every_container_gives_the_same_fit_and_is_left_alone(classes, n, tmp_path):
    X, y = labelled(n, 6, classes)
    X = np.round(X * 3) * (np.abs(X) > 0.7) + [0, 0, 0, 0, 0, 2000]
    expected = me.LogisticRegression().fit(X, y)
    np.save(tmp_path / "X.npy", X)
    containers = [
        X.astype(np.float32), X.astype(np.int16), np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        sparse.csr_array(X), sparse.csc_matrix(X), sparse.coo_array(X.astype(int)),
        pd.DataFrame(X), pl.DataFrame(X), np.load(tmp_path / "X.npy", mmap_mode="r"),
    ]  # fmt: skip
    for container in containers:
        model = me.LogisticRegression().fit(container, y)
        assert_allclose(model.predict_proba(container), expected.predict_proba(X), atol=1e-7)
        assert_array_equal(container.toarray() if sparse.issparse(container) else container, X)


@pytest.mark.parametrize(
    ("n", "d", "classes"), [(120_000, 45, 2), (40_000, 20, 6), (3000, 700, 2), (4000, 150, 8)]
)
@pytest.mark.parametrize("penalty", [{"l2": 0.5}, {"l1": 20.0}])
def test_the_tuned_path_on_sorted_rows_rare_levels_and_uneven_weights(n, d, classes, penalty):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d)) + rng.standard_normal((n, 1))
    X[:, :10] = rng.random((n, 10)) < np.geomspace(10 / n, 0.1, 10)
    y = draw_labels(rng, X @ rng.standard_normal((d, classes)) / d**0.5)
    order = np.argsort(y)
    X, y, weights = (
        X[order] * np.geomspace(0.1, 100, d),
        y[order],
        rng.lognormal(size=n) * (rng.random(n) > 0.1),
    )
    assert_optimal(
        me.LogisticRegression(**penalty).fit(X, y, weights), X, y, weights=weights, **penalty
    )


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("penalty", [{"l2": 0.5}, {"l1": 1.0}, {"l1": 1.0, "l2": 0.3}])
def test_wide_sparse_fits(classes, penalty):
    X, y = word_counts(3000, 8000, classes)
    model = me.LogisticRegression(**penalty).fit(X, y)
    assert_optimal(model, X, y, **penalty)
    assert (np.mean(model.coef_ == 0) > 0.75) == ("l1" in penalty)


def test_weights_act_like_repeated_rows():
    X, y = labelled(60, 3, 3)
    counts = np.arange(60) % 4
    weighted = me.LogisticRegression(l2=1).fit(X, y, counts)
    repeated = me.LogisticRegression(l2=1).fit(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert_allclose(weighted.coef_, repeated.coef_)
    assert weighted.loglik_ == pytest.approx(repeated.loglik_)
    balanced = me.LogisticRegression(class_weight="balanced").fit(X, y)
    assert_equation_4(balanced, X, y, sample_weight=1 / np.bincount(y)[y])


@pytest.mark.parametrize("size", [1, 50, 5000])
def test_an_offset_moves_the_intercept_and_a_slope(size):
    X, y = labelled(200, 2)
    plain, offset = me.LogisticRegression().fit(X, y), size * (1 + X[:, 0])
    for reference, sign in (0, 1), (1, -1):
        model = me.LogisticRegression(reference=reference).fit(X, y, offset=offset)
        assert_allclose(model.beta_, plain.beta_ - sign * size * np.array([1, 1, 0]), atol=1e-7)
        assert_allclose(model.predict_proba(X, offset), plain.predict_proba(X), atol=1e-7)
    with pytest.raises(ValueError, match="needs offset="):
        model.predict(X)


def test_the_symmetric_and_reference_forms():
    X, y = labelled(200, 2, 3)
    labels = pd.Series(pd.Categorical(np.array(["a", "b", "c"])[y], ["unused", "c", "a", "b"]))
    model = me.LogisticRegression().fit(X, labels)
    assert_array_equal(model.classes_, ["a", "b", "c"])
    assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)
    form, p = model.reference_form(), model.predict_proba(X)
    assert (list(form.index), list(form.columns)) == (["a", "b"], ["Intercept", "x0", "x1"])
    assert_allclose(np.column_stack([np.ones(200), X]) @ form.T, np.log(p[:, :2] / p[:, 2:]))


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1], [2.0, 1e6]])
def test_labels_of_any_kind(labels):
    X, y = labelled(50, 2)
    model = me.LogisticRegression().fit(X, [labels[j] for j in y])
    assert model.classes_.tolist() == labels
    assert_array_equal(model.coef_, me.LogisticRegression().fit(X, y).coef_)


@pytest.mark.parametrize(
    "labels",
    [pd.Series(["no", "yes"]), pd.Series([False, True]), pd.Series([-1, 1]),
     pd.Series(pd.Categorical(["ill", "well"], ["well", "unused", "ill"]))],
)  # fmt: skip
@pytest.mark.parametrize("scoring", ["roc_auc", "neg_log_loss", "accuracy"])
def test_scikit_learns_scorers_take_labels_of_any_kind(scoring, labels):
    X, y = labelled(80, 2, signal=2)
    named, score = labels[y].reset_index(drop=True), get_scorer(scoring)
    expected = score(me.LogisticRegression().fit(X, y), X, y)
    assert score(me.LogisticRegression().fit(X, named), X, named) == pytest.approx(expected)


def test_a_frame_is_read_by_column_name():
    X, y = labelled(50, 2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = me.LogisticRegression().fit(frame, y)
    for other in frame[["b", "a"]], pl.DataFrame({"b": X[:, 1], "a": X[:, 0]}):
        assert_allclose(model.predict_proba(other), model.predict_proba(X))


def test_a_ridge_on_some_columns():
    X, y = labelled(300, 150)
    l2 = np.where(np.arange(150) < 3, 0, 2.0)
    assert_optimal(me.LogisticRegression(l2=l2).fit(X, y), X, y, l2)
    X[:, 1] = y * (X[:, 1] > 1)
    with pytest.raises(me.SeparationError, match="terms x1, so"):
        me.LogisticRegression(l2=l2).fit(X, y)


@pytest.mark.parametrize("solver", SOLVERS)
def test_one_class_of_three_split_off(solver):
    X, y = datasets.load_iris(return_X_y=True)
    with pytest.warns(me.SeparationWarning, match="quasi-completely") as caught:
        model = me.LogisticRegression(solver=solver).fit(X, y)
    assert_solved_by(model.report_, solver)
    assert caught[0].filename == __file__
    deviations = [np.abs(x - np.sort(x)[74]) for x in X.T]
    scales = [np.sort(d[d > 0])[((d > 0).sum() - 1) // 2] for d in deviations]
    assert_allclose(model.l2_, np.square(scales) / 2)
    assert_equation_4(model, X, y, l2=model.l2_)


def test_the_ridge_for_separated_data_is_free_of_units():
    X, y = datasets.load_wine(return_X_y=True)
    other = X * np.geomspace(1e-6, 1e6, 13)
    with pytest.warns(me.SeparationWarning):
        first, second = (me.LogisticRegression().fit(data, y) for data in (X, other))
    assert_allclose(first.predict_proba(X), second.predict_proba(other), atol=1e-7)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_sparse_and_dense_columns_get_the_same_scale(is_weighted):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 60)) * (rng.random((40, 60)) < np.linspace(0, 1, 60))
    X[:, ::2] = np.round(X[:, ::2] * 2)
    weights = rng.integers(1, 4, 40) if is_weighted else np.ones(40, int)
    repeated = Weighted(wrap(np.repeat(X, weights, axis=0)), np.ones(weights.sum()))
    expected = median_scales(InMemory(repeated), np.arange(60))
    for stored in X, sparse.csr_array(X):
        rows = InMemory(Weighted(wrap(stored), weights * 1.0))
        assert_allclose(median_scales(rows, np.arange(60)), expected)


@pytest.mark.parametrize("classes", [2, 5])
def test_text_fits_by_default(classes):
    X, y = word_counts(2000, 6000, classes)
    with pytest.warns(me.SeparationWarning, match="every column"):
        model = me.LogisticRegression().fit(X, y)
    assert not model.separation_.exhaustive
    assert_optimal(model, X, y, model.l2_)
    direction = np.atleast_2d(model.separation_.direction)
    scores = X @ direction[:, 1:].T
    scores = np.column_stack([np.zeros(len(y)), scores]) if classes == 2 else scores
    assert_array_equal(scores[np.arange(len(y)), y], scores.max(axis=1))


@pytest.mark.parametrize("is_separated", [False, True])
def test_too_many_columns_for_a_hessian(is_separated):
    levels = np.repeat(np.arange(5000), 4)
    X = sparse.csr_array((np.ones(20_000), (np.arange(20_000), levels)))
    y = np.tile([0, 1, 1, 1], 5000)
    if is_separated:
        # Neither of the first two columns separates, but their difference does.
        X = sparse.hstack(
            [X[:, [0]] + sparse.csr_array(([1.0], ([5], [0])), (20_000, 1)), X], "csr"
        )
        with pytest.raises(me.SeparationError):
            me.LogisticRegression(l2=0).fit(X, y)
    else:
        model = me.LogisticRegression().fit(X, y)
        assert model.separation_ is None
        assert_allclose(model.predict_proba(X)[:, 1], 0.75)


WEATHER = [{"sky": sky} for sky in ["sun"] * 4 + ["cloud"] * 4]
RAIN = ["dry", "dry", "dry", "wet", "dry", "wet", "wet", "wet"]


def weather_features(days, label):
    return [[label == "wet", label == "wet" and day["sky"] == "cloud"] for day in days]


@pytest.mark.parametrize("solver", SOLVERS)
def test_own_features_of_any_input(solver):
    model = me.ConditionalMaxEnt(weather_features, feature_names=["wet", "grey"], solver=solver)
    assert_allclose(model.fit(WEATHER, RAIN).beta_, [-np.log(3), np.log(9)])
    assert_allclose(model.report_.table["target"], [0.5, 0.375])
    assert_solved_by(model.report_, solver)
    assert list(model.predict([{"sky": "cloud"}])) == ["wet"]
    model.fit_moments(WEATHER, {"grey": 0.1, "wet": 0.4}, ["wet", "dry"])
    assert_allclose(model.predict_proba(WEATHER[3:5])[:, 1], [0.6, 0.2])
    assert_solved_by(model.report_, solver)


def test_declared_targets_at_and_past_the_boundary():
    model = me.ConditionalMaxEnt(weather_features, feature_names=["wet", "grey"])
    with pytest.raises(me.InfeasibleError, match=r"grey = 0.6 .* range is 0 to 0.5"):
        model.fit_moments(WEATHER, [0.7, 0.6], ["dry", "wet"])
    with pytest.raises(me.InfeasibleError) as caught:
        model.fit_moments(WEATHER, [0.1, 0.2], ["dry", "wet"])
    assert caught.value.constraints == ["wet", "grey"]
    assert caught.value.closest[0] == pytest.approx(caught.value.closest[1])
    with pytest.warns(me.SeparationWarning, match="terms grey,"):
        model.fit_moments(WEATHER, [0.7, 0.5], ["dry", "wet"])
    banded = clone(model).set_params(l1=8 * 0.15).fit_moments(WEATHER, [0.7, 0.6], ["dry", "wet"])
    assert banded.report_.achieved[1] == pytest.approx(0.45)


@pytest.mark.parametrize("penalty", [{"l2": 0.5}, {"l1": 0.5}])
def test_many_sparse_features_of_ones_own(penalty):
    X, y = word_counts(1500, 1200, 5)

    def features(rows, label):
        return sparse.kron(np.eye(5)[[label]], rows, "csr")

    own = me.ConditionalMaxEnt(features, **penalty).fit(X, y)
    logistic = me.LogisticRegression(fit_intercept=False, **penalty).fit(X, y)
    assert_allclose(own.predict_proba(X), logistic.predict_proba(X), atol=1e-5)


def test_a_feature_that_ignores_the_label_is_redundant():
    X, y = labelled(100, 2)
    model = me.ConditionalMaxEnt(lambda rows, label: rows * [label, 1] + 1e6).fit(X, y)
    assert model.report_.redundant == ["r1"]
    assert_allclose(
        model.predict_proba(X)[:, 1], special.expit(X[:, 0] * model.beta_[0]), atol=1e-8
    )


@pytest.mark.parametrize("l1", [0.0, 0.01])
@pytest.mark.parametrize("seed", range(8))
def test_wild_offsets_and_weights(seed, l1):
    rng = np.random.default_rng(seed)
    X, y = labelled(60, 3, 2 + seed % 3, seed)
    weights, offset = rng.lognormal(0, 6, 60), 30 * rng.standard_normal((60, y.max() + 1))
    model = me.LogisticRegression(l1=l1).fit(X, y, weights, offset)
    errors = (model.predict_proba(X, offset) - np.eye(y.max() + 1)[y]) * weights[:, None]
    assert np.abs(X.T @ errors).max() < l1 + 1e-7 * weights.sum()


def test_a_lasso_crosses_a_flat_valley_between_features_far_from_zero():
    X, y = labelled(100, 3, 3, seed=4)

    def features(rows, label):
        return np.kron(np.arange(3) == label, np.c_[np.ones(len(rows)), rows + 1e6])

    targets = np.mean([features(X[[i]], y[i])[0] for i in range(100)], axis=0)
    model = me.ConditionalMaxEnt(features, l1=0.01)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit_moments(X, targets, range(3)).predict_proba(X), expected, atol=1e-5)
    assert_equation_4(model, X, y, l1=0.01, features=features)
