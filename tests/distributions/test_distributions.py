import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, special, stats

import maxent as me
from tests.problems import DIE, SOLVERS, assert_solved_by, identity, rngs, solve_matrix, tilted

LOADED = [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749]


@pytest.fixture
def die():
    return me.solve(DIE, [me.Moment(identity, 4.5, name="mean")])


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_loaded_die(solver):
    die = me.solve(DIE, [me.Moment(identity, 4.5)], solver=solver)
    assert_allclose(die.probabilities, LOADED, atol=5e-6)
    assert_allclose(die.probabilities, np.exp(die.beta0 + die.beta * np.arange(1, 7)))
    assert die.report.duality_gap < 1e-9
    assert_solved_by(die.report, solver)


@pytest.mark.parametrize("solver", SOLVERS)
@given(rng=rngs, container=st.sampled_from([np.asarray, sparse.csr_array]))
def test_each_solver_recovers_an_exponential_family(solver, rng, container):
    features = rng.standard_normal((40, 3)) * 10.0 ** rng.integers(-6, 7, 3)
    prior = rng.random(40) + 0.01
    p = tilted(rng, features, prior)
    fitted = solve_matrix(container(features), p @ features, prior, solver)
    assert_allclose(fitted.probabilities, p, rtol=1e-7)
    assert_allclose(
        prior / prior.sum() * np.exp(fitted.beta0 + features @ fitted.beta), p, rtol=1e-7
    )
    if solver != "newton":
        assert fitted.report.iterations > 0
        assert fitted.report.handover_residual < 1e-5


@given(rngs)
def test_no_other_feasible_distribution_has_more_entropy(rng):
    features = rng.standard_normal((12, 3))
    rival = rng.dirichlet(np.ones(12))
    fitted = solve_matrix(features, rival @ features)
    change = linalg.null_space(np.vstack([features.T, np.ones(12)])) @ rng.standard_normal(8)
    nearby = fitted.probabilities + 0.1 * change / np.abs(change / fitted.probabilities).max()
    assert fitted.entropy() > max(me.entropy(rival), me.entropy(nearby))


def test_what_a_distribution_offers(die):
    p, x = die.probabilities, np.arange(1, 7)
    assert_array_equal(die.pmf([[6, 0], [2.5, 1]]) > 0, [[True, False], [False, True]])
    assert die.pmf(6) == pytest.approx(p[5])
    assert die.logpmf(7) == -np.inf
    assert die.entropy(base=2) == pytest.approx(stats.entropy(p, base=2))
    assert die.kl_divergence() == pytest.approx(np.log(6) - die.entropy())
    assert (die.mean(), die.var()) == pytest.approx((4.5, p @ (x - 4.5) ** 2))
    assert die.expect(identity, given=lambda x: x > 4) == pytest.approx(
        p[4:] @ [5, 6] / p[4:].sum()
    )
    assert_allclose(die.cdf([0, 2, 2.5, 6]), [0, p[:2].sum(), p[:2].sum(), 1])
    assert_array_equal(die.ppf([0, 0.1, 0.5, 1]), [1, 2, 5, 6])
    assert die.quantile(lambda x: -x, 0.3) == -6
    assert die.log_ratio(10) == pytest.approx(die.beta0 + 10 * die.beta[0])
    assert die.effective_size == pytest.approx(1 / (p @ p))
    draws = die.sample(100_000, rng=0)
    assert_allclose(np.bincount(draws)[1:] / 100_000, p, atol=0.005)
    assert_array_equal(draws, die.sample(100_000, rng=0))
    assert_array_equal(pickle.loads(pickle.dumps(die)).pmf(x), die.pmf(x))


def test_a_distribution_is_immutable(die):
    for array in die.beta, die.probabilities:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    with pytest.raises(AttributeError):
        die.report = None


