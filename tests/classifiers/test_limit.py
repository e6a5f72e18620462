"""Under a separation, a summary gives the other terms at their limit, as R's glm does."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import maxent as me

pytestmark = pytest.mark.filterwarnings("ignore::maxent.SeparationWarning")


def towns(town, rows=300):
    """One town has one outcome only, and the highest x, so that a ridge on it moves x's slope."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"town": rng.choice(list("abcd"), rows), "z": rng.normal(size=rows)})
    frame["x"] = rng.normal(size=rows) + 3 * (frame.town == town)
    frame["year"] = 2000 + frame.x
    frame["y"] = ((rng.logistic(size=rows) < 0.2 * frame.x) | (frame.town == town)) * 1
    frame["site"] = np.arange(rows) % 25
    frame["count"] = rng.integers(1, 4, rows)
    return frame, frame[frame.town != town]


def assert_same(table, theirs, terms):
    assert_allclose(table.coef[terms], theirs.params[terms], rtol=1e-6)
    assert_allclose(table.se[terms], theirs.bse[terms], rtol=1e-6)


@pytest.mark.parametrize("town", ["a", "c"])
@pytest.mark.parametrize("x", ["x", "year"])
@pytest.mark.parametrize("cov", ["fisher", "HC0"])
def test_the_other_terms_are_those_of_the_rows_that_are_left(town, x, cov):
    frame, rest = towns(town)
    formula = f"y ~ {x} + z + town"
    model = me.logit(formula, frame)
    summary = model.summary(cov)
    theirs = smf.logit(formula, rest).fit(disp=0, cov_type={"fisher": "nonrobust"}.get(cov, cov))
    assert abs(model.reference_form()[x].item() / theirs.params[x] - 1) > 0.5
    assert_same(summary.table, theirs, [x, "z"] if town == "a" else theirs.params.index)
    assert summary.table.note["town[T.c]"] == "separated"
    assert summary.loglik == pytest.approx(theirs.llf)
    assert_allclose(summary.predict(rest).iloc[:, 0], theirs.predict(rest), rtol=1e-6)
    assert_allclose(summary.estimate(lambda m: m.reference_form()[x]).estimate, theirs.params[x])


@pytest.mark.parametrize("cov", ["fisher", "HC0"])
def test_a_factor_with_a_separated_level_has_no_test(cov):
    summary = me.logit("y ~ x + town", towns("c")[0]).summary(cov)
    assert summary.anova().note.tolist() == ["", "separated"]
    with pytest.raises(ValueError, match="no valid test"):
        summary.test("town")


def test_a_separated_term_keeps_the_value_that_its_ridge_gave_it():
    model = me.logit("y ~ x + town", towns("c")[0])
    shown = model.summary().table.coef["town[T.c]"]
    assert shown == pytest.approx(model.reference_form()["town[T.c]"].item())


@pytest.mark.parametrize("fit", [me.logit, me.probit])
@pytest.mark.parametrize(
    "options", [{"cov": "HC3"}, {"groups": "site"}, {"interval": "profile"}, {"terms": ["x", "z"]}]
)
def test_every_kind_of_error_and_test_is_that_of_the_limit(fit, options):
    frame, rest = towns("c")
    formula = "y ~ x + z + I(2 * z) + town"
    ours, lean = (fit(formula, rows, offset="z").summary(**options) for rows in (frame, rest))
    columns = ["coef", "se", "p", "low", "high"]
    assert_allclose(*(own.table.loc[["x", "z"], columns] for own in (ours, lean)), rtol=1e-5)
    assert_allclose(*(own.anova().statistic["x"] for own in (ours, lean)), rtol=1e-5)
    columns = ["pearson", "leverage"]
    assert_allclose(*(own.diagnostics.loc[rest.index, columns] for own in (ours, lean)), atol=1e-6)


def test_weights_repeated_rows_a_pickle_and_chunks_have_the_same_limit():
    frame, rest = towns("c")
    frame = frame.astype({"town": "category"})
    formula = "y ~ x + town"
    family = sm.families.Binomial()
    theirs = smf.glm(formula, rest, family=family, freq_weights=rest["count"]).fit(tol=1e-13)
    weighted = me.logit(formula, frame, weights="count")
    lazy = me.logit(formula, dd.from_pandas(frame, 3), weights="count")
    for model in weighted, pickle.loads(pickle.dumps(weighted)), lazy:
        assert_same(model.summary(weights="frequency").table, theirs, theirs.params.index)
    repeated = me.logit(formula, frame.loc[frame.index.repeat(25 * frame["count"])])
    assert "identical rows merged" in repeated.report_.history
    assert_same(repeated.summary().table.assign(se=lambda t: 5 * t.se), theirs, ["x"])


def test_a_class_that_a_level_lacks_leaves_the_other_classes_their_rows():
    frame = towns("c")[0]
    kind = np.random.default_rng(1).integers(3, size=len(frame))
    frame["kind"] = np.where(frame.town == "c", 1 + kind % 2, kind)
    table = me.logit("kind ~ x + town", frame).summary().table.xs("x", level="term")
    # With no test of existence, Newton's method goes out along the ray.
    theirs = smf.mnlogit("kind ~ x + town", frame)
    with pytest.warns(sm.tools.sm_exceptions.ConvergenceWarning):
        theirs = theirs.fit(disp=0, maxiter=20)
    assert_allclose(table[["coef", "se"]].T, [theirs.params.loc["x"], theirs.bse.loc["x"]], 1e-5)


def test_an_option_that_is_never_chosen_counts_as_never_offered():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"trip": np.arange(600) // 3, "x": rng.normal(size=600)})
    frame["shut"] = (np.arange(600) % 12 == 0) * 1.0
    frame["x"] += 2 * frame.shut
    utility = frame.x + rng.gumbel(size=600) - 100 * frame.shut
    frame["chosen"] = utility == utility.groupby(frame.trip).transform("max")
    ours = me.conditional_logit("chosen ~ x + shut", frame, group="trip").summary().table
    lean = me.conditional_logit("chosen ~ x", frame[frame.shut == 0], group="trip").summary().table
    assert_allclose(ours.loc[["x"], lean.columns].astype(float), lean, rtol=1e-5)


@pytest.mark.parametrize("levels", [1200, 4300])
def test_the_terms_beside_a_large_separating_factor_need_not_be_asked_for(levels):
    rng = np.random.default_rng(0)
    firm = np.arange(5 * levels) // 5
    frame = pd.DataFrame({"firm": firm, "x": rng.normal(size=len(firm)) + np.sin(firm)})
    frame["y"] = rng.logistic(size=len(firm)) < frame.x + 2 * np.sin(firm)
    rest = frame[frame.groupby("firm").y.transform("nunique") > 1]
    summary = me.logit("y ~ x + C(firm)", frame).summary()
    lean = me.logit("y ~ x + C(firm)", rest)
    expected = lean.summary(terms="x").table[["coef", "se"]]
    assert_allclose(summary.table.loc[["x"], ["coef", "se"]], expected, rtol=1e-6)
    assert set(summary.table.note) == {"", "separated", "set aside"}
    assert summary.table.se.count() == 1
    assert_allclose(summary.predict(rest).iloc[:, 0], lean.predict_proba(rest)[:, 1], atol=1e-6)
    assert summary.anova().note.tolist() == ["", "separated or set aside"]
