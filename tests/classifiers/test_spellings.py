"""What is spelt as another library spells it gives that answer, or an error."""

import numpy as np
import pandas as pd
import pytest

import maxent as me


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    flags = {name: rng.random(200) < 0.5 for name in "ybc"}
    labels = {"g": rng.choice(list("pqr"), 200), "k": rng.integers(1, 4, 200)}
    return pd.DataFrame({"x": rng.normal(size=200), **flags, **labels})


@pytest.mark.parametrize("kind", ["str", "category"])
@pytest.mark.parametrize("term", ["g", "relevel(g, 'q')", "I(g == 'q')", "g + x:I(g == 'q')"])
def test_another_spelling_of_a_level_is_not_the_reference(rows, term, kind):
    model = me.logit(f"y ~ {term}", rows.astype({"g": kind}), unseen="reference")
    shouted = rows.assign(g=rows.g.str.upper() + " ")
    np.testing.assert_array_equal(model.predict_proba(shouted), model.predict_proba(rows))


def test_codes_read_back_as_text_are_not_the_reference(rows):
    model = me.logit("y ~ C(k)", rows, unseen="reference")
    shares = rows.groupby("k").y.mean()
    new = pd.DataFrame({"k": ["3", "2", "9"]})
    np.testing.assert_allclose(model.predict_proba(new)[:, 1], shares[[3, 2, 1]], atol=1e-7)


@pytest.mark.parametrize(("method", "sign"), [("add", "+"), ("radd", "+"), ("sub", "-")])
def test_methods_count_booleans_as_operators_do(rows, method, sign):
    expected = me.logit(f"y ~ I(1 * b {sign} 1 * c)", rows).coef_
    np.testing.assert_array_equal(me.logit(f"y ~ b.{method}(c)", rows).coef_, expected)


@pytest.mark.parametrize("term", ["I(k * 2)", "I(2 * k)", "k.mul(2)"])
def test_numbers_stored_as_text_are_not_repeated(rows, term):
    with pytest.raises(ValueError, match="stored as text"):
        me.logit(f"y ~ {term}", rows.astype({"k": str}))


@pytest.mark.parametrize("has_gaps", [False, True])
def test_index_labels_are_not_taken_for_the_positions_of_a_split(rows, has_gaps):
    rows = rows.assign(x=rows.x.mask(has_gaps & (rows.k == 1)))

    def scores(frame, *split):
        model = me.LogisticRegressionCV([1.0], cv=[split], missing="drop")
        return model.fit(frame[["x"]], frame.y).scores_

    expected = scores(rows, rows.b, ~rows.b)
    np.testing.assert_array_equal(scores(rows, rows.index[rows.b], rows.index[~rows.b]), expected)
    ordered = rows.sort_values("g")
    with pytest.raises(ValueError, match="labels of the frame's index"):
        scores(ordered, ordered.index[ordered.b], ordered.index[~ordered.b])


def test_a_pair_of_bounds_with_labels_is_refused_by_name(rows):
    model = me.LogisticRegression(bounds={"x": pd.Series({"high": 1, "low": 0})})
    with pytest.raises(ValueError, match="bounds must be"):
        model.fit(rows[["x"]], rows.y)
