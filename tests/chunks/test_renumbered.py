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


@pytest.mark.parametrize(
    "move",
    [
        lambda frame: frame.sort_values("x", ignore_index=True),
        lambda frame: frame.merge(pd.DataFrame({"y": [False, True]}), how="outer"),
        lambda frame: frame.set_index("id"),
    ],
)
def test_rows_that_moved_within_one_partition_pair_only_with_their_own_columns(rows, move):
    frame = dd.from_pandas(rows.assign(id=np.arange(200)[::-1]), 1)
    moved = move(frame)
    for y in frame.y, rows.y:
        with pytest.raises(ValueError, match="has moved one of the two"):
            me.LogisticRegression().fit(moved[["x"]], y)
    found = me.LogisticRegression().fit(moved[["x"]], moved.y).coef_
    assert_allclose(found, me.logit("y ~ x", rows).coef_)


def test_a_default_index_is_refused_beside_an_array_that_dask_sorted(rows):
    X = dd.from_pandas(rows[["x"]].set_axis(np.arange(200)[::-1]), 2).to_dask_array(lengths=True)
    with pytest.raises(ValueError, match="sorts by the index"):
        me.LogisticRegression().fit(X, rows.y)


def test_an_index_of_another_type_is_named(rows):
    X = dd.from_pandas(rows[["x"]].rename("{:03}".format), 2)
    with pytest.raises(ValueError, match="of another type"):
        me.LogisticRegression().fit(X, dd.from_pandas(rows.y, 2))
