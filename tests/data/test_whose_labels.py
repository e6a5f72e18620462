"""Labels that could be taken for positions, or for those of another variable."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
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


COMMUTERS = pd.DataFrame(
    {
        "home": list("aaaabbbb"),
        "work": list("abababab"),
        "sex": list("ffmmffmm"),
        "x": [1, 2, 3, 4] * 2,
    }
)
JOBS = pd.Series([10, 90], pd.Index(["a", "b"], name="work"), name="n")


@pytest.mark.parametrize(
    "aims",
    [
        {"by": "home", "margins": {"sex": pd.DataFrame({"f": JOBS, "m": JOBS})}},
        {"by": "home", "total": JOBS},
        {"by": "home", "totals": {"x": 10 + JOBS / 100}},
        {"by": "home", "means": pd.DataFrame({"x": 2 + JOBS / 100})},
        {"margins": {"home": JOBS.reset_index()}},
        {"margins": {"home": pl.from_pandas(JOBS.reset_index())}},
    ],
)
def test_reweight_refuses_the_targets_of_another_column(aims):
    with pytest.raises(ValueError, match="named 'work', as another variable"):
        me.reweight(COMMUTERS, **aims)
    assert me.reweight(COMMUTERS.drop(columns="work"), **aims).weights.sum() > 0


def test_tuples_stored_as_text_are_not_read_by_position():
    prior = pd.Series({"(1, 0)": 0.7, "(0, 1)": 0.2, "(0, 0)": 0.1})
    with pytest.raises(ValueError, match="Nothing matches"):
        me.solve(me.Finite(CELLS[:3]), prior=prior)


@pytest.mark.parametrize("first", [[0, 1], [1, 0], [5, 4, 3], [2, 3, 1]])
def test_a_column_of_codes_is_not_counted(first):
    table = pl.DataFrame(
        {"smokes": first, "mild": [15, 20, 7][: len(first)], "bad": [9] * len(first)}
    )
    with pytest.raises(ValueError, match="or the labels of its rows"):
        me.mutual_information(table)


def test_a_list_of_series_keeps_their_names():
    cloudy = pd.DataFrame({"x": [0] * 4 + [1] * 4})
    table = pd.DataFrame([[0.4, 0.3], [0.6, 0.2]], ["wet", "dry"], ["Intercept", "x"])
    for names in ["wet", "dry"], ["dry", "wet"], ["dry"], ["wet"]:
        rows = [table.loc[name] for name in names]
        model = me.LogisticRegression().fit_moments(cloudy, rows, ["dry", "wet"])
        assert_allclose(model.predict_proba(cloudy[-1:]), [[0.4, 0.6]], 1e-6)
    rows = [row for _, row in cloudy[::-1].iterrows()]
    with pytest.raises(ValueError, match="does not match the index"):
        me.LogisticRegression().fit(rows, pd.Series([0, 0, 0, 1, 0, 1, 1, 1]))


def test_categories_are_candidates_in_any_container():
    y = pd.Categorical(list("aaab"), list("abc"))
    X = np.ones((4, 1))
    model = me.ConditionalMaxEnt(lambda X, label: X * (label == "a"))
    expected = [0.75, 0.125, 0.125]
    model.fit(X, pd.arrays.ArrowExtensionArray(pa.array(y)))
    assert_allclose(model.predict_proba(X)[0], expected, 1e-6)
    counts = pd.DataFrame(np.eye(2)[y.codes], columns=pd.CategoricalIndex(["a", "b"], y.categories))
    assert_allclose(model.fit_counts(X, counts).predict_proba(X)[0], expected, 1e-6)


@pytest.mark.parametrize("vectorized", [True, False])
def test_a_function_cannot_change_the_lists_in_a_frame(vectorized):
    texts = pd.DataFrame({"words": [["a", "b"], ["c"]]})

    def ended(words):
        words.append(".")
        return len(words)

    length = (lambda f: f["words"].map(ended)) if vectorized else (lambda row: ended(row["words"]))
    fit = me.solve(me.Finite(texts), me.Moment(length, 2.25, vectorized=vectorized))
    assert_allclose(fit.probabilities, [0.25, 0.75], 1e-6)
    assert texts["words"].tolist() == [["a", "b"], ["c"]]


def test_nor_those_in_a_column_that_starts_with_text():
    texts = pd.DataFrame({"words": ["a", ["b", "c"]]})

    def emptied(words):
        return 0 if isinstance(words, str) else len(words.pop())

    me.solve(me.Finite(texts), me.Moment(lambda f: f["words"].map(emptied), 0.25))
    assert texts["words"].tolist() == ["a", ["b", "c"]]


def test_a_product_refuses_a_result_in_another_order_than_its_values():
    table = pd.Series({"c": 7, "a": 1, "b": 2})
    support = me.Product({"v": list("abc")})
    with pytest.raises(ValueError, match="in another order"):
        me.solve(support, prior={"v": lambda _: table})
    assert_allclose(
        me.solve(support, prior={"v": lambda v: table[v]}).marginal("v"), [0.1, 0.2, 0.7]
    )


def test_a_generative_model_reads_every_support_in_one_order():
    grid = pd.MultiIndex.from_product([[0, 1], [0, 1, 2]], names=["a", "b"]).to_frame(index=False)
    X = grid.to_numpy()[[0, 1, 2, 3, 4, 2, 3, 4, 5, 5]]
    y = [0] * 5 + [1] * 5
    expected = me.GenerativeMaxEnt(me.Finite(grid)).fit(X, y).predict_proba(X)
    model = me.GenerativeMaxEnt({0: me.Finite(grid), 1: me.Finite(grid[["b", "a"]])})
    assert_allclose(model.fit(X, y).predict_proba(X), expected)
    model = me.GenerativeMaxEnt(me.Finite(pd.MultiIndex.from_frame(grid[["b", "a"]])))
    named = pd.DataFrame(X, columns=["a", "b"])
    assert_allclose(model.fit(named, y).predict_proba(named), expected)
    with pytest.raises(ValueError, match="in another order"):
        me.GenerativeMaxEnt(me.Finite(grid.to_numpy())).fit(pd.DataFrame(X)[[1, 0]], y)
