"""Masses with a free total, against the primal problem and against known answers."""

import pickle
from itertools import chain

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import maxent as me

X = np.linspace(0, 1, 30)
KERNEL = np.exp(-np.outer(X, [0.0, 1, 3, 9]))
SPECTRUM = 1 + np.sin(7 * X) ** 2


def masses(constraints, points=X, **options):
    return me.solve(me.Finite(points), constraints, normalize=False, **options)


def drawn(rng, r, truth, f):
    """One moment of a random kind that `truth` meets, its constraints on f, and its price."""
    value = truth @ r
    kind = rng.integers(6)
    if kind == 0:
        return me.Moment(r, value), [r @ f == value], 0
    if kind == 1:
        return me.Moment(r, lower=value - 0.1), [r @ f >= value - 0.1], 0
    if kind == 2:
        return me.Moment(r, value, within=0.3), [cp.abs(r @ f - value) <= 0.3], 0
    if kind == 3:
        return me.Moment(r, value + 1, sigma=0.7), [], cp.square((r @ f - value - 1) / 0.7) / 2
    event = rng.permutation(len(r)) < len(r) // 2
    mean = truth[event] @ r[event] / truth[event].sum()
    excess = (event * (r - mean)) @ f
    if kind == 4:
        return me.Moment(r, mean, given=event), [excess == 0], 0
    return me.Moment(r, upper=mean, given=event), [excess <= 0], 0


@pytest.mark.parametrize("seed", range(30))
def test_the_answer_is_that_of_the_primal(seed):
    rng = np.random.default_rng(seed)
    prior = rng.gamma(2, size=12) * 10 ** rng.uniform(-1, 1)
    truth = rng.gamma(2, size=12)
    f = cp.Variable(12)
    features = rng.normal(rng.choice([0, 2]), size=(rng.integers(1, 5), 12))
    moments, constraints, prices = zip(*(drawn(rng, r, truth, f) for r in features), strict=True)
    objective = cp.Minimize(cp.sum(cp.kl_div(f, prior)) + sum(prices))
    cp.Problem(objective, list(chain(*constraints))).solve("CLARABEL", tol_gap_rel=1e-10)
    solver = ["newton", "scipy", "cvxpy"][seed % 3]
    fitted = masses(moments, range(12), prior=prior, solver=solver)
    assert_allclose(fitted.masses, f.value, atol=2e-4 * fitted.total)
    assert_allclose(fitted.kl_divergence(), cp.kl_div(f, prior).value.sum(), 1e-4, 1e-6)


@pytest.mark.parametrize("size", [1e-100, 1e-12, 1e-3, 1, 1e3, 1e12, 1e100])
@pytest.mark.parametrize("sigma", [0, 1e-3])
def test_targets_far_from_the_prior_keep_their_digits(size, sigma):
    targets = size * SPECTRUM @ KERNEL
    noise = sigma * size**0.5
    fitted = masses(me.Moment(KERNEL, targets, sigma=noise))
    assert_allclose(fitted.masses @ KERNEL + noise**2 * fitted.beta, targets, 1e-7)
    assert_allclose(fitted.report.achieved, fitted.masses @ KERNEL, 1e-10)
    assert_allclose(np.log(fitted.masses), KERNEL @ fitted.beta, atol=1e-9)


def test_the_result():
    fitted = masses(me.Moment(lambda x: x, 40), prior=SPECTRUM)
    assert fitted.total == pytest.approx(fitted.masses.sum())
    assert fitted.expect(lambda x: x) == pytest.approx(40 / fitted.total)
    assert fitted.beta0 == 0
    assert_allclose(SPECTRUM * np.exp(fitted.log_ratio(X)), fitted.masses)
    assert_allclose(masses([], prior=fitted).masses, fitted.masses)
    assert_allclose(masses([]).masses, 1)
    assert masses(me.Moment(lambda x: x, 40), prior=SPECTRUM, start=fitted).report.iterations == 0
    assert pickle.loads(pickle.dumps(masses(me.Moment(X, 40)))).total > 40


def test_a_table_gives_sums():
    cells = pd.DataFrame({"row": list("aabb"), "column": list("uvuv")})
    rows = me.Marginal("row", {"a": 30, "b": 70})
    columns = me.Marginal("column", {"u": 60, "v": 40})
    assert_allclose(masses([rows, columns], cells).masses, [18, 12, 42, 28])


def test_a_sum_of_zero_empties_its_points_exactly():
    early = sparse.csr_array(1.0 * (X < 0.5)[:, None])
    fitted = masses([me.Moment(early, 0), me.Moment(X, 4)], prior=SPECTRUM * (X < 0.9))
    assert fitted.report.status == "boundary"
    assert ((fitted.masses > 0) == ((X > 0.5) & (X < 0.9))).all()
    assert fitted.masses @ X == pytest.approx(4)


def test_no_mass_at_all():
    fitted = masses(me.Moment(lambda x: x + 1, 0))
    assert fitted.total == 0
    assert not fitted.masses.any()
    assert fitted.log_ratio(0.5) == -np.inf
    with pytest.raises(ValueError, match="no mass at all"):
        fitted.mean()


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_a_conflict_is_named(size):
    total = me.Moment(X**0, size, name="total")
    wave = me.Moment(np.cos(9 * X), lower=-size, name="wave")
    with pytest.raises(me.InfeasibleError) as caught:
        masses([total, wave, me.Moment(X, 2 * size, name="first")])
    assert caught.value.constraints == ["total", "first"]
    with pytest.raises(me.InfeasibleError, match="range is 0 to inf"):
        masses([wave, me.Moment(X + 1, -size)])


def test_an_event_that_loses_its_mass_is_named():
    early = X < 0.5
    with pytest.raises(me.InfeasibleError, match="event of 'mean' has probability 0"):
        masses([me.Moment(early, 0), me.Moment(X, 0.2, given=early, name="mean")])


def test_bad_input():
    with pytest.raises(TypeError, match="normalize=False needs a Finite support"):
        me.solve(me.Interval(0, 1), normalize=False)
    with pytest.raises(ValueError, match="normalize must be True or False"):
        me.solve(me.Finite(X), normalize="no")
    with pytest.raises(ValueError, match="too extreme"):
        masses([], log_prior=X + 5000)
    with pytest.raises(ValueError, match=r"'logs' at point 0\.0 is"):
        masses(me.Moment(np.log, 1, name="logs"))


@pytest.mark.parametrize("points", [X, pd.DataFrame({"x": X})], ids=["numbers", "frame"])
@pytest.mark.parametrize("flat", [{"prior": 3}, {"prior": 3.0}, {"log_prior": np.log(3)}])
def test_one_number_is_a_flat_prior(points, flat):
    data = me.Moment(KERNEL, SPECTRUM @ KERNEL, sigma=2)
    expected = masses(data, prior=np.full(len(X), 3))
    assert_allclose(masses(data, points, **flat).masses, expected.masses)


def test_an_integer_prior_still_names_a_column_and_a_flat_one_must_be_positive():
    points = np.c_[X, SPECTRUM]
    for named in points, pd.DataFrame(points):
        assert_allclose(masses([], named, prior=1).masses, SPECTRUM)
    assert_allclose(masses([], points, prior=1.0).masses, 1)
    with pytest.raises(ValueError, match="must be finite and not negative"):
        masses([], prior=-1)
