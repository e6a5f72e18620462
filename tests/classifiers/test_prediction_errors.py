"""The error of a predicted probability, at widths on both sides of each shortcut."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import maxent as me


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("width", [1, 21, 22, 23, 30])
def test_it_is_the_quadratic_form_of_the_covariance(width, has_intercept):
    rng = np.random.default_rng(width)
    X = rng.normal(1, 1, (600, width))
    model = me.LogisticRegression(fit_intercept=has_intercept).fit(X, rng.random(600) < 0.4)
    summary = model.summary()
    design = np.column_stack([np.ones(len(X)), X]) if has_intercept else X
    p = model.predict_proba(X)[:, 1]
    variances = np.einsum("ij,jk,ik->i", design, summary.covariance.to_numpy(), design)
    expected = np.column_stack([p, p * (1 - p) * np.sqrt(variances)])
    for new in X, np.asfortranarray(X), sparse.csr_array(X):
        assert_allclose(summary.predict(new)[["probability", "se"]], expected, rtol=1e-10)
