"""Valid input is read, and what cannot be read is refused in the user's own terms."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import maxent as me


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = x > rng.logistic(size=200)
    return pd.DataFrame({"x": x, "y": y, "g": rng.choice(list("abc"), 200), "site": "north"})


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_typed_labels_find_the_points_of_a_computed_grid(container):
    grid = me.Finite(np.arange(4) * 0.1)
    prior = container({0.3: 4, 0.0: 1, 0.1: 2, 0.2: 3})
    assert_allclose(me.solve(grid, prior=prior).probabilities, [0.1, 0.2, 0.3, 0.4])


def test_labels_that_only_rounding_tells_apart_are_not_merged():
    with pytest.raises(ValueError, match=r"no value for 0\.30000000000000004"):
        me.solve(me.Finite([0.3, 0.1 + 0.2]), prior={0.3: 1, 0.4: 1})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_prior_as_labels_beside_their_counts(frame):
    prior = frame({"g": ["c", "a", "b"], "count": [1, 2, 7]})
    assert_allclose(me.solve(me.Finite(list("abc")), prior=prior).probabilities, [0.2, 0.7, 0.1])


def test_a_polars_expression_is_named_wherever_it_is_given(rows):
    fit = me.solve(me.Finite(pl.DataFrame({"x": rows.x.to_numpy()})), me.Moment("x", 0.1))
    for ask in fit.expect, fit.mean, fit.marginal, lambda event: fit.expect("x", given=event):
        with pytest.raises(TypeError, match="goes in a function"):
            ask(pl.col("x") > 0)


def test_ising_takes_one_sigma():
    spins = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (50, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match="sigma must be one finite number"):
        me.ising(spins, sigma=pd.Series({"a": 0.1, "b": 0.2}))


def test_a_coding_from_another_library_is_named(rows):
    class Treatment:
        def __init__(self, reference):
            self.reference = reference

    with pytest.raises(ValueError, match=r"Write contr\.treatment"):
        me.logit("y ~ C(g, Treatment('b'))", rows)


def test_the_summary_names_a_term_of_one_level(rows):
    assert "no coefficient: site." in me.logit("y ~ x + site", rows).summary().notes[-1]
    assert len(me.logit("y ~ x + g", rows).summary().notes) == 1


@pytest.mark.parametrize(
    "key", [str, int, lambda n: pd.Timestamp(2020, 1, 1) + pd.Timedelta(days=n)]
)
def test_a_function_whose_result_is_regrouped_by_a_key(rows, key):
    rows["id"] = list(map(key, np.random.default_rng(1).permutation(len(rows)).tolist()))
    with pytest.raises(ValueError, match="values of the column 'id'"):
        me.solve(me.Finite(rows), me.Moment(lambda f: f.groupby("id").x.sum(), 0.5))
    with pytest.raises(ValueError, match=r"'id'|has the rows"):
        me.ConditionalMaxEnt(lambda X, y: X.groupby("id")[["x"]].sum() * y).fit(rows, rows.y)


def test_a_function_may_look_its_values_up_by_a_key(rows):
    rows["id"] = [f"p{n}" for n in np.random.default_rng(1).permutation(len(rows))]
    table = rows.set_index("id").x.sort_index()
    fit = me.solve(me.Finite(rows), me.Moment(lambda f: table.loc[f.id], 0.5))
    assert fit.expect("x") == pytest.approx(0.5)


def test_names_that_would_swap_the_columns_of_a_feature(rows):
    moment = me.Moment(["x", "y"], {"y": 0.6, "x": 0.1}, name=["y", "x"])
    assert me.solve(me.Finite(rows), moment).report.table["target"].to_dict() == {
        "x": 0.1,
        "y": 0.6,
    }
    with pytest.raises(ValueError, match="another's name"):
        me.solve(me.Finite(rows), me.Moment(["x", "y"], [0.6, 0.1], name=["y", "x"]))


def test_evenly_spaced_numbers_are_a_measurement():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=2000), "score": rng.integers(0, 101, 2000)})
    with pytest.raises(ValueError, match="measurement"):
        me.LogisticRegression().fit(rows[["x"]], 1000.0 * rows.score)
    assert len(me.LogisticRegression().fit(rows[["x"]], rows.score).classes_) == 101


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_variable_that_the_offset_was_made_from_has_no_effect_of_its_own(rows, missing):
    rows["time"] = np.random.default_rng(1).uniform(1, 9, len(rows))
    if missing == "drop":
        rows.loc[3, "x"] = np.nan
    model = me.logit("y ~ x + log(time)", rows, offset=np.log(rows.time), missing=missing)
    effects = model.summary().marginal_effects
    assert effects.effect.isna().to_dict() == {"x": False, "time": True}
    assert "offset" in effects.note["time"]


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_an_arrow_table_keeps_the_order_of_a_pandas_categorical(rows, missing):
    outcome = pd.Categorical(np.where(rows.y, "case", "control"), ["control", "case"])
    rows = rows.assign(y=outcome, g=pd.Categorical(rows.g, ["c", "a", "b"]))
    if missing == "drop":
        rows.loc[3, "x"] = np.nan
    for fit in (
        lambda frame: me.logit("y ~ x + g", frame, missing=missing),
        lambda frame: me.logit("y ~ I(2 * x) + g", frame, missing=missing),
        lambda frame: me.LogisticRegression(missing=missing).fit(frame, "y"),
    ):
        expected = fit(rows).summary().table
        pd.testing.assert_frame_equal(fit(pa.table(rows)).summary().table, expected)


def test_rows_are_taken_from_a_table_of_string_views():
    pytest.importorskip("pyarrow", "18", "earlier versions cannot convert views at all")
    table = pa.table({"x": [1.0, 2.0, 6.0], "g": pa.array(list("abc"), pa.string_view())})
    fit = me.solve(me.Finite(table), me.Moment.from_samples("x", table, weights=[1, 1, 2]))
    assert fit.expect("x") == pytest.approx(3.75)
    assert len(fit.sample(5, rng=0)) == 5


def test_weights_by_identifier_are_not_looked_up_by_the_samples():
    ages = np.random.default_rng(0).integers(18, 80, 400)
    weights = pd.Series(ages / 40, pd.RangeIndex(1, 401, name="id"))
    with pytest.raises(ValueError, match="the points or their positions"):
        me.Moment.from_samples(lambda x: x, ages, weights=weights)


@pytest.mark.parametrize("term", ["b.diff().fillna(b * 1)", "np.diff(b, prepend=False)"])
def test_the_difference_of_booleans_has_a_sign(rows, term):
    rows = rows.assign(b=rows.x > 0, change=np.diff(1 * (rows.x > 0), prepend=0))
    assert_allclose(me.logit(f"y ~ I({term})", rows).coef_, me.logit("y ~ change", rows).coef_)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("ifelse('g' == 'a', x, 0)", "no quotes"),
        ("(x*2).abs()", "inside I"),
        ("x.isin([1 | 2])", "bits"),
        ("I(x - x.loc[0])", "by labels"),
        ("I(x - x[1])", "by labels"),
        ("g:(x + 1)", "not arithmetic"),
        ("C(g.replace({'A': 'b'}))", "another spelling"),
    ],
)
def test_slips_in_a_term_are_named(rows, term, cause):
    with pytest.raises(ValueError, match=cause):
        me.logit(f"y ~ {term}", rows)


def test_rounded_incomes_are_a_measurement():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="measurement"):
        me.LogisticRegression().fit(np.ones((2000, 1)), rng.lognormal(10.5, 0.8, 2000).round(-3))


def test_a_function_that_centres_within_groups_and_loses_the_order(rows):
    def centred(frame):
        return frame.groupby("g").x.apply(lambda own: own - own.mean()).to_numpy()

    with pytest.raises(ValueError, match="another order"):
        me.solve(me.Finite(rows), me.Moment(centred, 0.2))


def test_a_function_means_the_same_on_columns_that_arrow_holds(rows):
    plain = rows.assign(g=pd.Categorical(rows.g, ["c", "a", "b"], ordered=True), k=rows.index)
    held = pa.table(plain).to_pandas(types_mapper=pd.ArrowDtype)

    def features(frame, label=1):
        return label * np.c_[frame.g > "c", frame.k % 3]

    for fit in (
        lambda frame: me.solve(me.Finite(frame), me.Moment(features, [0.5, 0.9])).beta,
        lambda frame: me.ConditionalMaxEnt(features).fit(frame, rows.y * 1).beta_,
    ):
        assert_allclose(fit(held), fit(plain))


def test_a_function_for_arrays_is_named_when_it_gets_a_frame(rows):
    with pytest.raises(TypeError, match="failed on the points"):
        me.Moment.from_samples(lambda x: x[:, 0], rows)


def test_row_numbers_beside_true_and_false_could_be_those():
    with pytest.raises(ValueError, match="the points or their positions"):
        me.solve(me.Finite([True, False]), prior=pd.Series([0.7, 0.3]))
    assert me.solve(me.Finite([False, True]), prior=pd.Series([7, 3])).pmf(True) == pytest.approx(
        0.3
    )


def test_an_outlier_hides_no_jump(rows):
    rows["income"] = np.r_[999_999_999, np.random.default_rng(1).uniform(0, 400, len(rows) - 1)]
    for term, has_slope in ("income * (income > 200)", False), ("pmax(income, 200)", True):
        effect = me.logit(f"y ~ I({term})", rows, l2=1).summary().marginal_effects.effect["income"]
        assert np.isfinite(effect) == has_slope


def test_nan_in_a_dictionary_is_missing(rows):
    codes = np.where(rows.index < 5, np.nan, rows.index % 3)
    table = pa.table({"y": rows.y, "k": pa.array(codes).dictionary_encode()})
    expected = me.logit("y ~ C(k)", rows.assign(k=codes), missing="drop").coef_
    assert_allclose(me.logit("y ~ C(k)", table, missing="drop").coef_, expected)


@pytest.mark.parametrize("container", [pd.Series, np.asarray])
def test_a_whole_column_is_no_table_for_a_filtered_one(container):
    homes = pd.DataFrame({"kids": [2, 0, np.nan, 1, 2, 0], "w": [1.0, 1, 1, 9, 9, 1]})
    with pytest.raises(ValueError, match="the points or their positions"):
        me.Moment.from_samples(lambda x: x, container(homes.kids.dropna()), weights=homes.w)


@pytest.mark.parametrize(
    "container", [pd.Series, pl.Series, pa.array, partial(pd.array, dtype="Float64")]
)
def test_a_missing_sample_is_not_below_a_threshold(container):
    with pytest.raises(ValueError, match="missing"):
        me.Moment.from_samples(lambda x: x > 0, container([1.0, -1.0, None, None]))


@pytest.mark.parametrize("labels", [["c", "b", "a"], pd.date_range("2020", periods=3)[::-1]])
def test_labels_with_no_name_are_not_dropped(labels):
    with pytest.raises(ValueError, match="only row numbers"):
        me.solve(me.Finite(pd.DataFrame({"r": [1, 2, 3]})), prior=pd.Series([1, 2, 7], labels))


def test_names_do_not_swap_the_columns_of_the_samples():
    samples = pd.DataFrame({"v": [0.1, 0.3], "u": [0.6, 0.8]})
    moment = me.Moment.from_samples(lambda x: x, samples, name=["u", "v"])
    with pytest.raises(ValueError, match="another's name"):
        me.solve(me.Box([(0, 1)] * 2), moment)


def test_an_offset_from_a_dask_column_is_seen_by_the_effects(rows):
    frame = pytest.importorskip("dask.dataframe").from_pandas(rows.assign(t=rows.index + 1.0), 2)
    effects = me.logit("y ~ x + t", frame, offset=np.log(frame.t)).summary().marginal_effects
    assert effects.effect.isna().to_dict() == {"x": False, "t": True}


def test_a_square_table_of_targets_is_not_read_transposed(rows):
    targets = pd.DataFrame({"x": [-0.2, 0.1], "y": [0.3, 0.6]})
    with pytest.raises(ValueError, match="Transpose it"):
        me.solve_many(me.Finite(rows), ["x", "y"], targets.T)


def test_a_sine_that_is_zero_but_for_rounding_is_no_term(rows):
    rows["month"] = rows.index % 12 + 1
    table = me.logit("y ~ x + np.sin(2 * np.pi * 6 * month / 12)", rows).summary().table
    assert table.coef.iloc[-1] == 0


def test_a_recode_may_mend_a_spelling_that_no_row_has(rows):
    found = me.logit("y ~ C(g.replace({'A': 'a'}))", rows)
    assert_allclose(found.coef_, me.logit("y ~ g", rows).coef_)


def test_dask_columns_that_were_filtered_apart_and_numbered_anew(rows):
    rows = rows.assign(x=rows.x.mask(rows.index == 3), y=(1.0 * rows.y).mask(rows.index == 50))
    frame = pytest.importorskip("dask.dataframe").from_pandas(rows[["x", "y"]], 2)

    def fit(*tables):
        return me.LogisticRegression().fit(*(table.reset_index(drop=True) for table in tables))

    with pytest.raises(ValueError, match="filtered apart"):
        fit(frame[["x"]].dropna(), frame.y.dropna())
    kept = frame.dropna()
    assert_allclose(fit(kept[["x"]], kept.y).coef_, me.logit("y ~ x", rows.dropna()).coef_)


@pytest.mark.parametrize("labels", [["0-5", "10-15", "5-10"], ["high", "low", "mid"]])
def test_bins_in_the_order_of_the_alphabet(labels):
    with pytest.raises(ValueError, match="nor seen to be in their order"):
        me.solve(me.Finite([2.5, 7.5, 12.5]), prior=pd.Series([1, 7, 2], labels, name="count"))


def test_bins_of_text_in_the_order_of_the_points():
    prior = pd.Series([1, 2, 7], ["0-5", "5-10", "10-15"])
    assert_allclose(me.solve(me.Finite([2.5, 7.5, 12.5]), prior=prior).probabilities, prior / 10)


def test_what_cannot_pair_dask_rows_refuses_them(rows):
    X = pytest.importorskip("dask.array").from_array(rows[["x"]].to_numpy())
    with pytest.raises(TypeError, match=r"\.compute\(\)"):
        me.ConditionalMaxEnt(lambda X, label: label * np.asarray(X)).fit(X, rows.y)
    with pytest.raises(TypeError, match=r"\.compute\(\)"):
        me.plots.calibration(me.LogisticRegression().fit(X.compute(), rows.y), X, rows.y)


def test_zeros_and_ones_are_no_positions_of_a_split(rows):
    test = rows.index.to_numpy() % 2
    with pytest.raises(ValueError, match="For a mask"):
        me.LogisticRegressionCV([1], cv=[(1 - test, test)]).fit(rows[["x"]], rows.y)
