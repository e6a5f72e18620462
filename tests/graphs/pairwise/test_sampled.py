"""The sampled fit keeps its promise, as judged by enumeration."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import binom, softmax

import maxent as me
from maxent.distributions.factored.variables import Variables
from maxent.graphs.pairwise import mixing
from maxent.graphs.pairwise.annealing import log_partition
from maxent.graphs.pairwise.chains import advanced
from maxent.graphs.pairwise.jumps import Jumps
from maxent.graphs.pairwise.observed import Observed
from maxent.graphs.pairwise.sampled import Miss
from maxent.graphs.pairwise.space import Binary, Categorical
from maxent.linalg.threads import parallel
from tests.graphs.pairwise.enumeration import (
    all_rows,
    drawn_rows,
    flat,
    log_probabilities,
    miss,
    spin_features,
)


def spins(low, spread=0.25, count=4000, seed=0, sites=9):
    states = all_rows([low, 1], sites)
    rows = drawn_rows(spin_features(all_rows([-1, 1], sites)), spread, count, seed)
    return states, states[rows]


@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize("spread", [0.1, 0.35])
def test_a_fit_agrees_with_enumeration(low, spread):
    states, samples = spins(low, spread)
    model = me.ising(samples, method="sampled", rng=1)
    features = spin_features(states)
    logs = log_probabilities(features, flat(model))
    moments = np.exp(logs) @ features
    assert model.report.status == "estimated"
    assert miss(moments, spin_features(samples)) < 1
    assert_allclose(model.report.achieved, moments, atol=0.02)
    assert 0 < model.report.log_z_error < 0.02
    assert_allclose(model.logpmf(states), logs, atol=4 * model.report.log_z_error)
    assert abs(model.entropy() + np.exp(logs) @ logs) < 4 * model.entropy_error
    assert miss(moments, spin_features(model.sample(5000, rng=0).to_numpy())) < 2


def test_the_errors_of_log_z_and_the_entropy_are_honest():
    scores = []
    for seed in range(16):
        states, samples = spins(-1, seed=seed, sites=7)
        model = me.ising(samples, method="sampled", rng=seed)
        logs = log_probabilities(spin_features(states), flat(model))
        entropy = -np.exp(logs) @ logs
        log_z_score = (model.logpmf(states[0]) - logs[0]) / model.log_z_error
        scores.append([log_z_score, (model.entropy() - entropy) / model.entropy_error])
    assert_allclose(np.sqrt(np.mean(np.square(scores), axis=0)), 1, atol=0.5)


@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize("sigma", [0.02, 1.0])
def test_sigma_and_a_graph_mean_what_they_do_in_an_exact_fit(low, sigma):
    states, samples = spins(low)
    options = {"sigma": sigma, "graph": nx.wheel_graph(9)}
    exact = me.ising(samples, **options)
    model = me.ising(samples, method="sampled", rng=0, **options)
    assert_array_equal(model.couplings == 0, exact.couplings == 0)
    assert list(model.report.names) == list(exact.report.names)
    assert set(model.graph.edges) == set(exact.graph.edges)
    features = spin_features(states)
    gap = (np.exp(log_probabilities(features, flat(model))) - exact.pmf(states)) @ features
    assert np.abs(gap).max() < 2 * (1 - low) / 2 / len(samples) ** 0.5


def test_weights_count_as_repeated_rows():
    states, samples = spins(0)
    rows, counts = np.unique(samples, axis=0, return_counts=True)
    model = me.ising(rows, weights=counts, method="sampled", rng=0)
    features = spin_features(states)
    moments = np.exp(log_probabilities(features, flat(model))) @ features
    assert miss(moments, spin_features(samples)) < 1


def test_weights_that_sum_to_one_do_not_loosen_the_fit():
    _, samples = spins(0)
    shares = np.full(len(samples), 1 / len(samples))
    weighted = me.ising(samples, weights=shares, method="sampled", rng=0)
    assert_allclose(weighted.beta, me.ising(samples, method="sampled", rng=0).beta, atol=0.02)


def test_the_seed_fixes_the_fit_and_auto_samples_what_is_too_large():
    samples = np.random.default_rng(0).random((1500, 30)) < 0.3
    first, again, other = (me.ising(samples, rng=seed) for seed in (5, 5, 6))
    assert first.report.status == "estimated"
    assert_array_equal(first.beta, again.beta)
    assert first.entropy() == again.entropy()
    assert (first.beta != other.beta).any()
    assert first.sample(3, rng=1).equals(again.sample(3, rng=1))
    assert first.sample(0).shape == (0, 30)
    assert first.logpmf([2] * 30) == -np.inf


@pytest.mark.parametrize("method", ["sampled", "pseudolikelihood"])
@pytest.mark.parametrize("low", [0, -1])
def test_an_unseen_pair_warns_once_and_stays_finite(method, low):
    _, samples = spins(low)
    samples = samples[(samples[:, 2] == low) | (samples[:, 5] == 1)]
    with pytest.warns(me.SeparationWarning, match=f"No sample has 2=1, 5={low}") as caught:
        model = me.ising(samples, method=method, rng=0)
    assert len(caught) == 1
    assert 3 < model.couplings[2, 5] * (1 - low) ** 2 < 10


@pytest.mark.filterwarnings("ignore::maxent.SeparationWarning")
def test_a_variable_that_copies_another_is_fitted():
    states, samples = spins(0, sites=8)
    samples[:, 7] = samples[:, 0]
    model = me.ising(samples, method="sampled", rng=0)
    features = spin_features(states)
    moments = np.exp(log_probabilities(features, flat(model))) @ features
    assert miss(moments, spin_features(samples)) < 1


def test_the_number_of_threads_does_not_change_the_chains():
    observed, beta = uniform_model(256, -1.0, 0.001)
    energy = observed.space.unpack(beta)
    ends = []
    for threads in 1, 3:
        rng = np.random.default_rng(0)
        with parallel(threads):
            ends.append(advanced(observed.space, energy, observed.draw(3072, rng), 2, rng))
    assert_array_equal(*ends)


def uniform_model(sites, field, coupling):
    """A model whose spins are all alike, with samples of it that have under half of them on."""
    on = np.arange(sites + 1)
    logs = np.log(binom(sites, on)) + field * on + coupling * on * (on - 1) / 2
    rng = np.random.default_rng(0)
    counts = rng.choice(sites // 2, 3000, p=softmax(logs[: sites // 2]))
    codes = rng.permuted(np.arange(sites) < counts[:, None], axis=1)
    space = Binary(~np.eye(sites, dtype=bool), 0)
    variables = Variables(dict.fromkeys(range(sites), (0, 1)))
    return Observed(space, variables, codes.T, np.ones(len(codes))), space.filled(field, coupling)


def test_a_hidden_all_on_mode_is_refused(monkeypatch):
    monkeypatch.setattr(mixing, "MOST_SWEEPS", 64)
    observed, beta = uniform_model(40, -3.5, 0.2)
    with parallel(), pytest.raises(me.ConvergenceError, match="every variable at 1"):
        mixing.mix(observed, observed.space.unpack(beta), np.random.default_rng(0))


def test_annealing_finds_a_mode_that_the_chains_missed(monkeypatch):
    monkeypatch.setattr("maxent.graphs.pairwise.annealing._MOST_STEPS", 64)
    observed, beta = uniform_model(20, -3.0, 0.36)
    rng = np.random.default_rng(0)
    with parallel(), pytest.raises(me.ConvergenceError, match="log Z cannot be estimated"):
        log_partition(observed, beta, observed.draw(1024, rng), rng)


@pytest.mark.parametrize("low", [0, -1])
def test_two_deep_modes_get_their_weights(low):
    rng = np.random.default_rng(0)
    is_on = (rng.random((3000, 1)) < 0.3) ^ (rng.random((3000, 12)) < 0.02)
    samples = np.where(is_on, 1, low)
    model = me.ising(samples, method="sampled", rng=0)
    features = spin_features(all_rows([low, 1], 12))
    logs = log_probabilities(features, flat(model))
    assert miss(np.exp(logs) @ features, spin_features(samples)) < 1
    assert abs(model.logpmf([1] * 12) - logs[-1]) < 4 * model.log_z_error
    assert abs((model.sample(4000, rng=0) == 1).to_numpy().mean() - is_on.mean()) < 0.04


@pytest.mark.parametrize("states", [2, 3])
def test_jumps_from_a_mixture_of_other_samples_keep_the_distribution(states):
    rng = np.random.default_rng(0)
    links = ~np.eye(3, dtype=bool)
    space = Binary(links, -1) if states == 2 else Categorical(links, states)
    variables = Variables(dict.fromkeys(range(3), range(states)))
    codes = rng.binomial(states - 1, 0.35, (3, 500))
    observed = Observed(space, variables, codes, np.ones(500))
    energy = space.unpack(rng.normal(0, 0.3, space.size))
    with parallel():
        jumps = Jumps(observed, rng)
    every = space.states(all_rows(range(states), 3).T)
    expected = softmax(space.scores(energy, every))
    chains = every[:, rng.choice(len(expected), 20_000, p=expected)]
    for _ in range(20):
        assert jumps.move(energy, chains, rng) > 0.2
    cells = np.ravel_multi_index(space.codes(chains), [states] * 3)
    assert_allclose(np.bincount(cells) / 20_000, expected, atol=0.01)


def test_more_deep_modes_than_jumps_can_serve_are_refused_with_advice(monkeypatch):
    monkeypatch.setattr(mixing, "MOST_SWEEPS", 64)
    rng = np.random.default_rng(0)
    samples = (rng.random((3000, 12)) < 0.5).repeat(8, axis=1) ^ (rng.random((3000, 96)) < 0.02)
    with pytest.raises(me.ConvergenceError, match=r"did not mix.*sigma="):
        me.ising(samples, rng=0)


def test_a_fit_that_runs_out_of_steps_is_not_returned():
    _, samples = spins(-1, 0.35, 200_000)
    with pytest.raises(me.ConvergenceError, match=r"fresh chains miss.*max_iter"):
        me.ising(samples, method="sampled", rng=0, max_iter=1)


@pytest.mark.parametrize("directions", [1, 200])
def test_the_bound_on_a_miss_holds_however_the_noise_is_shaped(directions):
    rng = np.random.default_rng(0)
    truth = np.ones(directions)
    noisy = (truth + 2 * rng.normal(size=(16, directions)) for _ in range(400))
    misses = [Miss.of("", 1, residuals) for residuals in noisy]
    assert np.mean([found.bound < 1 for found in misses]) < 0.02
    assert np.mean([found.estimate**2 for found in misses]) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mcmc"}, "method must be"),
        ({"method": "exact"}, "largest clique has 30 variables.*method='sampled'"),
        ({"tol": 1e-3}, "takes no tol"),
        ({"solver": "scipy"}, "only for a model that method='exact'"),
        ({"sigma": -1}, "sigma must be"),
        ({"weights": np.full(50, 1e9)}, "divide them by their mean"),
        ({"samples": np.eye(50, 30, -21)}, "29 are constant"),
        ({"samples": np.eye(3, 7000)}, "too large for memory"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        me.ising(**{"samples": np.eye(50, 30)} | options)
