"""scikit-learn's tools, and input that is easy to pass by mistake."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold, cross_validate
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import maxent as me
from tests.problems import choices, labelled, people


def uneven_slopes():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1500, 6))
    return X, rng.logistic(size=1500) < X @ [0, 5, 0, 0.7, 0, -0.7]


@pytest.mark.parametrize(
    "model",
    [
        me.LogisticRegression(l1=30),
        me.LogisticRegression(l1=30, l2=1),
        me.ProbitRegression(l1=50),
        me.LogisticRegressionCV([30], l1_ratio=1, cv=2),
    ],
    ids=repr,
)
def test_select_from_model_keeps_the_lassos_terms(model):
    assert_array_equal(SelectFromModel(model).fit(*uneven_slopes()).get_support(True), [1, 3, 5])


def test_selection_without_a_lasso_goes_by_size():
    X, y = uneven_slopes()
    assert_array_equal(SelectFromModel(me.LogisticRegression()).fit(X, y).get_support(True), [1])
    eliminated = RFE(me.LogisticRegression(), n_features_to_select=3).fit(X, y)
    assert_array_equal(eliminated.get_support(True), [1, 3, 5])


@pytest.mark.parametrize("kind", [me.LogisticRegression, me.ProbitRegression])
def test_an_offset_is_routed_to_fit_and_score(kind):
    X, y = labelled(150, 3, signal=3)
    X, offset = X[:, :2], X[:, 2]
    expected = [
        kind().fit(X[a], y[a], offset=offset[a]).score(X[b], y[b], offset=offset[b])
        for a, b in KFold(3).split(X)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        model = kind().set_fit_request(offset=True).set_score_request(offset=True)
        found = cross_validate(model, X, y, cv=KFold(3), params={"offset": offset})
    assert_allclose(found["test_score"], expected)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_a_splitter_is_given_the_rows_and_their_own_labels(container):
    X, codes = labelled(60, 2)
    y = np.array(["no", "yes"])[codes]
    seen = []

    class Watched(StratifiedKFold):
        def split(self, X, y, groups=None):
            seen.extend([X, y])
            return super().split(X, y)

    me.LogisticRegressionCV([1], cv=Watched(2)).fit(container(X), y, np.arange(60) % 3)
    assert type(seen[0]) is type(container(X))
    assert_array_equal(seen[0].toarray() if sparse.issparse(seen[0]) else seen[0], X)
    assert_array_equal(seen[1], y)


@pytest.mark.parametrize("cv", [3, KFold(3), LeaveOneOut()], ids=repr)
@pytest.mark.parametrize("common", [1, 2])
def test_cross_validation_goes_on_with_a_class_of_one_row(cv, common):
    X, y = labelled(24, 2)
    y = np.r_[5, y[1:] % common]
    model = me.LogisticRegressionCV([0.5, 5], cv=cv).fit(X, y)
    assert len(model.classes_) == common + 1
    assert_allclose(model.coef_, me.LogisticRegression(model.strength_).fit(X, y).coef_, atol=1e-7)


def test_a_rare_class_is_trained_on_and_not_scored():
    X, y = labelled(90, 2)
    y[:2] = 2
    rows = np.arange(90)
    model = me.LogisticRegressionCV([1], cv=[(rows[30:], rows[:30])]).fit(X, y)
    train = np.r_[:2, 30:90]
    logs = me.LogisticRegression(1).fit(X[train], y[train]).predict_log_proba(X)
    assert model.scores_[0, 0] == pytest.approx(logs[rows, y][2:30].mean(), abs=1e-5)


def test_splits_that_were_used_up_are_refused():
    X, y = labelled(60, 2)
    model = me.LogisticRegressionCV([1], cv=KFold(2).split(X)).fit(X, y)
    with pytest.raises(ValueError, match="no splits"):
        model.fit(X, y)


@pytest.mark.parametrize("column", ["price", "chosen", "weight"])
@pytest.mark.parametrize("is_named", [True, False])
def test_a_choice_set_with_a_missing_value_is_dropped_whole(column, is_named):
    frame = choices([3] * 40).astype({"chosen": float}).assign(weight=2.0)
    holed = frame.copy()
    holed.loc[holed.index[[0, 7]], column] = np.nan
    whole = frame[~frame.trip.isin(frame.trip.iloc[[0, 7]])]
    expected = me.conditional_logit("chosen ~ price", whole, group="trip", weights="weight")
    group = "trip" if is_named else holed.trip.to_numpy()
    model = me.conditional_logit(
        "chosen ~ price", holed, group=group, weights="weight", missing="drop"
    )
    assert_allclose(model.coef_, expected.coef_)
    said = f"{len(frame) - len(whole)} rows of whole choice sets with missing values were dropped."
    assert said in model.summary(weights="frequency").notes
    with pytest.raises(ValueError, match="missing values"):
        me.conditional_logit("chosen ~ price", holed, group=group, weights="weight")


@pytest.mark.parametrize("spell", [np.asarray, lambda y: y.astype(int), lambda y: y.astype(str)])
def test_a_measurement_is_refused_as_the_outcome(spell):
    X, progress = load_diabetes(return_X_y=True)
    models = me.LogisticRegression(), me.LogisticRegressionCV(), me.GenerativeMaxEnt(None)
    for y in spell(progress), spell(np.arange(442.0)):
        for model in models:
            with pytest.raises(ValueError, match="measurement"):
                model.fit(X, y)
        with pytest.raises(ValueError, match="measurement"):
            me.logit("y ~ x", pd.DataFrame({"x": X[:, 0], "y": y}))


@pytest.mark.parametrize(
    "y",
    [
        np.repeat(np.arange(60) ** 2, 2),
        np.r_[np.arange(60), np.zeros(60, int)],
        pd.Series(np.arange(120) ** 2, dtype="category"),
        [f"intent {j}" for j in range(120)],
    ],
    ids=["pairs", "a long tail", "declared", "text"],
)
def test_many_real_classes_are_fitted(y):
    frame = pd.DataFrame({"x": labelled(120, 1)[0][:, 0], "y": y})
    for model in me.LogisticRegression(1).fit(frame[["x"]], y), me.logit("y ~ x", frame, l2=1):
        assert len(model.classes_) == frame.y.nunique()


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_one_number_weights_every_row(missing):
    frame = people()
    X, model = frame[["age", "town"]], me.LogisticRegression(l2=5, missing=missing)
    expected = model.fit(X, frame.y, np.full(len(X), 3)).coef_
    assert_allclose(model.fit(X, frame.y, 3).coef_, expected)
    assert model.score(X, frame.y, 3) == pytest.approx(model.score(X, frame.y))
    with pytest.raises(ValueError, match="negative"):
        model.fit(X, frame.y, -1.0)


def test_score_counts_a_new_class_as_a_miss_and_refuses_a_misspelt_one():
    X, codes = labelled(40, 2)
    model = me.LogisticRegression().fit(X, np.array(["no", "yes"])[codes])
    assert model.score(X, ["maybe", *model.predict(X)[1:]]) == 39 / 40
    for wrong in np.array(["No", "Yes"])[codes], codes, [None, *model.predict(X)[1:]]:
        with pytest.raises(ValueError, match=r"the classes are|missing"):
            model.score(X, wrong)


@pytest.mark.parametrize(
    ("term", "level", "named"),
    [
        ("kind", "a", ["kind[a]"]),
        ("kind", "z", []),
        ("C(kind, contr.treatment('z'))", "z", ["kind[z]"]),
        ("C(kind, contr.sum)", "z", ["kind[z]"]),
        ("C(code)", "a", ["code[97]"]),
        ("C(code) + np.log(age)", "a", ["code[97]"]),
    ],
)
def test_a_reference_level_that_separates_is_named(term, level, named):
    frame = people()
    frame["kind"] = [level, *np.resize(["m", "n", "o"], len(frame) - 1)]
    frame["code"] = frame.kind.map(ord)
    with pytest.warns(me.SeparationWarning) as caught:
        model = me.logit(f"y ~ {term} + town", frame)
    assert list(model.separation_.levels) == named
    with pytest.raises(me.SeparationError) as raised:
        me.logit(f"y ~ {term} + town", frame, l2=0)
    for said in caught[0].message, raised.value, model.summary():
        assert all(f"the reference level {name}" in str(said) for name in named)


def test_a_first_alternative_that_is_never_chosen_is_named():
    frame = choices([3] * 40)
    frame["line"] = np.resize(["bus", "car"], len(frame))
    frame.loc[frame.index[frame.chosen == 0][:3], "line"] = "airship"
    with pytest.warns(me.SeparationWarning, match=r"reference level line\[airship\]"):
        me.conditional_logit("chosen ~ price + line", frame, group="trip")


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, OneVsOneClassifier])
@pytest.mark.parametrize("labels", [[1, 2], [0, 1, 2]])
def test_class_weights_are_refused_for_the_classes_of_a_binary_wrapper(wrapper, labels):
    X = np.random.default_rng(0).normal(size=(60, 1))
    y = np.resize(labels, 60)
    with pytest.raises(ValueError, match="has replaced the labels"):
        wrapper(me.LogisticRegression(class_weight={1: 5})).fit(X, y)
    wrapper(me.LogisticRegression(class_weight="balanced")).fit(X, y)


def test_a_key_does_not_move_to_another_column_of_an_array():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["x1", "x2", "x3"])
    y = rng.logistic(size=200) < X.x1 - 2 * X.x2
    model = me.LogisticRegression(bounds={"x1": (0, None)})
    pipeline = make_pipeline(StandardScaler(), model)
    for wrapper, given in (pipeline, X), (RFE(model), X.to_numpy()):
        with pytest.raises(ValueError, match="those are other columns"):
            wrapper.fit(given, y)
    assert pipeline.fit(X.to_numpy(), y)[-1].coef_[0, 1] == 0
    assert pipeline.set_output(transform="pandas").fit(X, y)[-1].coef_[0, 1] < -1


@pytest.mark.parametrize("argument", ["offset", "sample_weight"])
def test_a_named_column_that_a_pipeline_has_scaled_is_refused(argument):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=100), "t": rng.integers(1, 4, 100)})
    y = rng.logistic(size=100) < X.x
    named = {f"logisticregression__{argument}": "t"}

    def fitted(scaler):
        steps = scaler.set_output(transform="pandas"), me.LogisticRegression()
        return make_pipeline(*steps).fit(X, y, **named)[-1]

    with pytest.raises(ValueError, match="earlier step of the pipeline"):
        fitted(StandardScaler())
    unchanged = fitted(StandardScaler(with_mean=False, with_std=False))
    assert_allclose(unchanged.coef_, me.LogisticRegression().fit(X, y, **{argument: "t"}).coef_)
