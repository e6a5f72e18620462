"""Names that come in other things than frames, and tables that name another column."""

from collections import namedtuple

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import maxent as me

CELLS = pd.MultiIndex.from_product([[0, 1], [0, 1]], names=["i", "j"])
GRID = CELLS.to_frame(index=False)
Swapped = namedtuple("Swapped", ["j", "i"])


@pytest.mark.parametrize(
    "points", [CELLS, list(GRID.itertuples(index=False)), GRID.to_records(index=False)]
)
@pytest.mark.parametrize(
    "asked",
    [
        pd.DataFrame({"j": [1], "i": [0]}),
        {"j": 1, "i": 0},
        pd.Series({"j": 1, "i": 0}),
        [Swapped(1, 0)],
    ],
)
def test_new_points_are_read_by_the_names_of_a_supports_parts(points, asked):
    assert_allclose(me.solve(me.Finite(points), prior=[1, 2, 3, 4]).pmf(asked), 0.2)


def test_named_tuples_as_keys_are_read_by_their_fields():
    prior = {Swapped(j, i): 1 + 2 * i + j for i, j in CELLS}
    assert_allclose(me.solve(me.Finite(CELLS), prior=prior).probabilities, [0.1, 0.2, 0.3, 0.4])


def test_labelled_rows_from_a_function_of_one_point_are_read_by_label():
    moment = me.Moment(lambda row: pd.Series(row).sort_values(), [0.2, 0.7], vectorized=False)
    assert_allclose(me.solve(me.Finite(GRID.set_axis([3, 2, 1, 0])), moment).mean(), [0.2, 0.7])


def test_a_list_of_series_is_a_table_by_label():
    rows = [pd.Series({"a": 1, "b": 3}), pd.Series({"a": 2, "b": 2})]
    assert me.kl_divergence(rows, [row[::-1] for row in rows]) == 0


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_names_by_column_are_read_by_label(kind):
    moment = me.Moment(["i", "j"], [0.2, 0.7], name=kind({"j": "J", "i": "I"}))
    assert me.solve(me.Finite(GRID), moment).report.table.target.to_dict() == {"I": 0.2, "J": 0.7}


def test_a_series_of_structs_is_refused():
    with pytest.raises(TypeError, match="unnest"):
        me.solve(me.Finite(GRID), me.Moment(["i", "j"], pl.Series([{"j": 0.2, "i": 0.7}])))


def test_a_function_by_position_is_refused_where_samples_and_support_disagree():
    samples = pd.DataFrame({"j": [1, 1, 1, 0], "i": [0, 0, 0, 1]})
    with pytest.raises(ValueError, match="takes columns by position"):
        me.solve(me.Finite(GRID), me.Moment.from_samples(lambda f: f @ [0.8, 0.2], samples))
    fit = me.solve(me.Finite(GRID), me.Moment.from_samples(lambda f: f.to_numpy(), samples))
    assert_allclose(fit.mean(), [0.25, 0.75])


def test_a_margin_that_is_named_for_another_column_is_refused():
    of_j = pd.Series([1, 3]).rename_axis("j")
    with pytest.raises(ValueError, match="named 'j', as another variable"):
        me.reweight(GRID, margins={"i": of_j})
    with pytest.raises(ValueError, match="named 'j', as another variable"):
        me.solve(me.Finite(GRID), me.Marginal("i", of_j))
    with pytest.raises(ValueError, match="themselves indexed by it"):
        me.reweight(GRID, margins={"i": {0: of_j, 1: of_j}}, by="j")


@pytest.mark.parametrize("source", [[3, 17, 25, 40], [0, 0, 1, 1]])
def test_a_margin_may_keep_the_name_of_the_column_that_it_was_made_from(source):
    table = pd.Series([2, 6]).rename_axis("age")
    assert_allclose(
        me.reweight(GRID.assign(age=source), margins={"i": table}).weights, [1, 1, 3, 3]
    )


def test_totals_of_99_and_101_are_rounding():
    result = me.reweight(GRID, margins={"i": {0: 33, 1: 66}, "j": {0: 50.5, 1: 50.5}})
    assert_allclose(result.weights / result.weights.sum(), np.array([1, 1, 2, 2]) / 6)


