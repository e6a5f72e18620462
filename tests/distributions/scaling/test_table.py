"""`fit_table` against the primal, against `solve`, and against tables whose answer is known."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from threadpoolctl import threadpool_limits

import maxent as me
from tests.memory import peak_memory

LAYOUTS = [
    [(0,), (1,)],
    [(1,), (0,)],
    [(0,), (1,), (2,)],
    [(0, 1), (2,)],
    [(2,), (0,)],
    [(0, 1), (1, 2)],
    [(0, 1), (0, 2), (1, 2)],
    [(0, 1), (1, 2), (2, 3), (0, 3)],
    [(1,)],
]
PAIRS = list(combinations(range(3), 2))


def margins_of(table, keys=((0,), (1,))):
    return {key: table.sum(axis=tuple(set(range(table.ndim)) - set(key))) for key in keys}


def indicators(shape, keys):
    cells = np.eye(np.prod(shape)).reshape(-1, *shape)
    rows = [[sums.ravel() for sums in margins_of(cell, keys).values()] for cell in cells]
    return np.array([np.concatenate(row) for row in rows])


def extra_memory(seed, margins):
    """Beyond the result. On one thread, since each has a block of its own, of a fixed size."""
    with threadpool_limits(1):
        return peak_memory(lambda: me.fit_table(seed, margins)) - seed.nbytes


def by_solve(seed, margins):
    sums = np.concatenate([own.ravel() for own in margins.values()])
    total = next(iter(margins.values())).sum()
    moment = me.Moment(indicators(seed.shape, margins), sums / total)
    solved = me.solve(me.Finite(range(seed.size)), moment, prior=seed.ravel())
    return total * solved.probabilities.reshape(seed.shape), solved.report.status


@st.composite
def problems(draw, density):
    """Sparse counts give interior, boundary and infeasible problems alike."""
    keys = draw(st.sampled_from(LAYOUTS))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = rng.integers(1, 5, max(map(max, keys)) + 1) + (len(keys) == 2)
    seed = rng.lognormal(size=shape) * (rng.random(shape) < density)
    counts = rng.poisson(rng.choice([0.7, 3]), shape) + (density == 1)
    if draw(st.booleans()):
        counts = counts * (seed > 0)
    seed.flat[0] = counts.flat[0] = 1
    return seed, margins_of(0.1 * counts, keys)


@given(problems(density=1))
def test_it_solves_the_primal(problem):
    seed, margins = problem
    cells = cp.Variable(seed.size)
    sums = np.concatenate([own.ravel() for own in margins.values()])
    divergence = cp.sum(cp.kl_div(cells, seed.ravel()))
    primal = cp.Problem(cp.Minimize(divergence), [cells @ indicators(seed.shape, margins) == sums])
    primal.solve(solver="CLARABEL")
    assert_allclose(me.fit_table(seed, margins).table.ravel(), cells.value, atol=3e-4)


@pytest.mark.parametrize("density", [0.5, 0.8])
@given(data=st.data())
def test_it_agrees_with_solve_on_the_answer_its_zeros_and_its_absence(density, data):
    seed, margins = data.draw(problems(density))
    try:
        expected, status = by_solve(seed, margins)
    except me.InfeasibleError:
        with pytest.raises(me.InfeasibleError):
            me.fit_table(seed, margins)
        return
    with np.errstate(divide="ignore"):
        logs = np.log(seed)
    for fitted in me.fit_table(seed, margins), me.fit_table(logs, margins, log=True):
        assert_allclose(fitted.table, expected, atol=1e-6)
        assert_array_equal(fitted.table == 0, expected == 0)
        report = fitted.report
        assert report.status == status
        features = indicators(seed.shape, margins)
        alive = expected.ravel() > 0
        rebuilt = seed.ravel() * np.exp(features @ report.beta)
        assert_allclose(rebuilt[alive], fitted.table.ravel()[alive], rtol=1e-9)
        assert_allclose(report.achieved, fitted.table.ravel() @ features, rtol=1e-12)
        if status == "boundary":
            slopes = features @ report.direction
            assert_allclose(slopes[alive], 0, atol=1e-9)
            assert (slopes[~alive & (seed.ravel() > 0)] < 0).all()


def scaled(seed, spread=1.0):
    rng = np.random.default_rng(1)
    return seed * np.outer(*(rng.lognormal(0, spread, length) for length in seed.shape))


@pytest.mark.parametrize("shape", [(700, 500), (3, 60_000), (60_000, 3), (1, 4), (1, 1)])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.float32, np.uint8])
def test_any_shape_and_storage_and_the_seed_is_left_alone(shape, convert):
    seed = convert(np.random.default_rng(0).integers(1, 99, shape).astype(float))
    seed.flags.writeable = False
    table = scaled(seed)
    fitted = me.fit_table(seed, margins_of(table))
    assert_allclose(fitted.table, table, rtol=1e-7)
    assert not np.shares_memory(fitted.table, seed)


@pytest.mark.parametrize("unit", [1e-300, 1, 1e250])
def test_each_sum_is_met_however_small_it_is(unit):
    seed = np.random.default_rng(0).lognormal(size=(30, 20))
    table = scaled(seed, spread=20)
    assert_allclose(me.fit_table(seed * unit, margins_of(table)).table, table, rtol=1e-6)


@pytest.mark.parametrize("epsilon", [1e-2, 1e-4, 1e-6])
def test_transport_at_a_small_regularisation(epsilon):
    rng = np.random.default_rng(0)
    logs = -((rng.random((40, 1)) - rng.uniform(2, 3, 50)) ** 2) / epsilon
    rows = rng.dirichlet(np.ones(40))
    columns = rng.dirichlet(np.ones(50))
    fitted = me.fit_table(logs, {0: rows, 1: columns}, log=True)
    assert_allclose(fitted.table.sum(axis=1), rows, rtol=2e-8)
    assert_allclose(fitted.table.sum(axis=0), columns, rtol=2e-8)
    beta = fitted.report.beta
    form = np.exp(logs + beta[:40, None] + beta[40:])
    assert_allclose(fitted.table, form, rtol=1e-7, atol=1e-300)


def test_a_tiny_cell_does_not_hide_a_boundary():
    fitted = me.fit_table([[1, 1e-40], [0, 1]], {0: [0.1 + 0.2, 5], 1: [0.3, 5]})
    assert fitted.table[0, 1] == 0
    assert fitted.report.status == "boundary"


def test_a_near_boundary_is_told_from_either_side():
    triangle = [[1, 1], [0, 1]]
    inside = me.fit_table(triangle, {0: [1 + 1e-11, 1], 1: [1, 1 + 1e-11]})
    assert inside.report.status == "interior"
    with pytest.raises(me.InfeasibleError):
        me.fit_table(triangle, {0: [1, 1 + 1e-11], 1: [1 + 1e-11, 1]})


def test_the_flow_finds_cells_that_its_first_sample_lacks():
    sums = np.random.default_rng(0).uniform(1, 2, 150)
    fitted = me.fit_table(np.triu(np.ones((150, 150))), {0: sums, 1: sums})
    assert_allclose(fitted.table, np.diag(sums), rtol=1e-8, atol=0)


def test_a_conflict_is_named_by_its_few_lines():
    seed = pd.DataFrame(1.0, list("abcdef"), list("uvwxyz"))
    seed.loc[["a", "b"], "v":] = 0
    with pytest.raises(me.InfeasibleError, match=r"add up to 4, .* only 3\.") as caught:
        me.fit_table(seed, {0: [2, 2, 5, 5, 5, 5], 1: [3, 5, 4, 4, 4, 4]})
    assert caught.value.constraints == ["row=a", "row=b", "column=u"]


def test_three_axes_need_more_than_margins_that_agree():
    alike = np.array([[4, 1], [1, 4]])
    with pytest.raises(me.InfeasibleError, match="axis 0=") as caught:
        me.fit_table(np.ones((2, 2, 2)), dict(zip(PAIRS, [alike, alike, alike[::-1]], strict=True)))
    assert 1 < len(caught.value.constraints) < 12

    corners = np.arange(8.0).reshape(2, 2, 2) % 7
    fitted = me.fit_table(np.ones((2, 2, 2)), margins_of(corners, PAIRS))
    assert_allclose(fitted.table, corners, rtol=1e-6, atol=0)


def test_a_large_three_way_table_is_proved_from_its_fit():
    rng = np.random.default_rng(0)
    seed = rng.lognormal(size=(70, 60, 65)) * (rng.random((70, 60, 65)) < 0.9)
    table = seed * rng.lognormal(size=(70, 60, 1)) * rng.lognormal(size=(60, 65))
    margins = margins_of(table, PAIRS)
    fitted = me.fit_table(seed, margins)
    assert_allclose(fitted.table, table, rtol=1e-6)
    assert not fitted.report.history
    assert extra_memory(seed, margins) < 2 * seed.nbytes


@pytest.mark.parametrize("band", [20, 400, 1000])
def test_memory_beyond_the_result_is_under_twice_the_seed(band):
    seed = np.tril(np.triu(np.ones((700, 700)), -band), band)
    margins = margins_of(scaled(seed, 0.1))
    me.fit_table(seed, margins)
    assert extra_memory(seed, margins) < 2 * seed.nbytes


def test_rounded_margins_are_reconciled_and_noted():
    fitted = me.fit_table(np.ones((2, 2)), {0: [40, 60], 1: [50.5, 50.5]})
    assert_allclose(fitted.table, [[20, 20], [30, 30]])
    assert "100 for row, 101 for column" in fitted.report.notes[0]

    table = np.random.default_rng(0).uniform(50, 100, (3, 4, 5))
    margins = {key: sums.round() for key, sums in margins_of(table, PAIRS).items()}
    fitted = me.fit_table(table, margins)
    assert_allclose(fitted.table, table, rtol=0.01)
    assert any("totals that it shares" in note for note in fitted.report.notes)


def test_margins_that_plainly_disagree_show_their_totals():
    with pytest.raises(ValueError, match="100 for row, 103 for column"):
        me.fit_table(np.ones((2, 2)), {0: [40, 60], 1: [50, 53]})
    margins = {(0, 1): [[10, 20], [30, 40]], (0, 2): [[20, 20], [30, 30]]}
    with pytest.raises(me.InfeasibleError, match=r"axis 0=0: it is 30 in .* and 40 in"):
        me.fit_table(np.ones((2, 2, 2)), margins)


def test_a_series_keeps_its_index_and_lacks_the_cells_that_it_leaves_out():
    index = pd.MultiIndex.from_product([[*"ba"], [*"yxz"], [2, 1]])
    seed = pd.Series(np.arange(1.0, 13), index.set_names(["g", "h", "k"]), name="n").iloc[:0:-1]
    table = seed * np.where(seed.index.get_level_values("h") == "x", 3, 1)
    margins = {("h", "g"): table.groupby(["g", "h"]).sum(), "k": table.groupby("k").sum()}
    fitted = me.fit_table(seed, margins)
    pd.testing.assert_series_equal(fitted.table, table, rtol=1e-7)
    assert fitted.report.table.target["g=a, h=x"] == pytest.approx(57)


def test_a_frame_keeps_its_labels_and_its_library():
    index = pd.MultiIndex.from_product([["uk", "fr"], ["farm", "mill"]], names=["land", "trade"])
    seed = pd.DataFrame(np.arange(1.0, 9).reshape(4, 2), index, ["v", "u"])
    table = scaled(seed)
    margins = {0: table.sum(axis=1).swaplevel().sort_index(), 1: table.sum().sort_index()}
    pd.testing.assert_frame_equal(me.fit_table(seed, margins).table, table, rtol=1e-7)
    margins[0] = table.sum(axis=1).to_numpy()
    fitted = me.fit_table(pl.DataFrame(seed.to_dict("list")), margins).table
    assert fitted.columns == ["v", "u"]
    assert_allclose(fitted.to_numpy(), table, rtol=1e-7)


def test_the_axes_of_a_key_are_those_of_its_array():
    table = np.random.default_rng(0).lognormal(size=(3, 3, 2))
    assert_allclose(me.fit_table(table, {(1, 0): table.sum(axis=2).T}).table, table)
    assert_allclose(me.fit_table(table, {-1: table.sum((0, 1), keepdims=True)}).table, table)


def test_a_fit_that_runs_out_of_steps_is_not_returned():
    rng = np.random.default_rng(0)
    margins = {0: rng.dirichlet(np.ones(30)), 1: rng.dirichlet(np.ones(30))}
    with pytest.raises(me.ConvergenceError, match="max_iter"):
        me.fit_table(-1e4 * rng.random((30, 30)), margins, log=True, max_iter=1)


ONES = np.ones((2, 3))
SUMS = {0: [3, 3], 1: [2, 2, 2]}
FRAME = pd.DataFrame(ONES, ["a", "b"])


@pytest.mark.parametrize(
    ("seed", "margins", "options", "message"),
    [
        (-ONES, SUMS, {}, "-1 at row=0, column=0.*log=True"),
        (FRAME.replace(1, np.nan), SUMS, {}, "nan at row=a"),
        (ONES * np.inf, SUMS, {"log": True}, "inf at row=0.*-inf"),
        (FRAME.assign(name="x"), SUMS, {}, "real numbers.*'x'"),
        (np.ones((0, 3)), SUMS, {}, "one cell"),
        (sparse.csr_array(ONES), SUMS, {}, "toarray"),
        (np.broadcast_to(1.0, (10**5, 10**5)), SUMS, {}, "limit is 500,000,000"),
        (pd.Series([1, 2], ["a", "a"]), {0: [1, 1]}, {}, "'a' twice"),
        (ONES, [[3, 3], [2, 2, 2]], {}, "must be a dict"),
        (ONES, {}, {}, "empty"),
        (ONES, {2: [1]}, {}, "key 2.*0 to 1"),
        (ONES, {(0, 0): ONES}, {}, "distinct"),
        (ONES, {1: [2, 2, 2], -1: [2, 2, 2]}, {}, "twice"),
        (ONES, {0: [2, 2, 2]}, {}, r"row has shape \(3,\), but needs \(2,\)"),
        (ONES, {0: [3, -1]}, {}, "-1 at row=1"),
        (ONES, {0: [3, None]}, {}, "nan at row=1"),
        (ONES, {0: [0, 0]}, {}, "adds up to 0"),
        (FRAME, {0: {"a": 1, "B": 2}}, {}, "no value for 'b'"),
        (FRAME.iloc[:, :2], {(0, 1): {("a", 0): 1, ("b", 1): 2}}, {}, "no sum for row=a, column=1"),
        (ONES, SUMS, {"log": "yes"}, "log must be"),
        (ONES, SUMS, {"epsilon": 0}, "epsilon must be a positive"),
        (ONES, SUMS, {"epsilon": 1e-320}, "epsilon must be a positive"),
        (ONES, SUMS, {"epsilon": 1, "log": True}, "leave out log=True"),
        (ONES * -np.inf, SUMS, {"epsilon": 1}, "-inf at row=0.*a cost must be"),
        (ONES * np.nan, SUMS, {"epsilon": 1}, "nan at row=0.*a cost must be"),
        (ONES * [1, 1e308, np.inf], SUMS, {"epsilon": 0.1}, r"1e\+308 over epsilon overflows"),
        (ONES, SUMS, {"tol": 0}, "tol must be"),
    ],
)
def test_bad_input_is_named(seed, margins, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        me.fit_table(seed, margins, **options)


def test_a_cell_under_a_sum_of_zero_does_not_outshine_the_rest():
    logs = np.array([[0, -2000, -2001], [0, -3001, -3000]])
    fitted = me.fit_table(logs, {0: [1, 1], 1: [0, 1, 1]}, log=True)
    near = 1 / (1 + np.exp(-1))
    assert_allclose(fitted.table, [[0, near, 1 - near], [0, 1 - near, near]])


@pytest.mark.parametrize("epsilon", [3, 0.05, 1e-4])
@pytest.mark.parametrize("kind", [float, np.float32, np.uint8])
def test_costs_stand_for_their_logarithms(epsilon, kind):
    cost = np.random.default_rng(0).uniform(0, 4, (9, 7)).astype(kind)
    if kind is not np.uint8:
        np.fill_diagonal(cost, np.inf)
    margins = {0: np.arange(1, 10) / 45, 1: np.full(7, 1 / 7)}
    expected = me.fit_table(cost.astype(float) / -epsilon, margins, log=True).table
    assert_allclose(me.fit_table(cost, margins, epsilon=epsilon).table, expected, atol=1e-8)
    listed = pd.DataFrame(cost).stack()[lambda own: own < np.inf].sort_index(level=1)
    found = me.fit_table(listed, {a: pd.Series(s) for a, s in margins.items()}, epsilon=epsilon)
    assert_allclose(found.table.unstack(fill_value=0), expected, atol=1e-8)


def test_a_table_with_few_cells_to_a_sum_takes_twice_its_memory():
    rng = np.random.default_rng(0)
    seed = rng.lognormal(size=(150, 60, 24)) * (rng.random((150, 60, 24)) < 0.8)
    margins = margins_of(seed * rng.lognormal(size=seed.shape), PAIRS)
    with threadpool_limits(2):
        assert peak_memory(lambda: me.fit_table(seed, margins)) < 3 * seed.nbytes


def test_the_table_returned_is_the_one_that_was_checked():
    rng = np.random.default_rng(0)
    logs = -1e7 * (rng.random((20, 20)) + 100 * rng.random((20, 1)))
    fitted = me.fit_table(logs, {0: np.ones(20), 1: np.ones(20)}, log=True)
    achieved = np.concatenate([fitted.table.sum(axis=1), fitted.table.sum(axis=0)])
    assert_allclose(achieved, fitted.report.achieved, rtol=1e-12)


@pytest.mark.parametrize("width", [3, 7])
def test_transport_between_histograms_with_long_tails(width):
    x = np.arange(200)
    source = special.softmax(-(((x - 40) / width) ** 2) / 2)
    sink = special.softmax(-(((x - 120) / width) ** 2) / 8)
    fitted = me.fit_table(-((x[:, None] - x) ** 2) / 0.8, {0: source, 1: sink}, log=True)
    assert_allclose(fitted.table.sum(axis=1), source, rtol=2e-8, atol=1e-200)
    assert_allclose(fitted.table.sum(axis=0), sink, rtol=2e-8, atol=1e-200)
    assert bool(fitted.report.notes) == (source.min() < 1e-200)


@pytest.mark.parametrize("size", [450, 900])
def test_newton_steps_finish_a_long_chain(size):
    seed = np.eye(size, dtype=bool) | np.eye(size, k=1, dtype=bool) | np.eye(size, k=-1, dtype=bool)
    table = np.zeros(seed.shape)
    table[seed] = np.random.default_rng(0).lognormal(size=3 * size - 2)
    fitted = me.fit_table(seed, margins_of(table))
    assert fitted.report.finishing_steps
    for axis in 0, 1:
        assert_allclose(fitted.table.sum(axis), table.sum(axis), rtol=2e-8)


def test_a_conflict_is_proved_in_a_table_too_large_to_list():
    table = np.random.default_rng(0).uniform(1, 2, (60, 60, 60))
    table[:30, :30, :30] = table[30:, 30:, 30:] = -0.01
    with pytest.raises(me.InfeasibleError, match="among these sums"):
        me.fit_table(np.ones(table.shape), margins_of(table, PAIRS))


def test_a_large_boundary_is_not_taken_for_a_conflict():
    table = np.random.default_rng(0).uniform(1, 2, (8, 8, 8))
    table[:4, :4, :4] = table[4:, 4:, 4:] = 0
    fitted = me.fit_table(np.ones(table.shape), margins_of(table, PAIRS))
    assert_array_equal(fitted.table == 0, table == 0)


def test_a_large_conflict_names_sums_that_do_conflict():
    table = np.random.default_rng(0).uniform(1, 2, (8, 8, 8))
    table[:4, :4, :4] = table[4:, 4:, 4:] = -0.01
    margins = margins_of(table, PAIRS)
    with pytest.raises(me.InfeasibleError, match="among these sums") as caught:
        me.fit_table(np.ones(table.shape), margins)
    names = me.fit_table(abs(table), margins_of(abs(table), PAIRS)).report.names
    named = np.isin(list(names), caught.value.constraints)
    shares = np.concatenate([sums.ravel() for sums in margins.values()]) / table.sum()
    rows = np.vstack([indicators(table.shape, PAIRS).T[named], np.ones(table.size)])
    primal = optimize.linprog(np.zeros(table.size), A_eq=rows, b_eq=[*shares[named], 1])
    assert "infeasible" in primal.message
