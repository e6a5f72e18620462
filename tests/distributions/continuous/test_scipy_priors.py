import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose
from scipy import stats

import maxent as me

NORMAL = stats.Normal()
DENSITIES = {
    "gap at the median": stats.Mixture([stats.Uniform(a=-2, b=-1), stats.Uniform(a=1, b=2)]),
    "pole at the median": stats.make_distribution(stats.dgamma)(a=0.6),
    "two modes": stats.Mixture([NORMAL, stats.Normal(mu=40, sigma=0.5)], weights=[0.7, 0.3]),
    "truncated": stats.truncate(NORMAL, 0, 2),
    "shifted and scaled": 2 * NORMAL + 1,
    "exponentiated": stats.exp(NORMAL),
    "folded": stats.abs(NORMAL),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_a_newer_scipy_density_is_its_own_answer(name):
    prior, x = DENSITIES[name], np.array([-1.5, 0.25, 1.25, 1.75, 40])
    with np.errstate(invalid="ignore"):  # SciPy's folded normal warns below zero
        below, heights = prior.cdf(x), prior.pdf(x)
    assert_allclose(me.solve(me.Interval(-inf, inf), prior=prior).cdf(x), below, atol=1e-8)
    listed = me.solve(me.Finite(x), prior=prior)
    assert_allclose(listed.probabilities, heights / heights.sum())


def test_a_newer_discrete_distribution_is_read_by_its_masses():
    prior, x = stats.Binomial(n=12, p=0.3), np.arange(13)
    assert_allclose(me.solve(me.Finite(x), prior=prior).probabilities, prior.pmf(x))
    assert_allclose(me.solve(me.Integers(0, inf), prior=prior).pmf(x), prior.pmf(x))
    with pytest.raises(TypeError, match="Use Integers"):
        me.solve(me.Interval(0, 12), prior=prior)