@pytest.mark.parametrize("how", ["count", "sum"])
def test_arrows_grouped_counts_are_not_read_as_a_variable(how):
    rows = pa.table({"k": [1, 1, 1, 2, 3, 3], "t": [0, 1, 1, 0, 0, 1], "w": [1] * 6})
    grouped = rows.group_by(["k", "t"]).aggregate([("w", how)])
    with pytest.raises(ValueError, match=f"'w_{how}'"):
        me.mutual_information(grouped)
    with pytest.raises(ValueError, match=f"'w_{how}'"):
        me.loglinear(grouped, [["k"], ["t"]])


AMOUNTS = pd.Series([1.0, 6, 2, 1], CELLS)
SHARES = [0.1, 0.6, 0.2, 0.1]
# The same tuples in the same order, which mean other cells.
TRANSPOSED = AMOUNTS.swaplevel().sort_index()


@pytest.mark.parametrize("points", [CELLS, GRID, pd.DataFrame({"x": range(4)}, CELLS)])
@pytest.mark.parametrize("names", [["j", "i"], ["j", None]])
def test_the_levels_of_an_index_are_matched_by_name(points, names):
    prior = TRANSPOSED.rename_axis(names)
    assert_allclose(me.solve(me.Finite(points), prior=prior).probabilities, SHARES)


def test_named_tuples_as_keys_are_matched_to_a_frames_columns():
    prior = {Swapped(*cell): amount for cell, amount in TRANSPOSED.items()}
    assert_allclose(me.solve(me.Finite(GRID), prior=prior).probabilities, SHARES)


def test_a_classifier_refuses_weights_whose_levels_are_swapped():
    X = pd.DataFrame({"x": [0, 0, 1, 1]}, CELLS)
    with pytest.raises(ValueError, match="index of sample_weight does not match"):
        me.LogisticRegression().fit(X, [0, 1, 0, 1], sample_weight=TRANSPOSED)


def test_features_and_sums_whose_levels_are_swapped_are_read_by_name():
    X = AMOUNTS.to_frame("x")
    fits = [
        me.ConditionalMaxEnt(lambda X, label, f=f: f(X.x) * label).fit(X, [0, 1, 0, 1]).beta_
        for f in (lambda x: x, lambda x: x.swaplevel().sort_index())
    ]
    assert_allclose(*fits)
    table = me.fit_table(pd.DataFrame(1.0, CELLS, ["a", "b"]), {0: TRANSPOSED}).table
    assert_allclose(table.sum(axis=1), AMOUNTS)


@pytest.mark.parametrize(
    "support",
    [
        me.Product({"j": [0, 1], "i": [0, 1]}),
        me.Finite(TRANSPOSED.index),
        me.Finite(GRID[["j", "i"]]),
    ],
)
def test_two_results_meet_by_the_names_of_their_parts(support):
    first = me.solve(me.Finite(CELLS), prior=AMOUNTS)
    second = me.solve(support, me.Marginal(["i", "j"], AMOUNTS))
    assert me.kl_divergence(first, second) == pytest.approx(0, abs=1e-12)
    assert me.kl_divergence(second, first) == pytest.approx(0, abs=1e-12)
    assert_allclose(me.solve(me.Finite(CELLS), prior=second).probabilities, SHARES)


def test_samples_in_another_order_than_a_points_parts_are_refused():
    with pytest.raises(ValueError, match="Give both one order"):
        me.solve(me.Finite(CELLS), me.Moment.from_samples(np.asarray, GRID[["j", "i"]]))


def test_a_list_of_series_is_refused_as_a_feature():
    counts = pd.Series({"a": 3, "b": 1})
    with pytest.raises(TypeError, match="rows or columns"):
        me.solve(me.Finite(["a", "b"])).expect([counts, counts[::-1]])


def test_a_crosstab_may_have_a_level_that_is_spelt_like_a_variable():
    rows = GRID.assign(j=["i", "k", "i", "k"])
    table = pd.DataFrame([[1, 6], [2, 1]], columns=["i", "k"]).rename_axis(index="i", columns="j")
    assert_allclose(me.reweight(rows, margins={("i", "j"): table}).weights, AMOUNTS)


