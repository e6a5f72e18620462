"""Tables with tiny cells, and priors whose zeros rule the targets out."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import maxent as me
from tests.problems import SOLVERS, identity, rngs, solve_matrix

TABLES = [
    np.array([0.6, 0.4 - 1e-9, 1e-9]),
    np.array([1e-300, 0.5, 0, 0.5]),
    np.array([1 - 1e-13, 1e-13]),
    stats.binom.pmf(range(81), 80, 0.4),
    stats.poisson.pmf(range(120), 4),
]


def grid(kind, **sizes):
    """A support of every combination, and its points as a frame."""
    values = {name: range(size) for name, size in sizes.items()}
    cells = pd.DataFrame(product(*values.values()), columns=list(values))
    return me.Product(values) if kind is me.Product else me.Finite(cells), cells


@pytest.mark.parametrize("kind", [me.Finite, me.Product])
@pytest.mark.parametrize("table", TABLES, ids=len)
def test_a_lone_table_is_its_own_answer_to_every_digit(kind, table):
    support, cells = grid(kind, a=len(table))
    fitted = me.solve(support, me.Marginal("a", dict(enumerate(table))))
    assert_allclose(fitted.pmf(cells), table, rtol=1e-10)
    assert fitted.report.status == ("interior" if table.all() else "boundary")
    assert_allclose(np.exp(fitted.beta0 + fitted.beta[table > 0]), table[table > 0], rtol=1e-10)


@pytest.mark.parametrize("solver", SOLVERS)
def test_indicators_with_tiny_targets_beside_a_mean(solver):
    x = np.arange(30)
    features = np.equal.outer(x, [0, 29]) * 1.0
    p = special.softmax(0.1 * x + features @ [-100, -30])
    moments = [me.Moment(features, p @ features), me.Moment(identity, p @ x)]
    assert_allclose(me.solve(me.Finite(x), moments, solver=solver).probabilities, p, rtol=1e-5)


@pytest.mark.parametrize("kind", [me.Finite, me.Product])
@given(rng=rngs, depth=st.sampled_from([15, 40, 200]), has_loop=st.booleans())
def test_overlapping_tables_with_tiny_cells(kind, rng, depth, has_loop):
    support, cells = grid(kind, a=4, b=3, c=4)
    pairs = [["a", "b"], ["b", "c"], ["a", "c"]][: 2 + has_loop]
    logs = 0
    for first, second in pairs:
        factor = rng.standard_normal((4, 4)) - depth * rng.random((4, 4)) * (
            rng.random((4, 4)) < 0.3
        )
        logs = logs + factor[cells[first], cells[second]]
    truth = cells.assign(p=special.softmax(logs))
    margins = [me.Marginal(pair, truth.groupby(pair).p.sum()) for pair in pairs]
    fitted = me.solve(support, margins)
    assert_allclose(fitted.pmf(cells), truth.p, rtol=0, atol=1e-8)
    if not has_loop:
        # The rounding of a large cell, over the ridge, moves a tiny one by up to about 1e-5.
        assert_allclose(fitted.pmf(cells), truth.p, rtol=2e-5)
    assert len(fitted.report.redundant) == (11 if has_loop else 4)
    assert_allclose(np.exp(fitted.log_ratio(cells)), fitted.pmf(cells), rtol=1e-8, atol=1e-300)


@pytest.mark.parametrize("kind", [me.Finite, me.Product])
def test_tiny_cells_do_not_hide_a_conflict(kind):
    support, _ = grid(kind, a=3)
    table = me.Marginal("a", {0: 0.5, 1: 0.5, 2: 1e-20})
    with pytest.raises(me.InfeasibleError):
        me.solve(support, [table, me.Moment("a", 0.6)])


@pytest.mark.parametrize("kind", [me.Finite, me.Product])
def test_the_prior_is_named_if_its_zeros_are_the_cause(kind):
    support, cells = grid(kind, a=4)
    weights = np.exp(-300.0 * cells.a.to_numpy() ** 2)
    prior = weights if kind is me.Finite else {"a": dict(enumerate(weights))}
    with pytest.raises(me.InfeasibleError, match="The cause is the prior") as caught:
        me.solve(support, me.Moment("a", 2.5), prior=prior)
    assert caught.value.constraints == ["a"]
    with pytest.raises(me.InfeasibleError) as caught:
        me.solve(support, me.Moment("a", 3.5), prior=prior)
    assert "prior" not in str(caught.value)


def test_the_prior_is_suspected_if_a_feature_is_undefined_at_its_zeros():
    with pytest.raises(me.InfeasibleError, match="may be the prior"):
        solve_matrix(np.array([np.nan, 1, 2]), 3, prior=[0, 1, 1])
