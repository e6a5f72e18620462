"""A function that reads the other points is refused wherever those points would differ."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import maxent as me

SUPPORTS = me.Integers(1, 6), me.Interval(1, 6), me.Box([(1, 6)] * 2)
OF_THE_BATCH = {
    "centred": lambda x: (x - x.mean()) ** 2,
    "share": lambda x: x / x.sum(),
    "largest": lambda x: x == x.max(),
    "above the median": lambda x: x > np.median(x),
    "softmax": lambda x: np.exp(x - x.max()),
}


@pytest.mark.parametrize("name", OF_THE_BATCH)
@pytest.mark.parametrize("support", SUPPORTS, ids=["Integers", "Interval", "Box"])
def test_a_support_that_is_not_listed_refuses_a_function_of_the_batch(support, name):
    def f(x):
        return OF_THE_BATCH[name](x if x.ndim == 1 else x[:, 0])

    for call in (
        lambda: me.solve(support, me.Moment(f, 0.3)),
        lambda: me.solve(support, prior=f),
        lambda: me.solve(support).expect(f),
        lambda: me.solve(support).var(f),
    ):
        with pytest.raises(ValueError, match="depends on the other points"):
            call()


def test_a_mean_over_the_coordinates_reads_one_point():
    square = me.solve(me.Box([(0, 1)] * 2), me.Moment(lambda x: x.mean(axis=1), 0.3))
    assert_allclose(square.mean(), 0.3)


@pytest.mark.parametrize("name", OF_THE_BATCH)
def test_a_target_from_samples_needs_the_same_function_on_the_support(name):
    rolls = np.array([1, 2, 2, 1, 3, 2, 1, 4, 5, 4, 6.0])
    f = OF_THE_BATCH[name]
    die = me.Finite(range(1, 8))
    for call in (
        lambda: me.solve(die, me.Moment.from_samples(f, rolls)),
        lambda: me.GenerativeMaxEnt(die, f).fit(np.tile(rolls, 2)[:, None], np.repeat([0, 1], 11)),
        lambda: me.solve(
            me.Product({"a": range(1, 8)}),
            me.Moment.from_samples(f, pd.DataFrame({"a": rolls}), over="a"),
        ),
    ):
        with pytest.raises(ValueError, match="one function on the samples and another here"):
            call()


def test_an_event_from_samples_is_checked_too():
    upper = me.Moment.from_samples(np.abs, np.arange(20), given=lambda x: x > x.mean())
    with pytest.raises(ValueError, match="depends on the other points"):
        me.solve(me.Finite(range(25)), upper)


def test_a_function_of_the_batch_holds_on_its_own_samples():
    x, weights = np.arange(10.0), np.arange(1.0, 11) ** 2
    centred = OF_THE_BATCH["centred"]
    fitted = me.solve(me.Finite(x), me.Moment.from_samples(centred, x, weights))
    assert_allclose(fitted.expect(centred), np.average(centred(x), weights=weights))


@pytest.mark.parametrize("samples", [[2], [1, 3], [0, 1, 1, 3, 2]])
def test_a_sparse_function_of_one_point_passes_with_few_samples(samples):
    def steps(x):
        return sparse.csr_array(x[:, None] >= [1, 3])

    fitted = me.solve(me.Finite(range(4)), me.Moment.from_samples(steps, samples))
    assert_allclose(fitted.expect(steps), steps(np.array(samples)).mean(axis=0), atol=1e-7)
