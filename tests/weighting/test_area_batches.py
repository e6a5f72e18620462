"""Areas in a batch, against the ordinary fit of each."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import maxent as me
from maxent.weighting import area_estimates, areas, units
from tests.weighting.test_surveys import census, tables


@pytest.fixture
def ordinary(monkeypatch):
    """The number of rows in each area that has been fitted alone."""
    sizes, rake = [], areas.rake
    monkeypatch.setattr(
        areas, "rake", lambda own, *rest: sizes.append(own.size) or rake(own, *rest)
    )
    return sizes


def uneven():
    """One area has no rows of a level, one has a target of 0, and one has a single row."""
    frame = census(homes=400, areas=8)
    frame["area"] = frame.area.replace({"a5": "a4", "a6": "a4", "a7": "a4"})
    frame.loc[frame.home % 11 == 0, ["base", "truth"]] = 0
    frame.loc[(frame.area == "a0") & (frame.work == "none"), "work"] = "full"
    is_removed = (
        ((frame.area == "a1") & (frame.work == "part")).groupby(frame.home).transform("any")
    )
    frame.loc[is_removed, "truth"] = 0
    frame.loc[len(frame)] = [400, "a9", "f", "full", 2.0, 1.0, 1.0, 1.0]
    return frame.assign(both=frame.sex + frame.work, block=frame.home % 7, x=frame.x + 1e6)


def estimates(result, frame):
    return [
        list(vars(result.total("y")).values()),
        result.mean("y", by="area"),
        result.mean("y", by="work", clusters="block"),
        result.total("y", by="block", strata=frame.area < "a3", given=frame.sex == "f"),
        result.mean("y", by="home"),
    ]


@pytest.mark.parametrize("together", [None, "home"])
@pytest.mark.parametrize("has_totals", [False, True])
@pytest.mark.parametrize("columns", [("sex", "work"), ("work", "both")])
def test_a_batch_gives_what_each_area_gets_alone(
    columns, has_totals, together, ordinary, monkeypatch
):
    frame = uneven()
    totals = {"x": (frame.x * frame.truth).groupby(frame.area).sum()} if has_totals else None
    options = {"base_weights": "base", "by": "area", "together": together, "totals": totals}
    monkeypatch.setattr(area_estimates, "_MOST_TERMS", 2000)
    batched = me.reweight(frame, margins=tables(frame, columns), **options)
    found = estimates(batched, frame)
    # In a single row x is constant, which only the ordinary fit may conclude.
    assert ordinary == [1] * has_totals

    monkeypatch.undo()
    monkeypatch.setattr(units, "_MOST_PRODUCTS", 0)
    alone = me.reweight(frame, margins=tables(frame, columns), **options)
    assert_allclose(batched.weights, alone.weights, rtol=1e-6)
    for own, expected in zip(found, estimates(alone, frame), strict=True):
        assert_allclose(own, expected, rtol=1e-5, atol=1e-6)
    assert "because of: area=a1: work=part" in repr(batched)
    assert repr(batched) == repr(alone)


@pytest.mark.parametrize("together", [None, "home"])
def test_only_the_area_on_a_boundary_or_past_it_is_fitted_alone(together, ordinary):
    frame = census(homes=400, areas=10)
    # In one area every man works full time, and the targets leave no such work to women.
    is_inside = frame.area == "a3"
    frame.loc[is_inside & (frame.sex == "m"), "work"] = "full"
    is_removed = is_inside & (frame.sex == "f") & (frame.work == "full")
    if together:
        is_removed = is_removed.groupby(frame.home).transform("any")
    margins = tables(frame.assign(truth=frame.truth.mask(is_removed, 0)))
    result = me.reweight(frame, margins=margins, by="area", together=together)
    assert_array_equal(result.weights == 0, is_removed)
    assert np.isfinite(result.mean("y", by="area").se).all()
    assert ordinary == [is_inside.sum()]

    margins["sex"].loc["a3"] += [-1e-4, 1e-4]
    with pytest.raises(me.InfeasibleError, match="Where area='a3'"):
        me.reweight(frame, margins=margins, by="area", together=together)
    assert ordinary == [is_inside.sum()] * 2
