"""Labels that a file or a grouping has changed."""

import numpy as np
import pandas as pd
import pytest

import maxent as me


@pytest.mark.parametrize(
    ("points", "asked"),
    [
        (pd.cut(pd.Series([1, 3]), [0, 2, 4]), "(0, 2]"),
        (["(0, 2]", "(2, 4]"], pd.Interval(0, 2)),
        (["H", "T"], b"H"),
        (np.array([b"H", b"T"]), "H"),
    ],
)
def test_a_point_as_a_file_spells_it_is_refused(points, asked):
    with pytest.raises(ValueError, match="another spelling"):
        me.solve(me.Finite(points), []).pmf(asked)


def test_positions_that_a_file_made_text_still_order_the_coordinates():
    fitted = me.solve(me.Finite([(1, 2), (2, 1)]), [], prior=[3, 1])
    asked = pd.DataFrame({"1": [2], "0": [1]})
    assert fitted.pmf(asked) == pytest.approx([0.75])
    assert fitted.pmf(asked.iloc[0]) == pytest.approx(0.75)
    assert me.solve(me.Box([(0, 1), (0, 4)]), []).pdf(asked / 1.5) == pytest.approx([0.25])


def test_a_feature_in_the_order_of_its_groups_is_refused():
    rows = pd.DataFrame({"g": list("abab"), "x": [1.0, 2, 3, 4]})
    with pytest.raises(ValueError, match="does not match the index"):
        me.solve(me.Finite(rows), me.Moment(lambda f: f.groupby("g").x.apply(np.sqrt), 1.5))
