"""Totals, households and areas: against the primal programme, refitting, and bad input."""

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import maxent as me
from maxent.weighting import areas as area_fits
from tests.weighting.test_weighted_errors import refitted_error


def census(seed=0, homes=60, areas=3):
    """People in homes in areas. The weights `truth` are within a tenth of the base weights."""
    rng = np.random.default_rng(seed)
    home = np.repeat(np.arange(homes), rng.integers(1, 4, homes))
    rng.shuffle(home)
    size = len(home)
    frame = pd.DataFrame({"home": home, "area": [f"a{j}" for j in home % areas]})
    frame["sex"] = rng.choice(["f", "m"], size)
    frame["work"] = rng.choice(["full", "none", "part"], size)
    frame["x"] = rng.normal(2, 1, size)
    frame["y"] = frame.x + (frame.sex == "f") + rng.normal(size=homes)[home]
    frame["base"] = rng.uniform(1, 3, homes)[home]
    frame["truth"] = frame.base * rng.uniform(0.9, 1.1, homes)[home]
    return frame


def tables(frame, columns=("sex", "work")):
    return {c: frame.pivot_table("truth", "area", c, "sum", fill_value=0) for c in columns}


def sums(frame, columns=("sex", "work")):
    return {c: frame.groupby(c).truth.sum() for c in columns}


def primal(rows, bounds, has_totals, is_together):
    """The weights of one problem, with a variable for each row."""
    base = (rows.base * rows.truth.sum() / rows.base.sum()).to_numpy()
    ratios = cp.Variable(len(rows))
    features = pd.get_dummies(rows[["sex", "work"] + ["x"] * has_totals], dtype=float).to_numpy()
    held = [(features.T * base) @ ratios == rows.truth.to_numpy() @ features]
    if bounds:
        held += [ratios >= bounds[0], ratios <= bounds[1]]
    if is_together:
        _, first, home = np.unique(rows.home, return_index=True, return_inverse=True)
        held.append(ratios == ratios[first[home]])
    cp.Problem(cp.Maximize(base @ cp.entr(ratios)), held).solve(cp.CLARABEL)
    return base * ratios.value


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@given(
    seed=st.integers(0, 10**6),
    is_bounded=st.booleans(),
    has_totals=st.booleans(),
    is_together=st.booleans(),
    has_areas=st.booleans(),
)
def test_the_weights_match_the_primal(seed, is_bounded, has_totals, is_together, has_areas):
    frame = census(seed, homes=45)
    # Weights that are nearly a step in x make the bounds bind.
    steps = np.tanh(4 * (frame.groupby("home").x.transform("mean") - 2))
    frame["truth"] = frame.base * (1 + steps / 3)
    problems = frame.groupby(frame.area if has_areas else np.zeros(len(frame)))
    scale = problems.truth.transform("sum") / problems.base.transform("sum")
    ratios = frame.truth / frame.base / scale
    bounds = (ratios.min() - 1e-3, ratios.max() + 1e-3) if is_bounded else None
    totals = (frame.truth * frame.x).groupby(frame.area).sum()
    result = me.reweight(
        frame,
        margins=tables(frame) if has_areas else sums(frame),
        totals={"x": totals if has_areas else totals.sum()} if has_totals else None,
        base_weights="base",
        bounds=bounds,
        by="area" if has_areas else None,
        together="home" if is_together else None,
    )
    for _, rows in problems:
        expected = primal(rows, bounds, has_totals, is_together)
        assert_allclose(result.weights[rows.index], expected, rtol=1e-3)
    assert_allclose(result.table.after, result.table.target, rtol=1e-7)
    if is_together:
        assert (pd.Series(result.weights).groupby(frame.home).nunique() == 1).all()


def test_a_total_is_reported_in_its_own_units():
    frame = census()
    result = me.reweight(frame, totals={"x": 1100}, total=500)
    same = me.reweight(frame, means={"x": 2.2}, total=500)
    assert_allclose(result.weights, same.weights)
    assert_allclose(result.report.beta, same.report.beta)
    assert_allclose(result.table.loc["total of x"], [500 * frame.x.mean(), 1100, 1100])
    assert result.total("x").se == pytest.approx(0, abs=1e-8)
    with pytest.raises(me.InfeasibleError, match=r"total of x = 1100 .* weights sum to 1;"):
        me.reweight(frame, margins={"sex": {"f": 0.5, "m": 0.5}}, totals={"x": 1100})


