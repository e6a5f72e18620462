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
