"""A refusal, or a figure that is left out, points to its cause."""

import numpy as np
import pandas as pd
import pytest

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
