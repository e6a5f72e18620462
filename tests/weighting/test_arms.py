"""Balance with three or more arms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me
from tests.weighting.test_weighted_errors import refitted_error


def trial(rng, n):
    """The dose of 0, 1 or 2 adds that many times 1 + x, and x ~ N(0, 1) over all the arms."""
    x = rng.normal(size=n)
    dose = (np.outer(x, [-0.3, 0, 0.3]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    frame = pd.DataFrame({"arm": np.array(["none", "low", "high"])[dose], "x": x})
    frame["g"] = rng.choice(["a", "b"], n)
    return frame.assign(y=x + dose * (1 + x) + rng.normal(size=n), base=rng.uniform(1, 2, n))


@pytest.fixture
def frame():
    return trial(np.random.default_rng(0), 200)


def test_the_att_is_that_of_each_pair_of_arms(frame):
    result = me.balance(frame, "arm", ["x", "g"], treated="low", tolerance=0.05)
    assert list(result.reports) == ["high", "none"]
    for other in result.reports:
        rows = frame[frame.arm.isin(["low", other])]
        pair = me.balance(rows, "arm", ["x", "g"], treated="low", tolerance=0.05)
        assert_allclose(result.weights[rows.index], pair.weights)
        found = result.effect(frame.y.where(frame.index.isin(rows.index)), contrast=("low", other))
        assert vars(found) == pytest.approx(vars(pair.effect("y")))
        assert pair.effect("y", contrast=(other, "low")).estimate == pytest.approx(-found.estimate)


def test_for_the_ate_no_two_arms_differ_by_more_than_the_tolerance(frame):
    result = me.balance(frame, "arm", ["x"], estimand="ATE", tolerance=0.1)
    means = (result.weights * frame.x).groupby(frame.arm).sum()
    deviation = np.sqrt(frame.groupby("arm").x.var(ddof=0).mean())
    assert np.ptp(means) / deviation == pytest.approx(0.1)
    assert result.table.smd_after["x"] == pytest.approx(0.1)


@pytest.mark.parametrize("options", [{"estimand": "ATE"}, {"treated": "low"}])
def test_the_error_of_a_contrast_is_that_of_refitting(options):
    def statistic(rows):
        result = me.balance(rows, "arm", ["x"], base_weights="base", **options)
        return result.effect("y", contrast=("high", "none"))

    frame = trial(np.random.default_rng(1), 36)
    copied = statistic(pd.concat([frame] * 400, ignore_index=True))
    assert 20 * copied.se == pytest.approx(refitted_error(statistic, frame), rel=3e-3)


def test_an_arm_that_cannot_be_matched_is_named(frame):
    frame.loc[frame.arm == "high", "x"] += 20
    with pytest.raises(me.InfeasibleError, match=r"arm 'high' cannot .* of arm 'low'"):
        me.balance(frame, "arm", ["x"], treated="low")


@pytest.mark.parametrize(
    ("options", "contrast", "message"),
    [
        ({}, None, "has 3 values.*estimand='ATE'"),
        ({"estimand": "ATC", "treated": "low"}, None, "has 3 values"),
        ({"treated": "Low"}, None, "another spelling"),
        ({"treatment": "y"}, None, "at most 100 values, but has 200"),
        ({"estimand": "ATE"}, None, "There are 3 arms"),
        ({"estimand": "ATE"}, ("low", "mid"), "'mid' is not a value"),
        ({"estimand": "ATE"}, ("low", "low"), "'low' twice"),
        ({"estimand": "ATE"}, "low", "must be a pair"),
    ],
)
def test_bad_input_is_named(frame, options, contrast, message):
    options = {"treatment": "arm", "covariates": ["x"]} | options
    with pytest.raises((ValueError, TypeError), match=message):
        me.balance(frame, **options).effect("y", contrast=contrast)
