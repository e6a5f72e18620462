"""Graphs whose nodes say which side they are on."""

from itertools import product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import maxent as me
from tests.graphs.test_ensembles import chances
from tests.problems import rngs


@given(rngs, st.booleans())
def test_the_ensemble_equals_the_enumeration_of_all_bipartite_graphs(rng, directed):
    sides = rng.permutation([0, 0, 1, 1, 1] if directed else [0, 0, 0, 1, 1, 1, 1])
    u, v = np.nonzero(sides[:, None] != sides if directed else sides[:, None] < sides)
    edges = rng.random(len(u)) < rng.uniform(0.2, 0.8)
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from((node, {"bipartite": "ab"[side]}) for node, side in enumerate(sides))
    graph.add_edges_from(zip(u[edges].tolist(), v[edges].tolist(), strict=True))

    graphs = np.array(list(product([0, 1], repeat=len(u))))
    ends = np.eye(len(sides))[u], np.eye(len(sides))[v]
    incidence = np.hstack(ends) if directed else sum(ends)
    listed = me.solve(me.Finite(graphs), me.Moment(graphs @ incidence, edges @ incidence))
    ensemble = me.graph_ensemble(graph)
    p = chances(ensemble, graph)
    assert_allclose(p[u, v], listed.mean(), atol=1e-8)
    assert_array_equal(p[sides[:, None] == sides], 0)
    assert ensemble.entropy() == pytest.approx(listed.entropy(), abs=1e-7)
    assert ensemble.report.status == listed.report.status


def test_samples_keep_the_sides():
    graph = nx.bipartite.random_graph(40, 25, 0.2, seed=0)
    ensemble = me.graph_ensemble(graph)
    samples = [ensemble.sample(seed) for seed in range(30)]
    side = dict(graph.nodes(data="bipartite"))
    assert dict(samples[0].nodes(data="bipartite")) == side
    assert all(side[u] != side[v] for sample in samples for u, v in sample.edges)
    assert np.mean([sample.size() for sample in samples]) == pytest.approx(graph.size(), abs=8)


def test_a_projection_is_ordinary_even_with_a_new_node():
    graph = nx.bipartite.random_graph(8, 6, 0.3, seed=1)
    projection = nx.bipartite.projected_graph(graph, range(8))
    grown = projection.copy()
    grown.add_edge(0, "unmarked")
    for marked in projection, grown:
        plain = nx.from_dict_of_lists(nx.to_dict_of_lists(marked))
        expected = chances(me.graph_ensemble(plain), marked)
        assert_allclose(chances(me.graph_ensemble(marked), marked), expected)


def test_a_bipartite_graph_with_unmarked_nodes_is_refused():
    grown = nx.davis_southern_women_graph()
    grown.add_edge("newcomer", "E1")
    one_sided = nx.Graph([("a", "newcomer"), ("b", "newcomer")])
    one_sided.add_nodes_from("ab", bipartite=0)
    for graph in grown, one_sided:
        with pytest.raises(ValueError, match="bipartite attribute, but not 'newcomer'"):
            me.graph_ensemble(graph)


def test_sides_that_contradict_the_graph_are_refused():
    graph = nx.complete_bipartite_graph(2, 3)
    graph.add_edge(0, 1)
    with pytest.raises(ValueError, match=r"edge \(0, 1\) joins two nodes with the same"):
        me.graph_ensemble(graph)
    graph.nodes[0]["bipartite"] = 2
    with pytest.raises(ValueError, match="two values"):
        me.graph_ensemble(graph)
