"""Random graphs with given expected degrees."""

import itertools
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import maxent as me
from maxent.graphs import degrees, pairs
from tests.problems import assert_solved_by


def chances(ensemble, graph):
    return np.array([[ensemble.edge_probability(u, v) for v in graph] for u in graph])


def by_enumeration(graph):
    """The same problem on the list of all graphs."""
    choose = itertools.permutations if graph.is_directed() else itertools.combinations
    u, v = np.array(list(choose(range(len(graph)), 2))).T
    graphs = np.array(list(itertools.product([0, 1], repeat=len(u))))
    ends = np.eye(len(graph))[u], np.eye(len(graph))[v]
    incidence = np.hstack(ends) if graph.is_directed() else sum(ends)
    observed = nx.to_numpy_array(graph)[u, v] @ incidence
    listed = me.solve(me.Finite(graphs), me.Moment(graphs @ incidence, observed))
    return (u, v), listed


@given(st.integers(0, 10**6), st.booleans())
def test_an_ensemble_equals_the_enumeration_of_all_graphs(seed, directed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 5 if directed else 6))
    graph = nx.gnp_random_graph(size, rng.uniform(0.1, 0.9), seed, directed)
    ensemble, (index, listed) = me.graph_ensemble(graph), by_enumeration(graph)
    p, expected = chances(ensemble, graph)[index], listed.mean()
    assert_allclose(p, expected, atol=1e-8)
    assert_array_equal(p == 0, expected < 1e-12)
    assert_array_equal(p == 1, expected > 1 - 1e-12)
    assert ensemble.entropy() == pytest.approx(listed.entropy(), abs=1e-7)
    assert ensemble.report.status == listed.report.status


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_degrees_are_met_and_the_quick_test_misses_no_forced_pair(seed, directed, is_wide):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(2, 30))
    fitness = rng.standard_normal((2, size)) * rng.choice([0.5, 2, 8])
    linked = fitness[0, :, None] + fitness[int(directed)] > rng.logistic(size=(size, size))
    linked = linked & ~np.eye(size, dtype=bool) if directed else np.triu(linked, 1)
    graph = nx.from_numpy_array(linked, create_using=nx.DiGraph if directed else nx.Graph)
    with pytest.MonkeyPatch.context() as patch:
        if is_wide:
            patch.setattr(pairs, "_NEWTON_SIZE", 0)
            patch.setattr(pairs, "_BLOCK_PAIRS", 20)
        ensemble = me.graph_ensemble(graph)
        patch.setattr(degrees, "_has_tight_cut", lambda classes: True)
        careful = chances(me.graph_ensemble(graph), graph)
    p, observed = chances(ensemble, graph), nx.to_numpy_array(graph)
    assert_allclose(p, careful, atol=1e-7)
    assert_array_equal(np.isin(p, (0, 1)), np.isin(careful, (0, 1)))
    for axis, reported in enumerate([ensemble.expected_in_degrees, ensemble.expected_out_degrees]):
        assert_allclose(p.sum(axis), observed.sum(axis), rtol=0, atol=1e-8)
        assert_allclose(p.sum(axis), list(reported.values()), rtol=0, atol=1e-11)
    assert ensemble.expected_degrees == pytest.approx(dict(graph.degree), abs=2e-8)
    entropy = (special.entr(p) + special.entr(1 - p)).sum() / (1 if directed else 2)
    assert ensemble.entropy() == pytest.approx(entropy, abs=1e-5)


def test_a_path_on_four_nodes_has_forced_pairs():
    ensemble = me.graph_ensemble(nx.path_graph("abcd"))
    assert ensemble.edge_probability("b", "c") == 1
    assert ensemble.edge_probability("a", "d") == ensemble.edge_probability("a", "a") == 0
    assert ensemble.edge_probability("a", "c") == pytest.approx(0.5)
    assert ensemble.entropy(base=2) == pytest.approx(4)


