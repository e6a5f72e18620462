"""The parts of the dual core, and what a fit may do to the process around it."""

import _thread
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import maxent as me
from maxent.dual.binary import Binary
from maxent.dual.features import PerClass, PerOutcome, reference_contrast, symmetric_contrast
from maxent.dual.grouped import Grouped
from maxent.dual.pooled import Pooled
from maxent.dual.scales import Scales
from maxent.matrices import WithIntercept, wrap
from maxent.matrices.blas import BlasLimit
from tests.problems import labelled, solve_matrix


def make_loss(kind, container):
    rng, k = np.random.default_rng(0), 2 if kind == "binary" else 3
    matrix = wrap(container(rng.standard_normal((60, 40)) * (rng.random((60, 40)) < 0.08)))
    if kind == "pooled":
        return Pooled(matrix, rng.standard_normal(60), rng.random(40), Scales(np.ones((4, 40))))
    if kind in ("own", "declared"):
        features, n, size = PerOutcome(matrix, k), 20, 40
    else:
        contrast = reference_contrast(2) if k == 2 else symmetric_contrast(k)
        features, n, size = PerClass(WithIntercept(matrix), contrast, True), 60, 41 * (k - 1)
    aims = (None, rng.random(size)) if kind == "declared" else (rng.integers(k, size=n), None)
    parts = features, rng.dirichlet(np.ones(n)), Scales(np.ones((4, size)))
    return (Binary if k == 2 else Grouped)(*parts, *aims, rng.standard_normal((k, n)))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["pooled", "binary", "softmax", "own", "declared"])
def test_each_loss_agrees_with_its_derivatives_and_its_rows(kind, container):
    loss = make_loss(kind, container)
    beta, direction = np.random.default_rng(1).standard_normal((2, loss.size))
    gradient, hessian = loss.evaluate(beta)[1], loss.hessian(beta)
    ahead, behind = (loss.evaluate(beta + step * direction) for step in (1e-5, -1e-5))
    assert (ahead[0] - behind[0]) / 2e-5 == pytest.approx(gradient @ direction)
    assert_allclose((ahead[1] - behind[1]) / 2e-5, hessian @ direction, atol=1e-8)
    assert_allclose(loss.root(beta).T @ loss.root(beta), hessian, atol=1e-12)
    contrasts = loss.contrasts(beta)
    masses = contrasts.masses
    rows = contrasts.rows(np.arange(len(masses)))
    assert_allclose(masses @ rows, -gradient, atol=1e-12)
    assert_allclose(contrasts.pull(masses), -gradient, atol=1e-12)
    assert_allclose(contrasts.margins(direction), rows @ direction, atol=1e-12)
    for used in masses, masses * contrasts.sample(8):
        assert_allclose(contrasts.gram(used), rows.T * used @ rows, atol=1e-12)


def test_importing_loads_no_heavy_library():
    code = """if True:
        import sys, maxent
        maxent.solve(maxent.Finite(range(6)), [maxent.Moment(lambda x: x, 2)])
        assert not {"sklearn", "cvxpy", "pandas"} & set(sys.modules)
        assert all(getattr(maxent, name) for name in maxent.__all__)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_fit_does_not_copy_its_input(dtype):
    X, y = labelled(250_000, 100)
    X, model = X.astype(dtype), me.LogisticRegression(n_jobs=2)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * 8 / 4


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


def test_an_interrupt_stops_a_fit_and_leaves_nothing_behind(monkeypatch):
    X, y = labelled(400_000, 20)
    terms, calls = Binary._terms, []

    def interrupting(self, *arguments):
        if threading.current_thread() is not threading.main_thread():
            calls.append(self)
            if len(calls) == 3:
                _thread.interrupt_main()
        return terms(self, *arguments)

    monkeypatch.setattr(Binary, "_terms", interrupting)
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
