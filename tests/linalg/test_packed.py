"""Packed factors against their dummies written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from maxent.linalg import Codes, Dense, View, as_dense, packed


@pytest.mark.parametrize("rows", [slice(None), slice(5, 900), np.arange(0, 9000, 7)])
def test_packed_factors_multiply_as_their_dummies_do(rows):
    rng = np.random.default_rng(0)
    widths = 3, 1, 120, 7, 11, 600, 2, 5
    parts = [Codes(rng.integers(w, size=9000).astype(np.min_scalar_type(-w)), w) for w in widths]
    parts.append(Dense(rng.normal(size=(9000, 2))))
    whole = packed(parts)
    assert len(whole.parts) == 4
    expected = np.hstack([as_dense(part.take(rows).stored()) for part in parts])
    matrix = whole.take(rows).load()
    beta, weights = rng.normal(size=(2, expected.shape[1])), rng.random((2, len(expected)))
    assert_array_equal(as_dense(matrix.stored()), expected)
    assert_allclose(matrix.matvec(beta), beta @ expected.T, atol=1e-12)
    assert_allclose(matrix.rmatvec(weights), weights @ expected)
    assert_allclose(matrix.gram(weights[:1])[0], expected.T * weights[0] @ expected)
    for function in np.square, np.negative:
        assert_allclose(matrix.entrywise(function).rmatvec(weights), weights @ function(expected))
    columns = np.arange(0, expected.shape[1], 3)
    view = View(whole, columns=columns).take(rows).load()
    assert_array_equal(as_dense(view.stored()), expected[:, columns])
