"""Races on frames: formulas, categories, choices, Firth, cross-validation and prediction.

Both sides run to a like accuracy, and each line shows how far their answers are apart.
"""

import numpy as np
import pandas as pd
from sklearn import datasets, linear_model

import maxent as me
from tests.benchmarks.data import flight_table, normal, statsmodels_table
from tests.benchmarks.race import duel
from tests.problems import draw_labels


def summaries():
    import statsmodels.formula.api as smf

    affairs = statsmodels_table("fair").assign(y=lambda f: (f.affairs > 0) * 1)
    tumours = datasets.load_breast_cancer(as_frame=True).frame.rename(
        columns=lambda c: c.replace(" ", "_")
    )
    for name, formula, frame in [
        (
            "breast cancer, 569 rows",
            "target ~ mean_radius + mean_texture + mean_smoothness",
            tumours,
        ),
        ("affairs, 6,366 rows", "y ~ rate_marriage + age * yrs_married + C(occupation)", affairs),
        ("nycflights13", "late ~ carrier + origin + C(month) + distance + hour", flight_table()),
    ]:

        def ours(formula=formula, frame=frame):
            str(summary := me.logit(formula, frame).summary())
            return np.sort(summary.table["se"])

        def theirs(formula=formula, frame=frame):
            str((result := smf.logit(formula, frame).fit(disp=0)).summary())
            return np.sort(result.bse)

        duel(f"formula to summary, {name}", ours, {"statsmodels": theirs})


def categories(n=1_000_000):
    from glum import GeneralizedLinearRegressor

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((n, 3)), columns=list("abc"))
    scores = frame.to_numpy() @ [0.5, -0.3, 0.2]
    for name, levels in ("shop", 3000), ("item", 1000), ("region", 20):
        shares = np.arange(10, 10 + levels) ** -0.7
        codes = rng.choice(levels, n, p=shares / shares.sum())
        frame[name], scores = pd.Categorical(codes), scores + rng.normal(0, 0.4, levels)[codes]
    y = draw_labels(rng, np.outer(scores, [0, 1]))
    for l2 in 0.5, "auto":
        options = {
            "alpha": 0 if l2 == "auto" else 2 * l2 / n,
            "drop_first": True,
            "gradient_tol": 1e-8,
        }
        duel(
            f"a million rows, 4,020 levels, l2={l2}",
            lambda l2=l2: me.LogisticRegression(l2=l2).fit(frame, y).coef_[0],
            {
                "glum": lambda o=options: (
                    GeneralizedLinearRegressor(family="binomial", **o).fit(frame, y).coef_
                )
            },
            memory_beside=frame.memory_usage().sum(),
        )


def choices():
    from xlogit import MultinomialLogit

    rng, travel = np.random.default_rng(0), statsmodels_table("modechoice")
    travel = travel.rename(columns={"individual": "id", "mode": "alt"})
    many = pd.DataFrame(rng.standard_normal((1_000_000, 10))).add_prefix("x")
    best = draw_labels(rng, (many.to_numpy() @ rng.normal(0, 0.4, 10)).reshape(-1, 5))
    many = many.assign(id=np.arange(len(many)) // 5, alt=np.arange(len(many)) % 5)
    many["choice"] = (many.alt == best[many.id]) * 1
    for name, frame, terms in (
        ("travel modes, 840 rows", travel, ["ttme", "invc", "invt", "gc"]),
        ("5,000 rows", many[:5000], list(many.columns[:10])),
        ("a million rows", many, list(many.columns[:10])),
    ):

        def ours(frame=frame, terms=terms):
            model = me.conditional_logit("choice ~ " + " + ".join(terms), frame, group="id")
            return model.summary().table["coef"].to_numpy()

        def theirs(frame=frame, terms=terms):
            model = MultinomialLogit()
            model.fit(frame[terms], frame.choice, terms, frame.alt, frame.id, verbose=0)
            return model.coeff_

        duel(f"choice model, {name}", ours, {"xlogit": theirs})


def firth():
    from firthmodels import FirthLogisticRegression

    X, y = datasets.load_breast_cancer(return_X_y=True)
    for name, data in (
        ("breast cancer, 569 × 10", (X[:, :10].copy(), y)),
        ("1,500 × 20, low rank", normal(1500, 20, rank=3)),
        ("100,000 × 30", normal(100_000, 30)),
    ):
        peers = {
            f"firthmodels ({backend})": lambda d=data, b=backend: (
                FirthLogisticRegression(backend=b, gtol=1e-6, xtol=1e-6, max_iter=100).fit(*d).coef_
            )
            for backend in ("numba", "numpy")
        }
        duel(
            f"Firth, {name}",
            lambda d=data: me.LogisticRegression(firth=True).fit(*d).coef_[0],
            peers,
        )


def cross_validation():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    strengths = np.geomspace(1e3, 0.03, 10)
    for name, data in (
        ("breast cancer, 569 × 30", ((X - X.mean(0)) / X.std(0), y)),
        ("50,000 × 50", normal(50_000, 50, 2, 0.7)),
    ):
        options = {
            "Cs": 1 / (2 * strengths),
            "scoring": "neg_log_loss",
            "tol": 1e-6,
            "max_iter": 1000,
        }
        peers = {
            solver: lambda d=data, s=solver, o=options: (
                linear_model.LogisticRegressionCV(solver=s, **o).fit(*d).coef_
            )
            for solver in ("lbfgs", "newton-cholesky")
        }
        duel(
            f"cross-validation, {name}",
            lambda d=data: me.LogisticRegressionCV(strengths).fit(*d).coef_,
            peers,
        )


def prediction():
    for classes in 2, 5:
        X, y = normal(1_000_000, 30, classes)
        ours = me.LogisticRegression(l2=0.5).fit(X[:5000], y[:5000])
        theirs = linear_model.LogisticRegression(tol=1e-10).fit(X[:5000], y[:5000])
        for rows in X[:1], X:
            peers = {"scikit-learn": lambda r=rows, m=theirs: m.predict_proba(r)}
            duel(
                f"predict_proba, {len(rows):,} × 30, {classes} classes",
                lambda r=rows, m=ours: m.predict_proba(r),
                peers,
            )


ALL = [summaries, categories, choices, firth, cross_validation, prediction]
