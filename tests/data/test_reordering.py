"""Functions that give their values in another order than the rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import maxent as me

COSTS = pd.DataFrame({"g": list("abc"), "v": [1.0, 2, 4]})
ROWS = pd.DataFrame({"g": list("cabbcaacbc") * 4, "x": np.random.default_rng(0).random(40)})


def sorted_in_place(f):
    f.sort_values("x", inplace=True)
    return f.x.to_numpy()


REORDERING = [
    lambda f: f.merge(COSTS, how="outer").v,
    lambda f: COSTS.merge(f).v.to_numpy(),
    lambda f: COSTS.merge(f)[["v", "x"]],
    lambda f: pd.concat([f[f.g == "a"], f[f.g != "a"]]).x.to_numpy(),
    lambda f: f.sort_values("g").reset_index(drop=True).g == "a",
]


@pytest.mark.parametrize("function", [*REORDERING, sorted_in_place])
def test_a_moment_is_refused(function):
    with pytest.raises(ValueError, match="another order than the rows"):
        me.solve(me.Finite(ROWS), me.Moment(function, lower=0))


def test_a_sort_in_polars_is_refused():
    with pytest.raises(ValueError, match="another order than the rows"):
        me.solve(me.Finite(pl.from_pandas(ROWS)), me.Moment(lambda f: f.sort("g")["x"], 0.5))


@pytest.mark.parametrize("function", REORDERING)
def test_the_features_of_a_classifier_are_refused(function):
    model = me.ConditionalMaxEnt(lambda X, label: np.asarray(function(X)) * label, l2=1)
    with pytest.raises(ValueError, match="another order than the rows"):
        model.fit(ROWS, np.arange(40) % 3 == 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda f: f.merge(COSTS, how="left").v,
        lambda f: np.cumsum(f.x.to_numpy()),
        lambda f: np.arange(len(f)),
        lambda f: np.roll(f.x.to_numpy(), 1),
        lambda f: ROWS.x.to_numpy(),
    ],
)
def test_a_function_that_keeps_the_order_is_its_values(function):
    values = np.asarray(function(ROWS))
    fitted = me.solve(me.Finite(ROWS), me.Moment(function, 1.1 * values.mean()))
    assert_allclose(fitted.probabilities @ values, 1.1 * values.mean())


def test_splits_of_the_complete_rows_are_refused_for_the_whole_frame():
    X = ROWS[["x"]].mask(ROWS.g.eq("a").to_frame("x"))
    places = np.arange(len(X.dropna()))
    splits = [(places[::2], places[1::2]), (places[1::2], places[::2])]
    with pytest.raises(ValueError, match="must count all the rows"):
        me.LogisticRegressionCV([1], cv=splits, missing="drop").fit(X, ROWS.index % 4 < 2)


def test_rows_that_are_sorted_already_do_not_hide_it():
    rows = ROWS.sort_values("g", ignore_index=True)
    model = me.ConditionalMaxEnt(lambda X, label: COSTS.merge(X)[["v"]] * label, l2=1)
    with pytest.raises(ValueError, match="another order than the rows"):
        model.fit(rows, np.arange(40) % 3 == 0)


def test_candidates_in_another_order_are_refused():
    def allowed(X, label):
        return (COSTS.merge(X).v < 4) | (label == 0)

    model = me.ConditionalMaxEnt(lambda X, label: X.x * label, classes=[0, 1], allowed=allowed)
    with pytest.raises(ValueError, match="allowed gives its values in another order"):
        model.fit(ROWS, np.zeros(40, int))


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_a_few_rows_may_keep_their_order(count):
    rows = ROWS.iloc[:count]
    fitted = me.solve(me.Finite(rows), me.Moment(lambda f: f.x.to_numpy(), rows.x.mean()))
    assert_allclose(fitted.probabilities, 1 / count)
