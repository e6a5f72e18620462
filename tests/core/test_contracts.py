"""What the core asks of every cumulant, feature storage, back end and objective."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import add

import dask
import dask.array as da
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from maxent.chunks.rows import Chunks
from maxent.chunks.tasks import Node
from maxent.core import cumulants
from maxent.core.block import Block
from maxent.core.cumulants import Bernoulli, Choice, Exp, LogSumExp, Probit, Softmax
from maxent.core.dual import Dual
from maxent.core.features import PerClass, PerOutcome, PerRow, Ragged, symmetric_contrast
from maxent.core.fit import fit
from maxent.core.inference import cluster_totals, score_products
from maxent.core.options import Options
from maxent.core.penalty import Penalty
from maxent.core.pooled import Pooled
from maxent.core.problem import Problem
from maxent.core.scales import Scales
from maxent.core.units import Units
from maxent.distributions.constraints import Constraints, Evaluated, Targets
from maxent.distributions.factored import tree
from maxent.distributions.factored.dual import Factored
from maxent.distributions.factored.elimination import eliminate
from maxent.distributions.factored.features import Features
from maxent.distributions.factored.variables import Variables
from maxent.graphs.degrees import Classes, find_forcing
from maxent.graphs.pairs import Pairs
from maxent.linalg import (
    Centred,
    Codes,
    InMemory,
    Ramps,
    Stack,
    View,
    WithIntercept,
    as_dense,
    matrix,
    parallel,
    wrap,
)

ROWS, COLUMNS = 60, 5


def numbers(columns=COLUMNS, rows=ROWS):
    rng = np.random.default_rng(columns)
    return rng.standard_normal((rows, columns)) * (rng.random((rows, columns)) < 0.6)


def codes(width=COLUMNS):
    rng = np.random.default_rng(1)
    return Codes(rng.integers(width + 1, size=ROWS), width, 1, rng.standard_normal(ROWS))


def ramps():
    """Hinges, one of them of another variable, and a step."""
    ends = np.array([[-1, 0, 0.5, -0.5, 0], [1, 2, 1.5, 0.3, 0]])
    return Ramps(np.array([0, 0, 0, 2, 2]), *ends).at(numbers(3).T)


STORAGES = {
    "ramps": ramps,
    "changed ramps": lambda: View(ramps(), None, None, np.arange(5) / 5, np.full(5, 0.5)),
    "stacked ramps": lambda: Stack(
        [wrap(numbers(1)), ramps().changed(np.array([1, 4]), None, None), codes(2)]
    ),
    "dense": lambda: wrap(numbers()),
    "single precision": lambda: wrap(numbers().astype(np.float32)),
    "sparse": lambda: wrap(sparse.csr_array(numbers())),
    "codes": codes,
    "stack": lambda: Stack([wrap(numbers(1)), codes(2), wrap(sparse.csr_array(numbers(2)))]),
    "view": lambda: View(
        wrap(numbers(9, 2 * ROWS)), np.arange(ROWS) * 2, np.arange(5), np.ones(5), np.full(5, 0.5)
    ),
    "centred": lambda: Centred(wrap(numbers()), np.arange(5) / 5),
    "intercept": lambda: WithIntercept(wrap(numbers(4))),
}


def labelled(rng, features, outcomes, shape):
    weights = rng.dirichlet(np.full(features.groups, 5))
    outcome = None if outcomes is None else rng.integers(outcomes, size=features.groups)
    return Block(features, weights, outcome, rng.standard_normal(shape) / 2)


def ragged(rng, X):
    starts = np.concatenate([[0], np.cumsum([1, 2, 3] * 10)])
    return Block(Ragged(X, starts), rng.dirichlet(np.full(30, 5)))


def counted(rng, X):
    block = ragged(rng, X)
    shares = rng.random(ROWS) / 4 * (rng.random(ROWS) < 0.6)
    return Block(block.features, block.weights, shares, rng.standard_normal(ROWS) / 2)


def per_class(rng, X):
    return labelled(rng, PerClass(X, symmetric_contrast(3)), 3, (3, ROWS))


MODELS = {
    "distribution": (LogSumExp(), lambda rng, X: labelled(rng, PerRow(X), None, ROWS)),
    "free mass": (Exp(), lambda rng, X: labelled(rng, PerRow(X), None, ROWS)),
    "clipped mass": (Exp(0.6, 1.7), lambda rng, X: labelled(rng, PerRow(X), None, ROWS)),
    "counts": (Exp(), lambda rng, X: labelled(rng, PerRow(X), 4, ROWS)),
    "logit": (Bernoulli(), lambda rng, X: labelled(rng, PerRow(X), 2, ROWS)),
    "probit": (Probit(), lambda rng, X: labelled(rng, PerRow(X), 2, ROWS)),
    "softmax": (Softmax(), per_class),
    "own features": (Softmax(), lambda rng, X: labelled(rng, PerOutcome(X, 3), 3, (3, 20))),
    "declared": (Softmax(), lambda rng, X: labelled(rng, PerOutcome(X, 3), None, (3, 20))),
    "choice": (Choice(), ragged),
    "counted choices": (Choice(), counted),
}
models = pytest.mark.parametrize("model", MODELS)
storages = pytest.mark.parametrize("storage", STORAGES)


def in_dask(block):
    """Uneven chunks, one of them empty."""
    edges = [0, 7, 7, len(block) - 5, len(block)]
    parts = [block.take(slice(*edge)) for edge in pairwise(edges)]
    numbers = Node(None, (da.arange(len(parts), chunks=1),))
    return Chunks(Node(lambda number: parts[number[0]], (numbers,)), len(block))


@pytest.fixture(params=["one block", "threads", "dask"])
def back_end(request, monkeypatch):
    if request.param == "threads":
        monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 1)
    with dask.config.set(scheduler="synchronous"), parallel(2):
        yield in_dask if request.param == "dask" else InMemory


def make_dual(model, storage="dense", back_end=InMemory):
    cumulant, make_block = MODELS[model]
    rng = np.random.default_rng(0)
    block = make_block(rng, STORAGES[storage]())
    if isinstance(cumulant, LogSumExp):
        block = replace(block, weights=np.full(ROWS, 1 / ROWS))
    size = COLUMNS * block.features.width
    units = replace(Units.plain(COLUMNS), contrast=getattr(block.features, "contrast", None))
    kind = Pooled if isinstance(cumulant, LogSumExp) else Dual
    target = None
    if block.outcome is None and model != "choice":
        free = kind(InMemory(block), cumulant, Scales.ones(size), units, np.zeros(size))
        target = free.evaluate(rng.standard_normal(size) / 5)[1]
        units = replace(units, anchor=target)
    return kind(back_end(block), cumulant, Scales.ones(size), units, target)


def two_vectors(size):
    return np.random.default_rng(1).standard_normal((2, size)) / 2


def assert_derivatives(objective, beta, direction):
    gradient = objective.evaluate(beta)[1]
    remembered = objective.hessian(beta)
    ahead, behind = (objective.evaluate(beta + step * direction) for step in (1e-5, -1e-5))
    assert (ahead[0] - behind[0]) / 2e-5 == pytest.approx(gradient @ direction)
    assert_allclose((ahead[1] - behind[1]) / 2e-5, remembered @ direction, atol=1e-8)
    assert_allclose(objective.hessian(beta), remembered, atol=1e-12)
    root = objective.root(beta)
    assert_allclose(root.T @ root, remembered, atol=1e-12)


def test_every_cumulant_is_under_contract():
    kinds = [kind for kind in vars(cumulants).values() if isinstance(kind, type)]
    concrete = {k for k in kinds if issubclass(k, cumulants.Cumulant) and not k.__abstractmethods__}
    assert concrete == {type(cumulant) for cumulant, _ in MODELS.values()}


@storages
def test_a_storage_multiplies_as_its_entries_do(storage):
    loaded = STORAGES[storage]().load()
    X = as_dense(loaded.stored())
    rng = np.random.default_rng(0)
    coefficients, weights = rng.standard_normal((2, COLUMNS)), rng.standard_normal((2, ROWS))
    assert_allclose(loaded.matvec(coefficients), coefficients @ X.T, atol=1e-12)
    assert_allclose(loaded.rmatvec(weights), weights @ X, atol=1e-12)
    assert_allclose(loaded.gram(weights), [X.T * row @ X for row in weights], atol=1e-12)
    assert_allclose(loaded.entrywise(np.square).rmatvec(weights), weights @ X**2, atol=1e-12)
    assert_allclose(loaded.entrywise(np.abs).rmatvec(weights), weights @ abs(X), atol=1e-12)
    for rows in slice(3, 20), np.array([5, 1, 5]):
        assert_allclose(as_dense(STORAGES[storage]().take(rows).load().stored()), X[rows])


@models
@storages
def test_derivatives_agree_on_every_storage(model, storage):
    dual = make_dual(model, storage)
    assert_derivatives(dual, *two_vectors(dual.size))


@models
@pytest.mark.parametrize("storage", ["dense", "stack", "ramps"])
def test_every_back_end_gives_the_same_sums(model, storage, back_end):
    plain, dual = make_dual(model, storage), make_dual(model, storage, back_end)
    beta, direction = two_vectors(dual.size)
    assert_derivatives(dual, beta, direction)
    assert dual.evaluate(beta)[0] == pytest.approx(plain.evaluate(beta)[0], abs=1e-12)
    assert_allclose(dual.targets(), plain.targets(), atol=1e-12)
    assert_allclose(dual.diagonal_sums(beta), plain.diagonal_sums(beta), atol=1e-12)
    part, index = dual.restricted(np.arange(dual.size) % COLUMNS < 3)
    placed = np.bincount(index, beta[index], dual.size)
    assert_allclose(part.evaluate(beta[index])[1], plain.evaluate(placed)[1][index], atol=1e-12)


@models
def test_every_back_end_gives_the_same_fit(model, back_end):
    duals = make_dual(model), make_dual(model, "dense", back_end)
    problems = [Problem(dual, Penalty.none(dual.size)) for dual in duals]
    plain, other = (fit(problem, Options(tol=1e-11)) for problem in problems)
    assert_allclose(other.point.beta, plain.point.beta, atol=1e-9)
    assert_allclose(other.report.achieved, other.report.target, atol=1e-10)


def test_a_back_end_finds_and_samples_rows(back_end):
    block = make_dual("softmax").block
    rows = back_end(block)
    assert len(rows) == rows.reduce(len, combine=add) == ROWS
    heaviest = np.sort(np.argsort(-block.weights)[:9])
    top = rows.top(lambda part: part.weights, 9)
    assert_array_equal(top.offset, block.offset[:, heaviest])
    assert_array_equal(top.features.matrix.stored(), block.features.matrix.stored()[heaviest])
    assert rows.top(lambda part: np.full(len(part), -np.inf), 9) is None
    sampled = rows.sample(20).weights
    assert 20 <= len(set(sampled) & set(block.weights)) == len(sampled) <= 25
    kept = rows.map(lambda part: part.take(np.flatnonzero(part.outcome)), is_filter=True)
    assert len(kept) == np.count_nonzero(block.outcome)


@models
@pytest.mark.parametrize("storage", ["dense", "sparse", "stack"])
def test_the_recession_rows_add_up_to_the_gradient(model, storage):
    dual = make_dual(model, storage)
    beta, direction = two_vectors(dual.size)
    gradient = dual.evaluate(beta)[1]
    recession = dual.recession(beta)
    masses = recession.masses
    rows = recession.rows(np.arange(len(masses)))
    assert masses.min() > 0
    assert_allclose(masses @ rows, -gradient, atol=1e-12)
    assert_allclose(recession.rmatvec(masses), -gradient, atol=1e-12)
    assert_allclose(recession.margins(direction), rows @ direction, atol=1e-12)
    for used in masses, masses * recession.sample(8):
        assert_allclose(recession.gram(used), rows.T * used @ rows, atol=1e-12)


@models
def test_a_cumulant_changes_none_of_its_arguments(model):
    dual = make_dual(model)
    scores = dual.block.scores(dual.block.features.load(), two_vectors(dual.size)[0])
    scores.flags.writeable = dual.block.weights.flags.writeable = False
    first = dual.cumulant.value_and_slopes(scores, dual.block)[1]
    dual.cumulant.curvature(scores, dual.block)
    assert_array_equal(dual.cumulant.value_and_slopes(scores, dual.block)[1], first)


@models
@pytest.mark.parametrize("solver", ["scipy", "cvxpy"])
@pytest.mark.parametrize("strength", [0, 0.02])
def test_the_other_solvers_reach_the_same_answer_alone(model, solver, strength):
    dual = make_dual(model)
    amounts = np.full(dual.size, strength)
    problem = Problem(dual, Penalty(amounts, amounts, amounts, amounts < 0))
    with parallel():
        solve = partial(fit, problem)
        if (model, solver) == ("probit", "cvxpy"):
            with pytest.raises(ValueError, match="needs a maximum-entropy model"):
                solve(Options(solver))
            return
        newton, other = solve(Options()), solve(Options(solver))
    assert other.report.iterations > 0
    assert other.report.handover_residual < 1e-5
    assert_allclose(other.point.beta, newton.point.beta, atol=1e-6)


@pytest.mark.parametrize(
    "model", ["counts", "logit", "probit", "softmax", "own features", "choice"]
)
def test_score_products_are_those_of_each_groups_own_gradient(model):
    dual = make_dual(model)
    beta, block = two_vectors(dual.size)[0], dual.block
    alone = (dual.on(InMemory(block.take(np.array([g])))) for g in range(len(block)))
    gradients = np.array([one.evaluate(beta)[1] for one in alone])
    assert_allclose(score_products(dual, beta, 1), gradients.T / block.weights @ gradients)
    assert_allclose(score_products(dual, beta, 2), gradients.T @ gradients)
    clusters = np.arange(len(block)) % 4
    totals = np.eye(4)[clusters].T @ gradients
    assert_allclose(as_dense(cluster_totals(dual, beta, InMemory(clusters), 4).stored()), totals)


@pytest.mark.parametrize("joined", [0, 256], ids=["tree", "one clique"])
def test_a_junction_tree_agrees_with_its_derivatives(joined, monkeypatch):
    monkeypatch.setattr(tree, "JOINED_CELLS", joined)
    rng, variables = np.random.default_rng(0), Variables(dict.fromkeys(range(5), range(3)))
    links = [(0, 1), (1, 2), (2, 3), (0, 3), (3, 4)]
    cliques = tree.JunctionTree(eliminate(variables, links))
    scopes, targets = [cliques.elimination.sort(s) for s in links], Targets.exact("ab", np.ones(2))
    constraints = Constraints([Evaluated(rng.standard_normal((9, 2)), targets) for _ in scopes])
    features = Features(variables, cliques, scopes, constraints, None)
    objective = Factored(features, rng.standard_normal(cliques.cells))
    assert (len(cliques.cliques) > 1) == (not joined)
    assert_derivatives(objective, *rng.standard_normal((2, 10)))


@pytest.mark.parametrize("is_directed", [False, True])
def test_a_random_graph_agrees_with_its_derivatives(is_directed):
    graph = nx.gnp_random_graph(25, 0.3, 0, is_directed)
    graph.add_edges_from(("hub", node) for node in range(25))
    classes = Classes.of(graph)
    objective = Pairs(classes, find_forcing(graph, classes))
    assert objective.forces_a_pair
    assert_derivatives(objective, *np.random.default_rng(0).standard_normal((2, objective.size)))
