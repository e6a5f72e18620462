"""The family of a distribution whose moments are integrals, on the nodes of one rule."""

from dataclasses import replace
from typing import Any

import numpy as np

from maxent.distributions.constraints import Constraints
from maxent.distributions.continuous.density import Integrated
from maxent.distributions.continuous.driver import integrate
from maxent.distributions.continuous.features import Features
from maxent.distributions.continuous.fingerprint import Fingerprint
from maxent.distributions.continuous.finite import problem_on
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.rule import Rule
from maxent.distributions.moment import Moment
from maxent.distributions.uncertainty.family import Family, NoValidErrors, with_targets
from maxent.linalg import Array

# Second moments are harder than those of the fit, and a standard error needs fewer digits.
_LOOSENING = 10
_FINEST_TOL = 1e-7
# A coefficient this many deviations from making the mass infinite is on the edge of its range.
_EDGE = 1e-6


class IntegratedFamily(Family):
    fitted: Integrated

    def __init__(self, fitted: Integrated) -> None:
        fitted._require_unchanged()
        self.fitted = fitted
        self.constraints = fitted._features.stated
        self._tol = max(_LOOSENING * fitted._tol, _FINEST_TOL)
        rule = fitted._rule(fitted._features)
        at = rule.nodes.weigh(fitted._beta)
        self._nodes = self._resolving_squares(at)
        self._require_room(rule, at)
        resolved = self._nodes.weigh(fitted._beta)
        self.objective = problem_on(
            self._nodes, resolved, rule.features.layout, self._tol
        ).objective
        self.origin = fitted._beta / self.objective.units.factor
        self._divergence, self._entropy = self._information(self.origin)

    def _resolving_squares(self, at: Weighed) -> Nodes:
        """Nodes that reach far enough, and are fine enough, for the Hessian."""
        features = self.fitted._features
        plain = replace(features, prior=None)
        lower, upper = features.layout.bounds
        rows = np.flatnonzero((lower == upper) & (at.unit > 0))

        def distance(x: Array) -> Array:
            return np.square((plain(x)[rows].T - at.mean[rows]) / at.unit[rows]).sum(axis=1)

        rules = []

        def lay(wider: Features) -> Rule:
            rules.append(self.fitted._rule(wider))
            return rules[-1]

        moment = Moment(distance, lower=-np.inf, name="the square of a feature")
        wider, beta, added = features.including(moment, at.beta)
        means = integrate(lay, wider, beta, added, self._tol)[0]
        if not np.isfinite(means[added]).all():
            raise NoValidErrors("A feature has an infinite variance under the fit.")
        nodes = rules[-1].nodes
        return Nodes(features, np.delete(nodes.table, added, axis=0), nodes.log_volumes)

    def _require_room(self, rule: Rule, at: Weighed) -> None:
        features = rule.features
        lower, upper = features.layout.bounds
        is_slight = (np.abs(at.beta) * at.unit < _EDGE) & (at.unit > 0) & (lower == upper)
        for row in np.flatnonzero(is_slight):
            move = (np.arange(features.size) == row) * 2 * _EDGE / at.unit[row]
            nearby = (rule.nodes.weigh(at.beta + side * move) for side in (-1, 1))
            if any(rule.outside(one, "stuck", self._tol).runaway is not None for one in nearby):
                raise NoValidErrors(
                    f"The β of {features.name(row)!r} is at the edge of its range: just beyond it, "
                    "the mass is infinite."
                )

    def _information(self, point: Array) -> tuple[float, float]:
        """The divergence from the prior and the entropy, on the nodes."""
        nodes = self._nodes.alive
        scores = (point * self.objective.units.factor) @ (nodes.table[:-1] - self.anchor[:, None])
        ratios = scores - self._evaluate(point)[0]
        shares = np.exp(ratios + nodes.log_weights)
        return float(shares @ ratios), float(-shares @ (ratios + nodes.table[-1]))

    def _rebuilt(self, step: Array, rise: float, **common: Any) -> Integrated:
        fitted = self.fitted
        if common["_declared"] is not fitted._declared:
            fitted = self._with_targets(common["_declared"])
        beta = common["_exponent"].beta
        divergence, entropy = self._information(self.origin + step)
        return replace(
            fitted,
            _beta=np.pad(beta, (0, len(fitted._beta) - len(beta))),
            _divergence=fitted._divergence + divergence - self._divergence,
            _entropy=fitted._entropy + entropy - self._entropy,
            **common,
        )

    def _with_targets(self, declared: Any) -> Integrated:
        fitted = self.fitted
        stated = Constraints(with_targets(self.constraints.parts, declared))
        features = replace(fitted._features, declared=declared, stated=stated)
        points = fitted._fingerprint.points
        fingerprint = Fingerprint(points, features(points))
        return replace(fitted._with_features(features), _fingerprint=fingerprint)
