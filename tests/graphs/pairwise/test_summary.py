"""A sampled fit's errors against those of the exact fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import maxent as me
from tests.graphs.pairwise.enumeration import all_rows, cell_features, drawn_rows, spin_features

SPINS = all_rows([-1, 1], 5)
CODES = all_rows(range(3), 3)
CASES = {
    "ising": (me.ising, SPINS[drawn_rows(spin_features(SPINS), 0.25, 3000, 0)]),
    "potts": (me.potts, CODES[drawn_rows(cell_features(CODES, 3), 0.3, 3000, 0)]),
}
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 3000)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("options", "request_"),
    [
        ({}, {}),
        ({"sigma": 0.3}, {"cov": "fisher"}),
        ({"weights": WEIGHTS}, {"weights": "sampling"}),
    ],
)
def test_errors_are_those_of_the_exact_fit(name, options, request_):
    fit, samples = CASES[name]

    def quantities(model):
        own = [model.entropy(), model.logpmf(samples[0])]
        return np.concatenate([own, np.ravel(model.fields), np.ravel(model.couplings[0, 1])])

    exact = fit(samples, **options).summary(**request_)
    sampled = fit(samples, method="sampled", rng=0, **options).summary(**request_)
    assert sampled.nobs == exact.nobs
    assert set(sampled.table.index) == set(exact.table.index)
    assert_allclose(sampled.estimate(quantities).se, exact.estimate(quantities).se, rtol=0.12)


def test_what_has_no_summary_says_why():
    samples = CASES["ising"][1]
    with pytest.raises(ValueError, match="pseudo-likelihood fit has no summary"):
        me.ising(samples, method="pseudolikelihood").summary()
    with pytest.raises(ValueError, match="Say what the weights mean"):
        me.ising(samples, weights=WEIGHTS, method="sampled", rng=0).summary()
    wide = np.random.default_rng(0).random((2000, 91)) < 0.5
    with pytest.raises(ValueError, match="at most 4,096"):
        me.ising(wide, rng=0).summary()
