"""`missing="indicator"` is the fit to columns that were filled and marked beforehand."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import maxent as me

rng = np.random.default_rng(0)
COUNT = 150


def with_gaps(values):
    return pd.Series(values).mask(rng.random(COUNT) < 0.2)


X = pd.DataFrame(
    {
        "income": with_gaps(rng.lognormal(size=COUNT)),
        "age": rng.normal(size=COUNT),
        "town": with_gaps(rng.choice(["east", "west"], COUNT)),
        "owns": with_gaps(rng.random(COUNT) < 0.7),
        "kids": with_gaps(rng.integers(3, size=COUNT)),
    }
)
Y = pd.Series(rng.logistic(size=COUNT) < X.age + X.income.isna())
WEIGHTS = pd.Series(rng.integers(4, size=COUNT))
KINDS = {
    "pandas": lambda frame: frame,
    "nullable": pd.DataFrame.convert_dtypes,
    "categories": lambda frame: frame.astype({"town": "category"}),
    "polars": pl.from_pandas,
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "dask": lambda frame: dd.from_pandas(frame.convert_dtypes(), 3),
}


def prepared(weights=1):
    frame = X.assign(town=pd.Categorical(X.town.fillna("none"), ["east", "west", "none"]))
    for name in "income", "owns", "kids":
        column = X[name].astype(float)
        median = column.repeat(weights).quantile(0.5, interpolation="lower")
        frame[name] = column.fillna(median)
        frame[f"no_{name}"] = column.isna()
    return frame


@pytest.mark.parametrize("formula", [None, "."])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_frame_is_filled_alike(kind, formula, tmp_path):
    expected = me.LogisticRegression(l2=3).fit(prepared(WEIGHTS), Y, WEIGHTS)
    model = me.LogisticRegression(l2=3, missing="indicator", formula=formula)
    model.fit(KINDS[kind](X.assign(y=Y, w=WEIGHTS)), "y", "w")
    assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    assert list(model.feature_names_in_) == list(X)
    me.save(model, tmp_path / "m")
    wanted = expected.predict_proba(prepared(WEIGHTS))
    for copy in model, me.load(tmp_path / "m"):
        assert_allclose(copy.predict_proba(KINDS[kind](X)), wanted, atol=1e-8)


def test_a_formula_transforms_the_filled_values():
    right = "np.log(income) * town + I(~owns & (age > 0))"
    model = me.logit(f"y ~ {right} + C(kids)", X.assign(y=Y), l2=1, missing="indicator")
    frame = prepared().assign(y=Y, kids=X.kids.fillna(9)).astype({"owns": bool})
    expected = me.logit(f"y ~ {right} + C(kids) + no_income + no_owns", frame, l2=1)
    wanted = expected.predict_proba(frame)
    model = pickle.loads(pickle.dumps(model))
    assert_allclose(model.predict_proba(X), wanted)
    for row, record in enumerate(X.astype(object).where(X.notna(), None).to_dict("records")[:25]):
        assert_allclose(model.predict_proba(pd.DataFrame([record])), wanted[[row]])


def test_a_column_that_is_also_used_as_a_number_stays_one():
    model = me.logit("y ~ kids + age:C(kids)", X.assign(y=Y), missing="indicator")
    assert {"kids", "kids[missing]"} < set(model.terms_)


def test_the_summary_and_the_assertions_see_the_markers():
    model = me.logit("y ~ income + town", X.assign(y=Y), missing="indicator")
    expected = me.logit("y ~ income + town + no_income", prepared().assign(y=Y)).summary()
    summary = model.summary()
    assert_allclose(summary.table, expected.table)
    assert_allclose(summary.marginal_effects, expected.marginal_effects)
    assert_allclose(summary.anova(), expected.anova())
    assert_allclose(summary.predict(X), expected.predict(prepared()))
    me.testing.assert_equation_4(model, X, Y)


@pytest.mark.parametrize("name", ["age", "town"])
def test_a_gap_that_training_never_had_is_named(name):
    whole = X[["income", "age", "town"]].fillna({"town": "east"})
    model = me.LogisticRegression(missing="indicator", unseen="reference").fit(whole, Y)
    with pytest.raises(ValueError, match=f"missing values .* in '{name}'"):
        model.predict(whole.assign(**{name: whole[name].mask(Y)}))


@pytest.mark.parametrize(
    ("formula", "changes", "message"),
    [
        ("y ~ age", {"age": np.nan}, "'age' has no values at all"),
        ("income ~ age", {}, "in 'income'. missing='indicator' fills only the terms"),
        ("y ~ income", {"income[missing]": 1}, "Rename that column"),
        ("y ~ town", {"town": X.town.replace("east", "(missing)")}, "Rename that level"),
        ("y ~ income + income.isna()", {}, "looks for the gaps in 'income'"),
        ("y ~ income", {"income": X.income.mask(Y, np.inf)}, "'income' has an infinite value"),
    ],
)
def test_what_cannot_be_filled_is_named(formula, changes, message):
    with pytest.raises(ValueError, match=message):
        me.logit(formula, X.assign(y=Y, **changes), missing="indicator")


@pytest.mark.parametrize("formula", [None, "np.exp(x)"])
def test_a_gap_that_the_fit_never_saw_is_explained(formula):
    frame = pd.DataFrame({"x": [0.0, 1, 2, 3], "g": list("aabb")})
    model = me.LogisticRegression(formula=formula, missing="indicator", l2=1)
    model.fit(frame, [0, 1, 0, 1])
    with pytest.raises(ValueError, match=r"1 in 'x'.*columns that had some in its fit"):
        model.predict(pd.DataFrame({"x": [1, np.nan], "g": "a"}))
