"""The parts of the dual core, and what a fit may do to the process around it."""

import _thread
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import maxent as me
from maxent.core.binary import Binary
from maxent.core.existence.cone import Cone
from maxent.core.existence.examine import Verdict
from maxent.core.existence.face import Face
from maxent.core.existence.proof import balance
from maxent.core.features import PerClass, PerOutcome, reference_contrast, symmetric_contrast
from maxent.core.grouped import Grouped
from maxent.core.penalty import Penalty
from maxent.core.pooled import Pooled
from maxent.core.problem import Problem
from maxent.core.scales import Scales
from maxent.core.solve import Options, solve
from maxent.distributions.constraints import Constraints, Evaluated, Targets
from maxent.distributions.factored import tree
from maxent.distributions.factored.elimination import eliminate
from maxent.distributions.factored.features import Features
from maxent.distributions.factored.loss import Factored
from maxent.distributions.factored.variables import Variables
from maxent.graphs.degrees import Classes, find_forcing
from maxent.graphs.pairs import Pairs
from maxent.linalg import WithIntercept, describe, wrap
from maxent.linalg.blas import BlasLimit
from tests.memory import peak_memory
from tests.problems import DIE, identity, labelled, solve_matrix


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


def assert_derivatives(loss, beta, direction):
    gradient, hessian = loss.evaluate(beta)[1], loss.hessian(beta)
    ahead, behind = (loss.evaluate(beta + step * direction) for step in (1e-5, -1e-5))
    assert (ahead[0] - behind[0]) / 2e-5 == pytest.approx(gradient @ direction)
    assert_allclose((ahead[1] - behind[1]) / 2e-5, hessian @ direction, atol=1e-8)
    assert_allclose(loss.root(beta).T @ loss.root(beta), hessian, atol=1e-12)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["pooled", "binary", "softmax", "own", "declared"])
def test_each_loss_agrees_with_its_derivatives_and_its_rows(kind, container):
    loss = make_loss(kind, container)
    beta, direction = np.random.default_rng(1).standard_normal((2, loss.size))
    assert_derivatives(loss, beta, direction)
    gradient = loss.evaluate(beta)[1]
    contrasts = loss.contrasts(beta)
    masses = contrasts.masses
    rows = contrasts.rows(np.arange(len(masses)))
    assert_allclose(masses @ rows, -gradient, atol=1e-12)
    assert_allclose(contrasts.rmatvec(masses), -gradient, atol=1e-12)
    assert_allclose(contrasts.margins(direction), rows @ direction, atol=1e-12)
    for used in masses, masses * contrasts.sample(8):
        assert_allclose(contrasts.gram(used), rows.T * used @ rows, atol=1e-12)


@pytest.mark.parametrize("joined", [0, 256], ids=["tree", "one clique"])
def test_the_factored_loss_agrees_with_its_derivatives(joined, monkeypatch):
    monkeypatch.setattr(tree, "JOINED_CELLS", joined)
    rng, variables = np.random.default_rng(0), Variables(dict.fromkeys(range(5), range(3)))
    links = [(0, 1), (1, 2), (2, 3), (0, 3), (3, 4)]
    cliques = tree.JunctionTree(eliminate(variables, links))
    scopes, targets = [cliques.elimination.sort(s) for s in links], Targets.exact("ab", np.ones(2))
    constraints = Constraints([Evaluated(rng.standard_normal((9, 2)), targets) for _ in scopes])
    features = Features(variables, cliques, scopes, constraints, None)
    loss = Factored(features, rng.standard_normal(cliques.cells))
    assert (len(cliques.cliques) > 1) == (not joined)
    assert_derivatives(loss, *rng.standard_normal((2, 10)))


@pytest.mark.parametrize("is_directed", [False, True])
def test_the_loss_of_a_random_graph_agrees_with_its_derivatives(is_directed):
    graph = nx.gnp_random_graph(25, 0.3, 0, is_directed)
    graph.add_edges_from(("hub", node) for node in range(25))
    classes = Classes.of(graph)
    loss = Pairs(classes, find_forcing(graph, classes))
    assert loss.forces_a_pair
    assert_derivatives(loss, *np.random.default_rng(0).standard_normal((2, loss.size)))


def on_points(points, target):
    points = np.array(points, float)
    scales = Scales(np.ones((4, len(target))))
    return Pooled(wrap(points), np.zeros(len(points)), np.array(target), scales)


@pytest.mark.parametrize(("miss", "is_met"), [(5e-9, True), (2e-8, False)])
def test_the_final_check_covers_targets_that_the_minimiser_left_out(miss, is_met):
    problem = Problem(on_points([[0, 0], [1, 1]], [0.7, 0.7 + miss]), Penalty.none(2), 1e-8)
    verdict = Verdict(Face(idle=np.array([False, True])), np.zeros(2))
    if is_met:
        assert solve(problem, Options(), verdict).point.beta[0] == pytest.approx(np.log(7 / 3))
    else:
        with pytest.raises(me.ConvergenceError, match=r"largest residual is 2\.0e-08"):
            solve(problem, Options(), verdict)


@pytest.mark.parametrize("shortcut", [None, "few", "iterate"])
@pytest.mark.parametrize("height", [0, 1e-3])
def test_no_route_of_the_quick_proof_takes_a_face_for_the_interior(height, shortcut):
    loss = on_points([[0, 0], [1, 0], [0, 1], [1, 1]], [0.5, height])
    beta = np.array([0, np.log(1e-3)])
    with np.errstate(all="ignore"):
        known = balance(Cone(loss.contrasts(beta), Penalty.none(2), beta), shortcut)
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
    least = describe(wrap(X), np.full(n, 1 / n)).least_deviation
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
    terms, calls = Binary._terms, []

    def interrupting(self, *arguments):
        if threading.current_thread() is not threading.main_thread():
            calls.append(self)
            if len(calls) == 3:
                _thread.interrupt_main()
        return terms(self, *arguments)

    monkeypatch.setattr(Binary, "_terms", interrupting)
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
