"""A formula model is never refitted in silence without its formula."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import maxent as me


def test_a_clone_is_refused_until_a_plain_fit():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["a", "b", "c"])
    frame["y"] = frame["c"] > 0
    model = me.logit("y ~ a", frame, l2=2.0)
    with pytest.raises(TypeError, match="lose the formula 'y ~ a'"):
        cross_val_score(model, frame, frame["y"])
    assert clone(model.fit(frame[["a", "b"]], frame["y"])).l2 == 2
    with pytest.raises(ValueError, match="another spelling of 'a'"):
        me.logit("y ~ A", frame)
