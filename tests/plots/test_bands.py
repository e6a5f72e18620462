"""A distribution's summary is drawn with the intervals that it gives."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import maxent as me

SAMPLES = np.random.default_rng(0).poisson(3, 80)
MEAN = me.Moment.from_samples(np.abs, SAMPLES)


def drawn(summary, variable=None):
    ax = me.plots.distribution(summary, variable, ax=Figure().subplots())
    return ax, {artist.get_label(): artist for artist in ax.collections}


def test_the_band_of_an_exponential_density():
    summary = me.solve(me.Interval(0, np.inf), MEAN).summary("fisher", level=0.9)
    x, ends = drawn(summary)[1]["90% interval"].get_paths()[0].vertices.T
    scaled = x / SAMPLES.mean()
    gaps = np.log(ends * SAMPLES.mean()) + scaled
    assert_allclose(abs(gaps), 1.6448536 * abs(1 - scaled) / 80**0.5, atol=1e-6)


def test_bars_have_the_intervals_of_their_shares():
    frame = pd.DataFrame({"tree": np.repeat(["ash", "elm", "oak"], [10, 30, 60])})
    shares = np.array([0.1, 0.3, 0.6])
    reach = 1.959964 * np.sqrt((1 - shares) / shares / 100)
    expected = shares[:, None] * np.exp(np.outer(reach, [-1, 1]))
    for data, axis in (frame, 0), (frame.assign(tree=frame.tree.factorize()[0]), 1):
        bars = drawn(me.loglinear(data, [["tree"]]).summary())[1]["95% interval"]
        assert_allclose(np.array(bars.get_segments())[:, :, axis], expected, rtol=1e-5)


def test_each_bin_lies_within_its_interval():
    ax, artists = drawn(me.solve(me.Finite(np.linspace(0, 3, 500) ** 2), MEAN).summary())
    low, high = np.array(artists["95% interval"].get_segments())[:, :, 1].T
    assert_allclose(np.sqrt(low * high), ax.patches[0].get_data().values)


def test_without_errors_the_picture_says_why():
    ax, artists = drawn(me.solve(me.Interval(0, 9), me.Moment(np.abs, 2)).summary())
    assert "95% interval" not in artists
    assert "Every target is exact" in ax.get_title()
    box = me.solve(me.Box([(0, 1)] * 2), me.Moment(np.abs, [0.4, 0.5], sigma=0.1))
    with pytest.raises(ValueError, match="without a band"):
        drawn(box.summary())
