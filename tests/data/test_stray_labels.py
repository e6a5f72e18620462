"""Labels in unusual places are still matched or refused, and blanks are still missing values."""

from collections import namedtuple
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import maxent as me


@pytest.mark.parametrize("blank", [np.nan, np.float32("nan"), pd.NA, pd.NaT])
def test_a_blank_is_neither_a_node_nor_a_link(blank):
    graph = nx.cycle_graph(5)
    graph.add_edge(0, 2, weight=blank)
    with pytest.raises(ValueError, match=r"edge \(0, 2\) has a missing weight"):
        me.graph_ensemble(graph)
    graph = nx.cycle_graph(5)
    graph.add_node(blank)
    with pytest.raises(ValueError, match="node whose label is missing"):
        me.graph_ensemble(graph)


Backwards = namedtuple("Backwards", "b a")
DAYS = pd.date_range("2020", periods=4)
VALUES = pd.Series([1.0, 2, 3, 4], DAYS)
ROWS = {"sex": list("ffmm"), "x": [1.0, 3, 1, 3]}


@pytest.mark.parametrize(
    "points", [["a", "b"], pd.DataFrame({"k": ["a", "b"]}), pd.DataFrame({"k": [1, 2]}, ["a", "b"])]
)
def test_a_named_tuple_is_a_prior_by_label(points):
    assert_allclose(me.solve(me.Finite(points), prior=Backwards(3, 1)).probabilities, [0.25, 0.75])


def test_a_named_tuple_is_in_order_only_if_no_field_is_a_label():
    assert_allclose(me.solve(me.Finite([0, 1]), prior=Backwards(3, 1)).probabilities, [0.75, 0.25])
    with pytest.raises(ValueError, match="no value for 'c'"):
        me.solve(me.Finite(["a", "c"]), prior=Backwards(3, 1))


def test_the_fields_of_a_cell_name_its_variables():
    cells = {Backwards(b, a): 1 + b + 2 * a for a in (0, 1) for b in (0, 1)}
    fit = me.solve(me.Product({"a": [0, 1], "b": [0, 1]}), me.Marginal(["a", "b"], cells))
    assert fit.pmf({"a": 1, "b": 0}) == pytest.approx(0.3)


@pytest.mark.parametrize("points", [range(4), np.eye(4), pl.DataFrame(ROWS)])
def test_indexes_that_the_points_lack_must_agree_with_each_other(points):
    support, mean = me.Finite(points), me.Moment(VALUES, 3)
    assert_allclose(me.solve(support, mean, prior=VALUES).probabilities, VALUES / 10)
    for call in (
        lambda: me.solve(support, mean, prior=VALUES[::-1]),
        lambda: me.solve(support, mean, log_prior=VALUES[::-1], normalize=False),
        lambda: me.solve(support, [mean, me.Moment(VALUES[::-1] ** 2, 10)]),
        lambda: me.solve(support, me.Moment(VALUES, 3, given=VALUES[::-1] > 1)),
        lambda: me.solve_many(support, VALUES, [3], prior=VALUES[::-1]),
    ):
        with pytest.raises(ValueError, match=r"labelled 2020-01-04.*labelled 2020-01-01"):
            call()


def test_indexes_beside_polars_rows_must_agree_with_each_other():
    rows = pl.DataFrame(ROWS)
    with pytest.raises(ValueError, match="pair the two by label"):
        me.reweight(rows, constraints=me.Moment(VALUES, 3), base_weights=VALUES[::-1])
    with pytest.raises(ValueError, match="pair the two by label"):
        me.balance(rows, VALUES > 2, ["x"], base_weights=VALUES[::-1])


@pytest.mark.parametrize("library", [pd, pl])
def test_shuffled_row_numbers_are_refused_beside_any_frame(library):
    base = pd.Series([4.0, 1, 3, 2])
    rows, targets = library.DataFrame(ROWS), {"sex": {"f": 5, "m": 5}}
    assert_allclose(me.reweight(rows, margins=targets, base_weights=base).weights, base)
    with pytest.raises(ValueError, match="To pair them by"):
        me.reweight(rows, margins=targets, base_weights=base.sort_values())


def test_years_beside_dates_are_not_row_numbers():
    with pytest.raises(ValueError, match="given for 2021, 2020, but the points are"):
        me.solve(me.Finite(pd.to_datetime(["2020", "2021"])), prior=pd.Series({2021: 3, 2020: 1}))


