"""A point that equals none of the support's is not always off it."""

import numpy as np
import pandas as pd
import pytest

import maxent as me


@pytest.mark.parametrize("low", [0, -1, -20])
def test_a_typed_decimal_finds_its_point_of_a_computed_grid(low):
    grid = np.arange(low, 1.05, 0.1)
    typed, count = grid.round(1), len(grid)
    flat = me.solve(me.Finite(grid), [])
    assert flat.pmf(typed) == pytest.approx(1 / count)
    assert flat.pmf(0) == pytest.approx(1 / count)
    assert flat.cdf(typed) == pytest.approx(np.arange(1, count + 1) / count)
    assert flat.cdf(0.3) == pytest.approx(np.mean(typed <= 0.3))
    rows = me.solve(me.Finite(pd.DataFrame({"x": grid, "g": "a"})), [])
    assert rows.pmf({"g": "a", "x": 0.3}) == pytest.approx(1 / count)
    assert me.solve(me.Product({"x": grid}), []).pmf({"x": 0.3}) == pytest.approx(1 / count)


def test_a_computed_number_finds_its_typed_point():
    assert me.solve(me.Finite([0.1, 0.3]), []).pmf(0.1 + 0.2) == pytest.approx(0.5)


def test_close_numbers_that_are_meant_to_differ_do():
    flat = me.solve(me.Finite([0.0, 0.3, 0.1 + 0.2, 1.0]), [])
    assert flat.pmf([1e-13, 0.3, 0.1 + 0.2, 1 + 1e-12]) == pytest.approx([0, 0.25, 0.25, 0])
    assert flat.cdf([-1e-13, np.nextafter(1, 0)]) == pytest.approx([0, 0.75])
    assert me.solve(me.Finite([1 / 3, 1e15]), []).cdf(0) == 0


@pytest.mark.parametrize("asked", [[1, np.nan, 9], [1, None, 9], np.ma.masked_equal([1, 2, 9], 2)])
def test_a_missing_point_has_a_missing_probability(asked):
    np.testing.assert_allclose(me.solve(me.Finite([1, 2]), []).pmf(asked), [0.5, np.nan, 0])
