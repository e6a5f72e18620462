"""What could be paired with the wrong column, or the wrong class, by its position."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel

import maxent as me

rng = np.random.default_rng(0)
X = pd.DataFrame({"g": rng.choice(["a", "b"], 300), "x": rng.normal(size=300)})
X["age"] = rng.uniform(20, 80, 300)
Y = rng.logistic(size=300) < 3 * X.x


def selected(frame, formula):
    selector = SelectFromModel(me.LogisticRegression(formula=formula)).fit(frame, Y)
    return frame.columns[selector.get_support()].tolist()


@pytest.mark.parametrize("formula", [None, "g + x + age", ".", "C(g) + x + log(age)"])
def test_a_selector_names_the_right_column(formula):
    assert selected(X, formula) == ["x"]


@pytest.mark.parametrize("formula", ["age + x + g", "x + age", "g + x + x:age", "g * x + age"])
def test_a_selector_is_refused_terms_that_are_not_the_columns(formula):
    with pytest.raises(ValueError, match="one coefficient for each column"):
        selected(X, formula)
    model = me.LogisticRegression(formula=formula).fit(X, Y)
    assert model.coef_.shape == (1, len(model.terms_))


def test_a_selector_is_refused_a_column_with_several_coefficients():
    with pytest.raises(ValueError, match="one coefficient for each column"):
        selected(X.assign(g=["a", "b", "c"] * 100), None)


@pytest.mark.parametrize(
    "model",
    [me.LogisticRegression(), me.ConditionalMaxEnt(lambda X, label: X * (label == "bus"))],
    ids=["logit", "features"],
)
def test_an_unlabelled_offset_is_refused_beside_unsorted_counts(model):
    rng = np.random.default_rng(1)
    counts = pd.DataFrame(rng.poisson(3, (300, 3)), columns=["car", "bus", "air"])
    offset = pd.DataFrame(rng.normal(size=(300, 3)), columns=counts.columns)
    with pytest.raises(ValueError, match="could follow either"):
        model.fit_counts(X[["x"]], counts, offset=offset.to_numpy())
    named = model.fit_counts(X[["x"]], counts, offset=offset).beta_
    order = sorted(counts)
    model.fit_counts(X[["x"]], counts[order], offset=offset[order].to_numpy())
    assert_allclose(model.beta_, named, atol=1e-7)


@pytest.mark.parametrize(
    ("term", "remedy"),
    [
        ("C(g, k)", r"C\(a\):C\(b\)"),
        ("C(g, ['b', 'a'])", "levels="),
        ("I(k == (1 | 3))", "isin"),
        ("I(k != (1 | 2 | 4))", "isin"),
    ],
)
def test_a_formula_that_lists_values_in_the_wrong_place_gets_the_spelling(term, remedy):
    with pytest.raises(ValueError, match=remedy):
        me.logit(f"y ~ {term}", X.assign(y=Y, k=[1, 2, 3] * 100))


@pytest.mark.parametrize("kind", ["labels", "counts", "validated"])
def test_an_unlabelled_offset_is_refused_at_prediction_as_in_the_fit(kind, tmp_path):
    rng = np.random.default_rng(1)
    modes = ["car", "bus", "air"]
    y = pd.Series(pd.Categorical(rng.choice(modes, 300), modes))
    offset = pd.DataFrame(rng.normal(size=(300, 3)), columns=modes)
    model = me.LogisticRegressionCV(2, cv=2) if kind == "validated" else me.LogisticRegression()
    if kind == "counts":
        model.fit_counts(X[["x"]], pd.get_dummies(y), offset=offset)
    else:
        model.fit(X[["x"]], y, offset=offset)
    me.save(model, tmp_path / "model.json")
    loaded = me.load(tmp_path / "model.json")
    for predict in model.predict_proba, loaded.predict, model.summary().predict:
        with pytest.raises(ValueError, match="could follow either"):
            predict(X, offset=offset.to_numpy())
    wanted = model.predict_proba(X, offset)
    assert_allclose(loaded.predict_proba(X, offset[sorted(modes)]), wanted)
    model.fit(X[["x"]], y.astype(str), offset=offset)
    assert_allclose(model.predict_proba(X, offset[sorted(modes)].to_numpy()), wanted, atol=1e-7)