def test_with_no_targets_a_total_has_the_error_of_drawing_with_replacement():
    frame = census().assign(one=1.0)
    result = me.reweight(frame, base_weights="base")
    by_home = frame.groupby("home").base.sum()
    assert result.total("one").se == pytest.approx(len(frame) * frame.base.sem())
    assert result.total("one", clusters="home").se == pytest.approx(60 * by_home.sem())
    together = me.reweight(frame, base_weights="base", together="home")
    assert together.total("one").se == pytest.approx(60 * by_home.sem())


@pytest.mark.parametrize("method", ["mean", "total"])
@pytest.mark.parametrize("known", [None, 70])
def test_the_error_with_totals_is_that_of_refitting(method, known):
    frame = census(homes=15)

    def statistic(rows):
        copies = len(rows) / len(frame)
        rows = rows.assign(base=rows.base / copies)
        aim = 2.1 * (known or frame.base.sum())
        result = me.reweight(rows, totals={"x": aim}, total=known, base_weights="base")
        return getattr(result, method)("y", given=rows.sex == "f")

    # The number of draws is fixed, so the influences are centred.
    scaled = statistic(frame.assign(base=frame.base * (1 + 1e-5))).estimate
    growth = (scaled - statistic(frame).estimate) / 1e-5
    expected = np.sqrt(refitted_error(statistic, frame) ** 2 - growth**2 / len(frame))
    copied = statistic(pd.concat([frame] * 400, ignore_index=True))
    assert 20 * copied.se == pytest.approx(expected, rel=3e-3)


def test_a_household_is_one_draw():
    people = census().drop_duplicates("home")
    twins = pd.concat([people] * 2, ignore_index=True)
    options = {"margins": sums(people), "base_weights": "base"}
    alone = me.reweight(people, **options)
    together = me.reweight(twins, **options, together="home")
    for design in {}, {"strata": "area"}, {"clusters": lambda f: f.home // 4}:
        expected = vars(alone.total("y", **design))
        assert vars(together.total("y", **design)) == pytest.approx(expected)


def test_a_target_of_zero_removes_whole_households():
    frame = census()
    result = me.reweight(
        frame, margins={"work": {"full": 1, "none": 0, "part": 1}}, together="home"
    )
    is_removed = (frame.work == "none").groupby(frame.home).transform("any")
    assert_array_equal(result.weights == 0, is_removed)


def test_a_conflict_that_households_cause_is_named():
    couples = pd.DataFrame({"home": [0, 0, 1, 1, 2], "sex": list("fmfmf")})
    with pytest.raises(me.InfeasibleError, match="sex="):
        me.reweight(couples, margins={"sex": {"f": 4, "m": 6}}, together="home")


@pytest.mark.parametrize("bounds", [None, (0.95, 1.05)])
def test_areas_in_a_batch_get_the_weights_that_they_get_alone(bounds, monkeypatch):
    frame = census(homes=500, areas=20)
    frame.loc[(frame.area < "a13") & (frame.work == "none"), "work"] = "part"
    frame.loc[::17, ["base", "truth"]] = 0
    frame["truth"] = (frame.truth + frame.base) / 2
    margins = tables(frame)
    margins["work"] = 1.01 * margins["work"][::-1]
    ordinary = []
    rake = area_fits.rake
    monkeypatch.setattr(area_fits, "rake", lambda *given: ordinary.append(1) or rake(*given))
    result = me.reweight(frame, margins=margins, base_weights="base", by="area", bounds=bounds)
    assert len(ordinary) <= (0 if bounds is None else 10)
    means = result.mean("y", by="area")
    for area, rows in frame.groupby("area"):
        own = {name: table.loc[area] for name, table in margins.items()}
        alone = me.reweight(rows, margins=own, base_weights="base", bounds=bounds)
        assert_allclose(result.weights[rows.index], alone.weights, rtol=1e-7)
        assert_allclose(result.table.loc[area], alone.table, atol=1e-8)
        assert means.se[area] == pytest.approx(alone.mean("y").se)
    assert "area=a0: The margins were rescaled" in repr(result)


@pytest.mark.parametrize("design", [{}, {"strata": "area"}, {"clusters": "home"}])
def test_areas_have_the_errors_of_margins_crossed_with_the_area(design):
    frame = census(homes=120)
    margins = tables(frame)
    apart = me.reweight(frame, margins=margins, base_weights="base", by="area")
    crossed = {("area", name): table for name, table in margins.items()}
    whole = me.reweight(frame, margins=crossed, base_weights="base")
    assert vars(apart.mean("y", **design)) == pytest.approx(vars(whole.mean("y", **design)))
    for by in "sex", "area":
        found, expected = (r.total("y", by=by, **design) for r in (apart, whole))
        assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], rtol=1e-6)


