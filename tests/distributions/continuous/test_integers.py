import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose
from scipy import special, stats

import maxent as me
from maxent import Moment
from maxent.distributions.continuous.line import blocks
from tests.problems import identity

COUNTS = me.Integers(0, inf)


def rough_function(rng, low, scale):
    """A function that no smooth rule can sum, and that varies within `scale` of `low`."""
    period = int(rng.choice([2, 7, 100, 1009]))
    places = low + np.round(rng.exponential(scale, 3))
    rate = rng.uniform(0.01, 3)
    return rng.choice(
        [
            lambda x: x % period == 1,
            lambda x: x % period / period,
            lambda x: np.isin(x, places),
            lambda x: np.sin(rate * x),
            lambda x: np.log1p(x - low) / 5 + (x == places[0]),
            lambda x: (x >= places[0]) & (x < places[0] + 5),
        ]
    )


@pytest.mark.parametrize("seed", range(16))
def test_rough_features_and_priors_give_what_the_finite_support_gives(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(40_000, 120_000))
    low = int(rng.choice([0, 1, -count // 3, 10**9]))
    scale = count * 10 ** rng.uniform(-1.5, -0.3)
    x = np.arange(low, low + count, dtype=float)
    feature, bumps, other = (rough_function(rng, low, scale) for _ in range(3))
    prior = rng.choice([None, lambda x: 0.1 + 9.0 * np.abs(bumps(x)), lambda x: x % 3 == 1])
    features = [lambda x: (x - low) / scale, feature]
    values = np.array([r(x) for r in features], float)
    weights = special.softmax([-1, rng.uniform(-2, 5)] @ values) * (prior(x) if prior else 1)
    moments = list(map(Moment, features, values @ weights / weights.sum()))

    summed = me.solve(me.Integers(low, low + count - 1), moments, prior=prior)
    listed = me.solve(me.Finite(x), moments, prior=prior)

    assert np.abs(summed.pmf(x) - listed.probabilities).sum() < 1e-7
    assert_allclose(summed.cdf(x[::97]), listed.probabilities.cumsum()[::97], atol=1e-7)
    assert_allclose(summed.expect(other), listed.expect(other), atol=1e-7)
    draws = summed.sample(50_000, rng=0)
    assert summed.pmf(draws).all()
    spread = np.sqrt(listed.expect(lambda x: (feature(x) - moments[1].target) ** 2) / len(draws))
    assert abs(np.mean(feature(draws * 1.0)) - moments[1].target) < 5 * spread + 1e-4


@pytest.mark.parametrize(
    ("mean", "feature", "target"),
    [
        (3000, lambda x: x % 500 == 0, 0.25),
        (3000, lambda x: x % 1000 == 7, 1),
        (3000, lambda x: x % 1009, 1007.5),
        (40, lambda x: x == 390_001, 1e-5),
    ],
)
def test_an_infinite_support_is_summed_wherever_the_mass_is(mean, feature, target):
    fitted = me.solve(COUNTS, [Moment(identity, mean), Moment(feature, target)])
    x = np.arange(400_000.0)
    found = fitted.pmf(x) @ np.column_stack([x**0, x, feature(x)])
    assert_allclose(found, [1, mean, target], rtol=1e-8)


def test_an_atom_far_from_the_rest_of_the_prior_keeps_its_mass():
    fitted = me.solve(COUNTS, prior=lambda x: (x < 10) + 10.0 * (x == 9_000_001))
    assert_allclose(fitted.pmf([3, 9_000_001]), [0.05, 0.5])
    assert_allclose(fitted.cdf([9_000_000, 9_000_001]), [0.5, 1])


def test_the_range_of_a_rough_feature_is_that_over_all_the_integers():
    with pytest.raises(me.InfeasibleError, match="range is 0 to 1008"):
        me.solve(me.Integers(0, 10**6), Moment(lambda x: x % 1009, 1008.5))


def test_the_shares_of_many_bins_are_met():
    shares = np.random.default_rng(0).dirichlet(np.full(60, 3))
    bins = Moment(lambda x: x[:, None] // 330 == np.arange(60), shares)
    assert_allclose(me.solve(me.Integers(0, 19_799), bins).pmf(330 * np.arange(60)), shares / 330)


class TestPastWhatCanBeSummed:
    @pytest.fixture(autouse=True)
    def _lower_the_limit(self, monkeypatch):
        monkeypatch.setattr(blocks, "_MOST_INTEGERS", 1 << 18)

    @pytest.mark.parametrize("period", [2, 1000, 19_997])
    def test_roughness_that_goes_on_is_refused(self, period):
        with pytest.raises(me.ConvergenceError, match=r"too many to sum|did not settle"):
            me.solve(COUNTS, [Moment(identity, 1e9), Moment(lambda x: x % period == 1, 0.3)])

    def test_a_few_round_numbers_are_found(self):
        chosen = [5, 10**9, 3 * 10**9]
        fitted = me.solve(COUNTS, Moment(identity, 1e9))
        expected = stats.geom(1 / (1e9 + 1), -1).pmf(chosen).sum()
        assert_allclose(fitted.expect(lambda x: np.isin(x, chosen)), expected, rtol=1e-7)


def test_a_fitted_prior_with_a_faint_far_atom_is_its_own_answer():
    first = me.solve(COUNTS, [Moment(identity, 40), Moment(lambda x: x == 3_000_001, 1e-5)])
    assert_allclose(me.solve(COUNTS, prior=first).pmf(3_000_001), 1e-5, rtol=1e-7)


def test_a_feature_may_be_vast_at_listed_integers_that_have_no_mass():
    fitted = me.solve(COUNTS, Moment(np.exp, 30), prior=stats.poisson(2))
    x = np.arange(100.0)
    assert_allclose(fitted.pmf(x) @ np.exp(x), 30, rtol=1e-7)
