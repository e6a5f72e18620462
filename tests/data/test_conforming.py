"""A function gets new rows in the types that it was written for."""

from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_predict

import maxent as me

TIMES = pd.to_datetime(["2020-01-01 20:00", "2020-01-01 14:00"]).tz_localize("America/New_York")
ROWS = pd.DataFrame({"t": TIMES.as_unit("us"), "member": [False, True], "k": [1, 0]})
NOON = TIMES[1].value // 1000
COUNTS = [[2, 8], [8, 2]]
CHANGES = [
    (lambda f: f.t.dt.hour >= 18, ROWS.assign(t=ROWS.t.dt.tz_convert("UTC"))),
    (lambda f: f.t.astype("int64") > NOON, ROWS.assign(t=ROWS.t.dt.as_unit("ns"))),
    (lambda f: ~f.member, ROWS.astype({"member": object})),
    (lambda f: ~f.member, ROWS.astype({"member": int})),
    (lambda f: (f.k + f.k) / 2, ROWS.astype({"k": bool})),
]


def classifier(r, rows=ROWS):
    def features(X, label):
        return label * np.c_[np.ones(len(X)), np.asarray(r(X), float)]

    return me.ConditionalMaxEnt(features).fit_counts(rows, COUNTS)


@pytest.mark.parametrize(("r", "new"), CHANGES)
def test_the_same_values_in_another_type_give_the_same_answer(r, new):
    model = classifier(r)
    assert_allclose(model.predict_proba(new)[:, 1], [0.8, 0.2], 1e-6)
    fit = me.solve(me.Finite(ROWS), me.Moment(r, 0.8))
    assert_allclose(fit.log_ratio(new), fit.log_ratio(ROWS))


@pytest.mark.parametrize("library", [pl.from_pandas, pa.Table.from_pandas])
def test_a_time_zone_is_converted_in_any_library(library):
    def is_evening(X):
        return pl.DataFrame(X)["t"].dt.hour() >= 18

    model = classifier(is_evening, library(ROWS))
    for new in CHANGES[0][1], library(CHANGES[0][1]):
        assert_allclose(model.predict_proba(new)[:, 1], [0.8, 0.2], 1e-6)


@pytest.mark.parametrize("text", [str, object])
def test_text_for_numbers_is_refused_and_so_is_the_reverse(text):
    spelt = ROWS.assign(k=ROWS.k.astype(str).astype(text))
    for rows, new in (ROWS, spelt), (spelt, ROWS):

        def r(f, first=rows.k[0]):
            return f.k == first

        with pytest.raises(ValueError, match="Column 'k' holds"):
            classifier(r, rows).predict(new)
        with pytest.raises(ValueError, match="Column 'k' holds"):
            me.solve(me.Finite(rows), me.Moment(r, 0.8)).log_ratio(new)
        with pytest.raises(ValueError, match="Column 'k' holds"):
            me.solve(me.Finite(rows), me.Moment.from_samples(r, new))


def test_samples_in_another_zone_are_refused_only_if_that_matters():
    r, samples = CHANGES[0]
    samples = samples.iloc[[0, 0, 0, 1]]
    with pytest.raises(ValueError, match="type or time zone"):
        me.solve(me.Finite(ROWS), me.Moment.from_samples(r, samples))
    fit = me.solve(me.Finite(ROWS), me.Moment.from_samples(lambda f: f.t > TIMES[1], samples))
    assert_allclose(fit.probabilities, [0.75, 0.25], 1e-6)


def test_a_gap_in_text_reaches_a_function_of_polars():
    model = classifier(lambda X: (X["g"] == "a").fill_null(False), pl.DataFrame({"g": ["a", "b"]}))
    new = pd.DataFrame({"g": ["a", np.nan]})
    assert_allclose(model.predict_proba(new)[:, 1], [0.8, 0.2], 1e-6)


def test_a_prior_by_class_is_refused_for_recoded_labels():
    model = me.GenerativeMaxEnt(me.Interval(0, 1), class_prior={0: 0.1, 1: 0.2, 2: 0.7})
    X = np.linspace(0.1, 0.9, 20)[:, None]
    with pytest.raises(ValueError, match="has replaced the labels 1, 2"):
        cross_val_predict(model, X, [1, 2] * 10, method="predict_proba")


def test_times_that_pandas_holds_in_arrow_are_converted_too():
    r, new = CHANGES[0]
    rows, new = (pa.table(own).to_pandas(types_mapper=pd.ArrowDtype) for own in (ROWS, new))
    for fitted in ROWS, rows:
        for asked in new, CHANGES[0][1]:
            assert_allclose(classifier(r, fitted).predict_proba(asked)[:, 1], [0.8, 0.2], 1e-6)


def test_numbers_in_arrow_reach_the_function_as_numpy_holds_them():
    new = ROWS.astype({"k": "int64[pyarrow]"})
    assert_allclose(classifier(lambda f: f.k % 2).predict_proba(new)[:, 1], [0.8, 0.2], 1e-6)


def test_fields_in_another_order_than_the_fit_had_are_refused():
    rows = pd.DataFrame({"a": [1, 0], "b": [0, 1]})
    for container in (lambda f: f.to_records(index=False)), (lambda f: list(f.itertuples(False))):
        model = classifier(lambda X: pd.DataFrame(X).iloc[:, 0], container(rows))
        assert_allclose(model.predict_proba(container(rows))[:, 1], [0.8, 0.2], 1e-6)
        for new in rows[["b", "a"]], container(rows[["b", "a"]]):
            with pytest.raises(ValueError, match="in another order"):
                model.predict(new)


def test_a_dictionary_of_times_keeps_its_zone():
    rows = pd.DataFrame({"t": TIMES.repeat(4), "y": [1, 1, 1, 0, 0, 0, 0, 1]})
    table = pa.table({"t": pa.array(rows.t).dictionary_encode(), "y": rows.y})
    assert_allclose(me.logit("y ~ I(t.dt.hour >= 18)", table).coef_, [[np.log(9)]], 1e-6)


def test_a_function_cannot_change_the_labels_of_the_rows():
    rows = pd.DataFrame({"x": [1.0, 2, 3]}, [10, 20, 40])

    def r(f):
        with suppress(ValueError):  # pandas may make them read-only
            np.asarray(f.index)[:] = 0
        return f.x.to_numpy()

    me.solve(me.Finite(rows), me.Moment.from_samples(r, rows))
    assert rows.index.tolist() == [10, 20, 40]