def test_the_report(die):
    assert die.report.table.loc["mean"].to_dict() == pytest.approx(
        {"target": 4.5, "achieved": 4.5, "beta": 0.371048938}
    )
    assert "mean" in str(die.report)
    page = me.solve(DIE, [me.Moment(identity, 6, name="<b>")]).report._repr_html_()
    assert "<b>" not in page
    assert page.count("&lt;b&gt;") == 2


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_later_of_redundant_constraints_gets_no_weight(solver):
    moments = [me.Moment(identity, 4.5, name="a"), me.Moment(lambda x: 2 * x + 1, 10, name="b")]
    fitted = me.solve(DIE, moments, solver=solver)
    assert fitted.report.redundant == ["b"]
    assert_allclose(fitted.beta, [0.371048938, 0])


def test_raw_units_give_the_same_answer_as_standardised_ones():
    years = np.arange(1990.0, 2026)
    z = (years - 2008) / 10
    p = special.softmax(0.5 * z - z**2)
    for x in years, years * 31_557_600, z * 1e200, z * 1e-200:
        features = np.column_stack([x, x**2 if 1e-9 < x[0] < 1e12 else z**2])
        assert_allclose(solve_matrix(features, p @ features).probabilities, p, rtol=1e-7)


def test_integer_powers_do_not_overflow():
    points = np.arange(1, 1001)
    for support, r in (points, lambda x: x**7), (pd.DataFrame({"a": points}), lambda f: f.a**7):
        fitted = me.solve(me.Finite(support), [me.Moment(r, 2e20)])
        assert fitted.probabilities @ points.astype(float) ** 7 == pytest.approx(2e20)


def test_the_smallest_problems():
    assert_allclose(me.solve(DIE).probabilities, 1 / 6)
    assert me.solve(DIE).beta.shape == (0,)
    assert me.solve(DIE, solver="cvxpy").beta0 == pytest.approx(-np.log(6))
    assert me.solve(me.Finite([3]), [me.Moment(identity, 3)]).pmf(3) == 1


def test_a_prior_that_meets_the_targets_is_returned():
    prior = np.array([1, 2, 3, 0, 2, 1]) / 9
    fitted = me.solve(DIE, [me.Moment(identity, prior @ np.arange(1, 7))], prior=prior)
    assert fitted.beta[0] == 0
    assert_allclose(fitted.probabilities, prior, rtol=1e-15)


def test_ways_to_give_a_prior():
    law = stats.poisson(2)
    masses = law.pmf(np.arange(1, 7))
    by_label = dict(zip(range(6, 0, -1), masses[::-1], strict=True))
    for prior in law, law.pmf, masses * 7, by_label, pd.Series(by_label):
        assert_allclose(me.solve(DIE, prior=prior).probabilities, masses / masses.sum())


def test_a_scipy_prior_keeps_its_far_tail():
    fitted = me.solve(me.Finite(range(100)), [me.Moment(identity, 60)], prior=stats.norm())
    assert fitted.beta[0] == pytest.approx(60)


def test_labels_of_any_kind():
    support = me.Finite(["a", 1, ("b", 2), "a"])
    fitted = me.solve(support, [me.Moment(lambda p: p == "a", 0.6, vectorized=False)])
    assert_allclose(
        [fitted.pmf("a"), fitted.pmf(1), fitted.pmf(("b", 2)), fitted.pmf("1")], [0.6, 0.2, 0.2, 0]
    )
    assert fitted.entropy() == pytest.approx(me.entropy([0.3, 0.2, 0.2, 0.3]))


def test_rows_of_an_array():
    support = me.Finite([(0, 0), (0, 1), (1, 0), (1, 1)])
    fitted = me.solve(support, [me.Moment(identity, [0.2, 0.7])])
    assert fitted.pmf((1, 1)) == pytest.approx(0.14)
    assert_allclose(fitted.marginal(1), [0.3, 0.7])
    assert_allclose(fitted.condition({0: 1}).probabilities, [0, 0, 0.3, 0.7])
    assert_allclose(fitted.var(), [0.16, 0.21])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_rows_of_a_frame(make):
    frame = make({"g": ["a", "a", "b", "b"], "x": [0, 1, 0, 1], "q": [1, 1, 1, 1]})
    fitted = me.solve(
        me.Finite(frame), [me.Moment("x", 0.7), me.Moment(lambda f: f["g"] == "a", 0.2)], prior="q"
    )
    assert list(fitted.report.table.index) == ["x", "r1"]
    assert_allclose(fitted.pmf(frame), [0.06, 0.14, 0.24, 0.56])
    assert fitted.pmf({"g": "b", "x": 1, "q": 1}) == pytest.approx(0.56)
    assert fitted.marginal(["g", "x"])["b", 0] == pytest.approx(0.24)
    assert isinstance(fitted.sample(5, rng=0), make)


