"""How often the chunks are read, and chunks in which no row counts."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me
from tests.chunks.test_chunks import MARGINS, arrays, partitioned, people


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def counted(X, reads):
    def read(chunk):
        reads.append(len(chunk))
        return chunk

    return da.from_array(X, (8_000, -1)).map_blocks(read, meta=X[:0])


def test_labels_and_weights_are_checked_without_reading_x():
    X, y = arrays()
    reads = []
    model = me.LogisticRegression(class_weight="balanced")
    model.fit(counted(X, reads), y, sample_weight=np.arange(len(y)) % 3)
    assert sum(reads) == len(X)


def test_a_fit_that_needs_memory_refuses_before_it_reads():
    X, y = arrays()
    reads = []
    unknown_sizes = counted(X, reads)[da.ones(len(X), dtype=bool, chunks=8_000)]
    with pytest.raises(TypeError, match="take Dask"):
        me.LogisticRegressionCV().fit(unknown_sizes, y)
    assert not reads


def with_idle_chunks():
    """The first chunk has no weight, and the second no rows."""
    frame = people()[::8].reset_index(drop=True)
    frame.loc[:199, "base"] = 0
    frame["region"] = frame["region"].astype("category")
    frame["voted"] = frame["voted"] == "yes"
    return partitioned(frame, (200, 0, 1_300, 1_500)), frame


def test_marginal_effects_pass_over_idle_chunks():
    effects = [
        me.logit("voted ~ age * owner + region", rows, weights="base", tol=1e-11)
        .summary(weights="sampling", groups="town")
        .marginal_effects[["effect", "se"]]
        for rows in with_idle_chunks()
    ]
    assert list(effects[0].index) == list(effects[1].index)
    assert_allclose(*effects, rtol=1e-6)


def test_bounded_conditional_weights_pass_over_idle_chunks():
    targets = {
        "margins": {"size": MARGINS["size"]},
        "constraints": me.Moment("age", 58, given="owner"),
        "base_weights": "base",
        "bounds": (0.7, 1.4),
        "tol": 1e-10,
    }
    lazy, eager = (me.reweight(rows, **targets) for rows in with_idle_chunks())
    assert "Rows at a bound" in repr(eager)
    assert_allclose(lazy.weights.compute(), eager.weights, rtol=1e-6)
    assert_allclose(lazy.table[["before", "after"]], eager.table[["before", "after"]])
    assert_allclose(lazy.spread, eager.spread, rtol=1e-6)
    assert repr(lazy.mean("income", clusters="town")) == repr(eager.mean("income", clusters="town"))
    drawn = [me.plots.balance(result).lines[1].get_xdata() for result in (lazy, eager)]
    assert_allclose(*drawn)


@pytest.mark.parametrize("means", [None, {"x": 0.3}])
def test_estimates_are_refused_once_the_source_has_changed(means, tmp_path):
    def write(seed):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"x": rng.normal(size=999), "s": rng.choice(["a", "b"], 999)})
        rows.to_csv(tmp_path / "rows.csv", index=False)

    write(0)
    frame = dd.read_csv(tmp_path / "rows.csv", blocksize=None)
    result = me.reweight(frame, margins={"s": {"a": 1, "b": 3}}, means=means)
    assert result.mean(lambda f: f.s == "a").estimate == pytest.approx(0.25)
    write(1)
    for read in (lambda: result.mean("x")), (lambda: result.table):
        with pytest.raises(ValueError, match="has changed since the fit"):
            read()
