"""The KL divergence of one fitted distribution from another, or of one table from another."""

from typing import Any

import numpy as np

from maxent.distributions.continuous.cross_entropy import cross_entropy
from maxent.distributions.continuous.density import HasDensity, Integrated
from maxent.distributions.discrete import mean_of_logs
from maxent.distributions.distribution import Distribution
from maxent.distributions.factored.distribution import FactoredDistribution
from maxent.distributions.listed import FiniteDistribution, log_masses_at, repeats
from maxent.distributions.unchanged import are_same, checked
from maxent.errors import listing
from maxent.linalg import Array

# Probabilities that sum to 1 within this are all there are.
_TOTAL_ROUNDING = 1e-12


def between_fits(p: Any, q: Any) -> float:
    """D(p ‖ q) in nats."""
    if not (isinstance(p, Distribution) and isinstance(q, Distribution)):
        raise TypeError(
            "Give two results of solve, or two tables. A result's marginal() is a table by label."
        )
    if isinstance(p, HasDensity) != isinstance(q, HasDensity):
        raise TypeError("One of p and q has a density and the other is discrete.")
    if isinstance(p, FiniteDistribution):
        return _from_listed(p, q)
    if isinstance(q, FiniteDistribution):
        return _to_listed(p, q)
    if isinstance(p, FactoredDistribution) and isinstance(q, FactoredDistribution):
        return _cross_entropy_by_cliques(p, q) - p.entropy()
    if isinstance(p, Integrated) and isinstance(q, Integrated):
        return cross_entropy(p, q) - p.entropy()
    raise TypeError("One of p and q is on a Product and the other on Integers.")


def _from_listed(p: FiniteDistribution, q: Any) -> float:
    points = checked(p._points)
    if isinstance(q, FiniteDistribution) and are_same(points, checked(q._points)):
        # On the same rows, repeats of a point stay apart, as they do in `entropy`.
        return _mean_log_ratio(p._log_probabilities, p._log_probabilities, q._log_probabilities)
    return _mean_log_ratio(p._log_probabilities, p.logpmf(points.data), log_masses_at(q, points))


def _to_listed(p: Any, q: FiniteDistribution) -> float:
    points = checked(q._points)
    logs = log_masses_at(p, points)
    shares = logs - np.log(repeats(points))
    if np.exp(shares).sum() < 1 - _TOTAL_ROUNDING:
        return np.inf
    if isinstance(p, Integrated):
        # Mass that is too faint for the sum to miss it lies next to a point that has more.
        integers = np.asarray(points.data, float).ravel()[logs > -np.inf]
        unlisted = np.setdiff1d([integers - 1, integers + 1], integers)
        if (p._log_density(unlisted) > -np.inf).any():
            return np.inf
    return _mean_log_ratio(shares, logs, q.logpmf(points.data))


def _mean_log_ratio(log_shares: Array, log_p: Array, log_q: Array) -> float:
    has_mass = log_shares > -np.inf
    if (log_q[has_mass] == -np.inf).any():
        return np.inf
    return mean_of_logs(np.exp(log_shares[has_mass]), log_p[has_mass] - log_q[has_mass])


def _cross_entropy_by_cliques(p: FactoredDistribution, q: FactoredDistribution) -> float:
    if set(p.variables) != set(q.variables):
        unshared = listing(sorted(map(repr, set(p.variables) ^ set(q.variables))))
        raise ValueError(f"p and q must have the same variables, but only one has {unshared}.")
    total = 0.0
    for clique in q._tree.cliques:
        scope = p._variables.find(q.variables[variable] for variable in clique.variables)
        probabilities = p._joint(scope)
        has_mass = probabilities > 0
        cells = p._variables.cells(scope)
        codes = {
            variable: q._variables.codes(variable, cells.labels(q.variables[variable]))[has_mass]
            for variable in clique.variables
        }
        if min(own.min() for own in codes.values()) < 0:
            return np.inf
        logs = q._calibrated[0][clique.cut][q._variables.cell(clique.variables, codes)]
        total -= probabilities[has_mass] @ np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)
    return total
