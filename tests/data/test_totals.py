"""Totals and columns of counts are not cells of a table."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import maxent as me

CELLS = np.array([[30, 20], [10, 40]])
ROWS = pd.DataFrame({"s": list("aabb"), "i": list("xyxy")}).loc[np.repeat(range(4), CELLS.ravel())]
ROWS = ROWS.reset_index(drop=True)
G2 = stats.chi2_contingency(CELLS, correction=False, lambda_="log-likelihood").statistic


def crosstab(name="All"):
    return pd.crosstab(ROWS.s, ROWS.i, margins=True, margins_name=name)


LAYOUTS = {
    "two-way": lambda t: t,
    "reversed": lambda t: t.iloc[::-1, ::-1],
    "stacked": lambda t: t.stack(),
    "dict": lambda t: t.stack().to_dict(),
    "long": lambda t: t.stack().reset_index(name="count"),
    "polars": lambda t: pl.from_pandas(t.stack().reset_index(name="count")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["All", "TOTAL", "Grand Total"])
def test_information_leaves_out_totals_in_any_layout(layout, name):
    table = LAYOUTS[layout](crosstab(name))
    assert me.mutual_information(table) == pytest.approx(G2 / 200)
    assert me.entropy(table) == pytest.approx(stats.entropy(CELLS.ravel()))


def test_a_one_way_total_may_be_rounded():
    shares = {"Total": 100, "a": 33, "b": 33, "c": 33}
    for table in shares, pd.Series(shares), pd.Series(shares).to_frame(), pd.DataFrame([shares]):
        assert me.entropy(table) == pytest.approx(np.log(3))


def test_all_may_be_an_answer():
    assert me.entropy({"none": 2, "some": 3, "all": 4}) == pytest.approx(stats.entropy([2, 3, 4]))
    with pytest.raises(ValueError, match="could be their total"):
        me.entropy({"none": 2, "some": 3, "all": 5})


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_loglinear_leaves_out_totals(convert):
    table = convert(crosstab().stack().reset_index(name="n"))
    fitted = me.loglinear(table, [["s"], ["i"]], counts="n")
    assert (fitted.g2, fitted.df, fitted.total) == pytest.approx((G2, 1, 100))
    assert me.loglinear(table, [["s"]], counts="n").total == 100


def test_loglinear_asks_for_counts_that_were_left_unnamed():
    with pytest.raises(ValueError, match="counts='count'"):
        me.loglinear(ROWS.value_counts().reset_index(), [["s"], ["i"]])
    observations = ROWS.assign(id=range(100), size=3)
    assert me.loglinear(observations, [["s"], ["i"]]).g2 == pytest.approx(G2)


def test_fit_table_refuses_totals():
    table = crosstab()
    for seed in table, table.stack():
        with pytest.raises(ValueError, match="could be their total"):
            me.fit_table(seed, {0: table["All"], 1: table.loc["All"]})


def test_samples_are_not_the_keys_of_a_counter():
    with pytest.raises(TypeError, match="counts by value"):
        me.Moment.from_samples(np.abs, Counter([4, 4, 5]))
