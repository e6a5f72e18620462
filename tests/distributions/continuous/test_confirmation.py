"""What leaves no trace on a rule's nodes: small events, far modes, and tails past the floats."""

import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import maxent as me
from maxent import Moment
from maxent.distributions.continuous.tracing import is_elementary
from tests.problems import identity

REALS, POSITIVE = me.Interval(-inf, inf), me.Interval(0, inf)
PLANE = me.Box([(-inf, inf)] * 2)


def independent_law(rng, d):
    """A fit with independent coordinates, and SciPy's distribution of each."""
    scale = 10 ** rng.uniform(-2, 2, d)
    at = scale * rng.uniform(-5, 5, d)
    law, moments = [
        (stats.norm(at, scale), [Moment(identity, at), Moment(np.square, at**2 + scale**2)]),
        (stats.expon(at, scale), [Moment(identity, at + scale)]),
        (stats.uniform(at, scale), []),
    ][rng.integers(3)]
    bounds = np.column_stack(law.support())
    return me.solve(me.Box(bounds) if d > 1 else me.Interval(*bounds[0]), moments), law


@pytest.mark.parametrize(
    ("d", "seed"), [*((1, s) for s in range(20)), *((2, s) for s in range(5)), (3, 1)]
)
def test_a_random_event_has_the_probability_of_the_closed_form(d, seed):
    rng = np.random.default_rng([d, seed])
    fitted, law = independent_law(rng, d)
    probability = 10 ** rng.uniform(-5, -3)
    widths = probability ** rng.dirichlet(np.ones(d))
    below = rng.uniform(0, 1 - widths)
    low, high = law.ppf(below), law.ppf(below + widths)
    found = fitted.expect(lambda x: ((x > low) & (x < high)).reshape(len(x), d).all(axis=1))
    assert_allclose(found, probability, rtol=1e-7)


def test_a_small_event_is_found_beside_a_large_one_and_on_a_slope():
    fitted = me.solve(me.Interval(0, 1))
    assert_allclose(fitted.expect(lambda x: (x > 0.8) | (abs(x - 0.31) < 1e-5)), 0.20002, 1e-8)
    assert_allclose(fitted.expect(lambda x: x + (abs(x - 0.31) < 1e-5)), 0.50002, 1e-8)
    assert_allclose(fitted.expect(identity, given=lambda x: abs(x - 0.31) < 1e-5), 0.31, 1e-8)


def test_a_rectangle_under_a_correlated_normal():
    fitted = me.solve(PLANE, [Moment(np.square, 1), Moment(lambda x: x.prod(axis=1), 0.8)])
    assert_allclose(fitted.expect(lambda x: (x > 0).all(axis=1)), np.arccos(-0.8) / 2 / np.pi, 1e-7)


@pytest.mark.parametrize("centre", [[0.7, -0.4], [-0.6, -0.9]])
def test_a_small_disc_is_right_to_the_tol_that_it_is_given(centre):
    fitted = me.solve(PLANE, Moment(np.square, 1))
    found = fitted.expect(lambda x: np.hypot(*(x - centre).T) < 0.01, tol=1e-2)
    assert_allclose(found, stats.ncx2.cdf(1e-4, 2, np.dot(centre, centre)), rtol=1e-2)


def test_a_small_event_in_many_dimensions_is_not_called_impossible():
    fitted = me.solve(me.Box([(0, 1)] * 4), tol=1e-2)
    with pytest.raises(me.ConvergenceError):
        fitted.expect(lambda x: (abs(x - 0.3) < 0.03).all(axis=1))


def test_a_narrow_part_of_a_prior_keeps_its_mass():
    stepped = me.solve(me.Interval(0, 1), prior=lambda x: 1 + x + 1e4 * (abs(x - 0.3) < 1e-5))
    assert_allclose(stepped.sf(0.5), 0.875 / 1.7, rtol=1e-7)
    parts = [stats.Normal(), stats.Normal(mu=500, sigma=1e-3)]
    assert_allclose(me.solve(REALS, prior=stats.Mixture(parts, weights=[0.99, 0.01])).mean(), 5)


