"""Penalties by term, with a centre, bounds and standardising, against a conic solver."""

import warnings

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special

import maxent as me

JUDGES = [me.testing.assert_equation_4, me.testing.assert_maximum_likelihood]
ENDS = [(None, None), (0, None), (None, 0), (-0.2, 0.3), (0.25, None), (-1, -0.1), (0.2, 0.2)]


def people(count=200, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(50, 10, count),
            "dose": rng.gamma(2, 0.5, count),
            "town": rng.choice(["east", "north", "west"], count),
        }
    )
    score = (frame.age - 50) / 15 - frame.dose + (frame.town == "west") + 0.5
    return frame, (rng.logistic(size=count) < score).astype(int)


def draw_penalties(rng, width):
    """Each mechanism is on or off by itself, so that they meet in every combination."""
    some = lambda: rng.exponential(3, width) * (rng.random(width) < 0.7)  # noqa: E731
    options = {"l2": some() * rng.integers(2), "l1": some() * rng.integers(2)}
    options["standardize"] = bool(rng.integers(2))
    if rng.integers(2):
        options["prior_mean"] = rng.normal(size=width)
    if rng.integers(4):
        options["bounds"] = [ENDS[j] for j in rng.integers(len(ENDS), size=width)]
    return options


def limits(options, width):
    ends = np.array(options.get("bounds", [(None, None)] * width), float)
    return np.nan_to_num(ends[:, 0], nan=-np.inf), np.nan_to_num(ends[:, 1], nan=np.inf)


def strengths(options, columns, weights):
    variance = np.cov(columns.T, aweights=weights, ddof=0).diagonal()
    scale = np.sqrt(variance) if options["standardize"] else 1
    return options["l2"] * scale**2, options["l1"] * scale


def assert_conic_optimum(found, b, loss, options, columns, weights):
    l2, l1 = strengths(options, columns, weights)
    low, high = limits(options, len(found))
    penalty = l2 @ cp.square(b - options.get("prior_mean", 0)) + l1 @ cp.abs(b)
    within = [b >= np.maximum(low, -1e3), b <= np.minimum(high, 1e3)]
    cp.Problem(cp.Minimize(loss + penalty), within).solve(cp.CLARABEL)
    assert_allclose(found, b.value, atol=5e-4)
    assert ((low <= found) & (found <= high)).all()
    for kink in low, high, np.where(l1 > 0, 0, np.inf):
        is_there = np.abs(b.value - kink) < 1e-7
        assert_array_equal(found[is_there], kink[is_there])


@pytest.mark.parametrize("seed", range(24))
def test_a_logit_is_the_penalised_maximum(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 4)) * [1, 4, 0.5, 1] + [0, 9, 0, 1]
    y = rng.logistic(size=80) < X @ [1, -0.2, 1, 0] + 1.8
    weights = rng.integers(4, size=80) if seed % 2 else np.ones(80)
    options = draw_penalties(rng, 4)
    has_intercept = seed % 5 > 0
    solver = ["newton", "scipy", "cvxpy"][seed % 3]
    model = me.LogisticRegression(fit_intercept=has_intercept, solver=solver, **options)
    model.fit(sparse.csr_array(X) if seed % 4 == 3 else X, y, weights)
    b = cp.Variable(4)
    scores = X @ b + cp.Variable() * has_intercept
    loss = weights @ (cp.logistic(scores) - cp.multiply(y, scores))
    assert_conic_optimum(model.coef_[0], b, loss, options, X, weights)
    for judge in JUDGES:
        judge(model, X, y, sample_weight=weights, **options)


