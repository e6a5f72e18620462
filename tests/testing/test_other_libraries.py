"""The judges of classifiers read statsmodels' results, and tell an early stop from a wrong fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LogisticRegression

from maxent.testing import assert_equation_4, assert_maximum_likelihood, equation_4

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 2)), columns=["a", "b"])
Y = (RNG.logistic(size=200) < 1 + X.a).astype(int)
DATA = X.assign(
    y=Y,
    ill=np.where(Y, "yes", "no"),
    town=RNG.choice(list("pqr"), 200),
    mode=pd.Categorical(RNG.choice(["bus", "car", "walk"], 200), ["walk", "bus", "car"]),
    w=RNG.integers(1, 4, 200),
    o=RNG.normal(size=200),
)
WITH_CONSTANT = sm.add_constant(X)
BINOMIAL = sm.families.Binomial()
JUDGES = pytest.mark.parametrize("judge", [assert_equation_4, assert_maximum_likelihood])


@JUDGES
def test_columns_may_come_with_or_without_the_constant(judge):
    result = sm.Logit(Y, WITH_CONSTANT).fit(disp=0)
    for given in X, WITH_CONSTANT, X.to_numpy(), DATA[DATA.columns[::-1]], pl.DataFrame(X):
        judge(result, given, Y)
    judge(sm.Logit(Y.to_numpy(), X.to_numpy()).fit(disp=0), X, Y)
    judge(sm.Logit(Y, np.ones(len(Y))).fit(disp=0), np.ones((len(Y), 1)), Y)


@JUDGES
def test_a_result_brings_its_terms_weights_offset_and_coding(judge):
    judge(smf.logit("y ~ a * town + I(b**2)", DATA).fit(disp=0), DATA, "y")
    judge(smf.logit("y ~ a", DATA, offset=DATA.o).fit(disp=0), DATA, DATA.y)
    options = {"family": BINOMIAL, "freq_weights": DATA.w, "offset": DATA.o}
    judge(smf.glm("ill ~ a + town", DATA, **options).fit(), DATA, "ill")
    judge(sm.GLM(Y, WITH_CONSTANT, family=BINOMIAL, var_weights=DATA.w).fit(), X, Y)
    judge(sm.MNLogit(DATA["mode"], WITH_CONSTANT).fit(disp=0), X, DATA["mode"])
    judge(sm.MNLogit(DATA.town, WITH_CONSTANT).fit(disp=0), X, DATA.town)
    judge(smf.mnlogit("w ~ a + town", DATA).fit(disp=0), DATA, "w")


def test_the_table_has_the_terms_of_the_formula():
    table = equation_4(smf.logit("y ~ a + town", DATA).fit(disp=0), DATA, "y")
    assert set(table.loc[1].index) == {"Intercept", "a", "town[T.q]", "town[T.r]"}


@JUDGES
def test_impostors_fail(judge):
    logit = sm.Logit(Y, WITH_CONSTANT)
    right = logit.fit(disp=0)
    impostors = [
        (sm.Probit(Y, WITH_CONSTANT).fit(disp=0), Y, {}),
        (logit.fit_regularized(alpha=5, disp=0), Y, {}),
        (right, 1 - Y, {}),
        (right, Y.to_numpy()[::-1], {}),
        (right, Y, {"sample_weight": DATA.w}),
    ]
    for result, y, options in impostors:
        with pytest.raises(AssertionError):
            judge(result, X, y, **options)


def test_what_cannot_be_judged_is_refused():
    with pytest.raises(TypeError, match="not a classifier"):
        assert_equation_4(sm.GLM(Y, WITH_CONSTANT, family=sm.families.Poisson()).fit(), X, Y)
    with pytest.raises(ValueError, match="counts or shares"):
        assert_equation_4(sm.GLM(DATA[["y", "w"]], WITH_CONSTANT, family=BINOMIAL).fit(), X, Y)
    for result in sm.Logit(Y, WITH_CONSTANT).fit(disp=0), smf.logit("y ~ a", DATA).fit(disp=0):
        with pytest.raises(ValueError, match="fitted to 200"):
            assert_equation_4(result, X[:50], Y[:50])
        with pytest.raises(ValueError, match="not the data"):
            assert_equation_4(result, X[::-1], Y[::-1])


@JUDGES
def test_only_a_small_miss_suggests_a_tighter_tolerance(judge):
    with pytest.raises(AssertionError, match="tighten the model's own tolerance"):
        judge(LogisticRegression(tol=1e-3).fit(X, Y), X, Y, l2=0.5)
    judge(LogisticRegression(tol=1e-10).fit(X, Y), X, Y, l2=0.5)
    with pytest.raises(AssertionError) as caught:
        judge(LogisticRegression().fit(X, 1 - Y), X, Y)
    assert "tighten" not in str(caught.value)
