"""Models fitted on frames, where they meet cloning, the assertions and rare column types."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score

import maxent as me


def test_a_clone_or_a_fit_that_would_lose_the_formula_is_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["a", "b", "c"])
    frame["y"] = frame["c"] > 0
    model = me.logit("y ~ a", frame, l2=2.0)
    with pytest.raises(TypeError, match="lose the formula 'y ~ a'"):
        cross_val_score(model, frame, frame["y"])
    with pytest.raises(ValueError, match="Another fit would lose the formula 'y ~ a'"):
        model.fit(frame[["a", "b"]], frame["y"])
    model.set_params(formula="a").fit(frame[["a", "b"]], frame["y"])
    assert model.terms_ == ["a"]
    assert clone(model).l2 == 2
    with pytest.raises(ValueError, match="another spelling of 'a'"):
        me.logit("y ~ A", frame)


def test_the_assertions_read_categories_and_formulas():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.uniform(1, 3, 300), "g": rng.choice(["p", "q", "r"], 300)})
    y = rng.random(300) < frame["a"] / 4
    for model in (
        me.LogisticRegression(l2=1.0).fit(frame, y),
        me.logit("y ~ np.log(a) * g", frame.assign(y=y), l2=1.0),
    ):
        me.testing.assert_equation_4(model, frame, y, l2=1.0)
        me.testing.assert_maximum_likelihood(model, frame, y, l2=1.0)
        with pytest.raises(AssertionError):
            me.testing.assert_equation_4(model, frame, y, l2=2.0)


def test_polars_columns_of_rare_types():
    values, y = [1, 2, 3, 4, 5, 6], [0, 1, 0, 1, 1, 0]
    frame = pl.DataFrame({"a": pl.Series(values, dtype=pl.Int128)})
    plain = me.LogisticRegression().fit(np.c_[values], y)
    assert me.LogisticRegression().fit(frame, y).coef_ == pytest.approx(plain.coef_)
    with pytest.raises(TypeError, match="'a' holds List"):
        me.LogisticRegression().fit(pl.DataFrame({"a": [[v] for v in values]}), y)


def visits():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"a": rng.uniform(-2, 2, 200), "k": rng.integers(3, size=200)})
    return frame, pd.Series(rng.logistic(size=200) < 2 * frame.a**2 - 2 + (frame.k == 1))


@pytest.mark.parametrize(
    "right", ["a * C(k)", "bs(a, df=4, extrapolation='extend')", "cr(a, df=4) - 1", "C(k) - 1"]
)
def test_a_formula_parameter_cross_validates_like_a_fit_to_each_fold(right):
    frame, y = visits()
    model = clone(me.LogisticRegression(1.0, formula=right).fit(frame, y))
    me.testing.assert_equation_4(model.fit(frame, y), frame, y, l2=1.0)
    found = cross_val_predict(model, frame, y, cv=KFold(2), method="predict_proba")
    alone = me.logit(f"y ~ {right}", frame.assign(y=y)[100:], l2=1.0)
    assert_allclose(found[:100], alone.predict_proba(frame[:100]))


def test_a_search_chooses_among_formulas():
    grid = {"formula": ["a", "~ I(a**2) + C(k)", "k"]}
    search = GridSearchCV(me.LogisticRegression(), grid, cv=2, scoring="neg_log_loss")
    assert search.fit(*visits()).best_params_ == {"formula": "~ I(a**2) + C(k)"}
    assert list(search.best_estimator_.summary().anova().index) == ["I(a ** 2)", "C(k)"]


def test_a_formula_parameter_reaches_every_way_of_fitting():
    frame, y = visits()
    expected = me.logit("y ~ C(k) + a - 1", frame.assign(y=y), offset="a", l2=2.0).coef_
    options = {"formula": "C(k) + a", "fit_intercept": False}
    model = me.LogisticRegression(2.0, **options)
    found = [
        model.fit(frame.assign(y=y), "y", offset="a").coef_,
        model.fit_counts(frame, np.c_[~y, y], offset=frame.a).coef_,
        me.LogisticRegressionCV([2.0], **options).fit(frame, y, offset="a").coef_,
        me.logistic_path(frame, y, [2.0], 0, offset="a", **options).coefs[0],
    ]
    assert_allclose(found, [expected] * 4, atol=1e-8)


def test_a_bad_formula_parameter_is_named():
    frame, y = visits()
    for formula, X, message in [
        ("y ~ a", frame, "right side alone"),
        ("", frame, "right side alone"),
        (["a"], frame, "formula must be text"),
        ("a", frame.to_numpy(), "X must be a frame"),
        ("b", frame, "no column 'b'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            me.LogisticRegression(formula=formula).fit(X, y)
    with pytest.raises(ValueError, match="lower_bound"):
        me.LogisticRegression(formula="bs(a, df=4)").fit(frame, y).predict(frame + 9)
