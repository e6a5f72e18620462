"""Tests, intervals, predictions and diagnostics, against statsmodels and brute force."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import maxent as me
from tests.benchmarks.inference import profile_coverage, risk_ratio_coverage
from tests.problems import choices, people

pytestmark = pytest.mark.filterwarnings("ignore::maxent.SeparationWarning")

RIGHT = "age + income + town"
FRAME = people().assign(
    w=np.arange(400) % 3 + 1,
    shift=np.sin(np.arange(400)),
    site=np.arange(400) % 25,
    kind=lambda f: np.where(f.y, "a", np.where(f.kids % 2, "b", "c")),
    year=lambda f: f.age + 5000,
)
FRAME.index += 100
AWKWARD = FRAME.assign(months=12 * FRAME.age, rare=(FRAME.index < 115) & (FRAME.y == 1))
FAMILIES = {
    me.logit: sm.families.Binomial(),
    me.probit: sm.families.Binomial(sm.families.links.Probit()),
}


def glm(right, fit=me.logit, frame=FRAME, outcome="y", **options):
    return smf.glm(f"{outcome} ~ {right}", frame, family=FAMILIES[fit], **options).fit(tol=1e-13)


def own_features(X, label):
    return np.c_[np.ones(len(X)), X.age, X.smokes] * (label == 1)


def cells():
    rows = FRAME.assign(cases=FRAME.y, controls=1 - FRAME.y)
    return rows.groupby(["town", "kids", "smokes"], as_index=False)[["cases", "controls"]].sum()


@pytest.mark.parametrize(
    ("fit", "outcome"), [(me.logit, "y"), (me.probit, "y"), (me.logit, "kind")]
)
def test_anova_drops_each_term_from_those_that_do_not_contain_it(fit, outcome):
    options = {"weights": "w", "offset": "shift" if outcome == "y" else None}

    def loglik(right):
        return fit(f"{outcome} ~ {right}", FRAME, **options).loglik_

    table = fit(f"{outcome} ~ year * town + smokes", FRAME, **options)
    table = table.summary(weights="frequency").anova()
    whole, additive = loglik("year * town + smokes"), loglik("year + town + smokes")
    gains = {
        "year": additive - loglik("town + smokes"),
        "town": additive - loglik("year + smokes"),
        "smokes": whole - loglik("year * town"),
        "year:town": whole - additive,
    }
    assert_allclose(table["statistic"][list(gains)], 2 * np.array([*gains.values()]), rtol=1e-6)
    assert_array_equal(table["df"], np.array([1, 2, 1, 2]) * (1 + (outcome == "kind")))
    assert table.attrs["test"] == "likelihood ratio"


def test_anova_of_many_rows_reuses_the_hessian_and_keeps_its_digits():
    frame = people(40_000)
    table = me.logit("y ~ age + income + smokes + town", frame).summary().anova()
    whole = me.logit("y ~ age + income + smokes + town", frame).loglik_
    fewer = [me.logit(f"y ~ age + income + smokes + town - {t}", frame) for t in table.index]
    assert_allclose(table["statistic"], [2 * (whole - m.loglik_) for m in fewer], rtol=1e-6)


def test_terms_are_named_as_the_formula_has_them():
    summary = me.logit("y ~ bs(age, df=4) + town:plan", FRAME).summary()
    assert summary.anova()["df"].to_dict() == {"bs(age, df=4)": 4, "town:plan": 5}
    assert summary.test("age") == summary.test("bs(age,df=4)")
    assert summary.test("plan:town").df == 5
    with pytest.raises(ValueError, match="'income' is not in this summary"):
        summary.test("income")


def test_under_a_sandwich_anova_is_walds():
    theirs = smf.logit(f"y ~ {RIGHT}", FRAME).fit(disp=0, cov_type="HC0")
    expected = theirs.wald_test_terms(scalar=True).table["statistic"]
    table = me.logit(f"y ~ {RIGHT}", FRAME).summary("HC0").anova()
    assert_allclose(table["statistic"], expected[table.index].astype(float), rtol=1e-6)
    assert table.attrs["test"] == "Wald"


@pytest.mark.parametrize("cov", ["fisher", "HC0"])
def test_an_aliased_term_blanks_only_what_depends_on_it(cov):
    summary = me.logit("y ~ year + months + town", AWKWARD).summary(cov)
    lean = me.logit("y ~ year + town", AWKWARD).summary(cov)
    table = summary.anova()
    assert table["p"].isna().to_dict() == {"year": True, "months": True, "town": False}
    assert table["p"]["town"] == pytest.approx(lean.anova()["p"]["town"], rel=1e-5)
    assert_allclose(summary.table["se"].dropna(), lean.table["se"])
    new = AWKWARD[:2].assign(months=lambda f: f.months * [1, 0])
    assert_allclose(summary.predict(new)["se"], [lean.predict(new)["se"].iloc[0], np.nan])
    effects = summary.marginal_effects["se"]
    assert_allclose(effects, [np.nan, np.nan, *lean.marginal_effects["se"][1:]])


def test_a_separated_term_blanks_only_what_depends_on_it():
    summary = me.logit("y ~ age + rare + town", AWKWARD).summary()
    assert_array_equal(summary.predict(AWKWARD)["se"].isna(), AWKWARD.rare)
    assert_array_equal(summary.estimate(lambda m: m.coef_[0])["se"].isna(), [0, 1, 0, 0])
    assert summary.anova()["note"].tolist() == ["", "separated", ""]
    with pytest.raises(ValueError, match="no valid test"):
        summary.test("rare")


@pytest.mark.parametrize("penalty", [{"l1": 1}, {"l2": 1}])
@pytest.mark.parametrize("outcome", ["y", "kind"])
def test_a_penalty_leaves_estimates_but_no_interval(penalty, outcome):
    model = me.logit(f"{outcome} ~ {RIGHT}", FRAME, **penalty)
    summary = model.summary(interval="profile")
    shown = model.predict_proba(FRAME)[:, int(outcome == "y") :].ravel()
    for found in summary.predict(FRAME), summary.estimate(lambda m: shown):
        assert_allclose(found.iloc[:, 0], shown)
        assert found[["se", "low", "high"]].isna().all(axis=None)
        assert found["note"].str.contains("penalty").all()
    with pytest.raises(ValueError, match="penalty"):
        summary.anova()


@pytest.mark.parametrize("fit", FAMILIES)
def test_predictions_match_statsmodels(fit):
    theirs = glm(RIGHT, fit, offset=FRAME["shift"]).get_prediction(FRAME, offset=FRAME["shift"])
    ours = fit(f"y ~ {RIGHT}", FRAME, offset="shift").summary(level=0.9).predict(FRAME)
    assert_allclose(ours, theirs.summary_frame(alpha=0.1), rtol=1e-6)
    assert ours.index.equals(FRAME.index)
    other = fit(f"y ~ {RIGHT}", FRAME, offset=-FRAME["shift"], reference=1).summary(level=0.9)
    flipped = other.predict(FRAME, offset=-FRAME["shift"])
    assert_allclose(1 - flipped[["probability", "high", "low"]], ours.drop(columns="se"), rtol=1e-6)


def test_predictions_far_in_the_tails_keep_their_intervals():
    found = me.logit("y ~ age", FRAME).summary().predict(pd.DataFrame({"age": [-1e6, -3e3, 1e6]}))
    assert np.isfinite(found).all(axis=None)
    assert found["probability"].between(found["low"], found["high"]).all()
    with pytest.raises(ValueError, match="row 1"):
        me.logit("y ~ age", FRAME).summary().predict(pd.DataFrame({"age": [1, np.inf]}))


def several_outcomes():
    sets = choices(np.arange(60) % 4 + 1)
    offsets = np.random.default_rng(0).normal(size=(400, 3))

    def features(X, label):
        return np.c_[X.age * (label == "a"), np.full(len(X), label == "b"), X.kids * (label != "c")]

    classes = me.logit("kind ~ year + town", FRAME, reference="b", offset=offsets)
    yield classes, FRAME[:9], {"offset": offsets[:9]}
    yield me.conditional_logit("chosen ~ price + mode", sets, group="trip"), sets, {}
    yield me.ConditionalMaxEnt(features).fit(FRAME, FRAME.kind), FRAME[:9], {}


@pytest.mark.parametrize("case", range(3))
def test_exact_slopes_agree_with_differences(case):
    model, new, given = list(several_outcomes())[case]
    summary = model.summary("HC0")
    exact = summary.predict(new, **given)
    rough = summary.estimate(lambda m: m.predict_proba(new, **given))
    assert_allclose(exact[["probability", "se"]], rough[["estimate", "se"]], rtol=1e-5, atol=1e-12)
    p = exact["probability"].to_numpy()
    is_open = p < 1
    reach = stats.norm.ppf(0.975) * exact["se"][is_open] / (p * (1 - p))[is_open]
    assert_allclose(exact["high"][is_open], special.expit(special.logit(p[is_open]) + reach))
    assert_allclose(exact["low"][~is_open], 1)
    with pytest.raises(ValueError, match="two classes"):
        _ = summary.diagnostics


def test_own_features_of_two_classes_give_the_logits_summary():
    own = me.ConditionalMaxEnt(own_features).fit(FRAME, FRAME.y)
    logit = me.logit("y ~ age + smokes", FRAME)
    for options in {"interval": "profile"}, {"cov": "HC3"}, {"groups": "site"}:
        ours, theirs = own.summary(**options), logit.summary(**options)
        assert_allclose(ours.table, theirs.table[ours.table.columns], rtol=1e-5)
    assert_allclose(ours.predict(FRAME), theirs.predict(FRAME), rtol=1e-6)
    assert_allclose(ours.diagnostics, theirs.diagnostics, rtol=1e-6)


def test_a_summary_outlives_a_refit_and_a_pickle():
    X = FRAME[["age", "town"]]
    model = me.LogisticRegression().fit(X, FRAME.y)
    summary = model.summary()
    before = summary.predict(X)
    assert_allclose(pickle.loads(pickle.dumps(model)).summary().predict(X), before)
    model.fit(X, FRAME.smokes)
    assert_allclose(summary.predict(X), before)


def test_diagnostics_match_statsmodels_for_counts_and_for_weights():
    table = cells()
    theirs = glm("town + kids", frame=table, outcome="cases + controls")
    summary = me.logit("cases + controls ~ town + kids", table).summary()
    leverage = theirs.get_influence().hat_matrix_diag
    cooks = (theirs.resid_pearson / (1 - leverage)) ** 2 * leverage / 4
    expected = [theirs.resid_pearson, theirs.resid_deviance, leverage, cooks]
    assert_allclose(summary.diagnostics.T, expected, rtol=1e-6)
    assert (summary.nobs, summary.df) == (len(table), 4)
    assert summary.deviance == pytest.approx(theirs.deviance)

    gaps = FRAME.assign(age=FRAME.age.where(FRAME.site > 0))
    kept = gaps.dropna()
    theirs = glm("age", me.probit, kept, var_weights=kept.w, offset=kept["shift"])
    model = me.probit("y ~ age", gaps, weights="w", offset="shift", missing="drop")
    found = model.summary(weights="frequency").diagnostics
    leverage = theirs.get_hat_matrix_diag(observed=False)
    assert found.index.equals(kept.index)
    expected = [theirs.resid_pearson, theirs.resid_deviance, leverage]
    assert_allclose(found.T[:3], expected, rtol=1e-6)


@pytest.mark.parametrize("cov", ["HC1", "HC2", "HC3"])
def test_corrected_sandwiches_match_their_formulas(cov):
    model = me.logit("y ~ age + kids", FRAME, weights="w")
    X = np.c_[np.ones(400), FRAME.age, FRAME.kids]
    p = model.predict_proba(FRAME)[:, 1]
    curvature = FRAME.w.to_numpy() * p * (1 - p)
    bread = np.linalg.inv(X.T * curvature @ X)
    room = 1 - curvature * np.sum(X @ bread * X, axis=1)
    factor = {"HC1": 400 / 397, "HC2": 1 / room, "HC3": room**-2}[cov]
    spread = X.T * (factor * (FRAME.w * (FRAME.y - p)).to_numpy() ** 2) @ X
    assert_allclose(model.summary(cov, weights="sampling").covariance, bread @ spread @ bread)
    repeated = me.logit("y ~ age + kids", FRAME.loc[FRAME.index.repeat(FRAME.w)]).summary(cov)
    assert_allclose(model.summary(cov, weights="frequency").table, repeated.table, rtol=1e-6)


@pytest.mark.parametrize("groups", [None, "site"])
def test_strata_centre_the_clusters_within_them(groups):
    model = me.logit("y ~ age", FRAME, weights="w")
    X = np.c_[np.ones(400), FRAME.age]
    p = model.predict_proba(FRAME)[:, 1]
    bread = np.linalg.inv(X.T * (FRAME.w.to_numpy() * p * (1 - p)) @ X)
    scores = pd.DataFrame(X, FRAME.index).mul(FRAME.w * (FRAME.y - p), axis=0)
    totals = scores.groupby([FRAME.town, FRAME.site if groups else FRAME.index]).sum()
    spread = sum(len(own) * own.cov().to_numpy() for _, own in totals.groupby("town"))
    found = model.summary(weights="sampling", groups=groups, strata="town")
    assert_allclose(found.covariance, bread @ spread @ bread)


def fixed_at(X, y, weights, offset, column, value, is_firth):
    """The greatest log-likelihood with one coefficient at this value, by brute force."""
    size = X.std(axis=0) + (X.std(axis=0) == 0)

    def loss(others):
        scores = X @ np.insert(others / np.delete(size, column), column, value) + offset
        total = weights @ special.log_expit((2 * y - 1) * scores)
        curvature = weights * special.expit(scores) * special.expit(-scores)
        return -total - is_firth * np.linalg.slogdet(X.T * curvature @ X)[1] / 2

    return -optimize.minimize(loss, np.zeros(X.shape[1] - 1), jac="3-point", tol=1e-8).fun


@pytest.mark.parametrize("is_firth", [False, True])
def test_a_profile_ends_where_the_likelihood_has_fallen_enough(is_firth):
    frame = AWKWARD[:40].assign(far=lambda f: f.kids + 20)
    names = ["far", "rare" if is_firth else "smokes"]
    X = np.c_[np.ones(40), frame[names].astype(float)]
    given = X, frame.y.to_numpy(), frame.w.to_numpy(), frame["shift"].to_numpy()
    model = me.LogisticRegression(firth=is_firth).fit(X[:, 1:], *given[1:])
    table = model.summary(weights="frequency", interval=None if is_firth else "profile").table
    for column, (_, row) in enumerate(table.iterrows()):
        top, *others = (
            fixed_at(*given, column, value, is_firth)
            for value in [*row[["coef", "low", "high"]], 0]
        )
        p = stats.chi2.sf(2 * (top - np.array(others)), 1)
        assert_allclose(p, [0.05, 0.05, row["p"]], rtol=1e-4)


def test_a_profile_of_several_classes_is_that_of_an_offset():
    model = me.logit("kind ~ smokes", FRAME, reference="b")
    row = model.summary(interval="profile").table.loc["c", "smokes"]
    X = FRAME[["smokes"]].to_numpy(float)

    def loss(free):
        scores = np.c_[free[0] + free[1] * X, 0 * X, free[2] + row["high"] * X]
        return -special.log_softmax(scores, axis=1)[pd.get_dummies(FRAME.kind).to_numpy()].sum()

    lost = optimize.minimize(loss, np.zeros(3), tol=1e-9).fun + model.loglik_
    assert 2 * lost == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-5)


def test_intervals_of_a_ratio_and_of_a_profile_cover_the_truth():
    limit = 3 * np.sqrt(0.95 * 0.05 / 300)
    assert risk_ratio_coverage(300) == pytest.approx(0.95, abs=limit)
    assert profile_coverage(300) == pytest.approx(0.95, abs=limit)


def test_nesting_is_judged_from_the_columns():
    pairs = [
        (me.logit("y ~ age", FRAME), me.logit("y ~ bs(age, df=4)", FRAME), 3),
        (me.probit("y ~ 1", FRAME, offset="shift"), me.probit("y ~ shift", FRAME), 1),
        (me.logit("kind ~ year", FRAME), me.logit("kind ~ age + months + town", AWKWARD), 4),
    ]
    sets = choices(np.arange(60) % 4 + 2)
    fits = (me.conditional_logit(f"chosen ~ price {t}", sets, group="trip") for t in ("", "+ mode"))
    for small, large, df in [*pairs, (*fits, 2)]:
        assert me.compare(small, large)[:2] == pytest.approx(
            (2 * (large.loglik_ - small.loglik_), df)
        )
        with pytest.raises(ValueError, match="smaller first"):
            me.compare(large, small)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: me.logit("y ~ income + town", FRAME), "not nested"),
        (lambda: me.logit("y ~ age + town", FRAME, offset="shift"), "not nested"),
        (lambda: me.probit("y ~ age + town", FRAME), "two kinds"),
        (lambda: me.logit("y ~ age + town", FRAME[1:]), "different rows"),
        (lambda: me.logit("y ~ age + town", FRAME[::-1]), "different rows"),
        (lambda: me.logit("y ~ year", FRAME), "the same"),
        (lambda: me.logit("y ~ age + town", FRAME, l2=1), "penalty"),
        (lambda: me.logit("y ~ age + town", FRAME, firth=True), "Firth"),
        (lambda: me.logit("y ~ age + rare", AWKWARD), "separated"),
        (lambda: me.logit("y ~ age + town", FRAME, weights="w"), "what the weights mean"),
    ],
)
def test_a_comparison_that_would_not_be_valid_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        me.compare(me.logit("y ~ age", FRAME), make())


def panel(levels, size=6):
    """Its reference level has one outcome only, as some others do."""
    rng = np.random.default_rng(0)
    firm = np.repeat(np.arange(levels), size)
    X = rng.normal(size=(len(firm), 2)) + rng.normal(size=(levels, 1))[firm]
    y = (rng.logistic(size=len(firm)) < X @ [0.5, -0.3]) & (firm > 0)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(firm=firm, y=y, size=np.sin(firm))
    return frame, frame[frame.groupby("firm").y.transform("nunique") > 1]


@pytest.mark.parametrize(
    "options", [{}, {"cov": "HC0"}, {"groups": "firm"}, {"interval": "profile"}]
)
@pytest.mark.parametrize("fit", FAMILIES)
def test_chosen_terms_are_those_of_the_levels_that_have_both_outcomes(fit, options):
    frame, varied = panel(40)
    ours = fit("y ~ a + b + C(firm)", frame).summary(terms=["b", "a"], **options)
    whole = fit("y ~ a + b + C(firm)", varied).summary(terms=["b", "a"], **options)
    assert_allclose(ours.table, whole.table, rtol=1e-5)
    assert_allclose(ours.anova(), whole.anova(), rtol=1e-5)
    assert ours.loglik == pytest.approx(whole.loglik)
    assert_array_equal(ours.estimate(lambda m: m.coef_[0, :3])["se"].isna(), [False, False, True])


@pytest.mark.parametrize("rows", ["all", "varied", "reference"])
def test_chosen_terms_beside_too_many_levels_for_a_hessian(rows):
    frame, varied = panel(5000)
    data = {"all": frame, "varied": varied, "reference": pd.concat([frame[:6], varied])}[rows]
    model = me.logit("y ~ a + b + size + C(firm)", data)
    table = model.summary(terms=["a", "b", "size"]).table
    assert table["se"].isna().tolist() == [False, False, True]
    if rows == "reference":
        assert model.separation_.levels == ["firm[0]"]

    free = me.logit("y ~ a + b + C(firm)", varied)
    p = free.predict_proba(varied)[:, 1]
    curvature = pd.Series(p * (1 - p), varied.index)
    weighted = varied[["a", "b"]].mul(curvature, axis=0).groupby(varied.firm).transform("sum")
    centred = varied[["a", "b"]] - weighted.div(curvature.groupby(varied.firm).transform("sum"), 0)
    errors = np.sqrt(np.diag(np.linalg.inv(centred.T * curvature @ centred)))
    assert_allclose(table[["coef", "se"]][:2].T, [free.coef_[0, :2], errors], rtol=1e-5)
    with pytest.raises(ValueError, match="terms="):
        free.summary()


def test_a_separation_by_two_columns_together_is_left_out_too():
    frame = AWKWARD.assign(u=lambda f: f.kids + f.rare)
    table = me.logit("y ~ age + kids + u", frame).summary(terms=["age", "u"]).table
    lean = me.logit("y ~ age + kids", frame[~frame.rare]).summary().table
    assert_allclose(table.loc["age", ["coef", "se"]].astype(float), lean.loc["age"][:2], rtol=1e-5)
    assert table["note"].tolist() == ["", "separated"]


@pytest.mark.parametrize("case", range(3))
def test_setting_terms_aside_is_exact_for_several_outcomes(case, monkeypatch):
    model = list(several_outcomes())[case][0]
    name = model.summary().table.index.get_level_values("term")[0]
    expected = [model.summary(cov, terms=name).table for cov in ("fisher", "HC0")]
    monkeypatch.setattr("maxent.classifiers.inference.errors.DENSE_LIMIT", 0)
    for cov, table in zip(("fisher", "HC0"), expected, strict=True):
        assert_allclose(model.summary(cov, terms=name).table, table, rtol=1e-6)


def test_on_dask_sums_and_refits_work_and_the_rest_is_refused():
    frame = FRAME[["y", "age", "kids", "site", "smokes"]]
    lazy = me.logit("y ~ age + kids", dd.from_pandas(frame, 2))
    eager = me.logit("y ~ age + kids", frame)
    designs = {"cov": "HC3"}, {"groups": "site", "strata": "smokes"}
    for options in *designs, {"interval": "profile", "terms": "age"}:
        assert_allclose(lazy.summary(**options).table, eager.summary(**options).table, rtol=1e-5)
    assert_allclose(lazy.summary().anova(), eager.summary().anova(), rtol=1e-5)
    assert_allclose(lazy.summary().predict(frame), eager.summary().predict(frame), rtol=1e-5)
    for refused in (
        lambda: lazy.summary().diagnostics,
        lambda: lazy.summary(strata="smokes"),
        lambda: me.compare(eager, lazy),
        lambda: eager.summary().predict(dd.from_pandas(frame, 2)),
    ):
        with pytest.raises((TypeError, ValueError), match="in memory"):
            refused()


@pytest.mark.parametrize("outcome", ["y", "kind"])
def test_replayed_predictions_give_the_errors_of_fresh_ones(outcome, monkeypatch):
    summary = me.logit(f"{outcome} ~ year + income + kids + smokes + town", FRAME).summary()
    scratch = FRAME.copy()
    calls = []

    def in_place(model):
        calls.append(model)
        means = []
        for smokes in True, False:
            scratch["smokes"] = smokes
            means.append(model.predict_proba(scratch)[:, 1].mean())
        return means[0] / means[1]

    def rows_that_follow_the_model(model):
        return model.predict_proba(FRAME.assign(kids=30 * model.coef_[0, 3])).mean(axis=0)

    quick = [summary.estimate(function) for function in (in_place, rows_that_follow_the_model)]
    # Beside one call for each parameter: the fit, the origin, two checks, and the outer model.
    assert len(calls) <= len(summary.table) + 5
    monkeypatch.setattr(type(summary._analysis), "surrogates", lambda _: None)
    assert_allclose(quick[0], summary.estimate(in_place), rtol=1e-5)
    assert_allclose(quick[1], summary.estimate(rows_that_follow_the_model), rtol=1e-5)


@pytest.mark.parametrize("bounds", [(None, 0), (0.5, 1), (0, 0), (0.01, 0.01)])
def test_only_a_bound_that_binds_leaves_no_errors(bounds):
    summary = me.logit(f"y ~ {RIGHT}", FRAME, bounds={"age": bounds}).summary()
    assert summary.table["se"].isna().all()
    assert "at its bound" in summary.notes[-1]
    slack = me.logit(f"y ~ {RIGHT}", FRAME, bounds={"age": (0, 1)}).summary()
    assert_allclose(slack.table, me.logit(f"y ~ {RIGHT}", FRAME).summary().table, rtol=1e-5)