def test_an_area_that_is_fitted_exactly_is_not_taken_to_be_exact():
    frame = pd.DataFrame({"area": [0] * 99 + [1], "y": np.random.default_rng(0).normal(size=100)})
    result = me.reweight(frame, by="area", total={0: 1, 1: 1})
    assert result.mean("y").se == pytest.approx(frame.y[:99].std() * np.sqrt(1 / 99 + 1) / 2)
    assert np.isnan(result.mean("y", by="area").se[1])


def test_targets_by_area_may_come_in_any_layout():
    frame = census()
    table = tables(frame)["sex"]
    means = pd.DataFrame({"x": [2.1, 1.9, 2.0]}, ["a2", "a0", "a1"])
    expected = me.reweight(frame, margins={"sex": table}, means=means, by="area")
    assert_allclose(expected.mean("x", by="area").estimate, [1.9, 2.0, 2.1])
    as_column = pl.from_pandas(means.rename_axis("area").reset_index())
    for targets in (
        {"margins": {"sex": table.to_dict("index")}, "means": means.to_dict()},
        {"constraints": me.Marginal(["sex", "area"], table), "means": as_column},
    ):
        assert_allclose(me.reweight(frame, **targets, by="area").weights, expected.weights)


def test_one_mean_holds_in_every_area():
    result = me.reweight(census(), means={"x": 2}, by="area")
    assert_allclose(result.mean("x", by="area").estimate, 2)


def test_a_total_and_its_error_scale_with_the_weights():
    small, large = (me.reweight(census(), total=total).total("y") for total in (1, 1e200))
    assert (large.estimate, large.se) == pytest.approx((1e200 * small.estimate, 1e200 * small.se))


def test_a_group_with_no_weight_has_no_mean():
    result = me.reweight(census(), margins={"work": {"full": 1, "none": 0, "part": 1}})
    assert np.isnan(result.mean("y", by="work").estimate["none"])
    assert result.total("y", by="work").estimate["none"] == 0


def changed(table, area, level, amount):
    table = table.copy()
    table.loc[area, level] = amount
    return table.fillna(1)


