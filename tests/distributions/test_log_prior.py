"""A prior given as logarithms, which may lie far below what a double can hold."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import maxent as me


def identity(x):
    return x


def test_on_points():
    x = np.linspace(-100, 100, 401)
    wanted = special.softmax(70 * x - x**2 / 2)
    for log_prior in 9000 - x**2 / 2, lambda x: -(x**2) / 2:
        fitted = me.solve(me.Finite(x), me.Moment(x, wanted @ x), log_prior=log_prior)
        assert_allclose(fitted.probabilities, wanted, atol=1e-7)


def test_minus_infinity_rules_a_point_out():
    fitted = me.solve(me.Finite(list("abc")), log_prior={"c": 0, "a": -np.inf, "b": np.log(3)})
    assert fitted.probabilities.tolist() == [0, pytest.approx(0.75), pytest.approx(0.25)]


def test_on_a_line_and_on_integers():
    line = me.Interval(-np.inf, np.inf)
    normal = me.solve(line, me.Moment(identity, 70), log_prior=lambda x: -(x**2) / 2)
    assert normal.pdf(71) == pytest.approx(stats.norm.pdf(1))
    counts = me.Integers(0, np.inf)
    fitted = me.solve(counts, me.Moment(identity, 800), log_prior=lambda k: -special.gammaln(k + 1))
    assert fitted.pmf(790) == pytest.approx(stats.poisson.pmf(790, 800))


def test_on_a_box():
    plane = me.Box([(-np.inf, np.inf)] * 2)
    mean = me.Moment(identity, [50, -45])
    fitted = me.solve(plane, mean, log_prior=lambda x: -(x**2).sum(axis=1) / 2)
    assert fitted.pdf([50, -45]) == pytest.approx(1 / (2 * np.pi))


def test_on_a_product():
    support = me.Product({"a": [0, 1], "b": [0, 1]})
    terms = {"a": {1: -3000, 0: -3001}, ("a", "b"): lambda a, b: 2000 + np.log(3) * a * b}
    assert me.solve(support, log_prior=terms).expect("a") == pytest.approx(2 / (2 + np.exp(-1)))


@pytest.mark.parametrize(
    ("support", "options", "message"),
    [
        (me.Finite([1, 2]), {"prior": [1, 1], "log_prior": [0, 0]}, "not both"),
        (me.Finite([1, 2]), {"log_prior": [0, np.nan]}, "logarithm nan at point 2"),
        (me.Finite([1, 2]), {"log_prior": [0, np.inf]}, "logarithm inf at point 2"),
        (me.Finite([1, 2]), {"log_prior": [-np.inf, -np.inf]}, "zero at every point"),
        (me.Interval(0, 1), {"log_prior": stats.norm()}, "Give a distribution as prior="),
        (me.Interval(0, 1), {"log_prior": np.zeros(3)}, "must be a function"),
        (me.Product({"a": [0, 1]}), {"log_prior": [0, 1]}, "dict of factors"),
        (me.Product({"a": [0, 1]}), {"log_prior": {"a": {0: -1}}}, "no target for 1"),
    ],
)
def test_bad_input(support, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        me.solve(support, **options)
