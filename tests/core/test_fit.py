"""The final check and the report, and what a fit may do to the process around it."""

import _thread
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import maxent as me
from maxent.core.block import Block
from maxent.core.cumulants import Bernoulli, LogSumExp
from maxent.core.existence.cone import Cone
from maxent.core.existence.face import Face
from maxent.core.existence.oracle import Settled
from maxent.core.existence.proof import balance
from maxent.core.features import PerRow
from maxent.core.fit import fit
from maxent.core.options import Options
from maxent.core.penalty import Penalty
from maxent.core.pooled import Pooled
from maxent.core.problem import Problem
from maxent.core.scales import Scales
from maxent.core.units import Units
from maxent.linalg import InMemory, Weighted, describe, wrap
from maxent.linalg.blas import BlasLimit
from tests.memory import peak_memory
from tests.problems import DIE, identity, labelled, solve_matrix


def on_points(points, target):
    points = np.array(points, float)
    block = Block(PerRow(wrap(points)), np.ones(len(points)), offset=np.zeros(len(points)))
    size = len(target)
    return Pooled(
        InMemory(block), LogSumExp(), Scales.ones(size), Units.plain(size), np.array(target)
    )


@pytest.mark.parametrize(("miss", "is_met"), [(5e-9, True), (2e-8, False)])
def test_the_final_check_covers_targets_that_the_minimiser_left_out(miss, is_met):
    problem = Problem(on_points([[0, 0], [1, 1]], [0.7, 0.7 + miss]), Penalty.none(2), 1e-8)
    oracle = partial(Settled, face=Face(idle=np.array([False, True])))
    if is_met:
        assert fit(problem, Options(), oracle=oracle).point.beta[0] == pytest.approx(np.log(7 / 3))
    else:
        with pytest.raises(me.ConvergenceError, match=r"largest residual is 2\.0e-08"):
            fit(problem, Options(), oracle=oracle)


@pytest.mark.parametrize("shortcut", [None, "few", "iterate"])
@pytest.mark.parametrize("height", [0, 1e-3])
def test_no_route_of_the_quick_proof_takes_a_face_for_the_interior(height, shortcut):
    loss = on_points([[0, 0], [1, 0], [0, 1], [1, 1]], [0.5, height])
    beta = np.array([0, np.log(1e-3)])
    with np.errstate(all="ignore"):
        known = balance(Cone(loss.recession(beta), Problem(loss, Penalty.none(2)), beta), shortcut)
    assert (known is not None and known.drift is None) == (height > 0)


def test_a_sample_gives_a_lower_bound_on_each_deviation():
    rng, n = np.random.default_rng(0), 100_000
    draws = (
        rng.standard_normal(n),
        rng.standard_cauchy(n),
        rng.random(n) < 0.5,
        rng.random(n) < 1e-3,
    )
    X = np.column_stack(draws)
    least = describe(InMemory(Weighted(wrap(X), np.full(n, 1 / n)))).least_deviation
    assert (least <= X.std(axis=0)).all()
    assert least[0] > 0.5


def test_reports_of_rough_fits_show_what_is_left():
    die = me.solve(DIE, me.Moment(identity, 5.5), tol=0.3)
    gap = -die.beta0 - 5.5 * die.beta[0] - die.entropy()
    assert die.report.duality_gap == pytest.approx(abs(gap))
    assert die.report.residuals == pytest.approx([die.mean() - 5.5])
    X, y = labelled(200, 2, signal=3)
    model = me.LogisticRegression(tol=0.1).fit(X, y)
    residuals = (model.predict_proba(X)[:, 1] - y) @ np.c_[np.ones(200), X] / 200
    assert_allclose(model.report_.residuals, residuals)
    assert min(abs(gap), np.abs(residuals).max()) > 1e-5


