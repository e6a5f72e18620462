"""Ask the existence test about a rule's nodes, and judge what that says of the whole support."""

from dataclasses import replace

import numpy as np

from maxent.distributions.continuous.features import Features, side_of_face
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.verdicts import no_density
from maxent.distributions.infeasible import infeasible
from maxent.distributions.posing import pose
from maxent.dual.existence.examine import examine
from maxent.dual.existence.face import Face
from maxent.dual.solve import TOL
from maxent.errors import ConvergenceError, MaxEntError
from maxent.matrices import Array


class OnBoundary(Exception):
    """The targets empty part of the support, so the search must start again on the rest."""

    def __init__(self, features: Features, redundant: Array) -> None:
        self.features, self.redundant = features, redundant


class Hull:
    """Where the targets lie among the values that the features take on some nodes."""

    def __init__(self, nodes: Nodes, held: Array) -> None:
        self._nodes, features = nodes.alive, nodes.features
        self._constraints = features.as_constraints(self._nodes.table)
        # Existence does not depend on the weights, and equal ones keep the most digits.
        self._log_prior = np.zeros(len(self._nodes.log_volumes))
        posed, size = pose(self._constraints, self._log_prior, TOL), len(features.stated.owner)
        problem = replace(posed.problem, penalty=posed.problem.penalty.holding(held[:size]))
        self._factor = posed.factor
        try:
            self._face = examine(problem, np.zeros(size), max_iter=50).face
        except ConvergenceError:
            self._face = Face()

    def conflict(self, ranges: Array, constant: Array, where: str) -> MaxEntError | None:
        """The error for targets outside the hull. `ranges` and `constant` describe each feature."""
        if self._face.status != "infeasible":
            return None
        features, values = self._nodes.features, self._nodes.table[:-1, 0]
        lower, upper = features.layout.bounds
        is_missed = ((values < lower) | (values > upper)) & (features.sigma == 0)
        if len(rows := np.flatnonzero(constant & is_missed)) and not features.faces:
            return features.never_varied(rows, where)
        return infeasible(self._constraints, self._log_prior, self._face.direction, ranges=ranges)

    def require_interior(self, nodes: Nodes, at: Weighed, blur: float, others: Array) -> None:
        """Raise if the targets are on the edge of what the support can attain.

        The test rounds at the size of the furthest node, so its ray counts only if it passes
        through the targets themselves, with no node or point of the table `others` beyond.
        """
        face, features, alive = self._face, nodes.features, self._nodes
        if face.status != "boundary" or face.direction is None or face.vanishing is None:
            return
        ray = np.pad(face.direction * self._factor, (0, features.size - len(self._factor)))
        pull = np.abs(ray) * np.ptp(alive.table[:-1], axis=1)
        ray *= pull > 1e-10 * pull.max()
        targets = features.pulled_to(ray)
        sides = side_of_face(ray, targets, alive.table)
        is_beyond = (side_of_face(ray, targets, others) > 0) & (others[-1] > -np.inf)
        if not np.isfinite(targets).all() or sides.max() != 0 or is_beyond.any():
            return
        for moment, (event, _) in self._constraints.events.items():
            if not event[sides == 0].any():
                raise infeasible(self._constraints, self._log_prior, face.direction, moment)
        kept = at.shares[side_of_face(ray, targets, nodes.table) == 0].sum()
        if kept < 1e-3 or blur > 1e-5:
            raise no_density(features, at)
        faces = (*features.faces, (ray, targets))
        raise OnBoundary(replace(features, faces=faces), nodes.repeated)


def require_events(nodes: Nodes) -> None:
    """A conditional moment says nothing if its event never occurs."""
    if nodes.features.stated.events:
        constraints = nodes.features.as_constraints(nodes.alive.table)
        for moment, (event, _) in constraints.events.items():
            if not event.any():
                raise infeasible(constraints, nodes.alive.log_weights, None, moment)