@pytest.mark.parametrize(
    "graph", [nx.empty_graph(1), nx.empty_graph(3), nx.complete_graph(4), nx.star_graph(5)]
)
def test_a_graph_that_its_degrees_determine_is_the_only_sample(graph):
    ensemble = me.graph_ensemble(graph)
    assert ensemble.entropy() == 0
    assert nx.utils.graphs_equal(ensemble.sample(rng=0), graph)


@pytest.mark.parametrize(
    "graph",
    [
        nx.lollipop_graph(5, 4),
        nx.path_graph(4),
        nx.gnp_random_graph(8, 0.3, 1, directed=True),
        nx.compose(nx.star_graph(30), nx.gnp_random_graph(40, 0.1, 0)),
    ],
)
def test_sample_frequencies_agree_with_the_probabilities(graph):
    ensemble, rng, draws = me.graph_ensemble(graph), np.random.default_rng(0), 600
    p = chances(ensemble, graph)
    seen = np.mean([nx.to_numpy_array(ensemble.sample(rng)) for _ in range(draws)], axis=0)
    assert (np.abs(seen - p) <= 5 * np.sqrt(p * (1 - p) / draws)).all()
    assert abs((seen - p).sum()) < 4 * np.sqrt(2 * (p * (1 - p)).sum() / draws)


def test_labels_are_kept_and_weights_play_no_part():
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda node: ("member", node))
    ensemble = pickle.loads(pickle.dumps(me.graph_ensemble(graph, solver="scipy")))
    assert_solved_by(ensemble.report, "scipy")
    assert list(ensemble.sample(rng=0)) == list(graph)
    assert list(ensemble.sample(rng=1).edges) == list(ensemble.sample(rng=1).edges)
    assert ensemble.expected_degrees == pytest.approx(dict(graph.degree))
    assert len(ensemble.report.table) == len({degree for _, degree in graph.degree})


def test_a_graph_too_large_for_a_matrix_is_sampled():
    sample = me.graph_ensemble(nx.cycle_graph(50_000)).sample(rng=0)
    assert abs(sample.number_of_edges() - 50_000) < 1000


@pytest.mark.parametrize(
    ("graph", "options", "error", "message"),
    [
        (nx.MultiGraph([(0, 1)]), {}, ValueError, "multigraph"),
        (nx.DiGraph([(0, 1), ("x", "x")]), {}, ValueError, "self-loops, at 'x'"),
        (nx.Graph(), {}, ValueError, "no nodes"),
        (np.eye(2), {}, TypeError, "networkx graph"),
        (nx.path_graph(5), {"solver": "cvxpy"}, ValueError, "cvxpy"),
        (nx.karate_club_graph(), {"max_iter": 1}, me.ConvergenceError, "max_iter"),
    ],
)
def test_what_cannot_be_honoured_is_refused(graph, options, error, message):
    with pytest.raises(error, match=message):
        me.graph_ensemble(graph, **options)


def test_an_unknown_node_is_named():
    with pytest.raises(ValueError, match=r"no node '1'\. Is '1' another spelling of 1"):
        me.graph_ensemble(nx.path_graph(5)).edge_probability(0, "1")


def test_a_view_of_a_graph_keeps_each_nodes_degrees():
    graph = nx.gnp_random_graph(60, 0.2, 0, directed=True)
    views = (
        graph.subgraph(range(50, 3, -3)),
        graph.reverse(False),
        graph.to_undirected(as_view=True),
    )
    for view in views:
        assert me.graph_ensemble(view).expected_degrees == pytest.approx(dict(view.degree))


def test_an_edge_of_no_weight_may_be_no_edge():
    graph = nx.cycle_graph(5)
    graph.add_edge(0, 2, weight=0.0)
    with pytest.raises(ValueError, match=r"\(0, 2\) has a weight of 0"):
        me.graph_ensemble(graph)
