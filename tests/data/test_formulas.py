"""A formula means what it says, or is refused with the spelling that works."""

import math
import pickle
import re

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import maxent as me
from maxent.linalg import as_dense
from tests.problems import people

EDGES = [0, 30, 50, 99]
POINTS = {"east": 1, "north": 2, "west": 5}


def table(n=200):
    frame = people(n)
    rng = np.random.default_rng(1)
    return frame.assign(
        x=rng.normal(size=n),
        drinks=rng.random(n) < 0.5,
        pay=frame.income.astype(int),
        tiny=(40 * frame.kids).astype("int8"),
        grade=pd.Categorical(frame.town, ["west", "none", "east", "north"], ordered=True),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        gaps=frame.income.where(frame.kids > 0),
    )


def fit(terms, frame, **options):
    """A ridge makes every matrix fit, whatever its rank."""
    return me.logit(f"y ~ {terms}", frame, l2=1.0, **options)


def matrix_of(model, frame):
    encoder = model._encoder
    matrix = encoder.matrix(encoder.read(frame, "raise"), len(frame))
    return as_dense(matrix.load().stored())


def dummies(values):
    return pd.get_dummies(values, drop_first=True)


def fifth_power(values):
    return np.log(values**5)


def digits(values):
    return values.astype(str).str.len()


def standardised(values):
    return (values - values.mean()) / values.std()


def winsorised(values):
    return values.clip(values.quantile(0.01), values.quantile(0.99))


def negated_in_place(values):
    values *= -1
    return values


FACTORS = [
    "age", "x", "smokes", "town", "plan", "C(kids)", "np.log(income)", "I(x**2)", "I(age > 40)",
    "scale(income)", "center(x)", "poly(x, 2)", "bs(age, df=4)", "cr(x, df=3)", "{x + age}",
    "bs(x, df=4, include_intercept=True)", "C(town, contr.sum)", "C(kids, contr.helmert)",
    "C(kids, contr.poly)", "C(town, contr.treatment('north'))", "C(kids, contr.SAS)",
    "C(town, levels=['west', 'east', 'north', 'south'])", "C(age // 30)", "C(plan, contr.diff)",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(60))
def test_random_formulas_give_formulaics_matrix(seed):
    rng = np.random.default_rng(seed)
    frame = table(5000 if seed % 15 == 0 else 80)
    factors = list(rng.choice(FACTORS, rng.integers(1, 5), replace=False))
    signs = rng.choice([" + ", ":", " * "], len(factors), p=[0.5, 0.3, 0.2])
    terms = "".join(f"{sign}{factor}" for sign, factor in zip(signs, factors, strict=True))
    terms = terms.removeprefix(signs[0]) + rng.choice(["", "", " - 1"])
    design = formulaic.model_matrix(terms, frame)
    model = fit(terms, frame, tol=1e-2)
    assert model.fit_intercept == ("Intercept" in design)
    design = design.drop(columns="Intercept", errors="ignore")
    assert model.terms_ == list(design.columns), terms
    assert_allclose(matrix_of(model, frame), design.to_numpy(float), atol=1e-10, err_msg=terms)


