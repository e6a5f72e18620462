"""Forks during a fit, and caps on threads where BLAS cannot be asked."""

import multiprocessing
import os
import threading
from functools import cached_property

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import maxent as me
from maxent.chunks.tasks import repeatable
from maxent.distributions.constraints import Constraints
from maxent.linalg import blas, collect, parallel
from tests.problems import DIE, identity

forking = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def assert_a_child_can_fit(threads):
    def child():
        assert blas_threads() == threads
        assert collect(abs, [-1, -2]) == [1, 2]
        me.solve(DIE, me.Moment(identity, 4))
        assert blas_threads() == threads

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(20)
    process.kill()
    assert process.exitcode == 0


@forking
def test_a_fork_from_inside_a_fit():
    with threadpool_limits(2):
        before = blas_threads()
        with parallel(2):
            collect(abs, [-1, -2])
            assert_a_child_can_fit(before)
            assert set(blas_threads()) <= {1}
        assert blas_threads() == before


@forking
def test_a_fork_while_another_thread_computes_a_cached_property():
    inside, forked = threading.Event(), threading.Event()

    def parts():
        inside.set()
        forked.wait(30)
        yield from ()

    def fit():
        with parallel():
            return Constraints(parts()).targets

    assert isinstance(Constraints.targets, cached_property)
    with threadpool_limits(2):
        blas.OpenBLASController.clear_controlling_thread()
        before = blas_threads()
        thread = threading.Thread(target=fit)
        thread.start()
        inside.wait(20)
        try:
            assert_a_child_can_fit(before)
        finally:
            forked.set()
            thread.join()


@forking
def test_a_fork_while_another_thread_holds_the_settings_of_dask():
    pytest.importorskip("dask")
    inside = threading.Event()
    forked = threading.Event()

    def hold():
        with repeatable():
            inside.set()
            forked.wait(30)

    def child():
        with repeatable():
            pass

    thread = threading.Thread(target=hold)
    thread.start()
    inside.wait(20)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    forked.set()
    thread.join()
    process.join(20)
    process.kill()
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("caps", "expected"),
    [
        ({}, 6),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        ({"OMP_NUM_THREADS": "4", "VECLIB_MAXIMUM_THREADS": "2"}, 2),
        ({"MKL_NUM_THREADS": "64", "OMP_NUM_THREADS": "auto", "OPENBLAS_NUM_THREADS": "0"}, 6),
    ],
)
def test_caps_hold_where_no_blas_is_seen(caps, expected, monkeypatch):
    monkeypatch.setattr(blas, "_libraries", lambda per_thread: [])
    monkeypatch.setattr(os, "environ", dict(caps))
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(6), raising=False)
    limit = blas.BlasLimit()
    try:
        assert limit.hold() == expected
    finally:
        limit.release()
