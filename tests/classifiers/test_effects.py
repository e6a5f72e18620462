"""Marginal effects against brute force on `predict_proba`."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import maxent as me
from maxent.classifiers import effects as effects_module
from maxent.classifiers.effects import marginal_effects
from maxent.core.covariance import Covariance
from tests.problems import people


def table(n=300):
    rng = np.random.default_rng(2)
    return people(n).assign(
        x=rng.normal(size=n),
        z=rng.uniform(1, 3, n),
        w=rng.integers(0, 4, n),
        shift=rng.normal(size=n),
        kind=rng.choice(["p", "q", "r", "s"], n),
    )


def brute_force(model, frame, weights):
    """Every effect that a formula of this file can have, with a value for each class."""

    def mean(**changes):
        return np.average(model.predict_proba(frame.assign(**changes)), 0, weights)

    found = {f"town[T.{t}]": mean(town=t) - mean(town="east") for t in ("north", "west")}
    found["smokes"] = mean(smokes=True) - mean(smokes=False)
    for name in "x", "z":
        found[name] = (
            mean(**{name: frame[name] + 1e-4}) - mean(**{name: frame[name] - 1e-4})
        ) / 2e-4
    return pd.DataFrame(found)


def by_class(model, frame, weights, names):
    effects = brute_force(model, frame, weights)[names]
    return effects.iloc[1].to_numpy() if len(effects) == 2 else effects.to_numpy().ravel()


@pytest.mark.parametrize(
    ("fit", "outcome"), [(me.logit, "y"), (me.probit, "y"), (me.logit, "kind")]
)
@pytest.mark.parametrize(
    "terms",
    [
        "x + z + town + smokes",
        "0 + x * town + z:smokes",
        "poly(x, 2) * C(town, contr.sum) + log(z) + I(z * x):smokes",
        "I(x - x.mean()):z + x + I((town == 'west') * z) + I(smokes * x)",
    ],
)
def test_effects_and_their_errors_match_brute_force(fit, outcome, terms):
    frame = table()
    options = {"offset": "shift"} if outcome == "y" else {}
    model = fit(f"{outcome} ~ {terms}", frame, weights="w", **options)
    summary = model.summary(weights="frequency")
    effects = summary.marginal_effects
    names = list(effects.index.unique("variable"))
    assert set(names) == {"x", "z", "smokes", "town[T.north]", "town[T.west]"}
    assert_allclose(effects.effect, by_class(model, frame, frame.w, names), rtol=1e-6, atol=1e-8)

    # Along one random direction, the delta method's error is the size of the derivative.
    direction = np.random.default_rng(0).normal(size=len(summary.table)) * summary.table["se"]
    rows = direction.to_numpy().reshape(len(model.classes_) - 1, -1)
    training, coef = model._training, summary.table["coef"].to_numpy()
    along = Covariance(rows.reshape(-1, 1), 1.0, *np.zeros((3, rows.size, 0)))
    errors = marginal_effects(training, coef, along).errors
    up, down = (marginal_effects(training, coef + h * rows.ravel(), None) for h in (1e-5, -1e-5))
    assert_allclose(errors, np.abs(up.effects - down.effects) / 2e-5, rtol=1e-5, atol=1e-9)


def test_another_reference_class_leaves_the_effects_as_they_were():
    frame = table()
    first, other = (me.logit("kind ~ x + z * town", frame, reference=r) for r in "pr")
    assert_allclose(first.summary().marginal_effects, other.summary().marginal_effects, atol=1e-6)


@pytest.mark.parametrize(
    ("term", "variable", "values"),
    [
        ("I(age >= 65)", "age", [20, 70]),
        ("I(x > 0)", "x", [-1.0, 1.0]),
        ("np.where(x > 0, 5, 2)", "x", [-1.0, 1.0]),
        ("np.sign(x)", "x", [-1.0, 1.0]),
        ("I(age // 30)", "age", [20, 40, 70]),
        ("C(age // 30, contr.treatment(1))", "age", [40, 20, 70]),
        ("pd.cut(age, [0, 30, 50, 99])", "age", [20, 40, 70]),
        ("I(kids & 1)", "kids", [0, 1]),
        ("kids.map({0: 0, 1: 1, 2: 1, 3: 4})", "kids", [0, 1, 3]),
        ("I(town.isin(['west']))", "town", ["east", "west"]),
    ],
)
def test_a_step_gets_the_differences_between_its_levels(term, variable, values):
    frame = table()
    model = me.logit(f"y ~ {term} * z", frame)
    means = np.array(
        [model.predict_proba(frame.assign(**{variable: v}))[:, 1].mean() for v in values]
    )
    effects = model.summary().marginal_effects.drop("z")
    assert_allclose(effects.effect, means[1:] - means[0])
    assert (effects.se > 0).all()


@pytest.mark.parametrize(
    ("terms", "variable", "note"),
    [
        ("age + I(age >= 65)", "age", "jumps"),
        ("I(age > 30) + I(age > 60)", "age", "jumps"),
        ("I(age * (age >= 65))", "age", "jumps"),
        ("I(age % 10)", "age", "jumps"),
        ("I(x + 0.001 * (x > 0.3))", "x", "jumps"),
        ("I(income * (x > 0))", "x", "jumps"),
        ("I(x * (x > income / 1e4 - 2))", "x", "jumps"),
        ("I(kids + (kids == 2))", "kids", "jumps"),
        ("np.round(x, 2)", "x", "jumps"),
        ("bs(x, df=3, degree=0)", "x", "jumps"),
        ("sqrt(kids)", "kids", "infinitely steep"),
        ("x.rank()", "x", "depends on the other rows"),
    ],
)
def test_where_there_is_no_slope_there_is_a_note(terms, variable, note):
    effects = me.logit(f"y ~ {terms} + z", table()).summary().marginal_effects
    assert effects.drop(columns="note").loc[variable].isna().all()
    assert note in effects.note[variable]
    assert np.isfinite(effects.se["z"])
    assert not effects.note["z"]


@pytest.mark.parametrize(
    "term", ["I(x * (x > 0))", "np.abs(x - 1)", "x.clip(-1, 1)", "log(x + 2 * z + 2)", "exp(3 * x)"]
)
def test_a_kink_is_not_a_jump(term):
    frame = table()
    model = me.logit(f"y ~ {term}", frame)
    up, down = (model.predict_proba(frame.assign(x=frame.x + h))[:, 1] for h in (1e-6, -1e-6))
    expected = np.mean(up - down) / 2e-6
    assert model.summary().marginal_effects.effect["x"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("fit", [me.logit, me.probit])
@pytest.mark.parametrize("terms", ["x + C(shop)", "0 + C(shop) + I(x**2)"])
def test_many_levels_share_their_passes(fit, terms, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": np.arange(8000) % 100, "x": rng.normal(size=8000)})
    frame["y"] = rng.logistic(size=8000) < frame.x + 2 * np.sin(frame.shop) * (frame.shop < 20)
    model = fit(f"y ~ {terms}", frame)
    passes = Mock(wraps=effects_module.mean_probabilities)
    monkeypatch.setattr(effects_module, "mean_probabilities", passes)
    shared = model.summary().marginal_effects
    assert passes.call_count < 50
    monkeypatch.setattr(effects_module, "_NODES", 1000)
    assert_allclose(shared, model.summary().marginal_effects, rtol=1e-8, atol=1e-10)
    assert shared.se.notna().all()


@pytest.mark.parametrize("start", [1.0, 1e-3])
def test_a_slope_is_exact_where_it_changes_far_faster_than_the_variable(start):
    frame = table().assign(income=lambda d: d.income * (d.kids > 0))
    model = me.logit("y ~ log(income + start)", frame)
    slopes = model.predict_proba(frame).prod(axis=1) * model.coef_[0, 0] / (frame.income + start)
    effect = model.summary().marginal_effects.effect["income"]
    assert effect == pytest.approx(slopes.mean(), rel=1e-4)


@pytest.mark.parametrize("right", ["x + z", "x + log(z)"])
def test_a_variable_that_is_also_the_offset_gets_no_partial_effect(right):
    frame = table()
    for model in (
        me.logit(f"y ~ {right}", frame, offset="z"),
        me.LogisticRegression(formula=right).fit(frame, "y", offset="z"),
    ):
        effects = model.summary().marginal_effects
        assert np.isnan(effects.effect["z"])
        assert effects.note["z"] == "it is also the offset"
        assert np.isfinite(effects.effect["x"])


@pytest.mark.parametrize("rare", ["a", "z"])
def test_effects_of_a_separated_level_are_at_their_limit(rare):
    rates = {"b": 0.25, "c": 0.5, rare: 0.0}
    rows = pd.DataFrame({"g": ["b"] * 40 + ["c"] * 40 + [rare] * 3})
    rows["y"] = rows.groupby("g").cumcount() < 40 * rows.g.map(rates)
    with pytest.warns(me.SeparationWarning):
        effects = me.logit("y ~ g", rows).summary().marginal_effects
    reference, *others = sorted(rates)
    assert_allclose(effects.effect, [rates[own] - rates[reference] for own in others], 1e-6)


def test_a_slope_that_separates_has_no_limit():
    rows = pd.DataFrame({"t": [0.0] * 8 + [1, 2, 3], "y": [0, 1] * 4 + [1] * 3})
    with pytest.warns(me.SeparationWarning):
        assert np.isnan(me.logit("y ~ t", rows).summary().marginal_effects.effect["t"])
