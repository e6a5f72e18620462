import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import maxent as me
from tests.presence.explicit import habitat

VERSION_1 = Path(__file__).parent / "model-v1.json"
X, Y = habitat()


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (X, {"features": "lqpht"}),
        (X, {"clamp": False, "unseen": "zero"}),
        (X[["soil"]], {}),
        (X.set_axis([2, 1, 0], axis=1).astype({2: "category"}), {}),
        (X[["heat", "rain"]].to_numpy(), {"regularization": 1e6}),
    ],
)
def test_a_loaded_model_is_the_same(cells, options, tmp_path):
    model = me.PresenceMaxEnt(**options).fit(cells, Y)
    me.save(model, tmp_path / "m")
    loaded = me.load(tmp_path / "m")
    assert loaded.get_params() == model.get_params()
    assert loaded.coef_.equals(model.coef_)
    assert_array_equal(loaded.predict(cells), model.predict(cells))
    for name in model.importance(cells, Y, repeats=1).index:
        assert loaded.response(name).equals(model.response(name))


def test_version_1_means_what_the_docs_say():
    stored = json.loads(VERSION_1.read_text())["model"]
    x = {0: 20.5, 1: 600.0, -1: 1.0}
    features = [x[first] * x[second] for first, second in stored["monomials"]]
    for variable, (low, high) in zip(stored["ramps"], stored["knots"], strict=True):
        value = x[variable]
        features.append(value >= low if low == high else np.interp(value, [low, high], [0, 1]))
    raw = np.exp(np.dot([*features, 0, 1, 0], stored["coef"]) - stored["log_total"])
    cell = pd.DataFrame({"rain": [x[1]], "soil": "loam", "heat": x[0]})
    assert_allclose(me.load(VERSION_1).predict(cell, "raw"), raw)


@pytest.mark.parametrize(
    "change", [{"coef": [1.0]}, {"ranges": []}, {"monomials": [[7, -1]]}, {"clamp": "no"}]
)
def test_parts_that_do_not_match_are_damage(change, tmp_path):
    document = json.loads(VERSION_1.read_text())
    document["model"] |= change
    text = json.dumps(document["model"], sort_keys=True)
    document["sha256"] = hashlib.sha256(text.encode()).hexdigest()
    (tmp_path / "m").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        me.load(tmp_path / "m")
