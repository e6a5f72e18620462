"""Input that has a wrong reading as well as the right one."""

from collections import namedtuple

import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import maxent as me

THROUGH_ARROW = [pa.Table.from_pandas, lambda frame: pl.from_arrow(pa.Table.from_pandas(frame))]


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
    return frame.assign(k=rng.integers(1, 4, 120), y=rng.logistic(size=120) < frame.a)


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_row_numbers_stored_as_text_still_say_which_row_is_which(rows, missing):
    X = rows[["a", "b"]]
    y = rows.y.rename(str)
    model = me.LogisticRegression(missing=missing)
    assert_allclose(model.fit(X, y).coef_, me.LogisticRegression().fit(X, rows.y).coef_)
    for pair in (X, y[::-1]), (X.rename(str)[::-1], rows.y):
        with pytest.raises(ValueError, match="index of y does not match"):
            model.fit(*pair)
    with pytest.raises(ValueError, match="index of base_weights does not match"):
        me.reweight(rows, means={"a": 0}, base_weights=rows.k.rename(str)[::-1])


def test_groups_under_text_row_numbers_are_checked_after_rows_are_dropped(rows):
    rows.loc[3, "a"] = np.nan
    model = me.logit("y ~ a", rows, missing="drop")
    groups = rows.k.rename(str)
    assert_allclose(model.summary(groups=groups).table.se, model.summary(groups="k").table.se)
    with pytest.raises(ValueError, match="index of groups does not match"):
        model.summary(groups=groups[::-1])


def test_a_dask_series_is_refused_beside_a_pandas_frame(rows):
    shuffled = rows[::-1]
    chunked = dd.from_pandas(shuffled, npartitions=2)  # sorts the rows by their index
    with pytest.raises(ValueError, match="y is in Dask"):
        me.LogisticRegression().fit(shuffled[["a"]], chunked.y)
    with pytest.raises(ValueError, match="in Dask"):
        me.reweight(shuffled, means={"a": 0}, base_weights=chunked.k)


@pytest.mark.parametrize("convert", THROUGH_ARROW)
def test_the_index_that_arrow_stores_is_not_data(rows, convert):
    rows = rows.sample(frac=1, random_state=0)
    X = convert(rows[["a", "b"]])
    model = me.LogisticRegression().fit(X, rows.y.to_numpy())
    assert model.terms_ == ["a", "b"]
    assert_allclose(model.predict_proba(X), model.predict_proba(rows))
    assert me.logit("y ~ .", convert(rows[["a", "y"]])).terms_ == ["a"]
    assert_allclose(me.solve(me.Finite(X)).mean(), rows[["a", "b"]].mean())


def test_a_list_of_rows_is_labelled_throughout_or_not_at_all(rows):
    X = rows[["a", "b"]]
    model = me.LogisticRegression().fit(X, rows.y)
    backwards = X.iloc[1][::-1]
    for mixed in [X.to_numpy()[0], backwards], [backwards, X.to_numpy()[0]]:
        with pytest.raises(ValueError, match="Some rows in the list have labels"):
            model.predict_proba(mixed)
    named = [namedtuple("A", "a b")(*X.iloc[0]), namedtuple("B", "b a")(*backwards)]
    assert_allclose(model.predict_proba(named), model.predict_proba(X[:2]))


@pytest.mark.parametrize("row", [pd.Series({"b": 1, "a": 0}), namedtuple("Row", "b a")(1, 0)])
def test_points_in_a_list_are_read_by_name(row):
    listed = me.Finite(pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}))
    for support in listed, me.Product({"a": [0, 1], "b": [0, 1]}):
        fitted = me.solve(support, [me.Moment("a", 0.3), me.Moment("b", 0.9)])
        assert_allclose(fitted.pmf([row, row]), [0.63, 0.63])


def test_numbered_columns_out_of_order_are_refused_after_a_fit_on_an_array(rows):
    X = rows[["a", "b"]].to_numpy()
    model = me.LogisticRegression().fit(X, rows.y)
    assert_allclose(model.predict_proba(pd.DataFrame(X)), model.predict_proba(X))
    with pytest.raises(ValueError, match="in another order"):
        model.predict_proba(pd.DataFrame(X)[[1, 0]])


def test_a_mean_under_another_label_is_refused(rows):
    raked = me.reweight(rows, means={"a": pd.Series({"a": 0.2})})
    assert raked.mean("a").estimate == pytest.approx(0.2)
    with pytest.raises(ValueError, match="given for 'k'"):
        me.reweight(rows, means={"a": pd.Series({"k": 0.2})})


def test_parameters_named_for_the_variables_must_be_in_their_order():
    support = me.Product({"a": [0, 1, 2], "b": [0, 1, 2]})
    with pytest.raises(ValueError, match="takes \\(b, a\\)"):
        me.solve(support, [me.Moment(lambda b, a: a * (b == 2), 0.3, over=["a", "b"])])
    with pytest.raises(ValueError, match="takes \\(b, a\\)"):
        me.solve(support, prior={("a", "b"): lambda b, a: 1 + a})


def test_numbered_nodes_out_of_order_do_not_name_the_columns_of_an_array(rows):
    spins = rows[["a", "b", "c"]].to_numpy() > 0
    assert me.ising(spins, graph=nx.Graph([(1, 2), (2, 3)])).couplings[0, 2] == 0
    with pytest.raises(ValueError, match="lists its nodes as 2, 3, 1"):
        me.ising(spins, graph=nx.Graph([(2, 3), (1, 2)]))


def test_float32_points_equal_the_decimals_that_they_print_as():
    points = np.array([0.1, 0.2, 0.3], "float32")
    fitted = me.solve(me.Finite(points), [me.Moment(lambda x: x <= 0.2, 0.5)])
    assert_allclose(fitted.pmf([0.1, 0.2, 0.3]), [0.25, 0.25, 0.5])
    assert fitted.pmf(0.3) == pytest.approx(0.5)
    for make in pd.DataFrame, pl.DataFrame:
        event = me.Moment(lambda frame: frame["x"] <= 0.2, 0.5)
        raked = me.reweight(make({"x": points}), constraints=event, total=1)
        assert_allclose(raked.weights, [0.25, 0.25, 0.5])
