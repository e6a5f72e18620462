"""No order of labels, rows or columns, and no container, changes an answer.

Each case yields one answer for each way of giving its arguments. The first is from plain arrays or
dicts. Every argument of every entry point outside the classifiers has a case, or is listed as
having no labels.
"""

from functools import cache
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import maxent as me
from tests.data.containers import (
    FRAMES,
    columns_like,
    frames_like,
    lookups_like,
    orders,
    records_like,
    tables_like,
)
from tests.entry_points import entry_points

CASES = {}
COVERED = set()

FACTORED = "FactoredDistribution Ising Potts LogLinear"
SAMPLED = "SampledIsing SampledPotts"
DISCRETE = f"FiniteDistribution {FACTORED}"
ON_A_LINE = "Univariate IntervalDistribution IntegerDistribution"
INTEGRATED = f"{ON_A_LINE} BoxDistribution"

# Settings, which are one number, word or object wherever they occur.
SETTINGS = {"solver", "tol", "max_iter", "base", "rng", "n", "ax", "vectorized", "level"}
# Entry points, with their other arguments that have no labels.
UNLABELLED = {
    "show_progress": "shown",
    "solve": "support start normalize",
    "solve_path": "support constraints scales cv options",
    "reweight": "bounds",
    "balance": "estimand treated bounds",
    "Balanced.effect": "contrast",
    "fit_table": "log epsilon",
    "solve_many": "support errors",
    "ising": "sigma method",
    "potts": "sigma method",
    **{f"{kind}.summary": "cov weights" for kind in SAMPLED.split()},
    **{f"{kind}.{method}": "" for kind in SAMPLED.split() for method in ("entropy", "sample")},
    "Moment.from_samples": "options",
    "Interval": "low high breakpoints",
    "Integers": "low high",
    "Box": "bounds",
    "FiniteDistribution.ppf": "q",
    "plots.balance": "fitted",
    "plots.weights": "fitted",
    "plots.graph": "fitted",
    "plots.distribution": "fitted",
    "testing.assert_maximum_entropy": "support",
    "testing.classification_problems": (
        "separable min_classes max_classes max_columns max_rows max_scale"
    ),
    "testing.moment_problems": "boundary kinds max_points max_moments max_scale",
    "Estimate.interval": "",
    "GraphEnsemble.entropy": "",
    "GraphEnsemble.sample": "",
    **{f"{kind}.ppf": "q" for kind in ON_A_LINE.split()},
    **{
        f"{kind}.summary": "cov weights independent counts"
        for kind in f"Distribution {DISCRETE} {INTEGRATED}".split()
    },
    # Their `f` is read as that of `expect` is.
    **{
        f"{kind}.{method}": "f q" if method == "quantile" else "f"
        for kind in f"Distribution {DISCRETE} {INTEGRATED}".split()
        for method in ("mean", "var", "std", "cov", "corr", "quantile")
    },
    # These take functions of arrays.
    **{f"{kind}.expect": "f given" for kind in INTEGRATED.split()},
    **{
        f"{kind}.{method}": ""
        for kind in f"{DISCRETE} {INTEGRATED} Masses".split()
        for method in ("entropy", "kl_divergence", "sample")
    },
}
# Methods by which the library's parts call each other, on input that has been read already.
INTERNAL = {
    *(f"{support}.fit" for support in ("Finite", "Product", "Interval", "Integers", "Box")),
    *(f"Moment.{name}" for name in ("evaluate", "targets", "values_at", "variables")),
    *(f"Marginal.{name}" for name in ("evaluate", "level_name", "positions", "values_at")),
    *("Marginal.refuse_other_column", "Marginal.require_support", "Marginal.with_shares"),
    *("FittedTable", "ManyDistributions", "Ising", "Potts", *SAMPLED.split()),
    *("SolutionPath", "Moment.adjusted", "Finite.fit_masses", "Targets.times"),
    *("Targets.columns", "Targets.exact"),
}


def covers(entries, arguments, methods=""):
    def register(case):
        names = entries.split()
        names = [f"{k}.{m}" for k, m in product(names, methods.split())] if methods else names
        COVERED.update(product(names, arguments.split()))
        CASES[case.__name__] = case
        return case

    return register


RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "x": RNG.normal(size=48).round(3),
        "k": RNG.integers(1, 9, 48),
        "g": np.tile(["u", "v", "w"], 16),
        "h": np.repeat(["p", "q"], 24),
        "t": np.tile([True, False], 24),
        "w": RNG.uniform(1, 2, 48).round(3),
    }
)
NAMED = ROWS.set_axis([f"row {j}" for j in range(len(ROWS))])
SHUFFLE = RNG.permutation(len(ROWS))
SPINS = pd.DataFrame(RNG.integers(0, 2, (len(ROWS), 3)), columns=list("abc"))
CELLS = dict(zip(product("uvw", "pq"), [10, 14, 22, 9, 30, 15], strict=True))
POINT_SETS = (
    ["oak", "ash", "elm", "yew"],
    [2021, 1999, 2020, 7],
    [0.5, 0.25, 2.0, -1.0],
    [(1, 2), (2, 1), (0, 0), (1, 1)],
    list(pd.to_datetime(["2020-03-01", "2020-01-01", "2021-01-01", "2019-01-01"])),
)


def by_row(name):
    """A frame, and one of its columns given in every way."""
    yield ROWS, ROWS[name].to_numpy()
    yield from ((frame, name) for frame in frames_like(ROWS))
    yield from ((ROWS, column) for column in columns_like(ROWS[name]))
    yield NAMED, NAMED[name].iloc[SHUFFLE]
    yield NAMED, NAMED[name].iloc[SHUFFLE].to_dict()
    yield ROWS.rename(columns={name: 2020}), 2020


def by_point(values):
    """A support, and these values given for its points in every way."""
    yield me.Finite(POINT_SETS[0]), np.array(values)
    for points in POINT_SETS:
        for table in lookups_like(dict(zip(points, values, strict=True))):
            yield me.Finite(points), table
    for table in lookups_like(dict(zip(POINT_SETS[0], values, strict=True))):
        trees = pd.DataFrame({"tree": POINT_SETS[0], "size": [1.5, 2, 3, 4]})
        for held in trees, trees.tree, trees.set_index("tree"), FRAMES["polars"](trees):
            yield me.Finite(held), table


def fit(support, *constraints, **options):
    support = support if hasattr(support, "fit") else me.Finite(support)
    return me.solve(support, constraints, **options)


@covers("Finite", "points")
def points():
    for column in columns_like(ROWS.k)[::-1]:
        yield fit(column, me.Moment(lambda k: k, 4)).probabilities
    for frame in frames_like(ROWS):
        yield fit(frame, me.Moment(lambda f: f["k"], 4)).probabilities
    yield fit(ROWS.iloc[SHUFFLE], me.Moment("k", 4)).probabilities[SHUFFLE.argsort()]


@covers("Moment", "r")
def feature_by_row():
    for frame, r in by_row("x"):
        yield fit(frame, me.Moment(r, 0.2)).probabilities


@covers("Moment", "r")
def feature_by_point():
    for support, r in by_point([30, 10, 20, 5]):
        yield fit(support, me.Moment(r, 22)).probabilities


@covers("Moment", "r")
def frame_of_features_by_point():
    traits = pd.DataFrame({"a": [3, 1, 2, 0], "b": [1, 0, 0, 1]}, POINT_SETS[0])
    yield fit(POINT_SETS[0], me.Moment(traits.to_numpy(), [1.8, 0.4])).probabilities
    for frame in traits, traits.sort_index(), traits.iloc[::-1, ::-1]:
        yield fit(POINT_SETS[0], me.Moment(frame, {"a": 1.8, "b": 0.4})).probabilities


@covers("Moment", "given")
def event():
    for frame, given in by_row("t"):
        yield fit(frame, me.Moment("x", 0.2, given=given)).probabilities


def labelled_option(option, values, **others):
    yield fit(ROWS, me.Moment(["x", "k"], **{option: values}, **others)).probabilities
    for names in ["x", "k"], [2021, 2020], [1, 0]:
        frame = ROWS[["x", "k"]].set_axis(names, axis=1)
        for given in records_like(dict(zip(names, values, strict=True))):
            yield fit(frame, me.Moment(names, **{option: given}, **others)).probabilities


@covers("Moment", "target")
def target():
    return labelled_option("target", [0.3, 4])


