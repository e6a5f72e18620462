"""Bounded, noisy, conditional, marginal, boundary and infeasible targets."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import maxent as me
from tests.factored import all_points
from tests.problems import DIE, SOLVERS, identity, rngs, solve_matrix, tilted

PEOPLE = pd.DataFrame({"sex": list("ffmmfm"), "age": ["old", "young"] * 3})


@pytest.mark.parametrize("solver", SOLVERS)
@given(rng=rngs)
def test_every_kind_of_target_matches_the_primal(solver, rng):
    z, event = rng.standard_normal((40, 6)), np.arange(40) % 3 == 0
    truth = tilted(rng, z)
    means, conditional = truth @ z, truth[event] @ z[event] / truth[event].sum()
    moments = [
        me.Moment(z[:, 0], lower=means[0]),
        me.Moment(z[:, 1] * 1e6, upper=means[1] * 1e6),
        me.Moment(z[:, 2] + 1000, means[2] + 1000, within=0.1),
        me.Moment(z[:, 3] * 1e-3, means[3] * 1e-3, sigma=0.5e-3),
        me.Moment(z[:, 4], conditional[4], given=event),
        me.Moment(z[:, 5], conditional[5], within=0.1, given=event),
    ]
    fitted = me.solve(me.Finite(range(40)), moments, solver=solver)
    p = cp.Variable(40)
    constraints = [
        cp.sum(p) == 1,
        p @ z[:, 0] >= means[0],
        p @ z[:, 1] <= means[1],
        cp.abs(p @ z[:, 2] - means[2]) <= 0.1,
        p @ (event * (z[:, 4] - conditional[4])) == 0,
        cp.abs(p @ (event * (z[:, 5] - conditional[5]))) <= 0.1 * (p @ event),
    ]
    cp.Problem(
        cp.Maximize(cp.sum(cp.entr(p)) - 2 * (p @ z[:, 3] - means[3]) ** 2), constraints
    ).solve(cp.CLARABEL)
    assert_allclose(fitted.probabilities, p.value, atol=1e-4)
    table = fitted.report.table
    for side in "lower", "upper":
        active = table[table["active"] == side]
        assert_allclose(active["achieved"], active[side], rtol=1e-7, atol=1e-8)
    assert not table["beta"].iloc[[0, 1, 2, 5]][table["active"] == ""].any()
    assert table["achieved"].iloc[4] == pytest.approx(conditional[4], abs=1e-8)
    assert solver == "newton" or fitted.report.handover_residual < 1e-4


def test_the_beta_of_a_conditional_bound():
    fitted = me.solve(DIE, [me.Moment(identity, lower=5.5, upper=5.8, given=lambda x: x > 3)])
    x = np.arange(1, 7)
    assert_allclose(fitted.logpmf(x), fitted.beta0 + fitted.beta * (x > 3) * (x - 5.5))
    assert_allclose(fitted.log_ratio(x), fitted.logpmf(x))


@pytest.mark.parametrize("chance", [1e-6, 1e-12, 1e-30])
def test_a_mean_given_a_rare_event_is_still_exact(chance):
    prior = np.repeat([1, chance], 3)
    fitted = me.solve(DIE, [me.Moment(identity, 5.5, given=lambda x: x > 3)], prior=prior)
    assert fitted.expect(identity, given=lambda x: x > 3) == pytest.approx(5.5, abs=1e-8)


def test_a_mean_given_an_event_too_rare_to_see_is_not_returned_unmet():
    with pytest.raises(me.ConvergenceError):
        me.solve(
            DIE, [me.Moment(identity, 5.5, given=lambda x: x > 3)], prior=np.repeat([1, 1e-200], 3)
        )


def test_noisy_targets_may_conflict():
    fitted = me.solve(DIE, [me.Moment(identity, 9, sigma=2), me.Moment(identity, 0, sigma=1)])
    assert_allclose(fitted.beta * [4, 1], np.array([9, 0]) - fitted.mean())


def test_a_target_out_of_range():
    with pytest.raises(me.InfeasibleError, match=r"mean = 7 .* range is 1 to 6") as caught:
        me.solve(DIE, [me.Moment(identity, 7, name="mean")])
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.constraints == ["mean"]
    assert_allclose(error.closest, [6])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("ask", [{"target": 6}, {"lower": 6}, {"target": 7, "within": 1}])
def test_a_target_at_the_end_of_its_range(solver, ask):
    fitted = me.solve(DIE, [me.Moment(identity, name="mean", **ask)], solver=solver)
    assert_array_equal(fitted.probabilities, [0, 0, 0, 0, 0, 1])
    assert (fitted.report.status, fitted.report.boundary) == ("boundary", ["mean"])
    assert_array_equal(fitted.report.direction, [1])
    assert fitted.beta0 + 6 * fitted.beta[0] == pytest.approx(0)
    assert fitted.entropy() == 0


def test_targets_that_conflict_only_together():
    moments = [
        me.Moment(lambda x: x % 2, lower=0.1, name="odd"),
        me.Moment(identity, 3.5, name="mean"),
        me.Moment(np.square, 11, name="square"),
    ]
    with pytest.raises(me.InfeasibleError, match=r"mean = 3.5, square = 11.*closest") as caught:
        me.solve(DIE, moments)
    assert caught.value.constraints == ["mean", "square"]
    _, mean, square = caught.value.closest
    assert square == pytest.approx(7 * mean - 12)


def test_a_conditional_mean_that_only_an_empty_event_meets():
    def high(x):
        return x > 3

    with pytest.raises(me.InfeasibleError, match="range is 4 to 6") as caught:
        me.solve(DIE, [me.Moment(identity, 2, given=high, name="tail")])
    assert_allclose(caught.value.closest, [4])
    with pytest.raises(me.InfeasibleError, match="probability 0") as caught:
        me.solve(
            DIE,
            [
                me.Moment(lambda x: x == 1, 0.3),
                me.Moment(high, 0, name="none"),
                me.Moment(identity, 5, given=high, name="tail"),
            ],
        )
    assert caught.value.constraints == ["none", "tail"]
    with pytest.raises(me.InfeasibleError, match="never occurs"):
        me.solve(DIE, [me.Moment(identity, 7, given=lambda x: x > 6)])


@pytest.mark.parametrize("target", [1e6, 1e20, 1e300, -1e300])
def test_a_wild_target_is_only_infeasible(target):
    with pytest.raises(me.InfeasibleError, match="range is 1 to 6") as caught:
        me.solve(DIE, [me.Moment(identity, target)])
    assert_allclose(caught.value.closest, [6 if target > 0 else 1])


def test_thousands_of_bounds():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((2000, 600))
    fitted = solve_matrix(features, 0, within=0.04)
    achieved = fitted.probabilities @ features
    assert np.abs(achieved).max() < 0.04 + 1e-8
    assert 0 < np.count_nonzero(fitted.beta) < 100
    assert_allclose(
        achieved[fitted.beta != 0], -0.04 * np.sign(fitted.beta[fitted.beta != 0]), atol=1e-8
    )


@pytest.mark.parametrize(
    "table",
    [
        {"m": 30, "f": 70},
        {"f": 70.0, "m": 30.0, "other": 0},
        pd.Series({"m": 30, "f": 70}),
        pd.DataFrame({"n": [30, 70], "sex": ["m", "f"]}),
        pl.DataFrame({"sex": ["m", "f"], "n": [30, 70]}),
    ],
)
def test_margins_are_matched_by_label(table):
    fitted = me.solve(
        me.Finite(PEOPLE), [me.Marginal("sex", table), me.Marginal("age", {"young": 60, "old": 40})]
    )
    assert_allclose(fitted.marginal("sex"), [0.7, 0.3])
    assert_allclose(fitted.marginal("age"), [0.4, 0.6])
    assert "age=old" in fitted.report.redundant


def test_crossed_margins():
    wide = pd.DataFrame(
        {"young": [1, 2], "old": [3, 4]}, pd.Index(["m", "f"], name="sex")
    ).rename_axis(columns="age")
    for table in wide, wide.T, wide.stack(future_stack=True).to_dict():
        fitted = me.solve(me.Finite(PEOPLE), [me.Marginal(["sex", "age"], table)])
        assert_allclose(fitted.marginal(["sex", "age"]), [0.4, 0.2, 0.3, 0.1])


def test_a_target_of_zero_gives_exact_zeros():
    fitted = me.solve(me.Finite(PEOPLE), [me.Marginal("sex", {"m": 0, "f": 1})])
    assert_allclose(fitted.probabilities, [1 / 3, 1 / 3, 0, 0, 1 / 3, 0], atol=0)


def test_thousands_of_levels_some_of_them_empty():
    rng = np.random.default_rng(0)
    rows = np.column_stack([np.arange(60_000) % 5000, rng.integers(10, size=60_000)])
    p = rng.random(60_000) * (rows[:, 0] >= 3)
    margins = [me.Marginal(j, dict(enumerate(np.bincount(rows[:, j], p)))) for j in (0, 1)]
    fitted = me.solve(me.Finite(rows), margins)
    assert_array_equal(fitted.probabilities > 0, p > 0)
    assert_allclose(fitted.marginal(0), np.bincount(rows[:, 0], p) / p.sum(), rtol=1e-5)


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        ({"m": 1, "f": 1, "x": 1}, me.InfeasibleError, "'x', which never occurs"),
        ({"m": 1}, ValueError, "no target for 'f'"),
        ({"m": 1, "F ": 1}, ValueError, "'f' another spelling of 'F '"),
        ({"m": -1, "f": 2}, ValueError, "gives -1 to 'm'"),
        ([0.5, 0.5], TypeError, "matched by label"),
    ],
)
def test_bad_margins(table, error, message):
    with pytest.raises(error, match=message):
        me.solve(me.Finite(PEOPLE), [me.Marginal("sex", table)])


def test_totals_that_differ():
    def solve(old):
        margins = [
            me.Marginal("sex", {"m": 50, "f": 50}),
            me.Marginal("age", {"old": old, "young": 50}),
        ]
        return me.solve(me.Finite(PEOPLE), margins)

    assert "100 for sex, 101 for age" in str(solve(51).report)
    assert solve(49.9).marginal("age")["old"] == pytest.approx(49.9 / 99.9)
    with pytest.raises(ValueError, match="100 for sex, 120 for age"):
        solve(70)


@pytest.mark.parametrize("is_product", [False, True])
@pytest.mark.parametrize("target", [7, -100])
@pytest.mark.parametrize("sigma", [1e-3, 1e-6, 1e-9, 1e-15])
def test_a_target_very_many_sigmas_out_of_range_spares_the_rest(sigma, target, is_product):
    values, end = {"a": range(1, 7), "b": (0, 1), "c": (0, 1)}, np.clip(target, 1, 6)
    points, factors = all_points(values), {"b": {0: 1, 1: 4}}
    support = me.Product(values) if is_product else me.Finite(points)
    far, prior = me.Moment("a", target, sigma=sigma), factors if is_product else 1 + 3 * points.b
    for moments, c in ([far], 0.5), ([far, me.Moment("c", 0.3)], 0.3):
        fitted = me.solve(support, moments, prior=prior)
        assert_allclose(fitted.mean(), [end, 0.8, c], atol=1e-6)
        assert fitted.beta[0] == pytest.approx((target - end) / sigma**2)
        assert fitted.report.target[0] == target
        likeliest = {"a": end, "b": 1, "c": 0}
        assert fitted.log_ratio(likeliest) == pytest.approx(np.log(12 * (1 - c)), abs=1e-6)


def test_a_prior_is_not_lost_in_the_rounding_of_conflicting_noisy_targets():
    corners = np.array([[0, 0], [1, 0], [0, 1], [0.5, 0.5]])
    with pytest.raises(me.ConvergenceError, match="raise the sigma"):
        solve_matrix(corners, 1, [1, 1, 1, 5], sigma=1e-9)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("far", [1e9, 1e16, 1e30, 1e300])
def test_a_huge_bound_is_no_bound(far, solver):
    def mean(**bounds):
        moment = me.Moment(identity, **bounds)
        return me.solve(DIE, moment, solver=solver, max_iter=10**12).mean()

    assert mean(lower=4.5, upper=far) == pytest.approx(4.5)
    assert mean(lower=-far, upper=1) == 1
    assert mean(lower=-far, upper=far) == pytest.approx(3.5)
    with pytest.raises(me.InfeasibleError, match="range is 1 to 6"):
        mean(lower=7, upper=far)


@pytest.mark.parametrize("last_bits", [1, 4, 30, -100])
def test_a_constant_meets_a_target_that_is_off_by_rounding(last_bits):
    X = np.column_stack([np.random.default_rng(0).normal(size=200), np.full(200, 3.0)])
    moment = me.Moment(X, [0.2, 3 + last_bits * 2.0**-51], name=["x", "constant"])
    fitted = me.solve(me.Finite(range(200)), [moment])
    assert fitted.report.redundant == ["constant"]
    assert fitted.probabilities @ X[:, 0] == pytest.approx(0.2)
