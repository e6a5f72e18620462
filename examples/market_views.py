"""Entropy pooling: tilt simulated market scenarios towards views, and see what the risk becomes."""

import numpy as np
import pandas as pd

import maxent as me

# One-year returns with heavy tails, from a multivariate Student t.
rng, count = np.random.default_rng(3), 50_000
assets = ["stocks", "bonds", "gold"]
correlation = [[1, -0.1, 0.05], [-0.1, 1, 0.2], [0.05, 0.2, 1]]
shocks = rng.multivariate_normal(np.zeros(3), correlation, count)
shocks *= np.sqrt(4 / rng.chisquare(6, (count, 1)))
scenarios = pd.DataFrame(shocks * [0.17, 0.06, 0.15] + [0.07, 0.03, 0.04], columns=assets)


def crash(returns):
    return returns.stocks < -0.2


def portfolio(returns):
    return 0.6 * returns.stocks + 0.3 * returns.bonds + 0.1 * returns.gold


views = [
    me.Moment("stocks", 0.04, within=0.005),
    me.Moment(crash, lower=0.1),
    me.Moment(lambda f: f.gold - f.bonds, lower=0, name="gold over bonds"),
    me.Moment("bonds", upper=0, given=crash, name="bonds in a crash"),
    me.Moment("gold", 0.1, given=crash, name="gold in a crash"),
]
support = me.Finite(scenarios)
before, after = me.solve(support), me.solve(support, views)
print(after.report)
print(f"effective scenarios: {after.effective_size:,.0f} of {count:,}")
print(f"divergence from the prior: {after.kl_divergence():.4f} nats\n")


def risk(distribution):
    cutoff = distribution.quantile(portfolio, 0.05)
    return {
        "expected return": distribution.expect(portfolio),
        "5% quantile": cutoff,
        "mean below it": distribution.expect(portfolio, given=lambda f: portfolio(f) <= cutoff),
    }


print(pd.DataFrame({"before": risk(before), "after": risk(after)}).round(4))