def test_importing_loads_no_heavy_library():
    code = """if True:
        import sys, maxent
        maxent.solve(maxent.Finite(range(6)), [maxent.Moment(lambda x: x, 2)])
        assert not {"sklearn", "cvxpy", "pandas"} & set(sys.modules)
        assert all(getattr(maxent, name) for name in maxent.__all__)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("form", ["double", "single", "mapped", "sparse"])
def test_a_fit_does_not_copy_its_input(form, tmp_path):
    X, y = labelled(250_000, 100)
    if form == "mapped":
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    elif form == "sparse":
        X = sparse.csr_array(X * (X > 0.8))
    elif form == "single":
        X = X.astype(np.float32)
    model = me.LogisticRegression(n_jobs=2)
    assert peak_memory(lambda: model.fit(X, y)) < 250_000 * 100 * 8 / 4


def test_cvxpy_refuses_what_it_cannot_hold():
    with pytest.raises(ValueError, match=r"300,000 exponential cones.*solver='newton'"):
        solve_matrix(np.arange(300_000.0), 10, solver="cvxpy")
    with pytest.raises(ValueError, match=r"300,000 exponential cones.*solver='newton'"):
        me.LogisticRegression(solver="cvxpy").fit(*labelled(150_000, 1))


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_fits_from_several_threads_at_once():
    problems = [labelled(40_000, 30, 2 + seed % 2, seed) for seed in range(6)]

    def fit(problem):
        return me.LogisticRegression(n_jobs=2).fit(*problem).coef_

    before = blas_threads()
    fit(problems[0])
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, problems))
        assert blas_threads() == before
    for problem, coefficients in zip(problems, together, strict=True):
        assert_array_equal(coefficients, fit(problem))


def test_the_last_thread_to_finish_lifts_the_limit_that_the_first_set():
    before, first, second = blas_threads(), BlasLimit(), BlasLimit()
    with ThreadPoolExecutor(1) as other:
        other.submit(first.hold).result()
        second.hold()
        other.submit(first.release).result()
        assert min(blas_threads()) == 1
        second.release()
        assert blas_threads() == before


def test_an_interrupt_stops_a_fit_and_leaves_nothing_behind(monkeypatch, request):
    X, y = labelled(400_000, 20)
    terms, calls = Bernoulli.value_and_slopes, []

    def interrupting(self, *arguments):
        if threading.current_thread() is not threading.main_thread():
            calls.append(self)
            if len(calls) == 3:
                _thread.interrupt_main()
        return terms(self, *arguments)

    monkeypatch.setattr(Bernoulli, "value_and_slopes", interrupting)
    # A shell starts a background job with this signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    with threadpool_limits(2):
        before, model = (threading.active_count(), blas_threads()), me.LogisticRegression(n_jobs=2)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
        # A thread that was interrupted while it was being started ends on its own.
        for thread in threading.enumerate():
            if thread.name.startswith("maxent"):
                thread.join(5)
        assert (threading.active_count(), blas_threads()) == before
    assert len(calls) < 15
    assert not hasattr(model, "classes_")


def test_the_history_names_the_fallbacks_that_fired():
    assert me.solve(DIE, me.Moment(identity, 4.5)).report.history == ()
    assert me.solve(DIE, me.Moment(identity, 6)).report.history == ("exact search for a face",)
    X, y = labelled(300, 2)
    with pytest.warns(me.SeparationWarning):
        separated = me.LogisticRegression().fit(X, X[:, 0] > 0)
    assert separated.report_.history[-1] == "ridge on separated terms"
    alike = np.column_stack([X, X[:, 0] + 1e-7 * X[::-1, 1]])
    assert "QR in place of Cholesky" in me.LogisticRegression().fit(alike, y).report_.history
    far = me.solve(
        me.Finite([0, 1, 1, 1]),
        [me.Moment(identity, 1e6, sigma=1e-9), me.Moment([0, 0, 1, 2], 1.5)],
    )
    assert far.report.history[-1] == "far noisy targets moved into the prior"
