"""Means, covariances, quantiles and divergences are alike on every support."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import special, stats

import maxent as me

LEVELS = {"a": [0, 1], "b": [5, -1, 2], "c": [0.5, 1.5], "d": [7]}
CELLS = pd.DataFrame(product(*LEVELS.values()), columns=list(LEVELS))
LINE = me.Interval(-np.inf, np.inf)


def both(ab, bc):
    """One distribution, on a product and on its listed cells."""
    pairs = {"ab": ab, "bc": bc}
    by_name = [me.Moment(np.multiply, t, over=list(pair)) for pair, t in pairs.items()]
    by_row = [me.Moment(CELLS[list(pair)].prod(axis=1), t) for pair, t in pairs.items()]
    return me.solve(me.Product(LEVELS), by_name), me.solve(me.Finite(CELLS), by_row)


def normal(mean, variance, support=LINE):
    return me.solve(support, me.Moment(lambda x: np.c_[x, (x - mean) ** 2], [mean, variance]))


@pytest.mark.parametrize("kind", [0, 1], ids=["product", "frame"])
def test_named_columns(kind):
    fits = both(1.9, 3.5)
    fitted, p = fits[kind], fits[1].probabilities
    cov = pd.DataFrame(np.cov(CELLS.T, aweights=p, ddof=0), CELLS.columns, CELLS.columns)
    assert_series_equal(fitted.mean(), p @ CELLS)
    assert_series_equal(fitted.expect(["c", "a"]), p @ CELLS[["c", "a"]])
    assert_frame_equal(fitted.cov(), cov)
    assert_frame_equal(fitted.cov(["c", "a"]), cov.loc[["c", "a"], ["c", "a"]])
    assert_allclose([fitted.var().b, fitted.std("b") ** 2, fitted.cov("b")], cov.b.b)
    q = [0.1, 0.3, 0.9]
    quantiles = np.quantile(CELLS, q, axis=0, weights=p, method="inverted_cdf")
    assert_frame_equal(fitted.quantile(q), pd.DataFrame(quantiles, q, CELLS.columns))
    assert fitted.quantile(0.3)["b"] == fitted.quantile("b", 0.3) == quantiles[1, 1]


def test_bare_numbers():
    die = me.solve(me.Finite(range(1, 7)))
    assert_allclose([die.cov(), die.var()], 35 / 12)
    assert die.quantile([0.5, 0.51]).tolist() == [3, 4]
    assert die.mean(np.square) == pytest.approx(91 / 6)
    with pytest.raises(TypeError, match="quantile needs q"):
        die.quantile(np.square)


def test_a_line():
    fitted = normal(1, 4)
    assert_allclose([fitted.std(), fitted.cov(), fitted.quantile(0.5)], [2, 4, 1])
    q = [0.3, 0.99]
    assert_allclose(fitted.quantile(lambda x: (x - 1) ** 2, q), 4 * stats.chi2.ppf(q, 1), 1e-6)
    named = fitted.cov(lambda x: pd.DataFrame({"x": x, "square": x**2}))
    assert_allclose(named.loc["x", ["x", "square"]], [4, 8])


def test_integers():
    fitted = me.solve(me.Integers(0, np.inf), me.Moment(lambda k: k, 3))
    assert fitted.quantile(0.9) == stats.geom.ppf(0.9, 1 / 4) - 1
    assert fitted.quantile(np.square, 0.9) == fitted.quantile(0.9) ** 2


def test_a_box():
    fitted = me.solve(me.Box([(0, np.inf)] * 2), me.Moment(lambda x: x, [1, 3]))
    assert_allclose(fitted.quantile(0.5), np.log(2) * np.array([1, 3]), 1e-6)


def test_the_divergence_of_discrete_fits():
    first, second = both(1.9, 3.5), both(0.2, 1)
    expected = special.rel_entr(first[1].probabilities, second[1].probabilities).sum()
    shuffled = me.solve(me.Finite(CELLS.iloc[::-1, ::-1]), prior=second[1])
    for p, q in product(first, [*second, shuffled]):
        assert me.kl_divergence(p, q) == pytest.approx(expected)
    for p, q in product(first, second):
        assert me.kl_divergence(p, q.condition({"b": 2})) == np.inf
        assert me.kl_divergence(p.condition({"b": 2}), q) < np.inf
    for narrow in me.Product(LEVELS | {"b": [2, 5]}), me.Finite(CELLS[CELLS.b > 0]):
        assert me.kl_divergence(first[0], me.solve(narrow)) == np.inf


def test_the_divergence_of_densities():
    assert me.kl_divergence(normal(1, 4), normal(0, 1)) == pytest.approx(2 - np.log(2))
    flat = me.solve(me.Interval(0, 1))
    assert me.kl_divergence(flat, normal(0, 1)) == pytest.approx(np.log(2 * np.pi) / 2 + 1 / 6)
    assert me.kl_divergence(normal(0, 1), flat) == np.inf
    die = me.solve(me.Finite(range(6)))
    assert me.kl_divergence(die, me.solve(me.Integers(0, 11)), base=2) == pytest.approx(1)
    with pytest.raises(TypeError, match="has a density"):
        me.kl_divergence(die, flat)
    with pytest.raises(TypeError, match="two results of solve, or two tables"):
        me.kl_divergence(die, np.ones(6))


def unit_normal(mean):
    return me.solve(LINE, [], prior=stats.norm(mean))


def test_a_prior_that_underflows_does_not_make_a_divergence_infinite():
    narrow = me.solve(LINE, [], prior=lambda x: np.exp(-2 * x**2))
    assert_allclose(me.kl_divergence(unit_normal(0), narrow), 1.5 - np.log(2), rtol=1e-7)
    with pytest.raises(me.ConvergenceError, match="log_prior="):
        me.kl_divergence(unit_normal(20), narrow)


@pytest.mark.parametrize("prior", [stats.lognorm(1), lambda x: np.exp(-(x**2)) * (x > 0)])
def test_a_prior_that_ends_makes_a_divergence_infinite(prior):
    assert me.kl_divergence(unit_normal(1), me.solve(LINE, [], prior=prior)) == np.inf


def test_faint_mass_off_the_other_support_makes_a_divergence_infinite():
    exponential = me.solve(me.Interval(0, np.inf), [], prior=stats.expon())
    assert me.kl_divergence(unit_normal(50), exponential) == np.inf
    geometric = me.solve(me.Integers(0, 500), me.Moment(lambda x: x, 1))
    assert me.kl_divergence(geometric, me.solve(me.Finite(range(200)), [])) == np.inf
    whole = me.solve(me.Finite(range(501)), [])
    assert_allclose(me.kl_divergence(geometric, whole), np.log(501 / 4))


def test_a_box_of_one_side_is_compared_with_an_interval():
    inner = me.solve(me.Box([(0, 1)]), [])
    outer = me.solve(me.Interval(0, 2), [])
    assert_allclose(me.kl_divergence(inner, outer), np.log(2))
    assert me.kl_divergence(outer, inner) == np.inf


@pytest.mark.parametrize("support", [me.Finite(range(101)), me.Integers(0, 100)])
def test_the_extreme_quantiles_reach_the_faintest_points(support):
    binomial = me.solve(support, [], prior=stats.binom(100, 0.5))
    assert binomial.quantile(np.square, [0, 1]).tolist() == [0, 10_000]


def test_a_mean_given_an_event_whose_probability_underflows():
    fitted = me.solve(me.Finite([0, 1, 2]), [], log_prior=[0, -2000, -2001])
    assert_allclose(fitted.expect(lambda x: x, given=lambda x: x > 0), 1 + special.expit(-1))


def test_columns_of_text_are_left_out_of_the_summaries():
    frame = pd.DataFrame({"name": list("xyz"), "size": [0, 1, 5]})
    assert_series_equal(me.solve(me.Finite(frame), []).mean(), pd.Series({"size": 2.0}))
    with pytest.raises(TypeError, match="labels, not numbers"):
        me.solve(me.Finite(list("xyz")), []).mean()


@pytest.mark.parametrize("kind", [0, 1], ids=["product", "frame"])
def test_correlations_are_named_and_a_constant_has_none(kind):
    fits = both(1.9, 3.5)
    cov = np.cov(CELLS[list("abc")].T, aweights=fits[1].probabilities)
    expected = pd.DataFrame(cov / np.sqrt(np.outer(*[cov.diagonal()] * 2)), *[list("abc")] * 2)
    expected = expected.reindex(index=CELLS.columns, columns=CELLS.columns)
    assert_frame_equal(fits[kind].corr(), expected, atol=1e-7)


def test_the_correlation_of_functions_under_a_density():
    uniform = me.solve(me.Interval(0, 1))
    assert uniform.corr(lambda x: np.c_[x, x**2])[0, 1] == pytest.approx(15**0.5 / 4)
