"""cvxpy solves under a prior whose logs span hundreds of nats."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import maxent as me

pytest.importorskip("cvxpy")


@pytest.mark.parametrize("seed", [67, 95, 108])
def test_a_prior_that_sits_on_a_few_points(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(300, 4))
    log_prior = 80 * rng.normal(size=300)
    moment = me.Moment(features, rng.dirichlet(np.full(300, 0.05)) @ features)
    conic, newton = (
        me.solve(me.Finite(range(300)), moment, log_prior=log_prior, solver=solver)
        for solver in ("cvxpy", "newton")
    )
    assert conic.report.handover_residual < 1e-3
    assert_allclose(conic.probabilities, newton.probabilities, atol=1e-6)


def test_a_free_total_far_below_the_prior():
    total = me.Moment(np.ones(30), 1e-30)
    fitted = me.solve(me.Finite(range(30)), total, normalize=False, solver="cvxpy")
    assert_allclose(fitted.masses, 1e-30 / 30, rtol=1e-7)
