import math
import pickle
import re

import numpy as np
import pytest
from hypothesis import given
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import maxent as me
from maxent import Moment
from maxent.distributions.continuous import lobatto
from tests.problems import SOLVERS, assert_solved_by, identity, rngs

REALS, POSITIVE, UNIT = me.Interval(-inf, inf), me.Interval(0, inf), me.Interval(0, 1)
COUNTS, WHOLE = me.Integers(0, inf), me.Integers(-inf, inf)
LEVELS = np.array([0.001, 0.1, 0.3, 0.5, 0.8, 0.999])


def powers(*targets):
    return [Moment(lambda x, k=k: x**k, t, name=f"x^{k}") for k, t in enumerate(targets, 1)]


def uniform(rng, at, scale):
    return me.Interval(at, at + scale), [], stats.uniform(at, scale)


def exponential(rng, at, scale):
    return me.Interval(at, inf), powers(at + scale), stats.expon(at, scale)


def normal(rng, at, scale):
    return REALS, powers(at, at**2 + scale**2), stats.norm(at, scale)


def laplace(rng, at, scale):
    return REALS, [Moment(lambda x: np.abs(x - at), scale)], stats.laplace(at, scale)


def gamma(rng, at, scale):
    shape = 10 ** rng.uniform(-0.5, 2)
    log = Moment(lambda x: np.log(x - at), special.digamma(shape) + np.log(scale))
    return me.Interval(at, inf), [*powers(at + shape * scale), log], stats.gamma(shape, at, scale)


def beta(rng, at, scale):
    (a, b), end = 10 ** rng.uniform(-0.3, 1.5, 2), at + scale
    logs = special.digamma([a, b]) - special.digamma(a + b) + np.log(end - at)
    moment = Moment(lambda x: np.log(np.c_[x - at, end - x]), logs)
    return me.Interval(at, end), [moment], stats.beta(a, b, at, end - at)


def log_normal(rng, at, scale):
    width, centre = 10 ** rng.uniform(-1, 0.4), np.log(scale)
    moment = Moment(lambda x: np.log(x - at)[:, None] ** [1, 2], [centre, centre**2 + width**2])
    return me.Interval(at, inf), [moment], stats.lognorm(width, at, scale)


def von_mises(rng, at, scale):
    kappa = 10 ** rng.uniform(-1, 3)
    length = special.ive(1, kappa) / special.ive(0, kappa)
    targets = length * np.array([np.cos(at / scale), np.sin(at / scale)])
    moment = Moment(lambda x: np.c_[np.cos(x / scale), np.sin(x / scale)], targets)
    support = me.Interval(at - np.pi * scale, at + np.pi * scale)
    return support, [moment], stats.vonmises_line(kappa, at, scale)


def scale_and_location(rng):
    scale = 10 ** rng.uniform(-6, 6)
    return scale, scale * rng.uniform(-100, 100) * rng.choice([0, 0.02, 1, 1])


@pytest.mark.parametrize(
    "law", [uniform, exponential, normal, laplace, gamma, beta, log_normal, von_mises]
)
@given(rng=rngs)
def test_a_named_law_is_recovered_from_its_moments(law, rng):
    scale, at = scale_and_location(rng)
    support, moments, truth = law(rng, at, scale)
    fitted = me.solve(support, moments)
    x = truth.rvs(8, random_state=rng)
    assert_allclose(fitted.pdf(x), truth.pdf(x), rtol=1e-6)
    assert_allclose(fitted.entropy(), truth.entropy(), atol=1e-6, rtol=0)
    assert fitted.report.integration_error < 1e-8


@given(rngs)
def test_the_geometric_law_is_recovered_from_its_mean(rng):
    scale, at = scale_and_location(rng)
    at = round(at)
    fitted = me.solve(me.Integers(at, inf), powers(at + scale))
    truth = stats.geom(1 / (1 + (at + scale - at)), at - 1)
    x = np.append(truth.ppf(LEVELS), at + 1)
    assert_allclose(fitted.pmf(x), truth.pmf(x), rtol=1e-6)
    assert_allclose(fitted.entropy(), truth.entropy(), rtol=1e-6, atol=1e-9)


