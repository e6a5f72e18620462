"""A function that reads the other points is refused wherever those points would differ."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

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
