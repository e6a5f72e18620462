"""`solve_many` gives, row by row, what `solve` and the primal give."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import maxent as me
from maxent.core.solvers.batched import solve_batch
from maxent.distributions import many
from maxent.distributions.constraints import Constraints
from maxent.distributions.problem import on_points
from maxent.linalg import parallel

DIE = me.Finite(range(1, 7))
SEEDS = st.integers(0, 2**32)


def face(x):
    return x


def tilted_means(r, rng, count, size=1.0):
    return special.softmax(rng.normal(0, size, (count, r.shape[1])) @ r.T, axis=1) @ r


@pytest.fixture
def no_ordinary_fit(monkeypatch):
    monkeypatch.setattr(many, "fit_points", lambda *_: pytest.fail("A row left the batch."))


@given(SEEDS, st.booleans())
def test_it_solves_the_primal(seed, is_noisy):
    rng = np.random.default_rng(seed)
    r = rng.normal(size=(12, 3))
    prior = rng.dirichlet(np.full(12, 3))
    sigma = rng.uniform(0.1, 1, 3) * [0, is_noisy, is_noisy]
    targets = tilted_means(r, rng, 4, 0.5)
    fits = me.solve_many(me.Finite(range(12)), r, targets, prior=prior, sigma=sigma)
    p = cp.Variable(12)
    noise = cp.Variable(3)
    cost = cp.sum(cp.rel_entr(p, prior)) + cp.sum_squares(noise) / 2
    constraints = [cp.sum(p) == 1, p @ r + cp.multiply(sigma, noise) == targets[-1]]
    cp.Problem(cp.Minimize(cost), constraints).solve(solver="CLARABEL")
    assert_allclose(fits.probabilities[-1], p.value, atol=1e-4)


@given(SEEDS, st.sampled_from(["plain", "far", "repeated", "constant", "noisy", "steep", "zeros"]))
def test_each_row_is_what_solve_gives(seed, kind):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 12)
    r = rng.integers(0, 4, (n, rng.integers(1, 4))).astype(float)
    if kind in ("repeated", "constant"):
        r = np.column_stack([r, r[:, 0] * (kind == "repeated") + 2])
    corners = r[rng.integers(n, size=3)]
    edge = (corners[0] + corners[1]) / 2
    targets = np.vstack([tilted_means(r, rng, 3), corners, edge, corners[0] + 0.25, edge - 9])
    if kind == "far":
        r, targets = 64 * r + 2**20, 64 * targets + 2**20
    prior = rng.lognormal(0, 8 if kind == "steep" else 1, n)
    prior[1::3] *= kind != "zeros"
    sigma = rng.choice([0, 0.3], r.shape[1]) * (kind == "noisy")
    support = me.Finite(range(n))
    fits = me.solve_many(support, r, targets, prior=prior, sigma=sigma, errors="nan")
    for row, target in enumerate(targets):
        try:
            alone = me.solve(support, me.Moment(r, target, sigma=sigma), prior=prior)
        except me.InfeasibleError:
            assert fits.status[row] == "infeasible"
            assert np.isnan([*fits.beta[row], *fits.probabilities[row]]).all()
            continue
        assert fits.status[row] == alone.report.status
        assert_allclose(fits.probabilities[row], alone.probabilities, rtol=1e-5, atol=1e-8)
        assert_array_equal(fits.probabilities[row] == 0, alone.probabilities == 0)
        assert_allclose(fits.beta[row], alone.beta, rtol=1e-5, atol=1e-5)


@pytest.mark.usefixtures("no_ordinary_fit")
@pytest.mark.parametrize(("n", "m", "count"), [(6, 1, 30_000), (300, 8, 1000), (300, 8, 3)])
def test_ordinary_rows_stay_in_the_batch(n, m, count):
    rng = np.random.default_rng(0)
    r = rng.normal(size=(n, m))
    beta = rng.normal(0, 0.5, (count, m))
    probabilities = special.softmax(beta @ r.T, axis=1)
    fits = me.solve_many(me.Finite(range(n)), r, probabilities @ r)
    assert_allclose(fits.beta, beta, atol=1e-9)
    assert_allclose(fits.probabilities, probabilities, rtol=1e-8)


@pytest.mark.usefixtures("no_ordinary_fit")
def test_a_full_set_of_dummies_and_plain_refusals_stay_in_the_batch():
    shares = np.random.default_rng(0).dirichlet(np.ones(6), 50)
    assert_allclose(me.solve_many(DIE, np.eye(6), shares).probabilities, shares)
    fits = me.solve_many(DIE, face, [0.5, 3, 6.1, 70], errors="nan")
    assert list(fits.status) == ["infeasible", "interior", "infeasible", "infeasible"]


def test_a_prior_that_sits_on_a_corner_does_not_hide_the_boundary():
    fits = me.solve_many(DIE, face, [6.0], log_prior=[-90, -80, -70, -60, -50, 0])
    assert fits.status[0] == "boundary"
    assert_array_equal(fits.probabilities[0], [0, 0, 0, 0, 0, 1])


def test_a_target_past_a_corner_by_its_rounding_is_on_it():
    seconds = me.Finite(1.7e9 + np.arange(3.0))
    target = np.nextafter(1.7e9, 0)
    assert me.solve(seconds, me.Moment(face, target)).report.status == "boundary"
    assert me.solve_many(seconds, face, [target], errors="nan").status[0] == "boundary"


def test_priors_are_spelt_as_in_solve_or_as_logarithms():
    expected = me.solve(DIE, me.Moment(face, 2.5), prior=stats.poisson(2)).probabilities
    logs = stats.poisson(2).logpmf
    for options in {"prior": stats.poisson(2)}, {"log_prior": lambda x: logs(x) - 5000}:
        assert_allclose(me.solve_many(DIE, face, [2.5], **options).probabilities[0], expected)


def test_the_core_takes_a_prior_for_each_problem():
    rng = np.random.default_rng(0)
    r = rng.normal(size=(20, 3))
    logs = np.where(rng.random((40, 20)) < 0.2, -np.inf, rng.normal(size=(40, 20)))
    expected = special.softmax(logs + rng.normal(size=(40, 3)) @ r.T, axis=1)
    points = me.Finite(range(20)).points
    with parallel():
        even = on_points(Constraints.evaluate([me.Moment(r, r.mean(0))], points), np.zeros(20))
        scaled = even.dual.units.scaled
        batch = solve_batch(even.problem, scaled(r), scaled(expected @ r), logs, 100)
    assert batch.is_certified.all()
    assert_allclose(batch.probabilities, expected, rtol=1e-8, atol=0)


def test_labels_are_matched_and_kept():
    rows = pd.DataFrame({"u": [0, 1, 0, 1], "v": [0, 0, 1, 1]}, list("abcd"))
    targets = pd.DataFrame({"v": [0.5, 0.2], "u": [0.1, 0.5]}, ["north", "south"])
    fits = me.solve_many(me.Finite(rows), ["u", "v"], targets)
    assert fits.beta.loc["south", "v"] == pytest.approx(special.logit(0.2))
    assert fits.probabilities.loc["north", "d"] == pytest.approx(0.05)
    assert fits.status.to_dict() == {"north": "interior", "south": "interior"}
    with pytest.raises(me.InfeasibleError, match=r"row 1 \(labelled y\).*range is 1 to 6"):
        me.solve_many(DIE, face, pd.Series([6, 7, 8], list("xyz")))


def test_no_problems_give_no_rows():
    assert me.solve_many(DIE, face, []).probabilities.shape == (0, 6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"support": me.Interval(0, 1)}, "must be Finite"),
        ({"targets": [[3, 4]]}, r"shape \(1, 2\).*1 column"),
        ({"targets": 3}, "a row for each problem"),
        ({"targets": [3, np.nan]}, "row 1 is NaN"),
        ({"targets": ["3"]}, "real numbers"),
        ({"targets": np.broadcast_to(3.0, 10**9)}, "limit"),
        ({"r": pd.DataFrame({"a": range(6)}), "targets": {"b": [3]}}, "no value for 'a'"),
        ({"r": [1, 2, 3, 4, 5, np.inf]}, "at point 6 is infinite"),
        ({"r": np.ones((6, 1001))}, "1,000 features"),
        ({"targets": {"a": 3}}, "each feature a column"),
        ({"r": np.eye(6, 2), "targets": {"a": [0.1], "b": [0.1]}}, "make r a frame"),
        ({"sigma": -1}, "negative"),
        ({"errors": "ignore"}, "errors must be"),
        ({"prior": np.ones(6), "log_prior": np.ones(6)}, "not both"),
        ({"log_prior": np.full(6, np.nan)}, "nan at point 1"),
        ({"log_prior": np.full(6, -np.inf)}, "every point"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        me.solve_many(**{"support": DIE, "r": face, "targets": [3.0]} | changes)
