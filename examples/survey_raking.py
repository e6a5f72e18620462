"""Rake a poll that reached too many graduates and too few young people."""

import numpy as np
import pandas as pd
from scipy.special import expit

import maxent as me

# A simulated population, so that the true level of support is known.
rng, size = np.random.default_rng(1), 210_000
population = pd.DataFrame(
    {
        "sex": rng.choice(["female", "male"], size, p=[0.51, 0.49]),
        "age": rng.choice(["18-34", "35-54", "55+"], size, p=[0.29, 0.33, 0.38]),
        "region": rng.choice(["north", "south", "east", "west"], size, p=[0.2, 0.35, 0.25, 0.2]),
        "household": 1 + rng.poisson(1.5, size),
    }
)
is_young = population.age == "18-34"
population["degree"] = rng.random(size) < 0.3 + 0.12 * is_young
leaning = 1.2 * population.degree + 0.6 * is_young - 0.4 * (population.region == "south") - 0.6
population["supports"] = rng.random(size) < expit(leaning)
willingness = np.exp(1.1 * population.degree - 0.6 * is_young - 0.05 * population.household)
poll = population.iloc[rng.choice(size, 2000, p=willingness / willingness.sum())]

census = {
    "margins": {
        ("sex", "age"): population.value_counts(["sex", "age"]),
        "degree": population.value_counts("degree"),
        "region": population.value_counts("region"),
    },
    "means": {"household": population.household.mean()},
}
raked = me.reweight(poll, **census, bounds=(0.4, 2.2))
print(raked)

print(f"\ntrue support: {population.supports.mean():.4f}")
print("unweighted:  ", me.reweight(poll).mean("supports"))
print("weighted:    ", raked.mean("supports"))
print("aged 18-34:  ", raked.mean("supports", given=poll.age == "18-34"))

print("\nBounds that are too tight are an error, never a missed target:")
try:
    me.reweight(poll, **census, bounds=(0.7, 1.5))
except me.InfeasibleError as error:
    print(error)
