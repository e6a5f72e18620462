"""Code whose syntax shows no jump gets the effects that the search for jumps would allow."""

import numpy as np
import pandas as pd
import pytest

import maxent as me
from maxent.data.formulas import program


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 300)
    return pd.DataFrame({"x": x, "z": rng.normal(size=300), "y": x > rng.logistic(5, 2, 300)})


@pytest.mark.parametrize(
    "term",
    [
        *("I(x * z)", "I(-x**2 / 10)", "log(x)", "np.sqrt(x + 1)", "poly(x, 2)", "abs(x - 5)"),
        *("I(x * (x > 5))", "I(z * floor(x))", "I(x % 4)", "I(x**2 // 9 + x)", "I(1 / (x - 5))"),
        *("log(abs(x - 5))", "exp(sign(x - 5) + x / 9)", "I((x - 5) ** -1)"),
    ],
)
def test_the_search_would_agree(rows, term, monkeypatch):
    found = me.logit(f"y ~ {term}", rows).summary().marginal_effects
    monkeypatch.setattr(program, "is_continuous", lambda *_: False)
    pd.testing.assert_frame_equal(found, me.logit(f"y ~ {term}", rows).summary().marginal_effects)


def test_a_callers_function_of_a_known_name_is_searched(rows):
    def exp(x):
        return x + (x > 5)

    assert np.isnan(me.logit("y ~ exp(x)", rows).summary().marginal_effects.effect["x"])
