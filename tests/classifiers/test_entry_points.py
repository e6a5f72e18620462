"""Every argument of every classifier means the same in any order and in any container.

The entry points are found by inspection. Each needs a case here, and each of its arguments must be
varied in that case or be listed in `UNLABELLED`.
"""

import inspect
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import maxent as me
from maxent.testing.case import read_case
from tests.classifiers.spellings import (
    BY_LABEL,
    BY_ROW,
    BY_ROW_AND_CLASS,
    FRAME,
    FUNCTION,
    LABELS,
    NUMBERS_BY_LABEL,
    Kind,
    read,
)
from tests.entry_points import entry_points

UNLABELLED = {
    "label",
    "output",
    *("solver", "tol", "max_iter", "n_jobs", "missing", "unseen", "firth", "fit_intercept"),
    *("standardize", "rule", "l1_ratio", "strengths", "cv", "scoring", "reference", "formula"),
    *("cov", "level", "interval", "penalize_intercept", "path", "ax", "model", "fitted", "terms"),
    *("variable", "bins"),
    *("separable", "min_classes", "max_classes", "max_columns", "max_rows", "max_scale"),
}
UNLABELLED_IN = {
    # It says what the fit's weights mean.
    "summary": {"weights"},
    # Its functions get plain arrays.
    "GenerativeMaxEnt": {"features"},
    "estimate": {"function"},
    # Its features are letters.
    "PresenceMaxEnt": {"features", "regularization", "clamp"},
    "importance": {"repeats", "rng"},
    "response": {"variable"},
    "test": {"what"},
    # It is true or false.
    "conditional_logit": {"counts"},
    "compare": {"small", "large", "weights"},
}
# Only a fit makes these.
RESULTS = {"LogisticPath", "Summary", "ChiSquared"}
# These are inherited, and only raise.
UNAVAILABLE = {
    "ConditionalLogit.fit",
    "LogisticRegressionCV.fit_moments",
}

COUNT = 48
MODES = ["bus", "car", "rail"]
rng = np.random.default_rng(0)
INDEX = pd.Index([f"row {j}" for j in rng.permutation(COUNT)])


def column(values):
    return pd.Series(values, INDEX)


def table(values, names):
    return pd.DataFrame(values, INDEX, names)