@given(rngs)
def test_steps_and_kinks_are_found_wherever_they_are(rng):
    step, kink = rng.uniform(-3, 3, 2)
    features, coefficients = (
        [np.square, lambda x: x > step, lambda x: abs(x - kink)],
        rng.uniform(-1, 1, 3),
    )
    coefficients[0] = -0.5

    def integral(r):
        def integrand(x):
            return r(x) * np.exp(coefficients @ [f(x) for f in features])

        return integrate.quad(integrand, -15, 15, points=[step, kink], epsabs=0, epsrel=1e-12)[0]

    mass = integral(lambda x: 1)
    fitted = me.solve(REALS, [Moment(r, integral(r) / mass) for r in features])
    assert_allclose([*fitted.beta, fitted.beta0], [*coefficients, -np.log(mass)], atol=1e-6)


def test_the_rule_for_integers_has_positive_weights_and_sums_polynomials():
    for count in [*range(1, 200), 1001, 65_537]:
        nodes, logs = lobatto.summing(np.array([5.0]), np.array([5.0 + count]))
        assert_allclose(
            np.exp(logs[0]) @ nodes[0] ** 9, (np.arange(5.0, 5 + count) ** 9).sum(), 1e-11
        )


@pytest.mark.parametrize("solver", SOLVERS)
def test_each_solver_does_the_work_itself(solver):
    moments = [*powers(0.5), Moment(np.log, special.digamma(0.5))]
    fitted = me.solve(POSITIVE, moments, solver=solver)
    assert_allclose(fitted.beta, [-1, -0.5], rtol=1e-7)
    assert_solved_by(fitted.report, solver)
    assert "integration error" in repr(fitted.report)


@pytest.mark.parametrize(
    ("support", "moments", "prior", "expected"),
    [
        (REALS, powers(0, 1, 0, 3), None, [0, -0.5, 0, 0]),
        (POSITIVE, powers(2, 8), None, [-0.5, 0]),
        (REALS, powers(1e4, 1e8 + 4), None, [2500, -0.125]),
        (REALS, [Moment(lambda x: (x - 1e6) ** 2, 1)], None, [-0.5]),
        (me.Interval(-1e12, 1e12), powers(1, 2), None, [1, -0.5]),
        (me.Interval(1e9, inf), powers(1e9 + 1000), None, [-0.001]),
        (me.Interval(-inf, 5), powers(3), None, [0.5]),
        (me.Interval(1, inf), [Moment(np.log, 10)], None, [-1.1]),
        (REALS, [*powers(0), Moment(lambda x: np.log(1 + np.exp(x)), 1)], None, [1, -2]),
        (me.Interval(0, 2, [1]), [Moment(lambda x: np.log(abs(x - 1)), -2)], None, [-0.5]),
        (me.Interval(0, 3), [Moment(lambda x: np.log(1 - x / 3), -10)], None, [-0.9]),
        (UNIT, [Moment(lambda x: math.log(1 - x), -0.5, vectorized=False)], None, [1]),
        (UNIT, [Moment(lambda x: x > 0.5, 1e-12)], None, [np.log(1e-12)]),
        (REALS, [Moment(identity, lower=1), Moment(np.square, upper=5)], None, [0.25, -0.125]),
        (POSITIVE, [*powers(1), Moment(np.square, upper=1e12)], None, [-1, 0]),
        (REALS, [Moment(np.square, -1, sigma=0.5)], None, [-2 - np.sqrt(6)]),
        (REALS, powers(1003), stats.norm(1000, 0.1), [300]),
        (REALS, powers(1), stats.norm(1, 2), [0]),
        (REALS, powers(101), lambda x: np.exp(-((x - 100) ** 2) / 2), [1]),
        (COUNTS, powers(1e4), stats.poisson(3), [np.log(1e4 / 3)]),
        (WHOLE, powers(1e3, 1e6 + 9), None, [1e3 / 9, -1 / 18]),
    ],
)
def test_awkward_problems_with_known_answers(support, moments, prior, expected):
    assert_allclose(me.solve(support, moments, prior=prior).beta, expected, rtol=1e-6, atol=1e-9)


@given(rngs)
def test_a_normal_is_recovered_from_more_moments_than_it_needs(rng):
    scale = 10 ** rng.uniform(-3, 3)
    truth = stats.norm(scale * rng.uniform(-3, 3), scale)
    fitted = me.solve(REALS, powers(*map(truth.moment, range(1, rng.integers(4, 6)))))
    assert_allclose(fitted.pdf(truth.ppf(LEVELS)), truth.pdf(truth.ppf(LEVELS)), rtol=1e-6)
    assert fitted.pdf(np.array([-1e30, 1e30]) * scale).max() == 0


