"""Labels and counts that sit among a table's other columns, and orders that could be either."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import maxent as me

CELLS = np.array([[30, 10], [12, 25], [7, 16]])
TABLE = pd.DataFrame(CELLS, pd.Index([1, 2, 5], name="k"), pd.Index(["f", "m"], name="sex"))
G2 = stats.chi2_contingency(CELLS, lambda_=0).statistic
LONG = TABLE.stack().reset_index(name="count")


@pytest.mark.parametrize(
    "table",
    [
        pd.read_csv(io.StringIO(TABLE.rename_axis(None).to_csv())),
        TABLE.set_axis([0, 1], axis=1).reset_index(),
        TABLE.set_axis([0, 1], axis=1).rename_axis(columns="y").stack().reset_index(name="total"),
        TABLE.reset_index().melt("k"),
        TABLE.reset_index(drop=True),
    ],
)
def test_labels_are_not_counted(table):
    assert me.mutual_information(table) == pytest.approx(G2 / (2 * CELLS.sum()))


@pytest.mark.parametrize(
    "table", [TABLE.reset_index(), pd.DataFrame({"k": [1, 2, 3], "f": [9, 2, 4], "m": [1, 5, 5]})]
)
def test_a_column_that_may_hold_labels_is_refused(table):
    with pytest.raises(ValueError, match="set_index"):
        me.mutual_information(table)
    with pytest.raises(ValueError, match="set_index"):
        me.fit_table(table, {0: [1, 2, 3]})


def test_a_saved_seed_keeps_its_labels():
    seed = pd.read_csv(io.StringIO(TABLE.rename_axis(None).to_csv()))
    fitted = me.fit_table(seed, {0: {5: 46, 2: 74, 1: 80}})
    np.testing.assert_allclose(fitted.table, 2 * CELLS)


@pytest.mark.parametrize(
    ("table", "name"),
    [
        (LONG[["count", "k", "sex"]], "count"),
        (LONG.assign(share=LONG["count"] / 100), "count"),
        (TABLE.reset_index().melt("k"), "value"),
    ],
)
def test_counts_are_noticed_in_any_column(table, name):
    with pytest.raises(ValueError, match=f"counts='{name}'"):
        me.loglinear(table, [["k"], ["sex"]])
    assert me.loglinear(table, [["k"], ["sex"]], counts=name).g2 == pytest.approx(G2)


def test_counts_are_not_a_potts_site():
    table = pd.DataFrame({"u": list("aabb"), "v": list("abab"), "count": [4, 1, 2, 3]})
    with pytest.raises(ValueError, match="weights='count'"):
        me.potts(table)
    assert me.potts(table, weights="count").pmf("aa") == pytest.approx(0.4)


def test_and_does_not_take_the_parity_of_a_count():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, [4, 2, 2], (200, 3)), columns=["k", "b", "y"])
    with pytest.raises(ValueError, match="join booleans"):
        me.logit("y ~ I(k & b)", data)
    rates = data.y.groupby((data.k > 0) & (data.b > 0)).transform("mean")
    model = me.logit("y ~ I((k != 0) & b)", data)
    np.testing.assert_allclose(model.predict_proba(data)[:, 1], rates, atol=1e-7)


def test_offsets_beside_unsorted_categories_need_names():
    rng = np.random.default_rng(0)
    order = ["low", "mid", "high"]
    X = rng.normal(size=(90, 1))
    labels = rng.choice(order, 90)
    y = pd.Series(pd.Categorical(labels, order))
    offset = pd.DataFrame(rng.normal(size=(90, 3)), columns=order)
    with pytest.raises(ValueError, match="offset has no labels"):
        me.LogisticRegression().fit(X, y, offset=offset.to_numpy())
    named = me.LogisticRegression().fit(X, y, offset=offset)
    plain = me.LogisticRegression().fit(X, labels, offset=offset[sorted(order)].to_numpy())
    assert named.loglik_ == pytest.approx(plain.loglik_)


@pytest.mark.parametrize(("support", "asked"), [([1, 2], "1"), (["1", "2"], 1)])
def test_a_point_of_the_wrong_type_is_not_impossible(support, asked):
    fitted = me.solve(me.Finite(support))
    with pytest.raises(ValueError, match="another spelling"):
        fitted.pmf([asked])
    assert fitted.pmf([support[0], 7]) == pytest.approx([0.5, 0])
