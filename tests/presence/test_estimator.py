import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel, SequentialFeatureSelector
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold

import maxent as me
from tests.presence.explicit import habitat

X, Y = habitat()
NUMBERS = X[["heat", "rain"]]


@pytest.fixture(scope="module")
def model():
    return me.PresenceMaxEnt().fit(X, Y)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_search_over_spatial_groups_prefers_the_curved_response(scoring):
    region = np.arange(len(X)) % 3
    # One level lies in one region alone.
    cells = X.assign(soil=X.soil.mask((region == 0) & (X.rain > 700), "peat").astype("category"))
    grid = {"features": ["l", "lq"], "regularization": [1, 1e4]}
    search = GridSearchCV(
        me.PresenceMaxEnt(), grid, scoring=scoring, cv=GroupKFold(3), error_score="raise"
    )
    search.fit(cells, Y, groups=region)
    assert search.best_params_ == {"features": "lq", "regularization": 1}


def test_the_score_is_the_gain_over_a_uniform_guess(model):
    gain = np.log(model.predict(X[Y == 1], "raw") * (len(X) - 5)).mean()
    assert model.score(X, Y) == pytest.approx(gain)
    assert get_scorer("roc_auc")(model, X, Y) == pytest.approx(roc_auc_score(Y, model.predict(X)))


def test_arrays_booleans_named_columns_and_pickles_agree():
    expected = me.PresenceMaxEnt().fit(NUMBERS, Y).predict(NUMBERS.to_numpy())
    on_array = me.PresenceMaxEnt().fit(NUMBERS.to_numpy().tolist(), Y == 1)
    assert_allclose(pickle.loads(pickle.dumps(on_array)).predict(NUMBERS), expected)
    named = NUMBERS.assign(seen=Y * 1.0)
    assert_allclose(me.PresenceMaxEnt().fit(named, "seen").predict(named), expected)
    assert_allclose(on_array.response(1), on_array.response("x1"))
    with pytest.raises(ValueError, match="another order"):
        on_array.predict(NUMBERS.set_axis([1, 0], axis=1))


def test_importance_is_the_fall_in_auc():
    cells = X.assign(depth=1.0)
    found = me.PresenceMaxEnt().fit(cells, Y).importance(cells, Y)
    assert list(found.index) == list(cells)
    assert found.idxmax() == "heat"
    assert found["depth"] == 0
    alone = me.PresenceMaxEnt().fit(X[["heat"]], Y)
    skill = roc_auc_score(Y, alone.predict(X)) - 0.5
    assert alone.importance(X, Y, repeats=40)["heat"] == pytest.approx(skill, abs=0.03)


def test_a_response_holds_the_others_as_at_the_presences(model):
    typical = {**NUMBERS[Y == 1].mean(), "soil": X.soil[Y == 1].mode()[0]}
    for name in X:
        curve = model.response(name, "logistic")
        cells = pd.DataFrame(typical | {name: list(curve.index)})
        assert_allclose(curve, model.predict(cells, "logistic"))


def test_the_plot_shows_the_response(model):
    line = me.plots.response(model, "heat", ax=Figure().subplots()).lines[0]
    assert_array_equal(line.get_xydata(), model.response("heat").reset_index())
    ax = me.plots.response(model, "soil", ax=Figure().subplots())
    assert_array_equal([bar.get_width() for bar in ax.patches], model.response("soil"))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["clay", "loam", "sand"]


def test_an_unseen_level_has_no_effect_on_request():
    model = me.PresenceMaxEnt(unseen="zero").fit(X, Y)
    loam, peat = (model.predict(X.assign(soil=soil), "link") for soil in ("loam", "peat"))
    assert_allclose(loam - peat, model.coef_["soil[loam]"])


