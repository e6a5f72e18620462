"""Infinite parameters look infinite."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import maxent as me
from tests.problems import rngs


def coded(bits, low):
    return np.where(bits, 1, low)


def draws(columns, rows=500):
    return np.random.default_rng(0).random((rows, columns)) < 0.4


@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize("is_on", [False, True])
@pytest.mark.parametrize("graph", [nx.complete_graph(4), nx.path_graph(150)], ids=len)
def test_a_constant_variable_leaves_the_others_as_they_were(low, is_on, graph):
    bits = draws(len(graph))
    bits[:, 1] = is_on
    others = [node for node in graph if node != 1]
    rest = nx.convert_node_labels_to_integers(graph.subgraph(others), ordering="sorted")
    model = me.ising(coded(bits, low), graph=graph)
    expected = me.ising(coded(bits[:, others], low), graph=rest)
    assert model.fields[1] == model.graph.nodes[1]["field"] == (inf if is_on else -inf)
    assert not model.couplings[1].any()
    assert_allclose(model.fields[others], expected.fields, atol=1e-6)
    assert_allclose(model.couplings[others][:, others], expected.couplings, atol=1e-6)


@pytest.mark.parametrize(
    ("absent", "low", "signs"),
    [
        ([(1, 1)], 0, [0, 0, -1]),
        ([(1, 1)], -1, [-1, -1, -1]),
        ([(1, 0)], 0, [-1, 0, 1]),
        ([(1, 0)], -1, [-1, 1, 1]),
        ([(0, 0)], 0, [1, 1, -1]),
        ([(0, 1), (1, 0)], 0, [-1, -1, 1]),
        ([(0, 1), (1, 0)], -1, [0, 0, 1]),
    ],
)
def test_a_pair_that_never_shows_a_state(absent, low, signs):
    bits = np.array([row for row in draws(3) if tuple(row[:2]) not in absent])
    model = me.ising(coded(bits, low))
    shown = np.array([*model.fields[:2], model.couplings[0, 1]])
    assert_array_equal(np.sign(shown) * np.isinf(shown), signs)
    assert np.isfinite([model.fields[2], *model.couplings[2]]).all()


def test_three_spins_that_never_all_agree():
    states = [state for state in product([-1, 1], repeat=3) if len(set(state)) > 1]
    model = me.ising(states)
    assert_array_equal(model.couplings, np.where(np.eye(3), 0, -inf))
    assert_allclose(model.fields, 0, atol=1e-7)


@given(rngs, st.sampled_from([0, -1]))
def test_some_ray_with_the_signs_shown_leads_to_the_fit(rng, low):
    spins = coded(rng.random((rng.integers(2, 14), 5)) < rng.random(5), low)
    spins[0, 0] = low
    model = me.ising(spins)
    states = np.array(list(product([low, 1], repeat=5)))
    first, second = np.array(list(combinations(range(5), 2))).T
    features = np.c_[states, states[:, first] * states[:, second], np.ones(32)]
    shown = np.r_[model.fields, model.couplings[first, second]]
    assert not np.isnan(shown).any()
    bounds = [{inf: (1, None), -inf: (None, -1)}.get(value, (0, 0)) for value in shown]
    on = model.pmf(states) > 0
    off = features[~on], -np.ones((~on).sum())
    level = features[on], np.zeros(on.sum())
    assert optimize.linprog(np.zeros(16), *off, *level, bounds=[*bounds, (None, None)]).success
    assert_allclose(model.log_ratio(states), model.logpmf(states), atol=1e-7)


def test_the_report_of_an_ensemble():
    graph = nx.wheel_graph(7)
    graph.add_node("alone")
    beta = me.graph_ensemble(graph).report.table["beta"]
    assert_allclose(beta[["degree 0", "degree 3", "degree 6"]], [-inf, np.log(2 / 3) / 2, inf])
