"""Code in a formula that NumPy would quietly read in another way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["a", "b", "c"])
    return frame.assign(k=rng.integers(1, 4, 120), y=rng.logistic(size=120) < frame.a)


@pytest.mark.parametrize(("name", "method"), [("pmin", "min"), ("pmax", "max")])
def test_pmin_and_pmax_read_all_their_arguments(rows, name, method):
    rows["wanted"] = rows[["a", "b", "c"]].agg(method, axis=1)
    assert_allclose(
        me.logit(f"y ~ {name}(a, b, c)", rows).coef_, me.logit("y ~ wanted", rows).coef_
    )


@pytest.mark.parametrize(
    "term", ["np.maximum(a, b, c)", "np.logical_or(a > 0, b > 0, c > 0)", "log2(k, a)"]
)
def test_an_argument_that_numpy_would_overwrite_is_refused(rows, term):
    with pytest.raises(ValueError, match=r"takes \d value"):
        me.logit(f"y ~ {term}", rows)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "np.sum"])
def test_a_summary_of_two_columns_is_refused(rows, name):
    with pytest.raises(ValueError, match="summarises one column"):
        me.logit(f"y ~ {name}(a, b)", rows)


def test_a_summary_takes_a_list_of_columns_or_other_summaries(rows):
    found = me.logit("y ~ sum([a, b]) + I(c / max(c.max(), 1))", rows).coef_
    rows = rows.assign(both=rows.a + rows.b, share=rows.c / rows.c.max())
    assert_allclose(found, me.logit("y ~ both + share", rows).coef_)


@pytest.mark.parametrize("term", ["a.astype('float32')", "a.round(6)"])
def test_fine_rounding_does_not_give_a_slope_of_zero(rows, term):
    effects = me.logit(f"y ~ {term}", rows).summary().marginal_effects
    assert np.isnan(effects.loc["a"].iloc[0])
    assert "jumps" in effects.note["a"]


@pytest.mark.parametrize(
    "term", ["I(f == 0.1)", "I(f <= 0.1)", "I(0.1 >= f)", "f.isin([0.1])", "f.between(0, 0.1)"]
)
def test_a_formula_compares_float32_with_the_decimal_that_it_prints_as(rows, term):
    rows["f"] = (rows.k / 10).astype("float32")
    assert_allclose(me.logit(f"y ~ {term}", rows).coef_, me.logit("y ~ I(k == 1)", rows).coef_)


@pytest.mark.parametrize(
    "term",
    [
        "I(span.dt.days**5)",
        "I(days.astype(int)**5)",
        "I(days.astype(int)**3 * days**2)",
        "np.power(span.dt.days, 5)",
        "span.dt.days.pow(5)",
    ],
)
def test_integers_that_the_code_makes_do_not_overflow(rows, term):
    rows["days"] = 200 * np.arange(len(rows))
    rows["span"] = pd.to_timedelta(rows.days, "D")
    rows["wanted"] = rows.days.astype(float) ** 5
    found, wanted = (me.logit(f"y ~ {right}", rows) for right in (term, "wanted"))
    assert_allclose(found.predict_proba(rows), wanted.predict_proba(rows))


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("ifelse(said, a, 0)", "for true or false"),
        ("np.where(said.astype('category'), a, 0)", "for true or false"),
        ("np.logical_and(said, a > 0)", "for true or false"),
        ("I(said == 1)", "no text equals"),
        ("I(said == TRUE)", "no text equals"),
        ("I(k == (1 or 2))", "choice of values"),
    ],
)
def test_a_test_that_would_mean_something_else_is_refused(rows, term, cause):
    rows["said"] = np.where(rows.b > 0, "yes", "no")
    with pytest.raises(ValueError, match=cause):
        me.logit(f"y ~ {term}", rows)


@pytest.mark.parametrize(
    "term", ["I(dose**0.85)", "I(1 + dose**0.95)", "I(dose * log(dose + (dose == 0)))"]
)
def test_a_slope_that_grows_slowly_without_end_gets_no_effect(rows, term):
    rows["dose"] = rows.a.clip(0)
    effects = me.logit(f"y ~ {term}", rows).summary().marginal_effects
    assert np.isnan(effects.effect["dose"])
    assert "infinitely steep" in effects.note["dose"]


def test_a_group_mean_is_seen_though_no_training_group_has_two_rows(rows):
    rows["home"] = np.arange(len(rows))
    model = me.logit("y ~ a.groupby(home).transform('mean')", rows)
    with pytest.raises(ValueError, match="depends on the other rows"):
        model.predict(pd.DataFrame({"a": [-2.0, 2], "home": 500}))


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("I(a / np.sum([b, c]))", "summarises one column"),
        ("I(a * np.max(b, 0))", "summarises one column"),
        ("I(a * np.any([b > 0, c > 0]))", "summarises one column"),
        ("I((1 in k) & (a > 0))", "whole column"),
        ("ifelse((a > 0) is True, b, c)", "whole column"),
        ("I(hour > '12')", "stored as text"),
        ("I(hour > 12)", "stored as text"),
        ("hour.between('9', '12')", "stored as text"),
    ],
)
def test_code_that_would_not_work_row_by_row_on_numbers_is_refused(rows, term, cause):
    rows["hour"] = (np.arange(120) % 24).astype(str)
    with pytest.raises(ValueError, match=cause):
        me.logit(f"y ~ {term}", rows)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize(
    ("term", "plain"),
    [
        ("I(day.dt.isocalendar().week - 9)", "I(week - 9)"),
        ("day.isin(texts)", "I(step % 3 == 0)"),
        ("day.isin(dates)", "I(step % 3 == 0)"),
        ("I((day == dates[1]) | (a > 0))", "I((step == 3) | (a > 0))"),
        ("day.between(texts[1], texts[9], 'left')", "step.between(3, 26)"),
        ("I(ifelse(a > 0, grade, 'low') > 'low')", "I((a > 0) & (k > 1))"),
        ("I(code > '012')", "I(step > 12)"),
        ("np.sum([a, b], axis=0)", "I(a + b)"),
    ],
)
def test_code_on_dates_and_ordered_labels_means_what_it_says(rows, term, plain, zone):
    rows["step"] = np.arange(120)
    rows["week"] = 1 + rows.step // 7
    rows["day"] = pd.date_range("2024-01-01", periods=120, tz=zone)
    rows["code"] = rows.step.map("{:03}".format)
    rows["grade"] = pd.Categorical.from_codes(rows.k - 1, ["low", "mid", "high"], ordered=True)
    dates = rows.day.dt.date[::3].tolist()
    texts = list(map(str, dates))  # noqa: F841 (the formula reads it)
    assert_allclose(me.logit(f"y ~ {term}", rows).coef_, me.logit(f"y ~ {plain}", rows).coef_)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("I((k == 1) | 2)", "with the number 2"),
        ("I(a == np.nan)", "isna"),
        ("I(day > '2024')", "first day"),
        ("I('2024-02' == day)", "first day"),
    ],
)
def test_a_constant_that_would_be_taken_for_another_is_refused(rows, term, cause):
    rows["day"] = pd.date_range("2023-12-01", periods=120)
    with pytest.raises(ValueError, match=cause):
        me.logit(f"y ~ {term}", rows)


@pytest.mark.parametrize(
    "term", ["g.str.contains('ing')", "g.astype('category').cat.codes", "I(g == 'law')"]
)
def test_code_does_not_read_the_level_that_stands_for_gaps(rows, term):
    rows["g"] = rows.k.map({1: "law", 2: "nursing"})
    with pytest.raises(ValueError, match="would take the level"):
        me.logit(f"y ~ {term}", rows, missing="indicator")


@pytest.mark.parametrize("term", ["factor(k)", "relevel(k, 1)", "C(relevel(k, 1))"])
def test_every_way_of_marking_categories_gives_gaps_a_level(rows, term):
    rows["k"] = rows.k.mask(rows.b > 1)
    found, wanted = (me.logit(f"y ~ {own}", rows, missing="indicator") for own in (term, "C(k)"))
    assert_allclose(found.coef_, wanted.coef_)


@pytest.mark.parametrize("term", ["I(g == 'a')", "relevel(g.str.strip(), 'b')"])
def test_a_new_label_means_the_same_in_a_categorical_column_as_in_text(rows, term):
    rows["g"] = rows.k.map({1: "a", 2: "b", 3: "c"})
    for kind in object, "category":
        model = me.logit(f"y ~ {term}", rows.astype({"g": kind}), unseen="reference")
        new, known = model.predict_proba(pd.DataFrame({"g": ["new", "b"]}))
        assert_allclose(new, known)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("I(said * k)", "multiplies text"),
        ("said.astype(bool)", "for true or false"),
        ("I(day == 2024)", "with the number 2024"),
        ("a + y", "is also a term"),
    ],
)
def test_a_term_of_the_wrong_type_is_refused(rows, term, cause):
    rows["said"] = np.where(rows.b > 0, "yes", "no")
    rows["day"] = pd.date_range("2023-12-01", periods=120)
    with pytest.raises(ValueError, match=cause):
        me.logit(f"y ~ {term}", rows)


def test_a_ufunc_that_skips_rows_is_refused():
    data = pd.DataFrame({"y": [0, 1, 1, 0], "z": [0.0, 1, 2, 3]})
    with pytest.raises(ValueError, match="where= leaves the other rows"):
        me.logit("y ~ np.log(z, where=z > 0)", data)