MEANINGS = {
    "age.clip(30, 60).abs()": lambda d: d.age.clip(30, 60),
    "pd.cut(age, EDGES)": lambda d: dummies(pd.cut(d.age, EDGES)),
    "pd.cut(age, 3)": lambda d: dummies(pd.cut(d.age, 3)),
    "pd.cut(age, bins=3, right=False)": lambda d: dummies(pd.cut(d.age, 3, right=False)),
    "pd.cut(age, 3, False)": lambda d: dummies(pd.cut(d.age, 3, False)),
    "I(town.replace('east', '(0, 1]') == '(0, 1]')": lambda d: d.town == "east",
    "pd.qcut(x, 4)": lambda d: dummies(pd.qcut(d.x, 4)),
    "pd.qcut(x, 4, labels=False)": lambda d: pd.qcut(d.x, 4, labels=False),
    "stats.norm.cdf(x)": lambda d: stats.norm.cdf(d.x),
    "as.factor(kids)": lambda d: dummies(d.kids),
    "factor(kids, levels=c(3, 2, 1, 0))": lambda d: dummies(-d.kids),
    "relevel(factor(plan), ref='paid')": lambda d: d.plan == "free",
    "sqrt(age) + log(age, 2)": lambda d: np.c_[d.age**0.5, np.log2(d.age)],
    "exp10(x)": lambda d: 10**d.x,
    "poly(x, 2, raw=TRUE)": lambda d: np.c_[d.x, d.x**2],
    "ifelse(x > 0, 'up', 'down')": lambda d: d.x > 0,
    "pmax(x, 0)": lambda d: d.x.clip(0),
    "I(smokes + drinks)": lambda d: 1 * d.smokes + 1 * d.drinks,
    "I(smokes ^ ~drinks)": lambda d: d.smokes == d.drinks,
    "I((kids & 1) == 1)": lambda d: d.kids % 2,
    "I(kids**-1.0 > 0.4)": lambda d: d.kids < 3,
    "I(age**-1)": lambda d: 1 / d.age,
    "I(tiny**2)": lambda d: (40.0 * d.kids) ** 2,
    "scale(pay**5)": lambda d: standardised((1.0 * d.pay) ** 5),
    "fifth_power(pay)": lambda d: 5 * np.log(d.pay),
    "digits(pay)": lambda d: np.floor(np.log10(d.pay)) + 1,
    "negated_in_place(x) + x": lambda d: np.c_[-d.x, d.x],
    "town.map(POINTS)": lambda d: d.town.map(POINTS),
    "grade.map({'none': 0, **POINTS})": lambda d: d.town.map(POINTS),
    "I(grade > 'none')": lambda d: d.town != "west",
    "grade.cat.codes": lambda d: d.grade.cat.codes,
    "C(town + plan)": lambda d: dummies(d.town + d.plan),
    "I(town.isin(['east']))": lambda d: d.town == "east",
    "log(day.dt.year**3)": lambda d: 3 * np.log(d.day.dt.year),
    "exp(smokes)": lambda d: np.exp(1.0 * d.smokes),
    "C(day.dt.year)": lambda d: dummies(d.day.dt.year),
    "I((day - day.min()).dt.days)": lambda d: (d.day - d.day.min()).dt.days,
    "gaps.fillna(gaps.mean()) + gaps.isna()": lambda d: np.c_[
        d.gaps.fillna(d.gaps.mean()), d.kids == 0
    ],
    "I((x - x.mean()) / sd(x))": lambda d: standardised(d.x),
    "I(x > np.median(x))": lambda d: d.x > d.x.median(),
    "I(x / x.abs().max())": lambda d: d.x / d.x.abs().max(),
    "town.map(x.groupby(town).mean())": lambda d: d.x.groupby(d.town).transform("mean"),
    "np.array([x, kids]).max(axis=0)": lambda d: np.maximum(d.x, d.kids),
    "x.apply(lambda age: age**2)": lambda d: d.x**2,
    "{[x * 2 for x in x]}": lambda d: 2 * d.x,
}


@pytest.mark.parametrize("terms", MEANINGS)
def test_a_term_has_its_meaning_alone_and_in_any_batch(terms):
    frame = table()
    expected = np.asarray(MEANINGS[terms](frame), float).reshape(len(frame), -1)
    model = pickle.loads(pickle.dumps(fit(terms, frame)))
    scores = expected @ model.coef_[0] + model.intercept_
    assert model.loglik_ == pytest.approx(-np.logaddexp(0, (1 - 2 * frame.y) * scores).sum())
    shuffled = np.random.default_rng(0).permutation(len(frame))
    for rows in shuffled, shuffled[:1], shuffled[1:2], shuffled[:7], np.flatnonzero(frame.x > 1):
        assert_allclose(matrix_of(model, frame.iloc[rows]), expected[rows], atol=1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        "x.rank()", "x.cumsum()", "x.shift().fillna(0)", "x.diff().fillna(0)", "lag(x).fillna(0)",
        "x.rolling(3, min_periods=1).mean()", "x.groupby(town).transform('mean')",
        "x.groupby(town).cumcount()", "town.astype('category').cat.codes", "standardised(x)",
        "winsorised(x)", "stats.zscore(x)", "stats.rankdata(age)", "pd.get_dummies(town)",
        "age.duplicated()", "I(x - x @ x)", "np.sort(x)",
        "scale(x, age)", "C(x.rank() > 50)",
        "x.groupby(town).expanding().mean()", "{pd.factorize(town)[0]}",
    ],
)  # fmt: skip
def test_a_term_that_reads_other_rows_fits_but_does_not_predict(terms):
    frame = table()
    model = fit(terms, frame)
    assert model.summary().marginal_effects is not None
    for rows in frame, frame[:1], frame[5:20]:
        with pytest.raises(ValueError, match=r"depends on the other rows.*as a column"):
            model.predict_proba(rows)