@pytest.mark.parametrize(
    "asked", [pl.DataFrame({"column_1": [0.5], "column_0": [0.1]}), [pd.Series({1: 0.5, 0: 0.1})]]
)
def test_numbered_coordinates_are_put_in_order(asked):
    box = me.Box(pd.Series({1: (0, 10), 0: (0, 1)}))
    assert box.bounds.tolist() == [[0, 1], [0, 10]]
    fit = me.solve(box, me.Moment(lambda x: x[:, 1], 2))
    assert_allclose(fit.pdf(asked), fit.pdf([0.1, 0.5]))


def test_the_levels_of_one_row_of_cells_are_matched_by_name():
    assert me.kl_divergence(AMOUNTS, TRANSPOSED.to_frame().T) == 0


def test_a_seed_whose_axes_are_named_by_each_others_numbers_is_refused():
    with pytest.raises(ValueError, match="axis 0 is named 1"):
        me.fit_table(AMOUNTS.rename_axis([1, 0]).unstack(), {0: [9, 1]})


def test_nodes_that_are_digits_as_text_must_be_in_order_for_an_array():
    with pytest.raises(ValueError, match="order of the numbers"):
        me.ising(np.ones((4, 3)), graph=nx.parse_edgelist(["1 2", "0 1"]))


def test_series_in_a_list_are_read_by_label_where_the_names_are_numbers():
    row = pd.Series([0, 1])
    fit = me.solve(me.Product({1: [0, 1], 0: [0, 1]}), [me.Moment(1, 0.9), me.Moment(0, 0.2)])
    assert_allclose(fit.pmf([row]), 0.72)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((60, 2)), columns=[1, 0])
    y = (rng.random(60) < X[1]).astype(int)
    for model in me.PresenceMaxEnt(), me.ConditionalMaxEnt(lambda X, c: np.asarray(X) * c):
        predict = getattr(model.fit(X, y), "predict_proba", model.predict)
        assert_allclose(predict([row]), predict(row.to_frame().T))


def test_samples_as_named_tuples_are_read_by_their_fields():
    samples = [Swapped(j=0.6, i=0.2), Swapped(j=0.8, i=0.4)]
    fit = me.solve(me.Finite(GRID), me.Moment.from_samples(lambda rows: rows, samples))
    assert_allclose(fit.mean(), [0.3, 0.7])


@pytest.mark.parametrize("fit", [me.ising, me.potts])
def test_samples_keep_their_fields_in_any_container(fit):
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, 3)), columns=list("cab"))
    path = nx.path_graph("abc")
    records = rows.to_records(index=False)
    tuples = pd.Series(list(rows.itertuples(index=False)))
    expected = fit(rows, graph=path).pmf(rows)
    for samples in records, list(records), tuples, pd.MultiIndex.from_frame(rows):
        assert_allclose(fit(samples, graph=path).pmf(records), expected, 1e-6)
    with pytest.raises(TypeError, match="a list of dicts"):
        fit(rows.to_dict("records"))


def test_a_feature_of_named_tuples_is_read_by_field():
    rows = [Swapped(j, i) for i, j in CELLS]
    moment = me.Moment(rows, {"i": 0.2, "j": 0.6}, name=["i", "j"])
    assert_allclose(me.solve(me.Finite(range(4)), moment).probabilities @ GRID, [0.2, 0.6], 1e-6)


@pytest.mark.parametrize(
    "support", [me.Finite(GRID.to_numpy()), me.Product({0: [0, 1], 1: [0, 1]})]
)
def test_a_list_of_masked_rows_is_read_as_the_masked_array_is(support):
    rows = np.ma.array([[0, 1], [1, 1]], mask=[[0, 1], [0, 0]])
    if isinstance(support, me.Finite):
        assert_allclose(me.solve(support).pmf(list(rows)), [np.nan, 0.25])
    else:
        with pytest.raises(ValueError, match="1 missing"):
            me.solve(support).pmf(list(rows))
