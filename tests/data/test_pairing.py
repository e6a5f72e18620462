"""Dask's rows are paired only with what provably goes with them, or else refused."""

from functools import cache

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me
from maxent.chunks import tasks

N = 600
TERMS = ["x", "z"]
TOWNS = pd.DataFrame({"town": range(20), "area": 1.0})


@pytest.fixture(autouse=True)
def _on_threads():
    with dask.config.set(scheduler="threads"):
        yield


def table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(N, 3)), columns=["x", "z", "shift"])
    rows["id"] = rng.permutation(N)
    rows["town"] = rng.integers(0, 20, N)
    rows["w"] = rng.integers(1, 4, N)
    rows["y"] = rng.logistic(size=N) < rows.x - rows.z + rows["shift"]
    return rows


def spread():
    return dd.from_pandas(table(), npartitions=3)


def renumbered():
    """Each partition counts its rows from 0, as after `read_csv`."""
    return spread().reset_index(drop=True)


def merged(**options):
    return spread().merge(dd.from_pandas(TOWNS, npartitions=3), broadcast=False, **options)


def with_empty_partitions():
    frame = spread()
    nothing = frame[frame.x > 99]
    return dd.concat([nothing.partitions[0], frame, nothing.partitions[1]]).clear_divisions()


STEADY = {
    "plain": spread,
    "renumbered": renumbered,
    "filter": lambda: renumbered().query("id >= 0"),
    "repartition": lambda: renumbered().repartition(npartitions=2),
    "empty partitions": with_empty_partitions,
    "persisted merge": lambda: merged().persist(),
    "persisted shuffle": lambda: spread().shuffle("town").persist(),
    "persisted sort": lambda: spread().sort_values("town").persist(),
    "merge with a table in memory": lambda: spread().merge(TOWNS),
}
UNSTEADY = {
    "merge": merged,
    "merge on disk": lambda: merged(shuffle_method="disk"),
    "sort by tasks": lambda: renumbered().sort_values(
        "town", shuffle_method="tasks", ignore_index=True
    ),
    "broadcast": lambda: spread().merge(dd.from_pandas(TOWNS, 2), broadcast=True),
    "shuffle": lambda: spread().shuffle("town").reset_index(drop=True),
    "set_index": lambda: spread().set_index("town", drop=False),
    "sort_values": lambda: spread().sort_values("town", ignore_index=True),
}
FRAMES = STEADY | UNSTEADY


def fit(*arguments, **beside):
    return me.LogisticRegression(tol=1e-10).fit(*arguments, **beside)


@cache
def in_memory():
    rows = table()
    return fit(rows[TERMS], rows.y, rows.w, rows["shift"])


def assert_right(model):
    assert model.terms_ == TERMS
    assert_allclose(model.coef_, in_memory().coef_, rtol=1e-7)
    assert_allclose(model.loglik_, in_memory().loglik_, rtol=1e-10)


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_pairs_with_its_own_columns(kind):
    frame = FRAMES[kind]()
    assert_right(fit(frame[TERMS], frame.y, frame.w * 1.0, frame["shift"]))


@pytest.mark.parametrize("kind", ["memory", "renumbered", "merge on disk", "set_index"])
def test_columns_may_be_named(kind):
    frame = table() if kind == "memory" else FRAMES[kind]()
    model = fit(frame[[*TERMS, "y", "w", "shift"]], "y", "w", "shift")
    assert_right(model)
    rows = table()
    expected = in_memory().score(rows[TERMS], rows.y, rows.w, offset=rows["shift"])
    assert model.score(frame, "y", "w") == pytest.approx(expected)
    assert in_memory().score(frame, "y", "w", offset="shift") == pytest.approx(expected)


@pytest.mark.parametrize("make", [table, spread])
def test_a_wrong_name_is_refused(make):
    with pytest.raises(ValueError, match="There is no column 'Y'"):
        fit(make(), "Y")
    with pytest.raises(ValueError, match="y can name a column only if X is a frame"):
        fit(make()[TERMS].values, "y")


def test_passes_that_shuffle_again_keep_rows_together(monkeypatch):
    monkeypatch.setattr(tasks, "_HELD_LOCALLY", 0)
    frame = merged(shuffle_method="disk")
    lazy, eager = (me.logit("y ~ x", rows, tol=1e-10) for rows in (frame, table()))
    expected = eager.summary(groups="town").table
    assert_allclose(lazy.summary(groups=frame.town).table, expected, rtol=1e-6)
    with pytest.raises(ValueError, match="groups cannot be paired"):
        lazy.summary(groups=table().town)


@pytest.mark.parametrize("kind", STEADY)
def test_results_come_in_the_order_of_the_frame(kind):
    frame, model = STEADY[kind](), in_memory()
    found = model.predict_proba(frame, offset="shift").compute()
    rows = frame.compute()
    assert_allclose(found, model.predict_proba(rows, offset="shift"))
    targets = {"means": {"x": 0.2}, "tol": 1e-10}
    weights = me.reweight(frame, base_weights=frame.w, **targets).weights
    weighted = frame.assign(weight=weights)[["id", "weight"]].compute()
    assert weighted.id.tolist() == rows.id.tolist()
    assert_allclose(weighted.weight, me.reweight(rows, base_weights="w", **targets).weights)


@pytest.mark.parametrize("kind", UNSTEADY)
def test_a_frame_with_no_fixed_order_gives_no_results_by_row(kind):
    with pytest.raises(ValueError, match=r"Predictions cannot be put in the order.*persist"):
        in_memory().predict(UNSTEADY[kind](), offset="shift")