X = pd.DataFrame(
    {
        "age": rng.integers(18, 80, COUNT),
        "price": rng.random(COUNT),
        "town": rng.choice(["east", "north", "west"], COUNT),
    },
    INDEX,
)
NUMERIC = X[["age", "price"]]
MODE = column(rng.choice(MODES, COUNT))
DRIVES = MODE.where(MODE == "car", "bus")
WEIGHTS = column(rng.integers(1, 4, COUNT))
OFFSET = column(rng.normal(size=COUNT))
OFFSETS = table(rng.normal(size=(COUNT, 3)), MODES)
COUNTS = table(rng.integers(4, size=(COUNT, 3)), MODES)
TRIP = column([f"trip {j // 3}" for j in range(COUNT)])
PERSON = column(np.arange(COUNT) // 6)
CHOSEN = column(np.arange(COUNT) % 3 == 0)
L2 = {"age": 90.0, "price": 0.1, "town[T.north]": 1.0, "town[T.west]": 3.0}
L1 = {"age": 20.0, "price": 0.1, "town": 0.3}
PRIOR_MEAN = {"age": 0.1, "price": -2.0, "town[T.west]": 1.0}
BOUNDS = {"age": (0.02, None), "price": (None, -1), "town": (-0.1, 0.1)}
PENALTIES = {"l2": (NUMBERS_BY_LABEL, L2), "l1": (NUMBERS_BY_LABEL, L1)}
RESTRAINTS = {"prior_mean": (NUMBERS_BY_LABEL, PRIOR_MEAN), "bounds": (BY_LABEL, BOUNDS)}
CLASS_WEIGHT = {"bus": 1.5, "car": 2.0, "rail": 5.0}
FEATURES = ["drives", "old", "east"]
RIGHT_SIDE = "age + price + town"


def features(X, label):
    columns = [np.full(len(X), label == "car"), read(X, "age") / 50 * (label == "bus")]
    columns.append((read(X, "town") == "east") & (label == "rail"))
    return pd.DataFrame(dict(zip(FEATURES, columns, strict=True)), getattr(X, "index", None))


def allowed(X, label):
    is_open = (read(X, "price") > 0.5) | (label != "walk")
    return pd.Series(is_open, getattr(X, "index", None))


def in_other_form(change):
    return lambda function: lambda X, label: change(function(X, label))


RULE = Kind(
    {name: in_other_form(BY_ROW.same[name]) for name in BY_ROW.same}
    | {"rows reversed": in_other_form(lambda mask: mask.iloc[::-1])},
    {"other rows": (in_other_form(lambda mask: mask.rename(index=str.upper)), "has the rows")},
)


class ByValue:
    """Two folds that do not depend on the order of the rows."""

    def split(self, X, y, groups=None):
        is_odd = (read(X, "age") if groups is None else groups) % 2 == 1
        return [(is_odd, ~is_odd), (~is_odd, is_odd)]


@dataclass
class Case:
    call: Callable
    given: dict = field(default_factory=dict)
    """The kind and the plainest value of each labelled argument."""
    by_row: bool = False
    """Whether the result has a value for each row."""

    def run(self, rows=slice(None), **changed):
        values = {k: v.iloc[rows] if kind.has_rows else v for k, (kind, v) in self.given.items()}
        return np.asarray(self.call(**values | changed))


def framed(frame):
    return FRAME, frame


def by_row(values):
    return BY_ROW if values.ndim == 1 else BY_ROW_AND_CLASS, values


def predictions(names, model, given):
    """Cases for methods of a fitted model, which is made when it is first needed."""

    def call(name, **arguments):
        return getattr(model(), name)(**arguments)

    return {name: Case(partial(call, name), given, by_row=True) for name in names}


def scored(model, given, y):
    given = given | {"y": by_row(y), "sample_weight": by_row(WEIGHTS)}
    return Case(lambda **arguments: model().score(**arguments), given)


def summarised(model, has_errors=True):
    # The fit's rows stay where they were, and a summary without errors has no use for groups.
    kind = Kind(BY_ROW.same, BY_ROW.refused if has_errors else {})
    return Case(
        lambda **design: model().summary(**design).table[["coef", "se"]],
        {"groups": (kind, PERSON), "strata": (kind, PERSON // 4)},
    )


PREDICTIONS = ["predict", "predict_proba", "predict_log_proba"]


def unrestrained(settings):
    """Without those that need two classes."""
    return {name: value for name, value in settings.items() if name not in RESTRAINTS}


def linear_cases(make, y, offset):
    classes = sorted(set(y))
    model = cache(lambda: make().fit(X, y, offset=offset))
    new = {"X": framed(X), "offset": by_row(offset)}
    fit = new | {"y": by_row(y), "sample_weight": by_row(WEIGHTS)}
    settings = {"class_weight": (NUMBERS_BY_LABEL, {c: CLASS_WEIGHT[c] for c in classes})}
    settings |= RESTRAINTS
    if "l2" in make().get_params():
        settings |= PENALTIES
    else:
        fit["groups"] = by_row(PERSON)

    def construct(**own):
        restrained = make(**own | {"class_weight": None}).fit(X, DRIVES)
        return np.append(make(**unrestrained(own)).fit(X, y).predict_proba(X), restrained.coef_)

    def fit_counts(counts, **arguments):
        # Only a frame says which column is which.
        if not hasattr(counts, "columns"):
            arguments["classes"] = classes
        return make().fit_counts(counts=counts, **arguments).predict_proba(X, offset)

    counts = new | {"counts": by_row(COUNTS[classes]), "classes": (LABELS, classes)}
    return {
        "": Case(construct, settings),
        "fit": Case(lambda **own: make().fit(**own).predict_proba(X, offset), fit),
        "fit_counts": Case(fit_counts, counts),
        "score": scored(model, new, y),
        "summary": summarised(cache(lambda: make().fit(X, y)), "l2" in settings),
        "reference_form": Case(
            lambda X: make().fit(X, y).reference_form().sort_index(axis=1),
            {"X": (Kind(FRAME.same, {}), X)},
        ),
    } | predictions([*PREDICTIONS, "decision_function"], model, new)


def own_cases():
    def construct(features, **settings):
        return me.ConditionalMaxEnt(features, **settings).fit(X, MODE).predict_proba(X)

    def fit_moments(**arguments):
        return me.ConditionalMaxEnt(features).fit_moments(**arguments).predict_proba(X)

    settings = {
        "features": (FUNCTION, features),
        "l2": (NUMBERS_BY_LABEL, dict(zip(FEATURES, [0.1, 2.0, 9.0], strict=True))),
        "l1": (NUMBERS_BY_LABEL, {"drives": 0.1, "old": 0.3}),
        "prior_mean": (NUMBERS_BY_LABEL, {"old": 1.0, "east": -1.0}),
        "bounds": (BY_LABEL, {"drives": (1, None), "east": (-2, 0)}),
        "feature_names": (LABELS, FEATURES),
        "classes": (LABELS, [*MODES, "walk"]),
        "allowed": (RULE, allowed),
    }
    moments = {
        "X": framed(X),
        "targets": (NUMBERS_BY_LABEL, dict(zip(FEATURES, [0.4, 0.3, 0.05], strict=True))),
        "classes": (LABELS, MODES),
    }
    make = partial(me.ConditionalMaxEnt, features)
    linear = linear_cases(me.LogisticRegression, MODE, OFFSETS)
    model = cache(lambda: make().fit(X, MODE, offset=OFFSETS))
    new = {"X": framed(X), "offset": by_row(OFFSETS)}

    def fit_counts(counts, classes, **arguments):
        # Only a frame says which column is which.
        classes = classes if hasattr(counts, "columns") else MODES
        return make().fit_counts(counts=counts, classes=classes, **arguments).beta_

    cases = predictions(PREDICTIONS, model, new)
    cases["fit"] = Case(lambda **own: make().fit(**own).beta_, linear["fit"].given)
    cases["fit_counts"] = Case(fit_counts, linear["fit_counts"].given)
    cases["score"] = scored(model, new, MODE)
    cases["summary"] = summarised(cache(lambda: me.ConditionalMaxEnt(features).fit(X, MODE)))
    return cases | {"": Case(construct, settings), "fit_moments": Case(fit_moments, moments)}


def plain_cases(make, X, methods):
    model = cache(lambda: make().fit(X, MODE))
    new = {"X": framed(X)}
    fit = new | {"y": by_row(MODE), "sample_weight": by_row(WEIGHTS)}
    return {
        "fit": Case(lambda **own: make().fit(**own).predict_proba(X), fit),
        "score": scored(model, new, MODE),
    } | predictions(methods, model, new)


def generative_cases():
    make = partial(me.GenerativeMaxEnt, me.Interval(0, np.inf))
    settings = {
        "support": (BY_LABEL, {mode: me.Interval(-j, np.inf) for j, mode in enumerate(MODES)}),
        "class_prior": (NUMBERS_BY_LABEL, CLASS_WEIGHT),
    }
    return plain_cases(make, NUMERIC, [*PREDICTIONS, "predict_joint_log_proba"]) | {
        "": Case(
            lambda **own: me.GenerativeMaxEnt(**own).fit(NUMERIC, MODE).predict_proba(NUMERIC),
            settings,
        ),
        "to_logistic": Case(
            lambda X: make().fit(NUMERIC, MODE).to_logistic().predict_proba(X),
            {"X": framed(NUMERIC)},
            by_row=True,
        ),
    }


def choose(data, **arguments):
    return me.conditional_logit(f"y ~ {RIGHT_SIDE}", data, **arguments)


def choice_cases():
    model = cache(lambda: choose(X.assign(y=CHOSEN), group=TRIP))
    new = {"X": framed(X), "group": by_row(TRIP), "offset": by_row(OFFSET)}
    cases = {"score": scored(model, new, CHOSEN), "summary": summarised(model)}
    return cases | predictions(PREDICTIONS, model, new)


def formula_case(fit, y, offset):
    given = {
        "data": framed(X.assign(y=y)),
        "weights": by_row(WEIGHTS),
        "offset": by_row(offset),
        **PENALTIES,
        **RESTRAINTS,
        "class_weight": (NUMBERS_BY_LABEL, {c: CLASS_WEIGHT[c] for c in sorted(set(y))}),
    }

    def call(**own):
        binary = own | {"offset": None, "class_weight": None}
        restrained = fit(f"I(y == 'car') ~ {RIGHT_SIDE}", **binary)
        model = fit(f"y ~ {RIGHT_SIDE}", **unrestrained(own))
        return np.append(model.predict_proba(X, offset), restrained.coef_)

    return Case(call, given)


def stored(data):
    with tempfile.TemporaryDirectory() as folder:
        me.save(me.logit(f"y ~ {RIGHT_SIDE}", data), Path(folder, "model.json"))
        return me.load(Path(folder, "model.json"))


@cache
def loaded():
    return stored(X.assign(y=MODE))


def judged_case(judge):
    model = cache(lambda: me.LogisticRegression(L2, L1).fit(X, MODE, WEIGHTS, OFFSETS))
    own = cache(lambda: me.ConditionalMaxEnt(features).fit(X, MODE))

    restraints = {"prior_mean": PRIOR_MEAN, "bounds": BOUNDS}
    restrained = cache(lambda: me.LogisticRegression(L2, **restraints).fit(X, DRIVES))

    def call(features, prior_mean, bounds, **arguments):
        # Each judge raises if it misreads an argument, and the table would show it.
        found = [judge(model(), **arguments), judge(own(), X, MODE, features=features)]
        found.append(judge(restrained(), X, DRIVES, l2=L2, prior_mean=prior_mean, bounds=bounds))
        return np.concatenate([np.ravel(0 if part is None else part) for part in found])

    given = {
        "X": framed(X),
        "y": by_row(MODE),
        "sample_weight": by_row(WEIGHTS),
        "offset": by_row(OFFSETS),
        **PENALTIES,
        **RESTRAINTS,
        "features": (FUNCTION, features),
    }
    return Case(call, given)


validated = partial(me.LogisticRegressionCV, [1.0], cv=ByValue())


def traced(**arguments):
    path = me.logistic_path(strengths=[3, 1], l1_ratio=0.5, **arguments)
    return path.coefs[:, :, np.argsort(path.terms)]


def path_case():
    model = cache(lambda: validated().fit(X, DRIVES, WEIGHTS, OFFSET))

    def call(**arguments):
        ax = me.plots.penalty_path(model(), ax=Figure().subplots(), **arguments)
        return [line.get_ydata()[0] for line in ax.lines]

    beside = {"y": DRIVES, "sample_weight": WEIGHTS, "offset": OFFSET}
    return Case(call, {"X": framed(X)} | {k: by_row(v) for k, v in beside.items()})


def drawn_effect(at):
    model = me.LogisticRegression().fit(X, DRIVES)
    return me.plots.effect(model, "age", at, ax=Figure().subplots()).lines[0].get_ydata()


def calibration_case():
    model = cache(lambda: me.LogisticRegression().fit(X, DRIVES, offset=OFFSET))

    def call(**arguments):
        return (
            me.plots.calibration(model(), ax=Figure().subplots(), **arguments).lines[1].get_data()
        )

    beside = {"y": DRIVES, "sample_weight": WEIGHTS, "offset": OFFSET}
    return Case(call, {"X": framed(X)} | {k: by_row(v) for k, v in beside.items()})


def predicted_case():
    linear = cache(lambda: me.LogisticRegression().fit(X, DRIVES, offset=OFFSET).summary())
    choice = cache(lambda: choose(X.assign(y=CHOSEN), group=TRIP).summary())

    def call(new, offset, group):
        return np.c_[linear().predict(new, offset=offset), choice().predict(new, group=group)]

    given = {"new": framed(X), "offset": by_row(OFFSET), "group": by_row(TRIP)}
    return Case(call, given, by_row=True)


def maximum_entropy_cases():
    model = cache(lambda: me.LogisticRegression().fit(X, MODE))
    report = model().report_
    targets = NUMBERS_BY_LABEL, dict(zip(report.names, report.target, strict=True))
    moments = {"X": framed(X), "targets": targets, "classes": (LABELS, MODES)}
    return {
        "features": Case(
            lambda X: model().features(X, "car") @ model().beta_, {"X": framed(X)}, by_row=True
        ),
        "fit_moments": Case(
            lambda **own: me.LogisticRegression().fit_moments(**own).predict_proba(X), moments
        ),
    }


METHODS = {
    "LogisticRegression": linear_cases(me.LogisticRegression, MODE, OFFSETS)
    | maximum_entropy_cases(),
    "ProbitRegression": linear_cases(me.ProbitRegression, DRIVES, OFFSET),
    "LogisticRegressionCV": linear_cases(validated, DRIVES, OFFSET)
    | {"features": maximum_entropy_cases()["features"]},
    "ConditionalMaxEnt": own_cases(),
    "GenerativeMaxEnt": generative_cases(),
    "ConditionalLogit": choice_cases(),
}


def species_cases():
    is_seen = column(X.price + X.age / 100 + (X.town == "east") > 1.4).astype(int)
    model = cache(lambda: me.PresenceMaxEnt("lq").fit(X, is_seen))
    marked = {"X": framed(X), "y": by_row(is_seen)}
    cases = predictions(["predict", "decision_function"], model, {"X": framed(X)})
    cases["fit"] = Case(lambda **given: me.PresenceMaxEnt("lq").fit(**given).predict(X), marked)
    cases["score"] = Case(lambda **given: model().score(**given), marked)
    cases["importance"] = Case(lambda **given: model().importance(**given, repeats=1), marked)
    cases["response"] = Case(None)
    named = {f"PresenceMaxEnt.{name}": case for name, case in cases.items()}
    return named | {"PresenceMaxEnt": Case(None), "plots.response": Case(None)}


CASES = {
    f"{owner}.{name}".rstrip("."): case
    for owner, cases in METHODS.items()
    for name, case in cases.items()
} | {
    "logit": formula_case(me.logit, MODE, OFFSETS),
    "probit": formula_case(me.probit, DRIVES, OFFSET),
    "conditional_logit": Case(
        lambda **own: choose(**own).coef_,
        {
            "data": framed(X.assign(y=CHOSEN)),
            "group": by_row(TRIP),
            "weights": by_row(PERSON + 1),
            "offset": by_row(OFFSET),
            **PENALTIES,
            **RESTRAINTS,
        },
    ),
    "logistic_path": Case(
        traced,
        {
            "X": framed(X),
            "y": by_row(DRIVES),
            "sample_weight": by_row(WEIGHTS),
            "offset": by_row(OFFSET),
            "class_weight": (NUMBERS_BY_LABEL, {"bus": 1.5, "car": 2.0}),
            **RESTRAINTS,
        },
    ),
    "save": Case(lambda data: stored(data).predict_proba(X), {"data": framed(X.assign(y=MODE))}),
    "load": Case(lambda X: loaded().predict_proba(X), {"X": framed(X)}, by_row=True),
    "testing.equation_4": judged_case(me.testing.equation_4),
    "testing.assert_equation_4": judged_case(me.testing.assert_equation_4),
    "testing.assert_maximum_likelihood": judged_case(me.testing.assert_maximum_likelihood),
    **species_cases(),
    "plots.penalty_path": path_case(),
    "plots.penalty_scores": Case(None),
    "plots.coefficients": Case(None),
    "plots.effect": Case(drawn_effect, {"at": (BY_LABEL, {"price": 0.2, "town": "west"})}),
    "plots.calibration": calibration_case(),
    "compare": Case(None),
    "Summary.predict": predicted_case(),
    "Summary.estimate": Case(None),
    "Summary.test": Case(None),
    "Summary.anova": Case(None),
}
VARIED = [(name, argument) for name, case in CASES.items() for argument in case.given]


def passed_on(name):
    """The arguments that an entry point's ** takes."""
    if name.startswith("testing."):
        return inspect.signature(read_case).parameters
    if name == "logistic_path":
        return me.LogisticRegression().get_params().keys() - PENALTIES
    if name == "plots.calibration":
        return ["offset"]
    if name == "conditional_logit":
        return choose(X.assign(y=CHOSEN), group=TRIP).get_params()
    return me.LogisticRegression().get_params()


def test_every_argument_of_every_entry_point_is_classed():
    unclassed = []
    for name, arguments in entry_points(classifiers=True).items():
        if name in UNAVAILABLE | RESULTS:
            continue
        assert name in CASES, f"{name} needs a case"
        wanted = set(arguments) - {"params", "options"}
        if wanted != set(arguments):
            wanted |= set(passed_on(name))
        wanted -= UNLABELLED | UNLABELLED_IN.get(name.split(".")[-1], set())
        unclassed += [(name, argument) for argument in wanted - set(CASES[name].given)]
    assert not unclassed


def assert_same(found, expected, why):
    if expected.dtype.kind == "f":
        assert_allclose(found, expected, rtol=1e-6, atol=1e-6, err_msg=why)
    else:
        assert_array_equal(found, expected, err_msg=why)


@cache
def expected(name):
    return CASES[name].run()


@pytest.mark.parametrize(("name", "argument"), VARIED)
def test_another_order_or_container_gives_the_same_answer(name, argument):
    kind, value = CASES[name].given[argument]
    before = X.copy()
    for why, spell in kind.same.items():
        assert_same(CASES[name].run(**{argument: spell(value)}), expected(name), why)
    assert X.equals(before)


@pytest.mark.parametrize(
    ("name", "argument"), [(n, a) for n, a in VARIED if CASES[n].given[a][0].refused]
)
def test_labels_that_do_not_match_are_refused(name, argument):
    kind, value = CASES[name].given[argument]
    for spell, pattern in kind.refused.values():
        with pytest.raises((TypeError, ValueError), match=pattern):
            CASES[name].run(**{argument: spell(value)})


@pytest.mark.parametrize(
    "name", [n for n, case in CASES.items() if any(k.has_rows for k, _ in case.given.values())]
)
def test_the_order_of_the_rows_does_not_matter(name):
    order = np.random.default_rng(1).permutation(COUNT)
    wanted = expected(name)[order] if CASES[name].by_row else expected(name)
    assert_same(CASES[name].run(order), wanted, "shuffled")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.by_row])
def test_a_prediction_is_the_same_alone_and_in_any_batch(name):
    case = CASES[name]
    # A choice is predicted from its whole set.
    units = np.arange(COUNT).reshape(-1, 3 if "group" in case.given else 1)
    draw = np.random.default_rng(2)
    for size in 1, 1, 1, 2, 7:
        rows = draw.choice(units, size, replace=False).ravel()
        assert_same(case.run(rows), expected(name)[rows], f"rows {rows}")
