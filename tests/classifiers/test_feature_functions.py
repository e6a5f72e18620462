"""Feature functions whose values depend on more than a row and a label."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.normal(1, 1, 90), "g": RNG.choice(list("abc"), 90)})
Y = RNG.logistic(size=90) < ROWS.x - 1


def test_a_function_may_fill_one_buffer_for_every_label():
    buffer = np.empty((len(ROWS), 1))
    model = me.ConditionalMaxEnt(lambda X, label: np.multiply(X, label, out=buffer))
    X = ROWS[["x"]].to_numpy()
    wanted = me.LogisticRegression(fit_intercept=False).fit(X, Y)
    assert_allclose(model.fit(X, Y).beta_, wanted.beta_, rtol=1e-6)


@pytest.mark.parametrize(
    "feature",
    [
        lambda X: X.x - X.x.mean(),
        lambda X: X.x / X.x.max(),
        lambda X: X.x.rank(),
        lambda X: X.g.astype("category").cat.codes,
    ],
)
def test_a_summary_of_the_batch_predicts_the_training_rows_alone(feature):
    model = me.ConditionalMaxEnt(lambda X, label: feature(X) * label).fit(ROWS, Y)
    column = feature(ROWS).to_numpy()[:, None]
    wanted = me.LogisticRegression(fit_intercept=False).fit(column, Y).predict_proba(column)
    assert_allclose(model.predict_proba(ROWS), wanted, rtol=1e-6)
    for new in ROWS[:3], ROWS.assign(x=2 * ROWS.x**2, g="c"):
        with pytest.raises(ValueError, match="depend on its batch"):
            model.predict_proba(new)


def test_a_tagger_may_read_the_previous_word():
    def features(words, tag):
        return [[tag and before == "a"] for before in ["", *words[:-1]]]

    model = me.ConditionalMaxEnt(features).fit(list(ROWS.g), Y)
    share = Y[ROWS.g.shift() == "a"].mean()
    assert_allclose(model.predict_proba(["a", "b"])[:, 1], [0.5, share], rtol=1e-6)


def _length(words, label):
    return [[len(word) * label] for word in words]


def test_a_pickle_holds_no_training_row():
    words = ["private" + "!" * (row % 5) for row in range(len(Y))]
    model = me.ConditionalMaxEnt(_length).fit(words, Y)
    stored = pickle.dumps(model)
    assert b"private" not in stored
    assert_allclose(pickle.loads(stored).predict_proba(["new"]), model.predict_proba(["new"]))


def test_a_function_that_has_changed_is_refused():
    scale = 1
    model = me.ConditionalMaxEnt(lambda X, label: scale * X.x * label).fit(ROWS, Y)
    model.predict(ROWS[:2])
    scale = 5
    with pytest.raises(ValueError, match="no longer gives the values"):
        model.predict(ROWS[:2])