@pytest.mark.parametrize("seed", range(4))
def test_a_far_second_mode_of_a_prior_in_the_plane_is_found(seed):
    rng = np.random.default_rng(seed)
    scales = 10 ** rng.uniform(-2, 2, 2)
    angle = rng.uniform(0, 2 * np.pi)
    far = scales * rng.uniform(100, 1000) * [np.cos(angle), np.sin(angle)]
    width, weight = rng.uniform(0.5, 2), rng.uniform(0.01, 2)

    def prior(x):
        second = np.exp(-np.square((x - far) / scales / width).sum(axis=1) / 2) / width**2
        return np.exp(-np.square(x / scales).sum(axis=1) / 2) + weight * second

    ends = np.outer(scales, [-1500, 2000]) * [[inf, inf], [1, 1], [1, inf], [1, 1]][seed]
    assert_allclose(me.solve(me.Box(ends), prior=prior).mean(), far * weight / (1 + weight), 1e-6)


@pytest.mark.parametrize(
    ("support", "prior", "f", "expected"),
    [
        (REALS, stats.t(2), np.square, inf),
        (REALS, stats.t(5), lambda x: x[:, None] ** [2, 5, 6], [5 / 3, np.nan, inf]),
        (REALS, stats.levy_l(), identity, -inf),
        (POSITIVE, stats.lomax(2, scale=1e6), np.square, inf),
        (POSITIVE, stats.lognorm(1), np.exp, inf),
        (POSITIVE, lambda x: np.exp(-x), np.exp, inf),
        (REALS, lambda x: 1 / (1 + x**4), lambda x: x**4, inf),
        (me.Interval(0, 1), np.square, lambda x: x**-3, inf),
        (me.Interval(0, 1), None, lambda x: 1 / (1 - x), inf),
        (POSITIVE, lambda x: (x < 1e6) / (1 + x) ** 2, lambda x: 1 + x, np.log1p(1e6) * (1 + 1e-6)),
        (me.Integers(1, inf), lambda x: x**-3, np.square, inf),
    ],
)
def test_a_divergent_mean_is_infinite_however_the_prior_ends(support, prior, f, expected):
    assert_allclose(me.solve(support, prior=prior).expect(f), expected, rtol=1e-7)


def test_a_divergent_variance_on_a_box_is_infinite():
    fitted = me.solve(
        PLANE, prior=lambda x: (1 + x[:, 0] ** 2) ** -1.5 * np.exp(-(x[:, 1] ** 2) / 2)
    )
    assert_allclose(fitted.var(), [inf, 1], rtol=1e-7)


def test_a_finite_mean_that_underflow_cuts_short_is_refused():
    fitted = me.solve(REALS, prior=lambda x: np.exp(-(x**2) / 2))
    with pytest.raises(me.ConvergenceError, match="underflows"):
        fitted.expect(lambda x: np.exp(x**2 / 2.001))


@pytest.mark.parametrize("support", [REALS, me.Integers(-inf, inf), PLANE])
def test_a_result_refuses_to_follow_a_feature_that_has_changed(support):
    centre = np.zeros(())
    fitted = me.solve(support, Moment(lambda x: (x - centre) ** 2, 1, name="spread"))
    point = [0, 0] if support is PLANE else 0
    calls = [fitted.mean, fitted.var, lambda: fitted.sample(1, 0), lambda: fitted.log_ratio(point)]
    calls.append(lambda: (getattr(fitted, "pdf", None) or fitted.pmf)(point))
    if support is not PLANE:
        calls += [fitted.median, lambda: fitted.cdf(0)]
    before = [call() for call in calls]
    centre += 1e-4
    for call in calls:
        with pytest.raises(ValueError, match=r"'spread.*has changed since the fit"):
            call()
    centre[()] = 0
    for call, value in zip(calls, before, strict=True):
        assert_array_equal(call(), value)


