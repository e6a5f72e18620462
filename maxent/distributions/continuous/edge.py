"""Ask the existence test about a rule's nodes, and judge what that says of the whole support."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from maxent.core.existence.face import Face
from maxent.distributions.continuous.features import Features, side_of_face
from maxent.distributions.continuous.finite import face_of
from maxent.distributions.continuous.nodes import Nodes, Weighed
from maxent.distributions.continuous.verdicts import no_density
from maxent.distributions.infeasible import infeasible
from maxent.errors import MaxEntError
from maxent.linalg import TINY, Array

# Along features that add up to a constant, rounding alone puts some nodes off a face, but by less.
_PLAINLY_OFF = 1e-10
# A coordinate with less than this share of a ray's pull is there by rounding.
_NO_PULL = 1e-10
# Enough of the likeliest nodes to fix a plane through them.
_LIKELIEST = 10
_LIKELIEST_PER_ROW = 4
# This many nodes can lie on a face that has no volume. One that has some holds at least the next
# share of the mass on other nodes, and is less blurred by rounding than the last.
_ON_A_POINT = 4
_LEAST_KEPT = 0.02
_MOST_BLUR = 1e-5


class OnBoundary(Exception):
    """The targets empty part of the support, so the search must start again on the rest."""

    def __init__(self, features: Features, redundant: Array) -> None:
        self.features = features
        self.redundant = redundant


class Hull:
    """Where the targets lie among the values that the features take on some nodes."""

    def __init__(self, nodes: Nodes, held: Array) -> None:
        self._nodes = nodes.alive
        self._is_alive = nodes.log_weights > -np.inf
        self._held = held[: len(nodes.features.stated.owner)]
        self._constraints = nodes.features.as_constraints(self._nodes.table)
        self._log_prior = np.zeros(len(self._nodes.log_volumes))

    @cached_property
    def _face_and_factor(self) -> tuple[Face, Array]:
        return face_of(self._constraints, len(self._log_prior), self._held)

    @property
    def _face(self) -> Face:
        return self._face_and_factor[0]

    @property
    def _factor(self) -> Array:
        return self._face_and_factor[1]

    def conflict(self, ranges: Array, constant: Array, where: str) -> MaxEntError | None:
        """The error for targets outside the hull. `ranges` and `constant` describe each feature."""
        if self._face.status != "infeasible":
            return None
        features = self._nodes.features
        values = self._nodes.table[:-1, 0]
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
        sizes = np.ptp(self._nodes.table[:-1], axis=1) + TINY
        rays = []
        if is_thorough and self._face.direction is not None:
            events = len(signs) - len(self._held)
            rays.append(np.pad(self._face.direction * self._factor, (0, events)))
        if np.count_nonzero(signs) > 1:
            flattest = self._flattest(at, np.flatnonzero(signs), sizes)
            rays += [flattest, -flattest, at.beta * np.abs(signs)]
        for ray in rays:
            pull = np.abs(ray) * sizes
            yield ray * (pull > _NO_PULL * pull.max())

    def _flattest(self, at: Weighed, rows: Array, sizes: Array) -> Array:
        """The mix of some rows that is nearest its target at all of the likeliest nodes."""
        nodes = self._nodes
        count = min(_LIKELIEST + _LIKELIEST_PER_ROW * len(rows), len(nodes.log_volumes))
        likeliest = np.argpartition(-nodes.log_masses(at.beta), count - 1)[:count]
        misses = nodes.table[rows][:, likeliest].T - nodes.features.pulled_to(at.beta)[rows]
        ray = np.zeros(len(sizes))
        ray[rows] = np.linalg.svd(misses / sizes[rows], full_matrices=False)[2][-1] / sizes[rows]
        return ray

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
                direction = ray[: len(self._held)] / self._factor
                return infeasible(self._constraints, self._log_prior, direction, moment)
        kept = np.sort(at.shares[self._is_alive][is_kept])
        if (kept if is_discrete else kept[:-_ON_A_POINT]).sum() < _LEAST_KEPT or blur > _MOST_BLUR:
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