@covers("Moment", "lower")
def lower():
    return labelled_option("lower", [0.3, 5.5])


@covers("Moment", "upper")
def upper():
    return labelled_option("upper", [-0.3, 3])


@covers("Moment", "within")
def within():
    return labelled_option("within", [0.05, 0.2], target=[0.5, 3])


@covers("Moment", "sigma")
def sigma():
    return labelled_option("sigma", [0.5, 2], target=[0.5, 3])


@covers("Moment", "cov")
def cov():
    matrix = np.array([[0.3, 0.4], [0.4, 2.0]])
    yield fit(ROWS, me.Moment(["x", "k"], [0.5, 3], cov=matrix)).probabilities
    for names in ["x", "k"], [2021, 2020], [1, 0]:
        frame = ROWS[["x", "k"]].set_axis(names, axis=1)
        table = pd.DataFrame(matrix, names, names)
        given = [table, table.iloc[::-1], table.iloc[:, ::-1], table.iloc[::-1, ::-1].to_dict()]
        if names[0] == "x":
            given += [
                convert(table.iloc[::-1, ::-1].reset_index(drop=True))
                for convert in FRAMES.values()
            ]
        for one in given:
            yield fit(frame, me.Moment(names, [0.5, 3], cov=one)).probabilities


@covers("Moment", "name")
def named_columns():
    values = ROWS[["x", "k"]].to_numpy()
    for given in [0.3, 4], *records_like({"a": 0.3, "b": 4}):
        yield fit(ROWS, me.Moment(values, given, name=["a", "b"])).probabilities


@covers("Moment", "r over")
@covers("Product", "variables")
def variables_of_a_product():
    for a, b in ("a", "b"), (1, 0), ((0, 1), (0, 0)):
        for values in orders({a: [0, 1, 2], b: [5, 3]}):
            ratio = me.Moment(lambda u, v: u / v, 0.3, over=[a, b])
            for means in [me.Moment(a, 1.1), me.Moment(b, 4)], [me.Moment([a, b], {b: 4, a: 1.1})]:
                yield fit(me.Product(values), ratio, *means).pmf({a: 2, b: 3})
    for column in columns_like([2, 0, 1]):
        ratio = me.Moment(lambda u, v: u / v, 0.3, over=["a", "b"])
        support = me.Product({"a": column, "b": [3, 5]})
        yield fit(support, ratio, me.Moment(["a", "b"], [1.1, 4])).pmf([2, 3])


@covers("Moment.from_samples", "r samples weights")
def samples():
    for frame, weights in by_row("w"):
        yield fit(ROWS, me.Moment.from_samples(["x", "k"], frame, weights)).probabilities
    for names in ["x", "k"], ["k", "x"]:
        moment = me.Moment.from_samples(lambda f: f.to_numpy(), ROWS[names], ROWS.w)
        yield fit(ROWS[["x", "k"]], moment).probabilities


@covers("solve", "prior")
def prior_by_row():
    for frame, prior in by_row("w"):
        yield fit(frame, prior=prior).probabilities


@covers("solve", "prior log_prior")
def prior_by_point():
    for support, prior in by_point([4, 1, 3, 2]):
        yield fit(support, prior=prior).probabilities
    for support, logs in by_point(np.log([4, 1, 3, 2]).tolist()):
        yield fit(support, log_prior=logs).probabilities


@covers("testing.assert_maximum_entropy", "p constraints prior log_prior")
def judged_by_point():
    right = fit(range(4), me.Moment(np.array([3, 1, 2, 0]), 1.2), prior=[4, 1, 3, 2])
    given = by_point(right.probabilities), by_point([3, 1, 2, 0]), by_point([4, 1, 3, 2])
    for (support, p), (_, r), (_, prior) in zip(*given, strict=True):
        me.testing.assert_maximum_entropy(p, support, me.Moment(r, 1.2), prior)
        with pytest.raises(AssertionError):
            me.testing.assert_maximum_entropy(p, support, me.Moment(r, 1.2))
        yield True
    for support, logs in by_point(np.log([4, 1, 3, 2])):
        moment = me.Moment(np.array([3, 1, 2, 0]), 1.2)
        me.testing.assert_maximum_entropy(right.probabilities, support, moment, log_prior=logs)


