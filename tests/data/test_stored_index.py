"""A pandas index that Parquet stored means the same, whichever library reads the file."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import maxent as me

DOSES = pd.DataFrame({"no": [30, 10, 20], "yes": [10, 50, 20]}, pd.Index([10, 20, 50], name="dose"))


@pytest.fixture(params=[pq.read_table, pl.read_parquet], ids=["pyarrow", "polars"])
def stored(request, tmp_path):
    def reread(frame):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        frame.to_parquet(path, index=True)
        return request.param(path)

    return reread


def test_values_for_points_are_matched_by_it(stored):
    prior = stored(pd.DataFrame({"w": [5, 2, 3]}, list("cab")))
    assert_allclose(me.solve(me.Finite(list("abc")), prior=prior).probabilities, [0.2, 0.3, 0.5])


def test_targets_are_matched_by_it(stored):
    points = me.Finite(pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}))
    targets = stored(pd.DataFrame({"mean": [0.2, 0.7]}, ["b", "a"]))
    assert_allclose(me.solve(points, me.Moment(["a", "b"], targets)).mean(), [0.7, 0.2])


def test_it_labels_the_rows_of_a_table(stored):
    seed = stored(pd.DataFrame({"x": [1.0, 1], "y": [9.0, 1]}, [1, 0]))
    assert_allclose(me.fit_table(seed, {0: {0: 20, 1: 80}}).table, [[8, 72], [10, 10]])
    table = pd.DataFrame({"no": [30, 10], "yes": [10, 50]}, ["m", "f"])
    assert me.kl_divergence(stored(table), stored(table[::-1])) == 0


def test_it_labels_the_rows_of_a_support(stored):
    points = stored(pd.DataFrame({"x": [1, 2, 3]}, list("cab")))
    fit = me.solve(me.Finite(points), prior=pd.Series({"a": 2, "b": 3, "c": 5}))
    assert_allclose(fit.probabilities, [0.5, 0.2, 0.3])


@pytest.mark.parametrize(
    "model", [me.LogisticRegression(), me.ConditionalMaxEnt(lambda X, c: X["x"].to_numpy() * c)]
)
def test_an_outcome_must_be_in_its_order(stored, model):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=100)})
    y = pd.Series(rng.logistic(size=100) < rows.x).astype(int)
    shuffled = rows.sample(frac=1, random_state=0)
    wanted = model.fit(rows, y).report_.beta
    assert_allclose(model.fit(stored(shuffled), y[shuffled.index]).report_.beta, wanted)
    with pytest.raises(ValueError, match="index of y does not match"):
        model.fit(stored(shuffled), y)


def test_a_named_index_is_no_column_of_amounts():
    assert me.mutual_information(pa.table(DOSES)) == me.mutual_information(DOSES.to_numpy())
    model = me.LogisticRegression().fit_counts([[1], [2], [5]], pa.table(DOSES))
    assert model.classes_.tolist() == ["no", "yes"]


def test_polars_cannot_tell_a_named_index_from_amounts():
    with pytest.raises(ValueError, match=r"set_index\('dose'\)"):
        me.mutual_information(pl.from_arrow(pa.table(DOSES)))


def test_arrow_keeps_evenly_spaced_labels_as_a_range():
    ids = pd.RangeIndex(1, 4, name="id")
    prior = pa.table(pd.DataFrame({"w": [1, 3, 6]}, ids))
    assert_allclose(me.solve(me.Finite([3, 2, 1]), prior=prior).probabilities, [0.6, 0.3, 0.1])
    fit = me.solve(me.Finite(prior), prior=pd.Series([6, 3, 1], ids[::-1]))
    assert_allclose(fit.probabilities, [0.1, 0.3, 0.6])
    with pytest.raises(ValueError, match="index of y does not match"):
        me.LogisticRegression().fit(prior, pd.Series([0, 1, 0], ids[::-1]))
    assert_allclose(me.solve(me.Finite([7, 8]), prior=prior.slice(1)).probabilities, [1 / 3, 2 / 3])


def test_arrow_keeps_tuples_as_lists():
    points = [(0, 1), (1, 0)]
    prior = pa.table(pd.DataFrame({"w": [3, 1]}, pd.Index(points[::-1], tupleize_cols=False)))
    assert_allclose(me.solve(me.Finite(points), prior=prior).probabilities, [0.25, 0.75])


def test_shuffled_row_numbers_are_refused_beside_rows_with_no_index():
    with pytest.raises(ValueError, match="row numbers in another order"):
        me.LogisticRegression().fit(pl.DataFrame({"x": [0, 1, 2]}), pd.Series([0, 1, 0], [2, 0, 1]))


@pytest.mark.parametrize("library", [pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("index", [range(6), [5, 3, 1, 0, 2, 4], list("uvwxyz")])
def test_a_function_that_reorders_rows_in_pandas_is_never_read_by_position(library, index):
    rows = pd.DataFrame({"x": [3.0, 1, 2, 6, 5, 4]}, index)
    fit = me.solve(me.Finite(library(rows)), prior=np.arange(1, 7))
    assert fit.expect(lambda f: f.to_pandas().x) == pytest.approx(fit.expect("x"))
    with pytest.raises(ValueError, match="in another order"):
        fit.expect(lambda f: f.to_pandas().x.sort_values())
    y = [0, 0, 1, 1, 0, 1]
    expected = me.ConditionalMaxEnt(lambda X, label: X * label).fit(rows, y).beta_
    for arranged in (lambda f: f), (lambda f: f.sort_values("x")):
        model = me.ConditionalMaxEnt(lambda X, label, f=arranged: f(X.to_pandas()) * label)
        assert_allclose(model.fit(library(rows), y).beta_, expected)
