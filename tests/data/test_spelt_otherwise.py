"""A label in another type or spelling is the same label, or is refused."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import maxent as me

DAYS = pd.date_range("2024-01-11", periods=5)
TENTHS = [0.1, 0.2, 0.3, 0.4, 0.6]


@pytest.mark.parametrize(("own", "asked"), [([False, True], [0, 1]), ([0, 1], [False, True])])
def test_true_is_one_in_any_batch(own, asked):
    assert_allclose(me.solve(me.Finite(own), prior=[1, 3]).pmf(asked), [0.25, 0.75])
    fit = me.solve(me.Finite(pd.DataFrame({"b": own, "g": "f"})), prior=[1, 3])
    assert_allclose(fit.pmf({"b": asked[1], "g": "f"}), 0.75)
    assert_allclose(fit.pmf(pd.DataFrame({"b": [asked[1], None], "g": "f"})), [0.75, np.nan])


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        *[
            (DAYS.strftime(spelling), DAYS)
            for spelling in ("%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%Y", "%b %d, %Y")
        ],
        (np.float32(TENTHS), TENTHS),
    ],
)
def test_values_keyed_by_a_column_in_another_spelling_must_follow_it(column, labels):
    support = me.Finite(pd.DataFrame({"key": column, "x": np.arange(5) + 0.75}))
    prior = pd.Series([1, 2, 3, 4, 10], labels)
    assert_allclose(me.solve(support, prior=prior).probabilities, prior / 20)
    with pytest.raises(ValueError, match="the column 'key'"):
        me.solve(support, prior=prior[::-1])


@pytest.mark.parametrize("labels", [np.array([1, 2, 3, 4, 6]) * 0.1, np.float32(TENTHS)])
def test_a_divergence_matches_labels_that_differ_by_rounding(labels):
    counts = [1, 2, 3, 2, 1]
    assert me.kl_divergence(pd.Series(counts, labels), pd.Series(counts, TENTHS)) == 0
    fit = me.solve(me.Finite(pd.DataFrame({"v": labels})))
    assert_allclose(fit.condition({"v": 0.3}).probabilities, np.eye(5)[2])


def test_default_labels_are_not_positions_beside_the_same_numbers_as_text():
    seed = pl.DataFrame(np.ones((2, 3)), ["1", "2", "0"], orient="row")
    with pytest.raises(ValueError, match="another spelling"):
        me.fit_table(seed, {1: pd.Series([30.0, 10, 20])})


def test_times_of_another_type_are_not_off_the_support():
    periods = DAYS.to_period("D")
    for own, asked in (DAYS, periods), (periods, DAYS), (DAYS.strftime("%Y-%m-%d"), DAYS):
        with pytest.raises(ValueError, match="never equal"):
            me.solve(me.Finite(own)).pmf(asked)


def test_targets_by_field_or_in_one_row_go_to_their_terms():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["x", "z"])
    Slopes = namedtuple("Slopes", ["z", "x"])
    Row = namedtuple("Row", ["z", "Intercept", "x"])
    row = pd.DataFrame([Row(0.02, 0.3, 0.1)])
    fits = [
        me.ConditionalMaxEnt(lambda X, label: X * label).fit_moments(X, Slopes(0.02, 0.1), [0, 1]),
        me.LogisticRegression().fit_moments(X, Row(0.02, 0.3, 0.1), [0, 1]),
        me.LogisticRegression().fit_moments(X, row.set_axis([1]), [0, 1]),
    ]
    for model in fits:
        assert_allclose(model.predict_proba(X)[:, 1] @ X / len(X), [0.1, 0.02], 1e-6)
    with pytest.raises(ValueError, match="the classes or row numbers"):
        me.LogisticRegression().fit_moments(X, row, [False, True])


def test_values_beside_their_counts_are_not_counted():
    Unique = namedtuple("Unique", ["values", "counts"])
    assert me.entropy(Unique(np.array([5, 9]), np.array([2, 2])), base=2) == 1


def test_the_totals_of_a_crossed_margin_are_left_out():
    rows = pd.DataFrame({"a": list("xxyyy"), "b": list("uvuvv")})
    table = pd.crosstab(rows.a, rows.b, margins=True)
    fit = me.solve(me.Finite(rows[:4]), me.Marginal(["a", "b"], table))
    assert_allclose(fit.probabilities, [0.2, 0.2, 0.2, 0.4])


def test_tables_that_are_not_read_name_their_remedy():
    with pytest.raises(TypeError, match=r"Use \.toarray"):
        me.mutual_information(sparse.csr_array(np.eye(2)))
    with pytest.raises(ValueError, match="dict of dicts or of Series"):
        me.Marginal(["a", "b"], {0: pd.Series([1, 2]), 1: pd.Series([3, 4])})
    coins = me.Product({"a": [0, 1], "b": [0, 1]})
    earlier = me.solve(coins, me.Moment("a", 0.2))
    with pytest.raises(TypeError, match=r"Pass its \.marginal"):
        me.solve(coins, prior={("a", "b"): earlier})
    assert_allclose(
        me.solve(coins, prior={("a", "b"): earlier.marginal(["a", "b"])}).mean("a"), 0.2
    )


def test_one_and_zero_label_boolean_points():
    prior = pd.Series([1, 1, 1, 0]).value_counts()
    assert_allclose(me.solve(me.Finite([False, True]), prior=prior).probabilities, [0.25, 0.75])


@pytest.mark.parametrize("order", [["a", "b", "count", "pct"], ["a", "count", "b"]])
def test_other_columns_beside_counts_are_not_cells(order):
    table = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "count": [30, 10, 10, 50]})
    with pytest.raises(ValueError, match="amounts in the column 'count'"):
        me.mutual_information(table.assign(pct=table["count"] / 100)[order])


def test_a_null_in_an_arrow_dictionary_is_a_missing_value():
    g = pa.array(["a", "b", None, "b", "a", "a"]).dictionary_encode(null_encoding="encode")
    table = pa.table({"g": g, "y": [0, 1, 1, 0, 1, 1]})
    assert_allclose(me.logit("y ~ g", table, missing="drop").coef_, [[-np.log(2)]], 1e-6)


def test_tables_whose_rows_alone_are_named_must_agree_on_that_name():
    table = pd.DataFrame([[10, 20], [30, 40]], pd.Index(["n", "y"], name="before"), ["n", "y"])
    turned = table.T.rename_axis(index="after", columns=None)
    with pytest.raises(ValueError, match="either could be transposed"):
        me.kl_divergence(table, turned)
    with pytest.raises(ValueError, match="either could be transposed"):
        me.fit_table(table * 0 + 1, {(0, 1): turned})


@pytest.mark.parametrize("support", [me.Finite(range(5)), me.Integers(0, 4), me.Interval(0, 4)])
def test_a_missing_point_has_no_log_ratio_even_under_a_step(support):
    fit = me.solve(support, me.Moment(lambda x: x > 1, 0.3))
    for x in np.ma.array([0.0, 3], mask=[0, 1]), [0, np.nan]:
        assert_allclose(fit.log_ratio(x), [fit.log_ratio(0), np.nan])
