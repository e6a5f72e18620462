"""Fits on a real cluster: two worker processes on the loopback address."""

import os
import pickle
import signal

import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import maxent as me
from maxent.chunks import rows as chunked
from maxent.chunks import tasks
from maxent.core.problem import Problem
from tests.chunks.test_chunks import MARGINS, arrays, assert_same_fit, cut, partitioned, people
from tests.data import test_pairing as pairing


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="2GB",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=50,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_cluster_gives_the_fit_in_memory(client):
    X, y = arrays()
    for model in me.LogisticRegression, me.ProbitRegression:
        spread, eager = model().fit(cut(X).persist(), cut(y)), model().fit(X, y)
        assert_same_fit(spread, eager)
    assert_allclose(spread.summary().table, eager.summary().table, rtol=1e-6)
    assert_allclose(spread.predict_proba(cut(X)).compute(), eager.predict_proba(X), atol=1e-8)


def test_frames_and_their_errors_cross_a_cluster(client):
    frame = people().assign(odd=lambda f: (f.index % 5000 == 7) & (f.voted == "yes"))
    with pytest.raises(me.SeparationError, match="terms odd"):
        me.logit("voted ~ age + region + odd", partitioned(frame), l2=0)
    with pytest.raises(ValueError, match="'age' is infinite"):
        me.logit("voted ~ age", partitioned(frame.replace({"age": {89: np.inf}})))
    targets = {"margins": MARGINS, "means": {"age": 50}}
    weights = me.reweight(partitioned(frame), **targets).weights
    assert_allclose(weights.compute(), me.reweight(frame, **targets).weights, rtol=1e-7)


def test_a_clusters_shuffle_keeps_rows_together_or_is_refused(client):
    frame = pairing.merged(shuffle_method="p2p")
    X = frame[pairing.TERMS]
    pairing.assert_right(pairing.fit(X, frame.y, frame.w, frame["shift"]))
    for pair in (X.persist(), frame.y.persist()), (X.values, frame.y.values):
        with pytest.raises(ValueError, match="y cannot be paired with the rows"):
            pairing.fit(*pair)
    model = pairing.in_memory()
    with pytest.raises(ValueError, match="Predictions cannot be put in the order"):
        model.predict(pairing.merged(), offset="shift")
    frame = frame.persist()
    found = model.predict_proba(frame, offset="shift").compute()
    assert_allclose(found, model.predict_proba(frame.compute(), offset="shift"))


def test_only_a_bounded_sample_reaches_the_client(client, monkeypatch):
    sizes = []

    def measured(*arguments):
        sizes.append(len(pickle.dumps(result := tasks.reduced(*arguments))))
        return result

    monkeypatch.setattr(chunked, "reduced", measured)
    X = da.random.default_rng(0).normal(size=(2_000_000, 3), chunks=(250_000, 3))
    y = X[:, 0] + da.random.default_rng(1).logistic(size=len(X), chunks=250_000) > 0
    summary = me.LogisticRegression().fit(X, y).summary("HC0")
    assert_allclose(summary.table["coef"], [0, 1, 0, 0], atol=0.01)
    assert sum(sizes) < X.nbytes / 50
    # Two samples: one describes the columns, and one gives the start.
    assert sorted(sizes)[-3] < 2000


def test_a_worker_may_die_in_the_middle(client, monkeypatch):
    (X, y), evaluate, passes = arrays(3), Problem.at, []
    before = client.run(os.getpid)

    def kill_after_the_second_pass(problem, beta):
        passes.extend([beta] * (not problem.objective.is_in_memory))
        if not problem.objective.is_in_memory and len(passes) == 3:
            held = client.has_what()
            os.kill(before[max(held, key=lambda worker: len(held[worker]))], signal.SIGKILL)
        return evaluate(problem, beta)

    monkeypatch.setattr(Problem, "at", kill_after_the_second_pass)
    assert_same_fit(me.LogisticRegression().fit(cut(X), cut(y)), me.LogisticRegression().fit(X, y))
    assert len(passes) > 3
    assert len(set(before) & set(client.run(os.getpid))) == 1