def test_one_changed_entry_of_a_prior_table_is_noticed():
    table = np.random.default_rng(0).uniform(1, 2, 5000)
    fitted = me.solve(me.Integers(0, 4999), prior=lambda x: table[x.astype(int)])
    table[1234] *= 1.01
    with pytest.raises(ValueError, match="The prior has changed"):
        fitted.pmf(0)


@pytest.mark.parametrize("support", [me.Interval(0, 8), me.Integers(0, 8), me.Box([(0, 8)] * 2)])
def test_the_log_ratio_is_minus_infinity_off_the_face(support):
    fitted = me.solve(support, Moment(lambda x: x > 4.5, 0))
    points = [[1, 1], [6, 1]] if isinstance(support, me.Box) else [1, 6]
    heights = (getattr(fitted, "logpdf", None) or fitted.logpmf)(points)
    assert_allclose(fitted.log_ratio(points), [heights[0], -inf])


@pytest.mark.parametrize("seed", range(5))
def test_a_narrow_step_in_a_feature_that_also_varies_elsewhere_is_found(seed):
    low = np.random.default_rng(seed).uniform(0, 0.99)
    # Under β = 1 the mass of the band is multiplied by e^5.
    inside = np.exp(low) * np.expm1(2e-5)
    mass = np.e - 1 + inside * np.expm1(5)
    total = 1 + inside * ((low + 1e-5) * np.expm1(5) + 5 * np.exp(5))
    moment = Moment(lambda x: x + 5 * ((x > low) & (x < low + 2e-5)), total / mass)
    assert_allclose(me.solve(me.Interval(0, 1), moment).beta, 1, rtol=1e-7)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: np.log(1 - x / 3) + np.cos(2 * x) ** 2, True),
        (lambda x: (x[:, [0, 1]] @ np.eye(2)).prod(axis=1), True),
        (lambda x: x + (x > 1), False),
        (lambda x: x + np.asarray(x), False),
        (lambda x: np.exp(-(x**2)), False),
        (lambda x: 1 / (1e-9 + x**2), False),
        (lambda x: (1e-9 + x**2) ** -1, False),
        (lambda x: x if x else -x, False),
        (lambda x: np.array([abs(point) for point in x]), False),
    ],
)
def test_only_a_function_that_can_hide_nothing_is_spared_the_probes(function, expected):
    assert is_elementary(function) == expected


@pytest.mark.parametrize(("width", "bend"), [(0.2, 1), (0.05, 0.5)])
def test_a_thin_ridge_of_a_prior_that_underflows_is_followed_to_its_end(width, bend):
    def banana(x):
        return np.exp(-(x[:, 0] ** 2 + ((x[:, 1] - bend * x[:, 0] ** 2) / width) ** 2) / 2)

    assert_allclose(me.solve(PLANE, prior=banana).mean(), [0, bend], atol=1e-7)


def test_a_low_step_on_a_slope_is_found_between_the_nodes():
    rng = np.random.default_rng(0)
    below = stats.norm.cdf
    line = me.solve(REALS, [Moment(identity, 0), Moment(np.square, 1)])
    for a in rng.uniform(-2, 2, 20):
        found = line.expect(lambda x, a=a: x + 0.001 * ((x > a) & (x < a + 0.002)))
        assert found == pytest.approx(0.001 * (below(a + 0.002) - below(a)), abs=1e-8)
    plane = me.solve(PLANE, [Moment(identity, [0, 0]), Moment(np.square, [1, 1])])
    for a in rng.uniform(-1.5, 1.5, (3, 2)):
        found = plane.expect(lambda x, a=a: x[:, 0] ** 2 + 0.1 * ((x > a) & (x < a + 0.1)).all(1))
        assert found == pytest.approx(1 + 0.1 * (below(a + 0.1) - below(a)).prod(), abs=3e-8)


def test_a_quantile_beyond_the_rule_is_refused():
    normal = me.solve(REALS, [Moment(identity, 0), Moment(np.square, 1)])
    assert normal.ppf(1e-20) == pytest.approx(stats.norm.ppf(1e-20), rel=1e-6)
    with pytest.raises(me.ConvergenceError, match="down to 1e-20"):
        normal.ppf([0.5, 1e-100])
