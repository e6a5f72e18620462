"""The likelihood-ratio test of nested log-linear models."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import maxent as me

TABLE = pd.DataFrame(product("xyz", "pq", "uvw"), columns=list("abc"))
TABLE["n"] = np.random.default_rng(0).integers(5, 40, len(TABLE))
SMALL = [["a", "b"], ["c"]]
LARGE = [["a", "b"], ["b", "c"], ["c", "a"]]


def fit(margins, table=TABLE):
    return me.loglinear(table, margins, counts="n")


def test_it_is_the_gap_in_deviance_of_poisson_regressions():
    formulas = "n ~ a * b + c", "n ~ (a + b + c)**2"
    small, large = (smf.glm(own, TABLE, family=sm.families.Poisson()).fit() for own in formulas)
    gap = small.deviance - large.deviance
    expected = gap, 6, stats.chi2.sf(gap, 6)
    assert_allclose(me.compare(fit(SMALL), fit(LARGE)), expected, rtol=1e-6)
    rows = TABLE.loc[TABLE.index.repeat(TABLE.n), ["c", "a", "b"]][::-1]
    assert_allclose(me.compare(fit(SMALL), me.loglinear(rows, LARGE)), expected, rtol=1e-6)


def test_counts_that_are_not_whole_need_a_meaning():
    halved = [fit(margins, TABLE.assign(n=TABLE.n / 2)) for margins in (SMALL, LARGE)]
    whole = me.compare(fit(SMALL), fit(LARGE)).statistic
    assert_allclose(me.compare(*halved, weights="frequency").statistic, whole / 2, rtol=1e-6)
    for weights in None, "sampling":
        with pytest.raises(ValueError, match="needs counts"):
            me.compare(*halved, weights=weights)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (LARGE, SMALL, "smaller first"),
        (SMALL, [["a"], ["b", "c"]], "not nested"),
        (SMALL, SMALL[::-1], "the same"),
        ([["a", "b"]], LARGE, "sums over 'c'"),
    ],
)
def test_models_that_are_not_nested_are_refused(first, second, reason):
    with pytest.raises(ValueError, match=reason):
        me.compare(fit(first), fit(second))


def test_other_tables_and_boundaries_are_refused():
    with pytest.raises(ValueError, match="different tables"):
        me.compare(fit(SMALL), fit(LARGE, TABLE.assign(n=TABLE.n.to_numpy()[::-1])))
    with pytest.raises(ValueError, match="exactly 0"):
        me.compare(fit(SMALL, TABLE[1:]), fit([list("abc")], TABLE[1:]))


def test_a_classifier_is_refused_on_either_side():
    models = fit(SMALL), me.logit("b ~ a", TABLE)
    for pair in models, models[::-1]:
        with pytest.raises(TypeError, match="A log-linear model"):
            me.compare(*pair)
