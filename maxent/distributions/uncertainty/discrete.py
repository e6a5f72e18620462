"""The families of distributions on listed points and on products."""

from dataclasses import replace
from typing import Any

import numpy as np

from maxent.core.block import Block
from maxent.core.cumulants import Exp, normalise
from maxent.core.features import PerRow
from maxent.core.objective import Objective
from maxent.core.standardise import Declared, standardise
from maxent.distributions.constraints import Constraints
from maxent.distributions.factored.distribution import FactoredDistribution
from maxent.distributions.factored.dual import Factored
from maxent.distributions.factored.features import Features
from maxent.distributions.factored.lookup import FeatureTable
from maxent.distributions.listed import FiniteDistribution
from maxent.distributions.masses import Masses
from maxent.distributions.problem import on_points
from maxent.distributions.uncertainty.family import Family, with_targets
from maxent.distributions.unchanged import Borrowed, are_close, checked
from maxent.linalg import Array, InMemory, View, products

# A point this many nats below the likeliest has no mass, and must not set a feature's scale.
_UNDERFLOW = 700


class ListedFamily(Family):
    fitted: FiniteDistribution

    def __init__(self, fitted: FiniteDistribution) -> None:
        points = checked(fitted._points)
        logs = fitted._log_probabilities
        parts = [constraint.evaluate(points, "r") for constraint, _ in fitted._declared]
        self.fitted = fitted
        self.constraints = Constraints(with_targets(parts, fitted._declared))
        self._require_same_features()
        self._borrowed = Borrowed([part.values for part in parts])
        layout = self.constraints.with_events()
        self._matrix = layout.matrix(len(logs))
        self.objective = self._dual(layout, np.where(logs > logs.max() - _UNDERFLOW, logs, -np.inf))
        self.origin = np.zeros(self.objective.size)

    def _dual(self, layout: Constraints, logs: Array) -> Objective:
        return on_points(layout, logs).dual

    def _require_same_features(self) -> None:
        fitted = self.fitted
        with np.errstate(all="ignore"):
            found = fitted._exponent(self.constraints.matrix(len(fitted._points)))
            is_same = are_close(found, fitted._log_ratios)
        if not is_same:
            raise ValueError(
                "The features no longer give the values that they gave in the fit: an array, or a "
                "variable that a function uses, has changed. Fit again."
            )

    def _rebuilt(self, step: Array, rise: float, **common: Any) -> FiniteDistribution:
        self._borrowed.require_unchanged()
        centred = View(self._matrix, shift=self.anchor)
        logs = self.fitted._log_probabilities
        # A feature may be undefined where the prior is zero.
        with np.errstate(all="ignore"):
            scores = products(centred, (step * self.objective.units.factor)[None])[0]
            logs = np.where(logs > -np.inf, logs + scores - rise, -np.inf)
        return replace(self.fitted, _log_probabilities=logs, **common)


class MassesFamily(ListedFamily):
    """With a free total nothing is normalised, and the means are sums."""

    fitted: Masses

    def _dual(self, layout: Constraints, logs: Array) -> Objective:
        self.mass = self.fitted.total
        rows = np.flatnonzero(logs > -np.inf)
        weights = np.full(len(rows), 1 / len(rows))
        features = PerRow(View(self._matrix, rows))
        block = Block(features, weights, offset=logs[rows] - np.log(weights))
        zeros = np.zeros(len(layout.owner))
        return standardise(InMemory(block), Exp(), declared=Declared(zeros, zeros))

    def _evaluate(self, point: Array) -> tuple[float, Array]:
        return 0.0, self.mass * super()._evaluate(point)[1]

    def _rebuilt(self, step: Array, rise: float, **common: Any) -> Masses:
        moved = super()._rebuilt(step, rise, **common)
        growth = normalise(moved._log_probabilities)[1]
        return replace(
            self.fitted,
            _log_probabilities=moved._log_probabilities - growth,
            _log_total=self.fitted._log_total + growth,
            **common,
        )


class _WholeHessian(Factored):
    """A fit leaves out the rows of features that repeat others. Errors need to know what of."""

    def hessian(self, beta: Array) -> Array:
        matrix = super().hessian(beta)
        left_out = np.flatnonzero(self.aliased | self.features.penalty.held)
        for some, columns in self._covariance_columns(self.beliefs(beta), left_out):
            matrix[:, some] = columns
            matrix[some] = matrix[:, some].T
        return matrix

    def root(self, beta: Array) -> Array:
        return Objective.root(self, beta)


class FactoredFamily(Family):
    fitted: FactoredDistribution
    objective: Factored

    def __init__(self, fitted: FactoredDistribution) -> None:
        logs = fitted._log_potentials
        self.fitted = fitted
        self.constraints = Constraints([table.fitted for table in fitted._tables])
        scopes = [table.scope for table in fitted._tables]
        possible = fitted._possible() if logs.min() == -np.inf else None
        features = Features(fitted._variables, fitted._tree, scopes, self.constraints, possible)
        self.objective = _WholeHessian(features, logs)
        self.origin = np.zeros(features.size)

    def _rebuilt(self, step: Array, rise: float, **common: Any) -> FactoredDistribution:
        fitted = self.fitted
        tables = fitted._tables
        if common["_declared"] is not fitted._declared:
            parts = with_targets(self.constraints.parts, common["_declared"])
            tables = [FeatureTable(t.scope, part) for t, part in zip(tables, parts, strict=True)]
        logs = fitted._log_potentials + self.objective.features.scores(step)
        return fitted._moved(_log_potentials=logs, _tables=tables, **common)