@pytest.mark.parametrize(("skew", "kurtosis"), [(1, 10), (0.1, 5), (0.03, 10)])
def test_a_faint_far_mode_is_integrated(skew, kurtosis):
    fitted = me.solve(REALS, powers(0, 1, skew, kurtosis), max_iter=200)
    x = np.arange(-400, 20_000) / 20
    moments = fitted.pdf(x) @ x[:, None] ** np.arange(5) / 20
    assert_allclose(moments, [1, 0, 1, skew, kurtosis], atol=1e-7)


def test_a_mode_beyond_the_search_is_not_called_no_maximum():
    with pytest.raises(me.ConvergenceError, match="faint mode"):
        me.solve(REALS, powers(0, 1, 0.01, 30))


@given(rngs)
def test_a_narrow_spike_in_a_smooth_feature_is_found(rng):
    place, width = rng.uniform(-2.5, 2.5), 2e-3

    def spiked(x):
        return x**2 - 4 * np.exp(-(((x - place) / width) ** 2) / 2)

    values = spiked(np.arange(-10, 10, width / 4))
    fitted = me.solve(REALS, Moment(spiked, special.softmax(-values / 2) @ values))
    assert_allclose(fitted.beta, -0.5, rtol=1e-7)


@pytest.mark.parametrize(("centre", "is_noted"), [(0, False), (20, True), (30, True)])
def test_the_report_says_when_the_targets_leave_the_density_open(centre, is_noted):
    z = np.linspace(-6, 6, 1201, dtype=np.longdouble)
    density = special.softmax(z + z**2 - z**6 / 4) * 100
    targets = [float(density @ (z + centre) ** k / 100) for k in range(1, 7)]
    fitted = me.solve(REALS, powers(*targets))
    stated = re.findall(r"fix the density only to about (\S+)\.", repr(fitted.report))
    assert len(stated) == is_noted
    errors = fitted.logpdf((z + centre).astype(float)) - np.log(density + 1e-300)
    assert np.sqrt(density @ errors**2 / 100) < 2 * float(stated[0] if stated else 1e-8)


def test_a_few_integers_agree_with_the_finite_support():
    moments = [Moment(lambda x: x**7, 1e19), Moment(lambda x: x % 3 == 0, 0.5)]
    summed = me.solve(me.Integers(-20, 1000), moments)
    listed = me.solve(me.Finite(range(-20, 1001)), moments)
    assert_allclose(summed.pmf(np.arange(-20, 1001)), listed.probabilities, rtol=1e-6)
    assert_allclose(summed.kl_divergence(), listed.kl_divergence(), rtol=1e-7)


def test_a_conditional_mean_is_met_and_reported_as_that():
    fitted = me.solve(REALS, [Moment(np.square, 1), Moment(identity, 1, given=lambda x: x > 0)])
    mass, first = (integrate.quad(lambda x, k=k: x**k * fitted.pdf(x), 0, 20)[0] for k in (0, 1))
    assert_allclose([first / mass, fitted.report.achieved[1]], 1, rtol=1e-7)


def test_a_repeated_constraint_is_marked():
    fitted = me.solve(POSITIVE, [*powers(1), Moment(lambda x: 2 * x + 1, 3, name="again")])
    assert fitted.report.redundant == ["again"]
    assert_allclose(fitted.beta, [-1, 0], atol=1e-8)


def test_a_start_saves_steps():
    moments = [Moment(np.log, 2), Moment(lambda x: np.log(x) ** 2, 4.1)]
    first = me.solve(POSITIVE, moments)
    assert me.solve(POSITIVE, moments, start=first).report.iterations < first.report.iterations / 2