def test_labelled_targets_are_matched_by_label():
    frame = pd.DataFrame({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1]})
    for target in {"b": 0.7, "a": 0.2}, pd.Series({"b": 0.7, "a": 0.2}):
        fitted = me.solve(me.Finite(frame), [me.Moment(["a", "b"], target)])
        assert_allclose(fitted.mean(), [0.2, 0.7])


def test_targets_from_samples():
    assert_allclose(me.Moment.from_samples(identity, [4, 5, 6], [2, 1, 1]).target, 4.75)
    assert_allclose(me.Moment.from_samples(identity, [1, 5, 6], given=lambda x: x > 3).target, 5.5)
    constant = me.Moment.from_samples(lambda x: x / 10, np.full(100_001, 6))
    assert me.solve(DIE, [constant]).pmf(6) == 1


def test_a_warm_start_saves_steps_and_changes_nothing(die):
    cold, warm = (me.solve(DIE, [me.Moment(identity, 4.51)], start=start) for start in (None, die))
    assert warm.report.iterations < cold.report.iterations
    assert_allclose(warm.probabilities, cold.probabilities)
    extreme = me.solve(DIE, [me.Moment(identity, 6 - 1e-9)])
    assert me.solve(DIE, [me.Moment(identity, 1.5)], start=extreme).mean() == pytest.approx(1.5)


@pytest.mark.parametrize("arrange", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_many_points_sorted_and_with_a_rare_event(arrange):
    rng = np.random.default_rng(0)
    features = np.column_stack(
        [
            np.sort(rng.standard_normal((200_000, 6)), axis=0)[:, :1],
            rng.random((200_000, 6)),
            np.arange(200_000) == 77,
        ]
    )
    p = special.softmax(features @ [1, 0.5, -1, 0, 2, 1, -2, 6])
    assert_allclose(solve_matrix(arrange(features), p @ features).probabilities, p, rtol=1e-5)


def test_information_measures():
    table = np.array([[4, 2, 1, 1], [2, 4, 1, 1], [2, 2, 2, 2], [8, 0, 0, 0]]).T / 32
    assert me.entropy(table, base=2) == pytest.approx(27 / 8)
    assert me.conditional_entropy(table, base=2) == pytest.approx(11 / 8)
    assert me.mutual_information(table * 32, base=2) == pytest.approx(3 / 8)
    independent = np.outer([0.2, 0.8], [0.5, 0.3, 0.2])
    assert me.conditional_entropy(independent) == pytest.approx(me.entropy([0.2, 0.8]))
    assert me.kl_divergence([1, 1], [3, 1]) == pytest.approx(np.log(4 / 3) / 2)
    assert me.kl_divergence({"a": 1, "b": 3}, pd.Series({"b": 3, "a": 1})) == 0
    assert me.kl_divergence({"a": 1, "c": 1}, {"a": 1, "b": 1}) == np.inf
    with pytest.raises(ValueError, match="negative"):
        me.entropy([-0.1, 1.1])


def test_labels_and_points_cannot_be_mixed_up():
    points = np.arange(6.0)
    fitted = me.solve(me.Finite(points), [me.Moment(identity, 4)])
    points[:] = 0
    assert fitted.mean() == pytest.approx(4)
    frame = pd.DataFrame({"a": [0, 1, 0, 1], "b": [0, 0, 1, 1]})
    moment = me.Moment.from_samples(identity, frame[["b", "a"]], [1, 1, 5, 3])
    assert_allclose(me.solve(me.Finite(frame), [moment]).mean(), [0.4, 0.8])
    with pytest.raises(ValueError, match="points or their positions"):
        me.solve(me.Finite([1, 0]), prior=pd.Series([0.9, 0.1]))
