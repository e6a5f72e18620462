"""How often a distribution's 95% intervals cover the truth, in simulated samples."""

from itertools import product

import numpy as np
from scipy import special, stats

import maxent as me

SIMULATIONS = 2000


def _covers(found, truth):
    """A missing interval counts as a miss."""
    return ((found["low"] <= truth) & (truth <= found["high"])).tolist()


def density(rng):
    """A gamma law from 500 draws."""
    law = stats.gamma(3, scale=2)
    truth = [-1 / 2, 3 - 1, law.ppf(0.999)]

    def trial():
        draws = law.rvs(500, random_state=rng)
        moments = [me.Moment.from_samples(r, draws) for r in (np.abs, np.log)]
        summary = me.solve(me.Interval(0, np.inf), moments).summary()
        return _covers(summary.estimate(lambda d: [*d.beta, d.ppf(0.999)]), truth)

    return ["density: β of x", "density: β of log x", "density: 99.9% quantile"], trial


def ensemble(rng):
    """2,000 conformations, reweighted to five observables that were measured with shared errors."""
    observables = rng.normal(size=(2000, 5))
    radius = np.exp(0.3 * observables[:, :3].sum(axis=1) + 0.2 * rng.normal(size=2000))
    exact = special.softmax(observables @ [0.5, -0.3, 0.2, 0, 0.4]) @ observables
    cov = 0.1**2 * (np.eye(5) + 0.5) / 1.5
    support = me.Finite(range(len(radius)))

    def fit(targets):
        return me.solve(support, me.Moment(observables, targets, cov=cov))

    truth = fit(exact).expect(radius)

    def trial():
        summary = fit(rng.multivariate_normal(exact, cov)).summary()
        return _covers(summary.estimate(lambda d: d.expect(radius)), truth)

    return ["ensemble: an expectation, about its noise-free fit"], trial


def spins(rng):
    """Five spins with every pair coupled, from 500 draws."""
    states = np.array(list(product([-1, 1], repeat=5)))
    fields = rng.normal(0, 0.2, 5)
    couplings = np.triu(rng.normal(0, 0.2, (5, 5)), 1)
    couplings[0, 1] = 0.4
    p = special.softmax(states @ fields + ((states @ couplings) * states).sum(axis=1))

    def trial():
        table = me.ising(rng.choice(states, 500, p=p)).summary().table
        return _covers(table.loc[["0 × 1"]], couplings[0, 1])

    return ["Ising: a coupling"], trial


STUDIES = density, ensemble, spins


def coverage(study, simulations):
    """The share of intervals that cover, by quantity."""
    names, trial = study(np.random.default_rng(0))
    shares = np.mean([trial() for _ in range(simulations)], axis=0)
    return dict(zip(names, shares, strict=True))


def distribution_intervals():
    print(f"Coverage of 95% intervals in {SIMULATIONS:,} samples, each good to about 0.5%")
    for study in STUDIES:
        for name, share in coverage(study, SIMULATIONS).items():
            print(f"  {name:52}{share:7.2%}", flush=True)
