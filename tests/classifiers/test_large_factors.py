"""Factors of many levels, whose Hessian is held in blocks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import maxent as me
from maxent.linalg import Centred, Codes, Dense, Sparse, Stack, View, WithIntercept, as_dense
from maxent.linalg.crossed import Crossed
from maxent.linalg.elimination import Elimination

ELIMINATED = "largest factor eliminated"


def matrices(rows=3000):
    rng = np.random.default_rng(0)
    f, g = rng.integers(130, size=rows), rng.integers(40, size=rows)
    moved = np.where(rng.random(rows) < 0.03, rng.integers(12, size=rows), f % 12)
    numbers = Dense(rng.normal(size=(rows, 3)) + f[:, None] / 50)
    large, other = Codes(f.astype(np.int16), 129, 1), Codes(g, 39, 1)
    plain = Stack([other, numbers, large])
    shift = np.zeros(plain.shape[1])
    shift[40] = 5
    return {
        "two factors": WithIntercept(plain),
        "one factor alone": Codes(f, 130),
        "no intercept": Stack([Codes(g, 40), large, numbers]),
        "nearly nested": WithIntercept(Stack([large, other, Codes(moved, 11, 1), numbers])),
        "nested": WithIntercept(Stack([large, Codes(f % 12, 11, 1), numbers])),
        "small factor": WithIntercept(Stack([Codes(g % 3, 2, 1), large])),
        "slopes": WithIntercept(Stack([large, Codes(g, 40, 0, rng.normal(size=rows))])),
        "many numbers": WithIntercept(Stack([large, Dense(rng.normal(size=(rows, 12)))])),
        "sparse dummies": WithIntercept(Stack([Sparse(large.stored()), numbers, other])),
        "centred": WithIntercept(Centred(plain, shift)),
        "some rows": WithIntercept(View(plain, np.flatnonzero(f != 7), shift=shift)),
    }


@pytest.mark.parametrize("name", matrices())
@pytest.mark.parametrize("is_penalised", [False, True])
def test_the_blocks_multiply_and_solve_as_the_whole_gram_matrix_does(name, is_penalised):
    rng = np.random.default_rng(1)
    matrix = matrices()[name]
    rows, size = matrix.shape
    weights = rng.random(rows)
    X = as_dense(matrix.load().stored())
    whole = X.T * weights @ X
    gram = Crossed.of(matrix).gram(weights)
    vector = rng.normal(size=size)
    assert_allclose(gram.matvec(vector), whole @ vector, atol=1e-9)

    free = rng.random(size) > 0.1 * is_penalised
    ridge = rng.random(size) * is_penalised
    system = (whole + np.diag(ridge))[free]
    pull = np.zeros(size)
    pull[free] = system @ (vector * free)
    found, is_solved = Elimination(gram, free, ridge).solve(pull, lambda size: 1e-11 * size, 60)
    assert is_solved
    assert not found[~free].any()
    assert_allclose(system @ found, pull[free], atol=1e-6)


def test_rows_of_words_are_not_taken_for_factors():
    words = sparse.random_array((200, 2000), density=0.01, rng=0, format="csr")
    assert Crossed.of(WithIntercept(Sparse(words))) is None


def panel(levels, each=40, slope=0.5):
    """Every level has both outcomes."""
    rng = np.random.default_rng(0)
    rows = levels * each
    f, g = np.arange(rows) % levels, rng.integers(30, size=rows)
    h = np.where(rng.random(rows) < 0.02, rng.integers(20, size=rows), f % 20)
    effects = rng.normal(0, 0.5, levels)[f]
    a, b = rng.normal(size=(2, rows)) + effects
    y = rng.logistic(size=rows) < slope * a - 0.3 * b + effects + g / 30
    y[: 2 * levels] = np.arange(2 * levels) < levels
    a[: 2 * levels] = 0
    factors = {"f": f, "g": g, "h": h, "region": f % 20}
    columns = {name: pd.Categorical(codes) for name, codes in factors.items()}
    return pd.DataFrame({"y": y * 1, "a": a, "b": b, "year": 2000 + b, **columns})


def by_sparse_newton(frame, numbers, factors):
    """The numbers' coefficients and errors, from a direct solve of each Newton step."""
    rows = np.arange(len(frame))
    codes = [pd.factorize(frame[name])[0] for name in factors]
    dummies = [sparse.csc_array((np.ones(len(rows)), (rows, own))) for own in codes]
    blocks = [frame[numbers].to_numpy(), dummies[0], *(own[:, 1:] for own in dummies[1:])]
    X = sparse.hstack(blocks, "csr")
    beta = np.zeros(X.shape[1])
    for _ in range(10):
        p = expit(X @ beta)
        hessian = (X.T * (p * (1 - p)) @ X).tocsc()
        factor = sparse.linalg.splu(hessian, permc_spec="COLAMD", diag_pivot_thresh=0)
        beta += factor.solve(X.T @ (frame.y.to_numpy() - p))
    inverse = factor.solve(np.eye(len(beta), len(numbers)))
    return beta[: len(numbers)], np.sqrt(inverse.diagonal())


