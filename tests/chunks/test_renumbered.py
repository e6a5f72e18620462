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


def test_values_from_an_array_are_refused_beside_rows_that_dask_sorted(rows):
    shuffled = rows.sample(frac=1, random_state=0)
    X = dd.from_pandas(shuffled[["x"]], 1)
    with pytest.raises(ValueError, match="may have sorted"):
        me.LogisticRegression().fit(X, dd.from_array(shuffled.y.to_numpy()))


def test_two_arrays_from_pandas_must_have_been_sorted_alike(rows):
    shuffled = rows.sample(frac=1, random_state=0)
    X = dd.from_pandas(shuffled[["x"]], 2).values
    for y in (
        dd.from_pandas(shuffled.y, 2, sort=False),
        dd.from_pandas(shuffled.y.reset_index(drop=True), 2),
    ):
        with pytest.raises(ValueError, match="sorts by the index"):
            me.LogisticRegression().fit(X, y.values)
    found = me.LogisticRegression().fit(X, dd.from_pandas(shuffled.y, 3).values).coef_
    assert_allclose(found, me.logit("y ~ x", rows).coef_)


def test_an_array_from_a_sample_pairs_only_with_another(rows):
    frame = dd.from_pandas(rows, 2)
    moved = frame.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="just one of the two"):
        me.LogisticRegression().fit(moved[["x"]].values, frame.y.values)
    found = me.LogisticRegression().fit(moved[["x"]].values, moved.y.values).coef_
    assert_allclose(found, me.logit("y ~ x", rows).coef_)


def test_a_persisted_index_of_identifiers_does_not_match_row_numbers(rows):
    frame = dd.from_pandas(rows.assign(id=np.arange(200)[::-1]), 2)
    with pytest.raises(ValueError, match="a named index"):
        me.LogisticRegression().fit(frame.set_index("id").persist()[["x"]], frame.y)


def test_rows_in_memory_are_refused_beside_an_array_that_dask_shuffled(rows):
    y = dd.from_pandas(rows, 2).sort_values("x").y.to_dask_array(lengths=True)
    for X in rows[["x"]], rows[["x"]].to_numpy():
        with pytest.raises(ValueError, match="has moved its rows"):
            me.LogisticRegression().fit(X, y)


def test_a_ratio_is_refused_as_it_is_in_memory(rows):
    frame = dd.from_pandas(rows.assign(z=rows.x**2, is_high=rows.x**2 > 1), 2)
    with pytest.raises(ValueError, match="For the ratio"):
        me.logit("y ~ x/z", frame)
    with pytest.raises(ValueError, match=r"Write C\(is_high\)"):
        me.logit("y ~ is_high/x", frame)
    assert len(me.logit("y ~ C(is_high)/x", frame).terms_) == 3


@pytest.mark.parametrize("how", ["mean", "max", "median"])
def test_groups_that_were_numbered_anew_pair_only_with_their_own_columns(rows, how):
    log = rows.astype(float).rename_axis("id").reset_index().sample(frac=1, random_state=0)
    groups = dd.from_pandas(log.reset_index(drop=True), 1).groupby("id")
    grouped = getattr(groups, how)().reset_index()
    with pytest.raises(ValueError, match="has moved one of the two"):
        me.LogisticRegression().fit(grouped[["x"]], rows.y)
    found = me.LogisticRegression().fit(grouped[["x"]], grouped.y).coef_
    assert_allclose(found, me.logit("y ~ x", rows).coef_)


def test_a_frame_made_of_a_sorted_array_does_not_match_a_default_index(rows):
    shuffled = rows.sample(frac=1, random_state=0)
    X = dd.from_pandas(shuffled[["x"]], 2).to_dask_array(lengths=True)
    with pytest.raises(ValueError, match="may have sorted"):
        me.LogisticRegression().fit(dd.from_dask_array(X), shuffled.y.reset_index(drop=True))


def test_a_default_index_is_refused_beside_rows_that_dask_turned_round(rows):
    backwards = rows.iloc[::-1]
    with pytest.raises(ValueError, match="may have sorted"):
        me.LogisticRegression().fit(
            dd.from_pandas(backwards[["x"]], 2), backwards.y.reset_index(drop=True)
        )


def test_an_array_of_groups_pairs_only_with_another(rows):
    table = rows.astype(float).assign(id=np.random.default_rng(0).permutation(200))
    frame = dd.from_pandas(table, 2)
    groups = frame.groupby("id").mean()
    expected = me.LogisticRegression().fit(rows[["x"]], rows.y).coef_
    with pytest.raises(ValueError, match="groupby or nlargest"):
        me.LogisticRegression().fit(groups[["x"]].values, table.groupby("id").y.max().to_numpy())
    centred = (frame.x - frame.x.mean()).to_frame().values
    for X, y in (groups[["x"]].values, groups.y.values), (centred, frame.y.values):
        assert_allclose(me.LogisticRegression().fit(X, y).coef_, expected, rtol=1e-6)


def test_a_sample_is_seen_inside_the_task_that_reads_a_file(rows, tmp_path):
    rows.assign(note="a").to_csv(path := tmp_path / "rows.csv", index=False)
    frame = dd.read_csv(path)
    drawn = frame.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="just one of the two"):
        me.LogisticRegression().fit(drawn[["x"]].values, frame.y.values)
    found = me.LogisticRegression().fit(drawn[["x"]].values, drawn.y.values).coef_
    assert_allclose(found, me.LogisticRegression().fit(rows[["x"]], rows.y).coef_, rtol=1e-6)
