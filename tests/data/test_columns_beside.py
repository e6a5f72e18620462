"""Labels, totals and row numbers that stand beside a table's amounts, and are none of them."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import maxent as me

TRIAL = pd.DataFrame(
    {"x": [1, 2, 4, 8, 16], "alive": [18, 15, 11, 6, 2], "dead": [2, 5, 9, 14, 18]}
)
COUNTS = TRIAL[["alive", "dead"]]
POLL = pd.DataFrame({"edu": [0, 0, 1, 1, 2, 2], "sex": list("fmfmfm")})
SIX = np.arange(1.0, 7)[:, None]
MODELS = [
    me.LogisticRegression(),
    me.ConditionalMaxEnt(lambda X, label: np.c_[X.x * 0 + 1, X.x] * (label == "dead")),
]


def totals(result, by):
    return pd.Series(result.weights).groupby(POLL[by]).sum().to_numpy()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        (TRIAL, "'x' .* a column of X"),
        (TRIAL.rename(columns={"x": "dose_mg"}), "'dose_mg' .* labels of the rows"),
        (pd.read_csv(io.StringIO(COUNTS.to_csv())), "labels of the rows"),
        (COUNTS.assign(n=20), "'n' .* trials"),
        (COUNTS.assign(beetles=20), "'beetles' .* trials"),
        (COUNTS[["dead"]].assign(trials=20), "'trials' .* trials"),
    ],
)
def test_a_column_of_counts_that_is_no_class_is_refused(model, counts, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit_counts(TRIAL[["x"]], counts)


def test_listed_classes_and_yes_and_no_are_classes():
    listed = ["alive", "dead", "n"]
    model = me.LogisticRegression().fit_counts(TRIAL[["x"]], COUNTS.assign(n=20), listed)
    assert model.classes_.tolist() == listed
    votes = pd.DataFrame({"y": TRIAL.dead, "n": 20})
    assert me.LogisticRegression().fit_counts(TRIAL[["x"]], votes).classes_.tolist() == ["n", "y"]


def test_a_column_under_its_row_numbers_is_no_margin():
    census = pd.DataFrame({"edu": [2, 0, 1], "count": [600, 300, 100]})
    named = census.rename(columns={"count": "n"})
    shuffled = census.sort_values("edu")["count"]
    for column in census["count"], shuffled, named.sort_values("edu").n, named[["n"]]:
        with pytest.raises(ValueError, match="with its row numbers"):
            me.reweight(POLL, margins={"edu": column})
    for targets in {"total": named.n}, {"means": {"x": named.n}}:
        with pytest.raises(ValueError, match="with its row numbers"):
            me.reweight(POLL.assign(x=1), by="edu", **targets)
    counted = pd.Series(np.repeat([2, 0, 1], [600, 300, 100])).value_counts().sort_index()
    for table in census, counted, pd.Series([300, 100, 600]):
        assert_allclose(totals(me.reweight(POLL, margins={"edu": table}), "edu"), [300, 100, 600])


@pytest.mark.parametrize("axis", ["index", "columns"])
def test_shares_within_each_level_are_no_crossed_margin(axis):
    people = POLL.iloc[[0, 0, 1, 2, 3, 4, 5]].reset_index()
    table = pd.crosstab(people.edu, people.sex, normalize=axis)
    with pytest.raises(ValueError, match="adds up to 1 within each"):
        me.reweight(POLL, margins={("edu", "sex"): table.round(2)})
    with pytest.raises(ValueError, match="adds up to 100 within each"):
        me.solve(me.Finite(POLL), me.Marginal(["edu", "sex"], (100 * table).round(1)))


def test_shares_within_each_area_are_its_margin():
    table = pd.DataFrame({"f": [0.2, 0.4, 0.6], "m": [0.8, 0.6, 0.4]}).rename_axis("edu")
    result = me.reweight(POLL, margins={"sex": table}, by="edu")
    assert_allclose(result.weights, table.to_numpy().ravel())


def test_a_margin_may_be_one_labelled_row_or_a_pivot_of_listed_values():
    row = pd.DataFrame({"f": 30, "m": 70}, ["census"])
    assert_allclose(totals(me.reweight(POLL, margins={"sex": row}), "sex"), [30, 70])
    pivot = POLL.assign(n=[1, 2, 3, 4, 5, 6]).pivot_table(["n"], "edu", "sex")
    assert_allclose(me.reweight(POLL, margins={("edu", "sex"): pivot}).weights, range(1, 7))


def test_a_dict_of_lists_is_named_as_the_cause():
    with pytest.raises(ValueError, match="dict of lists"):
        me.Marginal("k", {"k": [0, 1], "count": [3, 4]})


def test_bounds_on_weights_are_not_the_keys_of_a_dict():
    with pytest.raises(TypeError, match="must be a pair"):
        me.reweight(POLL, margins={"sex": {"f": 1, "m": 1}}, bounds={0: 0.5, 1: 2})


def test_the_counts_of_a_frame_of_one_column_are_a_margin_of_a_seed():
    sums = pd.DataFrame({"sex": list("mmmf")}).value_counts()
    fitted = me.fit_table(pd.crosstab(POLL.edu, POLL.sex), {"sex": sums})
    assert_allclose(fitted.table.sum(), [1, 3])


@pytest.mark.parametrize("labels", [[0, 1], [False, True], [3, 1, 2]])
def test_an_index_that_parquet_put_last_is_not_counted(labels):
    cells = {"f": [30, 10, 25][: len(labels)], "m": [10, 30, 7][: len(labels)]}
    table = pl.DataFrame(cells | {"smokes": labels})
    with pytest.raises(ValueError, match="column 'smokes'"):
        me.mutual_information(table)


def test_shares_beside_their_counts_are_not_more_cells():
    with pytest.raises(ValueError, match="amounts in the column 'n'"):
        me.entropy(pd.DataFrame({"n": [5, 3, 2], "share": [0.5, 0.3, 0.2]}, list("abc")))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, lambda d: pd.Series(d["k"])])
@pytest.mark.parametrize("name", [None, "grade"])
def test_sorted_codes_are_not_taken_for_row_numbers(make, name):
    prior = pd.Series([0.3, 0.2, 0.5], pd.Index(np.arange(3), name=name))
    with pytest.raises(ValueError, match=r"could be|seems to hold"):
        me.solve(me.Finite(make({"k": [2, 0, 1]})), prior=prior)


def test_a_frame_with_a_column_of_ranks_takes_its_own_column():
    frame = pd.DataFrame({"k": [2, 0, 1], "w": [0.3, 0.2, 0.5]})
    assert_allclose(me.solve(me.Finite(frame), prior=frame.w).probabilities, frame.w)


def test_the_corners_of_a_box_are_not_its_sides():
    points = pd.DataFrame({"a": [0.0, 1], "b": [2.0, 5]})
    with pytest.raises(ValueError, match=r"zip\(lows, highs\)"):
        me.Box([points.min(), points.max()])
    sides = [points[name].agg(["min", "max"]) for name in points]
    for bounds in sides, zip(points.min(), points.max(), strict=True):
        assert me.Box(bounds).bounds.tolist() == [[0, 1], [2, 5]]


@pytest.mark.parametrize("identifier", [range(30), [f"s{i}" for i in range(30)]])
def test_an_identifier_is_no_site(identifier):
    sites = pd.DataFrame(np.random.default_rng(0).choice(list("ACGT"), (30, 3)), columns=[*"abc"])
    with pytest.raises(ValueError, match="'name' has another value in every row"):
        me.potts(sites.assign(name=identifier), sigma=0.1)


@pytest.mark.parametrize(
    "use",
    [
        lambda s: me.fit_table(pd.crosstab(POLL.edu, POLL.sex), {0: s}),
        lambda s: me.solve(me.Finite(POLL), me.Moment(pd.get_dummies(POLL.edu), s)),
        lambda s: me.GenerativeMaxEnt(me.Interval(0, 9), class_prior=s).fit(SIX, POLL.edu),
        lambda s: me.LogisticRegression(l2=1, class_weight=s).fit(SIX, POLL.edu),
        lambda s: me.kl_divergence(s, POLL.edu.value_counts()),
    ],
)
def test_row_numbers_are_nowhere_taken_for_codes(use):
    table = pd.DataFrame({"edu": [1, 2, 0], "share": [0.5, 0.3, 0.2]})
    with pytest.raises(ValueError, match="with its row numbers"):
        use(table.share)
    use(table.set_index("edu").share)


def test_a_dict_by_boolean_level_is_not_one_by_area():
    people = pd.DataFrame({"urban": [0, 0, 1, 1], "smokes": [False, True] * 2})
    table = pd.DataFrame({False: [10, 30], True: [20, 40]})
    with pytest.raises(ValueError, match="inner keys"):
        me.reweight(people, margins={"smokes": table.to_dict()}, by="urban")
    result = me.reweight(people, margins={"smokes": table.to_dict("index")}, by="urban")
    assert_allclose(result.weights, [10, 20, 30, 40])


def test_whole_row_percentages_are_no_crossed_margin():
    table = pd.DataFrame({"f": [67, 50, 20], "m": [33, 51, 80]}).rename_axis("edu")
    with pytest.raises(ValueError, match="adds up to 100 within each 'edu'"):
        me.reweight(POLL, margins={("edu", "sex"): table})
    result = me.reweight(POLL, margins={("edu", "sex"): table / 301}, total=301)
    assert_allclose(result.weights, table.to_numpy().ravel())


def test_amounts_by_bin_go_with_midpoints_only_in_order():
    values = pd.Series([0.2, 1.2, 1.3, 1.4, 2.5, 2.6])
    midpoints = me.Finite([0.5, 1.5, 2.5])
    edges = [0, 1, 2, 3]
    for counts in values.value_counts(bins=edges), pd.cut(values, edges).value_counts():
        with pytest.raises(ValueError, match="not both in rising order"):
            me.solve(midpoints, prior=counts)
        fitted = me.solve(midpoints, prior=counts.sort_index())
        assert_allclose(fitted.probabilities, np.array([1, 3, 2]) / 6)


def test_the_counts_of_a_frame_of_one_column_are_a_prior():
    prior = pd.DataFrame({"k": [3, 3, 3, 1]}).value_counts()
    assert_allclose(me.solve(me.Finite([1, 3]), prior=prior).probabilities, [0.25, 0.75])


def test_rows_that_groupby_sorted_do_not_pair_with_row_numbers():
    rows = pd.DataFrame({"id": list("dbfaec"), "x": SIX[:, 0], "y": [0, 1, 0, 1, 1, 0]})
    by_id = rows.groupby("id").mean()
    for X, y in (
        (by_id[["x"]], rows.y),
        (rows[["x"]], by_id.y),
        (pl.from_pandas(rows[["x"]]), by_id.y),
    ):
        with pytest.raises(ValueError, match="labelled by 'id'"):
            me.LogisticRegression().fit(X, y)


def test_row_numbers_are_not_the_zones_of_a_long_seed():
    seed = pd.crosstab(POLL.edu, POLL.sex).stack()
    with pytest.raises(ValueError, match="with its row numbers"):
        me.fit_table(seed, {"edu": pd.DataFrame({"out": [30, 10, 20]}).out})


def test_sorted_counts_under_their_row_numbers_are_no_prior():
    counts = pd.Series([1, 1, 1, 2, 2, 0]).value_counts().reset_index()
    with pytest.raises(ValueError, match="with its row numbers"):
        me.solve(me.Finite([0, 1, 2]), prior=counts["count"])


def test_rows_in_the_order_of_their_groups_do_not_pair_with_row_numbers():
    rows = POLL.assign(x=SIX[:, 0], y=[0, 1, 0, 1, 1, 0])
    rolled = rows.groupby("sex")[["x"]].rolling(2, min_periods=1).mean()
    for X in rolled, rows.groupby(["sex", "edu"])[["x"]].mean():
        with pytest.raises(ValueError, match=r"does not match|labelled by 'sex', 'edu'"):
            me.LogisticRegression().fit(X, rows.y)


@pytest.mark.parametrize(
    "use",
    [
        lambda s: me.fit_table(np.ones((3, 2)), {0: s}),
        lambda s: me.solve(me.Finite(range(3)), me.Moment(np.eye(3), s)),
        lambda s: me.solve(me.Finite(range(3)), prior=s),
    ],
)
def test_old_row_numbers_do_not_undo_a_sort(use):
    table = pd.DataFrame({"k": [2, 0, 1], "share": [0.5, 0.3, 0.2]}).sort_values("k")
    with pytest.raises(ValueError, match="with its row numbers"):
        use(table.share)


def test_counts_of_codes_are_not_in_the_order_of_named_points():
    counts = pd.Series([3, 3, 3, 1, 1, 2]).value_counts()
    with pytest.raises(ValueError, match="sort_index"):
        me.solve(me.Finite(["lo", "mid", "hi"]), prior=counts)


def test_a_margin_is_not_taken_for_the_other_axis_in_another_case():
    seed = pd.DataFrame(
        np.ones((2, 2)), pd.Index([*"ab"], name="To"), pd.Index([*"ab"], name="From")
    )
    with pytest.raises(ValueError, match="as another axis"):
        me.fit_table(seed, {0: pd.Series({"a": 1, "b": 9}).rename_axis("from")})


def test_rows_labelled_by_a_key_do_not_pair_with_row_numbers():
    rows = pd.DataFrame({"id": range(101, 107), "x": [3, 1, 2, 6, 5, 4], "y": [0, 1, 0, 1, 1, 0]})
    with pytest.raises(ValueError, match="labelled by 'id'"):
        me.LogisticRegression().fit(rows.set_index("id").sort_values("x")[["x"]], rows.y)
    days = pd.date_range("2021", periods=6, name="day")
    dated = me.LogisticRegression().fit(rows[["x"]], rows.y.set_axis(days))
    assert_allclose(dated.coef_, me.LogisticRegression().fit(rows[["x"]], rows.y).coef_)


def test_values_in_the_order_of_their_groups_do_not_pair_with_polars():
    weights = POLL.groupby("sex").edu.apply(lambda edu: edu + 1)
    with pytest.raises(ValueError, match="row numbers in another order"):
        me.logit("sex ~ edu", pl.from_pandas(POLL), weights=weights)


def test_the_row_numbers_of_a_frame_are_not_its_areas():
    table = pd.DataFrame({"f": [1, 2, 3], "m": [4, 5, 6]})
    for targets in {"margins": {"sex": table}}, {"means": table[["f"]]}:
        with pytest.raises(ValueError, match=r"rename_axis\('edu'\)"):
            me.reweight(POLL.assign(f=2), by="edu", **targets)


def test_shares_within_each_level_are_no_margin_of_the_areas():
    table = pd.DataFrame({"f": [0.2, 0.3, 0.5], "m": [0.1, 0.6, 0.3]}).rename_axis("edu")
    with pytest.raises(ValueError, match="adds up to 1 within each 'sex'"):
        me.reweight(POLL, margins={"sex": table}, by="edu")
