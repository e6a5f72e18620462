"""Distributions on a product of variables, and the log-linear and Ising models built on them."""

import itertools
import pickle
from contextlib import contextmanager

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import maxent as me
from maxent.distributions.factored import blocks, dual, existence, programme, tree
from tests.factored import all_points, random_twin
from tests.problems import assert_solved_by

seeds = st.integers(0, 10**6)
routes = st.sampled_from(["one clique", "tree", "local", "wide"])
COINS = me.Product(dict.fromkeys("abc", (0, 1)))


@contextmanager
def taking(route):
    """Send a small model the way that a large one would go."""
    with pytest.MonkeyPatch.context() as patch:
        if route != "one clique":
            patch.setattr(tree, "JOINED_CELLS", 0)
        if route in ("local", "wide"):
            patch.setattr(dual, "_CHEAP_HESSIAN", 0)
        if route == "wide":
            patch.setattr(blocks, "_MOST_FEATURES", 0)
        yield


def agree(share):
    return {(0, 0): share, (0, 1): 1 - share, (1, 0): 1 - share, (1, 1): share}


@given(seeds, routes)
def test_the_junction_tree_equals_enumeration(seed, route):
    twin = random_twin(seed)
    with taking(route):
        factored, listed = twin.solve_factored(), twin.solve_listed()
    assert_allclose(factored.beta, listed.beta, atol=1e-5)
    assert factored.beta0 == pytest.approx(listed.beta0, abs=1e-5)
    assert factored.report.redundant == listed.report.redundant
    assert factored.entropy() == pytest.approx(listed.entropy(), abs=1e-6)
    assert_allclose([factored.mean(), factored.var()], [listed.mean(), listed.var()], atol=1e-7)
    names = np.random.default_rng(seed).permutation(list(twin.values))[:3].tolist()
    assert_allclose(factored.marginal(names), listed.marginal(names), atol=1e-7)
    factored, listed = (fit.condition({names[0]: 0}) for fit in (factored, listed))
    assert_allclose(factored.pmf(twin.points), listed.probabilities, atol=1e-7)
    inside = twin.points[names[0]] == 0
    ratios = np.log(listed.probabilities[inside])
    assert_allclose(factored.log_ratio(twin.points[inside]), ratios, atol=1e-5)


@pytest.mark.parametrize("truth", ["sparse", "mixed"])
@given(seeds, routes, st.booleans())
def test_boundaries_bounds_and_priors_equal_enumeration(truth, seed, route, has_prior):
    kinds = "exact", "marginal", "lower", "within", "noisy", "given"
    twin = random_twin(seed, truth, kinds, has_prior)
    with taking(route):
        try:
            listed = twin.solve_listed()
        except me.InfeasibleError:
            with pytest.raises(me.InfeasibleError):
                twin.solve_factored()
            return
        factored = twin.solve_factored()
    assert factored.report.status == listed.report.status
    assert_allclose(factored.pmf(twin.points), listed.probabilities, atol=1e-7)
    assert_array_equal(factored.pmf(twin.points) == 0, listed.probabilities == 0)
    assert_allclose(factored.report.achieved, listed.report.achieved, atol=1e-6)
    assert factored.kl_divergence() == pytest.approx(listed.kl_divergence(), abs=1e-6)


