"""Constants and operators in a formula that could be read in two ways."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import maxent as me


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 600)
    return pd.DataFrame(
        {
            "age": age,
            "b": rng.random(600) < 0.5,
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 365, 600), "D"),
            "size": rng.choice(["small", "medium", "large"], 600),
            "grade": rng.choice(list("ABC"), 600),
            "y": rng.logistic(size=600) < (age - 50) / 20,
        }
    )


def assert_same(first, second, rows):
    assert_allclose(me.logit(first, rows).coef_, me.logit(second, rows).coef_)


def test_knots_may_come_in_any_order(rows):
    assert_same("y ~ bs(age, knots=[65, 30])", "y ~ bs(age, knots=[30, 65])", rows)


@pytest.mark.parametrize("text", ["01/07/2021", "1.7.2021", "01-07-21"])
def test_a_date_that_could_start_with_its_day_or_its_month_is_refused(rows, text):
    with pytest.raises(ValueError, match="Write the year first"):
        me.logit(f"y ~ day.between('{text}', '2021-12-01')", rows)


@pytest.mark.parametrize("text", ["07/07/2021", "7 July 2021"])
def test_a_date_with_one_reading_is_read(rows, text):
    assert_same(f"y ~ I(day >= '{text}')", "y ~ I(day >= '2021-07-07')", rows)


def test_words_are_not_ordered_by_the_alphabet_but_letters_are(rows):
    lost_order = pl.from_pandas(rows.astype({"size": "category"}))
    for frame in rows, lost_order:
        with pytest.raises(ValueError, match="ordered category"):
            me.logit("y ~ I(size > 'medium')", frame)
    assert_same("y ~ I(grade > 'B')", "y ~ I(grade == 'C')", rows)


def test_nesting_in_a_boolean_is_refused_with_the_spelling_that_has_both_slopes(rows):
    with pytest.raises(ValueError, match=r"Write C\(b\)"):
        me.logit("y ~ b/age", rows)
    assert_allclose(me.logit("y ~ C(b)/age", rows).loglik_, me.logit("y ~ b*age", rows).loglik_)


def test_gaps_may_be_filled_from_other_rows(rows):
    rows["m"] = rows.age.mask(rows.index % 7 == 0)
    rows["filled"] = rows.m.ffill().bfill()
    assert_same("y ~ m.ffill().bfill()", "y ~ filled", rows)
    with pytest.raises(ValueError, match="missing"):
        me.logit("y ~ m.ffill()", rows)


def test_ages_are_no_classes(rows):
    with pytest.raises(ValueError, match="continuous measurement"):
        me.LogisticRegression().fit(rows[["b"]], rows.age)
    assert len(me.LogisticRegression(l2=1).fit(rows[["b"]], rows.age - 18).classes_) == 62


def test_the_first_row_of_a_file_does_not_choose_the_reference(rows, tmp_path):
    coded = pd.DataFrame({"y": rows.y * 1, "k": rows.age // 30, "x": rows.age})
    coded = coded.sort_values(["y", "k"], ascending=False, ignore_index=True)
    coded = coded.astype({"y": "category", "k": "category"})
    coded.to_parquet(path := tmp_path / "rows.parquet")
    stored = dd.read_parquet(path)
    expected = me.logit("y ~ x + k", coded).reference_form()
    for model in (
        me.logit("y ~ x + k", stored),
        me.LogisticRegression().fit(stored[["x", "k", "y"]], "y"),
        me.LogisticRegression().fit(stored[["x", "k"]], stored.y),
    ):
        pd.testing.assert_frame_equal(model.reference_form(), expected, atol=1e-6)


@pytest.mark.parametrize("options", [{"missing": "drop"}, {"weights": "w"}])
def test_a_lag_is_not_taken_across_rows_that_are_left_out(rows, options):
    rows["w"] = rows.b * 1.0
    rows["z"] = rows.age.where(rows.b) if "missing" in options else rows.age
    with pytest.raises(ValueError, match="some rows are left out"):
        me.logit("y ~ age.shift().fillna(0) + z", rows, **options)


def test_code_that_fails_on_integers_is_not_passed_on_floats(rows):
    with pytest.raises(ValueError, match="missing"):
        me.logit("y ~ I(age.astype(str).replace('30', np.nan).astype(float) > 50)", rows)


def test_a_marker_of_gaps_is_no_jump(rows):
    rows["m"] = rows.age.where(rows.b)
    model = me.logit("y ~ m.fillna(0) + m.isna()", rows)
    p = model.predict_proba(rows)[:, 1]
    slope = (p * (1 - p) * rows.b).mean() * model.coef_[0, 0]
    assert_allclose(model.summary().marginal_effects.iloc[0, 0], slope, rtol=1e-6)


@pytest.mark.parametrize("term", ["z.ffill()", "z.interpolate()", "z.mask(z > 500).ffill()"])
def test_a_new_gap_is_not_filled_from_its_batch(rows, term):
    model = me.logit(f"y ~ {term}", rows.assign(z=rows.age * 1.0))
    with pytest.raises(ValueError, match=r"depends on the other rows|NaN"):
        model.predict_proba(pd.DataFrame({"z": [31.5, 999 if "mask" in term else np.nan, 31.5]}))


def test_the_micro_sign_is_not_mu(rows):
    micro, mu = "\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}"
    rows[micro], rows[mu] = rows.age, rows.day.dt.day
    assert_same(f"y ~ I({micro}**2)", "y ~ I(age**2)", rows)


def test_trials_are_not_taken_for_failures():
    trial = pd.DataFrame({"dose": [1, 2, 4], "dead": [2, 5, 9], "n": 20})
    with pytest.raises(ValueError, match=r"cbind\(dead, n - dead\)"):
        me.logit("cbind(dead, n) ~ dose", trial)
    for last, counts in ("n", [20, 21, 19]), ("beetles", 20):
        with pytest.raises(ValueError, match="all the trials"):
            me.logit(f"cbind(y, {last}) ~ dose", trial.assign(y=trial.dead, **{last: counts}))
    assert_same("cbind(dead, I(n)) ~ dose", "cbind(dead, 20 + 0 * n) ~ dose", trial)


def test_fmax_fills_gaps(rows):
    rows["m"] = rows.age.where(rows.b)
    assert_same("y ~ np.fmax(m, 30)", "y ~ pmax(m.fillna(0), 30)", rows)


@pytest.mark.parametrize("labels", [["S", "M", "L"], ["BB", "A", "AA"], ["(9, 10]", "(0, 9]"]])
def test_short_labels_are_not_ordered_by_the_alphabet_either(rows, labels):
    with pytest.raises(ValueError, match="ordered category"):
        me.logit(f"y ~ I(s > {labels[1]!r})", rows.assign(s=np.resize(labels, len(rows))))


@pytest.mark.parametrize("term", ["k.map({0: 0, 1: 5, 2: 20})", "k.apply(lambda v: v / 10)"])
def test_numbers_given_to_categories_of_numbers_are_scores(rows, term):
    rows["k"] = rows.age // 30
    plain = me.logit(f"y ~ {term}", rows)
    assert_allclose(me.logit(f"y ~ {term}", rows.astype({"k": "category"})).coef_, plain.coef_)


def test_a_column_named_as_an_interaction_is_not_lost_beside_it(rows):
    with pytest.raises(ValueError, match="both called age:b"):
        me.logit("y ~ age*b + `age:b`", rows.assign(**{"age:b": rows.day.dt.day}))


def test_dates_that_a_file_left_as_text_are_compared_as_dates(rows):
    rows["text"] = rows.day.astype(str)
    assert_same("y ~ I(text >= '2021/03/01')", "y ~ I(day >= '2021-03-01')", rows)
    for term in "I(text <= '2021-06')", "I(text >= '12:00')", "I(text.str[:7] > '2021')":
        with pytest.raises(ValueError, match=r"first day|time today|orders months"):
            me.logit(f"y ~ {term}", rows)


@pytest.mark.parametrize(
    "test", ["{} == '2021-03-01'", "{} <= '2021-03-01'", "{}.isin(['2021-03-01'])"]
)
def test_a_date_is_not_taken_for_its_midnight(rows, test):
    rows["t"] = rows.day + pd.Timedelta(hours=9)
    with pytest.raises(ValueError, match=r"day.dt.normalize\(\)"):
        me.logit(f"y ~ I({test.format('t')})", rows)
    assert_same("y ~ I(t >= '2021-03-01')", "y ~ I(t.dt.normalize() > '2021-02-28')", rows)


def test_periods_are_compared_with_their_text(rows):
    assert_same("y ~ I(day.dt.to_period('M') > '2021-03')", "y ~ I(day.dt.month > 3)", rows)


def test_a_factor_is_compared_by_its_values(rows):
    assert_same("y ~ I((factor(grade) == 'A') | b)", "y ~ I((grade == 'A') | b)", rows)


@pytest.mark.parametrize(
    "term", ["I((day.dt.day_name == 'Sunday') | b)", "ifelse(grade.str.isupper, age, 0)"]
)
def test_a_method_must_be_called(rows, term):
    with pytest.raises(ValueError, match="without calling it"):
        me.logit(f"y ~ {term}", rows)


def test_a_choice_does_not_turn_categories_into_numbers(rows):
    with pytest.raises(ValueError, match=r"k\.where"):
        me.logit("y ~ ifelse(b, k, 1)", rows.assign(k=pd.Categorical(rows.age // 30)))


@pytest.mark.parametrize("test", ["month > '2021'", "month == 2021", "month <= '2021Q2'"])
def test_a_longer_period_is_not_taken_for_its_first_month(rows, test):
    with pytest.raises(ValueError, match="not one of the column's periods"):
        me.logit(f"y ~ I({test})", rows.assign(month=rows.day.dt.to_period("M")))


def test_periods_are_found_among_their_texts(rows):
    rows["month"] = rows.day.dt.to_period("M")
    assert_same("y ~ month.isin(['2021-01', '2021-02'])", "y ~ I(day.dt.month < 3)", rows)


def test_an_outcome_is_not_scored_in_another_coding(rows):
    model = me.logit("I(age > 50) ~ y", rows)
    for labels in "age", (rows.age > 50) + 1:
        with pytest.raises(ValueError, match="as it was in the fit"):
            model.score(rows, labels)


@pytest.mark.parametrize(
    "term",
    ["pd.to_datetime(born).dt.year", "I(day > pd.Timestamp(2021))", "I(stay > pd.Timedelta(30))"],
)
def test_numbers_are_not_taken_for_nanoseconds(rows, term):
    rows = rows.assign(born=2021 - rows.age, stay=pd.to_timedelta(rows.age, "D"))
    with pytest.raises(ValueError, match="nanoseconds"):
        me.logit(f"y ~ {term}", rows)
    assert_same("y ~ pd.to_datetime(born, format='%Y').dt.year", "y ~ born", rows)
    assert_same("y ~ I(stay > pd.Timedelta(days=30))", "y ~ I(age > 30)", rows)
