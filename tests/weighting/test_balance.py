"""Entropy balancing: the weights, the table, and what bad input gets."""

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import maxent as me

NAMES = ["age", "pay", "union", "region"]


@pytest.fixture
def study():
    rng, n = np.random.default_rng(0), 300
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 65, n),
            "pay": rng.lognormal(10, 0.5, n),
            "union": rng.random(n) < 0.3,
            "region": rng.choice(["north", "south", "west"], n),
            "base": rng.uniform(1, 3, n),
        }
    )
    score = (frame.age - 50) / 25 + frame.union - (frame.region == "west") / 2
    return frame.assign(t=(rng.random(n) < expit(score)).astype(int))


def design(frame, names=NAMES):
    return pd.get_dummies(frame[names], prefix_sep="=").astype(float)


@pytest.mark.parametrize("base", [None, "base"])
@pytest.mark.parametrize(("estimand", "focal"), [("ATT", [1]), ("ATC", [0]), ("ATE", [0, 1])])
def test_weights_are_balanced_and_log_linear_which_makes_them_optimal(study, estimand, focal, base):
    result = me.balance(study, "t", NAMES, estimand=estimand, base_weights=base)
    X, prior = design(study).to_numpy(), study.base.to_numpy() ** bool(base)
    target = np.average(X, axis=0, weights=prior * study.t.isin(focal))
    for arm in 0, 1:
        rows = study.t == arm
        assert_allclose(result.weights[rows] @ X[rows], target, rtol=1e-9)
        logs = np.log(result.weights / prior)[rows]
        assert_allclose(X[rows] @ np.linalg.lstsq(X[rows], logs)[0], logs, atol=1e-8)
    assert_allclose(result.table["target"], target)
    assert len(result.reports) == len(focal)
    linear = 3 * study.t + X @ np.arange(6)
    assert result.effect(linear).estimate == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
def test_the_table_standardises_by_the_focal_arm_or_by_both(study, estimand):
    result = me.balance(study, "t", NAMES, estimand=estimand)
    groups = design(study).groupby(study.t)
    means, variances = groups.mean(), groups.var(ddof=0)
    deviation = np.sqrt(variances.loc[1] if estimand == "ATT" else variances.mean())
    pd.testing.assert_series_equal(
        result.table["smd_before"], (means.loc[1] - means.loc[0]) / deviation, check_names=False
    )
    assert_allclose(result.table["smd_after"], 0, atol=1e-9)
    weights = result.weights[study.t == 0]
    assert result.effective_size["control"] == pytest.approx(1 / (weights @ weights))
    assert result.design_effect["control"] == pytest.approx(len(weights) * weights @ weights)
    assert result.spread.loc["max", "control"] == pytest.approx(weights.max() * len(weights))
    assert "control: " in repr(result)


def test_higher_moments_are_matched_in_raw_units(study):
    study["born"] = 2020 - study.age
    result = me.balance(study, "t", ["born", "union", "region"], moments=3)
    assert list(result.table.index[:4]) == ["born", "(born - mean)^2", "(born - mean)^3", "union"]
    powers = study.age.to_numpy() ** np.arange(1, 4)[:, None]
    assert_allclose(powers @ (result.weights * (2 * study.t - 1)) / powers.mean(1), 0, atol=1e-9)


def test_tolerances_match_the_primal_programme(study):
    allowed = {"age": 0.1, "region": 0.02, "pay": 5}
    result = me.balance(study, "t", NAMES, tolerance=allowed)
    treated, X = study.t == 1, design(study)
    Z = ((X - X[treated].mean()) / X[treated].std(ddof=0))[~treated]
    room, ratios = np.array([allowed.get(c.split("=")[0], 0) for c in Z]), cp.Variable(len(Z))
    gaps = Z.to_numpy().T @ ratios / len(Z)
    held = [cp.sum(ratios) == len(Z), gaps <= room, gaps >= -room]
    cp.Problem(cp.Maximize(cp.sum(cp.entr(ratios))), held).solve(cp.CLARABEL)
    assert_allclose(result.weights[~treated] * len(Z), ratios.value, atol=1e-3)
    assert result.table.loc["age", "smd_after"] == pytest.approx(0.1)


def test_a_tolerance_bounds_the_gap_between_two_weighted_arms(study):
    result = me.balance(study, "t", NAMES, estimand="ATE", tolerance=0.05)
    assert result.table["smd_after"].abs().max() == pytest.approx(0.05)