def test_reweighting_a_shuffled_frame_gives_estimates_but_no_weights():
    targets = {"means": {"x": 0.2}, "base_weights": lambda f: f.w / f.w.mean(), "tol": 1e-10}
    lazy, eager = (me.reweight(rows, **targets) for rows in (merged(), table()))
    assert lazy.mean("y").estimate == pytest.approx(eager.mean("y").estimate)
    with pytest.raises(ValueError, match="weights cannot be put in the order"):
        _ = lazy.weights


def test_files_pair_with_their_own_columns(tmp_path):
    spread().to_parquet(tmp_path / "parquet", write_index=False)
    spread().to_csv(tmp_path / "*.csv", index=False)
    for frame in dd.read_parquet(tmp_path / "parquet"), dd.read_csv(tmp_path / "*.csv"):
        assert_right(fit(frame[TERMS], frame.y, frame.w, frame["shift"]))
        weights = me.reweight(frame, means={"x": 0.2}, base_weights="w").weights
        expected = me.reweight(table(), means={"x": 0.2}, base_weights="w").weights
        assert_allclose(frame.assign(weight=weights).compute().weight, expected, rtol=1e-6)


def test_predictions_are_refused_if_joining_small_files_moves_rows(tmp_path):
    spread().to_parquet(tmp_path, write_index=False)
    model, stored = me.logit("y ~ x", table()), dd.read_parquet(tmp_path)[["x", "town"]]
    kept = stored.merge(TOWNS)
    assert kept.optimize().npartitions < kept.npartitions
    assert_allclose(model.predict_proba(kept).compute(), model.predict_proba(kept.compute()))
    with pytest.raises(ValueError, match="Predictions cannot be put in the order"):
        model.predict(dd.from_pandas(TOWNS, 1).merge(stored))


def test_distinct_labels_pair_separate_collections():
    rows = table()
    y = dd.from_pandas(rows.y, npartitions=5)
    assert_right(fit(spread()[TERMS], y, rows.w, spread()["shift"].persist()))
    unknown = spread().clear_divisions()
    assert_right(fit(unknown[TERMS].persist(), unknown.y.persist(), rows.w, rows["shift"]))
    by_id = spread().set_index("id")
    assert_right(fit(by_id[TERMS].persist(), by_id.y.persist(), by_id.w, by_id["shift"]))


@pytest.mark.parametrize("kind", UNSTEADY)
def test_separate_runs_of_a_shuffle_are_refused(kind):
    frame = UNSTEADY[kind]()
    X, y = frame[TERMS], frame.y
    for pair in (X.persist(), y.persist()), (X.persist(), y), (X, y.persist()):
        with pytest.raises(ValueError, match="y cannot be paired with the rows"):
            fit(*pair)
    for pair in (X.values, y.values), (X.values, table().y.to_numpy()):
        with pytest.raises(ValueError, match=r"y cannot be paired with the rows.*persist"):
            fit(*pair)


def strangers():
    rows = table()
    return {
        "array": (spread(), rows.y.to_numpy()),
        "list": (spread(), rows.y.tolist()),
        "dask array": (spread(), da.from_array(rows.y.to_numpy(), 200)),
        "another order": (spread(), rows.y[::-1]),
        "renumbered series": (dd.from_pandas(rows.set_index(rows.id + 1), 3), rows.y),
        "repeated labels": (renumbered(), renumbered().compute().y),
        "another frame": (renumbered(), dd.from_pandas(rows[::-1], 3, False).reset_index().y),
    }


@pytest.mark.parametrize("kind", strangers())
def test_values_that_may_be_of_other_rows_are_refused(kind):
    frame, values = strangers()[kind]
    calls = (
        lambda: fit(frame[TERMS], values),
        lambda: me.logit("y ~ x", frame, weights=values),
        lambda: in_memory().score(frame, values, offset="shift"),
        lambda: in_memory().predict(frame, offset=values).compute(),
        lambda: me.reweight(frame, means={"x": 0.2}, base_weights=values),
    )
    for call in calls:
        with pytest.raises(ValueError, match="pass that column's name"):
            call()


def test_one_weight_goes_with_every_row():
    rows = table()
    expected = fit(rows[TERMS], rows.y, 2).loglik_
    assert fit(spread()[[*TERMS, "y"]], "y", 2).loglik_ == pytest.approx(expected)
    assert fit(spread()[TERMS].values, rows.y, 2).loglik_ == pytest.approx(expected)


def test_an_array_does_not_pair_with_a_dask_series():
    with pytest.raises(ValueError, match="to_dask_array"):
        fit(da.from_array(table()[TERMS].to_numpy(), 200), spread().y)


def test_declared_types_are_not_believed():
    rows = table()
    rows["g"] = pd.Categorical(rows.town % 3)
    rows["y"] = pd.Categorical(rows.y, [True, False])
    declared = {"x": float, "g": float, "y": bool}
    frame = dd.from_pandas(rows[list(declared)], 2).map_partitions(lambda part: part, meta=declared)
    assert fit(frame[["x"]], frame.y).reference_ is np.True_
    with pytest.raises(ValueError, match="'g' holds labels such as 0, but Dask was told"):
        fit(frame, "y")
    with pytest.raises(TypeError, match="column 'g' holds categories"):
        me.reweight(frame, means={"g": 1})
