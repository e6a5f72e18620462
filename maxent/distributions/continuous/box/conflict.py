"""Scan a box along lines, and say which targets conflict on it."""

from dataclasses import replace

import numpy as np

from maxent.distributions.continuous.box.frame import Frame
from maxent.distributions.continuous.edge import Hull
from maxent.distributions.continuous.features import Features, usable
from maxent.distributions.continuous.nodes import Nodes
from maxent.errors import ConvergenceError, InfeasibleError, MaxEntError, listing
from maxent.linalg import Array

SIZES = 2.0 ** np.arange(-100, 101)
"""The distances from zero at which a coordinate with no finite end is scanned."""
# Any other is scanned evenly in its chart, to within e^-100 of an end.
_CHART_REACH = 100
RESTS = 0.37, 0.81
"""Where the other coordinates stay during a scan: arbitrary, so as to be no special place."""
# A feature that passes this size in a scan, or its reciprocal, is taken to reach infinity or 0.
_ENDLESS = 1e29
# Targets that the nodes come this near, as a share of themselves or of the largest, were reached.
_REACHED = 1e-4
_REACHED_OF_LARGEST = 1e-8


def chart(frame: Frame, y: Array) -> tuple[Array, Array]:
    return replace(frame, centre=0 * frame.centre).place(y.T)


def scan(frame: Frame, features: Features, axes: Array, rest: float) -> tuple[Array, Array]:
    """Coordinates at every scale, and the table as the given axes run through them."""
    is_open = np.isinf(frame.bounds).all(axis=1)
    straight = np.concatenate([-SIZES[::-1], SIZES])
    even = np.linspace(-_CHART_REACH, _CHART_REACH, len(straight))
    y = np.where(axes, np.where(is_open, straight[:, None], even[:, None]), rest)
    table = features(chart(frame, y)[0])
    return y, np.where(usable(table) & (table[-1] > -np.inf), table, np.nan)


def find_conflict(frame: Frame, features: Features, seen: Array) -> MaxEntError | None:
    """The error for targets that lie outside the hull of a table."""
    d = len(frame.centre)
    plain = replace(frame, root=np.eye(d))
    lines = np.vstack([np.eye(d), np.ones(d)]) > 0
    table = np.hstack([seen, *(scan(plain, features, axes, RESTS[0])[1] for axes in lines)])
    table = table[:, ~np.isnan(table[-1])]
    ranges = np.array([table[:-1].min(axis=1), table[:-1].max(axis=1)]).T
    ranges[np.abs(ranges) > _ENDLESS] *= np.inf
    ranges[np.abs(ranges) < 1 / _ENDLESS] = 0
    hull = Hull(Nodes(features, seen, np.zeros(seen.shape[1])), np.zeros(features.size, bool))
    return hull.conflict(ranges, ranges[:, 0] == ranges[:, 1], "in the box")


def confirmed(error: MaxEntError, features: Features) -> MaxEntError:
    """Modes narrower than a rule's spacing look like an edge, but then the targets are missed."""
    if not isinstance(error, InfeasibleError) or error.closest is None:
        return error
    targets = features.stated.targets
    named = np.isin(targets.names, error.constraints)
    if named.sum() < 2:
        return error
    reached = error.closest[named]
    wanted = np.clip(reached, targets.lower[named], targets.upper[named])
    if np.allclose(reached, wanted, _REACHED, _REACHED_OF_LARGEST * np.abs(wanted).max()):
        return error
    return ConvergenceError(
        f"The targets of {listing(error.constraints)} are not attainable, or need modes too "
        "narrow for the rule. Check them, or solve fewer coordinates at a time."
    )
