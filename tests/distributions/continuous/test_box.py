import re

import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose
from scipy import special, stats

import maxent as me
from maxent import Moment
from maxent.distributions.continuous.box import cubature
from tests.problems import SOLVERS, assert_solved_by, identity

PLANE, QUADRANT, SQUARE = (me.Box([ends] * 2) for ends in [(-inf, inf), (0, inf), (0, 1)])
SPACE = me.Box([(-inf, inf)] * 3)


def solve_normal(mean, covariance, **options):
    first, second = np.triu_indices(len(mean))
    products = (covariance + np.outer(mean, mean))[first, second]
    moments = [Moment(identity, mean), Moment(lambda x: x[:, first] * x[:, second], products)]
    return me.solve(me.Box([(-inf, inf)] * len(mean)), moments, **options)


@pytest.mark.parametrize(
    ("d", "tol", "seed"), [(2, 1e-8, 0), (2, 1e-8, 559429), (3, 1e-8, 2), (8, 2e-2, 3)]
)
def test_a_correlated_normal_is_recovered_within_the_stated_error(d, tol, seed):
    rng = np.random.default_rng(seed)
    correlation = np.corrcoef(rng.standard_normal((d, d + 3)))
    scales = 10 ** rng.uniform(-6, 6, d)
    units, mean = np.outer(scales, scales), scales * rng.uniform(-100, 100, d)
    fitted = solve_normal(mean, correlation * units, tol=tol)
    half = np.zeros((d, d))
    half[np.triu_indices(d)] = -fitted.beta[d:]
    found, error = np.linalg.inv((half + half.T) * units), fitted.report.integration_error
    assert error <= tol
    assert_allclose(found, correlation, atol=error, rtol=0)
    assert_allclose(found @ (fitted.beta[:d] * scales), mean / scales, atol=error, rtol=0)
    entropy = stats.multivariate_normal(cov=correlation).entropy() + np.log(scales).sum()
    assert_allclose(fitted.entropy(), entropy, atol=error, rtol=0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_methods_agree_with_scipy(solver):
    mean, covariance = np.array([1, -2]), np.array([[2, 1], [1, 3]])
    fitted = solve_normal(mean, covariance, solver=solver)
    assert_solved_by(fitted.report, solver)
    draws = fitted.sample(100_000, rng=0)
    points = draws[:6].reshape(2, 3, 2)
    assert_allclose(
        fitted.pdf(points), stats.multivariate_normal(mean, covariance).pdf(points), 1e-6
    )
    assert_allclose(fitted.mean(), mean, atol=1e-7)
    assert_allclose(fitted.cov(), covariance, atol=1e-7)
    assert_allclose(np.cov(draws.T), covariance, atol=0.05)
    assert_allclose(draws.mean(axis=0), mean, atol=0.02)


@pytest.mark.parametrize(
    ("box", "moments", "prior", "expected"),
    [
        (me.Box([(0, inf), (-inf, 3)]), [Moment(identity, [1e-6, -997])], None, [-1e6, 1e-3]),
        (QUADRANT, [Moment(lambda x: x.sum(axis=1), 1e-5)], None, [-2e5]),
        (
            QUADRANT,
            [Moment(identity, [0.5, 3]), Moment(np.log, special.digamma([0.5, 3]))],
            None,
            [-1, -1, -0.5, 2],
        ),
        (PLANE, [Moment(lambda x: np.log1p((x**2).sum(axis=1)), 1)], None, [-2]),
        (PLANE, [Moment(np.square, 1), Moment(lambda x: x**4, 3)], None, [-0.5, -0.5, 0, 0]),
        (
            PLANE,
            [Moment(identity, lower=[1, -3]), Moment(np.square, upper=5)],
            None,
            [0.25, 0, -0.125, -0.1],
        ),
        (PLANE, [Moment(lambda x: x[:, 0], 1003)], stats.multivariate_normal([1000, -5]), [3]),
        (me.Box([(0, inf)]), [Moment(lambda x: x[:, 0], 2)], None, [-0.5]),
        (SPACE, [Moment(np.abs, [1, 2, 4])], None, [-1, -0.5, -0.25]),
        (PLANE, [Moment(lambda x: np.abs(x - [0.3, 7]), [1, 2])], None, [-1, -0.5]),
        (PLANE, [Moment(lambda x: np.hypot(*x.T), 1)], None, [-2]),
        (SQUARE, [Moment(lambda x: x > [0.3, 0.5], 0.5)], None, [np.log(3 / 7), 0]),
        (
            PLANE,
            [Moment(lambda x: np.c_[x[:, 1] - x[:, 0] ** 2, x[:, 0]] ** 2, [0.04, 1])],
            None,
            [-12.5, -0.5],
        ),
    ],
)
def test_problems_with_known_answers(box, moments, prior, expected):
    assert_allclose(me.solve(box, moments, prior=prior).beta, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_a_normal_cut_to_a_quadrant_is_recovered(seed):
    rng = np.random.default_rng(seed)
    beta, scales = (
        rng.uniform([-1, -1, -1, -1, -0.5], [2, 2, -0.4, -0.4, 0.5]),
        10 ** rng.uniform(-3, 3, 2),
    )

    def features(x):
        return np.c_[x, x**2, x.prod(axis=1)]

    nodes, weights = np.polynomial.legendre.leggauss(120)
    grid = np.stack(np.meshgrid(*[15 * (nodes + 1)] * 2), axis=-1).reshape(-1, 2)
    shares = special.softmax(features(grid) @ beta + np.log(np.outer(weights, weights)).ravel())
    fitted = me.solve(QUADRANT, Moment(features, shares @ features(grid * scales)))
    assert_allclose(fitted.beta * features(scales[None])[0], beta, atol=1e-6)


def test_no_constraints_give_the_uniform_density():
    fitted = me.solve(me.Box([(0, 2), (5, 8)]))
    assert_allclose(fitted.pdf([[1, 6], [0, 8], [1, 9]]), [1 / 6, 1 / 6, 0], rtol=1e-8)
    assert_allclose(me.solve(me.Box([(0, 2)] * 3)).entropy(), np.log(8), rtol=1e-8)


def test_a_tol_out_of_reach_is_answered_with_one_that_is_not(monkeypatch):
    monkeypatch.setattr(cubature, "_MOST_NODES", 1 << 17)
    moment = Moment(lambda x: np.square(x).sum(axis=1) < 1, 0.5)
    with pytest.raises(me.ConvergenceError, match="Pass tol=") as caught:
        me.solve(SQUARE, moment)
    fitted = me.solve(SQUARE, moment, tol=float(re.search(r"tol=(\S+)", str(caught.value))[1]))
    assert_allclose(fitted.beta, np.log(4 / np.pi - 1), atol=2 * fitted.report.integration_error)


def test_a_target_of_zero_empties_its_region():
    fitted = me.solve(SQUARE, Moment(lambda x: x.sum(axis=1) > 1, 0), tol=2e-2)
    assert fitted.report.status == "boundary"
    assert_allclose(fitted.pdf([[0.2, 0.2], [0.7, 0.7]]), [2, 0], rtol=2e-2)


@pytest.mark.parametrize(
    ("box", "moments", "error"),
    [
        (PLANE, [], me.NoMaximumError),
        (PLANE, [Moment(identity, [1, 2])], me.NoMaximumError),
        (QUADRANT, [Moment(lambda x: x[:, 0], 1)], me.NoMaximumError),
        (QUADRANT, [Moment(identity, 1), Moment(np.square, 3)], me.NoMaximumError),
        (PLANE, [Moment(np.square, 1), Moment(lambda x: x**4, 5)], me.NoMaximumError),
        (PLANE, [Moment(lambda x: np.diff(x) ** 2, 1)], me.NoMaximumError),
        (PLANE, [Moment(np.square, 1), Moment(lambda x: x.prod(axis=1), 1)], me.InfeasibleError),
        (PLANE, [Moment(identity, 2), Moment(np.square, [5, 3])], me.InfeasibleError),
        (PLANE, [Moment(identity, 2), Moment(np.square, [5, 4])], me.InfeasibleError),
        (SQUARE, [Moment(identity, [0.5, 1.5])], me.InfeasibleError),
        (SQUARE, [Moment(identity, [0.5, 1])], me.InfeasibleError),
        (SQUARE, [Moment(identity, 0.2), Moment(lambda x: x.sum(axis=1), 0.6)], me.InfeasibleError),
    ],
)
def test_problems_with_no_answer(box, moments, error):
    with pytest.raises(error):
        me.solve(box, moments)


@pytest.mark.parametrize("mean", [0.3, 0.5, 1, 2.5, 7, 9])
def test_a_variance_of_zero_is_infeasible_however_the_last_steps_round(mean):
    moments = [Moment(identity, mean), Moment(np.square, [mean**2 + 2, mean**2])]
    with pytest.raises(me.InfeasibleError, match="on the edge"):
        me.solve(PLANE, moments)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: me.Box([0, 1]), "for each dimension"),
        (lambda: me.Box([(0, 1), (2, 1)]), "in order"),
        (lambda: me.solve(me.Box([(0, 1)] * 33)), "the limit is 32"),
        (lambda: me.solve(SQUARE, Moment(lambda x: x[0], 0.5)), "shape"),
        (lambda: me.solve(PLANE, [Moment(np.log, 0), Moment(np.square, 1)]), "is NaN at point"),
        (lambda: me.solve(SQUARE).pdf([1, 2, 3]), "2 coordinates"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def well(radius, depth, tilt, x, volumes=1):
    """β and the moments of exp(tilt·x − depth·(x² − radius²)²), for x, x² and x⁴."""
    beta, features = np.array([tilt, 2 * depth * radius**2, -depth]), x[:, None] ** [1, 2, 4]
    return beta, special.softmax(features @ beta + np.log(volumes)) @ features


@pytest.mark.parametrize(
    ("d", "radius", "depth", "tilt", "is_rotated"),
    [
        (2, 2, 1, 0, False),
        (2, 4, 1, 0.3, False),
        (2, 8, 1, 1, False),
        (2, 6, 0.1, 1, False),
        (2, 8, 1, 0.3, True),
        (3, 4, 1, 0, True),
    ],
)
def test_a_deep_double_well_is_recovered(d, radius, depth, tilt, is_rotated):
    beta, targets = well(radius, depth, tilt, np.linspace(-15, 15, 6001))
    axes = stats.ortho_group.rvs(d, random_state=0) if is_rotated else np.eye(d)
    moments = [
        Moment(lambda x: (x @ axes[:, :1]) ** [1, 2, 4], targets),
        Moment(lambda x: (x @ axes[:, 1:]) ** 2, 1),
    ]
    # The tilt rests on a mode with 1e-7 of the mass, which magnifies the error that tol allows.
    fitted = me.solve(me.Box([(-inf, inf)] * d), moments, tol=1e-8 if tilt else 1e-6)
    assert_allclose(fitted.beta, [*beta, *[-0.5] * (d - 1)], rtol=1e-5, atol=1e-6)


def test_four_narrow_modes_are_recovered_and_sampled():
    beta, targets = well(5, 1, 0.1, np.linspace(-8, 8, 4001))
    fitted = me.solve(
        PLANE, [Moment(lambda x, k=k: x**k, t) for k, t in zip([1, 2, 4], targets, strict=True)]
    )
    assert_allclose(fitted.beta, beta.repeat(2), rtol=1e-6)
    draws = fitted.sample(20_000, rng=0)
    assert_allclose((draws > 0).mean(axis=0), special.expit(1), atol=0.01)
    assert_allclose(np.abs(draws).std(axis=0), 200**-0.5, rtol=0.03)


@pytest.mark.parametrize(("box", "radius"), [(PLANE, 5), (SPACE, 1.5)])
def test_a_ring_or_a_shell_is_recovered(box, radius):
    r = np.linspace(1e-9, 9, 20_001)
    beta, targets = well(radius, 1, 0, r, r ** (len(box.bounds) - 1))
    moment = Moment(lambda x: np.vecdot(x, x)[:, None] ** [1, 2], targets[1:])
    assert_allclose(me.solve(box, moment, tol=1e-6).beta, beta[1:], rtol=1e-6)


@pytest.mark.parametrize(("d", "tol"), [(2, 1e-8), (4, 2e-2)])
@pytest.mark.parametrize("seed", range(3))
def test_features_may_mix_coordinates_whose_units_differ(d, tol, seed):
    axes = stats.ortho_group.rvs(d, random_state=seed) * np.geomspace(1e-3, 1e3, d)
    moments = [Moment(lambda x: x @ axes.T, 2), Moment(lambda x: (x @ axes.T) ** 2, 5)]
    fitted = me.solve(me.Box([(-inf, inf)] * d), moments, tol=tol)
    assert_allclose(fitted.beta, np.repeat([2, -0.5], d), rtol=tol)


@pytest.mark.parametrize("far", [[30, 5], [300, -170], [-2000, 1]])
def test_a_far_mode_that_no_target_hints_at_is_found(far):
    moment = Moment(lambda x: np.minimum(np.vecdot(x, x), np.vecdot(x - far, x - far)), 2)
    fitted = me.solve(PLANE, moment)
    assert_allclose(fitted.pdf([[0, 0], far]), 1 / (4 * np.pi), rtol=1e-7)


def test_expect_refines_for_its_own_function():
    fitted = me.solve(PLANE, Moment(np.square, 1))
    assert_allclose(fitted.expect(lambda x: x[:, 0] > 3), stats.norm.sf(3), rtol=1e-7)
    assert_allclose(fitted.expect(lambda x: np.exp(5 * x[:, 0])), np.exp(12.5), rtol=1e-7)


def test_a_ridge_too_thin_to_follow_is_an_error(monkeypatch):
    monkeypatch.setattr(cubature, "_MOST_NODES", 1 << 16)
    with pytest.raises(me.ConvergenceError, match="too thin"):
        me.solve(PLANE, Moment(lambda x: np.vecdot(x, x)[:, None] ** [1, 2], [1, 1 + 1e-9]))
