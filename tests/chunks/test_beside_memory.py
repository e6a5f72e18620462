"""Dask collections that meet data in memory keep their labels and their rows, or are refused."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.gamma(2, 1, 200), "b": RNG.gamma(3, 1, 200)})
TABLE["y"] = RNG.logistic(size=200) < TABLE.a - 2
TABLE["g"] = RNG.choice(list("uvw"), 200)
SHUFFLED = TABLE.sample(frac=1, random_state=0)
FRAME = dd.from_pandas(SHUFFLED, npartitions=3)
X = TABLE[["a", "b"]]
SWAPPED = FRAME[["b", "a"]]
COUNTS = FRAME.g.value_counts()
LABELLED = {
    "target": lambda: me.solve(me.Finite(TABLE), me.Moment(["a", "b"], SWAPPED.mean())),
    "target on Dask": lambda: me.reweight(FRAME, constraints=me.Moment(["a", "b"], SWAPPED.mean())),
    "prior": lambda: me.solve(me.Finite(list("uvw")), prior=COUNTS),
    "penalty": lambda: me.LogisticRegression(l2=SWAPPED.var()).fit(X, TABLE.y),
    "sums": lambda: me.fit_table(pd.crosstab(TABLE.g, TABLE.y), {0: COUNTS}),
    "divergence": lambda: me.kl_divergence(COUNTS, TABLE.g.value_counts()),
    "support": lambda: me.Finite(SWAPPED),
    "spins": lambda: me.ising(SWAPPED > 2),
    "new spins": lambda: me.ising(X > 2).pmf(SWAPPED > 2),
    "new rows": lambda: me.GenerativeMaxEnt(me.Interval(0, 99)).fit(X, TABLE.y).predict(SWAPPED),
}


@pytest.mark.parametrize("name", LABELLED)
def test_labels_in_dask_are_not_read_as_positions(name):
    with pytest.raises((TypeError, ValueError), match=r"Dask.* Pass the result of \.compute"):
        LABELLED[name]()


@pytest.mark.parametrize(
    ("rows", "y"),
    [
        (FRAME[["a", "b"]].values, SHUFFLED.y),
        (SHUFFLED[["a", "b"]], FRAME.y.to_dask_array(lengths=True)),
        (SHUFFLED[["a", "b"]].to_numpy(), FRAME.y),
    ],
    ids=["Dask array", "pandas frame", "NumPy array"],
)
def test_rows_that_dask_has_sorted_are_not_paired_with_the_unsorted_ones(rows, y):
    with pytest.raises(ValueError, match=r"sorts by the index|may have moved its rows"):
        me.LogisticRegression().fit(rows, y)


def test_rows_that_dask_has_not_moved_pair_by_position():
    expected = me.LogisticRegression().fit(X, TABLE.y).coef_
    for rows, y in (
        (FRAME[["a", "b"]].values, FRAME.y.values),
        (FRAME[["a", "b"]].values, SHUFFLED.y.sort_index()),
        (SHUFFLED[["a", "b"]].sort_index(), FRAME.y.to_dask_array(lengths=True)),
        (da.from_array(SHUFFLED[["a", "b"]].to_numpy(), 70), SHUFFLED.y),
    ):
        assert_allclose(me.LogisticRegression().fit(rows, y).coef_, expected, atol=1e-7)


@pytest.mark.parametrize(
    "pair",
    [
        lambda frame: (frame[["a", "b"]].values, SHUFFLED.y.to_numpy()),
        lambda frame: (frame[["a", "b"]].values, da.from_array(SHUFFLED.y.to_numpy(), 50)),
        lambda frame: (SHUFFLED[["a", "b"]].to_numpy(), frame.y.to_dask_array(lengths=True)),
    ],
)
def test_an_array_that_dask_may_have_sorted_is_not_paired_with_a_bare_one(pair):
    with pytest.raises(ValueError, match=r"reset_index\(drop=True\) before"):
        me.LogisticRegression().fit(*pair(FRAME))
    renumbered = dd.from_pandas(SHUFFLED.reset_index(drop=True), npartitions=3)
    model = me.LogisticRegression().fit(*pair(renumbered))
    assert_allclose(model.coef_, me.LogisticRegression().fit(X, TABLE.y).coef_, atol=1e-6)