def test_a_dependence_that_only_new_rows_show_is_refused():
    def capped(values):
        return values if values.max() < 50 else values / values.max()

    frame = table()
    model = me.logit("y ~ capped(x)", frame)
    assert_allclose(model.predict_proba(frame), me.logit("y ~ x", frame).predict_proba(frame))
    with pytest.raises(ValueError, match="depends on the other rows"):
        model.predict_proba(pd.DataFrame({"x": [1.0, 100.0]}))


def test_a_series_that_a_function_reads_is_not_paired_by_position():
    frame = table()

    def with_age(values):
        return values + frame.age

    with pytest.raises(ValueError, match="from outside the frame"):
        me.logit("y ~ with_age(x)", frame[::-1])


def test_integers_beyond_floats_stay_exact(tmp_path):
    frame = table()
    huge = frame.assign(kids=frame.kids.astype(np.uint64) + np.uint64(2**63))
    assert_allclose(fit("I(kids % 2)", huge).coef_, fit("I(kids % 2)", frame).coef_)
    model = fit("C(kids, contr.treatment(2**63 + 1))", huge)
    me.save(model, tmp_path / "model.json")
    assert_allclose(me.load(tmp_path / "model.json").predict_proba(huge), model.predict_proba(huge))


def test_grouped_results_are_put_back_in_the_rows_order():
    frame = table()
    running = frame.x.groupby(frame.town).cumsum()
    by_term = fit("x.groupby(town).expanding().sum()", frame)
    assert_allclose(by_term.coef_, fit("running", frame.assign(running=running)).coef_)


@pytest.mark.parametrize(
    ("formula", "spelling"),
    [
        ("y ~ age + age**2", "I(age**2)"),
        ("y ~ (age - 50)^2", "I((age - 50)**2)"),
        ("y ~ I(age^2)", "I(x**2)"),
        ("y ~ age + age*age", "I(age * age)"),
        ("y ~ age:age", "I(age * age)"),
        ("y ~ 1/age", "I(1 / age)"),
        ("y ~ income/age", "I(income / age)"),
        ("y ~ log(income)/age", "I(log(income) / age)"),
        ("y ~ income - age", "I(a - age)"),
        ("y ~ x + (age - 1):town", "I(a - 1)"),
        ("y ~ age > 40", "I(x > 0)"),
        ("y ~ I(kids == 1 | smokes)", "(a > 0) & (b > 0)"),
        ("y ~ I(x > 0 and smokes)", "(a > 0) & (b > 0)"),
        ("y ~ I(~kids)", "I(x == 0)"),
        ("y ~ x %in% town", "R and formulaic read this %in% differently"),
        ("y ~ town %in% c('east')", "I(town.isin("),
        ("y ~ I(town %in% c('east'))", ".isin("),
        ("y ~ x + offset(log(age))", "offset="),
        ("y ~ x + (1 | town)", "C(group)"),
        ("y ~ cut(age, 3)", "pd.cut("),
        ("y ~ C(town, 'west')", "contr.treatment('west')"),
        ("y ~ C(town, ref='west')", "contr.treatment("),
        ("y ~ relevel(kids, '2')", "another spelling of 2"),
        ("y ~ C(town, levels=['east', 'west'])", "leave out 'north'"),
        ("y ~ pd.cut(age, [30, 50])", "cover every row"),
        ("y ~ math.log(age)", "NumPy's function"),
        ("y ~ I(town == east)", "Text goes in quotes"),
        ("y ~ log(Age)", "another spelling of 'age'"),
        ("y ~ I(x.mean())", "one value"),
        ("y ~ x.sort_values()", "another order"),
        ("y ~ I(gaps > 0)", "missing values"),
        ("y ~ (x * age)**2", "I((x * age)**2)"),
        ("y ~ x/(age + kids)", "I(x / (age + kids))"),
        ("y ~ I(log(x) > 0)", "missing or undefined"),
        ("y ~ I(kids == '1')", "Drop the quotes"),
        ("y ~ I(town == 'East')", "another spelling of 'east'"),
        ("y ~ pd.cut(age, [30, 50]).cat.codes", "cover every row"),
        ("y ~ I(age.astype(str) * 2)", "numbers stored as text"),
        ("y ~ I(x + x.index)", "reads the index"),
        ("y ~ x age", "between `x` and `age`"),
        ("1 - y ~ x", "I(1 - y)"),
        ("kids > 0 ~ x", "I(kids > 0)"),
        ("y/age ~ x", "cbind(successes, trials - successes)"),
        ("y + (age - y) ~ x", "cbind(successes, trials - successes)"),
        ("y + y ~ x", "twice"),
    ],
)
def test_a_misreading_is_refused_with_the_spelling_that_works(formula, spelling):
    with pytest.raises(ValueError, match=re.escape(spelling)):
        me.logit(formula, table())


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("(age + x)**2", ["age", "x", "age:x"]),
        ("age * x - age:x", ["age", "x"]),
        ("plan/x", ["plan[T.paid]", "plan[free]:x", "plan[paid]:x"]),
        ("plan + x %in% plan", ["plan[T.paid]", "plan[free]:x", "plan[paid]:x"]),
        ("0 + x - 1", ["x"]),
        (". - y - plan", ["age", "x"]),
    ],
)
def test_the_algebra_of_terms_still_holds(terms, names):
    assert fit(terms, table()[["y", "age", "x", "plan"]]).terms_ == names