@covers("solve", "prior")
def prior_on_a_product():
    for table in tables_like(CELLS, ["g", "h"]):
        support = me.Product({"h": ["q", "p"], "g": list("uvw")})
        yield fit(support, prior={("g", "h"): table}).pmf(ROWS)
    for table in tables_like({cell: np.log(n) - 9 for cell, n in CELLS.items()}, ["g", "h"]):
        yield fit(support, log_prior={("g", "h"): table}).pmf(ROWS)


@covers("Marginal", "table")
@covers("reweight", "margins")
def two_way_tables():
    for table in tables_like(CELLS, ["g", "h"]):
        yield fit(ROWS, me.Marginal(["g", "h"], table)).probabilities
        yield me.reweight(ROWS, margins={("g", "h"): table}, total=1).weights


@covers("Marginal", "table")
def one_way_tables():
    shares = {"u": 2, "v": 5, "w": 3}
    long = pd.DataFrame({"level": list(shares), "target": shares.values()})
    unnamed = [convert(long) for convert in FRAMES.values()]
    for table in *records_like(shares), *unnamed, *frames_like(long.rename(columns={"level": "g"})):
        yield fit(ROWS, me.Marginal("g", table)).probabilities


@covers("Marginal", "variables")
def variable_of_a_table():
    for frame, variable in by_row("g"):
        yield fit(frame, me.Marginal([variable], {"u": 2, "v": 5, "w": 3})).probabilities


@covers("solve reweight", "constraints")
def order_of_rounded_margins():
    margins = [me.Marginal(["g", "h"], CELLS), me.Marginal("g", {"u": 24.2, "v": 31, "w": 44.8})]
    for ordered in margins, margins[::-1]:
        yield fit(ROWS, *ordered).probabilities
        yield me.reweight(ROWS, constraints=ordered, total=1).weights


@cache
def on_rows():
    return fit(ROWS[["x", "k"]], me.Moment(lambda f: f.to_numpy(), [0.2, 4]))


@covers("FiniteDistribution", "x", "pmf logpmf log_ratio")
def new_rows():
    for frame in frames_like(ROWS):
        yield on_rows().pmf(frame)
        yield np.exp(on_rows().log_ratio(frame))
    yield np.exp(on_rows().logpmf(ROWS.iloc[SHUFFLE]))[SHUFFLE.argsort()]


@covers("FiniteDistribution", "x", "pmf logpmf log_ratio")
def one_new_row():
    yield on_rows().probabilities[:1]
    for row in records_like({"x": ROWS.x[0], "k": ROWS.k[0]}):
        if np.shape(row) != (2, 1):  # as points, that frame is two rows
            yield np.ravel(on_rows().pmf(row))
            yield np.ravel(np.exp(on_rows().log_ratio(row)))


@covers("FiniteDistribution BoxDistribution", "x", "pmf logpmf log_ratio pdf logpdf")
def numbered_coordinates():
    values = ROWS[["x", "k"]].to_numpy()
    listed = fit(values, me.Moment([0, 1], [0.2, 4]))
    box = fit(me.Box([(-4, 4), (0, 9)]), me.Moment(lambda x: x, [0.2, 4]))
    methods = listed.pmf, listed.logpmf, listed.log_ratio, box.pdf, box.logpdf, box.log_ratio
    for x in values, values.tolist(), pd.DataFrame(values), pd.DataFrame(values)[[1, 0]]:
        yield [method(x) for method in methods]


@covers(f"FiniteDistribution {ON_A_LINE}", "x", "pmf logpmf pdf logpdf log_ratio cdf sf")
def new_numbers():
    mean = me.Moment(lambda x: x, 4)
    fits = [fit(support, mean) for support in (range(10), me.Integers(0, 9), me.Interval(0, 9))]
    names = "pmf", "logpmf", "pdf", "logpdf", "log_ratio", "cdf", "sf"
    methods = [getattr(one, name) for one in fits for name in names if hasattr(one, name)]
    for column in columns_like([3, 1, 8])[::-1]:
        yield [method(column) for method in methods]


@covers("FiniteDistribution", "f given", "expect quantile")
def expectations():
    for (frame, f), (other, given) in zip(by_row("x"), by_row("t"), strict=True):
        first = fit(frame, prior="w")
        second = fit(other, prior="w")
        yield first.expect(f), first.quantile(f, 0.3), second.expect("x", given)


