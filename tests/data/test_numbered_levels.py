"""Levels and columns whose names are numbers, and labels that belong to another variable."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me

RAW = pd.DataFrame([[0, 0], [0, 1], [0, 1], [0, 1], [1, 0], [1, 1], [1, 1]])
CELLS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
SHARES = np.array([1, 3, 1, 2]) / 7


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize("points", [CELLS, pd.DataFrame(CELLS)])
def test_a_margin_follows_levels_that_are_named_by_numbers(order, points):
    counts = RAW.groupby(order).size()
    for table in counts, counts.to_frame("n"), pd.crosstab(RAW[order[0]], RAW[order[1]]):
        fit = me.solve(me.Finite(points), me.Marginal([0, 1], table))
        assert_allclose(fit.probabilities, SHARES)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_prior_and_new_points_follow_them_too(order):
    cells = pd.MultiIndex.from_frame(pd.DataFrame(CELLS))
    counts = RAW.groupby(order).size()
    fit = me.solve(me.Finite(cells), prior=counts)
    assert_allclose(fit.probabilities, SHARES)
    assert_allclose(fit.pmf(counts.index), counts / 7)


def test_a_product_refuses_the_table_of_another_variable():
    coins = me.Product({"a": [0, 1], "b": [0, 1]})
    table = pd.Series([0.2, 0.8], pd.Index([0, 1], name="b"))
    for given in {"prior": {"a": table}}, {"log_prior": {"a": np.log(table)}}:
        with pytest.raises(ValueError, match="named 'b', as another variable"):
            me.solve(coins, **given)
    with pytest.raises(ValueError, match="named 'b', as another variable"):
        me.solve(coins, me.Marginal("a", table))
    assert_allclose(me.solve(coins, me.Marginal("b", table)).mean("b"), 0.8)


@pytest.mark.parametrize("option", ["target", "lower"])
def test_a_lone_target_for_another_column_is_refused(option):
    frame = pd.DataFrame({"a": [1.0, 2, 3], "b": [3.0, 1, 2]})
    for feature in frame["a"], lambda f: f["a"]:
        with pytest.raises(ValueError, match="labelled 'b', but the feature is the column 'a'"):
            me.solve(me.Finite(frame), me.Moment(feature, **{option: pd.Series({"b": 2.5})}))
        fit = me.solve(me.Finite(frame), me.Moment(feature, **{option: pd.Series({"a": 2.5})}))
        assert_allclose(fit.expect("a"), 2.5)


def test_a_result_under_the_shuffled_index_of_a_series_is_refused():
    points = pd.Series([1.0, 2, 4], list("abc"))
    heights = pd.Series({"c": 9.0, "a": 1, "b": 2})
    with pytest.raises(ValueError, match="in another order"):
        me.solve(me.Finite(points), me.Moment(lambda _: heights, 3))


@pytest.mark.parametrize("support", [me.Finite(CELLS), me.Box([(0, 1), (0, 1)])])
def test_samples_with_shuffled_numbered_columns_are_refused(support):
    with pytest.raises(ValueError, match="Give both one order"):
        me.solve(support, me.Moment.from_samples(lambda x: np.asarray(x)[:, 0], RAW[[1, 0]]))


@pytest.mark.parametrize("values", [["u", "v"], [0, 1]])
def test_a_table_of_whole_points_is_matched_by_the_names_of_their_parts(values):
    cells = pd.MultiIndex.from_product([values, values], names=["i", "j"])
    table = pd.Series(SHARES, cells)
    Swapped = namedtuple("Swapped", ["j", "i"])
    by_tuple = {Swapped(j, i): share for (i, j), share in table.items()}
    for given in table, table.swaplevel(), by_tuple, table.to_dict():
        assert_allclose(me.solve(me.Finite(cells), me.Marginal(None, given)).probabilities, SHARES)


@pytest.mark.parametrize("values", [["u", "v"], [0, 1]])
def test_a_multiindex_gives_new_points_on_any_support(values):
    cells = pd.MultiIndex.from_product([values, values], names=["i", "j"])
    margin = me.Marginal(["i", "j"], pd.Series(SHARES, cells))
    product = me.Product({"i": values, "j": values})
    for support in me.Finite(cells), me.Finite(cells.to_frame(index=False)), product:
        fit = me.solve(support, margin)
        assert_allclose(fit.pmf(cells), SHARES)
        assert_allclose(fit.pmf(cells.swaplevel()), SHARES)