@pytest.mark.parametrize(
    ("support", "moments", "x", "expected"),
    [
        (me.Integers(1, 6), powers(6), [5, 6], [0, 1]),
        (COUNTS, powers(0), [0, 1], [1, 0]),
        (WHOLE, powers(0.5, 0.5), [-1, 0, 1, 2], [0, 0.5, 0.5, 0]),
        (POSITIVE, [Moment(lambda x: x > 4, 0)], [1, 4.001], [0.25, 0]),
        (REALS, [*powers(2), Moment(np.abs, 2)], [-0.001, 2], [0, np.exp(-1) / 2]),
    ],
)
def test_targets_on_a_boundary_give_exact_zeros(support, moments, x, expected):
    fitted = me.solve(support, moments)
    assert fitted.report.status == "boundary"
    assert_allclose((fitted.pmf if hasattr(fitted, "pmf") else fitted.pdf)(x), expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("support", "moments", "message"),
    [
        (REALS, powers(3, 8), r"x\^1 = 3, x\^2 = 8. The closest"),
        (REALS, powers(2, 3, 0, 50), r"met: x\^1 = 2, x\^2 = 3\. "),
        (POSITIVE, powers(-1), "range is 0 to inf"),
        (me.Integers(1, 6), powers(7), "range is 1 to 6"),
        (WHOLE, powers(0.5, 0.3), "cannot all be met"),
        (POSITIVE, [*powers(1), Moment(identity, 2)], "cannot all be met"),
        (REALS, powers(3, 9), "No density"),
        (REALS, powers(0, 0), "No density"),
        (POSITIVE, powers(0), "No density"),
        (UNIT, powers(1), "No density"),
        (UNIT, powers(0.5, 0.5), "No density"),
        (UNIT, [Moment(identity, 0.2, given=lambda x: x > 0.5)], "cannot be met"),
        (UNIT, [Moment(identity, 2, given=lambda x: x > 1.5)], "never occurs"),
    ],
)
def test_targets_that_nothing_meets(support, moments, message):
    with pytest.raises(me.InfeasibleError, match=message):
        me.solve(support, moments)


@pytest.mark.parametrize(
    ("support", "moments", "prior"),
    [
        (REALS, [], None),
        (COUNTS, [], None),
        (REALS, powers(0), None),
        (WHOLE, powers(2), None),
        (REALS, powers(0, 1, 0.5), None),
        (REALS, powers(10, 101, 1030.5), None),
        (REALS, powers(0, 1, 0, 5), None),
        (POSITIVE, powers(1, 3), None),
        (POSITIVE, [Moment(np.log, 2)], None),
        (POSITIVE, [Moment(identity, lower=1)], None),
        (REALS, [Moment(np.cos, 0.3)], None),
        (UNIT, [Moment(np.log, -0.5), Moment(np.reciprocal, 10)], None),
        (POSITIVE, powers(3), stats.lognorm(1)),
    ],
)
def test_no_cut_off_makes_up_an_answer(support, moments, prior):
    with pytest.raises(me.NoMaximumError, match="The search ran from"):
        me.solve(support, moments, prior=prior)


@pytest.mark.parametrize("seed", range(5, 12))
def test_edges_are_told_apart_wherever_they_lie(seed):
    at = np.random.default_rng(seed).uniform(-3, 3)
    with pytest.raises(me.InfeasibleError, match="No density"):
        me.solve(REALS, powers(at, at**2))
    tails = Moment(lambda x: x[:, None] > [at / 3, at / 3 + 0.5], 0.7)
    fitted = me.solve(REALS, [Moment(np.square, 4), tails])
    assert (fitted.report.status, fitted.pdf(at / 3 + 0.25)) == ("boundary", 0)


@pytest.mark.parametrize("shape", [0.01, 0.002, 0.0005])
def test_mass_beyond_the_range_of_floats_is_not_called_impossible(shape):
    with pytest.raises(me.ConvergenceError, match="float64"):
        me.solve(POSITIVE, [*powers(shape), Moment(np.log, special.digamma(shape))])


@pytest.mark.parametrize("mean", [38, 50])
def test_a_prior_that_underflows_is_not_taken_for_a_cut_off(mean):
    with pytest.raises(me.ConvergenceError, match="underflows"):
        me.solve(REALS, powers(mean), prior=lambda x: np.exp(-(x**2) / 2))


def band(low, width):
    return Moment(lambda x: (x > low) & (x < low + width), 0.2)


@given(rngs)
def test_a_narrow_band_is_found(rng):
    low, width = rng.uniform(0, 9), 10 ** rng.uniform(-3.5, -1)
    fitted = me.solve(me.Interval(0, 10), band(low, width))
    assert_allclose(fitted.pdf(low + width / 2), 0.2 / width, rtol=1e-6)


def test_a_band_too_narrow_to_find_is_not_called_infeasible():
    with pytest.raises(me.ConvergenceError, match=r"never seen to vary.*breakpoints"):
        me.solve(me.Interval(0, 10), band(3.3, 1e-9))
    fitted = me.solve(me.Interval(0, 10, [3.3, 3.3 + 1e-9]), band(3.3, 1e-9))
    assert_allclose(fitted.pdf(3.3 + 5e-10), 2e8, rtol=1e-6)