@cache
def on_spins():
    """Each kind of discrete result, on the same variables."""
    support = me.Product({name: [0, 1] for name in SPINS})
    moments = me.Moment("a", 0.3), me.Moment("c", 0.6)
    pairs = [["a", "b"], ["b", "c"]]
    listed = fit(SPINS, *moments)
    return (
        listed,
        fit(support, *moments),
        me.ising(SPINS),
        me.loglinear(SPINS, pairs),
        me.potts(SPINS),
    )


@covers(FACTORED, "x", "pmf logpmf log_ratio")
def new_assignments():
    names = "pmf", "logpmf", "log_ratio"
    methods = [getattr(fitted, name) for fitted in on_spins()[1:] for name in names]
    for x in SPINS.to_numpy(), *frames_like(SPINS), *orders(dict(SPINS.items())):
        yield [method(x) for method in methods]


@covers(DISCRETE, "values", "condition")
def conditions():
    for values in records_like({"a": 1, "b": 0}):
        yield [fitted.condition(values).expect("c") for fitted in on_spins()]


@covers(DISCRETE, "variables", "marginal")
def marginals():
    yield [fitted.marginal(["a", "c"])[1, 0] for fitted in on_spins()]
    yield [fitted.marginal(("c", "a"))[0, 1] for fitted in on_spins()]


@covers(FACTORED, "f given over", "expect")
def expectations_on_a_product():
    yield [fitted.expect("a", "b") for fitted in on_spins()[1:]]
    yield [f.expect(lambda b, a: a, lambda b, a: b, over=["b", "a"]) for f in on_spins()[1:]]
    numbered = me.ising(SPINS.set_axis([2, 0, 1], axis=1))
    named = [fitted.expect("a", "b") for fitted in on_spins()[1:]]
    yield [named[0], numbered.expect(2, 0), *named[2:]]


def raked(frame, **options):
    return me.reweight(frame, margins={"h": {"p": 4, "q": 6}}, **options)


@covers("reweight", "frame base_weights")
def base_weights():
    for frame, weights in by_row("w"):
        yield raked(frame, base_weights=weights, means={"x": 0.1}).weights
    yield raked(ROWS.iloc[SHUFFLE], base_weights="w", means={"x": 0.1}).weights[SHUFFLE.argsort()]


@covers("reweight", "means")
def means():
    for given in records_like({"x": 0.1, "k": 4}):
        yield raked(ROWS, means=given).weights


@covers("reweight", "totals")
def totals():
    for given in records_like({"x": 1, "k": 40}):
        yield raked(ROWS, totals=given).weights


@covers("reweight", "together")
def households():
    for frame, labels in by_row("k"):
        yield me.reweight(frame, margins={"h": {"p": 5, "q": 5}}, together=labels).weights


@covers("reweight", "by total")
def areas():
    sizes = {"u": 2, "v": 5, "w": 3}
    for frame, labels in by_row("g"):
        yield me.reweight(frame, by=labels, total=sizes).weights
    for given in records_like(sizes):
        yield me.reweight(ROWS, by="g", total=given).weights


@covers("reweight", "margins")
def margins_by_area():
    for table in tables_like(CELLS, ["g", "h"]):
        yield me.reweight(ROWS, margins={"h": table}, by="g").weights


@covers("Reweighted.mean Reweighted.total", "by")
def groups():
    for frame, labels in by_row("g"):
        yield [raked(frame).mean("x", by=labels), raked(frame).total("x", by=labels)]


def estimates(argument, name):
    for frame, values in by_row(name):
        options = {argument: values} if argument else {}
        outcome = "x" if argument else values
        found = [raked(frame).mean(outcome, **options), raked(frame).total(outcome, **options)]
        if argument != "given":
            found.append(me.balance(frame, "t", ["w"]).effect(outcome, **options))
        yield [(estimate.estimate, estimate.se) for estimate in found]


@covers("Reweighted.mean Reweighted.total Balanced.effect", "column outcome")
def outcomes():
    return estimates(None, "x")


@covers("Reweighted.mean Reweighted.total", "given")
def subgroups():
    return estimates("given", "t")


@covers("Reweighted.mean Reweighted.total Balanced.effect", "clusters")
def clusters():
    return estimates("clusters", "k")