@pytest.mark.parametrize("seed", range(10))
def test_own_features_and_choices_are_the_penalised_maximum(seed):
    rng = np.random.default_rng(seed)
    r = rng.normal(size=(40, 3, 3)) * [1, 3, 0.5]
    y = (r @ [1, -0.3, 0.5] + rng.gumbel(size=(40, 3))).argmax(axis=1)
    weights = rng.integers(4, size=40)
    options = draw_penalties(rng, 3)
    own = me.ConditionalMaxEnt(lambda r, label: r[:, label], **options).fit(r, y, weights)
    frame = pd.DataFrame(r.reshape(-1, 3), columns=list("abc"))
    frame = frame.assign(won=np.eye(3)[y].ravel(), set=np.arange(120) // 3, w=weights.repeat(3))
    choice = me.conditional_logit("won ~ a + b + c", frame, group="set", weights="w", **options)
    assert_allclose(choice.coef_, own.beta_, atol=1e-7)
    b = cp.Variable(3)
    scores = cp.vstack([r[:, label] @ b for label in range(3)])
    loss = weights @ (cp.log_sum_exp(scores, axis=0) - r[np.arange(40), y] @ b)
    assert_conic_optimum(own.beta_, b, loss, options, r.reshape(-1, 3), weights.repeat(3))
    for judge in JUDGES:
        judge(own, r, y, sample_weight=weights, features=own.features, **options)


@pytest.mark.parametrize("seed", range(4))
def test_three_classes_take_strengths_by_column(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(90, 3)) * [1, 5, 0.3]
    y = (X[:, :1] * [0, 1, -1] + rng.gumbel(size=(90, 3))).argmax(axis=1)
    options = {"l1": np.array([2, 0, 1]), "l2": np.array([0, seed, 1]), "standardize": seed > 1}
    model = me.LogisticRegression(**options).fit(X, y)
    l2, l1 = strengths(options, X, None)
    b = cp.Variable((3, 3))
    scores = X @ b + np.ones((90, 1)) @ cp.Variable((1, 3))
    loss = cp.sum(cp.log_sum_exp(scores, axis=1)) - cp.sum(cp.multiply(np.eye(3)[y], scores))
    cp.Problem(cp.Minimize(loss + cp.sum(l2 @ cp.square(b) + l1 @ cp.abs(b)))).solve(cp.CLARABEL)
    assert_allclose(model.predict_proba(X), special.softmax(scores.value, axis=1), atol=1e-4)
    for judge in JUDGES:
        judge(model, X, y, **options)


def test_a_probit_takes_a_centre_and_bounds():
    frame, y = people()
    X = frame[["age", "dose"]].to_numpy() - [50, 0]
    model = me.ProbitRegression([0, 5], prior_mean=1, bounds=[(None, 0.01), None]).fit(X, y)

    def objective(b):
        return 5 * (b[2] - 1) ** 2 - special.log_ndtr((2 * y - 1) * (b[0] + X @ b[1:])).sum()

    bounds = [(None, None), (None, 0.01), (None, None)]
    best = optimize.minimize(objective, np.zeros(3), bounds=bounds, tol=1e-13).x
    assert_allclose(model.coef_[0], best[1:], atol=1e-5)
    assert model.coef_[0, 0] == 0.01


def test_declared_targets_take_bounds():
    frame, y = people()
    X = frame[["age", "dose"]]
    targets = me.LogisticRegression().fit(X, y).report_.target
    bounded = me.LogisticRegression(bounds={"dose": (-0.1, 0.5)})
    expected = bounded.fit(X, y).coef_
    assert_allclose(bounded.fit_moments(X, targets, [0, 1]).coef_, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"town": 2}, {"C(town)[T.north]": 2, "C(town)[T.west]": 2}),
        ({"C(town)[T.west]": 5, "C(town)": 2}, {"C(town)[T.north]": 2, "C(town)[T.west]": 5}),
        ({"age": 3}, {"age": 3}),
        ({"dose": 1}, {"np.log(dose)": 1, "np.sqrt(dose)": 1}),
        ({"C(town):age": 4}, {"age:C(town)[T.north]": 4, "age:C(town)[T.west]": 4}),
        ({"I(age**2)": 6}, {"I(age ** 2)": 6}),
        ({}, {}),
    ],
)
def test_a_key_names_a_column_a_term_or_a_variable(keys, expected):
    frame, y = people()
    formula = "y ~ age * C(town) + I(age**2) + np.log(dose) + np.sqrt(dose)"
    model = me.logit(formula, frame.assign(y=y), l2=keys, l1=keys)
    for used in model.l2_, model.l1_:
        assert {
            term: value for term, value in zip(model.terms_, used, strict=True) if value
        } == expected


def test_an_interaction_without_its_margins_is_still_one_term():
    frame, y = people()
    model = me.logit(
        "y ~ town:old", frame.assign(y=y, old=frame.age.gt(50).map(str)), l2={"town:old": 1}
    )
    assert_array_equal(model.l2_, np.ones(5))


@pytest.mark.parametrize("l2", [1e10, 1e13, 1e18, 1e30])
def test_a_stiff_ridge_holds_a_coefficient_at_its_centre(l2):
    frame, y = people()
    model = me.LogisticRegression({"dose": l2}, prior_mean=-1.7).fit(frame, y)
    fixed = me.LogisticRegression(bounds={"dose": (-1.7, -1.7)}).fit(frame, y)
    assert_allclose(model.coef_, fixed.coef_, atol=1e-7)


