"""`log_ratio` gives mass only where the fit does, and stays as it was fitted."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from numpy import inf
from numpy.testing import assert_allclose

import maxent as me
from tests.distributions.test_faint import grid
from tests.problems import DIE, identity, rngs

KINDS = pytest.mark.parametrize("kind", [me.Finite, me.Product])


def moment(kind, r, **options):
    """A moment of a function of the variables a and b."""
    if kind is me.Product:
        return me.Moment(r, over=["a", "b"], **options)
    return me.Moment(lambda frame: r(frame.a, frame.b), **options)


def test_new_points_on_and_off_the_face():
    fitted = me.solve(DIE, [me.Moment(identity, 2), me.Moment(lambda x: np.maximum(x - 3, 0), 0)])
    assert_allclose(fitted.log_ratio([-50, 2.5, 3, 3.001, 6]), [-np.log(3)] * 3 + [-inf] * 2, 1e-6)
    top = me.solve(DIE, me.Moment(identity, lower=6))
    assert_allclose(top.log_ratio([5, 6, 7]), [-inf, 0, -inf], atol=1e-12)


@KINDS
@given(rng=rngs)
def test_a_random_face_in_raw_units(kind, rng):
    support, cells = grid(kind, a=4, b=5)
    table = rng.integers(3, size=(4, 5, 3)) * 10.0 ** rng.integers(-6, 7, 3)
    table += table.max(axis=(0, 1)) * rng.choice([0, 1024], 3)
    target = table[cells.a, cells.b][rng.choice(20, 2)].mean(axis=0)
    features = moment(kind, lambda a, b: table[np.int_(a), np.int_(b)], target=target)
    fitted = me.solve(support, features)
    assert_allclose(fitted.log_ratio(cells), fitted.logpmf(cells), atol=1e-7)


@KINDS
def test_a_condition_rules_points_out(kind):
    support, cells = grid(kind, a=3, b=2)
    given_b = me.solve(support, me.Moment("a", 0.5)).condition({"b": 1})
    assert_allclose(given_b.log_ratio(cells), given_b.logpmf(cells))


def test_new_values_on_a_product():
    support, _ = grid(me.Product, a=3, b=2)
    fitted = me.solve(support, [me.Moment("a", 0.5), me.Moment("b", 0)])
    expected = [fitted.beta0 + 7.5 * fitted.beta[0], -inf]
    assert_allclose(fitted.log_ratio({"a": 7.5, "b": [0, 0.5]}), expected)


def test_a_fit_on_a_product_does_not_follow_its_closure():
    support, cells = grid(me.Product, a=3, b=2)
    centre = np.zeros(1)
    fitted = me.solve(support, me.Moment(lambda a: (a - centre) ** 2, 1, over="a"))
    centre += 1
    assert_allclose(fitted.log_ratio(cells), fitted.logpmf(cells))
    with pytest.raises(ValueError, match="no longer gives"):
        fitted.log_ratio({"a": 5, "b": 0})


def test_a_feature_of_all_the_cells_keeps_its_values():
    support, cells = grid(me.Product, a=3, b=2)
    fitted = me.solve(support, me.Moment(lambda a: a - a.mean(), 0.3, over="a"))
    assert_allclose(fitted.log_ratio(cells[:1]), fitted.logpmf(cells[:1]))
    with pytest.raises(ValueError, match="depends on the other points"):
        fitted.log_ratio({"a": 5, "b": 0})


@pytest.mark.parametrize(
    "variables",
    [
        {"a": range(10**30)},
        {"a": np.broadcast_to(0, 10**9)},
        dict.fromkeys("abcd", range(10**7)),
        {"a": itertools.repeat(0)},
    ],
)
def test_too_many_values_are_refused_before_they_are_read(variables):
    with pytest.raises(ValueError, match="limit"):
        me.Product(variables)
