"""Estimate the effect of job training on earnings, when those who enrol start out worse off."""

import numpy as np
import pandas as pd
from scipy.special import expit

import maxent as me

# Simulated workers, so that the true effect is known.
rng, size, true_effect = np.random.default_rng(0), 5000, 1800
workers = pd.DataFrame(
    {
        "age": rng.integers(18, 56, size),
        "schooling": rng.choice(["none", "secondary", "college"], size, p=[0.25, 0.5, 0.25]),
        "married": rng.random(size) < 0.45,
    }
)
is_unschooled = workers.schooling == "none"
prospects = 22_000 - 15 * (workers.age - 45) ** 2 - 4000 * is_unschooled + 2000 * workers.married
workers["earned_before"] = (prospects * rng.lognormal(0, 0.35, size)).round()
need = 0.3 - workers.earned_before / 10_000 + 0.7 * is_unschooled - 0.4 * workers.married
workers["trained"] = rng.random(size) < expit(need)
workers["earned_after"] = (
    0.5 * (prospects + workers.earned_before)
    + true_effect * workers.trained
    + rng.normal(0, 3000, size)
)

covariates = ["age", "married", "earned_before", "schooling"]
exact = me.balance(workers, "trained", covariates, moments={"age": 2})
print(exact)
print("\nWeights, as multiples of their arm's mean:")
print(exact.spread.T.round(2))

raw = workers.groupby("trained").earned_after.mean()
overall = me.balance(workers, "trained", covariates, moments={"age": 2}, estimand="ATE")
print(f"\ntrue effect:      {true_effect}")
print(f"raw difference:   {raw[True] - raw[False]:.0f}")
print("for the trained: ", exact.effect("earned_after"))
print("for everyone:    ", overall.effect("earned_after"))