def test_chunks_take_every_penalty():
    frame, y = people()
    options = {"l1": {"town": 1}, "l2": 2, "prior_mean": {"dose": 1}, "standardize": True}
    model = me.LogisticRegression(bounds={"age": (None, 0.01)}, **options)
    frame = frame.assign(y=y, w=np.arange(200) % 3)
    expected = model.fit(frame, "y", "w").coef_
    assert_allclose(model.fit(dd.from_pandas(frame, 3), "y", "w").coef_, expected, atol=1e-8)
    assert model.coef_[0, 0] == 0.01


def has_ray(X, y, low, high):
    """Whether some direction within the bounds raises a row's likelihood and lowers none."""
    rows = np.column_stack([np.ones(len(X)), X]) * (2 * y - 1)[:, None]
    ends = np.column_stack([-1.0 * np.isinf(low), 1.0 * np.isinf(high)])
    found = optimize.linprog(-rows.sum(axis=0), -rows, np.zeros(len(X)), bounds=[(-1, 1), *ends])
    return found.fun < -1e-7


@pytest.mark.parametrize("seed", range(60))
def test_existence_is_decided_within_the_bounds(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 2, (rng.integers(6, 14), 4)) * (rng.random(4) < 0.9)
    X[:, 3] = X[:, 3] if seed % 3 else X[:, 0] * rng.choice([-1, 1])
    y = np.r_[0, 1, rng.logistic(size=len(X) - 2) < 2 * X[2:, 0]]
    options = {"bounds": [ENDS[j] for j in rng.integers(5, size=4)]}
    low, high = limits(options, 4)
    with warnings.catch_warnings(action="ignore", category=me.SeparationWarning):
        model = me.LogisticRegression(**options).fit(X, y)
    assert (model.separation_ is not None) == has_ray(X, y, low, high)
    b = model.coef_[0]
    slope = (model.predict_proba(X)[:, 1] - y) @ X + 2 * model.l2_ * b
    assert_allclose(np.clip(b - slope, low, high), b, atol=1e-6)
    for judge in JUDGES:
        judge(model, X, y, l2=model.l2_, **options)
    if model.separation_ is not None:
        with pytest.raises(AssertionError, match="separated"):
            me.testing.assert_maximum_likelihood(model, X, y, **options)


CLAIM = {
    "l2": {"dose": 4},
    "l1": {"town": 1},
    "prior_mean": {"dose": 1},
    "bounds": {"age": (None, 0.01)},
    "standardize": True,
}


@pytest.mark.parametrize("judge", JUDGES)
@pytest.mark.parametrize(
    "error",
    [
        {"l2": 4},
        {"l1": {"town[T.north]": 1}},
        {"prior_mean": None},
        {"standardize": False},
        {"bounds": None},
        {"bounds": {"age": (0.01, None)}},
        {"bounds": {"age": (None, 0.011)}},
        {"bounds": {"age": (None, 0.009)}},
    ],
)
def test_the_judges_refuse_another_penalty(judge, error):
    frame, y = people()
    model = me.LogisticRegression(**CLAIM).fit(frame, y)
    judge(model, frame, y, **CLAIM)
    with pytest.raises(AssertionError):
        judge(model, frame, y, **CLAIM | error)


def test_a_sign_bound_cures_a_wide_separation_or_leaves_it():
    count = 1100
    X = sparse.vstack([sparse.eye_array(count), sparse.csr_array((2 * count, count))], "csr")
    y = np.r_[np.ones(count), np.arange(2 * count) % 2]
    cured = me.LogisticRegression(l2=0, bounds=(None, 0)).fit(X, y)
    assert not cured.coef_.any()
    with pytest.raises(me.SeparationError):
        me.LogisticRegression(l2=0, bounds=(0, None)).fit(X, y)


def test_the_ridge_for_a_separation_spares_the_terms_that_have_a_lasso():
    frame, _ = people()
    with pytest.warns(me.SeparationWarning):
        model = me.LogisticRegression(l1={"dose": 1}).fit(frame[["age", "dose"]], frame.age > 50)
    assert_array_equal(model.l2_ > 0, [True, False])


def test_a_summary_has_errors_unless_a_bound_is_met():
    frame, y = people()
    plain = me.LogisticRegression().fit(frame, y).summary().table
    slack = me.LogisticRegression(bounds={"dose": (None, 0)}, l1={}).fit(frame, y).summary()
    assert_allclose(slack.table["se"], plain["se"])
    met = me.LogisticRegression(bounds={"dose": (0, None)}).fit(frame, y).summary()
    assert met.table["se"].isna().all()
    assert "would not be valid" in " ".join(met.notes)


