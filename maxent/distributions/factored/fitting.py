"""Fit the dual on a junction tree, and report in the user's units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maxent.core.existence.oracle import Finding
from maxent.core.fit import onto_face
from maxent.core.options import Options
from maxent.core.problem import Problem
from maxent.core.solution import Solution
from maxent.distributions.answer import (
    MOST_ROUNDING,
    Exponent,
    Fit,
    Given,
    Plane,
    fit_constraints,
    report_by_moment,
    spoilt,
)
from maxent.distributions.constraints import Constraints
from maxent.distributions.factored.conflict import infeasible
from maxent.distributions.factored.dual import Factored
from maxent.distributions.faint import fit_with_faint_cells
from maxent.history import recording
from maxent.linalg import TINY, Array


def fit_tree(whole: Factored, options: Options, start: Array | None) -> Fit:
    """`start` is a β with one entry per moment."""
    constraints = whole.features.constraints
    cells = _Cells(whole, options)
    with recording():
        return fit_with_faint_cells(
            cells, constraints, whole.log_prior, options.tol, start, explains=True
        )


@dataclass(frozen=True)
class _Cells:
    """A tree as a `DiscreteSupport`. A constraint has a row for each cell of its scope."""

    whole: Factored
    options: Options

    def fit(
        self, constraints: Constraints, logs: Array, start: Array | None, explains: bool
    ) -> Fit:
        dual = self.whole
        if constraints is not dual.features.constraints or logs is not dual.log_prior:
            dual = Factored(dual.features.aiming_at(constraints), logs)
        return _fit(dual, self.options, start, explains)

    def ranges(self) -> tuple[Array, Array]:
        features = self.whole.features
        count = len(features.constraints.owner)
        return features.lowest[:count], features.highest[:count]

    def scores(self, beta: Array, origin: Array) -> Array:
        features = self.whole.features
        return self.whole.tree.gather(
            (features.scopes[j], beta[j] * (features.values(j) - origin[j]))
            for j in np.flatnonzero(beta).tolist()
        )

    def masses(self, logs: Array, part: int) -> Array:
        tree = self.whole.tree
        marginals = tree.calibrate(logs.copy()).marginals
        return tree.project(marginals, self.whole.features.part_scopes[part])

    def spread(self, values: Array, part: int) -> Array:
        return self.whole.tree.gather([(self.whole.features.part_scopes[part], values)])

    def repeats(self, cells: Array) -> Array:
        return self.whole.idle()[cells]


def _fit(whole: Factored, options: Options, start: Array | None, explains: bool) -> Fit:
    features = whole.features
    constraints = features.constraints
    tree = whole.tree
    count = len(constraints.owner)
    scopes = {m: features.scopes[constraints.coordinate(m)] for m in constraints.events}
    safeguard: Any = "auto" if features.penalty.is_smooth else "damped"
    problem = Problem(
        whole, features.penalty, safeguard=safeguard, names=constraints.coordinate_names
    )
    if start is not None:
        warm = np.append(start[constraints.owner], np.zeros(len(constraints.events)))
        start = features.penalty.clip(whole.without_aliased(warm / features.factor))

    def require_events(dual: Any, ray: Array | None) -> None:
        if not scopes:
            return
        possible = dual.possible
        for moment, (event, _) in constraints.events.items():
            if not tree.project(possible, scopes[moment], np.logical_or)[event].any():
                raise infeasible(whole, ray, vanished=moment)

    def reduce(finding: Finding) -> Finding:
        assert finding.face is not None
        if finding.face.status == "infeasible":
            if not explains:
                return onto_face(finding)
            raise infeasible(whole, finding.face.direction)
        require_events(finding.problem.objective, finding.face.direction)
        return finding

    def read(solution: Solution) -> Fit:
        dual = solution.problem.objective
        assert isinstance(dual, Factored)
        beta = solution.point.beta
        if solution.face.status == "interior":
            require_events(dual, None)
        if problem.rounding(beta) > max(options.tol, MOST_ROUNDING):
            raise spoilt()
        given = {}
        for moment, (event, values) in constraints.events.items():
            masses = tree.project(dual.beliefs(beta).marginals, scopes[moment]) * event
            mean = masses[masses > 0] @ values[masses > 0] / masses.sum()
            given[moment] = Given(mean, max(masses.sum(), TINY))
        report = report_by_moment(constraints, solution.report, given)
        in_user_units = solution.coefficients[0, :count], features.anchor[:count]
        plane = _plane(whole, dual, solution.face.direction)
        exponent = Exponent(*in_user_units, -solution.point.loss, plane)
        return Fit(features.scores(beta) + dual.log_prior, exponent, report, given)

    return fit_constraints(constraints, problem, options, start, reduce, read)


def _plane(whole: Factored, on_face: Factored, ray: Array | None) -> Plane | None:
    if ray is None:
        return None
    features = whole.features
    least = -on_face.best_scores(-ray).max()
    greatest = on_face.best_scores(ray).max()
    excluded = whole.best_scores(ray)[~on_face.possible].max(initial=-np.inf)
    shift = features.anchor[: len(features.constraints.owner)]
    return Plane.of(ray, features.factor, shift, features.scales, (least, greatest, excluded))
