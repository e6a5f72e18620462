"""A first frame, from where the features meet their targets along a few lines."""

from dataclasses import replace

import numpy as np

from maxent.distributions.continuous.box.conflict import RESTS, SIZES, chart, scan
from maxent.distributions.continuous.box.frame import Frame
from maxent.distributions.continuous.box.sobol import Sobol
from maxent.distributions.continuous.features import Features
from maxent.linalg import Array

# A feature that oscillates crosses its target at every scale; only the first few count.
_MOST_CROSSINGS = 4
# The frame is this many times as wide as the crossings or, in a chart's logs, this much wider.
_ROOM = 1.5
_MOST_MOVES = 200
_SETTLED = 0.5
# A flat prior is held in by a normal distribution this many times as wide as the first frame.
_TETHER = 3


def first_frame(bounds: Array, features: Features) -> Frame:
    """A frame wide enough to cover the places where the features meet their targets."""
    d = len(bounds)
    plain = Frame(bounds, np.zeros(d), np.eye(d))
    centre = np.zeros(d)
    scales = np.ones(d)
    for axis, crossings in enumerate(_crossings_by_axis(plain, features)):
        if not len(crossings):
            continue
        if np.isinf(bounds[axis]).all():
            scales[axis] = _ROOM * np.abs(crossings).max()
        else:
            centre[axis] = np.median(crossings)
            scales[axis] = _ROOM + np.ptp(crossings) / 2
    frame = replace(plain, centre=centre, root=np.diag(scales))
    return frame if features.prior is None else _towards_prior(frame, features)


def _crossings_by_axis(frame: Frame, features: Features) -> list[Array]:
    """Those of the features that read one coordinate, or else those of the others."""
    d = len(frame.centre)
    places, lone_rows = zip(*(_own_crossings(frame, features, a) for a in range(d)), strict=True)
    shared = np.flatnonzero(~np.any(lone_rows, axis=0))
    y, table = scan(frame, features, np.ones(d, bool), 0)
    for axis, own in enumerate(places):
        if len(own) > 1:
            continue
        own += _crossings(features, y[:, axis], table, shared)
        if np.isinf(frame.bounds[axis]).all():
            # Along the diagonal, the coordinate in the smallest units hides all the others.
            alone, values = scan(frame, features, np.arange(d) == axis, 0)
            own += _crossings(features, alone[:, axis], values, shared)
    return [np.concatenate([[], *own]) for own in places]


def _own_crossings(frame: Frame, features: Features, axis: int) -> tuple[list[Array], Array]:
    """The crossings of the rows that read only one coordinate, and which rows those are."""
    axes = np.arange(len(frame.centre)) == axis
    y, table = scan(frame, features, axes, RESTS[0])
    elsewhere = scan(frame, features, axes, RESTS[1])[1]
    varies = np.fmax.reduce(table, axis=1) > np.fmin.reduce(table, axis=1)
    is_own = (varies & ~(np.abs(table - elsewhere) > 0).any(axis=1))[:-1]
    places = _crossings(features, y[:, axis], table, np.flatnonzero(is_own))
    if features.prior is not None and varies[-1]:
        likeliest = np.nanargmax(table[-1] + chart(frame, y)[1])
        places.append(y[likeliest, axis] + np.array([-1, 1]))
    return places, is_own


def _crossings(features: Features, y: Array, table: Array, rows: Array) -> list[Array]:
    """For each of the rows that meets its target along a scan, the coordinates where it does."""
    found = []
    for row in rows:
        for bound in {bounds[row] for bounds in features.layout.bounds}:
            miss = table[row] - bound
            places = np.flatnonzero(np.sign(miss[:-1]) * np.sign(miss[1:]) < 0)
            if not len(places) and np.isfinite(miss).any():
                places = np.nanargmin(np.abs(miss), keepdims=True)
                places = places[(places > 0) & (places < len(miss) - 1)]
            places = places[np.abs(y[places]) > 2 * SIZES[0]]
            if len(places):
                found.append(y[places[np.argsort(np.abs(y[places]))[:_MOST_CROSSINGS]]])
    return found


def _towards_prior(first: Frame, features: Features) -> Frame:
    """The frame of the prior, kept from spreading much past the first frame if it is flat."""
    frame = first
    for _ in range(_MOST_MOVES):
        rule = Sobol(frame, features)
        if rule.nodes.log_weights.max() == -np.inf:
            break
        y = frame.centre + rule.laid.g.T @ frame.root.T
        offsets = (y - first.centre) / (_TETHER * first.root.diagonal())
        frame, change = rule.towards(rule.nodes.log_weights - np.vecdot(offsets, offsets) / 2)
        if change < _SETTLED:
            break
    return frame
