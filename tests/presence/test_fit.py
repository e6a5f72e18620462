import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from threadpoolctl import threadpool_limits

import maxent as me
from maxent.linalg import Piecewise
from tests.memory import peak_memory
from tests.presence import explicit
from tests.presence.explicit import habitat


@pytest.mark.parametrize(
    ("letters", "presences", "regularization"),
    [("l", 8, 1), ("lq", 12, 1), ("lqp", 25, 0.5), ("h", 40, 1), ("t", 60, 1), ("lqpht", 120, 2)],
)
def test_it_is_the_distribution_within_the_penalties(letters, presences, regularization):
    X, y = habitat(presences=presences)
    F, is_background, means, within = explicit.problem(X, y, letters, regularization)
    assert not is_background[:5].any()
    F = F[is_background]
    written_out = me.solve(me.Finite(range(len(F))), me.Moment(F, means, within=within))
    model = me.PresenceMaxEnt(letters, regularization).fit(X, y)
    table = model.report_.table
    assert_allclose(np.sort(table.upper - table.target), np.sort(within))
    assert_allclose(model.predict(X, "raw")[is_background], written_out.probabilities, rtol=1e-5)
    assert model.entropy_ == pytest.approx(written_out.entropy())


def test_cvxpy_finds_the_same_distribution():
    X, y = habitat(150)
    F, is_background, means, within = explicit.problem(X, y, "lqph")
    p = cp.Variable(is_background.sum())
    misses = ((F[is_background] - means) / within).T @ p
    primal = cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [cp.sum(p) == 1, cp.abs(misses) <= 1])
    primal.solve(cp.CLARABEL)
    model = me.PresenceMaxEnt("lqph").fit(X, y)
    assert model.entropy_ == pytest.approx(primal.value, abs=1e-6)
    assert_allclose(model.predict(X, "raw")[is_background], p.value, atol=1e-5)


@pytest.mark.parametrize("outlier", [None, -9000.0])
def test_a_large_fit_is_optimal_and_writes_out_few_hinges(outlier, monkeypatch):
    X, y = habitat(6000, 150)
    X["east"] = 5e6 + 1e4 * np.random.default_rng(1).random(len(X))
    if outlier:
        X.loc[200, "rain"] = outlier
    widths = []
    stored = Piecewise.stored

    def counted(matrix):
        widths.append(matrix.shape[1] * (matrix.shape[0] > y.sum()))
        return stored(matrix)

    monkeypatch.setattr(Piecewise, "stored", counted)
    model = me.PresenceMaxEnt("lqpht").fit(X, y)
    F, is_background, means, within = explicit.problem(X, y, "lqpht")
    assert 0 < max(widths) < F.shape[1] / 4
    raw = model.predict(X, "raw")
    assert (np.abs(raw[is_background] @ (F[is_background] - means)) < 1.00001 * within).all()
    # With no gap between the dual and the entropy, the feasible distribution is the optimal one.
    table = model.report_.table
    dual = (table.upper - table.target) @ table.beta.abs() - np.log(raw[y == 1]).mean()
    assert dual == pytest.approx(model.entropy_, abs=1e-6)


@pytest.mark.parametrize(
    ("presences", "letters"), [(9, "l"), (10, "lq"), (14, "lq"), (15, "lqh"), (80, "lqph")]
)
def test_the_classes_follow_the_number_of_presences(presences, letters):
    assert me.PresenceMaxEnt().fit(*habitat(100, presences)).features_ == letters


def test_the_outputs_follow_from_raw_and_the_entropy():
    X, y = habitat()
    model = me.PresenceMaxEnt().fit(X, y)
    u = model.predict(X, "raw") * np.exp(model.entropy_)
    assert_allclose(model.predict(X), 1 - np.exp(-u), atol=1e-14)
    assert_allclose(model.predict(X, "logistic"), u / (1 + u))
    assert_allclose(model.decision_function(X), np.log(u), atol=1e-12)


@pytest.mark.parametrize("clamp", [True, False])
def test_clamping_holds_variables_and_then_features(clamp):
    X, y = habitat()
    model = me.PresenceMaxEnt("lqp", 0.01, clamp).fit(X, y)
    new = pd.DataFrame({"heat": [90, -50, 41, 0.5], "soil": "sand", "rain": [1e4, 1e4, 0, 300]})
    held = new.copy()
    for name in ["heat", "rain"] * clamp:
        held[name] = new[name].clip(X[name].min(), X[name].max())
    training = explicit.features(X, X, "lqp")
    F = explicit.features(X, held, "lqp")
    if clamp:
        F = F.clip(training.min(axis=0), training.max(axis=0))
    names = ["heat", "heat^2", "rain", "rain^2", "heat:rain", "soil[clay]", "soil[loam]"]
    beta = model.coef_.reindex([*names, "soil[sand]"], fill_value=0)
    assert beta["heat:rain"]
    log_total = special.logsumexp(training[5:] @ beta)
    assert_allclose(model.predict(new, "link") - model.entropy_, F @ beta - log_total)


def test_a_constant_changes_nothing():
    X, y = habitat()
    plain = me.PresenceMaxEnt("lqpht", clamp=False).fit(X, y)
    model = me.PresenceMaxEnt("lqpht", clamp=False).fit(X.assign(depth=3.0, zone="a"), y)
    assert_allclose(model.predict(X.assign(depth=9, zone="a")), plain.predict(X), atol=1e-7)


def test_a_constant_square_is_left_out():
    side = np.resize([1, 1, 1, -1], 40)[:, None]
    model = me.PresenceMaxEnt("lq").fit(side, (np.arange(40) < 30) & (side[:, 0] > 0))
    assert list(model.coef_.index) == ["x0"]


def test_a_model_with_no_features_left_is_uniform():
    X, y = habitat()
    model = me.PresenceMaxEnt(regularization=1e6).fit(X[["heat", "rain"]], y)
    assert model.coef_.empty
    assert_allclose(model.predict(X), 1 - np.exp(-1))


def test_prediction_takes_no_memory_for_each_feature():
    X, y = habitat()
    X = X[["heat", "rain"]].to_numpy()
    model = me.PresenceMaxEnt("lqpht").fit(X, y)
    cells = np.tile(X, (6000, 1))
    found = []
    with threadpool_limits(1):
        assert peak_memory(lambda: found.append(model.predict(cells))) < 2 * cells.nbytes
    assert_allclose(found[0], np.tile(model.predict(X), 6000))