@pytest.mark.parametrize("bounds", [(-9, 9), {"dose": (None, 0), "sum": (-9, 9)}])
def test_collinear_terms_within_bounds_have_no_errors(bounds):
    frame, y = people()
    frame["sum"] = frame.age + frame.dose
    summary = me.LogisticRegression(bounds=bounds).fit(frame, y).summary()
    assert summary.table["se"].isna().all()
    assert "collinear" in " ".join(summary.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1": {"dose": -1}}, "l1 must not be negative, but is -1 for 'dose'"),
        ({"l1": {"Dose": 1}}, "l1 is given for 'Dose'"),
        ({"l1": {"town": [1, 2]}}, "l1 must have one number under each key"),
        ({"l1": "auto"}, "l1 must be a number"),
        ({"l2": {"Intercept": 1}}, "intercept is always free"),
        ({"l2": {"age": np.nan}}, "l2"),
        ({"prior_mean": 1}, "prior_mean .* needs l2"),
        ({"l2": 1, "prior_mean": [1, 2]}, "prior_mean must be one number, or 4"),
        ({"l2": 1, "prior_mean": np.inf}, "prior_mean"),
        ({"bounds": (1, 0)}, "bounds leave no value: low is 1 and high is 0"),
        ({"bounds": {"town": (2, 1)}}, r"bounds leave no value for 'town\[T.north\]'"),
        ({"bounds": (np.nan, 1)}, "bounds"),
        ({"bounds": (np.inf, None)}, "bounds leave no value"),
        ({"bounds": ("low", 1)}, "bounds"),
        ({"bounds": {"age": 0}}, "bounds must be .* but has 0 for 'age'"),
        ({"bounds": {"height": (0, 1)}}, "bounds is given for 'height'"),
        ({"bounds": 0}, "bounds must be"),
        ({"bounds": [(0, 1)] * 3}, "It has 3 for 4 columns"),
        ({"bounds": (0, None), "firth": True}, "cannot go with l1, bounds"),
        ({"standardize": "yes"}, "standardize must be True or False"),
    ],
)
def test_a_bad_penalty_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        me.LogisticRegression(**options).fit(*people())


def test_what_has_no_single_meaning_is_refused():
    frame, y = people()
    for name, value in ("bounds", (0, None)), ("prior_mean", 1):
        with pytest.raises(ValueError, match=f"{name} needs two classes"):
            me.LogisticRegression(1, **{name: value}).fit(frame[["age"]], frame.town)
    with pytest.raises(ValueError, match=r"could be \(lows, highs\)"):
        me.LogisticRegression(bounds=([0, 0], [1, 1])).fit(frame[["age", "dose"]], y)
    with pytest.raises(ValueError, match="both 'age:town' and 'town:age'"):
        me.logit("y ~ age * town", frame.assign(y=y), l2={"age:town": 1, "town:age": 2})


@pytest.mark.parametrize("term", ["I(x>.5)", "I((x) > 5e-1)", 'I(g == "b")', "x:I(x>.5)"])
def test_a_key_may_be_typed_as_it_was_in_the_formula(term):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(60), "g": rng.choice(["a", "b"], 60)})
    frame["y"] = rng.random(60) < 0.5
    assert me.logit(f"y ~ {term}", frame, bounds={term: (2, 2)}).coef_.tolist() == [[2]]
    assert me.logit(f"y ~ {term}", frame).summary().test(term).df == 1


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y, **given: me.LogisticRegression(l2=1, **given).fit(X, y),
        lambda X, y, **given: me.ProbitRegression(l2=1, **given).fit(X, y),
        lambda X, y, **given: me.LogisticRegressionCV([1.0], cv=2, **given).fit(X, y),
        lambda X, y, **given: me.logistic_path(X, y, [1.0], 0, **given),
    ],
)
@pytest.mark.parametrize("signed", [{"bounds": (0, None)}, {"prior_mean": 1.0}])
def test_a_direction_is_refused_where_coef_and_the_summary_differ_in_sign(fit, signed):
    X = np.arange(8.0)[:, None]
    y = pd.Categorical.from_codes([0, 0, 1, 0, 1, 0, 1, 1], ["good", "bad"])
    with pytest.raises(ValueError, match="Make the outcome y == 'bad'"):
        fit(X, y, **signed)
    fit(X, y == "bad", **signed)
    fit(X, y, reference="bad", **signed)
    fit(X, y, bounds=(-1, 1))
