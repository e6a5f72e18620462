"""A refusal, or a figure that is left out, points to its cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_selection import SelectFromModel

import maxent as me


@pytest.fixture
def cohort():
    """Clinic c has no cases."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"dose": rng.normal(size=300), "clinic": rng.choice(list("abc"), 300)})
    return rows.assign(ill=(rng.logistic(size=300) < rows.dose) & (rows.clinic != "c"))


def test_a_marginal_effect_with_no_error_says_why(cohort):
    with pytest.warns(me.SeparationWarning):
        effects = me.logit("ill ~ dose + clinic", cohort).summary().marginal_effects
    assert effects.se.isna().tolist() == [True, False, True]
    assert effects.note.str.contains("separated").tolist() == [True, False, True]


@pytest.mark.parametrize("fit", [me.logit, me.probit, me.conditional_logit])
def test_another_librarys_keyword_gets_the_one_that_works(cohort, fit):
    sets = {"group": "clinic"} if fit is me.conditional_logit else {}
    with pytest.raises(TypeError, match=r"no sample_weight=\. Use weights="):
        fit("ill ~ dose", cohort, sample_weight=np.ones(300), **sets)


def test_labels_that_differ_are_named_on_both_sides():
    seed = pd.DataFrame(1.0, range(2), [f"zone {k}" for k in range(30)])
    arriving = seed.sum().rename({"zone 29": "port"})
    with pytest.raises(ValueError, match=r"no value for 'zone 29'\. Nothing matches its 'port'"):
        me.fit_table(seed, {1: arriving})


def test_a_missing_bound_is_placed():
    with pytest.raises(ValueError, match="is NaN in column 1,"):
        me.solve(me.Finite(range(3)), me.Moment(np.eye(3), lower=[0.1, np.nan, 0.1]))


def test_a_missing_outcome_points_to_given(cohort):
    with pytest.raises(ValueError, match="leave them out with given="):
        me.reweight(cohort, means={"dose": 0}).mean(cohort.dose.shift())


def test_labelled_targets_under_one_name_point_to_a_list():
    calls = pd.Series({0.5: 0.7, 1.5: 0.2})

    def fit(name):
        payoffs = np.maximum(np.arange(3)[:, None] - calls.index.to_numpy(), 0)
        return me.solve(me.Finite(range(3)), me.Moment(payoffs, calls, name=name))

    with pytest.raises(ValueError, match="give name= a list"):
        fit("call")
    assert fit(list(calls.index)).probabilities == pytest.approx([0.4, 0.2, 0.4])


@pytest.mark.parametrize("feature", [np.ones((2, 5)), lambda x: np.array([x, x**2])])
def test_a_feature_on_its_side_is_told_to_transpose(feature):
    with pytest.raises(ValueError, match="transpose it"):
        me.solve(me.Finite(range(5)), me.Moment(feature, [1, 1]))


@pytest.mark.parametrize(
    ("form", "empty"), [({}, "0"), ({"log": True}, "-inf"), ({"epsilon": 1}, "inf")]
)
def test_a_gap_in_a_seed_gets_the_value_of_an_empty_cell(form, empty):
    with pytest.raises(ValueError, match=f"must stay empty, give {empty}"):
        me.fit_table([[np.nan, 1], [1, 1]], {0: [1, 1]}, **form)


def test_a_matched_study_is_told_what_a_choice_model_lacks(cohort):
    with pytest.raises(ValueError, match="Breslow's approximation"):
        me.conditional_logit("ill ~ dose", cohort, group="clinic")
    with pytest.raises(TypeError, match=r"no firth=.*l2="):
        me.conditional_logit("ill ~ dose", cohort, group="clinic", firth=True)
    with pytest.raises(ValueError, match="Leave it out, and give its column as group="):
        me.conditional_logit("ill ~ dose + strata(clinic)", cohort, group="clinic")


@pytest.mark.parametrize(
    ("term", "hint"), [("I(clinic == c('a', 'b'))", "isin"), ("poly(dose, dose)", "one number")]
)
def test_a_term_that_cannot_run_gets_the_spelling_that_does(cohort, term, hint):
    with pytest.raises(ValueError, match=hint):
        me.logit(f"ill ~ {term}", cohort)


@pytest.mark.parametrize("option", ["clusters", "strata"])
def test_a_design_that_cannot_be_read_is_named(cohort, option):
    result = me.reweight(cohort, means={"dose": 0})
    with pytest.raises(ValueError, match=f"index of '{option}' does not match"):
        result.mean("ill", **{option: cohort.clinic[::-1]})
    with pytest.raises(ValueError, match=f"'{option}' needs .* list their names"):
        result.mean("ill", **{option: [cohort.clinic, cohort.ill]})


def test_a_nested_dict_as_a_crossed_margin_points_to_a_frame(cohort):
    table = pd.crosstab(cohort.clinic, cohort.ill).to_dict()
    with pytest.raises(ValueError, match="dict of dicts"):
        me.reweight(cohort, margins={("clinic", "ill"): table})


def test_a_polars_expression_as_a_feature_points_to_a_function():
    with pytest.raises(TypeError, match="goes in a function"):
        me.Moment(pl.col("x") ** 2, 2)
    square = me.Moment(lambda f: f.select(pl.col("x") ** 2), 2)
    fit = me.solve(me.Finite(pl.DataFrame({"x": [1, 2]})), square)
    assert fit.probabilities == pytest.approx([2 / 3, 1 / 3])


def test_a_selector_is_refused_where_the_terms_only_happen_to_number_as_the_columns(cohort):
    X = cohort[["dose", "clinic"]].assign(country="UK")[["country", "dose", "clinic"]]
    with pytest.raises(ValueError, match="one coefficient for each column"):
        SelectFromModel(me.LogisticRegression(l2=1)).fit(X, cohort.ill).get_support()


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("I(C(clinic) * dose)", "go outermost"),
        ("ifelse(dose > 0, 'a', factor(clinic))", "go outermost"),
        ("np.isin(clinic, ['A', 'b'])", "another spelling"),
    ],
)
def test_categories_in_the_wrong_place_or_spelling_are_named(cohort, term, cause):
    with pytest.raises(ValueError, match=cause):
        me.logit(f"ill ~ {term}", cohort)


def test_dates_as_an_outcome_are_a_measurement(cohort):
    days = pd.date_range("2020", periods=200).date[np.random.default_rng(0).integers(0, 200, 300)]
    with pytest.raises(ValueError, match="continuous measurement"):
        me.LogisticRegression().fit(cohort[["dose"]], days)
