import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import GroupKFold, PredefinedSplit, StratifiedKFold

import maxent as me
from tests.problems import labelled, people


@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy", "neg_brier_score"])
@pytest.mark.parametrize(("l1_ratio", "classes"), [(0, 2), (0, 3), (0.5, 2), (1, 3)])
def test_scores_are_those_of_separate_weighted_fits(scoring, l1_ratio, classes):
    X, y = labelled(120, 6, 2 if scoring == "neg_brier_score" else classes, signal=2)
    weights = np.arange(120) % 3 + 0.5
    model = me.LogisticRegressionCV([0.1, 1, 10], l1_ratio, cv=3, scoring=scoring).fit(
        X, y, weights
    )

    def fit(strength, rows):
        return me.LogisticRegression(strength * (1 - l1_ratio), strength * l1_ratio).fit(
            X[rows], y[rows], weights[rows]
        )

    scores = [
        [
            get_scorer(scoring)(fit(s, train), X[test], y[test], sample_weight=weights[test])
            for s in (10, 1, 0.1)
        ]
        for train, test in StratifiedKFold(3).split(X, y)
    ]
    assert_allclose(model.scores_, scores, atol=1e-5)
    assert model.strength_ == (10, 1, 0.1)[np.mean(scores, axis=0).argmax()]
    assert_allclose(model.coef_, fit(model.strength_, slice(None)).coef_, atol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_frequency_weights_equal_repeated_rows_on_the_same_folds(l1_ratio):
    X, y = labelled(90, 4)
    folds, rows = np.arange(90) % 3, np.repeat(np.arange(90), np.arange(90) % 4)
    weighted = me.LogisticRegressionCV(l1_ratio=l1_ratio, cv=PredefinedSplit(folds)).fit(
        X, y, np.arange(90) % 4
    )
    repeated = me.LogisticRegressionCV(l1_ratio=l1_ratio, cv=PredefinedSplit(folds[rows])).fit(
        X[rows], y[rows]
    )
    assert_allclose(weighted.scores_, repeated.scores_, atol=1e-5)
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_default_strengths_bracket_the_best_in_any_units(l1_ratio):
    X, y = labelled(400, 40, signal=1.5)
    model, rescaled = (
        me.LogisticRegressionCV(l1_ratio=l1_ratio).fit(X * unit, y) for unit in (1, 1e4)
    )
    assert model.strengths_[-1] < model.strength_ < model.strengths_[0]
    assert_allclose(rescaled.predict_proba(X * 1e4), model.predict_proba(X), atol=1e-7)


def test_frames_and_groups():
    frame = people()
    X, y = frame[["age", "town"]], frame.y
    model = me.LogisticRegressionCV(3, cv=GroupKFold(4), scoring="roc_auc").fit(
        X, y, groups=frame.kids
    )
    assert model.scores_.shape == (4, 3)
    assert "penalty is in force" in str(model.summary())
    with pytest.raises(ValueError, match="GroupKFold"):
        me.LogisticRegressionCV().fit(X, y, groups=frame.kids)
    with pytest.raises(ValueError, match="no rows of class"):
        me.LogisticRegressionCV(cv=GroupKFold(2)).fit(X, y, groups=y)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_default_strengths_ignore_shifts_and_reach_the_narrowest_column(l1_ratio):
    X, y = labelled(400, 1, signal=3)
    plain, shifted = (
        me.LogisticRegressionCV(l1_ratio=l1_ratio).fit(X + s, y) for s in (1.5, 1.7e9)
    )
    assert_allclose(shifted.strengths_, plain.strengths_, rtol=1e-4)
    noise = np.random.default_rng(1).uniform(1e9, 4e9, (400, 1))
    mixed = me.LogisticRegressionCV(l1_ratio=l1_ratio).fit(np.hstack([X, noise]), y)
    assert mixed.coef_[0, 0] == pytest.approx(plain.coef_[0, 0], rel=0.2)


def test_splits_mean_the_users_own_rows():
    frame = people()[["age", "kids", "y"]].astype(float)
    frame.loc[:9, "age"] = np.nan
    train, test = np.repeat(np.arange(250), 2), np.arange(400) >= 250
    model = me.LogisticRegressionCV([3], cv=[(train, test)], missing="drop").fit(
        frame[["age", "kids"]], frame.y
    )
    rows = frame.iloc[train].dropna()
    alone = me.LogisticRegression(3).fit(rows[["age", "kids"]], rows.y)
    assert model.scores_[0, 0] == pytest.approx(
        get_scorer("neg_log_loss")(alone, frame[test], frame.y[test]), abs=1e-5
    )


def test_a_metric_is_refused_as_a_scorer():
    model = me.LogisticRegressionCV(scoring=log_loss)
    with pytest.raises(ValueError, match="make_scorer"):
        model.fit([[0], [1]] * 10, [0, 0, 1, 1] * 5)
