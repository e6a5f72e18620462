"""Labels hold in a list of rows, and what could follow two orders or spellings is refused."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me

RNG = np.random.default_rng(0)
POINTS = pd.DataFrame(RNG.normal(size=(60, 2)), columns=["a", "b"])
SUPPORT = me.Finite(POINTS)
Y = RNG.random(60) < 0.5
TARGETS = {"b": -0.2, "a": 0.3}


def rows_of(frame):
    """Every other row has its labels reversed."""
    return [row[::-1] if j % 2 else row for j, (_, row) in enumerate(frame.iterrows())]


def test_many_targets_as_rows():
    targets = pd.DataFrame({"b": [0.1, 0.2], "a": [-0.1, 0.0]})
    for rows in rows_of(targets), list(targets.itertuples(index=False)):
        fitted = me.solve_many(SUPPORT, ["a", "b"], rows)
        means = np.asarray(fitted.probabilities) @ POINTS.to_numpy()
        assert_allclose(means, targets[["a", "b"]], atol=1e-7)


def test_a_seed_as_rows():
    seed = pd.DataFrame([[1, 2], [3, 9]], ["p", "q"], ["x", "y"])
    fitted = me.fit_table(rows_of(seed), {0: seed.sum(axis=1)[::-1], 1: seed.sum()})
    assert_allclose(fitted.table, seed)


def test_a_covariance_as_rows():
    cov = pd.DataFrame([[0.25, 0.01], [0.01, 0.04]], ["b", "a"], ["b", "a"])
    fitted = me.solve(SUPPORT, me.Moment(["a", "b"], TARGETS, cov=rows_of(cov)))
    miss = fitted.probabilities @ POINTS.to_numpy() - [0.3, -0.2]
    assert_allclose(miss, -cov.to_numpy()[::-1, ::-1] @ fitted.beta, atol=1e-7)


@pytest.mark.parametrize("fit", [me.ising, me.potts])
def test_samples_as_rows(fit):
    spins = (POINTS > [-0.5, 0.5]).astype(int)
    assert_allclose(fit(rows_of(spins)).fields, fit(spins).fields)


@pytest.mark.parametrize(
    "errors", [{"sigma": [0.1, 0.5]}, {"within": np.array([0.1, 0.2])}, {"cov": np.diag([1, 2])}]
)
def test_unlabelled_errors_beside_targets_in_another_order(errors):
    with pytest.raises(ValueError, match="could follow either"):
        me.solve(SUPPORT, me.Moment(["a", "b"], TARGETS, **errors))
    labelled = me.solve(SUPPORT, me.Moment(["b", "a"], TARGETS, **errors))
    listed = me.solve(SUPPORT, me.Moment(["b", "a"], [-0.2, 0.3], **errors))
    assert_allclose(labelled.probabilities, listed.probabilities)


def test_equal_errors_have_no_order():
    listed = me.solve(SUPPORT, me.Moment(["a", "b"], TARGETS, sigma=[0.1, 0.1]))
    assert_allclose(listed.beta, me.solve(SUPPORT, me.Moment(["a", "b"], TARGETS, sigma=0.1)).beta)
    with pytest.raises(ValueError, match="could follow either"):
        me.solve_many(SUPPORT, ["a", "b"], pd.DataFrame([TARGETS]), sigma=[0.1, 0.5])


def test_exchanged_margins_of_a_square_table():
    seed = pd.DataFrame([[1, 2], [3, 9]], ["p", "q"], ["p", "q"])
    seed = seed.rename_axis(index="origin", columns="destination")
    with pytest.raises(ValueError, match="named 'destination'"):
        me.fit_table(seed, {0: seed.sum(axis=0), 1: seed.sum(axis=1)})


def test_a_named_tuple_of_penalties():
    named = me.LogisticRegression(l2=namedtuple("Ridge", "b a")(50, 0)).fit(POINTS, Y)
    assert_allclose(named.coef_, me.LogisticRegression(l2=[0, 50]).fit(POINTS, Y).coef_)


def test_records_as_x():
    model = me.LogisticRegression().fit(POINTS.to_records(index=False), Y)
    expected = me.LogisticRegression().fit(POINTS, Y).predict_proba(POINTS)
    assert_allclose(model.predict_proba(POINTS[["b", "a"]].to_records(index=False)), expected)
    for X in POINTS.to_dict("list"), POINTS.to_dict("records"):
        with pytest.raises(TypeError, match="Make it a frame"):
            me.LogisticRegression().fit(X, Y)
        with pytest.raises(TypeError, match="Make it a frame"):
            model.predict(X)


def test_series_as_points():
    with pytest.raises(TypeError, match="rows or columns"):
        me.Finite([POINTS.a, POINTS.b])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("g.isin(['U', 'v'])", "another spelling of 'u'"),
        ("k.isin(['1', '2'])", "Drop the quotes"),
        ("ifelse(a > 0, 1, 'n')", "numbers in some rows and text in others"),
    ],
)
def test_mixed_spellings_in_a_formula(term, message):
    rows = POINTS.assign(y=Y, g=list("uvw") * 20, k=[1, 2, 3] * 20)
    with pytest.raises(ValueError, match=message):
        me.logit(f"y ~ {term}", rows)
    both = me.logit("y ~ g.isin(['U', 'u'])", rows)
    assert both.predict_proba(rows)[0, 1] == pytest.approx(Y[::3].mean())


def test_a_blank_outcome():
    with pytest.raises(ValueError, match="empty text"):
        me.LogisticRegression().fit(POINTS, ["yes", "no", ""] * 20)


def test_a_function_that_reads_the_fit_and_not_its_argument():
    model = me.LogisticRegression().fit(POINTS, Y)
    summary = model.summary()
    with pytest.raises(ValueError, match="does not use its argument"):
        summary.estimate(lambda m: model.coef_[0, 0])
    assert summary.estimate(lambda m: 0 * m.coef_[0, 0]).se[0] == 0
