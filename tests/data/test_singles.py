"""On float32, a step falls where the decimals say."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import maxent as me
from maxent.data import singles

X = np.array([0.1, 0.2, 0.3, 0.4], "float32")
FRAME = pd.DataFrame({"x": X, "k": [1, 2, 3, 4]})
SHARES = {0.1: 1, 0.2: 2, 0.3: 3, 0.4: 4}


@pytest.mark.parametrize(
    ("points", "function"),
    [
        (X, lambda x: np.where(x <= 0.2, 1.0, 0.0)),
        (X, lambda x: np.where(x <= 0.2, 1, 0)),
        (FRAME, lambda f: (f.x <= 0.2) * 1.0),
        (FRAME, lambda f: (f[["x"]] <= 0.2) * 1.0),
        (FRAME, lambda f: f[["x"]] <= 0.2),
        (FRAME.set_axis([0, 1], axis=1), lambda f: (f[0] <= 0.2) * 1.0),
        (pl.from_pandas(FRAME), lambda f: (f["x"] <= 0.2).cast(pl.Float64)),
        (pa.table(FRAME), lambda f: np.where(f["x"].to_numpy() <= 0.2, 1.0, 0.0)),
    ],
)
def test_a_step_in_any_type(points, function):
    fitted = me.solve(me.Finite(points), me.Moment(function, 0.8))
    assert fitted.probabilities == pytest.approx([0.4, 0.4, 0.1, 0.1])


@pytest.mark.parametrize(
    ("points", "function"),
    [(X, lambda x: x <= 0.2), (X, lambda x: float(x <= 0.2)), (FRAME, lambda r: r["x"] <= 0.2)],
)
def test_a_step_of_one_point(points, function):
    fitted = me.solve(me.Finite(points), me.Moment(function, 0.8, vectorized=False))
    assert fitted.probabilities == pytest.approx([0.4, 0.4, 0.1, 0.1])


def test_smooth_features_keep_double_precision():
    points = X + np.float32(1000)
    uniform = me.solve(me.Finite(points))
    for function in (lambda x: x**2 - 1000_500), (lambda x: x**20):
        expected = function(points.astype(float)).mean()
        assert uniform.expect(function) == pytest.approx(expected, rel=1e-12)


def test_an_event_on_dask():
    moment = me.Moment(lambda f: f.x <= 0.2, 0.8)
    result = me.reweight(dd.from_pandas(FRAME, 2), constraints=[moment], total=1)
    assert np.asarray(result.weights.compute()) == pytest.approx([0.4, 0.4, 0.1, 0.1])


def test_levels_are_their_decimals():
    fitted = me.solve(me.Finite(FRAME), me.Marginal("x", SHARES))
    assert fitted.probabilities == pytest.approx([0.1, 0.2, 0.3, 0.4])
    assert fitted.condition({"x": 0.2}).probabilities == pytest.approx([0, 1, 0, 0])
    assert me.reweight(FRAME, margins={"x": SHARES}).weights == pytest.approx([1, 2, 3, 4])


def test_the_edges_of_bins_in_a_formula():
    rows = FRAME.assign(yes=[1, 3, 7, 9], no=[9, 7, 3, 1])
    model = me.logit("yes + no ~ pd.cut(x, [0, 0.2, 0.4])", rows)
    assert model.predict_proba(rows)[:, 1] == pytest.approx([0.2, 0.2, 0.8, 0.8])


@pytest.mark.parametrize("vectorized", [True, False])
@pytest.mark.parametrize("step", [lambda x: x <= 0.2, lambda x: 1.0 * (x <= 0.2)])
def test_a_step_on_a_product_falls_where_it_was_meant(step, vectorized):
    support = me.Product({"x": np.array([0.1, 0.2, 0.3], np.float32), "k": [0, 1]})
    fitted = me.solve(support, me.Moment(step, 0.5, over=["x"], vectorized=vectorized))
    np.testing.assert_allclose(fitted.marginal("x"), [0.25, 0.25, 0.5])


@pytest.mark.parametrize(
    "step",
    [lambda f: (f.x <= 0.2).astype(float), lambda f: f[["x"]] <= 0.2],
    ids=["floats", "frame"],
)
def test_a_step_of_any_type_on_dask_falls_where_it_was_meant(step):
    dd = pytest.importorskip("dask.dataframe")
    table = pd.DataFrame({"x": np.array([0.1, 0.2, 0.3] * 2, np.float32)})
    frame = dd.from_pandas(table, npartitions=2)
    weights = me.reweight(frame, constraints=[me.Moment(step, 0.5)]).weights.compute()
    np.testing.assert_allclose(weights, [0.75, 0.75, 1.5] * 2, rtol=1e-6)


EDGES = [0, 0.2, 0.4]
STEPS = {
    "codes": lambda x: pd.cut(x, EDGES, labels=False) == 0,
    "floats": lambda x: 1.0 - pd.cut(x, EDGES, labels=False),
    "dummies": lambda x: pd.get_dummies(pd.cut(x, EDGES)).iloc[:, :1],
    "digitize": lambda x: 2 - np.digitize(x, EDGES, right=True),
    "float64": lambda x: x <= np.float64(0.2),
    "sparse": lambda x: sparse.csr_array(np.asarray(x <= 0.2)[:, None]),
    "own value": lambda x: 1.0 * ~(x >= X[2]),
    "own value, equal": lambda x: 1.0 * ((x == X[0]) | (x == X[1])),
    "own edges": lambda x: pd.cut(x, [*X[::2].tolist(), 1], right=False, labels=False) == 0,
}


@pytest.mark.parametrize("name", STEPS)
def test_a_step_falls_at_a_decimal_or_at_a_value_of_the_data(name):
    step = STEPS[name]
    for support, moment, asked in [
        (me.Finite(X), me.Moment(step, 0.8), X),
        (me.Finite(FRAME), me.Moment(lambda f: step(f.x), 0.8), FRAME),
        (me.Product({"x": X}), me.Moment(step, 0.8, over=["x"]), FRAME),
    ]:
        assert me.solve(support, moment).pmf(asked) == pytest.approx([0.4, 0.4, 0.1, 0.1])


def test_a_step_at_a_fraction_falls_where_it_does_in_single_precision():
    thirds = me.solve(me.Finite(np.linspace(0, 1, 4, dtype="float32")))
    assert thirds.expect(lambda x: x <= 1 / 3) == pytest.approx(0.5)


def cut(x, **options):
    if isinstance(x, pd.Series):
        return pd.cut(x, EDGES, **options)
    return x.map_partitions(pd.cut, EDGES, **options)


@pytest.mark.parametrize("is_dask", [False, True])
@pytest.mark.parametrize(
    "constraint",
    [
        me.Marginal(lambda f: (f.x > 0.2) * 1.5, {0.0: 8, 1.5: 2}),
        me.Marginal(lambda f: cut(f.x, labels=["low", "high"]), {"low": 8, "high": 2}),
        me.Marginal(lambda f: cut(f.x, labels=False), {0: 8, 1: 2}),
        me.Moment(lambda f: cut(f.x, labels=False), 0.2),
        me.Moment(lambda f: cut(f.x, labels=False) == 0, 0.8),
    ],
)
def test_bins_as_margins_and_features(constraint, is_dask):
    frame = dd.from_pandas(FRAME, 2) if is_dask else FRAME
    result = me.reweight(frame, constraints=[constraint], total=1)
    assert np.asarray(result.weights) == pytest.approx([0.4, 0.4, 0.1, 0.1])
    assert result.mean("k", given=lambda f: cut(f.x, labels=False) == 0).estimate == pytest.approx(
        1.5
    )


@pytest.mark.parametrize(("own", "asked"), [("f4", "f8"), ("f8", "f4"), ("f4", "f4")])
def test_a_point_is_found_in_either_precision(own, asked):
    points = np.array([0.2, 0.7], own)
    x = np.array([0.2, 0.7], asked)
    listed = me.solve(me.Finite(points), prior=[1, 3])
    assert listed.pmf(x) == pytest.approx([0.25, 0.75])
    assert listed.pmf(x[1]) == pytest.approx(0.75)
    assert listed.cdf(x) == pytest.approx([0.25, 1])
    rows = me.solve(me.Finite(pd.DataFrame({"x": points, "name": "a"})), prior=[1, 3])
    assert rows.cdf(x) == pytest.approx([0.25, 1])
    assert me.solve(me.Product({"x": points})).pmf({"x": x}) == pytest.approx([0.5, 0.5])


def test_short_decimals_are_those_that_are_printed():
    rng = np.random.default_rng(0)
    typed = zip(rng.integers(-(10**6), 10**6, 5000), rng.integers(-15, 6, 5000), strict=True)
    decimals = np.array([float(f"{digits}e{power}") for digits, power in typed])
    decimals = decimals[np.abs(decimals) < 2**24]
    np.testing.assert_array_equal(singles.as_decimals(decimals.astype("f4")), decimals)
