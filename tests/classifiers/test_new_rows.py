"""What a formula's model makes of new rows, and of a jump in a few of its own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import cross_val_predict

import maxent as me


def people(seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"income": rng.lognormal(1, 0.6, 600), "age": rng.integers(18, 90, 600)})
    rows["g"] = pd.Categorical(rng.choice(list("abc"), 600))
    return rows.assign(vip=rng.random(600) < 0.05, y=rng.integers(0, 2, 600))


def test_an_array_is_refused_if_the_formula_reorders_the_columns(tmp_path):
    rows = people()
    X = rows[["income", "age"]]
    model = me.logit("y ~ age + income", rows)
    me.save(model, tmp_path / "model.json")
    estimator = me.LogisticRegression(formula="age + income").fit(X, rows.y)
    for fitted in model, me.load(tmp_path / "model.json"), estimator:
        with pytest.raises(TypeError, match="an array could follow either"):
            fitted.predict_proba(X.to_numpy())
    in_order = me.logit("y ~ income + age", rows)
    assert_allclose(in_order.predict_proba(X.to_numpy()), model.predict_proba(X))


@pytest.mark.parametrize(
    "term", ["relevel(g.cat.as_unordered(), 'c')", "g.cat.reorder_categories(['c', 'a', 'b'])"]
)
def test_a_new_level_is_the_reference_that_a_method_chose(term):
    rows = people()
    model = me.logit(f"y ~ {term}", rows, unseen="reference")
    shares = rows.groupby("g", observed=True).y.mean()
    found = model.predict_proba(pd.DataFrame({"g": ["new", "a", "B "]}))[:, 1]
    assert_allclose(found, shares[["c", "a", "b"]], 1e-6)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("variable", "term"),
    [("income", "I(vip * (income > 3) * income)"), ("age", "I(vip * (age >= 65) * (age - 60))")],
)
def test_a_jump_in_a_few_rows_has_no_slope(seed, variable, term):
    effects = me.logit(f"y ~ {variable} + {term}", people(seed)).summary().marginal_effects
    assert np.isnan(effects.effect[variable])
    assert "jumps" in effects.note[variable]


@pytest.mark.parametrize(
    "ensemble",
    [
        lambda m: VotingClassifier([("m", m)]),
        lambda m: StackingClassifier([("m", m)]),
        BaggingClassifier,
    ],
)
def test_class_weights_are_refused_where_an_ensemble_recodes_the_labels(ensemble):
    rows = people()
    model = ensemble(me.LogisticRegression(class_weight={1: 50}))
    X = rows[["income"]].to_numpy()
    with pytest.raises(ValueError, match="has replaced the labels 1, 2"):
        model.fit(X, rows.y + 1)
    assert set(model.fit(X, rows.y).predict(X)) <= {0, 1}


def test_folds_by_row_are_refused_with_the_spelling_that_works():
    rows = people()
    with pytest.raises(TypeError, match="PredefinedSplit"):
        me.LogisticRegressionCV(cv=rows.age % 3).fit(rows[["income"]], rows.y)


def test_a_reference_for_an_offset_is_refused_among_recoded_labels():
    rows = people()
    model = me.LogisticRegression(reference=1)
    with pytest.raises(ValueError, match="which reference would take"):
        cross_val_predict(
            model,
            rows[["age", "income"]],
            rows.y + 1,
            params={"offset": "income"},
            method="predict_proba",
        )


def test_listed_levels_need_not_include_the_one_for_gaps():
    rows = people().astype({"g": object})
    rows.loc[::7, "g"] = None
    model = me.logit("y ~ C(g, levels=['c', 'a', 'b'])", rows, missing="indicator")
    assert [term.rpartition("[T.")[2] for term in model.terms_] == ["a]", "b]", "(missing)]"]
    plain = me.logit("y ~ g", rows, missing="indicator")
    assert_allclose(model.predict_proba(rows), plain.predict_proba(rows), 1e-6)


def test_code_gets_times_in_the_unit_of_the_fit():
    rows = people().assign(day=pd.date_range("2020-01-01", periods=600).as_unit("s"))
    model = me.logit("y ~ scale(day.astype('int64'))", rows)
    finer = rows.assign(day=rows.day.dt.as_unit("ns"))
    assert_allclose(model.predict_proba(finer), model.predict_proba(rows))


def test_a_split_with_masked_entries_is_refused():
    rows = people()
    is_old = np.ma.masked_array(rows.age, rows.vip) > 50
    with pytest.raises(ValueError, match="masked"):
        me.LogisticRegressionCV(cv=[(~is_old, is_old)]).fit(rows[["income"]], rows.y)


def test_a_column_that_is_rounded_finely_has_no_slope_of_zero():
    rows = people()
    rows["price"] = (rows.income * 3000).round(2)
    effects = me.logit("y ~ round(price, 2)", rows).summary().marginal_effects
    assert np.isnan(effects.effect["price"])


def test_an_offset_is_not_filled_because_it_is_also_a_term():
    rows = people()
    rows.loc[::9, "income"] = np.nan
    with pytest.raises(ValueError, match="offset"):
        me.logit("y ~ age + income", rows, offset="income", missing="indicator")


@pytest.mark.parametrize("formula", ["age + income", "income + g"])
def test_a_loaded_model_is_kept_from_a_selector_as_the_fitted_one_is(tmp_path, formula):
    rows = people()
    me.save(me.logit(f"y ~ {formula}", rows), tmp_path / "model.json")
    with pytest.raises(ValueError, match="A selector needs"):
        SelectFromModel(me.load(tmp_path / "model.json"), prefit=True).get_support()
    me.save(me.logit("y ~ income + age", rows), tmp_path / "model.json")
    assert SelectFromModel(me.load(tmp_path / "model.json"), prefit=True).get_support().sum() == 1