@covers("Reweighted.mean Reweighted.total Balanced.effect", "strata")
def strata():
    return estimates("strata", "g")


@covers("balance", "frame treatment covariates")
def treatments():
    for frame, treatment in by_row("t"):
        yield me.balance(frame, treatment, ["x", "g"]).weights
    for names in *columns_like(["g", "x"]), pd.Index(["g", "x"]):
        yield me.balance(ROWS, "t", names).weights


@covers("balance", "base_weights")
def sampling_weights():
    for frame, weights in by_row("w"):
        yield me.balance(frame, "t", ["x"], base_weights=weights).weights


@covers("balance", "moments tolerance")
def options_by_covariate():
    given = records_like({"x": 2, "k": 1}), records_like({"x": 0.01, "k": 0.05})
    for moments, tolerance in zip(*given, strict=True):
        yield me.balance(ROWS, "t", ["k", "x"], moments=moments, tolerance=tolerance).weights


@covers("fit_table", "seed margins")
def scaled_tables():
    seed = pd.Series(CELLS).rename_axis(["g", "h"])
    wide = seed.unstack()
    rows = {"u": 5, "v": 3, "w": 2}
    yield me.fit_table(wide.to_numpy(), {0: [5, 3, 2], 1: [4, 6]}).table
    for g, h in zip(records_like(rows), records_like({"p": 4, "q": 6}), strict=True):
        yield me.fit_table(wide, {0: g, 1: h}).table
        yield me.fit_table(wide.T[::-1], {"g": g, "h": h}).table[::-1].T
        yield me.fit_table(seed[::-1], {"h": h, "g": g}).table.unstack()
    for long in frames_like(pd.Series(rows).rename_axis("g").reset_index(name="n")):
        yield me.fit_table(wide, {"g": long, "h": [4, 6]}).table


@covers("fit_table", "margins")
def two_way_sums():
    seed = ROWS.groupby(["g", "h", "t"]).w.sum()
    plain = np.reshape(list(CELLS.values()), (3, 2))
    yield me.fit_table(seed.to_numpy().reshape(3, 2, 2), {(0, 1): plain}).table.ravel()
    for table in tables_like(CELLS, ["g", "h"]):
        yield me.fit_table(seed, {("g", "h"): table}).table


@covers("solve_many", "r targets prior log_prior sigma")
def batches():
    support = me.Finite(NAMED)
    targets = pd.DataFrame({"x": [0.1, -0.2], "k": [4.0, 5.0]})
    plain = {"prior": ROWS.w.to_numpy(), "sigma": [0.1, 0.5]}
    yield me.solve_many(support, ROWS[["x", "k"]].to_numpy(), targets.to_numpy(), **plain).beta
    labelled = plain | {"sigma": {"x": 0.1, "k": 0.5}}
    for frame in *frames_like(targets), targets[["k", "x"]].to_dict("list"):
        yield me.solve_many(support, ["x", "k"], frame, **labelled).beta
    shuffled = NAMED.iloc[SHUFFLE]
    for sigma in records_like({"x": 0.1, "k": 0.5}):
        for prior in {"prior": shuffled.w}, {"log_prior": np.log(shuffled.w)}:
            yield me.solve_many(support, shuffled[["x", "k"]], targets, sigma=sigma, **prior).beta


@covers("loglinear", "frame margins counts")
def contingency_tables():
    for frame, counts in by_row("w"):
        fitted = me.loglinear(frame, [["g", "h"], ["t", "h"]], counts=counts)
        yield [fitted.g2, *fitted.pmf(ROWS)]
    fitted = me.loglinear(ROWS.iloc[SHUFFLE], [["h", "t"], ["h", "g"]], counts="w")
    yield [fitted.g2, *fitted.pmf(ROWS)]


@covers("ising potts", "samples graph weights")
def spins():
    graphs = nx.path_graph("abc"), nx.path_graph("cba")
    given = [(SPINS.to_numpy(), graphs[0], ROWS.w.to_numpy())]
    given += [(frame, graphs[1], "w") for frame in frames_like(SPINS.assign(w=ROWS.w))]
    given += [(SPINS, graphs[0], column) for column in columns_like(ROWS.w)]
    given += [(SPINS.set_axis(NAMED.index), graphs[0], NAMED.w.iloc[SHUFFLE])]
    for frame, graph, weights in given:
        fits = product((me.ising, me.potts), ("exact", "pseudolikelihood"))
        options = {"graph": graph, "weights": weights, "rng": 0}
        found = [model(frame, method=method, **options).pmf(SPINS) for model, method in fits]
        # An estimate of log Z changes with the order of the variables, within its error.
        yield [found[0], *(masses / masses.sum() for masses in found[1:])]


