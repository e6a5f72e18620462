"""Random models on a product, stated twice: factored, and on the list of all the points."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

import maxent as me


@dataclass
class Twin:
    values: dict
    points: pd.DataFrame
    factored: list
    listed: list
    factors: dict | None = None
    prior: np.ndarray | None = None

    def solve_factored(self, **options):
        return me.solve(me.Product(self.values), self.factored, prior=self.factors, **options)

    def solve_listed(self, kept=None):
        constraints = self.listed if kept is None else [self.listed[j] for j in kept]
        return me.solve(me.Finite(self.points), constraints, prior=self.prior)


def all_points(values):
    return pd.DataFrame(itertools.product(*values.values()), columns=list(values))


def lookup(table):
    return lambda *columns: table[tuple(np.asarray(column, int) for column in columns)]


def random_twin(seed, truth="positive", kinds=("exact", "marginal"), has_prior=False):
    """`truth` sets the targets: "positive", "sparse" (a few points) or "mixed" (two truths)."""
    rng = np.random.default_rng(seed)
    values = {
        f"v{j}": range(rng.choice([1, 2, 2, 2, 2, 3, 3, 4])) for j in range(rng.integers(2, 7))
    }
    points = all_points(values)
    twin = Twin(values, points, [], [])

    def scope():
        count = rng.integers(1, min(len(values), 3) + 1)
        names = rng.choice(list(values), count, replace=False).tolist()
        return names, [len(values[name]) for name in names], [points[name] for name in names]

    allowed = np.ones(len(points))
    if has_prior:
        twin.factors = {}
        for names, shape, _ in scope(), scope():
            table = rng.random(shape) * (rng.random(shape) < 0.8)
            table.flat[0] = 1
            twin.factors[tuple(names)] = lookup(table)
        for names, factor in twin.factors.items():
            allowed = allowed * factor(*(points[name] for name in names))
        twin.prior = allowed

    def draw():
        p = rng.dirichlet(np.ones(len(points))) * (allowed > 0)
        if truth != "positive":
            p = rng.multinomial(rng.integers(1, 12), p / p.sum())
        return p / p.sum()

    truths = [draw(), draw()] if truth == "mixed" else [draw()]
    for _ in range(rng.integers(1, 9)):
        p, kind = truths[rng.integers(len(truths))], rng.choice(kinds)
        names, shape, columns = scope()
        if kind == "marginal":
            table = pd.Series(p).groupby(columns).sum()
            marginal = me.Marginal(names, table.iloc[rng.permutation(len(table))])
            twin.factored.append(marginal)
            twin.listed.append(marginal)
            continue
        r = lookup(rng.integers(-1, 3, shape) if rng.random() < 0.6 else rng.standard_normal(shape))
        column, given, event = r(*columns), None, None
        if kind == "given":
            given = lookup(rng.random(shape) < 0.7)
            event = given(*columns)
            p = p * event / (p @ event) if p @ event else p
        mean = np.clip(p @ column, column[p > 0].min(), column[p > 0].max())
        options = {
            "lower": {"lower": mean},
            "within": {"target": mean, "within": 0.05},
            "noisy": {"target": mean + 0.3, "sigma": 0.2},
        }.get(kind, {"target": mean})
        twin.factored.append(me.Moment(r, over=names, given=given, **options))
        twin.listed.append(me.Moment(column, given=event, **options))
    return twin