@pytest.mark.parametrize(
    ("support", "moments", "truth"),
    [
        (REALS, powers(3, 13), stats.norm(3, 2)),
        (me.Interval(1, inf), [Moment(np.log, 1 / 1.5)], stats.pareto(1.5)),
        (UNIT, [Moment(np.log, -1 / 0.3)], stats.beta(0.3, 1)),
        (me.Integers(1, inf), powers(1e5), stats.geom(1e-5)),
        (WHOLE, [Moment(np.abs, 1 / np.sinh(0.3))], stats.dlaplace(0.3)),
    ],
)
def test_the_methods_agree_with_scipy(support, moments, truth):
    fitted, x = me.solve(support, moments), truth.ppf(LEVELS).reshape(2, 3)
    assert_allclose(fitted.cdf(x), truth.cdf(x), atol=1e-8)
    assert_allclose(fitted.sf(x), truth.sf(x), atol=1e-8)
    assert_allclose(fitted.ppf(LEVELS.reshape(2, 3)), x, rtol=1e-6, atol=1e-9)
    assert_allclose([fitted.mean(), fitted.var()], truth.stats(), rtol=1e-6, atol=1e-9)
    assert_array_equal(fitted.ppf([0, 1]), [support.low, support.high])
    assert_array_equal(fitted.cdf([-inf, inf, np.nan]), [0, 1, np.nan])
    draws = fitted.sample(200_000, rng=0)
    assert_allclose(
        (draws[:100_000, None] <= x.ravel()).mean(axis=0), truth.cdf(x.ravel()), atol=0.005
    )
    assert_array_equal(draws, fitted.sample(200_000, rng=0))


def test_there_is_no_mass_off_the_support():
    density, mass = me.solve(POSITIVE, powers(2)), me.solve(COUNTS, powers(1))
    assert_allclose(density.pdf([-1, 0, inf, np.nan, 1e308]), [0, 0.5, 0, np.nan, 0])
    assert_allclose(mass.pmf([-1, 0, 0.5, 1, inf]), [0, 0.5, 0, 0.25, 0])
    assert_allclose(density.logpdf(1e4), -5000 - np.log(2))
    assert_allclose(density.log_ratio(-2), 1 - np.log(2))
    assert density.pdf([]).shape == density.cdf([]).shape == density.sample(0).shape == (0,)
    assert mass.sample(3).dtype.kind == "i"


def test_expect_refines_for_its_own_function():
    fitted = me.solve(REALS, powers(0, 1))
    assert_allclose(fitted.expect(lambda x: x > 20), stats.norm.sf(20), rtol=1e-6)
    assert_allclose(fitted.expect(lambda x: np.exp(10 * x)), np.exp(50), rtol=1e-6)
    assert_allclose(
        fitted.expect(identity, lambda x: x > 1), stats.truncnorm.mean(1, inf), rtol=1e-7
    )
    assert_allclose(fitted.expect(lambda x: np.c_[x, x**4]), [0, 3], atol=1e-7)
    with pytest.raises(ValueError, match="no mass"):
        fitted.expect(identity, given=lambda x: x != x)


def test_a_mean_that_does_not_exist_is_not_a_number():
    cauchy = me.solve(REALS, Moment(lambda x: np.log1p(x**2), np.log(4)))
    assert np.isnan(cauchy.mean())
    assert cauchy.expect(np.square) == inf


def test_the_divergence_is_from_the_prior():
    fitted = me.solve(REALS, powers(3), prior=stats.norm(1, 2))
    assert_allclose([fitted.kl_divergence(), fitted.entropy()], [0.5, stats.norm(3, 2).entropy()])
    with pytest.raises(ValueError, match="no prior"):
        me.solve(POSITIVE, powers(1)).kl_divergence()