@covers(SAMPLED, "x", "pmf logpmf")
def new_assignments_of_sampled_models():
    fits = [model(SPINS, method="sampled", rng=0) for model in (me.ising, me.potts)]
    for x in SPINS.to_numpy(), *frames_like(SPINS), *orders(dict(SPINS.items())):
        yield [method(x) for fitted in fits for method in (fitted.pmf, fitted.logpmf)]


@covers("Potts SampledPotts", "u v", "coupling")
def couplings_by_name():
    for frame in SPINS, SPINS[["c", "a", "b"]]:
        fits = (me.potts(frame, method=method) for method in ("exact", "pseudolikelihood"))
        yield [fitted.coupling("a", "c") for fitted in fits]


@covers("graph_ensemble GraphEnsemble.edge_probability", "graph u v")
def ensembles():
    edges = list(nx.karate_club_graph().edges)
    for ordered in edges, edges[::-1], sorted(edges, key=str):
        ensemble = me.graph_ensemble(nx.Graph(ordered))
        yield [ensemble.edge_probability(0, v) for v in range(34)]


@covers("entropy conditional_entropy mutual_information", "table")
def information():
    wide = pd.Series(CELLS).unstack()
    for table in wide.to_numpy(), wide.iloc[::-1, ::-1], *lookups_like(CELLS), *frames_like(wide):
        yield me.entropy(table), me.conditional_entropy(table), me.mutual_information(table)


@covers("kl_divergence", "p q")
def divergences():
    yield me.kl_divergence([1, 2, 7], [3, 5, 2])
    given = list(records_like({"a": 1, "b": 2, "c": 7}))
    for p, q in zip(given[::-1], records_like({"a": 3, "b": 5, "c": 2}), strict=True):
        yield me.kl_divergence(p, q)


@covers("kl_divergence", "p q")
def two_way_divergences():
    p = pd.Series(CELLS).rename_axis(["g", "h"])
    q = p**2
    yield me.kl_divergence(p.to_numpy(), q.to_numpy())
    layouts = q.to_dict(), q[::-1], q.swaplevel(), q.unstack(), q.unstack().T
    for first, second in product([p, p.unstack()], layouts):
        yield me.kl_divergence(first, second)


@covers("plots.graph", "positions")
def positions():
    places = {"a": (0, 1), "b": (2, 3), "c": (5, 4)}
    frame = pd.DataFrame(places)
    for given in *orders(places), pd.Series(places), frame, frame.T[::-1]:
        ax = me.plots.graph(on_spins()[2], positions=given, ax=Figure().subplots())
        yield [text.get_position() for text in ax.texts]


@covers("plots.distribution", "variable")
def plotted_variable():
    for frame, variable in (ROWS, "g"), (FRAMES["pyarrow"](ROWS), "g"), (ROWS, ROWS.g):
        ax = me.plots.distribution(fit(frame, prior="w"), variable, ax=Figure().subplots())
        yield [bar.get_width() for bar in ax.patches]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_way_of_giving_an_argument_has_one_answer(case):
    first, *others = case()
    assert others
    for number, answer in enumerate(others, 1):
        assert_allclose(answer, first, rtol=1e-6, atol=1e-9, err_msg=f"in way number {number}")


def test_every_argument_is_classed():
    classed = COVERED | {(entry, a) for entry, own in UNLABELLED.items() for a in own.split()}
    known = {entry for entry, _ in classed} | set(UNLABELLED)
    found = {k: own for k, own in entry_points(classifiers=False).items() if k not in INTERNAL}
    assert {"solve", "BoxDistribution.pdf", "Reweighted.mean"} <= set(found)
    assert not {entry for entry, own in found.items() if own and entry not in known}
    arguments = {(entry, a) for entry, own in found.items() for a in own if a not in SETTINGS}
    assert not arguments - classed
