"""A table of counts is told from observations by its rows, whatever its columns are called."""

import numpy as np
import pandas as pd
import pytest

import maxent as me


@pytest.mark.parametrize(("rows", "variables"), [(32, "abc"), (29, "abc"), (32, "ab")])
def test_loglinear_refuses_cells_beside_counts_of_any_name(rows, variables):
    cells = pd.MultiIndex.from_product([range(4), list("wxyz"), [0, 1]], names=list("abc"))
    table = cells.to_frame(index=False).assign(patients=np.arange(32) % 5 + 1)[:rows]
    margins = [[name] for name in variables]
    with pytest.raises(ValueError, match="counts='patients'"):
        me.loglinear(table, margins)
    assert me.loglinear(table, margins, counts="patients").total == table.patients.sum()


def test_loglinear_takes_observations_that_differ_by_chance():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.integers(3, size=(20, 8)), columns=list("abcdefgh"))
    assert not people.duplicated().any()
    margins = [[name] for name in people]
    assert me.loglinear(people.assign(age=np.arange(20) + 30), margins).total == 20