def test_bounds_hold_in_each_weighted_arm(study):
    cap = 0.8 * me.balance(study, "t", NAMES, estimand="ATE").spread.loc["max"].min()
    result = me.balance(study, "t", NAMES, estimand="ATE", bounds=(None, cap))
    assert_allclose(result.spread.loc["max"], cap)
    assert_allclose(result.table["smd_after"], 0, atol=1e-8)


@pytest.mark.parametrize("base", [None, "base"])
def test_constant_and_redundant_covariates_change_nothing(study, base):
    study = pd.concat([study] * 100, ignore_index=True)
    wider = study.assign(
        tenth=0.1, months=12 * study.age, coast=study.region.map({"west": "y"}).fillna("n")
    )
    names = [*NAMES, "tenth", "months", "coast"]
    result = me.balance(wider, "t", names, base_weights=base)
    expected = me.balance(study, "t", NAMES, base_weights=base)
    assert_allclose(result.weights, expected.weights, rtol=1e-6)
    assert {"tenth", "months", "coast=y"} <= set(result.reports["control"].redundant)
    assert result.effect("base").se == pytest.approx(expected.effect("base").se)


def test_controls_at_a_level_that_no_treated_row_has_get_no_weight(study):
    study.loc[study.index[study.t == 0][:5], "region"] = "east"
    result = me.balance(study, "t", NAMES)
    assert_array_equal(result.weights == 0, study.region == "east")
    rest = me.balance(study[study.region != "east"], "t", NAMES)
    assert result.effect("base").se == pytest.approx(rest.effect("base").se)
    with pytest.raises(me.InfeasibleError, match=r"treated rows cannot.*has region=east"):
        me.balance(study, "t", NAMES, estimand="ATE")


def test_a_treatment_may_be_labels_or_an_array_and_the_frame_polars(study):
    expected = me.balance(study, "t", NAMES).weights
    study["arm"] = np.where(study.t, "drug", "placebo")
    for frame in study, pl.DataFrame(study.to_dict("list")):
        assert_allclose(me.balance(frame, "arm", NAMES, treated="drug").weights, expected)
        assert_allclose(me.balance(frame, study.t.to_numpy() == 1, NAMES).weights, expected)


@pytest.mark.parametrize("copies", [1, 400])
@pytest.mark.parametrize("arm", [0, 1])
@pytest.mark.parametrize("options", [{}, {"tolerance": np.inf}, {"moments": 2}])
def test_one_bad_value_is_found_in_either_arm(study, copies, arm, options):
    study = pd.concat([study] * copies, ignore_index=True)
    for value, message in (np.nan, "1 in 'pay'"), (-np.inf, "'pay' is infinite"):
        study.loc[study.index[study.t == arm][-2], "pay"] = value
        with pytest.raises(ValueError, match=message):
            me.balance(study, "t", ["age", "pay"], **options)


def test_arms_that_do_not_overlap_are_an_error_with_a_remedy(study):
    study["dose"] = study.base + 5 * study.t
    with pytest.raises(me.InfeasibleError, match=r"control rows.*dose.*tolerance=") as caught:
        me.balance(study, "t", [*NAMES, "dose"])
    assert caught.value.constraints == ["dose"]
    assert "sigma" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"t": 1}, {}, "must have two values, but has 1"),
        ({"t": lambda f: f.t + 1}, {}, "treated=2"),
        ({}, {"treated": "1"}, "another spelling"),
        ({"t": lambda f: f.t.mask(f.index < 2), "pay": np.nan}, {}, "2 in 't', 300 in 'pay'"),
        ({"pay": np.inf}, {}, "'pay' is infinite"),
        ({"pay": lambda f: f.pay.astype(str)}, {}, "numbers stored as text"),
        ({"region": lambda f: f.region.mask(f.index < 1, "West")}, {}, "'West' and 'west'"),
        ({"base": lambda f: f.t}, {"base_weights": "base"}, "control rows have a base weight of 0"),
        ({}, {"estimand": "LATE"}, "estimand must be"),
        ({}, {"moments": 0}, "moments must be"),
        ({}, {"moments": {"region": 2}}, "no higher moments"),
        ({}, {"tolerance": -1}, "0 or more"),
        ({}, {"tolerance": {"wage": 0.1}}, "given for 'wage'"),
        ({}, {"covariates": []}, "no covariates"),
        ({}, {"covariates": ["age", "t"]}, "cannot be one of the covariates"),
    ],
)
def test_bad_input_is_named(study, change, options, message):
    with pytest.raises(ValueError, match=message):
        me.balance(study.assign(**change), "t", **({"covariates": NAMES} | options))