@pytest.mark.parametrize(
    "name", ["log", "C", "class", "1", "a.b", "Rooms (n)", "µg", "f0", "np", "a]", 7]
)
def test_any_name_can_be_a_column(name):
    frame = table()[["y", "age", "kids"]]
    renamed = frame.rename(columns={"kids": name})
    for terms in "{} + np.log(age)", "C({})", "log({} + 1):C(age > 40)", "{}.clip(1, 2)", ".":
        model = fit(terms.format(f"`{name}`"), renamed)
        expected = fit(terms.format("kids"), frame).predict_proba(frame)
        assert_allclose(model.predict_proba(renamed), expected)


def test_the_callers_variables_do_not_hide_functions_or_columns():
    frame = table()
    expected = fit("C(kids, contr.sum) + scale(x) + log(age)", frame).coef_
    C, scale, age, log = 1.0, 2.0, 3.0, math.log  # noqa: F841 - in the formula's sight
    found = me.logit("y ~ C(kids, contr.sum) + scale(x) + log(age)", frame, l2=1.0).coef_
    assert_allclose(found, expected)


def test_later_changes_to_the_callers_values_do_not_reach_the_model():
    frame = table()
    edges = [0, 30, 50, 99]
    cut = 40

    def older(age):
        return age > cut

    by_value = me.logit("y ~ pd.cut(age, edges, labels=False) + I(age > cut)", frame)
    by_function = me.logit("y ~ older(age)", frame)
    before = by_value.predict_proba(frame)
    edges[1] = 45
    cut = frame.age[frame.age > 40].min()
    assert_allclose(by_value.predict_proba(frame), before)
    with pytest.raises(ValueError, match="has changed"):
        by_function.predict_proba(frame[:1])
    with pytest.raises(ValueError, match="has changed"):
        _ = by_function.summary().marginal_effects


def test_every_kind_of_frame_gives_the_same_model():
    frame = table().assign(day=lambda d: d.day.dt.tz_localize("Asia/Tokyo"))
    terms = (
        "log(pay) + digits(age) + I(town == 'east') + I(grade > 'east') + I(smokes + drinks)"
        " + C(day.dt.dayofweek) + gaps.fillna(0) + C(plan, contr.treatment('paid')) + I(tiny**2)"
    )
    arrow = pa.table(frame)
    kinds = [
        frame,
        frame.convert_dtypes(),
        frame.astype({"town": object, "age": object, "plan": "category"}),
        frame.set_index(frame.kids.to_numpy()),
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        pl.from_arrow(arrow).cast({"grade": pl.Enum(frame.grade.cat.categories.tolist())}),
    ]
    expected = fit(terms, frame)
    for kind in kinds:
        model = fit(terms, kind)
        assert model.terms_ == expected.terms_
        assert_allclose(model.predict_proba(frame), expected.predict_proba(frame))
        assert_allclose(expected.predict_proba(kind), expected.predict_proba(frame))