def test_a_bound_that_is_constant_on_the_face_keeps_a_beta_of_zero():
    twin = random_twin(1225, "mixed", ("exact", "given", "lower"))
    with taking("tree"):
        factored = twin.solve_factored()
    assert factored.beta[0] == 0
    assert_allclose(factored.pmf(twin.points), twin.solve_listed().probabilities, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_sample_frequencies_agree_with_the_probabilities(seed):
    twin, draws = random_twin(seed, "sparse" if seed % 2 else "positive"), 50_000
    with taking("tree"):
        fitted = twin.solve_factored()
    cells = np.ravel_multi_index(fitted.sample(draws, 0).to_numpy().T, twin.points.max() + 1)
    p, seen = fitted.pmf(twin.points), np.bincount(cells, minlength=len(twin.points))
    assert not seen[p == 0].any()
    assert np.count_nonzero(p) == 1 or stats.chisquare(seen[p > 0], draws * p[p > 0]).pvalue > 1e-3


def test_a_long_chain_is_a_markov_chain():
    margins = [me.Marginal([j, j + 1], agree(0.999)) for j in range(299)]
    chain = me.solve(me.Product(dict.fromkeys(range(300), (0, 1))), margins)
    assert chain.entropy() == pytest.approx(np.log(2) + 299 * me.entropy([0.999, 0.001]))
    assert chain.expect(np.equal, over=[0, 299]) == pytest.approx((1 + 0.998**299) / 2)
    assert chain.report.iterations == 0


def test_strongly_linked_chains_take_few_steps():
    flips = np.random.default_rng(0).random((2000, 100)) < 0.01
    frame = pd.DataFrame(flips.cumsum(axis=1) % 2)
    assert me.ising(frame, graph=nx.path_graph(100)).report.iterations < 20
    triples = me.loglinear(frame, [[j, j + 1, j + 2] for j in range(98)])
    assert (triples.report.status, triples.report.iterations) == ("boundary", 0)


@pytest.mark.parametrize("are_margins_used", [True, False])
def test_a_chain_with_neighbours_that_always_agree(are_margins_used, monkeypatch):
    spins = (np.random.default_rng(0).random((100, 150)) < 0.01).cumsum(axis=1) % 2
    if not are_margins_used:
        monkeypatch.setattr(existence.Implied, "of", lambda *_: None)
    chain = me.ising(spins, graph=nx.path_graph(150))
    assert chain.report.iterations <= (0 if are_margins_used else 25)
    pairs = [np.bincount(2 * spins[:, j] + spins[:, j + 1]) for j in range(149)]
    shared = sum(me.entropy(np.bincount(column)) for column in spins.T[1:-1])
    assert chain.entropy() == pytest.approx(sum(map(me.entropy, pairs)) - shared)


def listed_ising(spins, graph):
    states = np.array(list(itertools.product([-1, 1], repeat=len(graph))))
    first, second = np.array(graph.edges, int).reshape(-1, 2).T
    moment = me.Moment.from_samples(lambda s: np.c_[s, s[:, first] * s[:, second]], spins)
    return states, me.solve(me.Finite(states), moment).probabilities


@given(seeds, routes)
def test_ising_from_few_samples_equals_enumeration(seed, route):
    rng = np.random.default_rng(seed)
    graph = nx.gnp_random_graph(7, rng.random(), seed)
    spins = np.cumprod(np.where(rng.random((rng.integers(1, 40), 7)) < 0.3, -1, 1), axis=1)
    states, expected = listed_ising(spins, graph)
    with taking(route):
        model = me.ising(spins, graph=graph)
    assert_allclose(model.pmf(states), expected, atol=1e-7)
    assert_array_equal(model.pmf(states) == 0, expected == 0)
    assert_allclose(model.log_ratio(spins), model.logpmf(spins), atol=1e-7)


@pytest.mark.parametrize("rows", [9, 12, 14])
def test_a_face_is_found_where_the_exact_test_is_too_large(rows, monkeypatch):
    spins = np.random.default_rng(rows).choice([-1, 1], (rows, 11))
    states, expected = listed_ising(spins, nx.complete_graph(11))
    monkeypatch.setattr(existence, "_MOST_LISTED", 0)
    monkeypatch.setattr(programme, "MOST_ENTRIES", 0)
    model = me.ising(spins)
    assert model.report.status == "boundary"
    assert_array_equal(model.pmf(states) == 0, expected == 0)
    assert_allclose(model.pmf(states), expected, atol=1e-7)


@pytest.mark.parametrize("route", ["one clique", "tree"])
def test_margins_that_contradict_only_round_a_cycle_are_infeasible(route):
    def solve(share):
        margins = [me.Marginal(list(pair), agree(share)) for pair in ("ab", "bc", "ac")]
        # HiGHS rejects a programme with an entry as large as this bound.
        return me.solve(COINS, [*margins, me.Moment("a", lower=0.1, upper=1e30)])

    with taking(route):
        assert solve(1 / 3).pmf([[0, 0, 0], [0, 0, 1]]).tolist() == [0, pytest.approx(1 / 6)]
        assert solve(1 / 3 + 1e-7).report.status == "interior"
        with pytest.raises(me.InfeasibleError, match="cannot all be met"):
            solve(1 / 3 - 1e-7)


def test_a_conflict_names_a_minimal_set_and_the_closest_targets():
    both = me.Moment(np.multiply, 0.5, over=["a", "b"], name="both")
    with pytest.raises(me.InfeasibleError) as caught:
        me.solve(COINS, [me.Moment("c", 0.5), me.Moment("a", 0.15), both])
    assert caught.value.constraints == ["a", "both"]
    assert_allclose(caught.value.closest, [0.5, 0.35, 0.35], atol=1e-9)
    with pytest.raises(me.InfeasibleError, match="attainable range is 0 to 1"):
        me.solve(COINS, me.Moment("a", 7))
    with pytest.raises(me.InfeasibleError, match=r"range is 0 to 1\. Change"):
        me.solve(COINS, me.Moment("a", 1e20))
    with pytest.raises(me.InfeasibleError, match="probability 0"):
        me.solve(COINS, [me.Moment("a", 0), me.Moment("b", 0.5, given="a")])


def test_a_conflict_in_a_long_chain_is_located():
    margins = [me.Marginal([j, j + 1], agree(0.8)) for j in range(99)]
    margins.append(me.Marginal(50, {0: 1.2, 1: 0.8}))
    with pytest.raises(me.InfeasibleError, match="x50") as caught:
        me.solve(me.Product(dict.fromkeys(range(100), (0, 1))), margins)
    assert len(caught.value.constraints) < 8


def test_raw_units_give_the_same_distribution():
    years = np.arange(1990, 2021)
    sample = pd.DataFrame(np.random.default_rng(0).choice(years, (50, 2)), columns=["x", "y"])

    def solve(shift):
        def powers(x, y):
            x, y = x - shift, y - shift
            return np.c_[x, y, x * y, x**2, x**3]

        moment = me.Moment.from_samples(powers, sample, over=["x", "y"])
        return me.solve(me.Product({"x": years, "y": years}), moment).pmf(sample)

    assert_allclose(solve(0), solve(2005), rtol=1e-6)


def test_priors_starts_solvers_and_pickles():
    prior = {"a": {0: 3, 1: 1}, ("b", "c"): np.less_equal}
    met = me.solve(COINS, me.Moment("a", 0.25), prior=prior)
    assert met.kl_divergence() == pytest.approx(0, abs=1e-12)
    assert met.pmf({"a": 0, "b": [0, 1, 7], "c": 0}).tolist() == [pytest.approx(0.25), 0, 0]
    moment = me.Moment(np.add, 0.4, over=["a", "c"])
    first = pickle.loads(pickle.dumps(me.solve(COINS, moment, solver="scipy")))
    assert_solved_by(first.report, "scipy")
    assert first.beta == pytest.approx([special.logit(0.2)])
    assert me.solve(COINS, moment, start=first).report.iterations == 0
    assert me.solve(COINS).entropy(base=2) == pytest.approx(3)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: me.solve(me.Finite([0, 1]), me.Moment(np.abs, 0.5, over="a")), "needs a Product"),
        (lambda: me.solve(COINS, me.Moment(np.abs, 0.5)), "needs over="),
        (lambda: me.solve(COINS, me.Moment("A", 0.5)), "another spelling of 'a'"),
        (lambda: me.solve(COINS, me.Moment(np.log, 0, over="a")), "'log' at a=0 is infinite"),
        (lambda: me.solve(COINS, me.Moment(len, 0.5, over="a")), "vectorized=False"),
        (lambda: me.solve(COINS, me.Marginal("a", {0: 1})), "no target for 1"),
        (lambda: me.solve(COINS, solver="cvxpy"), "cvxpy"),
        (lambda: me.solve(COINS, prior=np.ones(8)), "dict of factors"),
        (lambda: me.solve(COINS).pmf({"a": 0}), "a value for 'b', 'c'"),
        (lambda: me.solve(COINS, me.Moment("a", 0)).condition({"a": 1}), "probability 0"),
        (lambda: me.Product({"a": [1, 1]}), "lists 1 twice"),
        (lambda: me.Product({"a": 2}), "list of its values"),
        (lambda: me.ising(np.eye(40), method="exact"), "largest clique has 40 variables"),
        (
            lambda: me.ising(np.eye(900), graph=nx.grid_2d_graph(30, 30), method="exact"),
            "largest clique",
        ),
        (lambda: me.ising([[0, 1], [-1, 1]]), "all 0 and 1, or all"),
        (lambda: me.ising(np.eye(3), graph=nx.path_graph(2)), "2 nodes"),
        (lambda: me.loglinear(pd.DataFrame({"a": [1, None]}), ["a"]), "1 in 'a'"),
        (lambda: me.loglinear(pd.DataFrame({"a": ["x", "X "]}), ["a"]), "differ only"),
        (lambda: me.loglinear(pd.DataFrame({"a": [1]}), ["a"], counts=[-1]), "negative"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


def test_loglinear_equals_the_closed_form_from_counts_or_rows():
    table = np.random.default_rng(0).integers(0, 9, (2, 3, 4))
    frame = all_points({"a": "xy", "b": range(3), "c": "pqrs"}).assign(n=table.ravel())
    expected = table.sum(2)[:, :, None] * table.sum(0) / table.sum((0, 2))[:, None]
    rows = frame.loc[frame.index.repeat(frame.n)]
    for data, counts in (frame, "n"), (rows, None), (pl.DataFrame(rows.to_dict("list")), None):
        model = me.loglinear(data, [["a", "b"], ["c", "b"]], counts=counts)
        assert_allclose(model.total * model.pmf(frame), expected.ravel())
        assert model.g2 == pytest.approx(2 * special.rel_entr(table, expected).sum())
        assert (model.df, model.p_value) == (9, pytest.approx(stats.chi2.sf(model.g2, 9)))
        assert sorted(model.graph.edges) == [("a", "b"), ("b", "c")]


def test_loglinear_finds_zeros_that_no_margin_shows():
    frame = all_points(dict.fromkeys("abc", (0, 1))).assign(n=[0, 3, 5, 2, 7, 1, 4, 0])
    model = me.loglinear(frame, list(itertools.combinations("abc", 2)), counts="n")
    assert_allclose(model.total * model.pmf(frame), frame.n, rtol=1e-7)
    assert (model.report.status, model.df) == ("boundary", 1)


def test_a_margin_too_wide_for_a_hessian_is_fitted():
    frame = all_points({"a": range(60), "b": range(60)})
    counts = np.random.default_rng(0).lognormal(0, 3, len(frame)).round()
    assert_allclose(
        me.loglinear(frame, [["a", "b"]], counts=counts).pmf(frame), counts / counts.sum()
    )


@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize("graph", [nx.grid_2d_graph(3, 4), nx.complete_graph(12)])
def test_ising_recovers_its_parameters_from_exact_weights(graph, low):
    rng, states = np.random.default_rng(0), np.array(list(itertools.product([low, 1], repeat=12)))
    h, upper = rng.normal(0, 0.3, 12), np.triu(nx.to_numpy_array(graph) * rng.normal(0, 0.3, 12))
    p = special.softmax(states @ h + (states @ upper * states).sum(axis=1))
    model = me.ising(states, graph=graph, weights=p)
    assert_allclose(model.fields, h, atol=1e-6)
    assert_allclose(model.couplings, upper + upper.T, atol=1e-6)
    assert_allclose(model.pmf(states), p, rtol=1e-5)
    assert set(map(frozenset, model.graph.edges)) == set(map(frozenset, graph.edges))


def test_ising_says_when_couplings_are_infinite():
    samples = pd.DataFrame({"a": [0, 1, 1, 0], "b": [0, 1, 0, 0], "c": [True, False] * 2})
    model = me.ising(samples)
    assert model.marginal(["a", "b"])[0, 1] == 0
    assert "sigma=" in repr(model)
    assert me.ising(samples, sigma=0.05).report.status == "interior"
