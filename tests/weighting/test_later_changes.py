"""A result does not follow later changes to its frame."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import maxent as me


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
    return frame.assign(k=rng.integers(1, 4, 120), y=rng.logistic(size=120) < frame.a)


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_a_change_to_the_array_behind_a_weighted_frame_is_noticed(rows, make):
    outcome = rows.b.to_numpy(copy=True)
    frame = make({"a": rows.a.to_numpy(), "b": outcome, "y": rows.y.to_numpy()})
    estimates = me.reweight(frame, means={"a": 0}).mean, me.balance(frame, "y", ["b"]).effect
    outcome += 1
    for estimate in estimates:
        with pytest.raises(ValueError, match="has changed since the fit"):
            estimate("b")


def test_a_large_weighted_frame_may_be_edited_afterwards():
    frame = pd.DataFrame(np.random.default_rng(0).random((1100, 1000)))
    raked = me.reweight(frame, means={0: 0.5})
    frame.iloc[:500, 0] = 9.0
    assert raked.mean(0).estimate == pytest.approx(0.5)
