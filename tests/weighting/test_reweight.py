"""Raking and calibration: the weights, and what awkward targets and columns get."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import maxent as me
from tests.benchmarks.weighting import margin_residual, survey

SEX, AGE = {"f": 520, "m": 480}, {"young": 300, "middle": 450, "old": 250}
MARGINS = {"sex": SEX, "age": AGE}


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "sex": rng.choice(["f", "m"], 200, p=[0.6, 0.4]),
            "age": rng.choice(list(AGE), 200),
            "income": rng.lognormal(10, 0.5, 200),
            "base": rng.uniform(1, 3, 200),
        }
    )


def proportional_fitting(frame, margins, base):
    weights = pd.Series(base, frame.index, float)
    for _ in range(100):
        for column, table in margins.items():
            weights *= frame[column].map(table) / weights.groupby(frame[column]).transform("sum")
    return weights.to_numpy()


def sums(frame, weights, *columns):
    return frame.assign(w=weights).groupby(list(columns) if columns[1:] else columns[0])["w"].sum()


@pytest.mark.parametrize("base", [None, "base"])
def test_margins_give_the_weights_of_iterative_proportional_fitting(people, base):
    result = me.reweight(people, margins=MARGINS, base_weights=base)
    expected = proportional_fitting(people, MARGINS, people["base"] if base else 1)
    assert_allclose(result.weights, expected, rtol=1e-9)
    assert result.report.redundant == ["sex=m", "age=old"]


def test_every_kind_of_target_gives_the_distribution_that_solve_does(people):
    more = [
        me.Moment(lambda f: f.income > 40_000, upper=0.05, name="rich"),
        me.Moment("income", 21_000, given=lambda f: f.age == "old", name="pension"),
        me.Moment("base", 2.1, sigma=0.3),
    ]
    result = me.reweight(
        people, margins=MARGINS, means={"income": 23_000}, constraints=more, base_weights="base"
    )
    same = [*(me.Marginal(*pair) for pair in MARGINS.items()), me.Moment("income", 23_000), *more]
    fitted = me.solve(me.Finite(people), same, prior="base")
    assert_allclose(result.weights, 1000 * fitted.probabilities, rtol=1e-7)
    assert_allclose(result.report.beta, fitted.beta, rtol=1e-5, atol=1e-10)
    assert list(result.table["active"]) == list(fitted.report.table["active"])
    old = people[people.age == "old"]
    assert result.table.loc["pension", "before"] == pytest.approx(
        np.average(old.income, weights=old.base)
    )


def test_crossed_margins_may_overlap_the_others(people):
    crossed = {(s, a): SEX[s] * AGE[a] / 1000 for s in SEX for a in AGE}
    result = me.reweight(people, margins={("sex", "age"): crossed, "age": AGE})
    assert sums(people, result.weights, "sex", "age").to_dict() == pytest.approx(crossed)
    assert set(result.report.redundant) == {"sex=m, age=old", *(f"age={a}" for a in AGE)}


def test_a_margin_may_be_a_function_of_the_frame(people):
    rich = me.Marginal(lambda f: f.income > 30_000, {True: 1, False: 3})
    weights = me.reweight(people, constraints=rich).weights
    assert weights[people.income > 30_000].sum() == pytest.approx(1)


def test_the_total_is_the_one_given_or_the_first_margins_or_the_base_weights(people):
    def total(**options):
        return me.reweight(people, **options).weights.sum()

    assert total(margins=MARGINS, total=7, base_weights="base") == pytest.approx(7)
    assert total(margins=MARGINS, base_weights="base") == pytest.approx(1000)
    assert total(means={"income": 25e3}, base_weights="base") == pytest.approx(people.base.sum())
    assert total(means={"income": 25e3}) == pytest.approx(200)
    assert_allclose(me.reweight(people).weights, 1)


@pytest.mark.parametrize("scale", [1e-3, 0.1])
@pytest.mark.parametrize("form", ["dict", "series", "frame"])
def test_the_form_and_order_of_the_tables_do_not_matter(people, scale, form):
    def table(column):
        series = (pd.Series(MARGINS[column]) * scale)[::-1].rename_axis(column)
        return {"dict": series.to_dict(), "series": series, "frame": series.reset_index()}[form]

    weights = me.reweight(people, margins={c: table(c) for c in ("age", "sex")}).weights
    assert_allclose(weights / scale, me.reweight(people, margins=MARGINS).weights)


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.astype({"sex": "category", "age": pd.CategoricalDtype([*AGE, "unused"])}),
        lambda f: f.astype({"sex": object, "age": "string", "income": "Float64"}),
        lambda f: f.set_index(np.arange(200)[::-1] // 2),
        lambda f: pl.DataFrame(f.to_dict("list")),
        lambda f: pl.DataFrame(f.to_dict("list")).cast(
            {"sex": pl.Categorical, "age": pl.Enum(list(AGE))}
        ),
    ],
)
def test_the_storage_of_the_columns_does_not_matter(people, convert):
    options = {"margins": MARGINS, "means": {"income": 24_000}, "base_weights": "base"}
    result, expected = me.reweight(convert(people), **options), me.reweight(people, **options)
    assert_allclose(result.weights, expected.weights)
    assert result.mean("base", strata="age").se == pytest.approx(
        expected.mean("base", strata="age").se
    )


def test_raw_units_give_the_same_weights_as_standard_ones(people):
    z = np.random.default_rng(1).standard_normal(200)
    frame = people.assign(z=z, epoch=1.7e9 + 1e4 * z)
    raw = me.reweight(frame, margins=MARGINS, means={"epoch": 1.7e9 + 2e3})
    standard = me.reweight(frame, margins=MARGINS, means={"z": 0.2})
    assert_allclose(raw.weights, standard.weights, rtol=1e-7)
    assert raw.mean("income").se == pytest.approx(standard.mean("income").se)


@pytest.mark.parametrize(
    "age", [{"young": 0, "middle": 6, "old": 4}, {"young": 6, "middle": 4, "old": 0}]
)
def test_a_target_of_zero_gives_exactly_no_weight(people, age):
    result = me.reweight(people, margins={"sex": {"f": 5, "m": 5}, "age": age | {"unborn": 0}})
    assert_array_equal(result.weights == 0, people.age.map(age) == 0)
    assert sums(people, result.weights, "age").to_dict() == pytest.approx(age)
    assert result.report.status == "boundary"


def test_base_weights_that_meet_the_targets_are_unchanged(people):
    people.loc[:9, "base"] = 0
    margins = {column: sums(people, people.base, column) for column in MARGINS}
    result = me.reweight(people, margins=margins, base_weights="base", bounds=(0.9, 1.1))
    assert_allclose(result.weights, people.base, rtol=1e-12)


def test_totals_that_differ_by_rounding_are_rescaled_with_a_note(people):
    result = me.reweight(people, margins={"sex": SEX, "age": AGE | {"old": 260}})
    assert result.weights[people.age == "old"].sum() == pytest.approx(260 / 1.01)
    assert "1000 for sex, 1010 for age" in repr(result)


def test_targets_that_conflict_are_named_with_the_closest_attainable(people):
    people["retired"] = people.age == "old"
    with pytest.raises(me.InfeasibleError, match="closest attainable") as caught:
        me.reweight(people, margins=MARGINS | {"retired": {True: 400, False: 600}})
    names, table = caught.value.constraints, {"age=old", "age=young", "age=middle"}
    assert {name.split("=")[0] for name in names} == {"age", "retired"}
    assert len(set(names) & table) < 3
    assert caught.value.closest[4] == pytest.approx(caught.value.closest[5])


def _without(frame, column, rows):
    return frame.assign(**{column: frame[column].mask(frame.index < rows)})


@pytest.mark.parametrize(
    ("change", "options", "error", "message"),
    [
        (None, {"margins": {"sex": SEX | {"x": 1}}}, me.InfeasibleError, "sex.*'x'"),
        (None, {"margins": {"sex": {"f": 1}}}, ValueError, "sex has no target for 'm'"),
        (None, {"margins": {"sex": {"F": 1, "m": 1}}}, ValueError, "'f' another spelling of 'F'"),
        (None, {"margins": {"sex": SEX, "age": AGE | {"old": 5}}}, ValueError, "1000.*755"),
        (None, {"margins": {"gender": SEX}}, ValueError, "no column 'gender'"),
        (None, {"margins": [me.Marginal("sex", SEX)]}, TypeError, "go in constraints="),
        (None, {"means": {"income": 1e9}}, me.InfeasibleError, "income.*attainable range"),
        (None, {"means": {"income": np.nan}}, ValueError, "'income' is NaN"),
        (None, {"means": {"sex": 0.5}}, TypeError, "'sex' holds labels"),
        (None, {"constraints": {"sex": SEX}}, TypeError, "Moment or Marginal"),
        (None, {"total": 0}, ValueError, "total must be a positive"),
        (None, {"base_weights": -np.ones(200)}, ValueError, "negative"),
        (None, {"base_weights": np.zeros(200)}, ValueError, "zero everywhere"),
        (None, {"base_weights": pd.Series(1.0, range(200))[::-1]}, ValueError, "index"),
        (
            None,
            {"constraints": me.Moment(lambda f: np.log(f.base - 2), 0, name="gap")},
            ValueError,
            "'gap' at row .* is NaN",
        ),
        (
            lambda f: f.assign(base=f.base * (f.sex == "f")),
            {"margins": MARGINS, "base_weights": "base"},
            me.InfeasibleError,
            "sex=m, whose rows all have a base weight of 0",
        ),
        (
            lambda f: _without(_without(f, "sex", 3), "income", 5),
            {"margins": MARGINS, "means": {"income": 1}},
            ValueError,
            "3 in 'sex', 5 in 'income'",
        ),
        (lambda f: _without(f, "base", 2), {"base_weights": "base"}, ValueError, "2 in 'base'"),
        (
            lambda f: f.assign(income=f.income.astype(str)),
            {"means": {"income": 1}},
            ValueError,
            "'income' looks like numbers stored as text",
        ),
        (
            lambda f: f.assign(day=pd.Timestamp("2020-01-01")),
            {"means": {"day": 1}},
            ValueError,
            "'day' holds dates",
        ),
        (lambda f: f[:0], {}, ValueError, "no rows"),
        (lambda f: f.to_numpy(), {}, TypeError, "pandas or polars"),
    ],
)
def test_bad_input_is_named(people, change, options, error, message):
    with pytest.raises(error, match=message):
        me.reweight(change(people) if change else people, **options)


def test_the_diagnostics_follow_their_definitions():
    frame = pd.DataFrame({"<b>": list("aaab")})
    result = me.reweight(frame, margins={"<b>": {"a": 6, "b": 6}})
    assert_allclose(result.weights, [2, 2, 2, 6])
    assert list(result.table) == ["before", "target", "after"]
    assert_allclose(result.table, [[0.75, 0.5, 0.5], [0.25, 0.5, 0.5]])
    assert (result.effective_size, result.design_effect) == pytest.approx((3, 4 / 3))
    assert_allclose(result.spread[["min", "50%", "max"]], [2 / 3, 2 / 3, 2])
    assert "<b>" not in result._repr_html_()


def test_a_result_outlives_changes_to_the_frame_and_pickles(people):
    before, result = people.copy(), me.reweight(people, margins=MARGINS, base_weights="base")
    pd.testing.assert_frame_equal(people, before)
    people.sort_values("income", inplace=True)
    expected = me.reweight(before, margins=MARGINS, base_weights="base").mean("income")
    assert result.mean("income") == expected == pickle.loads(pickle.dumps(result)).mean("income")


def test_every_level_of_wide_margins_is_within_tol():
    frame, margins = survey(50_000, levels={f"q{j}": 3 + j for j in range(10)} | {"state": 51})
    assert margin_residual(frame, margins, me.reweight(frame, margins=margins).weights) < 1e-8


def test_a_mean_that_margins_fix_up_to_its_rounding_is_met():
    rng = np.random.default_rng(0)
    for _ in range(30):
        frame = pd.DataFrame({"a": [2, 0, 2, 1, 0, 2], "b": list("wyxxyy")})
        frame["far"], shares = 1e6 + rng.normal(size=6), rng.dirichlet(np.ones(6))
        frame["farther"] = 1e6 + rng.normal(size=3)[frame.a]
        result = me.reweight(
            frame,
            margins={column: sums(frame, shares, column) for column in "ab"},
            means={c: 1e6 + shares @ (frame[c] - 1e6) for c in ("farther", "far")},
        )
        assert_allclose(result.weights, shares, atol=1e-6)


def test_a_large_frame_costs_less_memory_than_twice_itself():
    frame, margins = survey(4_000_000)
    me.reweight(frame[:5000], margins=margins)
    tracemalloc.start()
    weights = me.reweight(frame, margins=margins).weights
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = frame.memory_usage().sum()
    # pandas 2 has no copy on write, so a result that may not follow later edits takes one copy.
    copied = size * pd.__version__.startswith("2.")
    assert peak - copied < 2 * size
    shares = np.bincount(frame["region"].cat.codes, weights)
    assert_allclose(shares, list(margins["region"].values()))