def assert_matches(table, expected):
    assert_allclose(table.coef, expected[0], rtol=1e-6)
    assert_allclose(table.se, expected[1], rtol=1e-6)


@pytest.mark.parametrize(("levels", "slope"), [(600, 0.5), (600, 6), (4200, 6)])
def test_three_factors_take_a_few_steps_and_no_search(levels, slope):
    frame = panel(levels, 20, slope)
    model = me.logit("y ~ a + b + f + g + h", frame)
    assert model.report_.history == (ELIMINATED,)
    assert model.n_iter_[0] < 20
    expected = by_sparse_newton(frame, ["a", "b"], ["f", "g", "h"])
    assert_matches(model.summary(terms=["a", "b"]).table, expected)


def test_a_nested_factor_a_far_column_and_a_chosen_reference_change_no_slope():
    frame = panel(4200, 12)
    model = me.logit("y ~ a + year + C(f, Treatment(9)) + region", frame)
    assert ELIMINATED in model.report_.history
    expected = by_sparse_newton(frame, ["a", "b"], ["f"])
    assert_matches(model.summary(terms=["a", "year"]).table, expected)


def test_numbers_that_nearly_repeat_each_other_keep_their_errors_and_a_sum_of_them_has_none():
    frame = panel(4200, 12).assign(near=lambda f: f.a + 1e-4 * f.b, both=lambda f: f.a + f.b)
    (_, slope), (_, error) = by_sparse_newton(frame, ["a", "b"], ["f", "g"])
    model = me.logit("y ~ a + near + f + g", frame)
    for terms in ["near"], ["a", "near"]:
        assert_matches(model.summary(terms=terms).table.loc["near"], (1e4 * slope, 1e4 * error))
    summary = me.logit("y ~ a + b + both + f + g", frame).summary(terms=["a", "b", "both"])
    assert summary.table.se.isna().all()


def test_firms_that_a_chain_of_workers_links_are_solved_in_a_few_steps():
    rng = np.random.default_rng(0)
    worker = np.arange(4000 * 20) // 20
    # Each worker spends half the time at the next firm.
    firm = worker // 5 + np.arange(len(worker)) % 2
    frame = pd.DataFrame({"a": rng.normal(size=len(worker)), "f": worker, "g": firm})
    frame["y"] = (rng.logistic(size=len(worker)) < 0.5 * frame.a) * 1
    frame.loc[frame.index % 20 < 4, "y"] = np.tile([0, 0, 1, 1], 4000)
    model = me.logit("y ~ a + C(f) + C(g)", frame)
    assert model.n_iter_[0] < 12
    assert model._training.data[0].design.dual.crossed.is_loosely_linked
    assert_matches(model.summary(terms="a").table, by_sparse_newton(frame, ["a"], ["f", "g"]))


def test_redundant_columns_are_still_named_where_they_are_few_enough():
    model = me.logit("y ~ a + f + region", panel(600))
    assert model.report_.redundant == [f"region[T.{level}]" for level in range(1, 20)]


@pytest.mark.parametrize("fit", [me.logit, me.probit])
@pytest.mark.parametrize("levels", [600, 4200])
@pytest.mark.parametrize("cause", ["reference", "difference"])
def test_a_separation_that_no_single_column_shows_is_found(fit, levels, cause):
    frame = panel(levels, 12)
    frame["c"] = frame.b
    if cause == "reference":
        frame.loc[frame.f == 0, "y"] = 1
    else:
        frame.loc[frame.index[frame.y == 1][-3:], "c"] += 1
    with pytest.warns(me.SeparationWarning):
        fit("y ~ a + b + f + g" + " + c" * (cause == "difference"), frame)
