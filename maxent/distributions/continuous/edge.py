"""Ask the existence test about a rule's nodes, and judge what that says of the whole support."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from maxent.core.existence.face import Face
from maxent.core.fit import find_face
from maxent.core.problem import Problem
from maxent.distributions.continuous.features import Features, side_of_face
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.verdicts import no_density
from maxent.distributions.infeasible import infeasible
from maxent.distributions.problem import on_points
from maxent.errors import ConvergenceError, MaxEntError
from maxent.linalg import Array

# Along features that add up to a constant, rounding alone puts some nodes off a face, but by less.
_PLAINLY_OFF = 1e-10


class OnBoundary(Exception):
    """The targets empty part of the support, so the search must start again on the rest."""

    def __init__(self, features: Features, redundant: Array) -> None:
        self.features, self.redundant = features, redundant


class Hull:
    """Where the targets lie among the values that the features take on some nodes."""

    def __init__(self, nodes: Nodes, held: Array) -> None:
        self._nodes, self._held = nodes.alive, held[: len(nodes.features.stated.owner)]
        self._is_alive = nodes.log_weights > -np.inf
        self._constraints = nodes.features.as_constraints(self._nodes.table)
        # Existence does not depend on the weights, and equal ones keep the most digits.
        self._log_prior = np.zeros(len(self._nodes.log_volumes))

    @cached_property
    def _problem(self) -> Problem:
        return on_points(self._constraints, self._log_prior).problem

    @cached_property
    def _face(self) -> Face:
        try:
            return find_face(self._problem.holding(self._held), None, max_iter=50).face or Face()
        except ConvergenceError:
            return Face()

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

    def _rays(self, at: Weighed, is_thorough: bool) -> Iterator[Array]:
        """Directions in which β may diverge.

        They are each coordinate alone, what the existence test found, the one along which the
        likeliest nodes are level, and β itself.
        """
        features = self._nodes.features
        signs = np.sign(at.beta) * (features.sigma == 0)
        yield from np.diag(signs)[signs != 0]
        table, rows = self._nodes.table, np.flatnonzero(signs)
        rays, sizes = [], np.ptp(table[:-1], axis=1) + 1e-300
        if is_thorough and self._face.direction is not None:
            rays.append(
                np.pad(
                    self._face.direction * self._problem.objective.units.factor,
                    (0, len(signs) - len(self._held)),
                )
            )
        if len(rows) > 1:
            count = min(10 + 4 * len(rows), table.shape[1])
            likeliest = np.argpartition(-self._nodes.log_masses(at.beta), count - 1)[:count]
            misses = table[rows][:, likeliest].T - features.pulled_to(at.beta)[rows]
            flattest = np.zeros(len(signs))
            flattest[rows] = (
                np.linalg.svd(misses / sizes[rows], full_matrices=False)[2][-1] / sizes[rows]
            )
            rays += [flattest, -flattest, at.beta * np.abs(signs)]
        for ray in rays:
            pull = np.abs(ray) * sizes
            yield ray * (pull > 1e-10 * pull.max())

    def supporting_ray(self, at: Weighed, others: Array, is_thorough: bool) -> Array | None:
        """A ray that shows the targets to be on the edge of what the support can attain.

        The test rounds at the size of the furthest node, so its ray counts only if it passes
        through the targets themselves, with no node or point of the table `others` beyond.
        Unless `is_thorough`, only the rays that cost little to find are tried.
        """
        for ray in self._rays(at, is_thorough):
            targets = self._nodes.features.pulled_to(ray)
            if not np.isfinite(targets).all():
                continue
            sides = side_of_face(ray, targets, self._nodes.table)
            is_beyond = (side_of_face(ray, targets, others) > 0) & (others[-1] > -np.inf)
            if sides.max() != 0 or is_beyond.any():
                continue
            if side_of_face(ray, targets, self._nodes.table, _PLAINLY_OFF).min() < 0:
                return ray
        return None

    def on_edge(self, ray: Array, at: Weighed, blur: float, is_discrete: bool) -> Exception:
        """The face to solve on, or the error for one that can hold no distribution."""
        features = self._nodes.features
        targets = features.pulled_to(ray)
        is_kept = side_of_face(ray, targets, self._nodes.table) == 0
        for moment, (event, _) in self._constraints.events.items():
            if not event[is_kept].any():
                direction = ray[: len(self._held)] / self._problem.objective.units.factor
                return infeasible(self._constraints, self._log_prior, direction, moment)
        # A few nodes can lie on a face that has no volume.
        kept = np.sort(at.shares[self._is_alive][is_kept])
        if (kept if is_discrete else kept[:-4]).sum() < 0.02 or blur > 1e-5:
            return no_density(features, at)
        faces = (*features.faces, (ray, targets))
        return OnBoundary(replace(features, faces=faces), self._nodes.repeated)


def require_events(nodes: Nodes) -> None:
    """A conditional moment says nothing if its event never occurs."""
    if nodes.features.stated.events:
        constraints = nodes.features.as_constraints(nodes.alive.table)
        for moment, (event, _) in constraints.events.items():
            if not event.any():
                raise infeasible(constraints, nodes.alive.log_weights, None, moment)
