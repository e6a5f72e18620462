"""A sandwich over clusters gives no error where it is blind."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import maxent as me

rng = np.random.default_rng(0)
ROWS = 1800
DATA = pd.DataFrame({"x": rng.normal(size=ROWS), "site": np.arange(ROWS) // 60})
DATA["y"] = (rng.logistic(size=ROWS) < DATA.x).astype(int)
DATA["kind"] = rng.choice(list("abc"), ROWS)
DATA["count"] = rng.integers(1, 4, ROWS)


def theirs(formula, data=DATA, groups=DATA.site):
    found = smf.logit(formula, data).fit(disp=0, cov_type="cluster", cov_kwds={"groups": groups})
    return found.bse * np.sqrt(found.df_resid / (len(data) - 1))


@pytest.mark.parametrize("fit", [me.logit, me.probit])
@pytest.mark.parametrize("formula", ["y ~ C(site)", "y ~ x + C(site)"])
def test_a_clusters_own_intercept_has_no_error(fit, formula):
    summary = fit(formula, DATA).summary(groups="site")
    own = summary.table.drop("x", errors="ignore")
    assert own[["se", "p", "low", "high"]].isna().all(axis=None)
    assert (own["note"] == "within one cluster").all()
    assert summary.anova().loc["C(site)", "note"] == "within one cluster"
    assert summary.estimate(lambda m: m.predict_proba(DATA)[:, 1].mean())["se"].isna().all()
    with pytest.raises(ValueError, match="rests on one cluster"):
        summary.test("C(site)[T.1]")


def test_slopes_and_their_effects_keep_their_errors_beside_such_intercepts():
    summary = me.logit("y ~ x + C(site)", DATA).summary(groups="site")
    assert_allclose(summary.table.loc["x", "se"], theirs("y ~ x + C(site)")["x"], rtol=1e-6)
    assert summary.marginal_effects.loc["x", "se"] > 0
    assert summary.predict(DATA[:3].assign(x=0))["se"].isna().all()


def test_one_treated_cluster_is_too_few_and_two_are_not():
    for count, is_blank in (1, True), (2, False):
        data = DATA.assign(treated=(DATA.site < count).astype(int))
        errors = me.logit("y ~ x + treated", data).summary(groups="site").table["se"]
        expected = theirs("y ~ x + treated", data)
        expected["treated"] = np.nan if is_blank else expected["treated"]
        assert_allclose(errors, expected, rtol=1e-6)


def test_fewer_clusters_than_parameters_blank_nothing():
    formula = "y ~ kind * x"
    errors = me.logit(formula, DATA).summary(groups=DATA.site % 3).table["se"]
    assert_allclose(errors, theirs(formula, groups=DATA.site % 3)[errors.index], rtol=1e-6)


def test_it_holds_for_many_classes_weights_and_counts():
    summaries = [
        me.logit("kind ~ x + C(site)", DATA).summary(groups="site"),
        me.logit("y ~ x + C(site)", DATA, weights="count").summary(
            groups="site", weights="sampling"
        ),
        me.logit("y + count ~ x + C(site)", DATA).summary(groups="site"),
    ]
    for summary in summaries:
        is_slope = summary.table.index.get_level_values("term") == "x"
        assert (summary.table["se"].notna() == is_slope).all()


def test_it_holds_for_a_row_of_shares_with_a_term_of_its_own():
    shares = rng.uniform(0.1, 0.9, 30)
    data = pd.DataFrame({"yes": shares, "no": 1 - shares, "lone": np.arange(30) == 0})
    model = me.logit("yes + no ~ lone", data)
    for own in model, pickle.loads(pickle.dumps(model)):
        table = own.summary().table
        assert table["se"].isna().tolist() == [False, True]
        assert table["note"].tolist() == ["", "within one row"]


def test_it_holds_beside_a_cluster_with_one_outcome():
    with pytest.warns(me.SeparationWarning):
        model = me.logit("y ~ x + C(site)", DATA.assign(y=DATA.y * (DATA.site != 5)))
    assert model.summary(groups="site").table["se"].dropna().index.tolist() == ["x"]


def test_it_holds_for_choices():
    data = DATA.assign(trip=np.arange(ROWS) // 3, own=rng.normal(size=ROWS) * (DATA.site == 0))
    utility = data.x + rng.gumbel(size=ROWS)
    data["chosen"] = utility == utility.groupby(data.trip).transform("max")
    model = me.conditional_logit("chosen ~ x + own", data, group="trip")
    assert model.summary(groups="site").table["se"].isna().tolist() == [False, True]


@pytest.mark.parametrize("outcome", ["y", "kind"])
@pytest.mark.parametrize("right", ["x + C(site)", "x + first", "x + pair", "x + slope + C(site)"])
def test_chosen_terms_get_the_verdict_of_the_whole_summary(outcome, right, monkeypatch):
    data = DATA.assign(first=DATA.site == 0, pair=DATA.site < 2, slope=DATA.x * (DATA.site == 3))
    model = me.logit(f"{outcome} ~ {right}", data)
    terms = model.terms_[:3]
    whole = model.summary(groups="site", terms=terms).table
    assert ("note" in whole) == ("pair" not in right)
    monkeypatch.setattr("maxent.classifiers.inference.errors.DENSE_LIMIT", 0)
    part = model.summary(groups="site", terms=terms).table
    pd.testing.assert_frame_equal(part, whole, rtol=1e-6)


def test_beside_a_large_factor_only_what_rests_on_one_cluster_loses_its_error():
    rng = np.random.default_rng(0)
    firm = np.arange(4200 * 12) // 12
    data = pd.DataFrame({"firm": firm, "state": firm % 40, "x": rng.normal(size=len(firm))})
    data["late"] = np.arange(len(firm)) % 2
    data["treated"] = data.late * (data.state == 0)
    data["y"] = rng.logistic(size=len(firm)) < data.x
    with pytest.warns(me.SeparationWarning):
        model = me.logit("y ~ x + late + treated + C(firm)", data)
    table = model.summary(groups="state", terms=["x", "late", "treated"]).table
    assert table.note.tolist() == ["", "", "within one cluster"]
    assert table.se.isna().tolist() == [False, False, True]


def test_a_clustered_error_far_under_fishers_is_kept_if_many_clusters_share_it(monkeypatch):
    # Every cluster has nearly the same rows, so their gradients all but vanish.
    data = pd.concat([DATA[:60].assign(site=site) for site in range(30)], ignore_index=True)
    data["x"] += 0.02 * DATA.x
    model = me.logit("y ~ x", data)
    whole = model.summary(groups="site").table.se["x"]
    assert whole < model.summary().table.se["x"] / 10
    monkeypatch.setattr("maxent.classifiers.inference.errors.DENSE_LIMIT", 0)
    assert model.summary(groups="site", terms="x").table.se["x"] == pytest.approx(whole)
