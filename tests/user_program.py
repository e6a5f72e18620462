"""Ordinary calls, for mypy to check. A line that it must refuse is marked to be ignored."""

from typing import assert_type

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse, stats
from sklearn.model_selection import KFold

import maxent as me


def distributions(table: pd.DataFrame, other: pl.DataFrame, shares: dict[str, int]) -> None:
    mean = me.Moment(lambda x: x, 4.5)
    die = me.solve(me.Finite(range(1, 7)), mean, prior=stats.binom(7, 0.5))
    assert_type(die, me.FiniteDistribution)
    me.solve(me.Finite(["a", "b"]), me.Marginal(None, shares), prior=shares, start=die)
    me.solve(me.Finite(table), [me.Moment("x", 0), me.Marginal(["a", "b"], table)], prior=die)
    me.solve(me.Finite(other), [me.Moment(["x", "y"], {"x": 1, "y": 2.5}, sigma=table["se"])])
    me.Moment(sparse.csr_array(np.eye(3)), np.ones(3), cov=np.eye(3))
    me.Moment(np.square, lower=[0, 1], given=lambda x: x > 0)
    me.Moment(0, np.float32(1))
    density = me.solve(me.Interval(0, np.inf), me.Moment.from_samples(np.log, other["x"], sigma=1))
    print(density.pdf([1, 2])[0], round(density.mean(), 2), density.quantile(0.5), die.pmf(3))
    density.sample(5, rng=np.random.default_rng(0))
    density.summary().estimate(lambda fit: fit.ppf(0.9))
    path = me.solve_path(me.Finite(np.arange(6)), mean, np.geomspace(1, 10), prior=[1] * 6)
    assert_type(path.best, me.FiniteDistribution)
    print(me.solve(me.Finite([1, 2]), mean, normalize=False).masses)
    me.Interval(0, 9, breakpoints=np.arange(1, 9))
    joint = me.solve(me.Product({"a": [0, 1], "b": range(3)}), me.Moment("a", 0.3))
    joint.condition({"a": 1}).pmf({"a": 1, "b": 2})
    me.solve_many(me.Finite(range(6)), lambda x: x, [1.5, 2])
    me.fit_table(table, {0: shares, (1, 2): np.ones((2, 2))})
    print(me.entropy(shares), me.kl_divergence(die, die), me.mutual_information([[1, 2], [3, 4]]))
    me.testing.assert_maximum_entropy(die, me.Finite(range(1, 7)), mean)
    me.plots.distribution(density)


def classifiers(table: pd.DataFrame, other: pl.DataFrame, ridge: dict[str, float]) -> None:
    model = me.LogisticRegression(l2=ridge, bounds=(0, None), class_weight="balanced")
    model.fit([[0], [1]], ["a", "b"], sample_weight=2).predict(np.eye(2))
    model.fit(table, table["y"]).predict_proba(other)
    model.fit(other, "y", offset=other["o"]).score(sparse.csr_matrix(np.eye(2)), [0, 1])
    fitted = me.logit("y ~ x", other, weights="w", l1={"x": 1}, missing="drop")
    fitted.summary(groups=table["g"], terms=["x"]).test("x")
    me.compare(fitted, me.probit("y ~ x", table))
    me.conditional_logit("y ~ x", table, group="g", bounds={"x": (None, 0)})
    me.LogisticRegressionCV([1, 2], cv=KFold(3)).fit(table, "y")
    me.logistic_path(np.eye(2), [0, 1], np.geomspace(1, 10), standardize=True)
    me.ConditionalMaxEnt(lambda X, label: X).fit([{"sky": "sun"}], ["dry"])
    me.GenerativeMaxEnt({0: me.Interval(0, 1), 1: me.Interval(0, 2)}, [np.log, np.square])
    me.save(me.PresenceMaxEnt().fit(table, other["seen"]), "model.json")
    me.load("model.json").predict_proba(table)
    me.testing.assert_equation_4(model, table, table["y"], l2=model.l2_)
    me.plots.coefficients(fitted)
    me.plots.effect(fitted.summary(), "x", {"g": "a"})


def weights_and_graphs(table: pd.DataFrame, other: pl.DataFrame, shares: dict[str, int]) -> None:
    raked = me.reweight(other, margins={"sex": shares, ("a", "b"): table}, means={"age": 48})
    print(raked.mean("y").se, raked.total(lambda f: f["y"], by="sex")["se"], raked.weights[:2])
    me.balance(table, "treated", ["age"], moments={"age": 2}).effect("y").interval()
    print(me.ising(np.eye(3), graph=nx.path_graph(3), rng=0).couplings)
    print(me.potts(["AC", "CA"]).strengths, me.loglinear(other, [["a"], ["b"]], counts="n").g2)
    me.graph_ensemble(nx.DiGraph()).edge_probability("a", "b")


def mistakes(table: pd.DataFrame) -> None:
    me.logit("y ~ x", [[0, 1]])  # type: ignore[arg-type]
    me.logit("y ~ x", table, l3=1)  # type: ignore[call-arg]
    me.LogisticRegression().fit(3, [0, 1])  # type: ignore[arg-type]
    me.solve(range(6))  # type: ignore[call-overload]
    me.Moment("x", lambda x: x)  # type: ignore[arg-type]
    me.ising(np.eye(3), rng="0")  # type: ignore[arg-type]
