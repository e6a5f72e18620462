"""A function sees new rows, in any library, as it saw the rows that it was fitted on."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import maxent as me

LEVELS = ["low", "mid", "high"]
RNG = np.random.default_rng(0)
CODES = RNG.integers(1, 4, 120).tolist()
GAPS = [None if row % 4 == 0 else code for row, code in enumerate(CODES)]
EDUCATION = [LEVELS[code - 1] for code in CODES]
DAYS = [dt.date(1970, 1, code) for code in CODES]
Y = (RNG.random(120) < 0.75) * 1


def containers(values):
    plain = pd.Series(values)
    yield from (pl.DataFrame({"x": values}), pa.table({"x": values}), pd.DataFrame({"x": plain}))
    yield pd.DataFrame({"x": plain.convert_dtypes()})
    if plain.dtype.kind == "i":
        yield from (pd.DataFrame({"x": plain * 1.0}), pl.DataFrame({"x": plain.to_numpy() * 1.0}))
    if isinstance(values[1], str):
        yield pd.DataFrame({"x": pd.Categorical(values, LEVELS, ordered=True)})
        yield pl.DataFrame({"x": pl.Series(values, dtype=pl.Enum(LEVELS))})
    if isinstance(values[1], dt.date):
        yield pd.DataFrame({"x": pd.to_datetime(plain)})


CASES = {
    "polars nulls": (pl.DataFrame({"x": GAPS}), GAPS, lambda x: x.is_null()),
    "polars floats": (pl.DataFrame({"x": GAPS}) * 1.0, GAPS, lambda x: (x > 1).fill_null(False)),
    "arrow nulls": (pa.table({"x": GAPS}), GAPS, pc.is_null),
    "nullable": (
        pd.DataFrame({"x": pd.array(GAPS, "Int64")}),
        GAPS,
        lambda x: (x != 2).fillna(False),
    ),
    "plain gaps": (pd.DataFrame({"x": GAPS}), GAPS, lambda x: x != 2),
    "pandas text": (pd.DataFrame({"x": CODES}), CODES, lambda x: x.astype(str) == "2"),
    "polars text": (pl.DataFrame({"x": CODES}), CODES, lambda x: x.cast(pl.String) == "2"),
    "enum": (
        pl.DataFrame({"x": pl.Series(EDUCATION, dtype=pl.Enum(LEVELS))}),
        EDUCATION,
        lambda x: x >= "mid",
    ),
    "alphabet": (pd.DataFrame({"x": EDUCATION}), EDUCATION, lambda x: x >= "mid"),
    "polars alphabet": (pl.DataFrame({"x": EDUCATION}), EDUCATION, lambda x: x >= "mid"),
    "dictionary": (
        pa.table({"x": pd.Categorical(EDUCATION, LEVELS, True)}).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
        EDUCATION,
        lambda x: x >= "mid",
    ),
    "times": (pd.DataFrame({"x": pd.to_datetime(DAYS)}), DAYS, lambda x: x == "1970-01-02"),
    "days": (pl.DataFrame({"x": DAYS}), DAYS, lambda x: x.cast(pl.Int64)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_prediction_is_the_same_from_any_container(case):
    X, values, code = CASES[case]
    model = me.ConditionalMaxEnt(lambda X, label: label * np.array(code(X["x"]), float)).fit(X, Y)
    expected = model.predict_proba(X)
    assert np.ptp(expected[:, 0]) > 0.01
    for new in containers(values):
        assert_allclose(model.predict_proba(new), expected)


def test_a_spare_column_of_the_samples_hides_no_difference_of_types():
    support = pd.DataFrame({"edu": pd.Categorical(LEVELS, LEVELS, ordered=True)})
    samples = pd.DataFrame({"id": range(120), "edu": EDUCATION})
    with pytest.raises(ValueError, match="one categorical type"):
        me.solve(me.Finite(support), me.Moment.from_samples(lambda f: f.edu >= "mid", samples))


def test_a_test_on_the_text_of_integers_is_not_quietly_false():
    fit = me.solve(me.Finite(pd.DataFrame({"k": [1, 2]})))
    with pytest.raises(ValueError, match="as floats"):
        fit.expect(lambda f: f.k.astype(str) == "2")
    assert fit.expect(lambda f: f.k.astype(int).astype(str) == "2") == pytest.approx(0.5)
    assert fit.expect(lambda f: f.k == 3) == 0


def test_new_points_of_one_column_are_read_by_its_name():
    support = pd.DataFrame({"loss": [1, 2, 3, 4]})
    fit = me.solve(me.Finite(support))
    assert_allclose(fit.pmf(support.loss[:2]), [0.25, 0.25])
    assert_allclose(fit.cdf(pd.DataFrame({"gain": [4], "loss": [2]})), 0.5)
    with pytest.raises(ValueError, match="'gain'"):
        fit.cdf(pd.DataFrame({"gain": [2]}))


def test_grouped_sums_with_a_cell_absent_are_not_a_two_way_table():
    long = pd.DataFrame({"k": [1, 1, 2, 2, 3], "y": [0, 1, 0, 1, 1], "w": [8.5, 7, 8, 6, 9]})
    with pytest.raises(ValueError, match="labels beside their counts"):
        me.mutual_information(long)


def test_a_sparse_matrix_of_keys_is_not_a_dict():
    dense = np.array([[1.0, 0], [0, 2], [3, 0]])
    expected = me.solve(me.Finite(range(3)), me.Moment(dense, [1.2, 0.5])).beta
    for r in sparse.dok_array(dense), lambda _: sparse.dok_array(dense):
        assert_allclose(me.solve(me.Finite(range(3)), me.Moment(r, [1.2, 0.5])).beta, expected)


def test_sparse_columns_as_new_rows():
    X = pd.DataFrame({"x": np.array(CODES) - 1.0})
    model = me.ConditionalMaxEnt(lambda X, label: label * X.to_numpy(float)).fit(X, Y)
    assert_allclose(model.predict_proba(X.astype(pd.SparseDtype(float, 0))), model.predict_proba(X))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_spare_column_of_the_samples_is_not_summed_with_the_others(frame):
    states = me.Finite(frame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}))
    samples = frame({"a": [0, 1], "b": [0, 1], "share": [0.75, 0.25]})
    with pytest.raises(ValueError, match="that the support lacks, among 'share'"):
        me.solve(states, me.Moment.from_samples(lambda f: f.to_numpy().sum(axis=1), samples))
    named = me.Moment.from_samples(lambda f: f["a"] + f["b"], samples, weights="share")
    assert me.solve(states, named).expect("a") == pytest.approx(0.25)


@pytest.mark.parametrize("fitted", [object, None])
def test_a_gap_in_text_is_unlike_any_label_as_it_was_in_the_fit(fitted):
    text = [None if gap is None else level for gap, level in zip(GAPS, EDUCATION, strict=True)]
    X = pd.DataFrame({"x": pd.Series(text, dtype=fitted)})
    model = me.ConditionalMaxEnt(lambda X, label: label * (X.x != "mid")).fit(X, Y)
    new = pd.DataFrame({"x": text})
    assert_allclose(model.predict_proba(new), model.predict_proba(X))
    if X.x.dtype != object:
        assert_allclose(model.predict_proba(new.convert_dtypes()), model.predict_proba(X))