FRAME = census(homes=120, areas=6)
SEX, WORK = tables(FRAME).values()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"margins": {"sex": SEX.drop("a1")}}, ValueError, "no row for area='a1'"),
        ({"margins": {"sex": SEX.rename(str.upper)}}, ValueError, "another spelling"),
        ({"margins": {"sex": SEX[["f"]]}}, ValueError, "no target for 'm'"),
        ({"margins": {"sex": {"f": 1, "m": 1}}}, ValueError, "a row for each value of 'area'"),
        ({"margins": {"sex": changed(SEX, "a9", "f", 1)}}, me.InfeasibleError, "area=a9"),
        ({"margins": {"sex": changed(SEX, "a2", "f", -1)}}, ValueError, "'a2', 'f'"),
        ({"margins": {"sex": changed(SEX, "a0", "x", 1)}}, me.InfeasibleError, "'a0'.*'x'"),
        (
            {"margins": {"sex": changed(SEX, "a4", "f", 99), "work": WORK}},
            ValueError,
            "area='a4': The margins' totals disagree by more than 2%",
        ),
        ({"margins": {"sex": SEX}, "bounds": (1, 1)}, me.InfeasibleError, "area='a0'.*bounds"),
        ({"means": {"x": SEX.f * 0 + [2, 2, 2, 9, 2, 2]}}, me.InfeasibleError, "area='a3'.*x = 9"),
        ({"totals": {"x": 100}}, TypeError, r"totals\['x'\] needs a number for each value"),
        ({"totals": {"x": SEX.f[1:]}}, ValueError, "no value for 'a0'"),
        ({"total": SEX.f * [1, 0, 1, 1, 1, 1]}, ValueError, "'a1': total must be a positive"),
        ({"constraints": me.Marginal("sex", {"f": 1})}, ValueError, "must cross 'area'"),
        ({"base_weights": FRAME.area != "a5"}, ValueError, "area='a5'.*base weight of 0"),
        ({"by": ["area", "sex"]}, ValueError, "by= takes one column"),
        ({"together": "sex"}, ValueError, "sex='f' .* more than one value of 'area'"),
        ({"by": "town"}, ValueError, "no column 'town'"),
        ({"together": "home", "base_weights": FRAME.x.abs()}, ValueError, r"home=\d.*base weight"),
        ({"together": FRAME.home.mask(FRAME.index < 2)}, ValueError, "2 missing"),
        ({"by": None, "totals": {"sex": 3}}, TypeError, "'sex' in totals must be numeric"),
        ({"by": None, "totals": {"x": np.nan}}, ValueError, "'total of x' is NaN"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        me.reweight(FRAME, **{"by": "area"} | options)


def test_a_household_lies_in_one_cluster():
    with pytest.raises(ValueError, match=r"home=\d+ .* more than one label in clusters"):
        me.reweight(FRAME, together="home").mean("y", clusters="sex")


def test_dask_frames_take_totals_and_groups_but_not_areas_or_households():
    lazy = dd.from_pandas(FRAME, npartitions=2)
    options = {"totals": {"x": 2.1 * FRAME.base.sum()}, "base_weights": "base"}
    found, expected = (
        me.reweight(frame, **options).total("y", by="sex", strata="area") for frame in (lazy, FRAME)
    )
    assert_allclose(found, expected, rtol=1e-6)
    for argument in "by", "together":
        with pytest.raises(TypeError, match=f"{argument}= needs a frame in memory"):
            me.reweight(lazy, **{argument: "area"})


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_list_of_columns_groups_rows_as_their_combination_does(library):
    frame = census()
    frame["number"] = frame.home // 3  # afresh in each area
    frame["cell"] = frame.area + frame.sex
    targets = {"margins": sums(frame), "base_weights": "base"}
    joined = me.reweight(frame, **targets, together="home")
    listed = me.reweight(library(frame), **targets, together=["area", "number"])
    assert_allclose(listed.weights, joined.weights)
    table = listed.mean("y", by=["area", "sex"], clusters=["number", "area"], strata=["area"])
    assert_allclose(table, joined.mean("y", by="cell", clusters="home", strata="area"))
    assert table.index.equals(frame.groupby(["area", "sex"]).size().index)
    assert table.index.names == ["area", "sex"]
    assert listed.total("y", by=["sex"]).equals(listed.total("y", by="sex"))


def test_a_list_of_columns_that_cannot_be_read_is_named():
    frame = census()
    fitted = me.reweight(frame, margins=sums(frame))
    with pytest.raises(ValueError, match="'sexx'"):
        fitted.mean("y", by=["area", "sexx"])
    with pytest.raises(ValueError, match="more than one base weight"):
        me.reweight(frame, margins=sums(frame), base_weights="base", together=["area", "sex"])
    with pytest.raises(ValueError, match="empty text"):
        me.reweight(frame.replace("a0", ""), margins=sums(frame), together=["area", "home"])
    lazy = me.reweight(dd.from_pandas(frame, 2), margins=sums(frame))
    with pytest.raises(TypeError, match="On a Dask frame, by takes one column"):
        lazy.mean("y", by=["area", "sex"])
    with pytest.raises(ValueError, match="If those name columns"):
        me.conditional_logit("base ~ x", frame, group=["area", "home"], counts=True)