@pytest.mark.parametrize(
    ("cells", "y", "options", "message"),
    [
        (X, 0 * Y, {}, "no presences"),
        (X, 0 * Y + 1, {}, "no background"),
        (X, np.arange(len(X)) == 0, {}, "only 1 presence"),
        (X, 2 * Y - 1, {}, "holds -1"),
        (X, Y.astype(str), {}, "holds '0', '1'"),
        (X[:0], Y[:0], {}, "at least one row"),
        (X.assign(rain=X.rain.where(X.index != 7)), Y, {}, "1 in 'rain'"),
        (X.assign(soil=X.soil.where(X.index != 7)), Y, {}, "1 in 'soil'"),
        (X.assign(rain=X.rain.where(X.index != 7, np.inf)), Y, {}, "row 7, column 'rain' is inf"),
        (NUMBERS.where(X.heat > -9).to_numpy(), Y, {}, "column 'x0' is NaN"),
        (X.assign(rain=X.rain * 1e200), Y, {}, r"'rain\^2' overflows"),
        (X.assign(heat=1, rain=2, soil="clay"), Y, {}, "Every variable of X is constant"),
        (X[["heat"]], Y, {"features": "p"}, "makes no features"),
        (da.from_array(NUMBERS.to_numpy()), Y, {}, "no Dask"),
        (sparse.csr_array(NUMBERS), Y, {}, "not sparse"),
        (np.tile(NUMBERS, 300), Y, {}, "60,000 features; the limit"),
        (np.tile(NUMBERS, (30, 125)), np.tile(Y, 30), {"features": "p"}, "numbers; the limit"),
        (X, Y, {"features": "linear"}, "letters from 'lqpht'"),
        (X, Y, {"features": ""}, "letters from 'lqpht'"),
        (X, Y, {"regularization": 0}, "positive number"),
        (X, Y, {"clamp": "no"}, "True or False"),
        (X, Y, {"unseen": "drop"}, "'raise' or 'zero'"),
    ],
)
def test_a_bad_fit_names_its_cause(cells, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        me.PresenceMaxEnt(**options).fit(cells, y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict(X.assign(soil="Loam")), "never saw.*spelling of 'loam'"),
        (lambda m: m.predict(X.assign(heat=np.nan)), "340 in 'heat'"),
        (lambda m: m.predict(X.assign(heat=-np.inf)), "'heat' is infinite"),
        (lambda m: m.predict(X.assign(heat="hot")), "held numbers"),
        (lambda m: m.predict(NUMBERS), "no column 'soil'"),
        (lambda m: m.predict(X.to_numpy()), "fitted on a frame"),
        (lambda m: m.predict(X, "odds"), "output must be"),
        (lambda m: m.score(X, 0 * Y), "no presences"),
        (lambda m: m.importance(X, Y, repeats=0), "positive integer"),
        (lambda m: m.response("Heat"), "spelling of 'heat'"),
        (lambda m: me.plots.response(X, "heat"), "not DataFrame"),
    ],
)
def test_a_bad_question_names_its_cause(model, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(model)


def test_it_must_be_fitted():
    with pytest.raises(NotFittedError):
        me.PresenceMaxEnt().predict(X)


def test_a_level_of_one_fold_scores_alike_as_text_and_as_a_category():
    region = np.arange(len(X)) % 3
    soil = X.soil.mask((region == 0) & (X.rain > 700), "peat")
    scores = []
    for column in soil, soil.astype("category"):
        cells = X.assign(soil=column)
        fitted = me.PresenceMaxEnt("lq").fit(cells[region > 0], Y[region > 0])
        scores.append(fitted.score(cells[region == 0], Y[region == 0]))
    assert_allclose(*scores, rtol=1e-6)


def test_a_misspelt_level_is_not_scored(model):
    with pytest.raises(ValueError, match="another spelling"):
        model.score(X.assign(soil=X.soil.str.upper()), Y)


def test_a_column_of_identifiers_is_refused():
    with pytest.raises(ValueError, match="'site' has different text in every row"):
        me.PresenceMaxEnt().fit(X.assign(site=[f"cell {row}" for row in range(len(X))]), Y)


def test_feature_classes_may_be_capitals():
    expected = me.PresenceMaxEnt("lq").fit(X, Y).predict(X)
    assert_array_equal(me.PresenceMaxEnt("LQ").fit(X, Y).predict(X), expected)


def test_selectors_do_not_take_the_features_in_use_for_the_columns():
    cells = NUMBERS.assign(noise=np.random.default_rng(0).random(len(Y)))
    model = me.PresenceMaxEnt("lq")
    for selector in RFE(model), SelectFromModel(model):
        with pytest.raises(ValueError, match="coef_ holds the features in use"):
            selector.fit(cells, Y).get_support()
    forward = SequentialFeatureSelector(model, n_features_to_select=2, cv=2).fit(cells, Y)
    assert list(forward.get_feature_names_out()) == ["heat", "rain"]


@pytest.mark.parametrize("code", [-9999, -32768, 65535, np.finfo("float32").min])
def test_the_code_of_an_empty_cell_is_no_measurement(model, code):
    coded = X.assign(heat=X.heat.mask(np.arange(len(X)) % 50 == 0, float(code)))
    with pytest.raises(ValueError, match=r"'heat' holds .* an empty cell"):
        me.PresenceMaxEnt().fit(coded, Y)
    with pytest.raises(ValueError, match=r"'heat' holds .* an empty cell"):
        model.predict(coded[:1])


def test_such_a_number_among_others_like_it_is_a_measurement():
    depth = NUMBERS.heat - NUMBERS.heat.min()
    wanted = me.PresenceMaxEnt("l").fit(depth.to_frame(), Y).predict(depth.to_frame())
    deep = (depth - 9999).to_frame()
    assert_allclose(me.PresenceMaxEnt("l").fit(deep, Y).predict(deep), wanted, rtol=1e-5)
