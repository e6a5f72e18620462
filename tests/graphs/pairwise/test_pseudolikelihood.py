"""The pseudo-likelihood against a direct minimisation of its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp

import maxent as me
from tests.graphs.pairwise.enumeration import (
    all_rows,
    cell_features,
    drawn_rows,
    flat,
    log_probabilities,
    spin_features,
)


def best_conditionals(rows, values, features, weights, sigma):
    """The log probabilities of every state under the parameters that minimise the loss."""
    options = np.stack(
        [
            np.stack([features(np.where(own, value, rows)) for value in values], axis=1)
            for own in np.eye(rows.shape[1], dtype=bool)
        ]
    )
    options -= features(rows)[:, None]
    shares = weights / weights.sum()

    def loss(beta):
        scores = options @ beta
        totals = logsumexp(scores, axis=2, keepdims=True)
        slope = np.einsum("snv,snvm,n->m", np.exp(scores - totals), options, shares)
        value = totals.sum(axis=(0, 2)) @ shares + sigma**2 * beta @ beta / 2
        return value, slope + sigma**2 * beta

    beta = minimize(loss, np.zeros(options.shape[-1]), jac=True, tol=1e-9).x
    return log_probabilities(features(rows), beta)


@pytest.mark.parametrize("sigma", [0, 0.2])
@pytest.mark.parametrize("values", [(0, 1), (-1, 1), (0, 1, 2)])
def test_it_minimises_its_definition(values, sigma):
    is_potts = len(values) > 2
    rows = all_rows(values, 3 if is_potts else 5)
    features = (lambda codes: cell_features(codes, 3)) if is_potts else spin_features
    counts = np.bincount(drawn_rows(features(rows), 0.4, 900, 0), minlength=len(rows))
    fit = me.potts if is_potts else me.ising
    model = fit(rows, weights=counts, sigma=sigma or None, method="pseudolikelihood", rng=0)
    logs = log_probabilities(features(rows), flat(model))
    assert model.report.status == "pseudolikelihood"
    assert_allclose(logs, best_conditionals(rows, values, features, counts, sigma), atol=1e-5)
    assert_allclose(model.logpmf(rows), logs, atol=4 * model.log_z_error)


@pytest.mark.parametrize("rows", [300, 5000])
def test_a_variable_that_follows_from_the_others_gets_a_ridge(rows):
    votes = np.random.default_rng(0).random((rows, 6)) < 0.5
    samples = np.column_stack([votes, votes[:, :3].sum(axis=1) > 1])
    with pytest.warns(me.SeparationWarning, match="follows from the others"):
        model = me.ising(samples, method="pseudolikelihood")
    assert np.abs(model.couplings).max() < 20
