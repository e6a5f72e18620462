import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.base import clone

import maxent as me
from tests.problems import labelled, people

VERSION_1 = Path(__file__).parent / "model-v1.json"
VERSION_2 = VERSION_1.with_name("model-v2.json")
FRAME = people().replace({"town": {"west": "Zürich"}})


@pytest.mark.parametrize(
    "fit",
    [
        lambda: me.logit("y ~ age * town + C(kids) + smokes", FRAME, offset="kids"),
        lambda: me.logit(
            "town ~ 0 + plan + age", FRAME, reference="north", l2=1, unseen="reference"
        ),
        lambda: me.logit("smokes ~ 1", FRAME, firth=True),
        lambda: me.probit("plan ~ income", FRAME),
        lambda: me.LogisticRegressionCV(3, 1).fit(FRAME[["age", "town"]], FRAME.y),
    ],
)
def test_a_loaded_model_predicts_the_same(fit, tmp_path):
    model = fit()
    me.save(model, tmp_path / "model.json")
    loaded = me.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
    assert_array_equal(loaded.predict(FRAME), model.predict(FRAME))
    pd.testing.assert_frame_equal(loaded.reference_form(), model.reference_form())
    with pytest.raises(ValueError, match="no training data"):
        loaded.summary()


def test_a_model_of_an_array_still_needs_its_offset(tmp_path):
    X, y = labelled(50, 2)
    me.save(model := me.LogisticRegression().fit(X, y, offset=X[:, 0]), tmp_path / "m")
    assert_array_equal(me.load(tmp_path / "m").predict_proba(X, y), model.predict_proba(X, y))
    with pytest.raises(ValueError, match="needs offset="):
        me.load(tmp_path / "m").predict(X)


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_version_1_opens_however_an_editor_saved_it(encoding, tmp_path):
    text = json.dumps(json.loads(VERSION_1.read_text()), indent=2).replace("\n", "\r\n")
    (tmp_path / "m").write_bytes(text.encode(encoding))
    row = pd.DataFrame({"age": [40], "town": ["west"]})
    stored = json.loads(text)["model"]
    odds = stored["intercept"][0] + np.dot(stored["coef"][0], [40, 0, 1, 0, 40])
    assert_allclose(me.load(tmp_path / "m").predict_proba(row)[0, 1], special.expit(odds))


def test_version_2_fills_gaps():
    stored = json.loads(VERSION_2.read_text())["model"]
    assert stored["gaps"] == [{"column": "age", "median": 40}, {"column": "town", "median": None}]
    rows = pd.DataFrame({"age": [None, 30], "town": ["west", None]})
    odds = stored["intercept"] + np.array([[40, 1, 0, 1], [30, 0, 1, 0]]) @ stored["coef"][0]
    assert_allclose(me.load(VERSION_2).predict_proba(rows)[:, 1], special.expit(odds))


@pytest.mark.parametrize("bounds", [(None, 0.01), {"age": (0.2, None)}])
def test_a_loaded_model_fits_the_same_penalty_again(bounds, tmp_path):
    X = FRAME[["age", "town"]].mask(FRAME.age > 70)
    options = {"l1": {"town": 1}, "l2": 2, "prior_mean": {"age": 1}, "standardize": True}
    model = me.LogisticRegression(bounds=bounds, missing="indicator", **options).fit(X, FRAME.y)
    me.save(model, tmp_path / "m")
    loaded = me.load(tmp_path / "m")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_allclose(loaded.fit(X, FRAME.y).coef_, model.coef_, atol=1e-8)
    swapped = clone(me.load(tmp_path / "m")).fit(X[["town", "age"]], FRAME.y)
    assert_allclose(swapped.predict_proba(X), model.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("weights", ["balanced", {"north": 3}, pd.Series({"north": 3, "east": 2})])
def test_a_loaded_model_fits_the_same_class_weights_again(weights, tmp_path):
    model = me.LogisticRegression(class_weight=weights).fit(FRAME[["age"]], FRAME.town)
    me.save(model, tmp_path / "m")
    again = clone(me.load(tmp_path / "m")).fit(FRAME[["age"]], FRAME.town)
    assert_allclose(again.intercept_, model.intercept_, atol=1e-8)


def test_a_loaded_formula_parameter_is_not_cloned_into_another_model(tmp_path):
    me.save(me.LogisticRegression(formula="age + town").fit(FRAME, FRAME.y), tmp_path / "m")
    with pytest.raises(TypeError, match="A clone would lose the formula"):
        clone(me.load(tmp_path / "m"))


@pytest.mark.parametrize("right", ["age * town", "C(kids)", "age + town"])
def test_a_loaded_formula_is_not_cloned_into_another_model(right, tmp_path):
    me.save(me.logit(f"y ~ {right}", FRAME), tmp_path / "m")
    with pytest.raises(TypeError, match="A clone would lose the formula"):
        clone(me.load(tmp_path / "m"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:100], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: text.replace('"west"', '"wesd"'), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "version 3.*Upgrade"),
        (lambda text: "[1, 2]", "not a model"),
    ],
)
def test_a_damaged_or_newer_file(damage, message, tmp_path):
    (tmp_path / "m").write_text(damage(VERSION_1.read_text()))
    with pytest.raises(ValueError, match=message):
        me.load(tmp_path / "m")


def test_text_that_looks_like_code_stays_text(tmp_path):
    frame = pd.DataFrame({"1 / 0": FRAME.age})
    me.save(model := me.LogisticRegression().fit(frame, FRAME.y), tmp_path / "m")
    assert_array_equal(me.load(tmp_path / "m").predict_proba(frame), model.predict_proba(frame))


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    (path := tmp_path / "m").write_text("earlier")
    with pytest.raises(ValueError, match="Python code"):
        me.save(me.logit("y ~ np.log(age)", FRAME), path)

    def full_disk(_):
        raise OSError("No space left")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        me.save(me.logit("y ~ age", FRAME), path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("m", "earlier")]