def test_a_distribution_pickles():
    fitted = me.solve(REALS, Moment(np.abs, 2))
    assert fitted.cdf(1) == pickle.loads(pickle.dumps(fitted)).cdf(1)


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: me.Interval(1, 0), ValueError, "in order"),
        (lambda: me.Interval(1, 1), ValueError, "no width"),
        (lambda: me.Interval(0, np.nan), ValueError, "in order"),
        (lambda: me.Interval(0, None), TypeError, "numpy.inf"),
        (lambda: me.Interval(0, 1, [2]), ValueError, "breakpoint 2"),
        (lambda: me.Integers(0.5, 3), ValueError, "whole"),
        (lambda: me.solve(UNIT, Moment([1, 2, 3], 2)), TypeError, "must be functions"),
        (lambda: me.solve(UNIT, me.Marginal(None, {0: 1})), TypeError, "only Moments"),
        (lambda: me.solve(UNIT, Moment(math.log, -1)), TypeError, "vectorized=False"),
        (lambda: me.solve(UNIT, Moment(len, 1)), ValueError, "vectorized=False"),
        (lambda: me.solve(REALS, Moment(np.log, 0)), ValueError, "'log' is NaN at point -1"),
        (lambda: me.solve(COUNTS, Moment(np.log, 1)), ValueError, "'log' is infinite .* point 0"),
        (lambda: me.solve(UNIT, prior=[1, 2]), TypeError, "must be a function"),
        (lambda: me.solve(UNIT, prior=stats.poisson(1)), TypeError, "Use Integers"),
        (lambda: me.solve(UNIT, prior=lambda x: x - 0.5), ValueError, "negative"),
        (lambda: me.solve(UNIT, prior=np.zeros_like), ValueError, "zero at every point"),
        (lambda: me.solve(UNIT).sample(-1), ValueError, "whole number"),
        (lambda: me.solve(UNIT, Moment(np.log, -9), max_iter=1), me.ConvergenceError, "max_iter"),
    ],
)
def test_bad_input_is_named(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def test_a_noisy_target_is_never_called_infeasible():
    near = me.solve(me.Interval(0, 1), [me.Moment(lambda x: x, 2, sigma=1e-3)])
    assert near.mean() == pytest.approx(1 - 1e-6, abs=1e-10)
    with pytest.raises(me.ConvergenceError, match="Raise sigma="):
        me.solve(me.Interval(0, 1), [me.Moment(lambda x: x, 2, sigma=1e-9)])


def test_many_bins_need_no_breakpoints():
    rng = np.random.default_rng(0)
    edges = np.sort(np.r_[-3, rng.uniform(-3, 7, 199), 7])
    shares = rng.dirichlet(np.full(200, 3))
    bins = Moment(lambda x: (x[:, None] > edges[:-1]) & (x[:, None] <= edges[1:]), shares)
    heights = me.solve(me.Interval(-3, 7), bins).pdf((edges[1:] + edges[:-1]) / 2)
    assert_allclose(heights * np.diff(edges), shares, rtol=1e-7)


@given(rngs)
def test_hinges_are_recovered(rng):
    knots = np.sort(rng.uniform(0, 2, 3))
    slopes = -rng.uniform(0.5, 3, 4)
    beta = np.diff(slopes, prepend=0)

    def hinges(x):
        return np.column_stack([np.abs(x), np.maximum(x[:, None] - knots, 0)])

    def integrand(x):
        values = hinges(np.array([x]))[0]
        return np.append(1, values) * np.exp(values @ beta)

    integrals = integrate.quad_vec(integrand, -90, 90, points=[0, *knots], epsrel=1e-13)[0]
    fitted = me.solve(REALS, Moment(hinges, integrals[1:] / integrals[0]))
    assert_allclose(fitted.beta, beta, atol=1e-5)


def solve_options(support, spread, **looseness):
    """Calls priced at one volatility, under a log-normal prior whose own is 0.2."""
    strikes = np.array([80, 95, 100, 105, 125])
    d = np.log(100 / strikes) / spread + spread / 2
    prices = 100 * stats.norm.cdf(d) - strikes * stats.norm.cdf(d - spread)
    calls = Moment(lambda x: np.maximum(x[:, None] - strikes, 0), prices, **looseness)
    prior = stats.lognorm(0.2, scale=100 * np.exp(-0.02))
    return me.solve(support, [*powers(100), calls], prior=prior), prices


@pytest.mark.parametrize("looseness", [{}, {"within": 1e-3}, {"sigma": 1e-3}])
@pytest.mark.parametrize("spread", [0.201, 0.3])
def test_options_dearer_than_the_prior_has_them_have_no_maximum(spread, looseness):
    with pytest.raises(me.NoMaximumError, match="finite ends"):
        solve_options(POSITIVE, spread, **looseness)


@pytest.mark.parametrize(("high", "spread"), [(inf, 0.15), (inf, 0.2), (400, 0.3)])
def test_cheaper_options_or_a_finite_end_have_one(high, spread):
    fitted, prices = solve_options(me.Interval(0, high), spread)
    found = integrate.quad(lambda x: (x - 100) * fitted.pdf(x), 100, 400, points=[105, 125, 390])
    assert_allclose(found[0], prices[2], rtol=1e-6)


def test_a_feature_may_overflow_before_the_prior_underflows():
    fitted = me.solve(REALS, Moment(lambda x: x**4, 3), prior=stats.norm())
    assert_allclose(fitted.beta, 0, atol=1e-8)