def test_new_rows_take_the_types_of_the_fit():
    frame = table()
    model = fit("digits(age) + I(grade > 'east') + I(~smokes) + I(kids == 1)", frame)
    retyped = frame.astype({"age": float, "grade": str, "smokes": int})
    assert_allclose(model.predict_proba(retyped), model.predict_proba(frame))
    with pytest.raises(ValueError, match="'kids' held numbers in the fit, but now holds '"):
        model.predict_proba(frame.astype({"kids": str}))
    with pytest.raises(ValueError, match="'grade' has the level 'south'"):
        model.predict_proba(frame.assign(grade="south"))


def test_outcomes_may_be_code_or_counts():
    doses = pd.DataFrame({"dose": [1, 2, 3], "dead": [2, 6, 9], "n": [10, 12, 11]})
    plain = me.logit("dead + alive ~ dose", doses.assign(alive=doses.n - doses.dead))
    for left in "cbind(dead, n - dead)", "dead + I(n - dead)":
        assert_allclose(me.logit(f"{left} ~ dose", doses).beta_, plain.beta_)
    assert me.logit("cbind(dead, n - dead) ~ .", doses).terms_ == ["dose"]
    assert me.logit("relevel(town, 'west') ~ x", table()).reference_ == "west"
    assert me.logit("I(town == 'west') ~ .", table()[["town", "x"]]).terms_ == ["x"]


@pytest.mark.parametrize(
    "term",
    [
        "C(town, contr.treatment('north'))",
        "C(town, Treatment(reference='north')):x",
        "C(town, levels=['north', 'west', 'east', 'south'])",
        "relevel(factor(town), 'north') * x",
        "0 + C(town, contr.treatment('north'))",
    ],
)
def test_a_chosen_reference_holds_for_unseen_levels_effects_and_saving(term, tmp_path):
    frame = table()
    model = me.logit(f"y ~ {term}", frame, unseen="reference")
    me.save(model, tmp_path / "model.json")
    loaded = me.load(tmp_path / "model.json")
    at_reference = model.predict_proba(frame.assign(town="north"))
    assert_allclose(loaded.predict_proba(frame), model.predict_proba(frame))
    for own in model, loaded:
        assert_allclose(own.predict_proba(frame.assign(town="new")), at_reference)
    change = model.predict_proba(frame.assign(town="west")) - at_reference
    assert model.summary().marginal_effects.effect["town[T.west]"] == pytest.approx(
        change[:, 1].mean()
    )


def test_one_reference_serves_every_term_of_a_variable():
    frame = table()
    terms = "town:x + I(town != 'north'):age + C(town, contr.treatment('north'))"
    model = me.logit(f"y ~ {terms}", frame, unseen="reference")
    at_reference = model.predict_proba(frame.assign(town="north"))
    assert_allclose(model.predict_proba(frame.assign(town="new")), at_reference)
    assert "town[T.east]" in model.summary().marginal_effects.index


def test_code_is_given_a_new_label_but_not_a_misspelt_one():
    frame = table()
    model = me.logit("y ~ I(town == 'east')", frame)
    assert np.ptp(model.predict_proba(pd.DataFrame({"town": ["west", "south"]}))[:, 1]) == 0
    spellings = pd.DataFrame({"town": ["east", "East"]})
    with pytest.raises(ValueError, match="another spelling of 'east'"):
        model.predict_proba(spellings)
    assert np.ptp(me.logit("y ~ town.str.lower()", frame).predict_proba(spellings)[:, 1]) == 0


def test_other_contrasts_are_not_saved(tmp_path):
    with pytest.raises(ValueError, match=r"contrasts of C\(town, contr.sum\)"):
        me.save(fit("C(town, contr.sum)", table()), tmp_path / "model.json")
