"""A comparison means one thing, as an operator, a method or a NumPy function."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me

SPRING = pd.date_range("2020-03-01", "2020-05-31").strftime("%Y-%m-%d").tolist()


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, 300), "D")
    hour = rng.integers(0, 24, 300)
    columns = {"day": day, "us": day.strftime("%m/%d/%Y"), "iso": day.strftime("%Y-%m-%d")}
    columns |= {"month": day.month_name(), "clock": [f"{h}:30" for h in hour], "x": hour}
    columns |= {"padded": [f"{h:02}:30" for h in hour], "digits": hour.astype(str)}
    columns |= {"smokes": rng.choice(["yes", "no"], 300), "y": rng.integers(0, 2, 300)}
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("I((x > 5) & smokes)", "for true or false"),
        ("I(smokes | (x > 5))", "for true or false"),
        ("day.between('2020', '2021')", "its first day"),
        ("day.gt('2021')", "its first day"),
        ("day.isin(['2021'])", "its first day"),
        ("np.greater(day, '2021Q1')", "its first day"),
        ("I(day > 'March 2021')", "its first day"),
        ("I(us >= '06/01/2021')", "by the alphabet"),
        ("us.between('2021-06-01', '2022-01-01')", "by the alphabet"),
        ("I(clock > '12:00')", "by the alphabet"),
        ("I(month > 'June')", "by the alphabet"),
        ("I(digits == digits.max())", "numbers stored as text"),
        ("I(digits == max(digits))", "numbers stored as text"),
        ("pmax(digits, '5').astype(float)", "numbers stored as text"),
        ("ifelse(smokes.map({'yes': 1}), 1, 0)", "missing or undefined"),
        ("smokes.map({'yes': True}).astype(bool)", "missing or undefined"),
        ("log(x - 5).between(-1, 1)", "missing or undefined"),
        ("sqrt(x - 5).gt(1)", "missing or undefined"),
        ("np.digitize(sqrt(x - 5), [1])", "missing or undefined"),
        ("C(smokes + str(x))", "one text of a whole column"),
        ("C(smokes + '_{}'.format(x))", "one text of a whole column"),
        ("C(smokes + '_%s' % x)", "one text of a whole column"),
        ("I(x / len(smokes))", "len counts the rows"),
        ("I((x > 5) & (smokes[0] == 'y'))", "picks rows"),
        ("I(day > '12:00')", "a time today"),
        ("day.between('9am', '5pm')", "a time today"),
        ("I(day - day.min() > '30')", "has no unit"),
        ("I(digits + digits)", "would join the texts"),
        ("np.searchsorted([1, 2], sqrt(x - 5))", "missing or undefined"),
        ("max(x, 3)", "pmax"),
        ("factor(x, ordered=TRUE)", "its levels="),
        ("I(iso == day)", "never equal"),
        ("I(x == digits)", "never equal"),
        ("I(day - day.min() == 2)", "never equal"),
        ("I(day.dt.time == '12:00')", "never equal"),
        ("digits.map({1: 1, 2: 1}).fillna(0)", "never equal"),
        ("C(digits.replace({2: 1}))", "never equal"),
        ("x.isin(pd.Series(['1', '2']))", "Drop the quotes"),
        ("smokes*x*x", "a second x does nothing"),
        ("x:smokes:x", "a second x does nothing"),
    ],
)
def test_what_would_be_misread_is_refused(rows, term, cause):
    with pytest.raises(ValueError, match=cause):
        me.logit(f"y ~ {term}", rows)


@pytest.mark.parametrize(
    ("term", "meant"),
    [
        ("day.between('2020', '2022', 'left')", lambda d: d.day.dt.year < 2022),
        ("I(day.dt.date > '2021-03-01')", lambda d: d.day > "2021-03-01"),
        ("x.isin(c(1, 2, 3, 4) * 2)", lambda d: d.x.isin([2, 4, 6, 8])),
        ("x.isin(c(1, 2, 3) + c(10, 10, 10))", lambda d: d.x.between(11, 13)),
        ("I(smokes == smokes.mode()[0])", lambda d: d.smokes == d.smokes.mode()[0]),
        ("I(x % 2)", lambda d: d.x % 2),
        ("day.isin(pd.Series(SPRING))", lambda d: d.iso.isin(SPRING)),
        ("pd.to_timedelta(x, 'h').isin(['1h', '2h', '3h'])", lambda d: d.x.between(1, 3)),
        ("day.ge('2021')", lambda d: d.day.dt.year >= 2021),
        ("I(iso >= '2021-06')", lambda d: d.day >= "2021-06-01"),
        ("I(padded > '12:00')", lambda d: d.x >= 12),
        ("np.isin(digits, '12')", lambda d: d.x == 12),
        ("np.isin(element=smokes, test_elements=['no'])", lambda d: d.smokes == "no"),
        ("x.between(3, 9, inclusive='neither')", lambda d: (d.x > 3) & (d.x < 9)),
    ],
)
def test_what_has_one_meaning_is_fitted(rows, term, meant):
    expected = me.logit("y ~ b", rows.assign(b=meant(rows)))
    assert_allclose(me.logit(f"y ~ {term}", rows).coef_, expected.coef_)


@pytest.mark.parametrize("unseen", ["raise", "reference"])
@pytest.mark.parametrize("types", [("f4", "f8"), ("f8", "f4")])
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_level_is_the_same_in_either_precision(rows, unseen, types, is_declared):
    doses = np.array([0.1, 0.2, 0.3])
    dose = doses.astype(types[0])[rows.x % 3]
    data = rows.assign(dose=pd.Categorical(dose) if is_declared else dose)
    for term in ["C(dose)", "dose", "dose.astype(float)"][: 3 if is_declared else 1]:
        model = me.logit(f"y ~ {term}", data, unseen=unseen)
        same, other = (pd.DataFrame({"dose": doses.astype(kind)}) for kind in types)
        assert_allclose(model.predict_proba(other), model.predict_proba(same))


@pytest.mark.parametrize(
    "term",
    [
        "p.replace(0.3, 5)",
        "I(p * 10 > 3)",
        "I(p.values - 0.3 > 0)",
        "np.floor(p * 10)",
        "C(np.floor(p * 10))",
        "ifelse(p * 10 > 3, 'high', 'low')",
        "I(p == p.max())",
        "log(p + 1)",
    ],
)
def test_steps_on_float32_fall_where_they_do_on_its_decimals(rows, term):
    doubles = rows.assign(p=rows.x % 10 / 10)
    singles = doubles.astype({"p": "f4"})
    expected = me.logit(f"y ~ {term}", doubles).predict_proba(doubles)
    model = me.logit(f"y ~ {term}", singles)
    assert_allclose(model.predict_proba(singles), expected, 1e-6)
    assert_allclose(model.predict_proba(singles[:1]), expected[:1], 1e-6)


def test_max_follows_the_order_of_categories(rows):
    data = rows.assign(o=pd.cut(rows.x, 3, labels=["low", "mid", "high"]))
    expected = me.logit("y ~ I(o == 'high')", data).coef_
    assert_allclose(me.logit("y ~ I(o == max(o))", data).coef_, expected)


@pytest.mark.parametrize(
    "term", ["scale(x)", "I(x > x.mean())", "pd.qcut(x, 3)", "bs(x, df=4)", "log(x + 1):smokes"]
)
def test_code_does_not_read_rows_of_no_weight(rows, term):
    data = rows.assign(w=np.arange(len(rows)) % 5)
    data.loc[data.w == 0, "x"] = -99
    model = me.logit(f"y ~ {term}", data, weights="w")
    expected = me.logit(f"y ~ {term}", data[data.w > 0], weights="w")
    assert_allclose(model.coef_, expected.coef_, 1e-6)
    effects = (
        own.summary(weights="frequency").marginal_effects.effect for own in (model, expected)
    )
    assert_allclose(*effects, 1e-6)


def test_where_keeps_the_order_of_categories(rows):
    data = rows.assign(o=pd.cut(rows.x, 3, labels=["low", "mid", "high"]), b=rows.smokes == "yes")
    expected = me.logit("y ~ I(b & (o >= 'mid'))", data).coef_
    assert_allclose(me.logit("y ~ I(np.where(b, o, 'low') >= 'mid')", data).coef_, expected)


@pytest.mark.parametrize(
    ("levels", "spelt"),
    [(["a", "b"], b"b"), (["Bern", "Z\u00fcrich"], "Zu\u0308rich"), (["01002", "02139"], 2139)],
)
def test_a_level_in_another_encoding_is_not_a_new_one(rows, levels, spelt):
    data = rows.assign(g=pd.Categorical.from_codes(rows.x % 2, levels))
    model = me.logit("y ~ g", data, unseen="reference")
    found, expected = (model.predict_proba(pd.DataFrame({"g": [g]})) for g in (spelt, levels[1]))
    assert_allclose(found, expected)


def test_bytes_are_not_compared_with_text(rows):
    data = rows.assign(smokes=[text.encode() for text in rows.smokes])
    with pytest.raises(ValueError, match="another spelling of b'yes'"):
        me.logit("y ~ I(smokes == 'yes')", data)


def test_fractions_in_half_precision_are_refused(rows):
    doubles = rows.assign(p=rows.x % 10 / 10)
    halves = doubles.astype({"p": "f2", "x": "f2"})
    with pytest.raises(ValueError, match="float16"):
        me.logit("y ~ I(p > 0.3)", halves)
    with pytest.raises(ValueError, match="float16"):
        me.logit("y ~ I(p > 0.3)", doubles).predict(halves)
    assert_allclose(*(me.logit("y ~ I(x > 3)", own).coef_ for own in (halves, doubles)))
