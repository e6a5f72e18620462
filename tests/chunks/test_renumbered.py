"""Indexes that agree only because one side's rows were moved under them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    return pd.DataFrame({"x": x, "y": rng.logistic(size=200) < 2 * x})


def test_a_default_index_is_refused_beside_rows_that_dask_sorted(rows):
    shuffled = rows.sample(frac=1, random_state=0)
    fresh = shuffled.reset_index(drop=True)
    X, y = (dd.from_pandas(part, 2) for part in (shuffled[["x"]], shuffled.y))
    for pair in (X, fresh.y), (X, dd.from_pandas(fresh.y, 2)), (dd.from_pandas(fresh[["x"]], 2), y):
        with pytest.raises(ValueError, match="may have sorted"):
            me.LogisticRegression().fit(*pair)
    assert_allclose(me.LogisticRegression().fit(X, y).coef_, me.logit("y ~ x", rows).coef_)


def test_a_sample_pairs_with_its_own_columns_and_not_with_its_sources(rows):
    frame = dd.from_pandas(rows, 2).reset_index(drop=True)
    moved = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    with pytest.raises(ValueError, match="cannot be paired"):
        me.LogisticRegression().fit(moved[["x"]], frame.y)
    found = me.LogisticRegression().fit(moved[["x"]], moved.y).coef_
    assert_allclose(found, me.logit("y ~ x", rows).coef_)
