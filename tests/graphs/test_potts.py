"""Potts models against enumeration, and the ways in which their samples may be given."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import maxent as me
from tests.graphs.pairwise.enumeration import (
    all_rows,
    cell_features,
    drawn_rows,
    flat,
    log_probabilities,
    miss,
)

CODES = all_rows(range(3), 4)
FEATURES = cell_features(CODES, 3)
STATES = np.array(list("-AC"))[CODES]
ROWS = drawn_rows(FEATURES, 0.4, 3000, 0)
SAMPLES = STATES[ROWS]


def listed(sigma, rows=ROWS):
    moment = me.Moment(FEATURES, FEATURES[rows].mean(axis=0), sigma=sigma)
    return me.solve(me.Finite(range(len(CODES))), [moment]).pmf(np.arange(len(CODES)))


def probabilities(model):
    return np.exp(log_probabilities(FEATURES, flat(model)))


@pytest.mark.parametrize("sigma", [None, 0.1])
def test_the_exact_fit_is_that_on_the_listed_states(sigma):
    model = me.potts(SAMPLES, sigma=sigma)
    assert model.report.status == "interior"
    assert_allclose(probabilities(model), listed(sigma), rtol=1e-6)
    assert_allclose(model.pmf(STATES), listed(sigma), rtol=1e-6)


@pytest.mark.parametrize("sigma", [None, 0.1, 1.0])
def test_the_sampled_fit_is_near_the_exact_one(sigma):
    model = me.potts(SAMPLES, sigma=sigma, method="sampled", rng=0)
    p = probabilities(model)
    seen = FEATURES[ROWS]
    assert miss(seen.mean(axis=0) + (p - listed(sigma)) @ FEATURES, seen) < 0.3
    assert_allclose(model.logpmf(STATES), np.log(p), atol=4 * model.log_z_error)
    assert abs(model.entropy() + p @ np.log(p)) < 4 * model.entropy_error
    drawn = np.searchsorted(model.states, model.sample(4000, rng=0).to_numpy(str))
    assert miss(p @ FEATURES, cell_features(drawn, 3)) < 2
    assert model.report.table.loc["0=A, 2=-", "achieved"] == pytest.approx(
        p[(STATES[:, 0] == "A") & (STATES[:, 2] == "-")].sum(), abs=0.005
    )


@pytest.mark.parametrize("method", ["exact", "sampled", "pseudolikelihood"])
def test_parameters_are_labelled_and_sum_to_zero(method):
    frame = pd.DataFrame(SAMPLES, columns=list("wxyz"))
    model = me.potts(frame, graph=nx.cycle_graph("wxyz"), method=method, rng=0)
    assert list(model.fields.index) == list("wxyz")
    assert list(model.fields.columns) == model.states == list("-AC")
    assert_allclose(model.fields.sum(axis=1), 0, atol=1e-12)
    assert_allclose(model.couplings.sum(axis=2), 0, atol=1e-12)
    assert_allclose(model.coupling("x", "w"), model.couplings[0, 1].T, atol=1e-12)
    assert not model.couplings[0, 2].any()
    norms = np.linalg.norm(model.couplings, axis=(2, 3))
    correction = norms[0].sum() * norms[1].sum() / 9 / (norms.sum() / 12)
    assert model.strengths.loc["w", "x"] == pytest.approx(norms[0, 1] - correction)
    spelt = ["".join(row) for row in STATES[:5]]
    assert_allclose(model.logpmf(spelt), model.logpmf(STATES[:5]))
    assert model.pmf(spelt[3]) == pytest.approx(model.pmf(STATES[3]))
    assert model.pmf("AACX") == 0


@pytest.mark.parametrize("method", ["exact", "sampled", "pseudolikelihood"])
def test_unseen_states_warn_once_under_every_method(method):
    samples = SAMPLES[SAMPLES[:, 1] != "C"]
    with pytest.warns(me.SeparationWarning, match="No sample has 1=C") as caught:
        model = me.potts(samples, method=method, rng=0)
    assert len(caught) == 1
    assert 0 < probabilities(model)[STATES[:, 1] == "C"].sum() < 1 / len(samples)


def test_a_boundary_that_no_pair_shows_gets_the_ridge_too():
    with pytest.warns(me.SeparationWarning, match="rule some sequences out"):
        model = me.potts(["AAB", "ABA", "BAA", "ABB", "BAB", "BBA"] * 50)
    assert 0 < model.pmf("AAA") < 0.02


def test_two_states_are_the_ising_model():
    spins = np.where(CODES[ROWS] > 0, 1, -1)
    assert_allclose(me.potts(spins).couplings[..., 1, 1], me.ising(spins).couplings, atol=1e-7)


def test_every_container_gives_one_fit():
    strings = ["".join(row) for row in SAMPLES]
    given = [
        strings,
        tuple(strings),
        np.array(strings),
        np.array(strings, "S"),
        pd.Series(strings),
        pl.Series(strings),
        SAMPLES.tolist(),
        SAMPLES.astype("S"),
        CODES[ROWS],
        CODES[ROWS].tolist(),
        pd.DataFrame(SAMPLES).astype("category"),
        pl.DataFrame(SAMPLES),
    ]
    expected = me.potts(SAMPLES, method="pseudolikelihood").beta
    for samples in given:
        assert_allclose(me.potts(samples, method="pseudolikelihood").beta, expected, atol=1e-9)
    ignored = me.potts([*strings, "XXXX"], weights=[1] * 3000 + [0], method="pseudolikelihood")
    assert_allclose(ignored.beta, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (["ACA", "CA", "CCA"], "ragged: row 1 has length 2"),
        ([[0, 1], [1, 0], [1]], "ragged: row 2 has length 1"),
        (["AC", None, "CA"], "Row 1 is None"),
        (["ACA", "ACC", "AAC"], "variables 0 are constant"),
        (["AA", "AA"], "constant"),
        (["Ac", "CA", "AA"], "differ only by case"),
        ([[0, 1], [1, np.nan]], "missing"),
        (pd.DataFrame({"sequence": ["AC", "CA"]}), "pass that column alone"),
        (np.random.default_rng(0).random((500, 20)), "too large for memory"),
        (np.random.default_rng(0).random((50, 3)), "150 states in only 50 rows"),
        ([], "a column for each variable"),
    ],
)
def test_bad_samples_name_their_cause(samples, message):
    with pytest.raises(ValueError, match=message):
        me.potts(samples)


@pytest.mark.parametrize("method", ["sampled", "pseudolikelihood"])
def test_many_states_give_the_exact_fit_of_two_sites(method):
    rng = np.random.default_rng(0)
    samples = rng.integers(16, size=(12_000, 2))
    samples[:1500, 1] = samples[:1500, 0]
    cells = all_rows(range(16), 2)
    counts = np.bincount(samples @ [16, 1])
    fitted = len(samples) * me.potts(samples, method=method, rng=0).pmf(cells)
    assert np.mean((fitted - counts) ** 2 / counts) < 0.3**2


def test_states_that_are_words_are_not_spelt_out():
    samples = np.random.default_rng(0).choice(["no", "ok"], (200, 2))
    share = (samples == ["no", "ok"]).all(axis=1).mean()
    assert me.potts(samples).pmf(["no", "ok"]) == pytest.approx(share)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_line_endings_are_no_site(ending):
    clean = ["".join(row) for row in SAMPLES]
    lines = ending.join(clean).splitlines(keepends=True)
    model = me.potts(lines, sigma=0.1)
    assert_allclose(model.beta, me.potts(clean, sigma=0.1).beta)
    assert_allclose(model.logpmf(lines[:3]), model.logpmf(clean[:3]))
    assert model.logpmf(lines[0]) == model.logpmf(clean[0])


def test_sparse_spikes_give_the_fit_of_dense_ones():
    spikes = CODES[ROWS] == 0
    assert_allclose(me.ising(sparse.csr_array(spikes)).beta, me.ising(spikes).beta)


def test_the_summary_of_two_sites_is_that_of_the_centred_log_counts():
    codes = CODES[ROWS, :2]
    counts = np.bincount(3 * codes[:, 0] + codes[:, 1])
    centre = np.eye(3) - 1 / 3
    mean = np.full((1, 3), 1 / 3)
    contrasts = np.vstack([np.kron(centre, mean), np.kron(mean, centre), np.kron(centre, centre)])
    table = me.potts(codes).summary("fisher").table
    assert_allclose(table.coef, contrasts @ np.log(counts), atol=1e-6)
    assert_allclose(table.se, np.sqrt(contrasts**2 @ (1 / counts)), rtol=1e-5)


@pytest.mark.parametrize("sigma", [None, 0.1])
def test_a_summary_means_the_same_under_each_method(sigma):
    exact = me.potts(SAMPLES, sigma=sigma).summary()
    sampled = me.potts(SAMPLES, sigma=sigma, method="sampled", rng=0).summary().table
    sampled = sampled.loc[exact.table.index]
    assert (np.abs(sampled.coef - exact.table.coef) < exact.table.se).all()
    assert_allclose(sampled.se, exact.table.se, rtol=0.15)
    fields = exact.estimate(lambda model: model.fields.to_numpy().ravel())
    assert_allclose(fields.se, exact.table.se[:12], rtol=1e-4)


def test_auto_samples_where_the_junction_tree_would_be_slow():
    samples = np.random.default_rng(0).integers(21, size=(1000, 5))
    assert me.potts(samples, sigma=0.1, rng=0).report.status == "estimated"
    assert me.potts(samples[:, :3], sigma=0.1).report.status == "interior"


@pytest.mark.parametrize("options", [{"max_iter": 20}, {"tol": 1e-9}])
def test_auto_stays_exact_where_sampling_cannot_serve(monkeypatch, options):
    monkeypatch.setattr("maxent.graphs.potts._QUICK_WORK", 0)
    copies = np.eye(2, dtype=int)[:, [0] * 10]
    model = me.potts(copies, weights=[3000, 7000], sigma=0.01, rng=0, **options)
    assert model.report.status == "interior"
    assert_allclose(model.pmf(copies), [0.3, 0.7], atol=1e-3)


@pytest.mark.parametrize("seed", [13, 16, 18])
def test_chains_on_a_few_sites_are_not_taken_to_remember_their_start(seed):
    rng = np.random.default_rng(seed)
    rows = (rng.random((400, 4)) < 0.4).astype(int)
    rows[:, 1] = np.where(rng.random(400) < 0.6, rows[:, 0], rows[:, 1])
    found = me.potts(rows, method="pseudolikelihood", rng=0).logpmf(rows[:5])
    assert_allclose(found, me.potts(rows).logpmf(rows[:5]), atol=0.05)