def test_potts_weights_may_be_labelled_by_sequence():
    counts = pd.Series({"CC": 40, "AC": 30, "CA": 20, "AA": 10})
    sequences = sorted(counts.index)
    assert_allclose(me.potts(sequences, weights=counts).pmf(sequences), [0.1, 0.3, 0.2, 0.4], 1e-6)


@pytest.mark.parametrize("n", [-1, 2.5, "3", None])
@pytest.mark.parametrize("support", [me.Finite(range(20)), me.Product({"a": [0, 1]})])
def test_the_number_of_draws_is_checked(support, n):
    with pytest.raises(ValueError, match="n must be a whole number"):
        me.solve(support).sample(n)


def test_a_list_of_one_series_is_a_labelled_target():
    support = me.Finite(pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}))
    target = [pd.Series({"b": 0.2, "a": 0.7})]
    assert_allclose(me.solve(support, me.Moment(["a", "b"], target)).mean(), [0.7, 0.2], 1e-6)
    with pytest.raises(ValueError, match="could follow either"):
        me.solve(support, me.Moment(["a", "b"], target, sigma=[0.1, 0.2]))


def test_a_named_tuple_gives_sums_by_label():
    seed = pd.DataFrame(1.0, ["a", "b"], ["x", "y"])
    assert_allclose(me.fit_table(seed, {0: Backwards(6, 2)}).table, [[1, 1], [3, 3]])


def test_sums_for_an_unsorted_long_seed_need_labels():
    seed = pd.Series(1.0, pd.MultiIndex.from_product([["b", "a"], ["x", "y"]]))
    for sums in [2, 6], pd.Series([2, 6]):
        with pytest.raises(ValueError, match="in that order or in sorted order"):
            me.fit_table(seed, {0: sums})
    assert_allclose(me.fit_table(seed, {0: {"a": 2, "b": 6}}).table, [3, 3, 1, 1])
    assert_allclose(me.fit_table(seed, {0: [4, 4], 1: [2, 6]}).table, [1, 3, 1, 3])


@pytest.mark.parametrize("vectorized", [True, False])
def test_a_function_gets_every_digit_of_a_long_integer(vectorized):
    support = me.Finite([2**60 + 1, 2**60 + 2, 4, 5])
    odd = me.Moment(lambda x: x % 2, 0.8, vectorized=vectorized)
    fit = me.solve(support, odd)
    assert_allclose(fit.probabilities, [0.4, 0.1, 0.1, 0.4], 1e-6)
    assert fit.expect(lambda x: x**2) == pytest.approx(2.0**119)
    pair = me.Product({"a": [2**60 + 1, 2**60 + 2], "b": [0, 1]})
    both = me.Moment(lambda a, b: a % 2 * b, 0.4, over=["a", "b"], vectorized=vectorized)
    assert_allclose(me.solve(pair, both).marginal("a"), [0.6, 0.4], 1e-6)
    assert fit.expect(np.log2) == pytest.approx(30.2 + 0.4 * np.log2(5))


@pytest.mark.parametrize("given", [None, lambda x: x > 0.5])
def test_a_feature_of_no_columns_constrains_nothing(given):
    nothing = me.Moment(lambda x: np.zeros((len(x), 0)), [], given=given)
    assert me.solve(me.Interval(0, 1), nothing).mean() == pytest.approx(0.5)


@pytest.mark.parametrize("library", [pd, pl])
def test_decimals_reach_a_function_as_floats(library):
    amounts = [Decimal("0.1"), Decimal("0.3"), Decimal("0.5")]
    for points, step in (
        (library.DataFrame({"k": amounts}), lambda f: f["k"] <= 0.3),
        (library.Series(amounts), lambda x: x <= 0.3),
    ):
        fit = me.solve(me.Finite(points), me.Moment(step, 0.5))
        assert_allclose(fit.probabilities, [0.25, 0.25, 0.5], 1e-6)


def test_input_in_another_layout_is_told_the_right_one():
    with pytest.raises(TypeError, match="coordinates have no names"):
        me.Box({"a": (0, 1)})
    fit = me.solve(me.Finite(pd.DataFrame(ROWS)))
    with pytest.raises(TypeError, match="this one holds columns"):
        fit.log_ratio(ROWS)
    with pytest.raises(ValueError, match="A condition takes one value"):
        fit.condition({"sex": ["f", "m"]})


def test_potts_takes_the_bytes_that_it_was_fitted_to():
    fit = me.potts([b"AA", b"AC", b"CA", b"CC"], weights=[10, 20, 30, 40])
    assert_allclose([fit.pmf(b"AC"), *fit.pmf([b"CA", b"CC"])], [0.2, 0.3, 0.4], 1e-6)
