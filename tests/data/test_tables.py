"""Frames and formulas as users bring them."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import maxent as me
from maxent.linalg import Codes, Dense, Stack, View, as_dense
from tests.memory import peak_memory
from tests.problems import people


def test_stacked_codes_act_like_their_dummies():
    rng = np.random.default_rng(0)
    codes, numbers = rng.integers(4, size=(2, 50)), rng.standard_normal((50, 3))
    matrix = Stack(
        [Codes(codes[0], 3, 1), Dense(numbers[:, :2]), Codes(codes[1], 4, 0, numbers[:, 2])]
    )
    dense = np.hstack(
        [np.eye(4)[codes[0], 1:], numbers[:, :2], np.eye(4)[codes[1]] * numbers[:, 2:]]
    )
    rows, columns = np.arange(0, 50, 2), np.array([1, 3, 5, 8])
    view = View(matrix, rows, columns, np.array([0, 1.0, 0, 0]), np.array([1, 2, 1, 4.0]))
    for held, expected in (
        (matrix, dense),
        (view, (dense[rows][:, columns] - [0, 1, 0, 0]) * [1, 2, 1, 4]),
    ):
        loaded, weights = held.load(), rng.standard_normal((2, len(expected)))
        assert_allclose(as_dense(loaded.stored()), expected)
        assert_allclose(loaded.matvec(expected[:2]), expected[:2] @ expected.T)
        assert_allclose(loaded.entrywise(np.square).rmatvec(weights), weights @ expected**2)
        assert_allclose(
            loaded.gram(weights), [expected.T * w @ expected for w in weights], atol=1e-12
        )


@pytest.mark.parametrize("n", [400, 30_000])
@pytest.mark.parametrize(
    "terms",
    [
        "age + town + smokes", "age * town", "town * plan", "town:plan", "0 + town + plan",
        "town + age:town:plan", "C(kids) + age:income", "np.log(income) + I(kids**2) + town",
        "C(town, contr.sum) + center(age)", "1",
    ],
)  # fmt: skip
def test_formulas_give_formulaics_columns(terms, n):
    frame = people(n)
    design = formulaic.model_matrix(terms, frame)
    model = me.logit(f"y ~ {terms}", frame)
    plain = me.LogisticRegression(fit_intercept=False).fit(design.to_numpy(float), frame["y"])
    assert list(model.reference_form().columns) == list(design.columns)
    assert_allclose(model.beta_, plain.coef_[0], rtol=1e-5, atol=1e-6)
    assert_allclose(
        model.predict_proba(frame.iloc[:3, ::-1]),
        plain.predict_proba(design.to_numpy(float)[:3]),
        atol=1e-7,
    )


def test_formulas_reach_the_callers_names_and_odd_columns():
    frame, cut = people().rename(columns={"age": "age (y)", "income": "pay.gross"}), 40

    def older(age):
        return age > cut

    model = me.logit("y ~ older(`age (y)`) + I(kids > cut - 39) + pay.gross", frame)
    again = me.logit(
        "y ~ .",
        pd.DataFrame(
            {"y": frame.y, "a": frame["age (y)"] > 40, "b": frame.kids > 1, "c": frame["pay.gross"]}
        ),
    )
    assert_allclose(model.coef_, again.coef_)
    assert_allclose(me.logit("I(y == 0) ~ kids", frame).coef_, -me.logit("y ~ kids", frame).coef_)


def test_every_kind_of_column_gives_the_same_fit():
    frame = people()
    X, y = frame.drop(columns="y"), frame["y"]
    expected = me.LogisticRegression().fit(pd.get_dummies(X, drop_first=True).to_numpy(float), y)
    probabilities = expected.predict_proba(pd.get_dummies(X, drop_first=True).to_numpy(float))
    polars = pl.DataFrame(X.to_dict("list"))
    kinds = [
        X, X.convert_dtypes(), X.astype(object), X.astype({"town": "category"}), polars,
        X.assign(town=pd.Categorical(X.town, ["west", "nowhere", "east", "north"])),
        polars.cast({"town": pl.Categorical, "plan": pl.Enum(["paid", "free"])}),
    ]  # fmt: skip
    for fitted_on in kinds:
        model = pickle.loads(pickle.dumps(me.LogisticRegression().fit(fitted_on, y)))
        assert list(model.feature_names_in_) == list(X.columns)
        for asked in kinds:
            assert_allclose(model.predict_proba(asked[:2]), probabilities[:2], atol=1e-9)
    assert model.terms_[-1] == "plan[T.free]"


def test_a_level_first_seen_at_prediction():
    frame = people()
    new = frame.head(2).assign(town=["East", "west"])
    for terms in "town + age", "town + np.log(age)":
        with pytest.raises(ValueError, match=r"'town' has the level 'East'.*spelling of 'east'"):
            me.logit(f"y ~ {terms}", frame).predict(new)
        lenient = me.logit(f"y ~ {terms}", frame, unseen="reference")
        assert_allclose(
            lenient.predict_proba(new), lenient.predict_proba(new.assign(town=["east", "west"]))
        )
    with pytest.raises(ValueError, match="99"):
        me.logit("y ~ C(kids) + np.log(age)", frame).predict(frame.assign(kids=99))
    with pytest.raises(ValueError, match="99"):
        me.logit("y ~ C(kids, contr.sum)", frame).predict(frame.assign(kids=99))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["east", "East", "west", "west"], "'East' and 'east'"),
        (["east", "east ", "west", "west"], "'east' and 'east '"),
        (["1", 1, 2, 2], "1 and '1'"),
        (["1,5", "2,5", "3", "4"], "numbers stored as text, and holds '1,5'"),
        (["1", "2", "3", "n/a"], "numbers stored as text, and holds 'n/a'"),
        ([str(i) for i in range(400)], "numbers stored as text"),
        (["2024-01-05", "2024-02-01"] * 2, "dates or times, such as '2024-01-05'"),
        (list(pd.date_range("2024-01-05", periods=4)), "dates or times, such as '2024-01-05"),
        (list(pd.date_range("2024-01-05", periods=4).date), "dates or times, such as '2024-01-05"),
        ([1.0, np.nan, 2.0, 3.0], "100 in 'odd'"),
        (["a", None, "b", "b"], "100 in 'odd'"),
    ],
)
def test_awkward_columns_are_named(values, message):
    frame = people()[["y", "age"]].assign(odd=values * (400 // len(values)))
    frames = (
        [frame]
        if values[0] == "1" and values[1] == 1
        else [
            frame,
            pl.DataFrame(
                {
                    "y": frame.y.to_numpy(),
                    "age": frame.age.to_numpy(),
                    "odd": values * (400 // len(values)),
                }
            ),
        ]
    )
    for data in frames:
        for fit in (
            lambda d=data: me.logit("y ~ age + odd", d),
            lambda d=data: me.LogisticRegression().fit(d[["age", "odd"]], d["y"]),
        ):
            with pytest.raises(ValueError, match=message):
                fit()


def test_rows_are_dropped_only_on_request():
    frame = people().astype({"y": float}).assign(w=1.0, site=np.arange(400) % 20)
    frame.loc[:2, "age"] = frame.loc[5, "y"] = frame.loc[7, "w"] = np.nan
    with pytest.raises(ValueError, match="1 in 'y', 3 in 'age', 1 in 'w'"):
        me.logit("y ~ age + town", frame, weights="w")
    clean = me.logit("y ~ age + town", frame.dropna()).summary(groups="site")
    by_formula = me.logit("y ~ age + town", frame, weights="w", missing="drop")
    by_frame = me.LogisticRegression(missing="drop").fit(frame[["age", "town"]], frame.y, frame.w)
    for model, groups in (by_formula, "site"), (by_frame, frame.site):
        summary = model.summary(weights="frequency", groups=groups)
        assert_allclose(summary.table, clean.table)
        assert "5 rows with missing values were dropped" in str(summary)
    with pytest.raises(ValueError, match=r"row 0, column 'np.log\(age - 1000\)' is NaN"):
        me.logit("y ~ np.log(age - 1000)", people())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age + town", "outcome ~ terms"),
        ("y ~ agee", "no column 'agee'"),
        ("y ~ (age", "Cannot use"),
        ("y ~ f(age)", "Cannot use"),
        ("y ~ 0", "no terms"),
        ("y + town ~ age", "counts"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(ValueError, match=message):
        me.logit(formula, people())


def test_an_offset_column_is_read_from_new_frames():
    frame = people().assign(exposure=lambda f: np.log(f.age))
    model = me.logit("y ~ kids", frame, offset="exposure")
    odds = model.intercept_ + model.coef_[0] * frame.kids + frame.exposure
    assert_allclose(model.predict_proba(frame)[:, 1], special.expit(odds))


def test_counts_equal_the_rows_that_they_stand_for():
    frame = people()
    grouped = frame.groupby(["town", "kids"]).y.agg(cases="sum", n="size").reset_index()
    grouped["controls"] = grouped.n - grouped.cases
    rows, counts = (
        me.logit("y ~ town + kids", frame),
        me.logit("cases + controls ~ town + kids", grouped),
    )
    assert_array_equal(counts.classes_, [0, 1])
    assert counts.loglik_ == pytest.approx(rows.loglik_)
    for cov in "fisher", "HC0":
        assert_allclose(counts.summary(cov).table, rows.summary(cov).table, rtol=1e-6)
    assert counts.summary().bic == pytest.approx(rows.summary().bic)
    named = me.LogisticRegression().fit_counts(
        grouped[["town", "kids"]], grouped[["cases", "controls"]].to_numpy(), ["b", "a"]
    )
    assert_allclose(named.coef_, rows.coef_)


def test_soft_labels_recover_the_model_that_made_them():
    X = np.random.default_rng(0).standard_normal((50, 2))
    soft = special.softmax(X @ [[1, 0, -1], [0.5, -1, 0.5]], axis=1)
    assert_allclose(me.LogisticRegression().fit_counts(X, soft).predict_proba(X), soft)


def test_thousands_of_levels_take_memory_like_the_frames():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "shop": pd.Categorical(rng.integers(3000, size=300_000)),
            "year": rng.integers(2000, 2020, 300_000),
        }
    )
    y, model = rng.random(300_000) < 0.4, me.LogisticRegression(l2=1)
    assert peak_memory(lambda: model.fit(frame, y)) < 200 * 300_000
    errors = (
        pd.Series(y - model.predict_proba(frame)[:, 1]).groupby(frame.shop, observed=True).sum()
    )
    assert_allclose(errors[1:], 2 * model.coef_[0, :-1], atol=1e-4)


def test_rows_are_never_paired_wrongly():
    frame = people()
    outside = frame.income[::-1]  # noqa: F841 - the formula reads it
    with pytest.raises(ValueError, match="'outside', outside the frame"):
        me.logit("y ~ np.log(outside)", frame)
    model = me.logit("y ~ age + town", frame)
    with pytest.raises(ValueError, match="index of y"):
        model.score(frame, frame.y[::-1])
    before = model.summary(groups="age").table
    frame.sort_values("income", inplace=True, ignore_index=True)
    assert_array_equal(model.summary(groups="age").table, before)


def test_a_ridge_by_name():
    frame = people()
    by_name, in_order = (
        me.logit("y ~ age + kids", frame, l2=l2)
        for l2 in (pd.Series({"kids": 0, "age": 1e6}), [1e6, 0])
    )
    assert_array_equal(by_name.coef_, in_order.coef_)


def test_weights_are_not_a_term_and_can_remove_a_level():
    frame = people()[["y", "town"]].assign(w=lambda f: 2 * (f.town != "east"))
    assert me.logit("y ~ .", frame, weights="w").terms_ == ["town[T.west]"]
