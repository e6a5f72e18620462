"""Tables of counts as pandas and polars make them, with totals or labels among the numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import maxent as me


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
    return frame.assign(k=rng.integers(1, 4, 120), y=rng.logistic(size=120) < frame.a)


@pytest.mark.parametrize("normalize", [False, "all"])
def test_the_totals_of_a_crosstab_are_not_counts(rows, normalize):
    plain = pd.crosstab(rows.k, rows.y)
    totalled = pd.crosstab(rows.k, rows.y, margins=True, normalize=normalize)
    for measure in me.entropy, me.conditional_entropy, me.mutual_information:
        assert measure(totalled) == pytest.approx(measure(plain.to_numpy()))
    assert me.kl_divergence(totalled, plain) == pytest.approx(0, abs=1e-12)


def test_a_column_of_totals_is_not_a_class():
    counts = pd.DataFrame({"no": [3, 1], "yes": [1, 2], "All": [4, 3]})
    model = me.LogisticRegression()
    assert list(model.fit_counts([[0], [1]], counts).classes_) == ["no", "yes"]
    assert len(model.fit_counts([[0], [1]], counts.assign(All=2)).classes_) == 3


def test_the_labels_beside_counts_are_not_counts(rows):
    counted = rows.k.value_counts()
    for table in counted.reset_index(), pl.Series(rows.k).value_counts():
        assert me.entropy(table) == pytest.approx(stats.entropy(counted))
        assert me.kl_divergence(table, table[::-1]) == pytest.approx(0, abs=1e-12)
    sizes = rows.groupby(["k", "y"]).size()
    wanted = me.mutual_information(sizes.unstack().to_numpy())
    assert me.mutual_information(sizes.reset_index()) == pytest.approx(wanted)
    with pytest.raises(ValueError, match="could be a two-way table"):
        me.mutual_information(sizes.reset_index(name="n"))


@pytest.mark.parametrize(
    "columns",
    [
        {"dose": [1, 2, 5], "mild": [3, 9, 4], "severe": [8, 2, 6]},
        {"Dose (mg)": [5, 1], "mild": [3, 9], "severe": [8, 2]},
        {"k": [1, 2, 5], "yes": [3, 9, 4], "no": [8, 2, 6]},
        {"k": [1, 2, 5], "0": [3, 9, 4], "1": [8, 2, 6]},
        {"k": [1, 2, 5], "a": [0.1, 0.2, 0.3], "b": [0.2, 0.1, 0.1]},
        {"k": [0.5, 1, 2], "a": [3, 9, 4], "b": [8, 2, 6]},
        {"k": [5, 1, 2], "p": [0.2, 0.3, 0.5]},
        {"k": [1, 2, 5, 10, 20], "a": [3, 9, 4, 4, 7], "b": [8, 2, 6, 1, 3]},
    ],
)
@pytest.mark.parametrize("library", [pd, pl])
def test_a_first_column_that_stands_apart_could_be_labels(columns, library):
    for measure in me.entropy, me.mutual_information:
        with pytest.raises(ValueError, match="or the labels of its rows"):
            measure(library.DataFrame(columns))


@pytest.mark.parametrize(
    "columns",
    [
        {"low": [1, 2, 5], "middle": [3, 9, 4], "high": [8, 2, 6]},
        {"a": [10, 20, 30], "b": [30, 20, 10]},
        {"maybe": [1, 2, 5], "yes": [3, 9, 4], "no": [8, 2, 6]},
        {"<1": [1, 2, 5], "1": [3, 9, 4], "2+": [8, 2, 6]},
        {"group a": [1, 2, 5], "group b": [3, 9, 4]},
        {"week 1": [1, 2, 5], "later": [3, 9, 4]},
        {"a": [0.1, 0.2, 0.3], "b": [0.2, 0.1, 0.1]},
        {"a": [1, 2, 5, 10, 20], "b": [2, 3, 9, 14, 30]},
    ],
)
def test_an_ordinary_table_of_counts_is_read_whole(columns):
    wanted = stats.entropy(np.ravel(list(columns.values())))
    assert me.entropy(pd.DataFrame(columns)) == pytest.approx(wanted)


@pytest.mark.parametrize(
    "tally",
    [
        {1: 0.2, 2: 0.8},
        pd.Series({1: 0.2, 2: 0.8}),
        pd.Series([1, 5, 5, 2, 2, 2]).value_counts(),
        pd.Series(list("abb")).value_counts(normalize=True),
    ],
)
def test_amounts_by_label_are_not_a_list_of_points(tally):
    for read in me.Finite, lambda t: me.Product({"x": t}), lambda t: me.Moment.from_samples(abs, t):
        with pytest.raises((TypeError, ValueError), match=r"a dict|an amount for each label"):
            read(tally)


def test_a_column_of_counts_is_still_a_list_of_samples():
    days = pd.DataFrame({"count": [9, 3, 5, 4]})
    assert me.Moment.from_samples(abs, days["count"][1:]).target == pytest.approx([4])


def test_a_dict_is_not_a_list_of_names(rows):
    with pytest.raises(TypeError, match="list of lists"):
        me.loglinear(rows, {"k": {1: 3}})
    with pytest.raises(TypeError, match="moments= and tolerance="):
        me.balance(rows, "y", {"k": 2})
    with pytest.raises(TypeError, match="values of a dict"):
        me.ConditionalMaxEnt(lambda X, y: X, classes={0: "no", 1: "yes"}).fit([[0], [1]], [0, 1])


def test_a_column_of_cells_is_the_table_that_its_index_labels(rows):
    plain = pd.crosstab(rows.k, rows.y).to_numpy()
    tables = [
        rows[["k", "y"]].value_counts().to_frame(),
        rows.groupby(["k", "y"]).agg(n=("a", "size")),
        rows.pivot_table(index="k", columns="y", values=["a"], aggfunc="count", margins=True),
        pd.crosstab(rows.k, rows.y, margins=True, margins_name="Overall"),
    ]
    for measure in me.entropy, me.conditional_entropy, me.mutual_information:
        assert list(map(measure, tables)) == pytest.approx([measure(plain)] * len(tables))


@pytest.mark.parametrize("labels", [int, str])
def test_labels_beside_counts_of_any_name_are_not_counts(rows, labels):
    cells = rows.astype({"k": labels, "y": labels}).groupby(["k", "y"]).size()
    with pytest.raises(ValueError, match="beside their counts in 'patients'"):
        me.mutual_information(cells.reset_index(name="patients"))
