"""A random draw of rows is the same for a fit as for the user, or is refused."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me


@pytest.mark.parametrize(
    "draw",
    [
        lambda frame: frame.sample(frac=0.5, random_state=1),
        lambda frame: frame.random_split([0.8, 0.2], random_state=1)[0],
    ],
)
def test_a_fit_never_reads_other_rows_than_compute_gives(tmp_path, draw):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(600, 11)), columns=list("xabcdefghij"))
    rows["y"] = rows.x > rng.logistic(size=600)
    dd.from_pandas(rows, npartitions=12).to_parquet(tmp_path)
    whole = dd.read_parquet(tmp_path)
    narrow = whole[["x", "y"]]
    with pytest.raises(ValueError, match="before the draw"):
        me.logit("y ~ x", draw(narrow))
    for frame in draw(whole), draw(dd.from_pandas(rows, 4)[["x", "y"]]), draw(whole.persist()):
        assert_allclose(
            me.logit("y ~ x", frame).coef_, me.logit("y ~ x", frame.compute()).coef_, 1e-6
        )


def test_groups_from_joined_files_are_predicted_in_order_or_refused(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(2400, 11)), columns=list("xabcdefghij"))
    rows["customer"] = rng.integers(500, size=len(rows))
    model = me.LogisticRegression().fit(rows[["x"]], rows.x > rng.logistic(size=len(rows)))
    dd.from_pandas(rows, npartitions=12).to_parquet(tmp_path, write_index=False)
    groups = dd.read_parquet(tmp_path).groupby("customer")[["x"]].mean().reset_index()
    with pytest.raises(ValueError, match="persist"):
        model.predict_proba(groups)
    groups = groups.persist()
    assert_allclose(model.predict_proba(groups).compute(), model.predict_proba(groups.compute()))
