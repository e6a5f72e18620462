"""Summaries, and the models that share them: probit, Firth and choice."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from statsmodels.discrete.conditional_models import ConditionalLogit

import maxent as me
from tests.memory import peak_memory
from tests.problems import SOLVERS, assert_solved_by, choices, labelled, people

FORMULA = "y ~ age + income + town"
ORDER = ["Intercept", "town[T.north]", "town[T.west]", "age", "income"]


@pytest.mark.parametrize("cov", ["fisher", "HC0", "cluster"])
def test_a_logit_summary_matches_statsmodels(cov):
    frame = people().assign(site=np.arange(400) % 25)
    options = {
        "fisher": {},
        "HC0": {"cov_type": "HC0"},
        "cluster": {
            "cov_type": "cluster",
            "cov_kwds": {"groups": frame.site, "use_correction": False},
        },
    }[cov]
    theirs = smf.logit(FORMULA, frame).fit(disp=0, **options)
    ours = me.logit(FORMULA, frame).summary(
        cov, groups="site" if cov == "cluster" else None, level=0.9
    )
    table = ours.table.loc[ORDER]
    assert_allclose(
        table["se"], theirs.bse * (25 / 24 if cov == "cluster" else 1) ** 0.5, rtol=1e-7
    )
    assert (ours.loglik, ours.aic, ours.bic) == pytest.approx((theirs.llf, theirs.aic, theirs.bic))
    if cov != "fisher":
        assert ours.lr_test is None
        return
    assert ours.lr_test == pytest.approx((theirs.llr, 4, theirs.llr_pvalue), rel=1e-6)
    assert_allclose(table[["z", "p"]].T, [theirs.tvalues, theirs.pvalues], rtol=1e-6)
    assert_allclose(table[["odds_low", "odds_high"]], np.exp(theirs.conf_int(0.1)), rtol=1e-6)
    assert_allclose(ours.covariance.loc[ORDER, ORDER], theirs.cov_params(), rtol=1e-6)


def test_a_probit_matches_statsmodels():
    frame = people()
    family = sm.families.Binomial(sm.families.links.Probit())
    theirs = smf.glm(FORMULA, frame, family=family, offset=frame.kids / 5).fit(tol=1e-12)
    model = me.probit(FORMULA, frame, offset=frame.kids / 5)
    summary = model.summary()
    assert_allclose(
        summary.table.loc[ORDER, ["coef", "se"]].T, [theirs.params, theirs.bse], rtol=1e-6
    )
    assert summary.null_loglik == pytest.approx(theirs.llnull)
    assert "odds_ratio" not in summary.table
    assert_allclose(
        model.predict_proba(frame, frame.kids / 5)[:, 1], theirs.fittedvalues, rtol=1e-6
    )


@pytest.mark.parametrize("cov", ["fisher", "HC0"])
def test_many_classes_match_statsmodels_for_any_reference(cov):
    X, y = labelled(300, 2, 3)
    X = X + np.array([2000, 0])
    theirs = sm.MNLogit((y + 1) % 3, sm.add_constant(X)).fit(
        disp=0, **({} if cov == "fisher" else {"cov_type": cov})
    )
    summary = me.LogisticRegression(reference=2).fit(X, y).summary(cov)
    assert list(summary.table.index[:2]) == [(0, "Intercept"), (0, "x0")]
    assert_allclose(
        summary.table[["coef", "se"]].T, [theirs.params.T.ravel(), theirs.bse.T.ravel()], rtol=1e-6
    )


@pytest.mark.parametrize("kind", ["logit", "multinomial"])
def test_marginal_effects_match_statsmodels(kind):
    X, y = labelled(300, 2, 3 if kind == "multinomial" else 2)
    theirs = (
        (sm.Logit if kind == "logit" else sm.MNLogit)(y, sm.add_constant(X))
        .fit(disp=0)
        .get_margeff()
    )
    effects = me.LogisticRegression().fit(X, y).summary().marginal_effects
    assert_allclose(
        effects[["effect", "se"]].T,
        [theirs.margeff.T.ravel(), theirs.margeff_se.T.ravel()],
        rtol=1e-6,
    )


@pytest.mark.parametrize("fit", [me.logit, me.probit])
def test_marginal_effects_follow_interactions_and_transforms(fit):
    frame = people()
    model = fit("y ~ age * town + I(age**2) + smokes", frame)
    summary = model.summary()

    def effects():
        def mean(**changes):
            return model.predict_proba(frame.assign(**changes))[:, 1].mean()

        slope = (mean(age=frame.age + 1e-3) - mean(age=frame.age - 1e-3)) / 2e-3
        return np.array(
            [slope, mean(town="west") - mean(town="east"), mean(smokes=True) - mean(smokes=False)]
        )

    table, base, jacobian = (
        summary.marginal_effects.loc[["age", "town[T.west]", "smokes"]],
        effects(),
        [],
    )
    for holder, step in zip(
        [model.intercept_[:1], *model.coef_.T], summary.table["se"] * 1e-5, strict=True
    ):
        holder += step
        jacobian.append((effects() - base) / step)
        holder -= step
    assert_allclose(table["effect"], base, rtol=1e-6)
    assert_allclose(
        table["se"] ** 2,
        np.diag(np.transpose(jacobian) @ summary.covariance.to_numpy() @ jacobian),
        rtol=1e-2,
    )


def test_weights_are_never_guessed():
    frame = people().assign(w=np.arange(400) % 4, site=np.arange(400) % 25)
    model, repeated = (
        me.logit(FORMULA, frame, weights="w"),
        me.logit(FORMULA, frame.loc[frame.index.repeat(frame.w)]),
    )
    with pytest.raises(ValueError, match="Say what the weights mean"):
        model.summary()
    for options in {}, {"cov": "HC0"}, {"groups": "site"}:
        assert_allclose(
            model.summary(weights="frequency", **options).table,
            repeated.summary(**options).table,
            rtol=1e-6,
        )
    sampled = model.summary(weights="sampling")
    assert (sampled.aic, sampled.lr_test) == (None, None)
    assert_allclose(
        me.logit(FORMULA, frame, weights=frame.w * 1e4).summary(weights="sampling").table,
        sampled.table,
        rtol=1e-6,
    )
    with pytest.raises(ValueError, match="not valid with sampling"):
        model.summary("fisher", weights="sampling")


def coverage(design):
    """The share of 600 samples whose 95% interval holds the true slope, 0.7."""
    rng, hits, n = np.random.default_rng(0), 0, 1000
    for _ in range(600):
        x, groups, weights, options = (
            rng.standard_normal(n),
            np.arange(n) // 10,
            None,
            {"cov": design},
        )
        noise = rng.standard_normal(n)
        if design == "cluster":
            x, noise = x[groups], (noise + rng.standard_normal(n)[groups]) / 2**0.5
            options["groups"] = groups
        y = special.ndtr(noise) < special.expit(0.7 * x - 0.3)
        if design == "sampling":
            chance = np.where(y & (x > 0), 0.3, 0.9)
            seen = rng.random(n) < chance
            x, y, weights, options = x[seen], y[seen], 50 / chance[seen], {"weights": "sampling"}
        row = me.LogisticRegression().fit(x[:, None], y, weights).summary(**options).table.iloc[1]
        hits += row["low"] < 0.7 < row["high"]
    return hits / 600


@pytest.mark.parametrize("design", ["fisher", "HC0", "cluster", "sampling"])
def test_intervals_cover_the_truth(design):
    assert coverage(design) == pytest.approx(0.95, abs=0.027)  # three standard errors


def test_no_invalid_p_value_is_printed():
    frame = people().assign(months=lambda f: 12 * f.age)
    frame["rare"] = (frame.index < 9) & (frame.y == 1)
    with pytest.warns(me.SeparationWarning, match="rare") as caught:
        summary = me.logit("y ~ age + months + rare + town", frame).summary()
    assert caught[0].filename == __file__
    assert summary.table["note"].tolist() == ["", "", "aliased", "separated", "", ""]
    assert_array_equal(summary.table["p"].isna(), summary.table["note"] != "")
    limit = me.logit("y ~ age + town", frame[~frame.rare]).summary().table
    assert_allclose(summary.table.loc[limit.index, "se"], limit["se"], rtol=0.02)
    assert (summary.aic, summary.lr_test) == (None, None)
    for penalty in {"l2": 1}, {"l1": 1}:
        summary = me.logit(FORMULA, frame, **penalty).summary()
        assert summary.table["p"].isna().all()
        assert "penalty is in force" in str(summary)


def test_a_constant_and_the_last_of_a_full_set_of_dummies_are_marked_as_aliased():
    frame = people()
    X = pd.get_dummies(frame[["age", "town"]]).assign(seven=7)
    full, lean = me.LogisticRegression().fit(X, frame.y), me.logit("y ~ age + town", frame)
    assert_allclose(full.predict_proba(X), lean.predict_proba(frame), atol=1e-8)
    table = full.summary().table
    assert list(table.index[table["note"] == "aliased"]) == ["town_west", "seven"]
    assert_array_equal(table["p"].isna(), table["note"] == "aliased")


def test_a_term_that_splits_off_one_class_of_three_has_no_p_value():
    X, y = labelled(600, 2, 3)
    X = np.c_[X, (y == 2) & (np.arange(600) < 30)]
    with pytest.warns(me.SeparationWarning, match="terms x2,"):
        model = me.LogisticRegression().fit(X, y)
    assert_array_equal(model.l2_ > 0, [False, False, True])
    p = model.summary().table["p"]
    assert_array_equal(p.isna(), p.index.get_level_values("term") == "x2")


def test_a_summary_names_the_event_and_escapes_text():
    frame = people().replace({"town": {"west": "w<img src=x>"}})
    frame["y"] = pd.Categorical(np.where(frame.y, "ill", "well"), ["well", "ill"])
    summary = me.logit(FORMULA, frame).summary()
    assert "the event is 'ill', against 'well'" in str(summary)
    assert summary.table.loc["age", "coef"] > 0
    assert "<img" not in summary._repr_html_()
    assert "&lt;img" in summary._repr_html_()


def test_a_pickle_keeps_the_summary_but_not_the_rows():
    X, y = labelled(20_000, 3)
    model = me.LogisticRegression().fit(X, y)
    stored = pickle.dumps(model)
    assert len(stored) < 10_000
    assert_array_equal(pickle.loads(stored).summary("HC0").table, model.summary("HC0").table)
    with pytest.raises(ValueError, match="training rows"):
        pickle.loads(stored).summary(groups=y)


def test_data_changed_after_the_fit_are_noticed():
    X, y = labelled(100_000, 5)
    model = me.LogisticRegression().fit(X, y)
    X[7] = 0
    with pytest.raises(ValueError, match="changed in place"):
        model.summary()


@pytest.mark.parametrize("solver", SOLVERS[:2])
def test_a_probit_far_in_the_tails(solver):
    X, y = labelled(200, 1)
    offset = np.where(np.arange(200) < 2, 300.0 * (1 - 2 * y), 0)
    model = me.ProbitRegression(solver=solver).fit(X, y, offset=offset)
    assert_solved_by(model.report_, solver)

    def loss(b):
        return -stats.norm.logcdf((2 * y - 1) * (b[0] + b[1] * X[:, 0] + offset)).sum()

    assert_allclose(
        model.beta_, optimize.minimize(loss, [0, 0], method="Nelder-Mead", tol=1e-10).x, atol=1e-5
    )
    assert model.predict_log_proba(X, offset)[np.arange(200), y].sum() == pytest.approx(
        model.loglik_
    )


def test_a_probit_is_separated_when_the_logit_is():
    with pytest.raises(me.SeparationError, match="terms x0, so"):
        me.ProbitRegression(l2=0).fit([[0], [0], [1], [1]], [0, 1, 1, 1])


def test_firth_adds_a_half_to_each_cell_of_a_table():
    model = me.LogisticRegression(firth=True).fit_counts([[0], [1]], [[7, 3], [0, 5]])
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [3.5 / 11, 5.5 / 6])
    assert model.separation_ is None


@pytest.mark.parametrize("seed", range(4))
def test_firth_maximises_its_penalised_likelihood(seed):
    X = np.random.default_rng(seed).standard_normal((30, 3))
    y, design = X[:, 0] > 0, np.column_stack([np.ones(30), X])

    def loss(b):
        p = special.expit(design @ b)
        return (
            -stats.bernoulli.logpmf(y, p).sum()
            - np.linalg.slogdet(design.T * p * (1 - p) @ design)[1] / 2
        )

    model = me.LogisticRegression(firth=True).fit(np.column_stack([X, X[:, 1] + 1000]), y)
    assert model.report_.redundant == ["x3"]
    assert_allclose(
        model.beta_[:4], optimize.minimize(loss, np.zeros(4), jac="3-point", tol=1e-9).x, atol=1e-5
    )


@pytest.mark.parametrize(
    ("model", "classes", "message"),
    [
        (me.LogisticRegression(firth=True), 3, "two classes"),
        (me.LogisticRegression(firth=True, l2=1), 2, "cannot go with"),
        (me.LogisticRegression(firth=True, solver="cvxpy"), 2, "maximum-entropy model"),
        (me.ProbitRegression(solver="cvxpy"), 2, "maximum-entropy model"),
        (me.ProbitRegression(firth=True), 2, "probit cannot"),
        (me.ProbitRegression(), 3, "Only binary"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_rejected(model, classes, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*labelled(50, 2, classes))


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_choice_model_matches_statsmodels(solver):
    frame = choices(np.arange(150) % 4 + 2)
    X = pd.get_dummies(frame[["price", "mode"]], drop_first=True).astype(float) - [1e3, 0, 0]
    theirs = ConditionalLogit(frame.chosen * 1, X, groups=frame.trip).fit(method="newton", disp=0)
    model = me.conditional_logit("chosen ~ price + mode + trip", frame, group="trip", solver=solver)
    table = model.summary().table
    assert table["note"].tolist() == ["", "", "", "aliased"]
    assert_allclose(table[["coef", "se"]][:3].T, [theirs.params, theirs.bse], rtol=1e-5)
    assert solver == "newton" or model.report_.handover_residual < 1e-4
    p = pd.Series(model.predict_proba(frame), frame.index)
    assert_allclose(p.groupby(frame.trip).sum(), 1)
    assert np.log(p[frame.chosen]).sum() == pytest.approx(model.loglik_)
    assert_allclose(
        p[model.predict(frame)].sort_values(), p.groupby(frame.trip).max().sort_values()
    )


def test_pairs_are_a_logit_on_their_differences():
    frame = (
        choices(np.full(200, 2))
        .sort_index()
        .assign(w=lambda f: f.trip % 3, site=lambda f: f.trip // 5)
    )
    first, second = frame[::2].reset_index(), frame[1::2].reset_index()
    logit = me.LogisticRegression(fit_intercept=False).fit(
        second[["price"]] - first[["price"]], second.chosen, first.w
    )
    model = me.conditional_logit("chosen ~ price", frame, group="trip", weights="w")
    for ours, theirs in (None, None), ("site", first.site):
        assert_allclose(
            model.summary(weights="sampling", groups=ours).table,
            logit.summary(weights="sampling", groups=theirs).table,
        )


def test_choice_sets_of_very_unequal_size():
    frame, fits = choices([20_000, 1, *[4] * 245_000]), []

    def fit():
        fits.append(me.conditional_logit("chosen ~ price + mode", frame, group="trip"))

    assert peak_memory(fit) < 300 * len(frame)
    (model,) = fits
    assert_allclose(model.coef_, [-1, 1, 0], atol=0.05)
    assert_allclose(
        model.predict_proba(frame) @ (frame.price - 1e3), frame.chosen @ (frame.price - 1e3)
    )


def test_awkward_choices():
    frame = choices(np.full(50, 3))
    with pytest.raises(ValueError, match="group 7 has 3"):
        me.conditional_logit(
            "chosen ~ price", frame.assign(chosen=frame.chosen | (frame.trip == 7)), group="trip"
        )
    with pytest.warns(me.SeparationWarning, match="terms perk,"):
        me.conditional_logit(
            "chosen ~ price + perk",
            frame.assign(perk=frame.chosen & (frame.trip < 3)),
            group="trip",
        )


def test_marginal_effects_of_steep_and_bounded_transforms():
    frame = people().assign(income=lambda f: f.income**6 / 1e26)
    model = me.logit("y ~ np.log(income) + bs(age, df=4) + C(kids, contr.sum)", frame)
    effects, p = model.summary().marginal_effects["effect"], model.predict_proba(frame)[:, 1]
    assert effects["income"] == pytest.approx(
        np.mean(p * (1 - p) * model.coef_[0, 0] / frame.income)
    )
    assert list(effects.index) == ["income", "age", "kids[T.1]", "kids[T.2]", "kids[T.3]"]
    assert np.isfinite(effects).all()
