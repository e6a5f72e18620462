"""A memory map is read in blocks, whatever its type and order."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import maxent as me

ROWS, COLUMNS = 200_000, 100


@pytest.mark.parametrize(("dtype", "is_fortran"), [("f8", False), ("f4", True), ("i2", False)])
def test_a_memory_map_is_never_copied_whole(tmp_path, dtype, is_fortran):
    rng, path = np.random.default_rng(0), tmp_path / "X.npy"
    values = rng.integers(-50, 50, (ROWS, COLUMNS), np.int16)
    values[:, 1] += 20_000
    y = values[:, 0] / 30 + rng.logistic(size=ROWS) > 0
    np.save(path, np.array(values, dtype, order="F" if is_fortran else "C"))
    X, targets = np.load(path, mmap_mode="r"), np.append(2.0, [20_000] + [0] * (COLUMNS - 2))
    me.LogisticRegression().fit(X[:500, :2], y[:500]).summary()  # imports are not the fit's memory
    tracemalloc.start()
    try:
        model = me.LogisticRegression(n_jobs=2).fit(X, y)
        errors, p = model.summary().table["se"], model.predict_proba(X)[:, 1]
        tilted = me.solve(me.Finite(range(ROWS)), [me.Moment(X, targets)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.4 * ROWS * COLUMNS * 8
    assert_allclose((p - y) @ values[:, :3] / ROWS, 0, atol=1e-5)
    assert abs(model.coef_[0, 0] - 1 / 30) < 4 * errors["x0"]
    assert_allclose(tilted.probabilities @ values[:, :3], targets[:3], atol=1e-5)
